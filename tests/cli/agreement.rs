//! Every analysis, on the same random captures, against figures worked out here.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use fastrand::Rng;
use serde_json::{Value, json};
use simpler_abi::{CoreId, CoreKind, Cycles, TaskId};
use simpler_capture::deps::{Deps, Edge, EdgeSource, Task};
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::{Level, Swimlane, TaskRow};
use simpler_capture::{CaptureFile, Provenance};

use crate::Folder;

/// The kernels of each form of task: AIC, AIV, MIX with one vector kernel, and MIX with two.
const FORMS: [[Option<u32>; 3]; 4] = [
    [Some(0), None, None],
    [None, Some(1), None],
    [Some(2), Some(3), None],
    [Some(4), Some(5), Some(6)],
];
const KERNELS: usize = 7;

/// A run that could have happened. A tick is a nanosecond.
struct Run {
    clusters: usize,
    /// How long a block of each kernel takes, and the dispatch of one block.
    block_ns: [u64; KERNELS],
    dispatch_ns: u64,
    swimlane: Swimlane,
    deps: Deps,
    /// When each core is free.
    free: Vec<u64>,
    tasks: Vec<Planned>,
    counts: BTreeMap<&'static str, u64>,
}

struct Planned {
    id: TaskId,
    kernels: [Option<u32>; 3],
    /// How many turns its blocks need; 0 if it ran no kernel.
    turns: u64,
    end: u64,
    /// The most compute on any chain that ends with it.
    chain_ns: u64,
}

impl Run {
    fn random(random: &mut Rng, is_serial: bool) -> Self {
        let clusters = random.usize(2..6);
        let mut kinds = vec![CoreKind::Aic; clusters];
        kinds.resize(3 * clusters, CoreKind::Aiv);
        let hz = NonZeroU64::new(1_000_000_000).unwrap();
        let mut run = Self {
            clusters,
            block_ns: [(); KERNELS].map(|()| 1000 * random.u64(2..60)),
            dispatch_ns: random.choice([10, 10, 300, 3000, 40_000]).unwrap(),
            swimlane: Swimlane::new(Level::ScheduleTiming, Provenance::default(), hz, kinds),
            deps: Deps::new(Provenance::default()),
            free: vec![1; 3 * clusters],
            tasks: Vec::new(),
            counts: ["tasks", "skipped", "dummies", "allocations"]
                .map(|it| (it, 0))
                .into(),
        };
        for index in 0..random.usize(3..14) {
            let is_producer = |&it: &usize| {
                if is_serial {
                    it + 1 == index
                } else {
                    random.u8(..3) == 0
                }
            };
            let producers = Vec::from_iter((0..index).filter(is_producer));
            run.submit(random, &producers);
        }
        run
    }

    fn submit(&mut self, random: &mut Rng, producers: &[usize]) {
        let id = TaskId::new(random.usize(..3), self.tasks.len() as u32);
        let class = match self.tasks.is_empty() {
            true => "tasks",
            false => random
                .choice(["tasks", "tasks", "tasks", "tasks", "skipped", "dummies"])
                .unwrap(),
        };
        *self.counts.get_mut(class).unwrap() += 1;
        let kernels = if class == "dummies" {
            [None; 3]
        } else {
            random.choice(FORMS).unwrap()
        };
        let units = self.units(kernels);
        let blocks = if random.bool() {
            1
        } else {
            random.usize(2..3 * units.len())
        };
        let task = Task {
            block_num: blocks as u32,
            ..Task::new(id, kernels)
        };
        self.deps.push_task(task, []);
        let mut preds = Vec::from_iter(producers.iter().map(|&it| self.tasks[it].id));
        if random.u8(..5) == 0 {
            preds.push(TaskId::new(3, id.local()));
            *self.counts.get_mut("allocations").unwrap() += 1;
        }
        for pred in preds {
            let source = EdgeSource::Explicit;
            self.deps.push_edge(Edge {
                pred,
                succ: id,
                source,
            });
        }

        let before = || producers.iter().map(|&it| &self.tasks[it]);
        let mut planned = Planned {
            id,
            kernels,
            turns: 0,
            end: before().map(|it| it.end).max().unwrap_or(1),
            chain_ns: before().map(|it| it.chain_ns).max().unwrap_or(0),
        };
        if class == "tasks" {
            let is_sync_start = blocks <= units.len() && random.bool();
            planned.end = self.execute(&planned, blocks, is_sync_start);
            planned.turns = blocks.div_ceil(units.len()) as u64;
            planned.chain_ns += planned.compute_ns(&self.block_ns);
        }
        self.tasks.push(planned);
    }

