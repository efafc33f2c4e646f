//! The pipe lanes of a task that `core-swimlane` replayed into the capture's folder.

use simpler_abi::Nanos;
use simpler_capture::pipe_trace::{Replay, Track};

use super::{Item, PIPES_PID, Timeline};
use crate::trace::pipes::{TIDS_PER_PIPE, add_slices};

impl<'a> Timeline<'a> {
    /// A replay is another execution, with a clock of its own. It is drawn from the start of the
    /// task's kernel, and its group says so.
    pub(super) fn draw_pipes(&mut self, Replay { task, pipes, .. }: &'a Replay) -> Option<()> {
        let graph = self.scene.graph;
        let rows = &self.scene.swimlane.tasks;
        let own = graph.rows(graph.node(*task)?).iter();
        let &row = own.min_by_key(|&&row| rows[row].start)?;
        let start = self.scene.time(rows[row].start);
        let slices = pipes.slices.iter().enumerate();
        let (zero, first) = slices.map(|(index, it)| (it.start, index)).min()?;

        let name = "Pipes (replayed alone, drawn from the task's start)";
        self.trace.process(PIPES_PID, 5, name.to_owned());
        let track = |(track, place): (&Track, u32)| {
            let name = format!("{} {}", track.core, track.pipe);
            (self.trace).track(PIPES_PID, place.wrapping_mul(TIDS_PER_PIPE), name)
        };
        let tracks: Vec<_> = pipes.tracks.iter().zip(1..).map(track).collect();
        let place = |time: Nanos| Nanos(start.0.saturating_add(time.0 - zero.0));
        let drawn = add_slices(&mut self.trace, pipes, &tracks, place, Item::Pipe);
        let task = self.executed[row]?;
        (self.trace).arrow("replay", task.at(start), drawn[first].at(start));
        Some(())
    }
}
