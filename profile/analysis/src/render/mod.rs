//! Results as text and as pages.

mod core_swimlane;
mod critical_path;
pub(crate) mod diff;
mod document;
mod hazards;
mod language;
pub(crate) mod page;
pub(crate) mod report;
mod sched_overhead;
mod strace_timing;
mod swimlane_converter;
pub mod text;
pub(crate) mod what_if;

pub use crate::model::setting::Setting;
pub use document::{Bar, Document};
pub use language::Language;
pub use text::Tone;
