//! Why one run is longer than another: the change in each kernel's and each stall's time on the
//! critical path.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::groups::Pair;
use crate::model::sort::ColdSort;
use crate::passes::critical_path::{self, Stall};
use crate::{Error, Profile};

/// Where the difference between two makespans went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The step or chip, if the sides have several.
    pub part: Option<String>,
    /// A's makespan.
    pub a_ns: u64,
    /// B's makespan.
    pub b_ns: u64,
    /// How many kernel executions A has, and how many B has.
    pub executions: [usize; 2],
    /// Whether the contributions are times on the critical path, which add up to the difference.
    /// Without a graph on both sides they are the kernels' total times.
    pub on_path: bool,
    /// What changed, the largest change first.
    pub contributions: Vec<Contribution>,
}

/// The time that one kernel or one class of stall takes in both runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Contribution {
    /// Whether it is a kernel or a stall.
    pub kind: Contributor,
    /// The kernel, or the class of stall. On the path, a MIX task goes by all its kernels.
    pub name: String,
    /// The label of the kernel's tasks.
    pub label: Option<String>,
    /// Its time in A.
    pub a_ns: u64,
    /// Its time in B.
    pub b_ns: u64,
    /// B's less A's.
    pub change_ns: i128,
}

/// What takes time in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Contributor {
    /// Compute.
    Kernel,
    /// A wait.
    Stall,
}

/// Nanoseconds by kind, name and label.
type Times = BTreeMap<(Contributor, String, Option<String>), u64>;

/// Where one run's time went.
#[derive(Default)]
pub(super) struct Breakdown {
    pub(super) makespan_ns: u64,
    pub(super) tasks: usize,
    executions: usize,
    /// The observed path, if the capture has a graph.
    path: Option<Times>,
    /// All the time of each kernel.
    totals: Times,
}

impl Breakdown {
    /// Gives the capture's warnings too, and refuses a capture with no task.
    pub(super) fn of(profile: &Profile) -> Result<(Self, Vec<String>), Error> {
        let schedule = profile.schedule();
        let graph = schedule.graph;
        let rows = &schedule.swimlane.tasks;
        let report = (graph.has_edges_recorded() || rows.is_empty())
            .then(|| critical_path::Report::new(&schedule, critical_path::TOLERANCE))
            .transpose()?;

        let by_kernel = |times: &mut dyn Iterator<Item = (usize, [Option<u32>; 3], u64)>| {
            let mut sums = BTreeMap::new();
            for (node, kernels, ns) in times {
                add(&mut sums, (kernels, graph.task_label(node)), ns);
            }
            let mut named = Times::new();
            for ((kernels, label), ns) in sums {
                let name = graph.names_of(kernels);
                let name = name.unwrap_or_else(|| graph.function_name(None).to_string());
                let label = label.map(str::to_owned);
                add(&mut named, (Contributor::Kernel, name, label), ns);
            }
            named
        };
        let path = report.as_ref().map(|report| {
            let path = &report.observed_path;
            let mut times = by_kernel(&mut path.steps.iter().filter_map(|step| {
                let node = graph.node(step.task.task)?;
                let listed = graph.listed(node).map(|task| task.kernels);
                let kernels = listed.unwrap_or_else(|| [graph.function(node); 3]);
                Some((node, kernels, step.compute_ns))
            }));
            let stalls = path.stall_by_class.iter();
            times.extend(stalls.map(|(class, stall)| (stall_key(*class), stall.ns)));
            times
        });
        let totals = by_kernel(&mut rows.iter().enumerate().map(|(index, row)| {
            let ns = schedule.nanos(row.end.since(row.start));
            (
                graph.node_of_row(index),
                [graph.function_of_row(index); 3],
                ns,
            )
        }));
        let breakdown = Self {
            makespan_ns: schedule.makespan_ns(),
            tasks: graph.task_counts().tasks,
            executions: rows.len(),
            path,
            totals,
        };
        let warnings = report.map_or_else(|| profile.warnings.clone(), |it| it.warnings);
        Ok((breakdown, warnings))
    }

    /// The compute on the observed path.
    pub(super) fn compute_ns(&self) -> Option<u64> {
        let times = self.path.as_ref()?.iter();
        let kernels = times.filter(|((kind, ..), _)| *kind == Contributor::Kernel);
        Some(kernels.fold(0, |all, (_, &ns)| all.saturating_add(ns)))
    }

    pub(super) fn stall_ns(&self, class: Stall) -> Option<u64> {
        self.path.as_ref()?.get(&stall_key(class)).copied()
    }
}

fn stall_key(class: Stall) -> (Contributor, String, Option<String>) {
    (Contributor::Stall, class.to_string(), None)
}

fn add<K: Ord>(sums: &mut BTreeMap<K, u64>, key: K, ns: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(ns);
}

/// Says where the difference between the makespans of two runs went. Both need a swimlane.
pub(crate) fn explain(a: &Profile, b: &Profile) -> Result<Explanation, Error> {
    let (a, _) = Breakdown::of(a)?;
    let (b, _) = Breakdown::of(b)?;
    Ok(Explanation::between(&a, &b))
}

/// Explains the pair whose makespan rose most and the one where it fell most, if by over
/// `min_percent`. Each side of a pair is represented by its round of median length.
pub(super) fn extremes(pairs: &[Pair<'_>], min_percent: f64) -> Vec<Explanation> {
    let typical = pairs.iter().map(|pair| {
        let [a, b] = pair.rounds.each_ref().map(|rounds| {
            let mut rounds = rounds.clone();
            rounds.cold_sort_by_key(|round| round.makespan_ns());
            &rounds[(rounds.len() - 1) / 2].breakdown
        });
        let change = b.makespan_ns as f64 - a.makespan_ns as f64;
        (100.0 * change / a.makespan_ns.max(1) as f64, pair, a, b)
    });
    let mut moved = Vec::from_iter(typical.filter(|it| it.0.abs() > min_percent));
    moved.cold_sort_by(|a, b| a.0.total_cmp(&b.0));
    let rise = moved.last().filter(|it| it.0 > 0.0);
    let fall = moved.first().filter(|it| it.0 < 0.0);
    let explain = |&(_, pair, a, b): &(f64, &Pair<'_>, _, _)| Explanation {
        part: pair.name.clone(),
        ..Explanation::between(a, b)
    };
    rise.into_iter().chain(fall).map(explain).collect()
}

impl Explanation {
    fn between(a: &Breakdown, b: &Breakdown) -> Self {
        let paths = a.path.as_ref().zip(b.path.as_ref());
        let (in_a, in_b) = paths.unwrap_or((&a.totals, &b.totals));
        let keys = BTreeSet::from_iter(in_a.keys().chain(in_b.keys()));
        let contributions = keys.into_iter().map(|key| {
            let [a_ns, b_ns] = [in_a, in_b].map(|side| side.get(key).copied().unwrap_or(0));
            let (kind, name, label) = key.clone();
            Contribution {
                kind,
                name,
                label,
                a_ns,
                b_ns,
                change_ns: i128::from(b_ns) - i128::from(a_ns),
            }
        });
        let mut contributions = Vec::from_iter(contributions.filter(|it| it.change_ns != 0));
        contributions.cold_sort_by_key(|it| Reverse(it.change_ns.abs()));
        Self {
            part: None,
            a_ns: a.makespan_ns,
            b_ns: b.makespan_ns,
            executions: [a.executions, b.executions],
            on_path: paths.is_some(),
            contributions,
        }
    }
}
