//! The `DeviceRunner`, and the three states of a run.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use simpler_abi::record_ring::Link;
use simpler_abi::{Fault, Layout, Nanos, RINGS, RunDescription, Status};
use simpler_artifacts::log::span_names as spans;

use crate::args::Staged;
use crate::capture::{self, Capture};
use crate::device::{Allocation, Device};
use crate::device_phases::DevicePhases;
use crate::image::{self, Image};
use crate::markers::Markers;
use crate::turns::{Ticket, Turn};
use crate::{
    Args, CallConfig, CallableHandle, DeviceInfo, Error, Open, Result, Usage, WorkerConfig, lock,
};

/// How often the host looks at a run in flight, and how often when it has records to drain.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
const DRAIN_INTERVAL: Duration = Duration::from_millis(1);
/// How long a device that has timed out gets to stop.
const GRACE: Duration = Duration::from_millis(300);
/// Staging buffers kept for later runs: one in flight, and one being prepared.
const SPARE_STAGING: usize = 2;

const ARENA_PURPOSE: &str = "the rings, which --ring-task-window and --ring-dep-pool size";
const HEAP_PURPOSE: &str = "a ring's heap, which --ring-heap sizes";

/// What a successful run did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Tasks submitted, allocations included.
    pub tasks: u64,
    /// From the launch until the device had stopped, on the host's clock.
    pub run_time: Duration,
    /// What it took afterwards to write the artifacts.
    pub write_time: Duration,
    /// Diagnostic records that did not reach the host. The artifacts count them too.
    pub lost_records: u64,
}

/// How far a run in flight has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Tasks submitted so far.
    pub submitted: u64,
    /// Tasks finished.
    pub finished: u64,
}

/// Memory that runs take turns in. It only grows.
#[derive(Debug, Default)]
struct Resident {
    arena: Option<Arc<Allocation>>,
    heaps: [Option<Arc<Allocation>>; RINGS],
}

/// Runs callables on one device.
#[derive(Debug)]
pub(crate) struct DeviceRunner {
    pub(crate) device: Arc<Device>,
    config: WorkerConfig,
    resident: Mutex<Resident>,
    spare_staging: Mutex<Vec<Allocation>>,
}

/// What a run holds in every state.
#[derive(Debug)]
struct Run {
    runner: Arc<DeviceRunner>,
    callable: CallableHandle,
    config: CallConfig,
    staged: Staged,
    image: Image,
    arena: Arc<Allocation>,
    _heaps: Vec<Arc<Allocation>>,
    markers: Markers,
    started: Nanos,
}

/// A run whose arguments are on the device. It has touched nothing that another run uses.
#[derive(Debug)]
pub(crate) struct Prepared(Run);

/// A run that the device may be executing. Dropping it before it has stopped abandons the device.
struct Launched<'a> {
    run: &'a Run,
    has_stopped: bool,
    _turn: &'a Turn,
}

/// A run that has left the device. It holds nothing there.
#[derive(Debug)]
pub(crate) struct Finished {
    info: DeviceInfo,
    callable: CallableHandle,
    config: CallConfig,
    result: Result<(Outcome, Capture)>,
}

impl DeviceRunner {
    pub(crate) fn open(platform: &dyn Open, config: &WorkerConfig) -> Result<Arc<Self>> {
        let backend = platform.open(config)?;
        config.check_clusters(backend.info().clusters)?;
        let (resident, spare_staging) = Default::default();
        Ok(Arc::new(Self {
            device: Device::new(backend),
            config: config.clone(),
            resident,
            spare_staging,
        }))
    }

    pub(crate) fn describe(&self, config: &CallConfig) -> Result<RunDescription> {
        config.validate()?;
        image::describe(&self.device.info, &self.config, config)
    }

    pub(crate) fn prepare(
        self: Arc<Self>,
        callable: &CallableHandle,
        args: &mut Args<'_>,
        config: &CallConfig,
    ) -> Result<Prepared> {
        let mut markers = Markers::new(callable.hid(), self.config.device_strace);
        let started = markers.open();
        let description = RunDescription {
            phases: markers.wants_device_phases().into(),
            ..self.describe(config)?
        };
        if config.has_diagnostics() {
            capture::prepare_folder(config)?;
        }

        let start = markers.open();
        let staged = args.stage(&self.device, |bytes| self.take_staging(bytes))?;
        markers.close(spans::BIND_ARGS, start, "");

        let start = markers.open();
        let mut image = Image::new(
            description,
            &*callable.load(&self.device)?,
            &staged,
            &args.scalars,
        )?;
        let (arena, heaps) = self.reserve(&image.layout)?;
        image.place(arena.addr, std::array::from_fn(|ring| heaps[ring].addr));
        markers.close(spans::BIND_PREBUILT, start, "");
        markers.close(spans::BIND, started, "");

        let (callable, config) = (callable.clone(), config.clone());
        Ok(Prepared(Run {
            runner: self,
            callable,
            config,
            staged,
            image,
            arena,
            _heaps: heaps,
            markers,
            started,
        }))
    }

