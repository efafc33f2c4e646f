//! What `swimlane-converter` says of the captures that it drew.

mod statistics;

use serde::Serialize;
use simpler_capture::swimlane::{LostRecords, Producer};
use simpler_capture::{FilePath, Provenance};

use crate::model::grounds::Grounds;
use crate::model::sim_clock::SimCaveat;
use crate::trace::converter::Alignment;
use crate::{Language, TraceCounts};

pub use statistics::{FunctionRow, Statistics, Timings};

/// The report on one capture, or on several. `Display` gives its text, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Conversion {
    /// The input was one capture.
    One(Box<Report>),
    /// It was the folder of several chips or steps.
    Merged(Box<Merged>),
}

impl Conversion {
    /// The trace that was written.
    pub fn trace(&self) -> &FilePath {
        match self {
            Self::One(report) => &report.trace,
            Self::Merged(merged) => &merged.trace,
        }
    }

    /// The files that were read.
    pub fn inputs(&self) -> &[FilePath] {
        match self {
            Self::One(report) => &report.inputs,
            Self::Merged(merged) => &merged.inputs,
        }
    }

    /// How much the trace holds.
    pub fn counts(&self) -> &TraceCounts {
        match self {
            Self::One(report) => &report.counts,
            Self::Merged(merged) => &merged.counts,
        }
    }

    /// What the trace and the figures lack.
    pub fn warnings(&self) -> &[String] {
        match self {
            Self::One(report) => &report.warnings,
            Self::Merged(merged) => &merged.warnings,
        }
    }
}

/// What a conversion found. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The files that were read; the swimlane is the first.
    pub inputs: Vec<FilePath>,
    /// The trace that was written.
    pub trace: FilePath,
    /// How much it holds.
    pub counts: TraceCounts,
    /// What produced the capture, as far as it says.
    pub provenance: Provenance,
    /// The swimlane level, from 1 to 4.
    pub level: u8,
    /// Who scheduled the run; `None` if the capture does not say, as it need not at level 1.
    pub producer: Option<Producer>,
    /// How the host's records lie against the device's; `None` if there are none.
    pub alignment: Option<Alignment>,
    /// Why a simulated timeline is not a chip's, if it needs saying.
    pub sim_caveat: Option<SimCaveat>,
    /// What the virtual clock's times rest on.
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub grounds: Grounds,
    #[serde(skip)]
    pub(crate) language: Language,
    /// Records that were lost; `None` if the capture does not say.
    pub lost_records: Option<LostRecords>,
    /// The times by function.
    pub statistics: Statistics,
    /// What the trace and the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// What a merge of several chips or steps found. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The folder of the run.
    #[serde(skip)]
    pub folder: FilePath,
    /// The files that were read.
    pub inputs: Vec<FilePath>,
    /// The trace that was written.
    pub trace: FilePath,
    /// How much it holds.
    pub counts: TraceCounts,
    /// What produced the first capture, as far as it says.
    pub provenance: Provenance,
    /// Why a simulated timeline is not a chip's, if it needs saying.
    pub sim_caveat: Option<SimCaveat>,
    /// What the virtual clock's times rest on.
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub grounds: Grounds,
    #[serde(skip)]
    pub(crate) language: Language,
    /// How many chips have a capture.
    pub rank_count: usize,
    /// The hosts other than the root.
    pub nodes: Vec<NodeRow>,
    /// By node, rank and step.
    pub captures: Vec<CaptureRow>,
    /// How far any device's record may be off against the root's clock; `None` if none is drawn.
    pub max_uncertainty_ns: Option<u64>,
    /// How far those of two chips may be off against each other; `None` below two chips.
    pub cross_rank_uncertainty_ns: Option<u64>,
    /// Why the runs are drawn one after another and without the host, if they are.
    pub in_sequence_reason: Option<String>,
    /// What the trace lacks. They may quote a file: show them as [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// A host of a run at level 4.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeRow {
    /// Its number.
    pub node: u16,
    /// Its name, if it has a clock file.
    pub host: Option<String>,
    /// How far its clock may be off against the root's; `None` if that was not measured.
    pub uncertainty_ns: Option<u64>,
}

/// One run of one chip.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaptureRow {
    /// Such as `rank0/d0` or `step5`.
    pub folder: String,
    /// Its host, at level 4.
    pub node: Option<u16>,
    /// Its chip.
    pub rank: u16,
    /// Its step, or which of its chip's captures it is.
    pub step: u64,
    /// Whether it is a step of a run on one chip.
    #[serde(skip)]
    pub(crate) is_step: bool,
    /// The `pid` of its run in the log, if that was found.
    pub pid: Option<u32>,
    /// The `inv` of that run.
    pub inv: Option<u64>,
    /// How many tasks ran on a core.
    pub tasks: usize,
    /// How many times a core ran one. A MIX or SPMD task counts several times.
    pub executions: usize,
    /// From the first dispatch to the last finish, by the device's clock.
    pub test_time_ns: Option<u64>,
    /// How far it may be off against the root's clock; `None` if it has no place on it.
    pub uncertainty_ns: Option<u64>,
    /// Why it is not drawn.
    pub unaligned_reason: Option<String>,
}
