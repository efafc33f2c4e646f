//! A case's arguments in memory.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use simpler::Args;
use simpler_analysis::dump_viewer::Number;
use simpler_capture::tensor_file::Array;

use super::{Case, Contents, Direction, Scalar, Tensor, bits};
use crate::cli::{Usage, tell};
use crate::compare;
use crate::runnable::{Checked, Job, poison, position};

pub(super) struct Arguments {
    tensors: Vec<Loaded>,
    scalars: Vec<Scalar>,
    parameters: String,
}

struct Loaded {
    tensor: Tensor,
    array: Array,
    /// What each round starts from, if the run both reads and writes it.
    first: Option<Array>,
    expected: Option<Array>,
}

impl Arguments {
    pub(super) fn new(
        case: &Case,
        set: &[(String, String)],
        input: &[(String, PathBuf)],
    ) -> Result<Self> {
        let (mut tensors, mut scalars) = (case.tensors.clone(), case.scalars.clone());
        for (name, text) in set {
            let names = case.scalars.iter().map(|it| &*it.name);
            let scalar = &mut scalars[position(&case.full_name, ("--set", name), names)?];
            let problem = || {
                Usage(format!(
                    "{name} is {text:?}, which is no {}",
                    scalar.data_type
                ))
            };
            scalar.bits = bits(scalar.data_type, text.trim()).ok_or_else(problem)?;
        }
        for (at, (name, path)) in input.iter().enumerate() {
            let is_new = input[..at].iter().all(|(earlier, _)| earlier != name);
            ensure!(is_new, Usage(format!("--input names {name} twice")));
            let tensor = &mut tensors[case.tensor("--input", name)?];
            tensor.contents = Some(Contents::File(path.clone()));
            if tensor.direction == Direction::Out {
                tensor.direction = Direction::InOut;
            }
        }
        let load = |tensor: Tensor| {
            let context = format!("{}: tensor {}", tensor.place, tensor.name);
            Loaded::new(tensor).context(context)
        };
        let word = |it: &Scalar| format!("{}={}", it.name, Number::of(it.data_type, it.bits));
        Ok(Self {
            tensors: tensors.into_iter().map(load).collect::<Result<_>>()?,
            parameters: scalars.iter().map(word).collect::<Vec<_>>().join(" "),
            scalars,
        })
    }
}

impl Loaded {
    fn new(tensor: Tensor) -> Result<Self> {
        let mut shape = tensor.shape.clone();
        let mut load = |contents: &Contents| {
            let array = contents.load(&tensor.name, tensor.data_type, shape.as_deref())?;
            shape = Some(array.shape().to_vec());
            anyhow::Ok(array)
        };
        let contents = tensor.contents.as_ref().unwrap_or(&Contents::Constant(0));
        // Whichever has a shape goes first, and gives it to the other.
        let (array, expected) = if contents.has_shape() {
            (
                load(contents)?,
                tensor.expected.as_ref().map(load).transpose()?,
            )
        } else {
            let expected = tensor.expected.as_ref().map(&mut load).transpose()?;
            (load(contents)?, expected)
        };
        let first = (tensor.direction == Direction::InOut).then(|| copy(&array));
        Ok(Self {
            first: first.transpose()?,
            tensor,
            array,
            expected,
        })
    }
}

fn copy(array: &Array) -> Result<Array> {
    let mut copy = Array::zeros(array.data_type(), array.shape().to_vec())?;
    copy.bytes_mut().copy_from_slice(array.bytes());
    Ok(copy)
}

impl Job for Arguments {
    fn describe(&self) -> &str {
        &self.parameters
    }

    fn args(&mut self) -> Args<'_> {
        let scalars = self.scalars.iter();
        let args = scalars.fold(Args::new(), |args, it| {
            args.scalar_bits(it.data_type, it.bits)
        });
        self.tensors.iter_mut().fold(args, |args, it| {
            let (data_type, shape) = (it.array.data_type(), it.array.shape().to_vec());
            let bytes = it.array.bytes_mut();
            if let Some(first) = &it.first {
                bytes.copy_from_slice(first.bytes());
            }
            match it.tensor.direction {
                Direction::In => args.input_bytes(data_type, bytes, &shape),
                Direction::Out => {
                    poison(bytes);
                    args.output_bytes(data_type, bytes, &shape)
                }
                Direction::InOut => args.inout_bytes(data_type, bytes, &shape),
            }
        })
    }

    fn result(&self, name: &str) -> Result<Array> {
        let found = self.tensors.iter().find(|it| it.tensor.name == name);
        let found = found.with_context(|| format!("there is no tensor {name}"))?;
        if found.tensor.direction == Direction::In {
            tell(
                "note",
                format_args!("{name} is an input, so it is saved as it was before the run"),
            );
        }
        copy(&found.array)
    }

    fn check(&mut self, bar: &ProgressBar) -> Vec<Checked> {
        let check = |it: &Loaded| {
            let both = [it.array.bytes(), it.expected.as_ref()?.bytes()];
            bar.reset();
            Some(Checked {
                name: it.tensor.name.clone(),
                shape: it.array.shape().to_vec(),
                verdict: compare::judge(it.tensor.data_type, both, it.tensor.tolerance, bar),
            })
        };
        let checked = self.tensors.iter().filter_map(check);
        checked.filter(|it| it.verdict.values > 0).collect()
    }
}
