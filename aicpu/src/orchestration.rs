//! The orchestrator's thread: waits for the cores, runs the user's function, and records its
//! submits. If the host has built the graph, it only keeps the AICPUs' cache coherent with that.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Release};

use simpler_abi::phase::Phase;
use simpler_abi::recorder::{Active, Recorder};
use simpler_abi::{Fault, Layout, Memory, Mode, Record, Scalar, TensorDescriptor, Work, words_of};
use simpler_graph::journal::{Entry, Journal};
use simpler_graph::{Arguments, Orchestrator, OrchestratorHardware, Result, Runtime};

use crate::host_copies;
use crate::phases::Phases;
use crate::status::Occupancy;

/// The body of the orchestrator's thread. `function` calls the user's code on the runtime and the
/// run's arguments; if it fails, so does the run.
///
/// # Safety
/// The arena's tensor arguments and heaps describe memory that stays mapped until this returns.
pub unsafe fn orchestrate<H: OrchestratorHardware>(
    hw: &H,
    layout: &Layout,
    function: impl FnOnce(&mut dyn Runtime, Arguments<'_>) -> Result,
) {
    let phases = Phases::new(layout, layout.run.schedulers());
    phases.mark(hw, &[], &[Phase::DeviceWall, Phase::Preamble]);
    let are_up = await_schedulers(hw, layout);
    hw.charge(Work::Launch);
    if layout.run.mode() >= Mode::HostBuilt {
        if are_up {
            take_graph(hw, layout, &phases);
        }
        hand_graph_back(hw, layout);
    } else if are_up {
        // SAFETY: the caller's promise.
        unsafe { build_graph(hw, layout, &phases, function) };
    }
    host_copies::leave(hw.memory(), layout);
}

/// Returns whether all schedulers finished their handshakes before the run failed.
fn await_schedulers(hw: &impl OrchestratorHardware, layout: &Layout) -> bool {
    let memory = hw.memory();
    while !(host_copies::is_image_observed(memory)
        && Occupancy::all(memory, layout).all(Occupancy::is_up))
    {
        if Fault::is_raised(memory) {
            return false;
        }
        hw.pause();
    }
    true
}

/// # Safety
/// As for [`orchestrate`].
unsafe fn build_graph<H: OrchestratorHardware>(
    hw: &H,
    layout: &Layout,
    phases: &Phases,
    function: impl FnOnce(&mut dyn Runtime, Arguments<'_>) -> Result,
) {
    let memory = hw.memory();
    phases.mark(
        hw,
        &[Phase::Preamble],
        &[Phase::GraphBuild, Phase::ConfigValidate],
    );
    let tensors: Vec<TensorDescriptor> = (0..layout.run.tensors as usize)
        .map(|index| memory.read(layout.tensors + index * words_of::<TensorDescriptor>()))
        .collect();
    let scalars: Vec<Scalar> = (0..layout.run.scalars as usize)
        .map(|index| memory.read(layout.scalars + index * words_of::<Scalar>()))
        .collect();
    // SAFETY: the caller vouches for the descriptors.
    let arguments = unsafe { Arguments::new(&tensors, &scalars) };

    phases.mark(hw, &[Phase::ConfigValidate], &[Phase::ArenaWire]);
    let mut journal = Journal::new(Orchestrator::new(hw, layout), to_rings(hw, layout));
    phases.mark(hw, &[Phase::ArenaWire], &[Phase::Orch]);
    if layout.run.mode() == Mode::Streamed {
        open_gate(hw);
    }
    if let Err(error) = function(journal.runtime(), arguments) {
        Fault::from(error).latch(memory);
    }
    phases.mark(
        hw,
        &[Phase::Orch, Phase::GraphBuild, Phase::DeviceWall],
        &[],
    );
    journal.finish();
    if layout.run.mode() == Mode::Serial {
        open_gate(hw);
    }
}

fn open_gate(hw: &impl OrchestratorHardware) {
    hw.charge(Work::Submit);
    hw.memory().store(Layout::GATE, 1, Release);
}

/// The host has copied the graph past the AICPUs' caches.
fn take_graph(hw: &impl OrchestratorHardware, layout: &Layout, phases: &Phases) {
    let memory = hw.memory();
    let part = layout.scheduled_part();
    memory.observe_from_host(part.start, part.end.0 - part.start.0);
    let tasks = memory.load(Layout::SUBMITTED, Acquire);
    hw.charge(Work::TakeGraph { tasks });
    phases.mark(hw, &[Phase::Preamble, Phase::DeviceWall], &[]);
    open_gate(hw);
}

/// The host will copy the next graph over this one, so no line of it may stay dirty.
fn hand_graph_back(hw: &impl OrchestratorHardware, layout: &Layout) {
    let memory = hw.memory();
    let part = layout.scheduled_part();
    while memory.load(Layout::EXITED_SCHEDULERS, Acquire) < layout.run.schedulers() as u64 {
        hw.pause();
    }
    memory.publish_to_host(part.start, part.end.0 - part.start.0);
}

#[inline]
fn send<R: Record>(hw: &impl OrchestratorHardware, recorder: &mut Active<R>, record: &R) {
    while recorder.must_wait(hw, 1) {
        hw.pause();
    }
    recorder.push(hw, record);
}

fn to_rings(hw: &impl OrchestratorHardware, layout: &Layout) -> impl FnMut(Entry) {
    let mut scopes = Active::open(layout, ());
    let mut submits = Active::open(layout, ());
    let mut nodes = Active::open(layout, ());
    let mut args = Active::open(layout, ());
    let mut after = Active::open(layout, ());
    move |entry| match entry {
        Entry::Scope(record) => send(hw, &mut scopes, &record),
        Entry::Submit(record) => send(hw, &mut submits, &record),
        Entry::Node(record) => send(hw, &mut nodes, &record),
        Entry::Arg(record) => send(hw, &mut args, &record),
        Entry::After(record) => send(hw, &mut after, &record),
    }
}
