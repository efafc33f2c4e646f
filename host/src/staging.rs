//! Puts a run's arguments on the device.
//!
//! The host tensors share one allocation, which later runs reuse. All of it that no input fills is
//! wiped, so that nothing of an earlier run shows in an output or between two tensors.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simpler_abi::{BUFFER_ALIGN, MAX_RUN_SCALARS, MAX_RUN_TENSORS, TensorDescriptor};

use crate::args::{Data, Place, Tensor};
use crate::buffer::{check_size, describe};
use crate::device::{Allocation, CachedAllocation, Device};
use crate::failure::{BufferUse, Inputs};
use crate::outputs::{Collected, Output, Snapshot, host_memory};
use crate::{Args, Direction, Error, Result, Usage};

/// When a run's outputs reach the caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Before the call that started the run returns.
    InTheCall,
    /// When the run is waited for.
    Later,
}

/// The arguments on the device.
#[derive(Debug)]
pub(crate) struct Staged {
    pub(crate) tensors: Vec<TensorDescriptor>,
    /// Where the host tensors lie.
    pub(crate) memory: Arc<Allocation>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) inputs: Inputs,
}

impl Staged {
    /// Copies each output to where `args` has it.
    pub(crate) fn copy_back(&self, args: &mut Args<'_>) -> Result<()> {
        (self.outputs.iter()).try_for_each(|output| output.copy_back(&self.memory, args))
    }

    /// Copies each output to new memory on the host.
    pub(crate) fn collect(&mut self) -> Result<Vec<Collected>> {
        let outputs = self.outputs.drain(..);
        outputs.map(|output| output.collect(&self.memory)).collect()
    }
}

/// A tensor argument in the host's memory.
struct HostTensor<'a> {
    index: usize,
    data: &'a Data<'a>,
    element_size: usize,
    /// Whether a timing-only worker leaves it out.
    is_left_out: bool,
    /// Where it starts, if it is lent. The borrow checker keeps the others apart.
    address: Option<usize>,
}

impl HostTensor<'_> {
    fn is_read(&self) -> bool {
        self.data.direction() != Direction::Out
    }

    fn is_written(&self) -> bool {
        self.data.direction() != Direction::In
    }

    /// Whether the two begin at the same byte, and so share one copy on the device.
    fn is_alias_of(&self, other: &Self) -> bool {
        self.address.is_some() && self.address == other.address
    }
}

/// Checks `args`, and copies the inputs into `staging`.
pub(crate) fn stage(
    args: &Args<'_>,
    device: &Arc<Device>,
    staging: &mut CachedAllocation,
    arrival: Arrival,
) -> Result<Staged> {
    let tensors = args.tensors.len();
    let scalars = args.scalars.len();
    if tensors > MAX_RUN_TENSORS || scalars > MAX_RUN_SCALARS {
        return Err(Error::invalid(format_args!(
            "a run takes at most {MAX_RUN_TENSORS} tensors and {MAX_RUN_SCALARS} scalars, \
             not {tensors} and {scalars}"
        )));
    }
    if let Some(label) = args.stray_label {
        return Err(Error::invalid(format_args!(
            "the label {label:?} comes before any tensor argument; add the tensor first"
        )));
    }
    let mut tensors = Vec::with_capacity(tensors);
    let mut on_host = Vec::with_capacity(tensors.capacity());
    let mut inputs = Inputs::new(args.failed_input.clone());
    for (index, tensor) in args.tensors.iter().enumerate() {
        let descriptor = check(index, tensor, device)?;
        match &tensor.place {
            Place::Host(data) => on_host.push(HostTensor {
                index,
                data,
                element_size: tensor.data_type.size(),
                is_left_out: device.leaves_out(tensor.data_type, data.size()),
                address: data.lent_address(),
            }),
            Place::Device(buffer, direction) => inputs.add(BufferUse {
                index,
                buffer: Arc::clone(buffer),
                direction: match direction {
                    // The rest of the buffer stays as it was.
                    Direction::Out if descriptor.buffer_size < buffer.memory.bytes => {
                        Direction::InOut
                    }
                    _ => *direction,
                },
            }),
        }
        tensors.push(descriptor);
    }
    let copies = group_aliases(args, &mut on_host)?;

    // A simulator keeps its guard bytes in the gap.
    let gap = device.info.simulation.map_or(0, |_| BUFFER_ALIGN);
    let padded = |aliases: &[HostTensor<'_>]| {
        (aliases[0].data.size() as u64).next_multiple_of(BUFFER_ALIGN) + gap
    };
    let end = copies.iter().map(|aliases| padded(aliases)).sum();
    let memory = staging.at_least(device, end, Usage::Dense, "the tensor arguments")?;
    memory.wipe_beyond(end)?;
    let mut outputs = Vec::new();
    let mut offset = 0;
    let mut filled = 0;
    let mut left_out = Vec::new();
    for aliases in copies {
        for alias in aliases {
            tensors[alias.index].place(memory.addr.offset(offset));
        }
        let uploaded = upload(aliases, &memory, offset, arrival, &mut outputs)?;
        if let Some(longest) = aliases.iter().find(|it| it.is_left_out) {
            left_out
                .push(offset + uploaded as u64..offset + uploaded.max(longest.data.size()) as u64);
        }
        if uploaded > 0 {
            memory.wipe(filled..offset)?;
            filled = offset + uploaded as u64;
        }
        offset += padded(aliases);
    }
    memory.wipe(filled..end)?;
    left_out.into_iter().for_each(|it| memory.leave_out(it));
    mark_constants(&mut tensors);
    Ok(Staged {
        tensors,
        memory,
        outputs,
        inputs,
    })
}

