//! The three states of a run: prepared, launched and finished.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use simpler_abi::record_ring::Link;
use simpler_abi::{Fault, Layout, Mode, Nanos, RINGS, Status, TaskId, TaskLabel, Word};
use simpler_capture::charges::{Charges, Source};
use simpler_capture::findings::Findings;
use simpler_capture::log::span_names as spans;
use zerocopy::IntoBytes;

use crate::backend::Simulation;
use crate::capture::Capture;
use crate::device::{Allocation, Device, Submission};
use crate::device_phases::DevicePhases;
use crate::findings::{self, Submits};
use crate::image::Image;
use crate::markers::Markers;
use crate::staging::Staged;
use crate::ticket_queue::{Ticket, Turn};
use crate::{
    Backend, CallConfig, CallableHandle, DeviceInfo, Error, Outcome, Progress, Result, Runtime,
    Scheduler, WorkerConfig, lock, waiting,
};

/// How often the host looks at a run in flight that has records to drain.
const DRAIN_INTERVAL: Duration = Duration::from_millis(1);
/// How long a device that has timed out, or whose run is cancelled, gets to stop.
const GRACE: Duration = Duration::from_millis(300);

/// What a run holds until it has left the device.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) device: Arc<Device>,
    pub(crate) worker_config: Arc<WorkerConfig>,
    pub(crate) submission: Submission,
    pub(crate) callable: CallableHandle,
    pub(crate) config: CallConfig,
    pub(crate) staged: Staged,
    pub(crate) image: Image,
    pub(crate) arena: Arc<Allocation>,
    pub(crate) heaps: Vec<Arc<Allocation>>,
    pub(crate) scheduler_reason: Option<&'static str>,
    /// Those of a graph that the host has built.
    pub(crate) submits: Submits,
    pub(crate) _open: Arc<dyn Backend>,
}

/// A run whose arguments are on the device. It has touched nothing that another run uses.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) run: Run,
    pub(crate) capture: Capture,
    pub(crate) markers: Markers,
    pub(crate) started: Nanos,
    /// The attributes that tell it from the run before it and the run after.
    pub(crate) identity: String,
    pub(crate) ticket: Ticket,
}

/// A run that the device may be executing. Dropping it before it has stopped kills it, or else
/// abandons the device.
struct Launched<'a> {
    run: &'a Run,
    has_stopped: bool,
    _turn: &'a Turn,
}

/// What the device has counted in a run.
struct Counts {
    /// The submits.
    tasks: u64,
    /// Those that were allocations or dummies, or were skipped.
    without_kernel: u64,
    heap_used: [u64; RINGS],
}

impl Counts {
    /// Takes them in one copy, since each copy from an NPU is a call of its driver.
    fn read(arena: &Allocation, layout: &Layout) -> Result<Self> {
        let first = Layout::SUBMITTED;
        let mut words = vec![0u64; layout.skipped(layout.run.agents() - 1).0 + 1 - first.0];
        arena.read_at(first.bytes(), words.as_mut_bytes())?;
        let word = |at: Word| words[at.0 - first.0];
        let allocations = layout.completed(layout.run.schedulers());
        let skipped = layout.run.dispatchers().map(|agent| layout.skipped(agent));
        Ok(Self {
            tasks: word(first),
            without_kernel: (skipped.chain([allocations]).map(word)).fold(0, u64::saturating_add),
            heap_used: std::array::from_fn(|ring| word(Layout::heap_used(ring))),
        })
    }
}

/// A run that has left the device. It holds nothing there.
#[derive(Debug)]
pub(crate) struct Finished {
    info: DeviceInfo,
    callable: CallableHandle,
    config: CallConfig,
    capture: Capture,
    result: Result<Outcome>,
}

impl Prepared {
    /// Waits for its turn, and sees the run through. `progress` is kept up to date meanwhile.
    ///
    /// `collect` takes the outputs before the turn passes on, as the next run may lose the device.
    pub(crate) fn execute(
        self,
        progress: Option<&Mutex<Progress>>,
        collect: impl FnOnce(&mut Staged) -> Result<()>,
    ) -> Finished {
        let Self {
            mut run,
            mut capture,
            mut markers,
            started,
            identity,
            ticket,
        } = self;
        let turn = ticket.wait();
        let result = run.execute(&turn, &mut capture, &mut markers, progress);
        let mut result = findings::judge(result, &capture.findings.findings);
        run.staged.inputs.record(result.as_ref().err());
        if result.is_ok() {
            let start = markers.open();
            result = collect(&mut run.staged).and(result);
            markers.close(spans::VALIDATE, start, "");
        }
        let info = run.device.info;
        let Run {
            callable, config, ..
        } = run;
        let start = markers.open();
        drop(turn);
        markers.close(spans::CLAIM_RELEASE, start, "");
        markers.close_run(started, &identity, result.as_ref().err());
        Finished {
            info,
            callable,
            config,
            capture,
            result,
        }
    }
}

