//! The orchestration of a replay. Such a function can capture nothing, so the task that it submits
//! reaches it as the run's last tensor.

use simpler_abi::{MAX_TASK_SCALARS, MAX_TASK_TENSORS, Scalar, TensorDescriptor};
use simpler_capture::args_dump::Role;
use simpler_graph::{Arguments, descriptor_of};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::task::Replay;
use crate::device::{Error, Orchestration, Result, Task};
use crate::{DataType, bf16, f16};

/// In place of a function id.
const UNUSED_LANE: u64 = u64::MAX;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Plan {
    views: [TensorDescriptor; MAX_TASK_TENSORS],
    roles: [u64; MAX_TASK_TENSORS],
    /// The code of a type, and the bits.
    scalars: [[u64; 2]; MAX_TASK_SCALARS],
    scalar_count: u64,
    lanes: [u64; 3],
    blocks: u64,
    sync_start: u64,
}

type Words = [u64; size_of::<Plan>() / size_of::<u64>()];

/// The tensor that makes [`orchestrate`] submit the task of `replay`.
pub(super) fn encode(replay: &Replay, sync_start: bool) -> Words {
    let mut plan = Plan::new_zeroed();
    plan.lanes = replay.lanes.map(|it| it.map_or(UNUSED_LANE, u64::from));
    plan.blocks = replay.blocks.into();
    plan.sync_start = sync_start.into();
    for (slot, argument) in replay.arguments.iter().enumerate() {
        if let Some(view) = argument.view {
            plan.views[slot] = view;
            plan.roles[slot] = argument.entry.role as u64;
        } else {
            plan.scalars[plan.scalar_count as usize] = [argument.entry.dtype as u64, argument.bits];
            plan.scalar_count += 1;
        }
    }
    zerocopy::transmute!(plan)
}

/// Takes a buffer for each of the task's tensors, and then the plan.
pub(super) fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let count = o.tensor_count() - 1;
    let encoded = o.tensor(count)?;
    let mut words = Words::new_zeroed();
    for (index, word) in words.iter_mut().enumerate() {
        *word = o.read(&encoded, &[index])?;
    }
    let mut plan: Plan = zerocopy::transmute!(words);
    let views = &mut plan.views[..count];
    for (index, view) in views.iter_mut().enumerate() {
        let buffer = *descriptor_of(&o.tensor(index)?);
        view.buffer_addr = buffer.buffer_addr;
        view.buffer_size = buffer.buffer_size;
        if !view.is_consistent() {
            return Err(Error::new("a view lies outside its buffer"));
        }
    }
    // SAFETY: each view is consistent, and its buffer is an argument of this run.
    let views = unsafe { Arguments::new(views, &[]) };
    let tensors = (0..count).map(|index| views.tensor(index));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;

    let [aic, aiv0, aiv1] = plan.lanes.map(|it| u16::try_from(it).ok());
    let mut task = Task::mix(aic, aiv0, aiv1);
    task.blocks(plan.blocks as usize);
    if plan.sync_start != 0 {
        task.sync_start();
    }
    for (tensor, role) in tensors.iter().zip(plan.roles) {
        match role {
            _ if role == Role::Input as u64 => task.input(tensor),
            _ if role == Role::Output as u64 => task.output_existing(tensor),
            _ => task.inout(tensor),
        };
    }
    for &[data_type, bits] in &plan.scalars[..plan.scalar_count as usize] {
        match DataType::from_code(data_type as u8) {
            Some(DataType::Float32) => task.scalar(Scalar::decode::<f32>(bits)),
            Some(DataType::Float16) => task.scalar(Scalar::decode::<f16>(bits)),
            Some(DataType::Bfloat16) => task.scalar(Scalar::decode::<bf16>(bits)),
            Some(DataType::Int8) => task.scalar(bits as i8),
            Some(DataType::Int16) => task.scalar(bits as i16),
            Some(DataType::Int32) => task.scalar(bits as i32),
            Some(DataType::Int64) => task.scalar(bits.cast_signed()),
            Some(DataType::Uint8) => task.scalar(bits as u8),
            Some(DataType::Uint16) => task.scalar(bits as u16),
            Some(DataType::Uint32) => task.scalar(bits as u32),
            _ => task.scalar(bits),
        };
    }
    o.submit(&task).map(drop)
}
