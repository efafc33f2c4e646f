//! How the counter lines of a device log spell their figures. Nothing is divided by zero.

use core::fmt::{self, Display};

use crate::Cycles;

/// `part / whole`, or 0 if there is no whole.
pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        part as f64 / whole as f64
    }
}

/// A time, such as `12.500us`.
pub fn micros(cycles: u64, hz: u64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{:.3}us", Cycles(cycles).to_nanos(hz).0 as f64 / 1e3))
}

/// A time and its share of `total`, such as `12.500us (25.0%)`.
pub fn share(cycles: u64, total: u64, hz: u64) -> impl Display {
    fmt::from_fn(move |f| {
        write!(
            f,
            "{} ({:.1}%)",
            micros(cycles, hz),
            100.0 * ratio(cycles, total)
        )
    })
}
