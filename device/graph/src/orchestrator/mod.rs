//! The orchestrator: checks each task, finds it room and producers, and hands it to the schedulers.
//!
//! A ring is too small only when *open scopes alone* need more than it holds. That is certain at
//! once and does not depend on timing. Any other shortage is backpressure, and is waited out,
//! unless the run's [`Mode`] holds all tasks back until the orchestration has returned.

mod backpressure;
mod checks;
mod counters;
mod dependencies;
mod elements;
mod outputs;

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};

use simpler_abi::features::DFX;
use simpler_abi::record::ScopeRecord;
use simpler_abi::{
    DeviceAddr, Fault, Hardware, JOIN_RING, LINE, Layout, MAX_SCOPE_DEPTH, Memory, Mode, Queue,
    RINGS, Scalar, Status, TaskForm, TaskId, TaskOptions, TensorDescriptor, Text, Work,
};

use crate::dispatch::Extras;
use crate::readiness::{Header, MAX_TASKS, Slots};
use crate::ring::{Pin, Ring};
use crate::{
    Error, GlobalMemory, Observer, ReadyQueues, Request, Result, Retired, Runtime, ScopeKind, Site,
    Tensor, TensorMap,
};
use counters::{Counters, Stage};
use elements::EveryUse;

/// Submits between looks at what has finished. Each look reads lines that schedulers have written.
const POLL_INTERVAL: u64 = 256;
const PREFETCH_AHEAD: u32 = 4;

/// The hardware operations that only the orchestrator's thread needs.
pub trait OrchestratorHardware: Hardware + GlobalMemory {
    /// Whether new outputs start as [`POISON`](simpler_abi::POISON). Only a simulator has the time.
    const POISONS: bool = false;

    /// Lets the other actors move: hardware spins, and the simulator steps them.
    fn pause(&self);

    /// Who checks the run, in a simulator.
    #[inline]
    fn observer(&self) -> Option<&dyn Observer> {
        None
    }
}

/// The size of a graph, from which the host sizes its arena.
#[derive(Clone, Copy, Debug, Default)]
pub struct GraphSize {
    /// Tasks, allocations included.
    pub tasks: u64,
    /// Bytes of ring 0's heap.
    pub heap: u64,
    /// Entries of its dependency pool.
    pub pool: u64,
    /// Joins, which lie in [`JOIN_RING`].
    pub joins: u64,
    /// Entries of that ring's dependency pool.
    pub join_pool: u64,
    /// Whether any task has [`Extras`].
    pub has_extras: bool,
    /// Whether any task has a label.
    pub has_labels: bool,
}

/// The [`Runtime`] that streams tasks through the four rings of an arena.
#[derive(Debug)]
pub struct Orchestrator<'a, H> {
    pub(crate) hw: &'a H,
    pub(crate) layout: &'a Layout,
    /// The deepest ring that scopes use. A graph that the host builds has only one.
    last_ring: usize,
    /// The depth of the outermost manual scope that is open.
    manual_from: Option<usize>,
    size: GraphSize,
    rings: [Ring; RINGS],
    /// Where each open scope began. The function's own, at depth 0, is not listed.
    scopes: Vec<Site>,
    users: TensorMap,
    /// For the orchestration's own reads and writes, once any use has gone past `users`.
    every_use: Option<EveryUse>,
    retired: Retired,
    /// The producers of the task being submitted.
    producers: Vec<TaskId>,
    /// The outputs of closed scopes that it uses, as offsets in its own ring's heap.
    held: Vec<Range<u64>>,
    /// A bit for each ring of which an output has been used after its scope.
    late_rings: u64,
    queues: ReadyQueues,
    allocations: u64,
    counters: Counters,
}

impl<'a, H: OrchestratorHardware> Orchestrator<'a, H> {
    /// Starts on empty rings.
    pub fn new(hw: &'a H, layout: &'a Layout) -> Self {
        let is_reused = layout.run.mode() < Mode::HostBuilt;
        Self {
            hw,
            layout,
            last_ring: if is_reused { RINGS - 1 } else { 0 },
            manual_from: None,
            size: GraphSize::default(),
            rings: core::array::from_fn(|ring| Ring::new(ring, layout.run.rings[ring], is_reused)),
            scopes: Vec::new(),
            users: if is_reused {
                TensorMap::default()
            } else {
                TensorMap::with_joins(JOIN_RING, layout.run.rings[JOIN_RING].window as u32)
            },
            every_use: (layout.run.loose_order != 0).then(EveryUse::default),
            retired: Retired::default(),
            producers: Vec::new(),
            held: Vec::new(),
            late_rings: 0,
            queues: ReadyQueues::new(layout, layout.run.schedulers()),
            allocations: 0,
            counters: Counters::new(hw, layout),
        }
    }

    /// Tells the schedulers that no more tasks will come.
    pub fn finish(self) -> GraphSize {
        self.counters.report(
            self.hw,
            self.layout,
            self.size.tasks,
            &self.users.statistics,
        );
        let total = self.size.tasks + self.size.joins;
        self.hw.memory().store(Layout::TOTAL, total + 1, Release);
        GraphSize {
            heap: self.rings[0].heap.head(),
            pool: self.rings[0].pool_head,
            join_pool: self.rings[JOIN_RING].pool_head,
            ..self.size
        }
    }

