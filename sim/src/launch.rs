//! One launch, and how threads share its work.
//!
//! A thread steps the [`Machine`] under a lock, and lets go of it while a core runs. Long kernels
//! thus run side by side. Kernels of a few hundred nanoseconds are faster on one thread than on
//! two that pass the lock and its cache lines back and forth, so a thread that sees others getting
//! through tasks at that rate stays out, and one that finds itself in such a crowd leaves.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use simpler_abi::{Chip, DeviceAddr, Layout, Memory, RunDescription, Word};
use simpler_graph::OrchestratorHardware;
use simpler_host::{Error, Result, lock};

use crate::code::{Entry, Table, guarded};
use crate::hardware::{Processor, Silicon};
use crate::machine::Machine;
use crate::memory::AddressSpace;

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
/// A launch that ends within this is faster on the orchestrator's thread alone.
const HEAD_START: Duration = Duration::from_micros(100);
/// The longest that a thread sleeps while a launch is in flight.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Keeps a value that changes often off its neighbours' cache lines.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Debug)]
pub(crate) struct Launch {
    layout: Layout,
    silicon: Silicon,
    /// Keeps every allocation mapped for as long as a thread is inside the launch.
    _memory: Arc<AddressSpace>,
    started: Instant,
    machine: Padded<Mutex<Machine>>,
    /// Kernels run so far. Written under the lock.
    kernels: Padded<AtomicU64>,
    /// Threads that are stepping the machine.
    steppers: Padded<AtomicUsize>,
    /// Whether the latest stint's tasks were short.
    short_tasks: AtomicBool,
    orchestrated: AtomicBool,
    over: AtomicBool,
    /// The message of a panic in the simulator itself.
    broken: OnceLock<String>,
    ended: (Mutex<()>, Condvar),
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
pub(crate) struct Hand<'a> {
    launch: &'a Launch,
    local: &'a mut [u8],
    /// Called before each step of a core, to bring in another thread.
    recruit: &'a dyn Fn(),
    /// When this thread last had work.
    worked: Instant,
}

impl Launch {
    /// # Safety
    /// As for [`Backend::launch`](simpler_host::Backend::launch).
    pub(crate) unsafe fn new(
        chip: Chip,
        memory: Arc<AddressSpace>,
        arena: DeviceAddr,
        code: Arc<Table>,
    ) -> Result<Self> {
        let mapping = Arc::clone(memory.find(arena, size_of::<RunDescription>())?.0);
        let layout = Layout::new(mapping.words().read(Word(0)))
            .filter(|layout| {
                layout.end.0 <= mapping.words().len() && layout.run.clusters <= chip.clusters
            })
            .ok_or_else(|| Error::device("the run description does not fit the device"))?;
        Ok(Self {
            silicon: Silicon::new((chip, layout.run.width()), (mapping, arena), code),
            machine: Padded(Mutex::new(Machine::new(&layout))),
            layout,
            _memory: memory,
            started: Instant::now(),
            kernels: Padded::default(),
            steppers: Padded::default(),
            short_tasks: AtomicBool::new(false),
            orchestrated: AtomicBool::new(false),
            over: AtomicBool::new(false),
            broken: OnceLock::new(),
            ended: Default::default(),
        })
    }

    fn is_over(&self) -> bool {
        self.over.load(Acquire)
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

    /// Sends every thread home, and wakes the host.
    pub(crate) fn end(&self) {
        self.over.store(true, Release);
        drop(lock(&self.ended.0));
        self.ended.1.notify_all();
    }

    pub(crate) fn break_down(&self, message: &str) {
        self.broken.get_or_init(|| message.to_owned());
        self.end();
    }

    /// Waits on the host's thread, and returns whether the launch has ended. If the launch
    /// outlasts its head start, this calls `recruit` to bring in a second thread.
    pub(crate) fn wait(&self, timeout: Duration, recruit: impl FnOnce()) -> Result<bool> {
        while !self.is_over() && self.started.elapsed() < HEAD_START {
            thread::yield_now();
        }
        if !self.is_over() {
            recruit();
        }
        let (guard, ended) = (lock(&self.ended.0), &self.ended.1);
        drop(
            ended
                .wait_timeout_while(guard, timeout, |()| !self.is_over())
                .unwrap_or_else(PoisonError::into_inner),
        );
        if let Some(message) = self.broken.get() {
            return Err(Error::device(format_args!(
                "the simulator broke down: {message}"
            )));
        }
        if self.is_over() {
            return Ok(true);
        }
        // Every thread may be caught in user code. Schedulers run none, so the host can keep their
        // watchdogs going.
        if let Ok(mut machine) = self.machine.0.try_lock() {
            machine.step_all_schedulers(self.silicon.bus());
        }
        Ok(false)
    }
}

impl<'a> Hand<'a> {
    pub(crate) fn new(launch: &'a Launch, local: &'a mut [u8], recruit: &'a dyn Fn()) -> Self {
        Self {
            launch,
            local,
            recruit,
            worked: Instant::now(),
        }
    }

