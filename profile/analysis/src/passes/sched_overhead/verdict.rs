//! Part 1: how much of the window had a core idle beside a task that was ready for it.

use serde::{Serialize, Serializer};

use crate::model::overhead::{State, cores, cores_used};
use crate::model::schedule::{Schedule, total};
use crate::model::share::Share;

/// Shares of the window. A kind of core that ran nothing has none.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Overhead {
    pub(crate) aic_cores: u64,
    pub(crate) aiv_cores: u64,
    pub(crate) aic: Option<Share>,
    pub(crate) aiv: Option<Share>,
    pub(crate) all_overhead: Share,
    pub(crate) has_overhead: Share,
    pub(crate) verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    SchedulerBound,
    PartlyLimited,
    ComputeBound,
}

impl Overhead {
    pub(super) fn of_all_and_used_cores(schedule: &Schedule<'_>, states: &[State]) -> [Self; 2] {
        let (all, used) = (cores(schedule), cores_used(schedule));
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
            let has_overhead = share(&|it| it.has_overhead());
            Self {
                aic_cores: counted[0],
                aiv_cores: counted[1],
                aic: on(0),
                aiv: on(1),
                all_overhead: share(&|it| it.is_all_overhead()),
                has_overhead,
                verdict: Verdict::of(has_overhead),
            }
        })
    }
}

impl Verdict {
    pub(crate) fn of(has_overhead: Share) -> Self {
        if has_overhead.reaches(25) {
            Self::SchedulerBound
        } else if has_overhead.reaches(8) {
            Self::PartlyLimited
        } else {
            Self::ComputeBound
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SchedulerBound => "SCHEDULER-BOUND",
            Self::PartlyLimited => "PARTIALLY SCHEDULER-LIMITED",
            Self::ComputeBound => "COMPUTE/DEPENDENCY-BOUND",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
