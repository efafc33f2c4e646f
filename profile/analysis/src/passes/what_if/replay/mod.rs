//! Replays a plan on a chip, by the runtime's rules.

mod pass;
mod sync_start;

use std::collections::VecDeque;

use fastrand::Rng;
use serde::Serialize;

use super::chip::{Chip, Schedulers};
use super::costs::Costs;
use super::plan::{Needs, Plan, Submit};
use super::trial::Trial;
use crate::model::task_graph::TaskGraph;
use sync_start::GangReservation;

const NEVER: u64 = u64::MAX;
/// One for each of [`Needs`] but the last.
const QUEUES: usize = 4;
/// Small differences in timing can change a whole schedule, so up to this many replays are averaged.
pub(super) const REPLAYS: usize = 8;
/// A long run averages itself out: the replays stop once they add up to so many executions.
const ENOUGH_EXECUTIONS: usize = 50_000;

/// An execution that a core holds. Its times are [`NEVER`] until the executions that start with it
/// are dispatched.
#[derive(Clone, Copy)]
struct Job {
    node: usize,
    start: u64,
    end: u64,
}

/// An execution that has been dispatched, and has no start yet.
#[derive(Clone, Copy)]
struct Posted {
    core: usize,
    ns: u64,
}

#[derive(Clone, Default)]
struct Core {
    jobs: VecDeque<Job>,
    /// Whether its scheduler has seen the first of them start.
    has_started: bool,
}

#[derive(Clone, Default)]
struct Thread {
    /// Its own time: when its last pass ended.
    now: u64,
    /// When it next has something to look at.
    due: u64,
    /// When its latest pass that did anything ended, and woke the other threads.
    woke_at: u64,
    /// A synchronised start that it has taken, and will reserve cores for once no other lacks any.
    next_gang: Option<usize>,
    /// When its cores next report anything, or 0 if that is not known; and how many hold a job.
    news_at: u64,
    busy: usize,
    /// Until then, by kind: whether one of its cores is idle, and whether one holds just one job.
    has_room: [[bool; 2]; 2],
}

/// A thread's AICs, its AIVs, and the AICs of its whole clusters.
type Units = [Vec<usize>; 3];

/// A task's progress.
#[derive(Clone, Copy)]
struct State {
    /// Unfinished producers, and its submit.
    awaited: u32,
    ready_at: u64,
    /// How many blocks it has on this chip, and how many of them cores were given.
    blocks: u32,
    posted: u32,
    /// Its executions that cores hold.
    held: u32,
    /// When its scheduler saw the last of them end, or [`NEVER`].
    finish: u64,
}

struct Replay<'a> {
    graph: TaskGraph<'a>,
    plan: &'a Plan,
    chip: Chip,
    costs: Costs,
    random: Rng,
    trial: &'a Trial,
    states: Vec<State>,
    /// The AICs, and then the AIVs.
    cores: Vec<Core>,
    /// By kind of core.
    idle: [usize; 2],
    threads: Vec<Thread>,
    /// For each need: each thread's ready tasks, and then the orchestrator's.
    queues: [Vec<VecDeque<usize>>; QUEUES],
    queued: [usize; QUEUES],
    /// The synchronised starts that have cores reserved and have not started, the oldest first.
    gangs: VecDeque<GangReservation>,
    /// Scratch: the tasks that a scheduler has taken in one go, and the executions of one block.
    batch: Vec<usize>,
    posted: Vec<Posted>,
    latest_completion: u64,
    first_start: u64,
    last_end: u64,
}

/// The time from the first start to the last end, over the replays.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Makespans {
    pub(crate) mean_ns: u64,
    pub(crate) least_ns: u64,
    pub(crate) most_ns: u64,
    /// The latest of their first starts, since the first submit began.
    #[serde(skip)]
    pub(super) first_start_ns: u64,
}

