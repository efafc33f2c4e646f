//! What `hw-native-sys/simpler` spells otherwise, in its present or its older versions.
//!
//! Readers turn these forms into ours as they load, so no analysis meets them.

use crate::CaptureFile;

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
