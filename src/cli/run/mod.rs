//! `simpler run`, and the bare `simpler`.

mod cases;
mod checker;
mod counters;
pub(super) mod devices;
pub(super) mod folder;
pub(super) mod options;
mod progress;
mod save;
mod several;
pub(super) mod subject;
mod summary;
mod target;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::ProgressBar;
use simpler::{CallConfig, CallableHandle, LogLevel, Outcome, Runtime, Worker};
use simpler_analysis::swimlane_converter::{convert_folder, merge_folder};
use simpler_analysis::text::Printable;
use simpler_analysis::{pmu, report};
use simpler_capture::{atomic, file_names};
use simpler_host::environment::HOST_PHASE_RECORDS;
use simpler_host::sink;

pub(crate) use options::Options;

use super::{logger, print, tell};
use crate::builtin::{self, Workload};
use crate::runnable::{Checked, Job, Runnable};
use checker::Checker;
use counters::CounterRun;
use folder::KeptModes;
use save::Saves;
use several::Several;
use subject::Subject;
use summary::Summary;
use target::Target;

/// Profiles the demonstration workload. A plain run goes first, since page faults would outweigh
/// kernels this small. The simulator's clock is virtual, or the report would be of this machine's CPUs.
pub(crate) fn demo() -> Result<()> {
    logger::start(LogLevel::Timing);
    let options = |workload: &Workload, own: Option<&str>| {
        let profile = cfg!(feature = "dfx").then_some("--profile");
        let flags = profile.into_iter().chain(own);
        Options::parse_from(["run", workload.program.name].into_iter().chain(flags)).spelled_out()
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
    let options = options.spelled_out();
    options.check()?;
    let options = &options.for_this_process();
    logger::start(options.log_level);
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
    let mut config = settle_config(options);
    let saves = Saves::plan(what, options)?;
    let mut job = progress::show("making inputs", |_| what.job(&options.set, &options.input))?;

    let _modes = (options.output_prefix.as_deref())
        .filter(|_| config.has_diagnostics())
        .map(KeptModes::of);
    if config.has_diagnostics() {
        let given = options.output_prefix.clone();
        config.output_prefix = given.map_or_else(|| folder::create(what.name()), Ok)?;
        simpler_host::prepare_folder(&config)?;
        // The processes of several chips each append to the log as they go.
        if let Engine::Chip(..) = engine {
            // A profile's markers go to `run.log` alone, to keep it to one screen.
            let is_brief = options.profile && options.log_level == LogLevel::Timing;
            sink::start_transcript(if is_brief {
                LogLevel::Warn
            } else {
                LogLevel::Debug
            });
        }
    }
    let counter_run = CounterRun::split_from(&mut config, options);
    if let Some(notice) = target.notice {
        tell("note", notice);
    }
    log::info!("running {} {} on {platform}", what.name(), job.describe());
    let (ran, logged, devices, chip) = match engine {
        Engine::Chip(worker, callable) => {
            if is_demo {
                worker.run(&callable, job.args(), &options.plain_config())?;
            }
            let ran = run_rounds(&worker, &callable, job, &config, options);
            (ran, write_log(&config), None, Some((worker, callable)))
        }
        Engine::Several(several) => {
            let devices = several.describe(options);
            let ran = several.run(job, &config, counter_run.as_ref(), options)?;
            (ran, Ok(()), Some(devices), None)
        }
    };
    let Ran {
        mut job,
        mut checker,
        ..
    } = ran;
    let outcomes = match ran.outcomes {
        Err(error) if ran.has_result => return saves.write(&*job).and(Err(error.into())),
        Err(error) => {
            if let Ok(Some((trace, _))) = convert(&config, options) {
                let trace = trace.display();
                tell(
                    "note",
                    format_args!("the timeline up to the failure is {trace}"),
                );
            }
            if let Ok(Some(report)) = profile(&config, options) {
                let page = report.page.display();
                tell(
                    "note",
                    format_args!("the report up to the failure is {page}"),
                );
            }
            return Err(error.into());
        }
        Ok(outcomes) => outcomes,
    };

    saves.write(&*job)?;
    logged?;
    if let Some((worker, callable)) = chip {
        progress::show("checking the result", |bar| {
            checker.check(&mut *job, options.rounds - 1, None, bar);
        });
        // This overwrites the result, so it comes after all that needs that.
        if let Some(counter_run) = counter_run {
            counter_run
                .run(|config| progress::run(&worker, &callable, job.args(), config).map(drop));
        }
    }
    let checked = checker.finish();
    let (converted, profile) = (convert(&config, options)?, profile(&config, options)?);
    let report = match (&profile, converted) {
        (Some(profile), Some((trace, _))) => {
            let trace = Printable(trace.display());
            Some(format!(
                "{profile}Trace:  {trace} (open it in https://ui.perfetto.dev)\n"
            ))
        }
        (Some(profile), None) => Some(profile.to_string()),
        (None, converted) => converted.map(|(_, statistics)| statistics),
    };
    let counters = (config.enable_pmu != 0 && devices.is_none() && profile.is_none())
        .then(|| pmu::Report::load(&config.output_prefix, None))
        .transpose()?;
    for warning in counters.iter().flat_map(|it| &it.warnings) {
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
        folder: config.has_diagnostics().then_some(&config.output_prefix),
        counters: counters.as_ref(),
        report: report.as_deref(),
    })?;
    let mismatches: Vec<_> = checked.iter().filter_map(Checked::mismatch).collect();
    ensure!(mismatches.is_empty(), mismatches.join(". Also, "));
    Ok(())
}

