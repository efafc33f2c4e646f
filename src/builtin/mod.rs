//! The host's side of the built-in workloads: their sizes, inputs and reference results.

mod check;
mod code;
mod inputs;
mod matmul;
mod mixed;
mod paged_attention;
mod runnable;
mod synthetic;
mod vector;

use anyhow::Result;
use indicatif::ProgressBar;
use simpler::{Args, DataType};
use simpler_capture::tensor_file::Array;
use simpler_workloads::{LINE_FLOATS, Program};

pub(crate) use check::Verdict;
pub(crate) use inputs::Inputs;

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
    /// Settles the sizes, and makes the inputs that were not given.
    pub(crate) prepare: fn(&mut Inputs) -> Result<Job>,
    /// Compares a finished job's result with a plain computation.
    pub(crate) check: fn(&Job, &ProgressBar) -> Verdict,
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

/// A workload's arguments. The output is the last tensor.
#[derive(Debug)]
pub(crate) struct Job {
    /// Each input, with the shape that the device sees.
    inputs: Vec<(Array, Vec<usize>)>,
    scalars: Vec<u64>,
    output: Output,
}

/// An output whose rows are padded on the device.
#[derive(Debug)]
struct Output {
    padded: Array,
    /// The shape that the device sees.
    device_shape: Vec<usize>,
    /// Elements in a row, without and with its padding.
    row: (usize, usize),
    /// The shape that the user sees.
    shape: Vec<usize>,
    /// Whether the kernels read it, and expect zeros.
    starts_at_zero: bool,
}

impl Output {
    /// `rows` rows of `row` floats, each starting on a cache line.
    fn rows([rows, row]: [usize; 2], shape: Vec<usize>) -> Result<Self> {
        let pitch = row.next_multiple_of(LINE_FLOATS);
        Self::new(DataType::Float32, vec![rows, pitch], (row, pitch), shape)
    }

    fn new(
        data_type: DataType,
        device_shape: Vec<usize>,
        row: (usize, usize),
        shape: Vec<usize>,
    ) -> Result<Self> {
        let padded = Array::zeros(data_type, device_shape.clone())?;
        Ok(Self {
            padded,
            device_shape,
            row,
            shape,
            starts_at_zero: false,
        })
    }

    /// Row `index` without its padding.
    fn row<T: simpler::Element>(&self, index: usize) -> &[T] {
        &values(&self.padded)[index * self.row.1..][..self.row.0]
    }
}

/// The elements of an array that was made or loaded with type `T`.
fn values<T: simpler::Element>(array: &Array) -> &[T] {
    array
        .as_slice()
        .expect("a workload's arrays have the types of its ports")
}

impl Job {
    /// The arguments of one more run.
    pub(crate) fn args(&mut self) -> Args<'_> {
        let args = self
            .scalars
            .iter()
            .fold(Args::new(), |args, &scalar| args.scalar(scalar));
        let args = self.inputs.iter().fold(args, |args, (array, shape)| {
            args.input_bytes(array.data_type(), array.bytes(), shape)
        });
        let Output {
            padded,
            device_shape,
            starts_at_zero,
            ..
        } = &mut self.output;
        if !*starts_at_zero {
            crate::runnable::poison(padded.bytes_mut());
            return args.output_bytes(padded.data_type(), padded.bytes_mut(), device_shape);
        }
        padded.bytes_mut().fill(0);
        args.inout_bytes(padded.data_type(), padded.bytes_mut(), device_shape)
    }

    /// The output, without its padding.
    pub(crate) fn result(&self) -> Result<Array> {
        let Output {
            padded, row, shape, ..
        } = &self.output;
        let (mut result, size) = (
            Array::zeros(padded.data_type(), shape.clone())?,
            padded.data_type().size(),
        );
        if row.0 > 0 {
            let rows = result.bytes_mut().chunks_mut(row.0 * size);
            for (to, from) in rows.zip(padded.bytes().chunks(row.1 * size)) {
                to.copy_from_slice(&from[..to.len()]);
            }
        }
        Ok(result)
    }
}
