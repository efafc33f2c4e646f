//! The wall clock: how threads share the work of a launch.
//!
//! A thread steps the [`Machine`] under a lock, and lets go of it while a core runs. Long kernels
//! thus run side by side. Kernels of a few hundred nanoseconds are faster on one thread than on
//! two that pass the lock and its cache lines back and forth, so a thread that sees others getting
//! through tasks at that rate stays out, and one that finds itself in such a crowd leaves.

mod hardware;
mod machine;

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use simpler_abi::{CoreSet, Layout};
use simpler_graph::{Observer, OrchestratorHardware};
use simpler_host::lock;

use crate::chip_state::ChipState;
use crate::launch::Launch;
pub(crate) use hardware::counter_at;
use hardware::{Bus, Processor};
use machine::{Lease, Machine};

/// Tasks shorter than this are not worth sharing between threads.
const SHORT_TASK: Duration = Duration::from_micros(2);
/// Kernels that a thread runs between looks at the clock.
const STINT: u32 = 32;
/// Tries at the lock before a thread takes its holder to be off its CPU, and sleeps.
const LOCK_ATTEMPTS: u32 = 100;
/// How long a thread without work watches the others before it decides again.
const GLANCE: Duration = Duration::from_micros(10);
/// How long a waiting thread stays awake, since waking one costs tens of microseconds.
pub(crate) const SPIN: Duration = Duration::from_micros(200);
/// The longest that a thread sleeps while a launch is in flight.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Keeps a value that changes often off its neighbours' cache lines.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Debug)]
pub(crate) struct Shared {
    machine: Padded<Mutex<Machine>>,
    /// Kernels run so far. Written under the lock.
    kernels: Padded<AtomicU64>,
    /// Threads that are stepping the machine.
    steppers: Padded<AtomicUsize>,
    /// Whether the latest stint's tasks were short.
    short_tasks: AtomicBool,
    orchestrated: AtomicBool,
}

/// Why a stint ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stint {
    /// More is waiting.
    Full,
    /// Another thread is better left to it.
    Crowded,
    /// Nothing more can run.
    Dry,
    /// Nothing could run at all.
    Empty,
}

/// One thread's part in a launch.
pub(crate) struct WorkerThread<'a> {
    launch: &'a Launch,
    shared: &'a Shared,
    local: &'a mut [u8],
    /// Called before each step of a core, to bring in another thread.
    recruit: &'a dyn Fn(),
    /// When this thread last had work.
    worked: Instant,
}

impl Shared {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self {
            machine: Padded(Mutex::new(Machine::new(layout))),
            kernels: Padded::default(),
            steppers: Padded::default(),
            short_tasks: AtomicBool::new(false),
            orchestrated: AtomicBool::new(false),
        }
    }

    /// The lock is held for well under a microsecond. Sleeping on it would cost far more, and make
    /// short tasks look like long ones.
    #[inline]
    fn lock_machine(&self, collisions: &mut u32) -> MutexGuard<'_, Machine> {
        for attempt in 0..LOCK_ATTEMPTS {
            if let Ok(machine) = self.machine.0.try_lock() {
                *collisions += u32::from(attempt > 0);
                return machine;
            }
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        *collisions += 1;
        lock(&self.machine.0)
    }

    /// Keeps the schedulers' watchdogs going, from the host's thread.
    pub(crate) fn keep_watch(&self, chip_state: &ChipState) {
        if let Ok(mut machine) = self.machine.0.try_lock() {
            machine.step_all_schedulers(Bus::new(chip_state));
        }
    }
}

impl<'a> WorkerThread<'a> {
    pub(crate) fn new(
        launch: &'a Launch,
        shared: &'a Shared,
        local: &'a mut [u8],
        recruit: &'a dyn Fn(),
    ) -> Self {
        Self {
            launch,
            shared,
            local,
            recruit,
            worked: Instant::now(),
        }
    }

    /// Runs the orchestration function on this thread.
    fn orchestrate(self) -> Self {
        let chip_state = &self.launch.chip_state;
        let shared = self.shared;
        let hw = Processor {
            bus: Bus::new(chip_state),
            role: RefCell::new(self),
        };
        // SAFETY: the promise made to `Launch::new`, and the launch keeps the memory mapped.
        unsafe { chip_state.orchestrate(&hw) };
        shared.orchestrated.store(true, Release);
        hw.role.into_inner()
    }

    /// Helps until the launch is over. A thread that has just orchestrated need not look first.
    pub(crate) fn run(mut self, orchestrates: bool) {
        if orchestrates {
            self = self.orchestrate();
        }
        let mut is_needed = orchestrates && self.is_alone();
        while !self.launch.is_over() {
            if is_needed {
                self.work(|stint| stint == Stint::Full);
            }
            is_needed = self.is_needed();
        }
    }

