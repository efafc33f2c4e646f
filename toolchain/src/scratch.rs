//! The folders that compilers work in. They lie together, so that any build can remove those that
//! an interrupted one has left.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::lock::{LOCK, Lock};

/// The name of their parent, and how the name of each begins.
pub(crate) const PARTIAL: &str = "partial";
/// Where files cannot be locked, a folder this old is taken to be abandoned.
const LONGEST_COMPILE: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug)]
pub(crate) struct Scratch {
    folder: TempDir,
    _lock: Lock,
}

impl Scratch {
    pub(crate) fn new(root: &Path) -> io::Result<Self> {
        let parent = root.join(PARTIAL);
        let _no_sweep = Lock::exclusive(&parent)?;
        let folder = TempDir::with_prefix_in(PARTIAL, &parent)?;
        let _lock = Lock::exclusive(folder.path())?;
        Ok(Self { folder, _lock })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the folders that no process is using. What cannot be removed is left for the next.
    pub(crate) fn sweep(root: &Path) {
        let parent = root.join(PARTIAL);
        let entries = fs::read_dir(&parent).into_iter().flatten().flatten();
        let ours = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PARTIAL));
        let folders: Vec<PathBuf> = ours.map(|entry| entry.path()).collect();
        if folders.is_empty() {
            return;
        }
        let Ok(parent_lock) = Lock::exclusive(&parent) else {
            return;
        };
        let has_locks = parent_lock.0.try_lock().is_ok();
        for folder in folders {
            let age = || fs::metadata(&folder).ok()?.modified().ok()?.elapsed().ok();
            if has_locks || age() > Some(LONGEST_COMPILE) {
                Lock::if_unused(&folder.join(LOCK), || _ = fs::remove_dir_all(&folder));
            }
        }
    }
}
