//! The bytes of global memory that an instruction moves.

use std::ops::Range;

use simpler_abi::DataType;

use super::Observer;
use super::layout::{self, Window};
use crate::Operand::{Global as G, Opaque, Tile as T};
use crate::{Element, Footprint, Global, Instruction, Operand, OutOfRange, Tile};

/// What is done to some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// They are read.
    Read,
    /// They are overwritten.
    Write,
    /// They are changed atomically. A signal is sent in this way.
    Add,
    /// They are read until they hold a signal.
    Signal,
}

/// One part of what an instruction does to global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalAccess<'a> {
    /// The instruction.
    pub name: &'a str,
    /// An address just after the kernel's code for it.
    pub site: usize,
    /// What it does.
    pub kind: Use,
    /// The size of an element.
    pub element_bytes: u8,
    /// The bytes, of which there is at least one.
    pub footprint: Footprint,
    /// Whether they are a slot of a queue, which orders its own pushes and pops.
    pub is_slot: bool,
}

/// Takes each part of an instruction's accesses, and returns whether to go on.
pub(super) type Visit<'a> = dyn FnMut(&GlobalAccess<'_>) -> bool + 'a;

/// Finds one instruction's accesses, its reads first.
pub(super) struct Transfers<'a, 'v> {
    pub(super) instruction: &'a Instruction<'a>,
    pub(super) site: usize,
    /// What reads a gather's indices, if they hold their values.
    pub(super) memory: Option<&'a dyn Observer>,
    pub(super) visit: &'a mut Visit<'v>,
    pub(super) is_stopped: bool,
}

impl Transfers<'_, '_> {
    pub(super) fn visit_all(&mut self) {
        let store = match self.instruction.settings.is_atomic_add {
            true => Use::Add,
            false => Use::Write,
        };
        match (self.instruction.name, self.instruction.operands) {
            ("TLOAD", [T(tile), G(from), ..]) => self.of_tile(from, tile, Use::Read),
            ("TSTORE", [G(to), T(tile), ..]) => self.of_tile(to, tile, store),
            ("TLOAD", [Opaque, G(from), ..]) | ("TBROADCAST" | "TSCATTER", [G(from), ..]) => {
                self.whole(from, from, Use::Read);
            }
            ("TSTORE" | "TGATHER", [G(to), ..]) => self.whole(to, to, store),
            ("TPUT" | "TPUT_ASYNC" | "TGET" | "TGET_ASYNC", [G(to), G(from), ..]) => {
                self.whole(from, to, Use::Read);
                self.whole(to, to, store);
            }
            ("TNOTIFY", [G(to), ..]) => self.emit(to, layout::shaped(to, [1; 5]), Use::Add),
            ("TWAIT", [G(signals), ..]) => self.whole(signals, signals, Use::Signal),
            ("MGATHER", [T(tile), G(table), indices, ..]) => {
                self.by_index(table, tile, indices, Use::Read);
            }
            ("MSCATTER", [G(table), T(tile), indices, ..]) => {
                self.by_index(table, tile, indices, store);
            }
            _ => {}
        }
    }

    #[inline]
    fn emit(&mut self, global: &Global, footprint: Footprint, kind: Use) {
        if !self.is_stopped && footprint.run() > 0 {
            self.is_stopped = !(self.visit)(&GlobalAccess {
                name: self.instruction.name,
                site: self.site,
                kind,
                element_bytes: global.element.bytes,
                footprint,
                is_slot: false,
            });
        }
    }

    fn whole(&mut self, global: &Global, like: &Global, kind: Use) {
        self.emit(global, layout::shaped(global, like.shape), kind);
    }

    #[inline]
    fn of_tile(&mut self, global: &Global, tile: &Tile, kind: Use) {
        // That version takes a transfer's shape from global memory.
        if self.instruction.settings.is_early_version {
            return self.whole(global, global, kind);
        }
        let window = Window::valid(tile);
        layout::in_global(global, window, |it| self.emit(global, it, kind));
    }

