//! A case's arguments in memory, and what its outputs must become.

use std::path::PathBuf;

use anyhow::Result;
use simpler_abi::POISON;
use simpler_capture::tensor_file::Array;
use simpler_host::Direction;
use simpler_host::timing_only::is_bulk;

use crate::compare::{self, Checked, Verdict};
use crate::meter::Meter;
use crate::observer::Usage;
use crate::{Args, DataType, Element, Tolerance};

/// What the user puts in place of a case's own values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    /// A workload's parameters or a scene's scalars, by name.
    pub(crate) set: Vec<(String, String)>,
    /// Files for input tensors, by name.
    pub(crate) input: Vec<(String, PathBuf)>,
    /// Whether nothing is expected, and the tensors that a timing-only worker leaves out are not made.
    pub(crate) timing_only: bool,
}

/// An array that takes no memory, if a timing-only worker leaves out such a tensor.
pub(super) fn left_out(data_type: DataType, shape: &[usize]) -> Result<Option<Array>> {
    let bytes = (shape.iter()).fold(data_type.size(), |all, it| all.saturating_mul(*it));
    let array = || Array::sparse(data_type, shape.to_vec());
    Ok(is_bulk(data_type, bytes as u64).then(array).transpose()?)
}

/// The place of `name`, which `flag` gave, among the names that `owner` has.
pub(crate) fn position<'a>(
    owner: &str,
    flag: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<usize, Usage> {
    let known = Vec::from_iter(known);
    known.iter().position(|it| *it == name).ok_or_else(|| {
        let names = match known.is_empty() {
            true => "none".to_owned(),
            false => known.join(", "),
        };
        Usage(format!(
            "{owner} has no {name:?} for {flag}; it has {names}"
        ))
    })
}

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) tensors: Vec<Tensor>,
    /// The type and bits of each.
    pub(crate) scalars: Vec<(DataType, u64)>,
    /// The parameters, as `key=value` words.
    pub(crate) parameters: String,
    /// What was converted as its files were read.
    pub(crate) notes: Vec<String>,
    /// Whether the tensors' names are the user's, and so serve as their labels.
    pub(crate) has_labels: bool,
}

#[derive(Debug)]
pub(crate) struct Tensor {
    pub(crate) name: String,
    pub(crate) direction: Direction,
    pub(crate) array: Array,
    /// The shape that the device sees.
    pub(crate) shape: Vec<usize>,
    /// Whether a timing-only worker will leave it out, so that nothing need touch `array`.
    pub(crate) is_left_out: bool,
    pub(super) padding: Option<Padding>,
    /// What each round starts from, if runs both read and write it. With none, that is zeros.
    pub(super) first: Option<Array>,
    pub(super) expected: Option<Expected>,
}

/// The layout of an output whose rows are padded on the device.
#[derive(Debug)]
pub(super) struct Padding {
    /// Elements in a row.
    pub(super) row: usize,
    /// The same with the padding.
    pub(super) pitch: usize,
    /// The shape that the user sees.
    pub(super) shape: Vec<usize>,
}

/// Judges an output by a plain computation on the job's inputs.
pub(super) type Reference = fn(&Job, &Meter) -> Verdict;

#[derive(Debug)]
pub(super) enum Expected {
    Values(Array, Tolerance),
    Computed {
        reference: Reference,
        /// The last output that was judged. Most rounds repeat it, and a reference is slow.
        judged: Option<(Vec<u8>, Verdict)>,
    },
}

impl Tensor {
    /// A tensor with nothing expected of it, and no name yet.
    pub(super) fn new(direction: Direction, array: Array, shape: &[usize]) -> Self {
        Self {
            name: String::new(),
            direction,
            array,
            shape: shape.to_vec(),
            is_left_out: false,
            padding: None,
            first: None,
            expected: None,
        }
    }

    /// Its elements, which must have type `T`.
    pub(super) fn values<T: Element>(&self) -> &[T] {
        (self.array.as_slice()).expect("a workload's arrays have the types of its ports")
    }

