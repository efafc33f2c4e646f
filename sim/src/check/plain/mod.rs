//! The plain accesses of an instrumented kernel, as `include/simpler/sanitize.h` reports them.
//!
//! An instruction's first access to some memory comes here, and is judged before it is done. If it is
//! sound, the instruction gets a *window* on the bytes around it, and from then on only marks the
//! elements that it touches. The marks are *settled*, which files them as runs and closes the windows,
//! before anything that could order the kernel's accesses, and when it returns.

mod marks;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ops::Range;
use std::{iter, ptr};

use simpler_abi::table::FAILED;
use simpler_host::findings::{Kind, Site};

use self::marks::Unsettled;
use super::shadow::{Operation, Unit, Verb, is_poison};
use super::views::{Bounds, holds};
use super::window::{CLOSED, Report, WINDOWS, Watch};
use super::write_back::{Dirty, lines_of};
use super::{Call, Stop, wording};
use crate::stream::Stream;

/// The most that one set of marks covers.
const PIECE: u64 = 256 << 10;
/// What it covers once the kernel has left its windows so often that longer marks cost less to read:
/// once for every `BYTES_A_MISS` of the view.
const LONG_PIECE: u64 = 1 << 30;
const BYTES_A_MISS: u64 = 32 << 10;
const PAGE: u64 = 4096;

pub(crate) struct Plain<'a> {
    call: &'a Call<'a>,
    stream: &'a Stream<'a>,
    watch: Box<Watch>,
    unsettled: RefCell<Unsettled>,
    dirty: RefCell<Dirty>,
    /// The instructions that have read unwritten memory. Once in a call is enough.
    has_read_unwritten: RefCell<BTreeSet<usize>>,
    /// A fence makes signals of relaxed updates: those after it, and the one before it.
    has_fenced: Cell<bool>,
    latest_add: Cell<Option<u64>>,
    /// Whether it has told the kernel to stop.
    has_stopped: Cell<bool>,
}

impl<'a> Plain<'a> {
    pub(crate) fn new(stream: &'a Stream<'a>) -> Self {
        Self {
            call: stream.call,
            stream,
            watch: Box::new(Watch {
                stack_end: Cell::new(0),
                is_muted: Cell::new(0),
                context: Cell::new(ptr::null()),
                access,
                windows: [const { Cell::new(CLOSED) }; _],
            }),
            unsettled: RefCell::default(),
            dirty: RefCell::default(),
            has_read_unwritten: RefCell::default(),
            has_fenced: Cell::new(false),
            latest_add: Cell::new(None),
            has_stopped: Cell::new(false),
        }
    }

    /// What the kernel's table points to. It is valid until `self` moves.
    pub(crate) fn watch(&self) -> *mut c_void {
        self.watch.context.set(ptr::from_ref(self).cast());
        ptr::from_ref(&*self.watch).cast_mut().cast()
    }

    /// Makes `value`, which lies on the stack, and all below it the kernel's own.
    pub(crate) fn lend<T>(&self, value: &T) {
        let end = (ptr::from_ref(value).addr() + size_of::<T>()) as u64;
        self.watch.stack_end.update(|it| it.max(end));
    }

    /// Says whether the PTO library's code is running, whose accesses stand for its instructions'.
    pub(crate) fn mute(&self, is_muted: bool) {
        self.watch.is_muted.set(is_muted.into());
    }

    /// Settles all, once the kernel has returned or, if not `has_returned`, been stopped.
    pub(crate) fn finish(&self, has_returned: bool) -> Result<(), Stop> {
        let settled = self.settle();
        if self.has_stopped.get() {
            return Err(Stop);
        }
        let mut reported = Vec::new();
        for (address, operation) in self.dirty.borrow_mut().take().filter(|_| has_returned) {
            if !reported.contains(&operation) {
                reported.push(operation);
                (self.call).report_at(Kind::MissingWriteBack, operation, address, |finding, _| {
                    wording::missing_write_back(finding)
                });
            }
        }
        settled
    }

