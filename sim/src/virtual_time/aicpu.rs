//! The AICPUs' way to the arena and to the cores' registers, with the order that a chip demands.
//!
//! A step is atomic here, so an access cannot be seen to overtake another. It fails the run instead,
//! wherever no barrier or read-back keeps it from doing so.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use simpler_abi::protocol::{self, Dispatch, Handshake};
use simpler_abi::{CoreId, CoreSet, Fault, LINE, Layout, Memory, Register, Status, Word};

use super::AicpuCache;
use crate::chip_state::ChipState;

/// A read of a register orders the writes to the same page of this many bytes, and no others.
const PAGE: usize = 4096;

/// A write that opens or closes a core's window, and is not known to have landed.
#[derive(Clone, Copy, Debug)]
struct PostedWrite {
    core: CoreId,
    register: Register,
    value: u32,
    is_read_back: bool,
}

#[derive(Debug)]
pub(super) struct AicpuBus<'a> {
    chip_state: &'a ChipState,
    arena: &'a [AtomicU64],
    cache: Option<&'a AicpuCache>,
    posted: RefCell<Vec<PostedWrite>>,
    open_fast_paths: Cell<CoreSet>,
    /// Whether a payload has been written since the last store barrier.
    has_unfenced_payload: Cell<bool>,
    /// Whether a new FIN has been read since the last load barrier.
    has_unfenced_fin: Cell<bool>,
    /// What each core's `COND` held when it was last read.
    conds: RefCell<[u32; CoreSet::CAPACITY]>,
}

impl<'a> AicpuBus<'a> {
    pub(super) fn new(chip_state: &'a ChipState) -> Self {
        Self {
            chip_state,
            arena: chip_state.arena(),
            cache: chip_state.aicpu_cache(),
            posted: RefCell::default(),
            open_fast_paths: Cell::default(),
            has_unfenced_payload: Cell::new(false),
            has_unfenced_fin: Cell::new(false),
            conds: RefCell::new([0; _]),
        }
    }

    #[cold]
    fn refuse(&self, what: &str) {
        Fault::new(Status::ProtocolViolation)
            .saying(what)
            .latch(self);
    }

    pub(super) fn note_write(&self, core: CoreId, register: Register, value: u32) {
        if register == Register::FastPath || value == protocol::IDLE {
            let write = PostedWrite {
                core,
                register,
                value,
                is_read_back: false,
            };
            self.posted.borrow_mut().push(write);
        } else if value < protocol::EXIT && self.has_unfenced_payload.get() {
            self.refuse("a command may overtake its payload: no store barrier lies between");
        }
    }

    pub(super) fn note_read(&self, core: CoreId, register: Register, value: u32) {
        let is_close = |write: &PostedWrite| {
            write.core == core
                && write.register == Register::FastPath
                && write.value == protocol::FAST_PATH_CLOSE
        };
        if register != Register::FastPath && self.posted.borrow().iter().any(is_close) {
            self.refuse("a register was read through a fast path that is being closed");
        }
        let page = |register| self.chip_state.chip.offset(register) / PAGE;
        for write in &mut *self.posted.borrow_mut() {
            write.is_read_back |= write.core == core && page(write.register) == page(register);
        }
        if register == Register::Cond {
            let before = std::mem::replace(&mut self.conds.borrow_mut()[core.0 as usize], value);
            let fins = Dispatch::FIRST.fin()..Dispatch(protocol::EXIT).fin();
            if value != before && fins.contains(&value) {
                self.has_unfenced_fin.set(true);
            }
        }
    }

    pub(super) fn store_barrier(&self) {
        self.has_unfenced_payload.set(false);
    }

    pub(super) fn load_barrier(&self) {
        self.has_unfenced_fin.set(false);
        let mut open = self.open_fast_paths.get();
        for write in self
            .posted
            .borrow_mut()
            .extract_if(.., |it| it.is_read_back)
        {
            match (write.register, write.value) {
                (Register::FastPath, protocol::FAST_PATH_OPEN) => open.insert(write.core),
                (Register::FastPath, _) => open.remove(write.core),
                _ => {}
            }
        }
        self.open_fast_paths.set(open);
    }

    /// Notes that `core` has returned from its entry.
    pub(super) fn note_return(&self, core: CoreId) {
        if self.open_fast_paths.get().contains(core) {
            self.refuse("a core returned before its fast path was closed");
        }
    }

    #[inline]
    fn before_write(&self, at: Word) {
        let layout = &self.chip_state.layout;
        let handshakes =
            Layout::handshake(CoreId(0))..Layout::handshake(CoreId(layout.run.width().cores()));
        let is_answer = handshakes.contains(&at) && at.0 % LINE == Handshake::PAYLOADS;
        let is_release = at.0 / LINE == Layout::RELEASED.0 / LINE;
        if (is_answer || is_release) && !self.posted.borrow().is_empty() {
            self.refuse("a core may act before a posted write to its registers has landed");
        }
        if is_answer && self.has_unfenced_payload.get() {
            self.refuse("a handshake's answer may overtake the payloads that it names");
        }
        if layout.mailboxes().contains(&at) {
            self.has_unfenced_payload.set(true);
        }
        if let Some(cache) = self.cache {
            cache.make_dirty(self.arena, at);
        }
    }
}

impl Memory for AicpuBus<'_> {
    #[inline]
    fn load(&self, at: Word, order: Ordering) -> u64 {
        if self.has_unfenced_fin.replace(false) {
            self.refuse("a read of memory may overtake a FIN: no load barrier lies between");
        }
        let stale = self.cache.and_then(|cache| cache.stale_word(at));
        stale.unwrap_or_else(|| self.arena.load(at, order))
    }

    #[inline]
    fn store(&self, at: Word, value: u64, order: Ordering) {
        self.before_write(at);
        self.arena.store(at, value, order);
    }

    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64> {
        match self.load(at, Ordering::Acquire) {
            found if found != current => Err(found),
            _ => {
                self.before_write(at);
                self.arena.compare_and_swap(at, current, new)
            }
        }
    }

    fn start_publish_to_host(&self, at: Word, words: usize) {
        if let Some(cache) = self.cache {
            cache.start_flush(self.arena, at, words);
        }
    }

    fn publish_to_host(&self, at: Word, words: usize) {
        if let Some(cache) = self.cache {
            cache.start_flush(self.arena, at, words);
            cache.barrier(self.arena);
        }
    }

    fn observe_from_host(&self, at: Word, words: usize) {
        self.publish_to_host(at, words);
    }
}
