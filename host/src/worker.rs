//! The `Worker`: the user's handle on a device.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use simpler_abi::{DataType, Element};
use zerocopy::IntoBytes;

use crate::outputs::{Collected, Refill};
use crate::recording::{Plan, Record, Recorder};
use crate::run::Prepared;
use crate::runner::{DeviceRunner, Origin};
use crate::staging::{Arrival, Staged};
use crate::steps::{Ended, OwnCopy, Step, Steps};
use crate::{
    Args, BackendFactory, CallConfig, Callable, CallableHandle, DeviceBuffer, Error, Outcome,
    Progress, Receipt, Result, WorkerConfig, findings, lock,
};

/// A submitted run on its way to the supervisor.
struct Job {
    run: Prepared,
    progress: Arc<Mutex<Progress>>,
    finished: Sender<Delivery>,
    step: Option<Step>,
}

/// A finished run with its outputs, which wait on the host until the caller asks.
type Delivery = (Arc<Ended>, Vec<Collected>);

impl Job {
    fn execute(self) {
        let mut outputs = Vec::new();
        let collect = |staged: &mut Staged| staged.collect().map(|copies| outputs = copies);
        let finished = self.run.execute(Some(&self.progress), collect);
        let ended = Ended::new(finished, self.step.as_ref().and_then(|it| it.copy.clone()));
        if let Some(step) = self.step {
            step.hand_over(&ended);
        }
        // Fails only if the handle was leaked, and then nobody wants the result.
        let _ = self.finished.send((ended, outputs));
    }
}

/// The thread that sees submitted runs through, so that they move while the caller is elsewhere.
#[derive(Debug)]
struct Supervisor {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
}

impl Supervisor {
    fn start() -> Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let thread = thread::Builder::new()
            .name("simpler-host".into())
            .spawn(move || inbox.into_iter().for_each(Job::execute));
        let thread = thread
            .map_err(|cause| Error::device(format_args!("cannot start a thread: {cause}")))?;
        Ok(Self { jobs, thread })
    }
}

/// Runs callables on one chip, one after another. It may be shared between threads, and uses no
/// CPU while idle.
///
/// A failed run never spoils it. The simulator runs C and C++ in a child process, so a crash or a hang
/// in them costs only that run. If other code does not return, or an NPU faults, the device is
/// abandoned (an NPU is reset) and opened afresh; only its [`DeviceBuffer`]s, and any run waiting
/// behind that one, are lost.
#[derive(Debug)]
pub struct Worker {
    platform: Box<dyn BackendFactory>,
    config: WorkerConfig,
    runner: Mutex<Arc<DeviceRunner>>,
    supervisor: Mutex<Option<Supervisor>>,
    /// The latest session's side of it.
    steps: Mutex<Weak<Steps>>,
}

impl Worker {
    /// Opens a device of `platform`.
    pub fn new(platform: impl BackendFactory) -> Result<Self> {
        Self::with_config(platform, WorkerConfig::default())
    }

    /// Opens a device of `platform`, with other settings than the default.
    pub fn with_config(platform: impl BackendFactory, mut config: WorkerConfig) -> Result<Self> {
        config.validate()?;
        platform.adjust(&mut config);
        let runner = Mutex::new(DeviceRunner::open(&platform, &config)?);
        Ok(Self {
            platform: Box::new(platform),
            config,
            runner,
            supervisor: Mutex::new(None),
            steps: Mutex::default(),
        })
    }

    fn runner(&self) -> Result<Arc<DeviceRunner>> {
        let mut runner = lock(&self.runner);
        if !runner.device.is_sound() {
            *runner = DeviceRunner::open(&*self.platform, &self.config)?;
        }
        Ok(Arc::clone(&runner))
    }

    /// Checks `callable` and loads it on the device.
    pub fn register(&self, callable: impl Into<Callable>) -> Result<CallableHandle> {
        let handle = CallableHandle::new(callable.into())?;
        handle.load(&self.runner()?.device, self.config.runtime)?;
        Ok(handle)
    }

    /// [`CallConfig::validate`], and also what depends on this worker's chip.
    pub fn validate(&self, config: &CallConfig) -> Result<()> {
        self.runner()?.describe(config).map(drop)
    }

    /// Copies a row-major tensor to the device.
    pub fn upload<T: Element>(&self, data: &[T], shape: &[usize]) -> Result<DeviceBuffer> {
        DeviceBuffer::new(
            &self.runner()?.device,
            T::DATA_TYPE,
            shape,
            Some(data.as_bytes()),
        )
    }

