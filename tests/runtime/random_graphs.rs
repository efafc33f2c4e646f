//! Random graphs over overlapping views, in tiny rings, against running the tasks one by one.
//!
//! The model here knows nothing of descriptors or the TensorMap: a view is a list of byte offsets.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use simpler::device::{Kernel, Orchestration, Result, Task, Tensor};
use simpler::{Args, CallConfig, Callable, CoreKind, DataType, Platform, TaskId, Worker};

use crate::{rings, worker, worker_with};

const BYTES: usize = 192;
const EXTERNAL: usize = 2;
const WINDOW: usize = 8;
/// The ways to look at a buffer: element size, rows and columns.
const FORMS: [(usize, [usize; 2]); 4] = [(4, [6, 8]), (4, [1, 48]), (2, [8, 12]), (1, [6, 32])];

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Input,
    InOut,
    Overwrite,
    Untracked,
    Fresh,
}

struct View {
    buffer: usize,
    form: usize,
    /// Start, end and step of the rows and the columns.
    axes: [[usize; 3]; 2],
    transposed: bool,
}

impl View {
    /// Its bytes in the order that a kernel sees them.
    fn offsets(&self) -> Vec<usize> {
        let (size, [_, columns]) = FORMS[self.form];
        let [rows, within] = self
            .axes
            .map(|[start, end, step]| (start..end).step_by(step));
        let mut cells: Vec<_> = rows
            .flat_map(|row| within.clone().map(move |x| (row, x)))
            .collect();
        if self.transposed {
            cells.sort_by_key(|&(row, x)| (x, row));
        }
        cells
            .iter()
            .flat_map(|(row, x)| (0..size).map(move |byte| (row * columns + x) * size + byte))
            .collect()
    }

    fn mask(&self) -> [u64; BYTES / 64] {
        let mut mask = [0; BYTES / 64];
        self.offsets()
            .into_iter()
            .for_each(|at| mask[at / 64] |= 1 << (at % 64));
        mask
    }

    fn of<'run>(&self, whole: &Tensor<'run>) -> Result<Tensor<'run>> {
        let (size, shape) = FORMS[self.form];
        let data_type = [DataType::Uint8, DataType::Uint16, DataType::Uint32][size / 2];
        let mut view = whole.reinterpret(data_type, &shape)?;
        for (dim, [start, end, step]) in self.axes.into_iter().enumerate() {
            view = view.slice(dim, start..end)?.step_by(dim, step)?;
        }
        view.transpose(0, usize::from(self.transposed))
    }
}

struct Node {
    args: Vec<(Use, View)>,
    after: Vec<usize>,
    /// Every earlier task that it must follow, explicitly or not.
    conflicts: Vec<usize>,
    on_aic: bool,
    micros: u64,
}

enum Item {
    Task(usize),
    Scope(Vec<Item>),
}

struct Plan {
    random: Rng,
    nodes: Vec<Node>,
    buffers: usize,
    /// For each buffer, each use so far: by which task, how, and of which bytes.
    uses: HashMap<usize, Vec<(usize, Use, [u64; BYTES / 64])>>,
}

impl Plan {
    fn new(seed: u64) -> (Self, Vec<Item>) {
        let mut plan = Self {
            random: Rng::with_seed(seed),
            nodes: Vec::new(),
            buffers: EXTERNAL,
            uses: HashMap::new(),
        };
        let items = plan.random.usize(0..60);
        let root = plan.scope(0, items, (0..EXTERNAL).collect(), &mut 3);
        (plan, root)
    }

    /// `room` is how many more tasks the scope's ring takes. Depths from 3 share one.
    fn scope(
        &mut self,
        depth: usize,
        items: usize,
        mut visible: Vec<usize>,
        room: &mut usize,
    ) -> Vec<Item> {
        let mut body = Vec::new();
        for _ in 0..items {
            if *room > 0 && self.random.u8(0..3) > 0 {
                *room -= 1;
                body.push(Item::Task(self.task(&mut visible)));
            } else if depth < 5 {
                let (items, mut own) = (
                    self.random.usize(0..6),
                    if depth < 2 { 3 } else { WINDOW - 1 },
                );
                let room = if depth < 3 { &mut own } else { &mut *room };
                body.push(Item::Scope(self.scope(
                    depth + 1,
                    items,
                    visible.clone(),
                    room,
                )));
            }
        }
        body
    }

