//! Appends whole records to a buffer, with no system call and no allocation of its own.

use std::fmt::{self, Write};

use simpler_abi::Nanos;

use super::{ANCHOR_MARKER, ClockAnchor, Level, PREFIX_MARKER, SPAN_MARKER, Span};

const NAME_BYTES: usize = 64;
const ATTRIBUTE_BYTES: usize = 192;
/// Linux's `PIPE_BUF`: a longer write to a pipe may interleave with another process's.
const MESSAGE_RECORD_BYTES: usize = 4096;

/// When and by whom a record is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// `CLOCK_MONOTONIC`.
    pub mono: Nanos,
    /// The thread's `pthread_self` handle, or any other value that tells threads apart.
    pub thread: u64,
}

/// An ordinary log message.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its level.
    pub level: Level,
    /// The function or module that logs it.
    pub function: &'a str,
    /// The source file.
    pub file: &'a str,
    /// The line in that file.
    pub line: u32,
    /// What it says.
    pub text: fmt::Arguments<'a>,
}

/// Appends a message as one line of at most 4096 bytes; a longer one is cut and ends in `~`.
///
/// Control characters, and any `[` that would open another record, are written as `%XX`.
pub fn encode_message(out: &mut Vec<u8>, prefix: Prefix, message: &Message<'_>) {
    let limit = out.len() + MESSAGE_RECORD_BYTES - "~\n".len();
    push_prefix(out, prefix, message.level);
    let start = out.len();
    let mut line = MessageLine {
        out,
        start,
        limit,
        cut: false,
    };
    let Message {
        function,
        file,
        line: number,
        text,
        ..
    } = message;
    let whole = write!(line, "{function}: [{file}:{number}] {text}").is_ok() && !line.cut;
    push(out, if whole { "\n" } else { "~\n" });
}

/// Appends a `[STRACE]` record, which is never longer than 512 bytes.
pub fn encode_span(out: &mut Vec<u8>, prefix: Prefix, span: &Span<'_>) {
    push_prefix(out, prefix, Level::Timing);
    push(out, "emit_host_span: ");
    push(out, SPAN_MARKER);
    push_field(out, " v=1 pid=", span.pid);
    push_field(out, " tid=", span.tid);
    push_field(out, " inv=", span.inv);
    push(out, " hid=");
    push_hex(out, span.hid);
    push_field(out, " depth=", span.depth);
    push(out, " name=");
    push_capped(out, span.name, NAME_BYTES, |byte| {
        is_plain(byte) & (byte != b' ') & (byte != b'=')
    });
    push_field(out, " ts=", span.ts.0);
    push_field(out, " dur=", span.dur.0);
    out.push(b' ');
    push_capped(out, span.attributes, ATTRIBUTE_BYTES, is_plain);
    out.push(b'\n');
}

/// Appends a `[CLOCK_ANCHOR]` record.
pub fn encode_clock_anchor(out: &mut Vec<u8>, prefix: Prefix, anchor: &ClockAnchor) {
    push_prefix(out, prefix, Level::Timing);
    push(out, "clock_anchor: ");
    push(out, ANCHOR_MARKER);
    push_field(out, " v=1 pid=", anchor.pid);
    push_field(out, " mono_ns=", anchor.mono.0);
    push_field(out, " wall_ns=", anchor.wall.0);
    out.push(b'\n');
}

/// The text of a message, which is `out[start..]` and may not pass `limit`.
struct MessageLine<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    limit: usize,
    cut: bool,
}

impl MessageLine<'_> {
    /// Escapes the `[` of a marker that the last character completed. The check is on the output,
    /// since a marker can arrive in pieces.
    fn defuse_marker(&mut self) {
        let text = &self.out[self.start..];
        let markers = [PREFIX_MARKER, SPAN_MARKER, ANCHOR_MARKER];
        if let Some(marker) = markers.iter().find(|m| text.ends_with(m.as_bytes())) {
            self.out.truncate(self.out.len() - marker.len());
            push_escaped(self.out, b'[');
            push(self.out, &marker[1..]);
        }
    }
}

impl Write for MessageLine<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        /// The most that one character adds: three escaped bytes.
        const WIDEST: usize = 9;
        for character in text.chars() {
            // Not an `Err`: some `Display` impls panic on one.
            if self.cut || self.out.len() + WIDEST > self.limit {
                self.cut = true;
                break;
            }
            let mut bytes = [0; 4];
            let bytes = character.encode_utf8(&mut bytes).as_bytes();
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                bytes.iter().for_each(|&byte| push_escaped(self.out, byte));
            } else {
                self.out.extend_from_slice(bytes);
            }
            if matches!(character, ']' | '=') {
                self.defuse_marker();
            }
        }
        Ok(())
    }
}

fn push_prefix(out: &mut Vec<u8>, prefix: Prefix, level: Level) {
    push_field(out, PREFIX_MARKER, prefix.mono.0);
    push(out, "][T0x");
    push_hex(out, prefix.thread);
    push(out, "][");
    push(out, level.tag());
    push(out, "] ");
}

#[inline]
fn push(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
}

#[inline]
fn push_field(out: &mut Vec<u8>, key: &str, value: impl itoa::Integer) {
    push(out, key);
    push(out, itoa::Buffer::new().format(value));
}

fn push_hex(out: &mut Vec<u8>, value: u64) {
    let digits = (value | 1).ilog2() / 4 + 1;
    let digit = |place: u32| b"0123456789abcdef"[(value >> (4 * place)) as usize & 15];
    out.extend((0..digits).rev().map(digit));
}

