//! The flags of `simpler run`.

use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::value_parser;
use simpler_abi::RINGS;
use simpler_host::environment::{SANITIZE, Variable};
use simpler_host::launcher;

use super::diagnostics::{DIAGNOSTICS, DiagnosticFlags};
use crate::case::{Case, Overrides, Subject};
use crate::cli::values::{SubjectParser, one_of, pair};
use crate::observer::Usage;
use crate::session::cases::Request;
use crate::{Diagnostic, LogLevel, Platform, Runtime, RuntimeEnv, SimClock, WorkerConfig};

const DEVICE: &str = "Device";

/// `None` is `auto`.
#[derive(Clone, Copy, Debug)]
pub(super) struct PlatformName(pub(super) Option<Platform>);

fn platform() -> impl TypedValueParser<Value = PlatformName> {
    let named = Platform::ALL.map(|it| (it.name(), PlatformName(Some(it))));
    one_of([("auto", PlatformName(None))].into_iter().chain(named))
}

#[derive(Clone, Debug, clap::Parser)]
#[command(after_help = "Example: simpler run matmul --set m=1000 --profile")]
pub(crate) struct Options {
    /// What to run: a workload, which `simpler list` describes, or a scene such as `simpler new` writes
    #[arg(value_name = "WORKLOAD|SCENE", value_parser = SubjectParser)]
    pub(super) subject: Subject,

    /// Run only these cases of a scene, with commas [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) case: Vec<String>,

