//! Writes JSON with one row of each table a line, so that `grep` and a reader's errors can name it.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// Writes `document`, and ends its last line.
pub fn write(out: &mut impl Write, document: &impl Serialize) -> io::Result<()> {
    let mut json = serde_json::Serializer::with_formatter(&mut *out, RowPerLine::default());
    document.serialize(&mut json)?;
    out.write_all(b"\n")
}

/// An array whose items are made as they are written, so that no copy of a table is held.
#[derive(Debug)]
pub struct Rows<F>(pub F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Rows<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Starts a line for each array or object that is an item of an array.
#[derive(Default)]
struct RowPerLine {
    is_at_item: bool,
}

impl Formatter for RowPerLine {
    #[inline]
    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        match std::mem::take(&mut self.is_at_item) {
            true => out.write_all(b"\n["),
            false => out.write_all(b"["),
        }
    }

    #[inline]
    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        match std::mem::take(&mut self.is_at_item) {
            true => out.write_all(b"\n{"),
            false => out.write_all(b"{"),
        }
    }

    #[inline]
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.is_at_item = true;
        if first { Ok(()) } else { out.write_all(b",") }
    }

    #[inline]
    fn end_array_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_at_item = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn each_row_starts_a_line_and_numbers_do_not() {
        let mut text = Vec::new();
        let document = json!({"a": [1, 2], "b": [[3, 4], {"c": [5]}], "d": {}});
        super::write(&mut text, &document).unwrap();
        assert_eq!(
            text,
            b"{\"a\":[1,2],\"b\":[\n[3,4],\n{\"c\":[5]}],\"d\":{}}\n"
        );
    }
}
