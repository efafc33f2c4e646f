//! Every environment variable, declared once. [`ALL`] is what `simpler doctor` prints.

use std::collections::BTreeSet;
use std::env;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use simpler_abi::pmu::Group;

use crate::lock;

/// Whether the device's phases become `clk=dev` spans.
pub const DEVICE_STRACE: Switch = Switch::on("SIMPLER_DEVICE_STRACE_ENABLE");
/// Whether tasks wait until the orchestration has returned.
pub const SERIAL_ORCHESTRATION: Switch = Switch::off("SIMPLER_TMR_SERIAL_ORCH_SCHED_ENABLE");
/// Whether only the edges of `hw-native-sys/simpler` are inferred.
pub const LOOSE_ORDER: Switch = Switch::off("SIMPLER_LOOSE_ORDER_ENABLE");
/// Whether the phases of a host's build are logged.
pub const BIND_BREAKDOWN: Switch = Switch::off("SIMPLER_HBG_BIND_BREAKDOWN_ENABLE");
/// Whether they are written to a file below swimlane level 4.
pub const HOST_PHASE_RECORDS: Switch = Switch::off("SIMPLER_HBG_HOST_PHASE_RECORDS_ENABLE");
/// Whether the simulator does tile instructions itself, and not the PTO library's code.
pub const TILE_EXECUTOR: Switch = Switch::on("SIMPLER_TILE_EXECUTOR_ENABLE");
/// Whether kernels are compiled for every check, and runs have them all.
pub const SANITIZE: Switch = Switch::off("SIMPLER_SANITIZE_ENABLE");
/// Whether the simulator runs C and C++ in the caller's process.
pub const IN_PROCESS: Switch = Switch::off("SIMPLER_IN_PROCESS_ENABLE");
/// The PMU event type that replaces a run's own.
pub const PMU_EVENT_TYPE: EventType = EventType("SIMPLER_PMU_EVENT_TYPE");
/// How long nothing may move.
pub const SCHEDULER_TIMEOUT: Timeout = Timeout::millis("SIMPLER_SCHEDULER_TIMEOUT_MS", 10_000);
/// How long a run on an NPU may take.
pub const OP_TIMEOUT: Timeout = Timeout::micros("SIMPLER_OP_EXECUTE_TIMEOUT_US", 45_000_000);
/// How long the host waits for an NPU.
pub const STREAM_TIMEOUT: Timeout = Timeout::millis("SIMPLER_STREAM_SYNC_TIMEOUT_MS", 50_000);
/// How long opening, closing or resetting an NPU may take. CANN allows its own start 180 s.
pub const OPEN_TIMEOUT: Timeout = Timeout::millis("SIMPLER_OPEN_TIMEOUT_MS", 200_000);
/// Whether an NPU that has faulted is reset by force.
pub const FORCED_RESET: Switch = Switch::on("SIMPLER_FORCED_RESET_ENABLE");
/// The folder of the NPUs' locks.
pub const LOCKS: Text = Text("SIMPLER_LOCK_PATH");
/// The folder in which `scripts/onboard-run.sh` marks the locks that it holds for its command.
pub const HELD_LOCKS: Text = Text("SIMPLER_HELD_LOCK_PATH");
/// The folder of the device's images.
pub const IMAGES: Text = Text("SIMPLER_IMAGES_PATH");
/// The C++ compiler for this machine's CPUs.
pub const COMPILER: Text = Text("SIMPLER_CXX_PATH");
/// The folder of compiled code.
pub const CACHE: Text = Text("SIMPLER_CACHE_PATH");
/// The most that it may hold.
pub const CACHE_MAX: Mebibytes = Mebibytes {
    name: "SIMPLER_CACHE_MAX_MIB",
    default: 1024,
};
/// The folder of the PTO tile library.
pub const PTO_ISA_ROOT: Text = Text("PTO_ISA_ROOT");
/// The CANN install.
pub const CANN: Text = Text("ASCEND_HOME_PATH");

