//! The protocol between a scheduler and a core.
//!
//! 1. The core publishes its [`Handshake`]. The scheduler writes [`IDLE`] to the command register,
//!    and answers in the same line with the address of the core's payloads.
//! 2. To dispatch, the scheduler fills the payload that the low bit of a [`Dispatch`] number picks,
//!    and writes that number as the command. The core reports its [`ack`](Dispatch::ack) in `COND`,
//!    calls the kernel, waits for the write-backs that it began, and reports its [`fin`](Dispatch::fin).
//! 3. Once a task is acknowledged, a second may be posted behind it. `COND` holds only the latest
//!    event, so any event of the second also proves that the first has finished.
//! 4. The scheduler writes [`EXIT`], and the core reports [`COND_EXITED`].
//! 5. The scheduler writes [`IDLE`], closes the fast path, reads back, and sets the core's bit of
//!    [`Layout::RELEASED`](crate::Layout::RELEASED). Only then does the core return: one that returns
//!    with its fast path open can hang a later launch. A core whose window was closed under it,
//!    because it was given up for hung, takes [`CLOSED`] for [`EXIT`].
//!
//! Registers may keep their values from one launch to the next. So a core takes the handshake for
//! answered only once the address is there too, and a scheduler holds back [`EXIT`] while `COND`
//! still shows the last launch's [`COND_EXITED`].

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Command: the scheduler has not answered the handshake.
pub const CLOSED: u32 = 0;
/// Command: no task has been posted.
pub const IDLE: u32 = 0x7FFF_FFFD;
/// Command: leave the resident loop.
pub const EXIT: u32 = 0x7FFF_FFF0;
/// Command, to a scheduler on the cores: take your share of the first ready tasks.
pub const BOOTSTRAP: u32 = 0x7FFF_FFF1;
/// Command, to a scheduler on the cores: all have bootstrapped, so start.
pub const START: u32 = 0x7FFF_FFF2;
/// `COND`: ready for a first task.
pub const COND_IDLE: u32 = 0xFFFF_FFFF;
/// `COND`: the core has left its loop.
pub const COND_EXITED: u32 = 0xFFFF_FFFE;
/// Opens the fast path.
pub const FAST_PATH_OPEN: u32 = 0xE;
/// Closes the fast path.
pub const FAST_PATH_CLOSE: u32 = 0xF;

/// A core's count of the tasks posted to it, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch(pub u32);

impl Dispatch {
    /// The number of a core's first task.
    pub const FIRST: Self = Self(1);

    /// The next number. It skips the reserved commands, and [`CLOSED`], without changing parity.
    #[inline]
    pub const fn next(self) -> Self {
        Self(if self.0 + 1 == EXIT { 2 } else { self.0 + 1 })
    }

    /// Which of the core's two payloads it uses.
    #[inline]
    pub const fn slot(self) -> usize {
        (self.0 & 1) as usize
    }

    /// `COND` once the core has accepted it.
    #[inline]
    pub const fn ack(self) -> u32 {
        self.0
    }

    /// `COND` once its kernel has returned.
    #[inline]
    pub const fn fin(self) -> u32 {
        self.0 | 1 << 31
    }
}

/// A core's handshake, which has a cache line of its own.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Handshake {
    /// Unused.
    pub reserved: u32,
    /// The core's index plus one, written last.
    pub done: u32,
    /// Address of the core's two payloads. The scheduler writes it after it has seen `done`.
    pub payloads: u64,
    /// A [`CoreKind`](crate::CoreKind) code.
    pub kind: u32,
    /// Selects the core's register window.
    pub physical_id: u32,
}

impl Handshake {
    /// The word that holds `done`.
    pub const DONE: usize = 0;
    /// The word that holds `payloads`.
    pub const PAYLOADS: usize = 1;

    /// The value of word [`DONE`](Self::DONE) when `core` has reported.
    pub const fn done_word(core: crate::CoreId) -> u64 {
        (core.0 as u64 + 1) << 32
    }
}