fn push_escaped(out: &mut Vec<u8>, byte: u8) {
    let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
    out.extend_from_slice(&[b'%', digit(byte >> 4), digit(byte & 15)]);
}

#[inline]
fn is_plain(byte: u8) -> bool {
    matches!(byte, 0x20..=0x7E) & !matches!(byte, b'%' | b'[' | b']')
}

/// Appends `text`, escaped, in at most `cap` bytes. Text that is cut ends in `~`.
#[inline]
fn push_capped(out: &mut Vec<u8>, text: &str, cap: usize, plain: impl Fn(u8) -> bool) {
    // A fold has no early exit, so it is vectorised.
    if text.len() <= cap && text.bytes().fold(true, |all, byte| all & plain(byte)) {
        return push(out, text);
    }
    let limit = out.len() + cap;
    let mut last_unit = out.len();
    for byte in text.bytes() {
        let width = if plain(byte) { 1 } else { 3 };
        if out.len() + width > limit {
            if out.len() == limit {
                out.truncate(last_unit);
            }
            return out.push(b'~');
        }
        last_unit = out.len();
        if plain(byte) {
            out.push(byte);
        } else {
            push_escaped(out, byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PREFIX: Prefix = Prefix {
        mono: Nanos(42),
        thread: 0x7f0a,
    };
    const SPAN: Span<'static> = Span {
        pid: 3,
        tid: 4,
        inv: 5,
        hid: 0,
        depth: 1,
        name: "a.b",
        ts: Nanos(10),
        dur: Nanos(20),
        attributes: "",
    };

    fn span_line(prefix: Prefix, span: Span<'_>) -> String {
        let mut out = Vec::new();
        encode_span(&mut out, prefix, &span);
        String::from_utf8(out).unwrap()
    }

    fn written_name(name: &str) -> String {
        let line = span_line(PREFIX, Span { name, ..SPAN });
        let rest = line.split_once(" name=").unwrap().1;
        rest.split_once(' ').unwrap().0.to_owned()
    }

    fn message_line(text: fmt::Arguments<'_>) -> String {
        let message = Message {
            level: Level::Warn,
            function: "f",
            file: "a.rs",
            line: 7,
            text,
        };
        let mut out = Vec::new();
        encode_message(&mut out, PREFIX, &message);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn records_have_the_documented_shape() {
        assert_eq!(
            span_line(PREFIX, SPAN),
            "[mono_ns=42][T0x7f0a][TIMING] emit_host_span: [STRACE] v=1 pid=3 tid=4 inv=5 hid=0 \
             depth=1 name=a.b ts=10 dur=20 \n"
        );
        let anchor = ClockAnchor {
            pid: 3,
            mono: Nanos(40),
            wall: Nanos(99),
        };
        let mut out = Vec::new();
        encode_clock_anchor(&mut out, PREFIX, &anchor);
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "[mono_ns=42][T0x7f0a][TIMING] clock_anchor: [CLOCK_ANCHOR] v=1 pid=3 mono_ns=40 \
             wall_ns=99\n"
        );
        assert_eq!(
            message_line(format_args!("50% of {}", "é")),
            "[mono_ns=42][T0x7f0a][WARN] f: [a.rs:7] 50% of é\n"
        );
    }

    #[test]
    fn names_escape_more_than_attributes() {
        let text = "a b=[é]%\n";
        assert_eq!(written_name(text), "a%20b%3D%5B%C3%A9%5D%25%0A");
        let span = Span {
            attributes: text,
            ..SPAN
        };
        assert!(span_line(PREFIX, span).ends_with(" dur=20 a b=%5B%C3%A9%5D%25%0A\n"));
    }

    #[test]
    fn a_cut_never_splits_an_escape() {
        let x = |count| "x".repeat(count);
        assert_eq!(written_name(&x(64)), x(64));
        assert_eq!(written_name(&x(65)), x(63) + "~");
        assert_eq!(written_name(&(x(61) + " ")), x(61) + "%20");
        assert_eq!(written_name(&(x(61) + " y")), x(61) + "~");
        assert_eq!(written_name(&(x(62) + " ")), x(62) + "~");
    }

    #[test]
    fn the_largest_span_fits_one_atomic_write() {
        let long = "x".repeat(999);
        let most = Nanos(u64::MAX);
        let prefix = Prefix {
            mono: most,
            thread: u64::MAX,
        };
        let span = Span {
            pid: u32::MAX,
            tid: u32::MAX,
            inv: u64::MAX,
            hid: u64::MAX,
            depth: u32::MAX,
            name: &long,
            ts: most,
            dur: most,
            attributes: &long,
        };
        let line = span_line(prefix, span);
        assert!(line.len() <= 512 && line.contains(" hid=ffffffffffffffff "));
    }

    #[test]
    fn a_message_cannot_forge_or_tear_a_record() {
        let open = String::from("[STR");
        let rest = String::from("ACE] v=1");
        let line = message_line(format_args!("a\n[mono_ns=1] {open}{rest}\x1b[0m"));
        assert!(line.ends_with("] a%0A%5Bmono_ns=1] %5BSTRACE] v=1%1B[0m\n"));

        let line = message_line(format_args!("{}", "é\n".repeat(9999)));
        assert!(line.len() <= 4096 && line.ends_with("~\n"));
        assert_eq!(line.lines().count(), 1);
    }
}
