//! A number for each byte of an address space, kept as runs so that its size follows the pattern of
//! the accesses and not the memory that they cover.

use std::collections::BTreeMap;
use std::ops::Range;

const PAGE: u64 = 4096;
const PAGES: usize = 64;
const CHUNK: u64 = PAGE * PAGES as u64;

/// The bytes of a page from the end of the run before.
#[derive(Clone, Copy, Debug)]
struct Run {
    end: u16,
    value: u32,
}

#[derive(Clone, Debug)]
enum Page {
    Uniform(u32),
    /// Neighbours differ, and the last ends with the page.
    Runs(Vec<Run>),
}

impl Page {
    /// The run that has the byte at `offset`.
    #[inline]
    fn run_at(&self, offset: u16) -> Run {
        match *self {
            Self::Uniform(value) => Run {
                end: PAGE as u16,
                value,
            },
            Self::Runs(ref runs) => runs[runs.partition_point(|it| it.end <= offset)],
        }
    }

    /// Gives another value to bytes that lie within one run.
    fn set(&mut self, start: u16, end: u16, value: u32) {
        let new = Run { end, value };
        let runs = match self {
            _ if end - start == PAGE as u16 => return *self = Self::Uniform(value),
            Self::Runs(runs) => runs,
            Self::Uniform(_) => {
                *self = Self::Runs(vec![self.run_at(0)]);
                return self.set(start, end, value);
            }
        };
        let mut at = runs.partition_point(|it| it.end <= start);
        let old = runs[at];
        let before = at.checked_sub(1).map(|it| runs[it]);
        let keeps_head = before.map_or(0, |it| it.end) < start;
        let extends = !keeps_head && before.is_some_and(|it| it.value == value);
        if extends {
            at -= 1;
            runs[at].end = end;
        } else if keeps_head {
            runs.splice(at..at, [Run { end: start, ..old }, new]);
            at += 1;
        } else {
            runs.insert(at, new);
        }
        if end == old.end {
            runs.remove(at + 1);
            if runs.get(at + 1).is_some_and(|it| it.value == value) {
                runs.remove(at);
            }
        }
        if runs.len() == 1 {
            *self = Self::Uniform(value);
        }
    }
}

/// Every byte starts as 0.
#[derive(Debug, Default)]
pub(super) struct ByteMap {
    /// Where each chunk that has been changed begins in `pages`.
    chunks: BTreeMap<u64, usize>,
    pages: Vec<Page>,
    /// The entry of `chunks` that was last used.
    latest: Option<(u64, usize)>,
}

impl ByteMap {
    #[inline]
    fn chunk(&mut self, number: u64) -> Option<usize> {
        if self.latest.is_none_or(|it| it.0 != number) {
            self.latest = Some((number, *self.chunks.get(&number)?));
        }
        self.latest.map(|it| it.1)
    }

    /// Replaces the value of each stretch of `range` with what `change` makes of it. It may be asked
    /// twice about a stretch whose value is 0.
    #[inline]
    pub(super) fn update(
        &mut self,
        range: Range<u64>,
        mut change: impl FnMut(Range<u64>, u32) -> u32,
    ) {
        let mut at = range.start;
        while at < range.end {
            let Some(first) = self.chunk(at / CHUNK) else {
                let end = range.end.min((at | (CHUNK - 1)).saturating_add(1));
                if change(at..end, 0) == 0 {
                    at = end;
                } else {
                    self.chunks.insert(at / CHUNK, self.pages.len());
                    (self.pages).resize(self.pages.len() + PAGES, Page::Uniform(0));
                }
                continue;
            };
            let page = &mut self.pages[first + (at % CHUNK / PAGE) as usize];
            let base = at - at % PAGE;
            let run = page.run_at((at - base) as u16);
            let end = range.end.min(base.saturating_add(run.end.into()));
            let value = change(at..end, run.value);
            if value != run.value {
                page.set((at - base) as u16, (end - base) as u16, value);
            }
            at = end;
        }
    }

    pub(super) fn fill(&mut self, range: Range<u64>, value: u32) {
        self.update(range, |_, _| value);
    }

    /// Whether every byte of `range` is 0.
    pub(super) fn is_clear(&mut self, range: Range<u64>) -> bool {
        let mut any = 0;
        self.update(range, |_, value| {
            any |= value;
            value
        });
        any == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array_and_keeps_no_needless_run() {
        let mut random = fastrand::Rng::with_seed(1);
        let base = 5 * CHUNK - PAGE - 100;
        let mut map = ByteMap::default();
        let mut array = vec![0; 3 * PAGE as usize];
        for _ in 0..3000 {
            let start = random.usize(..array.len());
            let longest = [4, 64, 9000][random.usize(..3)];
            let end = array.len().min(start + random.usize(..longest));
            let [factor, term] = [random.u32(..2), random.u32(..3)];
            let change = |old: u32| (old * factor + term) % 3;
            map.update(base + start as u64..base + end as u64, |range, old| {
                let range = (range.start - base) as usize..(range.end - base) as usize;
                assert!(array[range].iter().all(|&it| it == old));
                change(old)
            });
            array[start..end]
                .iter_mut()
                .for_each(|it| *it = change(*it));
            for page in &map.pages {
                if let Page::Runs(runs) = page {
                    let differ = |it: &[Run]| it[0].value != it[1].value && it[0].end < it[1].end;
                    assert!(runs.len() > 1 && runs.windows(2).all(differ));
                }
            }
        }
    }
}
