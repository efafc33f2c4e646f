//! The self-test: the first run on an NPU, one step at a time.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use simpler_host::environment::CANN;
use simpler_host::{Backend, BackendFactory};
use simpler_onboard::{Npu, survey};

use super::bug_report::BugReport;
use crate::case::builtin::{self, Workload};
use crate::case::{Job, Overrides};
use crate::meter::Meter;
use crate::{CallConfig, CoreKind, Diagnostic, Platform, Runtime, Sources, Worker, WorkerConfig};

const KERNEL: &str = "#include <simpler/kernel.h>
SIMPLER_KERNEL {
    *simpler::Tensor<float>(args[0]).at(0) = simpler::as_float(args[1]);
    simpler::write_back(args);
}
";
/// A chain of 10 s, whose kernels are short enough for a cancel to find the cores between two.
const LONG_RUN: [(&str, &str); 3] = [
    ("shape", "chain"),
    ("tasks", "10000"),
    ("kernel_ns", "1000000"),
];
/// How long that run gets to show that it has begun.
const START_LIMIT: Duration = Duration::from_secs(2);

/// Each step's name, with the diagnostic that it tries and the level.
const DIAGNOSTICS: [(&str, Diagnostic, u8); 5] = [
    ("swimlane", Diagnostic::ChipSwimlane, 4),
    ("dep-gen", Diagnostic::DepGen, 1),
    ("dump-args", Diagnostic::DumpArgs, 2),
    ("scope-stats", Diagnostic::ScopeStats, 1),
    ("pmu", Diagnostic::Pmu, 2),
];

/// Tries NPU `named`, or else NPU 0 if there is one. Returns a sentence on what has been shown.
pub(crate) fn self_test(
    platform: Option<Platform>,
    named: Option<u32>,
    report: &mut BugReport,
) -> Result<&'static str> {
    let device = named.unwrap_or(0);
    let mut found = None;
    report.step_or_skip("libraries", || match survey::identify_if_any(device)? {
        Ok(chip) => {
            found = Some(Platform::of_npu(chip));
            Ok(Ok(format!(
                "CANN and the driver answer; NPU {device} is an {}",
                chip.name
            )))
        }
        Err(cause) if named.is_some() => Err(cause.into()),
        Err(cause) if has_device_files() => bail!("/dev/davinci* shows an NPU, but {cause}"),
        Err(cause) => Ok(Err(format!("there is no NPU: {cause}"))),
    })?;
    let platforms = match platform.or(found) {
        Some(platform) => vec![platform],
        None => vec![Platform::A2a3, Platform::A5],
    };
    let chips = Vec::from_iter(platforms.iter().map(|platform| platform.chip()));
    let sources = report.folder().join("compiler");
    // A machine that only runs needs no compiler.
    if found.is_some() && !CANN.path().is_some_and(|it| it.join("bin/ccec").exists()) {
        report.skip("compiler", "ASCEND_HOME_PATH has no bin/ccec")?;
    } else {
        report.step("compiler", || compile(&platforms, &sources))?;
    }
    report.step("images", || {
        check_images(&platforms, &survey::images(&chips)?)
    })?;
    if found.is_none() {
        report.skip("open", "this step and those after it need an NPU")?;
        return Ok("The steps that need only the compiler passed. Nothing was run.");
    }
    let npu = OpenNpu::open(platforms[0], device, report)?;
    npu.take_steps(report)?;
    Ok("Every step passed.")
}

fn has_device_files() -> bool {
    let mut files = fs::read_dir("/dev").into_iter().flatten().flatten();
    files.any(|file| file.file_name().as_encoded_bytes().starts_with(b"davinci"))
}

/// Compiles a kernel for each kind of core, and has the loader judge it.
fn compile(platforms: &[Platform], folder: &Path) -> Result<String> {
    let source = folder.join("kernel.cpp");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&source, KERNEL))
        .with_context(|| format!("cannot write {}", source.display()))?;
    // With a cache of its own the compiler has to run, and its output stays for the report.
    let sources = Sources::new("self-test", "", "").cache_dir(folder);
    let files = CoreKind::ALL.map(|kind| (Some(kind), &*source));
    for &platform in platforms {
        let compiled = sources.build(&files, platform, Runtime::default())?;
        for (file, kind) in compiled.iter().zip(CoreKind::ALL) {
            survey::check_kernel(&file.path, &platform.chip(), kind)?;
        }
    }
    Ok("it builds a kernel for each kind of core that the loader accepts".to_owned())
}

/// Adds the built-in kernels to what has been found of the other images.
fn check_images(platforms: &[Platform], found: &str) -> Result<String> {
    let images = simpler_onboard::Images::find()?;
    for workload in builtin::ALL.iter().filter(|it| it.has_npu_kernels) {
        for &(_, kernel, kind, _) in workload.program.kernels {
            for platform in platforms {
                let path = images.kernel(platform.name(), workload.program.name, kernel);
                survey::check_kernel(&path, &platform.chip(), kind)?;
            }
        }
    }
    Ok(found.to_owned())
}

/// An NPU's platform, which notes how far an opening got.
#[derive(Debug)]
struct WatchedPlatform {
    platform: Platform,
    has_begun_bootstrap: Arc<AtomicBool>,
}

impl BackendFactory for WatchedPlatform {
    fn adjust(&self, config: &mut WorkerConfig) {
        self.platform.adjust(config);
    }

