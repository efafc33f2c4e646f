//! One side of a comparison, reduced to the times that are compared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use simpler_abi::{Cycles, TaskId};
use simpler_capture::{Place, Provenance};

use super::Selection;
use super::explain::Breakdown;
use super::figure::Kind;
use crate::model::grounds::Grounds;
use crate::model::runs::{HostGraph, Invocation, Runs};
use crate::model::schedule::Schedule;
use crate::{Error, Profile};

/// All the rounds of one version of a program.
#[derive(Default)]
pub(crate) struct Side {
    pub(crate) input: PathBuf,
    pub(crate) runs: Runs,
    pub(crate) chosen: Chosen,
    pub(crate) captures: Vec<Round>,
    /// What went wrong in each of its folders that is marked as failed or interrupted, with a swimlane
    /// or without.
    pub(crate) partial: Vec<String>,
    /// Each says which file it is about.
    pub(crate) warnings: Vec<String>,
}

/// Which invocations of its logs belong to a side.
#[derive(Default)]
pub(crate) enum Chosen {
    #[default]
    All,
    Selection(Selection),
    /// Those of its captures, by pid and `inv`. The log is that of a longer recording.
    Own(BTreeSet<(u32, u64)>),
}

/// Times in nanoseconds, by task and then by start. It is never empty.
pub(super) type Executions = Vec<(TaskId, u64)>;

/// One capture.
#[derive(Default)]
pub(crate) struct Round {
    pub(crate) path: PathBuf,
    /// Its folder, from the side's.
    pub(crate) name: String,
    /// Which step or chip of a recording it is.
    pub(crate) place: Option<Place>,
    /// The pid and the `inv` of its run.
    pub(crate) invocation: Option<(u32, u64)>,
    pub(super) provenance: Provenance,
    pub(super) grounds: Grounds,
    pub(super) level: u8,
    /// Whether it lacks executions, so that its run may have been longer than its makespan.
    pub(super) is_incomplete: bool,
    /// The virtual clock's seed.
    pub(super) seed: Option<u64>,
    /// Whether another run with that seed would have the same times.
    pub(super) repeats: bool,
    pub(super) tick_ns: u64,
    /// From the start of the first submit to the end of the last kernel. For a graph that the host
    /// built, it lacks the launch.
    pub(super) since_submit_ns: Option<u64>,
    pub(super) kernels: BTreeMap<String, Executions>,
    pub(super) labels: BTreeMap<String, Executions>,
    pub(super) breakdown: Breakdown,
}

impl Side {
    pub(super) fn holds(&self, run: &Invocation) -> bool {
        match &self.chosen {
            Chosen::All => true,
            Chosen::Selection(selection) => selection.holds(run),
            Chosen::Own(own) => own.contains(&(run.pid, run.inv)),
        }
    }

    pub(crate) fn invocations(&self) -> impl Iterator<Item = &Invocation> {
        self.runs.invocations.iter().filter(|run| self.holds(run))
    }

    /// Why it has no capture to compare, if that is because its run failed.
    pub(crate) fn ended_early(&self) -> Option<Error> {
        let failure = self.partial.first().filter(|_| self.captures.is_empty())?;
        Some(Error::EndedEarly {
            path: self.input.clone(),
            failure: failure.clone(),
        })
    }

    /// The graphs of its nodes and networks, each with its level. A part of a log has none.
    pub(super) fn host_graphs(&self) -> impl Iterator<Item = (&str, HostGraph)> {
        let all = self.runs.host_graphs();
        all.filter(|_| matches!(self.chosen, Chosen::All))
    }

    /// For each capture, or else for each finished run of the logs, whether it is on the virtual clock.
    pub(super) fn clocks(&self) -> BTreeSet<bool> {
        let finished = self.invocations().filter(|run| run.root.is_some());
        match self.captures.is_empty() {
            true => finished.map(|run| run.is_virtual).collect(),
            false => (self.captures.iter().map(|it| it.provenance.is_virtual())).collect(),
        }
    }

