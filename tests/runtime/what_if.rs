//! `what-if` against really making each change, on virtual time.
//!
//! The built-in orchestrations run with kernels that only declare a cost, so that a cost can be
//! changed and every run repeats.
#![cfg(feature = "dfx")]

use std::sync::Mutex;
use std::time::Duration;

use simpler::device::{Kernel, KernelFn, Result};
use simpler::{Args, Callable, DataType, SimClock, Worker};
use simpler_analysis::what_if::{Change, predict};
use simpler_analysis::{Profile, Sources};
use simpler_capture::swimlane::Swimlane;
use simpler_workloads::synthetic::{CELL, Shape};
use simpler_workloads::{Program, matmul, mixed, paged_attention, synthetic, vector};

use crate::setups::{Setup, swimlane_into};

/// Microseconds by function id, for the run that holds [`TURN`].
static COSTS: Mutex<[f64; 5]> = Mutex::new([0.0; 5]);
static TURN: Mutex<()> = Mutex::new(());
/// Kernels this many times as long leave the runtime's own time under a thousandth.
const STRETCH: f64 = 1e4;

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
}

const WORKLOADS: [Workload; 8] = [
    Workload::Vector,
    Workload::Matmul,
    Workload::Attention,
    Workload::Synthetic(Shape::Chain),
    Workload::Synthetic(Shape::Independent),
    Workload::Synthetic(Shape::Stencil),
    Workload::Synthetic(Shape::Random),
    Workload::Mixed,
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
}

impl Workload {
    fn program(self) -> Program {
        match self {
            Self::Vector => vector::PROGRAM,
            Self::Matmul => matmul::PROGRAM,
            Self::Attention => paged_attention::PROGRAM,
            Self::Synthetic(_) => synthetic::PROGRAM,
            Self::Mixed => mixed::PROGRAM,
        }
    }

    /// No kernel reads a tensor, so only the shapes count, and the lengths of the sequences.
    fn args(self, worker: &Worker) -> Args<'static> {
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
            Self::Synthetic(shape) => [shape as u64, 512, 64, 0]
                .into_iter()
                .fold(tensors(&[&[shape.cells(512, 64) * CELL]]), Args::scalar),
            Self::Mixed => tensors(&[&[100 * CELL]]).scalar(2u64),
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
            .run(&callable, self.workload.args(&worker), &config)
            .unwrap();

        let file = folder.path().join("chip_swimlane_records.json");
        let (swimlane, _) = Swimlane::read(&file).unwrap();
        let start = swimlane.tasks.iter().map(|row| row.start).min().unwrap();
        let end = swimlane.tasks.iter().map(|row| row.end).max().unwrap();
        let makespan = end.since(start).to_nanos(swimlane.clock_hz.get());
        (folder, makespan.0 as f64)
    }

    /// Each kernel halved, half and twice the cores, and no overhead. With each, the run that really
    /// has that change, and what its makespan is to be divided by.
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
        let costs = self.costs.map(|cost| cost * STRETCH);
        let ideal = change(&|it| it.no_overhead = true);
        changes.push((ideal, Self { costs, ..self }, STRETCH));
        changes
    }

    /// For each change, how far the prediction is from the mean of real runs with so many seeds, and
    /// how far the farthest of those is. Both are in percent.
    fn errors(self, seeds: u64) -> Vec<(Change, [f64; 2])> {
        let (folder, mut sources) = (self.make().0, Sources::default());
        sources.input = Some(folder.path());
        let capture = Profile::load_with_graph(sources).unwrap();
        let changes = Vec::from_iter(self.changes().into_iter().map(|it| it.0));
        let report = serde_json::to_value(predict(&capture, &changes).unwrap()).unwrap();
        let mut errors = Vec::new();
        for (index, (change, real, stretch)) in self.changes().into_iter().enumerate() {
            let reals = (1..=seeds).map(|seed| Self { seed, ..real }.make().1 / stretch);
            let reals = Vec::from_iter(reals);
            let mean = reals.iter().sum::<f64>() / seeds as f64;
            let off = |ns: f64| 100.0 * (ns - mean) / mean;
            let spread = reals.iter().map(|&ns| off(ns).abs()).fold(0.0, f64::max);
            let predicted = report["scenarios"][index]["makespan_ns"].as_f64().unwrap();
            errors.push((change, [off(predicted), spread]));
        }
        errors
    }
}

fn run(workload: Workload, setup: Setup, clusters: u32, typical_us: f64) -> Run {
    Run {
        workload,
        setup,
        seed: 1,
        task_window: 0,
        clusters,
        costs: [1.0, 0.43, 1.31, 0.29, 0.77].map(|part| part * typical_us),
    }
}

#[test]
fn predictions_are_within_five_percent_for_every_workload() {
    for workload in WORKLOADS {
        for (change, [error, _]) in run(workload, Setup::Streamed, 4, 100.0).errors(1) {
            assert!(error.abs() < 5.0, "{workload:?} {change}: {error:.1}%");
        }
    }
}

#[test]
fn a_run_that_a_small_ring_holds_back_is_predicted_too() {
    let mut run = run(
        Workload::Synthetic(Shape::Stencil),
        Setup::Streamed,
        12,
        100.0,
    );
    run.task_window = 16;
    for (change, [error, _]) in run.errors(1) {
        assert!(error.abs() < 5.0, "{change}: {error:.1}%");
    }
}

/// Prints a line for each prediction: the figures of `docs/what-if.md`.
fn survey(setup: Setup) {
    let mut misses = 0;
    for (clusters, us) in [(4, 100.0), (12, 100.0), (4, 10.0), (12, 10.0)] {
        for workload in WORKLOADS {
            for (change, [error, spread]) in run(workload, setup, clusters, us).errors(4) {
                let case = format!("{setup:?}\t{workload:?}\t{clusters}\t{us}\t{change}");
                println!("ERROR\t{case}\t{error:.1}\t{spread:.1}");
                misses += usize::from(error.abs() >= 5.0 + spread);
            }
        }
    }
    assert!(
        misses < 17,
        "{misses} of 168 are over 5% beyond the real runs' spread"
    );
}

#[test]
#[ignore = "some 700 runs"]
fn survey_of_streamed_runs() {
    survey(Setup::Streamed);
}

#[test]
#[ignore = "some 700 runs"]
fn survey_of_host_built_runs() {
    survey(Setup::HostBuilt);
}

#[test]
#[ignore = "some 700 runs"]
fn survey_of_on_core_runs() {
    survey(Setup::OnCores);
}
