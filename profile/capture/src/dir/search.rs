//! From what the user named, or from nothing, to a capture folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::{CaptureDir, CaptureFile, FindError, parts, without_copies};
use crate::file_path::{entries, name_of};
use crate::{FilePath, folder_of};

/// Where runs put their captures unless told otherwise.
pub const OUTPUTS: &str = "outputs";

impl CaptureDir {
    /// The capture that `input` stands for, for a command that reads `wanted`.
    ///
    /// `input` is a folder, another of a capture's files, or else the wanted file under any name.
    /// With no input it is the newest run under `outputs/` that has the file, itself or in a part.
    pub fn open(input: Option<&Path>, wanted: CaptureFile) -> Result<Self, FindError> {
        let Some(input) = input else {
            return Self::newest_under(Path::new(OUTPUTS), wanted);
        };
        if input.is_dir() {
            // It may be the wanted file's own folder, such as `scope_stats/`.
            let bare = input.join(wanted.file_name());
            let bare = without_copies([bare.clone(), bare.with_added_extension("gz")]).pop();
            let dir = Self::at(input);
            return Ok(match bare.filter(|_| dir.find(wanted).is_none()) {
                Some(file) => Self::with_named(wanted, file),
                None => dir,
            });
        }
        Ok(match CaptureFile::named(&name_of(input)) {
            Some(other) if other != wanted && input.is_file() => Self::around(other, input),
            _ => Self::with_named(wanted, input.into()),
        })
    }

    fn with_named(file: CaptureFile, path: FilePath) -> Self {
        let mut dir = Self::around(file, &path);
        dir.named = Some((file, path));
        dir
    }

    /// The capture that holds `path`. A file that was moved out of its capture has only what lies
    /// beside it.
    fn around(file: CaptureFile, path: &Path) -> Self {
        let folder = folder_of(path);
        let is_subfolder = |path: &Path| file.subfolder().is_some_and(|it| path.ends_with(it));
        match fs::canonicalize(folder) {
            _ if is_subfolder(folder) => Self::at(folder_of(folder)),
            Ok(real) if is_subfolder(&real) => Self::at(folder_of(&real)),
            _ => Self::at(folder),
        }
    }

    pub(super) fn newest_under(folder: &Path, file: CaptureFile) -> Result<Self, FindError> {
        let modified = |dir: &Self| fs::metadata(dir.find(file)?).ok()?.modified().ok();
        let newest = Self::all_under(folder, file)
            .into_iter()
            .max_by_key(modified);
        let whole_run = std::iter::successors(newest, Self::run_folder).last();
        whole_run.ok_or_else(|| FindError::NotCaptured {
            folder: folder.join("*"),
            file,
            failure: None,
        })
    }

    /// Every capture in `folder` and below that has `wanted`, in order, less the parts that a later
    /// run has set aside.
    pub fn all_under(folder: &Path, wanted: CaptureFile) -> Vec<Self> {
        let mut inner = Vec::from_iter(entries(folder));
        inner.retain(|path| path.is_dir() && !parts::is_set_aside(path));
        inner.sort_by_cached_key(|path| in_numeric_order(path));
        let has_file = |dir: &Self| dir.find(wanted).is_some();
        let mut found = Vec::from_iter(Some(Self::at(folder)).filter(has_file));
        for folder in inner {
            match folder.is_symlink() {
                // A link is not searched, as it may lead in a circle.
                true => found.extend(Some(Self::at(folder)).filter(has_file)),
                false => found.extend(Self::all_under(&folder, wanted)),
            }
        }
        found
    }
}

/// A key that puts `step2` before `step10`.
fn in_numeric_order(path: &Path) -> (String, Option<u64>, PathBuf) {
    let name = name_of(path);
    let word = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let number = name[word.len()..].parse().ok();
    (word.to_owned(), number, path.to_owned())
}
