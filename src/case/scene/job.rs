//! Loads a scene's arguments.

use anyhow::{Context, Result, ensure};
use simpler_analysis::dump_viewer::Number;

use super::{Contents, Direction, Scalar, Scene, Tensor, bits};
use crate::case::job::{self, Expected, Job, Overrides, position};
use crate::observer::Usage;

impl Scene {
    pub(in crate::case) fn job(&self, overrides: &Overrides) -> Result<Job> {
        let mut scalars = self.scalars.clone();
        for (name, text) in &overrides.set {
            let names = self.scalars.iter().map(|it| &*it.name);
            let scalar = &mut scalars[position(&self.full_name, "--set", name, names)?];
            let data_type = scalar.data_type;
            let problem = || Usage(format!("{name} is {text:?}, which is no {data_type}"));
            scalar.bits = bits(data_type, text.trim()).ok_or_else(problem)?;
        }
        let mut tensors = self.tensors.clone();
        for (at, (name, path)) in overrides.input.iter().enumerate() {
            let is_new = overrides.input[..at].iter().all(|it| it.0 != *name);
            ensure!(is_new, Usage(format!("--input names {name} twice")));
            let tensor = &mut tensors[self.tensor("--input", name)?];
            tensor.contents = Some(Contents::File(path.clone()));
            if tensor.direction == Direction::Out {
                tensor.direction = Direction::InOut;
            }
        }
        let mut notes = Vec::new();
        let load = |tensor: &Tensor| {
            let context = || format!("{}: tensor {}", tensor.place, tensor.name);
            tensor
                .load(overrides.timing_only, &mut notes)
                .with_context(context)
        };
        let word = |it: &Scalar| format!("{}={}", it.name, Number::of(it.data_type, it.bits));
        Ok(Job {
            tensors: tensors.iter().map(load).collect::<Result<_>>()?,
            scalars: scalars.iter().map(|it| (it.data_type, it.bits)).collect(),
            parameters: Vec::from_iter(scalars.iter().map(word)).join(" "),
            notes,
            has_labels: true,
        })
    }
}

impl Tensor {
    fn load(&self, timing_only: bool, notes: &mut Vec<String>) -> Result<job::Tensor> {
        if let Some(shape) = self.shape.as_ref().filter(|_| timing_only)
            && let Some(array) = job::left_out(self.data_type, shape)?
        {
            let mut tensor = job::Tensor::new(self.direction, array, shape);
            tensor.name.clone_from(&self.name);
            return Ok(tensor);
        }
        let mut shape = self.shape.clone();
        let mut load = |contents: &Contents| {
            let array = contents.load(&self.name, self.data_type, shape.as_deref(), notes)?;
            shape = Some(array.shape().to_vec());
            anyhow::Ok(array)
        };
        let contents = self.contents.as_ref().unwrap_or(&Contents::Constant(0));
        // Whichever has a shape goes first, and gives it to the other.
        let shaped = contents.has_shape().then(|| load(contents)).transpose()?;
        let is_needed = !timing_only || shaped.is_none() && self.shape.is_none();
        let expected = self.expected.as_ref().filter(|_| is_needed);
        let expected = expected.map(&mut load).transpose()?;
        let array = shaped.map_or_else(|| load(contents), Ok)?;
        let mut tensor = job::Tensor::new(self.direction, array, &shape.unwrap_or_default());
        tensor.name.clone_from(&self.name);
        tensor.expected = expected.map(|values| Expected::Values(values, self.tolerance));
        if self.direction == Direction::InOut {
            tensor.first = Some(tensor.to_array()?);
        }
        Ok(tensor)
    }
}
