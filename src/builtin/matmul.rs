//! Inputs and reference of `matmul`.

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use simpler::DataType::Float32;
use simpler_workloads::LINE_FLOATS;
use simpler_workloads::matmul::{PROGRAM, default_tile};

use super::{Inputs, Job, Output, Verdict, Workload, parameter, port, values};
use crate::cli::Usage;

/// Three tiles of this side fit a simulated core's memory.
const LARGEST_TILE: usize = 4096;
/// Rows that the reference computes together, so that each row of `b` is read once for all.
const BAND: usize = 8;

pub(super) const WORKLOAD: Workload = Workload {
    program: PROGRAM,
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
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let (m, k, n) = (inputs.size("m")?, inputs.size("k")?, inputs.size("n")?);
    let tile = inputs.size_or("tile", default_tile([m, k, n]))?;
    ensure!(
        tile.is_multiple_of(LINE_FLOATS) && (1..=LARGEST_TILE).contains(&tile),
        Usage(format!(
            "tile is {tile}, but must be a multiple of {LINE_FLOATS} up to {LARGEST_TILE}, \
             so that no two cores write one cache line"
        ))
    );
    Ok(Job {
        output: Output::rows([m, n], vec![m, n])?,
        inputs: vec![inputs.floats(0, &[m, k])?, inputs.floats(1, &[k, n])?],
        scalars: vec![tile as u64],
    })
}

/// Multiplies in `f64`. An `f32` sum of `k` terms may be off by some `sqrt(k)` roundings of the
/// sum of their sizes, which the norms of the row and the column bound.
fn check(job: &Job, bar: &ProgressBar) -> Verdict {
    let (a, b) = (
        values::<f32>(&job.inputs[0].0),
        values::<f32>(&job.inputs[1].0),
    );
    let (m, k, n) = (job.inputs[0].1[0], job.inputs[0].1[1], job.inputs[1].1[1]);
    let square = |x: &f32| f64::from(*x).powi(2);
    let mut column_squares = vec![0.0; n];
    for row in b.chunks(n.max(1)) {
        column_squares
            .iter_mut()
            .zip(row)
            .for_each(|(sum, x)| *sum += square(x));
    }
    let rounding = f64::from(f32::EPSILON) * (8.0 + 2.0 * (k as f64).sqrt());
    let underflow = f64::from(f32::MIN_POSITIVE);
    Verdict::of_parts(m.div_ceil(BAND), bar, |band, verdict| {
        let rows = band * BAND..m.min((band + 1) * BAND);
        let mut sums = vec![vec![0f64; n]; rows.len()];
        for inner in 0..k {
            for (row, sums) in rows.clone().zip(&mut sums) {
                let factor = f64::from(a[row * k + inner]);
                for (sum, &x) in sums.iter_mut().zip(&b[inner * n..][..n]) {
                    *sum += factor * f64::from(x);
                }
            }
        }
        for (row, sums) in rows.zip(sums) {
            let row_squares: f64 = a[row * k..][..k].iter().map(square).sum();
            for (column, &found) in job.output.row::<f32>(row).iter().enumerate() {
                let tolerance =
                    rounding * (row_squares * column_squares[column]).sqrt() + underflow;
                verdict.close(row * n + column, found, (sums[column], tolerance));
            }
        }
    })
}
