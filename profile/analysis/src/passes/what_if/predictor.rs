//! Turns a [`Change`] into a trial, refuses one that could not run, and predicts its makespan.

use simpler_abi::TaskForm;

use super::chip::{Chip, Cores, Schedulers};
use super::costs::whole;
use super::plan::{Needs, Plan};
use super::replay::{Makespans, REPLAYS, least_makespan, makespans};
use super::trial::{Trial, Work};
use super::{Caveat, Change, MAX_CORES, Prediction, Resized, Scenario, ScenarioKind};
use crate::Error;
use crate::model::schedule::Schedule;

const MAX_FACTOR: f64 = 1e6;
/// The most executions that other block counts may add to a replay.
const MOST_NEW_EXECUTIONS: usize = 50_000_000;
/// The model is not trusted to tell a gain of less than one part in so many from none.
const RESOLUTION: u64 = 100;

/// One run, ready to be replayed.
pub(super) struct Predictor<'a> {
    pub(super) schedule: Schedule<'a>,
    pub(super) plan: Plan,
    pub(super) chip: Chip,
    pub(super) measured_ns: u64,
    /// With no change.
    pub(super) replayed: Makespans,
}

impl<'a> Predictor<'a> {
    /// Also says whose work the capture does not show, if anyone's.
    pub(super) fn new(schedule: &Schedule<'a>) -> Result<(Self, Option<Caveat>), Error> {
        let plan = Plan::new(schedule);
        let (chip, has_phases) = Chip::of(schedule);
        check_cores(&plan, chip.cores)?;
        let is_host_built = schedule.graph.profile().is_host_built();
        let unrecorded = match has_phases {
            true => (plan.submits.is_empty() && !is_host_built)
                .then_some(Caveat::OrchestratorUnrecorded),
            false => Some(Caveat::SchedulersUnrecorded),
        };
        let unchanged = Trial::unchanged(&plan, chip);
        let predictor = Self {
            schedule: *schedule,
            replayed: makespans(schedule.graph, &plan, &unchanged, REPLAYS),
            plan,
            chip,
            measured_ns: schedule.makespan_ns(),
        };
        Ok((predictor, unrecorded))
    }

    pub(super) fn name(&self, function: usize) -> String {
        let id = self.plan.functions[function];
        self.schedule.graph.function_name(id).to_string()
    }

    /// The largest gain that is put down to chance: half the range of the replays, or the resolution.
    pub(super) fn noise_ns(&self) -> u64 {
        let range = self.replayed.most_ns - self.replayed.least_ns;
        (range / 2).max(self.measured_ns / RESOLUTION)
    }

    pub(super) fn unchanged(&self) -> Trial {
        Trial::unchanged(&self.plan, self.chip)
    }

    pub(super) fn scenario(
        &self,
        kind: ScenarioKind,
        change: Change,
    ) -> Result<(Scenario, Vec<Caveat>), Error> {
        let mut trial = self.unchanged();
        let fills_chip = self.set_cores(&mut trial, &change)?;
        self.set_factors(&mut trial, &change)?;
        let resized = self.set_blocks(&mut trial, &change)?;
        self.check_gangs(&trial)?;

        let prediction = match change.no_overhead {
            true => self.prediction(self.without_overhead(&trial)),
            false => self.predict(&trial, REPLAYS),
        };
        let fills_chip = fills_chip.into_iter().filter_map(|node| {
            let task = &self.plan.tasks[node];
            let own = self.plan.executions_of(task);
            let mut names = own.iter().map(|it| self.name(it.function));
            let is_given = names.any(|name| resized.iter().any(|it| it.name == name));
            (!is_given).then(|| Caveat::FillsChip {
                kernel: self.name(own[0].function),
                before: task.blocks.len(),
                after: trial.blocks(&self.plan, node),
            })
        });
        let caveats = Vec::from_iter(fills_chip.take(1).chain(self.uneven_lanes(&trial)));
        let scenario = Scenario {
            kind,
            change,
            prediction,
            resized,
        };
        Ok((scenario, caveats))
    }