    /// Set a size or another parameter of a workload, or a scalar of a scene
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String>)]
    set: Vec<(String, String)>,

    /// Read an input from a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    input: Vec<(String, PathBuf)>,

    /// Write an output to a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub(super) save: Vec<(String, PathBuf)>,

    /// Do not check the result against the reference
    #[arg(long)]
    skip_golden: bool,

    /// Check every access of the kernels in the simulator, and fail on what would go wrong on an NPU
    #[arg(long, conflicts_with = "timing_only")]
    sanitize: bool,

    /// Print each case's error, findings and results as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// Run this many times, for timing; above 1, diagnostics need --capture-round
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,

    /// debug, info, timing, warn, error or null; STRACE markers need timing or below
    #[arg(long, value_name = "LEVEL", default_value_t = LogLevel::Timing)]
    pub(super) log_level: LogLevel,

    #[command(flatten)]
    diagnostics: DiagnosticFlags,

    /// Record this one of the --rounds, counted from 1, and leave the others clean
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..), help_heading = DIAGNOSTICS)]
    capture_round: Option<u32>,

    /// The folder for what is recorded [default: a new one under outputs/]
    #[arg(long, value_name = "DIR", help_heading = DIAGNOSTICS)]
    output_prefix: Option<PathBuf>,

    /// Where to run; auto takes an NPU if there is one, and otherwise, unless --device is given, a2a3sim
    #[arg(long, default_value = "auto", value_parser = platform(), help_heading = DEVICE)]
    pub(super) platform: PlatformName,
    /// Which NPUs, as CANN numbers those that it shows: 0, or 0-3, or 0,2 [default: 0]
    #[arg(long, value_name = "LIST", value_parser = crate::node::parse_devices, help_heading = DEVICE)]
    pub(super) device: Option<std::vec::Vec<u32>>,
    /// 2 is one chip, 3 a process for each chip, 4 such a host for each MPI rank but the first [default: 2, or 3 for several devices]
    #[arg(long, value_name = "2-4", value_parser = value_parser!(u8).range(2..=4), help_heading = DEVICE)]
    level: Option<u8>,

    /// Where the graph is built: on the device while it runs, or on the host beforehand [default: the first]
    #[arg(long, value_parser = one_of(Runtime::ALL.map(|it| (it.name(), it))), help_heading = DEVICE)]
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
    #[arg(long, value_parser = one_of(SimClock::ALL.map(|it| (it.name(), it))), help_heading = DEVICE)]
    sim_clock: Option<SimClock>,
    /// Only predict the time, on the virtual clock: skip the tile arithmetic, touch no weights, and check nothing
    #[arg(long, conflicts_with = "save", help_heading = DEVICE)]
    timing_only: bool,
    /// The seed of the virtual clock; others give other interleavings [default: 0]
    #[arg(long, value_name = "N", help_heading = DEVICE)]
    sim_seed: Option<u64>,
    /// Run C and C++ in this process, for a debugger; a crash in them then ends it
    #[arg(long, help_heading = DEVICE)]
    in_process: bool,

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
    fn devices(&self) -> &[u32] {
        self.device.as_deref().unwrap_or(&[0])
    }

    pub(super) fn level(&self) -> u8 {
        (self.level).unwrap_or(if self.devices().len() > 1 { 3 } else { 2 })
    }

    /// Whether the flag or the environment asks for every check.
    pub(super) fn sanitizes(&self) -> bool {
        self.sanitize || SANITIZE.read()
    }

    /// The first flag given that only the simulator has.
    pub(super) fn simulator_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--timing-only", self.timing_only),
            ("--sanitize", self.sanitize),
            (SANITIZE.name(), SANITIZE.read()),
            ("--sim-clusters", self.sim_clusters.is_some()),
            ("--sim-clock", self.sim_clock.is_some()),
            ("--in-process", self.in_process),
            ("--sim-seed", self.sim_seed.is_some()),
        ];
        (flags.into_iter()).find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// Refuses flags that contradict each other.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        self.diagnostics.0.validate()?;
        let problem = match self.capture_round {
            _ if self.level() == 2 && self.devices().len() > 1 => {
                "--level 2 is one chip, but --device names several".to_owned()
            }
            _ if self.level() == 4 && !cfg!(feature = "mpi") => {
                "--level 4 needs a build with the `mpi` feature".to_owned()
            }
            _ if self.timing_only && self.sim_clock == Some(SimClock::Wall) => {
                "--timing-only needs the virtual clock, but --sim-clock is wall".to_owned()
            }
            _ if self.timing_only && self.diagnostics.0.is_on(Diagnostic::DumpArgs) => {
                "--timing-only computes no values, so --dump-args has none to record".to_owned()
            }
            Some(round) if round > self.rounds => {
                format!("--capture-round {round} needs --rounds {round} or more")
            }
            Some(_) if !self.diagnostics.0.any() => {
                "--capture-round needs something to record; add --enable-chip-swimlane".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Usage(problem).into())
    }

    /// A note for each setting that was given and will have no effect in `request`.
    pub(super) fn unused_flags(&self, request: &Request) -> impl Iterator<Item = &'static str> {
        let is_on_host = request.worker.runtime == Runtime::HostBuildGraph;
        let rings = &request.call.runtime_env;
        let notes = [
            (
                self.sim_seed.is_some() && request.worker.sim_clock != SimClock::Virtual,
                "--sim-seed is not used without --sim-clock virtual",
            ),
            (
                is_on_host && [rings.ring_heap, rings.ring_dep_pool] != [[0; RINGS]; 2],
                "--ring-heap and --ring-dep-pool are not used, since host_build_graph sizes both from the graph",
            ),
            (
                self.no_aicore_scheduler && !is_on_host,
                "--no-aicore-scheduler is not used without --runtime host_build_graph",
            ),
        ];
        (notes.into_iter()).filter_map(|(applies, note)| applies.then_some(note))
    }

    /// What these flags ask for, with the case's own settings in place of those not given.
    pub(super) fn request(&self, case: &Case) -> Request {
        let mut worker = WorkerConfig::default();
        worker.device = self.devices()[0];
        worker.clusters = self.sim_clusters;
        worker.runtime = self.runtime.or(case.runtime()).unwrap_or_default();
        worker.aicore_scheduler = !self.no_aicore_scheduler;
        worker.in_process |= self.in_process;
        worker.timing_only = self.timing_only;
        worker.sanitize = self.sanitizes();
        if self.timing_only || self.sim_clock == Some(SimClock::Virtual) {
            worker.sim_clock = SimClock::Virtual;
            worker.sim_seed = self.sim_seed.unwrap_or(0);
        }

        let mut call = case.config();
        call.aicpu_thread_num = self.aicpu_thread_num.unwrap_or(call.aicpu_thread_num);
        let rings = &mut call.runtime_env;
        rings.ring_task_window = self.ring_task_window.unwrap_or(rings.ring_task_window);
        rings.ring_heap = self.ring_heap.unwrap_or(rings.ring_heap);
        rings.ring_dep_pool = self.ring_dep_pool.unwrap_or(rings.ring_dep_pool);

        let mut output_prefix = self.output_prefix.clone();
        let mut save = self.save.clone();
        // Below level 4, the other processes of a launch run this same command.
        if self.level() < 4 {
            output_prefix = output_prefix.as_deref().map(launcher::own_folder);
            (save.iter_mut()).for_each(|(_, file)| *file = launcher::own_file(file));
        }
        Request {
            overrides: Overrides {
                set: self.set.clone(),
                input: self.input.clone(),
                timing_only: self.timing_only,
            },
            save,
            checks: !self.skip_golden && !self.timing_only,
            rounds: self.rounds,
            warms_up: false,
            level: self.level(),
            devices: self.devices().to_vec(),
            worker,
            call,
            diagnostics: self.diagnostics.0,
            capture_round: self.capture_round,
            output_prefix,
            log_level: self.log_level,
        }
    }
}
