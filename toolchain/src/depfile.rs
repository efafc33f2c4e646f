//! Reads the `make` rules in which a compiler lists the files that it has read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The name that the rule is given for its target.
pub(crate) const TARGET: &str = "result";

/// The prerequisites of the rules for [`TARGET`], of which each source has one, or `None` if there
/// is none.
pub(crate) fn parse(text: &[u8]) -> Option<Vec<PathBuf>> {
    let lines = (0..text.len()).filter(|&at| at == 0 || text[at - 1] == b'\n');
    let rules = lines.filter_map(|at| {
        text[at..]
            .strip_prefix(TARGET.as_bytes())?
            .strip_prefix(b":")
    });
    let files = rules
        .map(prerequisites)
        .collect::<Option<Vec<_>>>()?
        .concat();
    Some(files).filter(|it| !it.is_empty())
}

fn prerequisites(mut rest: &[u8]) -> Option<Vec<PathBuf>> {
    let mut words = vec![Vec::new()];
    loop {
        let slashes = rest.iter().take_while(|&&byte| byte == b'\\').count();
        // Backslashes are doubled before a blank, and nowhere else.
        let (kept, byte, used) = match (slashes, &rest[slashes..]) {
            (0, [] | [b'\n', ..]) => break,
            (0, [b'$', b'$', ..]) => (0, Some(b'$'), 2),
            (1, [b'\n', ..]) => (0, None, 1),
            (_, [b' ' | b'\t', ..]) if slashes % 2 == 0 => (slashes / 2, None, 1),
            (_, &[blank @ (b' ' | b'\t'), ..]) => (slashes / 2, Some(blank), 1),
            (1.., [b'#', ..]) => (slashes - 1, Some(b'#'), 1),
            (_, &[byte, ..]) => (slashes, Some(byte), 1),
            (_, []) => return None,
        };
        let word = words.last_mut()?;
        word.extend(std::iter::repeat_n(b'\\', kept).chain(byte));
        if byte.is_none() {
            words.push(Vec::new());
        }
        rest = &rest[slashes + used..];
    }
    let words = words.into_iter().filter(|word| !word.is_empty());
    Some(words.map(|it| OsString::from_vec(it).into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone() {
        let text = b"result: /a\\ b/k.cpp \\\n /$$x/\\#1.h /c\\d:e.h /f\\\\\\ g.h\nother: /no.h\nresult: /i.c\n";
        let expected = ["/a b/k.cpp", "/$x/#1.h", "/c\\d:e.h", "/f\\ g.h", "/i.c"];
        assert_eq!(parse(text).unwrap(), expected.map(PathBuf::from));
        assert_eq!(parse(b"other: /a.h\n"), None);
    }
}
