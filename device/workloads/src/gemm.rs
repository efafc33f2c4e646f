//! The matrix product that stands in for the cube unit.

use simpler_abi::pmu::Pipe;
use simpler_aicore::{Amount, Kernel};
use simpler_graph::{Error, Result};

/// How the right-hand matrix is stored.
#[derive(Clone, Copy)]
pub(crate) enum Right {
    /// As `[k, n]`.
    Plain,
    /// As `[n, k]`.
    Transposed,
}

/// Sets `c [m, n]` to `a [m, k]` times `b`. All are row-major.
pub(crate) fn gemm(
    kernel: &Kernel<'_>,
    [m, k, n]: [usize; 3],
    a: &[f32],
    b: &[f32],
    right: Right,
    c: &mut [f32],
) -> Result {
    let sizes = [m.checked_mul(k), k.checked_mul(n), m.checked_mul(n)];
    if sizes != [a.len(), b.len(), c.len()].map(Some) {
        return Err(Error::new(format_args!(
            "the tiles do not form a {m} x {k} x {n} product"
        )));
    }
    let row_a = k.cast_signed();
    let row_c = n.cast_signed();
    let (row_b, column_b) = match right {
        Right::Plain => (row_c, 1),
        Right::Transposed => (1, row_a),
    };
    let a = a.as_ptr();
    let b = b.as_ptr();
    let c = c.as_mut_ptr();
    let operations = Amount::Operations(2 * m as u64 * k as u64 * n as u64);
    // SAFETY: the sizes were checked, and with these strides each matrix is exactly its slice.
    crate::compute(kernel, Pipe::Cube, operations, || unsafe {
        matrixmultiply::sgemm(
            m, k, n, 1.0, a, row_a, 1, b, row_b, column_b, 0.0, c, row_c, 1,
        )
    });
    Ok(())
}
