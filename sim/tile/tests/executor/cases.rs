//! Makes random instructions, and the memory that they work on.

use fastrand::Rng;
use simpler_abi::DataType::{self, Bfloat16, Float16, Float32, Int8, Int16, Int32, Uint8};
use simpler_tile::{
    Buffer, Global, GlobalLayout, Instruction, Operand, Rounding, Scalar, Settings, Tile,
};

use crate::plain::{Memory, encode};

pub(crate) const FLOATS: [DataType; 3] = [Float32, Float16, Bfloat16];
const TYPES: [DataType; 6] = [Float32, Float16, Bfloat16, Int8, Int16, Int32];
/// Where the first operand starts, and what follows the last.
const MARGIN: usize = 64;

/// Whether the grid is stored by rows and, if there are boxes, whether each of those is.
pub(crate) type Layout = (bool, Option<bool>);
pub(crate) const ND: Layout = (true, None);
const DN: Layout = (false, None);
const NZ: Layout = (false, Some(true));
const ZZ: Layout = (true, Some(true));
const ZN: Layout = (true, Some(false));
const LAYOUTS: [Layout; 6] = [ND, DN, NZ, ZZ, ZN, (false, Some(false))];

pub(crate) struct Case {
    pub(crate) rng: Rng,
    pub(crate) memory: Memory,
    pub(crate) name: String,
    pub(crate) operands: Vec<Operand>,
    pub(crate) settings: Settings,
    /// Floats are within this of zero. If it is infinite, some have any bits at all.
    pub(crate) range: f64,
}

