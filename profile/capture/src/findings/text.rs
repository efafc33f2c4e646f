//! Spells findings as a compiler spells its errors.

use std::fmt::{self, Display, Formatter, Write};

use simpler_abi::{TaskId, label_suffix};

use super::{Access, Element, Finding, Severity, SourceLine, Task};
use crate::Escaper;

/// The most findings that a [`listing`] spells out.
const LISTED: usize = 20;

/// Users' text, which may neither start a line nor steer a terminal.
struct Plain<'a>(&'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Escaper(f).write_str(&self.0.replace('\t', " "))
    }
}

impl Display for SourceLine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Plain(&self.file), self.line)
    }
}

impl Display for Task {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let label = label_suffix(self.label.as_deref());
        write!(f, "{}{label}", TaskId::from_bits(self.id))?;
        if let Some(block) = self.block {
            write!(f, ", block {block}")?;
        }
        if let Some(core) = self.core {
            write!(f, " on core {core}")?;
        }
        match &self.submitted_at {
            Some(line) => write!(f, ", submitted at {line}"),
            None => Ok(()),
        }
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let label = label_suffix(self.label.as_deref());
        write!(
            f,
            "args[{}]{label}, {} {} of shape {:?}, ",
            self.argument,
            Plain(&self.direction.to_lowercase()),
            Plain(&self.dtype),
            self.shape
        )?;
        match self.beyond {
            0 => write!(f, "at index {:?}", self.index),
            gap => write!(f, "in the gap {gap} after index {:?}", self.index),
        }
    }
}

impl Access {
    fn spell(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "\n     --> {source}")?;
            if let Some(text) = &source.text {
                write!(f, "\n{:>6} | {}", source.line, Plain(text))?;
            }
        }
        if !self.what.is_empty() {
            write!(f, "\n  access: {}", Plain(&self.what))?;
        }
        if let Some(tensor) = &self.tensor {
            write!(f, "\n  tensor: {tensor}")?;
        }
        match &self.task {
            Some(task) => write!(f, "\n    task: {task}"),
            None => Ok(()),
        }
    }
}

impl Finding {
    /// Its kernel, message and kind, in one line.
    pub fn headline(&self) -> impl Display {
        fmt::from_fn(|f| {
            let message = Plain(&self.message);
            write!(
                f,
                "kernel {:?} {message} [{}]",
                self.access.kernel, self.kind
            )
        })
    }

    /// All but its severity.
    fn spell(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.headline().fmt(f)?;
        self.access.spell(f)?;
        if let Some(other) = &self.other {
            write!(f, "\n  the other access, in kernel {:?}:", other.kernel)?;
            other.spell(f)?;
        }
        if self.count > 1 {
            write!(f, "\n    seen: {} times; this was the first", self.count)?;
        }
        match self.fix.as_str() {
            "" => Ok(()),
            fix => write!(f, "\n     fix: {}", Plain(fix)),
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let waived = if self.is_waived { "waived " } else { "" };
        write!(f, "{waived}{}: ", self.severity)?;
        self.spell(f)
    }
}

/// How many there are of each severity, such as `2 errors, 1 note, 3 waived`.
pub fn tally(findings: &[Finding]) -> String {
    let mut parts = Vec::new();
    let in_force = || findings.iter().filter(|it| !it.is_waived);
    for severity in [Severity::Error, Severity::Warning, Severity::Note] {
        match in_force().filter(|it| it.severity == severity).count() {
            0 => {}
            1 => parts.push(format!("1 {severity}")),
            count => parts.push(format!("{count} {severity}s")),
        }
    }
    if let waived @ 1.. = findings.len() - in_force().count() {
        parts.push(format!("{waived} waived"));
    }
    match parts.is_empty() {
        true => "no findings".to_owned(),
        false => parts.join(", "),
    }
}

/// The text of an error that `findings` caused. Whoever prints it says `error:` for the first.
pub fn listing(findings: &[Finding]) -> impl Display {
    fmt::from_fn(move |f| {
        let mut in_force = findings.iter().filter(|it| !it.is_waived);
        in_force.next().map_or(Ok(()), |first| first.spell(f))?;
        for finding in in_force.by_ref().take(LISTED - 1) {
            write!(f, "\n\n{finding}")?;
        }
        match in_force.count() {
            _ if findings.len() == 1 => Ok(()),
            0 => write!(f, "\n\nin all: {}", tally(findings)),
            _ => write!(
                f,
                "\n\nin all: {}; the first {LISTED} are shown",
                tally(findings)
            ),
        }
    })
}
