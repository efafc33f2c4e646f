//! Why sources did not become code.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why sources could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source or a folder cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// Which.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The cache cannot be written.
    #[error(
        "cannot write to the compile cache at {}: {cause}; set SIMPLER_CACHE_PATH to another folder",
        path.display()
    )]
    #[non_exhaustive]
    Cache {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A compiler is missing, or does not start.
    #[error("{problem}")]
    #[non_exhaustive]
    Unavailable {
        /// Which, and what to do.
        problem: String,
    },
    /// The compiler or the linker failed. Unlike the others, this is shown as several lines.
    #[error("cannot compile {}:\n{message}{}", file.display(), below(advice))]
    #[non_exhaustive]
    Failed {
        /// The source.
        file: PathBuf,
        /// What the compiler printed.
        message: String,
        /// What to do, if the fault seems to lie in the set-up and not in the source.
        advice: Option<String>,
    },
}

fn below(advice: &Option<String>) -> impl fmt::Display {
    fmt::from_fn(move |f| advice.iter().try_for_each(|it| write!(f, "\nhelp: {it}")))
}

impl Error {
    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::Read { path, cause }
    }

    pub(crate) fn cache(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::Cache { path, cause }
    }

    pub(crate) fn unavailable(problem: impl fmt::Display) -> Self {
        let problem = problem.to_string();
        Self::Unavailable { problem }
    }
}
