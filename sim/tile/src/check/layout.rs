//! Where the elements of a matrix lie, in a tile of any layout or in global memory.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::{Element, Footprint, Global, GlobalLayout, Tile};

/// A length, and a stride in elements.
type Level = (u64, i64);

/// A rectangle of a matrix's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Window {
    pub(super) row: u32,
    pub(super) col: u32,
    pub(super) rows: u32,
    pub(super) cols: u32,
}

impl Window {
    pub(super) fn first(rows: u32, cols: u32) -> Self {
        Self {
            rows,
            cols,
            ..Self::default()
        }
    }

    pub(super) fn valid(tile: &Tile) -> Self {
        Self::first(tile.valid_rows, tile.valid_cols)
    }

    pub(super) fn whole(tile: &Tile) -> Self {
        Self::first(tile.rows, tile.cols)
    }

    /// No larger than `other`.
    pub(super) fn within(self, other: Self) -> Self {
        Self {
            rows: self.rows.min(other.rows),
            cols: self.cols.min(other.cols),
            ..self
        }
    }

    pub(super) fn is_empty(self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    pub(super) fn row_range(self) -> Range<u64> {
        self.row.into()..u64::from(self.row) + u64::from(self.rows)
    }

    pub(super) fn col_range(self) -> Range<u64> {
        self.col.into()..u64::from(self.col) + u64::from(self.cols)
    }
}

/// Cuts a range of one index into boxes, and gives each one's offset and axes. The index counts
/// through `levels`, the innermost first; the last has no end.
fn cut(levels: &[Level], range: Range<u64>, offset: i64, visit: &mut dyn FnMut(i64, &[Level])) {
    let [inner @ .., (_, stride)] = levels else {
        return;
    };
    let unit = (inner.iter()).fold(1_u64, |unit, level| unit.saturating_mul(level.0));
    if unit == 0 || range.is_empty() {
        return;
    }
    let at = |index: u64| offset.wrapping_add(index.cast_signed().wrapping_mul(*stride));
    let (first, head) = (range.start / unit, range.start % unit);
    let (last, tail) = (range.end / unit, range.end % unit);
    if first == last {
        return cut(inner, head..tail, at(first), visit);
    }
    let whole = first + u64::from(head > 0)..last;
    if head > 0 {
        cut(inner, head..unit, at(first), visit);
    }
    if !whole.is_empty() {
        let mut axes: ArrayVec<Level, 5> = inner.iter().copied().collect();
        axes.push((whole.end - whole.start, *stride));
        visit(at(whole.start), &axes);
    }
    cut(inner, 0..tail, at(last), visit);
}

/// The elements along `axes`, from the one that lies `offset` elements after `address`.
pub(super) fn footprint(
    address: u64,
    element: Element,
    offset: i64,
    axes: impl IntoIterator<Item = Level>,
) -> Footprint {
    if element.is_packed() {
        return Footprint::new(offset.max(0).cast_unsigned(), 1, axes).halved(address);
    }
    let start = address.saturating_add_signed(offset.saturating_mul(element.bytes.into()));
    Footprint::new(start, element.bytes.into(), axes)
}

/// A matrix whose rows and columns each count through levels.
struct Matrix<'a> {
    address: u64,
    element: Element,
    rows: &'a [Level],
    cols: &'a [Level],
}

impl Matrix<'_> {
    fn visit(&self, window: Window, visit: &mut dyn FnMut(Footprint)) {
        cut(self.rows, window.row_range(), 0, &mut |offset, rows| {
            cut(
                self.cols,
                window.col_range(),
                offset,
                &mut |offset, cols| {
                    let axes = rows.iter().chain(cols).copied();
                    visit(footprint(self.address, self.element, offset, axes));
                },
            );
        });
    }
}

/// The levels of a tile's rows, and of its columns.
fn levels(tile: &Tile) -> [[Level; 2]; 2] {
    let [rows, cols] = [tile.rows, tile.cols].map(i64::from);
    let [box_rows, box_cols] = [tile.box_rows, tile.box_cols].map(|it| i64::from(it.max(1)));
    let [row_step, col_step] = match tile.is_box_row_major {
        true => [box_cols, 1],
        false => [1, box_rows],
    };
    let [row_leap, col_leap] = match tile.is_row_major {
        true => [box_rows * cols, box_rows * box_cols],
        false => [box_rows * box_cols, box_cols * rows],
    };
    [
        [(box_rows.cast_unsigned(), row_step), (0, row_leap)],
        [(box_cols.cast_unsigned(), col_step), (0, col_leap)],
    ]
}

/// The size of all of a tile's storage.
#[inline]
pub(super) fn storage_bytes(tile: &Tile) -> u64 {
    let elements = u64::from(tile.rows) * u64::from(tile.cols);
    elements.saturating_mul(tile.element.bytes.into()) >> u32::from(tile.element.is_packed())
}

/// How many bytes into `tile` an element lies. Its type is not packed.
pub(super) fn offset_of(tile: &Tile, row: u64, col: u64) -> u64 {
    let along = |[(period, step), (_, leap)]: [Level; 2], index: u64| {
        index / period * leap.cast_unsigned() + index % period * step.cast_unsigned()
    };
    let [rows, cols] = levels(tile);
    (along(rows, row) + along(cols, col)) * u64::from(tile.element.bytes)
}

