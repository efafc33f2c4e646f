//! The folders that `simpler run` writes into.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use simpler_capture::ownership;

use crate::cli::tell;

/// Makes sure that `file` can be written, so that a finished run is not thrown away.
pub(super) fn check_writable(file: &Path) -> Result<()> {
    ensure!(
        !file.is_dir(),
        "cannot write {}: it is a folder",
        file.display()
    );
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let probe = tempfile::tempfile_in(folder.unwrap_or(Path::new(".")));
    probe
        .map(drop)
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Keeps a file that simpler did not write from being replaced by an output that nobody named.
pub(crate) fn make_room(file: &Path) -> Result<()> {
    if let Some(moved) = ownership::make_room(file)? {
        tell("warning", moved);
    }
    Ok(())
}
