//! Maps the device's counter to the host's clock, between two anchors.

use std::num::NonZeroU64;

use serde::Deserialize;
use simpler_abi::{Cycles, Nanos};

/// Why clock anchors relate nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unaligned {
    /// A unit is not one of those known.
    #[error("the clock anchors are in an unknown unit")]
    Unit,
    /// No reading from before the run is valid.
    #[error("no clock anchor from before the run is valid")]
    NoOpening,
    /// No reading from after the run is valid.
    #[error("no clock anchor from after the run is valid")]
    NoClosing,
    /// One of the clocks did not advance between the anchors.
    #[error("the clock anchors are out of order")]
    Order,
}

/// A line through the best anchor before a run and the best after it, so drift is spread evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockMap {
    opening: Anchor,
    cycles: NonZeroU64,
    nanos: NonZeroU64,
    uncertainty: Nanos,
}

/// A counter value, and the host's time then to within `uncertainty` either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Anchor {
    pub(super) cycles: Cycles,
    pub(super) host: Nanos,
    pub(super) uncertainty: Nanos,
}

impl ClockMap {
    pub(super) fn between(opening: Anchor, closing: Anchor) -> Result<Self, Unaligned> {
        let advance = |from, to: u64| NonZeroU64::new(to.saturating_sub(from));
        Ok(Self {
            opening,
            cycles: advance(opening.cycles.0, closing.cycles.0).ok_or(Unaligned::Order)?,
            nanos: advance(opening.host.0, closing.host.0).ok_or(Unaligned::Order)?,
            uncertainty: opening.uncertainty.max(closing.uncertainty),
        })
    }

    /// The host's time at a counter value, or `None` outside the anchors.
    pub fn to_host(&self, cycles: Cycles) -> Option<Nanos> {
        let elapsed = cycles.0.checked_sub(self.opening.cycles.0)?;
        let nanos =
            u128::from(elapsed) * u128::from(self.nanos.get()) / u128::from(self.cycles.get());
        (elapsed <= self.cycles.get()).then(|| Nanos(self.opening.host.0 + nanos as u64))
    }

    /// How far a mapped time may be off, either way.
    pub const fn uncertainty(&self) -> Nanos {
        self.uncertainty
    }
}

/// The host's time at one counter value lies between two bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockBounds {
    /// The counter value.
    pub cycles: Cycles,
    /// The earliest that it can be.
    pub earliest: Nanos,
    /// The latest, which is not before that.
    pub latest: Nanos,
}

/// `metadata.clock_alignment`. Only the status `bounded` relates the clocks.
#[derive(Deserialize)]
#[serde(try_from = "AlignmentRecord")]
pub(super) struct StoredAlignment(pub(super) Option<ClockBounds>);

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum AlignmentRecord {
    Bounded {
        device_anchor_cycles: NonZeroU64,
        host_anchor_min_ns: u64,
        host_anchor_max_ns: u64,
    },
    Unavailable,
}

impl TryFrom<AlignmentRecord> for StoredAlignment {
    type Error = &'static str;

    fn try_from(record: AlignmentRecord) -> Result<Self, Self::Error> {
        let AlignmentRecord::Bounded {
            device_anchor_cycles: cycles,
            host_anchor_min_ns: earliest,
            host_anchor_max_ns: latest,
        } = record
        else {
            return Ok(Self(None));
        };
        if latest < earliest {
            return Err("the bounds in clock_alignment are out of order");
        }
        Ok(Self(Some(ClockBounds {
            cycles: Cycles(cycles.get()),
            earliest: Nanos(earliest),
            latest: Nanos(latest),
        })))
    }
}
