//! The map's storage: a tree of views for each task's outputs, and one for all other memory.
//!
//! A tree is a treap by address. Each node sums up its subtree, so that a search enters only those
//! that hold something near its view and newer than what it has found. A hash table finds a view that
//! is there already. All nodes lie in one table. Only [`Forest::make_room`] allocates.

use alloc::vec::Vec;

use simpler_abi::{Fault, Status, TaskId, TensorDescriptor};

use super::bounds::Bounds;
use super::neighbours::{Neighbour, Neighbours};
use super::uses::{List, Table};
use super::{Pending, Role};
use crate::{Region, Result};

/// The index of nothing.
pub(super) const END: u32 = u32::MAX;
const FIRST_CAPACITY: usize = 128;
/// Room for uses, at the least. A sweep visits every node, so many uses must come before the next.
const USES_PER_NODE: usize = 8;

/// A join that stands for the uses in a subtree with times in `after + 1..=until`.
#[derive(Clone, Copy, Debug)]
pub(super) struct SubtreeJoin {
    pub(super) task: TaskId,
    pub(super) after: u64,
    pub(super) until: u64,
    pub(super) has_writer: bool,
}

/// What a look-up of a known view touches comes first.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Node {
    /// The view's uses in each role.
    pub(super) lists: [List; 2],
    /// The time of the newest write that waited for all earlier uses of these bytes, or 0.
    pub(super) hides_before: u64,
    creator: TaskId,
    next_in_bucket: u32,
    /// Whether it has a use that `newest` does not show yet, here and above.
    is_stale: bool,
    pub(super) are_all_crowded: bool,
    pub(super) neighbours: Neighbours,
    pub(super) region: Region,
    /// For a task in each role, no use in the subtree that it could wait for is newer than this.
    pub(super) newest: [u64; 2],
    pub(super) children: [u32; 2],
    parent: u32,
    priority: u32,
    pub(super) bounds: Bounds,
    /// For a task in each role, an index into [`Forest::joins`].
    pub(super) joins: [u32; 2],
}

impl Node {
    fn is_unused(&self) -> bool {
        self.own_newest(Role::Writer) == 0
    }

