//! Lists, exports and compares the task arguments in an args dump.

#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_abi::DataType;
use simpler_capture::args_dump::{Dump, Entry};
use simpler_capture::atomic::{self, WriteError};
use simpler_capture::deps::Deps;
use simpler_capture::tensor_file::{self, Array};
use simpler_capture::{CaptureDir, CaptureFile, FilePath, ownership};

use super::parts;
use crate::model::names;
use crate::model::profile::in_parallel;
pub use crate::passes::dump_viewer::{Diff, Filter, Listing, Number, elements};
use crate::passes::dump_viewer::{Viewer, is_small_float};
use crate::render::dump_viewer::{file_stem, write_text};
use crate::render::text::{Printable, counted};
use crate::{Error, Parts};

/// The form of an exported argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A header, the values in rows, and then each value with its coordinates.
    Text,
    /// A NumPy array; a scalar has no dimensions.
    Npy,
}

/// The files that an export wrote. `Display` gives a line for each.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The manifest that was read.
    #[serde(skip)]
    pub input: FilePath,
    /// One for each argument.
    pub files: Vec<FilePath>,
    /// What the user should be told.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Exported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.files.iter()).try_for_each(|file| writeln!(f, "{}", Printable(file)))
    }
}

/// Lists the arguments that `filter` chooses.
///
/// `input` is an `args_dump.json`, its folder, its capture's, or that of several chips or steps.
/// The default is the newest under `outputs/`.
pub fn list(input: Option<&Path>, filter: &Filter<'_>) -> Result<Parts<Listing>, Error> {
    let input = parts::given_or_newest(input, CaptureFile::ArgsDump)?;
    let input = Some(input.as_path());
    Parts::analyse(input, |input| open(input)?.list(filter))
}

/// Writes each argument that `filter` chooses to a file in `folder`, which is by default `txt/` or
/// `npy/` in its dump. `input` is as for [`list`].
pub fn export(
    input: Option<&Path>,
    filter: &Filter<'_>,
    format: Format,
    folder: Option<&Path>,
) -> Result<Parts<Exported>, Error> {
    let input = parts::given_or_newest(input, CaptureFile::ArgsDump)?;
    let input = Some(input.as_path());
    if folder.is_some() {
        Parts::<Exported>::check_single(input, "--output")?;
    }
    Parts::analyse(input, |input| {
        export_one(&open(input)?, filter, format, folder)
    })
}

/// Finds the first task whose output differs in `other`. Where both hold several chips or steps,
/// each is compared with its namesake. `input` is as for [`list`].
pub fn diff(input: Option<&Path>, other: &Path) -> Result<Parts<Diff>, Error> {
    let input = parts::given_or_newest(input, CaptureFile::ArgsDump)?;
    let input = Some(input.as_path());
    let whole = parts::several(input).filter(|_| parts::several(Some(other)).is_some());
    Parts::analyse(input, |input| {
        let part =
            (whole.as_ref().zip(input)).and_then(|((whole, _), it)| it.strip_prefix(whole).ok());
        let other = part.map_or(other.to_owned(), |part| other.join(part));
        open(input)?.diff(&open(Some(&other))?)
    })
}

/// A dump with the labels and the order that the graph beside it gives.
fn open(input: Option<&Path>) -> Result<Viewer, Error> {
    let dir = CaptureDir::open(input, CaptureFile::ArgsDump)?;
    let graph = dir.find(CaptureFile::Deps);
    let (viewer, deps) = in_parallel(|| Viewer::read(&dir), || graph.as_deref().map(Deps::read));
    let mut viewer = viewer?;
    match deps {
        Some(Ok(deps)) => viewer.use_graph(&deps),
        Some(Err(error)) => {
            (viewer.warnings).push(format!("{error}; so it gives no labels or order"))
        }
        None => {}
    }
    Ok(viewer)
}

impl Viewer {
    /// Reads a capture's dump, with the names of its kernels.
    pub(crate) fn read(dir: &CaptureDir) -> Result<Self, Error> {
        let dump = Dump::read(&dir.require(CaptureFile::ArgsDump)?)?;
        let mut warnings = dir.warnings(CaptureFile::ArgsDump);
        let (names, _) = names::load(dir.path(), None, &mut warnings)?;
        Ok(Self::new(dump, Dump::payload, names, warnings))
    }
}

fn export_one(
    viewer: &Viewer,
    filter: &Filter<'_>,
    format: Format,
    folder: Option<&Path>,
) -> Result<Exported, Error> {
    let dump = &viewer.dump;
    let mut chosen = Vec::from_iter(
        viewer
            .select(filter)?
            .into_iter()
            .map(|it| &dump.entries[it]),
    );
    let mut warnings = viewer.warnings.clone();
    let ending = if format == Format::Npy { "npy" } else { "txt" };
    if format == Format::Npy {
        warnings.extend(keep_whole(&mut chosen)?);
    }
    let folder = folder.map_or_else(
        || {
            dump.manifest
                .with_file_name(CaptureFile::DumpExport.file_name_with(&[ending]))
        },
        PathBuf::from,
    );
    fs::create_dir_all(&folder).map_err(|cause| WriteError::new(&folder, cause))?;
    let mut files = Vec::new();
    for entry in chosen {
        let path = folder.join(file_stem(entry)).with_extension(ending);
        let payload = dump.payload(entry)?;
        warnings.extend(ownership::make_room(&path)?.map(|moved| moved.to_string()));
        match format {
            Format::Text => atomic::write(&path, |out| write_text(out, entry, &payload))?,
            Format::Npy => warnings.extend(write_npy(&path, entry, &payload)?),
        }
        files.push(path.into());
    }
    Ok(Exported {
        input: viewer.manifest().into(),
        files,
        warnings,
    })
}

/// Drops the tensors that lack values, since an array cannot say so, and gives a warning of that.
fn keep_whole(chosen: &mut Vec<&Entry>) -> Result<Option<String>, Error> {
    let Some(reason) = chosen.iter().find_map(|entry| Viewer::missing(entry)) else {
        return Ok(None);
    };
    let dropped = chosen.extract_if(.., |entry| !entry.is_whole()).count();
    let count = counted(dropped, "tensor");
    let message = format!("{count} cannot be .npy for lack of values ({reason})");
    match chosen.is_empty() {
        true => Err(Error::NotInDump(message)),
        false => Ok(Some(message)),
    }
}

/// Returns a note on each conversion.
fn write_npy(path: &Path, entry: &Entry, payload: &[u8]) -> Result<Vec<String>, Error> {
    let mut dtype = entry.dtype;
    let mut notes = Vec::new();
    if is_small_float(dtype) {
        let path = path.display();
        notes.push(format!(
            "{path}: holds raw bytes, since NumPy has no {dtype}"
        ));
        dtype = DataType::Uint8;
    }
    let shape = entry.shape.iter().map(|&it| it as usize).collect();
    let mut array = Array::zeros(dtype, shape)?;
    let scalar = entry.scalar.map(u64::to_le_bytes);
    let bytes = scalar.as_ref().map_or(payload, |it| &it[..dtype.size()]);
    array.bytes_mut().copy_from_slice(bytes);
    notes.extend(tensor_file::write(path, &[("", &array)])?);
    Ok(notes)
}
