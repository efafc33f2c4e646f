//! Which elements of its tiles each instruction reads and writes.
//!
//! Where that depends on data or on a mode, the table errs towards silence: it gives only what is
//! certainly touched, and takes all that might have been written as written.

use arrayvec::ArrayVec;

use super::layout::Window;
use crate::{Buffer, Instruction, Operand, Tile};

const MAX_TILES: usize = 8;

/// Which elements of the result depend on one element of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// That at the same place.
    Element,
    /// Its row.
    Row,
    /// Its column.
    Column,
    /// Any, or it leaves the core.
    Everywhere,
    /// Perhaps none, as the instruction picks among the elements.
    Picked,
}

impl Flow {
    /// The elements of `result` that depend on `part` of `source`.
    pub(super) fn image(self, part: Window, source: Window, result: Window) -> Window {
        let mut image = result;
        if matches!(self, Self::Element | Self::Row) {
            let above = (part.row - source.row).min(result.rows);
            image.row += above;
            image.rows = part.rows.min(result.rows - above);
        }
        if matches!(self, Self::Element | Self::Column) {
            let before = (part.col - source.col).min(result.cols);
            image.col += before;
            image.cols = part.cols.min(result.cols - before);
        }
        image
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Read(Flow),
    Write,
    /// It may hold data afterwards, as padding does.
    MayWrite,
    /// The instruction may work in it, and leaves nothing of use.
    Scratch,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Effect<'a> {
    pub(super) tile: &'a Tile,
    pub(super) window: Window,
    pub(super) role: Role,
}

/// What an instruction does with one tile. The result's shape is the valid part of the first.
#[derive(Clone, Copy, Debug)]
enum Part {
    /// Writes its valid part.
    Out,
    /// Reads that too.
    InOut,
    /// Writes a part that starts at its first element.
    SomeOut,
    /// Reads the result's shape.
    Same,
    /// Reads one value for each row of the result.
    PerRow,
    /// Reads one for each column.
    PerColumn,
    /// Reads the result's shape, or as many columns as are valid, over and over.
    Repeated,
    /// Reads its own valid part.
    Own,
    /// Reads some of that.
    SomeOf,
    Temporary,
}

/// The parts of the instructions that need no more than that. `tiles` tells overloads apart.
fn parts(name: &str, tiles: usize, has_scalar: bool) -> Option<&'static [Part]> {
    use Part::*;

    Some(match name {
        "TADD" | "TSUB" | "TMUL" | "TDIV" | "TMAX" | "TMIN" | "TADDS" | "TSUBS" | "TMULS"
        | "TDIVS" | "TMAXS" | "TMINS" | "TEXP" | "TLOG" | "TSQRT" | "TABS" | "TNEG" | "TRELU"
        | "TLRELU" | "TEXPANDS" | "TAND" | "TANDS" | "TOR" | "TORS" | "TNOT" | "TSHL" | "TSHLS"
        | "TSHR" | "TSHRS" | "TFMOD" | "TFMODS" | "TADDC" | "TADDSC" | "TSUBC" | "TSUBSC"
        | "TSUBRELU" | "TADDRELUCONV" | "TSUBRELUCONV" | "TTRI" | "TRANDOM" => {
            &[Out, Same, Same, Same]
        }
        "TRSQRT" | "TXORS" | "TREMS" | "TPOWS" => &[Out, Same, Temporary],
        "TXOR" | "TREM" | "TPOW" | "TPRELU" | "TADDDEQRELU" => &[Out, Same, Same, Temporary],
        "TAXPY" | "TFUSEDMULADD" | "TFUSEDMULADDRELU" | "TMULADDDST" => &[InOut, Same, Same],
        "TROWEXPAND" => &[Out, PerRow],
        "TCOLEXPAND" => &[Out, PerColumn],
        _ if name.starts_with("TROWEXPAND") => &[Out, Repeated, Repeated, Temporary],
        _ if name.starts_with("TCOLEXPAND") => &[Out, Same, PerColumn],
        "TDEQUANT" => &[Out, Same, PerRow, PerRow],
        "TCI" => &[SomeOut, Temporary],
        "TTRANS" => &[Out, SomeOf, Temporary],
        "TCONCAT" if tiles == 3 => &[Out, SomeOf, SomeOf],
        "TCONCAT" if tiles == 5 => &[SomeOut, SomeOf, SomeOf, Own, Own],
        "TCONCAT" => &[SomeOut, SomeOf, SomeOf, SomeOut, Own, Own],
        "TPARTADD" | "TPARTMUL" | "TPARTMAX" | "TPARTMIN" => &[Out, Own, Own],
        "TPARTARGMAX" | "TPARTARGMIN" => &[Out, Own, Own, Out, Own, Own],
        "TROWARGMAX" | "TROWARGMIN" | "TCOLARGMAX" | "TCOLARGMIN" => match tiles {
            3 => &[SomeOut, Own, Temporary],
            _ => &[SomeOut, SomeOut, Own, Temporary],
        },
        "TSEL" => &[Out, SomeOf, SomeOf, SomeOf, Temporary],
        "TSELS" => &[Out, SomeOf, SomeOf, Temporary],
        "TGATHER" if tiles == 4 && !has_scalar => &[Out, SomeOf, Same, Temporary],
        "TGATHER" if tiles == 5 => &[SomeOut, SomeOf, SomeOf, SomeOut, Temporary],
        "TGATHER" => &[SomeOut, SomeOf, SomeOut, Temporary],
        "TCMP" | "TCMPS" | "TGATHERB" | "TSCATTER" | "THISTOGRAM" | "TPAIRREDUCESUM"
        | "TIMG2COL" => &[SomeOut, SomeOf, SomeOf],
        "TSORT32" => &[SomeOut, Own, SomeOf, SomeOut],
        "TMRGSORT" if tiles == 2 => &[SomeOut, SomeOf],
        "TMRGSORT" => &[SomeOut, SomeOut, SomeOf, SomeOf, SomeOf, SomeOf],
        "TINTERLEAVE" | "TDEINTERLEAVE" | "TEXTRACT_ND2XNZ" => &[SomeOut, SomeOut, SomeOf, SomeOf],
        // The form with more tiles also writes each group's exponent, maximum and scale.
        "TQUANT" if tiles < 5 => &[SomeOut, Own, SomeOf, Temporary],
        "TQUANT" => &[SomeOut, Own, SomeOut, SomeOut, SomeOut, SomeOut],
        "TSTORE" => &[Own, SomeOf],
        "MGATHER" => &[Out, SomeOf],
        "MSCATTER" => &[Own, SomeOf],
        "TPUT" | "TGET" => &[SomeOut, SomeOut],
        _ => return None,
    })
}