    #[inline]
    pub(crate) fn is_manual(&self) -> bool {
        self.manual_from.is_some()
    }

    #[inline]
    fn slots(&self) -> Slots<'a, H::Memory> {
        Slots::new(self.hw.memory(), self.layout)
    }

    #[inline]
    fn current_ring(&self) -> usize {
        self.scopes.len().min(self.last_ring)
    }

    #[inline]
    fn add(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        self.hw.charge(Work::Submit);
        self.check_running()?;
        self.counters.lap(self.hw, Stage::Outside);
        let is_plain = self.check_form(request)?;
        if self.size.tasks % POLL_INTERVAL == POLL_INTERVAL - 1 {
            self.poll();
        }
        self.counters.lap(self.hw, Stage::Reclaim);
        let task = self.claim_slot(request.site())?;
        self.counters.lap(self.hw, Stage::Allocate);
        self.find_producers(task, request)?;
        self.counters.lap(self.hw, Stage::LookUp);
        if !request.outputs().is_empty() {
            self.allocate(task, request)?;
        }
        self.counters.lap(self.hw, Stage::Allocate);
        let tensors = self.bind_arguments(task, request);
        self.hw.charge(Work::Bind { tensors });
        self.counters.lap(self.hw, Stage::Copy);
        self.pool_producers()?;
        let mut header = Header {
            tensors,
            scalars: request.scalars().len(),
            scalar_types: Scalar::pack_types(request.scalars()),
            ..Header::plain(request.form())
        };
        if !is_plain || DFX && self.layout.run.dump_level != 0 && self.is_dumped(request) {
            self.add_extras(task, &mut header, request);
        }
        if let Some(label) = request.label() {
            self.slots().set_label(task, *label);
            header.has_label = true;
            self.size.has_labels = true;
        }
        if let Some(observer) = self.hw.observer() {
            observer.submitted(task, request, self.is_manual())?;
        }
        self.release(task, header);
        self.prefetch(task, tensors);
        self.counters.lap(self.hw, Stage::Release);
        Ok(task)
    }

    #[inline]
    fn check_running(&self) -> Result {
        if Fault::is_raised(self.hw.memory()) {
            return Err(Error::new("the run has already failed"));
        }
        Ok(())
    }

    fn is_dumped(&self, request: &Request<'_>) -> bool {
        let level = self.layout.run.dump_level;
        (level > 1 || level == 1 && request.marks() != 0) && request.form().lanes().next().is_some()
    }

    /// The ring of the innermost open scope, as that begins or ends.
    pub(crate) fn scope_record(&self, is_end: bool) -> ScopeRecord {
        let ring = &self.rings[self.current_ring()];
        let site = self.scopes.last().copied();
        let heap = ring.heap.head();
        ScopeRecord {
            file: Text::new(
                site.and_then(|site| site.file().rsplit('/').next())
                    .unwrap_or_default(),
            ),
            line: site.map_or(0, |site| site.line()),
            depth: self.scopes.len() as u16,
            ring: self.current_ring() as u8,
            is_end: is_end.into(),
            cursors: [
                [ring.tail().into(), ring.head.into()],
                [heap - ring.heap.span(), heap],
                [ring.pool_tail, ring.pool_head],
            ],
            tensormap: self.users.len() as u64,
            late_rings: self.late_rings,
        }
    }

    fn add_extras(&mut self, task: TaskId, header: &mut Header, request: &Request<'_>) {
        let sync_start = request.options().sync_start & u8::from(header.form.blocks > 1);
        let mut extras = Extras {
            marks: request.marks(),
            options: TaskOptions {
                sync_start,
                is_dumped: self.is_dumped(request).into(),
                ..request.options()
            },
            ..Extras::default()
        };
        if let Some((element, target)) = request.predicate() {
            extras.element = element.first_element();
            extras.target = target;
        }
        if sync_start | extras.options.is_dumped != 0 || request.predicate().is_some() {
            header.queue = Queue::SlowPath;
        }
        if matches!(header.queue, Queue::Mix | Queue::SlowPath) {
            self.mark_slow_tasks();
        }
        header.has_extras = true;
        self.size.has_extras = true;
        self.slots().set_extras(task, header, &extras);
    }

    fn mark_slow_tasks(&self) {
        if self.hw.memory().load(Layout::HAS_SLOW_TASKS, Relaxed) == 0 {
            self.hw.memory().store(Layout::HAS_SLOW_TASKS, 1, Relaxed);
        }
    }

    #[inline]
    fn claim_slot(&mut self, site: Site) -> Result<TaskId> {
        let index = self.current_ring();
        // With one ring nothing is reclaimed, as if all tasks were the function's own.
        let depth = if index == 0 { 0 } else { self.scopes.len() };
        let has_rings = self.last_ring > 0;
        let ring = &mut self.rings[index];
        let pin = *ring.pin.get_or_insert(Pin {
            depth,
            from: ring.head,
        });
        let open = u64::from(ring.head - pin.from);
        let slots = ring.slots;
        if open == slots {
            let status = match pin.depth == depth && has_rings {
                true => Status::ScopeDeadlock,
                false => Status::FlowControlDeadlock,
            };
            return Err(self.too_small(status, open + 1, slots));
        }
        if ring.head == MAX_TASKS {
            return Err(Error::invalid_at(
                site,
                format_args!("a ring takes at most {MAX_TASKS} tasks a run"),
            ));
        }
        self.wait_until(
            |this| this.rings[index].has_slot(),
            |this| this.held_back(Status::FlowControlDeadlock, slots + 1, slots),
        )?;
        Ok(TaskId::new(index, self.rings[index].head))
    }

    /// Writes the arguments into the task's slot, and returns how many tensors it has.
    #[inline]
    fn bind_arguments(&self, task: TaskId, request: &Request<'_>) -> usize {
        let memory = self.hw.memory();
        let place = self.layout.ring(task);
        let mut count = 0;
        for (access, tensor) in request.tensors() {
            let tensor = TensorDescriptor {
                access: access as u8,
                ..*tensor
            };
            memory.write(place.tensor(task.local(), count), &tensor);
            count += 1;
        }
        for (index, scalar) in request.scalars().iter().enumerate() {
            memory.store(self.slots().scalar(task, index), scalar.bits, Relaxed);
        }
        count
    }

    #[inline]
    fn release(&mut self, task: TaskId, header: Header) {
        let memory = self.hw.memory();
        let slots = self.slots();
        let ring = &mut self.rings[task.ring() % RINGS];
        let position = ring.pool_head;
        ring.pool_head += self.producers.len().saturating_sub(1) as u64;
        ring.head += 1;
        self.size.tasks += 1;
        memory.store(Layout::SUBMITTED, self.size.tasks, Relaxed);
        let ready = slots.open(task, header, &self.producers, position);
        if header.form == TaskForm::ALLOCATION {
            slots.complete(task, |_| {});
            self.allocations += 1;
            memory.store(
                self.layout.completed(self.layout.run.schedulers()),
                self.allocations,
                Relaxed,
            );
        } else if ready {
            self.queues.push(memory, self.layout, header.queue, task);
            self.hw.charge(Work::Enqueue);
        }
    }

    /// A slot's lines were last read by a scheduler and a core. Asking for them some tasks ahead
    /// keeps the next compare-and-swap from waiting for those stores.
    #[inline]
    fn prefetch(&self, task: TaskId, tensors: usize) {
        let place = self.layout.ring(task);
        let ahead = task.local().wrapping_add(PREFETCH_AHEAD);
        self.hw.prefetch(place.slot(ahead));
        for index in 0..tensors {
            self.hw.prefetch(place.tensor(ahead, index));
            self.hw.prefetch(place.tensor(ahead, index) + LINE);
        }
    }
}