    fn task(&mut self, visible: &mut Vec<usize>) -> usize {
        let (random, index) = (&mut self.random, self.nodes.len());
        let mut args = Vec::new();
        for _ in 0..random.usize(0..4) {
            let form = random.usize(..FORMS.len());
            let axes = FORMS[form].1.map(|length| {
                let start = random.usize(..length);
                let end = if random.u8(..20) == 0 {
                    start
                } else {
                    random.usize(start + 1..=length)
                };
                [start, end, random.usize(1..=2)]
            });
            let view = View {
                buffer: visible[random.usize(..visible.len())],
                form,
                axes,
                transposed: random.bool(),
            };
            let uses = [
                Use::Input,
                Use::Input,
                Use::InOut,
                Use::InOut,
                Use::Overwrite,
                Use::Untracked,
            ];
            args.push((uses[random.usize(..uses.len())], view));
        }
        for _ in 0..random.usize(0..=3).saturating_sub(1) {
            let axes = FORMS[0].1.map(|length| [0, length, 1]);
            args.push((
                Use::Fresh,
                View {
                    buffer: self.buffers,
                    form: 0,
                    axes,
                    transposed: false,
                },
            ));
            visible.push(self.buffers);
            self.buffers += 1;
        }
        let (on_aic, micros) = (random.bool(), random.u64(..40).saturating_sub(30) * 5);
        let mut node = Node {
            args,
            after: Vec::new(),
            conflicts: Vec::new(),
            on_aic,
            micros,
        };
        for (ours, view) in &node.args {
            let (bytes, uses) = (view.mask(), self.uses.entry(view.buffer).or_default());
            for (earlier, theirs, _) in uses.iter().filter(|it| {
                it.0 != index && (0..bytes.len()).any(|word| it.2[word] & bytes[word] != 0)
            }) {
                match (theirs, ours) {
                    (Use::Input, Use::Input) => continue,
                    (Use::Fresh, _) | (Use::InOut | Use::Overwrite, Use::Input | Use::InOut) => {}
                    _ => node.after.push(*earlier),
                }
                node.conflicts.push(*earlier);
            }
            uses.push((index, *ours, bytes));
        }
        self.nodes.push(node);
        index
    }

    /// The external buffers after running the tasks one by one.
    fn run_serially(&self) -> Vec<Vec<u8>> {
        let mut buffers = vec![vec![0u8; BYTES]; self.buffers];
        for (index, node) in self.nodes.iter().enumerate() {
            let mut state = index as u64;
            for (_, view) in node.args.iter().filter(|arg| is_read(arg.0)) {
                view.offsets()
                    .into_iter()
                    .for_each(|at| absorb(&mut state, buffers[view.buffer][at]));
            }
            for (_, view) in node.args.iter().filter(|arg| arg.0 != Use::Input) {
                view.offsets()
                    .into_iter()
                    .for_each(|at| buffers[view.buffer][at] = emit(&mut state));
            }
        }
        buffers.truncate(EXTERNAL);
        buffers
    }
}

fn is_read(how: Use) -> bool {
    !matches!(how, Use::Overwrite | Use::Fresh)
}

fn absorb(state: &mut u64, byte: u8) {
    *state = (*state ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
}

fn emit(state: &mut u64) -> u8 {
    *state = state
        .wrapping_mul(6_364_136_223_846_793_005)
        .wrapping_add(1);
    (*state >> 56) as u8
}

/// Scalars: the task's index, its duration, and bit masks of the tensors to read and to write.
fn kernel(k: &Kernel) -> Result {
    let picked = |mask: u32| (0..k.tensor_count()).filter(move |index| mask >> index & 1 != 0);
    let state = &mut k.scalar::<u64>(0)?;
    for tensor in picked(k.scalar(2)?).map(|index| k.tensor(index)) {
        let tensor = tensor?;
        let bytes: Vec<u8> = match tensor.data_type().size() {
            1 => k.load::<u8>(&tensor)?.to_vec(),
            2 => k
                .load::<u16>(&tensor)?
                .iter()
                .flat_map(|x| x.to_le_bytes())
                .collect(),
            _ => k
                .load::<u32>(&tensor)?
                .iter()
                .flat_map(|x| x.to_le_bytes())
                .collect(),
        };
        bytes.into_iter().for_each(|byte| absorb(state, byte));
    }
    k.spend(Duration::from_micros(k.scalar(1)?));
    for tensor in picked(k.scalar(3)?).map(|index| k.tensor(index)) {
        let tensor = tensor?;
        let bytes: Vec<u8> = (0..tensor.len() * tensor.data_type().size())
            .map(|_| emit(state))
            .collect();
        match tensor.data_type().size() {
            1 => k.store(&tensor, &bytes)?,
            2 => k.store(
                &tensor,
                &Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes)),
            )?,
            _ => k.store(
                &tensor,
                &Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)),
            )?,
        }
    }
    Ok(())
}