    /// Row `index` without its padding. A tensor that has none is one row.
    pub(super) fn row<T: Element>(&self, index: usize) -> &[T] {
        match &self.padding {
            Some(padding) => &self.values()[index * padding.pitch..][..padding.row],
            None => self.values(),
        }
    }

    /// The shape that the user sees.
    pub(super) fn plain_shape(&self) -> &[usize] {
        self.padding.as_ref().map_or(&self.shape, |it| &it.shape)
    }

    /// A copy without the padding.
    pub(crate) fn to_array(&self) -> Result<Array> {
        let size = self.array.data_type().size();
        let mut copy = Array::zeros(self.array.data_type(), self.plain_shape().to_vec())?;
        match &self.padding {
            None => copy.bytes_mut().copy_from_slice(self.array.bytes()),
            Some(Padding { row: 0, .. }) => {}
            Some(Padding { row, pitch, .. }) => {
                let rows = copy.bytes_mut().chunks_mut(row * size);
                for (to, from) in rows.zip(self.array.bytes().chunks(pitch * size)) {
                    to.copy_from_slice(&from[..to.len()]);
                }
            }
        }
        Ok(copy)
    }

    /// Takes out any earlier result. An output is poisoned, so that a run which writes nothing is wrong.
    pub(crate) fn reset(&mut self) {
        let bytes = self.array.bytes_mut();
        match (self.direction, &self.first) {
            _ if self.is_left_out => {}
            (Direction::In, _) => {}
            (Direction::InOut, Some(first)) => bytes.copy_from_slice(first.bytes()),
            (Direction::InOut, None) => bytes.fill(0),
            (Direction::Out, _) => {
                let pattern = POISON.repeat(2048);
                for piece in bytes.chunks_mut(pattern.len()) {
                    piece.copy_from_slice(&pattern[..piece.len()]);
                }
            }
        }
    }
}

impl Job {
    /// The arguments of one more run, which starts as the first did.
    pub(crate) fn args(&mut self) -> Args<'_> {
        let mut args = Args::new();
        for &(data_type, bits) in &self.scalars {
            args = args.scalar_bits(data_type, bits);
        }
        for tensor in &mut self.tensors {
            tensor.reset();
            let data_type = tensor.array.data_type();
            let bytes = tensor.array.bytes_mut();
            args = match tensor.direction {
                Direction::In => args.input_bytes(data_type, bytes, &tensor.shape),
                Direction::Out => args.output_bytes(data_type, bytes, &tensor.shape),
                Direction::InOut => args.inout_bytes(data_type, bytes, &tensor.shape),
            };
            if self.has_labels {
                args = args.label(&tensor.name);
            }
        }
        args
    }

    /// Compares each output of which something is expected.
    pub(crate) fn check(&mut self, meter: &Meter) -> Vec<Checked> {
        let count = self.tensors.len();
        let check = |index: usize| {
            let verdict = self.judge(index, meter)?;
            Some(Checked {
                name: self.tensors[index].name.clone(),
                shape: self.tensors[index].plain_shape().to_vec(),
                verdict,
            })
        };
        (0..count).filter_map(check).collect()
    }

    fn judge(&mut self, index: usize, meter: &Meter) -> Option<Verdict> {
        let tensor = &self.tensors[index];
        let found = tensor.array.bytes();
        match *tensor.expected.as_ref()? {
            Expected::Values(ref values, tolerance) => {
                let data_type = values.data_type();
                let verdict = compare::judge(data_type, found, values.bytes(), tolerance, meter);
                Some(verdict).filter(|it| it.values > 0)
            }
            Expected::Computed {
                judged: Some((ref output, ref verdict)),
                ..
            } if output == found => Some(verdict.clone()),
            Expected::Computed { reference, .. } => {
                let verdict = reference(self, meter);
                let judged = Some((found.to_vec(), verdict.clone()));
                self.tensors[index].expected = Some(Expected::Computed { reference, judged });
                Some(verdict)
            }
        }
    }
}
