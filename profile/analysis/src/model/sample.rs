//! Small runs for the tests of the analyses of time.

use std::num::NonZeroU64;

use fastrand::Rng;
use simpler_abi::{CoreId, CoreKind, Cycles, TaskId};
use simpler_capture::deps::{Deps, Edge, EdgeSource, Task};
use simpler_capture::swimlane::{Level, Swimlane, TaskRow};
use simpler_capture::{CaptureFile, Provenance};

use crate::{Profile, Sources};

/// At 1 MHz, so that a tick is a microsecond. Cores 0 and 3 are AICs, and 1 and 2 are AIVs.
pub(crate) struct Sample {
    pub(crate) swimlane: Swimlane,
    pub(crate) deps: Deps,
    pub(crate) names: [&'static str; 3],
}

pub(crate) fn id(local: u32) -> TaskId {
    TaskId::new(0, local)
}

impl Sample {
    pub(crate) fn empty() -> Self {
        let hz = NonZeroU64::new(1_000_000).unwrap();
        let cores = [CoreKind::Aic, CoreKind::Aiv, CoreKind::Aiv, CoreKind::Aic].into();
        Self {
            swimlane: Swimlane::new(Level::SchedulerPhases, Provenance::default(), hz, cores),
            deps: Deps::default(),
            names: ["gemm_0_aic", "gemm_1_aic", "relu"],
        }
    }

    /// t0 allocates, t2 is a dummy, and core 3 runs nothing.
    ///
    /// ```text
    /// core 0       t1 10..30   t4 32..60               t6 63..80
    /// core 1                     t3 37..45   t5 52..64
    /// core 2  t7 6..8                                             t8 88..96
    /// ```
    pub(crate) fn worked() -> Self {
        let mut sample = Self::empty();
        sample.task(1, 0, &[0], &[(0, [2, 10, 30, 33])]);
        sample.task(2, 0, &[1], &[]);
        sample.task(3, 2, &[2], &[(1, [34, 37, 45, 46])]);
        sample.task(4, 1, &[], &[(0, [20, 32, 60, 61])]);
        sample.task(5, 2, &[3], &[(1, [50, 52, 64, 70])]);
        sample.task(6, 0, &[1, 1], &[(0, [55, 63, 80, 84])]);
        sample.task(7, 2, &[], &[(2, [1, 6, 8, 9])]);
        sample.task(8, 2, &[5, 6], &[(2, [85, 88, 96, 100])]);
        sample
    }

    /// A run that could have happened, with dummies, wide tasks and many ties. Edges lead to
    /// higher ids.
    pub(crate) fn random(random: &mut Rng) -> Self {
        let mut sample = Self::empty();
        let mut free = [1; 4];
        let mut ends = Vec::new();
        for task in 0..random.u32(1..12) {
            let producers = Vec::from_iter((0..task).filter(|_| random.u8(..4) == 0));
            let ready = producers
                .iter()
                .map(|&it| ends[it as usize])
                .max()
                .unwrap_or(1);
            let mut rows = Vec::new();
            for _ in 0..random.u8(u8::from(task == 0)..3) {
                let core = random.usize(..4);
                let dispatch = ready + random.u64(..4);
                let start = dispatch.max(free[core]) + random.u64(..3);
                free[core] = start + random.u64(1..6);
                rows.push((core as u32, [dispatch, start, free[core], free[core] + 1]));
            }
            ends.push(rows.iter().map(|row| row.1[2]).max().unwrap_or(ready));
            sample.task(task, task % 3, &producers, &rows);
        }
        sample
    }

    /// Extreme stamps and clocks, and edges that ignore them.
    pub(crate) fn senseless(random: &mut Rng) -> Self {
        let mut sample = Self::empty();
        let hz = random.choice([1, 3_000_000_007, u64::MAX]).unwrap();
        sample.swimlane.clock_hz = NonZeroU64::new(hz).unwrap();
        for task in 0..8 {
            let rows = [(); 2].map(|()| {
                let mut stamps =
                    [(); 4].map(|()| random.choice([1, 2, 9, 1 << 40, u64::MAX]).unwrap());
                stamps.sort_unstable();
                (random.u32(..4), stamps)
            });
            let producers = Vec::from_iter((0..task).filter(|_| random.bool()));
            sample.task(
                task,
                0,
                &producers,
                &rows[..random.usize(usize::from(task == 0)..3)],
            );
        }
        sample
    }

    /// Each row is a core with the dispatch, the start, the end and the finish there.
    pub(crate) fn task(
        &mut self,
        task: u32,
        function: u32,
        after: &[u32],
        rows: &[(u32, [u64; 4])],
    ) {
        let entry = Task {
            id: id(task),
            manual_scope: false,
            early_dispatch: false,
            kernels: [(!rows.is_empty()).then_some(function); 3],
            block_num: 1,
            label: None,
            site: None,
            sync_start: false,
        };
        self.deps.push_task(entry, []);
        after.iter().for_each(|&producer| self.edge(producer, task));
        for &(core, stamps) in rows {
            let [dispatch, start, end, finish] = stamps.map(Cycles);
            self.swimlane.tasks.push(TaskRow {
                task: id(task),
                core: CoreId(core),
                reg_task_id: self.swimlane.tasks.len() as u32 + 1,
                function: None,
                dispatch,
                receive: start,
                start,
                end,
                finish,
            });
        }
    }

    /// A task of function 1 with a label, and no producer yet.
    pub(crate) fn labelled_task(&mut self, task: u32, label: &str, rows: &[(u32, [u64; 4])]) {
        let mut deps = self.deps.clone();
        let entry = Task {
            label: Some(deps.add_text(label)),
            ..Task::new(id(task), [Some(1); 3])
        };
        deps.push_task(entry, []);
        self.task(task, 1, &[], rows);
        self.deps = deps;
    }

    pub(crate) fn edge(&mut self, producer: u32, consumer: u32) {
        let pred = id(producer);
        let succ = id(consumer);
        let source = EdgeSource::Explicit;
        self.deps.push_edge(Edge { pred, succ, source });
    }

    pub(crate) fn rows(&self, task: TaskId) -> impl Iterator<Item = &TaskRow> {
        self.swimlane
            .tasks
            .iter()
            .filter(move |row| row.task == task)
    }

    /// The greatest of `value` over a task's producers.
    pub(crate) fn most_before(
        &self,
        task: TaskId,
        value: impl Fn(TaskId) -> Option<u64>,
    ) -> Option<u64> {
        let edges = self.deps.edges().iter().filter(|edge| edge.succ == task);
        edges.filter_map(|edge| value(edge.pred)).max()
    }

    pub(crate) fn capture(&self) -> Profile {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static COUNT: AtomicU64 = AtomicU64::new(0);
        // Reports quote the name, and three random letters may spell the `NaN` that tests look for.
        let prefix = format!("sample-{}-", COUNT.fetch_add(1, Relaxed));
        let folder = tempfile::Builder::new()
            .prefix(&prefix)
            .rand_bytes(2)
            .tempdir()
            .unwrap();
        let path = |name| folder.path().join(name);
        self.swimlane
            .write(&path(CaptureFile::Swimlane.name()))
            .unwrap();
        self.deps.write(&path(CaptureFile::Deps.name())).unwrap();
        let input = Some(folder.path());
        let mut capture = Profile::load(Sources {
            input,
            ..Sources::default()
        })
        .unwrap();
        capture.names.functions = (0..).zip(self.names.map(String::from)).collect();
        capture
    }
}
