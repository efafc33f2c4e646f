//! Finds a use of tile memory that nothing in this call has written.
//!
//! A source that is wholly unwritten is a fault at once. One that is partly so is common and
//! harmless, as with the spare rows of a product, so what comes of those elements is unwritten in
//! turn. The first read is blamed only if they reach something that must have a value.

use std::ops::Range;

use super::effects::{Effect, Flow, Role};
use super::fault::{Actor, Fault, Problem};
use super::layout::{self, Window};
use super::races::hull;
use crate::{Buffer, Tile};

/// The most results of unwritten elements whose causes are kept.
const MAX_TRACES: usize = 64;

/// A bit for each byte of a buffer. Those beyond the end are clear.
#[derive(Debug, Default)]
struct Bits(Vec<u64>);

/// The word and the mask of each part of `range`.
fn words(range: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    (range.start / 64..range.end.div_ceil(64)).map(move |word| {
        let below = range.start.saturating_sub(word * 64);
        let above = (word * 64 + 64).saturating_sub(range.end);
        (word as usize, (u64::MAX << below) & (u64::MAX >> above))
    })
}

/// The ends of `range`, and the whole words between them.
fn split(range: Range<u64>) -> ([Range<u64>; 2], Range<usize>) {
    let first = range.start.next_multiple_of(64).min(range.end);
    let last = (range.end / 64 * 64).max(first);
    let middle = (first / 64) as usize..(last / 64) as usize;
    ([range.start..first, last..range.end], middle)
}

impl Bits {
    fn set(&mut self, range: Range<u64>, value: bool) {
        let len = range.end.div_ceil(64) as usize;
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        let fill = if value { u64::MAX } else { 0 };
        let (ends, middle) = split(range);
        self.0[middle].fill(fill);
        for (word, mask) in ends.into_iter().flat_map(words) {
            self.0[word] = self.0[word] & !mask | fill & mask;
        }
    }

    /// The first byte of `range` whose bit is `value`.
    fn find(&self, range: Range<u64>, value: bool) -> Option<u64> {
        let other = if value { 0 } else { u64::MAX };
        let search = |range| {
            words(range).find_map(|(word, mask)| {
                let found = (self.0.get(word).unwrap_or(&0) ^ other) & mask;
                (found != 0).then(|| word as u64 * 64 + u64::from(found.trailing_zeros()))
            })
        };
        let (ends, middle) = split(range.clone());
        let is_plain = |words: &[u64]| words.iter().fold(0, |any, it| any | (it ^ other)) == 0;
        match self.0.get(middle).is_some_and(is_plain) {
            true => ends.into_iter().find_map(search),
            false => search(range),
        }
    }
}

/// A read of bytes that nothing had written.
#[derive(Clone, Copy, Debug)]
struct Cause {
    reader: Actor,
    buffer: Buffer,
    offset: u64,
}

/// A result that has elements which come of such a read.
#[derive(Debug)]
struct Trace {
    buffer: Buffer,
    span: Range<u64>,
    cause: Cause,
}

/// Which bytes of each buffer have a value. It is given only tiles that lie inside their buffer.
#[derive(Debug, Default)]
pub(super) struct Written {
    bits: [Bits; Buffer::COUNT],
    traces: Vec<Trace>,
}

impl Written {
    pub(super) fn clear(&mut self) {
        self.bits.iter_mut().for_each(|bits| bits.0.clear());
        self.traces.clear();
    }

