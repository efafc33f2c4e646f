//! Locks on files, which end with the process at the latest.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The name of the file that stands for its folder.
pub(crate) const LOCK: &str = "lock";

/// A lock. On a file system that has none it holds nothing, and work may be repeated.
#[derive(Debug)]
pub(crate) struct Lock(pub(crate) File);

impl Lock {
    /// Creates `folder`, and waits until no other process has it.
    pub(crate) fn exclusive(folder: &Path) -> io::Result<Self> {
        Self::on_folder(folder, File::lock)
    }

    /// Creates `folder`, and keeps it from being evicted.
    pub(crate) fn shared(folder: &Path) -> io::Result<Self> {
        Self::on_folder(folder, File::lock_shared)
    }

    fn on_folder(folder: &Path, wait: fn(&File) -> io::Result<()>) -> io::Result<Self> {
        let path = folder.join(LOCK);
        // The holder before may have removed the folder.
        loop {
            fs::create_dir_all(folder)?;
            let mut options = File::options();
            let options = options.read(true).write(true).create(true).truncate(true);
            let lock = match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !folder.exists() => {
                    continue;
                }
                opened => Self(opened?),
            };
            _ = wait(&lock.0);
            if lock.is_at(&path) {
                return Ok(lock);
            }
        }
    }

    /// Opens a file, and keeps it from being evicted.
    pub(crate) fn pin(path: &Path) -> io::Result<Self> {
        let lock = Self(File::open(path)?);
        _ = lock.0.lock_shared();
        Ok(lock)
    }

    /// Calls `remove`, unless the file at `path` is locked. It returns whether it did.
    pub(crate) fn if_unused(path: &Path, remove: impl FnOnce()) -> bool {
        let lock = File::options().read(true).write(true).open(path).map(Self);
        let is_used = (lock.as_ref()).is_ok_and(|lock| {
            matches!(lock.0.try_lock(), Err(TryLockError::WouldBlock)) || !lock.is_at(path)
        });
        if !is_used {
            remove();
        }
        !is_used
    }

    fn is_at(&self, path: &Path) -> bool {
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|it| it.ino());
        inode(self.0.metadata()) == inode(fs::metadata(path))
    }
}

/// Closing would not do while a child that is being started has a copy of the descriptor.
impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
