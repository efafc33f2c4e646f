//! Finds records in a log, wherever on a line they are and whatever surrounds them.
//!
//! The log is searched through a window of fixed size, so a line may be of any length.

use std::io::{self, Read};

use memchr::memmem::{self, Finder};
use rustc_hash::FxHashMap;

use super::record::{self, Ending, Flaw, Kind, Scratch};
use super::{ANCHOR_MARKER, ColourFilter, PREFIX_MARKER, Record, SPAN_MARKER, Span};
use crate::input::{self, invalid_data};

const CHUNK_BYTES: u64 = 128 << 10;
/// How far a record may reach past its marker. Writers stop at 512.
const RECORD_BYTES: usize = 4096;
const MARKERS: [(&str, Kind); 4] = [
    (SPAN_MARKER, Kind::Span),
    (ANCHOR_MARKER, Kind::Anchor),
    ("] bind phase=", Kind::BindPhase),
    ("[HOSTLOG_DROPS]", Kind::Drops),
];
/// What may follow a record on its line.
const OPENINGS: [&str; 3] = [PREFIX_MARKER, SPAN_MARKER, ANCHOR_MARKER];

/// Past these a log is refused, so that an endless input takes neither all time nor all memory.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) records: u64,
    /// Text without a record in it.
    pub(super) barren_bytes: u64,
}

const LIMITS: Limits = Limits {
    records: 100_000_000,
    barren_bytes: 4 << 30,
};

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

