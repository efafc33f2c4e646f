//! The names of the host's spans, at each level.

use std::ops::Range;
use std::time::Duration;

use simpler_abi::Nanos;
use simpler_capture::log::attributes::{
    GENERATION, OUTCOME, ROLE, RUN_ID, Role, SLOT_ID, TASK_SLOT,
};
use simpler_host::sink::spans::{RunTag, Spans};

use super::lane::Verdict;
use crate::job::Dispatch;

#[derive(Debug)]
pub(crate) struct Names {
    pub(crate) graph_build: &'static str,
    pub(crate) submit: &'static str,
    pub(crate) sub: &'static str,
    pub(crate) accept: &'static str,
    pub(super) frame_submit: &'static str,
    pub(super) activate: &'static str,
    pub(super) wait_phase: &'static str,
    pub(super) drain_phase: &'static str,
    pub(super) dispatch_phase: &'static str,
    dispatch: &'static str,
    complete: &'static str,
    virtual_time: &'static str,
}

macro_rules! family {
    ($word:literal) => {
        Names {
            graph_build: concat!($word, ".graph_build"),
            submit: concat!($word, ".submit"),
            sub: concat!($word, ".sub"),
            accept: concat!($word, ".accept"),
            frame_submit: concat!($word, ".frame_submit"),
            activate: concat!($word, ".activate"),
            wait_phase: concat!($word, ".sched.wait"),
            drain_phase: concat!($word, ".sched.drain"),
            dispatch_phase: concat!($word, ".sched.dispatch"),
            dispatch: concat!($word, ".dispatch"),
            complete: concat!($word, ".complete"),
            virtual_time: concat!($word, ".virtual_time"),
        }
    };
}

/// Level 3.
pub(crate) static NODE: Names = family!("node");
/// Level 4.
#[cfg(feature = "mpi")]
pub(crate) static NETWORK: Names = family!("network1");

impl Names {
    pub(super) fn close_dispatch(&self, spans: &mut Spans, start: Option<Nanos>, it: &Dispatch) {
        let slot = SLOT_ID.is(it.slot as u64);
        let generation = GENERATION.is(it.generation);
        let attributes = format_args!("{it} {} {slot} {generation}", ROLE.is(Role::Scheduler));
        spans.close(self.dispatch, start, it.tag(), attributes);
    }

    pub(super) fn add_virtual_time(
        &self,
        spans: &mut Spans,
        run: u64,
        task: usize,
        time: Range<Duration>,
    ) {
        let [start, end] = [time.start, time.end].map(|it| Nanos(it.as_nanos() as u64));
        let attributes = format_args!("{} {}", RUN_ID.is(run), TASK_SLOT.is(task as u64));
        spans.push_on_device(self.virtual_time, start..end, RunTag::of(run), attributes);
    }

    pub(super) fn close_complete(
        &self,
        spans: &mut Spans,
        start: Option<Nanos>,
        it: &Dispatch,
        verdict: Verdict,
    ) {
        let attributes = format_args!(
            "{it} {} {}",
            ROLE.is(Role::Worker),
            OUTCOME.is(verdict as i64)
        );
        spans.close(self.complete, start, it.tag(), attributes);
    }
}
