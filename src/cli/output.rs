//! Where a command's report, warnings and notes go: to the terminal, or back to a calling program.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use simpler_analysis::text::Printable;
use simpler_analysis::{Language, Parts, Sources};

use crate::analysis::to_json;
use crate::findings::Finding;
use crate::session::cases::RecordedFailure;

/// All that a command said to the program that [called](super::call) it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The report as JSON, unless the command failed before it had one.
    pub json: Option<String>,
    /// The report as the command prints it without `--json`.
    pub text: String,
    /// What may make the report misleading.
    pub warnings: Vec<String>,
    /// Remarks, such as which file was read.
    pub notes: Vec<String>,
    /// Why `status` is not 0. Beside a report it is a finding, such as a hazard.
    pub error: Option<String>,
    /// The exit status. It is 2 for a mistake in the command line.
    pub status: u8,
}

/// Takes all that a command with `--json` has to say.
#[derive(Debug)]
pub(crate) enum Output<'a> {
    /// The report goes to stdout, and the rest to stderr.
    Terminal,
    /// Nothing is printed.
    Caller(&'a mut Reply),
}

impl Output<'_> {
    /// Whether the command may change what the whole process shares, such as its log's level.
    pub(crate) fn owns_process(&self) -> bool {
        matches!(self, Self::Terminal)
    }

    /// Gives a report's warnings, and then the report, as text or as JSON.
    pub(crate) fn report(
        &mut self,
        report: &(impl Display + Serialize),
        warnings: &[String],
        as_json: bool,
    ) -> Result<()> {
        self.report_as(report, report, warnings, as_json)
    }

    /// [`report`](Self::report), for one whose text is not its `Display`.
    pub(crate) fn report_as(
        &mut self,
        report: &impl Serialize,
        text: impl Display,
        warnings: &[String],
        as_json: bool,
    ) -> Result<()> {
        warnings.iter().for_each(|warning| self.warn(warning));
        match self {
            Self::Terminal if as_json => print_json(report),
            Self::Terminal => print(text),
            Self::Caller(reply) => {
                reply.json = Some(to_json(report)?);
                reply.text = text.to_string();
                Ok(())
            }
        }
    }

    /// How advice spells the settings that it names.
    pub(crate) fn language(&self) -> Language {
        match self {
            Self::Terminal => Language::CommandLine,
            Self::Caller(_) => Language::Python,
        }
    }

    /// Gives the report on each step or chip, and fails if some could not be analysed.
    pub(crate) fn parts<R: Display + Serialize>(
        &mut self,
        parts: &Parts<R>,
        warnings: impl Fn(&R) -> &[String],
        as_json: bool,
    ) -> Result<()> {
        self.parts_as(parts, parts, warnings, as_json)
    }

    /// [`parts`](Self::parts), for those whose text is not their `Display`.
    pub(crate) fn parts_as<R: Serialize>(
        &mut self,
        parts: &Parts<R>,
        text: impl Display,
        warnings: impl Fn(&R) -> &[String],
        as_json: bool,
    ) -> Result<()> {
        self.report_as(
            parts,
            text,
            &parts.warnings(self.language(), warnings),
            as_json,
        )?;
        self.check_parts(parts)
    }

    /// The sources of an analysis of `input`, whose warnings are for this reader.
    pub(crate) fn sources<'a>(&self, input: Option<&'a Path>) -> Sources<'a> {
        let mut sources = Sources::default();
        sources.input = input;
        sources.language = self.language();
        sources
    }

    /// Fails if some steps or chips could not be analysed. It follows the report on the others.
    pub(crate) fn check_parts<R>(&mut self, parts: &Parts<R>) -> Result<()> {
        let failed = parts.failures().len();
        let language = self.language();
        (parts.failures().iter()).for_each(|error| self.partial_failure(error.spelled(language)));
        let all = failed + parts.iter().len();
        anyhow::ensure!(
            failed == 0,
            "{failed} of the {all} captures could not be analysed"
        );
        Ok(())
    }

    pub(crate) fn warn(&mut self, message: impl Display) {
        match self {
            Self::Terminal => tell("warning", message),
            Self::Caller(reply) => reply.warnings.push(Printable(message).to_string()),
        }
    }

    pub(crate) fn note(&mut self, message: impl Display) {
        match self {
            Self::Terminal => tell("note", message),
            Self::Caller(reply) => reply.notes.push(Printable(message).to_string()),
        }
    }

    /// Tells of a failure after which the command goes on. To a caller that is a warning.
    pub(crate) fn partial_failure(&mut self, message: impl Display) {
        match self {
            Self::Terminal => tell("error", message),
            Self::Caller(_) => self.warn(message),
        }
    }
}

/// Writes a result to stdout. A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(result: impl Display) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write!(out, "{result}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub(crate) fn print_json(report: &impl Serialize) -> Result<()> {
    print(to_json(report)? + "\n")
}

/// Writes one line to stderr, such as a `warning` or a `note`.
pub(crate) fn tell(kind: &str, message: impl Display) {
    print_aside(format_args!("{kind}: {}\n", Printable(message)));
}

/// Writes to stderr, all at once. If that fails there is nowhere left to say so.
pub(crate) fn print_aside(text: impl Display) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Writes an error, and after it where the records of a failed run are.
pub(super) fn tell_error(error: &anyhow::Error) {
    print_aside(format_args!("error: {}\n", describe(error)));
    let Some(RecordedFailure { recorded, .. }) = error.downcast_ref() else {
        return;
    };
    let folder = recorded.folder.display();
    tell(
        "note",
        format_args!("what the failed run recorded is in {folder}, marked partial"),
    );
    if let Some(trace) = &recorded.trace {
        tell(
            "note",
            format_args!("the timeline up to the failure is {}", trace.display()),
        );
    }
    if let Some(report) = &recorded.report {
        tell(
            "note",
            format_args!("the report up to the failure is {}", report.page.display()),
        );
    }
}

/// The findings by which a run has failed.
pub(super) fn findings_of(error: &anyhow::Error) -> &[Finding] {
    let recorded = error.downcast_ref::<RecordedFailure>().map(|it| &it.error);
    (recorded.or(error.downcast_ref())).map_or(&[], crate::Error::findings)
}

/// An error as one line, unless it holds the lines of a compiler or of findings.
pub(super) fn describe(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    let is_compilers = matches!(
        error.downcast_ref(),
        Some(crate::CompileError::Failed { .. })
    );
    match is_compilers || !findings_of(error).is_empty() {
        true => Vec::from_iter(text.lines().map(|line| Printable(line).to_string())).join("\n"),
        false => Printable(text).to_string(),
    }
}
