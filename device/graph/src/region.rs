//! The bytes that a view touches, and whether two views share any.
//!
//! Everything is decided in bytes, so views of different types compare correctly. Both tests
//! err only towards a needless edge.

use core::ops::Range;

use arrayvec::ArrayVec;
use simpler_abi::{MAX_RANK, TensorDescriptor};

/// A non-empty set of bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region {
    /// The address of its first byte.
    pub(crate) start: u64,
    /// One past its last byte.
    pub(crate) end: u64,
    shape: [u32; MAX_RANK],
    strides: [u32; MAX_RANK],
    rank: u8,
    element: u8,
    start_offset: u64,
    /// Its narrowest band, which tells most neighbours apart. If it is dense, that has no period.
    pub(crate) band: Band,
}

/// The stretch of each period that a region keeps to, as a tile does within the rows of a matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Band {
    pub(crate) period: u64,
    pub(crate) phase: u64,
    pub(crate) width: u64,
}

impl Band {
    fn of(start: u64, axes: &[Axis], period: u64) -> Self {
        let moving = axes
            .iter()
            .filter(|axis| !axis.stride.is_multiple_of(period));
        Self {
            period,
            phase: start % period,
            width: 1 + moving.map(|axis| axis.reach()).sum::<u64>(),
        }
    }

    #[inline]
    pub(crate) fn avoids(self, other: Self) -> bool {
        let (low, high) = if self.phase <= other.phase {
            (self, other)
        } else {
            (other, self)
        };
        self.period == other.period
            && low.phase + low.width <= high.phase
            && high.phase + high.width <= low.phase + self.period
    }
}

/// `count` positions, `stride` bytes apart.
#[derive(Clone, Copy)]
struct Axis {
    stride: u64,
    count: u64,
}

impl Axis {
    fn reach(self) -> u64 {
        (self.count - 1) * self.stride
    }
}

impl Region {
    /// The bytes of `tensor`, unless it has none.
    #[inline]
    pub fn of(tensor: &TensorDescriptor) -> Option<Self> {
        (tensor.extent != 0).then(|| Self::new(tensor))
    }

    /// The same for a tensor that has some.
    #[inline]
    pub(crate) fn new(tensor: &TensorDescriptor) -> Self {
        let Range { start, end } = Self::hull(tensor);
        let mut region = Self {
            start,
            end,
            shape: tensor.shape,
            strides: tensor.strides,
            rank: tensor.lengths().len() as u8,
            element: tensor.element().size() as u8,
            start_offset: tensor.start_offset,
            band: Band {
                period: 0,
                phase: 0,
                width: end - start,
            },
        };
        if tensor.is_contiguous == 0 {
            region.find_band();
        }
        region
    }

    /// The addresses from the first byte of `tensor` to its last.
    #[inline]
    pub(crate) fn hull(tensor: &TensorDescriptor) -> Range<u64> {
        let start = tensor.first_element().0;
        start..start + tensor.extent * tensor.element().size() as u64
    }

    /// Whether it came from a view equal to `tensor`.
    #[inline]
    pub(crate) fn is_of(&self, tensor: &TensorDescriptor) -> bool {
        (self.start..self.end) == Self::hull(tensor)
            && self.shape == tensor.shape
            && self.strides == tensor.strides
            && u32::from(self.rank) == tensor.rank
    }

    fn find_band(&mut self) {
        let axes = self.axes();
        let bands = (axes[1..].iter()).map(|axis| Band::of(self.start, &axes, axis.stride));
        let share = |a: &Band, b: &Band| u128::from(a.width) * u128::from(b.period);
        let narrowest = bands.min_by(|a, b| share(a, b).cmp(&share(b, a)));
        self.band = narrowest.unwrap_or(self.band);
    }

    /// The shape of the view that it came from.
    pub fn shape(&self) -> &[u32] {
        &self.shape[..self.rank.into()]
    }

    /// That view's strides, in elements.
    pub fn strides(&self) -> &[u32] {
        &self.strides[..self.rank.into()]
    }

    /// That view's first element, in elements.
    pub fn start_offset(&self) -> u64 {
        self.start_offset
    }

    #[inline]
    fn is_dense(&self) -> bool {
        self.band.period == 0
    }

    /// Its band in any `period` but 0.
    pub(crate) fn band_in(&self, period: u64) -> Band {
        if period == self.band.period {
            self.band
        } else if self.is_dense() {
            Band {
                period,
                phase: self.start % period,
                ..self.band
            }
        } else {
            Band::of(self.start, &self.axes(), period)
        }
    }

