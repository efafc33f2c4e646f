//! `what-if`: the makespan that a run would have with other kernel times, blocks, cores or overhead.
//!
//! The capture gives the work (`plan`) and the machine (`chip`, `costs`). A change to either is a
//! `trial`, which `replay` runs. `predictor` ties those together, and `advice` searches with it.

mod advice;
mod chip;
mod costs;
mod plan;
mod predictor;
mod replay;
#[cfg(test)]
mod tests;
mod trial;

use std::iter;
use std::sync::Mutex;

use serde::Serialize;

use crate::model::basis::Basis;
use crate::model::profile::in_parallel;
use crate::model::schedule::Schedule;
use crate::model::share::Share;
use crate::model::sort::ColdSort;
use crate::{Error, TaskCounts};
use advice::Lifted;
use chip::Cores;
use costs::Costs;
pub(crate) use plan::stalled_submits;
use predictor::Predictor;
use replay::Makespans;

/// The most cores of one kind that a change may ask for.
pub const MAX_CORES: usize = 1024;
/// A replay that misses the measured makespan by this many percent gets a warning.
const POOR_FIT: u8 = 10;

/// What is to be different. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Kernels, by name or function id, each with what its times are multiplied by.
    pub scale: Vec<(String, f64)>,
    /// Kernels, each with how many blocks its tasks get. A task's time is divided evenly among them.
    pub blocks: Vec<(String, usize)>,
    /// How many AICs there are.
    pub aic: Option<usize>,
    /// How many AIVs there are.
    pub aiv: Option<usize>,
    /// Whether submitting and scheduling take no time.
    pub no_overhead: bool,
}

/// Predictions for one run. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    #[serde(flatten)]
    pub(crate) basis: Basis,
    /// What the run is made of.
    pub task_counts: TaskCounts,
    /// The makespan that was measured.
    pub makespan_ns: u64,
    /// With no change. How near it is to `makespan_ns` shows how well the model fits.
    pub(crate) replayed: Makespans,
    /// The largest gain that is put down to chance.
    pub noise_ns: u64,
    pub(crate) cores: Cores,
    pub(crate) costs: Costs,
    /// One for each change that was given; with none given, those that the ranking tries.
    pub scenarios: Vec<Scenario>,
    /// With no change given, the kernels by what halving their times would gain, the best first.
    pub halvings: Vec<Halving>,
    /// What lifting each limit would do, if that was tried.
    #[serde(skip)]
    lifted: Vec<(Limit, Prediction)>,
    #[serde(skip)]
    pub(crate) caveats: Vec<Caveat>,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// A change, and what it would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scenario {
    /// Why it was tried.
    pub kind: ScenarioKind,
    /// What is different.
    pub change: Change,
    /// What that does to the makespan.
    #[serde(flatten)]
    pub prediction: Prediction,
    /// What is assumed of the blocks of each kernel in [`Change::blocks`].
    pub resized: Vec<Resized>,
}

/// Why a scenario was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScenarioKind {
    /// The caller asked for it.
    Given,
    /// A ranking tries a runtime that takes no time.
    NoOverhead,
    /// A ranking tries twice the cores.
    TwiceTheCores,
    /// A ranking found a number of blocks that gains.
    BetterBlocks,
}

/// What may hold a run back besides its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    /// Lifted by [`ScenarioKind::NoOverhead`].
    Scheduler,
    /// Lifted by [`ScenarioKind::TwiceTheCores`].
    Cores,
    /// Lifted by rings that never fill.
    Rings,
    /// Lifted by submits that take no time.
    Orchestrator,
}

/// The blocks of one kernel's tasks, as they ran and as they are replayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Resized {
    /// The kernel.
    pub name: String,
    /// How many tasks run it.
    pub tasks: usize,
    /// How many blocks those had in all.
    pub blocks_before: usize,
    /// The mean time of one execution of the kernel, as it ran.
    pub block_ns_before: u64,
    /// How many blocks each task gets.
    pub blocks: usize,
    /// The mean time that one execution is then taken to have.
    pub block_ns: u64,
}

/// What halving one kernel's times would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Halving {
    /// The kernel.
    pub name: String,
    /// Its function id, if the capture says.
    pub func_id: Option<u32>,
    /// How often it ran.
    pub executions: usize,
    /// Its share of all kernel time.
    pub(crate) total: Share,
    /// Its place by that share, from 1.
    pub rank_by_total: usize,
    /// What that does to the makespan.
    #[serde(flatten)]
    pub prediction: Prediction,
}

/// A predicted makespan, beside the measured one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The makespan after the change.
    pub makespan_ns: u64,
    /// The measured makespan less this one. A loss is negative.
    pub gain_ns: i128,
    /// The same in percent; `None` if the run took no time.
    pub gain_percent: Option<f64>,
    /// Whether the gain exceeds [`Report::noise_ns`].
    pub is_gain: bool,
}

impl Prediction {
    /// The gain, unless it is a loss or noise. Without one, the change is not to be advised.
    pub fn gain(&self) -> Option<u64> {
        u64::try_from(self.gain_ns).ok().filter(|_| self.is_gain)
    }
}

/// Why a prediction may be off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Caveat {
    SchedulersUnrecorded,
    OrchestratorUnrecorded,
    /// The replay with no change misses the run by this much.
    PoorFit(Share),
    /// A synchronised start filled the chip, and gets a block for each core of the other chip.
    FillsChip {
        kernel: String,
        before: usize,
        after: usize,
    },
    /// Two kernels of one MIX task are scaled by different factors.
    UnevenLanes([String; 2]),
}

