//! `what-if` against really making each change, on virtual time.
//!
//! The built-in orchestrations, and one of wide tasks, run with kernels that only declare a cost,
//! so that a cost can be changed and every run repeats.
#![cfg(feature = "dfx")]

use std::sync::Mutex;
use std::time::Duration;

use simpler::CoreKind::{Aic, Aiv};
use simpler::device::{Kernel, KernelFn, Orchestration, Result, Task};
use simpler::{Args, Callable, CoreKind, DataType, SimClock, Worker};
use simpler_analysis::what_if::{Change, Options, Report, ScenarioKind, analyse};
use simpler_capture::swimlane::Swimlane;
use simpler_workloads::synthetic::{CELL, Shape};
use simpler_workloads::{Program, matmul, mixed, paged_attention, synthetic, vector};

use crate::setups::{Setup, swimlane_into};

/// Microseconds by function id, for the run that holds [`TURN`].
static COSTS: Mutex<[f64; 5]> = Mutex::new([0.0; 5]);
static TURN: Mutex<()> = Mutex::new(());
/// Kernels this many times as long leave the runtime's own time under a thousandth.
const STRETCH: f64 = 1e4;
/// A survey compares each prediction with the mean of so many real runs.
const SURVEY_SEEDS: u64 = 3;

fn declare<const ID: usize>(k: &Kernel) -> Result {
    k.declare_cost(Duration::from_secs_f64(COSTS.lock().unwrap()[ID] / 1e6));
    Ok(())
}

const KERNELS: [KernelFn; 5] = [
    declare::<0>,
    declare::<1>,
    declare::<2>,
    declare::<3>,
    declare::<4>,
];

#[derive(Clone, Copy, Debug)]
enum Workload {
    Vector,
    Matmul,
    Attention,
    Synthetic(Shape),
    Mixed,
    Wide(Wide),
}

/// A graph of tasks with several blocks. Function 0 leads each of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wide {
    /// One chain, with fewer blocks than cores.
    Chain,
    /// Two chains with more blocks than cores, beside chains of plain tasks.
    Waves,
    /// The same with MIX tasks.
    Mix,
    /// The same with synchronised starts.
    SyncStart,
}

impl Wide {
    const ALL: [Self; 4] = [Self::Chain, Self::Waves, Self::Mix, Self::SyncStart];

    fn blocks(self) -> u64 {
        match self {
            Self::Chain | Self::SyncStart => 4,
            Self::Waves => 30,
            Self::Mix => 14,
        }
    }

    fn program(self) -> Program {
        const WIDE: (u16, &str, CoreKind, KernelFn) = (0, "wide", Aiv, KERNELS[0]);
        const PLAIN: (u16, &str, CoreKind, KernelFn) = (1, "plain", Aiv, KERNELS[1]);
        Program {
            name: "wide",
            orchestration: orchestrate_wide,
            kernels: match self {
                Self::Chain => &[WIDE],
                Self::Waves | Self::SyncStart => &[WIDE, PLAIN],
                Self::Mix => &[WIDE, PLAIN, (2, "matrix", Aic, KERNELS[2])],
            },
        }
    }
}

/// Scalars: the index of a [`Wide`], and the blocks of each wide task.
fn orchestrate_wide(o: &mut Orchestration<'_>) -> Result {
    let form = Wide::ALL[o.scalar::<u64>(0)? as usize];
    let blocks = o.scalar::<u64>(1)? as usize;
    let mut ends = vec![None; if form == Wide::Chain { 1 } else { 5 }];
    let length = match form {
        Wide::Chain => 24,
        Wide::Waves | Wide::SyncStart => 6,
        // The simulator starts threads for each MIX block, which is slow.
        Wide::Mix => 3,
    };
    for _ in 0..length {
        for (chain, end) in ends.iter_mut().enumerate() {
            let is_wide = chain < 2;
            let mut task = match form {
                _ if !is_wide => Task::aiv(1),
                Wide::Mix => Task::mix(Some(2), Some(0), Some(0)),
                _ => Task::aiv(0),
            };
            task.after(*end).blocks(if is_wide { blocks } else { 1 });
            if is_wide && form == Wide::SyncStart {
                task.sync_start();
            }
            *end = Some(o.submit(&task)?.id());
        }
    }
    Ok(())
}

