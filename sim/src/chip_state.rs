//! What the actors of a launch share on either clock: the arena, the registers and the code.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use simpler_abi::features::DFX;
use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{self, Call, Dispatch, Part, payload};
use simpler_abi::{Chip, CoreId, DeviceAddr, Layout, Memory, Mode, Register, Step, TaskId, Word};
use simpler_aicore::{
    Begun, Core, CoreHardware, CoreScheduler, KernelContext, KernelFn, KernelHardware,
    call_kernel_from_payload,
};
use simpler_graph::{Error, OrchestratorHardware, Result};
use simpler_host::guard::guarded;
use simpler_host::process::crash;
use simpler_host::timing_only::Withheld;
use simpler_tile::timer::whole;

use crate::check::{self, Caller, Checker, Checking};
use crate::code::{Entry, Table};
use crate::foreign::{self, Cluster, ClusterMemory};
use crate::gang::Membership;
use crate::marks::{Detail, Marks, Tracer};
use crate::memory::Mapping;
use crate::pmu::Unit;
use crate::stream::Stream;
use crate::timing_only::{Skipping, TimingOnly};
use crate::virtual_time::AicpuCache;

/// One core's registers.
#[derive(Debug, Default)]
pub(crate) struct Window {
    pub(crate) core: CoreId,
    pub(crate) physical_id: u32,
    pub(crate) command: AtomicU32,
    pub(crate) cond: AtomicU32,
}

impl Window {
    #[inline]
    pub(crate) fn read(&self, register: Register) -> u32 {
        match register {
            Register::Command => self.command.load(Acquire),
            Register::Cond => self.cond.load(Acquire),
            Register::FastPath => 0,
        }
    }
}

/// The payload that a core has been commanded to run.
pub(crate) struct PostedCall<'a, M: ?Sized> {
    pub(crate) core: CoreId,
    /// The arena, as that core sees it.
    pub(crate) memory: &'a M,
    pub(crate) call: Call,
    pub(crate) at: Word,
}

#[derive(Debug)]
pub(crate) struct ChipState {
    pub(crate) chip: Chip,
    pub(crate) layout: Layout,
    code: Arc<Table>,
    pub(crate) checker: Arc<Checker>,
    arena: Arc<Mapping>,
    /// By physical id.
    pub(crate) windows: Vec<Window>,
    /// By core id.
    physical_ids: Vec<u32>,
    /// By physical id, if the run counts.
    pub(crate) units: Vec<Unit>,
    pub(crate) marks: Option<Marks>,
    shared: ClusterMemory,
    pub(crate) timing_only: Option<TimingOnly>,
}

impl ChipState {
    pub(crate) fn new(
        chip: Chip,
        layout: Layout,
        arena: Arc<Mapping>,
        code: Arc<Table>,
        checker: Checker,
        marks: Option<Marks>,
        withheld: Option<Arc<Withheld>>,
    ) -> Self {
        let mut windows: Vec<_> = (0..chip.physical_cores)
            .map(|_| Window::default())
            .collect();
        let width = layout.run.width();
        let wire = |core| {
            let (cluster, lane) = width.place(core);
            let physical_id = chip.physical_id(cluster, lane);
            windows[physical_id as usize] = Window {
                core,
                physical_id,
                ..Window::default()
            };
            physical_id
        };
        let physical_ids = width.core_ids().map(wire).collect();
        let counted = if layout.run.pmu == 0 {
            0
        } else {
            chip.physical_cores
        };
        Self {
            units: (0..counted).map(|_| Unit::default()).collect(),
            marks,
            shared: ClusterMemory::default(),
            timing_only: withheld.map(TimingOnly::new),
            chip,
            layout,
            code,
            checker: Arc::new(checker),
            arena,
            windows,
            physical_ids,
        }
    }

    #[inline]
    pub(crate) fn arena(&self) -> &[AtomicU64] {
        self.arena.words()
    }

    pub(crate) fn aicpu_cache(&self) -> Option<&AicpuCache> {
        self.arena.aicpu_cache()
    }

