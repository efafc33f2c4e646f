//! Log levels.

use std::fmt;
use std::str::FromStr;

/// How much a record matters. It is kept if its level is at least the threshold.
///
/// `Display` and `FromStr` use the lower-case words of `--log-level`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Level {
    /// Detail for developers.
    Debug = 10,
    /// Progress.
    Info = 20,
    /// Spans and the clock anchor.
    #[default]
    Timing = 25,
    /// Something is amiss, and the run goes on.
    Warn = 30,
    /// A failure.
    Error = 40,
    /// As a threshold, keeps nothing.
    Null = 60,
}

/// A word that is no [`Level`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown log level {0:?}; use debug, info, timing, warn, error or null")]
pub struct ParseLevelError(String);

impl Level {
    /// Every level, lowest first.
    const ALL: [Self; 6] = [
        Self::Debug,
        Self::Info,
        Self::Timing,
        Self::Warn,
        Self::Error,
        Self::Null,
    ];

    /// The word that selects this level.
    const fn word(self) -> &'static str {
        self.spellings().0
    }

    /// The word in a record's prefix.
    pub(super) const fn tag(self) -> &'static str {
        self.spellings().1
    }

    const fn spellings(self) -> (&'static str, &'static str) {
        match self {
            Self::Debug => ("debug", "DEBUG"),
            Self::Info => ("info", "INFO"),
            Self::Timing => ("timing", "TIMING"),
            Self::Warn => ("warn", "WARN"),
            Self::Error => ("error", "ERROR"),
            Self::Null => ("null", "NUL"),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

impl FromStr for Level {
    type Err = ParseLevelError;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|level| level.word().eq_ignore_ascii_case(word))
            .ok_or_else(|| ParseLevelError(word.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_values_select_the_same_rising_levels() {
        let words = ["debug", "info", "timing", "warn", "error", "null"];
        for (word, value) in words.into_iter().zip([10, 20, 25, 30, 40, 60]) {
            let level = Level::ALL
                .into_iter()
                .find(|it| *it as u8 == value)
                .unwrap();
            assert_eq!(level.to_string(), word);
            assert_eq!(word.to_uppercase().parse(), Ok(level));
        }
        assert!(Level::ALL.is_sorted());
        let error = "loud".parse::<Level>().unwrap_err();
        assert!(error.to_string().contains("\"loud\""));
    }
}
