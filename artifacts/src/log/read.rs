//! Finds spans in a log, wherever on a line they are and whatever surrounds them.
//!
//! The log is searched through a window of fixed size, so neither its length nor the length of a
//! line is limited.

use std::io::{self, Read};

use memchr::memmem::Finder;
use rustc_hash::FxHashSet;

use super::record::{self, Ending, Flaw, Scratch};
use super::{PREFIX_MARKER, SPAN_MARKER, Span};
use crate::input;

const CHUNK_BYTES: u64 = 128 << 10;
/// How far a record may reach past its marker. Writers stop at 512.
const RECORD_BYTES: usize = 4096;
const ESCAPE: u8 = 0x1b;

/// A number of like records, and where the first one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrences {
    /// How many.
    pub count: u64,
    /// The first one's line, from 1.
    pub first_line: u64,
}

/// What a log holds that could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Records that are cut short or garbled.
    pub damaged: Option<Occurrences>,
    /// Records whose `v` is not 1.
    pub unknown_version: Option<Occurrences>,
    /// The log is gzipped and stops in mid-stream. Everything before that was read.
    pub ends_early: bool,
}

/// Calls `take` with each whole span in `log`, in order. Older span names are given their present
/// spelling. The log may be gzipped, in UTF-16, coloured, or wrapped in JSON strings.
pub fn read_spans(log: impl Read, mut take: impl FnMut(&Span<'_>)) -> io::Result<Skipped> {
    let mut text = input::decode(log)?;
    let mut scanner = Scanner::new();
    let mut colours = ColourFilter::default();
    let mut window = Vec::new();
    loop {
        let kept = window.len();
        let at_end = match text.by_ref().take(CHUNK_BYTES).read_to_end(&mut window) {
            Ok(added) => added == 0,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                scanner.skipped.ends_early = true;
                true
            }
            Err(error) => return Err(error),
        };
        colours.strip(&mut window, kept);
        let done = scanner.scan(&window, at_end, &mut take);
        if at_end {
            return Ok(scanner.skipped);
        }
        window.drain(..done);
    }
}

struct Scanner {
    marker: Finder<'static>,
    line: u64,
    /// The current line has had a `"`, so a record on it may be inside a JSON string.
    in_string: bool,
    /// Processes whose records still have the space that is written after `dur`.
    unstripped: FxHashSet<u32>,
    scratch: Scratch,
    skipped: Skipped,
}

impl Scanner {
    fn new() -> Self {
        Self {
            marker: Finder::new(SPAN_MARKER),
            line: 1,
            in_string: false,
            unstripped: FxHashSet::default(),
            scratch: Scratch::default(),
            skipped: Skipped::default(),
        }
    }

    /// Reads each record that is sure to be whole in `window`; returns the bytes done with.
    fn scan(&mut self, window: &[u8], at_end: bool, take: &mut impl FnMut(&Span<'_>)) -> usize {
        let margin = if at_end { 0 } else { 2 * RECORD_BYTES };
        let limit = window.len().saturating_sub(margin);
        let mut done = 0;
        while let Some(offset) = self.marker.find(&window[done..]) {
            let marker = done + offset;
            if marker >= limit {
                break;
            }
            self.pass(&window[done..marker]);
            done = marker + SPAN_MARKER.len();
            let (text, ending) = self.delimit(&window[done..]);
            self.record(text, ending, take);
        }
        let limit = limit.max(done);
        self.pass(&window[done..limit]);
        limit
    }

    fn pass(&mut self, text: &[u8]) {
        let mut line = text;
        for newline in memchr::memchr_iter(b'\n', text) {
            self.line += 1;
            self.in_string = false;
            line = &text[newline + 1..];
        }
        self.in_string |= memchr::memchr(b'"', line).is_some();
    }

    /// The record at the start of `rest`. A writer escapes every byte that this stops at.
    fn delimit<'a>(&self, rest: &'a [u8]) -> (&'a [u8], Ending) {
        let reach = &rest[..rest.len().min(RECORD_BYTES)];
        let mut text = &reach[..memchr::memchr3(b'\n', b'\r', b'[', reach).unwrap_or(reach.len())];
        if self.in_string {
            text = &text[..memchr::memchr2(b'"', b'\\', text).unwrap_or(text.len())];
        }
        let is_text = |byte: &u8| matches!(byte, b'\t' | b' '..=b'~');
        // A fold has no early exit, so it is vectorised.
        if !text.iter().fold(true, |all, byte| all & is_text(byte)) {
            text = &text[..text.iter().take_while(|byte| is_text(byte)).count()];
        }
        let after = &rest[text.len()..];
        let ending = match after.first() {
            Some(b'\n' | b'\r' | b'"' | b'\\') => Ending::Line,
            _ if after.starts_with(PREFIX_MARKER.as_bytes()) => Ending::NextRecord,
            _ if after.starts_with(SPAN_MARKER.as_bytes()) => Ending::NextRecord,
            _ => Ending::Abrupt,
        };
        (text, ending)
    }

    fn record(&mut self, text: &[u8], ending: Ending, take: &mut impl FnMut(&Span<'_>)) {
        let tally = match record::parse(text, ending, &mut self.scratch) {
            Ok(span) => {
                let ends_in_dur = span.attributes.is_empty() && text.ends_with(b" ");
                if ends_in_dur {
                    self.unstripped.insert(span.pid);
                }
                // Digits right up to the line's end are whole only if all lines were trimmed.
                let trimmed = span.attributes.is_empty() && !ends_in_dur;
                if !(trimmed && self.unstripped.contains(&span.pid)) {
                    return take(&span);
                }
                &mut self.skipped.damaged
            }
            Err(Flaw::NotARecord) => return,
            Err(Flaw::Damaged) => &mut self.skipped.damaged,
            Err(Flaw::UnknownVersion) => &mut self.skipped.unknown_version,
        };
        let none_yet = Occurrences {
            count: 0,
            first_line: self.line,
        };
        tally.get_or_insert(none_yet).count += 1;
    }
}

/// Removes ANSI control sequences, which may straddle chunks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ColourFilter {
    #[default]
    Text,
    AfterEscape,
    InSequence,
}

impl ColourFilter {
    /// Filters `window[from..]` in place.
    pub(crate) fn strip(&mut self, window: &mut Vec<u8>, from: usize) {
        if *self == Self::Text && memchr::memchr(ESCAPE, &window[from..]).is_none() {
            return;
        }
        let mut kept = from;
        for index in from..window.len() {
            let byte = window[index];
            *self = match (*self, byte) {
                (_, ESCAPE) => Self::AfterEscape,
                (Self::AfterEscape, b'[') | (Self::InSequence, b'0'..=b'?') => Self::InSequence,
                (Self::InSequence, b'm' | b'K') => Self::Text,
                (state, _) => {
                    // No colour after all: a stray escape must not swallow the `[` of a marker.
                    if state == Self::InSequence && kept < index {
                        window[kept] = b'[';
                        kept += 1;
                    }
                    window[kept] = byte;
                    kept += 1;
                    Self::Text
                }
            };
        }
        window.truncate(kept);
    }
}
