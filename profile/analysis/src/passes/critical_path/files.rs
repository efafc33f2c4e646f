//! Finds the captures under a folder, and writes each one's report and traces beside it.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use simpler_capture::atomic::{self, WriteError};

use super::{PathTask, Report};
use crate::trace::Destination;
use crate::trace::converter::Drawing;
use crate::{Error, Profile, Window, locate};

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
            report: "critical_path_report.md",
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

/// The swimlanes that `input` stands for: itself, the one beside it if it is another of a
/// capture's files, or all under it at any depth. With no input, the newest under `outputs/`.
pub fn captures(input: Option<&Path>) -> Result<Vec<PathBuf>, Error> {
    let is_companion = |file: &&Path| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let starts = ["deps.json", "name_map", "merged_swimlane", "CPM_"];
        file.is_file() && starts.iter().any(|start| name.starts_with(start))
    };
    let input = input.filter(is_companion).map(locate::folder_of).or(input);
    let folder = input.filter(|input| input.is_dir());
    let found = folder.map(locate::swimlanes_under).unwrap_or_default();
    if found.is_empty() {
        return Ok(vec![locate::swimlane(input)?]);
    }
    Ok(found)
}

/// Does [`analyse`](super::analyse), and writes the report and the traces beside the swimlane.
/// A read-only folder costs a warning, unless a report's name or the traces were asked for.
pub fn analyse_and_write(
    capture: &Profile,
    tolerance: u64,
    outputs: Outputs<'_>,
) -> Result<Report, Error> {
    let mut report = Report::new(&capture.schedule(), tolerance)?;
    let path = capture.folder().join(outputs.report);
    let named = (outputs.report != Outputs::default().report).then_some(&*path);
    let written = locate::output(named, path.clone(), &capture.files, &mut report.warnings)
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
    report.outputs.push(path);

    let is_converted = || locate::merged_trace(capture.folder()).is_some();
    if outputs.traces.unwrap_or_else(is_converted) {
        let id = |step: &PathTask| step.task;
        let longest =
            FxHashSet::from_iter(report.static_path.steps.iter().map(|step| id(&step.task)));
        let observed = report.observed_path.steps.iter().map(|step| id(&step.task));
        for (name, tasks) in [
            ("CPM_static.json", longest),
            ("CPM_observed.json", observed.collect()),
        ] {
            let usual = capture.folder().join(name);
            let destination = Destination::new(None, usual, &capture.files)?;
            let is_picked = |task| tasks.contains(&task);
            let (saved, _) = Drawing::of(capture).save(destination, outputs.window, is_picked)?;
            report.warnings.extend(saved.warnings);
            report.outputs.push(saved.path.into());
        }
        report.warnings.dedup();
    } else if outputs.window != Window::default() {
        let warning = "--from and --to have no effect without --traces";
        report.warnings.push(warning.to_owned());
    }
    Ok(report)
}

/// The last part of the folder's path, even if that was given as `.`.
pub(super) fn folder_name(capture: &Profile) -> String {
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
