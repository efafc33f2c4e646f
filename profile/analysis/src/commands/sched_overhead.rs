//! Whether the scheduler held a run back, and where the time around each kernel went.

use crate::passes::blame::Blame;
pub use crate::passes::blame::{SchedulerState, SchedulerVerdict};
pub use crate::passes::sched_overhead::Report;
use crate::{Error, Parts, Profile, Sources};

/// Analyses a capture, or each step and chip of a run. Each needs its graph and a swimlane of
/// level 2 or above.
pub fn run(sources: Sources<'_>) -> Result<Parts<Report>, Error> {
    if sources.deps.is_some() {
        Parts::<Report>::check_single(sources.input, "--deps-json")?;
    }
    Parts::analyse(sources.input, |input| {
        analyse(&Profile::load_with_graph(Sources { input, ..sources })?)
    })
}

/// Analyses one capture that is loaded already.
pub fn analyse(profile: &Profile) -> Result<Report, Error> {
    let schedule = profile.schedule();
    Report::new(&schedule, || Blame::new(schedule, false).scheduler())
}
