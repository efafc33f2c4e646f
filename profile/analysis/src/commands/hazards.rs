//! Finds tasks that touch the same bytes, one of them writing, with nothing to order them.
//!
//! ```no_run
//! let mut sources = simpler_analysis::Sources::default();
//! sources.input = Some("outputs/run".as_ref());
//! for (part, report) in simpler_analysis::hazards::analyse(sources)?.iter() {
//!     assert_eq!(report.count(), 0, "{part}: {report}");
//! }
//! # Ok::<(), simpler_analysis::Error>(())
//! ```

use crate::passes::hazards::find;
use crate::{Error, Parts, Profile, Sources};

pub use crate::passes::hazards::{Argument, Finding, Hazard, Kind, Report};

/// Reads the graph of each chip or step, and judges it. It needs only `deps.json`.
pub fn analyse(sources: Sources<'_>) -> Result<Parts<Report>, Error> {
    Parts::analyse(sources.input, |input| {
        find(&Profile::load_graph(Sources { input, ..sources })?)
    })
}
