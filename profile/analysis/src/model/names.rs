//! Loads the kernels' names for a capture.

use std::path::{Path, PathBuf};

use simpler_capture::name_map::NameMap;

use crate::{Error, locate};

const WITHOUT: &str = "functions go by number";

/// The map that is `given`, which must be good, or else the only one in `folder`, which may be
/// missing or bad. The path is that of the file that was tried.
pub(crate) fn load(
    folder: &Path,
    given: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Result<(NameMap, Option<PathBuf>), Error> {
    if let Some(path) = given {
        return Ok((NameMap::read(path)?, Some(path.to_owned())));
    }
    let mut found = locate::name_maps(folder);
    if found.len() > 1 {
        warnings.push(format!(
            "{} holds {} name maps, so {WITHOUT}; choose one with --func-names",
            folder.display(),
            found.len()
        ));
        found.clear();
    }
    let path = found.pop();
    let names = path
        .as_deref()
        .map(NameMap::read)
        .transpose()
        .unwrap_or_else(|error| {
            warnings.push(format!("{error}; so {WITHOUT}"));
            None
        });
    Ok((names.unwrap_or_default(), path))
}
