//! The tables of buffers and of views into them.

use arrayvec::ArrayVec;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use simpler_abi::{DataType, DeviceAddr, MAX_RANK};

use super::TextId;

/// One version of a device buffer: an entry of `tensors`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Its first byte.
    pub addr: DeviceAddr,
    /// The tensor descriptor's version.
    pub version: i32,
    /// The element type of its first use; `None` if the file names one that is unknown.
    pub dtype: Option<DataType>,
    /// The elements in the whole buffer.
    pub numel: u64,
    /// The label that all of its uses have. Tensors that reuse an address of the heap may differ.
    pub label: Option<TextId>,
}

impl Buffer {
    /// The id that views know it by: FNV-1a over the address, then the version, little endian.
    pub fn tensor_id(&self) -> u64 {
        let hash = simpler_abi::Fnv::EMPTY.with(&self.addr.0.to_le_bytes());
        hash.with(&self.version.to_le_bytes()).0
    }
}

/// A strided view of a buffer. Offsets and strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<'a> {
    /// The buffer, from [`Deps::add_buffer`](super::Deps::add_buffer).
    pub tensor_id: u64,
    /// The element type; `None` if the file names one that is unknown.
    pub dtype: Option<DataType>,
    /// The extent of each dimension.
    pub shape: &'a [u32],
    /// The first element.
    pub start_offset: u64,
    /// The step of each dimension.
    pub strides: &'a [u32],
}

/// Names a [`View`] within one [`Deps`](super::Deps).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewId(u32);

pub(super) type Dims = ArrayVec<u32, MAX_RANK>;

/// The part of a view that few tasks differ in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Layout {
    dtype: Option<DataType>,
    shape: Dims,
    strides: Dims,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StoredView {
    tensor_id: u64,
    start_offset: u64,
    layout: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Views {
    buffers: IndexMap<u64, Buffer, FxBuildHasher>,
    layouts: IndexSet<Layout, FxBuildHasher>,
    views: Vec<StoredView>,
}

impl Views {
    pub(super) fn add_buffer(&mut self, tensor_id: u64, buffer: Buffer) {
        let listed = self.buffers.entry(tensor_id).or_insert(buffer);
        listed.label.take_if(|label| Some(*label) != buffer.label);
    }

    pub(super) fn buffers(&self) -> impl ExactSizeIterator<Item = (u64, &Buffer)> {
        self.buffers.iter().map(|(&id, buffer)| (id, buffer))
    }

    pub(super) fn add(&mut self, view: View<'_>) -> ViewId {
        // Most graphs have few layouts, and comparing is cheaper than building one to hash.
        let is_same = |it: &Layout| {
            it.dtype == view.dtype
                && it.shape.iter().eq(view.shape)
                && it.strides.iter().eq(view.strides)
        };
        let layout = self
            .layouts
            .iter()
            .take(8)
            .position(is_same)
            .unwrap_or_else(|| {
                let layout = Layout {
                    dtype: view.dtype,
                    shape: view.shape.iter().copied().collect(),
                    strides: view.strides.iter().copied().collect(),
                };
                self.layouts.insert_full(layout).0
            });
        let id = u32::try_from(self.views.len()).expect("fewer than 2^32 views fit in memory");
        self.views.push(StoredView {
            tensor_id: view.tensor_id,
            start_offset: view.start_offset,
            layout,
        });
        ViewId(id)
    }

    /// The view in a small form, which is equal for equal views.
    pub(super) fn stored(&self, id: ViewId) -> StoredView {
        self.views[id.0 as usize]
    }

    pub(super) fn get(&self, id: ViewId) -> View<'_> {
        let stored = &self.views[id.0 as usize];
        let layout = &self.layouts[stored.layout];
        View {
            tensor_id: stored.tensor_id,
            dtype: layout.dtype,
            shape: &layout.shape,
            start_offset: stored.start_offset,
            strides: &layout.strides,
        }
    }
}
