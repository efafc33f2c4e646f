//! Whether a run has failed, and whether its caller knows.
//!
//! Bytes that a failed or skipped task should have written are marked with its run's fate. A task of
//! another run fails if it reads them, unless that run began after the failure had been reported. So
//! the result depends on the order of the caller's calls, and never on timing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};

use simpler_host::{Error, lock};

/// The id of the latest run to begin.
static LATEST_RUN: AtomicU64 = AtomicU64::new(0);
const UNREPORTED: u64 = u64::MAX;

#[derive(Debug)]
pub(crate) struct Fate {
    pub(crate) run: u64,
    /// The first error, or that of the earlier run which caused it.
    cause: OnceLock<String>,
    /// The latest run to have begun when the caller learnt how this one had ended.
    reported_at: Arc<AtomicU64>,
    /// The same of the run that made this one fail. This one's error reports that too.
    source: Mutex<Option<Arc<AtomicU64>>>,
}

/// Marks are the same if they are one run's.
impl PartialEq for Fate {
    fn eq(&self, other: &Self) -> bool {
        self.run == other.run
    }
}

impl Fate {
    /// The fate of a new run.
    pub(crate) fn begin() -> Arc<Self> {
        Arc::new(Self {
            run: LATEST_RUN.fetch_add(1, SeqCst) + 1,
            cause: OnceLock::new(),
            reported_at: Arc::new(AtomicU64::new(UNREPORTED)),
            source: Mutex::default(),
        })
    }

    pub(crate) fn fail(&self, error: &Error) {
        self.cause.get_or_init(|| error.brief());
    }

    /// Records that this run has failed because it read an output of `source`.
    pub(crate) fn inherit(&self, source: &Self) {
        if self.cause.set(source.cause()).is_ok() {
            *lock(&self.source) = Some(Arc::clone(&source.reported_at));
        }
    }

    pub(crate) fn cause(&self) -> String {
        let cause = self.cause.get().cloned();
        cause.unwrap_or_else(|| format!("a task of run {} did not succeed", self.run))
    }

    /// Records that the caller knows how the run has ended, or has cancelled it.
    pub(crate) fn report(&self) {
        let latest = LATEST_RUN.load(SeqCst);
        for reported_at in lock(&self.source).iter().chain([&self.reported_at]) {
            reported_at.fetch_min(latest, SeqCst);
        }
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.reported_at.load(SeqCst) != UNREPORTED
    }

    /// Whether its marks make a task of `run` fail. Within a run, edges carry failures.
    pub(crate) fn spoils(&self, run: u64) -> bool {
        run != self.run && run <= self.reported_at.load(SeqCst)
    }
}
