//! Settings as each kind of caller writes them.

use simpler_capture::CaptureFile;

use crate::model::setting::Setting;

/// What the reader drives simpler from. Advice is worded for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// The `simpler` command, or pytest, which has the same flags.
    #[default]
    CommandLine,
    /// The `simpler` crate.
    Rust,
    /// The `simpler` package.
    Python,
    /// `host.h`.
    C,
}

impl Language {
    /// This language's choice among those for the command line, Rust, Python and C.
    pub fn pick<T>(self, [command_line, rust, python, c]: [T; 4]) -> T {
        match self {
            Self::CommandLine => command_line,
            Self::Rust => rust,
            Self::Python => python,
            Self::C => c,
        }
    }

    /// An analysis, such as `dump-viewer`, as the reader would call it.
    pub(crate) fn command(self, name: &str) -> String {
        let function = name.replace('-', "_");
        match self {
            Self::CommandLine | Self::C => format!("simpler {name}"),
            Self::Rust => format!("simpler::analysis::{function}"),
            Self::Python => format!("simpler.analysis.{function}"),
        }
    }

    /// What records a file, to follow "run with".
    pub(crate) fn recording(self, file: CaptureFile) -> String {
        self.spell(match file {
            _ if self == Self::CommandLine => return file.flag().to_owned(),
            CaptureFile::Swimlane => Setting::ChipSwimlane(4),
            CaptureFile::Deps => Setting::DepGen,
            CaptureFile::Pmu => Setting::Pmu,
            CaptureFile::ScopeStats => Setting::ScopeStats,
            CaptureFile::ArgsDump => Setting::DumpArgs,
            CaptureFile::Log => Setting::Profile,
            _ => return file.flag().to_owned(),
        })
    }

    /// A setting as the reader would type it, to follow words such as "run with" or "raise".
    pub fn spell(self, setting: Setting) -> String {
        let pick = |spellings: [&str; 4]| self.pick(spellings).to_owned();
        let field = |flag: &str, name: &str, value: u8| {
            self.pick([
                format!("{flag} {value}"),
                format!("CallConfig::{name} = {value}"),
                format!("CallConfig({name}={value})"),
                format!("config.{name} = {value}"),
            ])
        };
        let switch = |name: &str| {
            self.pick([
                format!("--{}", name.replace('_', "-")),
                format!("CallConfig::{name} = true"),
                format!("CallConfig({name}=True)"),
                format!("config.{name} = 1"),
            ])
        };
        let ring = |name: &str| {
            self.pick([
                format!("--{}", name.replace('_', "-")),
                format!("runtime_env.{name}"),
                format!("runtime_env.{name}"),
                format!("config.{name}"),
            ])
        };
        match setting {
            Setting::Profile => pick([
                "--profile",
                "CallConfig::enable_chip_swimlane = 4 and enable_dep_gen = true",
                "worker.profile(DIR)",
                "config.enable_chip_swimlane = 4 and enable_dep_gen = 1",
            ]),
            Setting::ChipSwimlane(level) => {
                field("--enable-chip-swimlane", "enable_chip_swimlane", level)
            }
            Setting::DepGen => switch("enable_dep_gen"),
            Setting::DumpArgs => field("--dump-args", "enable_dump_args", 2),
            Setting::DumpForReplay => field("--dump-args", "enable_dump_args", 3),
            Setting::Pmu if self == Self::CommandLine => "--enable-pmu".to_owned(),
            Setting::Pmu => field("--enable-pmu", "enable_pmu", 2),
            Setting::ScopeStats => switch("enable_scope_stats"),
            Setting::RingTaskWindow => ring("ring_task_window"),
            Setting::RingHeap => ring("ring_heap"),
            Setting::RingDepPool => ring("ring_dep_pool"),
            Setting::VirtualClock => pick([
                "--sim-clock virtual",
                "WorkerConfig::sim_clock = SimClock::Virtual",
                "Worker(sim_clock=\"virtual\")",
                "config.sim_clock = \"virtual\"",
            ]),
            Setting::HostBuildGraph => pick([
                "--runtime host_build_graph",
                "WorkerConfig::runtime = Runtime::HostBuildGraph",
                "Worker(runtime=\"host_build_graph\")",
                "config.runtime = \"host_build_graph\"",
            ]),
            Setting::Upload => pick([
                "a program that uploads them once",
                "Worker::upload",
                "worker.upload(array)",
                "simpler_buffer_write",
            ]),
        }
    }
}
