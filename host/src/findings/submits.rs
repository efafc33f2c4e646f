//! Remembers where an orchestration submitted each task, and its label.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use simpler_abi::{DeviceAddr, RINGS, TaskId, TaskLabel};
use simpler_graph::{Error, Request, Result, Runtime, ScopeKind, Site, Tensor};

use super::{Finding, SourceLine};
use crate::{Callable, Code, lock};

/// How many of a ring's tasks are remembered while they stream through it.
const LATEST: usize = 1 << 17;

#[derive(Debug)]
struct Submit {
    task: TaskId,
    /// It lies in the orchestration's code.
    file: &'static str,
    line: u32,
    label: Option<Box<TaskLabel>>,
}

/// The submits of one run. Whoever holds it also holds the callable.
#[derive(Debug, Default)]
pub struct Submits {
    /// How many of each ring are kept. None are for a run that can have no findings.
    capacity: usize,
    /// A task lies at its position in its ring, modulo the capacity.
    rings: Mutex<[Vec<Option<Submit>>; RINGS]>,
}

impl Submits {
    /// Keeps the latest tasks.
    pub(super) fn of_latest(callable: &Callable, sanitize: bool) -> Self {
        Self::keeping(LATEST, callable, sanitize)
    }

    /// Keeps every task, for a graph that is built before any of it runs.
    pub(crate) fn of_all(callable: &Callable, sanitize: bool) -> Self {
        Self::keeping(usize::MAX, callable, sanitize)
    }

    fn keeping(capacity: usize, callable: &Callable, sanitize: bool) -> Self {
        let has_files = (callable.kernels.iter()).any(|it| matches!(it.code, Code::File(_)));
        Self {
            capacity: if sanitize || has_files { capacity } else { 0 },
            rings: Mutex::default(),
        }
    }

    /// Calls `orchestrate` with a runtime that passes all on to `runtime`.
    pub fn follow<T>(
        &self,
        runtime: &mut dyn Runtime,
        orchestrate: impl FnOnce(&mut dyn Runtime) -> T,
    ) -> T {
        match self.capacity {
            0 => orchestrate(runtime),
            _ => orchestrate(&mut Followed {
                runtime,
                submits: self,
            }),
        }
    }

    fn add(&self, submit: Submit) {
        let ring = &mut lock(&self.rings)[submit.task.ring() % RINGS];
        let place = submit.task.local() as usize % self.capacity;
        if ring.len() <= place {
            ring.resize_with(place + 1, || None);
        }
        ring[place] = Some(submit);
    }

    /// Adds what it knows of the tasks of `finding`.
    pub(crate) fn annotate(&self, finding: &mut Finding) {
        let rings = lock(&self.rings);
        for task in finding.accesses_mut().filter_map(|it| it.task.as_mut()) {
            let id = TaskId::from_bits(task.id);
            let place = (id.local() as usize).checked_rem(self.capacity);
            let submit = place.and_then(|it| rings[id.ring() % RINGS].get(it)?.as_ref());
            if let Some(submit) = submit.filter(|it| it.task == id) {
                let label = submit.label.as_ref().and_then(|it| it.get());
                task.label = label.map(str::to_owned);
                task.submitted_at =
                    (submit.line != 0).then(|| SourceLine::new(submit.file, submit.line));
            }
        }
    }
}

/// [`Submits`] on their way from the process that has built a graph.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PackedSubmits {
    files: Vec<String>,
    /// Each task's id, the place of its file above, its line and its label.
    tasks: Vec<(u64, usize, u32, Option<String>)>,
}

impl Submits {
    /// Keeps every task, or none.
    pub(crate) fn all_or_none(is_kept: bool) -> Self {
        Self {
            capacity: if is_kept { usize::MAX } else { 0 },
            rings: Mutex::default(),
        }
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.capacity != 0
    }

    pub(crate) fn pack(&self) -> PackedSubmits {
        let mut packed = PackedSubmits::default();
        for submit in lock(&self.rings).iter().flatten().flatten() {
            let known = packed.files.iter().position(|it| it == submit.file);
            let file = known.unwrap_or(packed.files.len());
            (packed.files).extend(known.is_none().then(|| submit.file.to_owned()));
            let label = submit.label.as_ref().and_then(|it| it.get());
            let label = label.map(str::to_owned);
            (packed.tasks).push((submit.task.to_bits(), file, submit.line, label));
        }
        packed
    }

    pub(crate) fn unpack(packed: PackedSubmits) -> Self {
        /// The names that lie in no code of this process. Each is kept once, for good.
        static FILES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let files = Vec::from_iter(packed.files.into_iter().map(|name| {
            let mut known = lock(&FILES);
            let name = known.get(&*name).copied().unwrap_or_else(|| name.leak());
            known.insert(name);
            name
        }));
        let submits = Self::all_or_none(true);
        for (task, file, line, label) in packed.tasks {
            submits.add(Submit {
                task: TaskId::from_bits(task),
                file: files.get(file).copied().unwrap_or_default(),
                line,
                label: label.map(|it| Box::new(TaskLabel::label(it))),
            });
        }
        submits
    }
}

struct Followed<'a> {
    runtime: &'a mut dyn Runtime,
    submits: &'a Submits,
}

// SAFETY: the runtime within places the outputs.
unsafe impl Runtime for Followed<'_> {
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        let task = self.runtime.submit(request)?;
        self.submits.add(Submit {
            task,
            file: request.site().file(),
            line: request.site().line(),
            label: request.label().copied().map(Box::new),
        });
        Ok(task)
    }

    fn begin_scope(&mut self, kind: ScopeKind, site: Site) -> Result {
        self.runtime.begin_scope(kind, site)
    }

    fn end_scope(&mut self) {
        self.runtime.end_scope();
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        self.runtime.read(element, site)
    }

    fn write(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        self.runtime.write(element, bits, site)
    }

    fn creator_at(&self, addr: DeviceAddr) -> Option<TaskId> {
        self.runtime.creator_at(addr)
    }

    fn clusters(&self) -> u32 {
        self.runtime.clusters()
    }

    fn pause(&mut self) -> Result {
        self.runtime.pause()
    }

    fn fail(&mut self, error: Error) -> Error {
        self.runtime.fail(error)
    }
}
