//! A user's library, with a function for each way to go right or wrong. The onboard tests run it.
#![no_std]

use simpler_orchestration::{Comparison, Error, Orchestration, Result, Task, export};

export! {
    count_up = add_until,
    forms = every_form,
    refuses = |_| Err(Error::new("not today")),
    panics = |o| Ok(_ = [0; 2][o.tensor_count() + 2]),
    never_returns = |_| loop { core::hint::spin_loop() },
}

/// Adds 1 to a tensor, with kernel 0, until its first element reaches a scalar.
fn add_until(o: &mut Orchestration<'_>) -> Result {
    let [x] = o.tensors()?;
    let limit = o.scalar::<f32>(0)?;
    while o.read::<f32>(&x, &[0])? < limit {
        o.scope(|o| {
            let [y] = o
                .submit(Task::aiv(0).input(&x).output_like(&x).scalar(1f32))?
                .outputs()?;
            o.submit(Task::aiv(0).input(&y).inout(&x).scalar(0f32))
                .map(drop)
        })?;
    }
    Ok(())
}

/// Has kernels 0 and 1 add their second scalar to row 3 x block of a tensor, plus their lane if the
/// first is not 0.
fn every_form(o: &mut Orchestration<'_>) -> Result {
    let [cells] = o.tensors()?;
    let all_lanes = || Task::mix(Some(0), Some(1), Some(1));
    let [flag] = o
        .submit(Task::allocation().output_filled(-3i16, &[1]))?
        .outputs()?;
    o.submit(
        Task::aiv(1)
            .inout(&cells)
            .scalar(0u64)
            .scalar(1u64)
            .blocks(5),
    )?;
    o.submit(
        all_lanes()
            .inout(&cells)
            .scalar(1u64)
            .scalar(10u64)
            .blocks(5),
    )?;
    let mut together = all_lanes();
    let clusters = o.clusters();
    let last = o
        .submit(
            together
                .inout(&cells)
                .scalar(1u64)
                .scalar(100u64)
                .blocks(clusters)
                .sync_start(),
        )?
        .id();
    o.manual_scope(|o| {
        let last = o.submit(Task::dummy().after([last]))?.id();
        for (comparison, amount) in [(Comparison::Lt, 1000u64), (Comparison::Gt, 10_000)] {
            let mut task = Task::aic(0);
            o.submit(
                task.inout(&cells)
                    .scalar(0u64)
                    .scalar(amount)
                    .predicate(&flag, comparison, 0)
                    .after([last]),
            )?;
        }
        Ok(())
    })?;
    o.write(&cells, &[14, 0], 7u64)
}
