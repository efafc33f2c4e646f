//! Compares a result with its reference.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use indicatif::ProgressBar;
use simpler::DataType;

use crate::runnable::poisoned_element;

/// A value that is off by more than its tolerance.
#[derive(Clone, Debug)]
pub(crate) struct Mismatch {
    /// Its row-major position in the output.
    pub(crate) position: usize,
    pub(crate) found: String,
    pub(crate) expected: String,
    error: f64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) values: usize,
    pub(crate) wrong: usize,
    pub(crate) worst: Option<Mismatch>,
    /// Among the values that are within their tolerance.
    pub(crate) largest_error: f64,
}

impl Verdict {
    /// Judges one value. Where the reference overflows or is not a number, so must the result be;
    /// but poison is always wrong.
    #[inline]
    pub(super) fn close(&mut self, position: usize, found: f32, (expected, tolerance): (f64, f64)) {
        let error = (f64::from(found) - expected).abs();
        self.values += 1;
        if error.is_finite() && error <= tolerance {
            self.largest_error = self.largest_error.max(error);
        } else if found.is_finite()
            || (expected as f32).is_finite()
            || poisoned_element(DataType::Float32) == Some(&found.to_le_bytes())
        {
            self.reject(position, (&found, &(expected as f32)), error);
        }
    }

    /// Judges one integer.
    pub(super) fn equal(&mut self, position: usize, found: u64, expected: u64) {
        self.values += 1;
        if found != expected {
            self.reject(position, (&found, &expected), 0.0);
        }
    }

    /// Counts a value as wrong by `error`.
    #[cold]
    pub(crate) fn reject(
        &mut self,
        position: usize,
        (found, expected): (&dyn ToString, &dyn ToString),
        error: f64,
    ) {
        self.wrong += 1;
        let is_worse = |worst: &Mismatch| error.total_cmp(&worst.error).is_gt();
        if self.worst.as_ref().is_none_or(is_worse) {
            self.worst = Some(Mismatch {
                position,
                found: found.to_string(),
                expected: expected.to_string(),
                error,
            });
        }
    }

    fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.wrong += other.wrong;
        self.largest_error = self.largest_error.max(other.largest_error);
        let both = other.worst.into_iter().chain(self.worst.take());
        // Of equals the first is kept, whichever thread met it.
        self.worst = both.max_by(|a, b| {
            a.error
                .total_cmp(&b.error)
                .then(b.position.cmp(&a.position))
        });
    }

    /// Judges `parts` independent parts of an output, on all CPUs.
    pub(crate) fn of_parts(
        parts: usize,
        bar: &ProgressBar,
        judge: impl Fn(usize, &mut Self) + Sync,
    ) -> Self {
        bar.set_length(parts as u64);
        let next = AtomicUsize::new(0);
        let work = || {
            let mut verdict = Self::default();
            while let Some(part) =
                Some(next.fetch_add(1, Ordering::Relaxed)).filter(|part| *part < parts)
            {
                judge(part, &mut verdict);
                bar.inc(1);
            }
            verdict
        };
        let cpus = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..cpus.min(parts)).filter_map(spawn).collect();
            let mut verdict = work();
            for helper in helpers {
                verdict.merge(
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            verdict
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_values_are_counted_and_the_worst_is_kept() {
        let found = [1.0, 2.5, 9.0, f32::INFINITY, f32::NAN, 1.001];
        let expected = [1.0, 2.0, 3.0, 1e60, f64::NAN, 1.0];
        let verdict = Verdict::of_parts(6, &ProgressBar::hidden(), |at, verdict| {
            verdict.close(at, found[at], (expected[at], 0.01));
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
        verdict.close(0, f32::NAN, (1.0, f64::INFINITY));
        verdict.close(1, 1.0, (f64::NAN, 1.0));
        verdict.close(2, f32::INFINITY, (1.0, f64::INFINITY));
        verdict.close(3, f32::from_bits(0x7FFA_7FFA), (f64::NAN, 1.0));
        assert_eq!(verdict.wrong, 4);
    }
}
