//! From recorded submits to the task graph.
//!
//! The device forgets finished producers, so its edges depend on timing. The host replays the
//! submits through the same TensorMap with nothing retired, and gets the same edges every time.

use std::fmt::Write;
use std::iter::Peekable;
use std::path::Path;
use std::{io, iter, mem};

use simpler_abi::record::{AfterRecord, ArgRecord, NodeRecord};
use simpler_abi::{Access, DeviceAddr, TaskForm, TaskId, TensorDescriptor};
use simpler_capture::Provenance;
use simpler_capture::deps::{
    Arg, Buffer, Deps, Edge, EdgeSource, JOIN_RING, Reason, Task, TextId, View,
};
use simpler_graph::{Cause, Found, Region, Rule, TensorMap};

use super::Capture;
use super::collector::Collector;
use super::folder::unwritable;
use crate::{Error, Result};

/// Tasks and edges that go to the writer at a time.
const PART_ROWS: usize = 2048;

/// The records of a run's submits.
pub(super) struct Submits {
    nodes: Collector<NodeRecord>,
    args: Collector<ArgRecord>,
    after: Collector<AfterRecord>,
    count: u64,
    is_loose: bool,
}

impl Capture {
    pub(super) fn take_submits(&mut self) -> Submits {
        let records = &mut self.orchestration;
        Submits {
            nodes: mem::take(&mut records.nodes),
            args: mem::take(&mut records.args),
            after: mem::take(&mut records.after),
            count: self.submitted,
            is_loose: self.run.loose_order != 0,
        }
    }
}

impl Submits {
    /// Writes the graph. A task that lost any of its records is left out and counted. Unless
    /// it is to be `kept`, the graph is never in memory as a whole.
    pub(super) fn write(
        mut self,
        path: &Path,
        provenance: Provenance,
        kept: Option<&mut Option<Deps>>,
    ) -> Result<u64> {
        let part_rows = if kept.is_some() {
            usize::MAX
        } else {
            PART_ROWS
        };
        let mut nodes = self.nodes.take();
        let mut args = PerNode::new(self.args.take(), |arg| arg.node);
        let mut after = PerNode::new(self.after.take(), |edge| edge.node);
        let mut replay = Replay::new(self.is_loose);
        let mut lost = self.count;
        let mut has_ended = false;
        let mut next_part = || {
            while !has_ended {
                let Some(node) = nodes.next().transpose()? else {
                    has_ended = true;
                    return Ok(Some(replay.take_part(lost)));
                };
                let args = args.of(&node)?;
                let after = after.of(&node)?;
                if args.len() == node.tensors as usize && after.len() == node.after as usize {
                    replay.add(&node, args, after).map_err(io::Error::other)?;
                    lost = lost.saturating_sub(1);
                }
                if replay.part.tasks().len() + replay.part.edges().len() >= part_rows {
                    return Ok(Some(replay.take_part(0)));
                }
            }
            Ok(None)
        };
        if let Some(kept) = kept {
            let mut whole = next_part().map_err(unwritable(path))?.unwrap_or_default();
            whole.provenance = provenance;
            whole.write(path)?;
            *kept = Some(whole);
        } else {
            Deps::write_parts(path, &provenance, iter::from_fn(|| next_part().transpose()))?;
        }
        Ok(lost)
    }
}

/// A stream of records that belong to nodes, read one node at a time.
struct PerNode<R, I: Iterator> {
    rest: Peekable<I>,
    node_of: fn(&R) -> u64,
    own: Vec<R>,
}

impl<R, I: Iterator<Item = io::Result<R>>> PerNode<R, I> {
    fn new(records: I, node_of: fn(&R) -> u64) -> Self {
        Self {
            rest: records.peekable(),
            node_of,
            own: Vec::new(),
        }
    }

    /// The records of `node`. Those of earlier nodes, which were lost, are skipped.
    fn of(&mut self, node: &NodeRecord) -> io::Result<&[R]> {
        self.own.clear();
        let is_later = |it: &R| (self.node_of)(it) > node.index;
        while let Some(record) = self.rest.next_if(|it| !it.as_ref().is_ok_and(is_later)) {
            let record = record?;
            if (self.node_of)(&record) == node.index {
                self.own.push(record);
            }
        }
        Ok(&self.own)
    }
}

struct Replay {
    /// The tasks and edges that the writer has yet to get.
    part: Deps,
    users: TensorMap,
    is_loose: bool,
    /// Scratch space, which is kept from task to task.
    args: Vec<Arg>,
    found: Vec<Found>,
    site: String,
}

impl Replay {
    fn new(is_loose: bool) -> Self {
        Self {
            part: Deps::default(),
            users: TensorMap::with_joins(JOIN_RING, u32::MAX),
            is_loose,
            args: Vec::new(),
            found: Vec::new(),
            site: String::new(),
        }
    }

