//! A built-in workload, as the command line runs it.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::ProgressBar;
use simpler::{Args, Callable, Platform, Runtime};
use simpler_capture::tensor_file::Array;

use super::{Inputs, Verdict, Workload};
use crate::cli::Usage;
use crate::runnable::{Checked, Job, Runnable, position};

struct Prepared {
    workload: &'static Workload,
    parameters: String,
    job: super::Job,
    /// The last output that was judged. Most rounds repeat it, and a reference is slow to compute.
    judged: Option<(Vec<u8>, Verdict)>,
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
            judged: None,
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

    fn check(&mut self, bar: &ProgressBar) -> Vec<Checked> {
        let output = self.job.output.padded.bytes();
        self.judged.take_if(|(judged, _)| judged != output);
        let judge = || (output.to_vec(), (self.workload.check)(&self.job, bar));
        let (_, verdict) = self.judged.get_or_insert_with(judge);
        vec![Checked {
            name: self.workload.output.name.to_owned(),
            shape: self.job.output.shape.clone(),
            verdict: verdict.clone(),
        }]
    }
}
