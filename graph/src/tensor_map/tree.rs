//! The map's storage: a tree of views for each task's outputs, and one for all other memory.
//!
//! A tree is a treap by address. Each node sums up its subtree, so that a search enters only those
//! that hold something near its view and newer than what it has found. All nodes lie in one table,
//! and all uses in another. Only [`Forest::make_room`] allocates.

use alloc::vec::Vec;

use simpler_abi::{Fault, Status, TaskId};

use super::bounds::Bounds;
use super::{Pending, Role};
use crate::{Region, Result};

/// The index of nothing.
pub(super) const END: u32 = u32::MAX;
const FIRST_CAPACITY: usize = 128;

/// One task's use of a view.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    pub(super) task: TaskId,
    pub(super) time: u64,
    /// The use before it.
    pub(super) next: u32,
    pub(super) is_join: bool,
}

/// A join that stands for the uses in a subtree with times in `after + 1..=until`.
#[derive(Clone, Copy, Debug)]
pub(super) struct SubtreeJoin {
    pub(super) task: TaskId,
    pub(super) after: u64,
    pub(super) until: u64,
    pub(super) has_writer: bool,
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Node {
    /// For a task in each role, the time of the subtree's newest use that it could wait for, or 0.
    pub(super) newest: [u64; 2],
    pub(super) children: [u32; 2],
    parent: u32,
    priority: u32,
    pub(super) bounds: Bounds,
    /// The view's newest use in each role, and that one's time or 0.
    pub(super) lists: [u32; 2],
    pub(super) latest: [u64; 2],
    /// The time of the newest write that waited for all earlier uses of these bytes, or 0.
    pub(super) hides_before: u64,
    /// For a task in each role, an index into [`Forest::joins`].
    pub(super) joins: [u32; 2],
    pub(super) region: Region,
}

impl Node {
    /// The time of the view's own newest use that a task in `role` could wait for.
    #[inline]
    pub(super) fn own_newest(&self, role: Role) -> u64 {
        let [read, written] = self.latest;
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

/// Indices of a table's free entries, linked through the entries.
#[derive(Debug, Default)]
struct FreeList {
    first: u32,
    count: usize,
}

#[derive(Debug, Default)]
pub(super) struct Forest {
    pub(super) nodes: Vec<Node>,
    pub(super) uses: Vec<Use>,
    pub(super) joins: Vec<SubtreeJoin>,
    /// Open addressing, with two places for each node that fits.
    roots: Vec<Root>,
    free_nodes: FreeList,
    free_uses: FreeList,
    /// How many nodes have been made, from which priorities are drawn.
    made: u64,
}

#[inline]
fn mix(value: u64) -> u64 {
    let fold = |value: u64| {
        let product = u128::from(value) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    fold(fold(value))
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

    /// The node of `region`, which is made if there is none.
    #[inline]
    pub(super) fn intern(&mut self, creator: TaskId, region: &Region) -> u32 {
        let place = self.place_of(creator);
        let mut index = self.roots[place].node;
        let mut parent = END;
        let mut side = 0;
        while let Some(node) = self.nodes.get(index as usize) {
            let order = region.order(&node.region);
            if order.is_eq() {
                return index;
            }
            parent = index;
            side = usize::from(order.is_gt());
            index = node.children[side];
        }
        let index = self.new_node(region, parent);
        if let Some(parent) = self.nodes.get_mut(parent as usize) {
            parent.children[side] = index;
        }
        if self.settle(index) {
            self.roots[place] = Root {
                creator,
                node: index,
            };
        }
        index
    }

    fn new_node(&mut self, region: &Region, parent: u32) -> u32 {
        self.made += 1;
        let node = Node {
            newest: [0; 2],
            children: [END; 2],
            parent,
            priority: mix(self.made) as u32,
            bounds: Bounds::of(region),
            lists: [END; 2],
            latest: [0; 2],
            hides_before: 0,
            joins: [END; 2],
            region: *region,
        };
        if self.free_nodes.count == 0 {
            self.nodes.push(node);
            return self.nodes.len() as u32 - 1;
        }
        let index = self.free_nodes.first;
        self.free_nodes.first = core::mem::replace(&mut self.nodes[index as usize], node).parent;
        self.free_nodes.count -= 1;
        index
    }

    /// Lifts a new leaf to its place, and widens the bounds above it. Returns whether it is the root.
    fn settle(&mut self, index: u32) -> bool {
        let own = self.nodes[index as usize].bounds;
        let mut above = self.nodes[index as usize].parent;
        while let Some(parent) = self.nodes.get(above as usize)
            && parent.priority < self.nodes[index as usize].priority
        {
            above = parent.parent;
            self.rotate_up(index);
        }
        let is_root = above == END;
        while let Some(node) = self.nodes.get_mut(above as usize) {
            node.bounds = node.bounds.and(&own);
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
        let children = node.children.iter();
        let children = children.filter_map(|&child| self.nodes.get(child as usize));
        self.nodes[index as usize].bounds = children
            .fold(Bounds::of(&node.region), |all, child| {
                all.and(&child.bounds)
            });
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
        let role = view.role as usize;
        let node = &self.nodes[view.node as usize];
        if node.latest[role] == time {
            return;
        }
        let first = self.new_use(Use {
            task,
            time,
            next: node.lists[role],
            is_join: false,
        });
        let node = &mut self.nodes[view.node as usize];
        node.lists[role] = first;
        node.latest[role] = time;
        if view.role == Role::Writer && view.has_waited {
            node.hides_before = time;
        }
        let mut index = view.node;
        while let Some(node) = self.nodes.get_mut(index as usize) {
            node.newest[Role::Writer as usize] = time;
            if view.role == Role::Writer {
                node.newest[Role::Reader as usize] = time;
            }
            index = node.parent;
        }
    }

    #[inline]
    pub(super) fn new_use(&mut self, value: Use) -> u32 {
        if self.free_uses.count == 0 {
            self.uses.push(value);
            return self.uses.len() as u32 - 1;
        }
        let index = self.free_uses.first;
        self.free_uses.first = core::mem::replace(&mut self.uses[index as usize], value).next;
        self.free_uses.count -= 1;
        index
    }

    /// Goes through a view's uses in `role` that are newer than `floor`, and drops those that `keep`
    /// refuses. Returns the time of the newest that it did not reach, or 0.
    #[inline]
    pub(super) fn retain_uses(
        &mut self,
        index: u32,
        role: Role,
        floor: u64,
        mut keep: impl FnMut(&Use) -> bool,
    ) -> u64 {
        let node = &mut self.nodes[index as usize];
        let mut previous = END;
        let mut at = node.lists[role as usize];
        let mut unreached = 0;
        while let Some(entry) = self.uses.get_mut(at as usize) {
            if entry.time <= floor {
                unreached = entry.time;
                break;
            }
            let next = entry.next;
            if keep(entry) {
                previous = at;
            } else {
                entry.next = core::mem::replace(&mut self.free_uses.first, at);
                self.free_uses.count += 1;
                match self.uses.get_mut(previous as usize) {
                    Some(previous) => previous.next = next,
                    None => node.lists[role as usize] = next,
                }
            }
            at = next;
        }
        let first = self.uses.get(node.lists[role as usize] as usize);
        node.latest[role as usize] = first.map_or(0, |it| it.time);
        unreached
    }

    /// Sees that `count` more nodes and uses fit.
    #[inline]
    pub(super) fn make_room(
        &mut self,
        count: usize,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> Result {
        let uses = self.uses.len() - self.free_uses.count;
        if self.len() + count > self.roots.len() / 2 || uses + count > self.uses.capacity() {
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
        let views = self.len();
        let nodes = (2 * views).next_power_of_two().max(capacity);
        // A sweep visits every node, so there must be as many uses to come before the next.
        let uses = (2 * (self.uses.len() - self.free_uses.count))
            .next_power_of_two()
            .max(nodes);
        let missing_uses = uses.saturating_sub(self.uses.len());
        if uses > END as usize
            || (self.nodes.try_reserve_exact(nodes - self.nodes.len())).is_err()
            || self.uses.try_reserve_exact(missing_uses).is_err()
            || self.roots.try_reserve_exact(2 * nodes).is_err()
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
        Ok(())
    }

    /// Returns the root of what is left of a subtree.
    fn prune(&mut self, index: u32, is_finished: &dyn Fn(TaskId) -> bool) -> u32 {
        let Some(node) = self.nodes.get(index as usize) else {
            return END;
        };
        let freed = self.free_nodes.count;
        let [left, right] = node.children.map(|child| self.prune(child, is_finished));
        for role in [Role::Reader, Role::Writer] {
            self.retain_uses(index, role, 0, |it| it.is_join || !is_finished(it.task));
        }
        let node = &mut self.nodes[index as usize];
        if node.latest == [0; 2] {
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
