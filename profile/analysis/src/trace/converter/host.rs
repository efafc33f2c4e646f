//! One host's spans, and which of them belong to a capture.

use rustc_hash::FxHashMap;
use simpler_abi::Nanos;
use simpler_capture::CaptureDir;
use simpler_capture::log::attributes::{DISPATCH_ID, Key, RUN_ID, TASK_SLOT, WORKER_ID};
use simpler_capture::log::{Span, span_names};
use simpler_capture::nodes::{DispatchIdentity, NodeClock};
use simpler_capture::swimlane::{HostTimeline, Swimlane};

use super::axis::{Join, refuse_virtual};
use crate::Error;
use crate::model::span_log::SpanLog;
use crate::trace::host_lanes::node_leaf;

/// The processes that share a clock.
pub(crate) struct Host {
    /// `None` for the root.
    pub(crate) node: Option<u16>,
    /// A node without one has no place on the axis.
    pub(crate) clock: Option<NodeClock>,
    pub(crate) log: SpanLog,
    runs: Vec<Run>,
    /// The spans of the submits to chips, by `run_id` and `task_slot`, in order.
    submits: FxHashMap<[u64; 2], Vec<usize>>,
    /// By the same key, when each task begins within its graph on the virtual clock.
    virtual_starts: FxHashMap<[u64; 2], Nanos>,
}

/// A chip's run, as the log has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) pid: u32,
    pub(crate) inv: u64,
    /// Its `runner_run` span.
    pub(super) runner: usize,
    /// Its `chip.run` span.
    pub(super) root: Option<usize>,
    /// Its `run_id` and `dispatch_id`, if it ran for a parent.
    ids: Option<[u64; 2]>,
}

/// What a capture's folder says about the run that made it.
pub(crate) struct RunIds {
    /// For a chip that ran for a parent.
    pub(crate) dispatch: Option<DispatchIdentity>,
    pid: Option<u32>,
    inv: Option<u64>,
}

impl RunIds {
    pub(crate) fn read(dir: &CaptureDir) -> Result<Self, Error> {
        Ok(Self {
            dispatch: DispatchIdentity::read(dir.path())?,
            pid: dir.manifest().and_then(|it| it.pid),
            inv: dir.manifest().and_then(|it| it.inv),
        })
    }

    /// The process that drove the chip.
    pub(super) fn pid(&self) -> Option<u32> {
        self.pid.or_else(|| self.dispatch.as_ref()?.host_pid)
    }

    fn may_be(&self, run: &Run) -> bool {
        let dispatch = self.dispatch.as_ref().zip(run.ids);
        self.pid().is_none_or(|pid| pid == run.pid)
            && self.inv.is_none_or(|inv| inv == run.inv)
            && dispatch.is_none_or(|(it, ids)| ids == [it.run_id, it.endpoint_dispatch_id])
    }
}

/// Why a capture has no run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoRun {
    #[error("no runner_run span holds its records; is the log from another run?")]
    None,
    #[error("it has no clock anchors, and {0} runner_run spans could hold its records")]
    Several(usize),
}

impl Host {
    /// The root host, whose processes wrote `log`.
    pub(crate) fn new(log: SpanLog) -> Self {
        let mut roots = FxHashMap::default();
        let mut runs = Vec::new();
        let mut submits = FxHashMap::<_, Vec<_>>::default();
        for index in log.host_spans() {
            let span = log.span(index);
            match span.name {
                span_names::RUN => _ = roots.insert((span.pid, span.inv), index),
                span_names::RUNNER_RUN => {
                    let root = roots.get(&(span.pid, span.inv)).copied();
                    let ids = root.and_then(|it| numbers(&log.span(it), [RUN_ID, DISPATCH_ID]));
                    runs.push(Run {
                        pid: span.pid,
                        inv: span.inv,
                        runner: index,
                        root,
                        ids: ids.filter(|&ids| ids != [0, 0]),
                    });
                }
                "node.submit" => {
                    let task = numbers(&span, [RUN_ID, TASK_SLOT]);
                    task.inspect(|&task| submits.entry(task).or_default().push(index));
                }
                _ => {}
            }
        }
        let modelled = (log.device_spans().into_iter().map(|it| log.span(it)))
            .filter(|span| span.name == "node.virtual_time")
            .filter_map(|span| Some((numbers(&span, [RUN_ID, TASK_SLOT])?, span.ts)));
        Self {
            virtual_starts: modelled.collect(),
            node: None,
            clock: None,
            log,
            runs,
            submits,
        }
    }