/// Arguments that share any bytes on the device begin at one address.
fn mark_constants(tensors: &mut [TensorDescriptor]) {
    for index in 0..tensors.len() {
        let own = tensors[index];
        let is_writer =
            |it: &TensorDescriptor| it.is_read_only == 0 && it.buffer_addr == own.buffer_addr;
        tensors[index].is_constant =
            (own.is_read_only != 0 && !tensors.iter().any(is_writer)).into();
    }
}

/// The descriptor of argument `index`. That of a host tensor has no address yet.
fn check(index: usize, tensor: &Tensor<'_>, device: &Device) -> Result<TensorDescriptor> {
    let label = tensor.label.suffix();
    let refuse = |problem| Error::invalid(format_args!("tensor argument {index}{label} {problem}"));
    let mut descriptor = describe(device, tensor.data_type, &tensor.shape).map_err(refuse)?;
    let direction = match &tensor.place {
        Place::Host(data) => {
            check_size(&descriptor, data.size()).map_err(refuse)?;
            descriptor.is_blank = (data.direction() == Direction::Out).into();
            data.direction()
        }
        Place::Device(buffer, direction) => {
            let memory = &buffer.memory;
            memory.device.backend()?;
            if memory.device.id != device.id {
                return Err(refuse("is a device buffer of another worker".to_owned()));
            }
            if descriptor.buffer_size > memory.bytes {
                check_size(&descriptor, memory.bytes as usize).map_err(refuse)?;
            }
            descriptor.place(memory.addr);
            descriptor.address_space = 1;
            descriptor.is_blank = buffer.is_blank.load(Relaxed).into();
            *direction
        }
    };
    descriptor.label = tensor.label;
    descriptor.is_read_only = (direction == Direction::In).into();
    Ok(descriptor)
}

/// The tensors that share each copy on the device, the longest first. Any other overlap with a
/// written tensor is refused.
fn group_aliases<'t, 'a>(
    args: &Args<'_>,
    tensors: &'t mut [HostTensor<'a>],
) -> Result<Vec<&'t [HostTensor<'a>]>> {
    tensors.sort_by_key(|it| it.address.map(|address| (address, Reverse(it.data.size()))));
    for (place, first) in tensors.iter().enumerate() {
        let Some(start) = first.address else { continue };
        let is_inside = |it: &&HostTensor<'_>| it.address < Some(start + first.data.size());
        let mut overlapping = tensors[place + 1..].iter().take_while(is_inside);
        if let Some(second) =
            overlapping.find(|it| !it.is_alias_of(first) && (it.is_written() || first.is_written()))
        {
            return Err(overlap(args, first, second));
        }
    }
    let mut copies = Vec::from_iter(tensors.chunk_by(HostTensor::is_alias_of));
    // So that addresses on the device do not depend on those on the host.
    copies.sort_by_key(|aliases| aliases[0].index);
    Ok(copies)
}

fn overlap(args: &Args<'_>, first: &HostTensor<'_>, second: &HostTensor<'_>) -> Error {
    let written = if first.is_written() { first } else { second };
    Error::invalid(format_args!(
        "tensor arguments {} and {} overlap, and argument {} may be written; pass the array that \
         holds both and take views in the orchestration, pass a copy, or make both inputs",
        args.name(first.index.min(second.index)),
        args.name(first.index.max(second.index)),
        written.index
    ))
}

/// Copies what the run reads of `aliases` to `offset`, and returns how many bytes that is. What it
/// writes of them joins `outputs`.
fn upload(
    aliases: &[HostTensor<'_>],
    memory: &Allocation,
    offset: u64,
    arrival: Arrival,
    outputs: &mut Vec<Output>,
) -> Result<usize> {
    let longest = aliases[0].data;
    let copied = aliases.iter().find(|it| it.is_read() && !it.is_left_out);
    let uploaded = copied.map_or(0, |it| it.data.size());
    let writer = aliases.iter().find(|it| it.is_written());
    let may_change = aliases[0].address.is_some() && (uploaded > 0 || arrival == Arrival::Later);
    let mut snapshot = None;
    if writer.is_some() && may_change && !aliases[0].is_left_out {
        let mut bytes = host_memory(longest.size())?;
        longest.read(|now| {
            bytes.extend_from_slice(now);
            Ok(())
        })?;
        memory.write_elements(offset, &bytes[..uploaded])?;
        snapshot = Some(Snapshot {
            bytes,
            uploaded,
            blank: memory.device.info.blank(),
        });
    } else if uploaded > 0 {
        longest.read(|bytes| memory.write_elements(offset, &bytes[..uploaded]))?;
    }
    outputs.extend(writer.map(|writer| {
        Output {
            offset,
            len: writer.data.size(),
            element_size: writer.element_size,
            tensors: Vec::from_iter(
                aliases
                    .iter()
                    .filter(|it| it.is_written())
                    .map(|it| it.index),
            ),
            snapshot,
        }
    }));
    Ok(uploaded)
}
