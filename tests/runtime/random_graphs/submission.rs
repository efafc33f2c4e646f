//! A plan as an orchestration function and kernels.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simpler::device::{Kernel, Orchestration, Result, Task, Tensor};
use simpler::{Args, CallConfig, Callable, CoreKind, DataType, Outcome, TaskId, Worker};

use super::model::{absorb, emit, initial_buffers};
use super::plan::{BYTES, EXTERNAL, Item, Node, Plan, SHAPES, Use, View};

/// An orchestration function captures nothing, so it finds its plan here by a scalar, and leaves
/// the ids of its tasks.
static PLANS: Mutex<BTreeMap<u64, Arc<Plan>>> = Mutex::new(BTreeMap::new());
static IDS: Mutex<BTreeMap<u64, Vec<TaskId>>> = Mutex::new(BTreeMap::new());
static NEXT_KEY: AtomicU64 = AtomicU64::new(0);

pub(super) struct Run {
    pub(super) outcome: Outcome,
    pub(super) buffers: Vec<Vec<u8>>,
    pub(super) ledger: Vec<u64>,
    #[cfg_attr(not(feature = "dfx"), expect(dead_code))]
    pub(super) ids: Vec<TaskId>,
}

pub(super) fn run(worker: &Worker, plan: &Arc<Plan>, config: &CallConfig) -> simpler::Result<Run> {
    let callable = worker.register(
        Callable::new("random", orchestrate)
            .kernel(0, "cube", CoreKind::Aic, kernel::<0>)
            .kernel(1, "vector0", CoreKind::Aiv, kernel::<1>)
            .kernel(2, "vector1", CoreKind::Aiv, kernel::<2>),
    )?;
    let key = NEXT_KEY.fetch_add(1, Relaxed);
    let cells = plan.expected.ledger.len();
    PLANS.lock().unwrap().insert(key, plan.clone());
    // A plan may have no cells, but an argument needs some bytes.
    let mut buffers = initial_buffers();
    let mut ledger = vec![0u64; cells + 1];
    let args = (buffers.iter_mut()).fold(Args::new(), |args, buffer| args.inout(buffer, &[BYTES]));
    let outcome = worker.run(
        &callable,
        args.inout(&mut ledger, &[cells + 1]).scalar(key),
        config,
    )?;
    ledger.truncate(cells);
    let ids = IDS.lock().unwrap().remove(&key).unwrap();
    Ok(Run {
        outcome,
        buffers,
        ledger,
        ids,
    })
}

fn orchestrate(o: &mut Orchestration) -> Result {
    let key = o.scalar(0)?;
    let plan = PLANS.lock().unwrap().remove(&key).unwrap();
    let mut submitter = Submitter {
        plan: &plan,
        buffers: (0..EXTERNAL)
            .map(|index| o.tensor(index))
            .collect::<Result<_>>()?,
        ledger: o.tensor(EXTERNAL)?,
        ids: Vec::new(),
        carry: 0,
    };
    submitter.items(o, &plan.root)?;
    IDS.lock().unwrap().insert(key, submitter.ids);
    Ok(())
}

struct Submitter<'a, 'run> {
    plan: &'a Plan,
    buffers: Vec<Tensor<'run>>,
    ledger: Tensor<'run>,
    ids: Vec<TaskId>,
    carry: u64,
}

impl<'run> Submitter<'_, 'run> {
    fn items(&mut self, o: &mut Orchestration<'run>, items: &[Item]) -> Result {
        items.iter().try_for_each(|item| match item {
            Item::Task(index) => self.task(o, &self.plan.nodes[*index]),
            Item::Scope { manual: true, body } => o.manual_scope(|o| self.items(o, body)),
            Item::Scope { body, .. } => o.scope(|o| self.items(o, body)),
            Item::Read(element) => self.read(o, &self.view(element)?),
            Item::Write(element, value) => write(o, &self.view(element)?, *value),
        })
    }

    fn read(&mut self, o: &mut Orchestration<'run>, element: &Tensor<'run>) -> Result {
        let size = element.data_type().size();
        let value: u32 = match size {
            1 => o.read::<u8>(element, &[0, 0])?.into(),
            2 => o.read::<u16>(element, &[0, 0])?.into(),
            _ => o.read(element, &[0, 0])?,
        };
        for &byte in &value.to_le_bytes()[..size] {
            absorb(&mut self.carry, byte.into());
        }
        Ok(())
    }

    fn view(&self, view: &View) -> Result<Tensor<'run>> {
        let (size, shape) = SHAPES[view.shape];
        let data_type = [DataType::Uint8, DataType::Uint16, DataType::Uint32][size / 2];
        let mut tensor = self.buffers[view.buffer].reinterpret(data_type, &shape)?;
        if view.manual_dep {
            tensor = tensor.manual_dep();
        }
        for (dim, [start, end, step]) in view.axes.into_iter().enumerate() {
            tensor = tensor.slice(dim, start..end)?.step_by(dim, step)?;
        }
        tensor.transpose(0, view.transposed.into())
    }

    fn task(&mut self, o: &mut Orchestration<'run>, node: &Node) -> Result {
        let existing = node.args.iter().filter(|arg| !arg.0.is_new());
        let views = existing
            .map(|arg| self.view(&arg.1))
            .collect::<Result<Vec<_>>>()?;
        let cells = self.ledger.slice(0, node.cells.clone())?;
        let mut task = form(node);
        let mut reads = 0u32;
        let mut writes = 0u32;
        let mut bit = 1;
        for (at, (how, _)) in node.args.iter().enumerate() {
            match how {
                Use::Tested => continue,
                Use::Input => task.input(&views[at]),
                Use::InOut => task.inout(&views[at]),
                Use::Overwrite => task.output_existing(&views[at]),
                Use::Untracked => task.no_dep(&views[at]),
                Use::Fresh => task.output(DataType::Uint32, &SHAPES[0].1),
                Use::Filled(value) => task.output_filled(*value, &SHAPES[0].1),
            };
            reads |= u32::from(how.is_read()) * bit;
            writes |= u32::from(how.is_written()) * bit;
            bit *= 2;
        }
        if let Some((comparison, target)) = node.predicate {
            task.predicate(&views[0], comparison, target);
        }
        if !node.lanes.is_empty() {
            task.output_existing(&cells)
                .scalar(self.carry ^ node.cells.start as u64)
                .scalar(node.micros)
                .scalar(reads)
                .scalar(writes)
                .scalar(node.lanes.iter().map(|lane| 1u32 << lane).sum::<u32>())
                .scalar(u32::from(node.sync_start));
        }
        let submitted = o.submit(task.after(node.after.iter().map(|&it| self.ids[it])))?;
        self.ids.push(submitted.id());
        for output in 0..node.args.len() - views.len() {
            self.buffers.push(submitted.output(output)?);
        }
        Ok(())
    }
}

