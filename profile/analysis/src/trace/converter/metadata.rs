//! What the trace of one capture says about itself.

use simpler_abi::Nanos;
use simpler_capture::swimlane::Swimlane;

use super::Alignment;
use crate::trace::Trace;
use crate::{Grounds, Profile};

/// `origin` is the host's time at zero, which counts only with an `alignment`.
pub(crate) fn add<K>(
    trace: &mut Trace<K>,
    profile: &Profile,
    alignment: Option<&Alignment>,
    origin: Nanos,
) {
    let swimlane = &profile.swimlane;
    add_provenance(trace, swimlane, profile.grounds());
    if let Some(epoch) = swimlane.epoch {
        trace.metadata("run_epoch", epoch);
    }
    if let Some(lost) = swimlane.lost_with_host() {
        add_status(trace, lost.total() == 0);
    }
    let (layout, uncertainty) = match alignment {
        None => return,
        Some(Alignment::ClockAligned { uncertainty_ns }) => ("clock_aligned", uncertainty_ns),
        Some(Alignment::ContainmentSpliced { uncertainty_ns }) => {
            ("containment_spliced", uncertainty_ns)
        }
        Some(Alignment::CausalComposite { reason }) => {
            trace.metadata("layout", "causal_composite");
            trace.metadata("cross_domain_gap_unknown", true);
            return trace.metadata("unaligned_reason", reason);
        }
    };
    trace.metadata("layout", layout);
    trace.metadata("max_uncertainty_ns", uncertainty);
    trace.metadata("timeline_origin_ns", origin.0.to_string());
}

pub(crate) fn add_provenance<K>(trace: &mut Trace<K>, swimlane: &Swimlane, grounds: &Grounds) {
    for (key, value) in swimlane.provenance.entries() {
        trace.metadata(key, value);
    }
    if !grounds.is_empty() {
        trace.metadata("grounds", grounds);
    }
    if let Some(seed) = swimlane.sim_seed {
        trace.metadata("sim_seed", seed.to_string());
    }
}

pub(crate) fn add_status<K>(trace: &mut Trace<K>, is_whole: bool) {
    trace.metadata(
        "trace_status",
        if is_whole { "complete" } else { "partial" },
    );
}
