//! Records an orchestration's submits, for the swimlane and for `deps.json`, and its scopes.

use simpler_abi::record::{AfterRecord, ArgRecord, NodeRecord, ScopeRecord, SubmitRecord};
use simpler_abi::{
    Access, DeviceAddr, Fault, TaskId, TaskLabel, TaskOptions, TensorDescriptor, Text,
};

use crate::{
    Error, GraphSize, Orchestrator, OrchestratorHardware, Request, Result, Runtime, ScopeKind,
    Site, Tensor,
};

/// One record.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// The time that a submit took.
    Submit(SubmitRecord),
    /// A tensor of the next node.
    Arg(ArgRecord),
    /// An explicit dependency of the next node.
    After(AfterRecord),
    /// A task.
    Node(NodeRecord),
    /// The beginning or the end of a scope.
    Scope(ScopeRecord),
}

/// An orchestrator that hands `write` the records that its run asks for.
#[derive(Debug)]
pub struct Journal<'a, H, W> {
    orchestrator: Orchestrator<'a, H>,
    write: W,
    count: u64,
}

impl<'a, H: OrchestratorHardware, W: FnMut(Entry)> Journal<'a, H, W> {
    /// Starts before the first submit, in the function's own scope.
    pub fn new(orchestrator: Orchestrator<'a, H>, write: W) -> Self {
        let mut journal = Self {
            orchestrator,
            write,
            count: 0,
        };
        journal.write_scope(false);
        journal
    }

    /// Ends the function's own scope, and tells the schedulers that no more tasks will come.
    pub fn finish(mut self) -> GraphSize {
        self.write_scope(true);
        self.orchestrator.finish()
    }

    /// Scopes that a failure unwinds are recorded as left open.
    fn write_scope(&mut self, is_end: bool) {
        if self.orchestrator.layout.run.scope_stats != 0
            && !Fault::is_raised(self.orchestrator.hw.memory())
        {
            (self.write)(Entry::Scope(self.orchestrator.scope_record(is_end)));
        }
    }

    /// What the orchestration function is to be given. With no diagnostic on, submits bypass the journal.
    pub fn runtime(&mut self) -> &mut dyn Runtime {
        let run = &self.orchestrator.layout.run;
        if run.swimlane_level >= 4 || run.dep_gen != 0 || run.scope_stats != 0 {
            self
        } else {
            &mut self.orchestrator
        }
    }

    fn write_node(&mut self, task: TaskId, request: &Request<'_>) {
        let node = self.count;
        let mut tensors = 0;
        let element = request.predicate().map(|(it, _)| (Access::Predicate, it));
        for (access, tensor) in request.tensors().chain(element) {
            let tensor = TensorDescriptor {
                access: access as u8,
                ..*tensor
            };
            (self.write)(Entry::Arg(ArgRecord { node, tensor }));
            tensors += 1;
        }
        for producer in request.after() {
            (self.write)(Entry::After(AfterRecord {
                node,
                producer: producer.to_bits(),
            }));
        }
        (self.write)(Entry::Node(NodeRecord {
            index: node,
            task: task.to_bits(),
            form: request.form(),
            options: TaskOptions {
                manual_scope: self.orchestrator.is_manual().into(),
                ..request.options()
            },
            tensors,
            after: request.after().len() as u32,
            label: request.label().copied().unwrap_or(TaskLabel::EMPTY),
            line: request.site().line(),
            file: Text::path(request.site().file()),
        }));
    }
}

// SAFETY: the orchestrator places the outputs.
unsafe impl<H: OrchestratorHardware, W: FnMut(Entry)> Runtime for Journal<'_, H, W> {
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        let hw = self.orchestrator.hw;
        let run = &self.orchestrator.layout.run;
        let start = (run.swimlane_level >= 4).then(|| hw.counter().0);
        let task = self.orchestrator.submit(request)?;
        if let Some(start) = start {
            let task = task.to_bits();
            let index = self.count;
            let end = hw.counter().0;
            (self.write)(Entry::Submit(SubmitRecord {
                task,
                index,
                start,
                end,
            }));
        }
        if run.dep_gen != 0 {
            self.write_node(task, request);
        }
        self.count += 1;
        Ok(task)
    }

    fn begin_scope(&mut self, kind: ScopeKind, site: Site) -> Result {
        self.orchestrator
            .begin_scope(kind, site)
            .map(|()| self.write_scope(false))
    }

    fn end_scope(&mut self) {
        self.write_scope(true);
        self.orchestrator.end_scope();
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        self.orchestrator.read(element, site)
    }

    fn write(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        self.orchestrator.write(element, bits, site)
    }

    fn creator_at(&self, addr: DeviceAddr) -> Option<TaskId> {
        self.orchestrator.creator_at(addr)
    }

    fn clusters(&self) -> u32 {
        self.orchestrator.clusters()
    }

    fn pause(&mut self) -> Result {
        self.orchestrator.pause()
    }

    fn fail(&mut self, error: Error) -> Error {
        self.orchestrator.fail(error)
    }
}
