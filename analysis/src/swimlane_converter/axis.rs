//! Puts the device's counter and the host's clock on one time axis.

use serde::Serialize;
use simpler_abi::{Cycles, Nanos};
use simpler_artifacts::swimlane::{ClockMap, HostTimeline, Swimlane};

use super::sim_clock;

/// How the host's records and the device's share the trace's time axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "layout", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Alignment {
    /// The clock anchors relate the two.
    ClockAligned {
        /// How far the device's records may be off against the host's, either way.
        uncertainty_ns: u64,
    },
    /// The device's first record is put where the host's last one ends. The true gap is unknown.
    CausalComposite {
        /// Why the clocks could not be related.
        reason: String,
    },
}

/// A time axis whose zero is the capture's earliest record.
pub(super) struct Axis {
    hz: u64,
    host_origin: Nanos,
    device: Placement,
    /// `None` if the capture has no host records.
    pub(super) alignment: Option<Alignment>,
}

enum Placement {
    Mapped(ClockMap),
    /// The device's first stamp lies at this time, and the rest follow at the nominal frequency.
    From(Cycles, Nanos),
}

impl Axis {
    pub(super) fn new(swimlane: &Swimlane) -> Self {
        let extent = device_extent(swimlane);
        let first = extent.map_or(Cycles(0), |(first, _)| first);
        let mut axis = Self {
            hz: swimlane.clock_hz.get(),
            host_origin: Nanos(0),
            device: Placement::From(first, Nanos(0)),
            alignment: None,
        };
        let Some((start, end)) = swimlane.host.as_ref().and_then(HostTimeline::extent) else {
            return axis;
        };
        match clock_map(swimlane, extent) {
            Ok(map) => {
                axis.host_origin = map.to_host(first).map_or(start, |first| first.min(start));
                axis.device = Placement::Mapped(map);
                let uncertainty_ns = map.uncertainty().0;
                axis.alignment = Some(Alignment::ClockAligned { uncertainty_ns });
            }
            Err(reason) => {
                axis.host_origin = start;
                axis.device = Placement::From(first, axis.host(end));
                axis.alignment = Some(Alignment::CausalComposite { reason });
            }
        }
        axis
    }

    /// Where a device stamp lies. An unset one lies no later than any other.
    pub(super) fn device(&self, stamp: Cycles) -> Nanos {
        match self.device {
            Placement::Mapped(map) => self.host(map.to_host(stamp).unwrap_or_default()),
            Placement::From(first, at) => Nanos(at.0.saturating_add(self.between(first, stamp).0)),
        }
    }

    /// Where a reading of the host's clock lies.
    pub(super) fn host(&self, time: Nanos) -> Nanos {
        Nanos(time.0.saturating_sub(self.host_origin.0))
    }

    /// The time between two device stamps, as the device measured it.
    pub(super) fn between(&self, start: Cycles, end: Cycles) -> Nanos {
        end.since(start).to_nanos(self.hz)
    }

    /// Whether the distance from a host record to a device record means anything.
    pub(super) fn is_aligned(&self) -> bool {
        matches!(self.device, Placement::Mapped(_))
    }
}

/// A map that covers `extent`, or the reason why there is none.
fn clock_map(swimlane: &Swimlane, extent: Option<(Cycles, Cycles)>) -> Result<ClockMap, String> {
    // Anchors would stretch modelled time to however long the simulation took.
    if sim_clock::is_virtual(swimlane) {
        return Err("the device's clock is virtual".to_owned());
    }
    let anchors = swimlane.clock_anchors.as_ref();
    let anchors = anchors.ok_or("the capture has no clock anchors")?;
    let map = anchors.map().map_err(|reason| reason.to_string())?;
    if extent.is_some_and(|(first, last)| map.to_host(first).and(map.to_host(last)).is_none()) {
        return Err("device records lie outside the clock anchors".to_owned());
    }
    Ok(map)
}

/// The device's first stamp and its last.
fn device_extent(swimlane: &Swimlane) -> Option<(Cycles, Cycles)> {
    let rows = swimlane.tasks.iter();
    let phases = swimlane.schedulers.iter().flat_map(|stream| &stream.phases);
    let submits = swimlane.orchestrators.iter().flatten();
    rows.flat_map(|row| [row.dispatch, row.receive, row.end, row.finish])
        .chain(phases.flat_map(|phase| [phase.start, phase.end]))
        .chain(submits.flat_map(|submit| [submit.start, submit.end]))
        .chain(swimlane.lifecycle.iter().flat_map(|record| record.stamps))
        .filter(|stamp| stamp.0 != 0)
        .map(|stamp| (stamp, stamp))
        .reduce(|all, next| (all.0.min(next.0), all.1.max(next.1)))
}
