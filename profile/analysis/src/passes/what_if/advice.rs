//! Searches for what is worth changing: the kernels to speed up, and a better number of blocks.

use std::cmp::Reverse;
use std::iter::successors;

use simpler_abi::Cycles;

use super::chip::{Chip, Schedulers};
use super::predictor::Predictor;
use super::replay::REPLAYS;
use super::trial::{Trial, Work};
use super::{Caveat, Change, Halving, Limit, MAX_CORES, Prediction, Scenario, ScenarioKind};
use crate::Error;
use crate::model::share::Share;
use crate::model::sort::ColdSort;

/// Block counts are searched only while a replay has at most so many executions.
const MOST_SEARCHED_EXECUTIONS: usize = 20_000;
/// For how many kernels they are searched.
const SEARCHED_KERNELS: usize = 2;
/// A capture does not show how much of a block's time is fixed. More blocks are advised only if they
/// still gain when this share is.
const FIXED_SHARE: f64 = 0.25;

/// All the executions of one function.
struct Total {
    function: usize,
    executions: usize,
    ns: u64,
}

/// What lifting a [`Limit`] would do.
pub(super) enum Lifted {
    /// A user could ask for it, so the report lists it.
    Shown(Scenario, Vec<Caveat>),
    Unshown(Prediction),
}

