//! Random graphs of every task form over overlapping views, against running the tasks one by one.

mod model;
mod plan;
#[cfg(feature = "dfx")]
mod records;
mod submission;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use simpler::{CallConfig, Platform, Runtime, Scheduler, SimClock, Worker};

use crate::{rings, worker, worker_with};
use plan::{EXTERNAL, Limits, Plan, WINDOW};
use submission::Run;

const GRAPHS_A_WORKER: u64 = 12;
/// The default worker's.
const UNLIMITED: Limits = Limits {
    clusters: 24,
    built_first: false,
    one_core: false,
    has_late_uses: false,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Streamed,
    Serial,
    HostBuilt,
    OnCores,
}

/// Open scopes hold at most 3 + 3 + 3 + 7 tasks, each with at most two outputs of 1 KiB.
fn tiny_rings() -> CallConfig {
    let mut config = rings(WINDOW as u64, 0, 16);
    config.runtime_env.ring_heap = [6 << 10, 7 << 10, 7 << 10, 15 << 10];
    config
}

/// Rings that take all of `plan` at once.
fn fitting_rings(plan: &Plan) -> CallConfig {
    let tasks = plan.nodes.len() as u64 + 3;
    rings(tasks.next_power_of_two(), tasks << 13, tasks * tasks)
}

fn check(worker: &Worker, plan: &Arc<Plan>, config: &CallConfig, case: &str) -> Run {
    let run = submission::run(worker, plan, config).unwrap_or_else(|it| panic!("{case}: {it}"));
    compare(plan, &run, case);
    run
}

fn compare(plan: &Plan, run: &Run, case: &str) {
    assert_eq!(run.outcome.tasks, plan.nodes.len() as u64, "{case}");
    for (index, node) in plan.nodes.iter().enumerate() {
        let [seen, expected] =
            [&run.ledger, &plan.expected.ledger].map(|it| &it[node.cells.clone()]);
        assert!(
            seen == expected,
            "{case}: task {index} differs from the serial run"
        );
    }
    assert!(
        run.buffers == plan.expected.buffers[..EXTERNAL],
        "{case}: the buffers differ"
    );
}

/// A worker of one shape, and the graphs that it runs.
#[derive(Debug)]
struct Batch {
    number: u64,
    way: Way,
    clock: SimClock,
    platform: Platform,
    limits: Limits,
}

impl Batch {
    fn new(way: Way, clock: SimClock, number: u64) -> Self {
        let (platform, all) = match way == Way::OnCores || number % 2 == 1 {
            true => (Platform::A5Sim, 36),
            false => (Platform::A2a3Sim, 24),
        };
        let limits = Limits {
            clusters: [1, 2, 3, all, 1, 2, 3][number as usize % 7],
            built_first: way != Way::Streamed,
            one_core: way == Way::OnCores,
            has_late_uses: false,
        };
        Self {
            number,
            way,
            clock,
            platform,
            limits,
        }
    }

    fn run(&self) {
        let worker = worker_with(self.platform, |config| {
            if matches!(self.way, Way::HostBuilt | Way::OnCores) {
                config.runtime = Runtime::HostBuildGraph;
            }
            config.serial_orchestration = self.way == Way::Serial;
            config.aicore_scheduler = self.way == Way::OnCores;
            config.clusters = Some(self.limits.clusters as u32);
            config.sim_clock = self.clock;
            config.sim_seed = self.number;
            config.record_capacity = 2 << (self.number % 3);
        });
        let first = self.number * GRAPHS_A_WORKER;
        (first..first + GRAPHS_A_WORKER).for_each(|seed| self.run_graph(&worker, seed));
    }

    fn run_graph(&self, worker: &Worker, seed: u64) {
        let mut random = Rng::with_seed(!seed);
        let is_tight = self.way == Way::Streamed && random.u8(..6) > 0;
        let limits = Limits {
            has_late_uses: !is_tight && random.bool(),
            ..self.limits
        };
        let plan = Arc::new(Plan::new(seed, limits));
        let mut config = match is_tight {
            true => tiny_rings(),
            false => fitting_rings(&plan),
        };
        config.aicpu_thread_num = random.u32(
            2..=if self.platform == Platform::A5Sim {
                5
            } else {
                4
            },
        );
        let case = format!(
            "seed {seed} on {} threads in {self:?}",
            config.aicpu_thread_num
        );
        let is_recorded = cfg!(feature = "dfx") && seed.is_multiple_of(GRAPHS_A_WORKER);
        let folder = is_recorded.then(|| tempfile::tempdir().unwrap());
        if let Some(folder) = &folder {
            config.enable_chip_swimlane = random.u8(2..=4);
            config.enable_dep_gen = true;
            if random.bool() {
                config.enable_pmu = 2;
                config.enable_dump_args = 2;
                config.enable_scope_stats = true;
            }
            config.output_prefix = folder.path().into();
        }
        let run = check(worker, &plan, &config, &case);
        let scheduler = match self.way {
            Way::OnCores => Scheduler::Aicore,
            _ => Scheduler::Aicpu,
        };
        assert_eq!(
            (run.outcome.scheduler, run.outcome.lost_records),
            (scheduler, 0),
            "{case}"
        );
        #[cfg(feature = "dfx")]
        if let Some(folder) = folder {
            records::check(folder.path(), &plan, &run.ids, &case);
        }
    }
}

