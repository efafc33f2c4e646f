//! Inputs and reference of `vector`.

use anyhow::{Result, ensure};

use super::{Inputs, Padding, Workload, floats, job, parameter, port};
use crate::DataType::Float32;
use crate::case::Job;
use crate::compare::Verdict;
use crate::meter::Meter;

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
    let [a, b] = [inputs.floats(0, &[size])?, inputs.floats(1, &[size])?];
    let [shape_a, shape_b] = [a.array.shape(), b.array.shape()];
    let shape = if shape_a == [size] { shape_b } else { shape_a };
    ensure!(
        shape_b == shape || shape_b == [size],
        "input a has shape {shape_a:?}, but input b has {shape_b:?}"
    );
    let padding = Padding {
        row: size,
        pitch: size,
        shape: shape.to_vec(),
    };
    Ok(job(vec![a, b, floats(&[size], padding)?], &[]))
}

fn check(job: &Job, _: &Meter) -> Verdict {
    let [a, b, f] = [0, 1, 2].map(|index| job.tensors[index].values::<f32>());
    let mut verdict = Verdict::default();
    for (at, &found) in f.iter().enumerate() {
        let c = a[at] + b[at];
        verdict.close(at, found, ((c + 1.0) * (c + 2.0) + c).into(), 0.0);
    }
    verdict
}
