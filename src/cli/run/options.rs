//! The flags of `simpler run`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ValueEnum, value_parser};
use simpler::{CallConfig, LogLevel, Platform, Runtime, RuntimeEnv, SimClock, WorkerConfig};
use simpler_abi::RINGS;
use simpler_host::launcher;

use super::diagnostics::{DIAGNOSTICS, DiagnosticFlags};
use super::subject::{self, Subject};
use crate::builtin::{self, Workload};
use crate::cli::Usage;

const DEVICE: &str = "Device";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum PlatformName {
    Auto,
    A2a3sim,
    A5sim,
    A2a3,
    A5,
}

impl PlatformName {
    pub(super) fn named(self) -> Option<Platform> {
        match self {
            Self::Auto => None,
            Self::A2a3sim => Some(Platform::A2a3Sim),
            Self::A5sim => Some(Platform::A5Sim),
            Self::A2a3 => Some(Platform::A2a3),
            Self::A5 => Some(Platform::A5),
        }
    }
}

#[derive(Clone, Debug, clap::Parser)]
#[command(after_help = "Example: simpler run matmul --set m=1000 --profile")]
pub(crate) struct Options {
    /// What to run: a workload, which `simpler list` describes, or a scene such as `simpler new` writes
    #[arg(value_name = "WORKLOAD|SCENE", value_parser = subject::Parser)]
    pub(super) subject: Subject,

    /// Run only these cases of a scene, with commas [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) case: Vec<String>,

    /// Set a size or another parameter of a workload, or a scalar of a scene
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String>)]
    pub(super) set: Vec<(String, String)>,

    /// Read an input from a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub(super) input: Vec<(String, PathBuf)>,

    /// Write an output to a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub(super) save: Vec<(String, PathBuf)>,

    /// Do not check the result against the reference
    #[arg(long)]
    pub(super) skip_golden: bool,

    /// Run this many times, for timing; above 1, diagnostics need --capture-round
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(super) rounds: u32,

    /// debug, info, timing, warn, error or null; STRACE markers need timing or below
    #[arg(long, value_name = "LEVEL", default_value_t = LogLevel::Timing)]
    pub(super) log_level: LogLevel,

    #[command(flatten)]
    pub(super) diagnostics: DiagnosticFlags,

    /// Record this one of the --rounds, counted from 1, and leave the others clean
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..), help_heading = DIAGNOSTICS)]
    pub(super) capture_round: Option<u32>,

    /// The folder for what is recorded [default: a new one under outputs/]
    #[arg(long, value_name = "DIR", help_heading = DIAGNOSTICS)]
    pub(super) output_prefix: Option<PathBuf>,

    /// Where to run; auto takes an NPU if there is one, and otherwise, unless --device is given, a2a3sim
    #[arg(long, default_value = "auto", help_heading = DEVICE)]
    pub(super) platform: PlatformName,
    /// Which NPUs, as CANN numbers those that it shows: 0, or 0-3, or 0,2 [default: 0]
    #[arg(long, value_name = "LIST", value_parser = simpler::node::parse_devices, help_heading = DEVICE)]
    pub(super) device: Option<std::vec::Vec<u32>>,
    /// 2 is one chip, 3 a process for each chip, 4 such a host for each MPI rank but the first [default: 2, or 3 for several devices]
    #[arg(long, value_name = "2-4", value_parser = value_parser!(u8).range(2..=4), help_heading = DEVICE)]
    level: Option<u8>,

    /// Where the graph is built: on the device while it runs, or on the host beforehand [default: the first]
    #[arg(long, value_parser = runtime(), help_heading = DEVICE)]
    runtime: Option<Runtime>,
    /// Keep the AICPU scheduler where host_build_graph on a5sim would choose the AICores'
    #[arg(long, help_heading = DEVICE)]
    no_aicore_scheduler: bool,
    /// AICPU threads, of which one orchestrates [default: all]
    #[arg(long, value_name = "N", help_heading = DEVICE)]
    aicpu_thread_num: Option<u32>,

    /// Clusters of one AIC and two AIVs to simulate [default: all]
    #[arg(long, value_name = "N", help_heading = DEVICE)]
    sim_clusters: Option<u32>,
    /// Real time on this machine's CPUs, or a repeatable model with the shape of a chip [default: wall]
    #[arg(long, value_parser = ["wall", "virtual"], help_heading = DEVICE)]
    sim_clock: Option<String>,
    /// The seed of the virtual clock; others give other interleavings [default: 0]
    #[arg(long, value_name = "N", help_heading = DEVICE)]
    sim_seed: Option<u64>,

    /// Task slots in a ring, a power of two; one value, or four with commas [default: 16384]
    #[arg(long, value_name = "N", value_parser = RuntimeEnv::parse_sizes, help_heading = DEVICE)]
    ring_task_window: Option<[u64; RINGS]>,

    /// Heap of a ring, such as 4096, 64KiB or 1GiB; one value or four [default: 256MiB]
    #[arg(long, value_name = "BYTES", value_parser = RuntimeEnv::parse_sizes, help_heading = DEVICE)]
    ring_heap: Option<[u64; RINGS]>,

    /// Dependency entries in a ring; one value or four [default: 16384]
    #[arg(long, value_name = "N", value_parser = RuntimeEnv::parse_sizes, help_heading = DEVICE)]
    ring_dep_pool: Option<[u64; RINGS]>,
}

impl Options {
    pub(super) fn runtime(&self) -> Runtime {
        self.runtime.unwrap_or_default()
    }

    pub(super) fn devices(&self) -> &[u32] {
        self.device.as_deref().unwrap_or(&[0])
    }

