//! Memory that has the same address in a process and in all of its descendants.
//!
//! Each process allocates from a range of addresses that the system leaves empty, and that no
//! ancestor uses. One file with no name backs the range, so an address says where its bytes are.
//! Descendants inherit the file, and any number of them may attach what an ancestor has allocated.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{process, ptr, slice};

use rangemap::RangeSet;
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use simpler_abi::ByteSize;
use zerocopy::IntoBytes;

use crate::{Usage, lock};

/// What stays unmapped after each allocation, so that an overrun faults. No page is larger.
const GAP: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// What [`Pages::share`] moves at a time, and so the most that it holds twice.
const CHUNK: usize = 32 << 20;

/// Where some [`Pages`] lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    /// The first byte.
    pub address: usize,
    /// How many bytes.
    pub len: usize,
}

/// The file behind one process's range of addresses.
#[derive(Debug)]
struct Backing {
    file: File,
    addresses: Range<usize>,
    /// A forked process must leave its parent's file alone, and makes another.
    owner: u32,
}

#[derive(Debug)]
struct Space {
    addresses: Range<usize>,
    taken: RangeSet<usize>,
    own: Option<Arc<Backing>>,
    inherited: Vec<Arc<Backing>>,
}

static SPACE: LazyLock<Mutex<Space>> = LazyLock::new(|| {
    // The first stack ends the address space. Linux puts programs at two thirds of that, and their
    // mappings above them, or below a third.
    // SAFETY: `getauxval` has no preconditions.
    let eighth = (unsafe { libc::getauxval(libc::AT_RANDOM) } as usize).next_power_of_two() / 8;
    Mutex::new(Space {
        addresses: 3 * eighth..4 * eighth,
        taken: RangeSet::new(),
        own: None,
        inherited: Vec::new(),
    })
});

impl Space {
    fn own(&mut self) -> io::Result<Arc<Backing>> {
        let owner = process::id();
        if let Some(own) = self.own.as_ref().filter(|it| it.owner == owner) {
            return Ok(Arc::clone(own));
        }
        let file = memfd_create("simpler", MemfdFlags::CLOEXEC)?;
        Ok(Arc::clone(self.own.insert(Arc::new(Backing {
            file: super::link::above_streams(file)?.into(),
            addresses: self.addresses.clone(),
            owner,
        }))))
    }

    /// This process's file, made long enough for `span`.
    fn backing_of(&mut self, span: Span) -> io::Result<Arc<Backing>> {
        let own = self.own()?;
        if !own.addresses.contains(&span.address) {
            return Err(no_room());
        }
        let end = own.offset(span.address) + span.len.next_multiple_of(GAP) as u64;
        // Beyond the limit, the system would end this process with a signal.
        if (getrlimit(Resource::Fsize).current).is_some_and(|limit| end > limit) {
            return Err(io::Error::other("`ulimit -f` limits shared memory too"));
        }
        if own.file.metadata()?.len() < end {
            own.file.set_len(end)?;
        }
        Ok(own)
    }

    /// The lowest free addresses for `len` bytes, and where those begin among them.
    fn take(&mut self, len: usize) -> Option<(Range<usize>, usize)> {
        let align = if len < HUGE_PAGE { GAP } else { HUGE_PAGE };
        let size = len.checked_next_multiple_of(GAP)?.checked_add(GAP)?;
        let (lease, address) = self.taken.gaps(&self.addresses).find_map(|free| {
            let address = free.start.next_multiple_of(align);
            let end = address.checked_add(size).filter(|end| *end <= free.end)?;
            Some((free.start..end, address))
        })?;
        self.taken.insert(lease.clone());
        Some((lease, address))
    }
}

fn no_room() -> io::Error {
    io::Error::other("the addresses that processes can share are used up")
}

impl Backing {
    fn offset(&self, address: usize) -> u64 {
        (address - self.addresses.start) as u64
    }

    /// # Safety
    /// As for [`map`].
    unsafe fn map(&self, span: Span, flags: i32) -> io::Result<usize> {
        let file = (self.file.as_raw_fd(), self.offset(span.address));
        // SAFETY: the caller's promise.
        let address = unsafe { map(span, libc::MAP_SHARED | flags, Some(file)) }?;
        // A core dump would fill in every page that is not touched.
        advise(span, libc::MADV_DONTDUMP);
        Ok(address)
    }
}

