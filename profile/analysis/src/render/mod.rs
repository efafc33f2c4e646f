//! Results as text and as pages.

mod core_swimlane;
mod document;
mod language;
pub(crate) mod page;
mod strace_timing;
mod swimlane_converter;
pub mod text;

pub use crate::model::setting::Setting;
pub use document::{Bar, Document};
pub use language::Language;
pub use text::Tone;
