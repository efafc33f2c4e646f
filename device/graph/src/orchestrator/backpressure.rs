//! Waiting for room in a ring, and saying why none can come.

use simpler_abi::{Fault, Mode, Status};

use super::{Orchestrator, OrchestratorHardware};
use crate::site::At;
use crate::{Error, Result, Retired};

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    /// Waits for tasks to finish. Where none can yet, `deadlock` says what it would have waited for.
    #[inline]
    pub(super) fn wait_until(
        &mut self,
        mut condition: impl FnMut(&mut Self) -> bool,
        deadlock: impl Fn(&Self) -> Error,
    ) -> Result {
        if condition(self) {
            Ok(())
        } else {
            self.wait(&mut condition, &deadlock)
        }
    }

    #[cold]
    pub(super) fn wait(
        &mut self,
        condition: &mut dyn FnMut(&mut Self) -> bool,
        deadlock: &dyn Fn(&Self) -> Error,
    ) -> Result {
        loop {
            self.poll();
            if condition(self) {
                return Ok(());
            }
            self.check_running()?;
            if self.layout.run.mode() != Mode::Streamed {
                return Err(deadlock(self));
            }
            self.hw.pause();
        }
    }

    /// Reclaims what finished tasks held.
    pub(super) fn poll(&mut self) {
        let slots = self.slots();
        self.rings.iter_mut().for_each(|ring| ring.poll(&slots));
        let finished = self.rings.each_ref().map(|ring| ring.finished);
        self.rings
            .iter_mut()
            .for_each(|ring| ring.heap.reclaim(finished));
        self.retired = Retired(finished);
    }

    /// The error for a ring that the scope which pins it has filled.
    #[cold]
    pub(super) fn too_small(&self, status: Status, needed: u64, capacity: u64) -> Error {
        let ring = self.current_ring();
        let fault = Fault {
            ring: ring as u64,
            needed,
            capacity,
            ..Fault::new(status)
        };
        if self.last_ring == 0 {
            return self.held_back(status, needed, capacity);
        }
        let scope = self.rings[ring]
            .pin
            .and_then(|pin| pin.depth.checked_sub(1));
        scope
            .map_or(fault, |scope| fault.at(self.scopes[scope]))
            .into()
    }

    /// The error for a full ring, in a mode where it must hold the whole graph.
    #[cold]
    pub(super) fn held_back(&self, status: Status, needed: u64, capacity: u64) -> Error {
        let fault = Fault {
            ring: self.current_ring() as u64,
            needed,
            capacity,
            ..Fault::new(status)
        };
        fault.saying(self.why_held_back()).into()
    }

    pub(super) fn why_held_back(&self) -> &'static str {
        match self.layout.run.mode() {
            Mode::Serial => {
                "with SIMPLER_TMR_SERIAL_ORCH_SCHED_ENABLE no task runs until the orchestration has returned"
            }
            _ => "with host_build_graph no task runs until the orchestration has returned",
        }
    }
}
