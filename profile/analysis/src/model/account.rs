//! What a capture's manifest says about one of its files.

use std::path::Path;

use simpler_capture::manifest::Manifest;
use simpler_capture::{CaptureDir, CaptureFile};

/// The manifest of `folder`, or a blank one. Warns if the file `name` is not whole.
pub(crate) fn load(folder: &Path, name: &str, warnings: &mut Vec<String>) -> Manifest {
    use CaptureFile::{ArgsDump, Deps, Pmu, ScopeStats};
    let dir = CaptureDir::at(folder);
    let mut files = [ArgsDump, Deps, Pmu, ScopeStats].into_iter();
    let file = files.find(|file| file.name() == name);
    warnings.extend(dir.warnings(file.unwrap_or(CaptureFile::Manifest)));
    dir.manifest().cloned().unwrap_or_default()
}
