//! A view's uses in one role, from the newest to the oldest.

use alloc::vec::Vec;

use simpler_abi::TaskId;

use super::tree::END;
use super::{Cause, Found, Role, ViewIndex};

/// One task's use of a view.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    pub(super) task: TaskId,
    /// When it was committed, from 1.
    pub(super) time: u64,
    /// The use before it, in the [`Table`].
    next: u32,
    pub(super) is_join: bool,
}

impl Use {
    /// What a search reports of it, given its node and its list.
    #[inline]
    pub(super) fn found(&self, node: u32, role: Role) -> Found {
        let cause = match role {
            _ if self.is_join => Cause::Join {
                has_writer: role == Role::Writer,
            },
            Role::Reader => Cause::Reader(ViewIndex(node)),
            Role::Writer => Cause::Writer(ViewIndex(node)),
        };
        Found {
            task: self.task,
            cause,
            time: self.time,
        }
    }
}

/// The newest use lies in the list itself, since a look-up seldom needs another.
#[derive(Clone, Copy, Debug)]
pub(super) struct List {
    /// Its time is 0 if there is none.
    pub(super) newest: Use,
    /// The time of the one before, or 0.
    pub(super) second_time: u64,
}

impl List {
    pub(super) const EMPTY: Self = Self {
        newest: Use {
            task: TaskId::NONE,
            time: 0,
            next: END,
            is_join: false,
        },
        second_time: 0,
    };
}

/// The older uses of all lists.
#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) entries: Vec<Use>,
    /// The free entries are linked from this one.
    first_free: u32,
    /// How many are not free.
    pub(super) len: usize,
}

impl Table {
    /// Adds a use that is newer than the others of `list`.
    #[inline]
    pub(super) fn push(&mut self, list: &mut List, task: TaskId, time: u64, is_join: bool) {
        list.second_time = list.newest.time;
        let next = match list.second_time {
            0 => END,
            _ => self.insert(list.newest),
        };
        list.newest = Use {
            task,
            time,
            next,
            is_join,
        };
    }

    #[inline]
    fn insert(&mut self, entry: Use) -> u32 {
        self.len += 1;
        if self.len > self.entries.len() {
            self.entries.push(entry);
            return self.len as u32 - 1;
        }
        let index = self.first_free;
        self.first_free = core::mem::replace(&mut self.entries[index as usize], entry).next;
        index
    }

    fn remove(&mut self, index: u32) -> Use {
        let entry = self.entries[index as usize];
        self.entries[index as usize].next = core::mem::replace(&mut self.first_free, index);
        self.len -= 1;
        entry
    }

    /// Goes through the uses of `list` that are newer than `floor`, and drops those that `keep`
    /// refuses. Returns the time of the newest that it did not reach, or 0.
    #[inline(always)]
    pub(super) fn retain(
        &mut self,
        list: &mut List,
        floor: u64,
        mut keep: impl FnMut(&Use) -> bool,
    ) -> u64 {
        if list.newest.time <= floor {
            return list.newest.time;
        }
        let is_kept = keep(&list.newest);
        let unreached = match list.second_time <= floor {
            true => list.second_time,
            false => self.retain_older(list, floor, &mut keep),
        };
        if !is_kept && list.second_time == 0 {
            list.newest.time = 0;
        } else if !is_kept {
            list.newest = self.remove(list.newest.next);
            self.note_second(list);
        }
        unreached
    }

    #[inline(never)]
    fn retain_older(
        &mut self,
        list: &mut List,
        floor: u64,
        mut keep: impl FnMut(&Use) -> bool,
    ) -> u64 {
        let mut previous = END;
        let mut index = list.newest.next;
        while let Some(entry) = (self.entries.get(index as usize)).filter(|it| it.time > floor) {
            let next = entry.next;
            if keep(entry) {
                previous = index;
            } else {
                self.remove(index);
                let previous = self.entries.get_mut(previous as usize);
                previous.unwrap_or(&mut list.newest).next = next;
            }
            index = next;
        }
        self.note_second(list);
        self.time_at(index)
    }

    fn note_second(&self, list: &mut List) {
        list.second_time = self.time_at(list.newest.next);
    }

    fn time_at(&self, index: u32) -> u64 {
        self.entries.get(index as usize).map_or(0, |it| it.time)
    }
}