/// Visits the bytes of `window`, for a tile that starts at `start`.
#[inline]
pub(super) fn in_tile(tile: &Tile, start: u64, window: Window, mut visit: impl FnMut(Footprint)) {
    let mut leading = |bytes| visit(Footprint::contiguous(start..start.saturating_add(bytes)));
    if window == Window::whole(tile) {
        return leading(storage_bytes(tile));
    } else if window == Window::first(1, 1) {
        return leading(tile.element.bytes.into());
    }
    let [rows, cols] = levels(tile);
    let is_plain = tile.box_rows <= 1 && tile.box_cols <= 1;
    if is_plain && window.row == 0 && window.col == 0 && !window.is_empty() {
        let axes = [
            (window.rows.into(), rows[1].1),
            (window.cols.into(), cols[1].1),
        ];
        return visit(footprint(start, tile.element, 0, axes));
    }
    let matrix = Matrix {
        address: start,
        element: tile.element,
        rows: &rows,
        cols: &cols,
    };
    matrix.visit(window, &mut visit);
}

/// The five axes of `global`, if it had `shape`.
fn axes(global: &Global, shape: [i64; 5]) -> [Level; 5] {
    std::array::from_fn(|axis| (shape[axis].max(0).cast_unsigned(), global.strides[axis]))
}

/// All of `global`, if it had `shape`.
pub(super) fn shaped(global: &Global, shape: [i64; 5]) -> Footprint {
    footprint(global.address, global.element, 0, axes(global, shape))
}

/// Visits the bytes of `global` that hold the top left `window` of a tile.
#[inline]
pub(super) fn in_global(global: &Global, window: Window, mut visit: impl FnMut(Footprint)) {
    let [d0, d1, d2, d3, d4] = axes(global, global.shape);
    let [height, width] = [window.rows, window.cols].map(u64::from);
    let (rows, cols): (&[Level], &[Level]) = match global.layout {
        _ if window.is_empty() => return,
        GlobalLayout::Nd | GlobalLayout::Dn if height <= d3.0 && width <= d4.0 => {
            let axes = [(height, d3.1), (width, d4.1)];
            return visit(footprint(global.address, global.element, 0, axes));
        }
        GlobalLayout::Nd => (&[d3, d2, d1, d0], &[d4]),
        GlobalLayout::Dn => (&[d3], &[d4, d2, d1, d0]),
        GlobalLayout::Nz => (&[d3, d2], &[d4, d1, d0]),
        // However the elements are arranged, a tile that has as many takes them all.
        GlobalLayout::Other => {
            let elements = [d0, d1, d2, d3, d4].map(|axis| axis.0);
            let is_whole = elements.into_iter().fold(1, u64::saturating_mul) <= height * width;
            return visit(shaped(global, if is_whole { global.shape } else { [1; 5] }));
        }
    };
    let matrix = Matrix {
        address: global.address,
        element: global.element,
        rows,
        cols,
    };
    matrix.visit(window, &mut visit);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use simpler_abi::DataType;

    use super::*;
    use crate::Buffer;

    fn elements(window: Window) -> impl Iterator<Item = (u64, u64)> {
        (window.row_range()).flat_map(move |row| window.col_range().map(move |col| (row, col)))
    }

    #[test]
    fn a_window_of_a_tile_has_the_bytes_of_its_elements() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let [high, wide] = [(1, 1), (4, 2), (2, 8)][random.usize(..3)].into();
            let tile = Tile {
                box_rows: high,
                box_cols: wide,
                is_row_major: random.bool(),
                is_box_row_major: random.bool(),
                ..Tile::plain(Buffer::L1, DataType::Float16, 12, 16)
            };
            let [high, wide] = [high, wide].map(u64::from);
            let place = |(row, col): (u64, u64)| {
                let which = match tile.is_row_major {
                    true => row / high * (16 / wide) + col / wide,
                    false => col / wide * (12 / high) + row / high,
                };
                let inside = match tile.is_box_row_major {
                    true => row % high * wide + col % wide,
                    false => col % wide * high + row % high,
                };
                let at = 2 * (which * high * wide + inside);
                assert_eq!(offset_of(&tile, row, col), at);
                [100 + at, 101 + at]
            };
            let [row, col] = [12, 16].map(|end| random.u32(..end) * random.u32(..2));
            let window = Window {
                row,
                col,
                rows: random.u32(..=12 - row),
                cols: random.u32(..=16 - col),
            };
            let mut found = BTreeSet::new();
            in_tile(&tile, 100, window, |it| found.extend(it.runs().flatten()));
            assert_eq!(found, elements(window).flat_map(place).collect());
        }
    }

    #[test]
    fn a_transfer_has_the_bytes_of_its_elements() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..1000 {
            let layout = [GlobalLayout::Nd, GlobalLayout::Dn, GlobalLayout::Nz][random.usize(..3)];
            let global = Global {
                address: 1 << 20,
                shape: [(); 5].map(|()| random.i64(1..5)),
                strides: [(); 5].map(|()| random.i64(-20..60)),
                element: DataType::Int8.into(),
                layout,
            };
            let [_, s1, s2, s3, s4] = global.shape;
            let place = |(row, col): (u64, u64)| {
                let [r, c] = [row, col].map(u64::cast_signed);
                let index = match layout {
                    GlobalLayout::Nd => {
                        [r / s3 / s2 / s1, r / s3 / s2 % s1, r / s3 % s2, r % s3, c]
                    }
                    GlobalLayout::Dn => {
                        [c / s4 / s2 / s1, c / s4 / s2 % s1, c / s4 % s2, r, c % s4]
                    }
                    _ => [c / s4 / s1, c / s4 % s1, r / s3, r % s3, c % s4],
                };
                let offset = index.iter().zip(global.strides).map(|(i, step)| i * step);
                global.address.wrapping_add_signed(offset.sum())
            };
            let window = Window::first(random.u32(..20), random.u32(..20));
            let mut found = BTreeSet::new();
            in_global(&global, window, |it| found.extend(it.runs().flatten()));
            assert_eq!(found, elements(window).map(place).collect());
        }
    }
}
