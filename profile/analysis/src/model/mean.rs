//! An average that stays exact until it is printed.

use serde::Serialize;
use simpler_abi::Nanos;

/// The mean of some durations, kept as their sum and their number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Mean {
    /// The sum. Differences between two processors' stamps can make it negative.
    pub total_ns: i128,
    /// How many were measured.
    pub count: u64,
}

impl Mean {
    /// The mean in microseconds; `None` if nothing was measured.
    pub fn micros(self) -> Option<f64> {
        (self.count != 0).then(|| self.total_ns as f64 / self.count as f64 / 1e3)
    }

    /// The sum in microseconds; `None` if nothing was measured.
    pub fn total_micros(self) -> Option<f64> {
        (self.count != 0).then(|| self.total_ns as f64 / 1e3)
    }

    pub(crate) fn add(&mut self, nanos: i128) {
        self.total_ns += nanos;
        self.count += 1;
    }
}

impl FromIterator<Nanos> for Mean {
    fn from_iter<I: IntoIterator<Item = Nanos>>(durations: I) -> Self {
        let mut mean = Self::default();
        for duration in durations {
            mean.add(duration.0.into());
        }
        mean
    }
}