    /// Is the orchestrator's thread until the user's function returns.
    pub(crate) fn orchestrate(self) -> Self {
        let launch = self.launch;
        let hw = Processor {
            bus: launch.silicon.bus(),
            role: RefCell::new(self),
        };
        let entry = launch.silicon.code.get(launch.layout.run.orchestration);
        // SAFETY: the promise made to `Launch::new`, and the launch keeps the memory mapped.
        unsafe {
            simpler_aicpu::orchestrate(&hw, &launch.layout, |runtime, arguments| match entry {
                Some(Entry::Orchestration(entry)) => {
                    guarded(|| runtime.orchestrate(entry, arguments))
                }
                _ => Err(simpler_graph::Error::new(
                    "its address is no orchestration function",
                )),
            });
        }
        launch.orchestrated.store(true, Release);
        hw.role.into_inner()
    }

    /// Helps until the launch is over. A thread that has just orchestrated need not look first.
    pub(crate) fn serve(&mut self, orchestrated: bool) {
        let mut is_needed = orchestrated && self.is_alone();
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
        let launch = self.launch;
        let (start, kernels) = (Instant::now(), launch.kernels.0.load(Relaxed));
        let idle = start - self.worked;
        if idle < SPIN {
            while start.elapsed() < GLANCE && !launch.is_over() {
                thread::yield_now();
            }
        } else {
            thread::park_timeout(LONGEST_NAP.min(idle / 8));
        }
        let steppers = launch.steppers.0.load(Relaxed) as u128;
        let ran = u128::from(launch.kernels.0.load(Relaxed) - kernels);
        let are_slow = ran * SHORT_TASK.as_nanos() < steppers * start.elapsed().as_nanos();
        if are_slow {
            launch.short_tasks.store(false, Relaxed);
        }
        (steppers == 0 || are_slow) && !launch.is_over()
    }

    /// Whether no thread is stepping the machine.
    fn is_alone(&self) -> bool {
        self.launch.steppers.0.load(Relaxed) == 0
    }

    /// Works in stints for as long as `go_on` says, and returns whether any core moved.
    fn work(&mut self, go_on: impl Fn(Stint) -> bool) -> bool {
        let mut ran = false;
        self.launch.steppers.0.fetch_add(1, Relaxed);
        loop {
            let stint = self.stint();
            ran |= stint != Stint::Empty;
            if !go_on(stint) || self.launch.is_over() {
                break;
            }
        }
        self.launch.steppers.0.fetch_sub(1, Relaxed);
        if ran {
            self.worked = Instant::now();
        }
        ran
    }

    fn stint(&mut self) -> Stint {
        let (launch, bus) = (self.launch, self.launch.silicon.bus());
        let (start, before) = (Instant::now(), launch.kernels.0.load(Relaxed));
        let (mut ran, mut collisions, mut outcome) = (0, 0, Stint::Empty);
        let mut machine = launch.lock_machine(&mut collisions);
        while ran < STINT {
            let Some((id, mut core)) = machine.take_core(bus) else {
                if machine.has_stopped() && launch.orchestrated.load(Acquire) {
                    launch.end();
                }
                return outcome;
            };
            drop(machine);
            outcome = Stint::Dry;
            (self.recruit)();
            let hw = bus.core(id, self.local);
            let step = core.step(&hw);
            machine = launch.lock_machine(&mut collisions);
            machine.return_core(id, core, step);
            if hw.role.ran_kernel.get() {
                ran += 1;
                launch
                    .kernels
                    .0
                    .store(launch.kernels.0.load(Relaxed) + 1, Relaxed);
                // Short tasks are collected in batches; after a long one, promptness is worth more.
                if !launch.short_tasks.load(Relaxed) {
                    machine.step_signalled_schedulers(bus);
                }
            }
        }
        drop(machine);
        let are_short = start.elapsed() < SHORT_TASK * STINT;
        if launch.short_tasks.load(Relaxed) != are_short {
            launch.short_tasks.store(are_short, Relaxed);
        }
        let by_others = launch.kernels.0.load(Relaxed) - before - u64::from(STINT);
        if collisions > STINT / 2 || are_short && by_others > u64::from(STINT / 4) {
            Stint::Crowded
        } else {
            Stint::Full
        }
    }
}

impl OrchestratorHardware for Processor<'_, RefCell<Hand<'_>>> {
    fn pause(&self) {
        let hand = &mut *self.role.borrow_mut();
        let has_worked = hand.is_alone() && hand.work(|_| false);
        if !has_worked && hand.is_needed() {
            hand.work(|_| false);
        }
    }
}
