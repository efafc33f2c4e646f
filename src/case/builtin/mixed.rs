//! Parameters and reference of `mixed`.

use anyhow::Result;
use simpler_workloads::mixed::PROGRAM;
use simpler_workloads::synthetic::mix;

use super::{Inputs, Workload, cells, job, parameter, port};
use crate::DataType::Uint64;
use crate::case::Job;
use crate::compare::Verdict;
use crate::meter::Meter;
use crate::observer::Usage;

pub(super) const WORKLOAD: Workload = Workload {
    program: PROGRAM,
    has_npu_kernels: false,
    about: "every form of task: SPMD, MIX, a synchronised start, predicates, dummies, a manual scope",
    parameters: &[
        parameter(
            "blocks",
            "100",
            "blocks of each SPMD and MIX task, up to 32767",
        ),
        parameter("steps", "4", "times that the forms are gone through"),
    ],
    inputs: &[],
    output: port("cells", Uint64, &["blocks"]),
    cut_by_rows: &[],
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let blocks = inputs.positive("blocks")?;
    let steps = inputs.size("steps")?;
    if blocks > simpler_abi::TaskForm::MAX_BLOCKS.into() {
        return Err(Usage(format!("blocks is {blocks}, but a task has at most 32767")).into());
    }
    Ok(job(vec![cells(blocks)?], &[steps]))
}

fn check(job: &Job, _: &Meter) -> Verdict {
    let output = &job.tensors[0];
    let blocks = output.plain_shape()[0] as u64;
    let mut verdict = Verdict::default();
    for block in 0..blocks {
        let expected = (0..job.scalars[0].1).fold(0, |cell, round| {
            let tripled = mix(round + 1, (block + 1) % blocks).wrapping_mul(3);
            let rotated = mix(tripled.wrapping_add(1), tripled.wrapping_add(2));
            mix(
                cell ^ if round % 2 == 1 {
                    mix(rotated, block)
                } else {
                    rotated
                },
                round,
            )
        });
        verdict.equal(block as usize, output.row(block as usize)[0], expected);
    }
    verdict
}
