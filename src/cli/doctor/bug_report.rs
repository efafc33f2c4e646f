//! What a self-test prints, and the folder that it leaves. Each line is saved at once, so that the
//! folder is of use after a crash too.

use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use simpler_analysis::text::Printable;
use simpler_host::lock;

use crate::cli::{self, Usage, tell};

const STEPS: &str = "steps.txt";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
struct Step {
    name: &'static str,
    state: State,
    detail: String,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.state {
            State::Passed => "ok",
            State::Failed => "no",
            State::Skipped => "--",
        };
        let mut lines = self.detail.lines().map(Printable);
        let first = lines.next().unwrap_or(Printable(""));
        writeln!(f, "{mark:<3} {:<12} {first}", self.name)?;
        lines.try_for_each(|line| writeln!(f, "{:17}{line}", ""))
    }
}

/// The warnings and errors that have been logged.
#[derive(Clone, Debug, Default)]
pub(super) struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub(super) fn count(&self) -> usize {
        lock(&self.0).len()
    }

    /// The first one after there were `count`.
    pub(super) fn since(&self, count: usize) -> Option<String> {
        lock(&self.0).get(count).cloned()
    }
}

#[derive(Debug, Serialize)]
pub(super) struct BugReport {
    folder: String,
    steps: Vec<Step>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    file: File,
    #[serde(skip)]
    warnings: Warnings,
    #[serde(skip)]
    is_json: bool,
}

impl BugReport {
    /// Makes the folder, and sends CANN's logs and ours there. CANN must not have been loaded.
    pub(super) fn start(named: Option<&Path>, is_json: bool) -> Result<Self> {
        let path = named.map_or_else(
            || simpler::binding::create_folder("self_test"),
            |it| Ok(it.to_owned()),
        )?;
        let folder = path.display().to_string();
        ensure!(
            !fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some()),
            Usage(format!("--output-prefix {folder} is not an empty folder"))
        );
        let cannot = || format!("cannot write to {folder}");
        let logs = path::absolute(path.join("logs")).with_context(cannot)?;
        fs::create_dir_all(&logs).with_context(cannot)?;
        let warnings = start_logger(File::create(logs.join("simpler.log")).with_context(cannot)?);
        // SAFETY: the command line has started no thread yet. CANN takes these in no other way.
        unsafe {
            env::set_var("ASCEND_PROCESS_LOG_PATH", logs);
            if env::var_os("ASCEND_GLOBAL_LOG_LEVEL").is_none() {
                env::set_var("ASCEND_GLOBAL_LOG_LEVEL", "1");
            }
        }
        Ok(Self {
            file: File::create(path.join(STEPS)).with_context(cannot)?,
            folder,
            steps: Vec::new(),
            path,
            warnings,
            is_json,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.path
    }

    pub(super) fn warnings(&self) -> Warnings {
        self.warnings.clone()
    }

    /// Takes a step, which says what it has shown.
    pub(super) fn step(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        self.step_or_skip(name, || take().map(Ok))
    }

    /// As [`step`](Self::step), for one that may instead say why it does not apply.
    pub(super) fn step_or_skip(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> Result<Result<String, String>>,
    ) -> Result<()> {
        log::info!("self-test: step `{name}` begins");
        match take() {
            Ok(Ok(detail)) => self.add(name, State::Passed, detail),
            Ok(Err(why)) => self.skip(name, &why),
            Err(cause) => {
                let cause = format!("{cause:#}");
                let first_line = cause.lines().next().unwrap_or_default();
                let error = anyhow!("the self-test failed at step `{name}`: {first_line}");
                self.add(name, State::Failed, cause).and(Err(error))
            }
        }
    }

    pub(super) fn skip(&mut self, name: &'static str, why: &str) -> Result<()> {
        self.add(name, State::Skipped, why.to_owned())
    }

    fn add(&mut self, name: &'static str, state: State, detail: String) -> Result<()> {
        let step = Step {
            name,
            state,
            detail,
        };
        write!(self.file, "{step}")
            .with_context(|| format!("cannot write {STEPS} in {}", self.folder))?;
        if !self.is_json {
            cli::print(&step)?;
        }
        self.steps.push(step);
        Ok(())
    }

    /// Adds what `simpler doctor` finds, and ends with `outcome`.
    pub(super) fn finish(self, outcome: Result<&str>) -> Result<()> {
        let findings = self.path.join("doctor.txt");
        if let Err(cause) = fs::write(&findings, super::examine().to_string()) {
            let path = findings.display();
            tell("warning", format_args!("cannot write {path}: {cause}"));
        }
        let folder = Printable(&self.folder);
        match &outcome {
            _ if self.is_json => cli::output::print_json(&self)?,
            Ok(summary) => cli::print(format_args!("\n{summary} The record is in {folder}\n"))?,
            Err(_) => cli::print(format_args!("\nTo report this, attach {folder}\n"))?,
        }
        outcome.map(drop)
    }
}

/// Sends messages from `info` up to `file`, and warnings to the user too.
fn start_logger(file: File) -> Warnings {
    let warnings = Warnings::default();
    let kept = warnings.clone();
    // A program that embeds the command line may have a logger already.
    _ = env_logger::Builder::new()
        .filter_level(log::LevelFilter::Info)
        .target(env_logger::Target::Pipe(Box::new(file)))
        .format(move |out, record| {
            if record.level() <= log::Level::Warn {
                tell("warning", record.args());
                lock(&kept.0).push(record.args().to_string());
            }
            writeln!(out, "{} {}", record.level(), Printable(record.args()))
        })
        .try_init();
    // The markers of a run would bury the steps.
    simpler::set_log_level(simpler::LogLevel::Warn);
    log::set_max_level(log::LevelFilter::Info);
    warnings
}
