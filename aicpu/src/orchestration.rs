//! The orchestrator's thread: waits for the cores, runs the user's function, and records its
//! submits.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Release;

use simpler_abi::phase::Phase;
use simpler_abi::record::{AfterRecord, ArgRecord, NodeRecord, SubmitRecord};
use simpler_abi::{
    Fault, Layout, Memory, Plain, Scalar, Stream, TaskId, TensorDescriptor, words_of,
};
use simpler_graph::{
    Arguments, Error, Orchestrator, OrchestratorHardware, Request, Result, Runtime, Site, Tensor,
};

use crate::board::Occupancy;
use crate::phases::Phases;
use crate::recorder::{Active, Recorder};

/// Lives out the orchestrator's thread. `function` calls the user's code on the runtime and the
/// run's arguments; if it fails, so does the run.
///
/// # Safety
/// The arena's tensor arguments and heaps describe memory that stays mapped until this returns.
pub unsafe fn orchestrate<H: OrchestratorHardware>(
    hw: &H,
    layout: &Layout,
    function: impl FnOnce(&mut dyn Runtime, Arguments<'_>) -> Result,
) {
    let (memory, phases) = (hw.memory(), Phases::new(layout, layout.run.schedulers()));
    phases.mark(hw, &[], &[Phase::DeviceWall, Phase::Preamble]);
    while !Occupancy::all(memory, layout).all(Occupancy::is_up) {
        if Fault::is_raised(memory) {
            return;
        }
        hw.pause();
    }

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
    let mut recorded = Recorded::new(hw, layout);
    phases.mark(hw, &[Phase::ArenaWire], &[Phase::Orch]);
    memory.store(Layout::GATE, 1, Release);
    let watched = recorded.submits.is_on() || recorded.nodes.is_on();
    let runtime: &mut dyn Runtime = if watched {
        &mut recorded
    } else {
        &mut recorded.orchestrator
    };
    if let Err(error) = function(runtime, arguments) {
        Fault::from(error).latch(memory);
    }
    phases.mark(
        hw,
        &[Phase::Orch, Phase::GraphBuild, Phase::DeviceWall],
        &[],
    );
    recorded.orchestrator.finish();
}

/// An orchestrator whose submits are recorded.
struct Recorded<'a, H> {
    hw: &'a H,
    orchestrator: Orchestrator<'a, H>,
    count: u64,
    submits: Active<SubmitRecord>,
    nodes: Active<NodeRecord>,
    args: Active<ArgRecord>,
    after: Active<AfterRecord>,
}

#[inline]
fn send<R: Plain>(hw: &impl OrchestratorHardware, recorder: &mut Active<R>, record: &R) {
    while recorder.must_wait(hw, 1) {
        hw.pause();
    }
    recorder.push(hw, record);
}

impl<'a, H: OrchestratorHardware> Recorded<'a, H> {
    fn new(hw: &'a H, layout: &'a Layout) -> Self {
        Self {
            hw,
            orchestrator: Orchestrator::new(hw, layout),
            count: 0,
            submits: Active::open(layout, Stream::Submits),
            nodes: Active::open(layout, Stream::Nodes),
            args: Active::open(layout, Stream::Args),
            after: Active::open(layout, Stream::After),
        }
    }

    fn record_arguments(&mut self, task: TaskId, request: &Request<'_>) {
        let (hw, node) = (self.hw, self.count);
        let mut tensors = 0;
        for (access, tensor) in request.tensors() {
            let tensor = TensorDescriptor {
                access: access as u8,
                ..*tensor
            };
            send(hw, &mut self.args, &ArgRecord { node, tensor });
            tensors += 1;
        }
        for producer in request.after() {
            send(
                hw,
                &mut self.after,
                &AfterRecord {
                    node,
                    producer: producer.to_bits(),
                },
            );
        }
        let (form, after) = (request.form(), request.after().len() as u32);
        let record = NodeRecord {
            index: node,
            task: task.to_bits(),
            form,
            tensors,
            after,
        };
        send(hw, &mut self.nodes, &record);
    }
}

// SAFETY: the orchestrator places the outputs.
unsafe impl<H: OrchestratorHardware> Runtime for Recorded<'_, H> {
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        let start = self.submits.is_on().then(|| self.hw.counter().0);
        let task = self.orchestrator.submit(request)?;
        if let Some(start) = start {
            let end = self.hw.counter().0;
            let record = SubmitRecord {
                task: task.to_bits(),
                index: self.count,
                start,
                end,
            };
            send(self.hw, &mut self.submits, &record);
        }
        if self.nodes.is_on() {
            self.record_arguments(task, request);
        }
        self.count += 1;
        Ok(task)
    }

    fn begin_scope(&mut self, site: Site) -> Result {
        self.orchestrator.begin_scope(site)
    }

    fn end_scope(&mut self) {
        self.orchestrator.end_scope();
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        self.orchestrator.read(element, site)
    }

    fn fail(&mut self, error: Error) -> Error {
        self.orchestrator.fail(error)
    }
}
