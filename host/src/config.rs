//! Settings of a worker and of one run.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simpler_abi::{RINGS, RingSizes};

use crate::{Diagnostic, Diagnostics, Error, Resource, Result, environment, findings, timing_only};

pub(crate) const THREADS_SETTING: &str = "--aicpu-thread-num (aicpu_thread_num)";

/// Where a run's graph is built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Runtime {
    /// On the device, while earlier tasks run. Any number of tasks streams through four rings.
    #[default]
    TensormapAndRingbuffer,
    /// On the host, before the launch. The whole graph must fit `ring_task_window[0]`.
    HostBuildGraph,
}

impl Runtime {
    /// Every runtime.
    pub const ALL: [Self; 2] = [Self::TensormapAndRingbuffer, Self::HostBuildGraph];

    /// Its name in `--runtime` and in artifacts.
    pub const fn name(self) -> &'static str {
        match self {
            Self::TensormapAndRingbuffer => "tensormap_and_ringbuffer",
            Self::HostBuildGraph => "host_build_graph",
        }
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What the simulator's times come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SimClock {
    /// Real time on this machine's CPUs.
    #[default]
    Wall,
    /// A repeatable model in which every core has its own time, and a cache that is not coherent.
    Virtual,
}

impl SimClock {
    /// Every clock.
    pub const ALL: [Self; 2] = [Self::Wall, Self::Virtual];

    /// Its name in `--sim-clock`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Wall => "wall",
            Self::Virtual => "virtual",
        }
    }
}

/// The sizes of the four rings, by scope depth. 0 takes the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuntimeEnv {
    /// Task slots, of which one stays free: a power of two from 4. The default is 16384.
    pub ring_task_window: [u64; RINGS],
    /// Bytes for runtime-allocated outputs, from 1024. The default is 256 MiB.
    pub ring_heap: [u64; RINGS],
    /// Edges to unfinished producers, from 4. The default is 16384.
    pub ring_dep_pool: [u64; RINGS],
}

impl RuntimeEnv {
    /// Reads one size for all rings, or four with commas, such as `4096` or `64KiB`.
    pub fn parse_sizes(text: &str) -> Result<[u64; RINGS]> {
        let sizes = text.split(',').map(parse_size);
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        match sizes[..] {
            [all] => Ok([all; RINGS]),
            _ => sizes.try_into().map_err(|_| {
                Error::invalid(format_args!("expected one value, or {RINGS} with commas"))
            }),
        }
    }

    pub(crate) fn sizes(&self) -> Result<[RingSizes; RINGS]> {
        let (min, max) = (RingSizes::MIN, RingSizes::MAX);
        let mut rings = [RingSizes::DEFAULT; RINGS];
        for (ring, sizes) in rings.iter_mut().enumerate() {
            for (resource, given, size, range) in [
                (
                    Resource::TaskWindow,
                    self.ring_task_window,
                    &mut sizes.window,
                    min.window..=max.window,
                ),
                (
                    Resource::Heap,
                    self.ring_heap,
                    &mut sizes.heap,
                    min.heap..=max.heap,
                ),
                (
                    Resource::DepPool,
                    self.ring_dep_pool,
                    &mut sizes.dep_pool,
                    min.dep_pool..=max.dep_pool,
                ),
            ] {
                *size = if given[ring] == 0 { *size } else { given[ring] };
                let is_window = resource == Resource::TaskWindow;
                if !range.contains(size) || is_window && !size.is_power_of_two() {
                    let (low, high) = range.into_inner();
                    let kind = if is_window { "a power of two " } else { "" };
                    let problem = format!(
                        "is {size} for ring {ring}, but must be {kind}from {low} to {high}"
                    );
                    return Err(Error::config(resource.setting(), problem));
                }
            }
        }
        Ok(rings)
    }
}

/// Reads a whole number with an optional binary unit.
fn parse_size(text: &str) -> Result<u64> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - unit.len()];
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kib" => Some(10),
        "m" | "mib" => Some(20),
        "g" | "gib" => Some(30),
        "t" | "tib" => Some(40),
        _ => None,
    };
    let size = shift.and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << shift));
    size.ok_or_else(|| {
        Error::invalid(format_args!(
            "{text:?} is not a whole number, with KiB, MiB or GiB if need be"
        ))
    })
}

