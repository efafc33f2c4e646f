//! Finds two accesses of one core, one of them a write, that nothing orders.
//!
//! Each pipe's reads and writes of each memory are a log in order of epoch. An access looks only at
//! the end of a log that its own pipe does not know to be finished, which is short in a sound kernel.

use std::collections::BTreeSet;
use std::ops::Range;

use simpler_abi::pmu::Pipe;

use super::fault::{Actor, Fault, Place, Problem};
use super::order::{Clocks, Order};
use super::transfers::Use;
use crate::{Buffer, Footprint};

/// How far back a scalar store looks for a neighbour to join.
const NEIGHBOURS: usize = 4;
/// The length at which a log is first tidied.
const SHORT: usize = 16;
/// The length from which a log of a buffer is searched for repeats.
const LONG: usize = 64;

/// One instruction's read or write of some [`Footprint`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub(super) actor: Actor,
    /// Which instruction of the call it is part of.
    pub(super) serial: u32,
    /// `None` is global memory.
    pub(super) buffer: Option<Buffer>,
    /// The address of that buffer.
    pub(super) base: u64,
    pub(super) kind: Use,
}

#[derive(Debug)]
pub(super) struct Entry {
    /// That of its pipe.
    epoch: u32,
    pub(super) access: Access,
    pub(super) footprint: Footprint,
}

#[derive(Debug)]
struct Log {
    pipe: Pipe,
    is_write: bool,
    /// Includes every entry.
    hull: Range<u64>,
    entries: Vec<Entry>,
    /// The length at which it is next tidied.
    limit: usize,
}

impl Log {
    /// The newest first.
    fn after(&self, epoch: u32) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.iter().rev();
        entries.take_while(move |entry| entry.epoch > epoch)
    }

    /// Widens a recent store of the same code, if `new` is next to it.
    fn join(&mut self, epoch: u32, site: usize, new: Range<u64>) -> bool {
        let mut recent = self.entries.iter_mut().rev().take(NEIGHBOURS);
        let neighbour = recent.find(|old| {
            let span = old.footprint.span();
            (old.epoch, old.access.actor.site) == (epoch, site)
                && old.footprint.axes().is_empty()
                && span.start <= new.end
                && new.start <= span.end
        });
        neighbour.is_some_and(|old| {
            old.footprint = Footprint::contiguous(hull(old.footprint.span(), new));
            true
        })
    }

    /// Drops the entries up to the epoch `over`, then repeats, and then all but the last `room`.
    #[cold]
    fn tidy(&mut self, over: u32, room: usize) {
        let entries = &mut self.entries;
        entries.drain(..entries.partition_point(|it| it.epoch <= over));
        // Whatever races with an access also races with its pipe's later ones of the same bytes.
        if entries.len() >= LONG && entries[0].access.buffer.is_some() {
            let mut seen = BTreeSet::new();
            entries.reverse();
            entries.retain(|it| seen.insert(it.footprint));
            entries.reverse();
        }
        entries.drain(..entries.len().saturating_sub(room));
        let spans = entries.iter().map(|it| it.footprint.span());
        self.hull = spans.reduce(hull).unwrap_or_default();
        self.limit = SHORT.max(2 * entries.len());
    }
}

