//! One view's search of a tree for the uses that it must wait for.

use alloc::vec::Vec;

use simpler_abi::TaskId;

use super::tree::{END, Forest, SubtreeJoin, Use};
use super::{COUNTED, Cause, Found, Joins, Role, Statistics, TensorMap, ViewIndex};
use crate::Region;

/// The fewest edges that are worth a join.
const JOINED: usize = 8;

pub(super) struct Search<'a, F> {
    forest: &'a mut Forest,
    found: &'a mut Vec<Found>,
    joins: &'a mut Joins,
    statistics: &'a mut Statistics,
    is_finished: &'a F,
    region: &'a Region,
    role: Role,
    clock: u64,
    /// Whether a task will wait for what is found. Only then may it drop uses or make joins.
    is_for_task: bool,
    /// Uses up to this time are hidden by a write that has been found.
    floor: u64,
}

impl<'a, F: Fn(TaskId) -> bool> Search<'a, F> {
    #[inline]
    pub(super) fn new(
        map: &'a mut TensorMap,
        region: &'a Region,
        role: Role,
        is_finished: &'a F,
    ) -> Self {
        Self {
            forest: &mut map.forest,
            found: &mut map.found,
            joins: &mut map.joins,
            statistics: &mut map.statistics,
            is_finished,
            region,
            role,
            clock: map.clock,
            is_for_task: false,
            floor: 0,
        }
    }

    /// Searches the tree of `creator`.
    #[inline]
    pub(super) fn run(mut self, creator: TaskId, is_for_task: bool) {
        self.is_for_task = is_for_task;
        let walked = self.statistics.walked;
        self.visit(self.forest.root(creator), 0);
        let floor = self.floor;
        self.found.retain(|it| it.time > floor);
        self.statistics.lookups += COUNTED;
        self.statistics.longest = (self.statistics.longest).max(self.statistics.walked - walked);
    }

    /// Searches a subtree, whose uses up to the time `joined` a join has accounted for. Like the
    /// functions below, it returns the time of the newest use that it left out, or 0.
    #[inline]
    fn visit(&mut self, index: u32, joined: u64) -> u64 {
        let Some(node) = self.forest.nodes.get(index as usize) else {
            return 0;
        };
        self.statistics.walked += COUNTED;
        let newest = node.newest[self.role as usize];
        if newest <= self.floor.max(joined) || !node.bounds.may_meet(self.region) {
            newest
        } else if self.joins.credit == 0 && self.is_for_task && self.joins.free.end != 0 {
            self.enter_joining(index, joined)
        } else {
            self.enter(index, joined)
        }
    }

    /// Takes the node and its two subtrees, from the newest to the oldest.
    fn enter(&mut self, index: u32, joined: u64) -> u64 {
        let nodes = &self.forest.nodes;
        let node = &nodes[index as usize];
        let own = node.own_newest(self.role);
        let newest =
            |child| (nodes.get(child as usize)).map_or(0, |it| it.newest[self.role as usize]);
        let [left, right] = node.children.map(|child| (newest(child), child));
        let [first, second] = [left.max(right), left.min(right)];
        let mut missed = 0;
        if own >= first.0 {
            missed = self.meet(index, joined);
        }
        missed = missed.max(self.visit(first.1, joined));
        if own < first.0 && own >= second.0 {
            missed = missed.max(self.meet(index, joined));
        }
        missed = missed.max(self.visit(second.1, joined));
        if own < second.0 {
            missed = missed.max(self.meet(index, joined));
        }
        self.forest.update_newest(index);
        missed
    }

    /// The same, but takes the subtree's join in place of its older uses, and makes a new one if
    /// that leaves many.
    #[cold]
    fn enter_joining(&mut self, index: u32, joined: u64) -> u64 {
        let node = &self.forest.nodes[index as usize];
        if !node.bounds.all_meet(self.region) {
            return self.enter(index, joined);
        }
        let slot = node.joins[self.role as usize];
        let (first, floor) = (self.found.len(), self.floor.max(joined));
        let old = self.forest.joins.get(slot as usize).copied();
        let missed = match old.filter(|old| old.after <= floor && floor < old.until) {
            Some(old) => {
                self.push_join(old.task, old.until, old.has_writer);
                match self.enter(index, old.until) {
                    missed if missed <= old.until => old.after,
                    missed => missed,
                }
            }
            None => self.enter(index, joined),
        };
        let is_whole = missed <= self.floor.max(joined);
        if is_whole && self.found.len() - first >= JOINED && self.joins.are_wanted() {
            let has_writer = self.found[first..].iter().any(|it| {
                matches!(
                    it.cause,
                    Cause::Writer(_) | Cause::Join { has_writer: true }
                )
            });
            let join = SubtreeJoin {
                task: self.joins.make(self.found.drain(first..).map(|it| it.task)),
                after: missed,
                until: self.clock,
                has_writer,
            };
            self.push_join(join.task, join.until, has_writer);
            self.keep_join(index, join);
        }
        missed
    }

