//! Finds the names of the files that a source asks for.
//!
//! A compiler lists the files that it found, but not where it looked in vain, nor what
//! `__has_include` asked about. Comments and disabled lines are read too, which only adds names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What one text asks for.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Directives<'a> {
    /// Names in quotes, which are looked for in the text's own folder first.
    pub(crate) quoted: Vec<&'a Path>,
    pub(crate) angled: Vec<&'a Path>,
    /// Whether it includes a name that a macro gives.
    pub(crate) has_computed: bool,
}

fn is_of_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Skips blanks and escaped line ends.
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..]
    | [b'\\', b'\n', rest @ ..]
    | [b'\\', b'\r', b'\n', rest @ ..] = text
    {
        text = rest;
    }
    text
}

impl<'a> Directives<'a> {
    /// The error says what the text does that reaches files whose names cannot be known.
    pub(crate) fn scan(text: &'a [u8]) -> Result<Self, &'static str> {
        let mut found = Self::default();
        let mut end = 0;
        while let Some(skipped) = text[end..].iter().position(is_of_word) {
            let start = end + skipped;
            end = start + text[start..].iter().take_while(|it| is_of_word(it)).count();
            let before = &text[..start];
            let after = &text[end..];
            match &text[start..end] {
                b"incbin" | b"INCBIN" if before.ends_with(b".") => return Err("uses .incbin"),
                b"include" | b"INCLUDE" if before.ends_with(b".") => {
                    if matches!(skip_blanks(after), [b'"' | b'\\', ..]) {
                        return Err("uses .include");
                    }
                }
                b"include" | b"include_next" | b"import" | b"embed" => {
                    let is_directive = before.trim_ascii_end().ends_with(b"#");
                    found.has_computed |= !found.add_name(after) && is_directive;
                }
                b"__has_include" | b"__has_include_next" | b"__has_embed" => {
                    let is_known = found.add_query(before, after);
                    is_known
                        .then_some(())
                        .ok_or("uses __has_include through a macro")?;
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Adds the name that `text` begins with, and returns whether there is one.
    fn add_name(&mut self, text: &'a [u8]) -> bool {
        let (names, closer, rest) = match skip_blanks(text) {
            [b'"', rest @ ..] => (&mut self.quoted, b'"', rest),
            [b'<', rest @ ..] => (&mut self.angled, b'>', rest),
            _ => return false,
        };
        let end = rest.iter().position(|it| [closer, b'\n', 0].contains(it));
        let end = end.filter(|&end| rest[end] == closer);
        names.extend(end.map(|end| Path::new(OsStr::from_bytes(&rest[..end]))));
        end.is_some()
    }

    /// Adds the operand of a `__has_include`, and returns false if that is hidden.
    fn add_query(&mut self, before: &[u8], after: &'a [u8]) -> bool {
        let line = before
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or(before);
        let line = String::from_utf8_lossy(line);
        // A stand-in for old compilers, or a comment.
        if line.trim_end().ends_with("define") || line.trim_start().starts_with("//") {
            return true;
        }
        match skip_blanks(after) {
            [b'(', operand @ ..] => self.add_name(operand),
            // Without an operand it is tested for, unless it is being given another name.
            _ => !line.contains("define ") || line.contains("defined"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_or_said_to_be_hidden() {
        let text = b"#ifndef __has_include\n#define __has_include(x) 0\n#endif\n\
            # include\t\"a b.h\"\n#if __has_include \\\n ( <c/d> )\nset.include(1); // include <it\n";
        let expected = Directives {
            quoted: vec![Path::new("a b.h")],
            angled: vec![Path::new("c/d")],
            has_computed: false,
        };
        assert_eq!(Directives::scan(text), Ok(expected));
        assert!(Directives::scan(b"#include NAME").unwrap().has_computed);
        for text in [
            "#if __has_include(NAME)",
            "#define HAS __has_include\n",
            r#"asm(".incbin \"data\"");"#,
            r#"asm(".include \"more.s\"");"#,
        ] {
            assert!(Directives::scan(text.as_bytes()).is_err(), "{text}");
        }
    }
}
