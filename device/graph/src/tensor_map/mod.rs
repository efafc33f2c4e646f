//! The TensorMap: which tasks have used which bytes, and so which a new task must wait for.
//!
//! Each distinct view is a node of a [`tree`], and lists its writers and its readers. A task's
//! arguments are first [tracked](TensorMap::track), which finds what they wait for, and then
//! [committed](TensorMap::commit). These keep a look-up short:
//!
//! - A view that overlaps few others lists them as its [`neighbours`].
//! - A write that waited for all earlier uses of its bytes hides them. A [`search`] goes from new to
//!   old, and stops at the first such write that holds all of its view.
//! - Finished tasks are unlinked when they are met, and swept when a table is full.
//! - Where none finish, many tasks that wait for the same many others share a [`Join`].

mod bounds;
mod neighbours;
mod search;
#[cfg(test)]
mod tests;
mod tree;
mod uses;

use alloc::vec::Vec;
use core::ops::Range;

use arrayvec::ArrayVec;
use simpler_abi::{Access, MAX_TASK_TENSORS, RINGS, TaskId, TensorDescriptor};

use crate::{Region, Result};
use search::Search;
use tree::Forest;

/// A task's tensors, and its predicate's element.
const MAX_VIEWS: usize = MAX_TASK_TENSORS + 1;
/// A graph gets no joins until it has so many edges beyond [`EDGES_PER_VIEW`] for each argument.
const SPARE_EDGES: u64 = 2048;
const EDGES_PER_VIEW: u64 = 4;
const COUNTED: u64 = (simpler_abi::features::TENSORMAP_PROFILING || cfg!(test)) as u64;

/// Whether a use of a view changes it. It indexes a node's two lists, and its two summaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
}

/// What one argument waits for, and what it leaves for later tasks to find.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Whether it waits for the task that allocated the tensor.
    awaits_creator: bool,
    /// A reader waits for earlier writers, and a writer for earlier readers too.
    waits_as: Option<Role>,
    recorded_as: Option<Role>,
}

impl Rule {
    /// The rule for `access`, in a manual scope or not.
    ///
    /// The *loose* order is that of `hw-native-sys/simpler`: nothing waits for a reader or for a task
    /// of a manual scope, and `output_existing` and predicates wait for no writer.
    #[inline]
    pub fn new(access: Access, is_manual: bool, is_loose: bool) -> Self {
        let role = match access {
            Access::Input | Access::Predicate => Some(Role::Reader),
            Access::InOut | Access::OutputExisting => Some(Role::Writer),
            Access::Output | Access::NoDep => None,
        };
        if !is_loose {
            return Self {
                awaits_creator: !is_manual && access != Access::Output,
                waits_as: role.filter(|_| !is_manual),
                recorded_as: role,
            };
        }
        let reads = matches!(access, Access::Input | Access::InOut);
        Self {
            awaits_creator: !is_manual && !matches!(access, Access::Output | Access::Predicate),
            waits_as: role.filter(|_| reads && !is_manual),
            recorded_as: role.filter(|&role| role == Role::Writer && !is_manual),
        }
    }
}

/// An earlier task that an argument must wait for.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// The task.
    pub task: TaskId,
    /// Why.
    pub cause: Cause,
    /// When it was committed.
    time: u64,
}

/// Why a task must wait for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The other allocated the tensor.
    Creator,
    /// The other wrote this view.
    Writer(ViewIndex),
    /// The other read this view.
    Reader(ViewIndex),
    /// The other is a [`Join`].
    Join {
        /// Whether any task that it stands for is a writer.
        has_writer: bool,
    },
}

/// Names a view to [`TensorMap::region`], until the task is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewIndex(u32);

/// A task that does nothing but wait for its members, so that one edge can stand for many. It orders
/// no two tasks that those edges would not, if all views are stretches or tiles of one matrix.
#[derive(Clone, Copy, Debug)]
pub struct Join<'a> {
    /// Its id.
    pub task: TaskId,
    /// The tasks and earlier joins that it waits for.
    pub members: &'a [TaskId],
}

/// The joins that a map may make, and those of the task being tracked.
#[derive(Debug, Default)]
struct Joins {
    ring: usize,
    /// The positions in `ring` that are left.
    free: Range<u32>,
    /// The edges that may yet be found before joins begin. Once 0, it stays so.
    credit: u64,
    made: Vec<(TaskId, Range<usize>)>,
    members: Vec<TaskId>,
}

/// For each ring, the position below which tasks have finished.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retired(pub(crate) [u32; RINGS]);

impl Retired {
    /// Whether `task` is known to have finished.
    #[inline]
    pub fn includes(&self, task: TaskId) -> bool {
        task.local() < self.0[task.ring() % RINGS]
    }
}

/// A view of the task being tracked.
#[derive(Debug)]
struct Pending {
    node: u32,
    role: Role,
    has_waited: bool,
}

/// The readers and writers of every buffer in use.
#[derive(Debug, Default)]
pub struct TensorMap {
    forest: Forest,
    /// How many tasks have been committed.
    clock: u64,
    pending: ArrayVec<Pending, MAX_VIEWS>,
    found: Vec<Found>,
    joins: Joins,
    pub(crate) statistics: Statistics,
}

