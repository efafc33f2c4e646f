//! Writes a run's records into its capture folder.

use std::path::Path;
use std::{io, panic, thread};

use simpler_abi::Mode;
use simpler_capture::charges::Charges;
use simpler_capture::manifest::Manifest;
use simpler_capture::name_map::NameMap;
use simpler_capture::{CaptureDir, CaptureFile, Provenance, Recording, Records};

use super::Capture;
use crate::{CallConfig, Callable, DeviceInfo, Error, Result, Runtime, lock};

/// Makes sure that the capture can be written, before the device does any work.
pub fn prepare_folder(config: &CallConfig) -> Result<()> {
    Ok(CaptureDir::at(config.output_folder()).create()?)
}

/// Blames the file at `path` for what happened to its records.
pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::write(path, cause)
}

impl Capture {
    /// Writes what a run had recorded when it failed. That `error` matters more than any here.
    pub(crate) fn write_partial(self, info: &DeviceInfo, callable: &Callable, error: &Error) {
        if self.only_adds_counters {
            return;
        }
        let folder = self.folder.clone();
        match self.write(info, callable, Some(error)) {
            // No warning, which would be read before the error itself.
            Ok(_) => log::info!(
                "what the failed run recorded is in {}, marked partial",
                folder.display()
            ),
            Err(cause) => log::warn!("what the failed run recorded is not all there: {cause}"),
        }
    }

    /// Writes the capture of a run that may have ended in `error`, and returns how many records it
    /// lacks. A file that cannot be written loses all of its own, and does not stop the others.
    pub(crate) fn write(
        mut self,
        info: &DeviceInfo,
        callable: &Callable,
        error: Option<&Error>,
    ) -> Result<u64> {
        let mut files = self.files(callable);
        let mut recording = self.begin(&mut files, info, error)?;
        let mut kept = Records {
            inv: self.inv,
            ..Records::default()
        };
        let results = self.write_files(&files, &recording, info, callable, error, &mut kept);
        let mut failure = None;
        for ((file, produced), written) in files.into_iter().zip(results) {
            let name = file.name();
            match written {
                Ok(0) => {}
                Ok(lost) => {
                    log::warn!(
                        "{lost} records of {name} were lost: the host did not read them in time"
                    );
                    recording.lose(file, lost);
                }
                Err(error) => {
                    log::warn!("all {produced} records of {name} were lost: {error}");
                    recording.lose(file, produced);
                    failure.get_or_insert(error);
                }
            }
        }
        if let Some(handover) = self.handover {
            *lock(&handover) = kept;
        }
        let lost = recording.lost();
        let committed = recording.commit();
        failure.map_or(Ok(()), Err)?;
        Ok(committed.map(|()| lost)?)
    }

