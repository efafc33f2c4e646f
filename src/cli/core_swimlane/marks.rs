//! Replays a task on the built-in simulator, whose lanes are the sections that kernels mark.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use simpler::device::{self, Amount, Orchestration, OrchestrationFn, Task};
use simpler::{Args, CallConfig, DataType, Platform, Worker, WorkerConfig, bf16, f16};
use simpler_abi::{Chip, Nanos, Scalar, TensorDescriptor, Width};
use simpler_analysis::core_swimlane::draw;
use simpler_capture::args_dump::{Dump, Role, Stage};
use simpler_capture::file_names;
use simpler_capture::pipe_trace::{self, PipeTrace, Slice};
use simpler_capture::tensor_file::Array;
use simpler_graph::{Arguments, descriptor_of};
use simpler_host::{Backend, Callable, Open};
use simpler_sim::{Marks, Section, Simulator};

use super::argument::{Argument, Origin};
use super::task::Replay;
use super::{Comparison, Options, Summary};
use crate::cli::run::folder::make_room;

const SOURCE: &str = "the kernels' marks, on this machine's CPUs; they are not a chip's";
/// What the rehearsal's outputs start as, where those of the traced run start as zeros.
const UNWRITTEN: u8 = 0xFF;

/// What [`orchestrate`] submits. An orchestration function can capture nothing.
static PLAN: OnceLock<Plan> = OnceLock::new();

struct Plan {
    lanes: [Option<u16>; 3],
    blocks: u16,
    sync_start: bool,
    tensors: Vec<(Role, TensorDescriptor)>,
    scalars: Vec<(DataType, u64)>,
}

/// A simulator that keeps its kernels' marks.
#[derive(Debug)]
struct Marked(Platform, Chip, Marks);

impl Open for Marked {
    fn open(&self, config: &WorkerConfig) -> simpler::Result<Box<dyn Backend>> {
        let simulator = Simulator::new(self.0.name(), self.1, config)?;
        Ok(Box::new(simulator.with_marks(self.2.clone())))
    }
}

pub(super) fn replay(
    replay: &Replay,
    dump: &Dump,
    options: &Options,
    folder: &Path,
) -> Result<Summary> {
    let arguments = || replay.arguments.iter();
    let scalars = arguments().filter(|it| it.view.is_none());
    let plan = Plan {
        lanes: replay.lanes,
        blocks: replay.blocks,
        sync_start: options.sync_start,
        tensors: arguments()
            .filter_map(|it| Some((it.entry.role, it.view?)))
            .collect(),
        scalars: scalars.map(|it| (it.entry.dtype, it.bits)).collect(),
    };
    ensure!(PLAN.set(plan).is_ok(), "a process replays one task");

    let (platform, chip) = (options.simulator(), options.simulator().chip());
    let marks = Marks::default();
    let worker = Worker::new(Marked(platform, chip, marks.clone()))?;
    let callable = worker.register(Callable {
        orchestration: Arc::new(orchestrate as OrchestrationFn),
        ..replay.program.clone()
    })?;
    let run = |blank| {
        let buffers = replay.tensors().map(|tensor| buffer(tensor, blank));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let args = buffers.iter_mut().fold(Args::new(), |args, buffer| {
            let shape = buffer.shape().to_vec();
            args.inout_bytes(DataType::Uint8, buffer.bytes_mut(), &shape)
        });
        let ran = worker.run(&callable, args, &CallConfig::default());
        ran.context("the replay failed; a task may need --restore-arg all, or --sync-start")?;
        anyhow::Ok((buffers, marks.take()))
    };
    // The rehearsal takes the page faults, and shows which elements the task leaves alone.
    let ((rehearsed, _), (buffers, sections)) = (run(UNWRITTEN)?, run(0)?);

    let pipes = pipes(&sections, &replay.program, chip);
    let output = folder.join(file_names::CORE_TRACE);
    make_room(&output)?;
    Ok(Summary {
        source: Some(SOURCE),
        outputs: compare(replay, dump, [&rehearsed, &buffers])?,
        report: Some(draw(&pipes, (Some(replay.id), SOURCE), &output)?),
        ..Summary::default()
    })
}

/// A tensor's buffer, in rows, since one dimension has only 32 bits.
fn buffer(tensor: &Argument, blank: u8) -> Result<Array> {
    const ROW: usize = 64;
    let rows = tensor.size().div_ceil(ROW).max(1);
    let mut buffer = Array::zeros(DataType::Uint8, vec![rows, ROW])?;
    if tensor.entry.role == Role::Output && tensor.origin == Origin::Zeros {
        buffer.bytes_mut().fill(blank);
    }
    tensor.fill(&mut buffer.bytes_mut()[..tensor.size()]);
    Ok(buffer)
}

