//! The few operations that are written for each kind of CPU. All else is plain loops, which the
//! compiler vectorises once for each kind.
#![allow(unsafe_code)]

use std::array;

/// The side of the squares that [`Cpu::transpose`] turns, in bytes. It is also that of a tile's boxes.
pub(super) const SIDE: usize = 32;

/// Sixteen values, which are one row of a product's box.
pub(super) type Line = [f32; 16];

/// A kind of CPU. Holding one proves that this CPU is of that kind.
pub(super) trait Cpu: Copy {
    /// The registers that hold a [`Line`].
    type Vector: Copy;
    /// How many vectors the registers hold.
    const VECTORS: usize;

    /// Calls `work`, compiled for this kind. `work` and all that it calls must be `inline(always)`.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    fn load(self, line: Line) -> Self::Vector;

    fn store(self, vector: Self::Vector) -> Line;

    fn splat(self, value: f32) -> Self::Vector;

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a * b + c`, rounded once.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// The bits of each value, shifted left and masked.
    fn field(self, vector: Self::Vector, shift: u32, mask: u32) -> Self::Vector;

    /// Asks for the memory at `address`, which need not exist.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// Transposes a square of elements of `SIZE` bytes, which is 1, 2 or 4. The pitches are in bytes.
    ///
    /// # Safety
    /// Both squares are memory, and do not overlap.
    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(
        self,
        to: *mut u8,
        to_pitch: usize,
        from: *const u8,
        from_pitch: usize,
    ) {
        for row in 0..SIDE / SIZE {
            for col in 0..SIDE / SIZE {
                // SAFETY: the caller's promise.
                unsafe {
                    let element = from.add(col * from_pitch + row * SIZE);
                    element.copy_to_nonoverlapping(to.add(row * to_pitch + col * SIZE), SIZE);
                }
            }
        }
    }

    /// Turns sixteen columns of eight words into eight lines.
    #[inline(always)]
    fn lines_of(self, columns: &[[f32; 8]; 16]) -> [Self::Vector; 8] {
        let mut lines = [[0.0; 16]; 8];
        let (to, from) = (lines.as_mut_ptr().cast::<u8>(), columns.as_ptr().cast());
        // SAFETY: each square is half of its array.
        unsafe {
            self.transpose::<4>(to, 2 * SIDE, from, SIDE);
            self.transpose::<4>(to.add(SIDE), 2 * SIDE, from.add(8 * SIDE), SIDE);
        }
        lines.map(|line| self.load(line))
    }
}

/// What the build's target is sure to have. On aarch64 that is NEON.
#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline;

impl Cpu for Baseline {
    type Vector = Line;
    const VECTORS: usize = 8;

    #[inline(never)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn load(self, line: Line) -> Line {
        line
    }

    #[inline(always)]
    fn store(self, vector: Line) -> Line {
        vector
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Line {
        [value; 16]
    }

    #[inline(always)]
    fn add(self, a: Line, b: Line) -> Line {
        array::from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: Line, b: Line, c: Line) -> Line {
        array::from_fn(|lane| a[lane].mul_add(b[lane], c[lane]))
    }

    #[inline(always)]
    fn field(self, vector: Line, shift: u32, mask: u32) -> Line {
        array::from_fn(|lane| f32::from_bits(vector[lane].to_bits() << shift & mask))
    }
}
