//! Gives a file the mode, owner and group of the one that it replaces.
//!
//! A run clears a folder before it writes into it, and the trace and the report follow later still.
//! So the process remembers what each cleared file had, until it writes one of that name.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::CaptureFile;
use crate::file_path::entries;

/// By path, with no links in it.
static CLEARED: Mutex<BTreeMap<PathBuf, Metadata>> = Mutex::new(BTreeMap::new());

fn cleared() -> MutexGuard<'static, BTreeMap<PathBuf, Metadata>> {
    CLEARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes a file that is about to be cleared away, or a folder and all in it.
pub(crate) fn remember(path: &Path) {
    let mut paths = Vec::from_iter(fs::canonicalize(path));
    while let Some(path) = paths.pop() {
        if let Some(found) = path.symlink_metadata().ok().filter(|it| !it.is_symlink()) {
            paths.extend(entries(&path));
            cleared().insert(path, found);
        }
    }
}

/// Gives a new `file` what the one at `target` has, or had until it was cleared away.
pub(crate) fn inherit(file: &File, target: &Path) {
    let remembered = cleared().remove(target).filter(Metadata::is_file);
    if let Some(old) = fs::metadata(target).ok().or(remembered) {
        // Only root may give a file away, and some file systems have neither owners nor modes.
        _ = fchown(file, None, Some(old.gid()));
        _ = fchown(file, Some(old.uid()), None);
        _ = file.set_permissions(old.permissions());
    }
}

/// Gives their modes back to the folders and logs in `folder` that have been made anew, and to the
/// files that other processes have written there.
pub(crate) fn restore_under(folder: &Path) {
    let Ok(folder) = fs::canonicalize(folder) else {
        return;
    };
    let is_restored = |path: &PathBuf, old: &mut Metadata| {
        // The run may have more to add to these.
        let writable = match old.is_dir() {
            true => 0o700,
            false if path.ends_with(CaptureFile::Log.name()) => 0o200,
            false => 0,
        };
        let is_back = |found: Metadata| found.file_type() == old.file_type();
        path.starts_with(&folder)
            && path.symlink_metadata().is_ok_and(is_back)
            && fs::set_permissions(path, Permissions::from_mode(old.mode() | writable)).is_ok()
    };
    let inside = folder.clone()..folder.join(char::MAX.to_string());
    cleared().extract_if(inside, is_restored).for_each(drop);
}
