//! The folder that a run's artifacts go into.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use simpler_abi::Mode;
use simpler_capture::file_names::{
    ARGS_DUMP, ARGS_MANIFEST, DEPS, HOST_PHASES, MANIFEST, NAME_MAP, PMU, REPORT, SCOPE_STATS,
    SWIMLANE, TRACE,
};
use simpler_capture::manifest::Manifest;
use simpler_capture::name_map::NameMap;
use simpler_capture::{Provenance, ownership};

use super::Capture;
use crate::{CallConfig, Callable, DeviceInfo, Error, Result, Runtime};

/// Makes sure that the artifacts can be written, before the device does any work.
pub fn prepare_folder(config: &CallConfig) -> Result<()> {
    let path = config.output_folder();
    let probe = fs::create_dir_all(&path).and_then(|()| tempfile::tempfile_in(&path));
    probe.map(drop).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::Write {
            path,
            cause: ErrorKind::NotADirectory.into(),
        },
        _ => Error::Write { path, cause },
    })
}

/// Blames the file at `path` for what happened to its records.
pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Write {
        path: path.to_owned(),
        cause,
    }
}

/// A folder that is being filled.
struct Filling<'a> {
    folder: &'a Path,
    manifest: Manifest,
    failure: Option<Error>,
}

impl Filling<'_> {
    /// Has `write` make the file `name`, if the run `produced` its records, and return how many it lacks.
    /// A file that cannot be written loses them all, and does not stop the others.
    fn add(&mut self, name: &str, produced: Option<u64>, write: impl FnOnce(&Path) -> Result<u64>) {
        let path = self.folder.join(name);
        let Some(produced) = produced else {
            return set_aside(&path);
        };
        let lost = match make_room(&path).and_then(|()| write(&path)) {
            Ok(0) => return,
            Ok(lost) => {
                log::warn!(
                    "{lost} records of {name} were lost: the host did not read them in time"
                );
                lost
            }
            Err(error) => {
                log::warn!("all {produced} records of {name} were lost: {error}");
                self.failure.get_or_insert(error);
                set_aside(&path);
                produced
            }
        };
        self.manifest.lost.insert(name.to_owned(), lost);
    }

    /// Writes the manifest, and returns how many records the files lack.
    fn finish(self) -> Result<u64> {
        let written = make_room(&self.folder.join(MANIFEST))
            .and_then(|()| Ok(self.manifest.write(self.folder)?));
        self.failure.map_or(written, Err)?;
        Ok(self.manifest.lost.values().sum())
    }
}

impl Capture {
    /// Writes what a run had recorded when it failed. That `error` matters more than any here.
    pub(crate) fn write_partial(self, info: &DeviceInfo, callable: &Callable, error: &Error) {
        if self.only_adds_counters {
            return;
        }
        let folder = self.folder.clone();
        match self.write(info, callable, Some(error)) {
            Ok(_) => log::warn!(
                "what the failed run recorded is in {}, marked partial",
                folder.display()
            ),
            Err(cause) => log::warn!("what the failed run recorded is not all there: {cause}"),
        }
    }

    /// Writes the artifacts of a run that may have ended in `error`, and returns how many records they lack.
    pub(crate) fn write(
        mut self,
        info: &DeviceInfo,
        callable: &Callable,
        error: Option<&Error>,
    ) -> Result<u64> {
        if self.only_adds_counters {
            return self.add_counters(info);
        }
        let runtime = if self.run.mode() < Mode::HostBuilt {
            Runtime::TensormapAndRingbuffer
        } else {
            Runtime::HostBuildGraph
        };
        let (run, folder, provenance) = (
            self.run,
            self.folder.clone(),
            Provenance::new(runtime.name(), info.platform, info.clock),
        );
        let mut manifest = Manifest::new(provenance.clone());
        (manifest.dfx_flags, manifest.tasks, manifest.in_flight) = (
            self.dfx_flags,
            self.submitted,
            std::mem::take(&mut self.in_flight),
        );
        (manifest.partial, manifest.error) = (error.is_some(), error.map(Error::to_string));
        manifest.serial_orchestration = run.mode() == Mode::Serial;
        let mut files = Filling {
            folder: &folder,
            manifest,
            failure: None,
        };

        let names = NameMap::new(
            Some(&callable.name),
            callable
                .kernels
                .iter()
                .map(|kernel| (kernel.id.into(), &kernel.name)),
        );
        files.add(NAME_MAP, Some(callable.kernels.len() as u64), |path| {
            Ok(names.write(path).map(|()| 0)?)
        });
        for drawn in [TRACE, REPORT].map(|name| folder.join(name)) {
            if run.swimlane_level != 0 {
                // It was drawn from the records that are about to go.
                ownership::remove_if_ours(&drawn);
            }
            set_aside(&drawn);
        }
        super::earlier::set_aside_chips(&folder);
        let produced = (run.swimlane_level != 0).then(|| self.swimlane_records());
        files.add(SWIMLANE, produced, |path| {
            self.write_swimlane(path, provenance.clone(), info)
        });
        let pass = self.bind.take();
        files.add(
            HOST_PHASES,
            pass.as_ref().map(|it| it.records.len() as u64),
            |path| Ok(pass.iter().try_for_each(|it| it.write(path)).map(|()| 0)?),
        );
        files.add(DEPS, (run.dep_gen != 0).then_some(self.submitted), |path| {
            self.write_deps(path, provenance.clone())
        });
        files.add(PMU, self.pmu_records(), |path| self.write_pmu(path, info));
        let produced = (run.scope_stats != 0).then(|| self.orchestration.scopes.produced());
        files.add(SCOPE_STATS, produced, |path| {
            self.write_scopes(path, error.is_some())
        });
        let produced = (run.dump_level != 0)
            .then(|| self.dispatchers.iter().map(|it| it.dump.produced()).sum());
        files.add(&format!("{ARGS_DUMP}/{ARGS_MANIFEST}"), produced, |path| {
            self.write_dump(path, provenance)
        });

        files.finish()
    }

    /// The manifest keeps the flags of its own run, which tells readers that the PMU was off then.
    fn add_counters(mut self, info: &DeviceInfo) -> Result<u64> {
        let folder = self.folder.clone();
        let manifest = Manifest::read(&folder).ok().flatten();
        let missing = || unwritable(&folder.join(PMU))(io::Error::other("its capture is gone"));
        let mut files = Filling {
            folder: &folder,
            manifest: manifest.ok_or_else(missing)?,
            failure: None,
        };
        files.add(PMU, self.pmu_records(), |path| self.write_pmu(path, info));
        files.finish()
    }

    fn pmu_records(&self) -> Option<u64> {
        (self.run.pmu != 0).then(|| self.dispatchers.iter().map(|it| it.pmu.produced()).sum())
    }
}

/// Keeps a file that no run wrote from being replaced.
pub(super) fn make_room(path: &Path) -> Result<()> {
    if let Some(moved) = ownership::make_room(path)? {
        log::warn!("{moved}");
    }
    Ok(())
}

/// Renames a file that this run does not replace, so that no reader takes it for this run's.
pub(super) fn set_aside(path: &Path) {
    if path.is_file() {
        match ownership::set_aside(path) {
            Ok(moved) => log::warn!("{moved}"),
            Err(cause) => {
                let path = path.display();
                log::warn!("{path} is not of this run, and cannot be moved: {cause}");
            }
        }
    }
}
