//! The folders under `outputs/` that nobody has named.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Error, Result};

/// Leaves room for the time and a suffix within a file name's 255 bytes.
const LONGEST_NAME: usize = 210;

/// Creates `outputs/<name>_<UTC time>/`, with a suffix if another run has just done so. Whatever a
/// file's name should not have becomes `_`.
pub fn create_folder(name: &str) -> Result<PathBuf> {
    let name = name.replace(|it: char| !it.is_alphanumeric() && !"._-".contains(it), "_");
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let stamp = now.replace(['-', ':', 'Z'], "").replace('T', "_");
    let parent = Path::new("outputs");
    let mut folder = parent.join(format!("{name}_{stamp}"));
    let created = fs::create_dir_all(parent).and_then(|()| {
        for suffix in 2.. {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    folder.set_file_name(format!("{name}_{stamp}_{suffix}"));
                }
                result => return result,
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    });
    created.map_err(|cause| {
        let advice = format!("{cause}; name another folder with --output-prefix (output_prefix)");
        Error::write(&folder, std::io::Error::new(cause.kind(), advice))
    })?;
    Ok(folder)
}