impl Run {
    fn execute(
        &self,
        turn: &Turn,
        capture: &mut Capture,
        markers: &mut Markers,
        progress: Option<&Mutex<Progress>>,
    ) -> Result<Outcome> {
        let layout = &self.image.layout;
        let arena = &*self.arena;
        let device = &self.device;
        device.unless_cancelled(self.submission)?;
        device.backend()?;
        self.staged.inputs.check(&self.staged.tensors)?;
        for heap in self.heaps_to_wipe() {
            heap.wipe_beyond(0)?;
            // Until the run has said how much.
            heap.set_used(heap.bytes);
        }
        capture.start(device, layout)?;
        let start = markers.open();
        let launched_at = Instant::now();
        let launched = self.launch(turn)?;
        // While the device works, and before anything that could crash the process.
        markers.flush();
        let stopped = launched.wait(capture, progress);
        let run_time = launched_at.elapsed();
        markers.close(spans::RUNNER_RUN, start, "");
        stopped?;

        let counts = Counts::read(arena, layout)?;
        for (heap, used) in self.heaps_to_wipe().iter().zip(counts.heap_used) {
            heap.set_used(used);
        }
        capture.charges = device.backend()?.charges();
        if let (Some(Simulation::Virtual(seed)), Some(charges)) =
            (device.info.simulation, &capture.charges)
        {
            markers.note_virtual_clock(seed, charges);
        }
        if let Some(buffer) = layout.phases {
            let phases = DevicePhases::read(arena, buffer, layout.run.threads as usize)?;
            markers.device_spans(phases.spans(device.info.chip.counter_hz));
        }
        if let Some(fault) = self.fault()? {
            self.salvage(capture);
            return Err(fault);
        }
        let tasks = counts.tasks;
        capture.finish(arena, layout, tasks)?;
        let charged = |part: fn(&Charges) -> u64| {
            Duration::from_nanos(capture.charges.as_ref().map_or(0, part))
        };
        Ok(Outcome {
            tasks,
            kernel_tasks: tasks.saturating_sub(counts.without_kernel),
            run_time,
            virtual_time: device.backend()?.modelled_time(),
            kernel_time: charged(Charges::time_ns),
            cpu_kernel_time: charged(|it| it.time_from(Source::CpuTime)),
            is_uncalibrated: capture.charges.as_ref().is_some_and(|it| !it.calibrated),
            guessed_kernel_time: charged(Charges::guessed_ns),
            virtual_start: Duration::ZERO,
            scheduler: if layout.run.mode() == Mode::OnCores {
                Scheduler::Aicore
            } else {
                Scheduler::Aicpu
            },
            scheduler_reason: self.scheduler_reason,
            write_time: Duration::ZERO,
            lost_records: 0,
            is_sanitized: self.worker_config.sanitize,
            findings: Vec::new(),
        })
    }

    /// The rings' heaps on an NPU. The simulator's orchestrator poisons each output as it places it,
    /// and a graph that the host builds has had its heap wiped.
    fn heaps_to_wipe(&self) -> &[Arc<Allocation>] {
        let is_simulated = self.device.info.simulation.is_some();
        match is_simulated || self.worker_config.runtime == Runtime::HostBuildGraph {
            true => &[],
            false => &self.heaps,
        }
    }

    fn launch<'a>(&'a self, turn: &'a Turn) -> Result<Launched<'a>> {
        let layout = &self.image.layout;
        let arena = &*self.arena;
        arena.write_at(0, self.image.bytes())?;
        if let Some(buffer) = layout.phases {
            DevicePhases::reset(arena, buffer, layout.run.threads as usize)?;
        }
        let backend = self.device.backend()?;
        let launched = Launched {
            run: self,
            has_stopped: false,
            _turn: turn,
        };
        // SAFETY: the turn keeps other runs off the device. The image names only this device's
        // code and allocations that `self` holds, and `Launched` borrows `self` until the device
        // has stopped or been abandoned.
        unsafe { backend.launch(&layout.run, self.callable.callable()) }.map(|()| launched)
    }