    /// False only if the two share no byte.
    #[inline]
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.start < other.end
            && other.start < self.end
            && (self.is_dense() && other.is_dense()
                || !self.band.avoids(other.band) && !self.interleaves(other))
    }

    /// True only if every byte of `other` is one of these.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end && (self.is_dense() || self.spans(other))
    }

    /// Its axes by rising stride, from a run of single bytes, with touching ones joined.
    fn axes(&self) -> ArrayVec<Axis, { MAX_RANK + 1 }> {
        let element = u64::from(self.element);
        let mut sorted: ArrayVec<Axis, MAX_RANK> = (self.shape().iter().zip(self.strides()))
            .filter(|(count, stride)| **count > 1 && **stride != 0)
            .map(|(&count, &stride)| Axis {
                stride: u64::from(stride) * element,
                count: count.into(),
            })
            .collect();
        sorted.sort_unstable_by_key(|axis| axis.stride);
        let mut axes = ArrayVec::new();
        let mut last = Axis {
            stride: 1,
            count: element,
        };
        for axis in sorted {
            if axis.stride == last.stride * last.count {
                last.count *= axis.count;
            } else {
                axes.push(core::mem::replace(&mut last, axis));
            }
        }
        axes.push(last);
        axes
    }

    /// Whether some stride is a period within which the two keep to separate bands.
    fn interleaves(&self, other: &Self) -> bool {
        let ours = self.axes();
        let theirs = other.axes();
        ours[1..].iter().chain(&theirs[1..]).any(|axis| {
            Band::of(self.start, &ours, axis.stride).avoids(Band::of(
                other.start,
                &theirs,
                axis.stride,
            ))
        })
    }

    /// Whether every byte of `other` has coordinates within our axes. Each of its offsets is a
    /// sum of terms; if the terms' largest coordinates add up to less than our counts, it does.
    fn spans(&self, other: &Self) -> bool {
        let ours = self.axes();
        let mut furthest = [0; MAX_RANK + 1];
        let shift = Axis {
            stride: other.start - self.start,
            count: 2,
        };
        for term in other.axes().into_iter().chain([shift]) {
            let mut rest = term.stride;
            for (axis, furthest) in ours.iter().zip(&mut furthest).rev() {
                *furthest += rest / axis.stride * (term.count - 1);
                rest %= axis.stride;
            }
        }
        ours.iter()
            .zip(furthest)
            .all(|(axis, furthest)| furthest < axis.count)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use alloc::collections::BTreeSet;

    use proptest::prelude::*;
    use simpler_abi::DataType;

    use super::*;
    use crate::tensor::tests::{any_view, buffer, offsets, seeded};
    use crate::{Tensor, descriptor_of};

    pub(crate) fn bytes(view: &Tensor<'_>) -> BTreeSet<u64> {
        let size = view.data_type().size() as u64;
        offsets(view)
            .into_iter()
            .flat_map(|at| at * size..(at + 1) * size)
            .collect()
    }

    /// By comparing their runs of bytes.
    pub(crate) fn share_a_byte(a: &Region, b: &Region) -> bool {
        let runs = |region: &Region| {
            let axes = region.axes();
            let starts = axes[1..]
                .iter()
                .fold(alloc::vec![region.start], |all, axis| {
                    let steps = (0..axis.count).map(|step| step * axis.stride);
                    (steps.flat_map(|step| all.iter().map(move |start| start + step))).collect()
                });
            (starts, axes[0].count)
        };
        a.start < b.end && b.start < a.end && {
            let [(ours, our_len), (theirs, their_len)] = [a, b].map(runs);
            (ours.iter()).any(|a| {
                theirs
                    .iter()
                    .any(|b| *a < b + their_len && *b < a + our_len)
            })
        }
    }

    fn region(view: &Tensor<'_>) -> Region {
        Region::of(descriptor_of(view)).unwrap()
    }

    #[test]
    fn views_of_different_types_overlap_by_bytes() {
        let floats = region(&buffer(DataType::Float32, &[64]).slice(0, 16..32).unwrap());
        let bytes = |range| region(&buffer(DataType::Uint8, &[256]).slice(0, range).unwrap());
        assert!(floats.may_overlap(&bytes(64..128)) && floats.covers(&bytes(64..128)));
        assert!(!floats.may_overlap(&bytes(16..32)));
    }

    #[test]
    fn even_and_odd_elements_do_not_overlap() {
        let all = buffer(DataType::Float32, &[64]);
        let odd = all.slice(0, 1..64).unwrap().step_by(0, 2).unwrap();
        assert!(!region(&all.step_by(0, 2).unwrap()).may_overlap(&region(&odd)));
    }

    fn any_box() -> impl Strategy<Value = Tensor<'static>> {
        let whole = buffer(DataType::Float32, &[3, 4, 5]);
        [(0..3usize, 0..3usize), (0..4, 0..4), (0..5, 0..5)].prop_map(move |ends| {
            let shape = ends.map(|(a, b)| a.abs_diff(b) + 1);
            whole.view(&shape, &ends.map(|(a, b)| a.min(b))).unwrap()
        })
    }

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn no_shared_byte_is_missed_and_no_cover_is_invented(a in any_view(), b in any_view()) {
            if !a.is_empty() && !b.is_empty() {
                prop_assert!(region(&a).may_overlap(&region(&b)) || bytes(&a).is_disjoint(&bytes(&b)));
                prop_assert!(!region(&a).covers(&region(&b)) || bytes(&a).is_superset(&bytes(&b)));
                prop_assert!(region(&a).covers(&region(&a)));
            }
        }

        #[test]
        fn boxes_of_one_tensor_are_judged_exactly(a in any_box(), b in any_box()) {
            prop_assert_eq!(region(&a).may_overlap(&region(&b)), !bytes(&a).is_disjoint(&bytes(&b)));
            prop_assert_eq!(region(&a).covers(&region(&b)), bytes(&a).is_superset(&bytes(&b)));
        }
    }
}