    fn take_staging(&self, bytes: u64) -> Result<Allocation> {
        let spare = lock(&self.spare_staging)
            .pop()
            .filter(|spare| spare.bytes >= bytes);
        spare.map_or_else(
            || {
                self.device
                    .allocate(bytes, Usage::Dense, "the tensor arguments")
            },
            Ok,
        )
    }

    fn reserve(&self, layout: &Layout) -> Result<(Arc<Allocation>, Vec<Arc<Allocation>>)> {
        let ensure = |slot: &mut Option<Arc<Allocation>>, bytes, usage, purpose| {
            let memory = match slot.take().filter(|memory| memory.bytes >= bytes) {
                Some(memory) => memory,
                None => Arc::new(self.device.allocate(bytes, usage, purpose)?),
            };
            Ok(Arc::clone(slot.insert(memory)))
        };
        let resident = &mut *lock(&self.resident);
        let arena = ensure(
            &mut resident.arena,
            layout.end.bytes(),
            Usage::Sparse,
            ARENA_PURPOSE,
        )?;
        let heaps = (resident.heaps.iter_mut().zip(layout.run.rings))
            .map(|(slot, sizes)| ensure(slot, sizes.heap, Usage::Dense, HEAP_PURPOSE));
        Ok((arena, heaps.collect::<Result<_>>()?))
    }
}

impl Prepared {
    /// Takes a place in the device's line.
    pub(crate) fn queue(&self) -> Ticket {
        self.0.runner.device.turns.join()
    }

    /// Waits for its turn, and sees the run through. `progress` is kept up to date meanwhile.
    ///
    /// `collect` takes the outputs before the turn passes on, as the next run may lose the device.
    pub(crate) fn execute(
        self,
        ticket: Ticket,
        progress: Option<&Mutex<Progress>>,
        collect: impl FnOnce(&Staged) -> Result<()>,
    ) -> Finished {
        let (mut run, turn) = (self.0, ticket.wait());
        let mut markers = std::mem::take(&mut run.markers);
        let mut result = run.execute(&turn, &mut markers, progress);
        if result.is_ok() {
            let start = markers.open();
            result = collect(&run.staged).and(result);
            markers.close(spans::VALIDATE, start, "");
        }
        let status = result.as_ref().err().and_then(Error::status);
        let attributes = status.map(|status| format!("status={}", status.code()));
        markers.close(spans::RUN, run.started, attributes.as_deref().unwrap_or(""));

        let Run {
            runner,
            staged,
            callable,
            config,
            ..
        } = run;
        let mut spare = lock(&runner.spare_staging);
        if spare.len() < SPARE_STAGING {
            spare.push(staged.staging);
        }
        Finished {
            info: runner.device.info,
            callable,
            config,
            result,
        }
    }
}

impl Run {
    fn execute(
        &self,
        turn: &Turn,
        markers: &mut Markers,
        progress: Option<&Mutex<Progress>>,
    ) -> Result<(Outcome, Capture)> {
        let (layout, arena) = (&self.image.layout, &*self.arena);
        let mut capture = Capture::new(layout);
        capture.read_clock(&self.runner.device)?;
        let (start, launched_at) = (markers.open(), Instant::now());
        let launched = self.launch(turn)?;
        // While the device works, and before anything that could crash the process.
        markers.flush();
        let stopped = launched.wait(&mut capture, progress);
        let run_time = launched_at.elapsed();
        markers.close(spans::RUNNER_RUN, start, "");
        stopped?;

        if let Some(buffer) = layout.phases {
            let phases = DevicePhases::read(arena, buffer, layout.run.threads as usize)?;
            markers.device_spans(phases.spans(self.runner.device.info.chip.counter_hz));
        }
        if let Some(fault) = self.fault()? {
            return Err(fault);
        }
        let tasks = arena.load(Layout::TOTAL)?.saturating_sub(1);
        capture.finish(arena, tasks)?;
        capture.read_clock(&self.runner.device)?;
        Ok((
            Outcome {
                tasks,
                run_time,
                write_time: Duration::ZERO,
                lost_records: 0,
            },
            capture,
        ))
    }