/// Replays a trial at most `most_replays` times. Its chip must have a core for every need of the plan.
pub(super) fn makespans(
    graph: TaskGraph<'_>,
    plan: &Plan,
    trial: &Trial,
    most_replays: usize,
) -> Makespans {
    let count = ENOUGH_EXECUTIONS
        .div_ceil(trial.executions(plan))
        .min(most_replays);
    let mut first_start_ns = 0;
    let makespans = (0..count as u64).map(|seed| {
        let mut replay = Replay::new(graph, plan, trial);
        replay.random.seed(seed);
        replay.run();
        let is_done = |node: usize| replay.states[node].held == 0 && !replay.has_blocks_left(node);
        debug_assert!(graph.nodes().all(is_done));
        first_start_ns = first_start_ns.max(replay.first_start);
        replay.last_end.saturating_sub(replay.first_start)
    });
    let mut makespans = Vec::from_iter(makespans);
    makespans.sort_unstable();
    let sum: u128 = makespans.iter().copied().map(u128::from).sum();
    Makespans {
        mean_ns: (sum / count as u128) as u64,
        least_ns: makespans[0],
        most_ns: makespans[count - 1],
        first_start_ns,
    }
}

/// A makespan that no replay gets under while submits take their time: from the first start,
/// `first_start_ns`, to when the last task with a kernel is submitted if no submit ever waits.
pub(super) fn least_makespan(plan: &Plan, first_start_ns: u64) -> u64 {
    let has_kernel = |submit: &Submit| !plan.tasks[submit.node].blocks.is_empty();
    let count = (plan.submits.iter().rposition(has_kernel)).map_or(0, |last| last + 1);
    let submits = plan.submits[..count].iter();
    (submits.fold(0, |time, it| after(time, it.ns))).saturating_sub(first_start_ns)
}

fn units(chip: Chip) -> Vec<Units> {
    let cores = chip.cores;
    let mut units = vec![Units::default(); chip.threads()];
    for cluster in 0..cores.aic.max(cores.aiv.div_ceil(2)) {
        let [aics, aivs, clusters] = &mut units[cluster % chip.threads()];
        aics.extend((cluster < cores.aic).then_some(cluster));
        aivs.extend((2 * cluster..cores.aiv.min(2 * cluster + 2)).map(|it| cores.aic + it));
        clusters.extend((cluster < cores.clusters()).then_some(cluster));
        if chip.schedulers == Schedulers::OnCores {
            // Its own core is filled last.
            aivs.reverse();
        }
    }
    units
}

/// Saturates short of [`NEVER`].
fn after(time: u64, ns: u64) -> u64 {
    time.saturating_add(ns).min(NEVER - 1)
}

impl<'a> Replay<'a> {
    fn new(graph: TaskGraph<'a>, plan: &'a Plan, trial: &'a Trial) -> Self {
        let chip = trial.chip;
        let Chip { cores, costs, .. } = chip;
        let count = chip.threads();

        let mut threads = vec![Thread::default(); count];
        for thread in threads
            .iter_mut()
            .take(cores.aic.max(cores.aiv.div_ceil(2)))
        {
            thread.now = plan.first_dispatch_ns.saturating_sub(costs.dispatch_ns);
        }
        let states = graph.nodes().map(|node| State {
            awaited: graph.producers(node).len() as u32 + 1,
            ready_at: 0,
            blocks: trial.blocks(plan, node) as u32,
            posted: 0,
            held: 0,
            finish: NEVER,
        });
        Self {
            graph,
            plan,
            chip,
            costs,
            random: Rng::with_seed(0),
            trial,
            states: states.collect(),
            cores: vec![Core::default(); cores.aic + cores.aiv],
            idle: [cores.aic, cores.aiv],
            threads,
            queues: [(); QUEUES].map(|()| vec![VecDeque::new(); count + 1]),
            queued: [0; QUEUES],
            gangs: VecDeque::new(),
            batch: Vec::new(),
            posted: Vec::new(),
            latest_completion: 0,
            first_start: NEVER,
            last_end: 0,
        }
    }

