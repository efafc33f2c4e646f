//! What the virtual clock charged each kernel of a run, and on what grounds. It is a part of the
//! [manifest](crate::manifest::Manifest).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;

use crate::swimlane::cores::CoreType;

/// The kernels' times of one run on the virtual clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Charges {
    /// Whether the model of this chip has been compared with times from silicon.
    pub calibrated: bool,
    /// Whether the kernels' arithmetic was skipped.
    pub timing_only: bool,
    /// The most that the modelled chip can do.
    pub peaks: Peaks,
    /// By function id, kind of core and source. A kernel may have several rows.
    pub kernels: Vec<KernelCharge>,
}

/// The roofs of a roofline, all for one second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peaks {
    /// A core's cycles.
    pub clock_hz: u64,
    /// Bytes between the L2 cache and the memory, for all cores together.
    pub memory_bytes: u64,
    /// Bytes between the L2 cache and the cores, for all together.
    pub cache_bytes: u64,
    /// Bytes that one matrix core loads.
    pub aic_load_bytes: u64,
    /// Bytes that one vector core loads.
    pub aiv_load_bytes: u64,
    /// One matrix core's operations on 16-bit floats. A multiply-add is two.
    pub cube_operations: u64,
    /// One vector core's operations on 32-bit floats.
    pub vector_operations: u64,
}

/// Where a kernel's time came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The model priced its instructions, or its loads, stores and sections.
    Modelled,
    /// The kernel stated its cost.
    Declared,
    /// It reported too little, and took the CPU time of the machine that ran the simulator.
    CpuTime,
}

/// Nanoseconds by the [name](Pipe::name) of a pipe or of an instruction. Zeros are left out.
pub type NanosByName = BTreeMap<String, u64>;

/// The sums over the executions of one kernel. Unless it is [modelled](Source::Modelled), all after
/// `time_ns` is zero or empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelCharge {
    /// Its function id.
    pub func_id: u32,
    /// The kind of core that ran it.
    #[serde(with = "core_type")]
    pub core_type: CoreKind,
    /// Where its time came from.
    pub source: Source,
    /// How often it ran on a core.
    pub executions: u64,
    /// From its call to its return.
    pub time_ns: u64,
    /// The time for which each pipe worked. A transfer's includes what it lost to other cores.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub busy_ns: NanosByName,
    /// The time for which each pipe stood at a flag or a barrier of its own core.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flag_wait_ns: NanosByName,
    /// The time for which it waited for other cores of its gang.
    #[serde(default)]
    pub gang_wait_ns: u64,
    /// What its transfers took beyond their time on an idle chip, as all cores share the bandwidth.
    #[serde(default)]
    pub contention_ns: u64,
    /// Bytes loaded from global memory.
    #[serde(default)]
    pub loaded_bytes: u64,
    /// Bytes stored to it.
    #[serde(default)]
    pub stored_bytes: u64,
    /// Those of both that went beyond the L2 cache.
    #[serde(default)]
    pub memory_bytes: u64,
    /// Arithmetic operations. A multiply-add is two.
    #[serde(default)]
    pub operations: u64,
    /// The part of `busy_ns` that is of instructions which the model has no price for, by their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub guessed_ns: NanosByName,
}

impl KernelCharge {
    /// A row with no executions yet.
    pub fn new(func_id: u32, core_type: CoreKind, source: Source) -> Self {
        Self {
            func_id,
            core_type,
            source,
            executions: 0,
            time_ns: 0,
            busy_ns: BTreeMap::new(),
            flag_wait_ns: BTreeMap::new(),
            gang_wait_ns: 0,
            contention_ns: 0,
            loaded_bytes: 0,
            stored_bytes: 0,
            memory_bytes: 0,
            operations: 0,
            guessed_ns: BTreeMap::new(),
        }
    }

    /// The time for which `pipe` worked.
    pub fn busy(&self, pipe: Pipe) -> u64 {
        self.busy_ns.get(pipe.name()).copied().unwrap_or(0)
    }

    /// The most of its time that can rest on guessed prices.
    pub fn guessed(&self) -> u64 {
        total(self.guessed_ns.values().copied()).min(self.time_ns)
    }
}

fn total(nanos: impl Iterator<Item = u64>) -> u64 {
    nanos.fold(0, u64::saturating_add)
}

impl Charges {
    /// The time of all kernels, summed over the cores.
    pub fn time_ns(&self) -> u64 {
        total(self.kernels.iter().map(|it| it.time_ns))
    }

    /// The part of that which has `source`.
    pub fn time_from(&self, source: Source) -> u64 {
        let rows = self.kernels.iter().filter(|it| it.source == source);
        total(rows.map(|it| it.time_ns))
    }

    /// The part of it that rests on guessed prices.
    pub fn guessed_ns(&self) -> u64 {
        total(self.kernels.iter().map(KernelCharge::guessed))
    }

    /// Whether no kernel took CPU time, so that the seed decides every time of the run.
    pub fn repeats(&self) -> bool {
        self.kernels.iter().all(|it| it.source != Source::CpuTime)
    }
}

mod core_type {
    use serde::{Deserializer, Serializer};

    use super::{CoreKind, CoreType, Deserialize, Serialize};

    pub(super) fn serialize<S: Serializer>(kind: &CoreKind, to: S) -> Result<S::Ok, S::Error> {
        CoreType::from(*kind).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<CoreKind, D::Error> {
        CoreType::deserialize(from).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_summed_by_source_and_survive_a_file() {
        let text = r#"{"kernels": [
            {"func_id": 0, "core_type": "aic", "source": "modelled", "executions": 2, "time_ns": 700,
             "busy_ns": {"CUBE": 500}, "guessed_ns": {"TNEW": 30, "TOLD": 12}},
            {"func_id": 1, "core_type": "aiv", "source": "cpu_time", "executions": 1, "time_ns": 300}]}"#;
        let charges: Charges = serde_json::from_str(text).unwrap();
        assert_eq!(charges.time_ns(), 1000);
        assert_eq!(charges.time_from(Source::CpuTime), 300);
        assert_eq!(charges.guessed_ns(), 42);
        assert_eq!(charges.kernels[0].busy(Pipe::Cube), 500);
        assert!(!charges.repeats());
        let written = serde_json::to_string(&charges).unwrap();
        assert_eq!(serde_json::from_str::<Charges>(&written).unwrap(), charges);
    }
}