/// The settings of one run. The default records nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallConfig {
    /// AICPU threads, of which one orchestrates: at least 2, or 0 for all that the chip has.
    pub aicpu_thread_num: u32,
    /// Writes `chip_swimlane_records.json`. Level 1 has kernel times, 2 adds dispatch and finish
    /// times, 3 adds scheduler phases, and 4 adds submits. 0 is off.
    pub enable_chip_swimlane: u8,
    /// Writes the task graph to `deps.json`.
    pub enable_dep_gen: bool,
    /// Writes tasks' arguments to `args_dump/`. Level 1 has those that the orchestration marks, 2 has
    /// all, and 3 describes all but has only the marked ones' bytes. 0 is off.
    pub enable_dump_args: u8,
    /// Writes `pmu.csv`, with the counters of this event type: 1, 2, or 4 to 8. 0 is off.
    /// `SIMPLER_PMU_EVENT_TYPE` replaces the type.
    pub enable_pmu: u8,
    /// Writes how full the rings are at each scope to `scope_stats/`.
    pub enable_scope_stats: bool,
    /// Ring sizes.
    pub runtime_env: RuntimeEnv,
    /// The folder for artifacts, which is created if need be. Any diagnostic needs one.
    pub output_prefix: PathBuf,
    /// Records into `output_prefix` itself even where [`output_folder`](Self::output_folder) would
    /// add a rank. Set it if each process has a prefix of its own.
    pub exact_output_prefix: bool,
    /// Adds `pmu.csv` to the capture of the run before, and changes nothing else there.
    #[doc(hidden)]
    pub only_adds_counters: bool,
}

impl CallConfig {
    /// `SIMPLER_DFX_FLAG_DUMP_ARGS`, a bit of [`dfx_flags`](Self::dfx_flags).
    pub const DFX_FLAG_DUMP_ARGS: u32 = Diagnostic::DumpArgs.dfx_flag();
    /// `SIMPLER_DFX_FLAG_CHIP_SWIMLANE`.
    pub const DFX_FLAG_CHIP_SWIMLANE: u32 = Diagnostic::ChipSwimlane.dfx_flag();
    /// `SIMPLER_DFX_FLAG_PMU`.
    pub const DFX_FLAG_PMU: u32 = Diagnostic::Pmu.dfx_flag();
    /// `SIMPLER_DFX_FLAG_DEP_GEN`.
    pub const DFX_FLAG_DEP_GEN: u32 = Diagnostic::DepGen.dfx_flag();
    /// `SIMPLER_DFX_FLAG_SCOPE_STATS`.
    pub const DFX_FLAG_SCOPE_STATS: u32 = Diagnostic::ScopeStats.dfx_flag();

    /// Checks all that can be checked without a device. Every run does this first.
    pub fn validate(&self) -> Result<()> {
        if self.aicpu_thread_num == 1 {
            let problem = "is 1, but a run needs one thread to orchestrate and one to schedule";
            return Err(Error::config(THREADS_SETTING, problem));
        }
        let diagnostics = self.diagnostics();
        diagnostics.validate()?;
        if self.output_prefix.as_os_str().is_empty()
            && let Some(first) = diagnostics.recorded().next()
        {
            return Err(Error::config(
                first.setting(),
                "needs a folder in output_prefix",
            ));
        }
        self.runtime_env.sizes().map(drop)
    }

    /// Where the artifacts go: `output_prefix`, or `proc<rank>` within it in one of several processes
    /// that mpirun, srun or torchrun started.
    pub fn output_folder(&self) -> PathBuf {
        match self.exact_output_prefix {
            true => self.output_prefix.clone(),
            false => crate::launcher::own_folder(&self.output_prefix),
        }
    }

    /// Whether the run writes any artifact.
    pub fn has_diagnostics(&self) -> bool {
        self.dfx_flags() != 0
    }

    /// A bit for each diagnostic that is on.
    pub fn dfx_flags(&self) -> u32 {
        let on = (Diagnostic::ALL.into_iter()).filter(|&it| self.diagnostic(it) != 0);
        on.map(Diagnostic::dfx_flag).sum()
    }

    /// The level in the field of `diagnostic`, or 0 if it has no field.
    pub fn diagnostic(&self, diagnostic: Diagnostic) -> u8 {
        match diagnostic {
            Diagnostic::ChipSwimlane => self.enable_chip_swimlane,
            Diagnostic::DepGen => self.enable_dep_gen.into(),
            Diagnostic::Pmu => self.enable_pmu,
            Diagnostic::DumpArgs => self.enable_dump_args,
            Diagnostic::ScopeStats => self.enable_scope_stats.into(),
            Diagnostic::Profile | Diagnostic::SwimlaneOverhead => 0,
        }
    }

