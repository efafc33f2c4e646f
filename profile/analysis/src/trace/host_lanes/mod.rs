//! Draws a log's host spans into a trace: a process for each process and a lane for each thread.
//!
//! Spans on a device's clock are never drawn here, as no offset between the clocks is known.

mod labels;
mod names;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use simpler_abi::Nanos;
use simpler_capture::log::attributes::{RUN_ID, SLOT, SLOT_ID, TASK_SLOT};
use simpler_capture::log::{Span, span_names};

use crate::model::runs::Family;
use crate::model::span_log::SpanLog;
use crate::trace::{SliceId, Trace};

pub(crate) use labels::{add_anchors, add_unaligned, describe};

const ARROW: &str = "task dispatch";

/// How a process of the log appears in a trace.
pub(crate) struct Process {
    pub(crate) pid: u32,
    /// 0 for a node, 1 for a chip child and 2 for a third party.
    pub(crate) sort_index: u32,
    pub(crate) name: String,
}

/// Draws the host spans, and an arrow from each submit to its dispatches.
///
/// `key` is given a span's index, which [`describe`] takes. `place` may renumber and rename each
/// process. `interval` gives a span's times on the trace's axis, or `None` to leave it out. Returns
/// each span's slice.
pub(crate) fn draw<K>(
    log: &SpanLog,
    trace: &mut Trace<K>,
    key: impl Fn(usize) -> K,
    mut place: impl FnMut(Process) -> Process,
    interval: impl Fn(usize) -> Option<[Nanos; 2]>,
) -> Vec<Option<SliceId>> {
    let order = log.host_spans();
    let mut processes = BTreeMap::<u32, BTreeMap<u32, Vec<usize>>>::new();
    for &index in &order {
        let span = log.span(index);
        let threads = processes.entry(span.pid).or_default();
        threads.entry(span.tid).or_default().push(index);
    }
    let slots = pipeline_slots(log);
    let tids = processes.values().flat_map(BTreeMap::keys);
    let mut spare_tid = tids.max().copied().unwrap_or_default();
    let mut tracks = vec![None; log.len()];
    for (pid, threads) in processes {
        let process = place(names::process(pid, spans(log, threads.values().flatten())));
        for (tid, indices) in threads {
            for (slot, indices) in split_by_slot(log, &slots, indices) {
                let (lane, name) = match slot {
                    None => (tid, names::thread(tid, spans(log, &indices))),
                    Some(slot) => {
                        spare_tid = spare_tid.wrapping_add(1);
                        (spare_tid, format!("pipeline slot {slot} (tid {tid})"))
                    }
                };
                let track = trace.nested_track(process.pid, lane, name);
                (indices.iter()).for_each(|&index| tracks[index] = Some(track));
            }
        }
        trace.process(process.pid, process.sort_index, process.name);
    }

    let mut slices = vec![None; log.len()];
    for &index in &order {
        let drawn = tracks[index].zip(interval(index));
        slices[index] = drawn.map(|(track, times)| trace.slice(track, times, key(index)));
    }
    for (submit, dispatch) in dispatches(log, &order) {
        if let (Some(from), Some(to)) = (slices[submit], slices[dispatch]) {
            let (left, arrived) = (trace.interval(from)[1], trace.interval(to)[0]);
            trace.arrow(ARROW, from.at(left.min(arrived)), to.at(arrived));
        }
    }
    slices
}

fn spans<'a>(
    log: &'a SpanLog,
    indices: impl IntoIterator<Item = &'a usize>,
) -> impl Iterator<Item = Span<'a>> {
    indices.into_iter().map(|&index| log.span(index))
}

/// What follows the level's word in the name of a node's span, such as `submit`.
pub(crate) fn node_leaf<'a>(span: &Span<'a>) -> Option<&'a str> {
    let (_, leaf) = span.name.split_once('.')?;
    (Family::of(span.name) == Family::Node).then_some(leaf)
}

/// The staging slot that each run held, by its `pid` and `inv`.
fn pipeline_slots(log: &SpanLog) -> FxHashMap<(u32, u64), u64> {
    let slots = log.runs.invocations.iter().filter_map(|run| {
        let slot = log.span(run.root?.index as usize).get(SLOT_ID)?;
        Some(((run.pid, run.inv), slot))
    });
    slots.collect()
}

/// A thread that had several runs in flight gets a lane for each slot, since one run would
/// otherwise seem to be part of another. Spans with no slot stay on the thread's own lane.
fn split_by_slot(
    log: &SpanLog,
    slots: &FxHashMap<(u32, u64), u64>,
    thread: Vec<usize>,
) -> BTreeMap<Option<u64>, Vec<usize>> {
    let roots = (thread.iter()).filter(|&&index| log.span(index).name == span_names::RUN);
    let roots: Vec<_> = roots.map(|&index| log.interval(index)).collect();
    let interleaved = roots.windows(2).any(|pair| pair[1][0] < pair[0][1]);
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for index in thread {
        let span = log.span(index);
        let splits = interleaved && Family::of(span.name) == Family::Chip;
        let slot = splits.then(|| slots.get(&(span.pid, span.inv))).flatten();
        lanes.entry(slot.copied()).or_default().push(index);
    }
    lanes
}

/// Pairs each dispatch with the last submit of its task that starts no later. Task slots are reused.
fn dispatches(log: &SpanLog, order: &[usize]) -> Vec<(usize, usize)> {
    let with_leaf = |leaf| {
        order.iter().filter_map(move |&index| {
            let span = log.span(index);
            node_leaf(&span).filter(|&found| found == leaf)?;
            Some((task(&span)?, span.ts, index))
        })
    };
    let mut submits: Vec<_> = with_leaf("submit").collect();
    submits.sort_unstable();
    let pairs = with_leaf("dispatch").filter_map(|(task, start, dispatch)| {
        let later = submits.partition_point(|submit| (submit.0, submit.1) <= (task, start));
        let &(submitted, _, submit) = submits[..later].last()?;
        (submitted == task).then_some((submit, dispatch))
    });
    pairs.collect()
}

/// The process, run and slot of the task that a node's span is about.
fn task(span: &Span<'_>) -> Option<(u32, u64, u64)> {
    let slot = span.get(TASK_SLOT).or_else(|| span.get(SLOT));
    Some((span.pid, span.get(RUN_ID)?, slot?))
}
