//! The bytes that a view touches, and whether two views share any.
//!
//! Everything is decided in bytes, so views of different types compare correctly. Both tests
//! err only towards a needless edge.

use arrayvec::ArrayVec;
use simpler_abi::{MAX_RANK, TensorDescriptor};

/// A non-empty set of bytes in one buffer.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Offset of its first byte in the buffer.
    pub(crate) start: u64,
    /// One past its last byte.
    pub(crate) end: u64,
    shape: [u32; MAX_RANK],
    strides: [u32; MAX_RANK],
    rank: u8,
    element: u8,
    dense: bool,
    /// Its band in its largest stride, which tells most neighbours apart. All 0 if it is dense.
    band: Band,
}

/// The stretch of each period that a region keeps to, as a tile does within the rows of a matrix.
#[derive(Clone, Copy, Debug, Default)]
struct Band {
    period: u64,
    phase: u64,
    width: u64,
}

impl Band {
    fn of(start: u64, axes: &[Axis], period: u64) -> Self {
        let period = period.max(1);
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
    fn avoids(self, other: Self) -> bool {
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
    pub(crate) fn of(tensor: &TensorDescriptor) -> Option<Self> {
        let element = tensor.element().size() as u64;
        let start = tensor.start_offset * element;
        if tensor.extent == 0 {
            return None;
        }
        let mut region = Self {
            start,
            end: start + tensor.extent * element,
            shape: tensor.shape,
            strides: tensor.strides,
            rank: tensor.lengths().len() as u8,
            element: element as u8,
            dense: tensor.is_contiguous != 0,
            band: Band::default(),
        };
        if !region.dense {
            let axes = region.axes();
            region.band = Band::of(start, &axes, axes[axes.len() - 1].stride);
        }
        Some(region)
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
        self.start / u64::from(self.element)
    }

    /// False only if the two share no byte.
    #[inline]
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.start < other.end
            && other.start < self.end
            && (self.dense && other.dense
                || !self.band.avoids(other.band) && !self.interleaves(other))
    }

    /// True only if every byte of `other` is one of these.
    #[inline]
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end && (self.dense || self.spans(other))
    }

    /// Its axes by rising stride, from a run of single bytes, with touching ones joined.
    fn axes(&self) -> ArrayVec<Axis, { MAX_RANK + 1 }> {
        let element = u64::from(self.element);
        let mut sorted: ArrayVec<Axis, MAX_RANK> = (self.shape().iter().zip(self.strides()))
            .filter(|(count, _)| **count > 1)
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
        let (ours, theirs) = (self.axes(), other.axes());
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
                *furthest += rest / axis.stride.max(1) * (term.count - 1);
                rest %= axis.stride.max(1);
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
