//! A matrix in memory, whatever its layout. Making a view is where operands are validated.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use simpler_abi::DataType;

use crate::{Global, GlobalLayout, Tile};

/// The period of an axis that has only one box.
const ENDLESS: usize = usize::MAX;
/// The library keeps some of a tile's lengths in 16 bits.
const MAX_LENGTH: u32 = u16::MAX as u32;
/// Where a process can have memory. Outside it, a fault is left to the kernel's own code.
const ADDRESSES: Range<u64> = 1 << 16..1 << 56;

/// The rows or the columns of a view. Index `i` lies `i / period * leap + i % period * step` bytes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub(super) start: usize,
    pub(super) len: usize,
    pub(super) period: usize,
    pub(super) step: usize,
    pub(super) leap: usize,
}

impl Axis {
    pub(super) fn plain(len: usize, step: usize) -> Self {
        Self {
            start: 0,
            len,
            period: ENDLESS,
            step,
            leap: 0,
        }
    }

    pub(super) fn boxed(len: usize, period: usize, step: usize, leap: usize) -> Self {
        if period == 1 {
            Self::plain(len, leap)
        } else if len <= period || period.checked_mul(step) == Some(leap) {
            Self::plain(len, step)
        } else {
            Self {
                period,
                leap,
                ..Self::plain(len, step)
            }
        }
    }

    /// An axis of global memory. `outer` are the lengths and strides that count its boxes,
    /// innermost first; the last has no end. It is `None` unless those act as one.
    fn global(len: usize, inner: (usize, usize), outer: &[(usize, usize)]) -> Option<Self> {
        let (period, step) = inner;
        let (&(_, last), bounded) = outer.split_last()?;
        let levels = bounded.iter().copied().filter(|level| level.0 > 1);
        let leap = levels.clone().next().map_or(last, |level| level.1);
        let mut boxes = 1_usize;
        for (count, stride) in levels.chain([(ENDLESS, last)]) {
            if boxes < len.div_ceil(period) && boxes.checked_mul(leap) != Some(stride) {
                return None;
            }
            boxes = boxes.saturating_mul(count);
        }
        Some(Self::boxed(len, period, step, leap))
    }

    pub(super) fn is_plain(&self) -> bool {
        self.period == ENDLESS
    }

    /// Where the view's index `index` lies.
    #[inline]
    pub(super) fn offset(&self, index: usize) -> usize {
        let at = self.start + index;
        match self.is_plain() {
            true => at * self.step,
            false => at / self.period * self.leap + at % self.period * self.step,
        }
    }

    /// Its two loops, as a stride and a count each.
    fn loops(&self) -> [(usize, usize); 2] {
        [
            (self.step, self.len.min(self.period)),
            (self.leap, self.len.div_ceil(self.period)),
        ]
    }

    fn part(self, start: usize, len: usize) -> Option<Self> {
        let is_inside = len > 0 && start.checked_add(len)? <= self.len;
        is_inside.then(|| Self {
            start: self.start + start,
            len,
            ..self
        })
    }
}