    #[inline]
    pub(crate) fn window_of(&self, core: CoreId) -> &Window {
        &self.windows[self.physical_ids[core.0 as usize] as usize]
    }

    /// Which vector core of its cluster `core` is.
    pub(crate) fn lane(&self, core: CoreId) -> usize {
        self.layout.run.width().place(core).1.saturating_sub(1) as usize
    }

    /// The gang of the task that `core` has last been commanded to run, if it has one.
    #[inline]
    pub(crate) fn membership(&self, core: CoreId) -> Option<Membership> {
        if self.arena().load(Layout::HAS_SLOW_TASKS, Relaxed) == 0 {
            return None;
        }
        let command = self.window_of(core).read(Register::Command);
        let at = (1..protocol::EXIT)
            .contains(&command)
            .then(|| self.layout.payload(core, Dispatch(command)))?;
        let part: Part = self.arena().read(at + payload::PART);
        let block = (part.is_synchronised == 0).then_some(part.block);
        let key = (self.arena().load(at + payload::TASK, Relaxed), block);
        (part.gang > 1).then_some(Membership {
            key,
            size: part.gang.into(),
            command,
        })
    }

    /// The PMU of `core`, in a run that counts.
    pub(crate) fn unit_of(&self, core: CoreId) -> &Unit {
        &self.units[self.physical_ids[core.0 as usize] as usize]
    }

    pub(crate) fn take_counts(&self, core: CoreId) -> Counts {
        self.chip
            .pmu
            .take(|at| self.unit_of(core).read(&self.chip, at))
    }

    /// Runs a posted kernel on the wall clock.
    #[inline]
    pub(crate) fn run_kernel(
        &self,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
        hw: &impl KernelHardware,
        local: &mut [u8],
    ) -> Result {
        if DFX && posted.call.counted != 0 {
            return self.run_counted(posted, hw, local);
        }
        self.call(posted, hw, None, None, local)
    }

    #[cold]
    fn run_counted(
        &self,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
        hw: &impl KernelHardware,
        local: &mut [u8],
    ) -> Result {
        let width = self.layout.run.width();
        let tracer = Tracer::start(posted.core, width, Detail::Sums);
        let result = self.call(posted, hw, Some(&tracer), None, local);
        if let (mut recorder, Some(stopwatch)) = tracer.finish() {
            let total = stopwatch.total();
            self.unit_of(posted.core).count(
                &self.chip,
                width.kind(posted.core),
                whole(total),
                stopwatch.sums(total),
                recorder.program().totals(),
            );
        }
        result
    }

    /// Calls a posted kernel, and tells `tracer` all that it reports.
    #[inline]
    pub(crate) fn call(
        &self,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
        hw: &impl KernelHardware,
        tracer: Option<&Tracer>,
        skipping: Option<&Skipping>,
        local: &mut [u8],
    ) -> Result {
        let probe = tracer.map(|it| it as _);
        let context = KernelContext { hw, probe, local };
        let PostedCall {
            core,
            memory,
            call,
            at,
        } = *posted;
        let task = TaskId::from_bits(memory.load(at + payload::TASK, Relaxed));
        tracer.inspect(|it| it.is_skipped.set(skipping.is_some()));
        let entry = self.code.get(call.code);
        crash::in_kernel(core, task, call.kernel, || match entry {
            Some(Entry::Kernel(function)) if self.checker.is_sanitizing() => {
                self.call_checked(function, context, posted)
            }
            Some(Entry::Kernel(function)) => self.call_safe(function, context, posted),
            Some(Entry::Foreign(kernel)) => {
                let args = &self.arena()[at.0..at.0 + payload::WORDS][payload::ARGS..];
                let cluster = Cluster {
                    chip: &self.chip,
                    memory: &self.shared,
                    index: self.layout.run.width().place(core).0,
                };
                let checked = self.begin_checks(posted);
                let stream = Stream::new(tracer.map(|it| it as _), &checked).skipping(skipping);
                // SAFETY: whoever registered the kernel vouched for it, given the arguments of the
                // kernel ABI, and that is what the payload holds.
                unsafe { foreign::call(kernel, context, cluster, &stream, call, args) }
            }
            _ => Err(Error::new("the task's code address is no kernel")),
        })
    }