/// Word offsets within a 512-byte payload.
pub mod payload {
    /// Its size.
    pub const WORDS: usize = 64;
    /// The [`Call`](super::Call).
    pub const CALL: usize = 0;
    /// The [`Stamps`](super::Stamps).
    pub const STAMPS: usize = 3;
    /// When a scheduler on the cores posted the task. It travels with the stamps.
    pub const DISPATCHED: usize = 6;
    /// The [`Part`](super::Part).
    pub const PART: usize = 7;
    /// What `kernel_entry` receives: addresses of tensor descriptors, then scalars.
    pub const ARGS: usize = 8;
    /// `args[48]`: the address of the local context.
    pub const LOCAL_CONTEXT_ARG: usize = ARGS + 48;
    /// `args[49]`: the address of the core's global context, which starts with its AIV lane.
    pub const GLOBAL_CONTEXT_ARG: usize = ARGS + 49;
    /// The [`LocalContext`](super::LocalContext).
    pub const LOCAL_CONTEXT: usize = ARGS + 50;
    /// Words from a core's first payload to its global context.
    pub const GLOBAL_CONTEXT: usize = 2 * WORDS;
    /// The word of that context with the address of the core's own register window.
    pub const WINDOW: usize = GLOBAL_CONTEXT + 3;
    /// Words from its first payload to its latest [`Counts`](crate::pmu::Counts).
    pub const COUNTS: usize = GLOBAL_CONTEXT + crate::LINE;
    /// The task id, which ends the local context. In a profiled run it is all ones unless the task
    /// is in flight.
    pub const TASK: usize = WORDS - 1;
}

/// The head of a payload: which code to call.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Call {
    /// Address of the kernel.
    pub code: u64,
    /// Its function id.
    pub kernel: u16,
    /// Tensors in `args`. The kernel ABI does not pass this; safe kernels check against it.
    pub tensors: u16,
    /// Scalars in `args`.
    pub scalars: u16,
    /// Non-zero if the core is to leave [`Stamps`].
    pub timed: u8,
    /// 1 if its PMU is to count the kernel; 2 if it is also to leave the counts in its mailbox.
    pub counted: u8,
    /// The scalars' types, as [`Scalar::pack_types`](crate::Scalar::pack_types) gives them.
    pub scalar_types: u64,
}

/// Which share of its task a dispatch is.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Part {
    /// Which block.
    pub block: u16,
    /// How many blocks the task has.
    pub blocks: u16,
    /// How many dispatches are sure to run at once, this one included, and may wait for each other.
    pub gang: u16,
    /// Non-zero if the gang is the whole task, and not just this block.
    pub is_synchronised: u16,
}

impl Part {
    /// The whole of a task.
    pub const WHOLE: Self = Self {
        block: 0,
        blocks: 1,
        gang: 1,
        is_synchronised: 0,
    };
}

/// When a core ran a task. It leaves them in the payload before FIN, and the scheduler records
/// them with its own, so a task's record is kept or lost whole.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Stamps {
    /// The core saw the command.
    pub receive: u64,
    /// The kernel was called.
    pub start: u64,
    /// The kernel returned.
    pub end: u64,
}

/// What a kernel knows about its own dispatch.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LocalContext {
    /// Which block of the task this is.
    pub block_index: i32,
    /// How many blocks the task has.
    pub block_count: i32,
    /// The deferred-completion area: three addresses and a capacity, all 0 when there is none.
    pub completion: [u64; 4],
    /// The task's id.
    pub task: u64,
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    #[test]
    fn dispatch_numbers_wrap_below_the_commands_and_keep_alternating() {
        let mut number = Dispatch(0x7FFF_FFEC);
        for _ in 0..8 {
            let next = number.next();
            assert!((1..=0x7FFF_FFEF).contains(&next.0));
            assert_ne!(next.slot(), number.slot());
            number = next;
        }
        assert_eq!(number, Dispatch(6));
    }

    #[test]
    fn contexts_sit_where_compiled_kernels_expect_them() {
        assert_eq!(
            (size_of::<LocalContext>(), offset_of!(LocalContext, task)),
            (48, 40)
        );
        assert_eq!(payload::LOCAL_CONTEXT + 5, payload::TASK);
        let handshake = [
            offset_of!(Handshake, done),
            offset_of!(Handshake, payloads),
            offset_of!(Handshake, kind),
            offset_of!(Handshake, physical_id),
        ];
        assert_eq!(handshake, [4, 8, 16, 20]);
    }
}
