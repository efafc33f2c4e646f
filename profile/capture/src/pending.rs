//! A file that is being written, and has not got its name yet.
//!
//! It is made with `O_TMPFILE`, so nothing is left of it however the process ends. It has a hidden
//! name only for the instant before it is renamed, or where the file system lacks `O_TMPFILE`. Its
//! writer holds a lock on it, so a hidden file that can be locked is abandoned, and is removed.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{NamedTempFile, TempPath};

use crate::file_path::name_of;
use crate::{modes, ownership};

const BUFFER_BYTES: usize = 64 << 10;
const HIDDEN_PREFIX: &str = ".simpler-";
const HIDDEN_SUFFIX: &str = ".tmp";
/// The only way to name an `O_TMPFILE` without privileges is through this folder.
const DESCRIPTORS: &str = "/proc/self/fd";

/// If it is dropped, whatever was at its path stays as it was.
#[derive(Debug)]
pub(crate) struct PendingFile {
    /// Declared first, so that the name goes before the lock does.
    hidden: Option<TempPath>,
    pub(crate) out: BufWriter<File>,
    /// The file to replace. `None` for a stream, which is written in place.
    target: Option<PathBuf>,
}

impl PendingFile {
    /// Starts the file for `path`, with the mode, owner and group of any that is there.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        crate::cancel::check()?;
        if is_stream(path) {
            let stream = File::options().append(true).open(path)?;
            return Ok(Self {
                hidden: None,
                out: BufWriter::with_capacity(BUFFER_BYTES, stream),
                target: None,
            });
        }
        let target = follow_links(path)?;
        let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
        sweep_once(folder);
        let (file, hidden) = match create_unnamed(folder) {
            Ok(file) => (file, None),
            Err(_) => create_hidden(folder).map(|(file, name)| (file, Some(name)))?,
        };
        modes::inherit(&file, &target);
        Ok(Self {
            hidden,
            out: BufWriter::with_capacity(BUFFER_BYTES, file),
            target: Some(target),
        })
    }

    /// Gives the file its name.
    pub(crate) fn commit(mut self) -> io::Result<()> {
        self.out.flush()?;
        crate::cancel::check()?;
        let (Some(target), file) = (self.target, self.out.get_ref()) else {
            return Ok(());
        };
        ownership::mark_open(file, &target);
        let hidden = match self.hidden {
            Some(hidden) => hidden,
            // A link cannot replace a file, and a rename can.
            None => {
                let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
                with_hidden_name(folder, |name| link(file, name))?.into_temp_path()
            }
        };
        hidden.persist(&target).map_err(|failed| failed.error)
    }
}

/// Folders count too: opening one fails at once, with the right message.
pub(crate) fn is_stream(path: &Path) -> bool {
    let names_descriptor = path.parent() == Some(Path::new("/dev"))
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc");
    fs::metadata(path).is_ok_and(|found| names_descriptor || !found.is_file())
}

/// The absolute path of the file that writing to `path` reaches, whether or not it exists.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            match fs::read_link(&path) {
                Ok(target) => follow_links(&folder.join(target)),
                Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
            }
        }
        found => found,
    }
}

fn create_unnamed(folder: &Path) -> io::Result<File> {
    fs::metadata(DESCRIPTORS)?;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
    // Where there are no locks, nothing is swept either.
    _ = file.lock();
    Ok(file)
}

fn create_hidden(folder: &Path) -> io::Result<(File, TempPath)> {
    let create = |name: &Path| {
        let file = File::create_new(name)?;
        _ = file.lock();
        // Another process may have swept it before it was locked. This error takes another name.
        match name.exists() {
            true => Ok(file),
            false => Err(ErrorKind::AlreadyExists.into()),
        }
    };
    with_hidden_name(folder, create).map(NamedTempFile::into_parts)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    let descriptor = format!("{DESCRIPTORS}/{}", file.as_raw_fd());
    rustix::fs::linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW).map_err(io::Error::from)
}

fn with_hidden_name<T>(
    folder: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new()
        .prefix(HIDDEN_PREFIX)
        .suffix(HIDDEN_SUFFIX)
        .make_in(folder, create)
}

/// An export writes thousands of files into one folder, which must not be listed for each.
fn sweep_once(folder: &Path) {
    thread_local!(static LAST: RefCell<PathBuf> = RefCell::default());
    if LAST.replace(folder.to_owned()) != folder {
        sweep(folder);
    }
}

/// Whether `path` has the hidden name of a file that is not whole yet.
pub(crate) fn is_pending(path: &Path) -> bool {
    let name = name_of(path);
    name.starts_with(HIDDEN_PREFIX) && name.ends_with(HIDDEN_SUFFIX)
}

/// Removes the hidden files in `folder` whose writers have died.
fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_pending(&entry.path())
            && entry.file_type().is_ok_and(|it| it.is_file())
            && let Ok(file) = File::open(entry.path())
            && file.try_lock_shared().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_file_is_swept_only_once_its_writer_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let (_writer, live) = create_hidden(folder.path()).unwrap();
        let [abandoned, other] = [".simpler-Ab12Cd.tmp", ".notes.tmp"].map(|name| {
            fs::write(folder.path().join(name), "half").unwrap();
            folder.path().join(name)
        });
        let file = PendingFile::create(&folder.path().join("a")).unwrap();
        file.commit().unwrap();
        assert!(live.exists() && other.exists() && !abandoned.exists());
    }
}
