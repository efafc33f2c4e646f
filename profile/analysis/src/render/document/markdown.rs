//! A document as GitHub's Markdown.

use std::fmt::{self, Display, Formatter, Write};

use super::plain::bar_lines;
use super::{Block, Document, Line};
use crate::render::text::{Align, Table};

impl Document {
    /// The document as Markdown.
    pub fn markdown(&self) -> impl Display {
        fmt::from_fn(|f| {
            for (index, block) in self.blocks.iter().enumerate() {
                if index != 0 {
                    writeln!(f)?;
                }
                write_block(f, block)?;
            }
            Ok(())
        })
    }
}

fn write_block(f: &mut Formatter<'_>, block: &Block) -> fmt::Result {
    match block {
        Block::Title(text) => writeln!(f, "# {}", inline(text)),
        Block::Heading(text) => writeln!(f, "## {}", inline(text)),
        Block::Paragraph(lines) => write_lines(f, lines),
        Block::Facts(facts) => facts.iter().try_for_each(|(label, value)| {
            writeln!(f, "- **{}**: {}", inline(label), inline(value))
        }),
        Block::Table(table) => write_table(f, table),
        Block::Bars(bars) => write_code(f, &bar_lines(bars)),
        Block::Verbatim(lines) => write_code(f, lines),
    }
}

fn write_lines(f: &mut Formatter<'_>, lines: &[Line]) -> fmt::Result {
    for (index, line) in lines.iter().enumerate() {
        if index != 0 && !matches!((&lines[index - 1], line), (Line::Plain(_), Line::Plain(_))) {
            writeln!(f)?;
        }
        match line {
            Line::Plain(text) => writeln!(f, "{}", line_start(text))?,
            Line::Note(text) | Line::Warning(text) => writeln!(f, "> {}", line_start(text))?,
            Line::Command(text) => write_code(f, std::slice::from_ref(text))?,
        }
    }
    Ok(())
}

fn write_table(f: &mut Formatter<'_>, table: &Table) -> fmt::Result {
    for (index, row) in table.rows().enumerate() {
        row.cells()
            .try_for_each(|(cell, _)| write!(f, "| {} ", inline(cell)))?;
        writeln!(f, "|")?;
        if index == 0 {
            row.cells().try_for_each(|(_, align)| match align {
                Align::Left => f.write_str("| --- "),
                Align::Right => f.write_str("| ---: "),
            })?;
            writeln!(f, "|")?;
        }
    }
    Ok(())
}

/// The fence is longer than any run of backticks within it.
fn write_code(f: &mut Formatter<'_>, lines: &[String]) -> fmt::Result {
    let runs = lines.iter().flat_map(|line| line.split(|it| it != '`'));
    let fence = "`".repeat(runs.map(str::len).fold(2, usize::max) + 1);
    writeln!(f, "{fence}text")?;
    lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
    writeln!(f, "{fence}")
}

/// Text that begins a line, where it could also start a list or a rule.
fn line_start(text: &str) -> impl Display {
    let text = text.trim_start();
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let is_marker = match digits {
        "" => rest.starts_with(['-', '+', '=']),
        _ => matches!(rest.split(' ').next(), Some("." | ")")),
    };
    let escape = if is_marker { "\\" } else { "" };
    fmt::from_fn(move |f| write!(f, "{digits}{escape}{}", inline(rest)))
}

/// Text with a backslash before whatever could be markup. An underscore within a word cannot.
fn inline(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        for (at, character) in text.char_indices() {
            let before = &text[..at];
            let after = &text[at + character.len_utf8()..];
            let acts = match character {
                '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '@' => true,
                '#' => before.is_empty() && !after.is_empty() || before.ends_with(' '),
                '_' => {
                    !before.ends_with(char::is_alphanumeric)
                        || !after.starts_with(char::is_alphanumeric)
                }
                ':' => after.starts_with("//"),
                '.' => before.ends_with("www"),
                _ => false,
            };
            if acts {
                f.write_char('\\')?;
            }
            f.write_char(character)?;
        }
        Ok(())
    })
}
