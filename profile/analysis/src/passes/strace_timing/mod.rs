//! Where runs spent their time, from the `[STRACE]` spans in a log.
//!
//! A span that a run lacks is absent from every figure; it never counts as zero.

mod callables;
mod overlap;
mod rounds;

use serde::Serialize;

use crate::TraceCounts;
use crate::model::runs::Runs;

pub use callables::{Callable, Durations, SpanRow};
pub use overlap::Overlap;
pub(crate) use rounds::TRIMMED;
pub use rounds::{Averages, Columns, Round, RoundsTable};

/// What a report's text shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// The mean, least and greatest length of each span, for each callable.
    #[default]
    Callables,
    /// The median of each span, in the order they run.
    Tree,
    /// Each run of the most frequent callable.
    Rounds,
    /// Whether each run was prepared while the one before it was on the device.
    Overlap {
        /// Whether the preparation must also end within that time.
        hidden: bool,
    },
}

/// The figures of a log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The files that were read.
    pub inputs: Vec<String>,
    /// The most often invoked first.
    pub callables: Vec<Callable>,
    /// Spans of hosts and third parties, which only the swimlane shows.
    pub other_spans: usize,
    /// Each run of the most frequent callable.
    pub rounds_table: RoundsTable,
    /// Present with [`View::Overlap`].
    pub overlap: Option<Overlap>,
    /// The trace by invocation, if one was written.
    pub trace: Option<WrittenTrace>,
    /// The swimlane, if one was written.
    pub swimlane: Option<WrittenTrace>,
    /// What was left out. They quote paths: show them as [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) view: View,
}

/// A trace that was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WrittenTrace {
    /// Where.
    pub path: String,
    /// What it draws.
    #[serde(flatten)]
    pub counts: TraceCounts,
    /// How many spans on a device's clock it lists and does not draw.
    pub unaligned_device_spans: usize,
}

impl Report {
    pub(crate) fn new(runs: &Runs, view: View) -> Self {
        let files = runs.files.iter();
        Self {
            inputs: files.map(|file| file.display().to_string()).collect(),
            callables: Callable::all(runs),
            other_spans: runs.host_level_spans,
            rounds_table: RoundsTable::new(runs),
            overlap: None,
            trace: None,
            swimlane: None,
            warnings: runs
                .warnings
                .iter()
                .cloned()
                .chain(runs.cpu_time_warning())
                .collect(),
            view,
        }
    }
}
