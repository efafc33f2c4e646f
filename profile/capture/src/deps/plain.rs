//! Parses the plain JSON that nearly every row of a graph is written in, and declines all else.
//!
//! Plain is objects, arrays, integers, booleans, `null`, and strings with no escapes. With no errors
//! to report, this inlines into each row's visitor. `serde_json` takes whatever it declines, and so
//! alone decides what is wrong with a file.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

/// How deep a row may nest.
const DEPTH: u8 = 16;

/// The object that `text` begins with and its length, exactly as `serde_json` would give them.
pub(super) fn object<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, usize)> {
    let mut plain = Plain {
        text,
        at: 0,
        depth: 0,
    };
    if plain.peek() != Ok(b'{') {
        return None;
    }
    let value = T::deserialize(&mut plain).ok()?;
    Some((value, plain.at))
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it is not plain JSON")]
struct Declined;

impl de::Error for Declined {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

type Result<T> = std::result::Result<T, Declined>;

struct Plain<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
}

impl<'a> Plain<'a> {
    /// Skips blanks and shows the next byte.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(Declined)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                next => return Ok(next),
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, word: &[u8]) -> Result<()> {
        self.peek()?;
        if !self.text.as_bytes()[self.at..].starts_with(word) {
            return Err(Declined);
        }
        self.at += word.len();
        Ok(())
    }

    /// Looks at eight bytes at a time, and so declines a string at the very end of the text.
    #[inline(always)]
    fn string(&mut self) -> Result<&'a str> {
        const ONES: u64 = u64::MAX / 255;
        // Exact for the first such byte, which is all that counts.
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        self.expect(b"\"")?;
        let start = self.at;
        let mut end = start;
        loop {
            let bytes = self.text.as_bytes()[end..].first_chunk().ok_or(Declined)?;
            let word = u64::from_le_bytes(*bytes);
            let special = (below(word, b' ') | equal(word, b'"') | equal(word, b'\\')) & ONES << 7;
            if special != 0 {
                end += special.trailing_zeros() as usize / 8;
                break;
            }
            end += 8;
        }
        if self.text.as_bytes()[end] != b'"' {
            return Err(Declined);
        }
        self.at = end + 1;
        self.text.get(start..end).ok_or(Declined)
    }

    /// A fraction or an exponent is left behind, where the list around it declines it.
    #[inline(always)]
    fn digits(&mut self) -> Result<u64> {
        let bytes = self.text.as_bytes();
        let start = self.at;
        let mut value = 0u64;
        while let Some(digit @ b'0'..=b'9') = bytes.get(self.at) {
            value = (value.wrapping_mul(10)).wrapping_add(u64::from(digit - b'0'));
            self.at += 1;
        }
        match self.at - start {
            1 => Ok(value),
            2..=19 if bytes[start] != b'0' => Ok(value),
            _ => Err(Declined),
        }
    }

    #[inline(always)]
    fn list<T>(
        &mut self,
        [open, close]: [u8; 2],
        visit: impl FnOnce(Items<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        self.expect(&[open])?;
        if self.depth == DEPTH {
            return Err(Declined);
        }
        self.depth += 1;
        let value = visit(Items {
            plain: self,
            close,
            is_first: true,
        })?;
        self.depth -= 1;
        self.expect(&[close])?;
        Ok(value)
    }
}

impl<'a> Deserializer<'a> for &mut Plain<'a> {
    type Error = Declined;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            b'"' => visitor.visit_borrowed_str(self.string()?),
            b'0'..=b'9' => visitor.visit_u64(self.digits()?),
            b'-' => {
                self.at += 1;
                match i64::try_from(self.digits()?) {
                    Ok(size @ 1..) => visitor.visit_i64(-size),
                    _ => Err(Declined),
                }
            }
            b'[' => self.list(*b"[]", |items| visitor.visit_seq(items)),
            b'{' => self.list(*b"{}", |items| visitor.visit_map(items)),
            b't' => self.expect(b"true").and_then(|()| visitor.visit_bool(true)),
            b'f' => (self.expect(b"false")).and_then(|()| visitor.visit_bool(false)),
            _ => self.expect(b"null").and_then(|()| visitor.visit_unit()),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            b'n' => self.expect(b"null").and_then(|()| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.list(*b"{}", |items| visitor.visit_map(items))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.string()?))
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// The items of an array, or the members of an object.
struct Items<'p, 'a> {
    plain: &'p mut Plain<'a>,
    close: u8,
    is_first: bool,
}

impl Items<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool> {
        if self.plain.peek()? == self.close {
            return Ok(false);
        } else if !std::mem::take(&mut self.is_first) {
            self.plain.expect(b",")?;
        }
        Ok(true)
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = Declined;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let has_next = self.has_next()?;
        (has_next.then(|| seed.deserialize(&mut *self.plain))).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = Declined;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let key = self.plain.string()?;
        self.plain.expect(b":")?;
        seed.deserialize(BorrowedStrDeserializer::new(key))
            .map(Some)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.plain)
    }
}

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::super::rows::{EdgeRow, TaskRow};
    use super::*;

    const TASK: &str = r#"{"task_id": "8589934592", "scope":"auto", "early_dispatch": false,
        "kernel_ids": [10, -1, -1], "block_num": null, "sync_start": true, "label": "né, 0",
        "args": [{"idx": 0, "type": "INPUT", "tensor_id": 9999999999999999999, "dtype": "FLOAT32",
        "shape": [16, 4294967295], "start_offset": "0", "strides": []}], "new": {"a": [[], {}]}}, {}     "#;
    const EDGE: &str = r#"{"pred":-9223372036854775807,"succ":"0x10","arg":2,"source":"tensormap",
        "flags":["wait"],"overlap":"other","reason":"write_after_read"}]}      "#;

    /// Whether `text` is plain. If so, `serde_json` must read it alike.
    fn agrees<T: DeserializeOwned + Serialize>(text: &str) -> bool {
        let Some((ours, length)) = object::<T>(text) else {
            return false;
        };
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<T>();
        let theirs = values.next().unwrap().expect(text);
        let [ours, theirs] = [ours, theirs].map(|it| serde_json::to_string(&it).unwrap());
        assert_eq!((ours, length), (theirs, values.byte_offset()), "{text}");
        true
    }

    #[test]
    fn whatever_is_taken_is_read_as_serde_json_reads_it() {
        assert!(agrees::<TaskRow<'_>>(TASK) && agrees::<EdgeRow>(EDGE));
        let marks = Vec::from_iter("\"\\,:[]{}-+.e019 \n\x0c\0né".chars());
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for row in [TASK, EDGE].repeat(2000) {
            let mut chars = Vec::from_iter(row.chars());
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..chars.len());
                let new = random.choice(&marks).filter(|_| random.u8(..4) != 0);
                chars.splice(at..at + random.usize(..2), new.copied());
            }
            let text = String::from_iter(chars);
            agrees::<Value>(&text);
            taken += usize::from(agrees::<TaskRow<'_>>(&text) | agrees::<EdgeRow>(&text));
        }
        assert!((400..3600).contains(&taken), "{taken}");
    }

    #[test]
    fn a_row_that_is_cut_short_or_nests_deeply_is_declined() {
        let (_, length) = object::<Value>(TASK).unwrap();
        for part in (0..length).filter_map(|end| TASK.get(..end)) {
            assert!(object::<Value>(part).is_none(), "{part}");
        }
        assert!(object::<Value>(&format!("{{\"a\":{}", "[".repeat(1 << 20))).is_none());
    }
}
