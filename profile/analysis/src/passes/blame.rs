//! Gives every instant of the makespan one cause, and from that the one verdict on the scheduler.
//!
//! The walk follows the task that ended last back through the producer that each task waited for
//! last. A kernel on that chain is compute. Each gap before one is judged by the state of the whole
//! chip: whether the cores were full, and whether the task had been submitted.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use simpler_abi::Cycles;

use crate::model::chain::TOLERANCE;
use crate::model::schedule::{Schedule, Timed, core_counts};
use crate::model::share::Share;
use crate::model::sim_clock::SimCaveat;
use crate::passes::what_if;

/// With this many executions ready and not dispatched, the schedulers are behind, and an earlier
/// submit would have gained nothing.
const BACKLOG: usize = 8;
/// The share of the makespan, in percent, from which the scheduler is partly the bottleneck.
const NOTICEABLE: u8 = 8;

/// What a part of a run's time went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Kernels that had to run one after another.
    Chain,
    /// Waiting for a core, while most were busy.
    Cores,
    /// Waiting to be dispatched, beside idle cores.
    Scheduler,
    /// The same, on a simulator that had too few CPUs.
    SimulatorCpus,
    /// Waiting to be submitted.
    Orchestrator,
    /// The same, while a submit waited for room in a ring.
    Ring,
    /// Any of those, where the records cannot tell them apart.
    Device,
    /// The device's time before the first kernel and after the last.
    DeviceStart,
    /// The host copied tensors.
    Staging,
    /// The host prepared the run.
    HostSetup,
    /// The host launched the run and waited for it.
    Launch,
}

/// Whether the scheduler held a run back. `Display` gives the sentence that every command prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SchedulerVerdict {
    /// The answer.
    pub state: SchedulerState,
    /// The part of the makespan that it rests on.
    #[serde(flatten)]
    pub(crate) share: Share,
}

/// The answers to "is it the scheduler?".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SchedulerState {
    /// More of the makespan waited for it than for anything else.
    Bottleneck,
    /// 8% or more did.
    Partly,
    /// No: the cores were full.
    CoresFull,
    /// No: too few tasks were ready.
    Starved,
    /// Its waits cannot be told from the simulator's waits for a CPU.
    UnknownForCpus,
    /// The graph lacks the tasks that waited.
    UnknownForGraph,
}

impl SchedulerState {
    /// The coarser name that scripts read.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bottleneck => "SCHEDULER-BOUND",
            Self::Partly => "PARTIALLY SCHEDULER-LIMITED",
            Self::CoresFull | Self::Starved => "COMPUTE/DEPENDENCY-BOUND",
            Self::UnknownForCpus | Self::UnknownForGraph => "UNDECIDED",
        }
    }

    pub(crate) fn serialize_name<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug)]
pub(crate) struct Blame {
    /// Each cause with the instant at which it ends, in nanoseconds since the first kernel's start.
    /// The last ends with the makespan.
    pub(crate) stretches: Vec<(Cause, u64)>,
    pub(crate) stalled_submits: usize,
}

impl Blame {
    /// If no ring `may_have_filled`, a slow submit is the orchestrator's own. That never changes
    /// the verdict on the scheduler.
    pub(crate) fn new(schedule: Schedule<'_>, may_have_filled: bool) -> Self {
        let stalled = match may_have_filled {
            true => what_if::stalled_submits(&schedule),
            false => Vec::new(),
        };
        let mut walk = Walk::new(schedule, &stalled);
        for task in last_producers(schedule) {
            walk.wait_for_start(task);
            walk.run(task);
        }
        let in_nanos = |(cause, end)| (cause, schedule.instant(end));
        Self {
            stretches: walk.stretches.into_iter().map(in_nanos).collect(),
            stalled_submits: stalled.len(),
        }
    }

    /// The nanoseconds of each cause.
    pub(crate) fn totals(&self) -> BTreeMap<Cause, u64> {
        let mut totals = BTreeMap::new();
        let mut start = 0;
        for &(cause, end) in &self.stretches {
            *totals.entry(cause).or_default() += end - std::mem::replace(&mut start, end);
        }
        totals
    }