/// A matrix that is not empty. Holding one proves that each of its elements may be read and
/// written through `base`, until `'a` ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct View<'a> {
    base: *mut u8,
    data_type: DataType,
    rows: Axis,
    cols: Axis,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> View<'a> {
    fn new(base: *mut u8, data_type: DataType, rows: Axis, cols: Axis) -> Self {
        Self {
            base,
            data_type,
            rows,
            cols,
            memory: PhantomData,
        }
    }

    /// All of `tile`, if that lies in its buffer.
    ///
    /// # Safety
    /// That buffer is this thread's during `'a`.
    pub(super) unsafe fn of_tile(tile: &Tile) -> Option<Self> {
        let data_type = tile.element.data_type()?;
        let size = data_type.size();
        let is_length = |length: u32| (1..=MAX_LENGTH).contains(&length);
        let lengths = [
            tile.rows,
            tile.cols,
            tile.box_rows.into(),
            tile.box_cols.into(),
        ];
        if !lengths.into_iter().all(is_length) {
            return None;
        }
        let [rows, cols, box_rows, box_cols] = lengths.map(|length| length as usize);
        let end = tile.offset.checked_add((rows * cols * size) as u64)?;
        // Columns of boxes that are stored by rows have no edge between those boxes.
        let may_end_within_a_box = !tile.is_row_major && tile.is_box_row_major;
        if end > tile.buffer_bytes.into()
            || !is_address(tile.address, size)
            || !cols.is_multiple_of(box_cols)
            || !(rows.is_multiple_of(box_rows) || may_end_within_a_box)
        {
            return None;
        }
        let (row_step, col_step) = match tile.is_box_row_major {
            true => (box_cols, 1),
            false => (1, box_rows),
        };
        let (row_leap, col_leap) = match tile.is_row_major {
            true => (box_rows * cols, box_rows * box_cols),
            false => (box_rows * box_cols, box_cols * rows),
        };
        Some(Self::new(
            tile.address as *mut u8,
            data_type,
            Axis::boxed(rows, box_rows, row_step * size, row_leap * size),
            Axis::boxed(cols, box_cols, col_step * size, col_leap * size),
        ))
    }

    /// The part of `global` that a tile of the same shape as `tile` is loaded from or stored to.
    ///
    /// # Safety
    /// Those elements are memory during `'a`.
    pub(super) unsafe fn of_global(global: &Global, tile: &View<'_>) -> Option<Self> {
        let data_type = global.element.data_type()?;
        let mut dims = [(0, 0); 5];
        for (index, dim) in dims.iter_mut().enumerate() {
            let length = usize::try_from(global.shape[index]).ok();
            let stride = usize::try_from(global.strides[index]).ok()?;
            *dim = (
                length.filter(|&length| length > 0)?,
                stride.checked_mul(data_type.size())?,
            );
        }
        let [d0, d1, d2, d3, d4] = dims;
        let (height, width) = tile.shape();
        let (rows, cols) = match global.layout {
            GlobalLayout::Nd => (
                Axis::global(height, d3, &[d2, d1, d0])?,
                Axis::plain(width, d4.1),
            ),
            GlobalLayout::Dn => (
                Axis::plain(height, d3.1),
                Axis::global(width, d4, &[d2, d1, d0])?,
            ),
            GlobalLayout::Nz => (
                Axis::global(height, d3, &[d2])?,
                Axis::global(width, d4, &[d1, d0])?,
            ),
            GlobalLayout::Other => return None,
        };
        let mut last = global.address;
        for (stride, count) in [rows.loops(), cols.loops()].into_iter().flatten() {
            last = last.checked_add(stride.checked_mul(count - 1)? as u64)?;
        }
        (is_address(global.address, data_type.size()) && ADDRESSES.contains(&last))
            .then(|| Self::new(global.address as *mut u8, data_type, rows, cols))
    }

    /// The start of `memory`, with rows in groups of `period` columns and one group after another.
    pub(super) fn grouped(
        memory: &'a mut [u8],
        data_type: DataType,
        (height, width): (usize, usize),
        period: usize,
    ) -> Self {
        let size = data_type.size();
        assert!(height > 0 && width > 0);
        assert!(height * width.next_multiple_of(period) * size <= memory.len());
        let rows = Axis::plain(height, period * size);
        let cols = Axis::boxed(width, period, size, height * period * size);
        Self::new(memory.as_mut_ptr(), data_type, rows, cols)
    }

    /// A matrix whose every element is the number in `bits`.
    pub(super) fn constant(bits: &'a mut u64, data_type: DataType, like: &View<'_>) -> Self {
        let (height, width) = like.shape();
        let base = std::ptr::from_mut(bits).cast();
        Self::new(
            base,
            data_type,
            Axis::plain(height, 0),
            Axis::plain(width, 0),
        )
    }

    pub(super) fn base(&self) -> *mut u8 {
        self.base
    }

    pub(super) fn data_type(&self) -> DataType {
        self.data_type
    }

    pub(super) fn rows(&self) -> &Axis {
        &self.rows
    }

    pub(super) fn cols(&self) -> &Axis {
        &self.cols
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        (self.rows.len, self.cols.len)
    }

    /// The part of this `shape` from `corner`, if that is inside and not empty.
    pub(super) fn part(&self, corner: (usize, usize), shape: (usize, usize)) -> Option<Self> {
        Some(Self {
            rows: self.rows.part(corner.0, shape.0)?,
            cols: self.cols.part(corner.1, shape.1)?,
            ..*self
        })
    }

    /// The top left part of this `shape`.
    pub(super) fn first(&self, shape: (usize, usize)) -> Option<Self> {
        self.part((0, 0), shape)
    }

    pub(super) fn transposed(&self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            ..*self
        }
    }

    /// The same bits, as `f32` if they are any type of that size.
    pub(super) fn as_f32(&self) -> Option<Self> {
        (self.data_type.size() == 4).then_some(Self {
            data_type: DataType::Float32,
            ..*self
        })
    }

    /// Its columns over and over, until there are `width`.
    pub(super) fn repeated(&self, width: usize) -> Option<Self> {
        let is_simple = self.cols.start == 0 && (self.cols.is_plain() || self.cols.len == 1);
        match width <= self.cols.len {
            true => self.first((self.rows.len, width)),
            false => is_simple.then(|| Self {
                cols: Axis::boxed(width, self.cols.len, self.cols.step, 0),
                ..*self
            }),
        }
    }

    /// Whether the elements of a row are neighbours, and there are several.
    pub(super) fn runs_along_rows(&self) -> bool {
        self.cols.step == self.data_type.size() && self.cols.len > 1
    }

    /// Addresses that include all of its own.
    fn span(&self) -> Range<usize> {
        let bounds = |axis: &Axis| match axis.leap / axis.period >= axis.step || axis.is_plain() {
            true => (axis.offset(0), axis.offset(axis.len - 1)),
            false => {
                let boxes = (axis.start + axis.len - 1) / axis.period;
                (0, boxes * axis.leap + (axis.period - 1) * axis.step)
            }
        };
        let (rows, cols) = (bounds(&self.rows), bounds(&self.cols));
        let base = self.base.addr();
        base + rows.0 + cols.0..base + rows.1 + cols.1 + self.data_type.size()
    }

    /// Whether it may share a byte with `other`.
    pub(super) fn overlaps(&self, other: &View<'_>) -> bool {
        let (own, other) = (self.span(), other.span());
        own.start < other.end && other.start < own.end
    }

    /// Whether each of its elements has the bytes of the same one of `other`.
    pub(super) fn coincides(&self, other: &View<'_>) -> bool {
        (self.base, self.rows, self.cols) == (other.base, other.rows, other.cols)
            && self.data_type.size() == other.data_type.size()
    }

    /// Whether it is certain that no two of its elements share a byte.
    pub(super) fn has_distinct_elements(&self) -> bool {
        let ([a, b], [c, d]) = (self.rows.loops(), self.cols.loops());
        let mut loops = [a, b, c, d];
        loops.sort_unstable();
        let mut reach = self.data_type.size();
        (loops.into_iter().filter(|it| it.1 > 1)).all(|(stride, count)| {
            let is_beyond = stride >= reach;
            reach += stride * (count - 1);
            is_beyond
        })
    }
}

fn is_address(address: u64, alignment: usize) -> bool {
    ADDRESSES.contains(&address) && address.is_multiple_of(alignment as u64)
}
