//! The log's level, and the caller's own spans.

use std::borrow::Cow;
use std::ffi::c_char;
use std::sync::Mutex;

use simpler::Span;
use simpler::binding::lock;

use crate::errors::{Failure, Result, call, simpler_result};
use crate::handles::{self, Object};
use crate::pointers::{fresh, path, text};

/// A stretch of the caller's own work, for the host swimlane.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct simpler_span {
    /// 0 for none.
    pub id: u64,
}

impl Object for Mutex<Span> {
    const NOUN: &str = "span";
}

/// A span's text, which may hold a file's name and so need not be UTF-8.
unsafe fn label<'a>(start: *const c_char, what: &str) -> Result<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { path(start, what) }?.to_string_lossy())
}

/// Sets what this process writes to stderr: "debug", "info", "timing", "warn", "error" or "null".
/// Spans and markers are written at the default, "timing", and below. A session's log gets them at any level.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_set_log_level(level: *const c_char) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let level = unsafe { text(level, "level") }?;
        simpler::start_log(level.parse().map_err(Failure::invalid)?);
        Ok(())
    })
}

/// Begins the span `ext.<producer>.<name>`, on this thread's lane. `producer` names your program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_span_begin(
    producer: *const c_char,
    name: *const c_char,
    span: *mut simpler_span,
) -> simpler_result {
    // SAFETY: the header's contract.
    call(|| unsafe {
        let handle = fresh(span, "span")?;
        let span = Span::new(&label(producer, "producer")?, &label(name, "name")?);
        handle.id = handles::add(Mutex::new(span), 0)?;
        Ok(())
    })
}

/// Adds an attribute. White space and `=` become `_`, and 192 bytes of them all are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_span_set(
    span: simpler_span,
    key: *const c_char,
    value: *const c_char,
) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let (key, value) = unsafe { (label(key, "key")?, label(value, "value")?) };
        lock(&*handles::get::<Mutex<Span>>(span.id)?).set(&key, &*value);
        Ok(())
    })
}

/// Ends a span, writes it to the log, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_span_end(span: simpler_span) -> simpler_result {
    call(|| handles::remove::<Mutex<Span>>(span.id))
}
