//! `what-if`: the makespan that a run would have with other kernel times, cores or overhead.
//!
//! The capture gives the work (`plan`) and the machine (`chip`, `costs`); `replay` runs one on the
//! other.

mod chip;
mod costs;
mod plan;
mod render;
mod replay;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use serde::Serialize;

use crate::model::basis::Basis;
use crate::model::schedule::Schedule;
use crate::model::share::Share;
use crate::model::task_graph::TaskGraph;
use crate::{Error, Profile};
use chip::{Chip, Cores};
use costs::{Costs, whole};
pub(crate) use plan::stalled_submits;
use plan::{Needs, Plan};
use replay::{Makespans, makespans};

/// How many kernels are ranked, unless told otherwise.
pub const TOP: usize = 10;
/// The most cores of one kind that a change may ask for.
pub const MAX_CORES: usize = 1024;
const MAX_FACTOR: f64 = 1e6;
/// A replay that misses the measured makespan by this many percent gets a warning.
const POOR_FIT: u8 = 10;

/// What is to be different. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Kernels, by name or function id, each with what its times are multiplied by.
    pub scale: Vec<(String, f64)>,
    /// How many AICs there are.
    pub aic: Option<usize>,
    /// How many AIVs there are.
    pub aiv: Option<usize>,
    /// Whether submitting and scheduling take no time.
    pub no_overhead: bool,
}

/// Predictions for one run. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub(crate) basis: Basis,
    /// As measured.
    pub(crate) makespan_ns: u64,
    /// With no change. How near it is to `makespan_ns` shows how well the model fits.
    pub(crate) replayed: Makespans,
    pub(crate) cores: Cores,
    pub(crate) costs: Costs,
    pub(crate) scenarios: Vec<Scenario>,
    /// By falling gain. Only [`rank`] fills it.
    pub(crate) halvings: Vec<Halving>,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::render::text::Printable).
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Scenario {
    pub(crate) change: Change,
    #[serde(flatten)]
    pub(crate) prediction: Prediction,
}

/// What halving one kernel's times would do.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Halving {
    pub(crate) name: String,
    pub(crate) func_id: Option<u32>,
    pub(crate) executions: usize,
    /// Its share of all kernel time.
    pub(crate) total: Share,
    /// Its place by that, from 1.
    pub(crate) rank_by_total: usize,
    #[serde(flatten)]
    pub(crate) prediction: Prediction,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Prediction {
    pub(crate) makespan_ns: u64,
    /// The measured makespan less this one. A loss is negative.
    pub(crate) gain_ns: i128,
    /// `None` if the run took no time.
    pub(crate) gain_percent: Option<f64>,
}

/// Predicts the makespan after each change, made alone.
pub fn predict(capture: &Profile, changes: &[Change]) -> Result<Report, Error> {
    let (model, mut report) = Model::new(&capture.schedule())?;
    for change in changes {
        report.scenarios.push(model.scenario(change.clone())?);
        report.warnings.extend(model.resize_warning(change));
        report
            .warnings
            .extend(model.lane_warning(&model.factors(change)?));
    }
    Ok(report)
}

/// Finds the `top` kernels whose halving gains most, and what no overhead or twice the cores gains.
pub fn rank(capture: &Profile, top: usize) -> Result<Report, Error> {
    Report::ranking(&capture.schedule(), top)
}

impl Report {
    /// Whether the replay with no change is near enough to the run to be trusted.
    pub(crate) fn fits(&self) -> bool {
        let miss = self.replayed.mean_ns.abs_diff(self.makespan_ns);
        !Share::new(miss, self.makespan_ns).reaches(POOR_FIT)
    }

    /// Its scenarios are no overhead, and then twice the cores.
    pub(crate) fn ranking(schedule: &Schedule<'_>, top: usize) -> Result<Self, Error> {
        let (model, mut report) = Model::new(schedule)?;
        let twice = |count: usize| Some(MAX_CORES.min(2 * count));
        let no_overhead = Change {
            no_overhead: true,
            ..Change::default()
        };
        let wider = Change {
            aic: twice(report.cores.aic),
            aiv: twice(report.cores.aiv),
            ..Change::default()
        };
        report.warnings.extend(model.resize_warning(&wider));
        report.scenarios = vec![model.scenario(no_overhead)?, model.scenario(wider)?];
        report.halvings = model.halvings(top);
        Ok(report)
    }
}

struct Model<'a> {
    graph: TaskGraph<'a>,
    plan: Plan,
    chip: Chip,
    measured_ns: u64,
    replayed_ns: u64,
}

