//! The hazards in words. One mistake in a loop makes many, and is shown once with their number.

use std::fmt::{self, Display, Formatter};

use crate::model::uses::Doubt;
use crate::passes::hazards::{Argument, Finding, Kind, Report};
use crate::render::basis::PARTIAL;
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, counted};
use crate::render::{Document, Language};

impl Report {
    /// How many findings [`document`](Self::document) and `Display` show.
    pub const TOP: usize = 20;

    /// The report, with its advice worded for `language`.
    pub fn document(&self, language: Language) -> Document {
        self.document_of_top(Self::TOP, language)
    }

    /// The same with at most `top` findings, and as many kinds of argument that could not be judged.
    pub fn document_of_top(&self, top: usize, language: Language) -> Document {
        let mut document = Document::new();
        let entries = self.provenance.entries();
        let entries = String::from_iter(entries.map(|(key, value)| format!(", {key} {value}")));
        document.line(format_args!(
            "{}: {}{entries}",
            self.input, self.task_counts
        ));
        if self.is_partial {
            document.line(PARTIAL);
        }
        let hazards = counted(self.count(), "hazard");
        let places = counted(self.findings.len(), "place");
        let is_all_judged = self.unjudged.is_empty() && self.unlisted_tasks == 0;
        document.line(match self.count() {
            0 if is_all_judged => "No hazards.".to_owned(),
            0 => "No hazards among the arguments that could be judged.".to_owned(),
            _ if self.complete => format!("{hazards}, from {places} in the program."),
            _ => format!(
                "At least {hazards}, from {places} in the program. Some bytes have so many users \
                 that only neighbours are paired."
            ),
        });
        for finding in self.findings.iter().take(top) {
            add_finding(&mut document, finding);
        }
        add_rest(&mut document, self.findings.len(), top, language);
        self.add_doubts(&mut document, top, language);
        document
    }

    fn add_doubts(&self, document: &mut Document, top: usize, language: Language) {
        if self.unlisted_tasks != 0 {
            let tasks = counted(self.unlisted_tasks, "task");
            document.paragraph(format_args!(
                "Could not judge {tasks} that only the swimlane has."
            ));
        }
        if self.unjudged.is_empty() {
            return;
        }
        let doubts = self.doubts();
        let mut table = Table::new([("Tasks", Right), ("First", Left), ("Why", Left)]);
        for (first, count) in doubts.iter().take(top) {
            table.row(&[count, &first.argument, &first.reason]);
        }
        let arguments = counted(self.unjudged.len(), "argument");
        document
            .paragraph(format_args!("Could not judge {arguments}:"))
            .table(table);
        add_rest(document, doubts.len(), top, language);
    }
}

fn add_finding(document: &mut Document, finding: &Finding) {
    let Finding { count, first } = finding;
    let tensor = match &first.tensor_label {
        Some(label) => format!("{label} (T{})", first.tensor),
        None => format!("T{}", first.tensor),
    };
    let repeats = match count {
        1 => String::new(),
        _ => format!(", the first of {count} such pairs"),
    };
    document
        .paragraph(format_args!(
            "{} at byte {} of {tensor}{repeats}",
            first.kind, first.byte
        ))
        .line(format_args!("  earlier  {}", first.earlier))
        .line(format_args!("  later    {}", first.later))
        .line(format_args!(
            "  to fix   add the edge {} -> {}",
            first.fix.pred, first.fix.succ
        ));
}

fn add_rest(document: &mut Document, count: usize, top: usize, language: Language) {
    if count > top {
        let lists = language.pick([
            "--top or --json",
            "the report",
            "the result",
            "--top or --json",
        ]);
        document.paragraph(format_args!(
            "and {} more, which {lists} lists",
            count - top
        ));
    }
}

impl Display for Argument {
    /// Such as `t7 lm_head (gemm) arg 0 INPUT, submitted at model.cpp:40`.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.task_label {
            Some(label) => write!(f, "{} {label} ({})", self.task, self.name)?,
            None => write!(f, "{} {}", self.task, self.name)?,
        }
        if let Some(arg) = self.arg {
            write!(f, " arg {arg}")?;
        }
        write!(f, " {}", self.kind)?;
        (self.site.iter()).try_for_each(|site| write!(f, ", submitted at {site}"))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadAfterWrite => "read after write",
            Self::WriteAfterRead => "write after read",
            Self::WriteAfterWrite => "write after write",
        })
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDep => "a hazard if either task writes, which NO_DEP does not say",
            Self::NoKernel => "a hazard if the task replays a graph, and none if it is a dummy",
            Self::UnknownBytes => {
                "its type or address is unknown, or it has too many gaps to compare"
            }
            Self::UnknownCreator => "the file does not say which task allocated it, if any",
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.document(Language::CommandLine).fmt(f)
    }
}
