//! Part 1: how much of the window had a core idle beside a task that was ready for it.

use serde::Serialize;

use crate::model::overhead::{State, cores, cores_used};
use crate::model::schedule::{Schedule, total};
use crate::model::share::Share;
use crate::passes::blame::SchedulerState;

/// Shares of the window. A kind of core that ran nothing has none.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Overhead {
    pub(crate) aic_cores: u64,
    pub(crate) aiv_cores: u64,
    pub(crate) aic: Option<Share>,
    pub(crate) aiv: Option<Share>,
    pub(crate) all_overhead: Share,
    pub(crate) has_overhead: Share,
    /// The run's one verdict, which does not follow from these shares.
    #[serde(serialize_with = "SchedulerState::serialize_name")]
    pub(crate) verdict: SchedulerState,
}

impl Overhead {
    pub(super) fn of_all_and_used_cores(
        schedule: &Schedule<'_>,
        states: &[State],
        verdict: SchedulerState,
    ) -> [Self; 2] {
        let all = cores(schedule);
        let used = cores_used(schedule);
        [all, used].map(|counted| {
            let left_out = [0, 1].map(|kind| all[kind] - counted[kind]);
            let share = |holds: &dyn Fn(State) -> bool| {
                let spans = states
                    .windows(2)
                    .filter(|it| holds(it[0].without(left_out)));
                let time = total(spans.map(|it| it[1].since.since(it[0].since)));
                Share::new(schedule.nanos(time), schedule.makespan_ns())
            };
            let on = |kind: usize| (used[kind] != 0).then(|| share(&|it| it.is_overhead(kind)));
            Self {
                aic_cores: counted[0],
                aiv_cores: counted[1],
                aic: on(0),
                aiv: on(1),
                all_overhead: share(&|it| it.is_all_overhead()),
                has_overhead: share(&|it| it.has_overhead()),
                verdict,
            }
        })
    }
}
