//! One pass of a scheduler: it takes back what its cores have finished, and then gives ready tasks
//! to those with room.

use super::{Job, NEVER, Posted, Replay, Units, after};
use crate::passes::what_if::costs::whole;
use crate::passes::what_if::plan::Needs;

/// How many tasks that need no core a scheduler handles in one pass.
const SLOW_PATH_BATCH: usize = 8;

impl Replay<'_> {
    /// Most passes find nothing, and then only pay for their polls.
    pub(super) fn pass(&mut self, thread: usize, units: &Units, began: u64) {
        self.threads[thread].now = began;
        let has_news = self.threads[thread].news_at <= began;
        let mut has_moved = false;
        if has_news {
            for cores in &units[..2] {
                for &core in cores {
                    has_moved |= self.collect(thread, core, began);
                }
            }
        } else {
            for _ in 0..self.threads[thread].busy {
                self.spend(thread, self.costs.poll_ns);
            }
        }
        let collected_at = self.threads[thread].now;
        if self.could_move(thread, has_news) {
            has_moved |= self.dispatch(thread, units) | self.slow_path(thread);
        }

        let now = self.threads[thread].now;
        if has_moved || self.threads[thread].news_at <= began {
            self.foresee_news(thread, units);
        }
        self.threads[thread].due = self.threads[thread].news_at;
        if has_moved {
            self.threads[thread].due = now;
            self.wake(self.next_look(thread, began, collected_at));
            self.threads[thread].woke_at = now;
        }
        if let Some(own) = self.own_core(units)
            && let Some(job) = self.cores[own].jobs.back_mut()
            && (began..NEVER).contains(&job.start)
        {
            // Its kernel waits for the pass to end, and the next pass for the kernel.
            let late = after(now, self.costs.head_ns).saturating_sub(job.start);
            (job.start, job.end) = (after(job.start, late), after(job.end, late));
            self.last_end = self.last_end.max(job.end);
            self.threads[thread].now = after(job.end, self.costs.tail_ns);
            self.threads[thread].news_at = 0;
        }
    }

    /// False only if the rest of a pass would do nothing.
    fn could_move(&self, thread: usize, has_news: bool) -> bool {
        let own = &self.threads[thread];
        let [aic, aiv, cluster, slow] = self.queued;
        let fits = |kind: usize| {
            let [is_idle, is_half_full] = own.has_room[kind];
            has_news || is_idle || is_half_full && self.idle[kind] == 0
        };
        aic != 0 && fits(0)
            || aiv != 0 && fits(1)
            || cluster + slow + self.gangs.len() != 0
            || own.next_gang.is_some()
    }

    fn foresee_news(&mut self, thread: usize, units: &Units) {
        let mut awaited = NEVER;
        let mut busy = 0;
        let mut has_room = [[false; 2]; 2];
        for (cores, [is_idle, is_half_full]) in units.iter().zip(&mut has_room) {
            for core in cores.iter().map(|&core| &self.cores[core]) {
                let Some(job) = core.jobs.front() else {
                    *is_idle = true;
                    continue;
                };
                *is_half_full |= core.jobs.len() == 1;
                busy += 1;
                awaited = awaited.min(if core.has_started { job.end } else { job.start });
            }
        }
        self.threads[thread].busy = busy;
        self.threads[thread].has_room = has_room;
        self.threads[thread].news_at = match awaited {
            NEVER => NEVER,
            _ => after(awaited, self.costs.tail_ns),
        };
    }

    /// When the other threads first see what a pass of `thread` has left for them.
    fn next_look(&self, thread: usize, began: u64, collected_at: u64) -> u64 {
        let ended = self.threads[thread].now;
        if self.is_on_cores() || !self.has_work() {
            ended
        } else if self.chip.has_atomic_passes {
            // The end of any pass wakes them, which may be before this one ends, or as it begins.
            let ends = self.threads.iter().map(|it| it.woke_at);
            ends.filter(|&end| end >= began).fold(ended, u64::min)
        } else {
            // They poll, and so see the queues while this one still dispatches.
            collected_at
        }
    }

    /// The core that a thread runs on, if it runs on one.
    fn own_core(&self, units: &Units) -> Option<usize> {
        units[1].last().copied().filter(|_| self.is_on_cores())
    }

    /// Moves a thread's time on by about `ns`.
    #[inline(always)]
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
    #[inline(always)]
    fn collect(&mut self, thread: usize, core: usize, began: u64) -> bool {
        let held = self.cores[core].jobs.len();
        let tail = self.costs.tail_ns;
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
                state.finish = stamp;
                self.complete(job.node, thread);
            }
        }
        let kind = usize::from(core >= self.chip.cores.aic);
        let core = &mut self.cores[core];
        core.has_started = core.jobs.front().is_some_and(|job| is_seen(job.start));
        self.idle[kind] += usize::from(core.jobs.is_empty());
        core.jobs.len() < held
    }

    fn complete(&mut self, node: usize, thread: usize) {
        for &consumer in self.graph.consumers(node) {
            self.release(consumer, thread, self.threads[thread].now);
        }
    }

    /// Completes dummies and skipped tasks, and takes a synchronised start.
    fn slow_path(&mut self, thread: usize) -> bool {
        if self.threads[thread].next_gang.is_some() {
            return false;
        }
        for count in 0..SLOW_PATH_BATCH {
            let Some(node) = self.take(Needs::Scheduler, thread, true) else {
                return count > 0;
            };
            let now = &mut self.threads[thread].now;
            *now = self.states[node].ready_at.max(*now);
            if self.plan.tasks[node].is_sync_start {
                self.threads[thread].next_gang = Some(node);
                break;
            }
            let now = self.spend(thread, self.costs.complete_ns);
            self.latest_completion = self.latest_completion.max(now);
            self.states[node].finish = now;
            self.complete(node, thread);
        }
        true
    }

    fn dispatch(&mut self, thread: usize, units: &Units) -> bool {
        let mut has_moved = self.serve_gangs(thread, units);
        let reserved = self.reserved();
        if reserved.is_none() && self.queued[Needs::Cluster as usize] != 0 {
            has_moved |= self.fill(thread, Needs::Cluster, &units[2], 0);
        }
        // While a task waits for a cluster, plain tasks leave the first one alone.
        let is_holding =
            reserved.is_none() && self.queued[Needs::Cluster as usize] != 0 && !units[2].is_empty();
        for needs in [Needs::Aic, Needs::Aiv] {
            if reserved.is_some_and(|it| it == needs || it == Needs::Cluster) {
                continue;
            }
            let kind = needs as usize;
            if self.queued[kind] == 0 {
                continue;
            }
            let cores = &units[kind][usize::from(is_holding) * (1 + kind)..];
            has_moved |= self.fill(thread, needs, cores, 0);
            if self.chip.queues_on_cores
                && self.idle[kind] == 0
                && !is_holding
                && reserved.is_none()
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
    pub(super) fn has_room(&self, needs: Needs, unit: usize, load: usize) -> bool {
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
        let mut free = (units.iter().filter(|&&it| self.has_room(needs, it, load))).count();
        let may_steal = load == 0 || !self.is_on_cores();
        let mut units = units.iter().copied();
        let mut batch = std::mem::take(&mut self.batch);
        let mut posted = std::mem::take(&mut self.posted);
        let mut has_moved = false;
        while free > 0 {
            // MIX tasks are taken one at a time, and the others as many at once as there are cores.
            let wanted = if needs == Needs::Cluster { 1 } else { free };
            batch.clear();
            batch.extend((0..wanted).map_while(|_| self.take(needs, thread, may_steal)));
            for (index, &node) in batch.iter().enumerate() {
                // Each later task of the batch must still get a core.
                while free >= batch.len() - index
                    && self.has_blocks_left(node)
                    && let Some(unit) = units.find(|&it| self.has_room(needs, it, load))
                {
                    posted.clear();
                    let now = self.post(thread, node, unit, &mut posted);
                    self.start(now, &posted);
                    free -= 1;
                    has_moved = true;
                }
                if self.has_blocks_left(node) {
                    self.push(needs, thread, node);
                }
            }
            if batch.len() < wanted || needs != Needs::Cluster {
                break;
            }
        }
        self.batch = batch;
        self.posted = posted;
        has_moved
    }

    /// Hands the task's next block to a unit, and adds its executions to `posted`, where they wait
    /// to [`start`](Self::start). Gives the time of the last dispatch.
    pub(super) fn post(
        &mut self,
        thread: usize,
        node: usize,
        unit: usize,
        posted: &mut Vec<Posted>,
    ) -> u64 {
        let state = &mut self.states[node];
        let (block, factor) = self.trial.block(self.plan, node, state.posted as usize);
        state.posted += 1;
        state.held += block.len() as u32;
        let behind = if self.chip.has_atomic_passes {
            self.latest_completion
        } else {
            0
        };
        let now = &mut self.threads[thread].now;
        *now = state.ready_at.max(behind).max(*now);
        for execution in block {
            self.spend(thread, self.costs.dispatch_ns);
            let core = self.core_of(self.plan.tasks[node].needs, unit, execution.lane);
            let kind = usize::from(core >= self.chip.cores.aic);
            self.idle[kind] -= usize::from(self.cores[core].jobs.is_empty());
            let (start, end) = (NEVER, NEVER);
            self.cores[core].jobs.push_back(Job { node, start, end });
            let ns = whole(execution.ns as f64 * factor * self.trial.factors[execution.function]);
            posted.push(Posted { core, ns });
        }
        self.threads[thread].now
    }

    /// Starts executions whose last dispatch was at `time`.
    pub(super) fn start(&mut self, time: u64, posted: &[Posted]) {
        for &Posted { core, ns } in posted {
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
