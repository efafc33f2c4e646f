//! Inputs and reference of `paged-attention`.

use anyhow::{Context, Result, bail, ensure};
use simpler_capture::tensor_file::Array;
use simpler_host::Direction;

use super::{Inputs, Workload, float_rows, job, parameter, port};
use crate::DataType::{Bfloat16, Float32, Int32};
use crate::bf16;
use crate::case::job::{Job, Tensor};
use crate::compare::Verdict;
use crate::meter::Meter;

pub(super) const WORKLOAD: Workload = Workload {
    program: simpler_workloads::paged_attention::PROGRAM,
    has_npu_kernels: false,
    about: "softmax(q K^T) V over a paged cache, as four tasks for each block",
    parameters: &[
        parameter("batch", "4", "sequences"),
        parameter("heads", "16", "query heads, which share one cache"),
        parameter("dim", "128", "size of a head"),
        parameter("block", "128", "positions in a cache block"),
        parameter("context", "1024", "length of each sequence"),
    ],
    inputs: &[
        port("query", Bfloat16, &["batch", "heads", "dim"]),
        port("key_cache", Bfloat16, &["blocks", "block", "dim"]),
        port("value_cache", Bfloat16, &["blocks", "block", "dim"]),
        port("block_table", Int32, &["batch", "pages"]),
        port("context_lens", Int32, &["batch"]),
    ],
    output: port("out", Float32, &["batch", "heads", "dim"]),
    cut_by_rows: &[],
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let batch = inputs.size("batch")?;
    let heads = inputs.size("heads")?;
    let dim = inputs.size("dim")?;
    let block = inputs.positive("block")?;
    let lengths = lengths(inputs, batch, block)?;
    let pages = inputs.size("context")?.div_ceil(block);
    let pages = inputs.size_or("pages", pages)?;
    let table = inputs.file("block_table");
    let named = table.as_ref().map(|table| {
        entries(table)
            .iter()
            .max()
            .map_or(0, |&last| count(last) + 1)
    });
    let blocks = inputs.size_or("blocks", named.unwrap_or(batch * pages))?;

    let output = float_rows(batch, heads * dim, vec![batch, heads, dim])?;
    let table = table.map_or_else(|| shuffled_table([batch, pages], blocks), Ok)?;
    check_tables(entries(&table), entries(&lengths), pages, block, blocks)?;
    let tensors = vec![
        inputs.floats(0, &[batch, heads, dim])?,
        inputs.floats(1, &[blocks, block, dim])?,
        inputs.floats(2, &[blocks, block, dim])?,
        Tensor::new(Direction::In, table, &[batch, pages]),
        Tensor::new(Direction::In, lengths, &[batch]),
        output,
    ];
    Ok(job(tensors, &[]))
}

/// The entries of a block table or a list of lengths.
fn entries(array: &Array) -> &[i32] {
    array.as_slice().expect("both ports are INT32")
}

/// A table entry as a count. Negative ones are refused where they are used.
fn count(entry: i32) -> usize {
    entry.try_into().unwrap_or(0)
}

/// Settles `context`, the longest length. A block table alone is taken to be full.
fn lengths(inputs: &mut Inputs, batch: usize, block: usize) -> Result<Array> {
    if let Some(lengths) = inputs.file("context_lens") {
        let longest = entries(&lengths).iter().copied().max().map_or(0, count);
        inputs.fix("context", longest, "input context_lens")?;
        return Ok(lengths);
    }
    let context = match inputs.given("pages")? {
        Some(pages) => inputs.size_or("context", pages * block)?,
        None => inputs.size("context")?,
    };
    let context = i32::try_from(context)
        .ok()
        .with_context(|| format!("context is {context}, beyond INT32"))?;
    let mut lengths = Array::zeros(Int32, vec![batch])?;
    lengths.as_mut_slice().unwrap_or_default().fill(context);
    Ok(lengths)
}

fn shuffled_table(shape: [usize; 2], blocks: usize) -> Result<Array> {
    let blocks = i32::try_from(blocks)
        .ok()
        .with_context(|| format!("{blocks} blocks are beyond INT32"))?;
    let mut table = Array::zeros(Int32, shape.to_vec())?;
    let entries = table.as_mut_slice().unwrap_or_default();
    entries
        .iter_mut()
        .zip((0..blocks).cycle())
        .for_each(|(entry, block)| *entry = block);
    fastrand::Rng::with_seed(3).shuffle(entries);
    Ok(table)
}