impl<'a> Model<'a> {
    /// With a report that has no predictions yet.
    fn new(schedule: &Schedule<'a>) -> Result<(Self, Report), Error> {
        let (basis, mut warnings) = Basis::check(schedule)?;
        let (graph, plan) = (schedule.graph, Plan::new(schedule));
        let (chip, has_phases) = Chip::of(schedule);
        check_cores(&plan, chip.cores)?;
        let replayed = makespans(&graph, &plan, chip, &vec![1.0; plan.functions.len()]);
        let (measured_ns, replayed_ns) = (schedule.makespan_ns(), replayed.mean_ns);

        let swimlane = schedule.swimlane;
        let runtime = swimlane.provenance.runtime.as_deref();
        let is_host_built = swimlane.host.is_some() || runtime == Some("host_build_graph");
        if !has_phases || (plan.submits.is_empty() && !is_host_built) {
            let who = if has_phases {
                "the orchestrator"
            } else {
                "the schedulers"
            };
            warnings.push(format!(
                "the capture does not show the work of {who}, so the replay cannot be held back \
                 by it; --enable-chip-swimlane 4 records it"
            ));
        }
        let miss = Share::new(replayed_ns.abs_diff(measured_ns), measured_ns);
        if miss.reaches(POOR_FIT) {
            warnings.push(format!(
                "with no change the replay is {miss:.0} off the measured makespan, so the run had \
                 waits that the model lacks; take the predictions as rough"
            ));
        }
        let report = Report {
            basis,
            makespan_ns: measured_ns,
            replayed,
            cores: chip.cores,
            costs: chip.costs,
            scenarios: Vec::new(),
            halvings: Vec::new(),
            warnings,
        };
        let model = Self {
            graph,
            plan,
            chip,
            measured_ns,
            replayed_ns,
        };
        Ok((model, report))
    }

    fn name(&self, function: usize) -> String {
        let id = self.plan.functions[function];
        self.graph.function_name(id).to_string()
    }

    /// What each function's times are multiplied by.
    fn factors(&self, change: &Change) -> Result<Vec<f64>, Error> {
        const SHOWN: usize = 20;
        let functions = &self.plan.functions;
        let mut factors = vec![1.0; functions.len()];
        let names = Vec::from_iter((0..functions.len()).map(|it| self.name(it)));
        for (kernel, factor) in &change.scale {
            if !(0.0..=MAX_FACTOR).contains(factor) {
                let problem = format!(
                    "the factor of {kernel} is {factor}, and must be from 0 to {MAX_FACTOR}"
                );
                return Err(Error::BadChange(problem));
            }
            let mut named = Vec::from_iter((0..names.len()).filter(|&it| names[it] == *kernel));
            if named.is_empty() {
                let id = kernel.parse().ok();
                named.extend(id.and_then(|id| functions.get_index_of(&Some(id))));
            }
            if named.is_empty() {
                let shown = names[..names.len().min(SHOWN)].join(", ");
                let rest = if names.len() > SHOWN { ", ..." } else { "" };
                let problem = format!("no kernel {kernel:?} ran; these did: {shown}{rest}");
                return Err(Error::BadChange(problem));
            }
            named
                .into_iter()
                .for_each(|it| factors[it] = MAX_FACTOR.min(factors[it] * factor));
        }
        Ok(factors)
    }

    fn cores(&self, change: &Change) -> Cores {
        Cores {
            aic: change.aic.unwrap_or(self.chip.cores.aic),
            aiv: change.aiv.unwrap_or(self.chip.cores.aiv),
        }
    }

    fn scenario(&self, change: Change) -> Result<Scenario, Error> {
        let mut chip = self.chip;
        if change.aic.max(change.aiv) > Some(MAX_CORES) {
            let problem = format!("there can be at most {MAX_CORES} cores of a kind");
            return Err(Error::BadChange(problem));
        }
        chip.cores = self.cores(&change);

        check_cores(&self.plan, chip.cores)?;
        let factors = self.factors(&change)?;
        let prediction = self.prediction(if change.no_overhead {
            self.without_overhead(chip, &factors)
        } else {
            self.corrected(chip, &factors)
        });
        Ok(Scenario { change, prediction })
    }

    /// The replay, and what it missed of the measured run. That is overhead, so it shrinks with the
    /// run but does not grow with it.
    fn corrected(&self, chip: Chip, factors: &[f64]) -> u64 {
        let replayed = makespans(&self.graph, &self.plan, chip, factors).mean_ns;
        let (measured, unchanged) = (self.measured_ns, self.replayed_ns);
        match replayed.checked_sub(unchanged) {
            Some(more) => measured.saturating_add(more),
            None => whole(measured as f64 * (replayed as f64 / unchanged as f64)),
        }
    }