    /// The places where one block can run, each as its cores with their kernels.
    fn units(&self, kernels: [Option<u32>; 3]) -> Vec<Vec<(usize, u32)>> {
        let clusters = self.clusters;
        if let [None, Some(kernel), None] = kernels {
            return (clusters..3 * clusters)
                .map(|core| vec![(core, kernel)])
                .collect();
        }
        let lanes = |cluster| [cluster, clusters + 2 * cluster, clusters + 2 * cluster + 1];
        let unit = |cluster| {
            (lanes(cluster).into_iter().zip(kernels))
                .filter_map(|(core, it)| Some((core, it?)))
                .collect()
        };
        (0..clusters).map(unit).collect()
    }

    /// Dispatches the blocks one after another, each to the place that is free first. Gives their end.
    fn execute(&mut self, task: &Planned, blocks: usize, is_sync_start: bool) -> u64 {
        let units = self.units(task.kernels);
        let all_free = units
            .iter()
            .flatten()
            .map(|it| self.free[it.0])
            .max()
            .unwrap();
        let gate = all_free.max(task.end + blocks as u64 * self.dispatch_ns) + 1;
        let mut last_end = 0;
        for block in 1..=blocks as u64 {
            let free =
                |unit: &&Vec<(usize, u32)>| unit.iter().map(|it| self.free[it.0]).max().unwrap();
            let unit = units.iter().min_by_key(free).unwrap();
            let dispatch = task.end + block * self.dispatch_ns;
            let start = if is_sync_start {
                gate
            } else {
                dispatch.max(free(&unit)) + 1
            };
            for &(core, kernel) in unit {
                let end = start + self.block_ns[kernel as usize];
                self.free[core] = end;
                last_end = end.max(last_end);
                self.swimlane.tasks.push(TaskRow {
                    task: task.id,
                    core: CoreId(core as u32),
                    reg_task_id: self.swimlane.tasks.len() as u32 + 1,
                    function: None,
                    dispatch: Cycles(dispatch),
                    receive: Cycles(start),
                    start: Cycles(start),
                    end: Cycles(end),
                    finish: Cycles(end + 1),
                });
            }
        }
        last_end
    }

    fn save(&self) -> Folder {
        let folder = Folder::with(&[]);
        let path = |file: CaptureFile| folder.0.path().join(file.name());
        self.swimlane.write(&path(CaptureFile::Swimlane)).unwrap();
        self.deps.write(&path(CaptureFile::Deps)).unwrap();
        let names = NameMap::new(None, (0..KERNELS as u32).map(|id| (id, format!("k{id}"))));
        names.write(&path(CaptureFile::NameMap)).unwrap();
        folder
    }

    fn makespan_ns(&self) -> u64 {
        let rows = || self.swimlane.tasks.iter();
        rows().map(|it| it.end.0).max().unwrap() - rows().map(|it| it.start.0).min().unwrap()
    }

    fn total_compute_ns(&self, block_ns: &[u64; KERNELS]) -> u64 {
        self.tasks.iter().map(|it| it.compute_ns(block_ns)).sum()
    }

    /// In a serial run, every wait is the scheduler's.
    fn serial_verdict(&self) -> (&'static str, u64) {
        let compute = self.total_compute_ns(&self.block_ns);
        let ran = self.tasks.iter().filter(|it| it.turns != 0);
        let first_turns: u64 = ran.map(|it| it.compute_ns(&self.block_ns) / it.turns).sum();
        let further_turns = compute - first_turns;
        let waits = self.makespan_ns() - compute;
        let state = match () {
            () if waits > first_turns.max(further_turns) => "bottleneck",
            () if 100 * waits >= 8 * self.makespan_ns() => "partly",
            () if further_turns > first_turns => "cores_full",
            () => "starved",
        };
        (state, waits)
    }

    /// In a serial run, the kernel whose halving saves most compute, if it leads clearly.
    fn serial_best_kernel(&self) -> Option<String> {
        let mut lengths = Vec::from_iter((0..KERNELS).map(|kernel| {
            let mut block_ns = self.block_ns;
            block_ns[kernel] /= 2;
            (self.total_compute_ns(&block_ns), kernel)
        }));
        lengths.sort_unstable();
        (lengths[1].0 - lengths[0].0 > self.makespan_ns() / 20)
            .then(|| format!("k{}", lengths[0].1))
    }
}

impl Planned {
    fn compute_ns(&self, block_ns: &[u64; KERNELS]) -> u64 {
        let lanes = self
            .kernels
            .iter()
            .flatten()
            .map(|&it| block_ns[it as usize]);
        self.turns * lanes.max().unwrap_or(0)
    }
}

fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("no list: {value}"))
}

/// Gives whether the kernel most worth tuning was held to an independent figure.
fn check(run: &Run, is_serial: bool) -> bool {
    let folder = run.save();
    let analyse = |line: &str| -> Value {
        let outcome = folder.run(&Vec::from_iter(line.split(' ').chain([".", "--json"])));
        serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
    };
    let report = analyse("report");
    let path = &analyse("critical-path")["captures"][0];
    let overhead = analyse("sched-overhead-analysis");
    let what_if = analyse("what-if");
    let diff = analyse("diff .");
    let viewer = analyse("deps-viewer");
    let figure = |name: &str| {
        let found = list(&diff["figures"]).iter().find(|it| it["name"] == name);
        found.unwrap()["a"]["median_ns"].clone()
    };

    for found in [
        &report,
        path,
        &overhead,
        &what_if,
        &viewer,
        &analyse("hazards"),
    ] {
        assert_eq!(found["task_counts"], json!(run.counts), "{found:#}");
    }
    for found in [
        path,
        &overhead,
        &analyse("swimlane-converter")["statistics"],
    ] {
        assert_eq!(found["tasks"], run.counts["tasks"]);
    }
    for found in [
        &report["total_ns"],
        &path["makespan_ns"],
        &overhead["window_ns"],
        &what_if["makespan_ns"],
        &figure("makespan"),
    ] {
        assert_eq!(*found, run.makespan_ns());
    }

    let by_spelling = BTreeMap::from_iter(run.tasks.iter().map(|it| (it.id.to_string(), it)));
    let compute_of = |steps: &Value| -> u64 {
        let compute = |step: &Value| {
            assert!(
                list(&viewer["nodes"])
                    .iter()
                    .any(|it| it["task"] == step["task"])
            );
            by_spelling[step["task"].as_str().unwrap()].compute_ns(&run.block_ns)
        };
        list(steps).iter().map(compute).sum()
    };
    let chain_ns = run.tasks.iter().map(|it| it.chain_ns).max().unwrap();
    let chain = &path["static_path"];
    assert_eq!(compute_of(&chain["steps"]), chain_ns);
    assert_eq!(chain["length"]["ns"], chain_ns);
    assert_eq!(
        report["longest_chain"],
        json!({"tasks": list(&chain["steps"]).len(), "ns": chain_ns})
    );
    assert!(overhead["path"]["compute"]["ns"].as_u64().unwrap() <= chain_ns);
    let serial = list(&report["losses"])
        .iter()
        .find(|it| it["cause"] == "chain");
    assert!(serial.unwrap()["ns"].as_u64().unwrap() <= chain_ns);

    let compute = &path["observed_path"]["compute"]["ns"];
    assert_eq!([&report["compute_ns"], &figure("compute")], [compute; 2]);
    // Where two wide tasks of the path overlap, the time counts once.
    assert!(compute.as_u64().unwrap() <= compute_of(&path["observed_path"]["steps"]));

    assert_eq!(report["scheduler"], overhead["scheduler"]);
    let is_bound = report["scheduler"]["state"] == "bottleneck";
    assert_eq!(
        overhead["overhead"]["verdict"] == "SCHEDULER-BOUND",
        is_bound
    );
    assert_eq!(
        report["verdict"]
            .as_str()
            .unwrap()
            .starts_with("Scheduler-bound"),
        is_bound
    );

    let best = &report["best_kernel"];
    if !best.is_null() {
        assert_eq!(
            [
                &what_if["halvings"][0]["name"],
                &report["kernels"][0]["name"]
            ],
            [best; 2]
        );
    }
    if !is_serial {
        return false;
    }
    assert_eq!(
        [compute, &overhead["path"]["compute"]["ns"]],
        [&json!(chain_ns); 2]
    );
    let (state, waits) = run.serial_verdict();
    assert_eq!(
        [&report["scheduler"]["state"], &report["scheduler"]["ns"]],
        [&json!(state), &json!(waits)]
    );
    let expected = run.serial_best_kernel().filter(|_| run.dispatch_ns == 10);
    expected
        .inspect(|kernel| assert_eq!(best, kernel.as_str(), "{what_if:#}"))
        .is_some()
}

#[test]
fn every_analysis_gives_the_same_figures() {
    let mut kernels_checked = 0;
    for seed in 0..24 {
        println!("seed {seed}");
        let is_serial = seed % 2 == 0;
        let run = Run::random(&mut Rng::with_seed(seed), is_serial);
        kernels_checked += usize::from(check(&run, is_serial));
    }
    assert!(kernels_checked >= 2, "{kernels_checked}");
}
