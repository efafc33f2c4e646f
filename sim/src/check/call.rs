//! One call of a kernel, as the checks see it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use simpler_abi::protocol::Part;
use simpler_abi::{Access, Chip, CoreId, CoreKind, DataType, DeviceAddr, TaskId, TensorDescriptor};
use simpler_host::findings::{Element, Finding, Key, Kind, Severity, Site, SourceLine, Task};
use simpler_host::lock;
use simpler_tile::{Event, GlobalAccess, Transfer, Use};

use super::guards::Buffer;
use super::shadow::{Conflict, LINE, Layer, Operation, Signal, Timeline, Unit, Verb};
use super::views::{Bounds, Breach, View, Views, holds};
use super::{Checker, Sanitizer, Stop, wording};

/// Which call it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) task: TaskId,
    pub(crate) kernel: u16,
    pub(crate) core: CoreId,
    /// Its place in its cluster; 0 for the matrix core.
    pub(crate) lane: u8,
    pub(crate) part: Part,
}

impl Caller {
    /// Its task for a finding, with its block and core if it is sure to be the one.
    pub(super) fn task(&self, is_certain: bool) -> Task {
        let mut task = Task::new(self.task);
        task.block = (is_certain && self.part.blocks > 1).then_some(self.part.block.into());
        task.core = is_certain.then_some(self.core.0);
        task
    }
}

/// What a call keeps in a sanitized run.
struct Tracking<'a> {
    sanitizer: &'a Sanitizer,
    timeline: RefCell<Timeline>,
    /// How often it has done each thing that another core counts too.
    counts: RefCell<HashMap<Counted, u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted {
    Barrier,
    Push(u8),
    Pop(u8),
    Free(u8),
}

pub(crate) struct Call<'a> {
    pub(super) checker: &'a Checker,
    chip: &'a Chip,
    pub(super) caller: Caller,
    pub(super) views: Views,
    /// The buffers whose guards were whole, as far as anyone knew, when it began.
    guarded: Vec<Buffer>,
    tracking: Option<Tracking<'a>>,
}

impl<'a> Call<'a> {
    /// A call with these tensors. A scalar that points into a buffer lends it all of that.
    pub(crate) fn new(
        checker: &'a Checker,
        chip: &'a Chip,
        caller: Caller,
        tensors: impl Iterator<Item = TensorDescriptor>,
        scalars: impl Iterator<Item = u64>,
    ) -> Self {
        let mut views = Vec::from_iter(tensors.enumerate().map(|(at, it)| View::new(at, it)));
        let buffers = lock(&checker.buffers);
        for (argument, scalar) in (views.len()..).zip(scalars) {
            let lent = buffers.at(scalar).and_then(whole);
            views.extend(lent.map(|it| View::new(argument, it)));
        }
        let mut guarded = Vec::new();
        // An empty output has the address of the next one, which this task does not keep from reuse.
        let filled = views.iter().filter(|it| !it.buffer.is_empty());
        for buffer in filled.filter_map(|it| buffers.at(it.buffer.start)) {
            if !buffer.was_damaged && !guarded.contains(buffer) {
                guarded.push(buffer.clone());
            }
        }
        drop(buffers);
        Self {
            checker,
            chip,
            caller,
            views: Views(views),
            guarded,
            tracking: checker.sanitizer.as_ref().map(|sanitizer| Tracking {
                sanitizer,
                timeline: lock(&sanitizer.shadow).begin(caller).into(),
                counts: RefCell::default(),
            }),
        }
    }

