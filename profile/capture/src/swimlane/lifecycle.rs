//! `aicpu_lifecycle_records`: how the AICPU started and stopped cores that schedule themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use simpler_abi::{CoreId, Cycles};

use super::cores::{CoreType, MAX_CORES, bounded_core};

/// The keys of [`Lifecycle::stamps`], in order.
const STAMPS: [&str; 10] = [
    "handshake_observed_cycles",
    "handshake_partition_complete_cycles",
    "config_start_cycles",
    "topology_complete_cycles",
    "context_publish_complete_cycles",
    "bootstrap_wait_start_cycles",
    "bootstrap_complete_cycles",
    "register_release_cycles",
    "exit_signal_cycles",
    "exit_ack_cycles",
];

/// Each step's name, and the stamps that open and close it.
const STEPS: [(&str, usize, usize); 6] = [
    ("handshake_partition", 0, 1),
    ("topology_config", 2, 3),
    ("context_publish", 3, 4),
    ("bootstrap_wait", 5, 6),
    ("register_release", 7, 7),
    ("exit_wait", 8, 9),
];

/// The same in the epoch form, with the stamps' keys less `_cycles`.
const THREAD_STEPS: [[&str; 3]; 7] = [
    ["handshake", "handshake_start", "handshake_complete"],
    ["topology_config", "config_start", "topology_complete"],
    [
        "context_publish",
        "context_publish_start",
        "context_publish_complete",
    ],
    [
        "bootstrap_wait",
        "bootstrap_wait_start",
        "bootstrap_complete",
    ],
    [
        "register_release",
        "register_release_start",
        "register_release_end",
    ],
    ["exit_signal", "exit_signal_start", "exit_signal_end"],
    ["exit_wait", "exit_wait_start", "exit_wait_end"],
];

/// A step's name, start and end.
pub type Step = (&'static str, Cycles, Cycles);

/// What an AICPU thread did to start and stop all of its cores.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadLifecycle {
    /// The AICPU thread.
    pub thread: u32,
    /// The steps that have both their stamps.
    pub steps: Vec<Step>,
}

/// What an AICPU thread did to start and stop one core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifecycle {
    /// The core.
    pub core: CoreId,
    /// The AICPU thread.
    pub thread: u32,
    /// The core's number on the chip.
    pub physical_id: u32,
    /// In order: handshake observed, handshake partition complete, config start, topology
    /// complete, context publish complete, bootstrap wait start, bootstrap complete, register
    /// release, exit signal and exit acknowledged. 0 means unset.
    pub stamps: [Cycles; 10],
}

impl Lifecycle {
    /// The name, start and end of each step that has both its stamps. `register_release` is an
    /// instant.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let steps = STEPS.map(|(name, start, end)| (name, self.stamps[start], self.stamps[end]));
        steps.into_iter().filter(is_stamped)
    }

    pub(super) fn record(&self, core_type: CoreType) -> Record {
        let stamps = STAMPS.into_iter().zip(self.stamps);
        Record {
            worker_id: Some(self.core.0),
            aicpu_thread_id: self.thread,
            core_type: Some(core_type),
            physical_core_id: Some(self.physical_id),
            rest: stamps
                .map(|(key, stamp)| (key.to_owned(), stamp.0.into()))
                .collect(),
        }
    }
}

fn is_stamped((_, start, end): &Step) -> bool {
    start.0 != 0 && end.0 != 0
}

#[derive(Deserialize)]
#[serde(try_from = "Record")]
pub(super) enum AnyLifecycle {
    Core(Lifecycle),
    Thread(ThreadLifecycle),
}

pub(super) fn by_form(records: Vec<AnyLifecycle>) -> (Vec<Lifecycle>, Vec<ThreadLifecycle>) {
    let (mut cores, mut threads) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            AnyLifecycle::Core(core) => cores.push(core),
            AnyLifecycle::Thread(thread) => threads.push(thread),
        }
    }
    (cores, threads)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    worker_id: Option<u32>,
    aicpu_thread_id: u32,
    #[serde(skip_deserializing)]
    core_type: Option<CoreType>,
    physical_core_id: Option<u32>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

impl Record {
    fn stamp(&self, key: &str) -> Result<Cycles, String> {
        let Some(value) = self.rest.get(key) else {
            return Ok(Cycles(0));
        };
        let bad = || format!("{key} is {value}, which is no counter reading");
        value.as_u64().map(Cycles).ok_or_else(bad)
    }
}

impl TryFrom<Record> for AnyLifecycle {
    type Error = String;

    fn try_from(record: Record) -> Result<Self, String> {
        let thread = record.aicpu_thread_id;
        if thread >= MAX_CORES {
            return Err(format!(
                "thread {thread} is beyond the limit of {MAX_CORES}"
            ));
        }
        let Some(core) = record.worker_id else {
            let stamp = |key| record.stamp(&format!("{key}_cycles"));
            let mut steps = Vec::new();
            for [name, start, end] in THREAD_STEPS {
                steps.push((name, stamp(start)?, stamp(end)?));
            }
            steps.retain(is_stamped);
            return Ok(Self::Thread(ThreadLifecycle { thread, steps }));
        };
        let mut stamps = [Cycles(0); 10];
        for (stamp, key) in stamps.iter_mut().zip(STAMPS) {
            *stamp = record.stamp(key)?;
        }
        Ok(Self::Core(Lifecycle {
            core: bounded_core(core)?,
            thread,
            physical_id: (record.physical_core_id).ok_or("missing field `physical_core_id`")?,
            stamps,
        }))
    }
}
