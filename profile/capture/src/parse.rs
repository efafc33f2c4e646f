//! What the JSON readers share: opening a document, and reading arrays and ids from it.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::marker::PhantomData;
use std::path::Path;

use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer};
use simpler_abi::TaskId;

use crate::input::{self, ReadError, invalid_data};

/// Text up to this size is parsed from memory, which is faster; the rest is streamed.
const IN_MEMORY_BYTES: u64 = 256 << 20;
/// The most text in a document: a swimlane of some eight million tasks.
const MOST_BYTES: u64 = 4 << 30;

/// Reads the JSON document at `path`.
pub(crate) fn file<T: DeserializeOwned>(path: &Path) -> Result<T, ReadError> {
    let too_large = || invalid_data("it holds 4 GiB of text or more, which is the limit");
    let read = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        if size >= MOST_BYTES {
            return Err(too_large());
        }
        let mut text = input::decode(file)?.take(MOST_BYTES);
        let parsed = document(&mut text, size, IN_MEMORY_BYTES);
        match text.limit() {
            0 => Err(too_large()),
            _ => parsed,
        }
    };
    read().map_err(|cause| ReadError::new(path, cause))
}

fn document<T: DeserializeOwned>(mut text: impl Read, size: u64, in_memory: u64) -> io::Result<T> {
    // Reading through the decoder touches all spare capacity, so a doubled buffer would be resident.
    let mut start = Vec::with_capacity(size.min(in_memory) as usize + 1);
    text.by_ref().take(in_memory).read_to_end(&mut start)?;
    match start.trim_ascii_start().first() {
        Some(b'{') => {}
        Some(_) => return Err(invalid_data("it does not begin with a JSON object")),
        None => return Err(invalid_data("it is empty")),
    }
    // Each way of parsing compiles `T`'s deserializer again. The stream also finds any bad byte.
    let parsed = match str::from_utf8(&start) {
        Ok(whole) if (start.len() as u64) < in_memory => serde_json::from_str(whole),
        _ => serde_json::from_reader(BufReader::new(Cursor::new(start).chain(text))),
    };
    parsed.map_err(explain)
}

/// Tells bad content from a failure to read.
pub(crate) fn explain(error: serde_json::Error) -> io::Error {
    match error.classify() {
        serde_json::error::Category::Io => error.into(),
        serde_json::error::Category::Eof => invalid_data(format!("it is cut short: {error}")),
        _ => invalid_data(error.to_string()),
    }
}

/// Refuses an interval that runs backwards, which `place` names.
pub(crate) fn forward<P: fmt::Display>(
    start: u64,
    end: u64,
    place: impl FnOnce() -> P,
) -> Result<(), String> {
    if end < start {
        let place = place();
        return Err(format!(
            "{place} ends at {end}, before its start at {start}"
        ));
    }
    Ok(())
}

/// Hands each item of an array to a function, so that no copy of the array is held. A problem
/// that the function returns is reported with its place in the file.
pub(crate) struct Each<T, F>(F, PhantomData<T>);

impl<T, F: FnMut(T) -> Result<(), String>> Each<T, F> {
    pub(crate) fn new(take: F) -> Self {
        Self(take, PhantomData)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), String>> DeserializeSeed<'de>
    for Each<T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), String>> de::Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.0)(item).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// A 64-bit id or offset: a number, a decimal string or a `0x` string. A negative one is taken
/// for its bits.
#[derive(Clone, Copy, serde::Serialize)]
pub(crate) struct Wide(pub(crate) u64);

impl From<Wide> for TaskId {
    fn from(wide: Wide) -> Self {
        Self::from_bits(wide.0)
    }
}

impl<'de> Deserialize<'de> for Wide {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WideVisitor).map(Self)
    }
}

struct WideVisitor;

impl de::Visitor<'_> for WideVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a 64-bit integer, bare or in quotes")
    }

    fn visit_u64<E>(self, value: u64) -> Result<u64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<u64, E> {
        Ok(value.cast_unsigned())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<u64, E> {
        let value = match text.as_bytes() {
            [b'0', b'x', ..] => u64::from_str_radix(&text[2..], 16),
            [b'-', ..] => text.parse().map(i64::cast_unsigned),
            _ => text.parse(),
        };
        value.map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// Reads a string and gives what `meaning` makes of it, without copying it.
pub(crate) fn word<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    meaning: fn(&str) -> T,
) -> Result<T, D::Error> {
    struct Word<T>(fn(&str) -> T);

    impl<T> de::Visitor<'_> for Word<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E>(self, text: &str) -> Result<T, E> {
            Ok(self.0(text))
        }
    }

    deserializer.deserialize_str(Word(meaning))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn ids(text: &str, in_memory: u64) -> io::Result<Vec<u64>> {
        let parsed: BTreeMap<String, Wide> = document(text.as_bytes(), 0, in_memory)?;
        Ok(parsed.values().map(|wide| wide.0).collect())
    }

    #[test]
    fn every_spelling_of_an_id_is_read_from_memory_and_streamed() {
        let text = r#"{"a": 4294967297, "b": "4294967297", "c": "0x0000000100000001", "d": -1}"#;
        let id = (1 << 32) + 1;
        for in_memory in [8, 1000] {
            assert_eq!(ids(text, in_memory).unwrap(), [id, id, id, u64::MAX]);
        }
    }

    #[test]
    fn errors_give_the_cause_and_the_place() {
        for (text, expected) in [
            (" \n", "it is empty"),
            ("a,b", "does not begin with a JSON object"),
            ("{\n\"a\": 12", "cut short"),
            ("{\n\"a\": 1.5}", "at line 2 column 8"),
        ] {
            let error = ids(text, 1000).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
