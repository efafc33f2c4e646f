//! Settles a workload's sizes from `--set` and from the files given, and supplies its inputs.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use simpler_capture::tensor_file::{self, Array};
use simpler_host::Direction;

use super::{Port, Workload};
use crate::case::job::{Overrides, Tensor, left_out, position};
use crate::observer::Usage;
use crate::{DataType, bf16};

/// A settled size, and what settled it.
#[derive(Debug)]
struct Value {
    text: String,
    origin: String,
}

#[derive(Debug)]
pub(super) struct Inputs {
    workload: &'static Workload,
    values: HashMap<&'static str, Value>,
    files: HashMap<&'static str, Array>,
    timing_only: bool,
    /// What was converted as those were read.
    pub(super) notes: Vec<String>,
}

/// Finds `name` among a workload's keys or ports, for `flag`.
fn find<T>(
    workload: &Workload,
    flag: &str,
    name: &str,
    known: &'static [T],
    name_of: impl Fn(&T) -> &'static str,
) -> Result<&'static T, Usage> {
    let names = known.iter().map(name_of);
    Ok(&known[position(workload.program.name, flag, name, names)?])
}

impl Inputs {
    /// Takes the `--set` values, and reads the `--input` files.
    pub(super) fn new(workload: &'static Workload, overrides: &Overrides) -> Result<Self> {
        let files = &overrides.input;
        let mut inputs = Self {
            workload,
            values: HashMap::new(),
            files: HashMap::new(),
            timing_only: overrides.timing_only,
            notes: Vec::new(),
        };
        for (key, text) in &overrides.set {
            let key = find(workload, "--set", key, workload.parameters, |it| it.key)?.key;
            let value = Value {
                text: text.trim().to_owned(),
                origin: "--set".to_owned(),
            };
            inputs.values.insert(key, value);
        }
        let ports = files
            .iter()
            .map(|(name, _)| find(workload, "--input", name, workload.inputs, |it| it.name));
        for (port, (name, path)) in ports.collect::<Result<Vec<_>, _>>()?.into_iter().zip(files) {
            ensure!(
                !inputs.files.contains_key(port.name),
                Usage(format!("--input names {name} twice"))
            );
            let loaded = tensor_file::read(path, name, port.data_type)?;
            inputs.notes.extend(loaded.notes);
            inputs.bind(
                port,
                loaded.array.shape(),
                &format!("input {name} ({})", path.display()),
            )?;
            inputs.files.insert(port.name, loaded.array);
        }
        Ok(inputs)
    }

    fn bind(&mut self, port: &Port, shape: &[usize], origin: &str) -> Result<()> {
        let flat = [shape.iter().product()];
        let sizes = if port.dims.len() == 1 { &flat } else { shape };
        let dims = port.dims.join(", ");
        ensure!(
            sizes.len() == port.dims.len(),
            "{origin} has shape {shape:?}, but must be [{dims}]"
        );
        let origin = format!("{origin}, of shape {shape:?},");
        port.dims
            .iter()
            .zip(sizes)
            .try_for_each(|(key, &size)| self.fix(key, size, &origin))
    }

    /// Sets `key` to what `origin` implies, unless it has another value already.
    pub(super) fn fix(&mut self, key: &'static str, size: usize, origin: &str) -> Result<()> {
        match (self.given(key)?, self.values.get(key)) {
            (Some(known), Some(by)) if known != size => {
                bail!(
                    "{origin} makes {key} = {size}, but {} makes {key} = {known}",
                    by.origin
                )
            }
            (Some(_), _) => {}
            (None, _) => drop(self.values.insert(
                key,
                Value {
                    text: size.to_string(),
                    origin: origin.to_owned(),
                },
            )),
        }
        Ok(())
    }

    /// The size `key`, if `--set` or a file has settled it.
    pub(super) fn given(&self, key: &str) -> Result<Option<usize>, Usage> {
        let Some(Value { text, .. }) = self.values.get(key) else {
            return Ok(None);
        };
        let size = text
            .replace('_', "")
            .parse::<u32>()
            .map(|size| Some(size as usize));
        size.map_err(|_| {
            Usage(format!(
                "{key} is {text:?}, but must be a whole number from 0 to {}",
                u32::MAX
            ))
        })
    }

    /// Settles the size `key`, as `fallback` if nothing else has.
    pub(super) fn size_or(&mut self, key: &'static str, fallback: usize) -> Result<usize> {
        let size = self.given(key)?.unwrap_or(fallback);
        self.fix(key, size, "the default")?;
        Ok(size)
    }

    /// Settles the value of `key`, as its listed default if nothing else has.
    pub(super) fn text(&mut self, key: &'static str) -> &str {
        let parameter = self
            .workload
            .parameters
            .iter()
            .find(|parameter| parameter.key == key);
        let text = parameter
            .map_or("", |parameter| parameter.default)
            .to_owned();
        &self
            .values
            .entry(key)
            .or_insert(Value {
                text,
                origin: "the default".to_owned(),
            })
            .text
    }

    /// [`text`](Self::text), as a size.
    pub(super) fn size(&mut self, key: &'static str) -> Result<usize> {
        self.text(key);
        self.size_or(key, 0)
    }

    /// [`size`](Self::size), which must not be 0.
    pub(super) fn positive(&mut self, key: &'static str) -> Result<usize> {
        let size = self.size(key)?;
        ensure!(
            size > 0,
            Usage(format!("{key} is 0, but must be at least 1"))
        );
        Ok(size)
    }

    /// The file given for input `name`.
    pub(super) fn file(&mut self, name: &str) -> Option<Array> {
        self.files.remove(name)
    }

    /// Input `index` with its `shape`: its file, or seeded values from -0.5 to 0.5.
    pub(super) fn floats(&mut self, index: usize, shape: &[usize]) -> Result<Tensor> {
        let port = &self.workload.inputs[index];
        if let Some(array) = self.file(port.name) {
            return Ok(Tensor::new(Direction::In, array, shape));
        }
        if self.timing_only
            && let Some(array) = left_out(port.data_type, shape)?
        {
            return Ok(Tensor::new(Direction::In, array, shape));
        }
        let mut array = Array::zeros(port.data_type, shape.to_vec())?;
        let mut random = fastrand::Rng::with_seed(index as u64);
        let mut next = move || f32::from(random.i16(..)) / 65536.0;
        match port.data_type {
            DataType::Bfloat16 => array
                .as_mut_slice()
                .unwrap_or_default()
                .fill_with(|| bf16::from_f32(next())),
            _ => array.as_mut_slice().unwrap_or_default().fill_with(next),
        }
        Ok(Tensor::new(Direction::In, array, shape))
    }

    /// The settled parameters, as `key=value` words.
    pub(super) fn describe(&self) -> String {
        let parameters = self.workload.parameters.iter();
        let words = parameters
            .filter_map(|it| Some(format!("{}={}", it.key, self.values.get(it.key)?.text)));
        words.collect::<Vec<_>>().join(" ")
    }
}
