//! The chip, as one AICPU thread sees it.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering};

use simpler_abi::images::RunArgs;
use simpler_abi::{
    Chip, Cycles, DeviceAddr, Hardware, Layout, Memory, Plain, Register, RunDescription, Word,
};
use simpler_aicpu::SchedulerHardware;
use simpler_graph::{GlobalMemory, OrchestratorHardware};
use simpler_image_system::cpu;
use simpler_image_system::log::{Level, log};

/// Idle turns after which a thread offers its CPU. CANN may have put two threads on one.
const SPINS: u32 = 64;

/// Steps between a scheduler's looks for a cancel, each of which costs a full barrier.
const STEPS_PER_HOST_LOOK: u32 = 128;

/// The arena. The AICPUs are coherent with the cores, so only the host's copies need flushes.
pub(crate) struct Arena {
    words: &'static [AtomicU64],
    has_coherent_copies: bool,
}

impl Arena {
    /// # Safety
    /// The words at `addr` up to `end` stay mapped while this lives.
    pub(crate) unsafe fn new(addr: u64, end: Word, has_coherent_copies: bool) -> Self {
        // SAFETY: the caller's promise.
        let words = unsafe {
            core::slice::from_raw_parts(ptr::with_exposed_provenance(addr as usize), end.0)
        };
        Self {
            words,
            has_coherent_copies,
        }
    }
}

impl Memory for Arena {
    #[inline]
    fn load(&self, at: Word, order: Ordering) -> u64 {
        self.words.load(at, order)
    }

    #[inline]
    fn store(&self, at: Word, value: u64, order: Ordering) {
        self.words.store(at, value, order);
    }

    #[inline]
    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64> {
        self.words.compare_and_swap(at, current, new)
    }

    #[inline]
    fn read<T: Plain>(&self, at: Word) -> T {
        self.words.read(at)
    }

    #[inline]
    fn write<T: Plain>(&self, at: Word, value: &T) {
        self.words.write(at, value);
    }

    #[inline]
    fn publish_to_host(&self, at: Word, words: usize) {
        if !self.has_coherent_copies {
            self.start_publish_to_host(at, words);
            cpu::await_flushes();
        }
    }

    #[inline]
    fn start_publish_to_host(&self, at: Word, words: usize) {
        if !self.has_coherent_copies {
            let range = &self.words[at.0..][..words];
            // SAFETY: it is part of the arena.
            unsafe { cpu::start_flush(range.as_ptr().addr() as u64, size_of_val(range)) };
        }
    }

    #[inline]
    fn observe_from_host(&self, at: Word, words: usize) {
        self.publish_to_host(at, words);
    }
}

pub(crate) struct Aicpu {
    chip: Chip,
    arena: Arena,
    /// The address of each physical core's registers, or 0.
    windows: &'static [u64],
    /// The same for their PMUs, if the run counts.
    pmu_windows: &'static [u64],
    idle_turns: Cell<u32>,
    steps: Cell<u32>,
}

impl Aicpu {
    /// Takes in what the host has written for this launch.
    ///
    /// # Safety
    /// `args` are the host's, and this is dropped before the launch ends.
    pub(crate) unsafe fn new(args: &RunArgs) -> Option<(Self, Layout)> {
        let chip = *Chip::ALL.get(args.chip as usize)?;
        // SAFETY: the arena starts with the description of its own size, and the table has an entry
        // for each core.
        let (layout, arena, windows) = unsafe {
            let layout = Layout::new(cpu::from_host::<RunDescription>(args.arena, 1)[0])?;
            let arena = Arena::new(args.arena, layout.end, chip.has_coherent_copies);
            (
                layout,
                arena,
                cpu::from_host(args.windows, chip.physical_cores as usize),
            )
        };
        let pmu_windows = match args.pmu_windows {
            0 if layout.run.pmu != 0 => return None,
            0 => &[],
            // SAFETY: this table is as long as the other.
            table => unsafe { cpu::from_host(table, windows.len()) },
        };
        simpler_aicpu::enter(&arena, &layout);
        Some((
            Self {
                chip,
                arena,
                windows,
                pmu_windows,
                idle_turns: Cell::new(0),
                steps: Cell::new(0),
            },
            layout,
        ))
    }