    /// The time of the view's own newest use that a task in `role` could wait for.
    #[inline]
    pub(super) fn own_newest(&self, role: Role) -> u64 {
        let [read, written] = self.lists.each_ref().map(|it| it.newest.time);
        match role {
            Role::Reader => written,
            Role::Writer => written.max(read),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Root {
    creator: TaskId,
    node: u32,
}

/// The free nodes, linked through their `parent`.
#[derive(Debug, Default)]
struct FreeList {
    first: u32,
    count: usize,
}

#[derive(Debug, Default)]
pub(super) struct Forest {
    pub(super) nodes: Vec<Node>,
    pub(super) uses: Table,
    pub(super) joins: Vec<SubtreeJoin>,
    /// Open addressing, with two places for each node that fits.
    roots: Vec<Root>,
    /// The first node of each hash of a view, with as many places.
    buckets: Vec<u32>,
    /// The nodes that are stale.
    stale: Vec<u32>,
    free_nodes: FreeList,
    /// How many nodes have been made, from which priorities are drawn.
    made: u64,
    /// Nodes met in search of neighbours, if they are counted.
    pub(super) introductions: u64,
}

#[inline]
fn mix(value: u64) -> u64 {
    let product = u128::from(value) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

impl Forest {
    pub(super) fn len(&self) -> usize {
        self.nodes.len() - self.free_nodes.count
    }

    /// Where the root of `creator` is or would be. The table must not be empty.
    #[inline]
    fn place_of(&self, creator: TaskId) -> usize {
        let mask = self.roots.len() - 1;
        let mut place = mix(creator.to_bits()) as usize & mask;
        while self.roots[place].node != END && self.roots[place].creator != creator {
            place = (place + 1) & mask;
        }
        place
    }

    #[inline]
    pub(super) fn root(&self, creator: TaskId) -> u32 {
        match self.roots.is_empty() {
            true => END,
            false => self.roots[self.place_of(creator)].node,
        }
    }

    #[inline]
    fn bucket(&self, creator: TaskId, start: u64, end: u64) -> usize {
        let key = start ^ end.rotate_left(32) ^ creator.to_bits().rotate_left(17);
        mix(key) as usize & (self.buckets.len() - 1)
    }

    /// The node of a view that is not empty, which is made if there is none.
    #[inline]
    pub(super) fn intern(&mut self, creator: TaskId, view: &TensorDescriptor) -> u32 {
        let bytes = Region::hull(view);
        let bucket = self.bucket(creator, bytes.start, bytes.end);
        let mut index = self.buckets[bucket];
        while let Some(node) = self.nodes.get(index as usize) {
            if node.creator == creator && node.region.is_of(view) {
                return index;
            }
            index = node.next_in_bucket;
        }
        self.insert(creator, view, bucket)
    }

    #[inline(never)]
    fn insert(&mut self, creator: TaskId, view: &TensorDescriptor, bucket: usize) -> u32 {
        let region = &Region::new(view);
        let new = self.new_node(creator, region, bucket);
        let place = self.place_of(creator);
        let mut index = self.roots[place].node;
        self.introduce(index, new, region);
        self.update_crowded(new);
        let mut side = 0;
        let mut parent = END;
        while let Some(node) = self.nodes.get(index as usize) {
            parent = index;
            side = usize::from((region.start, region.end) > (node.region.start, node.region.end));
            index = node.children[side];
        }
        if parent != END {
            self.adopt(parent, side, new);
        }
        if self.settle(new) {
            self.roots[place] = Root { creator, node: new };
        }
        new
    }

    fn new_node(&mut self, creator: TaskId, region: &Region, bucket: usize) -> u32 {
        self.made += 1;
        let index = match self.free_nodes.count {
            0 => self.nodes.len() as u32,
            _ => self.free_nodes.first,
        };
        let node = Node {
            lists: [List::EMPTY; 2],
            hides_before: 0,
            creator,
            next_in_bucket: core::mem::replace(&mut self.buckets[bucket], index),
            is_stale: false,
            are_all_crowded: false,
            neighbours: Neighbours::only(index),
            region: *region,
            newest: [0; 2],
            children: [END; 2],
            parent: END,
            priority: mix(mix(self.made)) as u32,
            bounds: Bounds::of(region),
            joins: [END; 2],
        };
        match self.nodes.get_mut(index as usize) {
            Some(free) => {
                self.free_nodes.first = free.parent;
                self.free_nodes.count -= 1;
                *free = node;
            }
            None => self.nodes.push(node),
        }
        index
    }

    /// Lifts a new leaf to its place, and widens the bounds above it. Returns whether it is the root.
    fn settle(&mut self, index: u32) -> bool {
        let own = self.nodes[index as usize].bounds;
        let is_crowded = self.nodes[index as usize].are_all_crowded;
        let mut above = self.nodes[index as usize].parent;
        while let Some(parent) = self.nodes.get(above as usize)
            && parent.priority < self.nodes[index as usize].priority
        {
            above = parent.parent;
            self.rotate_up(index);
        }
        let is_root = above == END;
        while let Some(node) = self.nodes.get_mut(above as usize) {
            node.bounds.widen(&own);
            node.are_all_crowded &= is_crowded;
            above = node.parent;
        }
        is_root
    }

    fn rotate_up(&mut self, index: u32) {
        let parent = self.nodes[index as usize].parent;
        let above = self.nodes[parent as usize].parent;
        let side = usize::from(self.nodes[parent as usize].children[1] == index);
        self.adopt(parent, side, self.nodes[index as usize].children[1 - side]);
        self.adopt(index, 1 - side, parent);
        self.nodes[index as usize].parent = above;
        if let Some(above) = self.nodes.get_mut(above as usize) {
            above.children[usize::from(above.children[1] == parent)] = index;
        }
        // The subtree has the same uses under its new root.
        self.nodes[index as usize].joins =
            core::mem::replace(&mut self.nodes[parent as usize].joins, [END; 2]);
        self.summarise(parent);
        self.summarise(index);
    }

    fn adopt(&mut self, parent: u32, side: usize, child: u32) {
        self.nodes[parent as usize].children[side] = child;
        if let Some(child) = self.nodes.get_mut(child as usize) {
            child.parent = parent;
        }
    }

    fn summarise(&mut self, index: u32) {
        let node = &self.nodes[index as usize];
        let mut bounds = Bounds::of(&node.region);
        for child in node.children {
            if let Some(child) = self.nodes.get(child as usize) {
                bounds.widen(&child.bounds);
            }
        }
        self.nodes[index as usize].bounds = bounds;
        self.update_crowded(index);
        self.update_newest(index);
    }

    #[inline]
    pub(super) fn update_newest(&mut self, index: u32) {
        let node = &self.nodes[index as usize];
        let [left, right] = (node.children).map(|child| {
            self.nodes
                .get(child as usize)
                .map_or([0; 2], |it| it.newest)
        });
        self.nodes[index as usize].newest = [Role::Reader, Role::Writer].map(|role| {
            (node.own_newest(role))
                .max(left[role as usize])
                .max(right[role as usize])
        });
    }

    /// Adds the newest use of all.
    #[inline]
    pub(super) fn record(&mut self, view: &Pending, task: TaskId, time: u64) {
        let node = &mut self.nodes[view.node as usize];
        let list = &mut node.lists[view.role as usize];
        if list.newest.time != time {
            self.uses.push(list, task, time, false);
        }
        if view.role == Role::Writer && view.has_waited {
            node.hides_before = time;
        }
        if !core::mem::replace(&mut node.is_stale, true) {
            self.stale.push(view.node);
        }
    }

    /// Brings every node's `newest` up to date, which only a search of the tree needs.
    pub(super) fn refresh(&mut self) {
        while let Some(mut index) = self.stale.pop() {
            let node = &mut self.nodes[index as usize];
            node.is_stale = false;
            let own = [Role::Reader, Role::Writer].map(|role| node.own_newest(role));
            while let Some(node) = self.nodes.get_mut(index as usize) {
                node.newest = [0, 1].map(|role| node.newest[role].max(own[role]));
                index = node.parent;
            }
        }
    }

    /// Sees that `count` more nodes and uses fit.
    #[inline]
    pub(super) fn make_room(
        &mut self,
        count: usize,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> Result {
        if self.len() + count > self.roots.len() / 2
            || self.uses.len + count > self.uses.entries.capacity()
        {
            return self.sweep(&is_finished);
        }
        Ok(())
    }

    /// Drops finished uses and unused views, and leaves both tables at most half full.
    #[cold]
    fn sweep(&mut self, is_finished: &dyn Fn(TaskId) -> bool) -> Result {
        let mut old = core::mem::take(&mut self.roots);
        let capacity = (old.len() / 2).max(FIRST_CAPACITY);
        old.retain_mut(|root| {
            root.node = self.prune(root.node, is_finished);
            root.node != END
        });
        self.stale.clear();
        self.buckets.clear();
        let views = self.len();
        let nodes = (2 * views).next_power_of_two().max(capacity);
        let uses = (2 * self.uses.len)
            .next_power_of_two()
            .max(USES_PER_NODE * nodes);
        let missing_uses = uses.saturating_sub(self.uses.entries.len());
        if uses > Neighbour::LIMIT as usize
            || (self.nodes.try_reserve_exact(nodes - self.nodes.len())).is_err()
            || self.uses.entries.try_reserve_exact(missing_uses).is_err()
            || self.roots.try_reserve_exact(2 * nodes).is_err()
            || self.buckets.try_reserve_exact(2 * nodes).is_err()
            || self.stale.try_reserve_exact(nodes).is_err()
        {
            *self = Self::default();
            let message = format_args!("no memory to track the users of more than {views} views");
            return Err(Fault::new(Status::TensormapOverflow).saying(message).into());
        }
        let vacant = Root {
            creator: TaskId::NONE,
            node: END,
        };
        self.roots.resize(2 * nodes, vacant);
        for root in old {
            self.nodes[root.node as usize].parent = END;
            let place = self.place_of(root.creator);
            self.roots[place] = root;
        }
        self.buckets.resize(2 * nodes, END);
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            if !node.is_unused() {
                let bucket = self.bucket(node.creator, node.region.start, node.region.end);
                let mut neighbours = node.neighbours;
                neighbours.retain(|it| !self.nodes[it as usize].is_unused());
                let node = &mut self.nodes[index];
                node.neighbours = neighbours;
                node.next_in_bucket = core::mem::replace(&mut self.buckets[bucket], index as u32);
            }
        }
        Ok(())
    }

    /// Returns the root of what is left of a subtree.
    fn prune(&mut self, index: u32, is_finished: &dyn Fn(TaskId) -> bool) -> u32 {
        let Some(node) = self.nodes.get(index as usize) else {
            return END;
        };
        let freed = self.free_nodes.count;
        let [left, right] = node.children.map(|child| self.prune(child, is_finished));
        let node = &mut self.nodes[index as usize];
        for list in &mut node.lists {
            self.uses
                .retain(list, 0, |it| it.is_join || !is_finished(it.task));
        }
        node.is_stale = false;
        if node.is_unused() {
            node.parent = core::mem::replace(&mut self.free_nodes.first, index);
            self.free_nodes.count += 1;
            return self.merge(left, right);
        } else if freed != self.free_nodes.count {
            // They wait for views that the bounds will no longer hold.
            node.joins = [END; 2];
        }
        self.adopt(index, 0, left);
        self.adopt(index, 1, right);
        self.summarise(index);
        index
    }

    /// Makes one tree of two, of which `left` comes wholly before `right`.
    fn merge(&mut self, left: u32, right: u32) -> u32 {
        if left == END || right == END {
            return left.min(right);
        }
        let [a, b] = [left, right].map(|it| &self.nodes[it as usize]);
        let (top, side, rest) = match a.priority > b.priority {
            true => (left, 1, self.merge(a.children[1], right)),
            false => (right, 0, self.merge(left, b.children[0])),
        };
        self.adopt(top, side, rest);
        self.nodes[top as usize].joins = [END; 2];
        self.summarise(top);
        top
    }
}