    /// The costs vanish beside stretched kernels, and still settle the order of what ends together.
    fn without_overhead(&self, chip: Chip, factors: &[f64]) -> u64 {
        const STRETCH: f64 = 1e6;
        let work = self
            .plan
            .executions
            .iter()
            .map(|it| it.ns as f64 * factors[it.function]);
        // It must stay within the replay's clock.
        let stretch = (1e18 / work.sum::<f64>()).clamp(1.0, STRETCH);
        let factors = Vec::from_iter(factors.iter().map(|factor| factor * stretch));
        whole(makespans(&self.graph, &self.plan, chip, &factors).mean_ns as f64 / stretch)
    }

    fn prediction(&self, makespan_ns: u64) -> Prediction {
        let measured = self.measured_ns;
        let gain_ns = i128::from(measured) - i128::from(makespan_ns);
        Prediction {
            makespan_ns,
            gain_ns,
            gain_percent: (measured != 0).then(|| 100.0 * gain_ns as f64 / measured as f64),
        }
    }

    fn halvings(&self, top: usize) -> Vec<Halving> {
        let mut totals = Vec::from_iter((0..self.plan.functions.len()).map(|it| (it, 0, 0u64)));
        for execution in &self.plan.executions {
            let (_, count, ns) = &mut totals[execution.function];
            (*count, *ns) = (*count + 1, ns.saturating_add(execution.ns));
        }
        totals.sort_by_key(|&(_, _, ns)| Reverse(ns));
        let all_ns = totals.iter().map(|it| it.2).fold(0, u64::saturating_add);

        let mut best: Vec<Halving> = Vec::new();
        for (&(function, executions, ns), rank_by_total) in totals.iter().zip(1..) {
            // No kernel gains more than it gives up, so the rest need no replay.
            let is_beyond = |last: &Halving| last.prediction.gain_ns >= (ns / 2).into();
            if best.len() == top && best.last().is_none_or(is_beyond) {
                break;
            }
            let mut factors = vec![1.0; totals.len()];
            factors[function] = 0.5;
            best.push(Halving {
                name: self.name(function),
                func_id: self.plan.functions[function],
                executions,
                total: Share::new(ns, all_ns),
                rank_by_total,
                prediction: self.prediction(self.corrected(self.chip, &factors)),
            });
            best.sort_by_key(|halving| Reverse(halving.prediction.gain_ns));
            best.truncate(top);
        }
        best
    }

    /// A warning, if a task gets another number of blocks.
    fn resize_warning(&self, change: &Change) -> Option<String> {
        let cores = self.cores(change);
        let mut tasks = self.plan.tasks.iter();
        let task = tasks.find(|task| task.blocks_on(cores) != task.blocks.len())?;
        let name = self.name(self.plan.block(task.blocks.start)[0].function);
        let (before, now) = (task.blocks.len(), task.blocks_on(cores));
        Some(format!(
            "{name} started on the whole chip at once, so its {before} blocks become {now} that take \
             as long; if they share one job out, add --scale {name}={:.3}",
            before as f64 / now as f64
        ))
    }

    /// A warning, if the kernels of one block are scaled unlike.
    fn lane_warning(&self, factors: &[f64]) -> Option<String> {
        let blocks = self.plan.tasks.iter().flat_map(|task| task.blocks.clone());
        let pairs = blocks.flat_map(|block| self.plan.block(block).windows(2));
        let mut functions = pairs.map(|pair| [pair[0].function, pair[1].function]);
        let unlike = functions.find(|&[a, b]| factors[a] != factors[b])?;
        let [first, second] = unlike.map(|it| self.name(it));
        Some(format!(
            "{first} and {second} share a MIX task; if one waits for the other, its time changes \
             too, which only another --scale can say"
        ))
    }
}

/// Refuses a chip on which some task cannot run.
fn check_cores(plan: &Plan, cores: Cores) -> Result<(), Error> {
    for (needs, what) in [
        (Needs::Aic, "an AIC"),
        (Needs::Aiv, "an AIV"),
        (Needs::Cluster, "an AIC and two AIVs"),
    ] {
        if cores.width(needs) == 0 && plan.tasks.iter().any(|task| task.needs == needs) {
            let Cores { aic, aiv } = cores;
            let problem = format!("a task needs {what}, and the cores are aic={aic},aiv={aiv}");
            return Err(Error::BadChange(problem));
        }
    }
    Ok(())
}

impl Report {
    pub(crate) fn no_overhead(&self) -> Option<Prediction> {
        Some(self.scenarios.first()?.prediction)
    }

    pub(crate) fn twice_the_cores(&self) -> Option<Prediction> {
        Some(self.scenarios.get(1)?.prediction)
    }

    pub(crate) fn best_halving(&self) -> Option<&Halving> {
        (self.halvings.first()).filter(|it| it.prediction.gain().is_some())
    }
}

impl Prediction {
    pub(crate) fn gain(&self) -> Option<u64> {
        u64::try_from(self.gain_ns).ok().filter(|&ns| ns != 0)
    }
}