    /// Notes that the thread had something to do.
    #[inline]
    pub(crate) fn resume(&self) {
        self.idle_turns.set(0);
    }

    fn pmu_register(&self, physical_id: u32, offset: usize) -> *mut u32 {
        ptr::with_exposed_provenance_mut(self.pmu_windows[physical_id as usize] as usize + offset)
    }

    #[inline]
    fn register(&self, physical_id: u32, register: Register) -> *mut u32 {
        let window = self.windows[physical_id as usize] as usize;
        ptr::with_exposed_provenance_mut(window + self.chip.offset(register))
    }
}

impl Hardware for Aicpu {
    type Memory = Arena;

    #[inline]
    fn memory(&self) -> &Arena {
        &self.arena
    }

    #[inline]
    fn counter(&self) -> Cycles {
        Cycles(cpu::counter(self.chip.counter_hz).max(1))
    }

    fn log(&self, line: core::fmt::Arguments<'_>) {
        log(Level::Info, line);
    }
}

impl SchedulerHardware for Aicpu {
    const BATCHES_COMMANDS: bool = true;

    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn window(&self, physical_id: u32) -> u64 {
        self.windows[physical_id as usize]
    }

    fn read_pmu(&self, physical_id: u32, offset: usize) -> u32 {
        // SAFETY: as in `read_register`; the offsets are the chip's.
        unsafe { self.pmu_register(physical_id, offset).read_volatile() }
    }

    fn write_pmu(&self, physical_id: u32, offset: usize, value: u32) {
        // SAFETY: as in `read_pmu`.
        unsafe { self.pmu_register(physical_id, offset).write_volatile(value) };
    }

    fn has_core(&self, physical_id: u32) -> bool {
        self.windows
            .get(physical_id as usize)
            .is_some_and(|window| *window != 0)
    }

    #[inline]
    fn read_register(&self, physical_id: u32, register: Register) -> u32 {
        // SAFETY: schedulers name only cores that `has_core` accepts, whose windows are mapped.
        unsafe { self.register(physical_id, register).read_volatile() }
    }

    #[inline]
    fn write_register(&self, physical_id: u32, register: Register, value: u32) {
        // SAFETY: as in `read_register`.
        unsafe { self.register(physical_id, register).write_volatile(value) };
    }

    #[inline]
    fn load_barrier(&self) {
        cpu::load_barrier();
    }

    #[inline]
    fn store_barrier(&self) {
        cpu::store_barrier();
    }

    #[inline]
    fn is_host_due(&self) -> bool {
        self.steps.update(|steps| steps.wrapping_add(1));
        self.steps.get().is_multiple_of(STEPS_PER_HOST_LOOK)
    }
}

impl GlobalMemory for Aicpu {
    unsafe fn read_global(&self, from: DeviceAddr, bytes: &mut [u8]) {
        if !bytes.is_empty() {
            // SAFETY: the caller vouches for the range, whose writers have finished.
            bytes.copy_from_slice(unsafe { cpu::from_host(from.0, bytes.len()) });
        }
    }

    unsafe fn write_global(&self, to: DeviceAddr, bytes: &[u8]) {
        let place = ptr::with_exposed_provenance_mut::<u8>(to.0 as usize);
        // SAFETY: the caller vouches for the range. The first flush renews the rest of its lines.
        unsafe {
            cpu::flush(to.0, bytes.len());
            place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            cpu::flush(to.0, bytes.len());
        }
    }
}

impl OrchestratorHardware for Aicpu {
    #[inline]
    fn pause(&self) {
        self.idle_turns.update(|turns| turns.wrapping_add(1));
        if self.idle_turns.get().is_multiple_of(SPINS) {
            cpu::yield_now();
        }
    }
}
