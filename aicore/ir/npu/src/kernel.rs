//! What a kernel in Rust needs on an NPU. It has the reach of `simpler/kernel.h`'s scalar API.

use simpler_abi::{Element, TensorDescriptor};

use crate::intrinsics::{hivm_barrier, hivm_write_back_cache};

/// What `kernel_entry` receives: the task's tensors, then its scalars.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Args(*mut u64);

impl Args {
    /// Argument `index` as a tensor.
    ///
    /// # Safety
    /// It is a tensor whose elements are of type `T`.
    #[inline]
    pub unsafe fn tensor<T: Element>(self, index: usize) -> Tensor<T> {
        // SAFETY: such an argument is the address of a descriptor, whose view lies in its buffer.
        unsafe {
            let view = &*(self.0.add(index).read() as *const TensorDescriptor);
            Tensor {
                first: (view.buffer_addr as *mut T).wrapping_add(view.start_offset as usize),
                length: view.shape[0] as usize,
                stride: view.strides[0] as usize,
            }
        }
    }

    /// Argument `index` as a scalar.
    ///
    /// # Safety
    /// It is a scalar that was given as a `T`.
    #[inline]
    pub unsafe fn scalar<T: Element>(self, index: usize) -> T {
        // SAFETY: a scalar lies in the low bytes of its word, which come first.
        unsafe { self.0.add(index).cast::<T>().read() }
    }

    /// Writes the scalar unit's stores back to memory. A kernel that made any ends with this.
    #[inline]
    pub fn write_back(self) {
        // SAFETY: the arguments lie in global memory.
        unsafe { hivm_write_back_cache(self.0) };
        hivm_barrier();
    }
}

/// The first axis of a tensor argument, at 0 of the others.
///
/// Its accesses are volatile, so that no loop over it becomes a call of `memcpy` or `memset`.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<T> {
    first: *mut T,
    length: usize,
    stride: usize,
}

impl<T: Element> Tensor<T> {
    /// The length of the axis.
    #[inline]
    pub fn length(self) -> usize {
        self.length
    }

    /// Reads an element.
    ///
    /// # Safety
    /// The tensor is not empty, and `index` is below its [`length`](Self::length).
    #[inline]
    pub unsafe fn get(self, index: usize) -> T {
        // SAFETY: the element lies in the view.
        unsafe { self.first.add(index * self.stride).read_volatile() }
    }

    /// Writes an element.
    ///
    /// # Safety
    /// As for [`get`](Self::get), and the task did not add the tensor as an input.
    #[inline]
    pub unsafe fn set(self, index: usize, value: T) {
        // SAFETY: the element lies in the view.
        unsafe { self.first.add(index * self.stride).write_volatile(value) }
    }
}
