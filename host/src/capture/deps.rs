//! From recorded submits to the task graph.
//!
//! The device forgets finished producers, so its edges depend on timing. The host replays the
//! submits through the same TensorMap with nothing retired, and gets the same edges every time.

use std::io;
use std::iter::Peekable;
use std::path::Path;

use simpler_abi::record::{AfterRecord, ArgRecord, NodeRecord};
use simpler_abi::{Access, DeviceAddr, TaskForm, TaskId, TensorDescriptor};
use simpler_artifacts::Provenance;
use simpler_artifacts::deps::{Arg, ArgKind, Buffer, Deps, Edge, EdgeSource, Task, View};
use simpler_graph::{Cause, Retired, TensorMap};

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
        let (mut nodes, mut writers) = (nodes.take(), TensorMap::for_replay());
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
                    writers: &mut writers,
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
    writers: &'a mut TensorMap,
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
            .map(|(index, arg)| self.add_arg((id, is_manual), index, &arg.tensor));
        let args = args.collect::<Result<Vec<_>>>()?;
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

    fn add_arg(
        &mut self,
        (task, is_manual): (TaskId, bool),
        index: u32,
        tensor: &TensorDescriptor,
    ) -> Result<Arg> {
        let access = Access::from_code(tensor.access).filter(|_| tensor.is_consistent());
        let access = access
            .ok_or_else(|| Error::device(format_args!("task {task} has a corrupt record")))?;
        let kind = match access {
            Access::Output => {
                return Ok(Arg {
                    index,
                    kind: ArgKind::Output,
                    view: None,
                    creator: TaskId::NONE,
                });
            }
            Access::Input => ArgKind::Input,
            Access::InOut => ArgKind::Inout,
            Access::OutputExisting => ArgKind::OutputExisting,
            Access::NoDep => ArgKind::NoDep,
        };
        let (deps, element) = (&mut self.deps, tensor.element());
        let (addr, dtype) = (DeviceAddr(tensor.buffer_addr), Some(element));
        let numel = tensor.buffer_size / element.size() as u64;
        let tensor_id = deps.add_buffer(Buffer {
            addr,
            version: tensor.version,
            dtype,
            numel,
        });
        let view = |shape, start_offset, strides| View {
            tensor_id,
            dtype,
            shape,
            start_offset,
            strides,
        };
        let consumer = deps.add_view(view(tensor.lengths(), tensor.start_offset, tensor.steps()));
        let found = |pred, cause: Cause<'_>| {
            let source = match cause {
                Cause::Creator => EdgeSource::Creator {
                    arg: index,
                    consumer,
                },
                Cause::Writer { region, covered } => {
                    let (shape, strides) = (region.shape(), region.strides());
                    let start_offset = region.start_offset();
                    let producer = deps.add_view(View {
                        tensor_id,
                        dtype,
                        shape,
                        start_offset,
                        strides,
                    });
                    EdgeSource::TensorMap {
                        arg: index,
                        consumer,
                        producer,
                        covered,
                    }
                }
            };
            deps.push_edge(Edge {
                pred,
                succ: task,
                source,
            });
        };
        if !is_manual {
            self.writers
                .track(task, (access, tensor), &Retired::default(), found)
                .map_err(Error::device)?;
        }
        Ok(Arg {
            index,
            kind,
            view: Some(consumer),
            creator: if is_manual {
                TaskId::from_bits(tensor.creator)
            } else {
                TaskId::NONE
            },
        })
    }
}