    #[inline]
    fn call_safe(
        &self,
        function: KernelFn,
        context: KernelContext<'_>,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
    ) -> Result {
        let arena = DeviceAddr(self.layout.run.arena);
        // SAFETY: the core loop calls this only with the payload of a task just posted.
        guarded(|| unsafe {
            call_kernel_from_payload(
                function,
                context,
                posted.call,
                posted.memory,
                arena,
                posted.at,
            )
        })
    }

    #[cold]
    fn call_checked(
        &self,
        function: KernelFn,
        context: KernelContext<'_>,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
    ) -> Result {
        let checking = Checking {
            call: self.begin_checks(posted),
            next: context.probe,
        };
        let context = KernelContext {
            hw: context.hw,
            probe: Some(&checking),
            local: context.local,
        };
        self.call_safe(function, context, posted)
    }

    /// Reads the payload from the arena itself, as a kernel in C does.
    fn begin_checks(&self, posted: &PostedCall<'_, impl Memory + ?Sized>) -> check::Call<'_> {
        let PostedCall { core, call, at, .. } = *posted;
        let arena = self.arena();
        let caller = Caller {
            task: TaskId::from_bits(arena.load(at + payload::TASK, Relaxed)),
            kernel: call.kernel,
            core,
            lane: self.layout.run.width().place(core).1 as u8,
            part: arena.read(at + payload::PART),
        };
        let arg = |index: u16| arena.load(at + payload::ARGS + index.into(), Relaxed);
        let place = |address| Word::at(DeviceAddr(address), DeviceAddr(self.layout.run.arena));
        let tensors = (0..call.tensors).map(|index| arena.read(place(arg(index))));
        let scalars = (call.tensors..call.tensors + call.scalars).map(arg);
        check::Call::new(&self.checker, &self.chip, caller, tensors, scalars)
    }

    /// The body of the orchestrator's thread.
    ///
    /// # Safety
    /// As for [`simpler_aicpu::orchestrate`].
    pub(crate) unsafe fn orchestrate(&self, hw: &impl OrchestratorHardware) {
        let entry = self.code.get(self.layout.run.orchestration);
        // SAFETY: the caller's promise.
        unsafe {
            simpler_aicpu::orchestrate(hw, &self.layout, |runtime, arguments| match entry {
                Some(Entry::Orchestration(function)) => (self.checker.findings.submits())
                    .follow(runtime, |it| {
                        crash::in_orchestration(|| function.call(it, arguments))
                    }),
                _ => Err(Error::new("its address is no orchestration function")),
            });
        }
    }
}

/// What runs on one core.
#[derive(Debug)]
pub(crate) enum Resident {
    Core(Core),
    Scheduler(Box<CoreScheduler>),
}

impl Resident {
    pub(crate) fn new(layout: &Layout, core: CoreId) -> Self {
        match (layout.run.mode(), layout.run.width().place(core)) {
            (Mode::OnCores, (cluster, 1)) => {
                Self::Scheduler(Box::new(CoreScheduler::new(layout, cluster)))
            }
            _ => Self::Core(Core::new(layout, core)),
        }
    }

    #[inline]
    pub(crate) fn step(&mut self, hw: &impl CoreHardware) -> Step {
        match self {
            Self::Core(core) => core.step(hw),
            Self::Scheduler(scheduler) => scheduler.step(hw),
        }
    }

    /// Reports the task whose end was put off.
    pub(crate) fn finish(&mut self, hw: &impl CoreHardware, begun: Begun) {
        match self {
            Self::Core(core) => core.finish(hw, begun, Ok(())),
            Self::Scheduler(scheduler) => scheduler.finish(hw, begun),
        }
    }

    #[inline]
    pub(crate) fn has_exited(&self) -> bool {
        match self {
            Self::Core(core) => core.has_exited(),
            Self::Scheduler(scheduler) => scheduler.has_exited(),
        }
    }
}
