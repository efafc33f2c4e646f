//! Inputs and reference of `matmul`.

use anyhow::{Result, ensure};
use simpler_workloads::LINE_FLOATS;
use simpler_workloads::matmul::{PROGRAM, default_tile};

use super::{Inputs, Workload, float_rows, job, parameter, port};
use crate::DataType::Float32;
use crate::case::Job;
use crate::compare::Verdict;
use crate::meter::Meter;
use crate::observer::Usage;

/// Three tiles of this side fit a simulated core's memory.
const LARGEST_TILE: usize = 4096;
/// The rows and columns that the reference computes together, in cache.
const PATCH: [usize; 2] = [16, 512];

pub(super) const WORKLOAD: Workload = Workload {
    program: PROGRAM,
    has_npu_kernels: true,
    about: "c = a b, with tile products on the AICs and their sums on the AIVs",
    parameters: &[
        parameter("m", "512", "rows of a and c"),
        parameter("k", "512", "columns of a, and rows of b"),
        parameter("n", "512", "columns of b and c"),
        parameter("tile", "by size", "side of a tile, a multiple of 16"),
    ],
    inputs: &[
        port("a", Float32, &["m", "k"]),
        port("b", Float32, &["k", "n"]),
    ],
    output: port("c", Float32, &["m", "n"]),
    cut_by_rows: &[0],
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let [m, k, n] = [inputs.size("m")?, inputs.size("k")?, inputs.size("n")?];
    let tile = inputs.size_or("tile", default_tile([m, k, n]))?;
    ensure!(
        tile.is_multiple_of(LINE_FLOATS) && (1..=LARGEST_TILE).contains(&tile),
        Usage(format!(
            "tile is {tile}, but must be a multiple of {LINE_FLOATS} up to {LARGEST_TILE}, \
             so that no two cores write one cache line"
        ))
    );
    let c = float_rows(m, n, vec![m, n])?;
    let tensors = vec![inputs.floats(0, &[m, k])?, inputs.floats(1, &[k, n])?, c];
    Ok(job(tensors, &[tile]))
}

/// Multiplies in `f64`. Each `f32` addition on a value's way, within a tile and then between
/// tiles, may round by the sum of the terms' sizes, which the norms of the row and column bound.
fn check(job: &Job, meter: &Meter) -> Verdict {
    let [a, b] = [0, 1].map(|index| job.tensors[index].values::<f32>());
    let [m, k] = [0, 1].map(|axis| job.tensors[0].shape[axis]);
    let n = job.tensors[1].shape[1];
    let tile = job.scalars[0].1 as usize;
    let rounding = f64::from(f32::EPSILON) / 2.0 * (k.min(tile) + k / tile + 2) as f64;
    let across = n.div_ceil(PATCH[1]);
    Verdict::of_parts(m.div_ceil(PATCH[0]) * across, meter, &|patch, verdict| {
        let top = patch / across * PATCH[0];
        let left = patch % across * PATCH[1];
        let rows = top..m.min(top + PATCH[0]);
        let width = PATCH[1].min(n - left);
        let mut sums = vec![vec![0f64; width]; rows.len()];
        let mut column_squares = vec![0f64; width];
        for inner in 0..k {
            let b = &b[inner * n + left..][..width];
            column_squares
                .iter_mut()
                .zip(b)
                .for_each(|(sum, x)| *sum += square(x));
            for (row, sums) in rows.clone().zip(&mut sums) {
                let factor = f64::from(a[row * k + inner]);
                sums.iter_mut()
                    .zip(b)
                    .for_each(|(sum, &x)| *sum += factor * f64::from(x));
            }
        }
        for (row, sums) in rows.zip(sums) {
            let row_squares: f64 = a[row * k..][..k].iter().map(square).sum();
            for (at, &found) in job.tensors[2].row::<f32>(row)[left..][..width]
                .iter()
                .enumerate()
            {
                let bound = (row_squares * column_squares[at]).sqrt();
                // A partial sum can overflow where the whole does not.
                let overflowed = bound > f32::MAX.into() && !found.is_finite();
                let expected = if overflowed { found.into() } else { sums[at] };
                let tolerance = rounding * bound + f64::from(f32::MIN_POSITIVE);
                verdict.close(row * n + left + at, found, expected, tolerance);
            }
        }
    })
}

fn square(x: &f32) -> f64 {
    f64::from(*x) * f64::from(*x)
}