/// Says which settings will have no effect, and leaves them out.
fn settle_config(options: &Options) -> CallConfig {
    let mut wanted = options.config();
    options.unused_flags().for_each(|note| tell("note", note));
    if wanted.has_diagnostics() && options.rounds > 1 && options.capture_round.is_none() {
        tell(
            "note",
            "diagnostics are off, since --rounds is above 1; choose one to profile with --capture-round",
        );
        return options.plain_config();
    }
    if let Some(folder) = options
        .output_prefix
        .as_ref()
        .filter(|_| !wanted.has_diagnostics())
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
    wanted
}

/// Checks each round but the last, whose result is saved first.
fn run_rounds(
    worker: &Worker,
    callable: &CallableHandle,
    mut job: Box<dyn Job>,
    config: &CallConfig,
    options: &Options,
) -> Ran {
    let (rounds, plain) = (options.rounds, options.plain_config());
    let mut checker = Checker::new(options);
    // Where markers are written they show the rounds going by, and would break up a bar.
    let has_bar = rounds > 1 && !sink::is_visible(LogLevel::Timing);
    let run = |round| {
        let config = options.config_of_round(round, (config, &plain));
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

fn write_log(config: &CallConfig) -> Result<()> {
    if config.has_diagnostics() {
        let (path, log) = (
            config.output_prefix.join(file_names::LOG),
            sink::take_transcript(),
        );
        folder::make_room(&path)?;
        atomic::write(&path, |out| out.write_all(&log))?;
    }
    Ok(())
}

/// Writes the trace, if the run has one, and gives its path and the report on it.
fn convert(config: &CallConfig, options: &Options) -> Result<Option<(PathBuf, String)>> {
    let (folder, overhead) = (&config.output_prefix, options.enable_swimlane_overhead);
    let write = || match options.level() {
        2 => convert_folder(folder, overhead).map(|it| (it.to_string(), it.trace, it.warnings)),
        _ => merge_folder(folder, overhead).map(|it| (it.to_string(), it.trace, it.warnings)),
    };
    match (config.enable_chip_swimlane, options.level()) {
        (0, _) => return Ok(None),
        (..4, 3..) => {
            let note = "one trace of all chips needs --enable-chip-swimlane 4; \
                        swimlane-converter can draw each rank's d0 folder alone";
            tell("note", note);
            return Ok(None);
        }
        _ => {}
    }
    let (report, trace, warnings) = match progress::show("writing the trace", |_| write()) {
        // The run is sound, and so is each of its captures.
        Err(simpler_analysis::Error::Unjoinable(problem)) if options.level() > 2 => {
            tell("warning", problem);
            return Ok(None);
        }
        written => written?,
    };
    warnings.iter().for_each(|warning| tell("warning", warning));
    Ok(Some((trace, report)))
}

/// Writes the report, if `--profile` asks for one and the run recorded anything.
fn profile(config: &CallConfig, options: &Options) -> Result<Option<report::Report>> {
    let mut wanted = report::Options::default();
    wanted.input = Some(&config.output_prefix);
    let write = || progress::show("writing the report", |_| report::write(wanted));
    Ok((options.profile && config.has_diagnostics())
        .then(write)
        .transpose()?)
}
