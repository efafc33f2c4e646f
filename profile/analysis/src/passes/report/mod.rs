//! `report`: what held a run back, and the answers to the eight questions of profiling.
//!
//! `inputs` reads a folder, and `findings` runs the other analyses on it. `blame` and `host` share
//! the run's time out among the causes of `losses`. `questions` puts each finding in a line, and
//! `text` and `page` show it all.

mod blame;
mod findings;
mod inputs;
mod losses;
mod page;
mod questions;
mod reuse;
#[cfg(test)]
mod tests;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_capture::{Provenance, atomic, file_names};

use crate::{Error, locate};
use findings::Findings;
use inputs::{Chip, Inputs};
use losses::Loss;
use questions::Answer;
use reuse::Reuse;

/// What to read and write.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A capture's folder, or that of several chips. The default is the newest under `outputs/`.
    pub input: Option<&'a Path>,
    /// The page to write. The default is `report.html` in that folder.
    pub output: Option<&'a Path>,
}

/// The summary of one run. `Display` gives one screen, with the caveats and warnings at the top.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    input: PathBuf,
    /// The page that was written.
    pub page: PathBuf,
    provenance: Provenance,
    /// Every capture of a run on several chips. The rest is of the slowest.
    chips: Vec<Chip>,
    /// What kind of times these are.
    caveats: Vec<String>,
    /// What the files lack. They may quote a file: show them as
    /// [`Printable`](crate::render::text::Printable).
    pub warnings: Vec<String>,
    verdict: String,
    /// The sum of the losses; `None` if nothing was timed.
    total_ns: Option<u64>,
    /// The largest first.
    losses: Vec<Loss>,
    /// What edges that carry no data add to the longest chain, if that is noticeable.
    reuse: Option<Reuse>,
    questions: [Answer; 8],
}

/// Reads whatever the folder holds, and writes the page. A bad file costs only its own answers.
pub fn write(options: Options<'_>) -> Result<Report, Error> {
    let mut inputs = Inputs::load(options.input)?;
    let dump = inputs.dump.take();
    let usual = inputs.given.join(file_names::REPORT);
    let output = locate::output(options.output, usual, &inputs.files, &mut inputs.warnings)?;

    let schedule = inputs.capture.as_ref().map(crate::Profile::schedule);
    let findings = Findings::new(&inputs, schedule.as_ref(), dump);
    let report = Report::new(&findings, output);
    let pane = page::Pane::new("", &report, &findings, 1, crate::Language::default());
    let page = page::page(&report, &[pane]);
    atomic::write(&report.page, |out| out.write_all(page.as_bytes()))?;
    Ok(report)
}

impl Report {
    fn new(findings: &Findings<'_>, page: PathBuf) -> Self {
        let (inputs, losses) = (findings.inputs, losses::ranked(findings));
        Self {
            input: inputs.given.clone(),
            page,
            provenance: inputs.provenance.clone(),
            chips: inputs.chips.clone(),
            caveats: findings.caveats(),
            warnings: Vec::from_iter(findings.warnings.iter().cloned()),
            verdict: losses::verdict(losses.first()),
            total_ns: losses.first().map(|loss| loss.size.whole_ns),
            reuse: (findings.device.as_ref().filter(|it| it.path.is_some()))
                .and_then(|it| Reuse::find(it.schedule)),
            questions: questions::answers(findings, &losses),
            losses,
        }
    }
}
