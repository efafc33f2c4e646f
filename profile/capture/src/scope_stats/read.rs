//! Reads versions 5 and 6 of `scope_stats.jsonl`.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use simpler_abi::RINGS;

use super::{Header, Line, Record, VERSION};
use crate::input::{self, ReadError};
use crate::parse;

/// The version whose heap positions wrap at the capacity.
const WRAPPING: u32 = 5;

/// What is known of a file once it has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Its first line.
    pub header: Header,
    /// How many records it holds.
    pub records: u64,
    /// Whether its heap positions wrapped. They are unwound, but a whole lap between two records
    /// of a ring cannot be seen.
    pub was_wrapped: bool,
}

/// Hands each record of the file at `path` to `take`. A ring's heads never fall, and no tail is
/// past its head.
pub fn read(path: &Path, mut take: impl FnMut(&Header, Record)) -> Result<Reading, ReadError> {
    let mut reading = None::<Reading>;
    let mut heads = [[0; 3]; RINGS];
    input::each_line(path, |line| {
        let Some(reading) = &mut reading else {
            reading = Some(first_line(line)?);
            return Ok(());
        };
        let mut record = Record::from(object::<Line>(line)?);
        let ring = usize::from(record.ring);
        let heads = heads
            .get_mut(ring)
            .ok_or_else(|| format!("there is no ring {ring}"))?;
        if reading.was_wrapped {
            record.heap = unwind(record.heap, heads[1], reading.header.heap_max[ring])?;
        }
        let pairs = [
            ("task_window", record.task_window),
            ("heap", record.heap),
            ("dep_pool", record.dep_pool),
        ];
        for ((name, [tail, head]), latest) in pairs.into_iter().zip(heads) {
            parse::forward(tail, head, || name)?;
            if head < *latest {
                return Err(format!(
                    "{name}_end of ring {ring} falls from {latest} to {head}"
                ));
            }
            *latest = head;
        }
        reading.records += 1;
        take(&reading.header, record);
        Ok(())
    })?;
    reading.ok_or_else(|| ReadError::invalid(path, "it is empty".to_owned()))
}

fn first_line(line: &str) -> Result<Reading, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let version = object::<Versioned>(line)?.version;
    if !(WRAPPING..=VERSION).contains(&version) {
        return Err(format!(
            "the version is {version}, and this build reads {WRAPPING} and {VERSION}"
        ));
    }
    Ok(Reading {
        header: object(line)?,
        records: 0,
        was_wrapped: version == WRAPPING,
    })
}

fn object<T: DeserializeOwned>(line: &str) -> Result<T, String> {
    if !line.trim_start().starts_with('{') {
        return Err("it is not a JSON object".to_owned());
    }
    let explain = |error| {
        parse::explain(error)
            .to_string()
            .replace(" at line 1 ", " at ")
    };
    serde_json::from_str(line).map_err(explain)
}

/// The first head from `latest` on that has this offset, and the last tail up to it.
fn unwind([tail, head]: [u64; 2], latest: u64, capacity: u64) -> Result<[u64; 2], String> {
    if tail.max(head) > capacity {
        return Err(format!("a heap position is past the capacity, {capacity}"));
    }
    let ahead = |from: u64, to: u64| {
        if from <= to {
            to - from
        } else {
            capacity - (from - to)
        }
    };
    let step = if head == capacity && latest != 0 && latest.is_multiple_of(capacity) {
        0
    } else {
        ahead(latest % capacity.max(1), head)
    };
    let end = latest.saturating_add(step);
    Ok([end.saturating_sub(ahead(tail, head)), end])
}
