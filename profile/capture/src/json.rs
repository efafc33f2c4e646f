//! Streams JSON text without building it in memory first.

use std::io::{self, Write};

const SPILL_BYTES: usize = 64 << 10;

/// Collects pieces of JSON and hands them to a writer in large chunks.
///
/// The caller supplies the punctuation. Appending cannot fail, so a row is one chain of calls, and
/// only [`end_row`](Self::end_row) and [`finish`](Self::finish) do I/O.
#[derive(Debug)]
pub struct Emitter<W> {
    pending: Vec<u8>,
    out: W,
}

impl<W: Write> Emitter<W> {
    /// Starts a document on `out`.
    pub fn new(out: W) -> Self {
        let pending = Vec::with_capacity(2 * SPILL_BYTES);
        Self { pending, out }
    }

    /// Appends text that is JSON already.
    #[inline]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.pending.extend_from_slice(json.as_bytes());
        self
    }

    /// Passes on a long piece of finished JSON without copying it.
    pub fn paste(&mut self, json: &str) -> io::Result<()> {
        self.out.write_all(&self.pending)?;
        self.pending.clear();
        self.out.write_all(json.as_bytes())
    }

    /// Appends an integer.
    #[inline]
    pub fn int(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(value))
    }

    /// Appends an integer in quotes, which readers that use doubles keep exact.
    #[inline]
    pub fn quoted_int(&mut self, value: u64) -> &mut Self {
        self.raw("\"").int(value).raw("\"")
    }

    /// Appends an array of integers.
    pub fn ints(&mut self, values: impl IntoIterator<Item: itoa::Integer>) -> &mut Self {
        self.raw("[");
        for (index, value) in values.into_iter().enumerate() {
            self.raw(if index == 0 { "" } else { "," }).int(value);
        }
        self.raw("]")
    }

    /// Appends any text as a quoted, escaped string.
    #[inline]
    pub fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut self.pending, text).expect("writing to a Vec cannot fail");
        self
    }

    /// Appends an array of any length, one item a line.
    pub fn rows<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut row: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<&mut Self> {
        self.raw("[");
        for (index, item) in items.into_iter().enumerate() {
            self.raw(if index == 0 { "\n" } else { ",\n" });
            row(self, item)?;
            self.end_row()?;
        }
        Ok(self.raw("]"))
    }

    /// Passes the text on if enough has gathered.
    #[inline]
    pub fn end_row(&mut self) -> io::Result<()> {
        if self.pending.len() >= SPILL_BYTES {
            self.out.write_all(&self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    /// Ends the last line and passes on the rest of the text.
    pub fn finish(mut self) -> io::Result<()> {
        self.raw("\n");
        self.out.write_all(&self.pending)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_document_longer_than_the_buffer_arrives_whole() {
        let mut text = Vec::new();
        let mut json = Emitter::new(&mut text);
        json.rows(0..10_000u64, |json, n| {
            json.raw("[").quoted_int(n).raw(",").string("a\"\n");
            json.raw(",").ints([-1, 2]).raw("]");
            Ok(())
        })
        .unwrap();
        json.finish().unwrap();
        let expected = (0..10_000).map(|n| json!([n.to_string(), "a\"\n", [-1, 2]]));
        let found: Value = serde_json::from_slice(&text).unwrap();
        assert_eq!(found, expected.collect::<Value>());
    }
}
