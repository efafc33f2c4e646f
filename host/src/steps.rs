//! Records the runs of one chip for a session: a folder for each step, and one log.

use std::fs::{self, File};
use std::io::Seek;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};

use simpler_capture::{
    CaptureDir, CaptureFile, Claim, EarlierRun, Parts, PartsRecording, Place, Records,
};

use crate::capture::Handover;
use crate::recording::{Phase, Plan, Recorder, already_recording, copy_capture};
use crate::run::Finished;
use crate::sink::{LogFile, WithSpans};
use crate::{CallConfig, Diagnostic, Error, Outcome, Result, lock, waiting};

/// The [`Recorder`] of a worker of one chip.
#[derive(Debug)]
pub(crate) struct Steps {
    state: Mutex<State>,
    step_ended: Condvar,
    handover: Handover,
}

#[derive(Debug)]
struct State {
    plan: Plan,
    /// The next step's number, less that of the first.
    next: u64,
    /// The same for each step that has been given a folder of its own.
    begun: Vec<u64>,
    /// How many [`Step`]s are alive.
    in_flight: usize,
    /// Submitted runs that have left the device. Their handles may not have been waited for.
    ended: Vec<Weak<Ended>>,
    log: Option<Arc<LogFile>>,
    /// The log of a single capture. It has no name until that has replaced an earlier one.
    unnamed_log: Option<File>,
    /// What a single capture is to replace.
    earlier: EarlierRun,
    /// Keeps a folder of steps marked, and other runs out of it, until the log is complete.
    recording: Option<(PartsRecording, Claim)>,
}

impl Steps {
    pub(crate) fn start(plan: Plan) -> Result<Arc<Self>> {
        let folder = plan.folder();
        // The working directory may change before the session ends.
        let dir = CaptureDir::at(&plan.absolute);
        let unwritable = |cause| Error::write(folder, cause);
        let mut unnamed_log = None;
        let mut recording = None;
        let log = if plan.first_step.is_some() {
            recording = Some(dir.begin_parts(Parts::Steps)?);
            LogFile::append_to(&dir.path_of(CaptureFile::Log), WithSpans::Always)?
        } else {
            let file = tempfile::tempfile_in(folder).map_err(unwritable)?;
            unnamed_log = Some(file.try_clone().map_err(unwritable)?);
            LogFile::new(file, WithSpans::Always)
        };
        let state = State {
            earlier: EarlierRun::note(dir.path()),
            recording,
            plan,
            next: 0,
            begun: Vec::new(),
            in_flight: 0,
            ended: Vec::new(),
            log: Some(log),
            unnamed_log,
        };
        Ok(Arc::new(Self {
            state: Mutex::new(state),
            step_ended: Condvar::new(),
            handover: Handover::default(),
        }))
    }

    /// Fails unless the session has ended.
    pub(crate) fn check_ended(&self) -> Result<()> {
        match &lock(&self.state).plan {
            plan if plan.phase == Phase::Ended => Ok(()),
            plan => Err(already_recording(plan)),
        }
    }

    /// Begins a run that was given `own`. It takes a number even if it is then refused, so that
    /// steps stay in line with the caller's loop.
    pub(crate) fn begin(self: Arc<Self>, own: &CallConfig) -> Option<Step> {
        let mut state = lock(&self.state);
        if state.plan.phase == Phase::Ended {
            return None;
        }
        state.in_flight += 1;
        if state.plan.phase == Phase::Capture && state.plan.first_step.is_some() {
            let step = state.next;
            state.begun.push(step);
            state.next = step.saturating_add(1);
        }
        let folder = state.folder_of(state.begun.last().copied().unwrap_or(0));
        let plan = &state.plan;
        let copy = plan.owes_copy(own).then(|| OwnCopy {
            earlier: EarlierRun::note(&folder),
            from: folder.clone(),
            to: own.output_folder(),
        });
        let config = (plan.configure(own)).map_or_else(|| own.clone(), |it| it.in_folder(folder));
        let log = state.log.clone().filter(|_| plan.logs_runs());
        // Steps are left on disk, or memory would grow with their number.
        let is_analysed_alone = plan.phase == Phase::Capture
            && plan.first_step.is_none()
            && plan.diagnostics.is_on(Diagnostic::ChipSwimlane);
        drop(state);
        Some(Step {
            handover: is_analysed_alone.then(|| Arc::clone(&self.handover)),
            steps: self,
            config,
            copy,
            log,
        })
    }
}

impl State {
    /// The folder of the run that comes after `earlier` others.
    fn folder_of(&self, earlier: u64) -> PathBuf {
        let Some(first) = self.plan.first_step else {
            return self.plan.folder().to_owned();
        };
        let place = Place::of_step(first.saturating_add(earlier));
        self.plan.absolute.join(place.to_string())
    }