    /// Follows the reads and writes of one instruction.
    pub(super) fn follow(
        &mut self,
        actor: &Actor,
        effects: &[Effect<'_>],
        mut report: impl FnMut(Fault),
    ) {
        let is_result = |it: &&Effect<'_>| it.role == Role::Write && !it.tile.element.is_packed();
        let result = effects.first().filter(is_result);
        let mut spread = None;
        let mut spoiled = Vec::new();
        for effect in effects {
            let Effect { tile, window, role } = *effect;
            let Role::Read(flow) = role else { continue };
            let Some(offset) = self.find(tile, window, false) else {
                continue;
            };
            let traced = self.trace(tile.buffer, offset);
            let is_blank = || traced.is_none() && self.find(tile, window, true).is_none();
            let cause = traced.unwrap_or(Cause {
                reader: *actor,
                buffer: tile.buffer,
                offset,
            });
            match result {
                _ if flow == Flow::Everywhere || is_blank() => {
                    report(cause.fault(traced.map(|_| *actor)));
                    self.mark(tile, window);
                }
                Some(result) if flow != Flow::Picked && !tile.element.is_packed() => {
                    spread.get_or_insert(cause);
                    self.unwritten_parts(tile, window, &mut |part| {
                        spoiled.push(flow.image(part, window, result.window));
                    });
                }
                _ => {}
            }
        }
        for effect in effects {
            if matches!(effect.role, Role::Write | Role::MayWrite) {
                self.mark(effect.tile, effect.window);
            }
        }
        if let (Some(result), Some(cause)) = (result, spread) {
            self.spoil(result.tile, &spoiled, cause);
        }
    }

    /// Follows a plain access. A read of more than a number is a copy, and may take gaps along.
    pub(super) fn scalar(
        &mut self,
        actor: &Actor,
        buffer: Buffer,
        range: Range<u64>,
        is_write: bool,
    ) -> Option<Fault> {
        let bits = &mut self.bits[buffer as usize];
        if is_write {
            bits.set(range, true);
            return None;
        }
        let offset = bits.find(range.clone(), false)?;
        if range.end - range.start > 8 && bits.find(range, true).is_some() {
            return None;
        }
        let cause = Cause {
            reader: *actor,
            buffer,
            offset,
        };
        let traced = self.trace(buffer, offset);
        Some(traced.unwrap_or(cause).fault(traced.map(|_| *actor)))
    }

    fn trace(&self, buffer: Buffer, offset: u64) -> Option<Cause> {
        let mut traces = self.traces.iter().rev();
        let trace = traces.find(|it| it.buffer == buffer && it.span.contains(&offset));
        trace.map(|it| it.cause)
    }

    fn find(&self, tile: &Tile, window: Window, value: bool) -> Option<u64> {
        let bits = &self.bits[tile.buffer as usize];
        let mut found = None;
        layout::in_tile(tile, tile.offset, window, |footprint| {
            found = found.or_else(|| footprint.runs().find_map(|run| bits.find(run, value)));
        });
        found
    }

    fn mark(&mut self, tile: &Tile, window: Window) {
        let bits = &mut self.bits[tile.buffer as usize];
        layout::in_tile(tile, tile.offset, window, |footprint| {
            footprint.runs().for_each(|run| bits.set(run, true));
        });
    }

    /// Visits rectangles that make up the unwritten elements of `window`. They are few if those
    /// are its last rows and columns, as is usual.
    fn unwritten_parts(&self, tile: &Tile, window: Window, visit: &mut dyn FnMut(Window)) {
        let has = |window, value| self.find(tile, window, value).is_some();
        if !has(window, false) {
            return;
        } else if (window.rows, window.cols) == (1, 1) || !has(window, true) {
            return visit(window);
        }
        let top = Window { rows: 1, ..window };
        let [mut first, mut second] = [window; 2];
        if window.cols > 1 && has(top, false) && has(top, true) {
            first.cols /= 2;
            second.col += first.cols;
            second.cols -= first.cols;
        } else {
            first.rows /= 2;
            second.row += first.rows;
            second.rows -= first.rows;
        }
        self.unwritten_parts(tile, first, visit);
        self.unwritten_parts(tile, second, visit);
    }

    /// Takes the value from `parts` of a result.
    #[cold]
    fn spoil(&mut self, tile: &Tile, parts: &[Window], cause: Cause) {
        let bits = &mut self.bits[tile.buffer as usize];
        let mut span: Option<Range<u64>> = None;
        for part in parts.iter().filter(|it| !it.is_empty()) {
            layout::in_tile(tile, tile.offset, *part, |footprint| {
                let new = footprint.span();
                span = Some(hull(span.take().unwrap_or(new.clone()), new));
                footprint.runs().for_each(|run| bits.set(run, false));
            });
        }
        let Some(span) = span else { return };
        let buffer = tile.buffer;
        (self.traces).retain(|it| it.buffer != buffer || it.span != span);
        if self.traces.len() == MAX_TRACES {
            self.traces.remove(0);
        }
        self.traces.push(Trace {
            buffer,
            span,
            cause,
        });
    }
}

impl Cause {
    /// `user` is the later instruction that needed a value.
    fn fault(self, user: Option<Actor>) -> Fault {
        let Self { buffer, offset, .. } = self;
        Fault {
            actor: self.reader,
            other: user,
            problem: Problem::Unwritten { buffer, offset },
        }
    }
}

#[cfg(test)]
mod tests {
    use simpler_abi::DataType;
    use simpler_abi::pmu::Pipe;

    use super::*;

    #[test]
    fn a_result_lacks_just_the_elements_that_come_of_unwritten_ones() {
        let mut random = fastrand::Rng::with_seed(5);
        let actor = Actor::new("TMOV", Pipe::Vector, 0);
        let one = |row, col| Window {
            row,
            col,
            ..Window::first(1, 1)
        };
        let cells = || (0..7).flat_map(|row| (0..5).map(move |col| (row, col)));
        for _ in 0..300 {
            let from = Tile {
                box_rows: 4,
                box_cols: 2,
                is_row_major: random.bool(),
                ..Tile::plain(Buffer::L1, DataType::Float16, 12, 8)
            };
            let to = Tile::plain(Buffer::Ub, DataType::Float32, 8, 8);
            let [rows, cols] = [random.u32(1..=7), random.u32(1..=5)];
            let hole = (random.u32(1..9), random.u32(..5));
            let has_value = |(row, col)| row < rows && col < cols && (row, col) != hole;
            let mut written = Written::default();
            for (row, col) in cells().filter(|&it| has_value(it)) {
                written.mark(&from, one(row + 3, col + 1));
            }
            let flow = [Flow::Element, Flow::Row, Flow::Column][random.usize(..3)];
            let effect = |tile, row, col, role| Effect {
                tile,
                window: Window {
                    row,
                    col,
                    ..Window::first(7, 5)
                },
                role,
            };
            let effects = [
                effect(&to, 1, 2, Role::Write),
                effect(&from, 3, 1, Role::Read(flow)),
            ];
            written.follow(&actor, &effects, |fault| panic!("{fault:?}"));
            for (row, col) in cells() {
                let mut sources = cells().filter(|it| match flow {
                    Flow::Row => it.0 == row,
                    Flow::Column => it.1 == col,
                    _ => *it == (row, col),
                });
                let gap = written.find(&to, one(row + 1, col + 2), false);
                assert_eq!(gap.is_none(), sources.all(has_value));
            }
        }
    }

    #[test]
    fn bits_agree_with_a_flag_for_each_byte() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut bits = Bits::default();
        let mut plain = [false; 800];
        for _ in 0..5000 {
            let start = random.usize(..400);
            let len = random.usize(..400) >> random.u32(..6);
            let range = start as u64..(start + len) as u64;
            let value = random.bool();
            if random.bool() {
                bits.set(range, value);
                plain[start..start + len].fill(value);
            } else {
                let expected = range.clone().find(|&it| plain[it as usize] == value);
                assert_eq!(bits.find(range, value), expected);
            }
        }
    }
}
