//! Predicts a run's makespan with other kernel times, block counts or cores, or with no overhead.
//!
//! ```no_run
//! use simpler_analysis::what_if::{Change, Options, analyse};
//!
//! let mut change = Change::default();
//! change.blocks.push(("gemm".to_owned(), 8));
//! let mut options = Options::default();
//! options.sources.input = Some("outputs/run".as_ref());
//! options.changes = vec![change];
//! let report = analyse(&options)?;
//! println!("{} ns", report.first().scenarios[0].prediction.makespan_ns);
//! # Ok::<(), simpler_analysis::Error>(())
//! ```

use crate::render::{self, Language};
use crate::{Error, Parts, Profile, Sources};

pub use crate::passes::what_if::{
    Change, Halving, MAX_CORES, Prediction, Report, Resized, Scenario, ScenarioKind,
};

/// How many kernels are ranked, unless told otherwise.
pub const TOP: usize = 10;

/// Which run, and what to change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The capture, or the folder of several chips or steps. It needs a swimlane and a graph.
    pub sources: Sources<'a>,
    /// Each is predicted alone. With none, the kernels are ranked by what halving each would gain.
    pub changes: Vec<Change>,
    /// How many kernels are ranked.
    pub top: usize,
    /// What the warnings word their advice for.
    pub language: Language,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            sources: Sources::default(),
            changes: Vec::new(),
            top: TOP,
            language: Language::Rust,
        }
    }
}

/// Reads the capture of each chip or step, and makes its predictions.
pub fn analyse(options: &Options<'_>) -> Result<Parts<Report>, Error> {
    Parts::analyse(options.sources.input, |input| {
        let profile = Profile::load_with_graph(Sources {
            input,
            language: options.language,
            ..options.sources
        })?;
        let mut report = match options.changes.as_slice() {
            [] => Report::ranking(&profile.schedule(), options.top)?,
            changes => Report::predicting(&profile.schedule(), changes)?,
        };
        let caveats = report.caveats.iter();
        (report.warnings).extend(caveats.map(|it| render::what_if::warning(it, options.language)));
        Ok(report)
    })
}
