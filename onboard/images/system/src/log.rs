//! Lines for the device log, through CANN's dlog if the process has it.

use core::ffi::{CStr, c_char, c_void};
use core::fmt::Display;
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use simpler_abi::Text;

use crate::files::symbol;

const AICPU_MODULE: i32 = 36;

type Check = unsafe extern "C" fn(module: i32, level: i32) -> i32;
type Record = unsafe extern "C" fn(module: i32, level: i32, format: *const c_char, ...);

static CHECK: Symbol = Symbol::new(c"CheckLogLevel");
static RECORD: Symbol = Symbol::new(c"DlogRecord");

/// A function of the process that is looked up until it has been found, since `dlsym` takes a lock.
struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicPtr::new(ptr::null_mut()),
        }
    }

    fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            self.address.store(symbol(self.name), Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// dlog's levels, as far as they are used.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    /// Shown from `ASCEND_GLOBAL_LOG_LEVEL=1`.
    Info = 1,
    /// Shown by default.
    Error = 3,
}

/// Whether lines of `level` reach the log.
pub fn is_shown(level: Level) -> bool {
    // SAFETY: this is the signature of CANN's function, which takes any numbers.
    unsafe {
        let check = transmute::<*mut c_void, Option<Check>>(CHECK.address());
        check.is_some_and(|check| check(AICPU_MODULE, level as i32) != 0)
    }
}

/// Writes one line, which starts with the caller's position as those of CANN's own macros do.
#[track_caller]
pub fn log(level: Level, message: impl Display) {
    // SAFETY: this is the signature of CANN's function.
    let record = unsafe { transmute::<*mut c_void, Option<Record>>(RECORD.address()) };
    if let Some(record) = record.filter(|_| is_shown(level)) {
        let caller = core::panic::Location::caller();
        let file = caller.file();
        let line = caller.line();
        let file = file.rsplit('/').next().unwrap_or(file);
        let text = Text::<768>::new(format_args!("[{file}:{line}]simpler: {message}"));
        let len = text.as_str().len() as i32;
        let text = text.as_str().as_ptr();
        // SAFETY: the format takes a length and that many bytes.
        unsafe { record(AICPU_MODULE, level as i32, c"%.*s".as_ptr(), len, text) };
    }
}
