//! The performance counters of a run, added up by kernel.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use simpler_abi::pmu::{Group, Model, Pipe};
use simpler_abi::{Chip, CoreKind, TaskId};
use simpler_capture::deps::Deps;
use simpler_capture::name_map::NameMap;
use simpler_capture::pmu::{Header, MAX_COUNTERS, Row};
use simpler_capture::{FilePath, Provenance};

use crate::model::grounds::Grounds;
use crate::model::names::FunctionName;
use crate::model::sort::ColdSort;

/// One run's counters.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: FilePath,
    /// What made it.
    pub provenance: Provenance,
    /// Where its counts come from.
    pub origin: Origin,
    /// What the virtual clock's times rest on.
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub grounds: Grounds,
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
    /// The label of its tasks, where the sums are parted by label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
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

/// What the sums are parted by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    function: u32,
    core: CoreKind,
    label: Option<&'a str>,
}

/// Adds up rows as they are read.
pub(crate) struct Tally<'a> {
    labels: FxHashMap<TaskId, &'a str>,
    sums: BTreeMap<Key<'a>, Sums>,
}

impl<'a> Tally<'a> {
    /// Tasks to which `deps` gives different labels are summed apart.
    pub(crate) fn new(deps: &'a Deps) -> Self {
        let tasks = deps.tasks().iter();
        Self {
            labels: tasks
                .filter_map(|it| Some((it.id, deps.text(it.label?))))
                .collect(),
            sums: BTreeMap::new(),
        }
    }

    pub(crate) fn add(&mut self, row: &Row) {
        let key = Key {
            function: row.kernel,
            core: row.kind,
            label: self.labels.get(&row.task).copied(),
        };
        self.sums.entry(key).or_default().add(row);
    }

    pub(crate) fn report(
        self,
        input: FilePath,
        provenance: Provenance,
        header: Header,
        names: &NameMap,
    ) -> Report {
        let origin = match provenance.platform {
            _ if self.sums.values().all(Sums::is_zero) => Origin::Nothing,
            _ if provenance.is_simulated() => Origin::Simulated,
            Some(_) => Origin::Device,
            None => Origin::Unknown,
        };
        let full: u64 = self.sums.values().map(|sums| sums.full).sum();
        let too_low = (full != 0)
            .then(|| format!("some sums are too low; counts that filled their 32 bits: {full}"));
        let mut report = Report {
            input,
            provenance,
            origin,
            grounds: Grounds::default(),
            event_type: header.event_type,
            group: header.event_type.and_then(Group::of).map(|it| it.name),
            columns: header.columns,
            kernels: Vec::new(),
            warnings: Vec::from_iter(too_low),
        };
        let kernels = self
            .sums
            .iter()
            .map(|(&key, sums)| report.kernel(key, sums, names));
        report.kernels = kernels.collect();
        report
            .kernels
            .cold_sort_by_key(|it| std::cmp::Reverse(it.cycles));
        report
    }
}

impl Report {
    fn kernel(&self, key: Key<'_>, sums: &Sums, names: &NameMap) -> Kernel {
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
            func_id: key.function,
            name: FunctionName::of(names, Some(key.function)).to_string(),
            label: key.label.map(str::to_owned),
            core_type: key.core.to_string(),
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
