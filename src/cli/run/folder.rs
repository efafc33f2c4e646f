//! The folders that `simpler run` writes into.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

/// Creates `outputs/<workload>_<UTC stamp>/`, with a suffix if another run has just done so.
pub fn create(workload: &str) -> Result<PathBuf> {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let stamp = now.replace(['-', ':', 'Z'], "").replace('T', "_");
    let parent = Path::new("outputs");
    let mut folder = parent.join(format!("{workload}_{stamp}"));
    let created = fs::create_dir_all(parent).and_then(|()| {
        for suffix in 2.. {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    folder.set_file_name(format!("{workload}_{stamp}_{suffix}"));
                }
                result => return result,
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    });
    created.with_context(|| {
        format!(
            "cannot create {} (`simpler run` takes another folder with --output-prefix)",
            folder.display()
        )
    })?;
    Ok(folder)
}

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
