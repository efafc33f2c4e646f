//! The host log: ordinary messages, `[STRACE]` spans and the `[CLOCK_ANCHOR]`.
//!
//! A record is one line: `[mono_ns=<n>][T0x<hex>][<LEVEL>] <function>: <text>`.

mod encode;
mod level;
mod read;
mod record;
pub mod span_names;
#[cfg(test)]
mod tests;

use simpler_abi::Nanos;

pub use encode::{Message, Prefix, encode_clock_anchor, encode_message, encode_span};
pub use level::{Level, ParseLevelError};
pub(crate) use read::ColourFilter;
pub use read::{Occurrences, Skipped, read_spans};

/// The attribute that puts a span on the device clock.
pub const DEVICE_CLOCK: &str = "clk=dev";

const PREFIX_MARKER: &str = "[mono_ns=";
const SPAN_MARKER: &str = "[STRACE]";
const ANCHOR_MARKER: &str = "[CLOCK_ANCHOR]";

/// A timed interval: one `[STRACE]` record, with its text unescaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    /// The process.
    pub pid: u32,
    /// The thread, as `gettid` gives it.
    pub tid: u32,
    /// The process's run counter, from 1.
    pub inv: u64,
    /// A hash of the callable.
    pub hid: u64,
    /// Nesting; 0 is a root.
    pub depth: u32,
    /// A dotted name, such as those in [`span_names`]. 64 bytes are kept, after escaping.
    pub name: &'a str,
    /// Monotonic host time or, with [`DEVICE_CLOCK`], an offset from the run's device origin.
    pub ts: Nanos,
    /// The length.
    pub dur: Nanos,
    /// `key=value` pairs separated by spaces. 192 bytes are kept, after escaping.
    pub attributes: &'a str,
}

/// One instant on both host clocks, which turns a process's monotonic times into dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockAnchor {
    /// The process.
    pub pid: u32,
    /// `CLOCK_MONOTONIC`.
    pub mono: Nanos,
    /// `CLOCK_REALTIME`.
    pub wall: Nanos,
}
