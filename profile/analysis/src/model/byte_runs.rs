//! The exact bytes that a strided view touches.

use std::cmp::Reverse;
use std::ops::Range;

use simpler_capture::deps::{Buffer, View};

/// The most runs that a view is expanded to. Beyond it, the view counts as unknown.
const MOST_RUNS: usize = 10_000;

/// A set of device addresses, as rising ranges with gaps between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ByteRuns(Vec<Range<u64>>);

impl ByteRuns {
    /// The bytes of `view`. They are unknown if it is empty, repeats elements, has too many runs,
    /// leaves `buffer`, or differs from it in type.
    pub(crate) fn of(view: View<'_>, buffer: &Buffer) -> Option<Self> {
        let size = view.dtype.filter(|_| view.dtype == buffer.dtype)?.size() as u64;
        let fits = Self::hull(view, 0)?.end / size <= buffer.numel && !view.strides.contains(&0);
        Self::at(view, buffer.addr.0, MOST_RUNS).filter(|_| fits)
    }

    /// From the first byte of `view` to its last, in a buffer at `base`. It is unknown if the view
    /// is empty, has an unknown type, or passes the end of memory.
    pub(crate) fn hull(view: View<'_>, base: u64) -> Option<Range<u64>> {
        let size = view.dtype.filter(|_| !view.shape.is_empty())?.size() as u64;
        let mut axes = view.shape.iter().zip(view.strides);
        let last = axes.try_fold(view.start_offset, |last, (&extent, &stride)| {
            last.checked_add(u64::from(extent.checked_sub(1)?) * u64::from(stride))
        })?;
        let end = base.checked_add(last.checked_add(1)?.checked_mul(size)?)?;
        Some(base + view.start_offset * size..end)
    }

    /// The bytes of `view` in a buffer at `base`, if it has a hull and at most `most_runs` runs.
    pub(crate) fn at(view: View<'_>, base: u64, most_runs: usize) -> Option<Self> {
        // With the hull in range, no address in it overflows.
        let size = Self::hull(view, base).and(view.dtype)?.size() as u64;
        let axes = view.shape.iter().zip(view.strides);
        let mut axes: Vec<_> = axes.map(|(&a, &b)| (u64::from(a), u64::from(b))).collect();
        axes.retain(|&(extent, stride)| extent != 1 && stride != 0);
        axes.sort_by_key(|axis| Reverse(axis.1));

        let mut length = 1;
        while let Some((extent, _)) = axes.pop_if(|axis| axis.1 == length) {
            length *= extent;
        }
        let mut starts = vec![view.start_offset];
        for (extent, stride) in axes {
            if starts.len() as u64 * extent > most_runs.min(MOST_RUNS) as u64 {
                return None;
            }
            let along = |&start: &u64| (0..extent).map(move |step| start + step * stride);
            starts = starts.iter().flat_map(along).collect();
        }
        let address = |element: u64| base + element * size;
        let runs = starts.iter().map(|&it| address(it)..address(it + length));
        Some(Self::merged(runs.collect()))
    }

    /// The bytes that are in any of `sets`.
    pub(crate) fn union(sets: impl Iterator<Item = Self>) -> Self {
        Self::merged(sets.flat_map(|set| set.0).collect())
    }

    /// The bytes that are in both.
    pub(crate) fn shared(&self, other: &Self) -> Self {
        let (mut ours, mut theirs) = (self.0.iter().peekable(), other.0.iter().peekable());
        let mut runs = Vec::new();
        while let (Some(a), Some(b)) = (ours.peek(), theirs.peek()) {
            runs.extend(Some(a.start.max(b.start)..a.end.min(b.end)).filter(|it| !it.is_empty()));
            _ = if a.end <= b.end {
                ours.next()
            } else {
                theirs.next()
            };
        }
        Self(runs)
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.shared(other) == *other
    }

    /// Whether any byte of `range` is among them.
    pub(crate) fn meets(&self, range: &Range<u64>) -> bool {
        let next = self
            .0
            .get(self.0.partition_point(|run| run.end <= range.start));
        next.is_some_and(|run| run.start < range.end)
    }

    pub(crate) fn runs(&self) -> &[Range<u64>] {
        &self.0
    }

    pub(crate) fn merged(mut runs: Vec<Range<u64>>) -> Self {
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(runs)
    }
}

#[cfg(test)]
mod tests {
    use simpler_abi::{DataType, DeviceAddr};

    use super::*;

    fn runs(start_offset: u64, shape: &[u32], strides: &[u32]) -> Option<ByteRuns> {
        let dtype = DataType::from_name("FLOAT16");
        let buffer = Buffer {
            addr: DeviceAddr(1000),
            version: 0,
            dtype,
            numel: 40_000,
            label: None,
        };
        ByteRuns::of(
            View {
                tensor_id: 0,
                dtype,
                shape,
                start_offset,
                strides,
            },
            &buffer,
        )
    }

    #[test]
    fn a_tile_is_a_run_for_each_row() {
        let tile = runs(1, &[2, 3], &[10, 1]).unwrap();
        assert_eq!(tile.0, [1002..1008, 1022..1028]);
        let columns = runs(1, &[3, 2], &[1, 10]).unwrap();
        assert_eq!(columns, tile);
        let middle = runs(3, &[9], &[1]).unwrap();
        assert_eq!(tile.shared(&middle).0, [1006..1008, 1022..1024]);
    }

    #[test]
    fn even_and_odd_elements_cover_a_row_only_together() {
        let [even, odd] = [0, 1].map(|start| runs(start, &[4], &[2]).unwrap());
        let row = runs(0, &[8], &[1]).unwrap();
        assert!(row.covers(&even) && !even.covers(&row));
        assert!(ByteRuns::union([even, odd].into_iter()).covers(&row));
    }

    #[test]
    fn views_that_prove_nothing_are_unknown() {
        assert!(runs(0, &[10_000], &[2]).is_some() && runs(39_999, &[1], &[1]).is_some());
        for unknown in [
            runs(0, &[10_001], &[2]),
            runs(39_999, &[2], &[1]),
            runs(u64::MAX, &[u32::MAX; 3], &[u32::MAX; 3]),
            runs(0, &[0], &[1]),
            runs(0, &[2], &[0]),
            runs(0, &[], &[]),
        ] {
            assert_eq!(unknown, None);
        }
    }
}