/// What the map has done; all zeros without the `tensormap-profiling` feature.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Statistics {
    pub(crate) lookups: u64,
    pub(crate) inserts: u64,
    /// Nodes and uses met, in all and in the longest lookup.
    pub(crate) walked: u64,
    pub(crate) longest: u64,
    pub(crate) overlap_checks: u64,
    pub(crate) overlaps: u64,
}

impl TensorMap {
    /// A map for a graph in which no task finishes. It may make `count` joins, with ids in `ring`.
    pub fn with_joins(ring: usize, count: u32) -> Self {
        Self {
            joins: Joins {
                ring,
                free: 0..count,
                credit: SPARE_EDGES,
                ..Joins::default()
            },
            ..Self::default()
        }
    }

    /// How many views it holds. Those that no task uses any more count until they are swept.
    pub(crate) fn len(&self) -> usize {
        self.forest.len()
    }

    /// The bytes of a view that a [`Cause`] names.
    pub fn region(&self, view: ViewIndex) -> &Region {
        &self.forest.nodes[view.0 as usize].region
    }

    /// Takes one argument of the next task, and returns the tasks that it must wait for.
    #[inline]
    pub fn track(
        &mut self,
        rule: Rule,
        tensor: &TensorDescriptor,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> Result<&[Found]> {
        self.found.clear();
        let creator = TaskId::from_bits(tensor.creator);
        if rule.awaits_creator && creator != TaskId::NONE {
            self.found.push(Found {
                task: creator,
                cause: Cause::Creator,
                time: u64::MAX,
            });
        }
        if tensor.manual_dep | tensor.is_constant == 0
            && (rule.waits_as.is_some() || rule.recorded_as.is_some())
            && tensor.extent != 0
        {
            let node = self.intern(creator, tensor, &is_finished)?;
            if let Some(role) = rule.waits_as {
                self.search(creator, node, role, is_finished);
                self.joins.spend(self.found.len());
            }
            if let Some(role) = rule.recorded_as {
                self.statistics.inserts += COUNTED;
                self.pending.push(Pending {
                    node,
                    role,
                    has_waited: rule.waits_as.is_some(),
                });
            }
        }
        Ok(&self.found)
    }

    #[inline]
    fn search(
        &mut self,
        creator: TaskId,
        node: u32,
        role: Role,
        is_finished: impl Fn(TaskId) -> bool,
    ) {
        let walked = self.statistics.walked;
        if (self.forest).search_newest(node, role, &mut self.found, &is_finished) {
            let met = COUNTED * self.forest.nodes[node as usize].neighbours.as_slice().len() as u64;
            self.statistics.walked += met;
            self.statistics.overlap_checks += met;
            self.statistics.overlaps += met;
        } else {
            Search::new(self, role, &is_finished).for_task(creator, node);
        }
        if COUNTED != 0 {
            self.statistics.lookups += 1;
            self.statistics.longest =
                (self.statistics.longest).max(self.statistics.walked - walked);
        }
    }

    /// Takes a use of `view` by the next task, which waits for nothing on that account. It is filed
    /// as if no task had made the tensor.
    pub(crate) fn note(
        &mut self,
        view: &TensorDescriptor,
        role: Role,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> Result {
        if view.extent != 0 {
            let node = self.intern(TaskId::NONE, view, is_finished)?;
            self.pending.push(Pending {
                node,
                role,
                has_waited: false,
            });
        }
        Ok(())
    }

    #[inline]
    fn intern(
        &mut self,
        creator: TaskId,
        view: &TensorDescriptor,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> Result<u32> {
        // A sweep would take the nodes of earlier arguments, which have no use yet.
        if self.pending.is_empty() {
            self.forest.make_room(MAX_VIEWS, is_finished)?;
        }
        Ok(self.forest.intern(creator, view))
    }

    /// The unfinished tasks that `role` must wait for in `region`, for a caller that is no task.
    pub(crate) fn users(
        &mut self,
        creator: TaskId,
        region: &Region,
        role: Role,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> &[Found] {
        self.found.clear();
        Search::new(self, role, &is_finished).in_tree(creator, region);
        &self.found
    }

    /// The joins that tracking the next task has made, each after its members.
    #[inline]
    pub fn joins(&self) -> impl ExactSizeIterator<Item = Join<'_>> {
        self.joins.made.iter().map(|(task, members)| Join {
            task: *task,
            members: &self.joins.members[members.clone()],
        })
    }

    /// Records the arguments that have been tracked as those of `task`.
    #[inline]
    pub fn commit(&mut self, task: TaskId) {
        self.clock += 1;
        for view in &self.pending {
            self.forest.record(view, task, self.clock);
        }
        self.pending.clear();
        self.joins.made.clear();
        self.joins.members.clear();
    }
}

impl Joins {
    #[inline]
    fn spend(&mut self, edges: usize) {
        if self.credit != 0 {
            self.credit = (self.credit + EDGES_PER_VIEW).saturating_sub(edges as u64);
        }
    }

    #[inline]
    fn are_wanted(&self) -> bool {
        self.credit == 0 && !self.free.is_empty()
    }

    /// Makes a join of `members`. It must be [wanted](Self::are_wanted).
    fn make(&mut self, members: impl Iterator<Item = TaskId>) -> TaskId {
        let task = TaskId::new(self.ring, self.free.start);
        self.free.start += 1;
        let first = self.members.len();
        self.members.extend(members);
        self.made.push((task, first..self.members.len()));
        task
    }
}
