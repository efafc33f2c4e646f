//! Gives every instant of the makespan one cause, by walking the observed critical path.
//!
//! A kernel on the path is part of a *chain* if the next step needed its output, and a sign of too
//! few *cores* if the next step only needed its core and most others were busy too. Gaps are the
//! *scheduler's*. But while a task on the path had no producer left to wait for and had not been
//! submitted, the time is the *orchestrator's*, or the *ring's* if a submit was stalled.

use std::collections::BTreeMap;

use simpler_abi::{Cycles, Nanos};

use super::losses::Cause;
use crate::model::overhead;
use crate::model::schedule::{Schedule, Timed};
use crate::passes::critical_path::{self, Stall};
use crate::passes::what_if;

/// From one instant to a later one, in nanoseconds since the first kernel's start.
type Interval = [u64; 2];

#[derive(Debug, Default)]
pub(super) struct Blame {
    /// Each cause with the instant at which it ends. The last ends with the makespan.
    pub(super) stretches: Vec<(Cause, u64)>,
    /// For each step, the row that ended last.
    pub(super) rows: Vec<usize>,
    /// The kernel time on the path, by function.
    pub(super) on_path: BTreeMap<Option<u32>, u64>,
    pub(super) stalled_submits: usize,
}

impl Blame {
    /// If no ring `may_have_filled`, a slow submit is the orchestrator's own.
    pub(super) fn new(
        schedule: &Schedule<'_>,
        path: &critical_path::Report,
        may_have_filled: bool,
    ) -> Self {
        let timed = |step: &critical_path::Step| {
            let task = schedule.timed(schedule.graph.node(step.task.task)?)?;
            // A task that the graph lacks, as in a replayed one, may have had any producer.
            let is_listed = schedule.graph.listed(task.0).is_some();
            Some((
                task,
                if is_listed {
                    step.class
                } else {
                    Stall::DataWait
                },
            ))
        };
        let steps = Vec::from_iter(path.observed_path.steps.iter().filter_map(timed));
        let mut walk = Walk {
            schedule,
            cores: schedule.cores().collect(),
            chip: overhead::cores(schedule),
            unsubmitted: Vec::new(),
            stalls: Vec::new(),
            blame: Self::default(),
        };
        walk.find_late_submits(&steps, may_have_filled);
        for (index, &(task, _)) in steps.iter().enumerate() {
            let next = steps.get(index + 1);
            let queued = next.filter(|(_, class)| *class == Stall::CoreWait);
            walk.step(task, queued.map(|&((node, _), _)| node));
        }
        walk.blame
    }

    /// Each stretch's cause and length.
    pub(super) fn lengths(&self) -> impl Iterator<Item = (Cause, u64)> {
        let ends = self.stretches.iter();
        ends.scan(0, |start, &(cause, end)| {
            Some((cause, end - std::mem::replace(start, end)))
        })
    }
}

struct Walk<'a> {
    schedule: &'a Schedule<'a>,
    /// The rows of each core that ran any.
    cores: Vec<&'a [usize]>,
    /// How many cores of each kind there are.
    chip: [u64; 2],
    /// When a task on the path lacked only its submit. Like `stalls`, sorted and apart.
    unsubmitted: Vec<Interval>,
    stalls: Vec<Interval>,
    blame: Blame,
}

