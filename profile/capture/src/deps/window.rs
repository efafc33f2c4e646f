//! Parses a JSON object through a small window, so that the text of a large graph is never held.
//!
//! `serde_json` reads a string several times faster than a stream. So only the punctuation of the
//! outer object and its arrays is read here, and each value is parsed from the window as a string.
//! Holding the whole text instead would take several times the memory of the graph's tables.

use std::fmt::Display;
use std::io::{self, Read};

use serde::de::DeserializeOwned;

use crate::input::invalid_data;

const EMPTY: &str = "it is empty; a run with --enable-dep-gen (enable_dep_gen) records the graph";

/// The longest row, or value under a key that is not known.
const VALUE_BYTES: usize = 64 << 20;

pub(super) struct Window<R> {
    input: R,
    chunk_bytes: usize,
    text: String,
    /// How much of `text` has been parsed.
    at: usize,
    /// What was read and is not in `text`: the first bytes of a character.
    undecoded: Vec<u8>,
    /// Where `text` begins in the file.
    origin: Place,
}

#[derive(Clone, Copy)]
struct Place {
    /// From 1.
    line: usize,
    /// The bytes of that line that come before.
    column: usize,
}

impl Place {
    fn after(self, text: &[u8]) -> Self {
        let lines = memchr::memchr_iter(b'\n', text).count();
        let column = match lines {
            0 => self.column + text.len(),
            _ => text.iter().rev().take_while(|&&it| it != b'\n').count(),
        };
        let line = self.line + lines;
        Self { line, column }
    }

    fn blame(self, problem: impl Display) -> io::Error {
        let Self { line, column } = self;
        invalid_data(format!("{problem} at line {line} column {column}"))
    }
}

impl<R: Read> Window<R> {
    pub(super) fn new(input: R, chunk_bytes: usize) -> Self {
        Self {
            input,
            chunk_bytes,
            text: String::new(),
            at: 0,
            undecoded: Vec::new(),
            origin: Place { line: 1, column: 0 },
        }
    }

