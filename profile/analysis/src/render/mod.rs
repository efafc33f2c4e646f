//! Results as text and as pages.

pub(crate) mod basis;
mod core_swimlane;
mod critical_path;
pub(crate) mod deps_viewer;
pub(crate) mod device_log;
pub(crate) mod diff;
mod document;
pub(crate) mod dump_viewer;
mod graph_view;
mod hazards;

pub(crate) mod page;
mod pmu;
pub(crate) mod report;
pub(crate) mod report_page;
mod sched_overhead;
mod scope_stats_plot;
mod strace_timing;
mod swimlane_converter;
mod tasks;
pub mod text;
pub(crate) mod what_if;

pub(crate) use crate::{Language, Setting};
pub use document::{Bar, Document};

pub use text::Tone;
