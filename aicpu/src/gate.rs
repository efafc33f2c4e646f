//! The affinity gate. CANN starts a thread on each CPU of the pool, in any order; the gate gives
//! the roles to those on the highest CPUs, which share a cache, and sends the others home.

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
    (pool, cpu): (u64, u32),
) -> Option<Role> {
    let memory = hw.memory();
    let mut seats = [0; MAX_LAUNCHED_THREADS];
    let seats = seats.get_mut(..pool.count_ones() as usize)?;
    let take = |seat| memory.compare_and_swap(Layout::SEATS + seat, 0, u64::from(cpu) + 1);
    let own = (0..seats.len()).find(|&seat| take(seat).is_ok())?;
    let mut watchdog = Watchdog::new(Cycles(layout.run.scheduler_timeout));
    for seat in 0..seats.len() {
        seats[seat] = loop {
            if let Some(cpu) = memory.load(Layout::SEATS + seat, Acquire).checked_sub(1) {
                break cpu;
            }
            if watchdog.has_expired(seat as u64, hw.counter()) {
                let message = format_args!("only {seat} of {} AICPU threads started", seats.len());
                Fault::new(Status::ProtocolViolation)
                    .saying(message)
                    .latch(memory);
                return None;
            }
            hw.pause();
        };
    }
    Some(
        match assign(seats, pool, layout.run.threads as usize, own) {
            Some(thread) if thread == layout.run.schedulers() => Role::Orchestrate,
            Some(thread) => Role::Schedule(thread),
            None => Role::Spare,
        },
    )
}

/// The thread index of seat `own`, given the CPU of every seat. The first thread on a wanted CPU
/// gets that CPU's index, and the indices left over go to the other threads in turn.
fn assign(cpus: &[u64], pool: u64, threads: usize, own: usize) -> Option<usize> {
    let members = (0..64).filter(|cpu| pool >> cpu & 1 != 0);
    let wanted = members.skip(cpus.len().saturating_sub(threads));
    let holders = wanted.map(|cpu| cpus.iter().position(|it| *it == cpu));
    let has_role = |seat| holders.clone().any(|holder| holder == Some(seat));
    let mut spares = (0..cpus.len()).filter(|&seat| !has_role(seat));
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
    fn every_role_is_filled_once_wherever_the_threads_land() {
        for placement in 0..5u32.pow(4) {
            let cpus = [0, 1, 2, 3].map(|seat| u64::from(placement / 5u32.pow(seat) % 5));
            let mut roles = roles(&cpus, 0b11110, 3);
            roles.sort();
            assert_eq!(roles, [None, Some(0), Some(1), Some(2)], "{cpus:?}");
        }
    }
}