/// Maps `span`, or as many bytes anywhere if its address is 0.
///
/// # Safety
/// With `MAP_FIXED`, the span is the caller's to replace.
unsafe fn map(span: Span, flags: i32, file: Option<(RawFd, u64)>) -> io::Result<usize> {
    let wanted = ptr::without_provenance_mut(span.address);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let (file, offset) = file.unwrap_or((-1, 0));
    // SAFETY: the caller's promise. Without that flag an address is a hint, which replaces nothing.
    unsafe {
        let found = libc::mmap(wanted, span.len, access, flags, file, offset.cast_signed());
        if found == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        if span.address != 0 && found != wanted {
            libc::munmap(found, span.len);
            return Err(io::ErrorKind::AddrInUse.into());
        }
        Ok(found.expose_provenance())
    }
}

/// Only a hint, which a system may refuse.
fn advise(span: Span, advice: i32) {
    // SAFETY: no advice that is given here changes any contents.
    unsafe { libc::madvise(ptr::without_provenance_mut(span.address), span.len, advice) };
}

fn map_private(span: Span, usage: Usage) -> io::Result<usize> {
    let (flags, advice) = match usage {
        Usage::Dense => (0, libc::MADV_HUGEPAGE),
        Usage::Sparse => (libc::MAP_NORESERVE, libc::MADV_NOHUGEPAGE),
    };
    // SAFETY: it replaces nothing.
    let address = unsafe { map(span, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags, None) }?;
    advise(Span { address, ..span }, advice);
    Ok(address)
}

/// Mapped bytes, which start as zeros and take memory only once they are touched.
#[derive(Debug)]
pub struct Pages {
    span: Span,
    /// Its addresses, if this process has allocated them.
    lease: Option<Range<usize>>,
    backing: OnceLock<Arc<Backing>>,
    is_shared: AtomicBool,
}

impl Pages {
    /// Allocates a non-zero number of bytes. Private ones are faster, as they get huge pages.
    pub fn new(len: usize, usage: Usage, is_shared: bool) -> io::Result<Self> {
        if is_shared && usage == Usage::Dense {
            Self::check_size(len)?;
        }
        let mut space = lock(&SPACE);
        let mut stride = HUGE_PAGE;
        while let Some((lease, address)) = space.take(len) {
            let span = Span { address, len };
            let mapped = match is_shared {
                // SAFETY: it replaces nothing.
                true => (space.backing_of(span))
                    .and_then(|it| unsafe { it.map(span, 0) }.map(|_| OnceLock::from(it))),
                false => map_private(span, usage).map(|_| OnceLock::new()),
            };
            match mapped {
                Ok(backing) => return Ok(Self::at(span, Some(lease), backing, is_shared)),
                // Something else lies there, so those addresses and some more are given up.
                Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
                    space.taken.insert(lease.end..lease.end + stride);
                    stride *= 2;
                }
                Err(cause) => {
                    space.taken.remove(lease);
                    return Err(cause);
                }
            }
        }
        if is_shared {
            return Err(no_room());
        }
        let address = map_private(Span { address: 0, len }, usage)?;
        Ok(Self::at(
            Span { address, len },
            None,
            OnceLock::new(),
            false,
        ))
    }

    /// Refuses more than this host could hold. The system does so itself only for private memory.
    pub fn check_size(len: usize) -> io::Result<()> {
        let system = rustix::system::sysinfo();
        let most = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
        let problem = || io::Error::other(format!("this host has {}", ByteSize(most as u64)));
        (len <= most).then_some(()).ok_or_else(problem)
    }

    /// Maps what an ancestor has allocated and shared. That one frees it.
    pub fn attach(span: Span) -> io::Result<Self> {
        let space = lock(&SPACE);
        let mut files = space.inherited.iter();
        let backing = files.find(|it| it.addresses.contains(&span.address));
        let backing = Arc::clone(backing.ok_or(io::ErrorKind::NotFound)?);
        // SAFETY: it replaces nothing.
        unsafe { backing.map(span, 0) }?;
        Ok(Self::at(span, None, backing.into(), true))
    }

    fn at(
        span: Span,
        lease: Option<Range<usize>>,
        backing: OnceLock<Arc<Backing>>,
        is_shared: bool,
    ) -> Self {
        Self {
            span,
            lease,
            backing,
            is_shared: is_shared.into(),
        }
    }

    /// Makes private pages shared, with the same address and contents.
    ///
    /// # Safety
    /// Nothing writes them meanwhile.
    pub unsafe fn share(&self) -> io::Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let backing = lock(&SPACE).backing_of(self.span)?;
        let backing = self.backing.get_or_init(|| backing);
        let page_table = File::open("/proc/self/pagemap").ok();
        // SAFETY: the call has no precondition.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs() as usize;
        let zeros = vec![0u8; page];
        for start in (0..self.span.len).step_by(CHUNK) {
            let address = self.span.address + start;
            let len = CHUNK.min(self.span.len - start);
            // The top two bits say whether a page is in memory or in swap. Failing that, all are read.
            let mut entries = vec![u64::MAX; len.div_ceil(page)];
            if let Some(table) = &page_table {
                _ = table.read_exact_at(entries.as_mut_bytes(), (address / page * 8) as u64);
            }
            for (index, _) in entries.iter().enumerate().filter(|it| it.1 >> 62 != 0) {
                let offset = start + index * page;
                // SAFETY: the whole page is mapped, and nothing writes it.
                let bytes = unsafe { slice::from_raw_parts(self.as_ptr().add(offset), page) };
                if bytes != zeros {
                    let at = backing.offset(self.span.address + offset);
                    backing.file.write_all_at(bytes, at)?;
                }
            }
            // SAFETY: the span is part of this one, and keeps its contents.
            unsafe { backing.map(Span { address, len }, libc::MAP_FIXED) }?;
        }
        self.is_shared.store(true, Release);
        Ok(())
    }

    /// Covers `part` of some attached pages with private zeros, or uncovers it again. Shared bytes
    /// take memory even if they are only read, and these do not.
    ///
    /// # Safety
    /// `part` is whole pages among them, which nothing uses meanwhile.
    pub unsafe fn cover(&self, part: Span, is_covered: bool) -> io::Result<()> {
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let backing = self.backing.get().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: the caller's promise.
        unsafe {
            match is_covered {
                true => map(part, private | libc::MAP_FIXED, None).map(drop),
                false => backing.map(part, libc::MAP_FIXED).map(drop),
            }
        }
    }

    /// Whether a descendant can attach them.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Acquire)
    }

    /// Where they lie.
    #[inline]
    pub fn span(&self) -> Span {
        self.span
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.span.address)
    }

    /// All of their whole words.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and any bits are valid.
        unsafe { slice::from_raw_parts(self.as_ptr().cast(), self.span.len / 8) }
    }

    /// Zeros some shared bytes of this process's, and gives their memory back to the system.
    pub fn release(&self, offset: usize, len: usize) -> io::Result<()> {
        let backing = self.backing.get().filter(|it| it.owner == process::id());
        let Some(backing) = backing else {
            return Ok(());
        };
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let start = backing.offset(self.span.address + offset);
        Ok(fallocate(&backing.file, hole, start, len as u64)?)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: nothing refers to them any more.
        unsafe { libc::munmap(self.as_ptr().cast(), self.span.len) };
        if let Some(lease) = self.lease.take()
            && self.release(0, self.span.len.next_multiple_of(GAP)).is_ok()
        {
            lock(&SPACE).taken.remove(lease);
        }
    }
}

