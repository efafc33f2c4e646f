//! Inputs and reference of `vector`.

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use simpler::DataType::Float32;

use super::{Inputs, Job, Output, Verdict, Workload, parameter, port, values};

pub(super) const WORKLOAD: Workload = Workload {
    program: simpler_workloads::vector::PROGRAM,
    has_npu_kernels: true,
    about: "f = (a + b + 1)(a + b + 2) + (a + b), as five tasks",
    parameters: &[parameter("size", "16384", "elements")],
    inputs: &[port("a", Float32, &["size"]), port("b", Float32, &["size"])],
    output: port("f", Float32, &["size"]),
    cut_by_rows: &[],
    prepare,
    check,
};

fn prepare(inputs: &mut Inputs) -> Result<Job> {
    let size = inputs.size("size")?;
    let (a, b) = (inputs.floats(0, &[size])?, inputs.floats(1, &[size])?);
    let (shape_a, shape_b) = (a.0.shape(), b.0.shape());
    let shape = if shape_a == [size] { shape_b } else { shape_a };
    ensure!(
        shape_b == shape || shape_b == [size],
        "input a has shape {shape_a:?}, but input b has {shape_b:?}"
    );
    let output = Output::new(Float32, vec![size], (size, size), shape.to_vec())?;
    Ok(Job {
        inputs: vec![a, b],
        scalars: Vec::new(),
        output,
    })
}

fn check(job: &Job, _: &ProgressBar) -> Verdict {
    let (a, b) = (
        values::<f32>(&job.inputs[0].0),
        values::<f32>(&job.inputs[1].0),
    );
    let mut verdict = Verdict::default();
    for (at, &found) in job.output.row::<f32>(0).iter().enumerate() {
        let c = a[at] + b[at];
        verdict.close(at, found, (((c + 1.0) * (c + 2.0) + c).into(), 0.0));
    }
    verdict
}
