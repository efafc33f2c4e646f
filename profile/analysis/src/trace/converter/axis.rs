//! Puts a device's counter, its host's clock and the root host's clock on one time axis.

use serde::Serialize;
use simpler_abi::{Cycles, Nanos};
use simpler_capture::nodes::NodeClock;
use simpler_capture::swimlane::{ClockBounds, ClockMap, HostTimeline, Swimlane};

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
    /// The device's records lie in the middle of the host's span that is known to hold them.
    ContainmentSpliced {
        /// Half of the room that they leave in it.
        uncertainty_ns: u64,
    },
    /// The device's first record is put where the host's last one ends. The true gap is unknown.
    CausalComposite {
        /// Why the clocks could not be related.
        reason: String,
    },
}

/// Where a host's clock lies on the axis.
#[derive(Clone, Copy, Default)]
pub(super) struct HostAxis<'a> {
    /// The root's time at zero.
    pub(super) origin: Nanos,
    /// `None` for the root.
    pub(super) clock: Option<&'a NodeClock>,
}

impl HostAxis<'_> {
    pub(super) fn at(self, time: Nanos) -> Nanos {
        let root = self.clock.map_or(time, |clock| clock.to_root(time));
        Nanos(root.0.saturating_sub(self.origin.0))
    }
}

/// Where a device's counter lies on its host's clock.
#[derive(Clone, Copy)]
enum Placement {
    Mapped(ClockMap),
    /// The device's first stamp lies at this time, and the rest follow at this frequency.
    From(Cycles, Nanos, u64),
}

impl Placement {
    fn nominal(swimlane: &Swimlane, at: Nanos) -> Self {
        let [first, _] = device_extent(swimlane).unwrap_or_default();
        Self::From(first, at, swimlane.clock_hz.get())
    }

    /// An unset stamp lies no later than any other.
    fn on_host(self, stamp: Cycles) -> Nanos {
        match self {
            Self::Mapped(map) => map.to_host(stamp).unwrap_or_default(),
            Self::From(first, at, hz) => {
                Nanos(at.0.saturating_add(stamp.since(first).to_nanos(hz).0))
            }
        }
    }
}

/// A measured relation between a device's counter and its host's clock.
#[derive(Clone, Copy)]
pub(crate) struct Join {
    placement: Placement,
    /// How far it may be off, either way.
    pub(crate) uncertainty: Nanos,
    /// The host's time at the device's first stamp and at its last, if it has any.
    pub(crate) extent: Option<[Nanos; 2]>,
}

impl Join {
    /// By what the capture itself holds, or the reason why that is not enough.
    pub(super) fn recorded(swimlane: &Swimlane) -> Result<Self, String> {
        refuse_virtual(swimlane)?;
        let anchors = match (&swimlane.clock_anchors, swimlane.clock_bounds) {
            (Some(anchors), _) => anchors,
            (None, Some(bounds)) => return Ok(Self::bounded(swimlane, bounds)),
            (None, None) => return Err("the capture has no clock anchors".to_owned()),
        };
        let map = anchors.map().map_err(|reason| reason.to_string())?;
        let mut ends = device_extent(swimlane).into_iter().flatten();
        if ends.any(|stamp| map.to_host(stamp).is_none()) {
            return Err("device records lie outside the clock anchors".to_owned());
        }
        Ok(Self::new(
            swimlane,
            Placement::Mapped(map),
            map.uncertainty(),
        ))
    }

    /// By a span of the host that holds every record of the device; `None` if it is too short.
    pub(super) fn within(swimlane: &Swimlane, [start, end]: [Nanos; 2]) -> Option<Self> {
        let [first, last] = device_extent(swimlane).unwrap_or_default();
        let length = last.since(first).to_nanos(swimlane.clock_hz.get());
        let bounds = ClockBounds {
            cycles: first,
            earliest: start,
            latest: Nanos(end.0.checked_sub(length.0).filter(|&it| it >= start.0)?),
        };
        Some(Self::bounded(swimlane, bounds))
    }

    fn bounded(swimlane: &Swimlane, bounds: ClockBounds) -> Self {
        let [first, _] = device_extent(swimlane).unwrap_or_default();
        let [later, earlier] = [first.since(bounds.cycles), bounds.cycles.since(first)]
            .map(|cycles| cycles.to_nanos(swimlane.clock_hz.get()).0);
        let room = bounds.latest.0 - bounds.earliest.0;
        let middle = bounds.earliest.0 + room / 2;
        let at = Nanos(middle.saturating_add(later).saturating_sub(earlier));
        Self::new(
            swimlane,
            Placement::nominal(swimlane, at),
            Nanos(room.div_ceil(2)),
        )
    }

