//! What a session writes and says at its end.

use std::fmt;
use std::path::PathBuf;

use simpler_analysis::text::Printable;
use simpler_analysis::{after_run, pmu, report};
use simpler_capture::{CaptureDir, CaptureFile, Part, Parts, Records};
use simpler_host::recording::Plan;

use crate::{Diagnostic, Error, Language, Result};

/// What a [`Session`](crate::Session) has recorded. It displays as the report, or without one as
/// the counters and times of each kernel.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recorded {
    /// The folder of it all.
    pub folder: PathBuf,
    /// How many runs on a chip were captured.
    pub captures: u64,
    /// The trace for Perfetto, if a timeline was recorded.
    pub trace: Option<PathBuf>,
    /// What held the runs back, if [`Diagnostic::Profile`] was on and a run was captured.
    pub report: Option<report::Report>,
    /// What the trace or the counters lack. The report has warnings of its own.
    pub warnings: Vec<String>,
    /// The tables that are shown in place of a report.
    tables: Vec<String>,
    /// Whose names for settings the advice uses.
    pub language: Language,
}

impl Recorded {
    /// Writes the trace and the report that `plan` asks for.
    pub(super) fn write(
        plan: &Plan,
        captures: u64,
        records: Records,
        language: Language,
    ) -> Result<Self> {
        let mut recorded = Self {
            folder: plan.folder().to_owned(),
            captures,
            language,
            ..Self::default()
        };
        if captures > 0 {
            recorded
                .analyse(plan, records)
                .map_err(|error| match error {
                    simpler_analysis::Error::Write(error) => error.into(),
                    error => Error::invalid(error.spelled(language)),
                })?;
        }
        Ok(recorded)
    }

    fn analyse(&mut self, plan: &Plan, records: Records) -> Result<(), simpler_analysis::Error> {
        let folder = plan.folder();
        let is_on = |diagnostic| plan.diagnostics.is_on(diagnostic);
        let dir = CaptureDir::at(folder);
        let parts = dir.parts();
        if parts.is_empty() && !is_on(Diagnostic::Profile) && dir.find(CaptureFile::Pmu).is_some() {
            let counters = pmu::Report::load(folder, None)?;
            self.tables.push(counters.to_string());
            self.warnings.extend(counters.warnings);
        }
        let mut options = after_run::Options::default();
        options.overhead = is_on(Diagnostic::SwimlaneOverhead);
        options.report = is_on(Diagnostic::Profile);
        options.language = self.language;
        let is_measured_chip =
            |part: &Part| part.place.kind() == Parts::Chips && !part.dir.provenance().is_virtual();
        match plan.diagnostics.level(Diagnostic::ChipSwimlane) {
            1..4 if parts.iter().any(is_measured_chip) => {
                let setting = simpler_analysis::Setting::ChipSwimlane(4);
                self.warnings.push(format!(
                    "one trace of all chips needs {}; swimlane-converter can draw each rank's d0 \
                     folder alone",
                    self.language.spell(setting)
                ));
            }
            level => options.trace = level != 0,
        }
        let written = after_run::write(folder, records, options)?;
        self.tables
            .extend(written.trace.iter().map(ToString::to_string));
        self.trace = written.trace.map(|it| it.trace().to_path_buf());
        self.report = written.report;
        self.warnings.extend(written.warnings);
        Ok(())
    }
}

impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(report) = &self.report else {
            return f.write_str(&self.tables.join("\n"));
        };
        write!(f, "{report}")?;
        self.trace.iter().try_for_each(|trace| {
            let trace = Printable(trace.display());
            writeln!(f, "Trace:  {trace} (open it in https://ui.perfetto.dev)")
        })
    }
}
