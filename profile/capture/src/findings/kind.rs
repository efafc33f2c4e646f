//! The one table of the kinds of finding.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a finding does to its run. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// It fails the run, unless it is waived.
    Error,
    /// It is shown, and the run goes on. A sanitized run makes it an error.
    Warning,
    /// It is only shown.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// Which check a finding comes from. Waivers name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
#[non_exhaustive]
pub enum Kind {
    /// A read or write outside the task's tensors.
    OutOfBounds,
    /// A store to an input.
    StoreToInput,
    /// A read of memory that nothing has written.
    UninitializedRead,
    /// A tile beyond the end of its buffer.
    TileCapacity,
    /// A tile that is not aligned as its buffer needs.
    TileAlignment,
    /// An instruction that this kind of core lacks.
    WrongCore,
    /// Two pipes of one core, with no flag between them.
    PipeRace,
    /// Two blocks or lanes of one task, with no barrier between them.
    BlockRace,
    /// Two tasks that nothing orders.
    TaskRace,
    /// Two cores' scalar stores to one cache line.
    SharedCacheLine,
    /// A scalar store that is never written back.
    MissingWriteBack,
    /// A return with a transfer in flight.
    UnfinishedTransfer,
    /// Data of the kernel's own, which an NPU does not load.
    StaticData,
    /// A call to the C or C++ library, which an NPU lacks.
    LibraryCall,
    /// A call that only prints.
    DebugPrint,
    /// A kernel of a sanitized run that was not compiled for one.
    NotInstrumented,
}

/// In the order of [`Kind`].
#[rustfmt::skip]
const TABLE: &[(Kind, &str, Severity)] = {
    use Severity::{Error, Note, Warning};
    &[
        (Kind::OutOfBounds, "out-of-bounds", Error),
        (Kind::StoreToInput, "store-to-input", Error),
        (Kind::UninitializedRead, "uninitialized-read", Error),
        (Kind::TileCapacity, "tile-capacity", Error),
        (Kind::TileAlignment, "tile-alignment", Error),
        (Kind::WrongCore, "wrong-core", Error),
        (Kind::PipeRace, "pipe-race", Warning),
        (Kind::BlockRace, "block-race", Error),
        (Kind::TaskRace, "task-race", Error),
        (Kind::SharedCacheLine, "shared-cache-line", Error),
        (Kind::MissingWriteBack, "missing-write-back", Error),
        (Kind::UnfinishedTransfer, "unfinished-transfer", Warning),
        (Kind::StaticData, "static-data", Error),
        (Kind::LibraryCall, "library-call", Error),
        (Kind::DebugPrint, "debug-print", Note),
        (Kind::NotInstrumented, "not-instrumented", Error),
    ]
};

impl Kind {
    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    /// Its name in messages, files and waivers, such as `out-of-bounds`.
    pub const fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    /// The usual severity of its findings.
    #[doc(hidden)]
    pub const fn severity(self) -> Severity {
        TABLE[self as usize].2
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no [`Kind`] has.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{0:?} is no kind of finding; the kinds are {kinds}",
    kinds = Vec::from_iter(Kind::all().map(Kind::name)).join(", ")
)]
pub struct UnknownKind(String);

impl FromStr for Kind {
    type Err = UnknownKind;

    /// Reads a [`name`](Kind::name).
    fn from_str(name: &str) -> Result<Self, UnknownKind> {
        let found = Self::all().find(|it| it.name() == name);
        found.ok_or_else(|| UnknownKind(name.to_owned()))
    }
}

impl TryFrom<String> for Kind {
    type Error = UnknownKind;

    fn try_from(name: String) -> Result<Self, UnknownKind> {
        name.parse()
    }
}

impl From<Kind> for &'static str {
    fn from(kind: Kind) -> Self {
        kind.name()
    }
}

/// A set of [`Kind`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(u64);

impl Kinds {
    /// Whether `kind` is one of them.
    pub const fn contains(self, kind: Kind) -> bool {
        self.0 >> kind as u32 & 1 != 0
    }
}

impl Extend<Kind> for Kinds {
    fn extend<T: IntoIterator<Item = Kind>>(&mut self, kinds: T) {
        kinds.into_iter().for_each(|it| self.0 |= 1 << it as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_in_its_place_and_is_known_by_its_name() {
        for (index, kind) in Kind::all().enumerate() {
            assert_eq!(kind as usize, index);
            assert_eq!(kind.name().parse::<Kind>().unwrap(), kind);
        }
        let error = "race".parse::<Kind>().unwrap_err().to_string();
        assert!(error.starts_with("\"race\" is no kind of finding; the kinds are out-of-bounds, "));
    }
}
