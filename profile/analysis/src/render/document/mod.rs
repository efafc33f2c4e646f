//! A result laid out once, and then shown as text, as Markdown or in a page.

mod html;
mod markdown;
mod plain;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use super::text::{Printable, Table, Tone};

/// Headings, paragraphs, facts, tables and bars, in order. `Display` gives it as text.
///
/// Whatever is added stays text in every form: it cannot act on a terminal, or become markup.
///
/// ```
/// let mut document = simpler_analysis::Document::new();
/// document.heading("Kernels").fact("softmax", "16 runs");
/// assert_eq!(document.to_string(), "Kernels\n\nsoftmax: 16 runs\n");
/// assert_eq!(document.markdown().to_string(), "## Kernels\n\n- **softmax**: 16 runs\n");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Document {
    blocks: Vec<Block>,
}

/// Every string here is already [`Printable`].
#[derive(Clone, Debug)]
enum Block {
    Title(String),
    Heading(String),
    Paragraph(Vec<Line>),
    Facts(Vec<(String, String)>),
    Table(Table),
    Bars(Vec<Bar>),
    Verbatim(Vec<String>),
}

#[derive(Clone, Debug)]
enum Line {
    Plain(String),
    Note(String),
    Warning(String),
    Command(String),
}

/// One row of a bar chart.
#[derive(Clone, Debug)]
pub struct Bar {
    label: String,
    fraction: f64,
    figure: String,
    tone: Tone,
}

impl Bar {
    /// A bar that fills `fraction` of the chart's width, from 0 to 1, with `figure` beside it.
    pub fn new(label: impl Display, fraction: f64, figure: impl Display) -> Self {
        Self {
            label: printable(label),
            fraction: if fraction > 0.0 {
                fraction.min(1.0)
            } else {
                0.0
            },
            figure: printable(figure),
            tone: Tone::Calm,
        }
    }

    /// The same bar in another tone.
    #[must_use]
    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

impl Document {
    /// An empty document.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the heading of the whole document.
    pub fn title(&mut self, text: impl Display) -> &mut Self {
        self.push(Block::Title(printable(text)))
    }

    /// Adds the heading of a section.
    pub fn heading(&mut self, text: impl Display) -> &mut Self {
        self.push(Block::Heading(printable(text)))
    }

    /// Starts a paragraph with this line.
    pub fn paragraph(&mut self, text: impl Display) -> &mut Self {
        self.push(Block::Paragraph(vec![Line::Plain(printable(text))]))
    }

    /// Adds a line to the paragraph at the end, or starts one.
    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.push_line(Line::Plain(printable(text)))
    }

    /// Adds a [`line`](Self::line) of background, such as what a column means.
    pub fn note(&mut self, text: impl Display) -> &mut Self {
        self.push_line(Line::Note(printable(text)))
    }

    /// Adds a [`line`](Self::line) that the reader must not miss.
    pub fn warning(&mut self, text: impl Display) -> &mut Self {
        self.push_line(Line::Warning(printable(text)))
    }

    /// Adds a [`line`](Self::line) to paste into a shell or a program.
    pub fn command(&mut self, text: impl Display) -> &mut Self {
        self.push_line(Line::Command(printable(text)))
    }

    /// Adds a labelled value to the list at the end, or starts one.
    pub fn fact(&mut self, label: impl Display, value: impl Display) -> &mut Self {
        let fact = (printable(label), printable(value));
        match self.blocks.last_mut() {
            Some(Block::Facts(facts)) => facts.push(fact),
            _ => self.blocks.push(Block::Facts(vec![fact])),
        }
        self
    }

    /// Adds each pair as a [`fact`](Self::fact).
    pub fn facts(
        &mut self,
        facts: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) -> &mut Self {
        for (label, value) in facts {
            self.fact(label, value);
        }
        self
    }

    /// Adds a table.
    pub fn table(&mut self, table: Table) -> &mut Self {
        self.push(Block::Table(table))
    }

    /// Adds a bar chart, unless it has no bars.
    pub fn bars(&mut self, bars: impl IntoIterator<Item = Bar>) -> &mut Self {
        let bars = Vec::from_iter(bars);
        if bars.is_empty() {
            return self;
        }
        self.push(Block::Bars(bars))
    }

    /// Adds lines whose spacing matters.
    pub fn verbatim(&mut self, text: impl Display) -> &mut Self {
        let lines = text.to_string().lines().map(printable).collect();
        self.push(Block::Verbatim(lines))
    }

    /// Adds all of another document.
    pub fn append(&mut self, other: Self) -> &mut Self {
        self.blocks.extend(other.blocks);
        self
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }

    fn push_line(&mut self, line: Line) -> &mut Self {
        match self.blocks.last_mut() {
            Some(Block::Paragraph(lines)) => lines.push(line),
            _ => self.blocks.push(Block::Paragraph(vec![line])),
        }
        self
    }
}

fn printable(text: impl Display) -> String {
    Printable(text).to_string()
}
