//! The counters of `--overhead`.

use super::{SCHEDULER_PID, Timeline};
use crate::model::overhead::{State, states_of};

type Series = (&'static str, fn(&State) -> u64);

const SERIES: [Series; 8] = [
    ("oh_aic_idle", |it| it.idle[0].into()),
    ("oh_aic_ready", |it| it.ready[0].into()),
    ("oh_aic_overhead", |it| it.is_overhead(0).into()),
    ("oh_aiv_idle", |it| it.idle[1].into()),
    ("oh_aiv_ready", |it| it.ready[1].into()),
    ("oh_aiv_overhead", |it| it.is_overhead(1).into()),
    ("oh_all_overhead", |it| it.is_all_overhead().into()),
    ("oh_has_overhead", |it| it.has_overhead().into()),
];

impl Timeline<'_> {
    pub(super) fn draw_overhead(&mut self) {
        let states = states_of(&self.scene.graph.profile().schedule());
        for (name, value) in SERIES {
            let samples = states
                .iter()
                .map(|state| (self.scene.time(state.since), value(state)));
            self.trace
                .counter(SCHEDULER_PID, name, name, samples.collect());
        }
    }
}