    pub(crate) fn scheduler(&self) -> SchedulerVerdict {
        let totals = self.totals();
        let of = |cause| totals.get(&cause).copied().unwrap_or(0);
        let own = of(Cause::Scheduler);
        let unsubmitted = of(Cause::Orchestrator) + of(Cause::Ring);
        let share = |ns| Share::new(ns, totals.values().sum());
        let (state, ns) = if of(Cause::SimulatorCpus) != 0 {
            (SchedulerState::UnknownForCpus, of(Cause::SimulatorCpus))
        } else if of(Cause::Device) > own {
            (SchedulerState::UnknownForGraph, of(Cause::Device))
        } else if own > of(Cause::Chain).max(of(Cause::Cores)).max(unsubmitted) {
            (SchedulerState::Bottleneck, own)
        } else if share(own).reaches(NOTICEABLE) {
            (SchedulerState::Partly, own)
        } else if of(Cause::Cores) > of(Cause::Chain) + unsubmitted {
            (SchedulerState::CoresFull, own)
        } else {
            (SchedulerState::Starved, own)
        };
        SchedulerVerdict {
            state,
            share: share(ns),
        }
    }
}

/// The task that ended last, after the producers that each task on the way waited for last.
fn last_producers(schedule: Schedule<'_>) -> Vec<Timed> {
    let last = schedule.tasks().max_by_key(|(_, times)| times.end);
    let before = |&(node, times): &Timed| {
        let producers = schedule.producers(node);
        let in_time = producers.filter(|(_, it)| it.precedes(times, Cycles(TOLERANCE)));
        in_time.max_by_key(|(_, it)| it.end)
    };
    let mut chain = Vec::from_iter(std::iter::successors(last, before));
    chain.reverse();
    chain
}

/// How many intervals hold an instant, for instants that never fall.
struct Occupancy {
    starts: Vec<Cycles>,
    ends: Vec<Cycles>,
    begun: usize,
    ended: usize,
}

impl Occupancy {
    fn new(intervals: impl Iterator<Item = (Cycles, Cycles)>) -> Self {
        let (mut starts, mut ends): (Vec<_>, Vec<_>) = intervals.filter(|it| it.0 < it.1).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Self {
            starts,
            ends,
            begun: 0,
            ended: 0,
        }
    }

    /// The count at `now`. Lowers `until` to when it next changes.
    fn at(&mut self, now: Cycles, until: &mut Cycles) -> usize {
        for (stamps, passed) in [
            (&self.starts, &mut self.begun),
            (&self.ends, &mut self.ended),
        ] {
            *passed += stamps[*passed..]
                .iter()
                .take_while(|&&it| it <= now)
                .count();
            *until = stamps.get(*passed).map_or(*until, |&next| next.min(*until));
        }
        self.begun - self.ended
    }
}

struct Walk<'a> {
    schedule: Schedule<'a>,
    /// What a wait for a scheduler is called on this device.
    scheduling: Cause,
    /// By kind: how many cores there are, and how many run a kernel.
    cores: [usize; 2],
    busy: [Occupancy; 2],
    /// Executions that were submitted and ready, and not yet dispatched.
    backlog: Occupancy,
    stalls: Occupancy,
    /// When each node's submit returned; 0 if that was not recorded.
    submitted: Vec<Cycles>,
    now: Cycles,
    stretches: Vec<(Cause, Cycles)>,
}

impl<'a> Walk<'a> {
    fn new(schedule: Schedule<'a>, stalled: &[usize]) -> Self {
        let graph = schedule.graph;
        let mut submits = vec![(Cycles(0), Cycles(0)); graph.nodes().len()];
        for submit in schedule.swimlane.orchestrators.iter().flatten() {
            if let Some(node) = graph.node(submit.task) {
                submits[node] = (submit.start, submit.end);
            }
        }
        let rows = || schedule.swimlane.tasks.iter().enumerate();
        let busy = [0, 1].map(|kind| {
            let own = rows().filter(|&(index, _)| schedule.kind(index) == kind);
            Occupancy::new(own.map(|(_, row)| (row.start, row.end)))
        });
        let waiting = rows().map(|(index, row)| {
            let node = graph.node_of_row(index);
            let ready = schedule.last_producer(node).map(|(_, times)| times.end);
            (submits[node].1.max(ready.unwrap_or_default()), row.dispatch)
        });
        Self {
            schedule,
            scheduling: match graph.profile().sim_caveat() {
                None | Some(SimCaveat::Modelled { .. }) => Cause::Scheduler,
                Some(_) => Cause::SimulatorCpus,
            },
            cores: core_counts(schedule.swimlane).map(|count| count as usize),
            busy,
            backlog: Occupancy::new(waiting),
            stalls: Occupancy::new(stalled.iter().map(|&node| submits[node])),
            submitted: submits.iter().map(|it| it.1).collect(),
            now: schedule.first_start,
            stretches: Vec::new(),
        }
    }

