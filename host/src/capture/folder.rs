//! The folder that a run's artifacts go into.

use std::fs;
use std::io::ErrorKind;

use simpler_artifacts::file_names::{DEPS, HOST_PHASES, NAME_MAP, SWIMLANE, TRACE};

use crate::{CallConfig, Error, Result};

/// Makes sure that the artifacts can be written, before the device does any work.
pub(crate) fn prepare_folder(config: &CallConfig) -> Result<()> {
    let path = config.output_prefix.clone();
    let probe = fs::create_dir_all(&path).and_then(|()| tempfile::tempfile_in(&path));
    probe.map(drop).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::Write {
            path,
            cause: ErrorKind::NotADirectory.into(),
        },
        _ => Error::Write { path, cause },
    })
}

/// Renames an earlier run's files that this run does not replace, so that no reader mixes the two.
pub(crate) fn set_aside_stale(config: &CallConfig, succeeded: bool, has_host_phases: bool) {
    let has_swimlane = succeeded && config.enable_chip_swimlane != 0;
    let has_deps = succeeded && config.enable_dep_gen;
    if has_swimlane {
        // It was drawn from the records that are about to go.
        let _ = fs::remove_file(config.output_prefix.join(TRACE));
    }
    for (name, is_replaced) in [
        (SWIMLANE, has_swimlane),
        (TRACE, false),
        (DEPS, has_deps),
        (HOST_PHASES, succeeded && has_host_phases),
        (NAME_MAP, succeeded),
    ] {
        let path = config.output_prefix.join(name);
        if is_replaced || !path.is_file() {
            continue;
        }
        let shown = path.display();
        match fs::rename(&path, path.with_added_extension("old")) {
            Ok(()) => log::warn!("{shown} is from an earlier run, and is now {name}.old"),
            Err(cause) => {
                log::warn!("{shown} is from an earlier run, and cannot be moved: {cause}")
            }
        }
    }
}
