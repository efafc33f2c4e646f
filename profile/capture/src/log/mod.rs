//! The host log: ordinary messages, `[STRACE]` spans and the `[CLOCK_ANCHOR]`.
//!
//! A record is one line: `[mono_ns=<n>][T0x<hex>][<LEVEL>] <function>: <text>`.

pub mod attributes;
mod colour;
mod encode;
mod level;
mod read;
mod record;
pub mod span_names;
#[cfg(test)]
mod tests;

use std::str::FromStr;

use simpler_abi::Nanos;

pub(crate) use colour::ColourFilter;
pub use encode::{Message, Prefix, encode_clock_anchor, encode_message, encode_span};
pub use level::{Level, ParseLevelError};
pub use read::{Occurrences, Skipped, read_records, read_spans};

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

impl<'a> Span<'a> {
    /// The attributes, as keys and values.
    pub fn pairs(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let words = self.attributes.split_ascii_whitespace();
        words.filter_map(|word| word.split_once('='))
    }

    /// The value of the first attribute with this key.
    pub fn attribute(&self, key: &str) -> Option<&'a str> {
        self.pairs().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    /// The value of an attribute, if it has that and the value is of its type.
    pub fn get<T: FromStr>(&self, key: attributes::Key<T>) -> Option<T> {
        self.attribute(key.name)?.parse().ok()
    }

    /// Whether `ts` is an offset on the device's clock, which no host time can be compared with.
    pub fn on_device_clock(&self) -> bool {
        span_names::is_within(self.name, span_names::DEVICE_WALL)
            || self.attribute("clk") == Some("dev")
    }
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

/// What a log holds for programs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A `[STRACE]` record.
    Span(Span<'a>),
    /// A `[CLOCK_ANCHOR]` record.
    Anchor(ClockAnchor),
    /// A `bind phase=` message: a stretch of some `chip.run.bind` span, on the host's clock.
    BindPhase {
        /// The kind of work.
        phase: &'a str,
        /// It began.
        start: Nanos,
        /// The length.
        dur: Nanos,
        /// `key=value` pairs separated by spaces.
        attributes: &'a str,
    },
    /// A `[HOSTLOG_DROPS]` record: a process could not write all its records.
    Drops {
        /// The process.
        pid: u32,
        /// How many it has lost so far.
        total: u64,
    },
}