    fn run(&mut self) {
        let units = units(self.chip);
        let orchestrator = self.threads.len();
        let mut submitted = 0;
        let mut is_submitted = vec![false; self.states.len()];
        (self.plan.submits.iter()).for_each(|submit| is_submitted[submit.node] = true);
        let mut present = Vec::from_iter(self.graph.nodes().filter(|&node| !is_submitted[node]));
        // An allocation comes before the tasks that use it.
        present.sort_by_key(|&node| self.plan.tasks[node].needs != Needs::Nothing);
        for node in present {
            let dealt = self.queued.get(self.plan.tasks[node].needs as usize);
            let dealt = dealt
                .filter(|_| self.is_on_cores())
                .map(|count| count % orchestrator);
            self.release(node, dealt.unwrap_or(orchestrator), 0);
        }
        let mut submits = self.plan.submits.iter().peekable();
        let mut reclaimed = 0;
        loop {
            // Of the threads that are due together, the one that woke the others goes first.
            // It is one number, so that the least is found without a branch.
            let turns = self.threads.iter().zip(0u32..).map(|(it, thread)| {
                let due = it.due.max(it.now);
                u128::from(due) << 64 | u128::from(it.woke_at != due) << 32 | u128::from(thread)
            });
            let turn = turns.fold(u128::MAX, u128::min);
            let due = (turn >> 64) as u64;
            let thread = turn as u32 as usize;
            let next = submits.peek().and_then(|submit| {
                // With a graph from another run, what it waits for may never come.
                let finish = |node: usize| match self.states[node].finish {
                    NEVER => (due == NEVER).then_some(self.latest_completion),
                    finish => Some(finish),
                };
                while reclaimed < submit.awaits && !self.trial.has_room {
                    submitted = submitted.max(finish(self.plan.reclaimed[reclaimed])?);
                    reclaimed += 1;
                }
                if let Some(node) = submit.replaces.filter(|_| !self.trial.has_room) {
                    submitted = submitted.max(finish(node)?);
                }
                let ns = if self.trial.submits_at_once {
                    0
                } else {
                    submit.ns
                };
                Some((submit.node, after(submitted, ns)))
            });
            match next {
                Some((node, time)) if time <= due => {
                    submits.next();
                    submitted = time;
                    self.release(node, orchestrator, time);
                    self.wake(time);
                }
                _ if due == NEVER => return,
                _ => self.pass(thread, &units[thread], due),
            }
        }
    }

    fn wake(&mut self, time: u64) {
        if !self.is_on_cores() || self.has_work() {
            (self.threads.iter_mut()).for_each(|thread| thread.due = thread.due.min(time));
        }
    }

    /// Notes that one thing which `node` waits for has happened.
    fn release(&mut self, node: usize, agent: usize, time: u64) {
        let mut next = Some((node, time));
        let mut rest = Vec::new();
        while let Some((node, time)) = next {
            let state = &mut self.states[node];
            state.awaited -= 1;
            state.ready_at = state.ready_at.max(time);
            let ready_at = state.ready_at;
            let task = &self.plan.tasks[node];
            match (state.awaited, task.needs) {
                (0, Needs::Nothing) => {
                    rest.extend(self.graph.consumers(node).iter().map(|&it| (it, ready_at)));
                }
                (0, _) if task.is_sync_start => self.push(Needs::Scheduler, agent, node),
                (0, needs) => self.push(needs, agent, node),
                _ => {}
            }
            next = rest.pop();
        }
    }

    fn push(&mut self, needs: Needs, agent: usize, node: usize) {
        self.queues[needs as usize][agent].push_back(node);
        self.queued[needs as usize] += 1;
    }

    /// A thread takes its own first, and the orchestrator's last.
    fn take(&mut self, needs: Needs, thread: usize, may_steal: bool) -> Option<usize> {
        let left = self.queued[needs as usize].checked_sub(1)?;
        let count = self.threads.len();
        let is_on_cores = self.is_on_cores();
        let agent = |turn| match turn {
            _ if is_on_cores && turn < count => (thread + turn) % count,
            0 => thread,
            _ if turn == thread => 0,
            _ => turn,
        };
        let queues = &mut self.queues[needs as usize];
        let mut turns = 0..if may_steal { count + 1 } else { 1 };
        let node = turns.find_map(|turn| queues[agent(turn)].pop_front())?;
        self.queued[needs as usize] = left;
        Some(node)
    }

    /// Whether any task is queued, or has cores reserved.
    fn has_work(&self) -> bool {
        self.queued
            .iter()
            .fold(self.gangs.len(), |all, it| all | it)
            != 0
    }

    fn is_on_cores(&self) -> bool {
        self.chip.schedulers == Schedulers::OnCores
    }
}