    fn launch<'a>(&'a self, turn: &'a Turn) -> Result<Launched<'a>> {
        let (layout, arena) = (&self.image.layout, &*self.arena);
        arena.write_at(0, self.image.bytes())?;
        if let Some(buffer) = layout.phases {
            DevicePhases::reset(arena, buffer, layout.run.threads as usize)?;
        }
        let backend = self.runner.device.backend()?;
        let launched = Launched {
            run: self,
            has_stopped: false,
            _turn: turn,
        };
        // SAFETY: the turn keeps other runs off the device. The image names only this device's
        // code and allocations that `self` holds, and `Launched` borrows `self` until the device
        // has stopped or been abandoned.
        unsafe { backend.launch(&layout.run) }.map(|()| launched)
    }

    fn fault(&self) -> Result<Option<Error>> {
        if self.arena.load(Layout::FAULT_STATE)? != Fault::LATCHED {
            return Ok(None);
        }
        let (fault, timeout) = (
            self.arena.read_struct(Layout::FAULT)?,
            self.runner.config.scheduler_timeout,
        );
        Ok(Some(Error::from_fault(
            &fault,
            self.callable.callable(),
            timeout,
        )))
    }

    /// Puts what the runtime latched, if anything, before the error of a failed wait.
    fn explain(&self, then: Error) -> Error {
        match self.fault() {
            Ok(Some(fault)) => Error::Escalated {
                fault: Box::new(fault),
                then: Box::new(then),
            },
            _ => then,
        }
    }

    fn progress(&self) -> Result<Progress> {
        let threads = 0..self.image.layout.run.threads as usize;
        let finished = threads
            .map(|thread| self.arena.load(Layout::completed(thread)))
            .sum::<Result<_>>()?;
        Ok(Progress {
            finished,
            submitted: self.arena.load(Layout::SUBMITTED)?,
        })
    }
}

impl Launched<'_> {
    /// Drains records until the device has stopped. On an error it has been abandoned.
    fn wait(mut self, capture: &mut Capture, progress: Option<&Mutex<Progress>>) -> Result<()> {
        let result = self.watch(capture, progress);
        match &result {
            Ok(()) => self.has_stopped = true,
            Err(error) => self.run.runner.device.abandon(error.to_string()),
        }
        result
    }

    fn watch(&self, capture: &mut Capture, progress: Option<&Mutex<Progress>>) -> Result<()> {
        let (run, runner) = (self.run, &self.run.runner);
        let interval = if run.config.has_diagnostics() {
            DRAIN_INTERVAL
        } else {
            WATCH_INTERVAL
        };
        let (mut pause, mut failed_at) = (interval, None);
        while !runner
            .device
            .backend()?
            .wait(pause)
            .map_err(|error| run.explain(error))?
        {
            let was_crowded = capture.drain(&run.arena)?;
            pause = if was_crowded { interval / 20 } else { interval };
            if let Some(progress) = progress {
                *lock(progress) = run.progress()?;
            }
            if let Some(fault) = run.fault()? {
                // After any other fault, kernels in flight have their usual time to return.
                let timed_out = fault.status() == Some(Status::SchedulerTimeout);
                let limit = if timed_out {
                    GRACE
                } else {
                    runner.config.scheduler_timeout
                };
                if failed_at.get_or_insert_with(Instant::now).elapsed() > limit {
                    return Err(fault);
                }
            }
        }
        Ok(())
    }
}

impl Drop for Launched<'_> {
    fn drop(&mut self) {
        if !self.has_stopped {
            self.run
                .runner
                .device
                .abandon("a run was not seen to stop".to_owned());
        }
    }
}

impl Finished {
    /// Writes the artifacts.
    pub(crate) fn finalize(self) -> Result<Outcome> {
        let Self {
            info,
            callable,
            config,
            result,
        } = self;
        if config.has_diagnostics() {
            capture::set_aside_stale(&config, result.is_ok());
        }
        let (mut outcome, capture) = result?;
        if config.has_diagnostics() {
            let start = Instant::now();
            outcome.lost_records =
                capture.write(&config.output_prefix, &info, callable.callable())?;
            outcome.write_time = start.elapsed();
        }
        Ok(outcome)
    }
}
