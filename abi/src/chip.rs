//! Chip geometry. A chip is a `const` table; no code is written per chip.

use core::fmt;

/// The two kinds of AICore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CoreKind {
    /// A matrix ("cube") core.
    Aic,
    /// A vector core.
    Aiv,
}

impl CoreKind {
    /// Both kinds, in the order of their codes.
    pub const ALL: [Self; 2] = [Self::Aic, Self::Aiv];
}

impl fmt::Display for CoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Aic => "AIC",
            Self::Aiv => "AIV",
        })
    }
}