    fn push_join(&mut self, task: TaskId, time: u64, has_writer: bool) {
        let cause = Cause::Join { has_writer };
        self.found.push(Found { task, cause, time });
    }

    fn keep_join(&mut self, index: u32, join: SubtreeJoin) {
        let slot = &mut self.forest.nodes[index as usize].joins[self.role as usize];
        if *slot == END {
            *slot = self.forest.joins.len() as u32;
            self.forest.joins.push(join);
        } else {
            self.forest.joins[*slot as usize] = join;
        }
    }

    /// Takes the uses of one view.
    #[inline]
    fn meet(&mut self, index: u32, joined: u64) -> u64 {
        let node = &self.forest.nodes[index as usize];
        let newest = node.own_newest(self.role);
        if newest <= self.floor.max(joined) {
            return newest;
        }
        self.statistics.overlap_checks += COUNTED;
        if !self.region.may_overlap(&node.region) {
            return newest;
        }
        self.statistics.overlaps += COUNTED;
        if node.hides_before > self.floor && node.region.covers(self.region) {
            self.floor = node.hides_before - 1;
        }
        let floor = self.floor.max(joined);
        if self.role == Role::Reader {
            return self.take(index, Role::Writer, floor);
        } else if !self.is_for_task || !self.region.covers(&node.region) {
            let missed = self.take(index, Role::Writer, floor);
            return missed.max(self.take(index, Role::Reader, floor));
        }
        // The task waits for these uses and writes all of their bytes, so it can stand in for them.
        for role in [Role::Writer, Role::Reader] {
            self.forest.retain_uses(index, role, 0, |entry| {
                self.statistics.walked += COUNTED;
                if entry.time > floor && (entry.is_join || !(self.is_finished)(entry.task)) {
                    self.found.push(found(entry, index, role));
                }
                false
            });
        }
        self.forest.nodes[index as usize].hides_before = 0;
        0
    }

    /// Takes a view's uses in one role.
    #[inline]
    fn take(&mut self, index: u32, role: Role, floor: u64) -> u64 {
        let first = self.found.len();
        let missed = self.forest.retain_uses(index, role, floor, |entry| {
            self.statistics.walked += COUNTED;
            let is_needed = entry.is_join || !(self.is_finished)(entry.task);
            if is_needed {
                self.found.push(found(entry, index, role));
            }
            is_needed
        });
        if self.found.len() - first >= JOINED && self.is_for_task && self.joins.are_wanted() {
            self.join_uses(index, role, floor, first);
        }
        missed
    }

    /// Puts one join in the place of the uses above `floor`, which have been found from `first` on.
    #[cold]
    fn join_uses(&mut self, index: u32, role: Role, floor: u64, first: usize) {
        let time = self.found[first].time;
        let task = self.joins.make(self.found.drain(first..).map(|it| it.task));
        self.push_join(task, time, role == Role::Writer);
        self.forest.retain_uses(index, role, floor, |_| false);
        let entry = self.forest.new_use(Use {
            task,
            time,
            next: self.forest.nodes[index as usize].lists[role as usize],
            is_join: true,
        });
        let node = &mut self.forest.nodes[index as usize];
        node.lists[role as usize] = entry;
        node.latest[role as usize] = time;
    }
}

#[inline]
fn found(entry: &Use, index: u32, role: Role) -> Found {
    let cause = match role {
        _ if entry.is_join => Cause::Join {
            has_writer: role == Role::Writer,
        },
        Role::Reader => Cause::Reader(ViewIndex(index)),
        Role::Writer => Cause::Writer(ViewIndex(index)),
    };
    Found {
        task: entry.task,
        cause,
        time: entry.time,
    }
}
