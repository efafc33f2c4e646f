//! Picks invocations out of a log.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::model::runs::Invocation;

/// Some invocations of a log, by their `inv`: `3`, `2-10` or `2-`, with `PID:` before it to take
/// one process's only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    pid: Option<u32>,
    first: u64,
    last: u64,
}

impl Selection {
    pub(super) fn holds(self, invocation: &Invocation) -> bool {
        self.pid.is_none_or(|pid| pid == invocation.pid)
            && (self.first..=self.last).contains(&invocation.inv)
    }
}

impl FromStr for Selection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (pid, range) = match text.split_once(':') {
                Some((pid, range)) => (Some(pid.parse().ok()?), range),
                None => (None, text),
            };
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first = first.parse().ok()?;
            let last = match last {
                "" => u64::MAX,
                last => last.parse().ok()?,
            };
            (first <= last).then_some(Self { pid, first, last })
        };
        parse().ok_or("write an inv such as 3, a range such as 2-10 or 2-, or either after PID:")
    }
}

impl Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pid) = self.pid {
            write!(f, "{pid}:")?;
        }
        match self.last {
            last if last == self.first => write!(f, "{last}"),
            u64::MAX => write!(f, "{}-", self.first),
            last => write!(f, "{}-{last}", self.first),
        }
    }
}
