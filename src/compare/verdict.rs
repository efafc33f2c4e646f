//! How many of a tensor's values are wrong, and which is the worst.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::meter::Meter;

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
    /// Counts a value as wrong by `error`.
    #[cold]
    pub(crate) fn reject(
        &mut self,
        position: usize,
        found: &dyn ToString,
        expected: &dyn ToString,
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
        meter: &Meter,
        judge: &(dyn Fn(usize, &mut Self) + Sync),
    ) -> Self {
        meter.set(0, parts as u64);
        let next = AtomicUsize::new(0);
        let work = || {
            let mut verdict = Self::default();
            while let Some(part) =
                Some(next.fetch_add(1, Ordering::Relaxed)).filter(|part| *part < parts)
            {
                judge(part, &mut verdict);
                meter.advance();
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

/// How one output compares with what was expected.
#[derive(Debug)]
pub(crate) struct Checked {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) verdict: Verdict,
}

impl Checked {
    /// What is wrong with it, if anything is.
    pub(crate) fn mismatch(&self) -> Option<String> {
        let Verdict { wrong, values, .. } = self.verdict;
        let worst = self.verdict.worst.as_ref()?;
        let index = simpler_capture::tensor_file::coordinates(worst.position, &self.shape);
        Some(format!(
            "{wrong} of {values} values of {} are wrong; the worst, at {index:?}, is {} and should be {}",
            self.name, worst.found, worst.expected
        ))
    }
}
