//! Parameters and reference of `synthetic`.

use anyhow::Result;
use simpler_workloads::synthetic::{PROGRAM, Shape, mix};

use super::{Inputs, Workload, cells, job, parameter, port};
use crate::DataType::Uint64;
use crate::case::Job;
use crate::compare::Verdict;
use crate::meter::Meter;
use crate::observer::Usage;

pub(super) const WORKLOAD: Workload = Workload {
    program: PROGRAM,
    has_npu_kernels: true,
    about: "near-empty tasks, whose result shows that each ran once and in order",
    parameters: &[
        parameter("shape", "stencil", "chain, independent, stencil or random"),
        parameter("tasks", "10000", "tasks"),
        parameter(
            "width",
            "64",
            "tasks in a row of a stencil; cells of a random graph",
        ),
        parameter("kernel_ns", "0", "nanoseconds that each kernel takes"),
    ],
    inputs: &[],
    output: port("cells", Uint64, &["cells"]),
    cut_by_rows: &[],
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let name = inputs.text("shape");
    let Some(&(shape, _)) = Shape::ALL.iter().find(|shape| shape.1 == name) else {
        let names = Shape::ALL.map(|shape| shape.1).join(", ");
        return Err(Usage(format!("shape is {name:?}, but must be one of {names}")).into());
    };
    let tasks = inputs.size("tasks")?;
    let width = inputs.positive("width")?;
    let scalars = [shape as usize, tasks, width, inputs.size("kernel_ns")?];
    Ok(job(vec![cells(shape.cells(tasks, width))?], &scalars))
}

/// Runs the tasks one by one.
fn check(job: &Job, _: &Meter) -> Verdict {
    let [shape, tasks, width] = [0, 1, 2].map(|index| job.scalars[index].1 as usize);
    let output = &job.tensors[0];
    let mut cells = vec![0u64; output.plain_shape()[0]];
    for index in 0..tasks {
        let (cell, others) = Shape::ALL[shape].0.plan(index, width);
        let sum = cells[others]
            .iter()
            .fold(cells[cell], |sum, other| sum.wrapping_add(*other));
        cells[cell] = mix(sum, index as u64);
    }
    let mut verdict = Verdict::default();
    for (cell, expected) in cells.into_iter().enumerate() {
        verdict.equal(cell, output.row(cell)[0], expected);
    }
    verdict
}
