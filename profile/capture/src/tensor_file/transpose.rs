//! Reorders a Fortran-order (column-major) array into row-major order.

use super::array::coordinates;

/// Side of the square of elements that is moved at a time, so that both ends stay in cache.
const TILE: usize = 64;

/// Whether the two orders differ for this shape.
pub(super) fn order_matters(shape: &[usize]) -> bool {
    !shape.contains(&0) && shape.iter().filter(|&&length| length > 1).count() > 1
}

/// Copies `from` to `to`, for a shape whose [`order_matters`] and elements of `size` bytes.
pub(super) fn to_row_major(from: &[u8], to: &mut [u8], shape: &[usize], size: usize) {
    let shape: Vec<_> = shape.iter().copied().filter(|&length| length > 1).collect();
    match size {
        1 => reorder(from, to, &shape),
        2 => reorder(from.as_chunks::<2>().0, to.as_chunks_mut().0, &shape),
        4 => reorder(from.as_chunks::<4>().0, to.as_chunks_mut().0, &shape),
        _ => reorder(from.as_chunks::<8>().0, to.as_chunks_mut().0, &shape),
    }
}

/// The first axis is contiguous in `from` and the last in `to`, so each setting of the axes between
/// them is a plane that is transposed like a matrix.
fn reorder<T: Copy>(from: &[T], to: &mut [T], shape: &[usize]) {
    let rows = shape[0];
    let columns = shape[shape.len() - 1];
    let between = &shape[1..shape.len() - 1];
    let planes: usize = between.iter().product();
    // Read in place, columns that are a power of two apart would evict each other from the cache.
    let mut tile = [[from[0]; TILE]; TILE];
    for to_plane in 0..planes {
        let axes = coordinates(to_plane, between).into_iter().zip(between);
        let from_plane = axes.rfold(0, |flat, (index, length)| flat * length + index);
        for top in (0..rows).step_by(TILE) {
            let height = TILE.min(rows - top);
            for left in (0..columns).step_by(TILE) {
                let width = TILE.min(columns - left);
                for (x, column) in tile[..width].iter_mut().enumerate() {
                    let start = ((left + x) * planes + from_plane) * rows + top;
                    column[..height].copy_from_slice(&from[start..][..height]);
                }
                for y in 0..height {
                    let start = ((top + y) * planes + to_plane) * columns + left;
                    for (slot, column) in to[start..][..width].iter_mut().zip(&tile) {
                        *slot = column[y];
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn every_element_lands_at_its_row_major_position() {
        let [a, b, c, d] = [TILE + 3, 3, 2, 2 * TILE + 1];
        let mut columns = Vec::new();
        for l in 0..d {
            for k in 0..c {
                for j in 0..b {
                    columns.extend((0..a).map(|i| ((i * b + j) * c + k) * d + l));
                }
            }
        }
        let mut rows = vec![0usize; columns.len()];
        let shape = [1, a, b, 1, c, d];
        let size = size_of::<usize>();
        to_row_major(columns.as_bytes(), rows.as_mut_bytes(), &shape, size);
        assert!(rows.into_iter().eq(0..columns.len()));
    }
}
