//! Why a library is not available, and what to do about it.

use std::path::PathBuf;

use crate::hal::Hal;
use crate::table::Table;

/// Why one of CANN's libraries could not be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// No file of that name is in any of the places searched.
    #[error("{library} is not in {}; {}", places(searched), remedy(library))]
    NotFound {
        /// The file's preferred name.
        library: &'static str,
        /// The folders, in order. An empty path stands for the system's library path.
        searched: Vec<PathBuf>,
    },
    /// The file is there, but cannot be used.
    #[error(
        "cannot load {}: {message}; source the set_env.sh of that CANN install, \
         or set ASCEND_HOME_PATH to another",
        path.display()
    )]
    Unloadable {
        /// The file, or its bare name if it is on the system's library path.
        path: PathBuf,
        /// The reason, as a rule in `dlopen`'s words.
        message: String,
    },
    /// The library lacks functions that its table requires.
    #[error(
        "{} lacks {}; install a newer CANN, with the driver that goes with it",
        path.display(),
        symbols.join(", ")
    )]
    MissingSymbols {
        /// The file.
        path: PathBuf,
        /// Every required function that it lacks.
        symbols: Vec<&'static str>,
    },
}

fn places(folders: &[PathBuf]) -> String {
    let names = folders.iter().map(|folder| match folder.to_str() {
        Some("") => "the system's library path".to_owned(),
        _ => folder.display().to_string(),
    });
    names.collect::<Vec<_>>().join(", ")
}

fn remedy(library: &str) -> &'static str {
    if Hal::FILES.contains(&library) {
        "install the Ascend driver, or add its lib64/driver folder to LD_LIBRARY_PATH"
    } else {
        "install CANN and source its set_env.sh, or set ASCEND_HOME_PATH to a complete install"
    }
}
