//! Draws captures: one alone, several steps in sequence, or any number among their hosts' spans.

mod arrows;
mod axis;
mod host;
pub(crate) mod joined;
mod labels;
mod lanes;
pub(crate) mod metadata;
pub(crate) mod sequence;

use simpler_abi::TaskId;
use simpler_capture::pipe_trace::Replay;

use super::{Destination, Saved, Window};
use crate::{Error, Profile};
use axis::Axis;
use lanes::Timeline;

pub use axis::Alignment;
pub(crate) use host::{Host, NoRun, RunIds};

/// A capture, and what to draw beside its records.
#[derive(Clone, Copy)]
pub(crate) struct Drawing<'a> {
    pub(crate) profile: &'a Profile,
    /// The pipes of one of its tasks.
    pub(crate) replay: Option<&'a Replay>,
    /// Whether to add the counters of idle cores and ready tasks.
    pub(crate) overhead: bool,
    /// Whether other captures, perhaps of other orchestrations, share its lanes.
    pub(crate) is_shared: bool,
}

impl<'a> Drawing<'a> {
    /// The records alone.
    pub(crate) fn of(profile: &'a Profile) -> Self {
        Self {
            profile,
            replay: None,
            overhead: false,
            is_shared: false,
        }
    }

    /// Writes the capture's trace, and says how its host's records lie against its device's.
    ///
    /// In the Worker View a task that is not picked is called `·(<id>)`, so that Perfetto gives
    /// all of those one colour.
    pub(crate) fn save(
        self,
        destination: Destination,
        window: Window,
        is_picked: impl Fn(TaskId) -> bool + Sync,
    ) -> Result<(Saved, Option<Alignment>), Error> {
        let swimlane = &self.profile.swimlane;
        let axis = Axis::new(swimlane);
        let Timeline {
            scene, mut trace, ..
        } = Timeline::draw(self, &axis);
        metadata::add(
            &mut trace,
            self.profile,
            axis.alignment.as_ref(),
            axis.origin(),
        );
        let saved = trace.save(destination, window, |item, label| {
            labels::describe(item, &scene, label);
            if let Some(task) = scene.worker_task(item).filter(|&task| !is_picked(task)) {
                label.title("event", format_args!("·({task})"));
            }
        })?;
        Ok((saved, axis.alignment.clone()))
    }
}
