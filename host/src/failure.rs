//! Keeps a run from reading what a failed run should have written.
//!
//! A failed run marks the device buffers that it may write. The mark holds against all that was
//! asked for before the caller learnt of the failure, until the buffer is written whole.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use simpler_abi::{TensorDescriptor, label_suffix};

use crate::device::Allocation;
use crate::{Direction, Error, Result, lock};

/// When the caller was given a run's result.
#[derive(Clone, Debug, Default)]
pub struct Receipt(Arc<OnceLock<Instant>>);

impl Receipt {
    /// Records that the caller has the result now.
    pub fn acknowledge(&self) {
        self.0.get_or_init(Instant::now);
    }
}

#[derive(Debug)]
struct Failure {
    cause: String,
    receipt: Receipt,
}

/// A device buffer's memory, with the failure of the last run to write it.
#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) memory: Allocation,
    failure: Mutex<Option<Failure>>,
    /// Whether a timing-only worker has left any of it out, or let a run write it.
    pub(crate) reads_as_poison: AtomicBool,
    /// Whether it began as poison, for a sanitized run to find reads of, and has not been written whole.
    pub(crate) is_blank: AtomicBool,
}

impl Contents {
    pub(crate) fn new(memory: Allocation) -> Self {
        Self {
            memory,
            failure: Mutex::new(None),
            reads_as_poison: AtomicBool::new(false),
            is_blank: AtomicBool::new(false),
        }
    }

    /// Why its last writer failed, if the caller did not know that at `asked`.
    pub(crate) fn unknown_failure(&self, asked: Instant) -> Option<String> {
        let failure = lock(&self.failure);
        let Failure { cause, receipt } = failure.as_ref()?;
        (receipt.0.get().is_none_or(|told| *told > asked)).then(|| cause.clone())
    }

    pub(crate) fn overwritten(&self) {
        *lock(&self.failure) = None;
        self.reads_as_poison.store(false, Relaxed);
        self.is_blank.store(false, Relaxed);
    }
}

/// A device buffer as an argument.
#[derive(Debug)]
pub(crate) struct BufferUse {
    pub(crate) index: usize,
    pub(crate) buffer: Arc<Contents>,
    pub(crate) direction: Direction,
}

/// A tensor argument that a failed run should have written.
#[derive(Clone, Debug)]
pub(crate) struct FailedInput {
    pub(crate) index: usize,
    pub(crate) cause: String,
}

/// What a run takes from the runs before it.
#[derive(Debug)]
pub(crate) struct Inputs {
    submitted: Instant,
    /// One in the host's memory, of which only the caller can know.
    failed: Option<FailedInput>,
    buffers: Vec<BufferUse>,
    pub(crate) receipt: Receipt,
}

impl Inputs {
    pub(crate) fn new(failed: Option<FailedInput>) -> Self {
        Self {
            submitted: Instant::now(),
            failed,
            buffers: Vec::new(),
            receipt: Receipt::default(),
        }
    }

    pub(crate) fn add(&mut self, buffer: BufferUse) {
        self.buffers.push(buffer);
    }

    /// Fails if the run reads a failed run's output. All earlier runs must have ended.
    pub(crate) fn check(&self, tensors: &[TensorDescriptor]) -> Result<()> {
        let read = (self.buffers.iter()).filter(|it| it.direction != Direction::Out);
        let on_device = read.filter_map(|it| {
            Some(FailedInput {
                index: it.index,
                cause: it.buffer.unknown_failure(self.submitted)?,
            })
        });
        match self.failed.iter().cloned().chain(on_device).next() {
            Some(FailedInput { index, cause }) => {
                let label = label_suffix(tensors.get(index).and_then(|it| it.label.get()));
                let input = format_args!("tensor argument {index}{label}");
                Err(Error::failed_input(input, cause))
            }
            None => Ok(()),
        }
    }

    /// Leaves how the run ended in the buffers that it may have written.
    pub(crate) fn record(&self, error: Option<&Error>) {
        let failure = |error: &Error| Failure {
            cause: match error {
                Error::FailedInput { cause, .. } => cause.clone(),
                error => error.brief(),
            },
            receipt: self.receipt.clone(),
        };
        for written in (self.buffers.iter()).filter(|it| it.direction != Direction::In) {
            *lock(&written.buffer.failure) = error.map(failure);
            if written.buffer.memory.device.withheld.is_some() {
                written.buffer.reads_as_poison.store(true, Relaxed);
            }
        }
    }
}
