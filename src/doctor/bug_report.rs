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

use crate::observer::Usage;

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

/// Where a self-test speaks. Warnings come from any thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Console {
    /// Shows a step's lines as it ends.
    pub(crate) show: fn(&dyn fmt::Display) -> Result<()>,
    pub(crate) warn: fn(&dyn fmt::Display),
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
pub(crate) struct BugReport {
    folder: String,
    steps: Vec<Step>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    file: File,
    #[serde(skip)]
    warnings: Warnings,
    #[serde(skip)]
    console: Console,
}

impl BugReport {
    /// Makes the folder, and sends CANN's logs and ours there. CANN must not have been loaded.
    pub(crate) fn start(named: Option<&Path>, console: Console) -> Result<Self> {
        let path = named.map_or_else(
            || crate::binding::create_folder("self_test"),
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
        let warnings = start_logger(
            File::create(logs.join("simpler.log")).with_context(cannot)?,
            console,
        );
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
            console,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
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
        (self.console.show)(&step)?;
        self.steps.push(step);
        Ok(())
    }

    /// Adds what `simpler doctor` finds.
    pub(crate) fn add_findings(&self, findings: &dyn fmt::Display) {
        let path = self.path.join("doctor.txt");
        if let Err(cause) = fs::write(&path, findings.to_string()) {
            (self.console.warn)(&format_args!("cannot write {}: {cause}", path.display()));
        }
    }
}

/// Sends messages from `info` up to `file`, and warnings to the user too.
fn start_logger(file: File, console: Console) -> Warnings {
    let warnings = Warnings::default();
    let kept = warnings.clone();
    // A program that embeds the command line may have a logger already.
    _ = env_logger::Builder::new()
        .filter_level(log::LevelFilter::Info)
        .target(env_logger::Target::Pipe(Box::new(file)))
        .format(move |out, record| {
            if record.level() <= log::Level::Warn {
                (console.warn)(record.args());
                lock(&kept.0).push(record.args().to_string());
            }
            writeln!(out, "{} {}", record.level(), Printable(record.args()))
        })
        .try_init();
    // The markers of a run would bury the steps.
    crate::set_log_level(crate::LogLevel::Warn);
    log::set_max_level(log::LevelFilter::Info);
    warnings
}