    /// Sets the field of `diagnostic`, if it has one.
    pub fn set_diagnostic(&mut self, diagnostic: Diagnostic, level: u8) {
        match diagnostic {
            Diagnostic::ChipSwimlane => self.enable_chip_swimlane = level,
            Diagnostic::DepGen => self.enable_dep_gen = level != 0,
            Diagnostic::Pmu => self.enable_pmu = level,
            Diagnostic::DumpArgs => self.enable_dump_args = level,
            Diagnostic::ScopeStats => self.enable_scope_stats = level != 0,
            Diagnostic::Profile | Diagnostic::SwimlaneOverhead => {}
        }
    }

    /// The diagnostics that are on.
    pub fn diagnostics(&self) -> Diagnostics {
        let on = (Diagnostic::ALL.into_iter()).filter(|&it| self.diagnostic(it) != 0);
        on.fold(Diagnostics::default(), |all, it| {
            all.with(it, self.diagnostic(it))
        })
    }

    /// These settings, recording into `folder` itself under any launcher.
    #[must_use]
    pub fn in_folder(mut self, folder: PathBuf) -> Self {
        self.output_prefix = folder;
        self.exact_output_prefix = true;
        self
    }
}

/// The settings of a [`Worker`](crate::Worker). The default reads the environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerConfig {
    /// Where graphs are built.
    pub runtime: Runtime,
    /// With `tensormap_and_ringbuffer`, whether no task runs until the orchestration has returned.
    /// The default is false, unless `SIMPLER_TMR_SERIAL_ORCH_SCHED_ENABLE` starts with `1`, `t` or `T`.
    pub serial_orchestration: bool,
    /// Whether to infer only the edges that `hw-native-sys/simpler` does. Nothing then waits for a
    /// reader or for a task of a manual scope, and `output_existing` and predicates wait for no writer.
    /// The default is `SIMPLER_LOOSE_ORDER_ENABLE`, or false.
    pub loose_order: bool,
    /// The places among a run's tensors at which tasks may write the device's copy of a host input.
    /// Such a write never comes back, so this is for scenes, whose inputs nobody reads afterwards.
    #[doc(hidden)]
    pub scratch_inputs: Vec<usize>,
    /// With `host_build_graph`, whether each build's phases are logged at the `timing` level.
    /// The default is `SIMPLER_HBG_BIND_BREAKDOWN_ENABLE`, or false.
    pub bind_breakdown: bool,
    /// With `host_build_graph`, whether a run with an `output_prefix` writes
    /// `host_phase_records.jsonl` below swimlane level 4 too.
    /// The default is `SIMPLER_HBG_HOST_PHASE_RECORDS_ENABLE`, or false.
    pub host_phase_records: bool,
    /// With `host_build_graph` on a simulated a5, whether the AICores may schedule a graph whose
    /// tasks each take one core. The default is true.
    pub aicore_scheduler: bool,
    /// The simulator's clock.
    pub sim_clock: SimClock,
    /// The seed of its virtual clock. The default is 0.
    pub sim_seed: u64,
    /// Whether runs are only timed: large tensors are not copied, tile arithmetic on them is skipped,
    /// and every output is poison. It needs a simulator, and takes the virtual clock whatever
    /// `sim_clock` is. The default is false.
    pub timing_only: bool,
    /// Whether runs have every check of the simulator, and not only those that are always on. Kernels
    /// in C or C++ must be compiled for it. An NPU and `timing_only` refuse it.
    /// The default is `SIMPLER_SANITIZE_ENABLE`, or false.
    pub sanitize: bool,
    /// Whether the simulator runs C and C++ in this process, for a debugger, and not in a child. A
    /// crash in them then ends this process. The default is `SIMPLER_IN_PROCESS_ENABLE`, or false.
    pub in_process: bool,
    /// Which NPU to use, among those that CANN shows this process. The default is 0.
    pub device: u32,
    /// A run fails when no task is submitted or finishes for this long.
    /// The default is `SIMPLER_SCHEDULER_TIMEOUT_MS`, or 10 s.
    pub scheduler_timeout: Duration,
    /// The longest that a whole run may take on an NPU; above `scheduler_timeout`.
    /// The default is `SIMPLER_OP_EXECUTE_TIMEOUT_US`, or 45 s.
    pub op_timeout: Duration,
    /// The longest that the host waits for an NPU: above `op_timeout`, and over 1.5 s above
    /// `scheduler_timeout`. If the three are out of order, an NPU takes the defaults for all.
    /// The default is `SIMPLER_STREAM_SYNC_TIMEOUT_MS`, or 50 s.
    pub stream_timeout: Duration,
    /// Whether the device's phases become `clk=dev` spans.
    /// The default is true, unless `SIMPLER_DEVICE_STRACE_ENABLE` is `0`.
    pub device_strace: bool,
    /// How many clusters to use. The default, `None`, is all.
    pub clusters: Option<u32>,
    /// Records in each ring that carries diagnostics to the host: a power of two from 2.
    /// The default is 16384.
    pub record_capacity: u32,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        environment::warn_of_strays();
        Self {
            runtime: Runtime::default(),
            serial_orchestration: environment::SERIAL_ORCHESTRATION.read(),
            loose_order: environment::LOOSE_ORDER.read(),
            scratch_inputs: Vec::new(),
            bind_breakdown: environment::BIND_BREAKDOWN.read(),
            host_phase_records: environment::HOST_PHASE_RECORDS.read(),
            aicore_scheduler: true,
            sim_clock: SimClock::default(),
            sim_seed: 0,
            timing_only: false,
            sanitize: environment::SANITIZE.read(),
            in_process: environment::IN_PROCESS.read(),
            device: 0,
            scheduler_timeout: environment::SCHEDULER_TIMEOUT.read(),
            op_timeout: environment::OP_TIMEOUT.read(),
            stream_timeout: environment::STREAM_TIMEOUT.read(),
            device_strace: environment::DEVICE_STRACE.read(),
            clusters: None,
            record_capacity: 16_384,
        }
    }
}

