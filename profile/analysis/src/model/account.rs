//! What a capture's manifest says about one of its files.

use std::path::Path;

use simpler_capture::manifest::Manifest;

/// The manifest of `folder`, or a blank one. Warns if the file `name` is not whole.
pub(crate) fn load(folder: &Path, name: &str, warnings: &mut Vec<String>) -> Manifest {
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
            .as_ref()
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
    manifest
}
