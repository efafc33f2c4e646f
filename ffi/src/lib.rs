//! Declarations of CANN's four host libraries, and a loader that finds them at run time.
//!
//! - Names are C's own, so CANN's manual documents them. An enum is an integer alias, and a
//!   constant has the type of the parameter or field that takes it.
//! - A library is a table of function pointers. It is never unloaded, so they never dangle.
//! - Nothing here calls CANN or decides how it should be called.
//!
//! `cargo test --features bindgen --test headers -- --nocapture` holds every declaration against
//! the headers in the folders of `CANN_INCLUDE_PATH` (absolute, colon-separated), or else those
//! of the install at `ASCEND_HOME_PATH`.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

#![allow(non_camel_case_types, non_snake_case)]

#[allow(missing_docs)]
pub mod acl;
#[allow(missing_docs)]
pub mod dlog;
mod error;
#[allow(missing_docs)]
pub mod hal;
mod library;
#[allow(missing_docs)]
pub mod rts;
mod search;
mod table;

pub use error::LoadError;
pub use search::Cann;
