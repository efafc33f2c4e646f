//! `aicpu_lifecycle_records`: how the AICPU started and stopped cores that schedule themselves.

use std::collections::BTreeMap;
use std::io::Write;

use serde::Deserialize;
use serde_json::Value;
use simpler_abi::{CoreId, Cycles};

use crate::json::Emitter;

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

/// What an AICPU thread did to start and stop one core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Record")]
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
    pub fn steps(&self) -> impl Iterator<Item = (&'static str, Cycles, Cycles)> {
        let steps = STEPS.map(|(name, start, end)| (name, self.stamps[start], self.stamps[end]));
        (steps.into_iter()).filter(|(_, start, end)| start.0 != 0 && end.0 != 0)
    }

    pub(super) fn emit(&self, json: &mut Emitter<impl Write>, core_type: &str) {
        json.raw("{\"worker_id\":").int(self.core.0);
        json.raw(",\"aicpu_thread_id\":").int(self.thread);
        json.raw(",\"core_type\":").string(core_type);
        json.raw(",\"physical_core_id\":").int(self.physical_id);
        for (key, stamp) in STAMPS.iter().zip(self.stamps) {
            json.raw(",").string(key).raw(":").int(stamp.0);
        }
        json.raw("}");
    }
}

#[derive(Deserialize)]
struct Record {
    #[serde(deserialize_with = "super::sections::core_id")]
    worker_id: CoreId,
    aicpu_thread_id: u32,
    physical_core_id: u32,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

impl TryFrom<Record> for Lifecycle {
    type Error = String;

    fn try_from(record: Record) -> Result<Self, String> {
        let mut stamps = [Cycles(0); 10];
        for (stamp, key) in stamps.iter_mut().zip(STAMPS) {
            if let Some(value) = record.rest.get(key) {
                let bad = || format!("{key} is {value}, which is no counter reading");
                *stamp = Cycles(value.as_u64().ok_or_else(bad)?);
            }
        }
        Ok(Self {
            core: record.worker_id,
            thread: record.aicpu_thread_id,
            physical_id: record.physical_core_id,
            stamps,
        })
    }
}
