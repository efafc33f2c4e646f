//! Part 1: how much of the window had a core idle beside a task that was ready for it.

use serde::Serialize;
use simpler_abi::Cycles;

use crate::model::overhead::{State, cores_used};
use crate::model::schedule::{Schedule, core_counts};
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
        let all = core_counts(schedule.swimlane);
        let used = cores_used(schedule);
        [all, used].map(|counted| {
            let left_out = [0, 1].map(|kind| all[kind] - counted[kind]);
            let mut ticks = [0; 4];
            for [state, next] in states.array_windows() {
                let state = state.without(left_out);
                let holds = [
                    state.is_overhead(0),
                    state.is_overhead(1),
                    state.is_all_overhead(),
                    state.has_overhead(),
                ];
                for (sum, holds) in ticks.iter_mut().zip(holds) {
                    *sum += u64::from(holds) * next.since.since(state.since).0;
                }
            }
            let [aic, aiv, all_overhead, has_overhead] =
                ticks.map(|it| Share::new(schedule.nanos(Cycles(it)), schedule.makespan_ns()));
            Self {
                aic_cores: counted[0],
                aiv_cores: counted[1],
                aic: (used[0] != 0).then_some(aic),
                aiv: (used[1] != 0).then_some(aiv),
                all_overhead,
                has_overhead,
                verdict,
            }
        })
    }
}
