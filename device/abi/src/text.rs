//! Text of a fixed size, for records that cross between processors.

use core::fmt::{self, Write};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Fnv;

/// A task's label. It fills one line.
pub type TaskLabel = Text<64>;
/// A tensor's label, which lies in its descriptor.
pub type TensorLabel = Text<32>;

/// Up to `N` bytes of UTF-8, padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Text<const N: usize>([u8; N]);

impl<const N: usize> Text<N> {
    /// No text.
    pub const EMPTY: Self = Self([0; N]);

    /// Formats `value`. Text that does not fit is cut, and ends in `...`.
    pub fn new(value: impl fmt::Display) -> Self {
        struct Rest<'a>(&'a mut [u8], usize);
        impl Write for Rest<'_> {
            fn write_char(&mut self, c: char) -> fmt::Result {
                let c = if c == '\0' {
                    char::REPLACEMENT_CHARACTER
                } else {
                    c
                };
                let room = self
                    .0
                    .get_mut(self.1..self.1 + c.len_utf8())
                    .ok_or(fmt::Error)?;
                self.1 += c.encode_utf8(room).len();
                Ok(())
            }

            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.chars().try_for_each(|c| self.write_char(c))
            }
        }

        let mut bytes = [0; N];
        let mut rest = Rest(&mut bytes[..N - 3], 0);
        let cut = write!(rest, "{value}").is_err();
        let end = rest.1;
        if cut {
            bytes[end..end + 3].copy_from_slice(b"...");
        }
        Self(bytes)
    }

    /// Formats `value` as a label. One that does not fit is cut, and ends in `~` and six hexadecimal
    /// digits of a hash of the whole, so that labels with a long common start stay apart.
    pub fn label(value: impl fmt::Display) -> Self {
        let mut writer = LabelWriter {
            text: Self::EMPTY,
            len: 0,
            hash: None,
        };
        // A `Display` that fails has still written something to go by.
        let _ = write!(writer, "{value}");
        writer.finish()
    }

    /// The end of `path`, after `...` if the start does not fit.
    pub fn path(path: &str) -> Self {
        let (mark, tail) = match path.len() <= N {
            true => ("", path),
            false => ("...", &path[path.ceil_char_boundary(path.len() + 3 - N)..]),
        };
        let mut bytes = [0; N];
        bytes[..mark.len()].copy_from_slice(mark.as_bytes());
        bytes[mark.len()..][..tail.len()].copy_from_slice(tail.as_bytes());
        Self(bytes)
    }

    /// The text, unless it is empty.
    #[inline]
    pub fn get(&self) -> Option<&str> {
        if self.0[0] == 0 {
            return None;
        }
        Some(self.as_str()).filter(|text| !text.is_empty())
    }

    /// How a label follows the thing that it names in a message: ` ("lm_head")`, or nothing.
    pub fn suffix(&self) -> impl fmt::Display {
        label_suffix(self.get())
    }

    /// The text, up to its first invalid byte.
    pub fn as_str(&self) -> &str {
        let used = self.0.split(|byte| *byte == 0).next().unwrap_or_default();
        used.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl<const N: usize> fmt::Debug for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// As [`Text::suffix`], for a label that is a string already. Control characters are escaped.
pub fn label_suffix(label: Option<&str>) -> impl fmt::Display {
    fmt::from_fn(move |f| label.map_or(Ok(()), |label| write!(f, " ({label:?})")))
}

/// Builds a [`Text::label`].
struct LabelWriter<const N: usize> {
    text: Text<N>,
    len: usize,
    /// The hash of all that was written, once that has outgrown `text`.
    hash: Option<Fnv>,
}

impl<const N: usize> LabelWriter<N> {
    fn push(&mut self, piece: &str) {
        if self.hash.is_none() {
            let (used, rest) = self.text.0.split_at_mut(self.len);
            let fits = piece.floor_char_boundary(rest.len());
            rest[..fits].copy_from_slice(&piece.as_bytes()[..fits]);
            self.len += fits;
            self.hash = (fits < piece.len()).then(|| Fnv::EMPTY.with(used));
        }
        self.hash = self.hash.map(|hash| hash.with(piece.as_bytes()));
    }

    fn finish(mut self) -> Text<N> {
        if let Some(Fnv(hash)) = self.hash.take() {
            self.len = self.text.as_str().floor_char_boundary(N - "~123456".len());
            self.text.0[self.len..].fill(0);
            let _ = write!(
                self,
                "~{:06x}",
                (hash ^ hash >> 24 ^ hash >> 48) & 0xFF_FFFF
            );
        }
        self.text
    }
}

impl<const N: usize> Write for LabelWriter<N> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some((before, after)) = text.split_once('\0') {
            self.push(before);
            self.push("\u{fffd}");
            text = after;
        }
        self.push(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(Text::<8>::new("short").as_str(), "short");
        assert_eq!(Text::<8>::new("ééééé").as_str(), "éé...");
        assert_eq!(Text::<16>::new("a\0b").as_str(), "a\u{fffd}b");
    }

    #[test]
    fn a_label_is_whole_or_cut_and_told_apart_by_its_hash() {
        type Label = Text<12>;
        assert_eq!(Label::label("twelve bytes").get(), Some("twelve bytes"));
        assert_eq!(Label::label("a\0\n").get(), Some("a\u{fffd}\n"));
        assert_eq!(Label::label("").get(), None);
        // The three 24-bit parts of FNV-1a, combined in Python.
        assert_eq!(Label::label("éééé.layer.30").get(), Some("éé~aa3a54"));
        assert_eq!(Label::label("éééé.layer.31").get(), Some("éé~ab38a7"));
        let [stem, layer] = ["éééé", "30"];
        let in_pieces = Label::label(format_args!("{stem}.layer.{layer}"));
        assert_eq!(in_pieces, Label::label("éééé.layer.30"));
    }

    #[test]
    fn a_long_path_keeps_its_end() {
        assert_eq!(Text::<8>::path("src/a.rs").as_str(), "src/a.rs");
        assert_eq!(Text::<8>::path("src/éa.rs").as_str(), "...a.rs");
    }
}
