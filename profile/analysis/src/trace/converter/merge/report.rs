//! What a merge found, and its text.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::Serialize;
use simpler_capture::Provenance;

use crate::TraceCounts;
use crate::render::text::{Align, Printable, Table, counted, figure, micros};
use crate::trace::converter::SimCaveat;

/// The text lists no more captures than this.
const SHOWN: usize = 32;

/// What a merge found. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    /// The trace that was written.
    pub trace: PathBuf,
    /// How much it holds.
    pub counts: TraceCounts,
    /// What produced the first capture, as far as it says.
    pub provenance: Provenance,
    /// Why a simulated timeline is not a chip's, if it needs saying.
    pub sim_caveat: Option<SimCaveat>,
    /// How many chips have a capture.
    pub rank_count: usize,
    /// The hosts other than the root.
    pub nodes: Vec<NodeRow>,
    /// By node, rank and number.
    pub captures: Vec<CaptureRow>,
    /// How far any device's record may be off against the root's clock; `None` if none is drawn.
    pub max_uncertainty_ns: Option<u64>,
    /// How far those of two chips may be off against each other; `None` below two chips.
    pub cross_rank_uncertainty_ns: Option<u64>,
    /// What the trace lacks. They may quote a file: show them as [`Printable`].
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
    /// Such as `rank0/d0`.
    pub folder: String,
    /// Its host, at level 4.
    pub node: Option<u16>,
    /// Its chip.
    pub rank: u16,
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
    /// How far it may be off against the root's clock; `None` if it is not drawn.
    pub uncertainty_ns: Option<u64>,
    /// Why it is not drawn.
    pub unaligned_reason: Option<String>,
}

impl Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let captures = counted(self.captures.len(), "capture");
        write!(f, "{captures} from {}", counted(self.rank_count, "chip"))?;
        if !self.nodes.is_empty() {
            write!(f, " on {}", counted(self.nodes.len(), "node"))?;
        }
        for (key, value) in self.provenance.entries() {
            write!(f, ", {key} {}", Printable(value))?;
        }
        writeln!(f)?;
        if let Some(caveat) = self.sim_caveat {
            writeln!(f, "{caveat}")?;
        }
        writeln!(f, "\n{}", self.table())?;
        if let more @ 1.. = self.captures.len().saturating_sub(SHOWN) {
            writeln!(f, "and {more} more, which --json lists")?;
        }
        for node in &self.nodes {
            if let Some((host, within)) = node.host.as_ref().zip(node.uncertainty_ns) {
                let (node, host) = (node.node, Printable(host));
                writeln!(
                    f,
                    "node{node} ({host}) shares the root's axis to within {within} ns."
                )?;
            }
        }
        match self.max_uncertainty_ns {
            Some(within) => writeln!(
                f,
                "Hosts and devices share one time axis, to within {within} ns."
            )?,
            None => writeln!(
                f,
                "Only hosts are drawn; device spans are in unalignedDeviceSpans."
            )?,
        }
        if let Some(within) = self.cross_rank_uncertainty_ns {
            writeln!(
                f,
                "Events of two chips that lie closer than {within} ns may be in either order."
            )?;
        }
        let trace = Printable(self.trace.display());
        writeln!(f, "Trace: {trace} (open it in https://ui.perfetto.dev)")
    }
}

impl Merged {
    fn table(&self) -> Table {
        let figures = ["pid", "inv", "Tasks", "Test Time(us)", "Uncertainty(ns)"];
        let figures = figures.map(|name| (name, Align::Right));
        let mut table = Table::new([("Capture", Align::Left)].into_iter().chain(figures));
        let or_dash = |number: Option<u64>| number.map_or("-".to_owned(), |it| it.to_string());
        for row in self.captures.iter().take(SHOWN) {
            table.row(&[
                &row.folder,
                &or_dash(row.pid.map(Into::into)),
                &or_dash(row.inv),
                &row.tasks,
                &figure(row.test_time_ns.map(micros), 2),
                &or_dash(row.uncertainty_ns),
            ]);
        }
        table
    }
}