// SAFETY: `allocate` places every output inside the heaps of the run description.
unsafe impl<H: OrchestratorHardware> Runtime for Orchestrator<'_, H> {
    #[inline]
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        self.add(request)
            .map_err(|error| self.fail(error.in_task(request.label())))
    }

    #[inline]
    fn begin_scope(&mut self, kind: ScopeKind, site: Site) -> Result {
        if self.scopes.len() + 1 == MAX_SCOPE_DEPTH {
            let message = format_args!("at most {MAX_SCOPE_DEPTH} scopes nest");
            return Err(self.fail(Error::invalid_at(site, message)));
        }
        match kind {
            ScopeKind::Manual => _ = self.manual_from.get_or_insert(self.scopes.len() + 1),
            ScopeKind::Auto if self.is_manual() => {
                return Err(self.fail(Error::invalid_at(
                    site,
                    "only manual scopes nest in a manual scope",
                )));
            }
            ScopeKind::Auto => {}
        }
        self.scopes.push(site);
        Ok(())
    }

    #[inline]
    fn end_scope(&mut self) {
        let index = self.current_ring();
        let depth = self.scopes.len();
        if self.scopes.pop().is_none() {
            return;
        }
        self.manual_from.take_if(|from| *from == depth);
        if index > 0 && self.rings[index].end_scope(depth) {
            // So far its outputs went only to its own tasks and those of inner scopes.
            let heads = self.rings.each_ref().map(|ring| ring.head);
            let users = || core::array::from_fn(|ring| if ring < index { 0 } else { heads[ring] });
            self.rings[index].heap.close(users);
        }
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        self.read_element(element, site)
            .map_err(|error| self.fail(error))
    }

    fn write(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        self.write_element(element, bits, site)
            .map_err(|error| self.fail(error))
    }

    fn creator_at(&self, addr: DeviceAddr) -> Option<TaskId> {
        (0..=self.last_ring).find_map(|ring| self.creator_in(ring, addr))
    }

    fn clusters(&self) -> u32 {
        self.layout.run.clusters
    }

    fn pause(&mut self) -> Result {
        if self.layout.run.mode() == Mode::Streamed {
            self.hw.pause();
        }
        self.check_running()
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let fault = Fault::from(error);
        fault.latch(self.hw.memory());
        fault.into()
    }
}
