//! The hardware beneath [`Core`] on an NPU.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering};

use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{Call, Handshake, payload};
use simpler_abi::{
    Chip, CoreId, CoreKind, Cycles, DeviceAddr, Hardware, LINE, Layout, Memory, Step, Word,
};
use simpler_aicore::{Core, CoreHardware};

use crate::intrinsics::{
    hivm_barrier, hivm_control, hivm_drain_pipes, hivm_invalidate_cache, hivm_invalidate_line,
    hivm_set_control, hivm_write_back_cache, hivm_write_back_line,
};

/// The bit of `CTRL` that lets the PMU count.
const COUNTING: u64 = 1;

// Operations with no known name in the IR. `aicore/cce/rust_entry.cpp` defines them.
unsafe extern "C" {
    safe fn simpler_core_command() -> u64;
    safe fn simpler_core_report(cond: u64);
    safe fn simpler_core_physical_id() -> u64;
    safe fn simpler_core_counter() -> u64;
    fn simpler_core_read_register(address: u64) -> u64;
    fn simpler_core_call(code: u64, args: *mut u64);
}

/// Runs the resident loop of core `index`, whose kind has the code `kind`, until it is done.
///
/// # Safety
/// `arena` is that of the run which has launched this core.
#[inline]
pub unsafe fn serve(arena: *mut u64, index: u64, kind: u64) {
    let id = CoreId(index as u32);
    let kind = match kind == CoreKind::Aic as u64 {
        true => CoreKind::Aic,
        false => CoreKind::Aiv,
    };
    let mut core = Core::driven_by_registers(id, kind, DeviceAddr(arena as u64));
    let hardware = Npu {
        arena,
        id,
        window: Cell::new(0),
    };
    while core.step(&hardware) != Step::Done {}
    hivm_barrier();
}

/// Only [`Core`] is given one, and every word that it names lies in the arena.
struct Npu {
    arena: *mut u64,
    id: CoreId,
    /// The address of its own registers, which is fetched before it counts.
    window: Cell<u64>,
}

impl Npu {
    #[inline]
    fn address(&self, at: Word) -> *mut u64 {
        self.arena.wrapping_add(at.0)
    }
}

#[inline]
fn is_within_line(at: Word, words: usize) -> bool {
    words == 1 || (at.0.is_multiple_of(LINE) && words <= LINE)
}

impl Memory for Npu {
    #[inline]
    fn load(&self, at: Word, _: Ordering) -> u64 {
        // SAFETY: the word lies in the arena.
        unsafe { self.address(at).read_volatile() }
    }

    #[inline]
    fn store(&self, at: Word, value: u64, _: Ordering) {
        // SAFETY: the word lies in the arena.
        unsafe { self.address(at).write_volatile(value) }
    }

    /// The rewrite refuses a loop that can reach this, as it does any panic.
    fn compare_and_swap(&self, _: Word, _: u64, _: u64) -> Result<(), u64> {
        unreachable!("a core's cache is its own")
    }

    #[inline]
    fn publish(&self, at: Word, words: usize) {
        // SAFETY: the word lies in the arena.
        unsafe {
            match is_within_line(at, words) {
                true => hivm_write_back_line(self.address(at)),
                false => hivm_write_back_cache(self.address(at)),
            }
        }
        hivm_barrier();
    }

    /// A payload is longer than a line, so its kernel also sees what others wrote to its tensors.
    #[inline]
    fn observe(&self, at: Word, words: usize) {
        // SAFETY: the word lies in the arena.
        unsafe {
            match is_within_line(at, words) {
                true => hivm_invalidate_line(self.address(at)),
                false => hivm_invalidate_cache(self.address(at)),
            }
        }
    }
}

impl Hardware for Npu {
    type Memory = Self;

    #[inline]
    fn memory(&self) -> &Self {
        self
    }

    #[inline]
    fn counter(&self) -> Cycles {
        Cycles(simpler_core_counter())
    }
}

impl simpler_graph::IdentityMapped for Npu {}

impl CoreHardware for Npu {
    type Uncached = [AtomicU64];

    /// The rewrite refuses a loop that can reach this, as it does any panic.
    fn uncached(&self) -> &[AtomicU64] {
        unreachable!("the register protocol needs no uncached memory")
    }

    #[inline]
    fn physical_id(&self) -> u32 {
        simpler_core_physical_id() as u32
    }

    #[inline]
    fn command(&self) -> u32 {
        simpler_core_command() as u32
    }

    #[inline]
    fn report(&self, cond: u32) {
        simpler_core_report(cond.into());
    }

    #[inline]
    fn await_write_backs(&self) {
        hivm_drain_pipes();
        hivm_barrier();
    }

    #[inline]
    fn set_counting(&self, is_on: bool) {
        if is_on {
            let answer = Layout::handshake(self.id) + Handshake::PAYLOADS;
            let payloads = DeviceAddr(self.load(answer, Ordering::Relaxed));
            let payloads = Word::at(payloads, DeviceAddr(self.arena as u64));
            let window = self.load(payloads + payload::WINDOW, Ordering::Relaxed);
            self.window.set(window);
        }
        let others = hivm_control() & !COUNTING;
        // SAFETY: the other bits stay as they are.
        unsafe { hivm_set_control(if is_on { others | COUNTING } else { others }) }
    }

    /// Only an a5's cores are asked for their counts.
    #[inline]
    fn take_counts(&self) -> Counts {
        let window = self.window.get();
        // SAFETY: the scheduler has left the address of this core's own registers in its context.
        let read = |offset| unsafe { simpler_core_read_register(window + offset as u64) } as u32;
        Chip::A5.pmu.take(read)
    }

    #[inline]
    fn call(&self, call: Call, at: Word) -> simpler_graph::Result {
        // SAFETY: whoever registered the kernel vouched for it.
        unsafe { simpler_core_call(call.code, self.address(at + payload::ARGS)) };
        Ok(())
    }
}
