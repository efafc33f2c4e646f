//! The orchestrator: checks each task, finds it room and producers, and hands it to the schedulers.
//!
//! A ring is too small only when *open scopes alone* need more than it holds. That is certain at
//! once and does not depend on timing. Any other shortage is backpressure, and is waited out.

use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::Ordering::{Relaxed, Release};

use simpler_abi::{
    Access, BUFFER_ALIGN, DeviceAddr, Fault, Hardware, KernelEntry, LINE, Layout, MAX_SCOPE_DEPTH,
    Memory, RINGS, Scalar, Status, TaskForm, TaskId, TensorDescriptor,
};

use crate::readiness::{Header, MAX_TASKS, Slots};
use crate::ring::{Pin, Ring};
use crate::{
    Error, GlobalMemory, ReadyQueues, Request, Result, Retired, Runtime, Site, Tensor, TensorMap,
    descriptor_of,
};

/// Submits between looks at what has finished. Each look reads lines that schedulers have written.
const POLL_INTERVAL: u64 = 256;
const PREFETCH_AHEAD: u32 = 4;

/// What the orchestrator's thread can do beyond any processor.
pub trait OrchestratorHardware: Hardware + GlobalMemory {
    /// Lets the other actors move: hardware spins, and the simulator steps them.
    fn pause(&self);
}

/// The [`Runtime`] that streams tasks through the four rings of an arena.
#[derive(Debug)]
pub struct Orchestrator<'a, H> {
    hw: &'a H,
    layout: &'a Layout,
    rings: [Ring; RINGS],
    /// Where each open scope began, in the source and in its ring.
    /// The function's own, at depth 0, is not listed.
    scopes: Vec<(Site, u32)>,
    writers: TensorMap,
    retired: Retired,
    /// The producers of the task being submitted.
    producers: Vec<TaskId>,
    queues: ReadyQueues,
    submitted: u64,
    allocations: u64,
}

impl<'a, H: OrchestratorHardware> Orchestrator<'a, H> {
    /// Starts on empty rings.
    pub fn new(hw: &'a H, layout: &'a Layout) -> Self {
        Self {
            hw,
            layout,
            rings: core::array::from_fn(|ring| Ring::new(ring, layout.run.rings[ring])),
            scopes: Vec::new(),
            writers: TensorMap::default(),
            retired: Retired::default(),
            producers: Vec::new(),
            queues: ReadyQueues::new(layout.run.schedulers()),
            submitted: 0,
            allocations: 0,
        }
    }

    /// Tells the schedulers that no more tasks will come.
    pub fn finish(self) {
        self.hw
            .memory()
            .store(Layout::TOTAL, self.submitted + 1, Release);
    }