    fn fault(&self) -> Result<Option<Error>> {
        let is_latched = self.arena.load(Layout::FAULT_STATE)? == Fault::LATCHED;
        // A run that has been told of its cancel fails, whether or not the device has looked.
        if let Err(cancelled) = self.device.unless_cancelled(self.submission)
            && (is_latched || self.arena.load(Layout::CANCEL)? != 0)
        {
            return Ok(Some(cancelled));
        }
        if !is_latched {
            return Ok(None);
        }
        let mut fault: Fault = self.arena.read_struct(Layout::FAULT)?;
        let task = TaskId::from_bits(fault.task);
        if task != TaskId::NONE
            && let Some(label) = self.arena.task_label(&self.image.layout, task)?
        {
            fault.label = TaskLabel::label(label);
        }
        let timeout = self.worker_config.scheduler_timeout;
        Ok(Some(Error::from_fault(
            &fault,
            self.callable.callable(),
            timeout,
        )))
    }

    /// Takes what the checks have found.
    fn findings(&self) -> Findings {
        let mut found = (self.device.backend()).map_or_else(|_| Vec::new(), |it| it.findings());
        found.iter_mut().for_each(|it| self.submits.annotate(it));
        if self.worker_config.sanitize {
            found.extend_from_slice(self.callable.examine());
        }
        Findings {
            sanitized: self.worker_config.sanitize,
            findings: findings::finish(self.callable.callable(), found),
        }
    }

    fn salvage(&self, capture: &mut Capture) {
        if let Err(cause) = capture.salvage(&self.arena, &self.image.layout) {
            log::debug!("the failed run's last records cannot be read: {cause}");
        }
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
        let layout = &self.image.layout;
        let finished = (0..layout.run.agents())
            .map(|agent| self.arena.load(layout.completed(agent)))
            .sum::<Result<u64>>()?;
        let submitted = self.arena.load(Layout::SUBMITTED)?;
        Ok(Progress {
            // Joins finish too, though nobody submitted them.
            finished: submitted.min(finished),
            submitted,
        })
    }
}

impl Launched<'_> {
    /// Drains records until the device has stopped. On an error the run has been killed, or else
    /// the device abandoned.
    fn wait(mut self, capture: &mut Capture, progress: Option<&Mutex<Progress>>) -> Result<()> {
        let result = self.watch(capture, progress);
        self.has_stopped = result.is_ok() || self.kill();
        capture.findings = self.run.findings();
        if let Err(error) = &result {
            self.run.salvage(capture);
            if !self.has_stopped {
                self.run.device.abandon(error.to_string());
            }
        }
        result
    }

    fn kill(&self) -> bool {
        self.run.device.backend().is_ok_and(|it| it.kill())
    }

    fn watch(&self, capture: &mut Capture, progress: Option<&Mutex<Progress>>) -> Result<()> {
        let run = self.run;
        let interval = if run.config.has_diagnostics() {
            DRAIN_INTERVAL
        } else {
            waiting::INTERVAL
        };
        let mut pause = interval;
        let mut failed_at = None;
        while !run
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
            waiting::run_hook();
            let is_cancelled = run.device.unless_cancelled(run.submission).is_err();
            if is_cancelled {
                // The device winds down as after any fault. What it may add is never read.
                run.arena.store(Layout::CANCEL, 1)?;
            }
            if let Some(fault) = run.fault()? {
                if failed_at.is_none() {
                    run.salvage(capture);
                }
                // After any other fault, kernels in flight have their usual time to return.
                let timed_out = fault.status() == Some(Status::SchedulerTimeout);
                let limit = if timed_out || is_cancelled {
                    GRACE
                } else {
                    run.worker_config.scheduler_timeout
                };
                if failed_at.get_or_insert_with(Instant::now).elapsed() > limit {
                    return Err(match run.device.backend()?.give_up() {
                        Some(then) => Error::Escalated {
                            fault: Box::new(fault),
                            then: Box::new(then),
                        },
                        None => fault,
                    });
                }
            }
        }
        Ok(())
    }
}

impl Drop for Launched<'_> {
    fn drop(&mut self) {
        if !self.has_stopped && !self.kill() {
            self.run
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
            capture,
            result,
        } = self;
        let start = Instant::now();
        match result {
            result if !config.has_diagnostics() => {
                let outcome = result?;
                capture.append_host_phases(&config.output_folder())?;
                Ok(outcome)
            }
            Ok(outcome) => {
                let lost_records = capture.write(&info, callable.callable(), None)?;
                Ok(Outcome {
                    lost_records,
                    write_time: start.elapsed(),
                    ..outcome
                })
            }
            Err(error) => {
                capture.write_partial(&info, callable.callable(), &error);
                Err(error)
            }
        }
    }
}
