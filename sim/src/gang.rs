//! Kernels that may wait for each other: the lanes of a MIX block, or all of a task with a
//! synchronised start. Foreign ones use thread-local storage and condition variables, so once every
//! core of a gang has its command, each gets a thread.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use memmap2::MmapMut;
use simpler_abi::{CoreId, CoreSet};
use simpler_graph::{Error, Result};
use simpler_host::guard::STACK_BYTES;
use simpler_host::lock;

use crate::chip_state::ChipState;
use crate::memory::local_memory;

/// A task, and its block unless the gang is all of them.
type Key = (u64, Option<u16>);

/// Which gang a core's command puts it in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Membership {
    pub(crate) key: Key,
    pub(crate) size: usize,
    pub(crate) command: u32,
}

/// The gangs whose cores have not all been commanded yet.
#[derive(Debug, Default)]
pub(crate) struct Gangs {
    gathering: Vec<(Key, CoreSet)>,
    /// By core, the latest command that a gang was run for.
    started: Vec<u32>,
}

impl Gangs {
    /// The cores to step now that `core` can be: itself, its whole gang, or none until the rest come.
    #[inline]
    pub(crate) fn admit(&mut self, chip_state: &ChipState, core: CoreId) -> CoreSet {
        // A core that was waiting has a new command if the run has failed.
        self.gathering.retain_mut(|(_, cores)| {
            cores.remove(core);
            *cores != CoreSet::default()
        });
        let is_new = |it: &Membership| self.started.get(core.0 as usize) != Some(&it.command);
        match chip_state.membership(core).filter(is_new) {
            None => CoreSet::of(core),
            Some(membership) => self.join(chip_state, core, membership),
        }
    }

    fn join(
        &mut self,
        chip_state: &ChipState,
        core: CoreId,
        Membership { key, size, .. }: Membership,
    ) -> CoreSet {
        let others = self.gathering.extract_if(.., |gang| gang.0 == key).next();
        let cores = others.map_or(CoreSet::default(), |gang| gang.1) | CoreSet::of(core);
        if cores.len() < size {
            self.gathering.push((key, cores));
            return CoreSet::default();
        }
        self.started.resize(CoreSet::CAPACITY, 0);
        for core in cores {
            self.started[core.0 as usize] = chip_state.membership(core).map_or(0, |it| it.command);
        }
        cores
    }
}

#[derive(Debug, Default)]
struct Arrivals {
    waiting: CoreSet,
    rounds: u64,
    /// The first to have ended.
    gone: Option<CoreId>,
}

/// The barrier of one gang.
#[derive(Debug)]
pub(crate) struct Barrier {
    members: CoreSet,
    arrivals: Mutex<Arrivals>,
    changed: Condvar,
}

impl Barrier {
    pub(crate) fn new(members: CoreSet) -> Self {
        Self {
            members,
            arrivals: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// A core that `core` is waiting for here, if it is waiting.
    pub(crate) fn awaited_by(&self, core: CoreId) -> Option<CoreId> {
        let waiting = lock(&self.arrivals).waiting;
        (self.members - waiting)
            .next()
            .filter(|_| waiting.contains(core))
    }

    /// Waits for the others. Once one of them has ended, that is a certain deadlock.
    pub(crate) fn wait(&self, core: CoreId) -> Result {
        let mut all = lock(&self.arrivals);
        let round = all.rounds;
        all.waiting = all.waiting | CoreSet::of(core);
        if all.waiting == self.members && all.gone.is_none() {
            all.waiting = CoreSet::default();
            all.rounds = round + 1;
            self.changed.notify_all();
        }
        let all = self
            .changed
            .wait_while(all, |all| all.rounds == round && all.gone.is_none());
        let all = all.unwrap_or_else(PoisonError::into_inner);
        match all.gone.filter(|_| all.rounds == round) {
            None => Ok(()),
            Some(CoreId(core)) => Err(Error::new(format_args!(
                "deadlock: it waits at barrier {} for the kernel on core {core}, which has returned",
                round + 1
            ))),
        }
    }

    fn leave(&self, core: CoreId) {
        lock(&self.arrivals).gone.get_or_insert(core);
        self.changed.notify_all();
    }
}

/// Cores' own memories, for the threads of gangs.
#[derive(Debug, Default)]
pub(crate) struct Locals(Mutex<Vec<MmapMut>>);

impl Locals {
    /// Calls `step` for all `members` at once; the last has this thread, and `local`.
    pub(crate) fn run<T: Send>(
        &self,
        members: &mut [(CoreId, T)],
        barrier: &Barrier,
        local: &mut [u8],
        step: impl Fn(CoreId, &mut T, &mut [u8], &Barrier) + Sync,
    ) -> io::Result<()> {
        let live = &|(core, member): &mut (CoreId, T), local: &mut [u8]| {
            step(*core, member, local, barrier);
            barrier.leave(*core);
        };
        let Some((own, others)) = members.split_last_mut() else {
            return Ok(());
        };
        thread::scope(|scope| {
            for member in others {
                let core = member.0;
                let spare = lock(&self.0).pop();
                let thread = spare.map_or_else(local_memory, Ok).and_then(|mut local| {
                    let builder = thread::Builder::new().name(format!("simpler-core-{}", core.0));
                    builder
                        .stack_size(STACK_BYTES)
                        .spawn_scoped(scope, move || {
                            live(member, &mut local);
                            lock(&self.0).push(local);
                        })
                });
                thread.inspect_err(|_| barrier.leave(core))?;
            }
            live(own, local);
            Ok(())
        })
    }
}
