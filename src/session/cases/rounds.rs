//! The rounds of a job: which one is captured, and the further run that takes the counters.

use anyhow::Result;
use simpler_host::sink;

use super::checker::Checker;
use super::request::Request;
use super::save::Saves;
use crate::case::Job;
use crate::compare::Checked;
use crate::meter::Meter;
use crate::observer::Observer;
use crate::{Args, CallableHandle, Error, LogLevel, Outcome, Session, Worker};

/// How often a run's progress is read.
const TICK: std::time::Duration = std::time::Duration::from_millis(100);

pub(super) struct Rounds<'a> {
    pub(super) request: &'a Request,
    pub(super) session: Option<&'a Session>,
    pub(super) saves: &'a Saves<'a>,
}

/// What the rounds came to.
pub(super) struct Ran {
    /// One for each round.
    pub(super) outcomes: crate::Result<Vec<Outcome>>,
    pub(super) checked: Vec<Checked>,
}

impl Rounds<'_> {
    /// Has the session capture the next runs if they are those of the chosen round, counted from 0.
    pub(super) fn begin(&self, round: Option<u32>) {
        let chosen = self.request.capture_round.unwrap_or(1) - 1;
        (self.session).inspect(|it| it.set_capturing(round == Some(chosen)));
    }

    /// Has `repeat` run the job once more, if the session wants counters. The rounds stand whatever
    /// becomes of that run.
    pub(super) fn take_counters(
        &self,
        observer: &mut dyn Observer,
        repeat: impl FnOnce() -> crate::Result<()>,
    ) -> Result<()> {
        let Some(session) = self.session else {
            return Ok(());
        };
        // So that no reader of stderr counts it as a round.
        let level = sink::log_level();
        crate::set_log_level(level.max(LogLevel::Warn));
        let repeated = observer.stage("taking the counters", |_| session.take_counters(repeat));
        crate::set_log_level(level);
        if let Some(Err(error)) = repeated? {
            observer.warn(format_args!(
                "the further run that takes the counters failed: {error}"
            ));
        }
        Ok(())
    }

    pub(super) fn on_one_chip(
        &self,
        worker: &Worker,
        callable: &CallableHandle,
        mut job: Job,
        observer: &mut dyn Observer,
    ) -> Result<Ran> {
        let Request { rounds, call, .. } = self.request;
        let mut checker = Checker::new(self.request);
        if self.request.warms_up {
            self.begin(None);
            worker.run(callable, job.args(), call)?;
        }
        // Where markers are written they show the rounds going by, and would break up a bar.
        let counts_rounds = *rounds > 1 && !sink::is_visible(LogLevel::Timing);
        let run = |args: Args<'_>| {
            if counts_rounds || !observer.shows_progress() {
                return worker.run(callable, args, call);
            }
            let mut run = worker.submit(callable, args, call)?;
            observer.stage("running tasks", |meter| {
                while !run.wait_timeout(TICK) {
                    meter.set(run.progress().finished, run.progress().submitted);
                }
            });
            observer.stage("collecting results", |_| run.wait())
        };
        let mut run_all = |meter: &Meter| {
            let run_round = |round: u32| {
                meter.set(round.into(), (*rounds).into());
                self.begin(Some(round));
                let outcome = run(job.args())?;
                // The last result is saved before it is checked.
                if round + 1 < *rounds {
                    checker.check(&mut job, round, None, &Meter::default());
                }
                Ok(outcome)
            };
            (0..*rounds).map(run_round).collect()
        };
        let outcomes: crate::Result<Vec<_>> = match counts_rounds {
            true => observer.stage("running rounds", run_all),
            false => run_all(&Meter::default()),
        };
        // The outputs are whole even if what was recorded cannot be written.
        if matches!(outcomes, Ok(_) | Err(Error::Write { .. })) {
            self.saves.write(&job, observer)?;
        }
        if outcomes.is_ok() {
            observer.stage("checking the result", |meter| {
                checker.check(&mut job, rounds - 1, None, meter);
            });
            // This overwrites the result, so it comes after all that needs that.
            self.take_counters(observer, || {
                worker.run(callable, job.args(), call).map(drop)
            })?;
        }
        Ok(Ran {
            outcomes,
            checked: checker.finish(),
        })
    }
}
