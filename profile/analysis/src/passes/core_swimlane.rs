//! How busy each pipe of each core was.

use serde::Serialize;
use simpler_capture::FilePath;
use simpler_capture::pipe_trace::{PipeTrace, Slice};

use crate::TraceCounts;
use crate::model::sort::ColdSort;

/// The operation with which a pipe waits for another.
const WAIT: &str = "WAIT_FLAG";

/// What a trace shows. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The trace that was written.
    pub trace: FilePath,
    /// How much it holds.
    pub counts: TraceCounts,
    /// From the first start to the last end.
    pub span_ns: u64,
    /// Each pipe that did something, core by core.
    pub pipes: Vec<PipeRow>,
    /// What the trace lacks.
    pub warnings: Vec<String>,
}

/// One pipe of one core. Time that several slices cover counts once.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PipeRow {
    /// The core's name.
    pub core: String,
    /// The pipe's.
    pub pipe: String,
    /// Its instructions or sections.
    pub slices: usize,
    /// The time in any of them but a wait for a flag.
    pub busy_ns: u64,
    /// The time in those waits.
    pub waiting_ns: u64,
}

impl PipeRow {
    /// Each pipe that did something, core by core.
    pub(crate) fn all(pipes: &PipeTrace) -> Vec<Self> {
        let mut by_track = vec![Vec::new(); pipes.tracks.len()];
        for slice in &pipes.slices {
            by_track[slice.track].push(slice);
        }
        let rows = pipes.tracks_in_order().into_iter().filter_map(|index| {
            let track = &pipes.tracks[index];
            Self::new(&track.core, &track.pipe, &mut by_track[index])
        });
        rows.collect()
    }

    fn new(core: &str, pipe: &str, slices: &mut [&Slice]) -> Option<Self> {
        slices.cold_sort_by_key(|slice| slice.start);
        let covered = |waits: bool| {
            let chosen = slices.iter().filter(|slice| (slice.name == WAIT) == waits);
            let (total, _) = chosen.fold((0, 0), |(total, reached), slice| {
                let new = slice.end.0.saturating_sub(slice.start.0.max(reached));
                (total + new, slice.end.0.max(reached))
            });
            total
        };
        (!slices.is_empty()).then(|| Self {
            core: core.to_owned(),
            pipe: pipe.to_owned(),
            slices: slices.len(),
            busy_ns: covered(false),
            waiting_ns: covered(true),
        })
    }
}