    fn new(swimlane: &Swimlane, placement: Placement, uncertainty: Nanos) -> Self {
        let extent = device_extent(swimlane).map(|ends| ends.map(|it| placement.on_host(it)));
        Self {
            placement,
            uncertainty,
            extent,
        }
    }

    pub(crate) fn alignment(&self) -> Alignment {
        let uncertainty_ns = self.uncertainty.0;
        match self.placement {
            Placement::Mapped(_) => Alignment::ClockAligned { uncertainty_ns },
            Placement::From(..) => Alignment::ContainmentSpliced { uncertainty_ns },
        }
    }

    /// The host's time at the capture's earliest record, the host's own included.
    pub(super) fn start(&self, swimlane: &Swimlane) -> Option<Nanos> {
        let host = swimlane.host.as_ref().and_then(HostTimeline::extent);
        let device = self.extent.map(|[start, _]| start);
        host.map(|(start, _)| start).into_iter().chain(device).min()
    }
}

/// Anchors would stretch modelled time to however long the simulation took.
pub(super) fn refuse_virtual(swimlane: &Swimlane) -> Result<(), String> {
    if swimlane.provenance.is_virtual() {
        return Err("the device's clock is virtual".to_owned());
    }
    Ok(())
}

/// Where a capture's records lie in a trace.
pub(super) struct Axis<'a> {
    hz: u64,
    host: HostAxis<'a>,
    device: Placement,
    /// `None` if the trace has no host records.
    pub(super) alignment: Option<Alignment>,
}

impl<'a> Axis<'a> {
    /// For a capture alone. Zero is its earliest record.
    pub(super) fn new(swimlane: &Swimlane) -> Self {
        let from = |origin| HostAxis {
            origin,
            clock: None,
        };
        let unaligned = |origin, at, alignment| Self {
            hz: swimlane.clock_hz.get(),
            host: from(origin),
            device: Placement::nominal(swimlane, at),
            alignment,
        };
        let Some((start, end)) = swimlane.host.as_ref().and_then(HostTimeline::extent) else {
            return unaligned(Nanos(0), Nanos(0), None);
        };
        match Join::recorded(swimlane) {
            Ok(join) => Self::joined(swimlane, &join, from(join.start(swimlane).unwrap_or(start))),
            Err(reason) => unaligned(start, end, Some(Alignment::CausalComposite { reason })),
        }
    }

    /// For a capture among the records of its host.
    pub(super) fn joined(swimlane: &Swimlane, join: &Join, host: HostAxis<'a>) -> Self {
        Self {
            hz: swimlane.clock_hz.get(),
            host,
            device: join.placement,
            alignment: Some(join.alignment()),
        }
    }

    /// Where a device stamp lies. An unset one lies no later than any other.
    pub(super) fn device(&self, stamp: Cycles) -> Nanos {
        self.host(self.device.on_host(stamp))
    }

    /// Where a reading of the host's clock lies.
    pub(super) fn host(&self, time: Nanos) -> Nanos {
        self.host.at(time)
    }

    /// The host's time at zero.
    pub(super) fn origin(&self) -> Nanos {
        self.host.origin
    }

    /// The time between two device stamps, as the device measured it.
    pub(super) fn between(&self, start: Cycles, end: Cycles) -> Nanos {
        end.since(start).to_nanos(self.hz)
    }

    /// Whether the distance from a host record to a device record means anything.
    pub(super) fn is_aligned(&self) -> bool {
        !matches!(
            self.alignment,
            None | Some(Alignment::CausalComposite { .. })
        )
    }
}

/// The device's first stamp and its last.
fn device_extent(swimlane: &Swimlane) -> Option<[Cycles; 2]> {
    let rows = swimlane.tasks.iter();
    let phases = swimlane.schedulers.iter().flat_map(|stream| &stream.phases);
    let submits = swimlane.orchestrators.iter().flatten();
    rows.flat_map(|row| [row.dispatch, row.receive, row.end, row.finish])
        .chain(phases.flat_map(|phase| [phase.start, phase.end]))
        .chain(submits.flat_map(|submit| [submit.start, submit.end]))
        .chain(swimlane.lifecycle.iter().flat_map(|record| record.stamps))
        .chain((swimlane.lifecycle_steps()).flat_map(|(_, start, end)| [start, end]))
        .filter(|stamp| stamp.0 != 0)
        .map(|stamp| [stamp; 2])
        .reduce(|all, next| [all[0].min(next[0]), all[1].max(next[1])])
}
