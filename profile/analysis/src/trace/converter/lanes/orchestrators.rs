//! The lanes of the orchestrator, on the AICPU or on the host, and of the host's uploads.

use simpler_abi::{Nanos, TaskId};

use super::{Item, ORCHESTRATOR_PID, Timeline};
use crate::trace::TrackId;

const ORCHESTRATOR_TIDS: u32 = 4000;
const UPLOAD_TID: u32 = 4100;

/// Where one orchestrator's submits go, and where its allocations go in the Worker View.
#[derive(Clone, Copy)]
struct Tracks {
    submits: TrackId,
    allocations: TrackId,
}

impl Timeline<'_> {
    pub(super) fn draw_orchestrators(&mut self) {
        for (thread, submits) in self.scene.swimlane.orchestrators.iter().enumerate() {
            let aicpu = format!("AICPU_{}", self.busy_schedulers() + thread);
            let tracks = self.orchestrator_tracks(thread, format!("Orch_{thread}"), aicpu);
            for submit in submits {
                let times = [submit.start, submit.end].map(|stamp| self.scene.time(stamp));
                self.draw_submit(tracks, times, submit.index, submit.task);
            }
        }
    }

    pub(super) fn draw_host(&mut self) {
        let Some(host) = &self.scene.swimlane.host else {
            return;
        };
        let axis = self.scene.axis;
        let tracks = self.orchestrator_tracks(0, "Host_0".to_owned(), "Host".to_owned());
        for submit in &host.submits {
            let times = [submit.start, submit.end].map(|time| axis.host(time));
            self.draw_submit(tracks, times, submit.index, submit.task);
        }
        if !axis.is_aligned() {
            // An arrow from a submit would show a latency that nobody measured.
            self.submits.fill(None);
        }
        let track = self
            .trace
            .track(ORCHESTRATOR_PID, UPLOAD_TID, "H2D".to_owned());
        for upload in &host.uploads {
            let times = [upload.start, upload.end].map(|time| axis.host(time));
            self.trace.slice(track, times, Item::Upload(upload));
        }
    }

    /// An orchestrator's thread may have an empty stream of its own after the schedulers'.
    fn busy_schedulers(&self) -> usize {
        let mut streams = self.scene.swimlane.schedulers.iter();
        let last = streams.rposition(|stream| !stream.phases.is_empty());
        last.map_or(0, |last| last + 1)
    }

    fn orchestrator_tracks(&mut self, thread: usize, name: String, settler: String) -> Tracks {
        let tid = ORCHESTRATOR_TIDS + thread as u32;
        Tracks {
            submits: self.trace.track(ORCHESTRATOR_PID, tid, name),
            allocations: self.marker_track(self.busy_schedulers() + thread, settler),
        }
    }

    fn draw_submit(&mut self, tracks: Tracks, times: [Nanos; 2], index: u32, task: TaskId) {
        let slice = self
            .trace
            .slice(tracks.submits, times, Item::Submit(index, task));
        let graph = self.scene.graph;
        if let Some(node) = graph.node(task) {
            self.submits[node] = Some(slice);
            if self.markers[node].is_none() && graph.is_allocation(node) {
                self.mark(tracks.allocations, times, task, Item::Allocation);
            }
        }
    }
}