/// All that one instruction does to tiles. The result comes first.
#[derive(Debug, Default)]
pub(super) struct Effects<'a>(pub(super) ArrayVec<Effect<'a>, { 2 * MAX_TILES }>);

impl<'a> Effects<'a> {
    /// Adds those of `instruction`, and returns whether it is known.
    pub(super) fn add_instruction(&mut self, instruction: &Instruction<'a>) -> bool {
        let tiles = instruction.operands.iter().filter_map(Operand::tile);
        let tiles: ArrayVec<&Tile, MAX_TILES> = tiles.take(MAX_TILES).collect();
        let is_known = self.add_known(instruction, &tiles).is_some();
        if !is_known {
            self.0.clear();
            for tile in tiles {
                self.add(tile, Window::whole(tile), Role::MayWrite);
            }
        }
        is_known
    }

    #[inline]
    pub(super) fn add(&mut self, tile: &'a Tile, window: Window, role: Role) {
        // The scales of a product have no memory of their own in the library.
        if tile.buffer != Buffer::Other {
            self.0.push(Effect { tile, window, role });
        }
    }

    /// Whether the result takes the place of `source`.
    #[inline]
    pub(super) fn overwrites(&self, source: &Effect<'_>) -> bool {
        let result = &self.0[0];
        result.role == Role::Write && result.tile == source.tile && result.window == source.window
    }

    /// Reads the part of `tile` that has the shape of `window`.
    #[inline]
    fn read(&mut self, tile: &'a Tile, window: Window, flow: Flow) {
        self.add(tile, window.within(Window::whole(tile)), Role::Read(flow));
    }