    /// Allocates a tensor of zeros on the device.
    pub fn zeros(&self, data_type: DataType, shape: &[usize]) -> Result<DeviceBuffer> {
        DeviceBuffer::new(&self.runner()?.device, data_type, shape, None)
    }

    /// [`zeros`](Self::zeros), for a binding that promises nothing of the contents. To a sanitized run
    /// they are unwritten.
    #[doc(hidden)]
    pub fn uninitialized(&self, data_type: DataType, shape: &[usize]) -> Result<DeviceBuffer> {
        let buffer = self.zeros(data_type, shape)?;
        match self.config.sanitize {
            true => buffer.blank(),
            false => Ok(buffer),
        }
    }

    /// Runs `callable` to its end, copies the outputs back, and writes any artifacts.
    pub fn run(
        &self,
        callable: &CallableHandle,
        mut args: Args<'_>,
        config: &CallConfig,
    ) -> Result<Outcome> {
        let (run, step) = self.prepare(callable, &args, Arrival::InTheCall, config)?;
        let receipt = run.run.staged.inputs.receipt.clone();
        let finished = run.execute(None, |staged| staged.copy_back(&mut args));
        receipt.acknowledge();
        let copy = step.as_ref().and_then(|it| it.copy.as_ref());
        OwnCopy::after(copy, finished.finalize()).inspect(|it| findings::show(&it.findings))
    }

    /// Prepares a run, as the next step of the session if one is recording.
    fn prepare(
        &self,
        callable: &CallableHandle,
        args: &Args<'_>,
        arrival: Arrival,
        config: &CallConfig,
    ) -> Result<(Prepared, Option<Step>)> {
        let steps = lock(&self.steps).upgrade();
        let step = steps.and_then(|steps| steps.begin(config));
        let config = step.as_ref().map_or(config, |it| &it.config);
        let origin = Origin {
            logs: step.as_ref().map_or(&[], |it| it.log.as_slice()),
            handover: step.as_ref().and_then(|it| it.handover.as_ref()),
            ..Origin::default()
        };
        match (self.runner()?).prepare(callable, args, arrival, config, origin) {
            Ok(run) => Ok((run, step)),
            // A graph that the host fails to build leaves a capture too.
            Err(error) => {
                let copy = step.as_ref().and_then(|it| it.copy.as_ref());
                OwnCopy::after(copy.filter(|it| it.is_new()), Err(error))
            }
        }
    }

    /// [`run`](Self::run), for a worker of several chips.
    /// It prepares at once, calls `wait`, which returns when the run before has ended, and then
    /// calls `begin`, when its place in the line is final.
    #[doc(hidden)]
    pub fn run_for(
        &self,
        parent: Origin<'_>,
        callable: &CallableHandle,
        mut args: Args<'_>,
        config: &CallConfig,
        wait: impl FnOnce(),
        begin: impl FnOnce(),
    ) -> Result<Outcome> {
        let runner = self.runner()?;
        let device = Arc::clone(&runner.device);
        let mut run = runner.prepare(callable, &args, Arrival::InTheCall, config, parent);
        wait();
        // A fault of the run before is not this one's.
        if run.is_ok() && !device.is_sound() || matches!(run, Err(Error::DeviceLost { .. })) {
            drop((run, device));
            run = self
                .runner()?
                .prepare(callable, &args, Arrival::InTheCall, config, parent);
        }
        begin();
        run?.execute(None, |staged| staged.copy_back(&mut args))
            .finalize()
    }