    /// The functions with this name, or else the one that it spells by number.
    fn functions_named(&self, kernel: &str) -> Result<Vec<usize>, Error> {
        const SHOWN: usize = 20;
        let functions = &self.plan.functions;
        let names = Vec::from_iter((0..functions.len()).map(|it| self.name(it)));
        let mut named = Vec::from_iter((0..names.len()).filter(|&it| names[it] == kernel));
        if named.is_empty() {
            let id = self.schedule.graph.find_function(kernel);
            named.extend(id.and_then(|id| functions.get_index_of(&Some(id))));
        }
        if named.is_empty() {
            let shown = names[..names.len().min(SHOWN)].join(", ");
            let rest = if names.len() > SHOWN { ", ..." } else { "" };
            let problem = format!("no kernel {kernel:?} ran; these did: {shown}{rest}");
            return Err(Error::BadChange(problem));
        }
        Ok(named)
    }

    /// The nodes that run a function.
    pub(super) fn tasks_of(&self, function: usize) -> Vec<usize> {
        let runs = |&node: &usize| {
            let own = self.plan.executions_of(&self.plan.tasks[node]);
            own.iter().any(|it| it.function == function)
        };
        self.schedule.graph.nodes().filter(runs).collect()
    }

    /// Gives the synchronised starts that filled the chip, and so get another number of blocks.
    fn set_cores(&self, trial: &mut Trial, change: &Change) -> Result<Vec<usize>, Error> {
        if change.aic.max(change.aiv) > Some(MAX_CORES) {
            let problem = format!("there can be at most {MAX_CORES} cores of a kind");
            return Err(Error::BadChange(problem));
        }
        let before = self.chip.cores;
        let after = Cores {
            aic: change.aic.unwrap_or(before.aic),
            aiv: change.aiv.unwrap_or(before.aiv),
        };
        check_cores(&self.plan, after)?;
        trial.chip.cores = after;
        let mut resized = Vec::new();
        for (node, task) in self.plan.tasks.iter().enumerate() {
            let width = after.width(task.needs);
            let fills_chip = task.is_sync_start && task.blocks.len() == before.width(task.needs);
            if fills_chip && width != task.blocks.len() {
                trial.resize(&self.plan, node, width, Work::PerBlock);
                resized.push(node);
            }
        }
        Ok(resized)
    }

    fn set_factors(&self, trial: &mut Trial, change: &Change) -> Result<(), Error> {
        for (kernel, factor) in &change.scale {
            if !(0.0..=MAX_FACTOR).contains(factor) {
                return Err(Error::BadChange(format!(
                    "the factor of {kernel} is {factor}, and must be from 0 to {MAX_FACTOR}"
                )));
            }
            for function in self.functions_named(kernel)? {
                trial.factors[function] = MAX_FACTOR.min(trial.factors[function] * factor);
            }
        }
        Ok(())
    }

    fn set_blocks(&self, trial: &mut Trial, change: &Change) -> Result<Vec<Resized>, Error> {
        let refuse = |problem| Err(Error::BadChange(problem));
        let mut counts = vec![None; self.plan.tasks.len() * change.blocks.len().min(1)];
        let mut resized = Vec::new();
        for &(ref kernel, count) in &change.blocks {
            let most = usize::from(TaskForm::MAX_BLOCKS);
            if !(1..=most).contains(&count) {
                return refuse(format!(
                    "{kernel} cannot have {count} blocks; a task has from 1 to {most}"
                ));
            } else if count > 1 && self.chip.schedulers == Schedulers::OnCores {
                return refuse(format!(
                    "this run was scheduled on the cores, but the AICPU schedules any graph with a \
                     task of {count} blocks; record a run with the on-core scheduler off"
                ));
            }
            for function in self.functions_named(kernel)? {
                let tasks = self.tasks_of(function);
                for &node in &tasks {
                    if let Some(other) = counts[node].replace(count).filter(|&it| it != count) {
                        return refuse(format!(
                            "a task of {kernel} cannot have both {other} and {count} blocks"
                        ));
                    }
                    trial.resize(&self.plan, node, count, Work::Divided { fixed_share: 0.0 });
                }
                resized.push(self.resized(trial, function, &tasks, count));
            }
        }
        let executions = trial.executions(&self.plan);
        if executions > self.plan.executions.len() + MOST_NEW_EXECUTIONS {
            return refuse(format!(
                "so many blocks make {executions} executions, which is too many to replay"
            ));
        }
        Ok(resized)
    }