/// The files that a child inherits, each with its addresses. The last is its parent's.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Inheritance(pub(super) Vec<(RawFd, Range<usize>)>);

impl Inheritance {
    pub(super) fn for_child() -> io::Result<Self> {
        let mut space = lock(&SPACE);
        let own = space.own()?;
        let files = space.inherited.iter().chain([&own]);
        let files = files.map(|it| (it.file.as_raw_fd(), it.addresses.clone()));
        Ok(Self(files.collect()))
    }

    /// # Safety
    /// The parent left these descriptors open for this process, which has allocated nothing yet.
    pub(super) unsafe fn accept(self) {
        let mut space = lock(&SPACE);
        for (file, addresses) in self.0 {
            space.addresses = addresses.end..addresses.end + addresses.len();
            space.inherited.push(Arc::new(Backing {
                // SAFETY: the caller's promise.
                file: unsafe { File::from_raw_fd(file) },
                addresses,
                owner: 0,
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn sharing_keeps_what_was_written_and_fills_in_nothing_else() {
        let pages = Pages::new(3 * CHUNK + 8, Usage::Sparse, false).unwrap();
        let words = pages.words();
        let written = [0, 511, CHUNK / 8 - 1, CHUNK / 8, words.len() - 1];
        (written.iter()).for_each(|&at| words[at].store(at as u64 + 1, Relaxed));
        // SAFETY: they are this thread's alone.
        unsafe { pages.share() }.unwrap();

        let backing = pages.backing.get().unwrap();
        let start = backing.offset(pages.span.address);
        for at in written {
            let mut word = 0u64;
            let in_file = start + 8 * at as u64;
            (backing.file.read_exact_at(word.as_mut_bytes(), in_file)).unwrap();
            assert_eq!([word, words[at].load(Relaxed)], [at as u64 + 1; 2]);
        }
        let untouched = rustix::fs::SeekFrom::Data(start + (CHUNK + HUGE_PAGE) as u64);
        let next = rustix::fs::seek(&backing.file, untouched).unwrap();
        assert!(next >= start + (3 * CHUNK - HUGE_PAGE) as u64);
    }
}
