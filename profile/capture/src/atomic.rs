//! Writes a file so that a reader sees all of it or none of it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use crate::pending::{PendingFile, follow_links, is_stream};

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
/// Nothing is left of that file if `fill` fails or the process is killed. A file that is replaced
/// keeps its mode. A symbolic link stays a link, and the file it names is replaced. A pipe, a device
/// or a name for an open descriptor (`/dev/stdout`) cannot be replaced, so it is written in place.
///
/// Unless the user chose `path`, call [`make_room`](crate::ownership::make_room) first.
pub fn write(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), WriteError> {
    let written = PendingFile::create(path).and_then(|mut file| {
        fill(&mut file.out)?;
        file.commit()
    });
    written.map_err(|cause| WriteError::new(path, cause))
}

/// The file that [`write()`] would make or replace, which is the same however `path` is spelled.
pub fn target(path: &Path) -> Result<PathBuf, WriteError> {
    match is_stream(path) {
        true => Ok(path.to_owned()),
        false => follow_links(path).map_err(|cause| WriteError::new(path, cause)),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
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
    fn a_replaced_file_has_its_mode_from_the_first_byte() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        fs::write(&path, "old").unwrap();
        for mode in [0o600, 0o775, 0o444] {
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            write(&path, |out| {
                assert_eq!(out.get_ref().metadata()?.permissions().mode() & 0o777, mode);
                Ok(())
            })
            .unwrap();
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        }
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
