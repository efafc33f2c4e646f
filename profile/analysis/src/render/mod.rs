//! Results as text and as pages.

mod document;
mod language;
pub(crate) mod page;
pub mod text;

pub use crate::model::setting::Setting;
pub use document::{Bar, Document};
pub use language::Language;
pub use text::Tone;
