//! Device memory: anonymous mappings, whose device address is their address in this process.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{Advice, MmapMut, MmapOptions, MmapRaw};
use simpler_abi::{ByteSize, DeviceAddr};
use simpler_graph::{Flat, GlobalMemory};
use simpler_host::{Error, Result, Usage};

/// A simulated core's own memory: far more than a real one has, so that simple kernels can load
/// whole tensors.
const LOCAL_BYTES: usize = 256 << 20;

pub(crate) fn local_memory() -> io::Result<MmapMut> {
    let size = ByteSize(LOCAL_BYTES as u64);
    let memory = MmapOptions::new()
        .len(LOCAL_BYTES)
        .no_reserve_swap()
        .map_anon();
    memory.map_err(|cause| {
        io::Error::other(format!(
            "no {size} of address space for a core's memory: {cause}"
        ))
    })
}

/// One allocation. Pages cost memory only once they are touched.
#[derive(Debug)]
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and any bits are valid.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

/// The allocations of one device, by address. A clone keeps them mapped.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace(BTreeMap<u64, Arc<Mapping>>);

impl Flat for AddressSpace {}

impl AddressSpace {
    pub(crate) fn allocate(&mut self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        let mut options = MmapOptions::new();
        options.len(usize::try_from(bytes).map_err(Error::device)?);
        if usage == Usage::Sparse {
            options.no_reserve_swap();
        }
        let mapping = MmapRaw::from(options.map_anon().map_err(Error::device)?);
        // Only a hint, which a kernel without huge pages refuses.
        let _ = mapping.advise(match usage {
            Usage::Dense => Advice::HugePage,
            Usage::Sparse => Advice::NoHugePage,
        });
        let addr = mapping.as_mut_ptr().expose_provenance() as u64;
        self.0.insert(addr, Arc::new(Mapping(mapping)));
        Ok(DeviceAddr(addr))
    }

    pub(crate) fn free(&mut self, addr: DeviceAddr) {
        self.0.remove(&addr.0);
    }

    /// The allocation that holds `bytes` at `addr`, and their offset in it.
    pub(crate) fn find(&self, addr: DeviceAddr, bytes: usize) -> Result<(&Arc<Mapping>, usize)> {
        let nearest = self.0.range(..=addr.0).next_back();
        nearest
            .map(|(start, mapping)| (mapping, (addr.0 - start) as usize))
            .filter(|(mapping, offset)| offset.saturating_add(bytes) <= mapping.0.len())
            .ok_or_else(|| {
                Error::device(format_args!(
                    "{bytes} bytes at {:#x} are not allocated",
                    addr.0
                ))
            })
    }

    pub(crate) fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        self.find(to, bytes.len())?;
        // SAFETY: the range lies in a mapping that `self` holds.
        unsafe { self.write_global(to, bytes) };
        Ok(())
    }

    pub(crate) fn poison(&self, at: DeviceAddr, bytes: u64) -> Result<()> {
        self.find(at, bytes as usize)?;
        // SAFETY: as in `write`.
        unsafe { GlobalMemory::poison(self, at, bytes) };
        Ok(())
    }

    pub(crate) fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()> {
        self.find(from, bytes.len())?;
        // SAFETY: as in `write`.
        unsafe { self.read_global(from, bytes) };
        Ok(())
    }

    fn word(&self, addr: DeviceAddr) -> Result<&AtomicU64> {
        let (mapping, offset) = self.find(addr, 8)?;
        Ok(&mapping.words()[offset / 8])
    }

    pub(crate) fn load_word(&self, from: DeviceAddr) -> Result<u64> {
        Ok(self.word(from)?.load(Ordering::Acquire))
    }

    pub(crate) fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()> {
        self.word(to)
            .map(|word| word.store(value, Ordering::Release))
    }
}
