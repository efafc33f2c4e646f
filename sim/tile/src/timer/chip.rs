//! The constants of the model, all of an a2a3. `docs/reference/timing.md` has the source of each.

/// A core's cycles in a nanosecond.
pub const CLOCK: f64 = 1.85;

/// Converts cycles to nanoseconds.
pub const fn cycles(count: f64) -> f64 {
    count / CLOCK
}

/// Converts GiB a second to bytes a nanosecond.
const fn gib(rate: f64) -> f64 {
    rate * (1u64 << 30) as f64 / 1e9
}

/// One core's bytes in a nanosecond, from global memory to the vector buffer.
pub const GLOBAL_TO_UB: f64 = gib(101.0);
/// The same, to L1.
pub const GLOBAL_TO_L1: f64 = gib(147.0);
pub(super) const UB_TO_GLOBAL: f64 = gib(188.0);
pub(super) const L1_TO_GLOBAL: f64 = gib(32.0);
/// Both count the accumulator's bytes, which are four an element.
pub(super) const L0C_TO_GLOBAL: f64 = gib(140.0);
pub(super) const L0C_TO_L1: f64 = gib(256.0);
pub(super) const L1_TO_L0A: f64 = gib(441.0);
pub(super) const L1_TO_L0B: f64 = gib(221.0);
/// To the bias and scale buffers, and a fill of L1.
pub(super) const L1_OTHER: f64 = gib(32.0);
/// What a transfer keeps its pipe for, however short it is.
pub(super) const TRANSFER_SETUP: f64 = cycles(45.0);
/// Each contiguous run of global memory moves in whole beats of this many bytes.
pub(super) const BEAT: u64 = 128;

/// From a transfer's last byte until it has arrived. The pipe's next transfer need not wait for it.
pub(super) const CACHE_LATENCY: f64 = 200.0;
/// The same for a load that misses the cache.
pub(super) const MEMORY_LATENCY: f64 = 350.0;
pub(super) const CACHE_BYTES: u64 = 192 << 20;
pub(super) const CACHE_LINE: u64 = 512;
/// All cores' bytes in a nanosecond, to and from the L2 cache.
pub const CACHE_BANDWIDTH: f64 = 4000.0;
/// The same between that cache and the memory.
pub const MEMORY_BANDWIDTH: f64 = 1150.0;
/// From the last core's arrival at a barrier until all leave it.
pub(super) const GANG_BARRIER: f64 = 1040.0;

/// What the scalar unit takes to issue an instruction, a flag or a barrier.
pub(super) const ISSUE: f64 = cycles(10.0);

/// The cube multiplies blocks of this many rows and columns, by [`CUBE_DEPTH`] bytes, in a cycle.
pub const CUBE_SIDE: u64 = 16;
/// See [`CUBE_SIDE`].
pub const CUBE_DEPTH: u64 = 32;
/// The cycles of a block of 32-bit floats.
pub(super) const CUBE_FP32: u64 = 2;
pub(super) const CUBE_SETUP: f64 = cycles(6.0);

/// The bytes of one repeat of the vector unit.
pub const REPEAT: u64 = 256;
/// From an instruction's last repeat until its result can be used.
pub(super) const VECTOR_LATENCY: f64 = cycles(26.0);

/// Cycles of a repeat with one tile to read, such as a copy or a sum with a scalar.
pub(super) const UNARY: u64 = 1;
/// With two tiles to read; also a conversion, an exponential, a logarithm or a root.
pub const BINARY: u64 = 2;
pub(super) const DIVIDE: u64 = 4;
/// Reducing a repeat to one value.
pub(super) const REDUCE: u64 = 7;
/// The cycles that a row adds where each must wait for the one before, as in a sum down columns.
pub(super) const ROW_STEP: u64 = 16;
/// An instruction that has no price here.
pub(super) const GUESS: u64 = 4;
