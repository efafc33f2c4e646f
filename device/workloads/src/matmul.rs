//! `c = a b` in tiles: products on the matrix cores, and their sums on the vector cores.
//!
//! Tensors: `a [m, k]`, `b [k, n]`, and `c [m, n]` with padded rows, all FLOAT32.
//! Scalar: the side of a tile, a `u64` multiple of [`LINE_FLOATS`].

use core::ops::Range;

use simpler_abi::CoreKind::{Aic, Aiv};
use simpler_aicore::Kernel;
use simpler_graph::{Error, Orchestration, Result, Task, Tensor};

use crate::gemm::{Right, gemm};
use crate::{LINE_FLOATS, Program, on_vector_unit, pieces};

const PRODUCT: u16 = 0;
const ACCUMULATE: u16 = 1;

/// The workload.
pub const PROGRAM: Program = Program {
    name: "matmul",
    orchestration: orchestrate,
    kernels: &[
        (PRODUCT, "tile_product", Aic, product),
        (ACCUMULATE, "accumulate", Aiv, accumulate),
    ],
};

/// The tile for a product of these sizes: some sixteen tiles to share out, but none so small that
/// copying it costs much beside multiplying it.
pub fn default_tile(sizes: [usize; 3]) -> usize {
    let longest = sizes.into_iter().max().unwrap_or(0);
    (longest / 4).clamp(LINE_FLOATS, 512).next_power_of_two()
}

fn block<'run>(
    matrix: &Tensor<'run>,
    rows: &Range<usize>,
    columns: &Range<usize>,
) -> Result<Tensor<'run>> {
    matrix.view(&[rows.len(), columns.len()], &[rows.start, columns.start])
}

fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let [a, b, c] = o.tensors()?;
    let tile = o.scalar::<u64>(0)? as usize;
    let [m, k] = a.dims()?;
    let [_, n] = b.dims()?;
    if tile == 0 || !tile.is_multiple_of(LINE_FLOATS) {
        return Err(Error::new(format_args!(
            "the tile must be a multiple of {LINE_FLOATS}, not {tile}"
        )));
    }
    for rows in pieces(m, tile) {
        for columns in pieces(n, tile) {
            let sum = block(&c, &rows, &columns)?;
            let factors = |inner| -> Result<_> {
                Ok((block(&a, &rows, &inner)?, block(&b, &inner, &columns)?))
            };
            // The first product goes straight to `c`. With k = 0 it is all zeros.
            o.scope(|o| {
                let (a, b) = factors(0..k.min(tile))?;
                o.submit(Task::aic(PRODUCT).input(&a).input(&b).output_existing(&sum))
                    .map(drop)
            })?;
            for inner in pieces(k, tile).skip(1) {
                o.scope(|o| {
                    let (a, b) = factors(inner)?;
                    let [part] = o
                        .submit(Task::aic(PRODUCT).input(&a).input(&b).output_like(&sum))?
                        .outputs()?;
                    o.submit(Task::aiv(ACCUMULATE).input(&part).inout(&sum))
                        .map(drop)
                })?;
            }
        }
    }
    Ok(())
}

fn product(k: &Kernel<'_>) -> Result {
    let [a, b, c] = k.tensors()?;
    let [rows, inner] = a.dims()?;
    let [_, columns] = b.dims()?;
    let tile = k.tile(c.len())?;
    gemm(
        k,
        [rows, inner, columns],
        k.load(&a)?,
        k.load(&b)?,
        Right::Plain,
        tile,
    )?;
    k.store(&c, tile)
}

/// Works row by row, so that what it loads stays in the nearest cache.
fn accumulate(k: &Kernel<'_>) -> Result {
    let [part, sum] = k.tensors()?;
    let [rows, columns] = sum.dims()?;
    let x = k.tile::<f32>(columns)?;
    let y = k.tile::<f32>(columns)?;
    for row in 0..rows {
        let sum = sum.index(row)?;
        k.load_into(&sum, x)?;
        k.load_into(&part.index(row)?, y)?;
        on_vector_unit(k, columns, || {
            x.iter_mut().zip(&*y).for_each(|(x, y)| *x += y)
        });
        k.store(&sum, x)?;
    }
    Ok(())
}