    fn resized(&self, trial: &Trial, function: usize, tasks: &[usize], blocks: usize) -> Resized {
        let own = self.plan.executions.iter();
        let own = own.filter(|it| it.function == function);
        let mean_ns = own.clone().map(|it| it.ns as f64).sum::<f64>() / own.count() as f64;
        let counts = tasks.iter().map(|&node| self.plan.tasks[node].blocks.len());
        let blocks_before = counts.sum();
        let ratio = blocks_before as f64 / (tasks.len() * blocks) as f64;
        Resized {
            name: self.name(function),
            tasks: tasks.len(),
            blocks_before,
            block_ns_before: whole(mean_ns),
            blocks,
            block_ns: whole(mean_ns * ratio * trial.factors[function]),
        }
    }

    /// Refuses a synchronised start that has more blocks than there are cores, as the runtime does.
    fn check_gangs(&self, trial: &Trial) -> Result<(), Error> {
        for (node, task) in self.plan.tasks.iter().enumerate() {
            let width = trial.chip.cores.width(task.needs);
            if task.is_sync_start && trial.blocks(&self.plan, node) > width {
                return Err(Error::BadChange(format!(
                    "the {} blocks of {} must start together, and only {width} can run at once",
                    trial.blocks(&self.plan, node),
                    self.name(self.plan.executions_of(task)[0].function),
                )));
            }
        }
        Ok(())
    }

    fn uneven_lanes(&self, trial: &Trial) -> Option<Caveat> {
        let blocks = self.plan.tasks.iter().flat_map(|task| task.blocks.clone());
        let pairs = blocks.flat_map(|block| self.plan.block(block).windows(2));
        let mut functions = pairs.map(|pair| [pair[0].function, pair[1].function]);
        let uneven = functions.find(|&[a, b]| trial.factors[a] != trial.factors[b])?;
        Some(Caveat::UnevenLanes(uneven.map(|it| self.name(it))))
    }

    /// Whether the submits alone take so long that no change but to them can gain.
    pub(super) fn is_paced_by_submits(&self) -> bool {
        let least_ns = least_makespan(&self.plan, self.replayed.first_start_ns);
        !self.corrected(least_ns).is_gain
    }

    /// The mean of some replays, [corrected](Self::corrected).
    pub(super) fn predict(&self, trial: &Trial, most_replays: usize) -> Prediction {
        self.corrected(makespans(self.schedule.graph, &self.plan, trial, most_replays).mean_ns)
    }

    /// A replayed makespan, corrected by what the replay with no change missed of the run.
    ///
    /// As far as the run lies within the range of those replays, it differs from their mean by
    /// chance. That carries over to a small change, but not to one that alters the whole schedule.
    /// The rest is overhead that the model lacks, which shrinks with the run but does not grow.
    fn corrected(&self, replayed: u64) -> Prediction {
        let Makespans {
            mean_ns,
            least_ns,
            most_ns,
            ..
        } = self.replayed;
        if replayed == mean_ns {
            return self.prediction(self.measured_ns);
        }
        let chance = self.measured_ns.clamp(least_ns, most_ns) as f64 - mean_ns as f64;
        let change = replayed as f64 - mean_ns as f64;
        let lost = (change.abs() / (most_ns - least_ns).max(1) as f64).min(1.0);
        let base = self.measured_ns as f64 - lost * chance;
        self.prediction(whole(match change > 0.0 {
            true => base + change,
            false => base * (replayed as f64 / mean_ns as f64),
        }))
    }

    /// Stretches the kernels until the runtime's costs vanish beside them. Unlike costs of 0, such
    /// costs still settle the order of tasks that end together.
    fn without_overhead(&self, trial: &Trial) -> u64 {
        const STRETCH: f64 = 1e6;
        let work =
            (self.plan.executions.iter()).map(|it| it.ns as f64 * trial.factors[it.function]);
        // The stretched run must stay within the replay's clock.
        let stretch = (1e18 / work.sum::<f64>()).clamp(1.0, STRETCH);
        let mut stretched = trial.clone();
        stretched.factors.iter_mut().for_each(|it| *it *= stretch);
        whole(
            makespans(self.schedule.graph, &self.plan, &stretched, REPLAYS).mean_ns as f64
                / stretch,
        )
    }

    fn prediction(&self, makespan_ns: u64) -> Prediction {
        let measured = self.measured_ns;
        let gain_ns = i128::from(measured) - i128::from(makespan_ns);
        Prediction {
            makespan_ns,
            gain_ns,
            gain_percent: (measured != 0).then(|| 100.0 * gain_ns as f64 / measured as f64),
            is_gain: gain_ns > self.noise_ns().into(),
        }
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