fn check_tables(
    table: &[i32],
    lengths: &[i32],
    pages: usize,
    block: usize,
    blocks: usize,
) -> Result<()> {
    for (sequence, &length) in lengths.iter().enumerate() {
        ensure!(
            length >= 0 && count(length) <= pages * block,
            "context_lens[{sequence}] is {length}, but block_table has {pages} pages of {block} positions"
        );
        for (page, &entry) in table[sequence * pages..][..count(length).div_ceil(block)]
            .iter()
            .enumerate()
        {
            if entry < 0 || count(entry) >= blocks {
                bail!(
                    "block_table[{sequence}, {page}] is {entry}, but the caches have {blocks} blocks"
                );
            }
        }
    }
    Ok(())
}

fn widen(values: &[bf16]) -> impl Iterator<Item = f32> {
    values.iter().map(|value| value.to_f32())
}

/// Eight running sums, which the compiler can keep in vector registers.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| {
        std::array::from_fn(|i| sums[i] + a[i] * b[i])
    });
    sums.into_iter()
        .chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b))
        .sum()
}

/// The weight of each score, as the kernels define it: rounded to BFLOAT16 relative to the largest
/// score of its block.
fn weights(scores: &[f32], block: usize) -> Vec<f64> {
    let largest = |scores: &[f32]| scores.iter().copied().fold(f32::MIN, f32::max);
    let overall = largest(scores);
    let weights = scores.chunks(block).flat_map(|scores| {
        let own = largest(scores);
        let scale = f64::from(own - overall).exp();
        scores
            .iter()
            .map(move |score| bf16::from_f32((score - own).exp()).to_f64() * scale)
    });
    weights.collect()
}

/// A score that differs in its last bits can round a weight the other way, by 2⁻⁷ of it. The
/// tolerance allows that for the heaviest weight, twice over.
fn check(job: &Job, meter: &Meter) -> Verdict {
    let [query, keys, cached] = [0, 1, 2].map(|index| job.tensors[index].values::<bf16>());
    let [table, lengths] = [3, 4].map(|index| job.tensors[index].values::<i32>());
    let [heads, dim] = [1, 2].map(|axis| job.tensors[0].shape[axis]);
    let [block, pages] = [1, 3].map(|index| job.tensors[index].shape[1]);
    Verdict::of_parts(
        if dim == 0 { 0 } else { lengths.len() },
        meter,
        &|sequence, verdict| {
            let gather = |cache: &[bf16]| {
                let row =
                    |at: usize| count(table[sequence * pages + at / block]) * block + at % block;
                let mut rows = Vec::with_capacity(count(lengths[sequence]) * dim);
                for at in 0..count(lengths[sequence]) {
                    rows.extend(widen(&cache[row(at) * dim..][..dim]));
                }
                rows
            };
            let (keys, cached) = (gather(keys), gather(cached));
            let largest_value = f64::from(cached.iter().fold(0f32, |most, x| most.max(x.abs())));
            for head in 0..heads {
                let first = (sequence * heads + head) * dim;
                let query = Vec::from_iter(widen(&query[first..][..dim]));
                let weights = weights(
                    &keys
                        .chunks(dim)
                        .map(|key| dot(&query, key))
                        .collect::<Vec<_>>(),
                    block,
                );
                let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                let mut sums = vec![0f64; dim];
                for (weight, values) in weights.iter().zip(cached.chunks(dim)) {
                    sums.iter_mut()
                        .zip(values)
                        .for_each(|(sum, &value)| *sum += weight * f64::from(value));
                }
                let tolerance = largest_value * (1.0 / 32.0 / total.max(1.0) + 2e-5);
                let found = &job.tensors[5].row::<f32>(sequence)[head * dim..][..dim];
                for (at, (&found, sum)) in found.iter().zip(sums).enumerate() {
                    verdict.close(first + at, found, sum / total, tolerance);
                }
            }
        },
    )
}
