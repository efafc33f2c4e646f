//! Judges what kernels do to global memory. `docs/reference/checks.md` says what is found.
//!
//! A launch has one [`Checker`], and each call of a kernel a [`Call`]. Always, a call keeps tile
//! transfers to its [`views`], and looks at the [`guards`] of its buffers when it returns. In a
//! sanitized run it also files every access in the [`shadow`], and [`plain`] brings it those of C.

mod byte_map;
mod call;
mod guards;
mod order;
mod overruns;
mod plain;
mod probe;
mod shadow;
mod views;
mod window;
mod wording;
mod write_back;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use simpler_abi::{
    Access, DeviceAddr, JOIN_RING, Layout, Memory, Mode, TaskId, TensorDescriptor, Word, words_of,
};
use simpler_graph::readiness::Slots;
use simpler_graph::{FullGraph, Observer, Request};
use simpler_host::findings::{Collector, Finding, STOPPED};
use simpler_host::lock;

use crate::memory::AddressSpace;
pub(crate) use call::{Call, Caller};
use guards::{Buffer, Buffers};
use overruns::Overruns;
pub(crate) use plain::Plain;
pub(crate) use probe::Checking;
use shadow::{Blank, Shadow};
use wording::Pending;

/// A finding has been reported, and the kernel must not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stop;

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(STOPPED)
    }
}

/// What only a sanitized run keeps.
#[derive(Debug)]
struct Sanitizer {
    graph: Mutex<FullGraph>,
    shadow: Mutex<Shadow>,
    pending: Mutex<Pending>,
}

/// What the checks of one launch share.
#[derive(Debug)]
pub(crate) struct Checker {
    pub(crate) findings: Arc<Collector>,
    memory: Arc<AddressSpace>,
    arena: Range<u64>,
    /// Only a run with guards has any.
    buffers: Mutex<Buffers>,
    has_guards: bool,
    overruns: Mutex<Overruns>,
    sanitizer: Option<Sanitizer>,
}

impl Checker {
    /// # Safety
    /// `arena` holds a launch image with this `layout`, whose tensors and heaps lie in `memory` with the
    /// gaps that the host leaves for a simulator.
    pub(crate) unsafe fn new(
        findings: Arc<Collector>,
        memory: Arc<AddressSpace>,
        arena: &(impl Memory + ?Sized),
        layout: &Layout,
    ) -> Self {
        let is_sanitizing = findings.is_sanitizing();
        let checker = Self {
            findings,
            memory,
            arena: layout.run.arena..layout.address(layout.end).0,
            buffers: Mutex::default(),
            has_guards: layout.run.guards != 0,
            overruns: Mutex::default(),
            sanitizer: is_sanitizing.then(|| Sanitizer {
                graph: FullGraph::new(layout.run.loose_order != 0).into(),
                shadow: Mutex::default(),
                pending: Mutex::default(),
            }),
        };
        if checker.observer().is_some() {
            let at = |index| layout.tensors + index * words_of::<TensorDescriptor>();
            let places = (0..layout.run.tensors as usize).map(at);
            checker.take_arguments(places.map(|at: Word| arena.read(at)).collect());
            if layout.run.mode() >= Mode::HostBuilt {
                checker.take_graph(arena, layout);
            }
        }
        checker
    }

    /// What the orchestrator is to tell, if anything.
    #[inline]
    pub(crate) fn observer(&self) -> Option<&dyn Observer> {
        (self.has_guards || self.is_sanitizing()).then_some(self)
    }

    #[inline]
    pub(crate) fn is_sanitizing(&self) -> bool {
        self.sanitizer.is_some()
    }

    /// Takes the findings, with those that could not be judged until the run was over.
    pub(crate) fn conclude(&self) -> Vec<Finding> {
        std::mem::take(&mut *lock(&self.overruns)).report(&self.findings);
        if let Some(sanitizer) = &self.sanitizer {
            std::mem::take(&mut *lock(&sanitizer.pending)).report(&self.findings);
        }
        self.findings.take()
    }

