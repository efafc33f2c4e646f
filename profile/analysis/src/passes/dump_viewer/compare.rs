//! Compares one argument of two dumps, bit for bit.

use serde::Serialize;
use simpler_capture::ReadError;
use simpler_capture::args_dump::Entry;

use super::number::{Number, elements};
use super::{Viewer, coordinates};

pub(super) enum Verdict {
    Equal,
    /// What both dumps hold is equal, but one of them lacks values.
    Unknown,
    Differs(Change),
}

/// How an argument differs. `this` is the first dump's side.
#[derive(Debug, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub(crate) enum Change {
    /// Its role, type or shape. Strides and offsets are where it lay, not what it was.
    Form {
        this: String,
        other: String,
    },
    Scalar {
        this: Number,
        other: Number,
    },
    Values {
        differing: u64,
        compared: u64,
        first_at: Vec<u64>,
        this: Number,
        other: Number,
        /// Among the pairs that are both finite.
        largest_difference: Option<f64>,
    },
}

pub(super) fn compare(dumps: [&Viewer; 2], a: &Entry, b: &Entry) -> Result<Verdict, ReadError> {
    if (a.role, a.kind(), a.dtype, &a.shape) != (b.role, b.kind(), b.dtype, &b.shape) {
        let [this, other] = [a, b].map(|it| {
            format!(
                "{} {} {} {:?}",
                it.role.name(),
                it.kind(),
                it.dtype,
                it.shape
            )
        });
        return Ok(Verdict::Differs(Change::Form { this, other }));
    }
    let change = match a.scalar.zip(b.scalar) {
        Some((this, other)) => (this != other).then(|| Change::Scalar {
            this: Number::of(a.dtype, this),
            other: Number::of(a.dtype, other),
        }),
        None => changed_values(a, &dumps[0].bytes_of(a)?, &dumps[1].bytes_of(b)?),
    };
    Ok(match change {
        Some(change) => Verdict::Differs(change),
        None if a.is_whole() && b.is_whole() => Verdict::Equal,
        None => Verdict::Unknown,
    })
}

fn changed_values(entry: &Entry, this: &[u8], other: &[u8]) -> Option<Change> {
    if this == other {
        return None;
    }
    let dtype = entry.dtype;
    let compared = (this.len().min(other.len()) / dtype.size()) as u64;
    let pairs = (0..).zip(elements(dtype, this).zip(elements(dtype, other)));
    let mut unequal = pairs
        .filter(|(_, (a, b))| a != b)
        .map(|(flat, (a, b))| (flat, Number::of(dtype, a), Number::of(dtype, b)));
    let (first, this, other) = unequal.next()?;
    let mut differing = 1;
    let mut largest_difference = this.distance(other);
    for (_, a, b) in unequal {
        differing += 1;
        if a.distance(b) > largest_difference {
            largest_difference = a.distance(b);
        }
    }
    Some(Change::Values {
        differing,
        compared,
        first_at: coordinates(first, &entry.shape),
        this,
        other,
        largest_difference,
    })
}
