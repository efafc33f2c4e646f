//! How the library's long jobs speak to whoever started them, without printing.

use std::fmt::Display;

use crate::meter::Meter;

/// A mistake in what was asked for, as opposed to a failure in doing it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);

/// Hears of a job's remarks and progress.
pub(crate) trait Observer {
    /// A remark of some `kind`, such as `note`.
    fn remark(&mut self, kind: &str, message: &dyn Display);

    /// Whether anybody looks at a stage's meter.
    fn shows_progress(&self) -> bool;

    /// Calls `work` once, and shows its progress under the name `stage`.
    fn watch(&self, stage: &'static str, work: &mut dyn FnMut(&Meter));
}

impl dyn Observer + '_ {
    pub(crate) fn note(&mut self, message: impl Display) {
        self.remark("note", &message);
    }

    pub(crate) fn warn(&mut self, message: impl Display) {
        self.remark("warning", &message);
    }

    /// [`watch`](Observer::watch), for work that has a result.
    pub(crate) fn stage<T>(&self, name: &'static str, work: impl FnOnce(&Meter) -> T) -> T {
        let mut work = Some(work);
        let mut result = None;
        self.watch(name, &mut |meter| result = work.take().map(|it| it(meter)));
        result.expect("an observer does the work once")
    }
}
