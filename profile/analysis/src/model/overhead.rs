//! When cores stood idle although a task was ready for them. A core that waits with nothing ready
//! is held up by the graph, which is no overhead.

use simpler_abi::Cycles;

use crate::model::schedule::{Schedule, core_counts};

/// The chip from one instant to the next change. Arrays are by core kind. A run has about four
/// for each execution, so the fields are narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) since: Cycles,
    /// Cores with no kernel running.
    pub(crate) idle: [u16; 2],
    /// Tasks whose producers have ended, and that have not been dispatched.
    pub(crate) ready: [u32; 2],
    /// Whether any kernel runs on that kind.
    is_used: [bool; 2],
}

impl State {
    /// The same instant on a chip that lacks so many of the idle cores.
    pub(crate) fn without(self, cores: [u64; 2]) -> Self {
        let idle = [0, 1].map(|kind| u64::from(self.idle[kind]).saturating_sub(cores[kind]) as u16);
        Self { idle, ..self }
    }

    pub(crate) fn is_overhead(&self, kind: usize) -> bool {
        self.idle[kind] > 0 && self.ready[kind] > 0
    }

    /// Whether it is overhead on every kind that is used.
    pub(crate) fn is_all_overhead(&self) -> bool {
        (0..2).all(|kind| !self.is_used[kind] || self.is_overhead(kind))
    }

    /// Whether work is ready, and all of it has a core free.
    pub(crate) fn has_overhead(&self) -> bool {
        self.ready != [0; 2] && (0..2).all(|kind| self.ready[kind] == 0 || self.is_overhead(kind))
    }
}

/// Every change from the first kernel's start to the last one's end.
pub(crate) fn states_of(schedule: &Schedule<'_>) -> Vec<State> {
    let cores = core_counts(schedule.swimlane);
    let is_used = cores_used(schedule).map(|cores| cores != 0);
    let mut changes = changes(schedule);
    changes.sort_unstable_by_key(|change| change.at);
    let (mut running, mut ready) = ([0i64; 2], [0i64; 2]);
    let instants = changes.chunk_by(|a, b| a.at == b.at).map(|together| {
        for change in together {
            running[usize::from(change.kind)] += i64::from(change.running);
            ready[usize::from(change.kind)] += i64::from(change.ready);
        }
        State {
            since: together[0].at,
            idle: [0, 1].map(|kind| {
                cores[kind]
                    .saturating_sub(running[kind].unsigned_abs())
                    .try_into()
                    .unwrap_or(u16::MAX)
            }),
            ready: ready.map(|it| it.unsigned_abs() as u32),
            is_used,
        }
    });
    instants.collect()
}

/// How many cores of each kind ran anything.
pub(crate) fn cores_used(schedule: &Schedule<'_>) -> [u64; 2] {
    let mut used = [0; 2];
    (schedule.cores()).for_each(|rows| used[schedule.kind(rows[0])] += 1);
    used
}

/// What an instant adds to one kind's running kernels and ready tasks.
struct Change {
    at: Cycles,
    kind: u8,
    running: i8,
    ready: i8,
}

fn changes(schedule: &Schedule<'_>) -> Vec<Change> {
    let mut changes = Vec::with_capacity(4 * schedule.swimlane.tasks.len());
    let mut hold = |kind: usize, [from, to]: [Cycles; 2], running: i8, ready: i8| {
        changes.extend([(from, 1), (to, -1)].map(|(at, sign)| Change {
            at: at.min(schedule.last_end),
            kind: kind as u8,
            running: sign * running,
            ready: sign * ready,
        }));
    };
    for (node, times) in schedule.tasks() {
        let mut runs_on = [false; 2];
        for &index in schedule.graph.rows(node) {
            let row = &schedule.swimlane.tasks[index];
            let kind = schedule.kind(index);
            hold(kind, [row.start, row.end], 1, 0);
            runs_on[kind] = true;
        }
        let ready = schedule.last_producer(node).map(|(_, last)| last.end);
        if let Some(ready) = ready.filter(|&ready| ready < times.dispatch) {
            for kind in (0..2).filter(|&kind| runs_on[kind]) {
                hold(kind, [ready, times.dispatch], 0, 1);
            }
        }
    }
    changes
}
