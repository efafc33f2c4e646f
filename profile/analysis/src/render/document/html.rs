//! A document as a part of a page. What would make the page large is cut short, and says so.

use maud::{Markup, Render, html};

use super::{Bar, Block, Document, Line};
use crate::render::text::{Align, Table, Tone, counted};

/// The most blocks of a document, lines of a block, or rows of a table.
const MOST: usize = 200;

impl Render for Document {
    fn render(&self) -> Markup {
        html! {
            @for block in self.blocks.iter().take(MOST) { (block) }
            (left_out(self.blocks.len(), "more part"))
        }
    }
}

impl Render for Block {
    fn render(&self) -> Markup {
        html! {
            @match self {
                Self::Title(text) => h2 { (text) },
                Self::Heading(text) => h3 { (text) },
                Self::Paragraph(lines) => {
                    div.lines { @for line in lines.iter().take(MOST) { (line) } }
                    (left_out(lines.len(), "more line"))
                }
                Self::Facts(facts) => dl { @for (label, value) in facts { dt { (label) } dd { (value) } } },
                Self::Table(table) => (table),
                Self::Bars(bars) => div.bars { @for bar in bars { (bar) } },
                Self::Verbatim(lines) => {
                    pre { @for line in lines.iter().take(MOST) { (line) "\n" } }
                    (left_out(lines.len(), "more line"))
                }
            }
        }
    }
}

impl Render for Line {
    fn render(&self) -> Markup {
        html! {
            @match self {
                Self::Plain(text) => p { (text) },
                Self::Note(text) => p.faint { (text) },
                Self::Warning(text) => p.warning { (text) },
                Self::Command(text) => code { (text) },
            }
        }
    }
}

impl Render for Bar {
    fn render(&self) -> Markup {
        let width = format!("{:.2}%", 100.0 * self.fraction);
        html! {
            span { (self.label) }
            svg { rect class=[self.tone.class()] width=(width) height="100%" {} }
            span.right { (self.figure) }
        }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        let class = |align| (align == Align::Right).then_some("right");
        html! {
            table {
                @for (index, row) in self.rows().take(1 + MOST).enumerate() {
                    tr class=[row.tone.class()] {
                        @for (cell, align) in row.cells() {
                            @if index == 0 {
                                th class=[class(align)] { (cell) }
                            } @else {
                                td class=[class(align)] { (cell) }
                            }
                        }
                    }
                }
            }
            (left_out(self.rows().skip(1).count(), "more row"))
        }
    }
}

impl Tone {
    fn class(self) -> Option<&'static str> {
        match self {
            Self::Calm => None,
            Self::Warning => Some("warning"),
            Self::Danger => Some("danger"),
        }
    }
}

fn left_out(count: usize, noun: &str) -> Markup {
    html! {
        @if count > MOST { p.faint { "The page leaves out " (counted(count - MOST, noun)) "." } }
    }
}