/// Ours, then CANN's. Those without a constant are read by scripts, by CANN or by its loader.
pub const ALL: &[&dyn Variable] = &[
    &DEVICE_STRACE,
    &SERIAL_ORCHESTRATION,
    &LOOSE_ORDER,
    &BIND_BREAKDOWN,
    &HOST_PHASE_RECORDS,
    &TILE_EXECUTOR,
    &SANITIZE,
    &IN_PROCESS,
    &PMU_EVENT_TYPE,
    &SCHEDULER_TIMEOUT,
    &OP_TIMEOUT,
    &STREAM_TIMEOUT,
    &OPEN_TIMEOUT,
    &FORCED_RESET,
    &IMAGES,
    &LOCKS,
    &HELD_LOCKS,
    &COMPILER,
    &CACHE,
    &CACHE_MAX,
    &PTO_ISA_ROOT,
    &CANN,
    &Text("ASCEND_RT_VISIBLE_DEVICES"),
    &Text("ASCEND_GLOBAL_LOG_LEVEL"),
    &Text("ASCEND_PROCESS_LOG_PATH"),
    &Text("ASCEND_WORK_PATH"),
];

/// Names that look like our variables, each with the setting to use in its place.
const MISTAKEN: [(&str, &str); 9] = [
    ("PTO2_RING_TASK_WINDOW", "--ring-task-window"),
    ("PTO2_RING_HEAP", "--ring-heap"),
    ("PTO2_RING_DEP_POOL", "--ring-dep-pool"),
    ("SIMPLER_LOG_LEVEL", "--log-level"),
    ("SIMPLER_DFX", "the Cargo feature dfx"),
    ("SIMPLER_HOST_STRACE", "the Cargo feature host-strace"),
    ("SIMPLER_ORCH_PROFILING", "the Cargo feature orch-profiling"),
    (
        "SIMPLER_SCHED_PROFILING",
        "the Cargo feature sched-profiling",
    ),
    (
        "SIMPLER_TENSORMAP_PROFILING",
        "the Cargo feature tensormap-profiling",
    ),
];

/// A row of the table.
pub trait Variable: Debug {
    /// Its name.
    fn name(&self) -> &'static str;

    /// The value in use, spelled as one would set it; `None` if it is unset and has no default.
    fn in_use(&self) -> Option<String>;
}

/// A variable that is on or off.
#[derive(Debug)]
pub struct Switch {
    name: &'static str,
    default: bool,
}

impl Switch {
    const fn on(name: &'static str) -> Self {
        Self {
            name,
            default: true,
        }
    }

    const fn off(name: &'static str) -> Self {
        Self {
            name,
            default: false,
        }
    }

    /// Whether it is on.
    pub fn read(&self) -> bool {
        let fallback = || format!("1 or 0; using {}", u8::from(self.default));
        read(self.name, |text| self.parse(text), fallback).unwrap_or(self.default)
    }

    fn parse(&self, text: &str) -> Option<bool> {
        match text.as_bytes() {
            [] => Some(self.default),
            [b'1' | b't' | b'T', ..] => Some(true),
            [b'0'] => Some(false),
            // Only `0` turns off what is on by default.
            [b'f' | b'F', ..] if !self.default => Some(false),
            _ => None,
        }
    }
}

impl Variable for Switch {
    fn name(&self) -> &'static str {
        self.name
    }

    fn in_use(&self) -> Option<String> {
        Some(u8::from(self.read()).to_string())
    }
}

/// A time, in the unit that ends its name.
#[derive(Debug)]
pub struct Timeout {
    name: &'static str,
    unit: fn(u64) -> Duration,
    default: u64,
    max: u64,
}

impl Timeout {
    const fn millis(name: &'static str, default: u64) -> Self {
        Self {
            name,
            unit: Duration::from_millis,
            default,
            max: i32::MAX as u64,
        }
    }

    const fn micros(name: &'static str, default: u64) -> Self {
        Self {
            name,
            unit: Duration::from_micros,
            default,
            max: u64::MAX,
        }
    }

    pub(crate) fn default(&self) -> Duration {
        (self.unit)(self.default)
    }

    /// The time that it is set to, or else its default.
    pub fn read(&self) -> Duration {
        let fallback = || {
            format!(
                "a whole number from 1 to {}; using {:?}",
                self.max,
                self.default()
            )
        };
        read(self.name, |text| self.parse(text), fallback).unwrap_or(self.default())
    }

    fn parse(&self, text: &str) -> Option<Duration> {
        let count = text.trim().parse().ok()?;
        (1..=self.max).contains(&count).then(|| (self.unit)(count))
    }

    /// `time` as a value of this variable.
    pub fn spell(&self, time: Duration) -> String {
        (time.as_nanos() / (self.unit)(1).as_nanos()).to_string()
    }
}