    pub(super) fn level(&self) -> u8 {
        (self.level).unwrap_or(if self.devices().len() > 1 { 3 } else { 2 })
    }

    /// These flags, with paths that no other process of the same launch writes.
    pub(super) fn for_this_process(&self) -> Self {
        let mut own = self.clone();
        if self.level() < 4 {
            own.output_prefix = self.output_prefix.as_deref().map(launcher::own_folder);
            (own.save.iter_mut()).for_each(|(_, file)| *file = launcher::own_file(file));
        }
        own
    }

    /// These flags, with a scene's settings in place of those that were not given.
    pub(super) fn with_defaults(&self, (runtime, config): (Option<Runtime>, CallConfig)) -> Self {
        let (env, given) = (&config.runtime_env, |sizes| {
            (sizes != [0; RINGS]).then_some(sizes)
        });
        Self {
            runtime: self.runtime.or(runtime),
            aicpu_thread_num: self.aicpu_thread_num.or(Some(config.aicpu_thread_num)),
            ring_task_window: self.ring_task_window.or(given(env.ring_task_window)),
            ring_heap: self.ring_heap.or(given(env.ring_heap)),
            ring_dep_pool: self.ring_dep_pool.or(given(env.ring_dep_pool)),
            ..self.clone()
        }
    }

    /// The first flag given that only the simulator has.
    pub(super) fn simulator_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--sim-clusters", self.sim_clusters.is_some()),
            ("--sim-clock", self.sim_clock.is_some()),
            ("--sim-seed", self.sim_seed.is_some()),
        ];
        flags
            .into_iter()
            .find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// Refuses flags that contradict each other.
    pub(super) fn check(&self) -> Result<(), Usage> {
        let problem = match self.capture_round {
            _ if self.level() == 2 && self.devices().len() > 1 => {
                "--level 2 is one chip, but --device names several".to_owned()
            }
            _ if self.level() == 4 && !cfg!(feature = "mpi") => {
                "--level 4 needs a build with the `mpi` feature".to_owned()
            }
            Some(round) if round > self.rounds => {
                format!("--capture-round {round} needs --rounds {round} or more")
            }
            Some(_) if !self.diagnostics.0.any() => {
                "--capture-round needs something to record; add --enable-chip-swimlane".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Usage(problem))
    }

    /// A note for each flag that was given and will have no effect.
    pub(super) fn unused_flags(&self) -> impl Iterator<Item = &'static str> {
        let (is_on_host, is_virtual) = (
            self.runtime() == Runtime::HostBuildGraph,
            self.sim_clock.as_deref() == Some("virtual"),
        );
        let notes = [
            (
                self.sim_seed.is_some() && !is_virtual,
                "--sim-seed is not used without --sim-clock virtual",
            ),
            (
                is_on_host && (self.ring_heap.is_some() || self.ring_dep_pool.is_some()),
                "--ring-heap and --ring-dep-pool are not used, since host_build_graph sizes both from the graph",
            ),
            (
                self.no_aicore_scheduler && !is_on_host,
                "--no-aicore-scheduler is not used without --runtime host_build_graph",
            ),
        ];
        notes
            .into_iter()
            .filter_map(|(applies, note)| applies.then_some(note))
    }

    pub(super) fn worker_config(&self) -> WorkerConfig {
        let mut config = WorkerConfig::default();
        (config.device, config.clusters) = (self.devices()[0], self.sim_clusters);
        (config.runtime, config.aicore_scheduler) = (self.runtime(), !self.no_aicore_scheduler);
        if self.sim_clock.as_deref() == Some("virtual") {
            (config.sim_clock, config.sim_seed) = (SimClock::Virtual, self.sim_seed.unwrap_or(0));
        }
        config
    }

    /// The run's settings, with no diagnostic on.
    pub(super) fn plain_config(&self) -> CallConfig {
        let mut config = CallConfig::default();
        config.exact_output_prefix = true;
        config.aicpu_thread_num = self.aicpu_thread_num.unwrap_or(0);
        config.runtime_env.ring_task_window = self.ring_task_window.unwrap_or_default();
        config.runtime_env.ring_heap = self.ring_heap.unwrap_or_default();
        config.runtime_env.ring_dep_pool = self.ring_dep_pool.unwrap_or_default();
        config
    }

    /// Whether `round`, counted from 0, is the one that is captured.
    pub(super) fn captures(&self, round: u32) -> bool {
        round + 1 == self.capture_round.unwrap_or(1)
    }
}

pub(crate) fn workload() -> impl TypedValueParser<Value = &'static Workload> {
    let values = builtin::ALL.map(|workload| {
        let name = workload.program.name;
        clap::builder::PossibleValue::new(name).alias(name.replace('-', "_"))
    });
    PossibleValuesParser::new(values).try_map(|name| {
        let found = builtin::ALL
            .into_iter()
            .find(|it| it.program.name == name.replace('_', "-"));
        found.ok_or("no such workload")
    })
}

fn runtime() -> impl TypedValueParser<Value = Runtime> {
    const ALL: [Runtime; 2] = [Runtime::TensormapAndRingbuffer, Runtime::HostBuildGraph];
    let find = |name: String| {
        ALL.into_iter()
            .find(|it| it.name() == name)
            .unwrap_or_default()
    };
    PossibleValuesParser::new(ALL.map(Runtime::name)).map(find)
}

pub(crate) fn pair<T: From<String>>(text: &str) -> Result<(String, T), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(name, value)| !name.is_empty() && !value.is_empty());
    let (name, value) = pair.ok_or("expected a name, then =, then a value")?;
    Ok((name.to_owned(), value.to_owned().into()))
}
