//! What an instruction works on. `include/simpler/tiles.h` has the same layouts in C.

use std::fmt;

use simpler_abi::DataType;

/// One operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, u32)]
pub enum Operand {
    /// Anything else, such as a convolution's tile.
    Opaque,
    /// A matrix in one of the core's buffers.
    Tile(Tile),
    /// A view of global memory.
    Global(Global),
    /// A number.
    Scalar(Scalar),
    /// A queue between the cores of a cluster.
    Fifo(Fifo),
}

impl Operand {
    /// The tile, if it is one.
    pub fn tile(&self) -> Option<&Tile> {
        match self {
            Self::Tile(tile) => Some(tile),
            _ => None,
        }
    }

    /// The view of global memory, if it is one.
    pub fn global(&self) -> Option<&Global> {
        match self {
            Self::Global(global) => Some(global),
            _ => None,
        }
    }
}

/// The type of an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Element {
    /// The code of a [`DataType`], or [`Self::PACKED`], or 255 for any other type.
    pub code: u8,
    /// Its size.
    pub bytes: u8,
}

impl Element {
    /// The code of any type that has two elements in a byte.
    pub const PACKED: u8 = 254;

    #[inline]
    pub(crate) fn is_packed(self) -> bool {
        self.code == Self::PACKED
    }

    /// The type, if a tensor can have it.
    #[inline]
    pub fn data_type(self) -> Option<DataType> {
        DataType::from_code(self.code)
    }
}

impl From<DataType> for Element {
    fn from(data_type: DataType) -> Self {
        Self {
            code: data_type as u8,
            bytes: data_type.size() as u8,
        }
    }
}

/// One of a core's own memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Buffer {
    /// A vector core's unified buffer.
    Ub,
    /// A matrix core's staging buffer.
    L1,
    /// The left operand of a product.
    L0A,
    /// The right operand of a product.
    L0B,
    /// The result of a product.
    L0C,
    /// Any other, such as the scales of a product's operands.
    Other,
    /// The row that a product starts from.
    Bias,
    /// The factors of a move out of L0C.
    Scaling,
}

impl Buffer {
    pub(crate) const COUNT: usize = Self::Scaling as usize + 1;
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ub => "UB",
            Self::L1 => "L1",
            Self::L0A => "L0A",
            Self::L0B => "L0B",
            Self::L0C => "L0C",
            Self::Other => "Scale",
            Self::Bias => "Bias",
            Self::Scaling => "FBuffer",
        })
    }
}

/// A matrix in one of the core's buffers. It is stored as a grid of boxes, or without boxes as a
/// grid of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Tile {
    /// Where it starts in this process.
    pub address: u64,
    /// Where it starts in its buffer. A tile that was never placed has an offset beyond any buffer.
    pub offset: u64,
    /// The bits of the value that a load leaves outside the valid part.
    pub pad: u64,
    /// The memory behind its buffer in this process, which can be more than the chip has.
    pub buffer_bytes: u32,
    /// Its rows in storage.
    pub rows: u32,
    /// Its columns in storage.
    pub cols: u32,
    /// How many of the first rows hold data.
    pub valid_rows: u32,
    /// How many of the first columns do.
    pub valid_cols: u32,
    /// The rows of one box, or 1.
    pub box_rows: u16,
    /// The columns of one box, or 1.
    pub box_cols: u16,
    /// Its type.
    pub element: Element,
    /// Its buffer.
    pub buffer: Buffer,
    /// Whether the grid is stored row by row.
    pub is_row_major: bool,
    /// Whether each box is.
    pub is_box_row_major: bool,
    /// Whether its type has a pad value.
    pub is_padded: bool,
}

impl Tile {
    /// The offset of a tile that the NPU's compiler places. Here it has memory of its own.
    pub const OWN_STORAGE: u64 = u64::MAX;

    /// A tile that is stored row by row and wholly valid, at offset and address 0.
    pub fn plain(buffer: Buffer, data_type: DataType, rows: u32, cols: u32) -> Self {
        Self {
            address: 0,
            offset: 0,
            pad: 0,
            buffer_bytes: 0,
            rows,
            cols,
            valid_rows: rows,
            valid_cols: cols,
            box_rows: 1,
            box_cols: 1,
            element: data_type.into(),
            buffer,
            is_row_major: true,
            is_box_row_major: true,
            is_padded: false,
        }
    }

    /// The size of its valid part.
    pub fn valid_bytes(&self) -> u64 {
        let elements = u64::from(self.valid_rows) * u64::from(self.valid_cols);
        elements.saturating_mul(self.element.bytes.into())
    }
}

/// How the five dimensions of a [`Global`] make up a tile's rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum GlobalLayout {
    /// Rows are dimensions 0 to 3, and columns are dimension 4.
    Nd,
    /// Rows are dimension 3, and columns are the others.
    Dn,
    /// Rows are dimensions 2 and 3, and columns are the others.
    Nz,
    /// Any other way.
    Other,
}

/// A view of global memory. A load or a store moves as much of it as the tile's valid part holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Global {
    /// Its first element.
    pub address: u64,
    /// Its lengths, the outermost first.
    pub shape: [i64; 5],
    /// Its strides, in elements.
    pub strides: [i64; 5],
    /// Its type.
    pub element: Element,
    /// Its layout.
    pub layout: GlobalLayout,
}

/// A number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Scalar {
    /// Its bytes, extended with zeros.
    pub bits: u64,
    /// Its type.
    pub element: Element,
}

/// A queue of tiles between the matrix core and the vector cores of one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Fifo {
    /// Its slots in global memory, or 0 if they are in the consumer's buffer.
    pub address: u64,
    /// The size of one slot.
    pub slot_bytes: u32,
    /// How many tiles can be pushed before one is freed.
    pub slots: u32,
    /// Tells it from the cluster's other queues.
    pub id: u8,
    /// As [`Settings::has_unit_flag`](crate::Settings::has_unit_flag), for its pushes.
    pub has_unit_flag: bool,
}

impl Fifo {
    /// Whether its slots are in global memory.
    pub fn is_global(&self) -> bool {
        self.address != 0
    }
}