    fn count_captures(&self) -> u64 {
        if self.plan.first_step.is_none() {
            return self.earlier.is_replaced().into();
        }
        let folders = self.begun.iter().map(|&earlier| self.folder_of(earlier));
        // A run that was refused may have left an empty one.
        let kept = folders.filter(|folder| fs::remove_dir(folder).is_err());
        kept.filter(|folder| CaptureDir::at(folder).manifest().is_some())
            .count() as u64
    }

    fn close_log(&mut self, has_captures: bool) -> Result<()> {
        let dir = CaptureDir::at(self.plan.folder());
        let unwritable = |cause| Error::write(dir.path_of(CaptureFile::Log), cause);
        let Some(log) = self.log.take() else {
            return Ok(());
        };
        let recording = self.recording.take();
        log.close().map_err(unwritable)?;
        if let Some((mut recording, _claim)) = recording {
            recording.commit()?;
        }
        // Another run's capture keeps its own log.
        if let Some(mut file) = self.unnamed_log.take()
            && (has_captures || !dir.has_records())
        {
            file.rewind().map_err(unwritable)?;
            dir.write_log(file)?;
        }
        Ok(())
    }
}

impl Recorder for Steps {
    fn set_phase(&self, phase: Phase) {
        lock(&self.state).plan.phase = phase;
    }

    fn skip_to(&self, step: u64) {
        let mut state = lock(&self.state);
        if let Some(first) = state.plan.first_step {
            state.next = state.next.max(step.saturating_sub(first));
        }
    }

    fn take_records(&self) -> Records {
        std::mem::take(&mut lock(&self.handover))
    }

    fn settle(&self) -> Result<u64> {
        let ended = loop {
            let is_busy = |state: &mut State| state.in_flight > 0;
            let waited =
                (self.step_ended).wait_timeout_while(lock(&self.state), waiting::INTERVAL, is_busy);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.in_flight == 0 {
                break std::mem::take(&mut state.ended);
            }
            drop(state);
            waiting::run_hook();
        };
        (ended.iter().filter_map(Weak::upgrade)).for_each(|run| run.write());
        let mut state = lock(&self.state);
        let captures = state.count_captures();
        state.close_log(captures > 0)?;
        Ok(captures)
    }
}

/// One run of a session. The session waits until it is dropped.
#[derive(Debug)]
pub(crate) struct Step {
    steps: Arc<Steps>,
    pub(crate) config: CallConfig,
    pub(crate) copy: Option<OwnCopy>,
    pub(crate) log: Option<Arc<LogFile>>,
    pub(crate) handover: Option<Handover>,
}

impl Step {
    /// Lets the session write the capture of a submitted run, should it end before the run's `wait`.
    pub(crate) fn hand_over(self, run: &Arc<Ended>) {
        let ended = &mut lock(&self.steps.state).ended;
        ended.retain(|it| it.strong_count() > 0);
        ended.push(Arc::downgrade(run));
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        lock(&self.steps.state).in_flight -= 1;
        self.steps.step_ended.notify_all();
    }
}

/// A step's capture, and the folder where the run's own settings asked for it.
#[derive(Clone, Debug)]
pub(crate) struct OwnCopy {
    from: PathBuf,
    to: PathBuf,
    /// What a run that is refused leaves in `from`.
    earlier: EarlierRun,
}

impl OwnCopy {
    /// Whether the capture is this run's, and not one that was there before it.
    pub(crate) fn is_new(&self) -> bool {
        self.earlier.is_replaced()
    }

    /// Makes `copy`, if there is one. The run's own error matters more than one here.
    pub(crate) fn after<T>(copy: Option<&Self>, result: Result<T>) -> Result<T> {
        let copied = copy.map_or(Ok(()), |it| copy_capture(&it.from, &it.to));
        result.and_then(|value| copied.map(|()| value))
    }
}

/// A submitted run that has left the device. Its handle or its session writes its capture,
/// whichever asks first.
#[derive(Debug)]
pub(crate) struct Ended {
    unwritten: Mutex<Option<Finished>>,
    copy: Option<OwnCopy>,
    result: Mutex<Option<Result<Outcome>>>,
}

impl Ended {
    pub(crate) fn new(run: Finished, copy: Option<OwnCopy>) -> Arc<Self> {
        Arc::new(Self {
            unwritten: Mutex::new(Some(run)),
            copy,
            result: Mutex::new(None),
        })
    }

    /// Returns once the capture has been written, by this thread or another.
    fn write(&self) {
        let mut unwritten = lock(&self.unwritten);
        if let Some(run) = unwritten.take() {
            *lock(&self.result) = Some(OwnCopy::after(self.copy.as_ref(), run.finalize()));
        }
    }

    /// The run's result. Only the first call gets it.
    pub(crate) fn take_result(&self) -> Option<Result<Outcome>> {
        self.write();
        lock(&self.result).take()
    }
}