    pub(crate) fn chip(&self) -> &'a Chip {
        self.chip
    }

    pub(crate) fn kind(&self) -> CoreKind {
        match self.caller.lane {
            0 => CoreKind::Aic,
            _ => CoreKind::Aiv,
        }
    }

    /// Which vector core of its cluster it runs on; 0 on a matrix core.
    pub(crate) fn vector_lane(&self) -> u32 {
        self.caller.lane.saturating_sub(1).into()
    }

    /// The element of its tensors that an access at `address` was most likely meant for.
    pub(crate) fn element_at(&self, address: u64, is_write: bool) -> Option<Element> {
        Some(self.views.nearest(address, is_write)?.element(address))
    }

    /// The line that the kernel has called from, if this thread is inside it.
    pub(crate) fn calling_line(&self) -> Option<SourceLine> {
        self.checker.findings.callable().calling_line()
    }

    pub(crate) fn is_sanitizing(&self) -> bool {
        self.tracking.is_some()
    }

    /// Whether its gang is all blocks of its task, with one core each. Only then is it known who takes
    /// part in a `SYNCALL`, whichever kinds of core that names.
    pub(crate) fn can_wait_for_all(&self) -> bool {
        let part = self.caller.part;
        part.is_synchronised != 0 && part.gang > 1 && part.gang == part.blocks
    }

    /// Reports a finding at `site`, which may involve an `other` of the same call. Returns whether it
    /// fails the run.
    pub(crate) fn report(
        &self,
        kind: Kind,
        severity: Severity,
        site: Site,
        other: Option<Site>,
        describe: impl FnOnce(&mut Finding),
    ) -> bool {
        let kernel = self.caller.kernel;
        let key = Key {
            kind,
            kernel,
            site,
            other: other.map(|it| (kernel, it)),
        };
        self.checker.findings.report_as(severity, key, |finding| {
            for access in iter::once(&mut finding.access).chain(&mut finding.other) {
                access.task = Some(self.caller.task(true));
            }
            describe(finding);
        })
    }

    /// Reports what `operation` has done at `address`.
    pub(super) fn report_at(
        &self,
        kind: Kind,
        operation: Operation,
        address: u64,
        describe: impl FnOnce(&mut Finding, Option<&View>),
    ) -> bool {
        self.report(kind, kind.severity(), operation.site, None, |finding| {
            let view = self.views.nearest(address, operation.verb.writes());
            operation.describe(&mut finding.access);
            finding.access.tensor = view.map(|it| it.element(address));
            describe(finding, view);
        })
    }

    /// Judges what a tile instruction is about to do to global memory.
    pub(crate) fn transfer(&self, access: &GlobalAccess<'_>) -> Result<(), Stop> {
        let verb = match access.kind {
            // The queue orders its slots, and programs give their buffer to the task in any way.
            _ if access.is_slot => Verb::Load,
            Use::Read => Verb::Load,
            Use::Write => Verb::Store,
            Use::Add if access.name == "TNOTIFY" => Verb::Exchange,
            Use::Add => Verb::Add,
            Use::Signal => Verb::Wait,
        };
        let span = access.footprint.span();
        if span.is_empty()
            || !self.is_sanitizing() && self.views.allow(&span, verb.writes(), Bounds::Loose)
        {
            return Ok(());
        }
        let mut name = [0; 16];
        (name.iter_mut().zip(access.name.bytes())).for_each(|(to, from)| *to = from);
        let operation = Operation {
            site: Site::Return(access.site),
            verb,
            unit: Unit::Instruction(name),
        };
        let runs = || access.footprint.runs();
        match self.keep_within(operation, &span, runs(), Bounds::Loose) {
            Some(true) => return Err(Stop),
            None if self.is_sanitizing() && !access.is_slot => {}
            _ => return Ok(()),
        }
        self.keep_within(operation, &span, runs(), Bounds::Exact);
        if !verb.is_signal() {
            self.move_bytes(operation, span, runs);
            return Ok(());
        }
        // A signal need not have been written before it is set, or waited for.
        self.file(operation, span, runs);
        for address in runs().flat_map(|it| it.step_by(access.element_bytes.max(1).into())) {
            self.signal(address, verb.writes(), !verb.writes());
        }
        Ok(())
    }

    /// Reports the first of `runs`, which lie in `span`, to break `bounds`. If there is one, it
    /// returns whether that fails the run.
    pub(super) fn keep_within(
        &self,
        operation: Operation,
        span: &Range<u64>,
        mut runs: impl Iterator<Item = Range<u64>>,
        bounds: Bounds,
    ) -> Option<bool> {
        let is_write = operation.verb.writes();
        if self.views.allow(span, is_write, bounds) {
            return None;
        }
        let breach = runs.find_map(|it| self.views.breach(it, is_write, bounds))?;
        Some(self.report_breach(operation, breach))
    }

    pub(super) fn report_breach(&self, operation: Operation, breach: Breach) -> bool {
        let (kind, address) = match breach {
            Breach::Outside(address) => (Kind::OutOfBounds, address),
            Breach::IntoInput(address) => (Kind::StoreToInput, address),
        };
        self.report_at(kind, operation, address, |finding, view| {
            wording::breach(finding, operation, breach, view)
        })
    }

    /// Judges and files a transfer of `runs`, which lie in `span`, before it is done.
    pub(super) fn move_bytes<Runs: Iterator<Item = Range<u64>>>(
        &self,
        operation: Operation,
        span: Range<u64>,
        runs: impl Fn() -> Runs,
    ) {
        if operation.verb.reads()
            && let Some(address) = self.first_unwritten(span.clone(), runs())
        {
            self.read_unwritten(operation, address);
        }
        self.file(operation, span, runs);
    }

    /// Whether all of `bytes` are known to have been written, and so stay until the task has finished.
    pub(super) fn is_written(&self, bytes: Range<u64>) -> bool {
        (self.tracking.as_ref()).is_none_or(|it| lock(&it.sanitizer.shadow).is_written(bytes))
    }

    pub(super) fn first_unwritten(
        &self,
        span: Range<u64>,
        mut runs: impl Iterator<Item = Range<u64>>,
    ) -> Option<u64> {
        let shadow = &mut *lock(&self.tracking.as_ref()?.sanitizer.shadow);
        if shadow.is_written(span) {
            return None;
        }
        // SAFETY: the launch keeps all of its buffers mapped.
        runs.find_map(|it| unsafe { shadow.first_unwritten(it) })
    }

    pub(super) fn read_unwritten(&self, operation: Operation, address: u64) {
        if let Some(tracking) = &self.tracking {
            let element = self.element_at(address, false);
            let pending = &mut lock(&tracking.sanitizer.pending);
            pending.unwritten(self.caller, operation, element, &self.checker.findings);
        }
    }

    /// Files an access to `runs`, which lie in `span`. Returns whether it races with another.
    pub(super) fn file<Runs: Iterator<Item = Range<u64>>>(
        &self,
        operation: Operation,
        span: Range<u64>,
        runs: impl Fn() -> Runs,
    ) -> bool {
        let is_write = operation.verb.writes();
        let is_constant = |it: &View| it.is_constant() && holds(&it.buffer, &span);
        let Some(tracking) = &self.tracking else {
            return false;
        };
        if !is_write && self.views.0.iter().any(is_constant) {
            return false;
        }
        let mut shadow = lock(&tracking.sanitizer.shadow);
        if is_write && !shadow.is_written(span) {
            runs().for_each(|it| shadow.supply(it));
        }
        let timeline = &mut *tracking.timeline.borrow_mut();
        let conflicts = shadow.file(timeline, Layer::Bytes, operation, runs());
        drop(shadow);
        for conflict in &conflicts {
            let kind = match conflict.caller.task == self.caller.task {
                true => Kind::BlockRace,
                false => Kind::TaskRace,
            };
            self.report_conflict(tracking, kind, operation, conflict);
        }
        !conflicts.is_empty()
    }

    /// Files the `lines` of a store through the scalar unit. One that `has_raced` is not reported again.
    pub(super) fn file_lines(&self, operation: Operation, lines: &[Range<u64>], has_raced: bool) {
        let Some(tracking) = &self.tracking else {
            return;
        };
        let store = Operation {
            verb: Verb::Store,
            ..operation
        };
        let timeline = &mut *tracking.timeline.borrow_mut();
        let runs = lines.iter().map(|it| it.start / LINE * LINE..it.end);
        let conflicts = lock(&tracking.sanitizer.shadow).file(timeline, Layer::Lines, store, runs);
        for mut conflict in conflicts.into_iter().filter(|_| !has_raced) {
            let own = lines.iter().find(|it| conflict.address < it.end);
            conflict.address = conflict.address.max(own.map_or(0, |it| it.start));
            self.report_conflict(tracking, Kind::SharedCacheLine, operation, &conflict);
        }
    }

    fn report_conflict(
        &self,
        tracking: &Tracking<'_>,
        kind: Kind,
        own: Operation,
        other: &Conflict,
    ) {
        let key = lock(&tracking.sanitizer.pending).conflict(Key {
            kind,
            kernel: self.caller.kernel,
            site: own.site,
            other: Some((other.caller.kernel, other.operation.site)),
        });
        self.checker.findings.report(key, |finding| {
            finding.access.tensor = self.element_at(other.address, own.verb.writes());
            finding.access.task = Some(self.caller.task(true));
            own.describe(&mut finding.access);
            if let Some(access) = &mut finding.other {
                access.task = Some(other.caller.task(true));
                other.operation.describe(access);
            }
            wording::conflict(finding, own, other.operation);
        });
    }

    /// The kernel is about to give the signal at `address`, or to look for it, or both.
    pub(super) fn signal(&self, address: u64, gives: bool, waits: bool) {
        if let Some(tracking) = &self.tracking {
            if gives {
                tracking.give(Signal::Memory(address));
            }
            if waits {
                tracking.wait(Signal::Memory(address));
            }
        }
    }

    /// The kernel is about to wait at the barrier of its gang. All its accesses have been filed.
    pub(crate) fn barrier(&self) {
        let Caller { task, part, .. } = self.caller;
        if let Some(tracking) = self.tracking.as_ref().filter(|_| part.gang > 1) {
            let signal = Signal::Barrier {
                task,
                block: (part.is_synchronised == 0).then_some(part.block),
                is_odd: tracking.count(Counted::Barrier) % 2 == 1,
            };
            tracking.give(signal);
            tracking.wait(signal);
        }
    }

    /// Follows an event that may order this call and another. All its accesses have been filed.
    pub(crate) fn synchronise(&self, event: &Event<'_>) {
        let Some(tracking) = &self.tracking else {
            return;
        };
        let own = self.caller.lane;
        let signal = |transfer: &Transfer<'_>, lane, is_free, number| Signal::Fifo {
            task: self.caller.task,
            block: self.caller.part.block,
            lane,
            id: transfer.fifo.id,
            is_free,
            number,
        };
        let wait_for_others = |transfer: &Transfer<'_>, is_free, number| {
            let lanes = if own == 0 { 1..3 } else { 0..1 };
            let involved = lanes.filter(|&lane| lane < 2 || transfer.is_split);
            involved.for_each(|lane| tracking.wait(signal(transfer, lane, is_free, number)));
        };
        match event {
            Event::Push(it) => {
                let number = tracking.count(Counted::Push(it.fifo.id));
                tracking.give(signal(it, own, false, number));
                if let Some(freed) = number.checked_sub(it.fifo.slots) {
                    wait_for_others(it, true, freed);
                }
            }
            Event::Pop(it) => wait_for_others(it, false, tracking.count(Counted::Pop(it.fifo.id))),
            Event::Free(it) => {
                let number = tracking.count(Counted::Free(it.fifo.id));
                tracking.give(signal(it, own, true, number));
            }
            Event::SyncAll => tracking.timeline.borrow_mut().pass_sync_all(),
            _ => {}
        }
    }

    /// Looks at the guards, once the kernel has returned.
    pub(crate) fn finish(&self) {
        for buffer in &self.guarded {
            // SAFETY: it was armed, and stays the same buffer until this task has finished.
            let Some(damage) = (unsafe { buffer.damage() }) else {
                continue;
            };
            lock(&self.checker.buffers).mark_damaged(buffer);
            let views = self.views.0.iter();
            let own = views.filter(|it| buffer.bytes.contains(&it.buffer.start));
            let distance = |it: &View| it.hull.start.abs_diff(damage.address);
            if let Some(view) = own.min_by_key(|it| (!it.is_writable, distance(it))) {
                let overruns = &mut lock(&self.checker.overruns);
                overruns.suspect(self.caller, view, buffer, damage, &self.checker.findings);
            }
        }
    }
}

impl Tracking<'_> {
    /// How often it had been done before.
    fn count(&self, what: Counted) -> u32 {
        let counts = &mut *self.counts.borrow_mut();
        let count = counts.entry(what).or_default();
        *count += 1;
        *count - 1
    }

    fn give(&self, signal: Signal) {
        lock(&self.sanitizer.shadow).give(&mut self.timeline.borrow_mut(), signal);
    }

    fn wait(&self, signal: Signal) {
        let awaited = &mut self.timeline.borrow_mut().awaited;
        if !awaited.contains(&signal) {
            awaited.push(signal);
        }
    }
}

/// All of `buffer`, as bytes.
fn whole(buffer: &Buffer) -> Option<TensorDescriptor> {
    let bytes = buffer.bytes.end - buffer.bytes.start;
    // A dimension has only 32 bits.
    let shape = match u32::try_from(bytes) {
        Ok(_) => &[bytes as usize][..],
        Err(_) => &[bytes.div_ceil(64) as usize, 64],
    };
    let mut view = TensorDescriptor::contiguous(DataType::Uint8, shape)?;
    view.place(DeviceAddr(buffer.bytes.start));
    view.access = Access::NoDep as u8;
    view.is_read_only = buffer.is_read_only.into();
    Some(view)
}