fn submit<'run>(
    o: &mut Orchestration<'run>,
    (plan, items): (&Plan, &[Item]),
    (buffers, ids): (&mut Vec<Tensor<'run>>, &mut Vec<TaskId>),
) -> Result {
    for item in items {
        let index = match item {
            Item::Task(index) => *index,
            Item::Scope(body) => {
                o.scope(|o| submit(o, (plan, body), (buffers, ids)))?;
                continue;
            }
        };
        let node = &plan.nodes[index];
        let existing = node.args.iter().filter(|arg| arg.0 != Use::Fresh);
        let views = existing
            .map(|(_, view)| view.of(&buffers[view.buffer]))
            .collect::<Result<Vec<_>>>()?;
        let mut task = if node.on_aic {
            Task::aic(0)
        } else {
            Task::aiv(1)
        };
        let (mut reads, mut writes) = (0u32, 0u32);
        for (at, (how, _)) in node.args.iter().enumerate() {
            match how {
                Use::Input => task.input(&views[at]),
                Use::InOut => task.inout(&views[at]),
                Use::Overwrite => task.output_existing(&views[at]),
                Use::Untracked => task.no_dep(&views[at]),
                Use::Fresh => task.output(DataType::Uint32, &FORMS[0].1),
            };
            reads |= u32::from(is_read(*how)) << at;
            writes |= u32::from(*how != Use::Input) << at;
        }
        task.scalar(index as u64)
            .scalar(node.micros)
            .scalar(reads)
            .scalar(writes);
        let submitted = o.submit(task.after(node.after.iter().map(|&earlier| ids[earlier])))?;
        ids.push(submitted.id());
        for output in 0..node.args.len() - views.len() {
            buffers.push(submitted.output(output)?);
        }
    }
    Ok(())
}

fn orchestrate(o: &mut Orchestration) -> Result {
    let (plan, root) = Plan::new(o.scalar(0)?);
    let mut buffers = o.tensors::<EXTERNAL>()?.to_vec();
    submit(o, (&plan, &root), (&mut buffers, &mut Vec::new()))
}

/// Open scopes hold at most 3 + 3 + 3 + 7 tasks, each with at most two outputs of 1 KiB.
fn tiny_rings() -> CallConfig {
    let mut config = rings(WINDOW as u64, 0, 16);
    config.runtime_env.ring_heap = [6 << 10, 7 << 10, 7 << 10, 15 << 10];
    config
}

fn check(worker: &Worker, seed: u64, config: &CallConfig) -> Plan {
    let callable = Callable::new("random", orchestrate).kernel(0, "cube", CoreKind::Aic, kernel);
    let callable = worker
        .register(callable.kernel(1, "vector", CoreKind::Aiv, kernel))
        .unwrap();
    let mut buffers = vec![vec![0u8; BYTES]; EXTERNAL];
    let args = buffers
        .iter_mut()
        .fold(Args::new(), |args, buffer| args.inout(buffer, &[BYTES]));
    let outcome = worker.run(&callable, args.scalar(seed), config).unwrap();
    let (plan, _) = Plan::new(seed);
    assert_eq!(outcome.tasks, plan.nodes.len() as u64);
    assert!(
        buffers == plan.run_serially(),
        "seed {seed} differs from the serial run"
    );
    plan
}

#[test]
fn random_graphs_match_serial_execution() {
    let workers = [
        worker(),
        worker_with(Platform::A5Sim, |_| {}),
        worker_with(Platform::A2a3Sim, |config| config.clusters = Some(1)),
    ];
    for seed in 0..900 {
        let mut config = if seed % 7 == 0 {
            CallConfig::default()
        } else {
            tiny_rings()
        };
        config.aicpu_thread_num = [0, 2, 3, 0][seed % 4];
        check(&workers[seed % 3], seed as u64, &config);
    }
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
            (1000..1010).for_each(|seed| drop(check(&worker, seed, &tiny_rings())));
            crate::run_chain(&worker, 20_000, &rings(64, 0, 0));
        });
        let result = runs.join();
        done.store(true, Relaxed);
        result.unwrap();
    });
}

#[test]
#[cfg(feature = "dfx")]
fn the_recorded_graph_orders_every_conflict_whatever_the_rings() {
    use std::collections::BTreeSet;

    use simpler_artifacts::deps::Deps;

    let (worker, folder) = (worker(), tempfile::tempdir().unwrap());
    for seed in 0..12 {
        let [(plan, tiny), (_, roomy)] = [tiny_rings(), CallConfig::default()].map(|mut config| {
            (config.enable_dep_gen, config.output_prefix) = (true, folder.path().into());
            (
                check(&worker, seed, &config),
                Deps::read(&folder.path().join("deps.json")).unwrap(),
            )
        });
        let edges = |deps: &Deps| {
            BTreeSet::from_iter(deps.edges().iter().map(|edge| (edge.succ, edge.pred)))
        };
        assert_eq!(edges(&tiny), edges(&roomy), "seed {seed}");
        let mut ancestors: HashMap<TaskId, BTreeSet<TaskId>> = HashMap::new();
        for (task, node) in tiny.tasks().iter().zip(&plan.nodes) {
            let preds = tiny
                .edges()
                .iter()
                .filter(|edge| edge.succ == task.id)
                .map(|edge| edge.pred);
            let all = BTreeSet::from_iter(
                preds.flat_map(|pred| ancestors[&pred].iter().copied().chain([pred])),
            );
            assert!(
                node.conflicts
                    .iter()
                    .all(|&earlier| all.contains(&tiny.tasks()[earlier].id)),
                "seed {seed}"
            );
            ancestors.insert(task.id, all);
        }
        assert_eq!(ancestors.len(), plan.nodes.len());
    }
}
