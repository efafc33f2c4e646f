//! `simpler run`, and the bare `simpler`.

mod diagnostics;
mod json;
mod options;
mod summary;

use anyhow::{Result, bail, ensure};
use clap::Parser;

pub(super) use options::Options;

use super::output::{Output, print, print_json, tell_error};
use crate::case::{Case, builtin};
use crate::compare::Checked;
use crate::observer::Usage;
use crate::session::cases::{self, Request, Target};
use crate::{CompileError, LogLevel, Platform, Runtime};
use json::{Document, Entry};
use summary::Summary;

/// Profiles the demonstration workload. A plain run goes first, since page faults would outweigh
/// kernels this small. The simulator's clock is virtual, or the report would be of this machine's CPUs.
pub(super) fn demo(out: &mut Output) -> Result<()> {
    crate::start_log(LogLevel::Timing);
    let runtime = Runtime::default();
    let mut case = Case::Builtin(builtin::NPU_DEMO);
    let mut flags = Vec::from_iter(cfg!(feature = "dfx").then_some("--profile"));
    let target = Target::npu(0, &case, runtime, out).or_else(|cause| {
        case = Case::Builtin(builtin::DEMO);
        flags.push("--sim-clock=virtual");
        Target::instead_of_npu(cause, &case, runtime, out)
    })?;
    let options = Options::parse_from(["run", case.name()].into_iter().chain(flags));
    let request = Request {
        warms_up: true,
        ..options.request(&case)
    };
    execute(&case, target, request, None, out).map(drop)
}

pub(super) fn run(options: &Options, out: &mut Output) -> Result<()> {
    let mut document = Document::default();
    let result = run_cases(options, &mut document, out);
    if options.json && !document.cases.is_empty() {
        print_json(&document)?;
    }
    result
}

/// Runs each case as if it were a command of its own.
fn run_cases(options: &Options, document: &mut Document, out: &mut Output) -> Result<()> {
    options.check()?;
    crate::start_log(options.log_level);
    let mut cases = options.subject.cases(&options.case)?;
    if options.sanitizes() {
        cases.iter_mut().for_each(Case::sanitize);
    }
    if !options.save.is_empty() {
        Case::only(&cases, "--save")?;
    }
    if options.level() == 4 {
        Case::only(&cases, "--level 4")?;
    }
    let mut attempt = |case: &Case, is_first: bool, entry: &mut Entry| {
        let mut request = options.request(case);
        if let Some(folder) = request.output_prefix.as_mut().filter(|_| cases.len() > 1) {
            folder.push(case.name_in_scene());
        }
        let mut target = target(options, case, request.worker.runtime, out)?;
        target.notice.take_if(|_| !is_first);
        options.unused_flags(&request).for_each(|it| out.note(it));
        execute(case, target, request, options.json.then_some(entry), out)
    };
    let mut run = |case: &Case, is_first: bool| {
        let mut entry = Entry::new(case.name());
        let result = attempt(case, is_first, &mut entry);
        if let Err(error) = &result {
            entry.failed(error, options.sanitizes());
        }
        if !matches!(result, Ok(false)) {
            document.cases.push(entry);
        }
        result.map(drop)
    };
    if let [only] = &cases[..] {
        return run(only, true);
    }
    let mut failed = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        print(if index == 0 || options.json { "" } else { "\n" })?;
        match run(case, index == 0) {
            Ok(()) => {}
            // Each further case would fail in the same way.
            Err(error) if error.is::<CompileError>() || error.is::<Usage>() => return Err(error),
            Err(error) => {
                tell_error(&error.context(format!("case {}", case.name_in_scene())));
                failed.push(case.name_in_scene());
            }
        }
    }
    if !failed.is_empty() {
        let names = failed.join(", ");
        bail!("{} of {} cases failed: {names}", failed.len(), cases.len());
    }
    Ok(())
}

/// The platform that the flags name or imply.
fn target(options: &Options, case: &Case, runtime: Runtime, out: &mut Output) -> Result<Target> {
    match (options.platform.0, options.simulator_flag()) {
        (Some(platform), Some(flag)) if !platform.is_simulated() => {
            Err(Usage(format!("{flag} is for the simulator, not for {platform}")).into())
        }
        (Some(platform), _) => Target::on(platform, case, runtime, out),
        (None, Some(flag)) => {
            let mut target = Target::on(Platform::A2a3Sim, case, runtime, out)?;
            target.notice = Some(format!("running on the simulator, since {flag} is given"));
            Ok(target)
        }
        (None, None) => {
            let device = options.device.as_ref().map(|devices| devices[0]);
            Target::choose(device, case, runtime, out)
        }
    }
}

/// Prints the summary, or else fills `entry`. It returns false on an MPI rank that only serves another.
fn execute(
    case: &Case,
    target: Target,
    request: Request,
    entry: Option<&mut Entry>,
    out: &mut Output,
) -> Result<bool> {
    let runtime = request.worker.runtime;
    let Some(run) = cases::run(case, target, request, out)? else {
        return Ok(false);
    };
    match entry {
        Some(entry) => entry.ran(&run),
        None => print(Summary {
            name: case.name(),
            runtime,
            run: &run,
        })?,
    }
    let mismatches = Vec::from_iter(run.checked.iter().filter_map(Checked::mismatch));
    ensure!(mismatches.is_empty(), mismatches.join(". Also, "));
    Ok(true)
}