const WORKLOADS: [Workload; 12] = [
    Workload::Vector,
    Workload::Matmul,
    Workload::Attention,
    Workload::Synthetic(Shape::Chain),
    Workload::Synthetic(Shape::Independent),
    Workload::Synthetic(Shape::Stencil),
    Workload::Synthetic(Shape::Random),
    Workload::Mixed,
    Workload::Wide(Wide::Chain),
    Workload::Wide(Wide::Waves),
    Workload::Wide(Wide::Mix),
    Workload::Wide(Wide::SyncStart),
];

#[derive(Clone, Copy, Debug)]
struct Run {
    workload: Workload,
    setup: Setup,
    seed: u64,
    clusters: u32,
    /// 0 is the default.
    task_window: u64,
    costs: [f64; 5],
    /// Of each task of a [`Wide`] workload.
    blocks: u64,
}

impl Workload {
    fn program(self) -> Program {
        match self {
            Self::Vector => vector::PROGRAM,
            Self::Matmul => matmul::PROGRAM,
            Self::Attention => paged_attention::PROGRAM,
            Self::Synthetic(_) => synthetic::PROGRAM,
            Self::Mixed => mixed::PROGRAM,
            Self::Wide(form) => form.program(),
        }
    }

    /// No kernel reads a tensor, so only the shapes count, and the lengths of the sequences.
    fn args(self, worker: &Worker, blocks: u64) -> Args<'static> {
        let tensors = |shapes: &[&[usize]]| {
            shapes.iter().fold(Args::new(), |args, shape| {
                args.device(&worker.zeros(DataType::Uint64, shape).unwrap())
            })
        };
        match self {
            Self::Vector => tensors(&[&[8], &[8], &[8]]),
            Self::Matmul => tensors(&[&[64, 64], &[64, 64], &[64, 64]]).scalar(16u64),
            Self::Attention => (tensors(&[&[4, 1, 16], &[1, 4, 16], &[1, 4, 16]]))
                .input(&[0i32; 32], &[4, 8])
                .input(&[32i32; 4], &[4])
                .device(&worker.zeros(DataType::Float32, &[4, 16]).unwrap()),
            Self::Synthetic(shape) => [shape as u64, 384, 64, 0]
                .into_iter()
                .fold(tensors(&[&[shape.cells(384, 64) * CELL]]), Args::scalar),
            Self::Mixed => tensors(&[&[30 * CELL]]).scalar(2u64),
            Self::Wide(form) => Args::new().scalar(form as u64).scalar(blocks),
        }
    }
}

impl Run {
    /// The capture's folder, and the makespan in nanoseconds.
    fn make(self) -> (tempfile::TempDir, f64) {
        let _turn = TURN.lock().unwrap();
        *COSTS.lock().unwrap() = self.costs;
        let worker = self.setup.worker(SimClock::Virtual, |config| {
            (config.clusters, config.sim_seed) = (Some(self.clusters), self.seed);
            config.scheduler_timeout = Duration::from_secs(3600);
        });
        let program = self.workload.program();
        let callable = Callable::new(program.name, program.orchestration);
        let callable = (program.kernels.iter()).fold(callable, |callable, &(id, name, kind, _)| {
            callable.kernel(id, name, kind, KERNELS[usize::from(id)])
        });
        let folder = tempfile::tempdir().unwrap();
        let mut config = swimlane_into(folder.path());
        config.enable_dep_gen = true;
        config.runtime_env.ring_task_window = [self.task_window; 4];
        let callable = worker.register(callable).unwrap();
        worker
            .run(&callable, self.workload.args(&worker, self.blocks), &config)
            .unwrap();

        let file = folder.path().join("chip_swimlane_records.json");
        let (swimlane, _) = Swimlane::read(&file).unwrap();
        let start = swimlane.tasks.iter().map(|row| row.start).min().unwrap();
        let end = swimlane.tasks.iter().map(|row| row.end).max().unwrap();
        let makespan = end.since(start).to_nanos(swimlane.clock_hz.get());
        (folder, makespan.0 as f64)
    }

    /// The same run with the work of each wide task divided among so many blocks.
    fn with_blocks(mut self, blocks: u64) -> Self {
        for function in [0, 2] {
            self.costs[function] *= self.blocks as f64 / blocks as f64;
        }
        Self { blocks, ..self }
    }

