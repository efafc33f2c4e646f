//! Decides, for each kernel of a timing-only run, whether its arithmetic is done.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simpler_abi::protocol::payload;
use simpler_abi::{DeviceAddr, Fault, Memory, Status, TaskId, TensorDescriptor, Word, words_of};
use simpler_graph::Result;
use simpler_host::timing_only::{Withheld, Writer};

use crate::chip_state::PostedCall;

/// One launch's side of its device's [`Withheld`].
#[derive(Debug)]
pub(crate) struct TimingOnly {
    pub(crate) withheld: Arc<Withheld>,
    run: u64,
}

impl TimingOnly {
    pub(crate) fn new(withheld: Arc<Withheld>) -> Self {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        Self {
            withheld,
            run: RUNS.fetch_add(1, Relaxed),
        }
    }

    /// [`Withheld::admit`], for a call that has been posted in the arena at `arena`.
    pub(crate) fn admit(
        &self,
        task: TaskId,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
        arena: DeviceAddr,
    ) -> Result<bool> {
        let memory = posted.memory;
        let descriptor = |index: u16| {
            let address = memory.load(posted.at + payload::ARGS + index.into(), Relaxed);
            let at = Word::at(DeviceAddr(address), arena);
            memory.observe(at, words_of::<TensorDescriptor>());
            memory.read(at)
        };
        let tensors: Vec<TensorDescriptor> = (0..posted.call.tensors).map(descriptor).collect();
        let run = self.run;
        (self.withheld.admit(Writer { run, task }, &tensors))
            .map_err(|problem| Fault::new(Status::KernelFault).saying(problem).into())
    }
}