    pub(super) fn is_virtual(&self) -> bool {
        self.clocks().into_iter().eq([true])
    }

    /// The seeds of its runs, if every one of them repeats.
    pub(super) fn seeds(&self) -> Option<BTreeSet<u64>> {
        let finished = self.invocations().filter(|run| run.root.is_some());
        let of_captures = self
            .captures
            .iter()
            .map(|it| it.seed.filter(|_| it.repeats));
        let seeds: BTreeSet<_> =
            (of_captures.chain(finished.map(|run| run.repeats_with))).collect::<Option<_>>()?;
        (!seeds.is_empty()).then_some(seeds)
    }
}

/// Whether every time on both sides would be the same in another run, so that none is noise.
pub(super) fn are_exact(sides: [&Side; 2]) -> bool {
    let [a, b] = sides.map(Side::seeds);
    a.is_some() && a == b
}

impl Round {
    /// Gives the capture's warnings too.
    pub(crate) fn new(profile: &Profile) -> Result<(Self, Vec<String>), Error> {
        let swimlane = &profile.swimlane;
        let schedule = profile.schedule();
        let graph = schedule.graph;
        let manifest = profile.dir.manifest();
        let (breakdown, warnings) = Breakdown::of(profile)?;
        let first_submit = swimlane.orchestrators.iter().flatten().map(|it| it.start);
        let on_device =
            (first_submit.min()).map(|start| schedule.nanos(schedule.last_end.since(start)));
        let building = swimlane.host.as_ref().and_then(|host| host.extent());
        let from_host = building
            .filter(|_| !profile.is_virtual())
            .map(|(start, end)| {
                (schedule.makespan_ns()).saturating_add(end.0.saturating_sub(start.0))
            });
        let has_bad_manifest = profile.has_bad_manifest();
        let kernels = executions_by(schedule, |row| Some(graph.function_of_row(row)));
        let labels = executions_by(schedule, |row| graph.task_label(graph.node_of_row(row)));
        let mut round = Self {
            path: profile.path.clone(),
            invocation: manifest.and_then(|it| it.pid.zip(it.inv)),
            provenance: swimlane.provenance.clone(),
            grounds: profile.grounds().clone(),
            level: swimlane.level as u8,
            is_incomplete: profile.is_partial()
                || has_bad_manifest
                || profile.unstamped_records != 0
                || swimlane.lost.is_some_and(|it| it.tasks != 0),
            seed: swimlane.sim_seed,
            repeats: manifest.is_some_and(|it| it.repeats),
            tick_ns: schedule.nanos(Cycles(1)),
            since_submit_ns: on_device.or(from_host),
            breakdown,
            ..Self::default()
        };
        for (function, own) in kernels {
            let name = graph.function_name(function).to_string();
            round.kernels.entry(name).or_default().extend(own);
        }
        let text = |(label, own)| (str::to_owned(label), own);
        round.labels = labels.into_iter().map(text).collect();
        Ok((round, warnings))
    }

    pub(super) fn makespan_ns(&self) -> u64 {
        self.breakdown.makespan_ns
    }

    /// The executions of each kernel, or of each label.
    pub(super) fn executions(&self, kind: Kind) -> &BTreeMap<String, Executions> {
        match kind {
            Kind::Label => &self.labels,
            _ => &self.kernels,
        }
    }
}

/// The executions of the rows that have each key.
fn executions_by<K: Ord>(
    schedule: Schedule<'_>,
    key: impl Fn(usize) -> Option<K>,
) -> impl Iterator<Item = (K, Executions)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, row) in schedule.swimlane.tasks.iter().enumerate() {
        if let Some(key) = key(index) {
            groups.entry(key).or_default().push(row);
        }
    }
    groups.into_iter().map(move |(key, mut rows)| {
        rows.sort_unstable_by_key(|row| (row.task, row.start));
        let times = (rows.iter()).map(|row| (row.task, schedule.nanos(row.end.since(row.start))));
        (key, times.collect())
    })
}
