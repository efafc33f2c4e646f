//! The host's side of the built-in workloads: their sizes, inputs and reference results.

mod check;
mod code;
mod inputs;
mod matmul;
mod mixed;
mod paged_attention;
mod synthetic;
mod vector;

use anyhow::Result;
use simpler_capture::tensor_file::Array;
use simpler_host::Direction;
use simpler_workloads::{LINE_FLOATS, Program};

#[cfg(feature = "onboard")]
pub(super) use code::images;

use super::job::{Expected, Job, Overrides, Padding, Reference, Tensor};
use crate::DataType;
use inputs::Inputs;

pub(crate) const ALL: [&Workload; 5] = [
    &vector::WORKLOAD,
    &matmul::WORKLOAD,
    &paged_attention::WORKLOAD,
    &synthetic::WORKLOAD,
    &mixed::WORKLOAD,
];
/// What `simpler` runs when given no command.
pub(crate) const DEMO: &Workload = &paged_attention::WORKLOAD;
/// The same on an NPU.
pub(crate) const NPU_DEMO: &Workload = &matmul::WORKLOAD;
/// What shows the quickest that a platform works.
pub(crate) const SMALLEST: &Workload = &vector::WORKLOAD;
/// What can have any number of tasks, of any length.
#[cfg(feature = "onboard")]
pub(crate) const SYNTHETIC: &Workload = &synthetic::WORKLOAD;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) program: Program,
    /// Whether `device/workloads/cce` has its kernels.
    pub(crate) has_npu_kernels: bool,
    pub(crate) about: &'static str,
    pub(crate) parameters: &'static [Parameter],
    pub(crate) inputs: &'static [Port],
    pub(crate) output: Port,
    /// The inputs of which a row gives the same row of the output, whatever the others hold.
    pub(crate) cut_by_rows: &'static [usize],
    /// Settles the sizes, and makes the inputs that were not given. The output is the last tensor.
    prepare: fn(&mut Inputs) -> Result<Job>,
    check: Reference,
}

impl Workload {
    pub(crate) fn job(&'static self, overrides: &Overrides) -> Result<Job> {
        let mut inputs = Inputs::new(self, overrides)?;
        let mut job = (self.prepare)(&mut inputs)?;
        let ports = self.inputs.iter().chain([&self.output]);
        for (tensor, port) in job.tensors.iter_mut().zip(ports) {
            tensor.name = port.name.to_owned();
        }
        job.tensors[self.inputs.len()].expected = Some(Expected::Computed {
            reference: self.check,
            judged: None,
        });
        job.parameters = inputs.describe();
        job.notes = inputs.notes;
        Ok(job)
    }
}

/// A key of `--set`.
#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) key: &'static str,
    /// Its value, or a few words where that depends on other keys.
    pub(crate) default: &'static str,
    pub(crate) about: &'static str,
}

const fn parameter(key: &'static str, default: &'static str, about: &'static str) -> Parameter {
    Parameter {
        key,
        default,
        about,
    }
}

/// An input or an output.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) name: &'static str,
    pub(crate) data_type: DataType,
    /// The size that each dimension has. A port with one dimension takes a file of any shape.
    pub(crate) dims: &'static [&'static str],
}

const fn port(name: &'static str, data_type: DataType, dims: &'static [&'static str]) -> Port {
    Port {
        name,
        data_type,
        dims,
    }
}

/// A job with `UINT64` scalars.
fn job(tensors: Vec<Tensor>, scalars: &[usize]) -> Job {
    let scalars = scalars.iter().map(|&it| (DataType::Uint64, it as u64));
    Job {
        tensors,
        scalars: scalars.collect(),
        ..Job::default()
    }
}

/// An output of floats, which the device sees with `device_shape`.
fn floats(device_shape: &[usize], padding: Padding) -> Result<Tensor> {
    let array = Array::zeros(DataType::Float32, device_shape.to_vec())?;
    Ok(Tensor {
        padding: Some(padding),
        ..Tensor::new(Direction::Out, array, device_shape)
    })
}

/// An output of `rows` rows of `row` floats, each starting on a cache line.
fn float_rows(rows: usize, row: usize, shape: Vec<usize>) -> Result<Tensor> {
    let pitch = row.next_multiple_of(LINE_FLOATS);
    floats(&[rows, pitch], Padding { row, pitch, shape })
}

/// An output of `count` words that start at zero, each on a cache line of its own.
fn cells(count: usize) -> Result<Tensor> {
    let pitch = simpler_workloads::synthetic::CELL;
    let array = Array::zeros(DataType::Uint64, vec![count * pitch])?;
    Ok(Tensor {
        padding: Some(Padding {
            row: 1,
            pitch,
            shape: vec![count],
        }),
        ..Tensor::new(Direction::InOut, array, &[count * pitch])
    })
}
