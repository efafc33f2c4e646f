//! The error of kernels and orchestration functions.

use alloc::boxed::Box;
use core::fmt;

use simpler_abi::{Fault, Status, TaskLabel};

use crate::site::{At, Site};

/// The result of a kernel, an orchestration function, or a call that either makes.
pub type Result<T = ()> = core::result::Result<T, Error>;

/// Stops the run when a kernel or an orchestration function returns it. The host reports its
/// message and the source line at which it was made.
#[derive(Debug)]
pub struct Error(Box<Fault>);

impl Error {
    /// An error of the caller's own.
    #[cold]
    #[track_caller]
    pub fn new(message: impl fmt::Display) -> Self {
        Self::with_status(Status::ExplicitOrchFatal, Site::caller(), message)
    }

    /// The caller misused the runtime.
    #[cold]
    #[track_caller]
    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::invalid_at(Site::caller(), message)
    }

    /// The code at `site` misused the runtime.
    #[cold]
    pub(crate) fn invalid_at(site: Site, message: impl fmt::Display) -> Self {
        Self::with_status(Status::InvalidArgs, site, message)
    }

    /// Names the task that was being submitted, if it has a label.
    #[cold]
    pub(crate) fn in_task(mut self, label: Option<&TaskLabel>) -> Self {
        self.0.label = label.copied().unwrap_or(TaskLabel::EMPTY);
        self
    }

    fn with_status(status: Status, site: Site, message: impl fmt::Display) -> Self {
        Fault::new(status).saying(message).at(site).into()
    }
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self(Box::new(fault))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        *error.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.message.as_str(), Status::from_code(self.0.status)) {
            ("", Some(status)) => status.fmt(f),
            _ => self.0.reason().fmt(f),
        }
    }
}

impl core::error::Error for Error {}
