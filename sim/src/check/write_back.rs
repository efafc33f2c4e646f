//! The lines that a kernel has stored to through its scalar cache, and not written back.

use std::collections::BTreeMap;
use std::ops::Range;

use super::shadow::{LINE, Operation};

/// Bytes from the first that `operation` has stored in some lines, to the end of the last line.
#[derive(Debug)]
struct Stretch {
    end: u64,
    operation: Operation,
}

/// Stretches by their first byte. No two share a line.
#[derive(Debug, Default)]
pub(super) struct Dirty(BTreeMap<u64, Stretch>);

impl Dirty {
    /// A line that is dirty already keeps the store that made it so.
    pub(super) fn store(&mut self, bytes: Range<u64>, operation: Operation) {
        let last = bytes.end.next_multiple_of(LINE);
        let mut at = bytes.start;
        while at < last {
            let next_line = at / LINE * LINE + LINE;
            let before = self.0.range(..next_line).next_back();
            if let Some((_, old)) = before.filter(|it| it.1.end > at) {
                at = old.end;
                continue;
            }
            let after = self.0.range(next_line..last).next();
            let end = after.map_or(last, |it| it.0 / LINE * LINE);
            self.0.insert(at, Stretch { end, operation });
            at = end;
        }
    }

    /// Cleans each line that has any of `bytes`.
    pub(super) fn write_back(&mut self, bytes: Range<u64>) {
        let start = bytes.start / LINE * LINE;
        let end = bytes.end.next_multiple_of(LINE);
        while let Some((&first, old)) = self.0.range_mut(..end).next_back()
            && old.end > start
        {
            let rest = Stretch { ..*old };
            old.end = start;
            if first >= start {
                self.0.remove(&first);
            }
            if rest.end > end {
                self.0.insert(end, rest);
            }
        }
    }

    /// Cleans every line, and gives an address in each stretch of them.
    pub(super) fn take(&mut self) -> impl Iterator<Item = (u64, Operation)> + use<> {
        let stretches = std::mem::take(&mut self.0).into_iter();
        stretches.map(|(first, stretch)| (first, stretch.operation))
    }
}

/// The lines that have any of `runs`, which rise. Neighbours are joined, and each stretch begins with
/// the first byte that was stored.
pub(super) fn lines_of(runs: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut lines: Vec<Range<u64>> = Vec::new();
    for run in runs {
        let end = run.end.next_multiple_of(LINE);
        match lines.last_mut() {
            Some(last) if run.start / LINE * LINE <= last.end => last.end = end.max(last.end),
            _ => lines.push(run.start..end),
        }
    }
    lines
}