    fn open(&self, config: &WorkerConfig) -> crate::Result<Box<dyn Backend>> {
        let has_begun = Arc::clone(&self.has_begun_bootstrap);
        let note = move || has_begun.store(true, Ordering::Release);
        let npu = Npu::open_in_steps(self.platform.chip(), config, note)?;
        Ok(Box::new(npu))
    }
}

/// The steps that need an open device.
struct OpenNpu {
    platform: Platform,
    worker: Worker,
}

impl OpenNpu {
    fn open(platform: Platform, device: u32, report: &mut BugReport) -> Result<Self> {
        let mut config = WorkerConfig::default();
        config.device = device;
        let has_begun_bootstrap = Arc::<AtomicBool>::default();
        let watched = WatchedPlatform {
            platform,
            has_begun_bootstrap: Arc::clone(&has_begun_bootstrap),
        };
        let mut opened = None;
        report.step("open", || match Worker::with_config(watched, config) {
            Err(error) if !has_begun_bootstrap.load(Ordering::Acquire) => Err(error.into()),
            result => {
                opened = Some(result);
                Ok("the device is locked and set, and its registers are mapped".to_owned())
            }
        })?;
        let mut worker = None;
        report.step("bootstrap", || {
            worker = opened.transpose()?;
            Ok("the AICPUs have loaded the runtime image".to_owned())
        })?;
        let worker = worker.context("the device was not opened")?;
        Ok(Self { platform, worker })
    }

    fn take_steps(self, report: &mut BugReport) -> Result<()> {
        let plain = CallConfig::default();
        report.step("handshake", || {
            self.run(builtin::SYNTHETIC, &[("tasks", "0")], &plain)?;
            Ok("every core answered and stopped".to_owned())
        })?;
        report.step("one task", || {
            self.run(builtin::SYNTHETIC, &[("tasks", "1")], &plain)?;
            Ok("its result is right".to_owned())
        })?;
        // Before any diagnostic, since their barriers can hide a missing one.
        report.step("graph", || {
            let sizes = [("m", "32"), ("k", "32"), ("n", "32"), ("tile", "16")];
            let tasks = self.run(builtin::NPU_DEMO, &sizes, &plain)?;
            Ok(format!(
                "{tasks} tasks on both kinds of core gave the right result"
            ))
        })?;
        for (name, diagnostic, level) in DIAGNOSTICS {
            let mut config = CallConfig::default().in_folder(report.folder().join(name));
            config.set_diagnostic(diagnostic, level);
            match simpler_abi::features::DFX {
                true => report.step(name, || self.record(&config))?,
                false => report.skip(name, "this build lacks the `dfx` feature")?,
            }
        }
        report.step("cancel", || self.cancel())?;
        let warnings = report.warnings();
        report.step("close", || {
            let before = warnings.count();
            self.worker.close();
            match warnings.since(before) {
                Some(warning) => bail!(warning),
                None => Ok("all was given back".to_owned()),
            }
        })
    }

    fn prepare(workload: &'static Workload, settings: &[(&str, &str)]) -> Result<Job> {
        let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
        workload.job(&Overrides {
            set: settings.iter().map(owned).collect(),
            ..Overrides::default()
        })
    }

    /// Runs a workload and checks its result. Returns how many tasks it had.
    fn run(
        &self,
        workload: &'static Workload,
        settings: &[(&str, &str)],
        config: &CallConfig,
    ) -> Result<u64> {
        let callable = workload.callable(self.platform, Runtime::default())?;
        let callable = self.worker.register(callable)?;
        let mut job = Self::prepare(workload, settings)?;
        let outcome = self.worker.run(&callable, job.args(), config)?;
        let wrong = job.check(&Meter::default())[0].verdict.wrong;
        let name = workload.program.name;
        ensure!(wrong == 0, "`{name}` ran, but gave {wrong} wrong values");
        let lost = outcome.lost_records;
        ensure!(
            lost == 0,
            "`{name}` ran, but {lost} of its records were lost"
        );
        Ok(outcome.tasks)
    }

    fn record(&self, config: &CallConfig) -> Result<String> {
        let tasks = self.run(builtin::SMALLEST, &[("size", "256")], config)?;
        Ok(format!(
            "{tasks} tasks were recorded, and their result is right"
        ))
    }

    fn cancel(&self) -> Result<String> {
        // A reset would lose it.
        let witness = self.worker.upload(&[7u8], &[1])?;
        let callable = builtin::SYNTHETIC.callable(self.platform, Runtime::default())?;
        let callable = self.worker.register(callable)?;
        let mut job = Self::prepare(builtin::SYNTHETIC, &LONG_RUN)?;
        let mut run = (self.worker).submit(&callable, job.args(), &CallConfig::default())?;
        let start = Instant::now();
        while !run.wait_timeout(Duration::from_millis(10))
            && run.progress().finished == 0
            && start.elapsed() < START_LIMIT
        {}
        self.worker.cancel();
        match run.wait() {
            Ok(_) => bail!("the run went on to its end"),
            Err(error) if !error.to_string().contains("cancelled") => return Err(error.into()),
            Err(_) => {}
        }
        let kept = witness.to_vec::<u8>();
        kept.context("the device did not stop by itself, and was reset")?;
        self.run(
            builtin::SYNTHETIC,
            &[("tasks", "1")],
            &CallConfig::default(),
        )?;
        Ok("the run stopped with no reset, and the next one is right".to_owned())
    }
}
