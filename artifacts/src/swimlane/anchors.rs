//! `metadata.clock_anchors`: readings of the device's counter against the host's monotonic clock.

use serde::{Deserialize, Serialize};
use simpler_abi::{Cycles, Nanos};

/// One reading of the device's counter, which was taken between two of the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockReading {
    /// The host's clock before.
    pub before: Nanos,
    /// What the platform said, in its own unit.
    pub raw: u64,
    /// The same as a counter value.
    pub cycles: Cycles,
    /// The host's clock after.
    pub after: Nanos,
}

/// Readings from before a run and after it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockAnchors {
    schema_version: u32,
    provider: String,
    device_timestamp_unit: String,
    raw_device_timestamp_unit: String,
    samples_per_position: usize,
    samples: Vec<Sample>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Sample {
    position: String,
    sample_idx: usize,
    host_before_ns: u64,
    raw_device_timestamp: Option<u64>,
    device_cycles: Option<u64>,
    host_after_ns: u64,
    rtt_ns: u64,
    uncertainty_ns: u64,
    error: Option<serde_json::Value>,
}

impl ClockAnchors {
    /// How many readings are taken at each end of a run.
    pub const SAMPLES: usize = 3;

    /// Anchors from ACL events, whose raw unit is the microsecond.
    pub fn from_events(before: &[ClockReading], after: &[ClockReading]) -> Self {
        let positions = [
            ("pre_host_orchestration", before),
            ("post_device_execution", after),
        ];
        let samples = positions.into_iter().flat_map(|(position, readings)| {
            readings
                .iter()
                .enumerate()
                .map(move |(sample_idx, reading)| {
                    let rtt_ns = reading.after.0.saturating_sub(reading.before.0);
                    Sample {
                        position: position.to_owned(),
                        sample_idx,
                        host_before_ns: reading.before.0,
                        raw_device_timestamp: Some(reading.raw).filter(|raw| *raw != 0),
                        device_cycles: Some(reading.cycles.0).filter(|cycles| *cycles != 0),
                        host_after_ns: reading.after.0,
                        rtt_ns,
                        uncertainty_ns: rtt_ns.div_ceil(2),
                        error: None,
                    }
                })
        });
        Self {
            schema_version: 1,
            provider: "acl_event".to_owned(),
            device_timestamp_unit: "syscnt_cycles".to_owned(),
            raw_device_timestamp_unit: "device_uptime_us".to_owned(),
            samples_per_position: Self::SAMPLES,
            samples: samples.collect(),
        }
    }
}
