//! `dump-viewer`: lists, exports and compares the arguments in an args dump.

mod compare;
mod diff;
mod export;
mod filter;
mod listing;
mod number;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::Serializer;
use simpler_abi::TaskId;
use simpler_capture::args_dump::{Dump, Entry, Stage};
use simpler_capture::file_names::{ARGS_DUMP, ARGS_MANIFEST};
use simpler_capture::name_map::NameMap;

use crate::model::account;
use crate::render::text::counted;
use crate::{Error, locate};

pub use crate::parse_task;
pub use diff::Diff;
pub use export::{Exported, Format};
pub use filter::Filter;
pub use listing::Listing;
pub use number::{Number, elements};

/// A dump, with the names of its kernels if its capture has them.
#[derive(Debug)]
pub struct Viewer {
    dump: Dump,
    names: NameMap,
    /// What the user should be told; every method may add to it.
    pub warnings: Vec<String>,
}

impl Viewer {
    /// Opens a manifest, its folder or a capture folder; by default the newest under `outputs/`.
    pub fn open(input: Option<&Path>) -> Result<Self, Error> {
        let dump = match input {
            Some(path) => Dump::read(path)?,
            None => Dump::read(&locate::newest_dump()?)?,
        };
        let mut viewer = Self {
            dump,
            names: NameMap::default(),
            warnings: Vec::new(),
        };
        let (capture, name) = (
            viewer.capture_folder(),
            format!("{ARGS_DUMP}/{ARGS_MANIFEST}"),
        );
        account::load(&capture, &name, &mut viewer.warnings);
        if let [path] = &locate::name_maps(&capture)[..] {
            match NameMap::read(path) {
                Ok(names) => viewer.names = names,
                Err(error) => (viewer.warnings).push(format!("{error}; so kernels go by number")),
            }
        }
        if viewer.dump.dropped_records > 0 {
            let lost = counted(viewer.dump.dropped_records as usize, "record");
            let warning = format!("{} lacks {lost}", viewer.manifest().display());
            viewer.warnings.push(warning);
        }
        Ok(viewer)
    }

    /// The manifest that was read.
    pub fn manifest(&self) -> &Path {
        &self.dump.manifest
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.dump.entries
    }

    fn folder(&self) -> &Path {
        locate::folder_of(self.manifest())
    }

    /// A dump that was moved out of its capture has only what lies beside it.
    fn capture_folder(&self) -> PathBuf {
        match self.folder().canonicalize() {
            Ok(folder) if folder.ends_with(ARGS_DUMP) => locate::folder_of(&folder).to_owned(),
            _ => self.folder().to_owned(),
        }
    }

    /// The entry's kernels, by name where they have one: `qk+softmax`.
    fn kernels(&self, entry: &Entry) -> String {
        let name = |&id: &u16| match self.names.functions.get(&id.into()) {
            Some(name) => name.clone(),
            None => format!("func_{id}"),
        };
        match entry.kernels.as_slice() {
            [] => "-".to_owned(),
            kernels => Vec::from_iter(kernels.iter().map(name)).join("+"),
        }
    }
}

/// A task id as the manifest spells it.
fn hex(task: TaskId) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{:#018x}", task.to_bits()))
}

fn as_hex<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&hex(*task))
}

fn short(stage: Stage) -> &'static str {
    match stage {
        Stage::Before => "before",
        Stage::After => "after",
    }
}

/// The coordinates of the element at row-major position `flat`, which the shape must have.
fn coordinates(mut flat: u64, shape: &[u32]) -> Vec<u64> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &length) in index.iter_mut().zip(shape).rev() {
        (flat, *coordinate) = (flat / u64::from(length), flat % u64::from(length));
    }
    index
}