    /// Each kernel halved, half and twice the cores, other block counts, and no overhead. With each,
    /// the run that really has that change, and what its makespan is to be divided by.
    fn changes(self) -> Vec<(Change, Self, f64)> {
        let change = |edit: &dyn Fn(&mut Change)| {
            let mut change = Change::default();
            edit(&mut change);
            change
        };
        let mut changes = Vec::new();
        for &(id, name, ..) in self.workload.program().kernels {
            let mut real = self;
            real.costs[usize::from(id)] /= 2.0;
            let halved = change(&|it| it.scale.push((name.to_owned(), 0.5)));
            changes.push((halved, real, 1.0));
        }
        for clusters in [self.clusters / 2, self.clusters * 2] {
            let count = clusters as usize;
            let resized = change(&|it| (it.aic, it.aiv) = (Some(count), Some(2 * count)));
            changes.push((resized, Self { clusters, ..self }, 1.0));
        }
        if let Workload::Wide(_) = self.workload {
            for blocks in [1, self.blocks / 2, self.blocks * 2] {
                let resized = change(&|it| it.blocks.push(("wide".to_owned(), blocks as usize)));
                changes.push((resized, self.with_blocks(blocks), 1.0));
            }
        }
        let costs = self.costs.map(|cost| cost * STRETCH);
        let ideal = change(&|it| it.no_overhead = true);
        changes.push((ideal, Self { costs, ..self }, STRETCH));
        changes
    }

    /// What `what-if` says of this run. With no changes, its ranking.
    fn predict(self, changes: Vec<Change>) -> Report {
        let (folder, _) = self.make();
        let mut options = Options::default();
        options.sources.input = Some(folder.path());
        options.changes = changes;
        analyse(&options).unwrap().first().clone()
    }

    /// Compares the prediction of each change with real runs that have so many seeds.
    fn errors(self, seeds: u64) -> Vec<Miss> {
        let changes = self.changes();
        let report = self.predict(changes.iter().map(|it| it.0.clone()).collect());
        let mut misses = Vec::new();
        for ((change, real, stretch), scenario) in changes.into_iter().zip(&report.scenarios) {
            let reals = (1..=seeds).map(|seed| Self { seed, ..real }.make().1 / stretch);
            let reals = Vec::from_iter(reals);
            let mean = reals.iter().sum::<f64>() / seeds as f64;
            let off = |ns: f64| 100.0 * (ns - mean) / mean;
            misses.push(Miss {
                case: format!(
                    "{:?} on {} clusters, {change}",
                    self.workload, self.clusters
                ),
                is_wide: matches!(self.workload, Workload::Mixed | Workload::Wide(_)),
                error: off(scenario.prediction.makespan_ns as f64).abs(),
                spread: reals.iter().map(|&ns| off(ns).abs()).fold(0.0, f64::max),
            });
        }
        misses
    }
}

/// How far a prediction is from the mean of the real runs, and how far the farthest of those is.
/// Both are in percent.
#[derive(Debug)]
struct Miss {
    case: String,
    is_wide: bool,
    error: f64,
    spread: f64,
}

fn run(workload: Workload, setup: Setup, clusters: u32, typical_us: f64) -> Run {
    Run {
        workload,
        setup,
        seed: 1,
        task_window: 0,
        clusters,
        costs: [1.0, 0.43, 1.31, 0.29, 0.77].map(|part| part * typical_us),
        blocks: match workload {
            Workload::Wide(form) => form.blocks(),
            _ => 1,
        },
    }
}

#[test]
fn predictions_are_within_five_percent_for_every_workload() {
    // The other wide graphs are slow to simulate, or vary too much for one seed. The surveys have them.
    let is_quick = |it: &Workload| !matches!(it, Workload::Wide(form) if *form != Wide::Chain);
    for workload in WORKLOADS.into_iter().filter(is_quick) {
        for miss in run(workload, Setup::Streamed, 4, 100.0).errors(1) {
            assert!(miss.error < 5.0, "{miss:?}");
        }
    }
}

#[test]
fn a_run_that_a_small_ring_holds_back_is_predicted_too() {
    let stencil = Workload::Synthetic(Shape::Stencil);
    let mut run = run(stencil, Setup::Streamed, 12, 100.0);
    run.task_window = 16;
    for miss in run.errors(1) {
        assert!(miss.error < 5.0, "{miss:?}");
    }
}