    /// The same host as a node under the root.
    pub(crate) fn on_node(self, node: u16, clock: Option<NodeClock>) -> Self {
        let node = Some(node);
        Self {
            node,
            clock,
            ..self
        }
    }

    pub(crate) fn is_placed(&self) -> bool {
        self.node.is_none() || self.clock.is_some()
    }

    pub(crate) fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    /// What goes before the names of its processes.
    pub(crate) fn prefix(&self) -> String {
        (self.node).map_or(String::new(), |node| format!("node{node} / "))
    }

    /// Relates a capture to this host's clock, and finds its run. If the capture has no anchors and
    /// `may_bound` is set, the run's span relates them.
    pub(crate) fn place(
        &self,
        swimlane: &Swimlane,
        ids: &RunIds,
        may_bound: bool,
    ) -> Result<(Join, Result<Run, NoRun>), String> {
        refuse_virtual(swimlane)?;
        let named = self.runs.iter().filter(|run| ids.may_be(run));
        match Join::recorded(swimlane) {
            Ok(join) => {
                let fitting =
                    named.filter(|run| self.holds(run.runner, join.extent, join.uncertainty));
                Ok((join, only(fitting.copied())))
            }
            Err(reason) if !may_bound => Err(reason),
            Err(_) => {
                let records = swimlane.host.as_ref().and_then(HostTimeline::extent);
                let holds_records = |root| self.holds(root, records.map(Into::into), Nanos(0));
                let fitting = named
                    .filter(|run| run.root.is_none_or(holds_records))
                    .filter_map(|run| {
                        let join = Join::within(swimlane, self.log.interval(run.runner))?;
                        Some((join, Ok(*run)))
                    });
                only(fitting).map_err(|reason| reason.to_string())
            }
        }
    }

    fn holds(&self, span: usize, inner: Option<[Nanos; 2]>, margin: Nanos) -> bool {
        let [start, end] = self.log.interval(span);
        inner.is_none_or(|[first, last]| {
            start.0 <= first.0.saturating_add(margin.0) && last.0 <= end.0.saturating_add(margin.0)
        })
    }

    /// When a chip's capture begins within its graph on the virtual clock, if the log says.
    pub(crate) fn virtual_start(&self, identity: &DispatchIdentity) -> Option<Nanos> {
        (self
            .virtual_starts
            .get(&[identity.run_id, identity.task_slot]))
        .copied()
    }

    /// The last submit of the capture's task that began no later than `time`.
    pub(super) fn submit(&self, identity: &DispatchIdentity, time: Nanos) -> Option<usize> {
        let submits = self.submits.get(&[identity.run_id, identity.task_slot])?;
        let earlier = submits.partition_point(|&index| self.log.span(index).ts <= time);
        submits[..earlier].last().copied()
    }

    /// The spans with this leaf, such as `dispatch`, each with what names its dispatch on any host.
    pub(super) fn handovers(&self, leaf: &str) -> impl Iterator<Item = (Handover<'_>, usize)> {
        (0..self.log.len()).filter_map(move |index| {
            let span = self.log.span(index);
            node_leaf(&span).filter(|&found| found == leaf)?;
            let (level, _) = span.name.split_once('.')?;
            let ids = numbers(&span, [RUN_ID, TASK_SLOT, WORKER_ID, DISPATCH_ID])?;
            // Each node numbers the runs of its own chips.
            let scope = self.node.filter(|_| level == "node");
            Some(((level, scope, ids), index))
        })
    }
}

/// A level's word, the node within which its ids count, and those ids.
type Handover<'a> = (&'a str, Option<u16>, [u64; 4]);

fn numbers<const N: usize>(span: &Span<'_>, keys: [Key<u64>; N]) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    for (number, key) in numbers.iter_mut().zip(keys) {
        *number = span.get(key)?;
    }
    Some(numbers)
}

fn only<T>(mut found: impl Iterator<Item = T>) -> Result<T, NoRun> {
    let first = found.next().ok_or(NoRun::None)?;
    match found.count() {
        0 => Ok(first),
        more => Err(NoRun::Several(more + 1)),
    }
}
