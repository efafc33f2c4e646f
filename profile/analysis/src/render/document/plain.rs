//! A document as text for a terminal. A blank line parts its blocks.

use std::fmt::{self, Display, Formatter};

use super::{Bar, Block, Document, Line};
use crate::render::text::{Align, Table};

/// The characters in a full bar.
const BAR_WIDTH: u8 = 30;

impl Display for Document {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, block) in self.blocks.iter().enumerate() {
            if index != 0 {
                writeln!(f)?;
            }
            write_block(f, block)?;
        }
        Ok(())
    }
}

fn write_block(f: &mut Formatter<'_>, block: &Block) -> fmt::Result {
    match block {
        Block::Title(text) | Block::Heading(text) => writeln!(f, "{text}"),
        Block::Paragraph(lines) => lines.iter().try_for_each(|line| match line {
            Line::Plain(text) | Line::Note(text) | Line::Warning(text) => writeln!(f, "{text}"),
            Line::Command(text) => writeln!(f, "  {text}"),
        }),
        Block::Facts(facts) => {
            (facts.iter()).try_for_each(|(label, value)| writeln!(f, "{label}: {value}"))
        }
        Block::Table(table) => table.fmt(f),
        Block::Bars(bars) => bar_lines(bars)
            .iter()
            .try_for_each(|it| writeln!(f, "{it}")),
        Block::Verbatim(lines) => lines.iter().try_for_each(|line| writeln!(f, "{line}")),
    }
}

pub(super) fn bar_lines(bars: &[Bar]) -> Vec<String> {
    let mut table = Table::new([("", Align::Left), ("", Align::Right), ("", Align::Left)]);
    for bar in bars {
        let length = (bar.fraction * f64::from(BAR_WIDTH)).round();
        let filled = (0..BAR_WIDTH).filter(|&it| f64::from(it) < length);
        table.row(&[&bar.label, &bar.figure, &"#".repeat(filled.count())]);
    }
    // The first two lines are the empty heading and its rule.
    table.to_string().lines().skip(2).map(Into::into).collect()
}
