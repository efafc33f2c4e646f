//! One pass of a scheduler: it takes back what its cores have finished, and then gives ready tasks
//! to those with room.

use super::{Job, NEVER, Replay, after};
use crate::passes::what_if::costs::whole;
use crate::passes::what_if::plan::Needs;

impl Replay<'_> {
    pub(super) fn pass(&mut self, thread: usize, began: u64) {
        self.threads[thread].now = began;
        let units = std::mem::take(&mut self.threads[thread].units);
        let cores = || units[0].iter().chain(&units[1]).copied();
        let collect = |moved, core| self.collect(thread, core, began) | moved;
        let has_moved =
            cores().fold(false, collect) | self.dispatch(thread, &units) | self.settle(thread);

        let now = self.threads[thread].now;
        let news = cores().filter_map(|core| {
            let (core, tail) = (&self.cores[core], self.costs.tail_ns);
            let job = core.jobs.front().filter(|job| job.end != NEVER)?;
            Some(after(
                if core.has_started { job.end } else { job.start },
                tail,
            ))
        });
        self.threads[thread].due = if has_moved {
            now
        } else {
            news.min().unwrap_or(NEVER)
        };
        if has_moved {
            self.wake(now);
        }
        if let Some(own) = self.own_core(&units)
            && let Some(job) = self.cores[own].jobs.back_mut()
            && (began..NEVER).contains(&job.start)
        {
            // Its kernel waits for the pass to end, and the next pass for the kernel.
            let late = after(now, self.costs.head_ns).saturating_sub(job.start);
            (job.start, job.end) = (after(job.start, late), after(job.end, late));
            self.last_end = self.last_end.max(job.end);
            self.threads[thread].now = after(job.end, self.costs.tail_ns);
        }
        self.threads[thread].units = units;
    }

    /// The core that a thread runs on, if it runs on one.
    fn own_core(&self, units: &[Vec<usize>; 3]) -> Option<usize> {
        units[1].last().copied().filter(|_| self.is_on_cores())
    }

    /// Moves a thread's time on by about `ns`.
    fn spend(&mut self, thread: usize, ns: u64) -> u64 {
        let spread = ns.saturating_mul(self.costs.spread_percent) / 100;
        let now = &mut self.threads[thread].now;
        *now = after(
            *now,
            self.random.u64(ns - spread..=ns.saturating_add(spread)),
        );
        *now
    }

    /// Takes back what `core` had reported when the pass began.
    fn collect(&mut self, thread: usize, core: usize, began: u64) -> bool {
        let (held, tail) = (self.cores[core].jobs.len(), self.costs.tail_ns);
        if held == 0 {
            return false;
        }
        self.spend(thread, self.costs.poll_ns);
        let is_seen = |time| time != NEVER && after(time, tail) <= began;
        while let Some(job) = self.cores[core].jobs.pop_front_if(|job| is_seen(job.end)) {
            let stamp = self.threads[thread].now;
            let now = self.spend(thread, self.costs.complete_ns);
            self.latest_completion = self.latest_completion.max(now);
            let state = &mut self.states[job.node];
            state.held -= 1;
            if state.held == 0 && state.posted == state.blocks {
                state.finish = Some(stamp);
                self.complete(job.node, thread);
            }
        }
        let (kind, core) = (
            usize::from(core >= self.chip.cores.aic),
            &mut self.cores[core],
        );
        core.has_started = core.jobs.front().is_some_and(|job| is_seen(job.start));
        self.idle[kind] += usize::from(core.jobs.is_empty());
        core.jobs.len() < held
    }

    fn complete(&mut self, node: usize, thread: usize) {
        for &consumer in self.graph.consumers(node) {
            self.release(consumer, thread, self.threads[thread].now);
        }
    }

    fn settle(&mut self, thread: usize) -> bool {
        let Some(node) = self.take(Needs::Scheduler, thread, true) else {
            return false;
        };
        let now = &mut self.threads[thread].now;
        *now = self.states[node].ready_at.max(*now);
        let now = self.spend(thread, self.costs.complete_ns);
        self.latest_completion = self.latest_completion.max(now);
        self.complete(node, thread);
        true
    }

    fn dispatch(&mut self, thread: usize, units: &[Vec<usize>; 3]) -> bool {
        let mut has_moved = self.muster(thread, units);
        let mustered = self
            .musters
            .front()
            .map(|&node| self.plan.tasks[node].needs);
        if mustered.is_none() {
            has_moved |= self.fill(thread, Needs::Cluster, &units[2], 0);
        }
        // While a task waits for a cluster, plain tasks leave the first one alone.
        let is_holding = self.queued[Needs::Cluster as usize] != 0 && !units[2].is_empty();
        for needs in [Needs::Aic, Needs::Aiv] {
            if mustered.is_some_and(|it| it == needs || it == Needs::Cluster) {
                continue;
            }
            let kind = needs as usize;
            let cores = &units[kind][usize::from(is_holding) * (1 + kind)..];
            has_moved |= self.fill(thread, needs, cores, 0);
            if self.chip.queues_on_cores
                && self.idle[kind] == 0
                && !is_holding
                && mustered.is_none()
            {
                let others = self
                    .own_core(units)
                    .and_then(|own| cores.strip_suffix(&[own]));
                has_moved |= self.fill(thread, needs, others.unwrap_or(cores), 1);
            }
        }
        has_moved
    }

    /// The core of a lane, on a unit.
    fn core_of(&self, needs: Needs, unit: usize, lane: usize) -> usize {
        match (needs, lane) {
            (Needs::Cluster, 1..) => self.chip.cores.aic + 2 * unit + lane - 1,
            _ => unit,
        }
    }

    /// Whether each core of a unit holds so many jobs, and has started any that it holds.
    fn has_room(&self, needs: Needs, unit: usize, load: usize) -> bool {
        (0..if needs == Needs::Cluster { 3 } else { 1 }).all(|lane| {
            let core = &self.cores[self.core_of(needs, unit, lane)];
            core.jobs.len() == load && (load == 0 || core.has_started || self.is_on_cores())
        })
    }

    pub(super) fn has_blocks_left(&self, node: usize) -> bool {
        self.states[node].posted < self.states[node].blocks
    }

    /// Gives a block to each unit that holds `load` jobs.
    fn fill(&mut self, thread: usize, needs: Needs, units: &[usize], load: usize) -> bool {
        if self.queued[needs as usize] == 0 {
            return false;
        }
        let (mut current, mut has_moved) = (None, false);
        for &unit in units {
            if self.has_room(needs, unit, load) {
                let may_steal = load == 0 || !self.is_on_cores();
                let Some(node) = current.or_else(|| self.take(needs, thread, may_steal)) else {
                    break;
                };
                let first = self.gathered.len();
                self.post(thread, node, unit);
                self.start(self.threads[thread].now, first);
                (current, has_moved) = (self.has_blocks_left(node).then_some(node), true);
            }
        }
        if let Some(node) = current {
            self.push(needs, thread, node);
        }
        has_moved
    }

    /// Gives idle units to the task that cores are being gathered for, and starts it if it has all.
    fn muster(&mut self, thread: usize, units: &[Vec<usize>; 3]) -> bool {
        let Some(&node) = self.musters.front() else {
            return false;
        };
        let (needs, before) = (self.plan.tasks[node].needs, self.gathered.len());
        for &unit in &units[needs as usize] {
            if self.has_blocks_left(node) && self.has_room(needs, unit, 0) {
                self.post(thread, node, unit);
            }
        }
        let (has_moved, now) = (self.gathered.len() > before, self.threads[thread].now);
        // It starts when the last of the threads has posted its part.
        self.gathered_at = self.gathered_at.max(if has_moved { now } else { 0 });
        if !self.has_blocks_left(node) {
            self.start(self.gathered_at, 0);
            self.musters.pop_front();
            (self.threads.iter_mut()).for_each(|thread| thread.due = thread.due.min(now));
        }
        has_moved
    }

    /// Hands the task's next block to a unit, whose cores wait to [`start`](Self::start).
    fn post(&mut self, thread: usize, node: usize, unit: usize) {
        let (state, task) = (&mut self.states[node], &self.plan.tasks[node]);
        let resized = task.chip_wide.filter(|_| state.blocks != task.blocks.len());
        let block = self
            .plan
            .block(resized.unwrap_or(task.blocks.start + state.posted));
        (state.posted, state.held) = (state.posted + 1, state.held + block.len());
        let behind = if self.chip.has_atomic_passes {
            self.latest_completion
        } else {
            0
        };
        let now = &mut self.threads[thread].now;
        *now = state.ready_at.max(behind).max(*now);
        for execution in block {
            self.spend(thread, self.costs.dispatch_ns);
            let core = self.core_of(task.needs, unit, execution.lane);
            let kind = usize::from(core >= self.chip.cores.aic);
            self.idle[kind] -= usize::from(self.cores[core].jobs.is_empty());
            let (start, end) = (NEVER, NEVER);
            self.cores[core].jobs.push_back(Job { node, start, end });
            let ns = whole(execution.ns as f64 * self.factors[execution.function]);
            self.gathered.push((core, ns));
        }
    }

    /// Starts the gathered cores from `first` on, whose last dispatch was at `time`.
    fn start(&mut self, time: u64, first: usize) {
        for (core, ns) in self.gathered.drain(first..) {
            let jobs = &mut self.cores[core].jobs;
            let last = jobs.len() - 1;
            let ahead = last
                .checked_sub(1)
                .map(|it| after(jobs[it].end, self.costs.switch_ns));
            let start = after(time, self.costs.head_ns).max(ahead.unwrap_or(0));
            (jobs[last].start, jobs[last].end) = (start, after(start, ns));
            self.first_start = self.first_start.min(start);
            self.last_end = self.last_end.max(jobs[last].end);
        }
    }
}
