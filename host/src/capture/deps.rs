//! From recorded submits to the task graph.
//!
//! The device forgets finished producers, so its edges depend on timing. The host replays the
//! submits through the same TensorMap with nothing retired, and gets the same edges every time.

use std::io;
use std::iter::Peekable;
use std::path::Path;

use simpler_abi::record::{AfterRecord, ArgRecord, NodeRecord};
use simpler_abi::{Access, DeviceAddr, TaskForm, TaskId, TensorDescriptor};
use simpler_capture::Provenance;
use simpler_capture::deps::{
    Arg, ArgKind, Buffer, Deps, Edge, EdgeSource, JOIN_RING, Reason, Task, View,
};
use simpler_graph::{Cause, Region, Rule, TensorMap};

use super::{Capture, Orchestration};
use crate::{Error, Result};

impl Capture {
    /// Writes the graph. A task that lost any of its records is left out and counted.
    pub(super) fn write_deps(&mut self, path: &Path, provenance: Provenance) -> Result<u64> {
        let Orchestration {
            nodes, args, after, ..
        } = &mut self.orchestration;
        let (mut all_args, mut all_after) = (args.take().peekable(), after.take().peekable());
        let (mut args, mut after, mut whole) = (Vec::new(), Vec::new(), 0);
        let mut nodes = nodes.take();
        let mut users = TensorMap::with_joins(JOIN_RING, u32::MAX);
        let is_loose = self.run.loose_order != 0;
        Deps::new(provenance).write_as_built(path, |deps| {
            let Some(node) = nodes.next().transpose()? else {
                deps.lost_records = Some(self.submitted.saturating_sub(whole));
                return Ok(false);
            };
            take_own(&node, (&mut all_args, &mut args), |arg| arg.node)?;
            take_own(&node, (&mut all_after, &mut after), |edge| edge.node)?;
            if (args.len(), after.len()) == (node.tensors as usize, node.after as usize) {
                Replay {
                    deps,
                    users: &mut users,
                    is_loose,
                }
                .add(&node, &args, &after)
                .map_err(io::Error::other)?;
                whole += 1;
            }
            Ok(true)
        })?;
        Ok(self.submitted.saturating_sub(whole))
    }
}

/// Moves the records of `node` from the front of `rest` into `own`, and skips those of lost nodes.
fn take_own<R>(
    node: &NodeRecord,
    (rest, own): (
        &mut Peekable<impl Iterator<Item = io::Result<R>>>,
        &mut Vec<R>,
    ),
    owner: impl Fn(&R) -> u64,
) -> io::Result<()> {
    own.clear();
    while let Some(record) = rest.next_if(|it| !it.as_ref().is_ok_and(|it| owner(it) > node.index))
    {
        own.extend(Some(record?).filter(|it| owner(it) == node.index));
    }
    Ok(())
}

struct Replay<'a> {
    deps: &'a mut Deps,
    users: &'a mut TensorMap,
    is_loose: bool,
}

impl Replay<'_> {
    fn add(&mut self, node: &NodeRecord, args: &[ArgRecord], after: &[AfterRecord]) -> Result<()> {
        if node.form == TaskForm::ALLOCATION {
            return Ok(());
        }
        let (id, is_manual) = (TaskId::from_bits(node.task), node.options.manual_scope != 0);
        for edge in after {
            let pred = TaskId::from_bits(edge.producer);
            self.deps.push_edge(Edge {
                pred,
                succ: id,
                source: EdgeSource::Explicit,
            });
        }
        let args = (0..)
            .zip(args)
            .map(|(index, arg)| self.add_arg(node, index, &arg.tensor));
        let args = args.collect::<Result<Vec<_>>>()?;
        self.add_joins();
        self.users.commit(id);
        let kernels = node
            .form
            .kernels
            .map(|id| (id != TaskForm::UNUSED).then_some(id.into()));
        let block_num = node.form.blocks.into();
        let task = Task {
            id,
            manual_scope: is_manual,
            early_dispatch: node.options.early_resolve != 0,
            kernels,
            block_num,
        };
        self.deps.push_task(task, args);
        Ok(())
    }

    fn add_joins(&mut self) {
        for join in self.users.joins() {
            for &pred in join.members {
                self.deps.push_edge(Edge {
                    pred,
                    succ: join.task,
                    source: EdgeSource::Explicit,
                });
            }
            let task = Task {
                id: join.task,
                manual_scope: false,
                early_dispatch: false,
                kernels: [None; 3],
                block_num: 1,
            };
            self.deps.push_task(task, []);
        }
    }

    fn add_arg(&mut self, node: &NodeRecord, index: u32, tensor: &TensorDescriptor) -> Result<Arg> {
        let task = TaskId::from_bits(node.task);
        let access = Access::from_code(tensor.access).filter(|_| tensor.is_consistent());
        let access = access
            .ok_or_else(|| Error::device(format_args!("task {task} has a corrupt record")))?;
        let is_predicate = node.options.comparison != 0 && index + 1 == node.tensors;
        let mut arg = Arg {
            index,
            kind: match access {
                _ if is_predicate => ArgKind::Predicate,
                Access::Output => ArgKind::Output,
                Access::Input => ArgKind::Input,
                Access::InOut => ArgKind::Inout,
                Access::OutputExisting => ArgKind::OutputExisting,
                Access::NoDep => ArgKind::NoDep,
            },
            view: None,
            creator: TaskId::NONE,
        };
        if access == Access::Output {
            return Ok(arg);
        }
        let dtype = Some(tensor.element());
        let view = View {
            tensor_id: self.deps.add_buffer(Buffer {
                addr: DeviceAddr(tensor.buffer_addr),
                version: tensor.version,
                dtype,
                numel: tensor.buffer_size / tensor.element().size() as u64,
            }),
            dtype,
            shape: tensor.lengths(),
            start_offset: tensor.start_offset,
            strides: tensor.steps(),
        };
        let consumer = self.deps.add_view(view);
        arg.view = Some(consumer);
        arg.creator = TaskId::from_bits(tensor.creator);

        let access = Some(access).filter(|_| !is_predicate);
        let rule = Rule::new(access, node.options.manual_scope != 0, self.is_loose);
        let found = self.users.track(rule, tensor, |_| false);
        for found in found.map_err(Error::device)?.to_vec() {
            let (was_written, used) = match found.cause {
                Cause::Creator => {
                    arg.creator = TaskId::NONE;
                    self.deps.push_edge(Edge {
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
                self.deps.add_view(View {
                    shape: used.shape(),
                    start_offset: used.start_offset(),
                    strides: used.strides(),
                    ..view
                })
            });
            let covers = |used| Region::of(tensor).is_some_and(|own| own.covers(used));
            self.deps.push_edge(Edge {
                pred: found.task,
                succ: task,
                source: EdgeSource::TensorMap {
                    reason: match arg.kind {
                        _ if !was_written => Reason::WriteAfterRead,
                        ArgKind::OutputExisting => Reason::WriteAfterWrite,
                        ArgKind::Predicate => Reason::Predicate,
                        _ => Reason::ReadAfterWrite,
                    },
                    arg: index,
                    consumer,
                    producer,
                    covered: used.is_some_and(covers),
                },
            });
        }
        Ok(arg)
    }
}
