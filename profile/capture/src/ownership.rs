//! Tells the files that simpler wrote from all others, and keeps those others from being replaced.
//!
//! A file of ours carries a mark: the six digits of its modification time below the millisecond are
//! a checksum of its name, its size and that millisecond. So a file stops being ours once it is
//! edited or renamed, and no list of files has to lie beside it or be shared between processes.
//! Extended attributes would do too, but NFS and tmpfs often lack them. Whatever loses a mark errs
//! on the safe side: the file is kept.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::atomic::WriteError;
use crate::pending::{follow_links, is_stream};

const MILLISECOND: Duration = Duration::from_millis(1);

/// The modification time that marks a file at `path` of this size, in the millisecond of `time`.
fn marked_time(path: &Path, size: u64, time: SystemTime) -> Option<SystemTime> {
    let milliseconds = u64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()?;
    let mut checksum = flate2::Crc::new();
    checksum.update(path.file_name()?.as_encoded_bytes());
    checksum.update(&size.to_le_bytes());
    checksum.update(&milliseconds.to_le_bytes());
    // Never 0, which is what archives and coarse file systems leave.
    let nanoseconds = Duration::from_nanos(u64::from(1 + checksum.sum() % 999_999));
    Some(UNIX_EPOCH + Duration::from_millis(milliseconds) + nanoseconds)
}

/// Marks a finished file, whose name is or will be that of `path`.
pub(crate) fn mark_open(file: &File, path: &Path) {
    // A millisecond earlier, so that the time is never in the future.
    if let Ok(found) = file.metadata()
        && let Ok(modified) = found.modified()
        && let Some(time) = marked_time(path, found.len(), modified - MILLISECOND)
    {
        _ = file.set_modified(time);
    }
}

/// Marks a file, or all in a folder, that simpler made without [`atomic`](crate::atomic).
pub fn mark(path: &Path) {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => (fs::read_dir(path).into_iter().flatten().flatten())
            .for_each(|entry| mark(&entry.path())),
        Ok(found) if found.is_file() => _ = File::open(path).map(|file| mark_open(&file, path)),
        _ => {}
    }
}

fn has_mark(path: &Path, found: &Metadata) -> bool {
    let is_marked = |time| marked_time(path, found.len(), time) == Some(time);
    found.is_file() && found.modified().is_ok_and(is_marked)
}

/// Whether `path` is a file that simpler wrote and nobody has changed, or a folder of nothing else.
/// A symbolic link is not.
pub fn is_ours(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::read_dir(path).is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|it| is_ours(&it.path())))
        }),
        Ok(found) => has_mark(path, &found),
        Err(_) => false,
    }
}

/// A file or folder that was moved out of the way. `Display` tells the user so.
#[derive(Debug)]
pub struct SetAside {
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
    was_ours: bool,
}

impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = match self.was_ours {
            true => "is from an earlier run",
            false => "was in the way",
        };
        let name = self.to.file_name().unwrap_or_default().display();
        write!(f, "{} {origin}, and is now {name}", self.from.display())
    }
}

/// Renames a file or folder to the first of `NAME.old`, `NAME.2.old`, ... that is free or
/// [ours](is_ours).
pub fn set_aside(path: &Path) -> io::Result<SetAside> {
    let mut to = path.with_added_extension("old");
    for number in 2.. {
        match to.symlink_metadata() {
            Err(_) => break,
            Ok(found) if found.is_dir() == path.is_dir() && is_ours(&to) => {
                if found.is_dir() {
                    fs::remove_dir_all(&to)?;
                }
                break;
            }
            Ok(_) => to = path.with_added_extension(format!("{number}.old")),
        }
    }
    let was_ours = is_ours(path);
    fs::rename(path, &to)?;
    if was_ours && to.is_file() {
        mark(&to);
    }
    Ok(SetAside {
        from: path.to_owned(),
        to,
        was_ours,
    })
}

/// The name that something had before it was [set aside](set_aside), if it was.
pub fn name_before_set_aside(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".old")?;
    match name.rsplit_once('.') {
        Some((before, number)) if number.parse::<u32>().is_ok() => Some(before),
        _ => Some(name),
    }
}

/// Prepares to write a file whose name the user did not choose: sets aside what that would replace,
/// unless it is ours.
pub fn make_room(path: &Path) -> Result<Option<SetAside>, WriteError> {
    if !path.exists() || is_stream(path) || follow_links(path).is_ok_and(|it| is_ours(&it)) {
        return Ok(None);
    }
    let moved = set_aside(path).map_err(|cause| WriteError::new(path, cause))?;
    Ok(Some(moved))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::atomic;

    fn write_ours(path: &Path, text: &str) {
        make_room(path).unwrap();
        atomic::write(path, |out| out.write_all(text.as_bytes())).unwrap();
    }

    #[test]
    fn a_file_is_ours_until_it_is_edited_copied_or_renamed() {
        let folder = tempfile::tempdir().unwrap();
        let [edited, kept, copied, renamed] = ["a", "b", "c", "d"].map(|it| folder.path().join(it));
        write_ours(&edited, "ours");
        write_ours(&kept, "ours");
        assert!(is_ours(folder.path()));
        fs::write(&edited, "mine").unwrap();
        fs::copy(&kept, &copied).unwrap();
        assert!(is_ours(&kept) && !is_ours(&edited) && !is_ours(&copied));
        fs::rename(&kept, &renamed).unwrap();
        assert!(!is_ours(&renamed) && !is_ours(folder.path()));
    }

    #[test]
    fn others_files_are_all_kept_and_ours_do_not_pile_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for text in ["first", "second"] {
            fs::write(path("a"), text).unwrap();
            write_ours(&path("a"), "ours");
        }
        for text in ["one", "two", "three"] {
            write_ours(&path("a"), text);
            set_aside(&path("a")).unwrap();
        }
        let kept = ["a.old", "a.2.old", "a.3.old"];
        let texts = kept.map(|name| fs::read_to_string(path(name)).unwrap());
        assert_eq!(texts, ["first", "second", "three"]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
        assert_eq!(kept.map(name_before_set_aside), [Some("a"); 3]);
    }

    #[test]
    fn a_link_is_written_through_only_to_a_file_of_ours() {
        let folder = tempfile::tempdir().unwrap();
        let [real, link] = ["real", "link"].map(|it| folder.path().join(it));
        symlink("real", &link).unwrap();
        write_ours(&link, "one");
        write_ours(&link, "two");
        assert_eq!(fs::read(&real).unwrap(), b"two");
        fs::write(&real, "mine").unwrap();
        write_ours(&link, "three");
        assert_eq!(fs::read(&real).unwrap(), b"mine");
        assert_eq!(fs::read(&link).unwrap(), b"three");
    }
}
