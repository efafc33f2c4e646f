//! Streams the text of a JSON trace. `serde` cannot write a time as an exact decimal, and is slower.

use std::io::{self, Write};

const SPILL_BYTES: usize = 64 << 10;

/// Collects pieces of JSON and hands them to a writer in large chunks.
///
/// The caller supplies the punctuation. Appending cannot fail, so a row is one chain of calls, and
/// only [`end_row`](Self::end_row) and [`finish`](Self::finish) do I/O.
pub(super) struct Emitter<W> {
    pending: Vec<u8>,
    out: W,
}

impl<W: Write> Emitter<W> {
    /// Starts a document on `out`.
    pub(super) fn new(out: W) -> Self {
        let pending = Vec::with_capacity(2 * SPILL_BYTES);
        Self { pending, out }
    }

    /// Appends text that is JSON already.
    #[inline]
    pub(super) fn raw(&mut self, json: &str) -> &mut Self {
        self.pending.extend_from_slice(json.as_bytes());
        self
    }

    /// Passes on a long piece of finished JSON without copying it.
    pub(super) fn paste(&mut self, json: &str) -> io::Result<()> {
        self.out.write_all(&self.pending)?;
        self.pending.clear();
        self.out.write_all(json.as_bytes())
    }

    /// Appends an integer.
    #[inline]
    pub(super) fn int(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(value))
    }

    /// Appends an integer in quotes, which readers that use doubles keep exact.
    #[inline]
    pub(super) fn quoted_int(&mut self, value: u64) -> &mut Self {
        self.raw("\"").int(value).raw("\"")
    }

    /// Appends any text as a quoted, escaped string.
    #[inline]
    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut self.pending, text).expect("writing to a Vec cannot fail");
        self
    }

    /// Passes the text on if enough has gathered.
    #[inline]
    pub(super) fn end_row(&mut self) -> io::Result<()> {
        if self.pending.len() >= SPILL_BYTES {
            self.out.write_all(&self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    /// Ends the last line and passes on the rest of the text.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.raw("\n");
        self.out.write_all(&self.pending)
    }
}