    fn take_arguments(&self, mut tensors: Vec<TensorDescriptor>) {
        tensors.retain(|it| it.buffer_size != 0);
        if let Some(sanitizer) = &self.sanitizer {
            let shadow = &mut *lock(&sanitizer.shadow);
            // Arguments may share bytes, and then the one that was copied counts.
            let (blank, copied): (Vec<&TensorDescriptor>, _) =
                tensors.iter().partition(|it| it.is_blank != 0);
            for tensor in blank {
                let blank = match tensor.address_space {
                    0 => Blank::Fresh,
                    _ => Blank::Kept,
                };
                shadow.renew(bytes_of(tensor), blank);
            }
            copied
                .into_iter()
                .for_each(|it| shadow.supply(bytes_of(it)));
        }
        tensors.sort_by_key(|it| (it.buffer_addr, it.buffer_size));
        for aliases in tensors.chunk_by(|a, b| a.buffer_addr == b.buffer_addr) {
            let longest = &aliases[aliases.len() - 1];
            let mut bytes = bytes_of(longest);
            if longest.address_space != 0
                && let Ok((mapping, _)) = self.memory.find(DeviceAddr(bytes.start), 0)
            {
                bytes.end = bytes.start + mapping.len() as u64;
            }
            self.guard(bytes, longest.is_constant != 0);
        }
    }

    /// Does for a graph that the host has built what an [`Observer`] does as it grows.
    fn take_graph(&self, arena: &(impl Memory + ?Sized), layout: &Layout) {
        let slots = Slots::new(arena, layout);
        let count: u64 = arena.read(Layout::SUBMITTED);
        let joins = arena.read::<u64>(Layout::TOTAL).saturating_sub(count + 1);
        let ids = |ring, count| (0..count as u32).map(move |local| TaskId::new(ring, local));
        let tensors = ids(0, count).flat_map(|task| slots.tensors(task));
        (tensors.filter(|it| it.access == Access::Output as u8)).for_each(|it| self.placed(&it));
        let Some(sanitizer) = &self.sanitizer else {
            return;
        };
        let mut producers = [count, joins].map(|it| vec![Vec::new(); it as usize]);
        for task in ids(0, count).chain(ids(JOIN_RING, joins)) {
            slots.edges_at_rest(task, |from, to| {
                producers[to.ring()][to.local() as usize].push(from)
            });
        }
        let order = &mut lock(&sanitizer.shadow).order;
        let mut added = 0;
        for (task, own) in ids(0, count).zip(&producers[0]) {
            // Joins were made in order, each just before the first task that needed it.
            while (own.iter()).any(|it| it.ring() == JOIN_RING && it.local() >= added) {
                let members = &producers[JOIN_RING][added as usize];
                order.add(TaskId::new(JOIN_RING, added), members);
                added += 1;
            }
            order.add(task, own);
        }
    }

    fn guard(&self, bytes: Range<u64>, is_read_only: bool) {
        if self.has_guards && !bytes.is_empty() {
            let buffers = &mut *lock(&self.buffers);
            let buffer = Buffer::new(bytes, is_read_only, buffers.count());
            // SAFETY: in a run with guards each buffer has its gaps, as `new` was promised.
            unsafe { buffer.arm() };
            buffers.insert(buffer);
        }
    }
}

fn bytes_of(tensor: &TensorDescriptor) -> Range<u64> {
    tensor.buffer_addr..tensor.buffer_addr + tensor.buffer_size
}

impl Observer for Checker {
    fn placed(&self, output: &TensorDescriptor) {
        self.guard(bytes_of(output), false);
        if let Some(sanitizer) = &self.sanitizer {
            lock(&sanitizer.shadow).renew(bytes_of(output), Blank::Fresh);
        }
    }

    fn wrote(&self, view: &TensorDescriptor) {
        if let Some(sanitizer) = &self.sanitizer {
            let start = view.first_element().0;
            let bytes = view.extent * view.element().size() as u64;
            lock(&sanitizer.shadow).supply(start..start + bytes);
        }
    }

    fn submitted(
        &self,
        task: TaskId,
        request: &Request<'_>,
        is_manual: bool,
    ) -> simpler_graph::Result {
        let Some(sanitizer) = &self.sanitizer else {
            return Ok(());
        };
        lock(&sanitizer.graph).submit(task, request, is_manual, |task, producers| {
            lock(&sanitizer.shadow).order.add(task, producers);
        })
    }

    fn awaited(&self, element: &TensorDescriptor, is_write: bool) {
        if let Some(sanitizer) = &self.sanitizer {
            let graph = &mut *lock(&sanitizer.graph);
            (lock(&sanitizer.shadow).order).wait_for(graph.awaited(element, is_write));
        }
    }
}
