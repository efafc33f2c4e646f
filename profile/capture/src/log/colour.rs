//! Takes a terminal's colours out of a log.

const ESCAPE: u8 = 0x1b;

/// Removes ANSI control sequences, which may straddle chunks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ColourFilter {
    #[default]
    Text,
    AfterEscape,
    InSequence,
    /// After `ESC (`, which `tput sgr0` writes.
    InCharset,
}

impl ColourFilter {
    /// Filters `window[from..]` in place.
    pub(crate) fn strip(&mut self, window: &mut Vec<u8>, from: usize) {
        if *self == Self::Text && memchr::memchr(ESCAPE, &window[from..]).is_none() {
            return;
        }
        let mut kept = from;
        for index in from..window.len() {
            let byte = window[index];
            *self = match (*self, byte) {
                (_, ESCAPE) => Self::AfterEscape,
                (Self::AfterEscape, b'[') | (Self::InSequence, b'0'..=b'?') => Self::InSequence,
                (Self::AfterEscape, b'(') => Self::InCharset,
                (Self::InSequence, b'm' | b'K') | (Self::InCharset, b'B') => Self::Text,
                (state, _) => {
                    // No colour after all: a stray escape must not swallow the `[` of a marker.
                    if state == Self::InSequence && kept < index {
                        window[kept] = b'[';
                        kept += 1;
                    }
                    window[kept] = byte;
                    kept += 1;
                    Self::Text
                }
            };
        }
        window.truncate(kept);
    }
}
