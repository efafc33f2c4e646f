//! Result codes, each thread's last error, and the boundary that no panic crosses.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use simpler::binding::panic_message;
use simpler::{CompileError, Error, LogLevel, Status};

/// SIMPLER_OK, or one of SIMPLER_E_*. Later versions may add codes.
pub type simpler_result = i32;

/// The call did its work.
pub const SIMPLER_OK: simpler_result = 0;
/// A pointer is NULL, or an argument, a setting or a built file cannot be used.
pub const SIMPLER_E_INVALID: simpler_result = 1;
/// A handle is zero, has been freed, or is of another worker.
pub const SIMPLER_E_HANDLE: simpler_result = 2;
/// A source cannot be read or compiled.
pub const SIMPLER_E_COMPILE: simpler_result = 3;
/// A run failed on the device, and simpler_last_status says how; or it reads a failed run's output.
pub const SIMPLER_E_RUN: simpler_result = 4;
/// There is not enough memory.
pub const SIMPLER_E_MEMORY: simpler_result = 5;
/// An artifact cannot be written.
pub const SIMPLER_E_WRITE: simpler_result = 6;
/// The platform is missing or has failed, or a buffer was lost with its device.
pub const SIMPLER_E_DEVICE: simpler_result = 7;
/// A bug in simpler.
pub const SIMPLER_E_INTERNAL: simpler_result = 8;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug, Default)]
pub(crate) struct Failure {
    code: simpler_result,
    status: u32,
    message: CString,
}

impl Failure {
    pub(crate) fn new(code: simpler_result, message: impl Display) -> Self {
        let message = message.to_string().replace('\0', "\\0");
        Self {
            code,
            status: 0,
            message: CString::new(message).unwrap_or_default(),
        }
    }

    /// A null pointer, which has the same status here as in an orchestration.
    pub(crate) fn null(what: &str) -> Self {
        Self {
            status: Status::InvalidArgs.code(),
            ..Self::invalid(format_args!("{what} is NULL"))
        }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(SIMPLER_E_INVALID, message)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message.to_string_lossy())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            _ if error.status().is_some() => SIMPLER_E_RUN,
            Error::FailedInput { .. } => SIMPLER_E_RUN,
            Error::Config { .. } | Error::Invalid { .. } => SIMPLER_E_INVALID,
            Error::OutOfMemory { .. } => SIMPLER_E_MEMORY,
            Error::Write { .. } => SIMPLER_E_WRITE,
            _ => SIMPLER_E_DEVICE,
        };
        Self {
            status: error.status().map_or(0, |status| status.code()),
            ..Self::new(code, error)
        }
    }
}

impl From<CompileError> for Failure {
    fn from(error: CompileError) -> Self {
        Self::new(SIMPLER_E_COMPILE, error)
    }
}

thread_local! {
    static LAST: RefCell<Failure> = RefCell::default();
}

/// The body of an entry point.
pub(crate) fn call(work: impl FnOnce() -> Result) -> simpler_result {
    static LOG: Once = Once::new();
    let result = catch_unwind(AssertUnwindSafe(|| {
        LOG.call_once(|| simpler::start_log(LogLevel::default()));
        work()
    }));
    let failure = match result {
        Ok(Ok(())) => return SIMPLER_OK,
        Ok(Err(failure)) => failure,
        Err(payload) => Failure::new(
            SIMPLER_E_INTERNAL,
            format_args!("simpler panicked: {}", panic_message(&*payload)),
        ),
    };
    let code = failure.code;
    // A call from an exit handler comes after the thread's storage has gone.
    _ = LAST.try_with(|last| last.replace(failure));
    code
}

/// Why this thread's last failed call failed, or "". The text lasts until its next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_last_error() -> *const c_char {
    let text = LAST.try_with(|last| last.borrow().message.as_ptr());
    text.unwrap_or(c"".as_ptr())
}

/// The device's status code if that call failed there, 5 if it was given a NULL pointer, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_last_status() -> u32 {
    LAST.try_with(|last| last.borrow().status).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn no_panic_crosses_into_c() {
        extern "C" fn entry() -> simpler_result {
            call(|| panic!("a\0b"))
        }
        assert_eq!(entry(), SIMPLER_E_INTERNAL);
        // SAFETY: no call has failed since.
        let text = unsafe { CStr::from_ptr(simpler_last_error()) };
        assert_eq!(text, c"simpler panicked: a\\0b");
    }
}
