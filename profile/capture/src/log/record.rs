//! Parses the text that follows a record's marker.

use simpler_abi::Nanos;

use super::attributes::RUN_EPOCH;
use super::span_names::{self, is_within};
use super::{ClockAnchor, DEVICE_CLOCK, Record, Span};
use crate::compat;

/// The first wall time with as many digits as today's.
const YEAR_2001: Nanos = Nanos(10u64.pow(18));

/// Which [`Record`] a marker announces.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Span,
    Anchor,
    BindPhase,
    Drops,
}

/// What follows a record's text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// The end of its line.
    Line,
    /// Another record, on the same line.
    NextRecord,
    /// The end of the log, or bytes that no writer puts in a record.
    Abrupt,
}

/// Why text after a marker gives no record.
pub(super) enum Flaw {
    /// The marker is only mentioned.
    NotARecord,
    Damaged,
    UnknownVersion,
}

/// Room for a name and attributes that differ from their text in the log.
#[derive(Default)]
pub(super) struct Scratch {
    name: String,
    attributes: String,
}

/// `text` is the ASCII that follows the marker.
pub(super) fn parse<'a>(
    kind: Kind,
    text: &'a [u8],
    ending: Ending,
    scratch: &'a mut Scratch,
) -> Result<Record<'a>, Flaw> {
    let mut fields = Fields(str::from_utf8(text).map_err(|_| Flaw::Damaged)?);
    let record = match kind {
        Kind::Span => fields.version_1(ending)?.span(ending, scratch),
        Kind::Anchor => fields.version_1(ending)?.anchor(ending),
        Kind::BindPhase => fields.bind_phase(ending),
        Kind::Drops => fields.version_1(ending)?.drops(),
    };
    record.ok_or(Flaw::Damaged)
}

/// The part of a record that is still to be read.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn version_1(&mut self, ending: Ending) -> Result<&mut Self, Flaw> {
        if self.after(b"v=").is_none() {
            let opening = self.0.trim_ascii_start();
            let cut = opening == "v" || (opening.is_empty() && ending != Ending::Line);
            return Err(if cut { Flaw::Damaged } else { Flaw::NotARecord });
        }
        match self.number(b"v=") {
            Some(1u64) => Ok(self),
            Some(_) => Err(Flaw::UnknownVersion),
            None => Err(Flaw::Damaged),
        }
    }

    fn span(&mut self, ending: Ending, scratch: &'a mut Scratch) -> Option<Record<'a>> {
        let span = Span {
            pid: self.number(b"pid=")?,
            tid: self.number(b"tid=")?,
            inv: self.number(b"inv=")?,
            hid: u64::from_str_radix(self.value(b"hid=")?, 16).ok()?,
            depth: self.number(b"depth=")?,
            name: present_name(self.value(b"name=")?, &mut scratch.name),
            ts: Nanos(self.number(b"ts=")?),
            dur: Nanos(self.number(b"dur=")?),
            attributes: unescape(self.attributes(ending)?, &mut scratch.attributes),
        };
        let on_device = || is_within(span.name, span_names::DEVICE_WALL);
        let whole = match (span.attributes, ending) {
            (DEVICE_CLOCK, _) | ("", Ending::Line) => true,
            // These always have attributes.
            ("", _) => !on_device() && !span_names::is_host_level(span.name),
            // These two come last, and show that they are whole.
            (attributes, Ending::Abrupt) => {
                attributes.ends_with(DEVICE_CLOCK)
                    || attributes.ends_with(&format!(" {}", RUN_EPOCH.is(span.inv)))
            }
            (attributes, _) => !(DEVICE_CLOCK.starts_with(attributes) && on_device()),
        };
        whole.then_some(Record::Span(span))
    }

    fn anchor(&mut self, ending: Ending) -> Option<Record<'a>> {
        let anchor = ClockAnchor {
            pid: self.number(b"pid=")?,
            mono: Nanos(self.number(b"mono_ns=")?),
            wall: Nanos(self.number(b"wall_ns=")?),
        };
        (ending == Ending::Line || anchor.wall >= YEAR_2001).then_some(Record::Anchor(anchor))
    }

    fn bind_phase(&mut self, ending: Ending) -> Option<Record<'a>> {
        Some(Record::BindPhase {
            phase: self.value(b"")?,
            start: Nanos(self.number(b"start_ns=")?),
            dur: Nanos(self.number(b"dur_ns=")?),
            attributes: self
                .attributes(ending)
                .filter(|_| ending != Ending::Abrupt)?,
        })
    }

    fn drops(&mut self) -> Option<Record<'a>> {
        let pid = self.number(b"pid=")?;
        self.value(b"new=")?;
        let total = self.number(b"total=")?;
        (!self.0.is_empty()).then_some(Record::Drops { pid, total })
    }

    /// A space is always written after a duration; without it, more digits may have followed.
    fn attributes(&self, ending: Ending) -> Option<&'a str> {
        (ending == Ending::Line || !self.0.is_empty()).then(|| self.0.trim_ascii())
    }

    #[inline]
    fn number<T: TryFrom<u64>, const N: usize>(&mut self, key: &[u8; N]) -> Option<T> {
        let rest = self.after(key)?;
        let mut number = 0u64;
        let mut digits = 0;
        while let Some(&byte @ b'0'..=b'9') = rest.as_bytes().get(digits) {
            number = number.wrapping_mul(10).wrapping_add((byte - b'0').into());
            digits += 1;
        }
        self.0 = &rest[digits..];
        // Up to 19 digits cannot have wrapped.
        if digits == 0 || digits > 19 {
            number = rest[..digits].parse().ok()?;
        }
        let ends = matches!(self.0.as_bytes(), [] | [b' ' | b'\t', ..]);
        number.try_into().ok().filter(|_| ends)
    }

    #[inline]
    fn value<const N: usize>(&mut self, key: &[u8; N]) -> Option<&'a str> {
        let rest = self.after(key)?;
        let length = memchr::memchr2(b' ', b'\t', rest.as_bytes());
        let (value, rest) = rest.split_at(length.unwrap_or(rest.len()));
        self.0 = rest;
        (!value.is_empty()).then_some(value)
    }

    /// What follows `key`, if that comes next. Its fixed length makes the comparison one step.
    #[inline]
    fn after<const N: usize>(&self, key: &[u8; N]) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start();
        (rest.as_bytes().first_chunk() == Some(key)).then(|| &rest[N..])
    }
}

fn present_name<'a>(written: &'a str, scratch: &'a mut String) -> &'a str {
    let Some((new, rest)) = compat::renamed_span(written) else {
        return unescape(written, scratch);
    };
    scratch.clear();
    scratch.push_str(new);
    scratch.push_str(unescape(rest, &mut String::new()));
    scratch
}

fn unescape<'a>(written: &'a str, scratch: &'a mut String) -> &'a str {
    if memchr::memchr(b'%', written.as_bytes()).is_none() {
        return written;
    }
    let decoded = percent_encoding::percent_decode_str(written);
    *scratch = decoded.decode_utf8_lossy().into_owned();
    scratch
}