pub(super) fn hull(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

fn index(buffer: Option<Buffer>) -> usize {
    buffer.map_or(Buffer::COUNT, |it| it as usize)
}

#[derive(Debug, Default)]
pub(super) struct Races {
    /// For each buffer, and then for global memory.
    logs: [Vec<Log>; Buffer::COUNT + 1],
    /// How many entries a log is sure to keep. Older ones may be forgotten.
    pub(super) room: usize,
    /// The pipes whose accesses are followed. What they all know to be over need not be kept.
    pub(super) pipes: &'static [Pipe],
    /// Whether to look for a vector instruction that reads the result of one before it.
    pub(super) judges_vector_pipe: bool,
}

impl Races {
    /// Forgets every access, and keeps the memory.
    pub(super) fn clear(&mut self) {
        for log in self.logs.iter_mut().flatten() {
            log.entries.clear();
            log.limit = SHORT;
        }
    }

    /// Forgets the accesses of `buffer` that touch `footprint`.
    pub(super) fn forget(&mut self, buffer: Buffer, footprint: &Footprint) {
        for log in &mut self.logs[buffer as usize] {
            (log.entries).retain(|entry| entry.footprint.meets(footprint).is_none());
        }
    }

    /// Whether `access` may overtake a write that its own pipe began earlier.
    fn may_overtake(&self, access: &Access) -> bool {
        match (access.actor.pipe, access.buffer) {
            (Pipe::Mte3 | Pipe::Fixp, None) => true,
            (Pipe::Vector, Some(_)) => self.judges_vector_pipe && access.kind == Use::Read,
            _ => false,
        }
    }

    /// Records `access`. For each log, `found` gets the latest access that it races with, and a
    /// byte of both.
    #[inline]
    pub(super) fn add(
        &mut self,
        clocks: &Clocks,
        access: &Access,
        footprint: &Footprint,
        mut found: impl FnMut(&Access, u64),
    ) {
        let pipe = access.actor.pipe;
        let is_write = access.kind != Use::Read;
        let span = footprint.span();
        let may_overtake = self.may_overtake(access);
        let logs = &mut self.logs[index(access.buffer)];
        let mut own = None;
        for (place, log) in logs.iter().enumerate() {
            if (log.pipe, log.is_write) == (pipe, is_write) {
                own = Some(place);
            }
            let can_race = match log.pipe == pipe {
                true => may_overtake && log.is_write,
                false => is_write || log.is_write,
            };
            if !can_race || span.end <= log.hull.start || log.hull.end <= span.start {
                continue;
            }
            let race = log.after(clocks.finished(log.pipe, pipe)).find_map(|old| {
                let byte = old.footprint.meets(footprint)?;
                let old = &old.access;
                let commutes = old.kind == Use::Add && access.kind == Use::Add;
                (!commutes && old.serial != access.serial).then_some((old, byte))
            });
            if let Some((old, byte)) = race {
                found(old, byte);
            }
        }
        // The scalar pipe has its value before it hands out later work.
        if pipe == Pipe::Scalar && !is_write {
            return;
        }
        let own = own.unwrap_or_else(|| {
            logs.push(Log {
                pipe,
                is_write,
                hull: 0..0,
                entries: Vec::new(),
                limit: SHORT,
            });
            logs.len() - 1
        });
        let log = &mut logs[own];
        let epoch = clocks.epoch(pipe);
        if log.entries.len() >= log.limit {
            let known = self.pipes.iter().map(|&it| clocks.finished(pipe, it));
            log.tidy(known.min().unwrap_or(0), self.room);
        }
        log.hull = match log.entries.is_empty() {
            true => span.clone(),
            false => hull(log.hull.clone(), span.clone()),
        };
        if pipe != Pipe::Scalar || !log.join(epoch, access.actor.site, span) {
            log.entries.push(Entry {
                epoch,
                access: *access,
                footprint: *footprint,
            });
        }
    }

    /// The latest store to global memory that the scalar pipe has not waited for, or else load.
    pub(super) fn in_flight(&self, clocks: &Clocks) -> Option<&Entry> {
        let logs = self.logs[index(None)].iter();
        logs.filter(|log| log.pipe != Pipe::Scalar)
            .filter_map(|log| log.after(clocks.finished(log.pipe, Pipe::Scalar)).next())
            .max_by_key(|it| (it.access.kind != Use::Read, it.access.serial))
    }
}

/// The fault of `access`, which shares `byte` with the earlier `old`.
#[cold]
pub(super) fn race(order: &Order, old: &Access, access: &Access, byte: u64) -> Fault {
    let place = match access.buffer {
        Some(buffer) => Place::Tile(buffer, byte.wrapping_sub(access.base)),
        None => Place::Global(byte),
    };
    Fault {
        actor: access.actor,
        other: Some(old.actor),
        problem: Problem::Race {
            place,
            earlier: old.kind,
            later: access.kind,
            fix: order.spare_flag(old.actor.pipe, access.actor.pipe),
        },
    }
}
