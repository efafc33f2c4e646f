//! A capture's largest files, in the memory of the process that has just written them.

use crate::CaptureDir;
use crate::deps::Deps;
use crate::swimlane::Swimlane;

/// What reading a capture's files would give. With it, a run's trace and report parse neither.
#[derive(Debug, Default)]
pub struct Records {
    /// The `inv` of the run, which this process made.
    pub inv: u64,
    /// Its swimlane, if that was kept.
    pub swimlane: Option<Swimlane>,
    /// Its graph, if that was kept.
    pub deps: Option<Deps>,
}

impl Records {
    /// Whether `dir` still holds the run that these are of.
    pub fn are_of(&self, dir: &CaptureDir) -> bool {
        let run = dir.manifest().and_then(|it| it.pid.zip(it.inv));
        run == Some((std::process::id(), self.inv))
    }
}
