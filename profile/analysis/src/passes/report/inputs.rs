//! The records of a capture that a report reads beside its profile.

use simpler_capture::CaptureFile;
use simpler_capture::findings::Findings;
use simpler_capture::pipe_trace::Replay;

use crate::passes::dump_viewer::Viewer;
use crate::passes::pmu;
use crate::passes::scope_stats_plot::Scopes;

#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) counters: Option<pmu::Report>,
    pub(crate) scopes: Option<Scopes>,
    pub(crate) replay: Option<Replay>,
    pub(crate) dump: Option<Viewer>,
    pub(crate) checks: Option<Findings>,
    /// The files that the folder has, good or bad. Their settings were on, and are not advised.
    pub(crate) recorded: Vec<CaptureFile>,
    /// Why the run failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) warnings: Vec<String>,
}
