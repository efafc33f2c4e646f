//! `metadata.clock_anchors`: readings of the device's counter against the host's monotonic clock.

use serde::{Deserialize, Serialize};
use simpler_abi::{Cycles, Nanos};

use super::clock_map::{Anchor, ClockMap, Unaligned};

const OPENING: &str = "pre_host_orchestration";
const CLOSING: &str = "post_device_execution";
const CYCLES: &str = "syscnt_cycles";
const MICROSECONDS: &str = "device_uptime_us";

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

impl Sample {
    /// A valid sample's rank, of which the least is best, and its anchor.
    fn anchor(&self, rounding: u64) -> Option<((u64, usize), Anchor)> {
        let round_trip = self.host_after_ns.checked_sub(self.host_before_ns)?;
        let anchor = Anchor {
            cycles: Cycles(self.device_cycles.filter(|cycles| *cycles != 0)?),
            host: Nanos(self.host_before_ns + round_trip / 2),
            uncertainty: Nanos(round_trip.div_ceil(2) + rounding),
        };
        let valid = self.error.is_none() && self.host_before_ns != 0;
        valid.then_some(((round_trip, self.sample_idx), anchor))
    }
}

impl ClockAnchors {
    /// How many readings are taken at each end of a run.
    pub const SAMPLES: usize = 3;

    /// Anchors from ACL events, whose raw unit is the microsecond.
    pub fn from_events(before: &[ClockReading], after: &[ClockReading]) -> Self {
        Self::new("acl_event", MICROSECONDS, [before, after])
    }

    /// Anchors from reading the simulator's counter itself.
    pub fn from_counter(before: &[ClockReading], after: &[ClockReading]) -> Self {
        Self::new("sim_syscnt", CYCLES, [before, after])
    }

    /// The map from the counter to the host's clock, through the tightest reading at each end.
    pub fn map(&self) -> Result<ClockMap, Unaligned> {
        let units = [&self.device_timestamp_unit, &self.raw_device_timestamp_unit];
        let rounding = match units.map(String::as_str) {
            [CYCLES, CYCLES | ""] => 0,
            [CYCLES, MICROSECONDS] => 1000,
            _ => return Err(Unaligned::Unit),
        };
        let best = |position: &str| {
            let samples = self.samples.iter().filter(|it| it.position == position);
            let valid = samples.filter_map(|sample| sample.anchor(rounding));
            valid
                .min_by_key(|(rank, _)| *rank)
                .map(|(_, anchor)| anchor)
        };
        let opening = best(OPENING).ok_or(Unaligned::NoOpening)?;
        ClockMap::between(opening, best(CLOSING).ok_or(Unaligned::NoClosing)?)
    }

    fn new(provider: &str, raw_unit: &str, [before, after]: [&[ClockReading]; 2]) -> Self {
        let positions = [(OPENING, before), (CLOSING, after)];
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
            provider: provider.to_owned(),
            device_timestamp_unit: CYCLES.to_owned(),
            raw_device_timestamp_unit: raw_unit.to_owned(),
            samples_per_position: Self::SAMPLES,
            samples: samples.collect(),
        }
    }
}
