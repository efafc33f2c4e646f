//! Text for a terminal: names that cannot act on it, figures that may be absent, and tables.

use std::fmt::{self, Display, Write};

use simpler_capture::Escaper;
use unicode_width::UnicodeWidthStr;

pub use crate::model::counts::counted;

/// Shows a value with its control characters escaped, so that a name from a file stays text.
#[derive(Clone, Copy, Debug)]
pub struct Printable<T>(pub T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaper(f), "{}", self.0)
    }
}

impl<T: Display> maud::Render for Printable<T> {
    fn render_to(&self, page: &mut String) {
        self.to_string().render_to(page);
    }
}

/// A figure with this many decimals, or `-` if it was not measured.
pub(crate) fn figure(value: Option<f64>, decimals: usize) -> impl Display {
    fmt::from_fn(move |f| match value {
        Some(value) => write!(f, "{value:.decimals$}"),
        None => f.write_str("-"),
    })
}

/// Nanoseconds as microseconds.
pub(crate) fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1e3
}

/// A duration to three digits, in the unit that suits it.
pub(crate) fn time(nanos: u64) -> impl Display {
    let (size, unit) = match nanos {
        0..1000 => (1.0, "ns"),
        1000..999_500 => (1e3, "us"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = nanos as f64 / size;
    let decimals = match value {
        _ if nanos < 1000 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    fmt::from_fn(move |f| write!(f, "{value:.decimals$} {unit}"))
}

/// Which side of its column a cell keeps to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// For names.
    Left,
    /// For numbers.
    Right,
}

/// How much attention a bar or a table's row needs. Only a page shows it, as a colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    /// None.
    #[default]
    Calm,
    /// Worth a look.
    Warning,
    /// Likely to be a problem.
    Danger,
}

/// One row of a [`Table`].
pub(super) struct Row<'a> {
    table: &'a Table,
    cells: &'a str,
    pub(super) tone: Tone,
}

impl Row<'_> {
    /// A cell for every column.
    pub(super) fn cells(&self) -> impl Iterator<Item = (&str, Align)> {
        let cells = self.cells.split('\t').chain(std::iter::repeat(""));
        cells.zip(self.table.columns.iter().map(|&(align, _)| align))
    }
}

/// Columns that are as wide as their contents, under a ruled heading. Cells are [`Printable`].
///
/// ```
/// use simpler_analysis::text::{Align, Table};
///
/// let mut table = Table::new([("Name", Align::Left), ("Count", Align::Right)]);
/// table.row(&[&"softmax", &16]);
/// assert_eq!(table.to_string(), "Name     Count\n--------------\nsoftmax     16\n");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Each column's alignment and width.
    columns: Vec<(Align, usize)>,
    /// Every cell, each ended by a tab, with a line end after each row. A blank line is a rule.
    cells: String,
    /// Each row's tone, the heading's first.
    tones: Vec<Tone>,
}

impl Table {
    const GAP: usize = 2;

    /// A table with these headings.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (headings, columns): (Vec<_>, _) = columns
            .into_iter()
            .map(|(heading, align)| (heading, (align, 0)))
            .unzip();
        let mut table = Self {
            columns,
            ..Self::default()
        };
        table.row(
            &headings
                .iter()
                .map(|heading| heading as _)
                .collect::<Vec<_>>(),
        );
        table.rule();
        table
    }

    /// Appends a row. Cells that it lacks are blank, and those beyond the last column are ignored.
    pub fn row(&mut self, cells: &[&dyn Display]) {
        for (cell, (_, width)) in cells.iter().zip(&mut self.columns) {
            let start = self.cells.len();
            write!(Escaper(&mut self.cells), "{cell}").expect("writing to a String cannot fail");
            *width = self.cells[start..].width().max(*width);
            self.cells.push('\t');
        }
        self.cells.push('\n');
        self.tones.extend(cells.first().map(|_| Tone::Calm));
    }

    /// Sets the tone of the last row.
    pub fn mark(&mut self, tone: Tone) {
        if let Some(last) = self.tones.last_mut() {
            *last = tone;
        }
    }

    /// Appends a horizontal line.
    pub fn rule(&mut self) {
        self.cells.push('\n');
    }

    /// The heading and then every row, without the rules.
    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let rows = self.cells.lines().filter(|row| !row.is_empty());
        rows.zip(&self.tones).map(|(cells, &tone)| Row {
            table: self,
            cells,
            tone,
        })
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.columns.iter().map(|(_, width)| width + Self::GAP);
        let rule = "-".repeat(widths.sum::<usize>().saturating_sub(Self::GAP));
        let mut line = String::new();
        for row in self.cells.lines() {
            line.clear();
            for (cell, &(align, width)) in row.split_terminator('\t').zip(&self.columns) {
                let padding = width - cell.width();
                let before = if align == Align::Right { padding } else { 0 };
                line.extend(std::iter::repeat_n(' ', before));
                line.push_str(cell);
                line.extend(std::iter::repeat_n(' ', padding - before + Self::GAP));
            }
            writeln!(
                f,
                "{}",
                if row.is_empty() {
                    &rule
                } else {
                    line.trim_end()
                }
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_act_on_the_terminal() {
        let shown = Printable("é\x1b[2J\n\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_time_has_three_digits_even_where_it_rounds_up() {
        let times = [
            999,
            1000,
            9_996,
            99_960,
            999_499,
            999_500,
            1_234_000_000_000,
        ];
        let shown = [
            "999 ns", "1.00 us", "10.0 us", "100 us", "999 us", "1.00 ms", "1234 s",
        ];
        assert_eq!(times.map(|it| time(it).to_string()), shown);
    }

    #[test]
    fn columns_line_up_around_wide_and_escaped_cells() {
        let mut table = Table::new([("Name", Align::Left), ("us", Align::Right)]);
        table.row(&[&"矩阵乘", &figure(Some(1.25), 2)]);
        table.row(&[&"a\tb", &figure(None, 2)]);
        table.rule();
        table.row(&[&"all"]);
        let lines = [
            "Name      us",
            "------------",
            "矩阵乘  1.25",
            r"a\tb       -",
            "------------",
            "all",
        ];
        assert_eq!(table.to_string(), lines.join("\n") + "\n");
    }
}
