//! Writes a file so that a reader sees all of it or none of it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// A file could not be written. Whatever was at the path before is still there.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
#[non_exhaustive]
pub struct WriteError {
    /// The path that the caller asked for.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: io::Error,
}

impl WriteError {
    /// Puts the output's name on a failure.
    pub fn new(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self { path, cause }
    }
}

/// Lets `fill` write a temporary file in the folder of `path`, then renames it to `path`.
///
/// The temporary file is removed if `fill` fails or panics. A symbolic link stays a link, and the
/// file it names is replaced. A pipe, a device or a name for an open descriptor (`/dev/stdout`)
/// cannot be replaced, so it is written in place.
pub fn write(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), WriteError> {
    let result = if is_stream(path) {
        let stream = File::options().append(true).open(path);
        stream.and_then(|stream| fill_and_flush(stream, fill))
    } else {
        replace(path, fill)
    };
    result.map_err(|cause| WriteError::new(path, cause))
}

/// Folders count too: opening one fails at once, with the right message.
fn is_stream(path: &Path) -> bool {
    let names_descriptor = path.parent() == Some(Path::new("/dev"))
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc");
    fs::metadata(path).is_ok_and(|found| names_descriptor || !found.is_file())
}

fn replace(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let (file, temporary) = temporary_in(folder)?;
    fill_and_flush(file, fill)?;
    temporary.persist(&target).map_err(|failed| failed.error)
}

/// A new hidden file, which is removed unless it is given its real name.
pub(crate) fn temporary_in(folder: &Path) -> io::Result<(File, tempfile::TempPath)> {
    // `make_in` leaves the mode to the umask; `tempfile_in` would make the file private.
    let file = tempfile::Builder::new()
        .prefix(".simpler-")
        .suffix(".tmp")
        .make_in(folder, |name| File::create_new(name))?;
    Ok(file.into_parts())
}

fn fill_and_flush(
    file: File,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    fill(&mut out)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    fn names_in(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    #[test]
    fn the_old_file_stays_until_the_new_one_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        fs::write(&path, "old").unwrap();
        let usual_mode = fs::metadata(&path).unwrap().permissions().mode();
        write(&path, |out| {
            out.write_all(b"new")?;
            out.flush()?;
            assert_eq!(fs::read(&path)?, b"old");
            Ok(())
        })
        .unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(path.metadata().unwrap().permissions().mode(), usual_mode);
        assert_eq!(names_in(folder.path()), ["a.json"]);
    }

    #[test]
    fn a_failure_leaves_nothing_and_names_the_path() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        let error = write(&path, |_| Err(io::Error::other("disk full"))).unwrap_err();
        let expected = format!("cannot write {}: disk full", path.display());
        assert_eq!(error.to_string(), expected);
        assert!(names_in(folder.path()).is_empty());
    }

    #[test]
    fn a_folder_or_a_missing_parent_fails_before_any_work() {
        let folder = tempfile::tempdir().unwrap();
        for (path, kind) in [
            (folder.path().to_owned(), io::ErrorKind::IsADirectory),
            (folder.path().join("no/a.json"), io::ErrorKind::NotFound),
        ] {
            let error = write(&path, |_| panic!("filled")).unwrap_err();
            assert_eq!(error.cause.kind(), kind);
        }
    }

    #[test]
    fn links_and_devices_are_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [real, link, null] = ["real", "link", "null"].map(|name| folder.path().join(name));
        fs::write(&real, "old").unwrap();
        symlink(&real, &link).unwrap();
        write(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"new");

        symlink("/dev/null", &null).unwrap();
        write(&null, |out| out.write_all(b"new")).unwrap();
        assert!(null.metadata().unwrap().file_type().is_char_device());
    }
}
