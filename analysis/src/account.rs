//! What a capture's manifest says about one of its files.

use std::path::Path;

use simpler_artifacts::Provenance;
use simpler_artifacts::manifest::Manifest;

/// What made the file `name` of `folder`, if that is known. Warns if the file is not whole.
pub(crate) fn provenance(folder: &Path, name: &str, warnings: &mut Vec<String>) -> Provenance {
    let manifest = Manifest::read(folder).unwrap_or_else(|error| {
        warnings.push(format!(
            "{error}; so the platform and any losses are unknown"
        ));
        None
    });
    let manifest = manifest.unwrap_or_default();
    if manifest.partial {
        let cause = manifest
            .error
            .map(|error| format!(": {error}"))
            .unwrap_or_default();
        warnings.push(format!(
            "the capture is partial, since the run failed{cause}"
        ));
    }
    if let Some(lost) = manifest.lost.get(name).filter(|&&lost| lost != 0) {
        warnings.push(format!(
            "the capture is incomplete; records lost from {name}: {lost}"
        ));
    }
    manifest.provenance
}