    #[inline]
    fn slots(&self) -> Slots<'a, H::Memory> {
        Slots::new(self.hw.memory(), self.layout)
    }

    #[inline]
    fn current_ring(&self) -> usize {
        self.scopes.len().min(RINGS - 1)
    }

    #[inline]
    fn add(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        self.check_running()?;
        self.check_kernel(request)?;
        if self.submitted % POLL_INTERVAL == POLL_INTERVAL - 1 {
            self.poll();
        }
        let task = self.claim_slot(request.site())?;
        if !request.outputs().is_empty() {
            self.allocate(task, request.outputs())?;
        }
        let tensors = self.bind_arguments(task, request)?;
        self.settle_producers()?;
        let header = Header {
            form: request.form(),
            tensors,
            scalars: request.scalars().len(),
            scalar_types: Scalar::pack_types(request.scalars()),
        };
        self.release(task, header);
        self.prefetch(task, tensors);
        Ok(task)
    }

    #[inline]
    fn check_running(&self) -> Result {
        if Fault::is_raised(self.hw.memory()) {
            return Err(Error::new("the run has already failed"));
        }
        Ok(())
    }

    #[inline]
    fn check_kernel(&self, request: &Request<'_>) -> Result {
        let refuse = |message: fmt::Arguments<'_>| Err(Error::invalid_at(request.site(), message));
        if request.form() == TaskForm::ALLOCATION {
            let only_outputs = request
                .tensors()
                .all(|(access, _)| access == Access::Output)
                && request.tensors().next().is_some()
                && request.scalars().is_empty()
                && request.after().is_empty();
            if only_outputs {
                return Ok(());
            }
            return refuse(format_args!(
                "an allocation takes new outputs, and nothing else"
            ));
        }
        let (kind, id) = request.form().lead();
        let entry = if u32::from(id) < self.layout.run.kernels {
            self.hw.memory().read(self.layout.kernel(id))
        } else {
            KernelEntry::default()
        };
        if entry.code == 0 {
            refuse(format_args!(
                "the callable has no kernel with function id {id}"
            ))
        } else if entry.kind != kind as u64 {
            refuse(format_args!(
                "function id {id} is not an {kind} kernel, but the task is for one"
            ))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn claim_slot(&mut self, site: Site) -> Result<TaskId> {
        let (index, depth) = (self.current_ring(), self.scopes.len());
        let ring = &mut self.rings[index];
        let pin = *ring.pin.get_or_insert(Pin {
            depth,
            from: ring.head,
        });
        let (open, slots) = (u64::from(ring.head - pin.from), ring.slots());
        if open == slots {
            let status = match pin.depth == depth {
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
        self.wait_until(|this| this.rings[index].has_slot())?;
        Ok(TaskId::new(index, self.rings[index].head))
    }

    /// Places a task's outputs in one block of its ring's heap.
    fn allocate(&mut self, task: TaskId, outputs: &mut [TensorDescriptor]) -> Result {
        let padded = |output: &TensorDescriptor| output.buffer_size.next_multiple_of(BUFFER_ALIGN);
        let heap = &mut self.rings[task.ring()].heap;
        let capacity = heap.capacity();
        let claimed = heap.claim(outputs.iter().map(padded).sum());
        let offset =
            claimed.map_err(|need| self.too_small(Status::HeapRingDeadlock, need, capacity))?;
        self.wait_until(|this| this.rings[task.ring()].heap.has_room())?;
        let mut addr = DeviceAddr(self.layout.run.heaps[task.ring()]).offset(offset);
        for output in outputs {
            output.place(addr);
            output.creator = task.to_bits();
            output.address_space = 1;
            addr = addr.offset(padded(output));
        }
        Ok(())
    }

    /// Writes the arguments into the task's slot and collects its producers. Returns how many
    /// tensors it has.
    #[inline]
    fn bind_arguments(&mut self, task: TaskId, request: &Request<'_>) -> Result<usize> {
        let (memory, place) = (self.hw.memory(), self.layout.ring(task));
        self.producers.clear();
        let mut count = 0;
        for (access, tensor) in request.tensors() {
            self.track(task, (access, tensor), request.site())?;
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
        for &producer in request.after() {
            let ring = self.rings.get((producer.to_bits() >> 32) as usize);
            if ring.is_none_or(|ring| producer.local() >= ring.head) {
                let message = format_args!("{producer} is not an earlier task of this run");
                return Err(Error::invalid_at(request.site(), message));
            }
            self.producers.push(producer);
        }
        Ok(count)
    }

    #[inline]
    fn track(&mut self, task: TaskId, arg: (Access, &TensorDescriptor), site: Site) -> Result {
        let creator = TaskId::from_bits(arg.1.creator);
        if creator != TaskId::NONE && !self.is_open(creator) {
            let message = format_args!("an output of task {creator} is used after its scope ended");
            return Err(Error::invalid_at(site, message));
        }
        let producers = &mut self.producers;
        self.writers.track(task, arg, &self.retired, |producer, _| {
            producers.push(producer)
        })
    }

    #[inline]
    fn is_open(&self, task: TaskId) -> bool {
        self.rings[task.ring() % RINGS].is_open(task.local())
    }

    /// Leaves the distinct unfinished producers, newest last, and makes room for them in the pool.
    #[inline]
    fn settle_producers(&mut self) -> Result {
        if self.producers.len() > 1 {
            self.producers.sort_unstable();
            self.producers.dedup();
        }
        let index = self.current_ring();
        let capacity = self.rings[index].sizes.dep_pool;
        if self.producers.len() as u64 > capacity {
            let open = self
                .producers
                .iter()
                .filter(|&&task| self.is_open(task))
                .count() as u64;
            if open > capacity {
                return Err(self.too_small(Status::DepPoolOverflow, open, capacity));
            }
        }
        self.wait_until(|this| {
            let rings = &this.rings;
            this.producers
                .retain(|task| task.local() >= rings[task.ring() % RINGS].finished);
            rings[index].has_pool_entries(this.producers.len().saturating_sub(1))
        })
    }

    #[inline]
    fn release(&mut self, task: TaskId, header: Header) {
        let (memory, slots) = (self.hw.memory(), self.slots());
        let ring = &mut self.rings[task.ring() % RINGS];
        let position = ring.pool_head;
        ring.pool_head += self.producers.len().saturating_sub(1) as u64;
        ring.head += 1;
        self.submitted += 1;
        memory.store(Layout::SUBMITTED, self.submitted, Relaxed);
        let ready = slots.open(task, header, &self.producers, position);
        if header.form == TaskForm::ALLOCATION {
            slots.complete(task, |_| {});
            self.allocations += 1;
            memory.store(
                Layout::completed(self.layout.run.schedulers()),
                self.allocations,
                Relaxed,
            );
        } else if ready {
            self.queues
                .push(memory, self.layout, header.form.lead().0, task);
        }
    }

    /// A slot's lines were last read by a scheduler and a core. Asking for them some tasks ahead
    /// keeps the next compare-and-swap from waiting for those stores.
    #[inline]
    fn prefetch(&self, task: TaskId, tensors: usize) {
        let (place, ahead) = (
            self.layout.ring(task),
            task.local().wrapping_add(PREFETCH_AHEAD),
        );
        self.hw.prefetch(place.slot(ahead));
        for index in 0..tensors {
            self.hw.prefetch(place.tensor(ahead, index));
            self.hw.prefetch(place.tensor(ahead, index) + LINE);
        }
    }

    #[inline]
    fn wait_until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) -> Result {
        if condition(self) {
            Ok(())
        } else {
            self.wait(&mut condition)
        }
    }

    #[cold]
    fn wait(&mut self, condition: &mut dyn FnMut(&mut Self) -> bool) -> Result {
        loop {
            self.poll();
            if condition(self) {
                return Ok(());
            }
            self.check_running()?;
            self.hw.pause();
        }
    }

    /// Reclaims what finished tasks held.
    fn poll(&mut self) {
        let slots = self.slots();
        self.rings.iter_mut().for_each(|ring| ring.poll(&slots));
        let finished = self.rings.each_ref().map(|ring| ring.finished);
        self.rings
            .iter_mut()
            .for_each(|ring| ring.heap.reclaim(finished));
        self.retired = Retired(self.rings.each_ref().map(Ring::tail));
    }

    /// Blames the scope that pins the current ring.
    #[cold]
    fn too_small(&self, status: Status, needed: u64, capacity: u64) -> Error {
        let ring = self.current_ring();
        let fault = Fault {
            ring: ring as u64,
            needed,
            capacity,
            ..Fault::new(status)
        };
        let scope = self.rings[ring]
            .pin
            .and_then(|pin| pin.depth.checked_sub(1));
        scope
            .map_or(fault, |scope| fault.at(self.scopes[scope].0))
            .into()
    }

    fn await_writers(&mut self, element: &TensorDescriptor, site: Site) -> Result {
        self.check_running()?;
        self.producers.clear();
        self.track(TaskId::NONE, (Access::Input, element), site)?;
        self.wait_until(|this| {
            this.producers
                .iter()
                .all(|&task| this.slots().is_finished(task))
        })
    }
}

// SAFETY: `allocate` places every output inside the heaps of the run description.
unsafe impl<H: OrchestratorHardware> Runtime for Orchestrator<'_, H> {
    #[inline]
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        self.add(request).map_err(|error| self.fail(error))
    }

    #[inline]
    fn begin_scope(&mut self, site: Site) -> Result {
        if self.scopes.len() + 1 == MAX_SCOPE_DEPTH {
            let message = format_args!("at most {MAX_SCOPE_DEPTH} scopes nest");
            return Err(self.fail(Error::invalid_at(site, message)));
        }
        let ring = (self.scopes.len() + 1).min(RINGS - 1);
        self.scopes.push((site, self.rings[ring].head));
        Ok(())
    }

    #[inline]
    fn end_scope(&mut self) {
        let (index, depth) = (self.current_ring(), self.scopes.len());
        let Some((_, first)) = self.scopes.pop() else {
            return;
        };
        if self.rings[index].end_scope(depth, first) {
            // Its outputs went only to its own tasks and those of inner scopes.
            let heads = self.rings.each_ref().map(|ring| ring.head);
            let users = || core::array::from_fn(|ring| if ring < index { 0 } else { heads[ring] });
            self.rings[index].heap.close(users);
        }
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        let descriptor = descriptor_of(element);
        self.await_writers(descriptor, site)
            .map_err(|error| self.fail(error))?;
        let mut bits = [0; 8];
        let size = element.data_type().size() * element.len().min(1);
        // SAFETY: a tensor's first element, if it has one, lies in its buffer.
        unsafe {
            self.hw
                .read_global(descriptor.first_element(), &mut bits[..size])
        };
        Ok(u64::from_le_bytes(bits))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let fault = Fault::from(error);
        fault.latch(self.hw.memory());
        fault.into()
    }
}