    /// Gives each file's lost records, or its error. The graph takes as long as all the others
    /// together, so it has a thread of its own.
    fn write_files(
        &mut self,
        files: &[(CaptureFile, u64)],
        recording: &Recording,
        info: &DeviceInfo,
        callable: &Callable,
        error: Option<&Error>,
        kept: &mut Records,
    ) -> Vec<Result<u64>> {
        let keeps = self.handover.is_some();
        let Records { swimlane, deps, .. } = kept;
        let graph_at = files.iter().position(|it| it.0 == CaptureFile::Deps);
        thread::scope(|scope| {
            let graph = graph_at.map(|at| {
                let submits = self.take_submits();
                let path = recording.path_of(CaptureFile::Deps);
                let provenance = self.provenance(info);
                let write = move || submits.write(&path, provenance, keeps.then_some(deps));
                (at, thread::Builder::new().spawn_scoped(scope, write))
            });
            let others = files.iter().filter(|it| it.0 != CaptureFile::Deps);
            let mut results = Vec::from_iter(others.map(|&(file, _)| {
                let path = recording.path_of(file);
                match file {
                    CaptureFile::NameMap => write_names(&path, callable),
                    CaptureFile::Swimlane => {
                        let kept = keeps.then_some(&mut *swimlane);
                        self.write_swimlane(&path, self.provenance(info), info, kept)
                    }
                    CaptureFile::HostPhases => self.write_host_phases(&path),
                    CaptureFile::Pmu => self.write_pmu(&path, info),
                    CaptureFile::ScopeStats => self.write_scopes(&path, error.is_some()),
                    CaptureFile::ArgsDump => {
                        self.write_dump(&path, self.provenance(info), error.is_some())
                    }
                    CaptureFile::Findings => Ok(self.findings.write(&path).map(|()| 0)?),
                    other => unreachable!("no run records {other:?}"),
                }
            }));
            if let Some((at, thread)) = graph {
                let thread = thread.map_err(unwritable(&recording.path_of(CaptureFile::Deps)));
                let joined =
                    thread.and_then(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
                results.insert(at, joined);
            }
            results
        })
    }

    /// The files that the run has records for, and how many it made for each.
    fn files(&self, callable: &Callable) -> Vec<(CaptureFile, u64)> {
        let run = &self.run;
        let pmu = self.dispatchers.iter().map(|it| it.pmu.produced()).sum();
        let dump = self.dispatchers.iter().map(|it| it.dump.produced()).sum();
        let scopes = self.orchestration.scopes.produced();
        let phases = self.bind.as_ref().map(|it| it.records.len() as u64);
        let swimlane = (run.swimlane_level != 0).then(|| self.swimlane_records());
        let found = self.findings.findings.len() as u64;
        let findings = (self.findings.sanitized || found != 0).then_some(found);
        let files = [
            (CaptureFile::NameMap, Some(callable.kernels.len() as u64)),
            (CaptureFile::Swimlane, swimlane),
            (CaptureFile::HostPhases, phases),
            (
                CaptureFile::Deps,
                (run.dep_gen != 0).then_some(self.submitted),
            ),
            (CaptureFile::Pmu, (run.pmu != 0).then_some(pmu)),
            (
                CaptureFile::ScopeStats,
                (run.scope_stats != 0).then_some(scopes),
            ),
            (CaptureFile::ArgsDump, (run.dump_level != 0).then_some(dump)),
            (CaptureFile::Findings, findings),
        ];
        let recorded = |(file, produced)| Option::map(produced, |produced| (file, produced));
        files.into_iter().filter_map(recorded).collect()
    }

    fn begin(
        &mut self,
        files: &mut Vec<(CaptureFile, u64)>,
        info: &DeviceInfo,
        error: Option<&Error>,
    ) -> Result<Recording> {
        let dir = CaptureDir::at(&*self.folder);
        if self.only_adds_counters {
            // The manifest keeps its own run's flags, which tell readers that the PMU was off then.
            files.retain(|(file, _)| *file == CaptureFile::Pmu);
            return Ok(dir.reopen(CaptureFile::Pmu)?);
        }
        let mut manifest = Manifest::new(self.provenance(info));
        manifest.pid = Some(std::process::id());
        manifest.inv = Some(self.inv);
        manifest.dfx_flags = self.dfx_flags;
        manifest.serial_orchestration = self.run.mode() == Mode::Serial;
        manifest.repeats = self.charges.as_ref().is_some_and(Charges::repeats);
        manifest.charges = self.charges.take();
        manifest.tasks = self.submitted;
        manifest.partial = error.is_some();
        manifest.error = error.map(Error::brief);
        manifest.in_flight = std::mem::take(&mut self.in_flight);
        Ok(dir.begin(manifest, &Vec::from_iter(files.iter().map(|it| it.0)))?)
    }

    fn provenance(&self, info: &DeviceInfo) -> Provenance {
        let runtime = match self.run.mode() < Mode::HostBuilt {
            true => Runtime::TensormapAndRingbuffer,
            false => Runtime::HostBuildGraph,
        };
        Provenance::new(runtime.name(), info.platform, info.clock)
    }

    fn write_host_phases(&self, path: &Path) -> Result<u64> {
        self.bind.iter().try_for_each(|pass| pass.write(path))?;
        Ok(0)
    }
}

fn write_names(path: &Path, callable: &Callable) -> Result<u64> {
    let kernels = callable.kernels.iter();
    let names = kernels.map(|kernel| (kernel.id.into(), &kernel.name));
    NameMap::new(Some(&callable.name), names).write(path)?;
    Ok(0)
}
