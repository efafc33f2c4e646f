//! Views of device memory.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Range;

use simpler_abi::{DataType, MAX_RANK, TensorDescriptor, TensorLabel};

use crate::{Error, Result};

/// A strided view of a buffer in device memory. Making a view copies no data.
///
/// Every view lies inside its buffer, and `'run` keeps it from outliving the run that owns
/// the buffer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Tensor<'run> {
    descriptor: TensorDescriptor,
    run: PhantomData<&'run ()>,
}

/// The descriptor that a kernel would receive for `tensor`.
#[inline]
pub fn descriptor_of<'a>(tensor: &'a Tensor<'_>) -> &'a TensorDescriptor {
    &tensor.descriptor
}

impl Tensor<'_> {
    /// # Safety
    /// The descriptor is consistent, and its buffer stays mapped for the tensor's lifetime.
    #[inline]
    pub(crate) unsafe fn new(descriptor: TensorDescriptor) -> Self {
        Self {
            descriptor,
            run: PhantomData,
        }
    }

    /// The type of its elements.
    #[inline]
    pub fn data_type(&self) -> DataType {
        self.descriptor.element()
    }

    /// How many dimensions it has, from 1 to 5.
    #[inline]
    pub fn rank(&self) -> usize {
        self.descriptor.lengths().len()
    }

    /// The length of each dimension.
    #[inline]
    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.descriptor
            .lengths()
            .iter()
            .map(|&length| length as usize)
    }

    /// The length of each dimension, if there are `N`: `let [rows, columns] = a.dims()?`.
    #[inline]
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        if self.rank() != N {
            return Err(Error::invalid(format_args!(
                "expected {N} dimensions, found {self:?}"
            )));
        }
        Ok(core::array::from_fn(|dim| {
            self.descriptor.shape[dim] as usize
        }))
    }

    /// How many elements it has.
    #[inline]
    pub fn len(&self) -> usize {
        match self.descriptor.is_contiguous {
            0 => self.shape().product(),
            _ => self.descriptor.extent as usize,
        }
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.descriptor.extent == 0
    }

    /// The same view, whose reads and writes the caller orders itself. A task that is given it, or
    /// any view made from it, waits only for the task that allocated it.
    #[inline]
    #[must_use]
    pub fn manual_dep(&self) -> Self {
        let mut view = *self;
        view.descriptor.manual_dep = 1;
        view
    }

    /// The same view under a name for errors and `deps.json`. Views made from it keep the label.
    ///
    /// A label of up to 32 bytes is kept whole. A longer one is cut, and ends in `~` and a hash of the
    /// whole.
    #[must_use]
    pub fn with_label(&self, label: impl fmt::Display) -> Self {
        let mut view = *self;
        view.descriptor.label = TensorLabel::label(label);
        view
    }

    /// The part whose index in dimension `dim` lies in `range`.
    #[inline]
    #[track_caller]
    pub fn slice(&self, dim: usize, range: Range<usize>) -> Result<Self> {
        let Some((start_offset, extent, is_contiguous)) = self.measure_slice(dim, &range) else {
            return Err(self.refuse(format_args!("slice {range:?} of dimension {dim}")));
        };
        // Made in one piece: copying a view just after changing its fields stalls the processor.
        let old = &self.descriptor;
        let length = |axis| {
            if axis == dim {
                range.len() as u32
            } else {
                old.shape[axis]
            }
        };
        let descriptor = TensorDescriptor {
            start_offset,
            shape: core::array::from_fn(length),
            extent,
            is_contiguous,
            ..*old
        };
        Ok(Self {
            descriptor,
            ..*self
        })
    }

    /// The start offset, the extent and the contiguity of a slice, if it exists.
    #[inline]
    fn measure_slice(&self, dim: usize, range: &Range<usize>) -> Option<(u64, u64, u8)> {
        let old = &self.descriptor;
        let is_within = range.start < range.end && range.end <= old.shape[0] as usize;
        if dim == 0 && is_within && old.is_contiguous != 0 && old.extent != 0 {
            // Whole rows, which is most slices, stay contiguous.
            let stride = u64::from(old.strides[0]);
            let dropped = u64::from(old.shape[0]) - range.len() as u64;
            let start_offset = old.start_offset + range.start as u64 * stride;
            return Some((start_offset, old.extent - dropped * stride, 1));
        }
        let mut view = *self;
        let fits = view.narrow(dim, range.start, range.end.checked_sub(range.start));
        let new = fits.then(|| view.remeasured().descriptor)?;
        Some((new.start_offset, new.extent, new.is_contiguous))
    }

    /// The box of size `shape` whose first element is at `offset`.
    #[inline]
    #[track_caller]
    pub fn view(&self, shape: &[usize], offset: &[usize]) -> Result<Self> {
        let mut view = *self;
        let rank = self.rank();
        let fits = shape.len() == rank
            && offset.len() == rank
            && (0..rank).all(|dim| view.narrow(dim, offset[dim], Some(shape[dim])));
        if !fits {
            return Err(self.refuse(format_args!("view {shape:?} at {offset:?}")));
        }
        Ok(view.remeasured())
    }

    /// Row `row` of the first dimension, without that dimension. A vector gives one element.
    #[inline]
    #[track_caller]
    pub fn index(&self, row: usize) -> Result<Self> {
        let mut view = *self;
        if !view.narrow(0, row, Some(1)) {
            return Err(self.refuse(format_args!("take row {row}")));
        }
        let inner = &mut view.descriptor;
        if inner.rank > 1 {
            inner.rank -= 1;
            inner.shape = core::array::from_fn(|dim| *inner.shape.get(dim + 1).unwrap_or(&0));
            inner.strides = core::array::from_fn(|dim| *inner.strides.get(dim + 1).unwrap_or(&0));
        }
        Ok(view.remeasured())
    }

    /// Every `step`th element of dimension `dim`, from the first.
    #[track_caller]
    pub fn step_by(&self, dim: usize, step: usize) -> Result<Self> {
        let mut view = *self;
        let stride = self.descriptor.steps().get(dim).copied();
        let stride = stride.and_then(|stride| stride.checked_mul(step.try_into().ok()?));
        let Some(stride @ 1..) = stride else {
            return Err(self.refuse(format_args!("step by {step} in dimension {dim}")));
        };
        view.descriptor.strides[dim] = stride;
        view.descriptor.shape[dim] = self.descriptor.shape[dim].div_ceil(step as u32);
        Ok(view.remeasured())
    }

    /// The same elements with dimensions `a` and `b` exchanged.
    #[track_caller]
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        if a.max(b) >= self.rank() {
            return Err(self.refuse(format_args!("exchange dimensions {a} and {b}")));
        }
        let mut order: [usize; MAX_RANK] = core::array::from_fn(|dim| dim);
        order.swap(a, b);
        self.permute(&order[..self.rank()])
    }

    /// The same elements with dimension `order[i]` as dimension `i`.
    #[track_caller]
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.rank() || !(0..self.rank()).all(|dim| order.contains(&dim)) {
            return Err(self.refuse(format_args!("permute by {order:?}")));
        }
        let mut view = *self;
        for (to, &from) in order.iter().enumerate() {
            view.descriptor.shape[to] = self.descriptor.shape[from];
            view.descriptor.strides[to] = self.descriptor.strides[from];
        }
        Ok(view.remeasured())
    }

    /// The same elements in another shape. The view must be contiguous.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.reinterpret(self.data_type(), shape)
    }

    /// The same bytes as another type and shape. The view must be contiguous, and start at a
    /// multiple of the new element size.
    #[track_caller]
    pub fn reinterpret(&self, data_type: DataType, shape: &[usize]) -> Result<Self> {
        let old = &self.descriptor;
        let old_size = self.data_type().size() as u64;
        let new_size = data_type.size() as u64;
        let start = old.start_offset * old_size;
        let fits = |new: &TensorDescriptor| {
            old.is_contiguous != 0
                && new.buffer_size == old.extent * old_size
                && start.is_multiple_of(new_size)
        };
        let Some(new) = TensorDescriptor::contiguous(data_type, shape).filter(fits) else {
            return Err(Error::invalid(format_args!(
                "cannot view {self:?} as {data_type} {shape:?}: it must be contiguous and aligned, \
                 and have the same size in bytes"
            )));
        };
        let descriptor = TensorDescriptor {
            start_offset: start / new_size,
            rank: new.rank,
            data_type: new.data_type,
            shape: new.shape,
            extent: new.extent,
            strides: new.strides,
            ..*old
        };
        Ok(Self {
            descriptor,
            ..*self
        })
    }

    /// Keeps `length` indices of `dim` from `start`, if they exist.
    #[inline]
    fn narrow(&mut self, dim: usize, start: usize, length: Option<usize>) -> bool {
        let inner = &mut self.descriptor;
        let (Some(&old), Some(length)) = (inner.lengths().get(dim), length) else {
            return false;
        };
        if length > 0 {
            if start.saturating_add(length) > old as usize {
                return false;
            }
            inner.start_offset += start as u64 * u64::from(inner.strides[dim]);
        }
        inner.shape[dim] = length as u32;
        true
    }

    /// Brings the cached extent and contiguity in line with the shape and strides.
    #[inline]
    fn remeasured(mut self) -> Self {
        let inner = &mut self.descriptor;
        let mut last = 0;
        let mut dense = 1;
        let mut contiguous = true;
        for (&length, &stride) in inner.lengths().iter().zip(inner.steps()).rev() {
            let length = u64::from(length);
            let stride = u64::from(stride);
            contiguous &= length == 1 || stride == dense;
            last += length.saturating_sub(1) * stride;
            dense *= length;
        }
        (inner.start_offset, inner.extent) = if dense == 0 {
            (0, 0)
        } else {
            (inner.start_offset, last + 1)
        };
        inner.is_contiguous = u8::from(contiguous || dense == 0);
        self
    }

    #[cold]
    #[track_caller]
    fn refuse(self, what: fmt::Arguments<'_>) -> Error {
        Error::invalid(format_args!("cannot {what} of a tensor that is {self:?}"))
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.data_type(), self.descriptor.lengths())?;
        write!(f, "{}", self.descriptor.label.suffix())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use alloc::string::ToString;
    use alloc::vec;
    use alloc::vec::Vec;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use simpler_abi::DeviceAddr;

    use super::*;

    pub(crate) fn seeded(cases: u32) -> ProptestConfig {
        ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    pub(crate) fn buffer(data_type: DataType, shape: &[usize]) -> Tensor<'static> {
        let mut descriptor = TensorDescriptor::contiguous(data_type, shape).unwrap();
        descriptor.place(DeviceAddr(0x1000));
        // SAFETY: these tests never touch the memory.
        unsafe { Tensor::new(descriptor) }
    }

    /// The offset of each element, in row-major order.
    pub(crate) fn offsets(tensor: &Tensor<'_>) -> Vec<u64> {
        let inner = descriptor_of(tensor);
        let axes = inner.lengths().iter().zip(inner.steps());
        axes.fold(vec![inner.start_offset], |outer, (&length, &stride)| {
            let row = move |start| (0..length).map(move |i| start + u64::from(i * stride));
            outer.into_iter().flat_map(row).collect()
        })
    }

    /// Any view of one 1536-byte buffer, or of an empty one.
    pub(crate) fn any_view() -> impl Strategy<Value = Tensor<'static>> {
        let wholes = prop::sample::select(vec![
            buffer(DataType::Float32, &[4, 8, 12]),
            buffer(DataType::Float32, &[32, 12]),
            buffer(DataType::Int16, &[8, 96]),
            buffer(DataType::Uint8, &[32, 48]),
            buffer(DataType::Uint8, &[1536]),
            buffer(DataType::Float32, &[6, 0, 4]),
        ]);
        let edits = prop::collection::vec((0..6u8, 0..3usize, 0..2000usize, 0..2000usize), 0..5);
        (wholes, edits).prop_map(|(whole, edits)| {
            edits.into_iter().fold(whole, |view, (edit, dim, a, b)| {
                let dim = dim % view.rank();
                let length = view.shape().nth(dim).unwrap();
                let a = a % (length + 1);
                let b = b % (length + 1);
                match edit {
                    0 => view.step_by(dim, a % 3 + 1).unwrap(),
                    1 => view.transpose(dim, b % view.rank()).unwrap(),
                    2 => view.index(a).unwrap_or(view),
                    _ => view.slice(dim, a.min(b)..a.max(b)).unwrap(),
                }
            })
        })
    }

    #[test]
    fn views_pick_the_right_elements() {
        let a = buffer(DataType::Float32, &[3, 4]);
        assert_eq!(offsets(&a.view(&[2, 2], &[1, 1]).unwrap()), [5, 6, 9, 10]);
        assert_eq!(offsets(&a.slice(1, 3..4).unwrap()), [3, 7, 11]);
        assert_eq!(
            offsets(&a.index(2).unwrap().step_by(0, 3).unwrap()),
            [8, 11]
        );
        let turned = a.transpose(0, 1).unwrap();
        assert_eq!(offsets(&turned.index(1).unwrap()), [1, 5, 9]);
        let bytes = a
            .index(1)
            .unwrap()
            .reinterpret(DataType::Int64, &[2])
            .unwrap();
        assert_eq!(offsets(&bytes), [2, 3]);
        assert!(a.view(&[0, 2], &[99, 0]).unwrap().is_empty());
    }

    #[test]
    fn a_view_outside_its_tensor_is_refused() {
        let a = buffer(DataType::Float32, &[3, 4]);
        let message = a.slice(1, 2..5).unwrap_err().to_string();
        assert_eq!(
            message,
            "cannot slice 2..5 of dimension 1 of a tensor that is FLOAT32 [3, 4]"
        );
        let refused = [
            a.slice(2, 0..1),
            a.slice(0, Range { start: 2, end: 1 }),
            a.view(&[1, 1], &[usize::MAX, 0]),
            a.view(&[1], &[0]),
            a.index(3),
            a.step_by(0, 0),
            a.step_by(0, 1 << 31),
            a.transpose(0, 2),
            a.permute(&[1, 1]),
            a.reshape(&[13]),
            a.transpose(0, 1).unwrap().reshape(&[12]),
            a.index(0)
                .unwrap()
                .slice(0, 1..3)
                .unwrap()
                .reinterpret(DataType::Int64, &[1]),
        ];
        for (case, result) in refused.iter().enumerate() {
            assert!(result.is_err(), "case {case}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn cached_measures_match_the_elements(view in any_view()) {
            let inner = descriptor_of(&view);
            let offsets = offsets(&view);
            let last = offsets.iter().max();
            prop_assert!(inner.is_consistent());
            prop_assert_eq!(view.len(), offsets.len());
            prop_assert_eq!(inner.extent, last.map_or(0, |last| last + 1 - inner.start_offset));
            let dense = offsets.windows(2).all(|pair| pair[1] == pair[0] + 1);
            prop_assert_eq!(inner.is_contiguous != 0, dense);
            prop_assert!(last.is_none_or(|last| (last + 1) * view.data_type().size() as u64 <= 1536));
        }
    }
}
