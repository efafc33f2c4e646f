//! Judges single values against a built-in's reference.

use crate::DataType;
use crate::compare::{Verdict, poisoned_element};

impl Verdict {
    /// Judges one value. Where the reference overflows or is not a number, so must the result be;
    /// but poison is always wrong.
    #[inline]
    pub(super) fn close(&mut self, position: usize, found: f32, expected: f64, tolerance: f64) {
        let error = (f64::from(found) - expected).abs();
        self.values += 1;
        if error.is_finite() && error <= tolerance {
            self.largest_error = self.largest_error.max(error);
        } else if found.is_finite()
            || (expected as f32).is_finite()
            || poisoned_element(DataType::Float32) == Some(&found.to_le_bytes())
        {
            self.reject(position, &found, &(expected as f32), error);
        }
    }

    /// Judges one integer.
    pub(super) fn equal(&mut self, position: usize, found: u64, expected: u64) {
        self.values += 1;
        if found != expected {
            self.reject(position, &found, &expected, 0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::Meter;

    #[test]
    fn wrong_values_are_counted_and_the_worst_is_kept() {
        let found = [1.0, 2.5, 9.0, f32::INFINITY, f32::NAN, 1.001];
        let expected = [1.0, 2.0, 3.0, 1e60, f64::NAN, 1.0];
        let verdict = Verdict::of_parts(6, &Meter::default(), &|at, verdict| {
            verdict.close(at, found[at], expected[at], 0.01);
        });
        assert_eq!((verdict.values, verdict.wrong), (6, 2));
        let worst = verdict.worst.unwrap();
        assert_eq!(
            (worst.position, &*worst.found, &*worst.expected),
            (2, "9", "3")
        );
    }

    #[test]
    fn a_nan_never_passes_for_a_number() {
        let mut verdict = Verdict::default();
        verdict.close(0, f32::NAN, 1.0, f64::INFINITY);
        verdict.close(1, 1.0, f64::NAN, 1.0);
        verdict.close(2, f32::INFINITY, 1.0, f64::INFINITY);
        verdict.close(3, f32::from_bits(0x7FFA_7FFA), f64::NAN, 1.0);
        assert_eq!(verdict.wrong, 4);
    }
}