/// Calls `take` with each whole record in `log`, in order. Older span names are given their present
/// spelling. The log may be gzipped, in UTF-16, coloured, or wrapped in JSON strings.
pub fn read_records(log: impl Read, mut take: impl FnMut(&Record<'_>)) -> io::Result<Skipped> {
    read_within(LIMITS, input::decode(log)?, &mut take)
}

/// As [`read_records`], for the spans alone.
pub fn read_spans(log: impl Read, mut take: impl FnMut(&Span<'_>)) -> io::Result<Skipped> {
    read_records(log, |record| {
        if let Record::Span(span) = record {
            take(span);
        }
    })
}

pub(super) fn read_within(
    limits: Limits,
    mut text: impl Read,
    take: &mut impl FnMut(&Record<'_>),
) -> io::Result<Skipped> {
    let finders = MARKERS.map(|(marker, _)| Finder::new(marker));
    let mut scanner = Scanner::default();
    let mut colours = ColourFilter::default();
    let mut window = Vec::new();
    let mut barren_bytes = 0;
    loop {
        let kept = window.len();
        let records = scanner.records;
        let at_end = match text.by_ref().take(CHUNK_BYTES).read_to_end(&mut window) {
            Ok(added) => added == 0,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                scanner.skipped.ends_early = true;
                true
            }
            Err(error) => return Err(error),
        };
        barren_bytes += (window.len() - kept) as u64;
        colours.strip(&mut window, kept);
        let done = scanner.scan(&finders, &window, at_end, take);
        if scanner.records != records {
            barren_bytes = 0;
        }
        limits.check(scanner.records, barren_bytes)?;
        if at_end {
            return Ok(scanner.skipped);
        }
        window.drain(..done);
    }
}

impl Limits {
    fn check(self, records: u64, barren_bytes: u64) -> io::Result<()> {
        let problem = if records > self.records {
            format!("it has over {} records; split it", self.records)
        } else if barren_bytes > self.barren_bytes {
            let mib = self.barren_bytes >> 20;
            format!("{mib} MiB of it hold no record; if it is a log, filter it with grep")
        } else {
            return Ok(());
        };
        Err(invalid_data(problem))
    }
}

#[derive(Default)]
struct Scanner {
    newlines: u64,
    records: u64,
    /// How many string literals a record on the current line may be inside, by the last quote on it.
    strings: u8,
    /// The text of a record in a string literal, without that literal's escapes.
    unquoted: Vec<u8>,
    spacing: Spacing,
    scratch: Scratch,
    skipped: Skipped,
}

impl Scanner {
    /// Reads each record that is sure to be whole in `window`; returns the bytes done with.
    fn scan(
        &mut self,
        finders: &[Finder<'_>; MARKERS.len()],
        window: &[u8],
        at_end: bool,
        take: &mut impl FnMut(&Record<'_>),
    ) -> usize {
        let margin = if at_end { 0 } else { 2 * RECORD_BYTES };
        let limit = window.len().saturating_sub(margin);
        let find = |which: usize, from: usize| {
            let found = finders[which].find(&window[from..]);
            found.map_or(usize::MAX, |offset| from + offset)
        };
        let mut next: [usize; MARKERS.len()] = std::array::from_fn(|which| find(which, 0));
        let mut done = 0;
        while let Some((which, &at)) = next.iter().enumerate().min_by_key(|&(_, &at)| at)
            && at < limit
        {
            let (marker, kind) = MARKERS[which];
            // A marker that opens with `]` may begin inside the last record.
            self.pass(&window[done.min(at)..at]);
            done = at + marker.len();
            done += self.record(kind, &window[done..], take);
            next[which] = find(which, done);
        }
        let limit = limit.max(done);
        let last_line = self.pass(&window[done..limit]);
        if at_end && self.strings == 0 && opens_a_record(last_line) {
            self.skip(Flaw::Damaged);
        }
        limit
    }

    /// Keeps count of lines and quotes in text between markers. Returns its last line.
    fn pass<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        let mut line = text;
        for at in memchr::memchr3_iter(b'\n', b'"', b'\'', text) {
            self.strings = match text[..=at] {
                [.., b'\n'] => {
                    self.newlines += 1;
                    line = &text[at + 1..];
                    0
                }
                [.., b'\\', b'"'] => 2,
                _ => 1,
            };
        }
        line
    }

    /// Reads the record at the start of `rest`, and returns its length.
    fn record(&mut self, kind: Kind, rest: &[u8], take: &mut impl FnMut(&Record<'_>)) -> usize {
        let reach = &rest[..rest.len().min(RECORD_BYTES)];
        let written = up_to_a_break(reach);
        let length = match self.strings {
            0 => written.len(),
            _ => unquote(written, &mut self.unquoted),
        };
        let mut ending = ending(&rest[length..]);
        if self.strings == 2 {
            let quoted = std::mem::take(&mut self.unquoted);
            if unquote(&quoted, &mut self.unquoted) < quoted.len() {
                ending = Ending::Line;
            }
        }
        let text = if self.strings == 0 {
            written
        } else {
            &self.unquoted
        };
        match record::parse(kind, text, ending, &mut self.scratch) {
            Ok(record) if self.spacing.is_whole(&record, text, &reach[length..]) => {
                self.records += 1;
                take(&record);
            }
            Ok(_) => self.skip(Flaw::Damaged),
            Err(flaw) => self.skip(flaw),
        }
        length
    }

    fn skip(&mut self, flaw: Flaw) {
        let tally = match flaw {
            Flaw::NotARecord => return,
            Flaw::Damaged => &mut self.skipped.damaged,
            Flaw::UnknownVersion => &mut self.skipped.unknown_version,
        };
        let none_yet = Occurrences {
            count: 0,
            first_line: self.newlines + 1,
        };
        tally.get_or_insert(none_yet).count += 1;
    }
}

/// The start of `text`, up to the first byte that a writer would have escaped.
fn up_to_a_break(text: &[u8]) -> &[u8] {
    let text = &text[..memchr::memchr3(b'\n', b'\r', b'[', text).unwrap_or(text.len())];
    let is_text = |byte: &u8| matches!(byte, b'\t' | b' '..=b'~');
    // A fold has no early exit, so it is vectorised.
    if text.iter().fold(true, |all, byte| all & is_text(byte)) {
        return text;
    }
    &text[..text.iter().take_while(|byte| is_text(byte)).count()]
}

/// Copies the start of a JSON string, up to its end or its first character that is not printable
/// ASCII. Returns how many bytes of `quoted` that took.
fn unquote(quoted: &[u8], plain: &mut Vec<u8>) -> usize {
    let printable = |digits: &[u8]| {
        let byte = u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        matches!(byte, b' '..=b'~').then_some(byte)
    };
    plain.clear();
    let mut rest = quoted;
    loop {
        let run = memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
        plain.extend_from_slice(&rest[..run]);
        rest = &rest[run..];
        let escaped = match *rest {
            [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => Some((byte, 2)),
            [b'\\', b'u', b'0', b'0', high, low, ..] => printable(&[high, low]).zip(Some(6)),
            _ => None,
        };
        let Some((byte, width)) = escaped else {
            return quoted.len() - rest.len();
        };
        plain.push(byte);
        rest = &rest[width..];
    }
}

fn ending(after: &[u8]) -> Ending {
    match after.first() {
        Some(b'\n' | b'\r' | b'"' | b'\\') => Ending::Line,
        _ if OPENINGS.iter().any(|it| after.starts_with(it.as_bytes())) => Ending::NextRecord,
        _ => Ending::Abrupt,
    }
}

/// Whether the unfinished last line of a log is a record that was cut before its marker's end.
fn opens_a_record(line: &[u8]) -> bool {
    let line = &line[memchr::memrchr(b'\r', line).map_or(0, |at| at + 1)..];
    let last = memchr::memrchr(b'[', line).map(|at| &line[at..]);
    memmem::find(line, PREFIX_MARKER.as_bytes()).is_some()
        || last.is_some_and(|last| OPENINGS.iter().any(|it| it.as_bytes().starts_with(last)))
}

/// Tells a line that was trimmed from one that was cut inside its duration.
///
/// Writers put a space after a duration. A line that ends in its digits is whole only if the other
/// lines of its process have lost that space too.
#[derive(Default)]
struct Spacing {
    /// Whether each process's lines have the space.
    kept: FxHashMap<u32, bool>,
    /// Whether the last line that could have had it did.
    kept_lately: bool,
}

impl Spacing {
    fn is_whole(&mut self, record: &Record<'_>, text: &[u8], after: &[u8]) -> bool {
        let spaced = text.ends_with(b" ");
        match *record {
            Record::Span(Span {
                pid,
                attributes: "",
                ..
            }) => {
                let kept = self.kept.entry(pid);
                let kept = kept.or_insert_with(|| spaced || has_spaced_line(after, pid));
                *kept |= spaced;
                self.kept_lately = *kept;
                spaced || !*kept
            }
            Record::BindPhase { attributes: "", .. } => spaced || !self.kept_lately,
            _ => true,
        }
    }
}

fn has_spaced_line(text: &[u8], pid: u32) -> bool {
    let opening = format!("{SPAN_MARKER} v=1 pid={pid} ");
    memmem::find_iter(text, &opening).any(|at| {
        let rest = &text[at + opening.len()..];
        let record = up_to_a_break(rest);
        record.ends_with(b" ") && ending(&rest[record.len()..]) == Ending::Line
    })
}
