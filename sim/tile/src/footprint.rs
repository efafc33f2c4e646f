//! The exact bytes that a strided access touches.

use std::iter;
use std::ops::Range;

const MAX_RANK: usize = 5;

/// Runs of contiguous bytes, repeated along at most five axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Footprint {
    start: u64,
    end: u64,
    run: u64,
    rank: usize,
    axes: [(u64, u64); MAX_RANK],
}

impl Footprint {
    /// The bytes of `range`.
    #[inline]
    pub fn contiguous(range: Range<u64>) -> Self {
        Self {
            start: range.start,
            end: range.end,
            run: range.end.saturating_sub(range.start),
            ..Self::default()
        }
    }

    /// The elements of `element_bytes` from `address`, with a count and a stride in elements for
    /// each of at most five axes, in any order.
    pub fn new(
        address: u64,
        element_bytes: u64,
        axes: impl IntoIterator<Item = (u64, i64)>,
    ) -> Self {
        let mut start = address;
        let mut sorted = [(0, 0); MAX_RANK];
        let mut rank = 0;
        for (count, stride) in axes.into_iter().take(MAX_RANK) {
            let bytes = stride.unsigned_abs().saturating_mul(element_bytes);
            match count {
                0 => return Self::contiguous(address..address),
                1 => continue,
                _ if stride < 0 => start = start.saturating_sub(bytes.saturating_mul(count - 1)),
                _ => {}
            }
            sorted[rank] = (count, bytes);
            rank += 1;
        }
        sorted[..rank].sort_unstable_by_key(|axis| axis.1);
        let mut footprint = Self {
            start,
            run: element_bytes,
            ..Self::default()
        };
        for &(count, stride) in &sorted[..rank] {
            footprint.repeat(count, stride);
        }
        footprint.end = footprint.part().end();
        footprint
    }

    fn repeat(&mut self, count: u64, stride: u64) {
        match self.axes[..self.rank].last_mut() {
            _ if stride == self.run => self.run = self.run.saturating_mul(count),
            Some(inner) if inner.0.checked_mul(inner.1) == Some(stride) => {
                inner.0 = inner.0.saturating_mul(count);
            }
            _ => {
                self.axes[self.rank] = (count, stride);
                self.rank += 1;
            }
        }
    }

    /// The bytes from `address` on, if this one counts half bytes from there.
    pub(crate) fn halved(mut self, address: u64) -> Self {
        self.start = address.saturating_add(self.start / 2);
        self.run = self.run.div_ceil(2);
        self.axes.iter_mut().for_each(|axis| axis.1 /= 2);
        self.end = self.part().end();
        self
    }

    /// From its first byte to the end of its last.
    #[inline]
    pub fn span(&self) -> Range<u64> {
        self.start..self.end
    }

    /// The length of one run.
    #[inline]
    pub fn run(&self) -> u64 {
        self.run
    }

    /// How many runs, and how many bytes apart, along each axis. The shortest stride comes first,
    /// and may be less than a run, or 0.
    #[inline]
    pub fn axes(&self) -> &[(u64, u64)] {
        &self.axes[..self.rank]
    }

    /// How many runs it has.
    pub fn run_count(&self) -> u64 {
        let counts = self.axes().iter().map(|axis| axis.0);
        counts.fold(1, u64::saturating_mul)
    }

    /// The sum of its runs' lengths.
    pub fn bytes(&self) -> u64 {
        self.run_count().saturating_mul(self.run)
    }

    /// Each run. An empty footprint has none.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let mut indices = [0; MAX_RANK];
        let mut next = (self.run > 0).then_some(self.start);
        iter::from_fn(move || {
            let start = next.take()?;
            let mut at = start;
            for (index, &(count, stride)) in indices.iter_mut().zip(self.axes()) {
                if *index + 1 < count {
                    *index += 1;
                    next = Some(at.wrapping_add(stride));
                    break;
                }
                at = at.wrapping_sub(index.wrapping_mul(stride));
                *index = 0;
            }
            Some(start..start.saturating_add(self.run))
        })
    }

    /// A byte that it shares with `other`.
    #[inline]
    pub fn meets(&self, other: &Self) -> Option<u64> {
        let is_near = self.start < other.end && other.start < self.end;
        (is_near && self.run > 0 && other.run > 0).then(|| self.part().meets(other.part()))?
    }

    fn part(&self) -> Part<'_> {
        let still = self.axes().iter().take_while(|axis| axis.1 == 0).count();
        Part {
            start: self.start,
            run: self.run,
            axes: &self.axes()[still..],
        }
    }
}

