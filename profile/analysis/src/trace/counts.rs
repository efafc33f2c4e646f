//! Counts what a written trace holds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Trace;
use super::layout::Layout;

/// How much a trace holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TraceCounts {
    /// Rows of slices.
    pub lanes: usize,
    /// Slices.
    pub slices: usize,
    /// The same, by the id of their process.
    pub slices_by_pid: BTreeMap<u32, usize>,
    /// Slices that were left out because they lie outside the [`Window`](super::Window).
    pub cut_slices: usize,
    /// Arrows.
    pub arrows: usize,
    /// The same, by name.
    pub arrows_by_name: BTreeMap<&'static str, usize>,
    /// Arrows that were left out because they would point back in time.
    pub backward_arrows: usize,
    /// Arrows that were left out because their slices meet in one instant, and are drawn in the
    /// other order. This is no fault in the capture.
    pub tied_arrows: usize,
    /// The size of the JSON before any compression; `None` for protobuf.
    pub json_bytes: Option<u64>,
}

impl TraceCounts {
    pub(super) fn new<K>(trace: &Trace<K>, layout: &Layout) -> Self {
        let mut counts = Self {
            lanes: layout.lanes.len(),
            slices: layout.order.len(),
            cut_slices: trace.slices.len() - layout.order.len(),
            arrows: trace.arrows.len(),
            backward_arrows: layout.backward_arrows,
            tied_arrows: layout.tied_arrows,
            ..Self::default()
        };
        let mut by_lane = vec![0; layout.lanes.len()];
        for &index in &layout.order {
            by_lane[layout.lane_of[index]] += 1;
        }
        for (lane, slices) in layout.lanes.iter().zip(by_lane) {
            *counts.slices_by_pid.entry(lane.pid).or_default() += slices;
        }
        for same in trace.arrows.chunk_by(|a, b| a.name == b.name) {
            *counts.arrows_by_name.entry(same[0].name).or_default() += same.len();
        }
        counts
    }
}
