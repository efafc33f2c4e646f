//! What an analysis of a run's time rests on: whether the capture will do, and what it is.

use serde::Serialize;
use simpler_capture::swimlane::LostRecords;
use simpler_capture::{FilePath, Provenance};

use crate::model::grounds::Grounds;
use crate::model::profile::failure_of;
use crate::model::schedule::Schedule;
use crate::model::sim_clock::SimCaveat;
use crate::{Error, Language};

/// The capture behind a report. `Display` gives a line, and one more for each caveat.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Basis {
    /// The files that were read; the swimlane is the first.
    pub(crate) inputs: Vec<FilePath>,
    pub(crate) provenance: Provenance,
    pub(crate) level: u8,
    pub(crate) sim_caveat: Option<SimCaveat>,
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub(crate) grounds: Grounds,
    pub(crate) lost_records: Option<LostRecords>,
    /// Whether its run failed or was interrupted. A warning says why.
    #[serde(skip)]
    pub(crate) is_partial: bool,
    #[serde(skip)]
    pub(crate) language: Language,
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

            return Err(match failure_of(&capture.dir) {
                Some(failure) => Error::EndedEarly { path, failure },
                None => Error::Lacks {
                    path,
                    what: "task on any core",
                },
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
            sim_caveat: capture.sim_caveat(),
            grounds: capture.grounds().clone(),
            lost_records: swimlane.lost_with_host(),
            is_partial: capture.is_partial(),
            language: capture.language,
        };
        let warnings = capture.warnings.iter().cloned();
        Ok((basis, warnings.chain(graph.mismatch()).collect()))
    }
}
