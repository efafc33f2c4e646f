//! What can be wrong with a tensor file, and what the user can do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::atomic::WriteError;

/// Most characters of a file's own text that a message repeats.
const EXCERPT_CHARS: usize = 200;

/// A tensor could not be read, written or made. The message is one line, complete in itself.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Failure>);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, Cause),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, Cause),
    #[error("{0}")]
    Make(Cause),
}

impl Error {
    pub(super) fn reading(path: &Path, cause: Cause) -> Self {
        Self(Box::new(Failure::Read(path.to_owned(), cause)))
    }

    pub(super) fn writing(path: &Path, cause: Cause) -> Self {
        Self(Box::new(Failure::Write(path.to_owned(), cause)))
    }

    pub(super) fn making(cause: Cause) -> Self {
        Self(Box::new(Failure::Make(cause)))
    }
}

/// Any text in here that comes from a file has been through [`excerpt`].
#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is {found}; {advice}")]
    Foreign {
        found: &'static str,
        advice: &'static str,
    },
    #[error(
        "it is cut short: it ends after {length} bytes, but its header calls for at least \
         {needed}; save or copy it again"
    )]
    Truncated { length: u64, needed: u64 },
    #[error(
        "more bytes follow the {length} that its header calls for, as when a file is saved to \
         more than once; save each array to a file of its own"
    )]
    Trailing { length: u64 },
    #[error("its header is damaged ({0}); save or copy it again")]
    Header(String),
    #[error("it is version {0}.{1} of the .npy format; save it as version 1.0, 2.0 or 3.0")]
    Version(u8, u8),
    #[error("it holds no tensors")]
    NoTensors,
    #[error(
        "it has no tensor called \"{name}\", only {names}; save the one you mean as \"{name}\""
    )]
    NoSuchTensor { name: String, names: String },
    #[error("it holds {found} data, but {wanted} is needed; convert it before saving")]
    WrongType { found: String, wanted: String },
    #[error(
        "the value {value} at index {index:?} does not fit in {wanted}; scale or clip the data"
    )]
    OutOfRange {
        value: String,
        index: Vec<usize>,
        wanted: String,
    },
    #[error("an array of {element} with shape {shape:?} does not fit in memory; use a smaller one")]
    TooLarge { element: String, shape: Vec<usize> },
    #[error("{count} values do not make an array of shape {shape:?}")]
    Count { count: usize, shape: Vec<usize> },
    #[error("the name must end in .npy or .safetensors")]
    Extension,
    #[error("an .npy file holds one array, not {0}; use a file for each, or a .safetensors file")]
    NotOneArray(usize),
    #[error("an .npy file holds at most {limit} dimensions, not {rank}; use a .safetensors file")]
    Rank { rank: usize, limit: usize },
    #[error("the name \"{0}\" is taken; give each tensor a name of its own")]
    NameTaken(String),
    #[error("it holds {0}, which would be lost; name another file, or delete this one first")]
    WouldLose(String),
    #[error("{0} data cannot be saved in this format")]
    Unwritable(String),
}

impl From<WriteError> for Cause {
    fn from(error: WriteError) -> Self {
        Self::Io(error.cause)
    }
}

/// The start of `text`, with everything that a terminal would act on or hide escaped.
pub(super) fn excerpt(text: &str) -> String {
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(EXCERPT_CHARS) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() {
        shown.push_str("...");
    }
    shown
}
