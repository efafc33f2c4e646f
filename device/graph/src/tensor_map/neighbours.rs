//! The views that overlap one view. Most have few, and then a look-up needs no tree.

use alloc::vec::Vec;

use simpler_abi::TaskId;

use super::tree::{END, Forest};
use super::{COUNTED, Found, Role};
use crate::Region;

/// The most that a view lists. With more it is *crowded*, and stays so.
const CAPACITY: usize = 9;

/// A node whose view overlaps ours.
#[derive(Clone, Copy, Debug)]
pub(super) struct Neighbour(u32);

impl Neighbour {
    /// Nodes have indices below this.
    pub(super) const LIMIT: u32 = 1 << 30;

    fn new(index: u32, covers_us: bool, is_covered: bool) -> Self {
        Self(index << 2 | u32::from(covers_us) << 1 | u32::from(is_covered))
    }

    #[inline]
    pub(super) fn index(self) -> u32 {
        self.0 >> 2
    }

    /// Whether it has all of our bytes.
    #[inline]
    pub(super) fn covers_us(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether we have all of its bytes.
    #[inline]
    pub(super) fn is_covered(self) -> bool {
        self.0 & 1 != 0
    }
}

/// A view's neighbours, itself first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Neighbours {
    /// 0 if it is crowded.
    len: u32,
    all: [Neighbour; CAPACITY],
}

impl Neighbours {
    pub(super) fn only(own: u32) -> Self {
        Self {
            len: 1,
            all: [Neighbour::new(own, true, true); CAPACITY],
        }
    }

    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn as_slice(&self) -> &[Neighbour] {
        &self.all[..self.len as usize]
    }

    fn push(&mut self, neighbour: Neighbour) {
        match self.len as usize {
            0 | CAPACITY => self.len = 0,
            len => {
                self.all[len] = neighbour;
                self.len += 1;
            }
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        let old = *self;
        self.len = 0;
        for &neighbour in old.as_slice().iter().filter(|it| keep(it.index())) {
            self.all[self.len as usize] = neighbour;
            self.len += 1;
        }
    }
}

impl Forest {
    /// Introduces the node `new` of `region` to those of a subtree that overlap it. Two crowded views
    /// need not meet, so all introductions together are linear in the views.
    pub(super) fn introduce(&mut self, index: u32, new: u32, region: &Region) {
        if index == END {
            return;
        }
        self.introductions += COUNTED;
        let node = &self.nodes[index as usize];
        if !node.bounds.may_meet(region)
            || node.are_all_crowded && self.nodes[new as usize].neighbours.is_crowded()
        {
            return;
        }
        let children = node.children;
        if node.region.may_overlap(region) {
            let covers_new = node.region.covers(region);
            let is_covered = region.covers(&node.region);
            (self.nodes[new as usize].neighbours)
                .push(Neighbour::new(index, covers_new, is_covered));
            (self.nodes[index as usize].neighbours)
                .push(Neighbour::new(new, is_covered, covers_new));
        }
        for child in children {
            self.introduce(child, new, region);
        }
        self.update_crowded(index);
    }

    pub(super) fn update_crowded(&mut self, index: u32) {
        let node = &self.nodes[index as usize];
        let is_crowded =
            |&child: &u32| (self.nodes.get(child as usize)).is_none_or(|it| it.are_all_crowded);
        self.nodes[index as usize].are_all_crowded =
            node.neighbours.is_crowded() && node.children.iter().all(is_crowded);
    }

    /// The time up to which a write that holds all of a view hides the uses of its `neighbours`.
    #[inline]
    pub(super) fn floor_among(&self, neighbours: &Neighbours) -> u64 {
        let holders = neighbours.as_slice().iter().filter(|it| it.covers_us());
        let writes = holders.map(|it| self.nodes[it.index() as usize].hides_before);
        writes.max().unwrap_or(0).saturating_sub(1)
    }

    /// The whole of a [`Search`](super::search::Search) for the view of `own`, in the usual case that
    /// no list has two uses of interest, and a write covers no other view. Otherwise it changes nothing, and returns false.
    #[inline]
    pub(super) fn search_newest(
        &mut self,
        own: u32,
        role: Role,
        found: &mut Vec<Found>,
        is_finished: impl Fn(TaskId) -> bool,
    ) -> bool {
        let neighbours = &self.nodes[own as usize].neighbours;
        let floor = self.floor_among(neighbours);
        let before = found.len();
        let mut is_whole = !neighbours.is_crowded();
        let mut covered = 0;
        for neighbour in neighbours.as_slice() {
            let lists = &self.nodes[neighbour.index() as usize].lists;
            let mut take = |role: Role| {
                let list = &lists[role as usize];
                if list.newest.time > floor {
                    is_whole &= list.second_time <= floor;
                    if list.newest.is_join || !is_finished(list.newest.task) {
                        found.push(list.newest.found(neighbour.index(), role));
                    }
                }
            };
            take(Role::Writer);
            if role == Role::Writer {
                take(Role::Reader);
                covered += u32::from(neighbour.is_covered());
            }
        }
        if !is_whole || covered > 1 {
            found.truncate(before);
            return false;
        } else if role == Role::Writer {
            // The task stands in for these from now on.
            for list in &mut self.nodes[own as usize].lists {
                self.uses.retain(list, 0, |_| false);
            }
        }
        true
    }
}
