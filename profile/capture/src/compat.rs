//! What `hw-native-sys/simpler` spells otherwise, in its present or its older versions.
//!
//! Readers turn these forms into ours as they load, so no analysis meets them.

use crate::CaptureFile;
use crate::log::span_names::{RUN, is_within};

/// Older spellings of a span name's first segments, and the present ones.
const RENAMED_SPANS: [(&str, &str); 6] = [
    ("run_prepared", RUN),
    ("simpler_run", RUN),
    ("simpler_prewarm", "chip.prewarm"),
    ("l3", "node"),
    ("host", "node"),
    ("pod", "network1"),
];

/// If a span's name begins in an older way, the present beginning and the rest of the name.
#[inline]
pub(crate) fn renamed_span(name: &str) -> Option<(&'static str, &str)> {
    let first = name.as_bytes().first();
    let mut candidates = (RENAMED_SPANS.iter()).filter(|it| it.0.as_bytes().first() == first);
    let (old, new) = candidates.find(|(old, _)| is_within(name, old))?;
    Some((new, &name[old.len()..]))
}

/// Patterns of the other names that a file may have, the likeliest first.
pub(crate) fn other_names(file: CaptureFile) -> &'static [&'static str] {
    match file {
        CaptureFile::Swimlane => &["l2_swimlane_records.json", "l2_perf_records.json"],
        CaptureFile::NameMap => &["name_map*.json"],
        CaptureFile::Log => &["host.*.log"],
        CaptureFile::Trace => &["merged_swimlane_*.json"],
        _ => &[],
    }
}