    /// The rows or elements of `table` that `indices` choose for the valid part of `tile`.
    fn by_index(&mut self, table: &Global, tile: &Tile, indices: &Operand, kind: Use) {
        let settings = self.instruction.settings;
        let shape = match settings.is_by_row {
            true => Window::first(tile.valid_rows, tile.valid_cols.min(1)),
            false => Window::valid(tile),
        };
        let Some(indices) = Indices::new(indices, settings.is_by_row, shape) else {
            return;
        };
        if let Some(global) = indices.global {
            self.emit(global, indices.footprint(global), Use::Read);
        }
        let Some(memory) = self.memory.filter(|_| !self.is_stopped) else {
            return;
        };
        let lengths = table.shape.map(|length| length.max(0).cast_unsigned());
        let (capacity, stride, width) = match settings.is_by_row {
            true => (lengths[3], table.strides[3], tile.valid_cols),
            false => (lengths.into_iter().fold(1, u64::saturating_mul), 1, 1),
        };
        // Neighbours are joined, as an index often follows the one before.
        let mut joined: Range<u64> = 0..0;
        for (row, col) in (shape.row_range()).flat_map(|r| shape.col_range().map(move |c| (r, c))) {
            let index = indices.read(memory, row, col);
            let index = match settings.out_of_range {
                OutOfRange::Skip if index >= capacity => continue,
                OutOfRange::Clamp => index.min(capacity.saturating_sub(1)),
                OutOfRange::Wrap => index % capacity.max(1),
                _ => index,
            };
            let offset = index.cast_signed().saturating_mul(stride);
            let axes = [(width.into(), table.strides[4])];
            let footprint = layout::footprint(table.address, table.element, offset, axes);
            if !footprint.axes().is_empty() {
                self.emit(table, footprint, kind);
            } else if footprint.span().start == joined.end {
                joined.end = footprint.span().end;
            } else {
                self.emit(table, Footprint::contiguous(joined), kind);
                joined = footprint.span();
            }
        }
        self.emit(table, Footprint::contiguous(joined), kind);
    }
}

/// The indices of a gather or a scatter.
struct Indices<'a> {
    address: u64,
    element: Element,
    shape: Window,
    /// The tile that has one for each element. Without it they are a plain matrix.
    tile: Option<&'a Tile>,
    row_stride: i64,
    global: Option<&'a Global>,
}

impl<'a> Indices<'a> {
    /// `None` if they are not all inside their tile.
    fn new(operand: &'a Operand, is_by_row: bool, shape: Window) -> Option<Self> {
        let (address, element, row_stride) = match operand {
            T(tile) if is_by_row => {
                let elements = u64::from(tile.rows) * u64::from(tile.cols);
                (u64::from(shape.rows) <= elements).then_some((tile.address, tile.element, 1))?
            }
            T(tile) if shape.within(Window::whole(tile)) == shape => {
                (tile.address, tile.element, 0)
            }
            G(global) if is_by_row => (global.address, global.element, 1),
            G(global) => (global.address, global.element, global.strides[3]),
            _ => return None,
        };
        matches!(element.bytes, 1 | 2 | 4 | 8).then_some(Self {
            address,
            element,
            shape,
            tile: operand.tile().filter(|_| !is_by_row),
            row_stride,
            global: operand.global(),
        })
    }

    fn footprint(&self, global: &Global) -> Footprint {
        let Window { rows, cols, .. } = self.shape;
        let axes = [(rows.into(), self.row_stride), (cols.into(), 1)];
        layout::footprint(global.address, global.element, 0, axes)
    }

    /// A negative one is a very large one, as in C.
    fn read(&self, memory: &dyn Observer, row: u64, col: u64) -> u64 {
        let bytes = self.element.bytes;
        let offset = match self.tile {
            Some(tile) => layout::offset_of(tile, row, col),
            None => (row.wrapping_mul(self.row_stride.cast_unsigned()))
                .wrapping_add(col)
                .wrapping_mul(bytes.into()),
        };
        let bits = memory.read(self.address.wrapping_add(offset), bytes);
        let spare = 64 - 8 * u32::from(bytes);
        match self.element.data_type() {
            Some(DataType::Int8 | DataType::Int16 | DataType::Int32) => {
                ((bits << spare).cast_signed() >> spare).cast_unsigned()
            }
            _ => bits,
        }
    }
}