    fn access(&self, bytes: Range<u64>, report: Report, site: usize) -> Result<(), Stop> {
        let is_in_gang = self.call.caller.part.gang > 1;
        let verb = match report {
            Report::WriteBack => return self.write_back(bytes.start),
            Report::Fence => return self.fence(),
            Report::VolatileLoad if is_in_gang => Verb::Wait,
            Report::VolatileStore if is_in_gang => Verb::VolatileStore,
            Report::Load | Report::VolatileLoad => Verb::Load,
            Report::Store | Report::VolatileStore => Verb::Store,
            Report::Add if !self.has_fenced.get() => Verb::Add,
            Report::Add | Report::Exchange => Verb::Exchange,
            Report::Acquire => Verb::Wait,
            Report::Release => Verb::Signal,
        };
        let access = Access {
            operation: scalar(site, verb),
            site,
            report,
            bytes,
        };
        let views = &self.call.views;
        let Some(view) = (views.holder(&access.bytes, verb.writes()))
            .or_else(|| views.strided_holder(&access.bytes, verb.writes()))
        else {
            return self.access_outside(&access);
        };
        if verb != Verb::Wait {
            self.check_written(&access)?;
        }
        if verb.is_signal() {
            return self.signal(&access);
        } else if verb == Verb::Load && view.is_constant() && view.is_dense() {
            let start = view
                .hull
                .start
                .max(access.bytes.start.saturating_sub(1 << 30));
            let bytes = start..view.hull.end.min(start + (1 << 31));
            self.open(&access, bytes, ptr::null_mut(), view.is_blank());
            return Ok(());
        }
        // A sweep enters each piece at its start, and is not scattered.
        self.unsettled.borrow_mut().misses += u64::from(access.bytes.start % PIECE >= 64);
        let is_scattered =
            self.unsettled.borrow().misses * BYTES_A_MISS > view.hull.end - view.hull.start;
        let piece = if is_scattered { LONG_PIECE } else { PIECE };
        let start = access.bytes.start / piece * piece;
        self.mark(
            &access,
            start.max(view.hull.start)..(start + piece).min(view.hull.end),
        )
    }

    /// An access that no one view allows.
    fn access_outside(&self, access: &Access) -> Result<(), Stop> {
        let Access {
            operation, bytes, ..
        } = access;
        let is_write = operation.verb.writes();
        let checker = self.call.checker;
        let page = bytes.start / PAGE * PAGE;
        if !is_write && holds(&checker.arena, bytes) {
            self.open(access, page..page + PAGE, ptr::null_mut(), false);
            return Ok(());
        }
        let views = &self.call.views;
        let is_in_buffer = views.0.iter().any(|it| holds(&it.buffer, bytes));
        if !is_in_buffer && !checker.memory.surrounds(bytes.start) {
            let size = bytes.end - bytes.start;
            if (self.stream).scalar(bytes.start, size, is_write, access.site)? {
                return Ok(());
            } else if is_mapped(bytes.start) {
                if operation.verb.is_signal() {
                    // Such as in the memory that a cluster shares.
                    self.settle()?;
                    let reads = operation.verb.reads();
                    self.call.signal(bytes.start, is_write, reads);
                } else {
                    self.open(access, page..page + PAGE, ptr::null_mut(), false);
                }
                return Ok(());
            }
        }
        let Some(breach) = views.breach(bytes.clone(), is_write, Bounds::Exact) else {
            // It lies across views.
            self.check_written(access)?;
            return self.keep(access);
        };
        let fails = self.call.report_breach(*operation, breach);
        // Reading on in the same buffer is harmless, and may show more.
        match fails && (is_write || !is_in_buffer) {
            true => Err(Stop),
            false => Ok(()),
        }
    }

    fn check_written(&self, access: &Access) -> Result<(), Stop> {
        let bytes = &access.bytes;
        let first = || {
            self.call
                .first_unwritten(bytes.clone(), iter::once(bytes.clone()))
        };
        // SAFETY: they lie in the task's views.
        let poisoned = || bytes.clone().filter(|&at| unsafe { is_poison(at) });
        let is_short = access.size() <= 8;
        if !access.operation.verb.reads()
            || is_short && poisoned().next().is_none()
            || self.has_read_unwritten.borrow().contains(&access.site)
            || self.call.is_written(bytes.clone())
            || poisoned().next().is_none()
        {
            return Ok(());
        }
        if is_short {
            // The shadow would take a word that an unsettled store has changed for wholly written.
            let unsettled = self.unsettled.borrow();
            let has_stored = |at| unsettled.has_stored(at);
            let mut suspects = poisoned().filter(|&at| !has_stored(at)).peekable();
            let is_beside_a_store = |at: u64| (at & !3..=at | 3).any(has_stored);
            if suspects.peek().is_none() || !suspects.any(is_beside_a_store) && first().is_none() {
                return Ok(());
            }
        }
        self.settle()?;
        if let Some(address) = first() {
            self.call.read_unwritten(access.operation, address);
            self.has_read_unwritten.borrow_mut().insert(access.site);
        }
        Ok(())
    }