impl Case {
    pub(crate) fn new(seed: u64, base: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            range: [4.0, f64::INFINITY][rng.usize(..2)],
            rng,
            memory: Memory {
                base,
                bytes: vec![0xa5; MARGIN],
            },
            name: String::new(),
            operands: Vec::new(),
            settings: Settings::default(),
        }
    }

    pub(crate) fn instruction(&self) -> Instruction<'_> {
        Instruction {
            name: &self.name,
            operands: &self.operands,
            settings: self.settings,
        }
    }

    pub(crate) fn set(&mut self, name: &str, tiles: &[Tile]) {
        self.name = format!("T{name}");
        self.operands = tiles.iter().copied().map(Operand::Tile).collect();
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn number(&mut self, data_type: DataType) -> u64 {
        const EDGES: [f64; 6] = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, 0.5, 2.5];
        let any = self.rng.u64(..) >> (64 - 8 * data_type.size());
        match self.rng.u8(..64) {
            _ if !FLOATS.contains(&data_type) => any,
            0 if self.range.is_infinite() => any,
            1 if self.range.is_infinite() => encode(data_type, self.pick(&EDGES)),
            2 => encode(data_type, self.pick(&[0.5, 1.5, 2.5])),
            _ => encode(
                data_type,
                (self.rng.f64_inclusive() * 2.0 - 1.0) * self.range.min(120.0),
            ),
        }
    }

    fn allocate(&mut self, data_type: DataType, elements: usize) -> u64 {
        let address = self.memory.base + self.memory.bytes.len() as u64;
        for _ in 0..elements {
            let bits = self.number(data_type).to_le_bytes();
            self.memory.bytes.extend(&bits[..data_type.size()]);
        }
        let end = (self.memory.bytes.len() + MARGIN).next_multiple_of(16);
        self.memory.bytes.resize(end, 0xa5);
        address
    }

    fn shape(&mut self) -> (u32, u32) {
        let mut length = || match self.rng.u8(..4) {
            0 => 1,
            1 => self.rng.u32(1..80),
            _ => 16 * self.rng.u32(1..5),
        };
        (length(), length())
    }

    fn boxed(&mut self, data_type: DataType, valid: (u32, u32), layout: Layout, side: u16) -> Tile {
        let (box_rows, box_cols) = match layout.1 {
            None => (1, 1),
            Some(true) => (16, side),
            Some(false) => (side, 16),
        };
        let mut length =
            |valid: u32, unit: u16| (valid + self.pick(&[0, 0, 9])).next_multiple_of(unit.into());
        let (rows, cols) = (length(valid.0, box_rows), length(valid.1, box_cols));
        let address = self.allocate(data_type, (rows * cols) as usize);
        Tile {
            address,
            offset: address - self.memory.base,
            pad: self.number(data_type),
            buffer_bytes: self.memory.bytes.len() as u32,
            rows,
            cols,
            valid_rows: valid.0,
            valid_cols: valid.1,
            box_rows,
            box_cols,
            element: data_type.into(),
            buffer: Buffer::Ub,
            is_row_major: layout.0,
            is_box_row_major: layout.1.unwrap_or(layout.0),
            is_padded: true,
        }
    }

    pub(crate) fn tile(&mut self, data_type: DataType, valid: (u32, u32), layout: Layout) -> Tile {
        self.boxed(data_type, valid, layout, 32 / data_type.size() as u16)
    }

    fn any_tile(&mut self, data_type: DataType, valid: (u32, u32)) -> Tile {
        let layout = self.pick(&LAYOUTS);
        self.tile(data_type, valid, layout)
    }

    fn global(&mut self, data_type: DataType, (rows, cols): (u32, u32)) -> Operand {
        let (rows, cols) = (i64::from(rows), i64::from(cols));
        let gap = self.pick(&[0, 0, 3, 64]);
        let (down, across) = (rows + gap, cols + gap);
        let (layout, shape, strides) = match self.rng.u8(..6) {
            0 => (GlobalLayout::Dn, [1, 1, 1, rows, cols], [1, 1, 1, 1, down]),
            1 => (
                GlobalLayout::Nd,
                [1, 1, 1, rows, cols],
                [1, 1, 1, 2 * across, 2],
            ),
            2 => (
                GlobalLayout::Nd,
                [1, 40, 2, 3, cols],
                [0, 8 * across, 4 * across, across, 1],
            ),
            3 => (
                GlobalLayout::Nz,
                [1, 10, 5, 16, 8],
                [0, 8 * (rows + 16), 128, 8, 1],
            ),
            _ => (
                GlobalLayout::Nd,
                [1, 1, 1, rows, cols],
                [1, 1, 1, across, 1],
            ),
        };
        let elements = 2 * (rows + 16).max(down) * (across + 8);
        Operand::Global(Global {
            address: self.allocate(data_type, usize::try_from(elements).unwrap()),
            shape,
            strides,
            element: data_type.into(),
            layout,
        })
    }

    fn scalar(&mut self, data_type: DataType) -> Operand {
        Operand::Scalar(Scalar {
            bits: self.number(data_type),
            element: data_type.into(),
        })
    }

    /// `data_type`, or at times another that a move converts it to.
    fn converted(&mut self, data_type: DataType) -> DataType {
        match FLOATS.contains(&data_type) && self.rng.u8(..3) == 0 {
            true => self.pick(&FLOATS),
            false => data_type,
        }
    }

    pub(crate) fn transfer(&mut self) {
        let (data_type, shape) = (self.pick(&TYPES), self.shape());
        let tile = self.any_tile(data_type, shape);
        if self.rng.bool() {
            self.set("LOAD", &[tile]);
            let global = self.global(data_type, shape);
            self.operands.push(global);
        } else {
            self.set("STORE", &[tile]);
            self.settings.is_atomic_add = !matches!(data_type, Int8 | Int16) && self.rng.bool();
            let stored = self.converted(data_type);
            let global = self.global(stored, shape);
            self.operands.insert(0, global);
        }
    }

    pub(crate) fn movement(&mut self) {
        let (data_type, shape) = (self.pick(&TYPES), self.shape());
        let name = self.pick(&[
            "MOV",
            "EXTRACT",
            "FILLPAD",
            "EXPANDS",
            "ROWEXPAND",
            "COLEXPAND",
        ]);
        let to = self.any_tile(data_type, shape);
        let corner = [0, 1].map(|_| self.pick(&[0, 16, 32, 5]) * u32::from(name == "EXTRACT"));
        let source = if name == "FILLPAD" {
            data_type
        } else {
            self.converted(data_type)
        };
        let from = self.any_tile(source, (shape.0 + corner[0], shape.1 + corner[1]));
        self.set(name, &[to, from]);
        let index = |at: u32| Scalar {
            bits: at.into(),
            element: DataType::Uint16.into(),
        };
        match name {
            "EXTRACT" => self.operands.extend(corner.map(index).map(Operand::Scalar)),
            "EXPANDS" => self.operands[1] = self.scalar(data_type),
            _ => {}
        }
    }

    pub(crate) fn product(&mut self) {
        let data_type = self.pick(&[Float32, Float16, Bfloat16, Int8]);
        let sum = if data_type == Int8 { Int32 } else { Float32 };
        let ((m, n), (k, _)) = (self.shape(), self.shape());
        let layout = self.pick(&[NZ, ZZ]);
        let a = self.tile(data_type, (m, k), layout);
        let b = self.tile(data_type, (k, n), ZN);
        let [c, other] = [0, 1].map(|_| self.boxed(sum, (m, n), NZ, 16));
        let bias = self.tile(sum, (1, n), ND);
        match self.rng.u8(..4) {
            0 => self.set("MATMUL", &[c, a, b]),
            1 => self.set("MATMUL_ACC", &[c, c, a, b]),
            2 => self.set("MATMUL_ACC", &[c, other, a, b]),
            _ => self.set("MATMUL_BIAS", &[c, a, b, bias]),
        }
    }

    /// A product of bytes whose sums are odd, and beyond what `f32` can count.
    pub(crate) fn deep_product(&mut self) {
        let a = self.tile(Int8, (3, 2051), ZZ);
        let b = self.tile(Int8, (2051, 17), ZN);
        self.memory.bytes[MARGIN..].fill(127);
        let c = self.boxed(Int32, (3, 17), NZ, 16);
        self.set("MATMUL", &[c, a, b]);
    }

    pub(crate) fn arithmetic(&mut self) {
        let (mut data_type, shape) = (self.pick(&FLOATS), self.shape());
        let name = self.pick(&["ADD", "SUB", "MUL", "DIV", "MAX", "MIN"]);
        let unary = self.pick(&["NEG", "RELU", "SQRT", "EXP", "RSQRT"]);
        let form = self.rng.u8(..7);
        if form == 6 || form == 0 && matches!((unary, data_type), ("RSQRT", _) | ("EXP", Bfloat16))
        {
            data_type = Float32;
        }
        let layout = self.pick(&[ND, ND, DN, NZ]);
        let [to, other] = [0, 1].map(|_| self.tile(data_type, shape, layout));
        let a = self.pick(&[to, other]);
        let b = self.any_tile(data_type, shape);
        let (width, layout) = self.pick(&[(1, DN), (8, ND)]);
        let column = self.tile(data_type, (shape.0, width), layout);
        let scalar = self.scalar(data_type);
        match form {
            0 => self.set(unary, &[to, a]),
            1 => self.set(name, &[to, a, b]),
            2 => self.set(&format!("ROWEXPAND{name}"), &[to, a, column]),
            3 => self.set(&format!("COLEXPAND{name}"), &[to, a, b]),
            4 | 5 => {
                self.set(
                    &format!("{}S", if form == 4 { name } else { "DIV" }),
                    &[to, a],
                );
                self.operands.insert(usize::from(6 - form), scalar);
            }
            _ => self.set("ROWEXPANDEXPDIF", &[to, column, a]),
        }
    }

    pub(crate) fn reduction(&mut self) {
        let (data_type, shape) = (self.pick(&FLOATS), self.shape());
        let name = self.pick(&["ROWSUM", "ROWMAX", "COLSUM", "COLMAX"]);
        let from = self.any_tile(data_type, shape);
        let result = if name == "COLSUM" {
            Float32
        } else {
            self.pick(&[Float32, data_type])
        };
        if name.starts_with("ROW") {
            let to = self.any_tile(result, (shape.0, 1));
            self.set(name, &[to, from, from]);
        } else {
            let to = self.any_tile(result, (1, shape.1));
            self.set(name, &[to, from]);
        }
    }

    pub(crate) fn conversion(&mut self) {
        use Rounding::{Ceiling, Floor, TiesAway, TiesToEven, Truncate};
        self.settings.rounding = self.pick(&[
            Rounding::None,
            TiesToEven,
            TiesAway,
            Floor,
            Ceiling,
            Truncate,
        ]);
        let (old, new) = match self.rng.u8(..3) {
            0 => (self.pick(&FLOATS), self.pick(&FLOATS)),
            1 => (
                self.pick(&[Int8, Uint8, Int16, Int32]),
                self.pick(&[Float32, Float16]),
            ),
            _ => {
                self.range = 100.0;
                (self.pick(&FLOATS), self.pick(&[Int8, Int16, Int32]))
            }
        };
        let shape = self.shape();
        let from = self.tile(old, shape, ND);
        let mut to = self.any_tile(new, shape);
        if new.size() <= old.size() && shape.1 > 1 && self.rng.bool() {
            to = Tile {
                element: new.into(),
                ..from
            };
        }
        self.set("CVT", &[to, from]);
    }
}
