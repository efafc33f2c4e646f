//! `report`: what held a run back, and the answers to the eight questions of profiling.
//!
//! `findings` runs the other analyses on a capture, `losses` shares its length out among causes, and
//! `comparison` sets the steps or chips of a run side by side. `render::report` puts that in words.

pub(crate) mod bounds;
pub(crate) mod comparison;
pub(crate) mod findings;
pub(crate) mod inputs;
pub(crate) mod kernels;
pub(crate) mod losses;
pub(crate) mod reuse;
#[cfg(test)]
mod tests;

use serde::Serialize;
use simpler_capture::findings::Finding;
use simpler_capture::{FilePath, Provenance};

use crate::model::share::Share;
pub(crate) use crate::passes::blame::Cause;
use crate::passes::blame::SchedulerVerdict;
use crate::{Grounds, TaskCounts};
pub(crate) use bounds::Bound;
pub(crate) use comparison::{Comparison, Part};
pub(crate) use findings::{Device, Findings};
pub(crate) use kernels::Kernel;
use reuse::Reuse;

/// How many losses lead a report.
pub(crate) const LEADING: usize = 3;

/// The summary of a run. `Display` gives one screen, with the caveats and warnings at the top.
///
/// Of several steps or chips it is the summary of the one that failed, or else of the slowest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The folder.
    pub input: FilePath,
    /// The page that was written.
    pub page: FilePath,
    pub(crate) provenance: Provenance,
    /// Each step or chip; none for a single capture.
    #[serde(rename = "chips")]
    pub parts: Vec<Part>,
    /// Which of them is the slowest, and why.
    pub comparison: Option<Comparison>,
    /// What kind of times these are.
    pub caveats: Vec<String>,
    /// What the virtual clock's times rest on.
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub grounds: Grounds,
    /// What the files lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
    /// Why the run failed, if it did.
    pub failure: Option<String>,
    /// The headline: that failure, or else the largest loss.
    pub verdict: String,
    /// Whether the run had every check of the simulator. Of several, whether all had.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sanitized: bool,
    /// What the checks found, in all steps and chips.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The run's length, which is the sum of the losses; `None` if it failed or nothing was timed.
    pub total_ns: Option<u64>,
    /// From the first kernel's start to the last one's end.
    pub makespan_ns: Option<u64>,
    /// `None` with neither a swimlane nor a graph.
    pub task_counts: Option<TaskCounts>,
    /// The compute on the critical path; `None` without a swimlane and a graph, like the next two.
    pub compute_ns: Option<u64>,
    /// The chain that no scheduler can beat.
    pub longest_chain: Option<LongestChain>,
    /// Whether the scheduler held the run back.
    pub scheduler: Option<SchedulerVerdict>,
    /// The kernel whose halving gains most; `None` if none gains, or the run was not replayed.
    pub best_kernel: Option<String>,
    /// Where the time went, the largest first.
    pub losses: Vec<Loss>,
    /// The times by kernel: `best_kernel`, and then by falling time on the critical path.
    pub kernels: Vec<Kernel>,
    /// What bounds each kernel, the longest first. Only the virtual clock says.
    pub bounds: Vec<Bound>,
    /// The times by task label.
    pub labels: Vec<Kernel>,
    /// What edges that carry no data add to the longest chain, if that is noticeable.
    pub(crate) reuse: Option<Reuse>,
    pub(crate) questions: [Answer; 8],
}

/// The sequence of dependent tasks with the most compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LongestChain {
    /// How many tasks it has.
    pub tasks: usize,
    /// Their compute.
    pub ns: u64,
}

/// One cause's part of the run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// The cause.
    pub cause: Cause,
    /// Its name.
    pub title: &'static str,
    #[serde(flatten)]
    pub(crate) size: Share,
    /// What shows it.
    pub evidence: String,
    /// What to try, in the caller's language.
    #[serde(rename = "try")]
    pub advice: String,
}

impl Loss {
    /// Its time.
    pub fn ns(&self) -> u64 {
        self.size.ns
    }
}

/// One of the eight questions.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Answer {
    pub(crate) id: &'static str,
    #[serde(skip)]
    pub(crate) label: &'static str,
    pub(crate) question: &'static str,
    /// `None` if nothing was recorded for it.
    pub(crate) answer: Option<String>,
    /// The settings that were off and would record more, in the caller's language.
    pub(crate) needs: Option<String>,
}
