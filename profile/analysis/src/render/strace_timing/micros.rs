//! Prints a time in microseconds with one decimal, exactly at any magnitude.

use std::fmt::{self, Display};

use simpler_abi::Nanos;

use crate::Mean;

/// A mean or a single time, or `-` if nothing was measured.
#[derive(Clone, Copy)]
pub(super) struct Micros(pub(super) Mean);

impl Micros {
    pub(super) fn of(nanos: Option<u64>) -> Self {
        Self(nanos.map(Nanos).into_iter().collect())
    }
}

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(rough) = self.0.micros() else {
            return f.write_str("-");
        };
        let total = self.0.total_ns;
        let tenth = i128::from(self.0.count) * 100;
        // A tie goes the way that its double does, to agree with scripts that print the JSON.
        if 2 * (total % tenth) == tenth && total < 1 << 50 {
            return write!(f, "{rough:.1}");
        }
        let tenths = u64::try_from((total + tenth / 2) / tenth).expect("a mean of u64s fits one");
        write!(f, "{}.{}", tenths / 10, tenths % 10)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_time_prints_as_its_double_does() {
        for nanos in (0..3000).chain([18_150, 18_250]) {
            let expected = format!("{:.1}", nanos as f64 / 1e3);
            assert_eq!(super::Micros::of(Some(nanos)).to_string(), expected);
        }
    }
}
