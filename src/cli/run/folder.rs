//! The folders that `simpler run` writes into.

use std::fs::{self, Permissions};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use simpler_capture::file_names::{LOG, MERGED_TRACE, PMU, REPORT, TRACE};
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

/// The modes of the files that a run clears away and only later writes anew. When this is dropped,
/// the new files get them.
pub(super) struct KeptModes(Vec<(PathBuf, Permissions)>);

impl KeptModes {
    pub(super) fn of(folder: &Path) -> Self {
        let mut paths =
            Vec::from([LOG, MERGED_TRACE, PMU, REPORT, TRACE].map(|it| folder.join(it)));
        let is_of_chip = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let number = name.strip_prefix("rank").or(name.strip_prefix("node"));
            number.is_some_and(|it| it.parse::<u32>().is_ok())
        };
        paths.extend(entries(folder).filter(is_of_chip));
        let mut modes = Vec::new();
        while let Some(path) = paths.pop() {
            if let Some(found) = path.symlink_metadata().ok().filter(|it| !it.is_symlink()) {
                paths.extend(entries(&path));
                modes.push((path, found.permissions()));
            }
        }
        Self(modes)
    }
}

impl Drop for KeptModes {
    fn drop(&mut self) {
        for (path, mode) in self.0.drain(..).filter(|(path, _)| !path.is_symlink()) {
            // Not every run writes each of them.
            _ = fs::set_permissions(path, mode);
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