impl Predictor<'_> {
    pub(super) fn lift(&self, limit: Limit) -> Result<Lifted, Error> {
        let shown = |kind, change| {
            let (scenario, caveats) = self.scenario(kind, change)?;
            Ok(Lifted::Shown(scenario, caveats))
        };
        let mut change = Change::default();
        let mut trial = self.unchanged();
        match limit {
            Limit::Scheduler => {
                change.no_overhead = true;
                return shown(ScenarioKind::NoOverhead, change);
            }
            Limit::Cores => {
                change.aic = Some(MAX_CORES.min(2 * self.chip.cores.aic));
                change.aiv = Some(MAX_CORES.min(2 * self.chip.cores.aiv));
                return shown(ScenarioKind::TwiceTheCores, change);
            }
            Limit::Rings => trial.has_room = true,
            Limit::Orchestrator => trial.submits_at_once = true,
        }
        Ok(Lifted::Unshown(self.predict(&trial, REPLAYS)))
    }

    /// By falling time.
    fn totals(&self) -> Vec<Total> {
        let mut totals = Vec::from_iter((0..self.plan.functions.len()).map(|function| Total {
            function,
            executions: 0,
            ns: 0,
        }));
        for execution in &self.plan.executions {
            let total = &mut totals[execution.function];
            total.executions += 1;
            total.ns = total.ns.saturating_add(execution.ns);
        }
        totals.cold_sort_by_key(|total| Reverse(total.ns));
        totals
    }

    /// By function, for how long it ran on at least one core.
    fn busy_ns(&self) -> Vec<u64> {
        let schedule = self.schedule;
        let rows = &schedule.swimlane.tasks;
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|&row| rows[row].start);
        let mut busy = vec![Cycles(0); self.plan.functions.len()];
        let mut ends = busy.clone();
        for row in order {
            let function = schedule.graph.function_of_row(row);
            if let Some(index) = self.plan.functions.get_index_of(&function) {
                busy[index].0 += rows[row].end.since(rows[row].start.max(ends[index])).0;
                ends[index] = ends[index].max(rows[row].end);
            }
        }
        busy.into_iter().map(|it| schedule.nanos(it)).collect()
    }

    /// The `top` kernels by what halving them gains, of those that could gain `least_ns`.
    ///
    /// None gains more than half of the time for which it ran, so most need no replay.
    pub(super) fn halvings(&self, top: usize, least_ns: u64) -> Vec<Halving> {
        let totals = self.totals();
        let all_ns = totals.iter().map(|it| it.ns).fold(0, u64::saturating_add);
        let busy_ns = self.busy_ns();
        let mut contenders = Vec::from_iter(totals.iter().zip(1..));
        contenders.cold_sort_by_key(|(total, _)| Reverse(busy_ns[total.function]));
        let mut best: Vec<Halving> = Vec::new();
        for (total, rank_by_total) in contenders {
            let most_ns = busy_ns[total.function] / 2;
            let is_beyond = |last: &Halving| last.prediction.gain_ns >= most_ns.into();
            if most_ns < least_ns || best.len() == top && best.last().is_none_or(is_beyond) {
                break;
            }
            let mut trial = self.unchanged();
            trial.factors[total.function] = 0.5;
            best.push(Halving {
                name: self.name(total.function),
                func_id: self.plan.functions[total.function],
                executions: total.executions,
                total: Share::new(total.ns, all_ns),
                rank_by_total,
                prediction: self.predict(&trial, REPLAYS),
            });
            best.cold_sort_by_key(|it| (Reverse(it.prediction.gain_ns), it.rank_by_total));
            best.truncate(top);
        }
        best
    }

    /// The best other block count for one of the costliest kernels that have tasks of several blocks,
    /// if it gains. A kernel that never ran as several blocks may be unable to.
    pub(super) fn better_blocks(&self) -> Option<Scenario> {
        let is_small = self.plan.executions.len() <= MOST_SEARCHED_EXECUTIONS;
        if !is_small || self.chip.schedulers == Schedulers::OnCores {
            return None;
        }
        let mut is_wide = vec![false; self.plan.functions.len()];
        for task in self.plan.tasks.iter().filter(|task| task.blocks.len() > 1) {
            is_wide[self.plan.executions_of(task)[0].function] = true;
        }
        let mut totals = self.totals();
        totals.retain(|total| is_wide[total.function]);
        let Chip { costs, .. } = self.chip;
        let overhead_ns = (costs.dispatch_ns).saturating_add(costs.complete_ns);
        let overhead = |total: &Total| overhead_ns.saturating_mul(total.executions as u64);
        totals.cold_sort_by_key(|total| Reverse(total.ns.saturating_add(overhead(total))));

        let found = totals.iter().take(SEARCHED_KERNELS).filter_map(|total| {
            let change = Change {
                blocks: vec![(self.name(total.function), self.best_count(total.function)?)],
                ..Change::default()
            };
            Some(self.scenario(ScenarioKind::BetterBlocks, change).ok()?.0)
        });
        let found = found.filter(|scenario| scenario.prediction.is_gain);
        found.max_by_key(|scenario| scenario.prediction.gain_ns)
    }

    /// The best of a kernel's usual block count halved down to 1, and doubled up to the number of
    /// cores, if it gains. Every one is tried, since a worse count may lie before a better one.
    fn best_count(&self, function: usize) -> Option<usize> {
        let tasks = self.tasks_of(function);
        let own = || tasks.iter().map(|&node| &self.plan.tasks[node]);
        let usual = own().map(|task| task.blocks.len()).sum::<usize>() / tasks.len();
        let width = own().map(|task| self.chip.cores.width(task.needs)).min()?;
        let trial = |count: usize| -> Trial {
            let mut trial = self.unchanged();
            for &node in &tasks {
                // With fewer blocks, a fixed share would only add to the gain.
                let is_more = count > self.plan.tasks[node].blocks.len();
                let fixed_share = if is_more { FIXED_SHARE } else { 0.0 };
                trial.resize(&self.plan, node, count, Work::Divided { fixed_share });
            }
            trial
        };
        let fewer = successors(Some(usual), |&it| (it > 1).then(|| it.div_ceil(2)));
        let more = successors(Some(usual), |&it| (it < width).then(|| width.min(2 * it)));
        let trials = (fewer.skip(1).chain(more.skip(1))).map(|count| (count, trial(count)));
        let trials = trials.filter(|(_, it)| it.executions(&self.plan) <= MOST_SEARCHED_EXECUTIONS);
        let (count, best) = trials.min_by_key(|(_, it)| self.predict(it, 1).makespan_ns)?;
        self.predict(&best, REPLAYS).is_gain.then_some(count)
    }
}