impl Walk<'_> {
    fn instant(&self, stamp: Cycles) -> u64 {
        self.schedule.nanos(stamp.since(self.schedule.first_start))
    }

    fn reached(&self) -> u64 {
        self.blame.stretches.last().map_or(0, |&(_, end)| end)
    }

    fn ready(&self, node: usize) -> u64 {
        let producer = self.schedule.last_producer(node);
        producer.map_or(0, |(_, times)| self.instant(times.end))
    }

    fn find_late_submits(&mut self, steps: &[(Timed, Stall)], may_have_filled: bool) {
        let (schedule, graph) = (self.schedule, self.schedule.graph);
        let mut submits = vec![[0; 2]; graph.nodes().len()];
        for submit in schedule.swimlane.orchestrators.iter().flatten() {
            if let Some(node) = graph.node(submit.task) {
                submits[node] = [submit.start, submit.end].map(|it| self.instant(it));
            }
        }
        let late = steps.windows(2).filter_map(|pair| {
            let [((_, before), _), ((node, times), _)] = *pair else {
                return None;
            };
            // One that was submitted sooner than this went on to wait for something else.
            let submitted = submits[node][1].min(self.instant(times.start));
            (submitted > self.instant(before.start)).then(|| [self.ready(node), submitted])
        });
        self.unsubmitted = union(late.collect());
        if may_have_filled {
            let stalled = what_if::stalled_submits(schedule);
            self.blame.stalled_submits = stalled.len();
            self.stalls = union(stalled.into_iter().map(|node| submits[node]).collect());
        }
    }

    /// Follows the core on which a task ended. `queued` is the next step, if it only needed a core.
    fn step(&mut self, (node, times): Timed, queued: Option<usize>) {
        let (schedule, rows) = (self.schedule, &self.schedule.swimlane.tasks);
        let own = schedule.graph.rows(node).iter().copied();
        let Some(last) = own.max_by_key(|&row| rows[row].end) else {
            return;
        };
        self.blame.rows.push(last);
        if schedule.graph.listed(node).is_none() {
            self.advance(Cause::Device, self.instant(times.start));
        }
        // A task of many blocks may have waited for that core, even behind its own.
        let place = (self.cores).partition_point(|core| rows[core[0]].core < rows[last].core);
        let core = self.cores[place];
        let until = core.partition_point(|&row| rows[row].start < rows[last].start);
        let from = core[..until].partition_point(|&row| rows[row].end <= times.start);
        for &row in &core[from..until] {
            self.run(row, 0);
        }
        self.run(last, queued.map_or(u64::MAX, |next| self.ready(next)));
    }

    /// Goes to the end of a row, which from `wanted` on keeps a ready task from its core.
    fn run(&mut self, row: usize, wanted: u64) {
        let (schedule, times) = (self.schedule, &self.schedule.swimlane.tasks[row]);
        let [start, end] = [times.start, times.end].map(|it| self.instant(it));
        self.advance(Cause::Scheduler, start);
        let function = schedule.graph.function_of_row(row);
        *self.blame.on_path.entry(function).or_default() += end.saturating_sub(self.reached());
        self.advance(Cause::Chain, wanted.min(end));
        if self.reached() < end {
            let is_crowded = self.is_crowded(schedule.kind(row), self.reached().midpoint(end));
            self.advance(
                if is_crowded {
                    Cause::Cores
                } else {
                    Cause::Scheduler
                },
                end,
            );
        }
    }

    fn advance(&mut self, cause: Cause, end: u64) {
        while self.reached() < end {
            let now = self.reached();
            let (is_unsubmitted, edge) = position(&self.unsubmitted, now);
            let (mut cause, mut until) = (cause, edge.min(end));
            if is_unsubmitted {
                let (is_stalled, edge) = position(&self.stalls, now);
                until = until.min(edge);
                // With the cores full, an earlier submit would have gained nothing.
                let is_crowded = (0..2).any(|kind| self.is_crowded(kind, now.midpoint(until)));
                cause = match (is_crowded, is_stalled) {
                    (true, _) => Cause::Cores,
                    (false, true) => Cause::Ring,
                    (false, false) => Cause::Orchestrator,
                };
            }
            self.blame.stretches.pop_if(|last| last.0 == cause);
            self.blame.stretches.push((cause, until));
        }
    }

    /// Whether three quarters of that kind's cores were running a kernel.
    fn is_crowded(&self, kind: usize, at: u64) -> bool {
        let (schedule, rows) = (self.schedule, &self.schedule.swimlane.tasks);
        let stamp = Nanos(at).to_cycles(schedule.swimlane.clock_hz.get());
        let stamp = Cycles(schedule.first_start.0.saturating_add(stamp.0));
        let is_busy = |core: &[usize]| {
            let begun = &core[..core.partition_point(|&row| rows[row].start <= stamp)];
            begun.last().is_some_and(|&row| stamp < rows[row].end)
        };
        let cores = self.cores.iter();
        let busy = cores.filter(|core| schedule.kind(core[0]) == kind && is_busy(core));
        4 * busy.count() as u64 >= 3 * self.chip[kind].max(1)
    }
}

fn union(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.retain(|[start, end]| start < end);
    intervals.sort_unstable();
    intervals.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1];
        if touches {
            kept[1] = kept[1].max(next[1]);
        }
        touches
    });
    intervals
}

/// Whether an instant lies in one of `intervals`, and when that next changes.
fn position(intervals: &[Interval], at: u64) -> (bool, u64) {
    match intervals.get(intervals.partition_point(|&[_, end]| end <= at)) {
        Some(&[start, end]) if start <= at => (true, end),
        Some(&[start, _]) => (false, start),
        None => (false, u64::MAX),
    }
}
