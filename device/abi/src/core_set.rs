//! Sets of cores.

use core::ops::{BitAnd, BitOr, Sub};

use crate::CoreId;

/// A set of cores. As an iterator it gives them up by rising id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoreSet([u64; 2]);

impl CoreSet {
    /// Core ids lie below this.
    pub const CAPACITY: usize = 128;

    /// The set of `core` alone.
    #[inline]
    pub fn of(core: CoreId) -> Self {
        let bit = 1 << (core.0 % 64);
        Self(if core.0 < 64 { [bit, 0] } else { [0, bit] })
    }

    /// Adds `core`.
    #[inline]
    pub fn insert(&mut self, core: CoreId) {
        *self = *self | Self::of(core);
    }

    /// Takes out `core`.
    #[inline]
    pub fn remove(&mut self, core: CoreId) {
        *self = *self - Self::of(core);
    }

    /// Whether it holds `core`.
    #[inline]
    pub fn contains(&self, core: CoreId) -> bool {
        !(*self & Self::of(core)).is_empty()
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] | self.0[1] == 0
    }
}

impl Iterator for CoreSet {
    type Item = CoreId;

    #[inline]
    fn next(&mut self) -> Option<CoreId> {
        let (base, word) = match &mut self.0 {
            [0, 0] => return None,
            [0, high] => (64, high),
            [low, _] => (0, low),
        };
        let core = CoreId(base + word.trailing_zeros());
        *word &= *word - 1;
        Some(core)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = (self.0[0].count_ones() + self.0[1].count_ones()) as usize;
        (len, Some(len))
    }
}

impl ExactSizeIterator for CoreSet {}

impl FromIterator<CoreId> for CoreSet {
    fn from_iter<I: IntoIterator<Item = CoreId>>(cores: I) -> Self {
        cores
            .into_iter()
            .fold(Self::default(), |all, core| all | Self::of(core))
    }
}

impl BitOr for CoreSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}

impl BitAnd for CoreSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }
}

impl Sub for CoreSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self([self.0[0] & !other.0[0], self.0[1] & !other.0[1]])
    }
}