fn orchestrate(o: &mut Orchestration<'_>) -> device::Result {
    let plan = PLAN.get().expect("the plan is set before the run");
    let mut views = Vec::new();
    for (index, &(_, mut view)) in plan.tensors.iter().enumerate() {
        let buffer = *descriptor_of(&o.tensor(index)?);
        (view.buffer_addr, view.buffer_size) = (buffer.buffer_addr, buffer.buffer_size);
        if !view.is_consistent() {
            return Err(device::Error::new("a view lies outside its buffer"));
        }
        views.push(view);
    }
    // SAFETY: each view is consistent, and its buffer is an argument of this run.
    let views = unsafe { Arguments::new(&views, &[]) };
    let tensors = (0..plan.tensors.len()).map(|index| views.tensor(index));
    let tensors = tensors.collect::<device::Result<Vec<_>>>()?;

    let [aic, aiv0, aiv1] = plan.lanes;
    let mut task = Task::mix(aic, aiv0, aiv1);
    task.blocks(plan.blocks.into());
    if plan.sync_start {
        task.sync_start();
    }
    for (tensor, (role, _)) in tensors.iter().zip(&plan.tensors) {
        match role {
            Role::Input => task.input(tensor),
            Role::Output => task.output_existing(tensor),
            Role::Inout => task.inout(tensor),
        };
    }
    for &(dtype, bits) in &plan.scalars {
        match dtype {
            DataType::Float32 => task.scalar(Scalar::decode::<f32>(bits)),
            DataType::Float16 => task.scalar(Scalar::decode::<f16>(bits)),
            DataType::Bfloat16 => task.scalar(Scalar::decode::<bf16>(bits)),
            DataType::Int8 => task.scalar(bits as i8),
            DataType::Int16 => task.scalar(bits as i16),
            DataType::Int32 => task.scalar(bits as i32),
            DataType::Int64 => task.scalar(bits.cast_signed()),
            DataType::Uint8 => task.scalar(bits as u8),
            DataType::Uint16 => task.scalar(bits as u16),
            DataType::Uint32 => task.scalar(bits as u32),
            _ => task.scalar(bits),
        };
    }
    o.submit(&task).map(drop)
}

/// Compares what the task wrote with the dump, if it was given all that the dumped task had and
/// the dump has all that it left.
fn compare(
    replay: &Replay,
    dump: &Dump,
    [rehearsed, buffers]: [&[Array]; 2],
) -> Result<Option<Comparison>> {
    let is_as_dumped = |argument: &Argument| match argument.origin {
        Origin::Dumped | Origin::Restored(_) => true,
        Origin::Zeros => argument.entry.role == Role::Output,
        Origin::Set(_) => false,
    };
    let has_dumped_blocks = |it: &Argument| it.entry.block_num == replay.blocks;
    if !replay
        .arguments
        .iter()
        .all(|it| is_as_dumped(it) && has_dumped_blocks(it))
    {
        return Ok(None);
    }
    let mut comparison = Comparison::default();
    for (tensor, (rehearsed, buffer)) in replay.tensors().zip(rehearsed.iter().zip(buffers)) {
        let (slot, size) = (tensor.entry.index, tensor.entry.dtype.size());
        if tensor.entry.role == Role::Input {
            continue;
        }
        let mut entries = dump.entries.iter();
        let after =
            entries.find(|it| (it.task, it.index, it.stage) == (replay.id, slot, Stage::After));
        let Some(after) =
            after.filter(|it| it.is_whole() && it.bin_size == tensor.entry.whole_size())
        else {
            return Ok(None);
        };
        for (expected, at) in dump.payload(after)?.chunks(size).zip(tensor.places()) {
            let [first, found] = [rehearsed, buffer].map(|it| &it.bytes()[at..][..size]);
            if first != &[UNWRITTEN; 8][..size] || found != &[0; 8][..size] {
                comparison.compared += 1;
                comparison.different += u64::from(found != expected);
            }
        }
    }
    Ok(Some(comparison).filter(|it| it.compared != 0))
}

/// The sections on a time axis from 0, with cores named as msprof names them.
fn pipes(sections: &[Section], program: &Callable, chip: Chip) -> PipeTrace {
    let origin = sections.iter().map(|it| it.start.0).min().unwrap_or(0);
    let (mut trace, mut tracks) = (PipeTrace::default(), BTreeMap::new());
    for section in sections {
        let Section { core, pipe, .. } = *section;
        let track = *tracks.entry((core, pipe)).or_insert_with(|| {
            let (cluster, lane) = Width {
                clusters: chip.clusters,
            }
            .place(core);
            let lane = ["cubecore0", "veccore0", "veccore1"][lane as usize];
            trace.tracks.push(pipe_trace::Track {
                core: format!("core{cluster}.{lane}"),
                pipe: pipe.name().to_owned(),
                sort_index: Some(pipe as i64),
            });
            trace.tracks.len() - 1
        });
        let kernel = program.kernel_name(section.kernel.into());
        let amount = match section.amount {
            Amount::Bytes(count) => Some(("bytes", count)),
            Amount::Operations(count) => Some(("operations", count)),
            _ => None,
        };
        let args = amount.map(|(unit, count)| (unit.to_owned(), count.to_string()));
        trace.slices.push(Slice {
            track,
            name: format!("{kernel} {}", pipe.name()),
            start: Nanos(section.start.0 - origin),
            end: Nanos(section.end.0.max(section.start.0) - origin),
            args: args.into_iter().collect(),
        });
    }
    trace
}
