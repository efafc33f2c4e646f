//! `report.html`: the verdict and the losses, and then a section for each question.

mod sections;
mod timeline;

use std::fmt::{self, Display, Formatter};

use super::Report;
use super::{Answer, Cause, Findings, LEADING, Loss};
use crate::passes::deps_viewer;
use crate::passes::scope_stats_plot;
use crate::render::Language;
use crate::render::page::{self, Assets};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Markup, Table, time};

const ASSETS: Assets = Assets {
    style: include_str!("report.css"),
    scripts: &[include_str!("timeline.js")],
};

/// What the page shows of one capture.
pub(crate) struct Pane {
    name: String,
    body: String,
}

impl Pane {
    /// `report` is the capture's own, and `name` its folder among `_parts` chips or steps.
    pub(crate) fn new(
        name: &str,
        report: &Report,
        findings: &Findings<'_>,
        _parts: usize,
        _language: Language,
    ) -> Self {
        Self {
            name: name.to_owned(),
            body: fmt::from_fn(|f| Page(report, findings).body(f)).to_string(),
        }
    }
}

/// The whole page.
pub(crate) fn page(report: &Report, panes: &[Pane]) -> String {
    let title = format!("Profile of {}", report.input.display());
    let assets = [deps_viewer::ASSETS, scope_stats_plot::ASSETS, ASSETS];
    let reported = report.parts.iter().find(|it| it.is_reported);
    let pane = panes
        .iter()
        .find(|pane| reported.is_some_and(|it| it.folder == pane.name));
    let body = pane.or(panes.first()).map_or("", |it| &it.body);
    page::document(&title, &assets, body).to_string()
}

struct Page<'a>(&'a Report, &'a Findings<'a>);

impl Page<'_> {
    fn body(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(report, findings) = *self;
        page::heading(
            "Profile",
            &report.input,
            &report.provenance,
            &report.warnings,
        )
        .fmt(f)?;
        for caveat in &report.caveats {
            writeln!(f, "<p class='caveat'>{}</p>", Markup(caveat))?;
        }
        writeln!(f, "<p class='verdict'>{}</p>", Markup(&report.verdict))?;
        self.losses(f)?;
        self.chips(f)?;
        f.write_str("<nav>")?;
        for it in &report.questions {
            let class = it.answer.as_ref().map_or("faint", |_| "");
            write!(f, "<a class='{class}' href='#{}'>{}</a>", it.id, it.label)?;
        }
        f.write_str("</nav>\n")?;
        for ((answer, section), number) in report.questions.iter().zip(sections::ALL).zip(1..) {
            write!(f, "<section class='question' id='{}'>", answer.id)?;
            writeln!(
                f,
                "<h2><span>{number}</span>{}</h2>",
                Markup(answer.question)
            )?;
            lead(f, answer)?;
            section(f, findings)?;
            f.write_str("</section>\n")?;
        }
        let version = env!("CARGO_PKG_VERSION");
        writeln!(
            f,
            "<footer class='faint'>Written by simpler {version}.</footer>"
        )
    }

    fn losses(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let losses = &self.0.losses;
        if losses.is_empty() {
            return Ok(());
        }
        f.write_str("<svg class='shares' role='img' aria-label='The run, by cause'>")?;
        let mut left = 0.0;
        for Loss {
            cause, title, size, ..
        } in losses
        {
            let (class, width) = (cause.class(), size.percent().unwrap_or(0.0));
            write!(
                f,
                "<rect class='{class}' x='{left:.2}%' width='{width:.2}%' height='100%'>"
            )?;
            write!(f, "<title>{title}: {size}</title></rect>")?;
            left += width;
        }
        f.write_str("</svg>\n<ol class='losses'>")?;
        for loss in losses.iter().take(LEADING) {
            write!(
                f,
                "<li class='{}'><h3>{}</h3>",
                loss.cause.class(),
                loss.title
            )?;
            write!(
                f,
                "<p class='size'>{} <small>{:.0}</small></p>",
                time(loss.size.ns),
                loss.size
            )?;
            write!(f, "<p class='faint'>{}</p>", Markup(&loss.evidence))?;
            writeln!(f, "<p><b>Try:</b> {}.</p>", Markup(&loss.advice))?;
        }
        f.write_str("</ol><p class='keys faint'>")?;
        for loss in losses.iter().skip(LEADING) {
            let (class, size) = (loss.cause.class(), time(loss.size.ns));
            write!(
                f,
                "<span><i class='{class}'></i>{} {size}</span>",
                loss.title
            )?;
        }
        f.write_str("</p>\n")?;
        self.0.reuse.iter().try_for_each(|reuse| {
            let advice = Markup(&reuse.advice);
            writeln!(f, "<p>{} <b>Try:</b> {advice}.</p>", Markup(reuse))
        })
    }

    fn chips(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.parts.is_empty() {
            return Ok(());
        }
        let mut table = Table::new([
            ("Capture", Left),
            ("Tasks", Right),
            ("Makespan", Right),
            ("", Left),
        ]);
        for chip in &self.0.parts {
            let note = if chip.is_reported {
                "reported here"
            } else {
                ""
            };
            table.row(&[&chip.folder, &chip.tasks, &time(chip.makespan_ns), &note]);
        }
        table.html().fmt(f)
    }
}

fn lead(f: &mut Formatter<'_>, it: &Answer) -> fmt::Result {
    if let Some(answer) = &it.answer {
        // A kernel's name keeps its case.
        let class = if it.id == "kernel" { "" } else { " sentence" };
        writeln!(f, "<p class='answer{class}'>{}.</p>", Markup(answer))?;
    }
    let Some(flags) = &it.needs else {
        return Ok(());
    };
    let words = it
        .answer
        .as_ref()
        .map_or("Not recorded. Run with", |_| "For more, run with");
    writeln!(
        f,
        "<p class='needs faint'>{words} <kbd>{}</kbd>.</p>",
        Markup(flags)
    )
}

impl Cause {
    /// The class that gives its colour, which is also the name of the variable that holds that.
    fn class(self) -> &'static str {
        match self {
            Self::Chain => "by-chain",
            Self::Device => "by-device",
            Self::Cores => "by-cores",
            Self::Scheduler | Self::SimulatorCpus => "by-scheduler",
            Self::Orchestrator => "by-orchestrator",
            Self::Ring => "by-ring",
            Self::DeviceStart => "by-start",
            Self::Staging => "by-staging",
            Self::HostSetup => "by-setup",
            Self::Launch => "by-launch",
        }
    }
}
