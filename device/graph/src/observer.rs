//! What a simulator's checks are told of an orchestration, and the graph that they make of it.

use alloc::vec::Vec;

use simpler_abi::{Access, RINGS, TaskForm, TaskId, TensorDescriptor};

use crate::tensor_map::Role;
use crate::{Region, Request, Result, Rule, TensorMap};

/// Follows an orchestrator whose tasks run beside it.
pub trait Observer {
    /// A new output has its place and its poison.
    fn placed(&self, output: &TensorDescriptor);

    /// Every element of `view` has been given a value.
    fn wrote(&self, view: &TensorDescriptor);

    /// `task` is about to be released.
    fn submitted(&self, task: TaskId, request: &Request<'_>, is_manual: bool) -> Result;

    /// The orchestration waits until it can read or write `element`.
    fn awaited(&self, element: &TensorDescriptor, is_write: bool);
}

/// The edges that a graph would have if no task ever finished, which so do not depend on timing.
#[derive(Debug)]
pub struct FullGraph {
    users: TensorMap,
    /// The uses that order no task, but that the orchestration's reads and writes wait for.
    untracked: TensorMap,
    is_loose: bool,
    producers: Vec<TaskId>,
}

impl FullGraph {
    /// The ring that its joins' ids name.
    pub const JOIN_RING: usize = RINGS;

    /// A graph with no tasks, in the loose order or not.
    pub fn new(is_loose: bool) -> Self {
        Self {
            users: TensorMap::with_joins(Self::JOIN_RING, u32::MAX),
            untracked: TensorMap::default(),
            is_loose,
            producers: Vec::new(),
        }
    }

    /// Calls `add` with any joins that `task` needs and then with `task`, each with its producers.
    pub fn submit(
        &mut self,
        task: TaskId,
        request: &Request<'_>,
        is_manual: bool,
        mut add: impl FnMut(TaskId, &[TaskId]),
    ) -> Result {
        self.producers.clear();
        self.producers.extend(request.after());
        let element = request.predicate().map(|(it, _)| (Access::Predicate, it));
        for (access, view) in request.tensors().chain(element) {
            if access == Access::Output {
                continue;
            }
            let rule = Rule::new(access, is_manual, self.is_loose);
            let found = self.users.track(rule, view, |_| false)?;
            self.producers.extend(found.iter().map(|it| it.task));
            if self.is_loose || view.manual_dep != 0 || access == Access::NoDep {
                (self.untracked).note(view, role(!access.only_reads()), |_| false)?;
            }
        }
        self.users.joins().for_each(|it| add(it.task, it.members));
        self.users.commit(task);
        self.untracked.commit(task);
        // An allocation finishes as it is submitted.
        let waits = request.form() != TaskForm::ALLOCATION;
        add(task, if waits { &self.producers } else { &[] });
        Ok(())
    }

    /// The tasks that have finished once the orchestration may read or write `element`.
    pub fn awaited(&mut self, element: &TensorDescriptor, is_write: bool) -> &[TaskId] {
        self.producers.clear();
        if let Some(region) = Region::of(element) {
            let creator = TaskId::from_bits(element.creator);
            (self.producers).extend(Some(creator).filter(|&it| it != TaskId::NONE));
            for (map, creator) in [
                (&mut self.users, creator),
                (&mut self.untracked, TaskId::NONE),
            ] {
                let users = map.users(creator, &region, role(is_write), |_| false);
                self.producers.extend(users.iter().map(|it| it.task));
            }
        }
        &self.producers
    }
}

fn role(is_write: bool) -> Role {
    if is_write { Role::Writer } else { Role::Reader }
}