    /// Reads the whole document. `member` is given each key, and must read its value.
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.peek()? {
            Some(b'{') => {}
            Some(_) => return Err(invalid_data("it does not begin with a JSON object")),
            None => return Err(invalid_data(EMPTY)),
        }
        self.list(*b"{}", |window| {
            let key: String = window.value()?;
            window.expect(b":")?;
            member(window, &key)
        })?;
        match self.peek()? {
            Some(_) => Err(self.blame("more text follows the JSON object")),
            None => Ok(()),
        }
    }

    /// Hands each item of the array `name` to `take`, which may say what is wrong with it.
    pub(super) fn rows<T: DeserializeOwned>(
        &mut self,
        name: &str,
        mut take: impl FnMut(&T) -> Result<(), &'static str>,
    ) -> io::Result<()> {
        let mut index = 0;
        self.list(*b"[]", |window| {
            let taken = take(&window.value()?);
            taken.map_err(|what| window.blame(format_args!("{name}[{index}] {what}")))?;
            index += 1;
            Ok(())
        })
    }

    pub(super) fn value<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            let rest = &self.text[self.at..];
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            match values.next() {
                // A number that touches the window's edge may go on beyond it.
                Some(Ok(value)) if values.byte_offset() < rest.len() => {
                    self.at += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => return Err(self.relocate(&error)),
                _ if rest.len() > VALUE_BYTES => {
                    let limit = VALUE_BYTES >> 20;
                    return Err(self.blame(format_args!("a value of over {limit} MiB begins")));
                }
                _ if !self.slide()? => return Err(self.cut_short()),
                _ => {}
            }
        }
    }

    /// An error at the place that parsing has reached.
    pub(super) fn blame(&self, problem: impl Display) -> io::Error {
        self.place(self.at).blame(problem)
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.expect(&[open])?;
        if self.peek()? == Some(close) {
            self.at += 1;
            return Ok(());
        }
        loop {
            item(self)?;
            if self.expect(&[b',', close])? == close {
                return Ok(());
            }
        }
    }

    /// Takes the next byte, which must be one of these.
    fn expect(&mut self, allowed: &[u8]) -> io::Result<u8> {
        let found = self.peek()?.ok_or_else(|| self.cut_short())?;
        if !allowed.contains(&found) {
            let quoted = allowed.iter().map(|&it| format!("`{}`", char::from(it)));
            let problem = format!("expected {}", Vec::from_iter(quoted).join(" or "));
            return Err(self.place(self.at + 1).blame(problem));
        }
        self.at += 1;
        Ok(found)
    }

    /// Skips blanks and shows the next byte.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let rest = self.text.as_bytes()[self.at..].trim_ascii_start();
            self.at = self.text.len() - rest.len();
            if let Some(&next) = rest.first() {
                return Ok(Some(next));
            } else if !self.slide()? {
                return Ok(None);
            }
        }
    }

    /// Forgets what was parsed, and reads on. False if the input has ended.
    fn slide(&mut self) -> io::Result<bool> {
        self.origin = self.place(self.at);
        self.text.drain(..std::mem::take(&mut self.at));
        // Doubling keeps the attempts at one long value linear in all.
        let wanted = self.chunk_bytes.max(self.text.len());
        self.undecoded.reserve(wanted);
        let mut chunk = self.input.by_ref().take(wanted as u64);
        let has_more = chunk.read_to_end(&mut self.undecoded)? != 0;
        let (decoded, is_bad) = match str::from_utf8(&self.undecoded) {
            Ok(all) => (all, false),
            Err(error) => (
                (self.undecoded.utf8_chunks().next()).map_or("", |it| it.valid()),
                error.error_len().is_some(),
            ),
        };
        self.text.push_str(decoded);
        self.undecoded.drain(..decoded.len());
        if is_bad {
            return Err(self.place(self.text.len()).blame("it is not UTF-8 text"));
        }
        Ok(has_more)
    }

    fn place(&self, offset: usize) -> Place {
        self.origin.after(&self.text.as_bytes()[..offset])
    }

    fn cut_short(&self) -> io::Error {
        self.place(self.text.len()).blame("it is cut short")
    }

    /// `serde_json` counts from the value's start; users need the place in the file.
    fn relocate(&self, error: &serde_json::Error) -> io::Error {
        let mut place = self.place(self.at);
        let message = error.to_string();
        place.line += error.line().saturating_sub(1);
        place.column = error.column() + if error.line() > 1 { 0 } else { place.column };
        let problem = message.rsplit_once(" at line ");
        place.blame(problem.map_or(&*message, |(problem, _)| problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "{\"né\": [[1, 22],\r\n [333,\n 4444]], \"none\": [], \"n\": 55555}\n";

    /// The sum of all numbers, or the error, which must be the same for every size of window.
    fn sum(text: &[u8]) -> Result<u64, String> {
        let mut results = (1..=text.len() + 1).map(|chunk_bytes| {
            let mut sum = 0;
            let read = Window::new(text, chunk_bytes).object(|window, key| match key {
                "n" => window.value().map(|n: u64| sum += n),
                _ => window.rows(key, |row: &[u64; 2]| {
                    sum += row[0] + row[1];
                    (row[0] != 0).then_some(()).ok_or("has a zero")
                }),
            });
            read.map(|()| sum).map_err(|error| error.to_string())
        });
        let first = results.next().unwrap();
        results.for_each(|other| assert_eq!(other, first));
        first
    }

    #[test]
    fn the_edge_of_the_window_changes_nothing() {
        assert_eq!(sum(TEXT.as_bytes()), Ok(1 + 22 + 333 + 4444 + 55555));
    }

    #[test]
    fn a_document_cut_anywhere_is_refused() {
        for length in 1..TEXT.trim_end().len() {
            let error = sum(&TEXT.as_bytes()[..length]).unwrap_err();
            assert!(error.starts_with("it is cut short at line"), "{error}");
        }
    }

    #[test]
    fn errors_give_the_place_in_the_file() {
        for (from, to, expected) in [
            ("333", "x", "expected value at line 2 column 3"),
            ("4444", "x", "expected value at line 3 column 2"),
            ("],\r", "];\r", "expected `,` or `]` at line 1 column 17"),
            ("333", "0", "né[1] has a zero at line 3 column 6"),
            (
                "}\n",
                "}\n{}",
                "more text follows the JSON object at line 4 column 0",
            ),
            (TEXT, " \n", EMPTY),
        ] {
            assert_eq!(
                sum(TEXT.replace(from, to).as_bytes()).unwrap_err(),
                expected
            );
        }
        let error = sum(b"{\"n\xe9\": []}").unwrap_err();
        assert_eq!(error, "it is not UTF-8 text at line 1 column 3");
    }
}
