//! The affinity gate. CANN starts a thread on each CPU of the pool, in any order; the gate gives
//! the roles to those on the highest CPUs, which share a cache, and lets the others return.

use core::sync::atomic::Ordering::Acquire;

use simpler_abi::{Cycles, Fault, Layout, MAX_LAUNCHED_THREADS, Memory, Status};
use simpler_graph::OrchestratorHardware;

use crate::watchdog::Watchdog;

/// What a thread is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Step the scheduler with this index.
    Schedule(usize),
    /// Run the orchestration function.
    Orchestrate,
    /// Nothing.
    Spare,
}

/// Waits until there is a thread for each CPU in the mask `pool`, and returns the role of this one,
/// which is on `cpu`. `None` means that the run has failed.
pub fn pass_gate(
    hw: &impl OrchestratorHardware,
    layout: &Layout,
    pool: u64,
    cpu: u32,
) -> Option<Role> {
    let memory = hw.memory();
    let mut slots = [0; MAX_LAUNCHED_THREADS];
    let slots = slots.get_mut(..pool.count_ones() as usize)?;
    let take = |slot| memory.compare_and_swap(Layout::THREAD_SLOTS + slot, 0, u64::from(cpu) + 1);
    let own = (0..slots.len()).find(|&slot| take(slot).is_ok())?;
    let mut watchdog = Watchdog::new(Cycles(layout.run.scheduler_timeout));
    for slot in 0..slots.len() {
        slots[slot] = loop {
            if let Some(cpu) = memory
                .load(Layout::THREAD_SLOTS + slot, Acquire)
                .checked_sub(1)
            {
                break cpu;
            }
            if watchdog.has_expired(slot as u64, hw.counter()) {
                let message = format_args!("only {slot} of {} AICPU threads started", slots.len());
                Fault::new(Status::ProtocolViolation)
                    .saying(message)
                    .latch(memory);
                return None;
            }
            hw.pause();
        };
    }
    Some(
        match assign(slots, pool, layout.run.threads as usize, own) {
            Some(thread) if thread == layout.run.schedulers() => Role::Orchestrate,
            Some(thread) => Role::Schedule(thread),
            None => Role::Spare,
        },
    )
}

fn members(pool: u64) -> impl Iterator<Item = u64> + Clone {
    (0..64).filter(move |cpu| pool >> cpu & 1 != 0)
}

/// The number of the CPU that bit 0 of `pool` stands for. The driver counts from the first CPU of
/// the die, and Linux from that of the chip. This is the least that puts the most `cpus` in the pool.
fn first_cpu(cpus: &[u64], pool: u64) -> u64 {
    let strays = |first: u64| {
        let is_member =
            |cpu: u64| (first..first + 64).contains(&cpu) && pool >> (cpu - first) & 1 != 0;
        cpus.iter().filter(|cpu| !is_member(**cpu)).count()
    };
    let candidates = members(pool).map(|member| cpus[0].saturating_sub(member));
    let candidates = candidates.chain([0]);
    candidates
        .min_by_key(|first| (strays(*first), *first))
        .unwrap_or(0)
}

/// The thread index of slot `own`, given the CPU of every slot. The first thread on a wanted CPU
/// gets that CPU's index, and the indices left over go to the other threads in turn.
fn assign(cpus: &[u64], pool: u64, threads: usize, own: usize) -> Option<usize> {
    let first = first_cpu(cpus, pool);
    let wanted = members(pool).skip(cpus.len().saturating_sub(threads));
    let wanted = wanted.map(|cpu| first + cpu);
    let holders = wanted.map(|cpu| cpus.iter().position(|it| *it == cpu));
    let has_role = |slot| holders.clone().any(|holder| holder == Some(slot));
    let mut spares = (0..cpus.len()).filter(|&slot| !has_role(slot));
    let mut filled = holders
        .clone()
        .map(|holder| holder.or_else(|| spares.next()));
    filled.position(|holder| holder == Some(own))
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn roles(cpus: &[u64], pool: u64, threads: usize) -> Vec<Option<usize>> {
        (0..cpus.len())
            .map(|own| assign(cpus, pool, threads, own))
            .collect()
    }

    #[test]
    fn the_highest_cpus_get_the_roles_in_order() {
        let expected = [Some(1), None, Some(3), Some(0), None, Some(2)];
        assert_eq!(roles(&[5, 2, 7, 4, 3, 6], 0xfc, 4), expected);
    }

    #[test]
    fn a_second_dies_cpus_get_the_roles_of_the_firsts() {
        for cpus in [[5, 2, 7, 4, 3, 6], [7, 7, 3, 6, 5, 4]] {
            let second = cpus.map(|cpu| cpu + 8);
            assert_eq!(roles(&second, 0xfc, 4), roles(&cpus, 0xfc, 4));
        }
    }

    #[test]
    fn every_role_is_filled_once_wherever_the_threads_land() {
        for placement in 0..5u32.pow(4) {
            let cpus = [0, 1, 2, 3].map(|slot| u64::from(placement / 5u32.pow(slot) % 5));
            let mut roles = roles(&cpus, 0b11110, 3);
            roles.sort();
            assert_eq!(roles, [None, Some(0), Some(1), Some(2)], "{cpus:?}");
        }
    }
}