impl WorkerConfig {
    /// Sets the clock that a user has named, if any. Call it after setting `timing_only`.
    #[doc(hidden)]
    pub fn choose_clock(&mut self, named: Option<SimClock>) -> Result<()> {
        self.sim_clock = match (named, self.timing_only) {
            (Some(SimClock::Wall), true) => {
                let problem = "needs the virtual clock, but the wall clock was asked for";
                return Err(Error::config(timing_only::SETTING, problem));
            }
            (_, true) => SimClock::Virtual,
            (named, false) => named.unwrap_or_default(),
        };
        Ok(())
    }

    /// Checks the settings against a device that has `clusters`.
    pub(crate) fn check_clusters(&self, clusters: u32) -> Result<()> {
        if let Some(wanted) = self
            .clusters
            .filter(|wanted| !(1..=clusters).contains(wanted))
        {
            let problem = format!("is {wanted}, but must be from 1 to {clusters} on this chip");
            return Err(Error::config("--sim-clusters (clusters)", problem));
        }
        Ok(())
    }

    /// Checks all that can be checked without a device.
    pub fn validate(&self) -> Result<()> {
        if self.scheduler_timeout < Duration::from_millis(1) {
            return Err(Error::config("scheduler_timeout", "must be at least 1 ms"));
        }
        if self.sanitize && self.timing_only {
            let problem = format_args!(
                "must see every access, but {} leaves most of them out; use one at a time",
                timing_only::SETTING
            );
            return Err(Error::config(findings::SETTING, problem));
        }
        if self.record_capacity < 2 || !self.record_capacity.is_power_of_two() {
            let problem = format!(
                "is {}, but must be a power of two from 2",
                self.record_capacity
            );
            return Err(Error::config("record_capacity", problem));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ring_sizes_take_units_and_lists() {
        let parse = |text| RuntimeEnv::parse_sizes(text).ok();
        assert_eq!(parse("64KiB"), Some([65_536; 4]));
        assert_eq!(parse("4, 8,1 m,2G"), Some([4, 8, 1 << 20, 2 << 30]));
        for text in ["", "-4", "1.5M", "4,8", "1,024", "64KB", "99999999999G"] {
            assert_eq!(parse(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_bad_ring_size_is_named_with_its_ring() {
        let mut config = CallConfig::default();
        config.runtime_env.ring_task_window[2] = 100;
        assert_eq!(
            config.validate().unwrap_err().to_string(),
            "--ring-task-window (runtime_env.ring_task_window) is 100 for ring 2, \
             but must be a power of two from 4 to 1073741824"
        );
    }
}
