//! Device memory: pages whose device address is their address in this process, and in its children.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use memmap2::{MmapMut, MmapOptions};
use simpler_abi::{ByteSize, DeviceAddr};
use simpler_graph::{GlobalMemory, IdentityMapped};
use simpler_host::process::Pages;
use simpler_host::{Error, Result, Usage};

use crate::virtual_time::AicpuCache;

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

/// Bytes on each side of an allocation that nothing else has. Its guard bytes lie there.
const MARGIN: usize = 4096;

/// One allocation, between its margins. Pages cost memory only once they are touched.
#[derive(Debug)]
pub(crate) struct Mapping {
    pub(crate) pages: Pages,
    /// Whether the host has allocated it for tensors.
    pub(crate) holds_tensors: bool,
    /// Only an arena has one, from its first launch on, and only until it is shared with a child.
    aicpu_cache: OnceLock<AicpuCache>,
}

impl Mapping {
    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and any bits are valid.
        unsafe {
            std::slice::from_raw_parts(self.pages.as_ptr().add(MARGIN).cast(), self.len() / 8)
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.pages.span().len - 2 * MARGIN
    }

    /// From now on the host's copies bypass the AICPUs' cache of this memory.
    pub(crate) fn model_aicpu_cache(&self) {
        if !self.pages.is_shared() {
            (self.aicpu_cache).get_or_init(|| AicpuCache::new(self.words().len()));
        }
    }

    pub(crate) fn aicpu_cache(&self) -> Option<&AicpuCache> {
        self.aicpu_cache.get().filter(|_| !self.pages.is_shared())
    }
}

/// The allocations of one device, by address. A clone keeps them mapped.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace(pub(crate) BTreeMap<u64, Arc<Mapping>>);

impl IdentityMapped for AddressSpace {}

impl AddressSpace {
    pub(crate) fn allocate(
        &mut self,
        bytes: u64,
        usage: Usage,
        is_shared: bool,
        holds_tensors: bool,
    ) -> Result<DeviceAddr> {
        let bytes = usize::try_from(bytes).map_err(Error::device)?;
        let len = bytes.saturating_add(2 * MARGIN);
        let pages = Pages::new(len, usage, is_shared).map_err(Error::device)?;
        Ok(self.add(pages, holds_tensors))
    }

    pub(crate) fn add(&mut self, pages: Pages, holds_tensors: bool) -> DeviceAddr {
        let addr = (pages.span().address + MARGIN) as u64;
        let mapping = Mapping {
            pages,
            holds_tensors,
            aicpu_cache: OnceLock::new(),
        };
        self.0.insert(addr, Arc::new(mapping));
        DeviceAddr(addr)
    }

    pub(crate) fn free(&mut self, addr: DeviceAddr) {
        self.0.remove(&addr.0);
    }

    /// The allocation that holds `bytes` at `addr`, and their offset in it.
    pub(crate) fn find(&self, addr: DeviceAddr, bytes: usize) -> Result<(&Arc<Mapping>, usize)> {
        let nearest = self.0.range(..=addr.0).next_back();
        nearest
            .map(|(start, mapping)| (mapping, (addr.0 - start) as usize))
            .filter(|(mapping, offset)| offset.saturating_add(bytes) <= mapping.len())
            .ok_or_else(|| {
                Error::device(format_args!(
                    "{bytes} bytes at {:#x} are not allocated",
                    addr.0
                ))
            })
    }

    /// Whether `address` lies in an allocation, or in its margins.
    pub(crate) fn surrounds(&self, address: u64) -> bool {
        let margin = MARGIN as u64;
        let nearest = self.0.range(..=address.saturating_add(margin)).next_back();
        nearest.is_some_and(|(start, mapping)| address < start + mapping.len() as u64 + margin)
    }

    pub(crate) fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        let (mapping, offset) = self.find(to, bytes.len())?;
        if let Some(cache) = mapping.aicpu_cache() {
            cache.copy_in(mapping.words(), offset, bytes);
            return Ok(());
        }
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
        let (mapping, offset) = self.find(from, bytes.len())?;
        if let Some(cache) = mapping.aicpu_cache() {
            cache.copy_out(mapping.words(), offset, bytes);
            return Ok(());
        }
        // SAFETY: as in `write`.
        unsafe { self.read_global(from, bytes) };
        Ok(())
    }

    pub(crate) fn load_word(&self, from: DeviceAddr) -> Result<u64> {
        let (mapping, offset) = self.find(from, 8)?;
        if mapping.aicpu_cache().is_some() {
            let mut bytes = [0; 8];
            return self
                .read(from, &mut bytes)
                .map(|()| u64::from_ne_bytes(bytes));
        }
        Ok(mapping.words()[offset / 8].load(Ordering::Acquire))
    }

    pub(crate) fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()> {
        let (mapping, offset) = self.find(to, 8)?;
        if mapping.aicpu_cache().is_some() {
            return self.write(to, &value.to_ne_bytes());
        }
        mapping.words()[offset / 8].store(value, Ordering::Release);
        Ok(())
    }
}
