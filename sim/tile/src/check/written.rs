//! Finds a use of tile memory that nothing in this call has written.
//!
//! A source that is wholly unwritten is a fault at once. One that is partly so is common and
//! harmless, as with the spare rows of a product, so what comes of those elements is unwritten in
//! turn. The first read is blamed only if they reach something that must have a value.

use std::ops::Range;

use super::effects::{Effect, Flow, Role};
use super::fault::{Actor, Fault, Problem};
use super::layout::{self, Window};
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
    /// For each element of the result in hand, row by row, whether it will have no value.
    spoiled: Vec<bool>,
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
                    if spread.is_none() {
                        self.spoiled.clear();
                    }
                    spread.get_or_insert(cause);
                    self.spread(effect, flow, result.window);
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
            self.spoil(result, cause);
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

    /// Notes the elements of `result` that depend on unwritten ones of `source`.
    #[cold]
    fn spread(&mut self, source: &Effect<'_>, flow: Flow, result: Window) {
        let Effect { tile, window, .. } = *source;
        let [rows, cols] = [result.rows, result.cols].map(|it| it as usize);
        self.spoiled.resize(rows * cols, false);
        let mut is_column_spoiled = vec![false; cols];
        for (row, source_row) in window.row_range().enumerate() {
            for (col, source_col) in window.col_range().enumerate() {
                let bytes = bytes_of(tile, source_row, source_col);
                if self.bits[tile.buffer as usize].find(bytes, false).is_none() {
                    continue;
                }
                match flow {
                    Flow::Column if col < cols => is_column_spoiled[col] = true,
                    Flow::Element if row < rows && col < cols => {
                        self.spoiled[row * cols + col] = true;
                    }
                    Flow::Row if row < rows => {
                        self.spoiled[row * cols..][..cols].fill(true);
                        break;
                    }
                    _ => {}
                }
            }
        }
        for (spoiled, column) in self
            .spoiled
            .iter_mut()
            .zip(is_column_spoiled.iter().cycle())
        {
            *spoiled |= column;
        }
    }

    #[cold]
    fn spoil(&mut self, result: &Effect<'_>, cause: Cause) {
        let Effect { tile, window, .. } = *result;
        let places = (window.row_range()).flat_map(|r| window.col_range().map(move |c| (r, c)));
        let mut span: Option<Range<u64>> = None;
        for ((row, col), _) in places.zip(&self.spoiled).filter(|it| *it.1) {
            let bytes = bytes_of(tile, row, col);
            let before = span.unwrap_or(bytes.clone());
            span = Some(before.start.min(bytes.start)..before.end.max(bytes.end));
            self.bits[tile.buffer as usize].set(bytes, false);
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

fn bytes_of(tile: &Tile, row: u64, col: u64) -> Range<u64> {
    let start = tile.offset + layout::offset_of(tile, row, col);
    start..start + u64::from(tile.element.bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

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
