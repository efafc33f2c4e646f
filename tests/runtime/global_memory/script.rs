//! Programs as data, which `script.c` submits and `steps.c` carries out. So one compile serves all.

use std::path::Path;
use std::sync::LazyLock;

use simpler::findings::Finding;
use simpler::{
    Args, CallConfig, Callable, CallableHandle, CoreKind, Platform, Runtime, SimClock, Sources,
    Worker,
};

use crate::worker_with;

/// What a step does, in the order of the cases of `steps.c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Do {
    Load,
    Reload,
    Store,
    Restore,
    WriteBack,
    WriteLineBack,
    Barrier,
    Add,
    Release,
    Acquire,
    CopyFrom,
    Fill,
    StoreByte,
    Double,
    CopyBetween,
    Wild,
    StoreEven,
    /// Waits for an `Add`, which orders nothing.
    AwaitAdd,
    Exchange,
    SetVolatile,
    AwaitVolatile,
    Notify,
    Wait,
    SyncAll,
    Push,
    Pop,
    Free,
    CastFrom,
}

impl Do {
    pub(super) fn line(self) -> u32 {
        let mut lines = include_str!("steps.c").lines();
        let name = format!("// {self:?}");
        lines.position(|it| it.ends_with(&name)).unwrap() as u32 + 1
    }

    /// On `count` elements of the task's `tensor`, from `first`.
    pub(super) fn at(self, tensor: usize, first: i32, count: u32) -> Step {
        Step {
            what: self,
            tensor,
            first,
            count,
            shift: 0,
            only: 15,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) what: Do,
    pub(super) tensor: usize,
    pub(super) first: i32,
    pub(super) count: u32,
    /// How much further on each block or lane begins.
    pub(super) shift: u8,
    only: u8,
}

impl Step {
    pub(super) fn shifted(self, shift: u8) -> Self {
        Self { shift, ..self }
    }

    /// For one block or lane alone.
    pub(super) fn by(self, only: u8) -> Self {
        Self { only, ..self }
    }

    fn word(self) -> i64 {
        let low = self.what as u32 | (self.tensor as u32) << 5 | u32::from(self.only) << 8;
        i64::from(self.first) << 32
            | i64::from(low | self.count << 12 | u32::from(self.shift) << 24)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum As {
    Input,
    New,
    InOut,
    Existing,
    NoDep,
    /// New, with a first value that has the bits of poison.
    Filled = 8,
    NewBytes,
}

/// A box of a buffer. Buffers are the run's tensors, and then the new ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tensor {
    pub(super) access: As,
    pub(super) buffer: usize,
    pub(super) origin: [u32; 2],
    pub(super) shape: [u32; 2],
}

impl As {
    pub(super) fn whole(self, buffer: usize) -> Tensor {
        self.part(buffer, [0, 0], [0, 0])
    }

    pub(super) fn row(self, len: u32) -> Tensor {
        self.part(0, [0, 0], [1, len])
    }

