//! `simpler pmu`: the performance counters of a run, added up by kernel.

mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use serde::Serialize;
use simpler_abi::pmu::{Group, Model, Pipe};
use simpler_abi::{Chip, TaskId};
use simpler_capture::pmu::{self, MAX_COUNTERS, Row};
use simpler_capture::{Provenance, file_names};

use crate::model::account;
use crate::model::names;
use crate::{Error, locate};

/// One run's counters.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: PathBuf,
    /// What made it.
    pub provenance: Provenance,
    /// Where its counts come from.
    pub origin: Origin,
    /// The group's number; `None` if there are no rows.
    pub event_type: Option<u8>,
    /// Its name.
    pub group: Option<&'static str>,
    /// The counters' names.
    pub columns: Vec<String>,
    /// By cycles, most first.
    pub kernels: Vec<Kernel>,
    /// What the user should be told.
    pub warnings: Vec<String>,
}

/// Where counts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The cores' registers.
    Device,
    /// The simulator, from the kernels' marks.
    Simulated,
    /// Nothing counted: every figure in the file is 0.
    Nothing,
    /// There is no manifest to tell.
    Unknown,
}

/// The sums of one function on one kind of core.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its function id.
    pub func_id: u32,
    /// Its name, or one made of the id.
    pub name: String,
    /// `AIC` or `AIV`.
    pub core_type: String,
    /// The tasks that ran it.
    pub tasks: usize,
    /// How often it ran: once for each block and lane of a task.
    pub runs: u64,
    /// The cycles of all runs; `None` if they were not measured.
    pub cycles: Option<u128>,
    /// Each counter's sum; `None` unless every run measured it.
    pub counters: BTreeMap<String, Option<u128>>,
    /// Each pipe's busy cycles as a fraction of all, where the group has them.
    pub utilization: BTreeMap<&'static str, f64>,
    /// The busiest pipe, where there are several to compare.
    pub limiting_pipe: Option<&'static str>,
}

#[derive(Default)]
struct Sums {
    tasks: FxHashSet<TaskId>,
    runs: u64,
    cycles: u128,
    counters: [u128; MAX_COUNTERS],
    has_gap: [bool; MAX_COUNTERS],
    /// Cells at the limit of a 32-bit register.
    full: u64,
}

impl Sums {
    fn add(&mut self, row: &Row) {
        self.tasks.insert(row.task);
        self.runs += 1;
        self.cycles += u128::from(row.total_cycles);
        for (column, count) in row.counters.into_iter().enumerate() {
            self.counters[column] += u128::from(count.unwrap_or(0));
            self.has_gap[column] |= count.is_none();
            self.full += u64::from(count == Some(u32::MAX.into()));
        }
    }

    fn is_zero(&self) -> bool {
        self.cycles == 0 && self.counters == [0; MAX_COUNTERS]
    }
}

impl Report {
    /// Reads the `pmu.csv` that `input` is or holds. `names` replaces the name map beside it.
    pub fn load(input: &Path, names: Option<&Path>) -> Result<Self, Error> {
        let input = locate::pmu(input)?;
        let mut sums = BTreeMap::<_, Sums>::new();
        let header = pmu::read(&input, |row| {
            sums.entry((row.kernel, row.kind)).or_default().add(&row)
        })?;
        let (folder, mut warnings) = (locate::folder_of(&input), Vec::new());
        let names = names::load(folder, names, &mut warnings)?.0.functions;
        let provenance = account::load(folder, file_names::PMU, &mut warnings).provenance;
        let origin = match &provenance.platform {
            _ if sums.values().all(Sums::is_zero) => Origin::Nothing,
            Some(platform) if platform.ends_with("sim") => Origin::Simulated,
            Some(_) => Origin::Device,
            None => Origin::Unknown,
        };
        let full: u64 = sums.values().map(|sums| sums.full).sum();
        if full != 0 {
            warnings.push(format!(
                "some sums are too low; counts that filled their 32 bits: {full}"
            ));
        }
        let mut report = Self {
            input,
            provenance,
            origin,
            event_type: header.event_type,
            group: header
                .event_type
                .and_then(Group::of)
                .map(|group| group.name),
            columns: header.columns,
            kernels: Vec::new(),
            warnings,
        };
        for ((func_id, kind), sums) in sums {
            let name = names
                .get(&func_id)
                .cloned()
                .unwrap_or_else(|| format!("func_{func_id}"));
            let kernel = report.kernel((func_id, name, kind.to_string()), &sums);
            report.kernels.push(kernel);
        }
        report
            .kernels
            .sort_by_key(|kernel| std::cmp::Reverse(kernel.cycles));
        Ok(report)
    }

    fn kernel(&self, (func_id, name, core_type): (u32, String, String), sums: &Sums) -> Kernel {
        let is_measured = self.origin != Origin::Nothing;
        let sum =
            |column: usize| (is_measured && !sums.has_gap[column]).then_some(sums.counters[column]);
        let counters: BTreeMap<_, _> = self.columns.iter().cloned().zip((0..).map(sum)).collect();
        let share = |(name, sum): (&String, &Option<u128>)| {
            let busy = sum.filter(|_| sums.cycles != 0)?;
            Some((self.pipe_of(name)?.name(), busy as f64 / sums.cycles as f64))
        };
        let utilization: BTreeMap<_, _> = counters.iter().filter_map(share).collect();
        let busiest = utilization.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let limit = busiest.filter(|(_, share)| **share > 0.0 && utilization.len() > 1);
        Kernel {
            func_id,
            name,
            core_type,
            tasks: sums.tasks.len(),
            runs: sums.runs,
            cycles: is_measured.then_some(sums.cycles),
            counters,
            limiting_pipe: limit.map(|(pipe, _)| *pipe),
            utilization,
        }
    }

    /// The pipe whose busy cycles `column` counts. The chips share no such name.
    fn pipe_of(&self, column: &str) -> Option<Pipe> {
        let group = Group::of(self.event_type?)?;
        let mut events = [Chip::A2A3, Chip::A5]
            .into_iter()
            .flat_map(|chip| group.events(&chip));
        match events.find(|event| event.name == column)?.model? {
            Model::Busy(pipe) => Some(pipe),
            _ => None,
        }
    }
}
