//! `simpler run`, and the bare `simpler`.

mod cases;
mod checker;
mod diagnostics;
pub(super) mod folder;
pub(super) mod options;
mod progress;
mod save;
mod several;
pub(super) mod subject;
mod summary;
mod target;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::ProgressBar;
use simpler::{CallConfig, CallableHandle, LogLevel, Outcome, Runtime, Worker};
use simpler::{Diagnostic, Diagnostics, Record, Session, SessionConfig};
use simpler_host::environment::HOST_PHASE_RECORDS;
use simpler_host::sink;

pub(crate) use options::Options;

use super::{print, tell};
use crate::builtin::{self, Workload};
use crate::runnable::{Checked, Job, Runnable};
use checker::Checker;
use save::Saves;
use several::Several;
use subject::Subject;
use summary::Summary;
use target::Target;

/// Profiles the demonstration workload. A plain run goes first, since page faults would outweigh
/// kernels this small. The simulator's clock is virtual, or the report would be of this machine's CPUs.
pub(crate) fn demo() -> Result<()> {
    simpler::start_log(LogLevel::Timing);
    let options = |workload: &Workload, own: Option<&str>| {
        let profile = cfg!(feature = "dfx").then_some("--profile");
        let flags = profile.into_iter().chain(own);
        Options::parse_from(["run", workload.program.name].into_iter().chain(flags))
    };
    let on_npu = options(builtin::NPU_DEMO, None);
    let simulated = options(builtin::DEMO, Some("--sim-clock=virtual"));
    match Target::npu(0, &builtin::NPU_DEMO, &on_npu) {
        Ok(target) => execute(&builtin::NPU_DEMO, &on_npu, target, true),
        Err(cause) => {
            let target = Target::instead_of_npu(cause, &builtin::DEMO, &simulated)?;
            execute(&builtin::DEMO, &simulated, target, true)
        }
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    options.diagnostics.0.validate()?;
    options.check()?;
    let options = &options.for_this_process();
    simpler::start_log(options.log_level);
    if let Subject::Scene(path) = &options.subject {
        return cases::run(path, options);
    }
    let what = options.subject.only(&options.case, "run")?;
    execute(&*what, options, Target::choose(&*what, options)?, false)
}

/// What runs the job.
enum Engine {
    Chip(Worker, CallableHandle),
    Several(Several),
}

/// What has become of a job.
struct Ran {
    job: Box<dyn Job>,
    /// One for each round.
    outcomes: simpler::Result<Vec<Outcome>>,
    /// Whether the job has its outputs.
    has_result: bool,
    /// On one chip, it has yet to see the last round.
    checker: Checker,
}

fn execute(what: &dyn Runnable, options: &Options, target: Target, is_demo: bool) -> Result<()> {
    let platform = target.platform;
    let engine = if options.level() == 2 {
        let worker = Worker::with_config(platform, options.worker_config())?;
        worker.validate(&options.plain_config())?;
        let callable = worker.register(target.callable)?;
        Engine::Chip(worker, callable)
    } else {
        options.plain_config().validate()?;
        match Several::open(what, (platform, target.callable), options)? {
            Some(several) => Engine::Several(several),
            None => return Ok(()),
        }
    };
    let (config, diagnostics) = settle_config(options);
    let saves = Saves::plan(what, options)?;
    let mut job = progress::show("making inputs", |_| what.job(&options.set, &options.input))?;

    let mut recording = SessionConfig::new(options.output_prefix.clone().unwrap_or_default());
    recording.name = what.name().to_owned();
    recording.exact_output_prefix = true;
    recording.diagnostics = diagnostics;
    recording.first_step = None;
    recording.language = simpler::Language::CommandLine;
    let worker: &dyn Record = match &engine {
        Engine::Chip(worker, _) => worker,
        Engine::Several(several) => &several.worker,
    };
    let start = || Session::with_config(worker, recording);
    let session = diagnostics.any().then(start).transpose()?;
    // A profile's markers go to `run.log` alone, to keep it to one screen.
    if diagnostics.is_on(Diagnostic::Profile) && options.log_level == LogLevel::Timing {
        simpler::start_log(LogLevel::Warn);
    }
    if let Some(notice) = target.notice {
        tell("note", notice);
    }
    log::info!("running {} {} on {platform}", what.name(), job.describe());
    let (ran, devices, chip) = match engine {
        Engine::Chip(worker, callable) => {
            if is_demo {
                session.iter().for_each(|it| it.set_capturing(false));
                worker.run(&callable, job.args(), &config)?;
            }
            let ran = run_rounds(&worker, &callable, job, &config, session.as_ref(), options);
            (ran, None, Some((worker, callable)))
        }
        Engine::Several(several) => {
            let devices = several.describe(options);
            let ran = several.run(job, &config, session.as_ref(), options)?;
            (ran, Some(devices), None)
        }
    };
    let Ran {
        mut job,
        mut checker,
        ..
    } = ran;
    let finish = |session: Session| progress::show("writing the trace", |_| session.finish());
    let outcomes = match ran.outcomes {
        Err(error) if ran.has_result => return saves.write(&*job).and(Err(error.into())),
        Err(error) => {
            if let Some(Ok(recorded)) = session.map(finish) {
                if let Some(trace) = recorded.trace {
                    let trace = trace.display();
                    tell(
                        "note",
                        format_args!("the timeline up to the failure is {trace}"),
                    );
                }
                if let Some(report) = recorded.report {
                    let page = report.page.display();
                    tell(
                        "note",
                        format_args!("the report up to the failure is {page}"),
                    );
                }
            }
            return Err(error.into());
        }
        Ok(outcomes) => outcomes,
    };

    saves.write(&*job)?;
    if let Some((worker, callable)) = chip {
        progress::show("checking the result", |bar| {
            checker.check(&mut *job, options.rounds - 1, None, bar);
        });
        // This overwrites the result, so it comes after all that needs that.
        let repeat = || progress::run(&worker, &callable, job.args(), &config).map(drop);
        take_counters(session.as_ref(), repeat)?;
    }
    let checked = checker.finish();
    let recorded = session.map(finish).transpose()?;
    for warning in recorded.iter().flat_map(|it| &it.warnings) {
        tell("warning", warning);
    }
    print(Summary {
        name: what.name(),
        parameters: job.describe(),
        platform,
        runtime: options.runtime(),
        devices: devices.as_deref(),
        outcomes: &outcomes,
        checked: &checked,
        saved: saves.paths(),
        recorded: recorded.as_ref(),
    })?;
    let mismatches: Vec<_> = checked.iter().filter_map(Checked::mismatch).collect();
    ensure!(mismatches.is_empty(), mismatches.join(". Also, "));
    Ok(())
}

/// The rounds stand whatever becomes of the run that `repeat` makes.
fn take_counters(
    session: Option<&Session>,
    repeat: impl FnOnce() -> simpler::Result<()>,
) -> Result<()> {
    if let Some(session) = session
        && let Some(Err(error)) = session.take_counters(repeat)?
    {
        let problem = format_args!("the further run that takes the counters failed: {error}");
        tell("warning", problem);
    }
    Ok(())
}

/// Says which settings will have no effect, and leaves them out.
fn settle_config(options: &Options) -> (CallConfig, Diagnostics) {
    let mut wanted = options.plain_config();
    let diagnostics = options.diagnostics.0;
    options.unused_flags().for_each(|note| tell("note", note));
    if diagnostics.any() && options.rounds > 1 && options.capture_round.is_none() {
        tell(
            "note",
            "diagnostics are off, since --rounds is above 1; choose one to profile with --capture-round",
        );
        return (wanted, Diagnostics::default());
    }
    if let Some(folder) = options
        .output_prefix
        .as_ref()
        .filter(|_| !diagnostics.any())
    {
        let is_built_here = options.runtime() == Runtime::HostBuildGraph && options.level() == 2;
        if is_built_here && HOST_PHASE_RECORDS.read() {
            wanted.output_prefix = folder.clone();
        } else {
            tell(
                "note",
                "--output-prefix is not used, since no diagnostic is on; try --enable-chip-swimlane",
            );
        }
    }
    (wanted, diagnostics)
}

/// Checks each round but the last, whose result is saved first.
fn run_rounds(
    worker: &Worker,
    callable: &CallableHandle,
    mut job: Box<dyn Job>,
    config: &CallConfig,
    session: Option<&Session>,
    options: &Options,
) -> Ran {
    let rounds = options.rounds;
    let mut checker = Checker::new(options);
    // Where markers are written they show the rounds going by, and would break up a bar.
    let has_bar = rounds > 1 && !sink::is_visible(LogLevel::Timing);
    let run = |round| {
        session.inspect(|it| it.set_capturing(options.captures(round)));
        let outcome = match has_bar {
            true => worker.run(callable, job.args(), config)?,
            false => progress::run(worker, callable, job.args(), config)?,
        };
        if round + 1 < rounds {
            checker.check(&mut *job, round, None, &ProgressBar::hidden());
        }
        Ok(outcome)
    };
    let outcomes = match has_bar {
        true => progress::show("running rounds", |bar| {
            bar.set_length(rounds.into());
            bar.wrap_iter(0..rounds).map(run).collect()
        }),
        false => (0..rounds).map(run).collect(),
    };
    Ran {
        // The outputs are whole even if what was recorded cannot be written.
        has_result: matches!(outcomes, Ok(_) | Err(simpler::Error::Write { .. })),
        job,
        outcomes,
        checker,
    }
}