    pub(super) fn part(self, buffer: usize, origin: [u32; 2], shape: [u32; 2]) -> Tensor {
        Tensor {
            access: self,
            buffer,
            origin,
            shape,
        }
    }
}

/// The `lanes` of a task with one vector core, and a matrix core as lane 1.
pub(super) const WITH_MATRIX_CORE: u32 = 3;

#[derive(Clone, Debug)]
pub(super) struct Task {
    pub(super) lanes: u32,
    pub(super) blocks: u32,
    pub(super) starts_together: bool,
    pub(super) after: Vec<usize>,
    pub(super) tensors: Vec<Tensor>,
    pub(super) steps: Vec<Step>,
}

/// A task of one block, which writes back after `steps`.
pub(super) fn task(tensors: &[Tensor], steps: &[Step]) -> Task {
    Task {
        lanes: 1,
        blocks: 1,
        starts_together: false,
        after: Vec::new(),
        tensors: tensors.to_vec(),
        steps: [steps, &[Do::WriteBack.at(0, 0, 0)]].concat(),
    }
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Submit(Task),
    /// The first element of a buffer.
    Read(usize),
    Write(usize),
    BeginScope,
    BeginManualScope,
    EndScope,
}

fn words(actions: &[Action]) -> Vec<i64> {
    let mut words = Vec::<i64>::new();
    let number = |it: usize| i64::try_from(it).unwrap();
    for action in actions {
        match action {
            Action::Read(buffer) => words.extend([2, number(*buffer)]),
            Action::Write(buffer) => words.extend([3, number(*buffer)]),
            Action::BeginScope => words.push(4),
            Action::BeginManualScope => words.push(5),
            Action::EndScope => words.push(6),
            Action::Submit(task) => {
                words.extend(
                    [1, task.lanes, task.blocks, task.starts_together.into()].map(i64::from),
                );
                words.push(number(task.after.len()));
                words.extend(task.after.iter().copied().map(number));
                words.push(number(task.tensors.len()));
                for tensor in &task.tensors {
                    words.extend([tensor.access as i64, number(tensor.buffer)]);
                    words.extend(tensor.origin.into_iter().chain(tensor.shape).map(i64::from));
                }
                words.push(number(task.steps.len()));
                let by_lane = i64::from(task.lanes > 1) << 31;
                words.extend(task.steps.iter().map(|it| it.word() | by_lane));
            }
        }
    }
    words.push(0);
    words
}

fn compile(sanitize: bool) -> Callable {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runtime/global_memory");
    let cache = tempfile::tempdir().unwrap();
    let sources = Sources::new("script", folder.join("script.c"), "script")
        .kernel(0, "steps", CoreKind::Aiv, folder.join("steps.c"))
        .kernel(1, "steps", CoreKind::Aic, folder.join("steps.c"))
        .sanitize(sanitize)
        .cache_dir(cache.path());
    // SAFETY: its stray accesses are stopped, or fall on guard bytes.
    unsafe { sources.compile(Platform::A2a3Sim, Runtime::default()) }.unwrap()
}

static PLAIN: LazyLock<Callable> = LazyLock::new(|| compile(false));
static SANITIZED: LazyLock<Callable> = LazyLock::new(|| compile(true));

/// A worker that runs scripts.
pub(super) struct Rig {
    pub(super) worker: Worker,
    pub(super) config: CallConfig,
    pub(super) is_streamed: bool,
    handle: CallableHandle,
}

impl Rig {
    /// Both runtimes on both clocks, with the chips in turn.
    pub(super) fn all(sanitize: bool) -> [Self; 4] {
        use Runtime::{HostBuildGraph, TensormapAndRingbuffer};
        let setups = [
            (Platform::A2a3Sim, TensormapAndRingbuffer, SimClock::Wall),
            (Platform::A5Sim, TensormapAndRingbuffer, SimClock::Virtual),
            (Platform::A5Sim, HostBuildGraph, SimClock::Wall),
            (Platform::A2a3Sim, HostBuildGraph, SimClock::Virtual),
        ];
        setups.map(|(platform, runtime, clock)| {
            let worker = worker_with(platform, |it| {
                it.runtime = runtime;
                it.sim_clock = clock;
                it.sanitize = sanitize;
                it.clusters = Some(4);
            });
            let callable = if sanitize { &SANITIZED } else { &PLAIN };
            Self {
                handle: worker.register(Callable::clone(callable)).unwrap(),
                worker,
                config: CallConfig::default(),
                is_streamed: runtime == TensormapAndRingbuffer,
            }
        })
    }

    /// The findings of a run with these tensors. It fails if and only if it has any.
    pub(super) fn run_with(&self, actions: &[Action], args: Args<'_>) -> Vec<Finding> {
        let words = words(actions);
        let args = args.input(&words, &[words.len()]);
        match self.worker.run(&self.handle, args, &self.config) {
            Ok(outcome) => {
                assert_eq!(outcome.findings, []);
                Vec::new()
            }
            Err(error) => {
                assert!(!error.findings().is_empty(), "{error}");
                error.findings().to_vec()
            }
        }
    }

    /// The same for an input, an output and an inout, each of `ROWS` by `COLS`.
    pub(super) fn run(&self, actions: &[Action]) -> Vec<Finding> {
        let shape = [ROWS as usize, COLS as usize];
        let [x, mut y, mut z] = [(); 3].map(|()| vec![0u32; shape[0] * shape[1]]);
        let args = Args::new().input(&x, &shape).output(&mut y, &shape);
        self.run_with(actions, args.inout(&mut z, &shape))
    }
}

const ROWS: u32 = 32;
pub(super) const COLS: u32 = 64;
/// The buffers of [`Rig::run`].
pub(super) const INPUT: usize = 0;
pub(super) const OUTPUT: usize = 1;
pub(super) const INOUT: usize = 2;
pub(super) const FIRST_NEW: usize = 3;
