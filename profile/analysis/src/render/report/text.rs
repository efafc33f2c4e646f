//! The report on one screen.

use std::fmt::{self, Display, Formatter};

use super::{bounds, parts};
use crate::passes::report::bounds::Limit;
use crate::passes::report::{LEADING, Report};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted, time};

/// How many warnings, and how many labels, the screen has room for.
const LISTED: usize = 5;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.failure.is_some() {
            writeln!(f, "{}\n", Printable(&self.verdict))?;
        }
        self.write_findings(f)?;
        self.write_preamble(f)?;
        self.write_parts(f)?;
        if self.failure.is_none() {
            self.write_losses(f)?;
        }
        self.write_bounds(f)?;
        self.write_labels(f)?;
        for it in &self.questions {
            let answer = Printable(it.answer.as_deref().unwrap_or("not recorded"));
            write!(f, "{:<15} {answer}", it.label)?;
            match &it.needs {
                Some(needs) if it.answer.is_some() => writeln!(f, "; more with {needs}")?,
                Some(needs) => writeln!(f, "; run with {needs}")?,
                None => writeln!(f)?,
            }
        }
        writeln!(f, "\nReport: {}", Printable(&self.page))
    }
}

impl Report {
    fn write_findings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(checks) = self.checks_line() else {
            return Ok(());
        };
        let mut in_force = self.findings.iter().filter(|it| !it.is_waived);
        for finding in in_force.by_ref().take(LISTED) {
            (finding.to_string().lines()).try_for_each(|it| writeln!(f, "{}", Printable(it)))?;
            writeln!(f)?;
        }
        match in_force.count() {
            0 => writeln!(f, "{checks}\n"),
            more => writeln!(f, "{checks} The page has {more} more.\n"),
        }
    }

    fn write_preamble(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for warning in self.warnings.iter().take(LISTED) {
            // The headline has said why the run failed.
            let cause = self.failure.as_ref().map(|it| format!(": {it}"));
            let warning = cause.map_or(warning.clone(), |cause| warning.replace(&cause, ""));
            writeln!(f, "Warning: {}", Printable(warning))?;
        }
        if let more @ 1.. = self.warnings.len().saturating_sub(LISTED) {
            writeln!(f, "The page has {}.", counted(more, "more warning"))?;
        }
        (self.caveats.iter()).try_for_each(|it| writeln!(f, "{}", Printable(it)))?;
        if self.warnings.len() + self.caveats.len() != 0 {
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_parts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let reported = self.parts.iter().find(|it| it.is_reported);
        let Some(reported) = reported.filter(|_| self.parts.len() > 1) else {
            return Ok(());
        };
        let (table, left_out) = parts::table(&self.parts);
        write!(f, "{table}")?;
        if left_out != 0 {
            writeln!(f, "The page has {left_out} more.")?;
        }
        if let Some(comparison) = &self.comparison {
            writeln!(f, "\n{}", comparison.summary)?;
            let mut reasons = comparison.reasons.iter().take(LISTED);
            reasons.try_for_each(|it| writeln!(f, "  {}", Printable(&it.text)))?;
        }
        writeln!(f, "\nThe rest is of {}.", reported.folder)
    }

    fn write_losses(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.verdict)?;
        for (loss, place) in self.losses.iter().take(LEADING).zip(1..) {
            let size = time(loss.size.ns).to_string();
            let share = format!("{:.0}", loss.size);
            writeln!(f, "  {place}. {:<21} {size:>8} {share:>4}", loss.title)?;
            writeln!(f, "     Try: {}", Printable(&loss.advice))?;
        }
        if let Some(reuse) = &self.reuse {
            writeln!(f, "\n{}", Printable(reuse))?;
            writeln!(f, "     Try: {}", Printable(&reuse.advice))?;
        }
        writeln!(f)
    }

    fn write_bounds(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const KERNELS: usize = 8;
        if self.bounds.iter().all(|it| it.bound == Limit::Declared) {
            return Ok(());
        }
        write!(
            f,
            "{}",
            bounds::table(&self.bounds[..self.bounds.len().min(KERNELS)], false)
        )?;
        if let more @ 1.. = self.bounds.len().saturating_sub(KERNELS) {
            writeln!(f, "The page has {}.", counted(more, "more kernel"))?;
        }
        writeln!(f)
    }

    fn write_labels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.labels.is_empty() {
            return Ok(());
        }
        let figures = ["Runs", "Total", "On the critical path"].map(|it| (it, Right));
        let mut table = Table::new([("Label", Left)].into_iter().chain(figures));
        for label in self.labels.iter().take(LISTED) {
            let on_path = label
                .on_path_ns
                .map_or("-".to_owned(), |ns| time(ns).to_string());
            table.row(&[&label.name, &label.runs, &time(label.total_ns), &on_path]);
        }
        write!(f, "{table}")?;
        if let more @ 1.. = self.labels.len().saturating_sub(LISTED) {
            writeln!(f, "The page has {}.", counted(more, "more label"))?;
        }
        writeln!(f)
    }
}
