//! Every layout and number that crosses between the host, the AICPUs and the AICores.
//!
//! All three share one *arena* of device memory, which [`Layout`] divides. It is addressed in
//! [`Word`]s from its start and reached only through [`Memory`], so a model checker can stand in
//! for it. No layout depends on a Cargo feature.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]
#![forbid(unsafe_code)]

pub mod c_header;
mod chip;
mod core_set;
mod data_type;
mod fault;
pub mod features;
pub mod figures;
mod form;
mod hardware;
mod hash;
pub mod images;
mod layout;
pub mod phase;
pub mod pmu;
pub mod protocol;
pub mod record;
pub mod record_ring;
pub mod recorder;
mod run;
pub mod table;
mod tensor;
mod text;
mod units;

pub use chip::{Chip, CoreKind, Register, Width};
pub use core_set::CoreSet;
pub use data_type::{DataType, Element, Scalar};
pub use fault::{Fault, Stall, Status};
pub use form::{Comparison, Queue, TaskForm, TaskOptions};
pub use hardware::{Hardware, LINE, Memory, Plain, Step, Word, Work, words_of};
pub use hash::Fnv;
pub use layout::{Layout, QueuePlace, Record, RingPlace, Stream};
pub use run::{KernelEntry, Mode, RingSizes, RunDescription};
pub use tensor::{Access, TensorDescriptor};
pub use text::{TaskLabel, TensorLabel, Text, label_suffix};
pub use units::{ByteSize, CoreId, Cycles, DeviceAddr, Nanos, TaskId};

/// Most dimensions of a tensor.
pub const MAX_RANK: usize = 5;
/// Rings per run; a scope at depth `d` uses ring `min(d, RINGS - 1)`.
pub const RINGS: usize = 4;
/// Where a graph that the host builds has its joins: dummies that stand for many producers.
pub const JOIN_RING: usize = 1;
/// Most scopes that may be open at once, the orchestration function's own included.
pub const MAX_SCOPE_DEPTH: usize = 64;
/// Most tensors of one task.
pub const MAX_TASK_TENSORS: usize = 32;
/// Most scalars of one task.
pub const MAX_TASK_SCALARS: usize = 16;
/// Most tensors of one run.
pub const MAX_RUN_TENSORS: usize = 256;
/// Most scalars of one run.
pub const MAX_RUN_SCALARS: usize = 128;
/// Function ids lie below this.
pub const MAX_KERNELS: usize = 1024;
/// Most AICPU threads on any chip.
pub const MAX_THREADS: usize = 5;
/// Most threads that CANN may start for a run, of which at most [`MAX_THREADS`] get a role.
pub const MAX_LAUNCHED_THREADS: usize = 16;
/// Staged tensors and runtime-allocated outputs start at multiples of this many bytes.
pub const BUFFER_ALIGN: u64 = 1024;
/// What the simulator repeats through memory that nothing has written yet. It is a NaN in every
/// floating-point type of 16 bits or more, and no integer that a kernel is likely to compute.
pub const POISON: [u8; 2] = 0x7FFA_u16.to_le_bytes();
