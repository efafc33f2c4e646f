//! Shows where the AICPU threads' time went by their own counters, and what CANN reported.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use simpler_capture::device_log::DeviceLog;
use simpler_capture::{CaptureDir, CaptureFile, FindError, ReadError, folder_of};

pub use crate::passes::device_log::Report;
use crate::render::device_log::NO_COUNTERS;
use crate::{Error, Profile, Sources};

/// What a report draws on besides its log.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The capture of the log's last run, or the folder of its chips or steps. The default is the
    /// one beside the log, if there is one.
    pub capture: Option<&'a Path>,
    /// Gives the name of one of CANN's error numbers, and what to check.
    pub explain: fn(i32) -> (&'static str, &'static str),
}

/// Reads a log file, or each log of a capture, of a run on several chips or of several steps.
pub fn load(input: &Path, options: Options<'_>) -> Result<Vec<Report>, Error> {
    let (logs, dir) = match input.is_dir() {
        true => (CaptureDir::at(input).logs()?, CaptureDir::at(input)),
        false => (vec![input.into()], CaptureDir::at(folder_of(input))),
    };
    let load = |log: &Path| {
        let file = File::open(log).map_err(|cause| ReadError::new(log, cause))?;
        let mut report = read(file, log, options)?;
        if options.capture.is_none() {
            match compare(&mut report, &dir) {
                Ok(()) | Err(Error::Find(FindError::NotCaptured { .. })) => {}
                Err(error) => report.warn(format_args!("its task count is not checked: {error}")),
            }
        }
        report.warnings.extend(dir.marks());
        Ok(report)
    };
    logs.iter().map(|log| load(log)).collect()
}

/// Reads a log from anywhere. Messages call it `name`.
pub fn read(text: impl Read, name: &Path, options: Options<'_>) -> Result<Report, Error> {
    let log = DeviceLog::read(text).map_err(|cause| ReadError::new(name, cause))?;
    let mut report = Report::new(log, name, options.explain);
    if report.runs.is_empty() && report.errors.is_empty() {
        report.warn(NO_COUNTERS);
    }
    if let Some(capture) = options.capture {
        let dir = CaptureDir::open(Some(capture), CaptureFile::Swimlane)?;
        if dir.parts().is_empty() {
            dir.require(CaptureFile::Swimlane)?;
        }
        compare(&mut report, &dir)?;
    }
    Ok(report)
}

/// Holds runs against their captures. Each process's last run goes with its last capture, and so
/// on back.
fn compare(report: &mut Report, dir: &CaptureDir) -> Result<(), Error> {
    let own_run = dir.run_folder().filter(|_| dir.parts().is_empty());
    let parts = own_run.as_ref().unwrap_or(dir).parts();
    if parts.is_empty() {
        return match report.runs.len().checked_sub(1) {
            Some(last) => compare_run(report, last, dir),
            None => Ok(()),
        };
    }
    let are_steps = parts.iter().all(|part| part.place.rank.is_none());
    let mut unpaired = Vec::from_iter(0..report.runs.len());
    for part in parts.iter().rev() {
        let pid = part.dir.manifest().and_then(|it| it.pid);
        let fits = |&run: &usize| report.runs[run].pid.map_or(are_steps, |it| Some(it) == pid);
        let Some(run) = unpaired
            .iter()
            .rposition(fits)
            .map(|it| unpaired.remove(it))
        else {
            continue;
        };
        report.runs[run].part = Some(part.place.to_string());
        if part.dir.find(CaptureFile::Swimlane).is_some() {
            compare_run(report, run, &part.dir)?;
        }
    }
    if !are_steps && report.runs.iter().any(|run| run.pid.is_none()) {
        report.warn("it does not say which chip each run is of, so task counts are not checked");
    }
    Ok(())
}

fn compare_run(report: &mut Report, run: usize, dir: &CaptureDir) -> Result<(), Error> {
    if report.runs[run].completed.is_none() {
        return Ok(());
    }
    let profile = Profile::load(Sources {
        input: Some(&dir.require(CaptureFile::Swimlane)?),
        ..Sources::default()
    })?;
    report.compare(run, &profile);
    Ok(())
}
