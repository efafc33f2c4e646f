//! A comparison as text: what changed, and then every figure.

use std::cmp::Reverse;
use std::fmt::{self, Display};

use super::figure::{Figure, Kind, Verdict};
use super::{FEW, Report, Summary};
use crate::render::text::{Align, Printable, Table, counted, figure, micros};

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "A: {}", Printable(&self.a))?;
        writeln!(f, "B: {}\n", Printable(&self.b))?;
        match list(self.with(Verdict::Slower)) {
            Some(slower) => writeln!(f, "Slower: {}", Printable(slower))?,
            None => writeln!(f, "Nothing is slower by more than its noise.")?,
        }
        if let Some(faster) = list(self.with(Verdict::Faster)) {
            writeln!(f, "Faster: {}", Printable(faster))?;
        }
        let unknown = self.with(Verdict::Unknown).count();
        if unknown != 0 {
            let figures = counted(unknown, "figure");
            writeln!(
                f,
                "Not judged: {figures} measured once. Spans need --rounds, and stalls a folder of captures."
            )?;
        }
        let is_once = |side: &Summary| {
            let clock = side.provenance.as_ref().and_then(|it| it.clock.as_deref());
            side.captures == 1 && side.invocations < FEW && clock != Some("virtual")
        };
        if is_once(&self.a) && is_once(&self.b) {
            let caveat = "a kernel's noise is that among its tasks, and runs may differ by more";
            writeln!(f, "With one round a side, {caveat}.")?;
        }
        for figures in (self.figures).chunk_by(|a, b| (a.kind, &a.hid) == (b.kind, &b.hid)) {
            write!(f, "\n{}", table(figures))?;
        }
        Ok(())
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.input)?;
        if let Some(selection) = &self.selection {
            write!(f, ", inv {selection}")?;
        }
        let counts = [(self.captures, "capture"), (self.invocations, "invocation")];
        let counts = counts.into_iter().filter(|(count, _)| *count != 0);
        let mut facts = Vec::from_iter(counts.map(|(n, noun)| counted(n, noun).to_string()));
        facts.extend((self.unfinished != 0).then(|| format!("{} unfinished", self.unfinished)));
        let entries = self.provenance.iter().flat_map(|it| it.entries());
        facts.extend(entries.map(|(key, value)| format!("{key} {value}")));
        write!(f, " ({})", facts.join(", "))
    }
}

/// The first few by name and change, if there are any: kernels, then by the time that they moved.
pub(super) fn list<'a>(figures: impl Iterator<Item = &'a Figure>) -> Option<String> {
    const SHOWN: usize = 3;
    let mut figures = Vec::from_iter(figures);
    figures.sort_by_key(|it| {
        (
            it.kind != Kind::Kernel,
            Reverse(it.change_ns.map(i128::abs)),
        )
    });
    let shown = figures.iter().take(SHOWN).map(|it| {
        let kind = if it.kind == Kind::Kernel {
            "kernel "
        } else {
            ""
        };
        format!("{kind}{} {}", it.name, change(it))
    });
    let rest = (figures.len() > SHOWN).then(|| format!("and {} more", figures.len() - SHOWN));
    shown.chain(rest).reduce(|all, next| all + ", " + &next)
}

fn change(figure: &Figure) -> String {
    match (figure.change_percent, figure.change_ns) {
        (Some(percent), _) => format!("{percent:+.1}%"),
        (None, Some(nanos)) if nanos != 0 => format!("{:+.2} us", nanos as f64 / 1e3),
        _ => "-".to_owned(),
    }
}

fn table(figures: &[Figure]) -> Table {
    let heading = match (figures[0].kind, &figures[0].hid) {
        (Kind::Kernel, _) => "Kernel".to_owned(),
        (_, None) => "Critical path".to_owned(),
        (_, Some(hid)) => format!("Span (hid={hid})"),
    };
    let numbers = ["A (us)", "±", "B (us)", "±", "Change", "Noise"].map(|it| (it, Align::Right));
    let columns = [(heading.as_str(), Align::Left)].into_iter().chain(numbers);
    let mut table = Table::new(columns.chain([("", Align::Left)]));
    let mut ancestors = Vec::<&str>::new();
    for row in figures {
        let under = |parent: &str| row.name.strip_prefix(parent)?.strip_prefix('.');
        ancestors.retain(|parent| row.kind == Kind::Span && under(parent).is_some());
        let name = ancestors.last().and_then(|parent| under(parent));
        let [a, b] = [row.a, row.b].map(|side| {
            let spread = side.and_then(|it| it.spread).map(u64::from);
            [side.map(|it| it.median_ns), spread].map(|nanos| figure(nanos.map(micros), 2))
        });
        let noise = row.noise_ns.and_then(|noise| row.percent(noise));
        let verdict = match row.verdict {
            Verdict::Slower => "SLOWER",
            Verdict::Faster => "faster",
            Verdict::Same => "",
            Verdict::Unknown => "?",
            Verdict::OnlyA => "only in A",
            Verdict::OnlyB => "only in B",
        };
        let indent = "  ".repeat(ancestors.len());
        table.row(&[
            &format_args!("{indent}{}", name.unwrap_or(&row.name)),
            &a[0],
            &a[1],
            &b[0],
            &b[1],
            &change(row),
            &match noise {
                Some(1e3..) => ">999%".to_owned(),
                Some(noise) => format!("{noise:.1}%"),
                None => "-".to_owned(),
            },
            &verdict,
        ]);
        ancestors.push(&row.name);
    }
    table
}