    fn add_known(&mut self, instruction: &Instruction<'a>, tiles: &[&'a Tile]) -> Option<()> {
        let Instruction { name, operands, .. } = *instruction;
        let rest = match (name, tiles) {
            ("TLOAD", [to]) => return self.load(to),
            ("TMOV" | "TCVT", [to, from, rest @ ..]) => {
                self.add(to, Window::valid(to), Role::Write);
                let window = Window::valid(from).within(Window::valid(to));
                self.read(from, window, Flow::Element);
                rest
            }
            ("TEXTRACT", [to, from, rest @ ..]) => {
                self.add(to, Window::valid(to), Role::Write);
                self.add(from, at_corner(to, operands)?, Role::Read(Flow::Element));
                rest
            }
            ("TINSERT", [to, from, rest @ ..]) => {
                self.add(to, at_corner(from, operands)?, Role::Write);
                self.add(from, Window::valid(from), Role::Read(Flow::Element));
                rest
            }
            ("TFILLPAD" | "TFILLPAD_INPLACE" | "TFILLPAD_EXPAND", [to, from]) => {
                return self.pad(to, from);
            }
            ("TROWSUM" | "TROWMAX" | "TROWMIN" | "TROWPROD", [to, from, rest @ ..]) => {
                let window = Window::first(from.valid_rows, from.valid_cols.min(1));
                self.add(to, window, Role::Write);
                self.add(from, Window::valid(from), Role::Read(Flow::Row));
                rest
            }
            ("TCOLSUM" | "TCOLMAX" | "TCOLMIN" | "TCOLPROD", [to, from, rest @ ..]) => {
                let window = Window::first(from.valid_rows.min(1), from.valid_cols);
                self.add(to, window, Role::Write);
                self.add(from, Window::valid(from), Role::Read(Flow::Column));
                rest
            }
            _ if name.starts_with("TMATMUL") || name.starts_with("TGEMV") => {
                return self.multiply(name, tiles);
            }
            // The collective of this name has a view of global memory in place of a result.
            ("TGATHER" | "TSCATTER", _) if operands.first()?.tile().is_none() => return None,
            _ => {
                let has_scalar = operands.iter().any(|it| matches!(it, Operand::Scalar(_)));
                let parts = parts(name, tiles.len(), has_scalar)?;
                let result = Window::valid(tiles.first()?);
                for (tile, part) in tiles.iter().zip(parts) {
                    self.add_part(tile, *part, result);
                }
                return (tiles.len() <= parts.len()).then_some(());
            }
        };
        for tile in rest {
            let is_table = tile.buffer == Buffer::Scaling;
            let part = [Part::Temporary, Part::SomeOf][usize::from(is_table)];
            self.add_part(tile, part, Window::default());
        }
        Some(())
    }

    #[inline]
    fn add_part(&mut self, tile: &'a Tile, part: Part, result: Window) {
        let valid = Window::valid(tile);
        match part {
            Part::Out => self.add(tile, valid, Role::Write),
            Part::InOut => {
                self.add(tile, valid, Role::Write);
                self.add(tile, valid, Role::Read(Flow::Element));
            }
            Part::SomeOut => {
                self.add(tile, valid.within(Window::first(1, 1)), Role::Write);
                self.add(tile, Window::whole(tile), Role::MayWrite);
            }
            Part::Same => self.read(tile, result, Flow::Element),
            Part::Repeated if valid.cols >= result.cols => self.read(tile, result, Flow::Element),
            Part::Repeated => self.read(tile, Window::first(result.rows, valid.cols), Flow::Row),
            Part::PerRow => {
                let window = Window::first(result.rows, result.cols.min(1));
                self.read(tile, window, Flow::Row);
            }
            Part::PerColumn => {
                let window = Window::first(result.rows.min(1), result.cols);
                self.read(tile, window, Flow::Column);
            }
            Part::Own => self.add(tile, valid, Role::Read(Flow::Everywhere)),
            Part::SomeOf => self.read(tile, valid, Flow::Picked),
            Part::Temporary => {
                let window = Window::first(1, 1).within(valid);
                self.add(tile, window, Role::Scratch);
            }
        }
    }

    fn load(&mut self, to: &'a Tile) -> Option<()> {
        let valid = Window::valid(to);
        self.add(to, valid, Role::Write);
        // The chip fills the last box's lines up with zeros.
        let up = |length: u32, side: u16| length.checked_next_multiple_of(side.into());
        let filled = match (to.is_padded, to.is_box_row_major) {
            (true, _) => Window::whole(to),
            (false, true) => Window::first(valid.rows, up(valid.cols, to.box_cols)?),
            (false, false) => Window::first(up(valid.rows, to.box_rows)?, valid.cols),
        };
        if filled != valid {
            self.add(to, filled.within(Window::whole(to)), Role::MayWrite);
        }
        Some(())
    }

    fn pad(&mut self, to: &'a Tile, from: &'a Tile) -> Option<()> {
        let whole = Window::whole(to);
        let kept = Window::valid(from).within(whole);
        if Window::valid(to).is_empty() {
            return Some(());
        } else if to.address != from.address || whole != Window::whole(from) {
            self.add(to, whole, Role::Write);
            self.read(from, kept, Flow::Element);
            return Some(());
        }
        let beside = Window {
            col: kept.cols,
            cols: whole.cols - kept.cols,
            ..kept
        };
        let below = Window {
            row: kept.rows,
            rows: whole.rows - kept.rows,
            ..whole
        };
        self.add(to, beside, Role::Write);
        self.add(to, below, Role::Write);
        Some(())
    }

    fn multiply(&mut self, name: &str, tiles: &[&'a Tile]) -> Option<()> {
        let (&to, sources) = tiles.split_first()?;
        let find = |buffer| sources.iter().copied().find(|it| it.buffer == buffer);
        let (left, right) = (find(Buffer::L0A)?, find(Buffer::L0B)?);
        let result = Window::first(left.valid_rows, right.valid_cols);
        self.add(to, result, Role::Write);
        self.add(left, Window::valid(left), Role::Read(Flow::Row));
        let window = Window::first(left.valid_cols, right.valid_cols);
        self.read(right, window, Flow::Column);
        if let Some(sums) = find(Buffer::L0C).or(name.ends_with("_ACC").then_some(to)) {
            self.read(sums, result, Flow::Element);
        }
        if let Some(bias) = find(Buffer::Bias) {
            self.add_part(bias, Part::PerColumn, result);
        }
        Some(())
    }
}

/// The valid shape of `tile`, at the row and the column that end `operands`.
fn at_corner(tile: &Tile, operands: &[Operand]) -> Option<Window> {
    let [.., Operand::Scalar(row), Operand::Scalar(col)] = operands else {
        return None;
    };
    Some(Window {
        row: u32::try_from(row.bits).ok()?,
        col: u32::try_from(col.bits).ok()?,
        ..Window::valid(tile)
    })
}