#[test]
fn short_blocks_that_every_scheduler_dispatches_are_predicted() {
    let mut wide = run(Workload::Wide(Wide::Chain), Setup::Streamed, 12, 1.5);
    wide.blocks = 24;
    let narrow = wide.with_blocks(1);
    for (from, to) in [(wide, narrow), (narrow, wide)] {
        let mut change = Change::default();
        change.blocks.push(("wide".to_owned(), to.blocks as usize));
        let report = from.predict(vec![change]);
        let ratio = report.scenarios[0].prediction.makespan_ns as f64 / to.make().1;
        assert!(
            report.fits() && (ratio - 1.0).abs() < 0.1,
            "{ratio}: {report}"
        );
    }
}

#[test]
fn advised_blocks_really_gain_and_none_are_advised_at_the_best_count() {
    for (blocks, block_us, is_advised) in [(24, 0.1, true), (2, 400.0, true), (2, 1.5, false)] {
        let mut run = run(Workload::Wide(Wide::Chain), Setup::Streamed, 12, block_us);
        run.blocks = blocks;
        let report = run.predict(Vec::new());
        let advice = report.scenario(ScenarioKind::BetterBlocks);
        assert_eq!(advice.is_some(), is_advised, "{report}");
        if let Some(advice) = advice {
            let (_, real_ns) = run.with_blocks(advice.resized[0].blocks as u64).make();
            let gain_ns = report.makespan_ns as f64 - real_ns;
            assert!(gain_ns > 0.9 * advice.prediction.gain_ns as f64, "{report}");
        }
    }
}

/// Prints the rows of the table in `docs/reference/commands/what-if.md`.
fn survey(setup: Setup) {
    // The AICPU schedules every graph with a wide task.
    let has_wide_tasks = |it: &Workload| matches!(it, Workload::Mixed | Workload::Wide(_));
    let workloads = WORKLOADS.into_iter();
    let workloads = workloads.filter(|it| setup != Setup::OnCores || !has_wide_tasks(it));
    let mut failures = Vec::new();
    // A prediction is *far* if it is over 5% farther from the real runs' mean than they are.
    for (us, most_median, most_error, most_far) in [(100.0, 0.75, 12.0, 6), (10.0, 1.5, 18.0, 8)] {
        let runs = (workloads.clone()).flat_map(|it| [4, 12].map(|size| run(it, setup, size, us)));
        let mut misses = Vec::from_iter(runs.flat_map(|run| run.errors(SURVEY_SEEDS)));
        misses.sort_by(|a, b| a.is_wide.cmp(&b.is_wide).then(a.error.total_cmp(&b.error)));
        for row in misses.chunk_by(|a, b| a.is_wide == b.is_wide) {
            let median = row[row.len() / 2].error;
            let near = row.iter().filter(|it| it.error < 5.0).count();
            println!(
                "| {setup:?} | {} | {us} us | {median:.1}% | {near} of {} | {:.1}% | {:.1}% |",
                if row[0].is_wide { "wide" } else { "plain" },
                row.len(),
                row[row.len() - 1].error,
                row.iter().map(|it| it.spread).fold(0.0, f64::max),
            );
            failures.extend((median > most_median).then(|| format!("a median of {median:.1}%")));
            let far = Vec::from_iter(row.iter().filter(|it| it.error > it.spread + 5.0));
            if far.len() > most_far || row[row.len() - 1].error > most_error {
                failures.extend(
                    far.iter()
                        .map(|it| format!("{}: {:.1}% off", it.case, it.error)),
                );
                failures.push(format!("{:?}", row[row.len() - 1]));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
#[ignore = "some 1,000 runs; the what-if step of .ci/run has it"]
fn survey_of_streamed_runs() {
    survey(Setup::Streamed);
}

#[test]
#[ignore = "some 1,000 runs; the what-if step of .ci/run has it"]
fn survey_of_host_built_runs() {
    survey(Setup::HostBuilt);
}

#[test]
#[ignore = "some 500 runs; the what-if step of .ci/run has it"]
fn survey_of_on_core_runs() {
    survey(Setup::OnCores);
}