    fn signal(&self, access: &Access) -> Result<(), Stop> {
        let verb = access.operation.verb;
        self.settle()?;
        self.file(access.operation, std::slice::from_ref(&access.bytes))?;
        (self.call).signal(access.bytes.start, verb.writes(), verb.reads());
        Ok(())
    }

    fn fence(&self) -> Result<(), Stop> {
        self.settle()?;
        self.has_fenced.set(true);
        (self.latest_add.take()).inspect(|&it| self.call.signal(it, false, true));
        Ok(())
    }

    fn write_back(&self, address: u64) -> Result<(), Stop> {
        self.settle()?;
        let dirty = &mut *self.dirty.borrow_mut();
        // Sources for the simulator define the mode of `dcci` as they like, but only one that cleans
        // the whole cache has a use for an address in no tensor.
        match self
            .call
            .views
            .0
            .iter()
            .any(|it| it.buffer.contains(&address))
        {
            true => dirty.write_back(address..address + 1),
            false => *dirty = Dirty::default(),
        }
        Ok(())
    }

    /// Files an access to `runs`, which rise and are not empty.
    fn file(&self, operation: Operation, runs: &[Range<u64>]) -> Result<(), Stop> {
        let call = self.call;
        let span = runs[0].start..runs[runs.len() - 1].end;
        call.keep_within(operation, &span, runs.iter().cloned(), Bounds::Exact);
        let has_raced = call.file(operation, span, || runs.iter().cloned());
        if matches!(operation.verb, Verb::Store | Verb::VolatileStore) {
            let lines = lines_of(runs);
            let dirty = &mut *self.dirty.borrow_mut();
            lines
                .iter()
                .for_each(|it| dirty.store(it.clone(), operation));
            call.file_lines(operation, &lines, has_raced);
        }
        let Site::Return(site) = operation.site else {
            return Ok(());
        };
        let is_write = operation.verb.writes();
        let show =
            |it: &Range<u64>| (self.stream).scalar(it.start, it.end - it.start, is_write, site);
        runs.iter().try_for_each(|it| show(it).map(drop))
    }
}

/// One access, before it is done.
struct Access {
    operation: Operation,
    site: usize,
    report: Report,
    bytes: Range<u64>,
}

impl Access {
    fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    fn fits_window(&self) -> bool {
        matches!(self.size(), 1 | 2 | 4 | 8) && self.bytes.start.is_multiple_of(self.size())
    }

    fn key(&self) -> u64 {
        (self.site as u64) << 8 | (self.report as u64) << 4 | self.size()
    }

    fn place(&self) -> usize {
        ((self.site >> 3) + self.report as usize * 128) % WINDOWS
    }
}

fn scalar(site: usize, verb: Verb) -> Operation {
    Operation {
        site: Site::Return(site),
        verb,
        unit: Unit::Scalar,
    }
}

/// Whether this process has memory at `address`, or lately had.
fn is_mapped(address: u64) -> bool {
    thread_local! {
        static KNOWN: [Cell<u64>; 64] = const { [const { Cell::new(u64::MAX) }; _] };
    }
    // SAFETY: it only reads a setting.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs();
    let page = address / size;
    KNOWN.with(|known| {
        let known = &known[page as usize % known.len()];
        let start = ptr::without_provenance_mut((page * size) as usize);
        // SAFETY: an asynchronous msync only looks the range up.
        if known.get() != page && unsafe { libc::msync(start, 1, libc::MS_ASYNC) } != 0 {
            return false;
        }
        known.set(page);
        true
    })
}

unsafe extern "C" fn access(
    context: *const c_void,
    address: u64,
    bytes: u64,
    report: Report,
    site: usize,
) -> i32 {
    // SAFETY: `watch` made the pointer, and its `Plain` outlasts the kernel.
    let plain = unsafe { &*context.cast::<Plain<'_>>() };
    // So that no sum of an address overflows. Nothing is mapped up there.
    let start = address.min(1 << 62);
    match plain.access(start..start + bytes.min(1 << 61), report, site) {
        Ok(()) => 0,
        Err(Stop) => {
            plain.has_stopped.set(true);
            FAILED
        }
    }
}
