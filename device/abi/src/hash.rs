//! The hash that names contents in files and images. It is the same on every machine and compiler.

/// 64-bit FNV-1a.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fnv(pub u64);

impl Fnv {
    /// The hash of nothing.
    pub const EMPTY: Self = Self(0xCBF2_9CE4_8422_2325);

    /// The hash once `bytes` have been appended.
    #[must_use]
    pub fn with(self, bytes: &[u8]) -> Self {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01B3);
        Self(bytes.iter().fold(self.0, step))
    }
}

impl core::fmt::Write for Fnv {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        *self = self.with(text.as_bytes());
        Ok(())
    }
}