    /// Prepares a run while the one before it executes, and starts it after that one. Preparing
    /// copies the inputs to the device, and with `host_build_graph` builds and uploads the graph.
    /// This waits while two others have not ended.
    ///
    /// The run fails if it uses a [`DeviceBuffer`] whose last writer fails, unless that one's
    /// [`wait`](RunHandle::wait) has returned by now.
    pub fn submit<'a>(
        &self,
        callable: &CallableHandle,
        args: Args<'a>,
        config: &CallConfig,
    ) -> Result<RunHandle<'a>> {
        let progress = Arc::default();
        let (finished, result) = mpsc::channel();
        // Held until the job is sent, so that jobs arrive in the order of their tickets.
        let mut slot = lock(&self.supervisor);
        let (run, step) = self.prepare(callable, &args, Arrival::Later, config)?;
        let receipt = run.run.staged.inputs.receipt.clone();
        let supervisor = slot.take().map_or_else(Supervisor::start, Ok)?;
        let job = Job {
            run,
            progress: Arc::clone(&progress),
            finished,
            step,
        };
        supervisor.jobs.send(job).map_err(|_| supervisor_died())?;
        *slot = Some(supervisor);
        Ok(RunHandle {
            args,
            progress,
            receipt,
            state: State::InFlight(result),
        })
    }

    /// Waits for the submitted runs, and gives up the device. Its [`DeviceBuffer`]s are freed, and
    /// any later use of one is an error. A worker that is only dropped leaves the device to them.
    pub fn close(self) {
        lock(&self.runner).device.close();
    }

    /// Makes every run that has been submitted so far, and has not ended, fail soon. A device that
    /// does not stop is abandoned.
    pub fn cancel(&self) {
        lock(&self.runner).device.cancel_runs();
    }
}

impl Record for Worker {
    fn record(&self, plan: Plan) -> Result<Arc<dyn Recorder>> {
        let mut latest = lock(&self.steps);
        latest.upgrade().map_or(Ok(()), |it| it.check_ended())?;
        let steps = Steps::start(plan)?;
        *latest = Arc::downgrade(&steps);
        Ok(steps)
    }
}

fn supervisor_died() -> Error {
    Error::device("the thread that watches runs has died")
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(Supervisor { jobs, thread }) = lock(&self.supervisor).take() {
            drop(jobs);
            // Its panic, if any, has reached the run's handle as an error.
            let _ = thread.join();
        }
    }
}

#[derive(Debug)]
enum State {
    InFlight(Receiver<Delivery>),
    Finished(Delivery),
    Finalized,
}

/// A submitted run. Its outputs arrive with [`wait`](Self::wait). Dropping it waits too, but can
/// only log an error.
#[derive(Debug)]
#[must_use = "dropping the handle waits for the run at once"]
pub struct RunHandle<'a> {
    args: Args<'a>,
    progress: Arc<Mutex<Progress>>,
    receipt: Receipt,
    state: State,
}

impl RunHandle<'_> {
    /// Whether the run has ended, well or badly.
    pub fn is_done(&mut self) -> bool {
        self.wait_timeout(Duration::ZERO)
    }

    /// Waits at most `timeout`, and returns whether the run has ended. It cancels nothing.
    pub fn wait_timeout(&mut self, timeout: Duration) -> bool {
        if let State::InFlight(result) = &self.state {
            match result.recv_timeout(timeout) {
                Ok(finished) => self.state = State::Finished(finished),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        true
    }

    /// How far the run had got some milliseconds ago.
    pub fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    /// Waits for the run, copies the outputs back, and writes any artifacts.
    pub fn wait(mut self) -> Result<Outcome> {
        let result = self.finalize(Refill::Overwrite);
        self.receipt.acknowledge();
        result
    }

    /// [`wait`](Self::wait), for a binding that keeps the result until its own caller asks for it,
    /// and then acknowledges the [`receipt`](Self::receipt).
    pub fn deliver(mut self, refill: Refill) -> Result<Outcome> {
        self.finalize(refill)
    }

    /// The record of whether the caller has been told how the run ended.
    pub fn receipt(&self) -> Receipt {
        self.receipt.clone()
    }

    fn finalize(&mut self, refill: Refill) -> Result<Outcome> {
        let finished = match std::mem::replace(&mut self.state, State::Finalized) {
            State::InFlight(result) => result.recv().ok(),
            State::Finished(finished) => Some(finished),
            State::Finalized => None,
        };
        let (finished, outputs) = finished.ok_or_else(supervisor_died)?;
        // A run that failed has no outputs.
        let delivered =
            (outputs.iter()).try_for_each(|output| output.deliver(&mut self.args, refill));
        (finished.take_result().ok_or_else(supervisor_died)?)
            .and_then(|outcome| delivered.map(|()| outcome))
            .inspect(|it| findings::show(&it.findings))
    }
}

impl Drop for RunHandle<'_> {
    fn drop(&mut self) {
        if !matches!(self.state, State::Finalized)
            && let Err(error) = self.finalize(Refill::Overwrite)
        {
            log::error!("a run failed, and nobody waited for it: {error}");
        }
    }
}
