//! Writes the trace and the report of a run that has just been recorded.

use std::path::Path;

use simpler_capture::{CaptureDir, Records};

use crate::model::profile::in_parallel;
use crate::swimlane_converter::{self, Conversion, convert};
use crate::{Error, Language, Profile, Sources, report};

/// What to write.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The trace, for which the run must have recorded a swimlane.
    pub trace: bool,
    /// Adds the overhead counters to the trace.
    pub overhead: bool,
    /// The report and its page.
    pub report: bool,
    /// How the report's advice spells settings.
    pub language: Language,
}

/// What was written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// The trace, unless it was not wanted or the parts could not be merged.
    pub trace: Option<Conversion>,
    /// The report, if it was wanted. It has its own warnings.
    pub report: Option<report::Report>,
    /// What the trace lacks, or why there is none.
    pub warnings: Vec<String>,
}

/// Writes both at once, for the folder of one capture, of several steps or of several chips.
/// `records` spares the parsing of whichever files it has, if they are of this folder's run.
pub fn write(folder: &Path, records: Records, options: Options) -> Result<Written, Error> {
    let dir = CaptureDir::at(folder);
    let has_parts = !dir.parts().is_empty();
    let of_trace = swimlane_converter::Options {
        overhead: options.overhead,
        ..Default::default()
    };
    let of_report = report::Options {
        input: Some(folder),
        language: options.language,
        ..Default::default()
    };
    let sources = Sources {
        input: Some(folder),
        language: options.language,
        ..Sources::default()
    };
    let is_shared = options.trace && !has_parts;
    let profile = is_shared
        .then(|| Profile::of_run(dir, records, sources))
        .transpose()?;
    let write_trace = || match &profile {
        Some(profile) => convert(profile, of_trace).map(|it| Conversion::One(Box::new(it))),
        None => swimlane_converter::run(sources, of_trace),
    };
    let write_report = || match &profile {
        Some(profile) => report::write_profile(profile, of_report),
        None => report::write(of_report),
    };
    let (trace, report) = in_parallel(
        || options.trace.then(write_trace),
        || options.report.then(write_report),
    );
    let mut warnings = Vec::new();
    let trace = match trace.transpose() {
        // The runs are sound, and so is each of their captures.
        Err(problem) if has_parts => {
            warnings.push(problem.spelled(options.language));
            None
        }
        trace => trace?,
    };
    warnings.extend(trace.iter().flat_map(Conversion::warnings).cloned());
    Ok(Written {
        trace,
        report: report.transpose()?,
        warnings,
    })
}
