//! One view's search of a tree for the uses that it must wait for.

use alloc::vec::Vec;

use simpler_abi::TaskId;

use super::tree::{END, Forest, SubtreeJoin};
use super::uses::Use;
use super::{COUNTED, Cause, Found, Joins, Role, Statistics, TensorMap};
use crate::Region;

/// The fewest edges that are worth a join.
const JOINED: usize = 8;

pub(super) struct Search<'a, F> {
    forest: &'a mut Forest,
    found: &'a mut Vec<Found>,
    joins: &'a mut Joins,
    statistics: &'a mut Statistics,
    is_finished: &'a F,
    role: Role,
    clock: u64,
    /// Whether a task will wait for what is found. Only then may it drop uses or make joins.
    is_for_task: bool,
    /// Uses up to this time are hidden by a write that has been found.
    floor: u64,
}

impl<'a, F: Fn(TaskId) -> bool> Search<'a, F> {
    #[inline]
    pub(super) fn new(map: &'a mut TensorMap, role: Role, is_finished: &'a F) -> Self {
        Self {
            forest: &mut map.forest,
            found: &mut map.found,
            joins: &mut map.joins,
            statistics: &mut map.statistics,
            is_finished,
            role,
            clock: map.clock,
            is_for_task: false,
            floor: 0,
        }
    }

    /// Searches for a task that uses the view of `node`.
    #[inline(never)]
    pub(super) fn for_task(mut self, creator: TaskId, node: u32) {
        self.is_for_task = true;
        let node = &self.forest.nodes[node as usize];
        let neighbours = node.neighbours;
        if neighbours.is_crowded() {
            let region = node.region;
            return self.in_tree(creator, &region);
        }
        let floor = self.forest.floor_among(&neighbours);
        for neighbour in neighbours.as_slice() {
            self.take_view(neighbour.index(), floor, neighbour.is_covered());
        }
    }

    /// Searches the tree of `creator`.
    pub(super) fn in_tree(&mut self, creator: TaskId, region: &Region) {
        self.forest.refresh();
        self.visit(self.forest.root(creator), region, 0);
        let floor = self.floor;
        self.found.retain(|it| it.time > floor);
    }

    /// Searches a subtree, whose uses up to the time `joined` a join has accounted for. Like the
    /// functions below, it returns the time of the newest use that it left out, or 0.
    #[inline]
    fn visit(&mut self, index: u32, region: &Region, joined: u64) -> u64 {
        let Some(node) = self.forest.nodes.get(index as usize) else {
            return 0;
        };
        self.statistics.walked += COUNTED;
        let newest = node.newest[self.role as usize];
        if newest <= self.floor.max(joined) || !node.bounds.may_meet(region) {
            newest
        } else if self.joins.credit == 0 && self.is_for_task && self.joins.free.end != 0 {
            self.enter_joining(index, region, joined)
        } else {
            self.enter(index, region, joined)
        }
    }

    /// Takes the node and its two subtrees, from the newest to the oldest.
    fn enter(&mut self, index: u32, region: &Region, joined: u64) -> u64 {
        let nodes = &self.forest.nodes;
        let node = &nodes[index as usize];
        let own = node.own_newest(self.role);
        let newest =
            |child| (nodes.get(child as usize)).map_or(0, |it| it.newest[self.role as usize]);
        let [left, right] = node.children.map(|child| (newest(child), child));
        let [first, second] = [left.max(right), left.min(right)];
        let mut missed = 0;
        if own >= first.0 {
            missed = self.meet(index, region, joined);
        }
        missed = missed.max(self.visit(first.1, region, joined));
        if own < first.0 && own >= second.0 {
            missed = missed.max(self.meet(index, region, joined));
        }
        missed = missed.max(self.visit(second.1, region, joined));
        if own < second.0 {
            missed = missed.max(self.meet(index, region, joined));
        }
        self.forest.update_newest(index);
        missed
    }

    /// The same, but takes the subtree's join in place of its older uses, and makes a new one if
    /// that leaves many.
    #[cold]
    fn enter_joining(&mut self, index: u32, region: &Region, joined: u64) -> u64 {
        let node = &self.forest.nodes[index as usize];
        if !node.bounds.all_meet(region) {
            return self.enter(index, region, joined);
        }
        let slot = node.joins[self.role as usize];
        let first = self.found.len();
        let floor = self.floor.max(joined);
        let old = self.forest.joins.get(slot as usize).copied();
        let missed = match old.filter(|old| old.after <= floor && floor < old.until) {
            Some(old) => {
                self.push_join(old.task, old.until, old.has_writer);
                match self.enter(index, region, old.until) {
                    missed if missed <= old.until => old.after,
                    missed => missed,
                }
            }
            None => self.enter(index, region, joined),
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

    /// Takes the uses of one view, if it overlaps ours.
    #[inline]
    fn meet(&mut self, index: u32, region: &Region, joined: u64) -> u64 {
        let node = &self.forest.nodes[index as usize];
        let newest = node.own_newest(self.role);
        if newest <= self.floor.max(joined) {
            return newest;
        }
        if !region.may_overlap(&node.region) {
            self.statistics.overlap_checks += COUNTED;
            return newest;
        }
        if node.hides_before > self.floor && node.region.covers(region) {
            self.floor = node.hides_before - 1;
        }
        let is_covered = self.role == Role::Writer && region.covers(&node.region);
        self.take_view(index, self.floor.max(joined), is_covered)
    }

    /// Takes the uses above `floor` of a view that overlaps ours.
    #[inline]
    fn take_view(&mut self, index: u32, floor: u64, is_covered: bool) -> u64 {
        self.statistics.overlap_checks += COUNTED;
        self.statistics.overlaps += COUNTED;
        let stands_in = is_covered && self.is_for_task && self.role == Role::Writer;
        let missed = self.take(index, Role::Writer, floor, stands_in);
        match self.role {
            Role::Reader => missed,
            Role::Writer => missed.max(self.take(index, Role::Reader, floor, stands_in)),
        }
    }

    /// Takes a view's uses in one role. If the task writes all of their bytes, it `stands_in` for them
    /// from now on.
    fn take(&mut self, index: u32, role: Role, floor: u64, stands_in: bool) -> u64 {
        let Forest { nodes, uses, .. } = &mut *self.forest;
        let node = &mut nodes[index as usize];
        let list = &mut node.lists[role as usize];
        let first = self.found.len();
        let mut take = |entry: &Use| {
            self.statistics.walked += COUNTED;
            let is_needed = entry.is_join || !(self.is_finished)(entry.task);
            if is_needed {
                self.found.push(entry.found(index, role));
            }
            is_needed
        };
        if stands_in {
            node.hides_before = 0;
            return uses.retain(list, 0, |entry| {
                _ = entry.time > floor && take(entry);
                false
            });
        }
        let has_several = list.second_time > floor;
        let missed = uses.retain(list, floor, take);
        if has_several
            && self.found.len() - first >= JOINED
            && self.is_for_task
            && self.joins.are_wanted()
        {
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
        let list = &mut self.forest.nodes[index as usize].lists[role as usize];
        self.forest.uses.retain(list, floor, |_| false);
        self.forest.uses.push(list, task, time, true);
    }
}
