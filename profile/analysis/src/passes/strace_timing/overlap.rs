//! Proves that each run was prepared while the one before it ran.

use rustc_hash::FxHashSet;
use serde::Serialize;
use simpler_capture::log::attributes::{DISPATCH_ID, GENERATION, Key, RUN_EPOCH, RUN_ID, SLOT_ID};
use simpler_capture::log::span_names::{BIND, CLAIM_RELEASE, RUN, RUNNER_RUN};

use crate::model::runs::{Invocation, Timed};
use crate::model::sort::ColdSort;
use crate::model::span_log::SpanLog;

/// The attributes of `chip.run` that identify a pipelined run.
const IDENTITY: [Key<u64>; 5] = [RUN_ID, DISPATCH_ID, RUN_EPOCH, SLOT_ID, GENERATION];

/// The outcome of the overlap check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Overlap {
    /// How many pairs of neighbouring runs were checked.
    pub pairs: usize,
    /// What is wrong. The check passed if there is nothing.
    pub failures: Vec<String>,
}

/// A run with all that the check needs.
struct Pipelined {
    pid: u32,
    inv: u64,
    /// Its place in the order of submission.
    sequence: u64,
    bind: Timed,
    device: Timed,
    release: Timed,
}

impl Overlap {
    pub(crate) fn check(log: &SpanLog, hidden: bool) -> Self {
        let mut runs = Vec::new();
        let mut failures = Vec::new();
        let mut seen = FxHashSet::default();
        let mut fail = |pid, inv, why: String| failures.push(format!("pid={pid} inv={inv}: {why}"));
        for run in &log.runs.invocations {
            match Pipelined::new(log, run, &mut seen) {
                Ok(found) => runs.extend(found),
                Err(why) => fail(run.pid, run.inv, why),
            }
        }
        runs.cold_sort_by_key(|run| (run.pid, run.device.ts));
        let mut pairs = 0;
        for pair in runs.windows(2).filter(|pair| pair[0].pid == pair[1].pid) {
            pairs += 1;
            if let Some(why) = pair[1].fault_after(&pair[0], hidden) {
                fail(pair[1].pid, pair[1].inv, why);
            }
        }
        if pairs == 0 && failures.is_empty() {
            let identity = IDENTITY.map(|key| key.name).join(", ");
            failures.push(format!(
                "no process has two finished runs whose {RUN} has {identity}"
            ));
        }
        Self { pairs, failures }
    }
}

impl Pipelined {
    /// `None` for a run that is not pipelined, or did not finish.
    fn new(
        log: &SpanLog,
        run: &Invocation,
        seen: &mut FxHashSet<(u32, [u64; IDENTITY.len()])>,
    ) -> Result<Option<Self>, String> {
        let Some(root) = run.root.map(|root| log.span(root.index as usize)) else {
            return Ok(None);
        };
        if IDENTITY
            .iter()
            .all(|key| root.attribute(key.name).is_none())
        {
            return Ok(None);
        }
        let mut identity = [0; IDENTITY.len()];
        for (key, number) in IDENTITY.iter().zip(&mut identity) {
            *number = root
                .get(*key)
                .ok_or_else(|| format!("{RUN} has no whole number for {}", key.name))?;
        }
        let sequence = match identity {
            [_, 0, 0, ..] => return Ok(None),
            [_, 0, epoch, ..] => epoch,
            [_, dispatch, ..] => dispatch,
        };
        if !seen.insert((run.pid, identity)) {
            return Err("an earlier run has the same identity".to_owned());
        }
        let span = |name| {
            log.runs
                .span(run, name)
                .ok_or_else(|| format!("it has no {name}"))
        };
        Ok(Some(Self {
            pid: run.pid,
            inv: run.inv,
            sequence,
            bind: span(BIND)?,
            device: span(RUNNER_RUN)?,
            release: span(CLAIM_RELEASE)?,
        }))
    }

    fn fault_after(&self, before: &Self, hidden: bool) -> Option<String> {
        let [bind_start, bind_end] = [self.bind.ts.0, self.bind.end().0];
        let [run_start, run_end] = [before.device.ts.0, before.device.end().0];
        let launch = self.device.ts.0;
        let release = before.release.ts.0;
        let other = before.inv;
        Some(if self.sequence <= before.sequence {
            let own = self.sequence;
            let others = before.sequence;
            format!("it is out of order: sequence {own} launched after sequence {others}")
        } else if bind_start >= run_end {
            let gap = bind_start - run_end;
            format!("no overlap: its bind began {gap} ns after runner_run of inv={other} ended")
        } else if bind_end <= run_start {
            let gap = run_start - bind_end;
            format!("no overlap: its bind ended {gap} ns before runner_run of inv={other} began")
        } else if hidden && bind_end > run_end {
            let excess = bind_end - run_end;
            format!("not hidden: its bind ended {excess} ns after runner_run of inv={other}")
        } else if launch < release {
            let lead = release - launch;
            format!("it launched {lead} ns before claim_release of inv={other}")
        } else {
            return None;
        })
    }
}