impl Report {
    /// Predicts the makespan after each change, made alone.
    pub(crate) fn predicting(schedule: &Schedule<'_>, changes: &[Change]) -> Result<Self, Error> {
        let (predictor, mut report) = Self::new(schedule)?;
        for change in changes {
            let (scenario, caveats) = predictor.scenario(ScenarioKind::Given, change.clone())?;
            report.add(scenario, caveats);
        }
        Ok(report)
    }

    /// Finds the `top` kernels whose halving gains most, and tries the other [`ScenarioKind`]s.
    pub(crate) fn ranking(schedule: &Schedule<'_>, top: usize) -> Result<Self, Error> {
        let (predictor, report) = Self::new(schedule)?;
        let limits = [Limit::Scheduler, Limit::Cores];
        report.rank(&predictor, || predictor.halvings(top, 0), &limits)
    }

    /// The same with other `limits` lifted, unless the replay does not fit the run.
    ///
    /// With a `top` of 1 only gains matter, so what cannot gain is not replayed.
    pub(crate) fn advising(
        schedule: &Schedule<'_>,
        top: usize,
        limits: impl FnOnce() -> Vec<Limit>,
    ) -> Option<Self> {
        let (predictor, report) = Self::new(schedule).ok().filter(|it| it.1.fits())?;
        let mut limits = limits();
        if top == 1 && predictor.is_paced_by_submits() {
            limits.retain(|it| matches!(it, Limit::Scheduler | Limit::Orchestrator));
            return report.rank(&predictor, Vec::new, &limits).ok();
        }
        let least_ns = if top == 1 { report.noise_ns } else { 0 };
        let halvings = || predictor.halvings(top, least_ns);
        report.rank(&predictor, halvings, &limits).ok()
    }

    /// Two threads share the replays. More would each hold memory of their own.
    fn rank(
        mut self,
        predictor: &Predictor<'_>,
        halvings: impl FnOnce() -> Vec<Halving> + Send,
        limits: &[Limit],
    ) -> Result<Self, Error> {
        let left = Mutex::new(limits.iter().copied().enumerate());
        let lift_the_rest = || {
            let taken = iter::from_fn(|| left.lock().ok()?.next());
            Vec::from_iter(taken.map(|(place, limit)| (place, limit, predictor.lift(limit))))
        };
        let better_blocks = || self.fits().then(|| predictor.better_blocks()).flatten();
        let ((better_blocks, mut lifted), (halvings, others)) = in_parallel(
            || (better_blocks(), lift_the_rest()),
            || (halvings(), lift_the_rest()),
        );
        lifted.extend(others);
        lifted.cold_sort_by_key(|it| it.0);
        for (_, limit, lifted) in lifted {
            let prediction = match lifted? {
                Lifted::Shown(scenario, caveats) => self.add(scenario, caveats),
                Lifted::Unshown(prediction) => prediction,
            };
            self.lifted.push((limit, prediction));
        }
        self.scenarios.extend(better_blocks);
        self.halvings = halvings;
        Ok(self)
    }

    /// A report with no predictions yet, and what makes them.
    fn new<'a>(schedule: &Schedule<'a>) -> Result<(Predictor<'a>, Self), Error> {
        let (basis, warnings) = Basis::check(schedule)?;
        let (predictor, unrecorded) = Predictor::new(schedule)?;
        let mut report = Self {
            basis,
            task_counts: schedule.graph.task_counts(),
            makespan_ns: predictor.measured_ns,
            replayed: predictor.replayed,
            noise_ns: predictor.noise_ns(),
            cores: predictor.chip.cores,
            costs: predictor.chip.costs,
            scenarios: Vec::new(),
            halvings: Vec::new(),
            lifted: Vec::new(),
            caveats: Vec::from_iter(unrecorded),
            warnings,
        };
        if !report.fits() {
            report.caveats.push(Caveat::PoorFit(report.miss()));
        }
        Ok((predictor, report))
    }

    fn add(&mut self, scenario: Scenario, caveats: Vec<Caveat>) -> Prediction {
        let prediction = scenario.prediction;
        self.scenarios.push(scenario);
        self.caveats.extend(caveats);
        prediction
    }

    fn miss(&self) -> Share {
        let miss = self.replayed.mean_ns.abs_diff(self.makespan_ns);
        Share::new(miss, self.makespan_ns)
    }

    /// Whether the replay with no change is near enough to the run to be trusted.
    pub fn fits(&self) -> bool {
        !self.miss().reaches(POOR_FIT)
    }

    /// The first scenario of this kind.
    pub fn scenario(&self, kind: ScenarioKind) -> Option<&Scenario> {
        self.scenarios.iter().find(|it| it.kind == kind)
    }

    /// What lifting `limit` would do; `None` if that was not replayed.
    pub(crate) fn lifted(&self, limit: Limit) -> Option<&Prediction> {
        Some(&self.lifted.iter().find(|it| it.0 == limit)?.1)
    }

    /// In a ranking, what a runtime that takes no time would gain.
    pub fn no_overhead(&self) -> Option<&Prediction> {
        self.lifted(Limit::Scheduler)
    }

    /// In a ranking, what twice the cores would gain.
    pub fn twice_the_cores(&self) -> Option<&Prediction> {
        self.lifted(Limit::Cores)
    }

    /// The kernel most worth tuning: the one whose halving gains most, if that is more than noise.
    pub fn best_halving(&self) -> Option<&Halving> {
        self.halvings.first().filter(|it| it.prediction.is_gain)
    }
}
