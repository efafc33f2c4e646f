//! Results as text and as pages.

pub(crate) mod page;
pub mod text;
