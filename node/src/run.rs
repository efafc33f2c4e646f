//! A run's result, on its way from the scheduler to the caller.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simpler_host::{Error, Outcome, Result, findings, lock};

use crate::event_count::EventCount;
use crate::fate::Fate;
use crate::open_folder::Writer;

#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) fate: Arc<Fate>,
    pub(crate) folders: Writer,
    result: Mutex<Option<Result<Vec<Outcome>>>>,
    has_come: AtomicBool,
    event_count: EventCount,
}

impl Ending {
    /// The state of a new run.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            fate: Fate::begin(),
            folders: Writer::default(),
            result: Mutex::default(),
            has_come: AtomicBool::default(),
            event_count: EventCount::default(),
        })
    }

    pub(crate) fn wait(&self, timeout: Duration) -> bool {
        self.event_count
            .wait(timeout, || self.has_come.load(SeqCst))
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if let Some(Err(error)) = lock(&self.result).take() {
            log::error!("a run failed, and nobody waited for it: {error}");
        }
    }
}

/// The scheduler's side. Dropping it ends the run, so no caller can wait for ever.
#[derive(Debug)]
pub(crate) struct Promise(pub(crate) Arc<Ending>);

impl Promise {
    pub(crate) fn keep(self, result: Result<Vec<Outcome>>) {
        *lock(&self.0.result) = Some(result);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        match &*lock(&self.0.result) {
            Some(result) => self.0.folders.end(result.as_ref().err()),
            None => self.0.folders.end(Some(&closed())),
        }
        self.0.has_come.store(true, SeqCst);
        self.0.event_count.notify();
    }
}

pub(crate) fn closed() -> Error {
    Error::unavailable("the worker was closed before the run had ended")
}

/// A run whose graph is complete. It goes on if the handle is dropped.
#[derive(Debug)]
#[must_use = "only the handle can tell whether the run failed"]
pub struct RunHandle(pub(crate) Arc<Ending>);

impl RunHandle {
    /// Waits at most `timeout`, and returns whether the run has ended. It cancels nothing.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.0.wait(timeout)
    }

    /// Waits until every task has ended or been skipped. It gives the first error, or an outcome for
    /// each run on a chip, in the order of submission.
    ///
    /// Until it has returned an error, a run that reads what the failed tasks should have written
    /// fails too.
    pub fn wait(self) -> Result<Vec<Outcome>> {
        let result = self.take_result();
        self.acknowledge();
        result
    }

    /// As [`wait`](Self::wait), for a binding that gives the result to its caller later. Call it once.
    pub fn take_result(&self) -> Result<Vec<Outcome>> {
        self.0.wait(Duration::MAX);
        let outcomes = (lock(&self.0.result).take()).unwrap_or_else(|| Err(closed()))?;
        outcomes.iter().for_each(|it| findings::show(&it.findings));
        Ok(outcomes)
    }

    /// Records that the caller has been given the result.
    pub fn acknowledge(&self) {
        self.0.fate.report();
    }
}