fn run_batches(way: Way, clock: SimClock, numbers: Range<u64>) {
    numbers.for_each(|number| Batch::new(way, clock, number).run());
}

#[test]
fn streamed_graphs_match_the_model_on_virtual_time() {
    run_batches(Way::Streamed, SimClock::Virtual, 0..98);
}

#[test]
fn serially_orchestrated_graphs_match_the_model_on_virtual_time() {
    run_batches(Way::Serial, SimClock::Virtual, 100..128);
}

#[test]
fn host_built_graphs_match_the_model_on_virtual_time() {
    run_batches(Way::HostBuilt, SimClock::Virtual, 200..256);
}

#[test]
fn graphs_that_the_cores_schedule_match_the_model_on_virtual_time() {
    run_batches(Way::OnCores, SimClock::Virtual, 300..370);
}

#[test]
fn graphs_match_the_model_on_the_wall_clock() {
    run_batches(Way::Streamed, SimClock::Wall, 400..414);
    run_batches(Way::Serial, SimClock::Wall, 420..424);
    run_batches(Way::HostBuilt, SimClock::Wall, 430..437);
    run_batches(Way::OnCores, SimClock::Wall, 440..447);
}

#[test]
fn late_uses_in_a_small_heap_are_right_or_refused_whatever_the_timing() {
    let workers = [
        (SimClock::Virtual, 1),
        (SimClock::Virtual, 24),
        (SimClock::Wall, 3),
    ]
    .map(|(clock, clusters)| {
        worker_with(Platform::A2a3Sim, |config| {
            config.sim_clock = clock;
            config.clusters = Some(clusters);
        })
    });
    let limits = Limits {
        clusters: 1,
        has_late_uses: true,
        ..UNLIMITED
    };
    let mut refused = 0;
    for seed in 2000..2120 {
        let plan = Arc::new(Plan::new(seed, limits));
        let mut config = tiny_rings();
        config.runtime_env.ring_heap = [6 << 10, 6 << 10, 6 << 10, 14 << 10];
        let errors = workers.each_ref().map(|worker| {
            let run = submission::run(worker, &plan, &config);
            run.map(|run| compare(&plan, &run, &format!("seed {seed}")))
                .err()
                .map(|it| it.to_string())
        });
        assert!(errors.iter().all(|it| *it == errors[0]), "{errors:?}");
        refused += errors[0]
            .iter()
            .filter(|it| it.contains("given to another output"))
            .count();
    }
    assert!((3..60).contains(&refused), "{refused}");
}

#[test]
fn random_graphs_survive_on_a_share_of_one_cpu() {
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    sched_setaffinity(None, &one).unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let runs = scope.spawn(|| {
            let worker = worker();
            for seed in 1000..1010 {
                let plan = Arc::new(Plan::new(seed, UNLIMITED));
                check(&worker, &plan, &tiny_rings(), &format!("seed {seed}"));
            }
            crate::run_chain(&worker, 20_000, &rings(64, 0, 0));
        });
        let result = runs.join();
        done.store(true, Relaxed);
        result.unwrap();
    });
}

#[test]
#[cfg(feature = "dfx")]
fn the_recorded_graph_is_the_same_whatever_the_rings() {
    use std::collections::BTreeSet;

    use simpler_capture::deps::Deps;

    let worker = worker();
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..12 {
        let plan = Arc::new(Plan::new(seed, UNLIMITED));
        let case = format!("seed {seed}");
        let [tiny, roomy] = [tiny_rings(), CallConfig::default()].map(|mut config| {
            config.enable_dep_gen = true;
            config.output_prefix = folder.path().into();
            check(&worker, &plan, &config, &case);
            let deps = Deps::read(&folder.path().join("deps.json")).unwrap();
            BTreeSet::from_iter(deps.edges().iter().map(|edge| (edge.succ, edge.pred)))
        });
        assert_eq!(tiny, roomy, "{case}");
    }
}
