//! The chain of tasks that set a run's length, and the longest chain, which no scheduler can beat.

use std::fmt::{self, Display, Formatter};
use std::io::{ErrorKind, Write};
use std::path::Path;

use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use simpler_capture::atomic::{self, WriteError};
use simpler_capture::output;
use simpler_capture::{CaptureDir, CaptureFile};

pub use crate::model::chain::TOLERANCE;
pub use crate::passes::critical_path::{PathTask, Report};
use crate::trace::Destination;
use crate::trace::converter::Drawing;
use crate::{Error, Parts, Profile, Sources, Window};

/// What to write in a capture's folder.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outputs<'a> {
    /// The name of the Markdown report.
    pub report: &'a str,
    /// How many kernel families it lists.
    pub top: usize,
    /// Whether to write a trace for each path. By default, if the folder has a converted trace.
    pub traces: Option<bool>,
    /// The part of those traces to write.
    pub window: Window,
}

impl Default for Outputs<'_> {
    fn default() -> Self {
        Self {
            report: CaptureFile::CriticalPathReport.name(),
            top: 25,
            traces: None,
            window: Window::default(),
        }
    }
}

impl Outputs<'_> {
    /// Another user's capture is still worth its figures, if no file was asked for.
    fn can_do_without(&self, error: &WriteError) -> bool {
        let is_read_only = matches!(
            error.cause.kind(),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
        );
        is_read_only && self.report == Self::default().report && self.traces != Some(true)
    }
}

/// The paths of every capture that `sources.input` stands for. In JSON they are `{"captures": []}`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reports(pub Parts<Report>);

impl Serialize for Reports {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_list().serialize(serializer)
    }
}

impl Display for Reports {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(_, report)| report.fmt(f))
    }
}

/// Analyses the capture that `sources` names, or every one under that folder at any depth, and
/// writes each one's report and traces beside its swimlane.
///
/// A task may seem to start `tolerance` ticks before its producer ends. A read-only folder costs a
/// warning, unless a report's name or the traces were asked for.
pub fn run(sources: Sources<'_>, tolerance: u64, outputs: Outputs<'_>) -> Result<Reports, Error> {
    let dir = CaptureDir::open(sources.input, CaptureFile::Swimlane)?;
    let is_folder = sources.input.is_none_or(Path::is_dir);
    let under = is_folder.then(|| CaptureDir::all_under(dir.path(), CaptureFile::Swimlane));
    let folders = Vec::from_iter(under.iter().flatten().map(|it| it.path().to_owned()));
    let one = |input: Option<&Path>| {
        let profile = Profile::load_with_graph(Sources { input, ..sources })?;
        write_files(&profile, analyse(&profile, tolerance)?, outputs)
    };
    let parts = match &folders[..] {
        [] => Parts::single(one(sources.input)?),
        [only] => Parts::single(one(Some(only))?),
        [first, ..] if sources.deps.is_some() => {
            let first = first.clone();
            return Err(Error::OneFileForSeveral {
                option: "--deps-json",
                first,
            });
        }
        _ => Parts::of(dir.path(), &folders, |it| one(Some(it)))?,
    };
    Ok(Reports(parts))
}

/// Finds both paths of a capture that is loaded already, and writes nothing.
pub fn analyse(profile: &Profile, tolerance: u64) -> Result<Report, Error> {
    let mut report = Report::new(&profile.schedule(), tolerance)?;
    report.name = folder_name(profile);
    Ok(report)
}

fn write_files(
    capture: &Profile,
    mut report: Report,
    outputs: Outputs<'_>,
) -> Result<Report, Error> {
    let path = capture.folder().join(outputs.report);
    let named = (outputs.report != Outputs::default().report).then_some(&*path);
    let written = output::choose(named, path.clone(), &capture.files, &mut report.warnings)
        .map_err(Error::from)
        .and_then(|path| {
            let markdown = report.markdown(outputs.top);
            Ok(atomic::write(&path, |out| write!(out, "{markdown}"))?)
        });
    match written {
        Err(Error::Write(error)) if outputs.can_do_without(&error) => {
            let warning = format!("{error}; so no file is written, and --stdout prints the report");
            report.warnings.push(warning);
            return Ok(report);
        }
        written => written?,
    }
    report.outputs.push(path.into());

    let is_converted = || capture.dir.find(CaptureFile::Trace).is_some();
    if outputs.traces.unwrap_or_else(is_converted) {
        let longest = FxHashSet::from_iter(report.longest_chain().map(|it| it.task));
        let observed = FxHashSet::from_iter(report.observed_tasks().map(|it| it.task));
        for (name, tasks) in [("static", longest), ("observed", observed)] {
            let usual = capture
                .folder()
                .join(CaptureFile::PathTrace.file_name_with(&[name]));
            let destination = Destination::new(None, usual, &capture.files)?;
            let is_picked = |task| tasks.contains(&task);
            let (saved, _) = Drawing::of(capture).save(destination, outputs.window, is_picked)?;
            report.warnings.extend(saved.warnings);
            report.outputs.push(saved.path);
        }
        report.warnings.dedup();
    } else if outputs.window != Window::default() {
        let warning = "--from and --to have no effect without --traces";
        report.warnings.push(warning.to_owned());
    }
    Ok(report)
}

/// The last part of the folder's path, even if that was given as `.`.
fn folder_name(capture: &Profile) -> String {
    let folder = capture.folder();
    let whole = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let name = folder.file_name().or(whole.file_name());
    name.unwrap_or(whole.as_os_str()).to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_only_folder_excuses_a_report_that_nobody_named() {
        let usual = Outputs::default();
        let (mut named, mut traced) = (usual, usual);
        (named.report, traced.traces) = ("r.md", Some(true));
        for (outputs, cause, expected) in [
            (usual, ErrorKind::PermissionDenied, true),
            (usual, ErrorKind::ReadOnlyFilesystem, true),
            (usual, ErrorKind::StorageFull, false),
            (named, ErrorKind::PermissionDenied, false),
            (traced, ErrorKind::PermissionDenied, false),
        ] {
            let error = WriteError::new(Path::new("r.md"), cause.into());
            assert_eq!(outputs.can_do_without(&error), expected, "{cause}");
        }
    }
}
