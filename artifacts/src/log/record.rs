//! Parses the text of one `[STRACE]` record.

use std::str::FromStr;

use simpler_abi::Nanos;

use super::{DEVICE_CLOCK, Span, span_names};

/// Older spellings of a name's first segments, and the present ones.
const RENAMED: [(&str, &str); 6] = [
    ("run_prepared", span_names::RUN),
    ("simpler_run", span_names::RUN),
    ("simpler_prewarm", "chip.prewarm"),
    ("l3", "node"),
    ("host", "node"),
    ("pod", "network1"),
];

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

/// Why text after a marker gives no span.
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
    text: &'a [u8],
    ending: Ending,
    scratch: &'a mut Scratch,
) -> Result<Span<'a>, Flaw> {
    let text = str::from_utf8(text).map_err(|_| Flaw::Damaged)?;
    let opening = text.trim_ascii_start();
    if !opening.starts_with("v=") {
        let cut = ending != Ending::Line && "v=".starts_with(opening);
        return Err(if cut { Flaw::Damaged } else { Flaw::NotARecord });
    }
    let mut fields = Fields(text);
    if fields.number::<u32>("v=").ok_or(Flaw::Damaged)? != 1 {
        return Err(Flaw::UnknownVersion);
    }
    let span = fields.span().ok_or(Flaw::Damaged)?;
    let whole = match ending {
        Ending::Line => true,
        // A space is always written after `dur`; without it, more digits may have followed.
        _ if fields.0.is_empty() => false,
        Ending::NextRecord => true,
        Ending::Abrupt if span.attributes.is_empty() => {
            !span.name.contains(".runner_run.device_wall")
        }
        Ending::Abrupt => span.attributes.ends_with(DEVICE_CLOCK),
    };
    if !whole {
        return Err(Flaw::Damaged);
    }
    Ok(Span {
        name: present_name(span.name, &mut scratch.name),
        attributes: unescape(span.attributes, &mut scratch.attributes),
        ..span
    })
}

/// The part of a record that is still to be read.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn span(&mut self) -> Option<Span<'a>> {
        Some(Span {
            pid: self.number("pid=")?,
            tid: self.number("tid=")?,
            inv: self.number("inv=")?,
            hid: u64::from_str_radix(self.value("hid=")?, 16).ok()?,
            depth: self.number("depth=")?,
            name: self.value("name=")?,
            ts: Nanos(self.number("ts=")?),
            dur: Nanos(self.number("dur=")?),
            attributes: self.0.trim_ascii(),
        })
    }

    #[inline]
    fn number<T: FromStr>(&mut self, key: &str) -> Option<T> {
        self.value(key)?.parse().ok()
    }

    #[inline]
    fn value(&mut self, key: &str) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start().strip_prefix(key)?;
        let length = rest.bytes().position(|byte| byte <= b' ');
        let (value, rest) = rest.split_at(length.unwrap_or(rest.len()));
        self.0 = rest;
        (!value.is_empty()).then_some(value)
    }
}

fn present_name<'a>(written: &'a str, scratch: &'a mut String) -> &'a str {
    let renamed = RENAMED.iter().find(|(old, _)| {
        let rest = written.strip_prefix(old);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    });
    let Some((old, new)) = renamed else {
        return unescape(written, scratch);
    };
    *scratch = format!("{new}{}", unescape(&written[old.len()..], scratch));
    scratch
}

fn unescape<'a>(written: &'a str, scratch: &'a mut String) -> &'a str {
    if !written.contains('%') {
        return written;
    }
    let decoded = percent_encoding::percent_decode_str(written);
    *scratch = decoded.decode_utf8_lossy().into_owned();
    scratch
}
