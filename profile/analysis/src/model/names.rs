//! What tasks and kernels are called, and how a user may spell them.

use std::fmt;
use std::path::{Path, PathBuf};

use simpler_abi::TaskId;
use simpler_capture::name_map::NameMap;
use simpler_capture::{CaptureDir, CaptureFile};

use crate::Error;

const WITHOUT: &str = "functions go by number";

/// The map that is `given`, which must be good, or else the only one in `folder`, which may be
/// missing or bad. The path is that of the file that was tried.
pub(crate) fn load(
    folder: &Path,
    given: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Result<(NameMap, Option<PathBuf>), Error> {
    if let Some(path) = given {
        return Ok((NameMap::read(path)?, Some(path.to_owned())));
    }
    let mut found = CaptureDir::at(folder).find_all(CaptureFile::NameMap);
    if found.len() > 1 {
        warnings.push(format!(
            "{} holds {} name maps, so {WITHOUT}; keep one, or name the one to use",
            folder.display(),
            found.len()
        ));
        found.clear();
    }
    let path = found.pop().map(PathBuf::from);
    let names = path
        .as_deref()
        .map(NameMap::read)
        .transpose()
        .unwrap_or_else(|error| {
            warnings.push(format!("{error}; so {WITHOUT}"));
            None
        });
    Ok((names.unwrap_or_default(), path))
}

/// What reports call a function.
#[derive(Clone, Copy)]
pub(crate) enum FunctionName<'a> {
    /// The name map's name.
    Given(&'a str),
    /// `func_<id>_<letters>`. Perfetto ignores digits when it picks a colour; the letters count.
    Numbered(u32),
    /// `task`.
    Unknown,
}

impl<'a> FunctionName<'a> {
    pub(crate) fn of(names: &'a NameMap, function: Option<u32>) -> Self {
        let Some(id) = function else {
            return Self::Unknown;
        };
        (names.functions.get(&id)).map_or(Self::Numbered(id), |name| Self::Given(name))
    }
}

impl fmt::Display for FunctionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Given(name) => f.write_str(name),
            Self::Numbered(id) => {
                write!(f, "func_{id}_")?;
                write_letters(f, id)
            }
            Self::Unknown => f.write_str("task"),
        }
    }
}

/// Counts like spreadsheet columns: `a` to `z`, then `aa`.
fn write_letters(f: &mut fmt::Formatter<'_>, number: u32) -> fmt::Result {
    if let Some(higher) = (number / 26).checked_sub(1) {
        write_letters(f, higher)?;
    }
    write!(f, "{}", char::from(b'a' + (number % 26) as u8))
}

/// The function that `text` names: by its name, or by its number.
pub(crate) fn find_function(names: &NameMap, text: &str) -> Option<u32> {
    if let Some((&id, _)) = names.functions.iter().find(|(_, name)| *name == text) {
        return Some(id);
    }
    parse_function(text)
}

/// The number of a function that is spelled `3`, `f3`, `func_3`, `func_3_d` or `function 3`.
pub fn parse_function(text: &str) -> Option<u32> {
    let mut prefixes = ["function ", "func_", "f", ""].iter();
    let rest = prefixes.find_map(|prefix| text.strip_prefix(prefix))?;
    let id = rest.split('_').next()?.parse().ok()?;
    (!rest.contains('_') || FunctionName::Numbered(id).to_string() == text).then_some(id)
}

/// Reads a task in any of its spellings: `t7` and `r2t7` as reports show it, `(2, 7)` and `2:7` as
/// ring and position, `g1t2` and `p5` inside a replayed graph, or its id in decimal or hexadecimal.
pub fn parse_task(text: &str) -> Result<TaskId, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let bits = |high: u32, low: &str| {
        Some(u64::from(high) << 32 | u64::from(low.trim().parse::<u32>().ok()?))
    };
    let ring = |text: &str| text.parse::<u8>().ok().map(u32::from);
    let parse = || {
        let pair = text.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
        if let Some((high, low)) = pair.unwrap_or(&text).split_once([',', ':']) {
            return bits(high.trim().parse().ok()?, low);
        }
        match text.split_at_checked(1)? {
            ("t", local) => bits(0, local),
            ("p", local) => bits(2 << 30, local),
            ("r", rest) => rest
                .split_once('t')
                .and_then(|(high, low)| bits(ring(high)?, low)),
            ("g", rest) => {
                let (replay, local) = rest.split_once('t')?;
                let replay = replay.parse::<u32>().ok().filter(|&it| it < 1 << 20)?;
                bits(1 << 30 | replay, local)
            }
            _ => match text.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => text.parse().ok(),
            },
        }
    };
    (parse().map(TaskId::from_bits)).ok_or("write a task as t7, r2t7, (2, 7) or 0x0000000200000007")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unnamed_functions_get_letters_like_spreadsheet_columns() {
        let names = [0, 25, 26, 701, 702].map(|id| FunctionName::Numbered(id).to_string());
        let expected = [
            "func_0_a",
            "func_25_z",
            "func_26_aa",
            "func_701_zz",
            "func_702_aaa",
        ];
        assert_eq!(names, expected);
    }

    #[test]
    fn every_spelling_of_a_function_finds_it() {
        let names = NameMap::new(None, [(3, "gemm"), (4, "f5")]);
        for text in ["gemm", "3", "f3", "func_3", "func_3_d", "function 3"] {
            assert_eq!(find_function(&names, text), Some(3), "{text}");
        }
        let others = ["f5", "func_3_x", "3_d", "relu", ""].map(|it| find_function(&names, it));
        assert_eq!(others, [Some(4), None, None, None, None]);
    }

    #[test]
    fn every_spelling_of_a_task_finds_it() {
        for bits in [7, 2 << 32 | 176, 1 << 62 | 3 << 32 | 9, 2 << 62 | 5] {
            let task = TaskId::from_bits(bits);
            let pair = format!("({}, {})", bits >> 32, task.local());
            let shown = task.to_string();
            for text in [
                shown.to_uppercase(),
                shown,
                pair,
                bits.to_string(),
                format!("{bits:#x}"),
            ] {
                assert_eq!(parse_task(&text), Ok(task), "{text}");
            }
        }
        assert_eq!(parse_task(" 2:7 "), Ok(TaskId::new(2, 7)));
        for text in ["", "é", "t", "r256t1", "r1", "(1,", "t4294967296", "-1"] {
            assert!(parse_task(text).is_err(), "{text}");
        }
    }
}
