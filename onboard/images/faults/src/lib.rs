//! A user's library, with a function for each way to go right or wrong. The onboard tests run it.
#![no_std]

use simpler_orchestration::{Error, Orchestration, Result, Task, export};

export! {
    count_up = add_until,
    refuses = |_| Err(Error::new("not today")),
    panics = |o| Ok(_ = [0; 2][o.tensor_count() + 2]),
    never_returns = |_| loop { core::hint::spin_loop() },
}

/// Adds 1 to a tensor, with kernel 0, until its first element reaches a scalar.
fn add_until(o: &mut Orchestration<'_>) -> Result {
    let ([x], limit) = (o.tensors()?, o.scalar::<f32>(0)?);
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
