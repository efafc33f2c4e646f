//! Replays a task on the built-in simulator, on its virtual clock. The lanes show the kernels' tile
//! instructions, and the sections that they mark.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use simpler_abi::{Chip, Nanos, Width};
use simpler_analysis::core_swimlane::{TraceFile, draw};
use simpler_analysis::text::Printable;
use simpler_capture::CaptureFile;
use simpler_capture::args_dump::{Dump, Role, Stage};
use simpler_capture::charges::Source;
use simpler_capture::pipe_trace::{self, PipeTrace, Slice};
use simpler_capture::tensor_file::Array;
use simpler_host::{Backend, BackendFactory, Callable};
use simpler_sim::{Amount, Marked, Marks, Simulator, whole};

use super::argument::{Argument, Origin};
use super::plan;
use super::request::Request;
use super::summary::{Comparison, Summary};
use super::task::Replay;
use crate::{Args, CallConfig, DataType, Platform, SimClock, Worker, WorkerConfig};

/// What the rehearsal's outputs start as, where those of the traced run start as zeros.
const UNWRITTEN: u8 = 0xFF;

/// A simulator that keeps its kernels' marks.
#[derive(Debug)]
struct Marking(Platform, Chip, Marks);

impl BackendFactory for Marking {
    fn adjust(&self, config: &mut WorkerConfig) {
        config.sim_clock = SimClock::Virtual;
    }

    fn open(&self, config: &WorkerConfig) -> crate::Result<Box<dyn Backend>> {
        let simulator = Simulator::new(self.0.name(), self.1, config)?;
        Ok(Box::new(simulator.with_marks(self.2.clone())))
    }
}

pub(super) fn replay(
    replay: &Replay,
    dump: &Dump,
    request: &Request,
    folder: &Path,
) -> Result<Summary> {
    let plan = plan::encode(replay, request.sync_start);
    let platform = request.simulator();
    let chip = platform.chip();
    let marks = Marks::default();
    let worker = Worker::new(Marking(platform, chip, marks.clone()))?;
    let callable = worker.register(Callable {
        orchestration: simpler_host::Code::Orchestration(plan::orchestrate),
        ..replay.program.clone()
    })?;
    let run = |blank| {
        let buffers = replay.tensors().map(|tensor| buffer(tensor, blank));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let args = buffers.iter_mut().fold(Args::new(), |args, buffer| {
            let shape = buffer.shape().to_vec();
            args.inout_bytes(DataType::Uint8, buffer.bytes_mut(), &shape)
        });
        let args = args.input(&plan, &[plan.len()]);
        let ran = worker.run(&callable, args, &CallConfig::default());
        ran.context("the replay failed; a task may need --restore-arg all, or --sync-start")?;
        anyhow::Ok((buffers, marks.take()))
    };
    // The rehearsal takes the page faults, and shows which elements the task leaves alone.
    let (rehearsed, _) = run(UNWRITTEN)?;
    let (buffers, kernels) = run(0)?;

    let pipes = pipes(&kernels, &replay.program, chip);
    let source = source(&kernels, &replay.program, chip);
    let output = folder.join(CaptureFile::Pipes.name());
    Ok(Summary {
        outputs: compare(replay, dump, &rehearsed, &buffers)?,
        report: Some(draw(&pipes, replay.id, &source, TraceFile::Usual(&output))?),
        source: Some(source),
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

/// Compares what the task wrote with the dump, if it was given all that the dumped task had and
/// the dump has all that it left.
fn compare(
    replay: &Replay,
    dump: &Dump,
    rehearsed: &[Array],
    buffers: &[Array],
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
        let slot = tensor.entry.index;
        let size = tensor.entry.dtype.size();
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

/// Says where each kernel's times come from.
fn source(kernels: &[Marked], program: &Callable, chip: Chip) -> String {
    let mut names = BTreeMap::<Source, BTreeSet<_>>::new();
    for kernel in kernels {
        let name = program.kernel_name(kernel.kernel.into());
        names.entry(kernel.source).or_default().insert(name);
    }
    let clause = |(source, names): (Source, BTreeSet<_>)| {
        let what = match source {
            Source::Modelled if chip == Chip::A2A3 => "modelled, alone on the chip",
            Source::Modelled => "modelled, alone on the chip, and not calibrated for it",
            Source::Declared => "a declared cost, shared among the pipes as on this machine's CPU",
            Source::CpuTime => "this machine's CPU time, and not a chip's",
        };
        let names = Vec::from_iter(names.iter().map(|name| Printable(name).to_string()));
        format!("{what} ({})", names.join(", "))
    };
    Vec::from_iter(names.into_iter().map(clause)).join("; ")
}

/// The spans on a time axis from 0, with cores named as msprof names them.
fn pipes(kernels: &[Marked], program: &Callable, chip: Chip) -> PipeTrace {
    let spans = || (kernels.iter()).flat_map(|it| it.spans.iter().map(move |span| (it, span)));
    let origin = spans().map(|it| it.1.start).fold(f64::INFINITY, f64::min);
    let since = |time: f64| Nanos(whole(time - origin));
    let mut trace = PipeTrace::default();
    let mut tracks = HashMap::new();
    for (marked, span) in spans() {
        let core = marked.core;
        let pipe = span.pipe;
        let track = *tracks.entry((core.0, pipe as u8)).or_insert_with(|| {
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
        let kernel = program.kernel_name(marked.kernel.into());
        let args = span.amount.map(|amount| match amount {
            Amount::Bytes(count) => ("bytes".to_owned(), count.to_string()),
            Amount::Operations(count) => ("operations".to_owned(), count.to_string()),
        });
        trace.slices.push(Slice {
            track,
            name: format!("{kernel} {}", span.name),
            start: since(span.start),
            end: since(span.end),
            args: args.into_iter().collect(),
        });
    }
    trace
}