    fn take_part(&mut self, lost_records: u64) -> Deps {
        self.part.lost_records = Some(lost_records);
        mem::take(&mut self.part)
    }

    fn add(&mut self, node: &NodeRecord, args: &[ArgRecord], after: &[AfterRecord]) -> Result<()> {
        if node.form == TaskForm::ALLOCATION {
            return Ok(());
        }
        let id = TaskId::from_bits(node.task);
        for edge in after {
            self.part.push_edge(Edge {
                pred: TaskId::from_bits(edge.producer),
                succ: id,
                source: EdgeSource::Explicit,
            });
        }
        for (index, arg) in (0..).zip(args) {
            let arg = self.add_arg(node, index, &arg.tensor)?;
            self.args.push(arg);
        }
        self.add_joins();
        self.users.commit(id);
        let kernel = |id: u16| (id != TaskForm::UNUSED).then_some(id.into());
        let task = Task {
            manual_scope: node.options.manual_scope != 0,
            early_dispatch: node.options.early_resolve != 0,
            block_num: node.form.blocks.into(),
            sync_start: node.options.sync_start != 0,
            label: node.label.get().map(|label| self.part.add_text(label)),
            site: self.add_site(node),
            ..Task::new(id, node.form.kernels.map(kernel))
        };
        self.part.push_task(task, self.args.drain(..));
        Ok(())
    }

    fn add_site(&mut self, node: &NodeRecord) -> Option<TextId> {
        let file = node.file.get().filter(|_| node.line != 0)?;
        self.site.clear();
        write!(self.site, "{file}:{}", node.line).ok()?;
        Some(self.part.add_text(&self.site))
    }

    fn add_joins(&mut self) {
        for join in self.users.joins() {
            for &pred in join.members {
                self.part.push_edge(Edge {
                    pred,
                    succ: join.task,
                    source: EdgeSource::Explicit,
                });
            }
            self.part.push_task(Task::new(join.task, [None; 3]), []);
        }
    }

    fn add_arg(&mut self, node: &NodeRecord, index: u32, tensor: &TensorDescriptor) -> Result<Arg> {
        let task = TaskId::from_bits(node.task);
        let access = Access::from_code(tensor.access).filter(|_| tensor.is_consistent());
        let access = access
            .ok_or_else(|| Error::device(format_args!("task {task} has a corrupt record")))?;
        let mut arg = Arg {
            label: tensor.label.get().map(|label| self.part.add_text(label)),
            ..Arg::new(index, access, None)
        };
        if access == Access::Output {
            return Ok(arg);
        }
        let dtype = Some(tensor.element());
        let view = View {
            tensor_id: self.part.add_buffer(Buffer {
                addr: DeviceAddr(tensor.buffer_addr),
                version: tensor.version,
                dtype,
                numel: tensor.buffer_size / tensor.element().size() as u64,
                label: arg.label,
            }),
            dtype,
            shape: tensor.lengths(),
            start_offset: tensor.start_offset,
            strides: tensor.steps(),
        };
        let consumer = self.part.add_view(view);
        arg.view = Some(consumer);
        arg.creator = TaskId::from_bits(tensor.creator);

        let rule = Rule::new(access, node.options.manual_scope != 0, self.is_loose);
        let found = self.users.track(rule, tensor, |_| false);
        self.found.extend(found.map_err(Error::device)?);
        let own = Region::of(tensor);
        for found in self.found.drain(..) {
            let (was_written, used) = match found.cause {
                Cause::Creator => {
                    arg.creator = TaskId::NONE;
                    self.part.push_edge(Edge {
                        pred: found.task,
                        succ: task,
                        source: EdgeSource::Creator {
                            arg: index,
                            consumer,
                        },
                    });
                    continue;
                }
                Cause::Writer(used) => (true, Some(self.users.region(used))),
                Cause::Reader(used) => (false, Some(self.users.region(used))),
                Cause::Join { has_writer } => (has_writer, None),
            };
            let producer = used.map_or(consumer, |used| {
                self.part.add_view(View {
                    shape: used.shape(),
                    start_offset: used.start_offset(),
                    strides: used.strides(),
                    ..view
                })
            });
            self.part.push_edge(Edge {
                pred: found.task,
                succ: task,
                source: EdgeSource::TensorMap {
                    reason: match access {
                        _ if !was_written => Reason::WriteAfterRead,
                        Access::OutputExisting => Reason::WriteAfterWrite,
                        Access::Predicate => Reason::Predicate,
                        _ => Reason::ReadAfterWrite,
                    },
                    arg: index,
                    consumer,
                    producer,
                    covered: (own.as_ref().zip(used)).is_some_and(|(own, used)| own.covers(used)),
                },
            });
        }
        Ok(arg)
    }
}
