//! The functions that the simulator can call, and their device addresses.

use simpler_abi::DeviceAddr;
use simpler_aicore::KernelFn;
use simpler_host::library::{HostFunction, Kernel};
use simpler_host::{Code, Result};

/// Code for the simulator. What lies in a library is valid while its callable lives, and a launch
/// holds that.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    /// An orchestration function.
    Orchestration(HostFunction),
    /// A safe kernel.
    Kernel(KernelFn),
    /// A kernel that reads `args` itself. Whoever made this entry vouches for it.
    Foreign(Kernel),
    /// What only a child process loads, by its [`Code::id`].
    InChild(u64),
}

impl Entry {
    pub(crate) fn of(code: &Code) -> Result<Self> {
        match code {
            Code::Kernel(kernel) => Ok(Self::Kernel(*kernel)),
            Code::CKernel(entry) => Ok(Self::Foreign(Kernel {
                entry: *entry,
                shim: None,
            })),
            Code::File(file) if file.symbol.is_none() => {
                // SAFETY: whoever put the file in a callable vouched for it.
                unsafe { file.kernel() }.map(Self::Foreign)
            }
            _ => code.host_function().map(Self::Orchestration),
        }
    }

    fn key(self) -> (u8, usize) {
        match self {
            Self::Orchestration(function) => (0, function.address()),
            Self::Kernel(function) => (1, function as usize),
            Self::Foreign(kernel) => (2, kernel.entry as usize),
            Self::InChild(id) => (3, id as usize),
        }
    }
}

/// Loaded code. An address is a position plus one, so a stray one calls nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(Vec<Entry>);

impl Table {
    /// The table that has these entries at the addresses which another has given them.
    pub(crate) fn of(entries: impl Iterator<Item = (u64, Entry)>) -> Self {
        let mut table = Vec::new();
        for (address, entry) in entries {
            table.resize(table.len().max(address as usize), Entry::InChild(0));
            table[address as usize - 1] = entry;
        }
        Self(table)
    }

    pub(crate) fn add(&mut self, entry: Entry) -> DeviceAddr {
        let known = self.0.iter().position(|known| known.key() == entry.key());
        let position = known.unwrap_or_else(|| {
            self.0.push(entry);
            self.0.len() - 1
        });
        // What was there may have been of a library that has since been unloaded.
        self.0[position] = entry;
        DeviceAddr(position as u64 + 1)
    }

    #[inline]
    pub(crate) fn get(&self, address: u64) -> Option<Entry> {
        self.0.get(address.wrapping_sub(1) as usize).copied()
    }
}
