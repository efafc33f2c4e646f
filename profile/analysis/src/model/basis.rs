//! What an analysis of a run's time rests on: whether the capture will do, and what it is.

use std::fmt::{self, Display};

use serde::Serialize;
use simpler_capture::swimlane::LostRecords;
use simpler_capture::{FilePath, Provenance};

use crate::Error;
use crate::model::profile::failure_of;
use crate::model::schedule::Schedule;
use crate::model::sim_clock::SimCaveat;
use crate::render::text::Printable;

/// What every analysis says of a run that failed or was interrupted.
pub(crate) const PARTIAL: &str = "The run did not reach its end, so this is of its beginning only.";

/// The capture behind a report. `Display` gives a line, and one more for each caveat.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Basis {
    /// The files that were read; the swimlane is the first.
    pub(crate) inputs: Vec<FilePath>,
    pub(crate) provenance: Provenance,
    pub(crate) level: u8,
    pub(crate) sim_caveat: Option<SimCaveat>,
    pub(crate) lost_records: Option<LostRecords>,
    /// Whether its run failed or was interrupted. A warning says why.
    #[serde(skip)]
    pub(crate) is_partial: bool,
}

impl Basis {
    /// Refuses a capture with no task, no graph or a cycle. Gives its warnings too.
    pub(crate) fn check(schedule: &Schedule<'_>) -> Result<(Self, Vec<String>), Error> {
        let Schedule {
            graph, swimlane, ..
        } = *schedule;
        let capture = graph.profile();
        if swimlane.tasks.is_empty() {
            let path = capture.path.clone();
            let what = "task on any core; --enable-chip-swimlane records each kernel that runs";
            return Err(match failure_of(&capture.dir) {
                Some(failure) => Error::EndedEarly { path, failure },
                None => Error::Lacks { path, what },
            });
        }
        capture.require_graph()?;
        if let Some(cycle) = &graph.order().cycle {
            return Err(graph.cycle_error(cycle));
        }
        let basis = Self {
            inputs: capture.files.iter().cloned().map(FilePath::from).collect(),
            provenance: swimlane.provenance.clone(),
            level: swimlane.level as u8,
            sim_caveat: SimCaveat::of(swimlane),
            lost_records: swimlane.lost_with_host(),
            is_partial: capture.is_partial(),
        };
        let warnings = capture.warnings.iter().cloned();
        Ok((basis, warnings.chain(graph.mismatch()).collect()))
    }

    /// What a reader must know before trusting the figures.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = String> {
        let lost = self.lost_records.map(LostRecords::total);
        let lost = lost.filter(|&lost| lost != 0);
        let lost = lost.map(|lost| format!("Incomplete capture. Records lost: {lost}"));
        let simulated = self.sim_caveat.map(|caveat| caveat.to_string());
        let partial = self.is_partial.then(|| PARTIAL.to_owned());
        partial.into_iter().chain(simulated).chain(lost)
    }
}

impl Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let swimlane = Printable(self.inputs[0].display());
        write!(f, "{swimlane}: swimlane level {}", self.level)?;
        for (key, value) in self.provenance.entries() {
            write!(f, ", {key} {}", Printable(value))?;
        }
        writeln!(f)?;
        self.caveats().try_for_each(|it| writeln!(f, "{it}"))
    }
}
