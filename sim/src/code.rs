//! The functions that the simulator can call, and their device addresses.

use simpler_abi::DeviceAddr;
use simpler_aicore::KernelFn;
use simpler_graph::OrchestrationFn;
use simpler_host::Code;

/// The C calling convention of kernels: `void kernel_entry(int64_t *args)`.
type KernelEntryFn = unsafe extern "C" fn(args: *mut u64);

/// Code for the simulator.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    /// An orchestration function.
    Orchestration(OrchestrationFn),
    /// A safe kernel.
    Kernel(KernelFn),
    /// A kernel that reads `args` itself. Whoever made this entry vouches for it.
    Foreign(KernelEntryFn),
}

impl Entry {
    pub(crate) fn of(code: &Code) -> Option<Self> {
        (code.downcast_ref().copied().map(Self::Orchestration))
            .or_else(|| code.downcast_ref().copied().map(Self::Kernel))
            .or_else(|| code.downcast_ref().copied().map(Self::Foreign))
    }

    fn key(self) -> (u8, usize) {
        match self {
            Self::Orchestration(function) => (0, function as usize),
            Self::Kernel(function) => (1, function as usize),
            Self::Foreign(function) => (2, function as usize),
        }
    }
}

/// Loaded code. An address is a position plus one, so a stray one calls nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(Vec<Entry>);

impl Table {
    pub(crate) fn add(&mut self, entry: Entry) -> DeviceAddr {
        let known = self.0.iter().position(|known| known.key() == entry.key());
        let position = known.unwrap_or_else(|| {
            self.0.push(entry);
            self.0.len() - 1
        });
        DeviceAddr(position as u64 + 1)
    }

    #[inline]
    pub(crate) fn get(&self, address: u64) -> Option<Entry> {
        self.0.get(address.wrapping_sub(1) as usize).copied()
    }
}
