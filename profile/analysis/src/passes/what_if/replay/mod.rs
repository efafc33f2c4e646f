//! Replays a plan on a chip, by the runtime's rules.

mod pass;
mod sync_start;

use std::collections::VecDeque;

use fastrand::Rng;
use serde::Serialize;

use super::chip::{Chip, Schedulers};
use super::costs::Costs;
use super::plan::{Needs, Plan};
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
    /// Its AICs, its AIVs, and the AICs of its whole clusters.
    units: [Vec<usize>; 3],
    /// Its own time: when its last pass ended.
    now: u64,
    /// When it next has something to look at.
    due: u64,
    /// When its latest pass that did anything ended, and woke the other threads.
    woke_at: u64,
    /// A synchronised start that it has taken, and will reserve cores for once no other lacks any.
    next_gang: Option<usize>,
}

/// A task's progress.
#[derive(Clone, Copy)]
struct State {
    /// Unfinished producers, and its submit.
    awaited: usize,
    ready_at: u64,
    /// How many blocks it has on this chip, and how many of them cores were given.
    blocks: usize,
    posted: usize,
    /// Its executions that cores hold.
    held: usize,
    /// When its scheduler saw the last of them end.
    finish: Option<u64>,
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
    let makespans = (0..count as u64).map(|seed| {
        let mut replay = Replay::new(graph, plan, trial);
        replay.random.seed(seed);
        replay.run();
        let is_done = |node: usize| replay.states[node].held == 0 && !replay.has_blocks_left(node);
        debug_assert!(graph.nodes().all(is_done));
        replay.last_end.saturating_sub(replay.first_start)
    });
    let mut makespans = Vec::from_iter(makespans);
    makespans.sort_unstable();
    let sum: u128 = makespans.iter().copied().map(u128::from).sum();
    Makespans {
        mean_ns: (sum / count as u128) as u64,
        least_ns: makespans[0],
        most_ns: makespans[count - 1],
    }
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
        for cluster in 0..cores.aic.max(cores.aiv.div_ceil(2)) {
            let thread = &mut threads[cluster % count];
            thread.now = plan.first_dispatch_ns.saturating_sub(costs.dispatch_ns);
            let [aics, aivs, clusters] = &mut thread.units;
            aics.extend((cluster < cores.aic).then_some(cluster));
            aivs.extend((2 * cluster..cores.aiv.min(2 * cluster + 2)).map(|it| cores.aic + it));
            clusters.extend((cluster < cores.clusters()).then_some(cluster));
            if chip.schedulers == Schedulers::OnCores {
                // Its own core is filled last.
                aivs.reverse();
            }
        }
        let states = graph.nodes().map(|node| State {
            awaited: graph.producers(node).len() + 1,
            ready_at: 0,
            blocks: trial.blocks(plan, node),
            posted: 0,
            held: 0,
            finish: None,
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
            let dues = self.threads.iter().map(|it| {
                let due = it.due.max(it.now);
                (due, it.woke_at != due)
            });
            let ((due, _), thread) = dues.zip(0..).min().unwrap_or(((NEVER, true), 0));
            let next = submits.peek().and_then(|submit| {
                // With a graph from another run, what it waits for may never come.
                let finish = |node: usize| {
                    (self.states[node].finish).or((due == NEVER).then_some(self.latest_completion))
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
                _ => self.pass(thread, due),
            }
        }
    }

    fn wake(&mut self, time: u64) {
        if !self.is_on_cores() || self.queued != [0; QUEUES] || !self.gangs.is_empty() {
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

    fn is_on_cores(&self) -> bool {
        self.chip.schedulers == Schedulers::OnCores
    }
}
