//! One launch, as the host and the simulator's threads share it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use simpler_abi::{
    Chip, CoreId, DeviceAddr, Fault, Layout, Memory, Queue, RunDescription, Stall, TaskId, Word,
};
use simpler_graph::readiness::Slots;
use simpler_host::findings::Collector;
use simpler_host::timing_only::Withheld;
use simpler_host::{Error, Result, Simulation, lock};

use crate::check::Checker;
use crate::chip_state::ChipState;
use crate::code::Table;
use crate::gang::{Barrier, Locals};
use crate::memory::AddressSpace;
use crate::{Marks, virtual_time, wall};

/// A launch that ends within this is faster on the orchestrator's thread alone.
const HEAD_START: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub(crate) enum Clock {
    Wall(Box<wall::Shared>),
    Virtual(virtual_time::Shared),
}

/// What a launch takes from its simulator.
pub(crate) struct Resources {
    pub(crate) chip: Chip,
    pub(crate) simulation: Simulation,
    pub(crate) memory: Arc<AddressSpace>,
    pub(crate) code: Arc<Table>,
    pub(crate) locals: Arc<Locals>,
    pub(crate) marks: Option<Marks>,
    pub(crate) withheld: Option<Arc<Withheld>>,
    pub(crate) findings: Arc<Collector>,
}

#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) chip_state: ChipState,
    pub(crate) clock: Clock,
    /// Keeps every allocation mapped for as long as a thread is inside the launch.
    _memory: Arc<AddressSpace>,
    locals: Arc<Locals>,
    /// The barriers of the gangs that are running.
    barriers: Mutex<Vec<Arc<Barrier>>>,
    started: Instant,
    over: AtomicBool,
    /// What went wrong in the simulator itself.
    broken: OnceLock<String>,
    ended: (Mutex<()>, Condvar),
}

impl Launch {
    /// # Safety
    /// As for [`Backend::launch`](simpler_host::Backend::launch).
    pub(crate) unsafe fn new(resources: Resources, arena: DeviceAddr) -> Result<Self> {
        let Resources {
            chip,
            simulation,
            memory,
            code,
            locals,
            marks,
            withheld,
            findings,
        } = resources;
        let mapping = Arc::clone(memory.find(arena, size_of::<RunDescription>())?.0);
        let layout = Layout::new(mapping.words().read(Word(0)))
            .filter(|layout| {
                layout.end.0 <= mapping.words().len() && layout.run.clusters <= chip.clusters
            })
            .ok_or_else(|| Error::device("the run description does not fit the device"))?;
        if matches!(simulation, Simulation::Virtual(_)) && !chip.has_coherent_copies {
            mapping.model_aicpu_cache();
        }
        // SAFETY: the caller's promise.
        let checker =
            unsafe { Checker::new(findings, Arc::clone(&memory), mapping.words(), &layout) };
        Ok(Self {
            clock: match simulation {
                Simulation::Wall(_) => Clock::Wall(Box::new(wall::Shared::new(&layout))),
                Simulation::Virtual(seed) => {
                    Clock::Virtual(virtual_time::Shared::new(&chip, &layout, seed))
                }
            },
            chip_state: ChipState::new(chip, layout, mapping, code, checker, marks, withheld),
            _memory: memory,
            locals,
            barriers: Mutex::default(),
            started: Instant::now(),
            over: AtomicBool::new(false),
            broken: OnceLock::new(),
            ended: Default::default(),
        })
    }

    /// Does one thread's part, with `local` as a core's own memory. `recruit` brings in another.
    pub(crate) fn join(&self, orchestrates: bool, local: &mut [u8], recruit: &dyn Fn()) {
        match &self.clock {
            Clock::Wall(shared) => {
                wall::WorkerThread::new(self, shared, local, recruit).run(orchestrates)
            }
            Clock::Virtual(shared) if orchestrates => virtual_time::run(self, shared, local),
            Clock::Virtual(_) => {}
        }
    }

    /// Steps the cores of a gang at once.
    pub(crate) fn run_gang<T: Send>(
        &self,
        members: &mut [(CoreId, T)],
        local: &mut [u8],
        step: impl Fn(CoreId, &mut T, &mut [u8], &Barrier) + Sync,
    ) {
        let refuse = |cause: io::Error| {
            self.break_down(&format!(
                "no thread for a kernel that runs beside others: {cause}"
            ))
        };
        let barrier = Arc::new(Barrier::new(members.iter().map(|it| it.0).collect()));
        lock(&self.barriers).push(Arc::clone(&barrier));
        self.locals
            .run(members, &barrier, local, step)
            .unwrap_or_else(refuse);
        lock(&self.barriers).retain(|it| !Arc::ptr_eq(it, &barrier));
    }

    /// To a scheduler, a kernel at a barrier looks as hung as the one that it waits for. The host
    /// reads a timeout again until it gives up on the device, so it finds the correction.
    fn blame_the_awaited(&self) -> Option<()> {
        let memory = self.chip_state.arena();
        let layout = &self.chip_state.layout;
        let mut fault = Fault::latched(memory).filter(|it| it.stall == Stall::Kernel as u32)?;
        let awaited = lock(&self.barriers)
            .iter()
            .find_map(|it| it.awaited_by(CoreId(fault.core)))?;
        let form = Slots::new(memory, layout)
            .header(TaskId::from_bits(fault.task))
            .form;
        if form.queue() == Queue::Mix {
            fault.kernel = form.kernels[layout.run.width().place(awaited).1 as usize].into();
        }
        fault.core = awaited.0;
        memory.write(Layout::FAULT, &fault);
        Some(())
    }

    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.over.load(Acquire)
    }

    /// Ends the launch for every thread, and wakes the host.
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
        // On the wall clock the schedulers spend nothing on looking for a cancel.
        if matches!(self.clock, Clock::Wall(_)) {
            Fault::latch_if_cancelled(self.chip_state.arena());
        }
        while !self.is_over() && self.started.elapsed() < HEAD_START {
            thread::yield_now();
        }
        if !self.is_over() {
            recruit();
        }
        let guard = lock(&self.ended.0);
        let ended = &self.ended.1;
        drop(
            ended
                .wait_timeout_while(guard, timeout, |()| !self.is_over())
                .unwrap_or_else(PoisonError::into_inner),
        );
        let is_over = self.is_over();
        if let Some(message) = self.broken.get() {
            return Err(Error::device(format_args!(
                "the simulator broke down: {message}"
            )));
        }
        // Every thread may be caught in user code, and the host runs none.
        match &self.clock {
            _ if is_over => {}
            Clock::Wall(shared) => shared.keep_watch(&self.chip_state),
            Clock::Virtual(shared) => shared.keep_watch(&self.chip_state),
        }
        self.blame_the_awaited();
        Ok(is_over)
    }
}