    /// Watches the others for a while, and returns whether they could use help. The longer this
    /// thread has had no work the longer it watches, so a wait costs little CPU and little delay.
    fn is_needed(&self) -> bool {
        let Self { launch, shared, .. } = self;
        let start = Instant::now();
        let kernels = shared.kernels.0.load(Relaxed);
        let idle = start - self.worked;
        if idle < SPIN {
            while start.elapsed() < GLANCE && !launch.is_over() {
                thread::yield_now();
            }
        } else {
            thread::park_timeout(LONGEST_NAP.min(idle / 8));
        }
        let steppers = shared.steppers.0.load(Relaxed) as u128;
        let ran = u128::from(shared.kernels.0.load(Relaxed) - kernels);
        let are_slow = ran * SHORT_TASK.as_nanos() < steppers * start.elapsed().as_nanos();
        if are_slow {
            shared.short_tasks.store(false, Relaxed);
        }
        (steppers == 0 || are_slow) && !launch.is_over()
    }

    /// Whether no thread is stepping the machine.
    fn is_alone(&self) -> bool {
        self.shared.steppers.0.load(Relaxed) == 0
    }

    /// Works in stints for as long as `go_on` says, and returns whether any core moved.
    fn work(&mut self, go_on: impl Fn(Stint) -> bool) -> bool {
        let mut ran = false;
        self.shared.steppers.0.fetch_add(1, Relaxed);
        loop {
            let stint = self.stint();
            ran |= stint != Stint::Empty;
            if !go_on(stint) || self.launch.is_over() {
                break;
            }
        }
        self.shared.steppers.0.fetch_sub(1, Relaxed);
        if ran {
            self.worked = Instant::now();
        }
        ran
    }

    fn stint(&mut self) -> Stint {
        let launch = self.launch;
        let shared = self.shared;
        let bus = Bus::new(&self.launch.chip_state);
        let start = Instant::now();
        let before = shared.kernels.0.load(Relaxed);
        let mut ran = 0;
        let mut collisions = 0;
        let mut outcome = Stint::Empty;
        let mut machine = shared.lock_machine(&mut collisions);
        while ran < STINT {
            let Some(lease) = machine.lease(bus) else {
                if machine.has_stopped() && shared.orchestrated.load(Acquire) {
                    launch.end();
                }
                return outcome;
            };
            drop(machine);
            outcome = Stint::Dry;
            (self.recruit)();
            let ran_kernel = match lease {
                Lease::Core(id, mut core) => {
                    let hw = bus.core(id, self.local, None);
                    let step = core.step(&hw);
                    machine = shared.lock_machine(&mut collisions);
                    machine.return_core(id, core, step, hw.role.signalled.get());
                    hw.role.ran_kernel.get()
                }
                Lease::Gang(mut members) => {
                    launch.run_gang(
                        &mut members,
                        self.local,
                        |id, (core, step), local, barrier| {
                            *step = core.step(&bus.core(id, local, Some(barrier)));
                        },
                    );
                    machine = shared.lock_machine(&mut collisions);
                    for (id, (core, step)) in members {
                        machine.return_core(id, core, step, CoreSet::default());
                    }
                    true
                }
            };
            if ran_kernel {
                ran += 1;
                shared
                    .kernels
                    .0
                    .store(shared.kernels.0.load(Relaxed) + 1, Relaxed);
                // Short tasks are collected in batches; after a long one, promptness is worth more.
                if !shared.short_tasks.load(Relaxed) {
                    machine.step_signalled_schedulers(bus);
                }
            }
        }
        drop(machine);
        let are_short = start.elapsed() < SHORT_TASK * STINT;
        if shared.short_tasks.load(Relaxed) != are_short {
            shared.short_tasks.store(are_short, Relaxed);
        }
        let by_others = shared.kernels.0.load(Relaxed) - before - u64::from(STINT);
        if collisions > STINT / 2 || are_short && by_others > u64::from(STINT / 4) {
            Stint::Crowded
        } else {
            Stint::Full
        }
    }
}

impl OrchestratorHardware for Processor<'_, RefCell<WorkerThread<'_>>> {
    const POISONS: bool = true;

    #[inline]
    fn observer(&self) -> Option<&dyn Observer> {
        self.bus.chip_state.checker.observer()
    }

    fn pause(&self) {
        let worker = &mut *self.role.borrow_mut();
        let has_worked = worker.is_alone() && worker.work(|_| false);
        if !has_worked && worker.is_needed() {
            worker.work(|_| false);
        }
    }
}
