//! The temporary file from which CANN reads an operator descriptor. CANN needs it to have a name.
//!
//! Its writer locks it before filling it, so one that has contents and no lock is a killed process's.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

const PREFIX: &str = ".simpler-cann-descriptor-";

/// Writes `text` to a new file in `folder`, and removes those that killed processes left there.
pub(crate) fn write(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_descriptor = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|it| it.is_file() && it.len() > 0);
        if is_descriptor && File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok()) {
            // Another user's cannot be removed.
            _ = fs::remove_file(entry.path());
        }
    }
    let mut builder = tempfile::Builder::new();
    let mut file = builder.prefix(PREFIX).suffix(".json").tempfile_in(folder)?;
    // Where there are no locks, nobody else gets one either.
    _ = file.as_file().lock();
    file.write_all(text.as_bytes()).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_descriptor_that_nobody_holds_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [left, other] = [&format!("{PREFIX}left.json"), "simpler-mine.json"]
            .map(|name| folder.path().join(name));
        fs::write(&left, "{}").unwrap();
        fs::write(&other, "{}").unwrap();
        let held = write(folder.path(), "{}").unwrap();
        write(folder.path(), "{}").unwrap();
        let remain = [&left, &other, held.path()].map(Path::exists);
        assert_eq!(remain, [false, true, true]);
    }
}
