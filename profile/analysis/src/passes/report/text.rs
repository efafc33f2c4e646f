//! The report on one screen.

use std::fmt::{self, Display, Formatter};

use super::Report;
use crate::render::text::{Printable, counted, time};

/// How many losses lead a report.
pub(super) const LEADING: usize = 3;
/// How many warnings the screen has room for.
const WARNINGS: usize = 5;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for warning in self.warnings.iter().take(WARNINGS) {
            writeln!(f, "Warning: {}", Printable(warning))?;
        }
        if let more @ 1.. = self.warnings.len().saturating_sub(WARNINGS) {
            writeln!(f, "The page has {}.", counted(more, "more warning"))?;
        }
        (self.caveats.iter()).try_for_each(|it| writeln!(f, "{}", Printable(it)))?;
        if self.warnings.len() + self.caveats.len() != 0 {
            writeln!(f)?;
        }

        writeln!(f, "{}", self.verdict)?;
        for (loss, place) in self.losses.iter().take(LEADING).zip(1..) {
            let (size, share) = (time(loss.size.ns).to_string(), format!("{:.0}", loss.size));
            writeln!(f, "  {place}. {:<21} {size:>8} {share:>4}", loss.title)?;
            writeln!(f, "     Try: {}", Printable(&loss.advice))?;
        }
        if let Some(reuse) = &self.reuse {
            writeln!(f, "\n{}", Printable(reuse))?;
            writeln!(f, "     Try: {}", Printable(&reuse.advice))?;
        }
        writeln!(f)?;
        for it in &self.questions {
            let answer = Printable(it.answer.as_deref().unwrap_or("not recorded"));
            write!(f, "{:<15} {answer}", it.label)?;
            match it.needs {
                Some(flags) if it.answer.is_some() => writeln!(f, "; more with {flags}")?,
                Some(flags) => writeln!(f, "; run with {flags}")?,
                None => writeln!(f)?,
            }
        }
        writeln!(f, "\nReport: {}", Printable(self.page.display()))
    }
}
