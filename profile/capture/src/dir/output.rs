//! Chooses the file that a command writes, so that it destroys nothing of value.

use std::fs;
use std::path::{Path, PathBuf};

use super::table::Origin;
use super::{CaptureDir, CaptureFile};
use crate::atomic::WriteError;
use crate::file_path::name_of;
use crate::{FilePath, folder_of, ownership, tensor_file};

/// A command may not write where it was asked to.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The output would replace an input.
    #[error("{} is one of the inputs; choose another output", .0.display())]
    IsInput(PathBuf),
    /// The output would replace a file that a run recorded.
    #[error("{} is the record of a run; choose another output", .0.display())]
    IsRecord(PathBuf),
    /// The output would replace tensors.
    #[error(transparent)]
    TensorFile(#[from] tensor_file::Error),
    /// What was in the way could not be moved.
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// The file to write: the one that the user has `named`, or else `usual`. Only a file that was named
/// may replace one that simpler did not write.
pub fn choose(
    named: Option<&Path>,
    usual: PathBuf,
    inputs: &[impl AsRef<Path>],
    warnings: &mut Vec<String>,
) -> Result<FilePath, OutputError> {
    if let Some(named) = named {
        return check(named, inputs).map(|()| named.into());
    }
    check_is_no_input(&usual, inputs)?;
    warnings.extend(ownership::make_room(&usual)?.map(|moved| moved.to_string()));
    Ok(usual.into())
}

/// Refuses an output that would replace one of `inputs`, any other record of a run, or tensors.
pub fn check(output: &Path, inputs: &[impl AsRef<Path>]) -> Result<(), OutputError> {
    check_is_no_input(output, inputs)?;
    if fs::canonicalize(output).is_ok_and(|target| is_record(&target)) {
        return Err(OutputError::IsRecord(output.to_owned()));
    }
    Ok(tensor_file::check_replaceable(output, &[])?)
}

fn check_is_no_input(output: &Path, inputs: &[impl AsRef<Path>]) -> Result<(), OutputError> {
    let Ok(target) = fs::canonicalize(output) else {
        return Ok(());
    };
    let mut inputs = inputs.iter().flat_map(fs::canonicalize);
    match inputs.any(|input| input == target) {
        true => Err(OutputError::IsInput(output.to_owned())),
        false => Ok(()),
    }
}

/// Whether only another run could bring this file back.
fn is_record(file: &Path) -> bool {
    let name = name_of(file);
    let is_beside_swimlane =
        || (CaptureDir::at(folder_of(file)).find(CaptureFile::Swimlane)).is_some();
    let is_recorded = CaptureFile::named(&name)
        .is_some_and(|it| it.row().origin != Origin::Derived)
        || name.trim_end_matches(".gz").ends_with(".log") && is_beside_swimlane();
    // The shell has just emptied a file that stdout is sent to.
    is_recorded && fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() != 0)
}
