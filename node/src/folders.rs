//! Shares out an output folder among a worker's children.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{self, Path, PathBuf};

use simpler_capture::file_names::LOG;
use simpler_capture::nodes::{capture_folder, node_folder};
use simpler_capture::ownership;
use simpler_host::{CallConfig, Error, Result, sink};

use crate::job::{Route, Settings};

/// The folders that a worker has recorded into.
#[derive(Debug)]
pub(crate) struct Folders {
    /// How many captures each child has in each.
    captures: HashMap<PathBuf, HashMap<usize, u64>>,
    /// The latest, which gets the log.
    current: Option<PathBuf>,
    /// Whether the launcher's other processes are this worker's children, and so no rivals.
    owns_job: bool,
}

impl Folders {
    pub(crate) fn new(routes: &[Route]) -> Self {
        Self {
            captures: HashMap::new(),
            current: None,
            owns_job: matches!(routes, [Route::Node(_), ..]),
        }
    }

    /// Makes the folder of `config` the current one, and returns it in a form that holds in any process.
    pub(crate) fn enter(&mut self, config: &CallConfig) -> Result<PathBuf> {
        let mut config = config.clone();
        config.exact_output_prefix |= self.owns_job;
        let given = &config.output_folder();
        let folder = path::absolute(given).map_err(|cause| Error::write(given, cause))?;
        if self.current.as_ref() != Some(&folder) {
            if folder.to_str().is_none() {
                return Err(Error::write(
                    given,
                    io::Error::other("its path is not UTF-8"),
                ));
            }
            if !self.captures.contains_key(&folder) {
                simpler_host::prepare_folder(&config)?;
                simpler_host::set_aside_earlier(&folder)
                    .map_err(|cause| Error::write(given, cause))?;
                self.captures.insert(folder.clone(), HashMap::new());
            }
            copy_log(&folder)?;
            self.current = Some(folder.clone());
        }
        Ok(folder)
    }

    /// The settings of one more job for the child at `route`.
    pub(crate) fn settings(&mut self, route: Route, given: &CallConfig) -> Result<Settings> {
        let (mut config, mut capture) = (given.clone(), 0);
        (config.output_prefix, config.exact_output_prefix) = (PathBuf::new(), true);
        if config.has_diagnostics() {
            let folder = self.enter(given)?;
            config.output_prefix = match route {
                Route::Chip(rank) => {
                    let counts = self.captures.entry(folder.clone()).or_default();
                    let count = counts.entry(rank).or_default();
                    *count += u64::from(!given.only_adds_counters);
                    capture = count.saturating_sub(1);
                    capture_folder(&folder, rank, capture)
                }
                _ => route.log_folder(&folder),
            };
        }
        Ok(Settings {
            config,
            capture,
            log_folder: self.current.as_ref().map(|it| route.log_folder(it)),
        })
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        if let Some(folder) = &self.current {
            sink::stop_copying(&folder.join(LOG));
        }
        // Only now has every process stopped adding to the logs.
        for folder in self.captures.keys() {
            ownership::mark(&folder.join(LOG));
        }
    }
}

impl Route {
    /// A node has a log of its own, since it has a clock of its own.
    fn log_folder(self, parent: &Path) -> PathBuf {
        match self {
            Self::Node(node) => node_folder(parent, node),
            _ => parent.to_owned(),
        }
    }
}

/// Adds this process's log to the one in `folder`, from now on.
pub(crate) fn copy_log(folder: &Path) -> Result<()> {
    let path = folder.join(LOG);
    let file = File::options().create(true).append(true).open(&path);
    let file = file.map_err(|cause| Error::write(&path, cause))?;
    sink::copy_to(path, file);
    Ok(())
}
