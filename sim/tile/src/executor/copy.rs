//! Copies a matrix from any layout to any other.
#![allow(unsafe_code)]

use super::cpu::{Cpu, SIDE};
use super::view::{Axis, View};

/// How many rows are copied side by side, when the layouts differ. More would evict each other from
/// the cache if their pitch is a power of two.
const BAND: usize = 8;

/// Copies `from` to `to`, which has its shape and its size of element, and does not overlap it.
pub(super) fn copy<C: Cpu>(cpu: C, to: &View<'_>, from: &View<'_>) {
    let size = to.data_type().size();
    assert!(to.shape() == from.shape() && size == from.data_type().size());
    let (to, from) = match !to.runs_along_rows() && to.rows().step == size {
        true => (&to.transposed(), &from.transposed()),
        false => (to, from),
    };
    cpu.run(
        #[inline(always)]
        // SAFETY: the views prove their elements, and both have this shape and size.
        || unsafe {
            match size {
                1 => copy_as::<C, 1>(cpu, to, from),
                2 => copy_as::<C, 2>(cpu, to, from),
                4 => copy_as::<C, 4>(cpu, to, from),
                _ => copy_as::<C, 8>(cpu, to, from),
            }
        },
    );
}

/// # Safety
/// The views have one shape, and elements of `SIZE` bytes.
#[inline(always)]
unsafe fn copy_as<C: Cpu, const SIZE: usize>(cpu: C, to: &View<'_>, from: &View<'_>) {
    let (to_pitch, from_pitch) = (to.rows().step, from.rows().step);
    let (to_step, from_step) = (to.cols().step, from.cols().step);
    let is_turned = to_step == SIZE && from_pitch == SIZE && from_step > SIZE && SIZE <= 4;
    let (most_rows, most_cols) = match (is_turned, to_pitch == from_pitch) {
        (true, _) => (SIDE / SIZE, SIDE / SIZE),
        (false, true) => (usize::MAX, usize::MAX),
        (false, false) => (BAND, usize::MAX),
    };
    let stretches = Stretches::new(to.cols(), from.cols(), most_cols);
    for rows in Stretches::new(to.rows(), from.rows(), most_rows) {
        for cols in stretches.clone() {
            // SAFETY: each branch touches only the elements of these rows and columns.
            unsafe {
                let to = to.base().add(rows.to + cols.to);
                let from = from.base().add(rows.from + cols.from).cast_const();
                let bytes = cols.len * SIZE;
                if is_turned && rows.len == most_rows && cols.len == most_cols {
                    cpu.transpose::<SIZE>(to, to_pitch, from, from_step);
                } else if to_step == SIZE && from_step == SIZE {
                    if to_pitch == bytes && from_pitch == bytes {
                        from.copy_to(to, rows.len * bytes);
                        continue;
                    }
                    let pitches = [to_pitch, from_pitch];
                    // With these lengths known, a row is one or two instructions.
                    match (rows.len, bytes) {
                        (BAND, SIDE) => copy_rows(cpu, to, from, pitches, BAND, SIDE),
                        (_, SIDE) => copy_rows(cpu, to, from, pitches, rows.len, SIDE),
                        (_, 64) => copy_rows(cpu, to, from, pitches, rows.len, 64),
                        _ => copy_rows(cpu, to, from, pitches, rows.len, bytes),
                    }
                } else {
                    for row in 0..rows.len {
                        let (to, from) = (to.add(row * to_pitch), from.add(row * from_pitch));
                        if to_step == SIZE && from_step == 0 {
                            let element = from.cast::<[u8; SIZE]>().read();
                            std::slice::from_raw_parts_mut(to.cast(), cols.len).fill(element);
                            continue;
                        }
                        for col in 0..cols.len {
                            (from.add(col * from_step)).copy_to(to.add(col * to_step), SIZE);
                        }
                    }
                }
            }
        }
    }
}

/// # Safety
/// Both have so many `rows` of so many `bytes`, at their `pitches`.
#[inline(always)]
unsafe fn copy_rows(
    cpu: impl Cpu,
    mut to: *mut u8,
    mut from: *const u8,
    [to_pitch, from_pitch]: [usize; 2],
    rows: usize,
    bytes: usize,
) {
    for _ in 0..rows {
        cpu.prefetch(from.wrapping_add(from_pitch.wrapping_mul(BAND)));
        // SAFETY: the caller's promise.
        unsafe { from.copy_to(to, bytes) };
        to = to.wrapping_add(to_pitch);
        from = from.wrapping_add(from_pitch);
    }
}

/// Indices that lie within one box of both views.
struct Stretch {
    len: usize,
    to: usize,
    from: usize,
}

/// A place on an axis.
#[derive(Clone)]
struct Cursor {
    axis: Axis,
    offset: usize,
    left_in_box: usize,
}

impl Cursor {
    #[inline(always)]
    fn new(axis: &Axis) -> Self {
        Self {
            axis: *axis,
            offset: axis.offset(0),
            left_in_box: axis.period - axis.start % axis.period,
        }
    }

    /// Moves on by `len`, and gives the offset that it had.
    #[inline(always)]
    fn advance(&mut self, len: usize) -> usize {
        let Axis {
            period, step, leap, ..
        } = self.axis;
        let offset = self.offset;
        self.offset = offset.wrapping_add(len.wrapping_mul(step));
        self.left_in_box -= len;
        if self.left_in_box == 0 {
            self.offset = (self.offset.wrapping_add(leap)).wrapping_sub(period.wrapping_mul(step));
            self.left_in_box = period;
        }
        offset
    }
}

/// One axis of two views, cut wherever either has the edge of a box.
#[derive(Clone)]
struct Stretches {
    to: Cursor,
    from: Cursor,
    left: usize,
    most: usize,
}

impl Stretches {
    #[inline(always)]
    fn new(to: &Axis, from: &Axis, most: usize) -> Self {
        Self {
            to: Cursor::new(to),
            from: Cursor::new(from),
            left: to.len,
            most,
        }
    }
}

impl Iterator for Stretches {
    type Item = Stretch;

    #[inline(always)]
    fn next(&mut self) -> Option<Stretch> {
        if self.left == 0 {
            return None;
        }
        let in_boxes = self.to.left_in_box.min(self.from.left_in_box);
        let len = self.left.min(self.most).min(in_boxes);
        self.left -= len;
        Some(Stretch {
            len,
            to: self.to.advance(len),
            from: self.from.advance(len),
        })
    }
}