fn write(o: &mut Orchestration, element: &Tensor, value: u32) -> Result {
    match element.data_type().size() {
        1 => o.write(element, &[0, 0], value as u8),
        2 => o.write(element, &[0, 0], value as u16),
        _ => o.write(element, &[0, 0], value),
    }
}

fn form<'a>(node: &Node) -> Task<'a> {
    let on = |lane: u16| node.lanes.contains(&lane.into()).then_some(lane);
    let mut task = match node.lanes[..] {
        [] if node.is_allocation => Task::allocation(),
        [] => Task::dummy(),
        [0] => Task::aic(0),
        [1] => Task::aiv(1),
        _ => Task::mix(on(0), on(1), on(2)),
    };
    if node.blocks > 1 {
        task.blocks(node.blocks);
    }
    if node.sync_start {
        task.sync_start();
    }
    if let Some(slot) = node.timing_slot {
        task.timing_slot(slot);
    }
    if node.early_resolve {
        task.allow_early_resolve();
    }
    task
}

/// Each lane of each block is one part of its task, and takes its share of every tensor's rows.
///
/// Scalars: the first state, the duration, bit masks of the tensors to read and to write and of the
/// task's lanes, and whether the blocks start together. The last tensor has a cell for each part.
fn kernel<const LANE: usize>(k: &Kernel) -> Result {
    let mask = k.scalar::<u32>(4)?;
    let cells = k.tensor(k.tensor_count() - 1)?;
    let lanes = mask.count_ones() as usize;
    let part = k.block_index() * lanes + (mask & ((1 << LANE) - 1)).count_ones() as usize;
    let parts = k.block_count() * lanes;
    let cell = cells.slice(0, part..part + 1)?;
    // The cell starts at zero, so a part that runs twice shows.
    let mut state = k.scalar::<u64>(0)? ^ k.load::<u64>(&cell)?[0];
    absorb(
        &mut state,
        (2 * part + if lanes > 1 { k.lane() } else { 0 }) as u64,
    );
    for share in shares(k, k.scalar(2)?, part, parts)? {
        for byte in load_bytes(k, &share)? {
            absorb(&mut state, byte.into());
        }
    }
    // Without a declared cost the virtual clock would measure one, and a seed would not repeat.
    k.declare_cost(Duration::from_nanos(200));
    k.spend(Duration::from_micros(k.scalar::<u64>(1)? >> (part % 3)));
    let gang = if k.scalar::<u32>(5)? != 0 {
        parts
    } else {
        lanes
    };
    if gang > 1 {
        let next = part - part % gang + (part + 1) % gang;
        k.store(&cell, &[state])?;
        k.barrier()?;
        absorb(
            &mut state,
            k.load::<u64>(&cells.slice(0, next..next + 1)?)?[0],
        );
        k.barrier()?;
    }
    k.store(&cell, &[state])?;
    for share in shares(k, k.scalar(3)?, part, parts)? {
        let len = share.len() * share.data_type().size();
        store_bytes(
            k,
            &share,
            &Vec::from_iter((0..len).map(|_| emit(&mut state))),
        )?;
    }
    Ok(())
}

fn shares<'a>(k: &Kernel<'a>, mask: u32, part: usize, parts: usize) -> Result<Vec<Tensor<'a>>> {
    let mut shares = Vec::new();
    for index in (0..k.tensor_count()).filter(|index| mask >> index & 1 != 0) {
        let tensor = k.tensor(index)?;
        let [rows, _] = tensor.dims()?;
        if part < rows {
            shares.push(tensor.slice(0, part..rows)?.step_by(0, parts)?);
        }
    }
    Ok(shares)
}

fn load_bytes(k: &Kernel, tensor: &Tensor) -> Result<Vec<u8>> {
    Ok(match tensor.data_type().size() {
        1 => k.load::<u8>(tensor)?.to_vec(),
        2 => {
            Vec::from_iter(k.load::<u16>(tensor)?.iter().map(|x| x.to_le_bytes())).into_flattened()
        }
        _ => {
            Vec::from_iter(k.load::<u32>(tensor)?.iter().map(|x| x.to_le_bytes())).into_flattened()
        }
    })
}

fn store_bytes(k: &Kernel, tensor: &Tensor, bytes: &[u8]) -> Result {
    let halves = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    match tensor.data_type().size() {
        1 => k.store(tensor, bytes),
        2 => k.store(tensor, &Vec::from_iter(halves)),
        _ => k.store(tensor, &Vec::from_iter(words)),
    }
}
