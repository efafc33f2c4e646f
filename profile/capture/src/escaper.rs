//! Keeps users' text from starting a line or steering a terminal.

use std::fmt::{self, Write};

/// Passes text on, with each character that would act on a terminal escaped.
#[derive(Debug)]
pub struct Escaper<W>(pub W);

impl<W: Write> Write for Escaper<W> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        // Beyond the control characters: line separators, and marks that reorder a line.
        let acts = |c: char| {
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        while let Some((at, character)) = text.char_indices().find(|&(_, c)| acts(c)) {
            write!(self.0, "{}{}", &text[..at], character.escape_default())?;
            text = &text[at + character.len_utf8()..];
        }
        self.0.write_str(text)
    }
}
