//! Tensor files: `.npy` and `.safetensors`, as NumPy and PyTorch write them.
//!
//! Each format's reader gives one tensor as the file stores it, and one conversion turns that into
//! a row-major, little-endian [`Array`] of the type that the caller wants. Files are read once,
//! front to back, so pipes work.

mod array;
mod convert;
mod error;
mod input;
mod npy;
mod safetensors;
mod sniff;
mod stored;
#[cfg(test)]
mod tests;
mod transpose;

use std::path::Path;

use simpler_abi::DataType;

pub use array::{Array, coordinates};
use error::Cause;
pub use error::Error;
use input::Input;

/// The format of a tensor file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NumPy's format, which holds one unnamed array.
    Npy,
    /// Hugging Face's format, which holds any number of named tensors.
    Safetensors,
}

/// A tensor that was read from a file.
#[derive(Debug)]
pub struct Loaded {
    /// The tensor, in the type that was asked for.
    pub array: Array,
    /// A sentence for the user on each conversion that was needed; each names the file.
    pub notes: Vec<String>,
}

/// Reads a tensor of type `wanted`. The file's content tells its format, whatever its name is.
///
/// From a `.safetensors` file this takes the tensor called `name`, or else the only one.
///
/// Fortran order and big-endian data are converted. Floats convert to other floats, rounding to
/// nearest, ties to even, and integers to other integers. A value that does not fit is an error,
/// and so is any other pair of types.
pub fn read(path: &Path, name: &str, wanted: DataType) -> Result<Loaded, Error> {
    let loaded = Input::open(path).and_then(|input| load(input, name, wanted));
    let Loaded { array, notes } = loaded.map_err(|cause| Error::reading(path, cause))?;
    let notes = name_file(path, notes);
    Ok(Loaded { array, notes })
}

fn load(mut input: Input, name: &str, wanted: DataType) -> Result<Loaded, Cause> {
    let stored = match sniff::format(input.head())? {
        Format::Npy => npy::read(&mut input, wanted)?,
        Format::Safetensors => safetensors::read(&mut input, name, wanted)?,
    };
    stored.into_array(wanted)
}

/// Refuses what [`write()`] would refuse for tensors of these names, so that no work is wasted.
pub fn check_write(path: &Path, names: &[&str]) -> Result<Format, Error> {
    let format = format_of(path)?;
    if format == Format::Npy && names.len() != 1 {
        return Err(Error::writing(path, Cause::NotOneArray(names.len())));
    }
    check_replaceable(path, names)?;
    Ok(format)
}

/// Refuses to replace a tensor file that simpler did not write, or that holds any tensor but those
/// of `names`. The one array of an `.npy` file has no name, so any stands for it.
pub fn check_replaceable(path: &Path, names: &[&str]) -> Result<(), Error> {
    if !path.is_file() || crate::pending::is_stream(path) {
        return Ok(());
    }
    let is_ours = crate::pending::follow_links(path).is_ok_and(|it| crate::ownership::is_ours(&it));
    let others = Input::open(path).and_then(|input| other_tensors(input, names, is_ours));
    match others.map_err(|cause| Error::writing(path, cause))? {
        Some(others) => Err(Error::writing(path, Cause::WouldLose(others))),
        None => Ok(()),
    }
}

fn other_tensors(mut input: Input, names: &[&str], is_ours: bool) -> Result<Option<String>, Cause> {
    let foreign = || (!is_ours).then(|| "data that simpler did not write".to_owned());
    Ok(match sniff::format(input.head()) {
        Ok(Format::Npy) if names.is_empty() => Some("an array".to_owned()),
        Ok(Format::Npy) if npy::has_several_arrays(&mut input) => Some("several arrays".to_owned()),
        Ok(Format::Npy) => foreign(),
        Ok(Format::Safetensors) => safetensors::other_names(&mut input, names)
            .unwrap_or_else(|_| Some("tensors that cannot be listed".to_owned()))
            .or_else(foreign),
        Err(_) => sniff::other_container(input.head()).map(|it| format!("the contents of {it}")),
    })
}

fn format_of(path: &Path) -> Result<Format, Error> {
    match path.extension().unwrap_or_default() {
        end if end.eq_ignore_ascii_case("npy") => Ok(Format::Npy),
        end if end.eq_ignore_ascii_case("safetensors") => Ok(Format::Safetensors),
        _ => Err(Error::writing(path, Cause::Extension)),
    }
}

/// Writes named tensors, whole or not at all, in the format that the extension of `path` names.
///
/// An `.npy` file takes exactly one tensor, and bfloat16, which NumPy lacks, goes into it as
/// float32. Returns a sentence for the user on each such conversion. Only a file that
/// [`check_replaceable`] accepts is replaced.
pub fn write(path: &Path, tensors: &[(&str, &Array)]) -> Result<Vec<String>, Error> {
    let names = Vec::from_iter(tensors.iter().map(|(name, _)| *name));
    let notes = match check_write(path, &names)? {
        Format::Npy => npy::write(path, tensors),
        Format::Safetensors => safetensors::write(path, tensors).map(|()| Vec::new()),
    };
    let notes = notes.map_err(|cause| Error::writing(path, cause))?;
    Ok(name_file(path, notes))
}

fn name_file(path: &Path, notes: Vec<String>) -> Vec<String> {
    let with_file = |note| format!("{}: {note}", path.display());
    notes.into_iter().map(with_file).collect()
}
