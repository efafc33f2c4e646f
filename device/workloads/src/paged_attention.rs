//! One decoding step of attention over a paged cache: `softmax(q Kᵀ) V` for each sequence.
//!
//! Each block of a sequence is four tasks: scores (AIC), softmax (AIV), weighted values (AIC), and
//! an update of the running result (AIV). All heads share one cache.
//!
//! Tensors: `query [batch, heads, dim]`, `key_cache` and `value_cache [blocks, block, dim]`, all
//! BFLOAT16; `block_table [batch, pages]` and `context_lens [batch]`, both INT32; and FLOAT32
//! `out [batch, heads * dim]` with padded rows.

use half::bf16;
use simpler_abi::CoreKind::{Aic, Aiv};
use simpler_abi::DataType::{Bfloat16, Float32};
use simpler_abi::pmu::Pipe;
use simpler_aicore::{Amount, Kernel};
use simpler_graph::{Error, Orchestration, Result, Task, Tensor};

use crate::gemm::{Right, gemm};
use crate::{Program, on_vector_unit};

const QK: u16 = 0;
const SOFTMAX: u16 = 1;
const PV: u16 = 2;
const UPDATE: u16 = 3;

/// The workload.
pub const PROGRAM: Program = Program {
    name: "paged-attention",
    orchestration: orchestrate,
    kernels: &[
        (QK, "qk_matmul", Aic, |k| multiply(k, Right::Transposed)),
        (SOFTMAX, "softmax", Aiv, softmax),
        (PV, "pv_matmul", Aic, |k| multiply(k, Right::Plain)),
        (UPDATE, "online_update", Aiv, update),
    ],
};

fn read_count(o: &mut Orchestration<'_>, table: &Tensor<'_>, index: &[usize]) -> Result<usize> {
    let value: i32 = o.read(table, index)?;
    value
        .try_into()
        .map_err(|_| Error::new(format_args!("entry {index:?} of a table is {value}")))
}

fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let [query, keys, values, table, lengths, out] = o.tensors()?;
    let [batch, heads, dim] = query.dims()?;
    let [_, block, _] = keys.dims()?;
    for sequence in 0..batch {
        let length = read_count(o, &lengths, &[sequence])?;
        let query = query.index(sequence)?;
        let out = out.index(sequence)?.slice(0, 0..heads * dim)?;
        o.scope(|o| {
            let mut state = Task::allocation();
            state
                .output(Float32, &[2, heads])
                .output(Float32, &[heads, dim]);
            let [scale, sum] = o.submit(&state)?.outputs()?;
            // An empty sequence takes one empty step, which writes its zeros.
            let pages = length.div_ceil(block.max(1)).max(1);
            for page in 0..pages {
                let used = block.min(length - page * block);
                let place = if used == 0 {
                    0
                } else {
                    read_count(o, &table, &[sequence, page])?
                };
                let [keys, values] = [keys, values].map(|cache| {
                    cache
                        .view(&[used.min(1), used, dim], &[place, 0, 0])?
                        .reshape(&[used, dim])
                });
                o.scope(|o| {
                    let [part_scale, part] = attend(o, &query, &keys?, &values?)?;
                    let mut update = Task::aiv(UPDATE);
                    update
                        .input(&part_scale)
                        .input(&part)
                        .inout(&scale)
                        .inout(&sum);
                    if page + 1 == pages {
                        update.output_existing(&out);
                    }
                    o.submit(update.scalar(u8::from(page == 0))).map(drop)
                })?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Attends to one block. Returns its scale (the largest score of each head, then the sum of its
/// weights) and its weighted values.
fn attend<'run>(
    o: &mut Orchestration<'run>,
    query: &Tensor<'_>,
    keys: &Tensor<'_>,
    values: &Tensor<'_>,
) -> Result<[Tensor<'run>; 2]> {
    let [heads, dim] = query.dims()?;
    let [used, _] = keys.dims()?;
    let mut qk = Task::aic(QK);
    qk.input(query).input(keys).output(Float32, &[heads, used]);
    let [scores] = o.submit(&qk)?.outputs()?;
    let mut softmax = Task::aiv(SOFTMAX);
    softmax
        .input(&scores)
        .output(Bfloat16, &[heads, used])
        .output(Float32, &[2, heads]);
    let [weights, scale] = o.submit(&softmax)?.outputs()?;
    let mut pv = Task::aic(PV);
    pv.input(&weights)
        .input(values)
        .output(Float32, &[heads, dim]);
    Ok([scale, o.submit(&pv)?.output(0)?])
}

fn load_widened<'call>(k: &Kernel<'call>, tensor: &Tensor<'_>) -> Result<&'call [f32]> {
    let narrow = k.load::<bf16>(tensor)?;
    let wide = k.tile(tensor.len())?;
    crate::compute(
        k,
        Pipe::Mte1,
        Amount::Bytes(size_of_val(narrow) as u64),
        || {
            for (wide, narrow) in wide.iter_mut().zip(narrow) {
                *wide = f32::from_bits(u32::from(narrow.to_bits()) << 16);
            }
        },
    );
    Ok(wide)
}

fn multiply(k: &Kernel<'_>, right: Right) -> Result {
    let [a, b, c] = k.tensors()?;
    let [rows, inner] = a.dims()?;
    let [_, columns] = c.dims()?;
    let tile = k.tile(c.len())?;
    gemm(
        k,
        [rows, inner, columns],
        load_widened(k, &a)?,
        load_widened(k, &b)?,
        right,
        tile,
    )?;
    k.store(&c, tile)
}

fn softmax(k: &Kernel<'_>) -> Result {
    let [scores, weights_out, scale_out] = k.tensors()?;
    let [heads, used] = scores.dims()?;
    let scores = k.load::<f32>(&scores)?;
    let weights = k.tile::<bf16>(heads * used)?;
    let scale = k.tile::<f32>(2 * heads)?;
    on_vector_unit(k, 4 * heads * used, || {
        for head in 0..heads {
            let scores = &scores[head * used..][..used];
            let weights = &mut weights[head * used..][..used];
            let largest = scores.iter().copied().fold(f32::MIN, f32::max);
            for (weight, score) in weights.iter_mut().zip(scores) {
                *weight = bf16::from_f32(libm::expf(score - largest));
            }
            scale[head] = largest;
            scale[heads + head] = weights.iter().map(|w| w.to_f32()).sum();
        }
    });
    k.store(&weights_out, weights)?;
    k.store(&scale_out, scale)
}

/// Adds a block to the running result, and on the last block divides by the sum of the weights.
fn update(k: &Kernel<'_>) -> Result {
    let scale_io = k.tensor(2)?;
    let sum_io = k.tensor(3)?;
    let [heads, dim] = sum_io.dims()?;
    let scale = k.load::<f32>(&k.tensor(0)?)?;
    let sum = k.load::<f32>(&k.tensor(1)?)?;
    let is_first = k.scalar::<u8>(0)? != 0;
    if is_first {
        // It only copies, and says so.
        on_vector_unit(k, 0, || ());
    } else {
        let old_scale = k.load::<f32>(&scale_io)?;
        let old_sum = k.load::<f32>(&sum_io)?;
        on_vector_unit(k, 3 * heads * dim, || {
            for head in 0..heads {
                let largest = scale[head].max(old_scale[head]);
                let [new, old] =
                    [scale[head], old_scale[head]].map(|own| libm::expf(own - largest));
                scale[head] = largest;
                scale[heads + head] = new * scale[heads + head] + old * old_scale[heads + head];
                for (x, y) in sum[head * dim..][..dim]
                    .iter_mut()
                    .zip(&old_sum[head * dim..])
                {
                    *x = new * *x + old * y;
                }
            }
        });
    }
    if k.tensor_count() == 4 {
        k.store(&scale_io, scale)?;
        return k.store(&sum_io, sum);
    }
    on_vector_unit(k, heads * dim, || {
        let totals = scale[heads..].iter().enumerate();
        for (head, &total) in totals.filter(|(_, total)| **total != 0.0) {
            let row = &mut sum[head * dim..][..dim];
            row.iter_mut().for_each(|x| *x /= total);
        }
    });
    k.store(&k.tensor(4)?, sum)
}
