//! The work that a run did, without its times: blocks of kernels, and the pace of their submits.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use simpler_abi::{CoreKind, Cycles};
use simpler_capture::swimlane::TaskRow;

use crate::model::schedule::Schedule;
use crate::model::stats::median;

/// A submit that takes this many times the usual is taken to have waited for room in a ring.
const STALL_FACTOR: u64 = 4;
/// So many submits fit in a ring that fills later, and show the pace when most others stall.
const FIRST_SUBMITS: usize = 8;

/// What a task's blocks need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    Aic,
    Aiv,
    /// A whole cluster.
    Cluster,
    /// Only a scheduler's attention: it is a dummy, or was skipped.
    Scheduler,
    /// It is an allocation.
    Nothing,
}

/// One kernel on one core.
#[derive(Clone, Copy, Debug)]
pub(super) struct Execution {
    /// An index into [`Plan::functions`].
    pub(super) function: usize,
    /// Its core's place in a cluster: the AIC, the first AIV or the second.
    pub(super) lane: usize,
    pub(super) ns: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Task {
    pub(super) needs: Needs,
    /// Indices for [`Plan::block`], in the order that the blocks started.
    pub(super) blocks: Range<usize>,
    /// Whether no block may start until every block has its cores.
    pub(super) is_sync_start: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Submit {
    pub(super) node: usize,
    /// How many of [`Plan::reclaimed`] must have finished before it can begin.
    pub(super) awaits: usize,
    /// In a ring that filled, the task whose place it takes.
    pub(super) replaces: Option<usize>,
    pub(super) ns: u64,
}

pub(super) struct Plan {
    /// By node.
    pub(super) tasks: Vec<Task>,
    /// Each function that ran.
    pub(super) functions: IndexSet<Option<u32>, FxBuildHasher>,
    /// By task, and then by block.
    pub(super) executions: Vec<Execution>,
    /// Where each block begins in `executions`, and where the last ends.
    bounds: Vec<usize>,
    /// In order. A task with none is there from the start.
    pub(super) submits: Vec<Submit>,
    /// The tasks that stalled submits waited for.
    pub(super) reclaimed: Vec<usize>,
    /// How long after the first submit began the first task was dispatched.
    pub(super) first_dispatch_ns: u64,
}

impl Plan {
    pub(super) fn new(schedule: &Schedule<'_>) -> Self {
        let records = schedule.swimlane.orchestrators.iter().flatten();
        let origin = records.map(|submit| submit.start).min();
        let first = schedule.tasks().map(|(_, times)| times.dispatch).min();
        let lead = origin.zip(first).map(|(origin, it)| it.since(origin));
        let (submits, reclaimed) = submits(schedule, origin.unwrap_or_default());
        let mut plan = Self {
            tasks: Vec::with_capacity(schedule.graph.nodes().len()),
            functions: IndexSet::default(),
            executions: Vec::with_capacity(schedule.swimlane.tasks.len()),
            bounds: vec![0],
            submits,
            reclaimed,
            first_dispatch_ns: schedule.nanos(lead.unwrap_or_default()),
        };
        let places = places(&schedule.swimlane.core_kinds);
        for node in schedule.graph.nodes() {
            plan.add(schedule, node, &places);
        }
        plan
    }

    pub(super) fn block(&self, index: usize) -> &[Execution] {
        &self.executions[self.bounds[index]..self.bounds[index + 1]]
    }

    /// Every execution of a task.
    pub(super) fn executions_of(&self, task: &Task) -> &[Execution] {
        &self.executions[self.bounds[task.blocks.start]..self.bounds[task.blocks.end]]
    }

    fn add(&mut self, schedule: &Schedule<'_>, node: usize, places: &[Place]) {
        let rows = &schedule.swimlane.tasks;
        let needs = needs(schedule, node);
        let first = self.bounds.len() - 1;
        let mut add_block = |block: &[usize]| {
            for &row in block {
                let function = schedule.graph.function_of_row(row);
                self.executions.push(Execution {
                    function: self.functions.insert_full(function).0,
                    lane: places[rows[row].core.0 as usize].lane,
                    ns: schedule.nanos(rows[row].end.since(rows[row].start)),
                });
            }
            self.bounds.push(self.executions.len());
        };
        match schedule.graph.rows(node) {
            only @ [_] => add_block(only),
            own => (blocks(rows, own, needs, places).iter()).for_each(|block| add_block(block)),
        }
        let blocks = first..self.bounds.len() - 1;
        let is_listed_so = schedule.graph.listed(node).is_some_and(|it| it.sync_start);
        let is_sync_start = is_listed_so && !blocks.is_empty();
        self.tasks.push(Task {
            needs,
            blocks,
            is_sync_start,
        });
    }
}

/// Groups a task's rows into blocks, in the order that they were dispatched.
fn blocks(rows: &[TaskRow], own: &[usize], needs: Needs, places: &[Place]) -> Vec<Vec<usize>> {
    let mut own = own.to_vec();
    own.sort_by_key(|&row| (rows[row].core, rows[row].start));
    // A cluster's lanes each take their first block together, then their second, and so on.
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for on_core in own.chunk_by(|&a, &b| rows[a].core == rows[b].core) {
        let core = rows[on_core[0]].core.0 as usize;
        let unit = match needs {
            Needs::Cluster => places[core].cluster,
            _ => core,
        };
        for (turn, &row) in on_core.iter().enumerate() {
            blocks.entry((turn, unit)).or_default().push(row);
        }
    }
    let mut blocks = Vec::from_iter(blocks.into_values());
    blocks.sort_by_key(|block| (rows[block[0]].dispatch, rows[block[0]].start));
    blocks
}

fn needs(schedule: &Schedule<'_>, node: usize) -> Needs {
    let rows = schedule.graph.rows(node);
    let listed = schedule.graph.listed(node);
    let runs_on = |kind| rows.iter().any(|&row| schedule.kind(row) == kind as usize);
    let has_pair = listed.is_some_and(|task| matches!(task.kernels, [None, Some(_), Some(_)]));
    match CoreKind::ALL.map(runs_on) {
        [true, true] => Needs::Cluster,
        [false, true] if has_pair => Needs::Cluster,
        [true, false] => Needs::Aic,
        [false, true] => Needs::Aiv,
        [false, false] if listed.is_some() => Needs::Scheduler,
        [false, false] => Needs::Nothing,
    }
}

/// Where a core is on the chip.
#[derive(Clone, Copy)]
struct Place {
    cluster: usize,
    lane: usize,
}

/// The place of each core. The nth AIC and the nth pair of AIVs form a cluster.
fn places(kinds: &[CoreKind]) -> Vec<Place> {
    let mut seen = [0; 2];
    let place = |&kind: &CoreKind| {
        let rank = seen[kind as usize];
        seen[kind as usize] += 1;
        let (cluster, lane) = match kind {
            CoreKind::Aic => (rank, 0),
            CoreKind::Aiv => (rank / 2, 1 + rank % 2),
        };
        Place { cluster, lane }
    };
    kinds.iter().map(place).collect()
}

/// How full a ring got. Most submits to a full ring may wait too briefly to show.
#[derive(Default)]
struct RingHistory {
    /// Each task's submit and finish.
    tasks: Vec<(usize, Cycles)>,
    /// How many of the first had finished at the latest submit.
    finished: usize,
    most_held: usize,
    has_filled: bool,
}

impl RingHistory {
    fn add(&mut self, submit: usize, now: Cycles, finish: Cycles) {
        let held = self.tasks[self.finished..].iter();
        self.finished += held.take_while(|it| it.1 <= now).count();
        self.tasks.push((submit, finish));
        self.most_held = self.most_held.max(self.tasks.len() - self.finished);
    }
}

/// The nodes whose submits waited for room in a ring.
pub(crate) fn stalled_submits(schedule: &Schedule<'_>) -> Vec<usize> {
    let (submits, _) = submits(schedule, Cycles(0));
    let stalled = submits.windows(2).filter(|it| it[0].awaits < it[1].awaits);
    stalled.map(|pair| pair[1].node).collect()
}

/// The submits, and the tasks that stalled submits waited for. A submit takes the time since the
/// one before ended, unless it stalled until the oldest tasks of its ring finished.
fn submits(schedule: &Schedule<'_>, origin: Cycles) -> (Vec<Submit>, Vec<usize>) {
    let mut records = Vec::from_iter(schedule.swimlane.orchestrators.iter().flatten());
    records.sort_by_key(|record| record.end);
    let lengths = || records.iter().map(|it| it.end.since(it.start).0);
    let usual = median(lengths().collect()).min(median(lengths().take(FIRST_SUBMITS).collect()));
    let usual = usual.unwrap_or(0);
    let limit = usual.saturating_mul(STALL_FACTOR);

    let mut is_seen = vec![false; schedule.graph.nodes().len()];
    let mut rings = FxHashMap::<_, VecDeque<(usize, u64)>>::default();
    let mut submits = Vec::with_capacity(records.len());
    let mut reclaimed = Vec::new();
    let mut histories = FxHashMap::<_, RingHistory>::default();
    let mut previous = origin;
    let mut awaits = 0;
    for (record, length) in records.iter().zip(lengths()) {
        let ring = rings.entry(record.task.ring()).or_default();
        let mut ticks = record.end.since(previous).0;
        let mut has_waited = false;
        // The slot that it needs may be free a little before its task's finish is stamped.
        let freed_by = |has_waited| {
            record
                .end
                .0
                .saturating_add(if has_waited { 0 } else { limit })
        };
        while length > limit
            && let Some((node, finish)) = ring.pop_front_if(|it| it.1 <= freed_by(has_waited))
        {
            has_waited |= finish > record.start.0;
            reclaimed.push(node);
        }
        if has_waited {
            ticks = record.start.since(previous).0.saturating_add(usual);
            awaits = reclaimed.len();
        }
        previous = record.end;
        if let Some(node) = schedule.graph.node(record.task)
            && !std::mem::replace(&mut is_seen[node], true)
        {
            ring.extend(
                schedule
                    .timed(node)
                    .map(|(node, times)| (node, times.finish.0)),
            );
            let ns = schedule.nanos(Cycles(ticks));
            let replaces = None;
            submits.push(Submit {
                node,
                awaits,
                replaces,
                ns,
            });
            let history = histories.entry(record.task.ring()).or_default();
            history.has_filled |= has_waited;
            if let Some((_, times)) = schedule.timed(node) {
                history.add(submits.len() - 1, record.end, times.finish);
            }
        }
    }
    for history in histories.values().filter(|it| it.has_filled) {
        for tasks in history.tasks.windows(history.most_held + 1) {
            submits[tasks[history.most_held].0].replaces = Some(submits[tasks[0].0].node);
        }
    }
    (submits, reclaimed)
}