/// A slice of a footprint that is not empty, and has no stride of 0.
#[derive(Clone, Copy)]
struct Part<'a> {
    start: u64,
    run: u64,
    axes: &'a [(u64, u64)],
}

impl Part<'_> {
    fn end(self) -> u64 {
        let reaches = self.axes.iter().map(|it| it.1.saturating_mul(it.0 - 1));
        reaches.fold(self.start.saturating_add(self.run), u64::saturating_add)
    }

    fn stride(self) -> u64 {
        self.axes.last().map_or(0, |axis| axis.1)
    }

    /// The first slice of its outermost axis and their number, if that axis has `stride`.
    fn slices(self, stride: u64) -> (Self, i128) {
        match self.axes {
            [axes @ .., last] if last.1 == stride => (Self { axes, ..self }, last.0.into()),
            _ => (self, 1),
        }
    }

    fn moved(self, count: i128, stride: u64) -> Self {
        let bytes = u64::try_from(count).unwrap_or(0).saturating_mul(stride);
        Self {
            start: self.start.saturating_add(bytes),
            ..self
        }
    }

    fn meets(self, other: Self) -> Option<u64> {
        if self.start >= other.end() || other.start >= self.end() {
            return None;
        }
        let stride = self.stride().max(other.stride());
        if stride == 0 {
            return Some(self.start.max(other.start));
        }
        // Whether two slices meet depends only on the difference of their indices.
        let (own, own_count) = self.slices(stride);
        let (other, other_count) = other.slices(stride);
        let steps =
            |to: u64, from: u64| (i128::from(to) - i128::from(from)).div_euclid(stride.into());
        let least = (steps(other.start, own.end()) + 1).max(1 - other_count);
        let most = steps(other.end() - 1, own.start).min(own_count - 1);
        (least..=most).find_map(|it| own.moved(it, stride).meets(other.moved(-it, stride)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A random footprint, and its bytes by plain loops.
    fn any(random: &mut fastrand::Rng) -> (Footprint, BTreeSet<u64>) {
        let address = random.i64(10_000..10_200);
        let size = 1 << random.u32(0..3);
        let strides = [0, 1, 2, 4, 5, 16, 16, 16, 40, -3, -16];
        let axis = |_| (random.u64(0..40).div_ceil(10), strides[random.usize(..11)]);
        let axes: Vec<_> = (0..4).map(axis).collect();
        let mut bytes: BTreeSet<i64> = (address..address + size).collect();
        for &(count, stride) in &axes {
            let along = |at| (0..count.cast_signed()).map(move |it| at + it * stride * size);
            bytes = bytes.into_iter().flat_map(along).collect();
        }
        let footprint = Footprint::new(address.cast_unsigned(), size.cast_unsigned(), axes);
        let bytes = bytes.into_iter().map(i64::cast_unsigned);
        (footprint, bytes.collect())
    }

    #[test]
    fn runs_spans_and_meetings_are_exact() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut met = 0;
        for _ in 0..4000 {
            let (a, a_bytes) = any(&mut random);
            let (b, b_bytes) = any(&mut random);
            assert_eq!(a.runs().flatten().collect::<BTreeSet<_>>(), a_bytes);
            if let (Some(&first), Some(&last)) = (a_bytes.first(), a_bytes.last()) {
                assert_eq!(a.span(), first..last + 1);
            }
            match a.meets(&b) {
                Some(byte) => assert!(a_bytes.contains(&byte) && b_bytes.contains(&byte)),
                None => assert!(a_bytes.is_disjoint(&b_bytes), "{a:?} {b:?}"),
            }
            met += u32::from(a.meets(&b).is_some());
        }
        assert!((500..3500).contains(&met), "{met}");
    }
}
