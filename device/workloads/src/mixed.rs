//! Every form of task in one graph. Each round sends a value through all of them, for each block.
//!
//! Tensor: UINT64 `cells`, one to a cache line, one for each block. Scalar: the rounds, a `u64`.

use core::time::Duration;

use simpler_abi::CoreKind::{Aic, Aiv};
use simpler_abi::{Comparison, DataType, TaskId};
use simpler_aicore::Kernel;
use simpler_graph::{Orchestration, Result, Task, Tensor};

use crate::Program;
use crate::synthetic::{CELL, mix};

const STIR: u16 = 0;
const TRIPLE: u16 = 1;
const OFFSET: u16 = 2;
const ROTATE: u16 = 3;
const FOLD: u16 = 4;
/// What each kernel declares, so that the virtual clock repeats.
const COST: Duration = Duration::from_micros(50);

/// The workload.
pub const PROGRAM: Program = Program {
    name: "mixed",
    orchestration: orchestrate,
    kernels: &[
        (STIR, "stir", Aiv, stir),
        (TRIPLE, "triple", Aic, triple),
        (OFFSET, "offset", Aiv, offset),
        (ROTATE, "rotate", Aiv, rotate),
        (FOLD, "fold", Aic, fold),
    ],
};

fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let [cells] = o.tensors()?;
    let mut last = None;
    let cells = cells.reshape(&[cells.len() / CELL, CELL])?;
    for index in 0..o.scalar::<u64>(0)? {
        last = Some(o.scope(|o| round(o, &cells, index, last))?);
    }
    Ok(())
}

/// Submits round `index`, and returns its last task, which follows that of the round before.
fn round(
    o: &mut Orchestration<'_>,
    cells: &Tensor<'_>,
    index: u64,
    before: Option<TaskId>,
) -> Result<TaskId> {
    let [blocks, _] = cells.dims()?;
    let mut setup = Task::allocation();
    setup
        .output_filled(index + 1, &[blocks, CELL])
        .output_filled(0i32, &[2]);
    let [values, flags] = o.submit(&setup)?.outputs()?;
    let is_odd = o.read::<i32>(&flags, &[0])? + i32::from(index % 2 == 1);
    o.write(&flags, &[1], is_odd)?;

    o.submit(
        Task::aiv(STIR)
            .inout(&values)
            .blocks(blocks)
            .timing_slot(0)
            .allow_early_resolve(),
    )?;
    let mut lanes = Task::mix(Some(TRIPLE), Some(OFFSET), Some(OFFSET));
    lanes
        .input(&values)
        .output(DataType::Uint64, &[3, blocks, CELL])
        .blocks(blocks)
        .timing_slot(1);
    let [parts] = o.submit(&lanes)?.outputs()?;
    let mut everyone = Task::aiv(ROTATE);
    everyone
        .inout(&parts)
        .inout(&values)
        .blocks(2 * o.clusters())
        .sync_start()
        .timing_slot(2);
    let rotated = o.submit(&everyone)?.id();

    o.manual_scope(|o| {
        let flag = flags.slice(0, 1..2)?;
        let mut maybe = Task::aiv(STIR);
        maybe
            .inout(&values)
            .blocks(blocks)
            .predicate(&flag, Comparison::Ne, 0);
        let stirred = o.submit(maybe.after([rotated]))?.id();
        let joined = o.submit(Task::dummy().after([stirred]).after(before))?.id();
        Ok(o.submit(
            Task::aic(FOLD)
                .input(&values)
                .inout(cells)
                .scalar(index)
                .after([joined]),
        )?
        .id())
    })
}

fn get(k: &Kernel<'_>, cells: &Tensor<'_>, index: usize) -> Result<u64> {
    let mut value = [0];
    k.load_into(&cells.view(&[1, 1], &[index, 0])?, &mut value)
        .map(|()| value[0])
}

fn set(k: &Kernel<'_>, cells: &Tensor<'_>, index: usize, value: u64) -> Result {
    k.store(&cells.view(&[1, 1], &[index, 0])?, &[value])
}

fn stir(k: &Kernel<'_>) -> Result {
    let [values] = k.tensors()?;
    let block = k.block_index();
    k.declare_cost(COST);
    set(
        k,
        &values,
        block,
        mix(get(k, &values, block)?, block as u64),
    )
}

/// The matrix core's lane hands a value to both vector cores.
fn triple(k: &Kernel<'_>) -> Result {
    let [values, parts] = k.tensors()?;
    let block = k.block_index();
    k.declare_cost(COST);
    set(
        k,
        &parts.index(0)?,
        block,
        get(k, &values, block)?.wrapping_mul(3),
    )?;
    k.barrier()
}

fn offset(k: &Kernel<'_>) -> Result {
    let [_, parts] = k.tensors()?;
    let block = k.block_index();
    let lane = k.lane() + 1;
    k.barrier()?;
    k.declare_cost(COST);
    set(
        k,
        &parts.index(lane)?,
        block,
        get(k, &parts.index(0)?, block)?.wrapping_add(lane as u64),
    )
}

/// Each value comes to depend on its neighbour, which another block has worked on.
fn rotate(k: &Kernel<'_>) -> Result {
    let [parts, values] = k.tensors()?;
    let [count, _] = values.dims()?;
    let products = parts.index(0)?;
    let own = (k.block_index()..count).step_by(k.block_count());
    k.declare_cost(COST);
    for cell in own.clone() {
        let [first, second] = [
            get(k, &parts.index(1)?, cell)?,
            get(k, &parts.index(2)?, cell)?,
        ];
        set(k, &products, cell, mix(first, second))?;
    }
    k.barrier()?;
    own.into_iter()
        .try_for_each(|cell| set(k, &values, cell, get(k, &products, (cell + 1) % count)?))
}

fn fold(k: &Kernel<'_>) -> Result {
    let [values, cells] = k.tensors()?;
    let round = k.scalar(0)?;
    k.declare_cost(COST);
    (0..cells.dims::<2>()?[0]).try_for_each(|cell| {
        set(
            k,
            &cells,
            cell,
            mix(get(k, &cells, cell)? ^ get(k, &values, cell)?, round),
        )
    })
}
