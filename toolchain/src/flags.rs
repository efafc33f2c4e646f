//! Finds the files that the user's flags may name.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How the flags begin that read no file, but one which they spell out or which the preprocessor
/// or the linker reports.
const UNDERSTOOD: &str = "-D -U -O -g -W -w -std= -m -f -I -i -L -l -T -u -z -x -pthread -pedantic \
    -pipe -ansi -static -shared -rdynamic -nostd -nodefaultlibs -Xlinker --param --sysroot --cce-";
/// Those among them that read other files too, or choose a linker that does not report.
const OPAQUE: &str =
    "-fplugin -fprofile -fauto-profile -fbranch-probabilities -fmodule -fuse-ld -wrapper";
/// Response files may name each other in a circle.
const MAX_RESPONSE_FILES: usize = 256;

/// The flags, with response files expanded.
#[derive(Debug, Default)]
pub(crate) struct Flags {
    pub(crate) words: Vec<Vec<u8>>,
    /// Each response file, and each part of a word that could be a path. Most name nothing.
    pub(crate) paths: Vec<PathBuf>,
}

impl Flags {
    /// The error says why the files that they read cannot be known.
    pub(crate) fn read(flags: &[impl AsRef<OsStr>], working_dir: &Path) -> Result<Self, String> {
        let mut found = Self::default();
        let mut pending =
            Vec::from_iter(flags.iter().rev().map(|it| it.as_ref().as_bytes().into()));
        let mut response_files = 0;
        while let Some(word) = pending.pop() {
            let word: Vec<u8> = word;
            let opaque = || format!("the flag {} may read any file", word.escape_ascii());
            if let Some(name) = word.strip_prefix(b"@") {
                let path = working_dir.join(OsStr::from_bytes(name));
                response_files += 1;
                if response_files > MAX_RESPONSE_FILES || !path.is_file() {
                    return Err(opaque());
                }
                let text = fs::read(&path).map_err(|_| opaque())?;
                pending.extend(split_words(&text).into_iter().rev());
                found.paths.push(path);
                continue;
            }
            let begins_with = |list: &str| {
                (list.split_whitespace()).any(|start| word.starts_with(start.as_bytes()))
            };
            let is_operand = !word.starts_with(b"-")
                || (found.words.last()).is_some_and(|it| it == b"-Xlinker" || it == b"-mllvm");
            if !is_operand && (!begins_with(UNDERSTOOD) || begins_with(OPAQUE)) {
                return Err(opaque());
            }
            if is_operand || !begins_with("-D -U") {
                let parts = word.split(|byte| b",=".contains(byte)).skip(1);
                for part in parts.chain([&word[..]]).filter(|it| !it.is_empty()) {
                    if part.starts_with(b"@") {
                        return Err(opaque());
                    }
                    found.paths.push(working_dir.join(OsStr::from_bytes(part)));
                }
            }
            found.words.push(word);
        }
        Ok(found)
    }
}

/// The words of a response file: blanks part them, unless quoted or escaped.
fn split_words(text: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.extend(bytes.next()),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_file_is_split_as_the_compiler_splits_it() {
        let words = split_words(b" -DA='1 2'\n\"a 'b\"c\\ d\t@e");
        assert_eq!(words, [&b"-DA=1 2"[..], b"a 'bc d", b"@e"]);
    }

    #[test]
    fn a_flag_that_is_not_understood_is_named() {
        let read = |flags: &[&str]| Flags::read(flags, Path::new("/nowhere"));
        let flags = read(&["-DV=v.h", "-Xlinker", "--dynamic-list=list", "-Wl,-R,old"]).unwrap();
        let names = |name| flags.paths.contains(&Path::new("/nowhere").join(name));
        assert!(names("list") && names("old") && !names("v.h"));
        for flag in ["-specs=x", "-Btools", "-fplugin=p", "-Wl,@more", "@absent"] {
            assert!(read(&[flag]).unwrap_err().contains(flag));
        }
    }
}