    fn charge(&mut self, cause: Cause, until: Cycles) {
        if self.now < until {
            self.now = until;
            self.stretches.pop_if(|last| last.0 == cause);
            self.stretches.push((cause, until));
        }
    }

    /// From how many busy cores a kind counts as full: three quarters of them.
    fn full(&self, kind: usize) -> usize {
        (3 * self.cores[kind]).div_ceil(4).max(1)
    }

    fn wait_for_start(&mut self, (node, times): Timed) {
        let graph = self.schedule.graph;
        let rows = graph.rows(node);
        let starts_together = graph.listed(node).is_some_and(|task| task.sync_start);
        // From how many busy cores of each kind this task has no room.
        let no_room = [0, 1].map(|kind| {
            match rows
                .iter()
                .filter(|&&row| self.schedule.kind(row) == kind)
                .count()
            {
                0 => usize::MAX,
                needed if starts_together && needed <= self.cores[kind] => {
                    self.full(kind).min(self.cores[kind] - needed + 1)
                }
                _ => self.full(kind),
            }
        });
        let submitted = self.submitted[node].min(times.start);
        while self.now < times.start {
            let now = self.now;
            let mut until = if now < submitted {
                submitted
            } else {
                times.start
            };
            let busy = self.busy.each_mut().map(|it| it.at(now, &mut until));
            let cause = if (0..2).any(|kind| busy[kind] >= no_room[kind]) {
                Cause::Cores
            } else if graph.listed(node).is_none() {
                // A task that the graph lacks, as in a replayed one, may have had any producer.
                Cause::Device
            } else if now >= submitted {
                self.scheduling
            } else if (0..2).any(|kind| busy[kind] >= self.full(kind)) {
                Cause::Cores
            } else if self.backlog.at(now, &mut until) >= BACKLOG {
                self.scheduling
            } else if self.stalls.at(now, &mut until) != 0 {
                Cause::Ring
            } else {
                Cause::Orchestrator
            };
            self.charge(cause, until);
        }
    }

    /// Shares out a task's duration. Its longest block is the chain's. The turns that its blocks
    /// had to take, among themselves or with other tasks, are the cores'. The rest is dispatch.
    fn run(&mut self, (node, times): Timed) {
        let rows = self.schedule.graph.rows(node);
        let length = |row: usize| {
            let row = &self.schedule.swimlane.tasks[row];
            row.end.since(row.start)
        };
        let longest = rows
            .iter()
            .map(|&row| length(row))
            .max()
            .unwrap_or_default();
        if longest < times.duration() {
            let mut own_work = [0; 2];
            for &row in rows {
                own_work[self.schedule.kind(row)] += u128::from(length(row).0);
            }
            let displaced = [0, 1].map(|kind| self.displaced(kind, own_work[kind], times.end));
            let on_cores =
                (self.schedule.compute(node).0).saturating_add(displaced[0].max(displaced[1]));
            self.charge(self.scheduling, times.end.since(Cycles(on_cores)));
            self.charge(Cause::Cores, times.end.since(longest));
        }
        self.charge(Cause::Chain, times.end);
    }

    /// If the cores of a kind were full from now until `end`, the ticks that each gave other tasks.
    fn displaced(&mut self, kind: usize, own_work: u128, end: Cycles) -> u64 {
        let mut work = 0;
        let mut now = self.now;
        while own_work != 0 && now < end {
            let mut until = end;
            let busy = self.busy[kind].at(now, &mut until);
            work += busy as u128 * u128::from(until.since(now).0);
            now = until;
        }
        let cores = self.cores[kind].max(1) as u128;
        let was_full = 4 * work >= 3 * cores * u128::from(end.since(self.now).0);
        let others = if was_full {
            work.saturating_sub(own_work)
        } else {
            0
        };
        u64::try_from(others / cores).unwrap_or(u64::MAX)
    }
}