impl Variable for Timeout {
    fn name(&self) -> &'static str {
        self.name
    }

    fn in_use(&self) -> Option<String> {
        Some(self.spell(self.read()))
    }
}

/// A size, in MiB.
#[derive(Debug)]
pub struct Mebibytes {
    name: &'static str,
    default: u32,
}

impl Mebibytes {
    /// The size in bytes.
    pub fn bytes(&self) -> u64 {
        let fallback = || format!("a whole number of MiB; using {}", self.default);
        let count = read(self.name, |text| text.trim().parse().ok(), fallback);
        u64::from(count.unwrap_or(self.default)) << 20
    }
}

impl Variable for Mebibytes {
    fn name(&self) -> &'static str {
        self.name
    }

    fn in_use(&self) -> Option<String> {
        Some((self.bytes() >> 20).to_string())
    }
}

/// A group of PMU events, by number or by name.
#[derive(Debug)]
pub struct EventType(&'static str);

impl EventType {
    /// The type that it names, if it is set to one.
    pub fn read(&self) -> Option<u8> {
        let parse = |text: &str| match text.trim() {
            "" => Some(None),
            text => Group::parse(text).map(|group| Some(group.number)),
        };
        let fallback =
            || "1, 2, 4 to 8 or the name of one; using the type of --enable-pmu".to_owned();
        read(self.0, parse, fallback).flatten()
    }
}

impl Variable for EventType {
    fn name(&self) -> &'static str {
        self.0
    }

    fn in_use(&self) -> Option<String> {
        self.read().map(|number| number.to_string())
    }
}

/// A variable whose value is taken as it is.
#[derive(Debug)]
pub struct Text(&'static str);

impl Text {
    /// Its value as a path. An empty one counts as unset.
    pub fn path(&self) -> Option<PathBuf> {
        env::var_os(self.0)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    }
}

impl Variable for Text {
    fn name(&self) -> &'static str {
        self.0
    }

    fn in_use(&self) -> Option<String> {
        env::var_os(self.0).map(|value| value.to_string_lossy().into_owned())
    }
}

/// The value of `name`, if it is set and good. `fallback` says what is accepted and what is used.
fn read<T>(
    name: &str,
    parse: impl Fn(&str) -> Option<T>,
    fallback: impl Fn() -> String,
) -> Option<T> {
    let text = env::var_os(name)?;
    let text = text.to_string_lossy();
    let value = parse(&text);
    if value.is_none() {
        warn_once(format!("{name} is {text:?}, not {}", fallback()));
    }
    value
}

/// Warns of each variable that is set, looks like ours, and does nothing.
pub(crate) fn warn_of_strays() {
    let names = env::vars_os().map(|(name, _)| name);
    names
        .filter_map(|name| stray(&name.to_string_lossy()))
        .for_each(warn_once);
}

fn stray(name: &str) -> Option<String> {
    let known = || ALL.iter().map(|variable| variable.name());
    let looks_ours = name.starts_with("SIMPLER_") || name.starts_with("PTO2_RING_");
    if !looks_ours || known().any(|known| known == name) {
        return None;
    }
    let upper = name.to_ascii_uppercase();
    // A forgotten suffix is many edits away, but leaves no doubt.
    let distance = |known: &str| match known.rsplit_once('_') {
        Some((stem, _)) if stem == upper => 0,
        _ => strsim::osa_distance(known, &upper),
    };
    let nearest = known().map(|known| (distance(known), known)).min();
    let advice = match (MISTAKEN.iter().find(|row| row.0 == name), nearest) {
        (Some((_, instead)), _) => format!("use {instead}"),
        (None, Some((edits, known))) if edits <= known.len() / 4 => {
            format!("did you mean {known}?")
        }
        _ => "`simpler doctor` lists the variables".to_owned(),
    };
    Some(format!("{name} is set, but has no effect; {advice}"))
}

fn warn_once(warning: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_new = lock(&GIVEN).insert(warning.clone());
    if is_new {
        log::warn!("{warning}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_a_whole_number_in_its_range() {
        assert_eq!(
            SCHEDULER_TIMEOUT.parse(" 250 "),
            Some(Duration::from_millis(250))
        );
        assert_eq!(
            OP_TIMEOUT.parse("2147483648"),
            Some(Duration::from_micros(1 << 31))
        );
        for text in ["", "0", "-5", "1.5", "5s", "2147483648"] {
            assert_eq!(STREAM_TIMEOUT.parse(text), None, "{text:?}");
        }
    }
}
