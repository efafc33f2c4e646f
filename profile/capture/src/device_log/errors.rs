//! Finds the signs of a failure on one line.

use super::Sign;

const FUNCTIONS: [(&str, Sign); 3] = [
    ("HandleTaskTimeout", Sign::TaskTimeout),
    ("PrintAicpuErrorInfo", Sign::AicpuFailure),
    ("PrintCoreInfo", Sign::CoreFault),
];
/// How the word before an error number ends. After any other, it is a time, a size or an id.
const CUES: [&str; 11] = [
    "code", "ret", "rc", "result", "err", "error", "errno", "failed", "with", "status", "returned",
];

/// Each sign on `line`, once.
pub(super) fn signs(line: &str) -> Vec<Sign> {
    let functions = FUNCTIONS.iter().filter(|(name, _)| line.contains(name));
    let mut signs: Vec<_> = functions.map(|&(_, sign)| sign).collect();
    let words = line.split(|c: char| !c.is_ascii_alphanumeric());
    let mut before = "";
    for word in words.filter(|word| !["", "is"].contains(word)) {
        if let Some(sign) = code(before, word).filter(|sign| !signs.contains(sign)) {
            signs.push(sign);
        }
        before = word;
    }
    if signs.is_empty() && line.contains("[ERROR]") {
        signs.push(Sign::Level);
    }
    signs
}

fn code(before: &str, word: &str) -> Option<Sign> {
    let is_runtimes = |code: &i32| matches!(code / 1000, 107 | 207 | 507);
    let code = word.parse().ok().filter(is_runtimes)?;
    let before = before.to_ascii_lowercase();
    CUES.iter()
        .any(|cue| before.ends_with(cue))
        .then_some(Sign::Code(code))
}
