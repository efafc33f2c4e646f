//! Judges one core's end of the queues within a cluster.

use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;

use super::effects::{Effects, Flow, Role};
use super::layout::{Window, storage_bytes};
use super::{Actor, Checker, Depth, GlobalAccess, Halt, Observer, Use};
use crate::{Footprint, Transfer};

impl Checker {
    fn pushing_pipe(&self) -> Pipe {
        match self.core.kind {
            CoreKind::Aic => Pipe::Fixp,
            CoreKind::Aiv => Pipe::Mte3,
        }
    }

    pub(super) fn push(
        &mut self,
        transfer: &Transfer<'_>,
        site: usize,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        let takes_part = transfer.is_split || self.core.lane == 0;
        let Some(tile) = transfer.tile.filter(|_| takes_part) else {
            return Ok(());
        };
        let fifo = transfer.fifo;
        let actor = Actor::new("TPUSH", self.pushing_pipe(), site);
        if fifo.has_unit_flag && self.core.kind == CoreKind::Aic {
            self.order_accumulator(actor.pipe);
        }
        let mut effects = Effects::default();
        effects.add(tile, Window::valid(tile), Role::Read(Flow::Picked));
        self.touch(&actor, &mut effects, self.depth > Depth::Bounds, observer)?;

        let id = usize::from(fifo.id);
        self.pushes.resize(self.pushes.len().max(id + 1), 0);
        let slot = self.pushes[id];
        self.pushes[id] = (slot + 1) % fifo.slots.max(1);
        let start = (fifo.address).saturating_add(u64::from(slot) * u64::from(fifo.slot_bytes));
        // The second vector core's half follows the first's. A move out of L0C may narrow the tile.
        let bytes = tile
            .valid_bytes()
            .saturating_mul(1 + u64::from(self.core.lane));
        let bytes = bytes.min(fifo.slot_bytes.into());
        let access = GlobalAccess {
            name: "TPUSH",
            site,
            kind: Use::Write,
            element_bytes: tile.element.bytes,
            footprint: Footprint::contiguous(start..start.saturating_add(bytes)),
            is_slot: true,
        };
        match !fifo.is_global() || bytes == 0 || observer.allows(&access) {
            true => Ok(()),
            false => Err(Halt::Stopped),
        }
    }

    pub(super) fn pop(
        &mut self,
        transfer: &Transfer<'_>,
        site: usize,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        let Some(tile) = transfer.tile else {
            return Ok(());
        };
        // An a2a3 loads the tile once its scalar pipe has waited. An a5's is sent to its buffer.
        let (pipe, waiting) = match (self.core.is_a5, self.core.kind) {
            (false, _) => (Pipe::Mte2, Pipe::Scalar),
            (true, CoreKind::Aic) => (Pipe::Mte1, Pipe::Mte1),
            (true, CoreKind::Aiv) => (Pipe::Vector, Pipe::Vector),
        };
        // The other core may have made this tile from any that this one has pushed.
        if !self.pushes.is_empty() {
            self.order.clocks.pass(self.pushing_pipe(), waiting);
        }
        let memory = tile.address..tile.address.saturating_add(storage_bytes(tile));
        if tile.offset >= tile.buffer_bytes.into() && !self.popped.contains(&memory) {
            self.popped.push(memory.clone());
        }
        // On the chip each pop moves the tile on to the next of several places.
        (self.races).forget(tile.buffer, &Footprint::contiguous(memory));
        let mut effects = Effects::default();
        effects.add(tile, Window::valid(tile), Role::Write);
        effects.add(tile, Window::whole(tile), Role::MayWrite);
        let actor = Actor::new("TPOP", pipe, site);
        self.touch(&actor, &mut effects, self.depth > Depth::Bounds, observer)
    }
}
