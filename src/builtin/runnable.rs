//! A built-in workload, as the command line runs it.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::ProgressBar;
use simpler::{Args, Callable, Platform, Runtime};
use simpler_artifacts::tensor_file::Array;

use super::{Inputs, Workload};
use crate::cli::Usage;
use crate::runnable::{Checked, Job, Runnable, position};

struct Prepared {
    workload: &'static Workload,
    parameters: String,
    job: super::Job,
}

impl Runnable for &'static Workload {
    fn name(&self) -> &str {
        self.program.name
    }

    fn inputs_cut_by_rows(&self) -> &'static [usize] {
        self.cut_by_rows
    }

    fn callable(&self, platform: Platform, runtime: Runtime) -> Result<Callable> {
        Workload::callable(self, platform, runtime)
    }

    fn check_save(&self, name: &str) -> Result<(), Usage> {
        position(self.name(), ("--save", name), [self.output.name]).map(drop)
    }

    fn job(&self, set: &[(String, String)], input: &[(String, PathBuf)]) -> Result<Box<dyn Job>> {
        let mut inputs = Inputs::new(self, set, input)?;
        Ok(Box::new(Prepared {
            workload: self,
            job: (self.prepare)(&mut inputs)?,
            parameters: inputs.describe(),
        }))
    }
}

impl Job for Prepared {
    fn describe(&self) -> &str {
        &self.parameters
    }

    fn args(&mut self) -> Args<'_> {
        self.job.args()
    }

    fn result(&self, _: &str) -> Result<Array> {
        self.job.result()
    }

    fn check(&self, bar: &ProgressBar) -> Vec<Checked> {
        vec![Checked {
            name: self.workload.output.name.to_owned(),
            shape: self.job.output.shape.clone(),
            verdict: (self.workload.check)(&self.job, bar),
        }]
    }
}
