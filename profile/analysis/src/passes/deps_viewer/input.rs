//! Loads a graph, with the names and the swimlane beside it.

use std::path::{Path, PathBuf};
use std::{panic, thread};

use simpler_capture::deps::Deps;
use simpler_capture::file_names;
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::Swimlane;

use crate::model::account;
use crate::model::names;
use crate::{Error, locate};

/// Unlike a [`Profile`](crate::Profile), it needs the graph and can do without the swimlane.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) deps: Deps,
    pub(crate) names: NameMap,
    pub(crate) swimlane: Option<Swimlane>,
    /// Every file that was named or found.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
}

impl Input {
    pub(crate) fn load(input: Option<&Path>, names: Option<&Path>) -> Result<Self, Error> {
        let path = locate::graph(input)?;
        let folder = locate::folder_of(&path);
        let swimlane_path = locate::swimlane_in(folder);
        let (deps, swimlane) = thread::scope(|scope| {
            let swimlane = scope.spawn(|| swimlane_path.as_deref().map(Swimlane::read));
            (Deps::read(&path), swimlane.join())
        });
        let swimlane = swimlane.unwrap_or_else(|cause| panic::resume_unwind(cause));
        let (mut deps, mut warnings) = (deps?, Vec::new());

        let manifest = account::load(folder, file_names::DEPS, &mut warnings);
        match (manifest.lost.get(file_names::DEPS), deps.lost_records) {
            (Some(&lost @ 1..), _) => deps.lost_records = Some(lost),
            (_, Some(lost @ 1..)) => warnings.push(format!(
                "the graph is incomplete; dependency records lost: {lost}"
            )),
            _ => {}
        }
        let (names, names_path) = names::load(folder, names, &mut warnings)?;
        let warn =
            |error| warnings.push(format!("{error}; so only the graph's own tasks are known"));
        let swimlane = swimlane.and_then(|read| read.map_err(warn).ok());
        let own = [path.clone(), folder.join(file_names::MANIFEST)];
        Ok(Self {
            files: own
                .into_iter()
                .chain(names_path)
                .chain(swimlane_path)
                .collect(),
            path,
            deps,
            names,
            swimlane: swimlane.map(|(swimlane, _)| swimlane),
            warnings,
        })
    }
}
