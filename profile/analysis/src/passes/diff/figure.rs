//! One figure on both sides, and whether it changed.

use serde::Serialize;

use super::noise::{Series, noise};

/// A part of a run has changed only if it has moved by this share of the whole run, times the
/// least change that counts. Short steps vary between processes far more than within one.
const PART: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Span,
    Kernel,
    /// The makespan, and the observed critical path's share of it by class.
    Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Slower,
    Faster,
    /// It moved by no more than the noise, or too little to count.
    Same,
    /// It moved, and nothing says how much it varies.
    Unknown,
    OnlyA,
    OnlyB,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Figure {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// Of a span: its callable's hash in A, or else in B.
    pub(super) hid: Option<String>,
    pub(super) a: Option<Series>,
    pub(super) b: Option<Series>,
    pub(super) change_ns: Option<i128>,
    /// Absent if A's median is 0.
    pub(super) change_percent: Option<f64>,
    /// The largest change that is not called one.
    pub(super) noise_ns: Option<f64>,
    pub(super) verdict: Verdict,
    /// The time that it is a part of.
    #[serde(skip)]
    pub(super) whole_ns: u64,
    /// The least change that its measurement can show, such as a tick of its clock.
    #[serde(skip)]
    pub(super) resolution_ns: u64,
}

impl Figure {
    /// One that is yet to be [judged](Self::judge).
    pub(super) fn new(kind: Kind, name: &str, [a, b]: [Option<Series>; 2]) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            hid: None,
            a,
            b,
            change_ns: None,
            change_percent: None,
            noise_ns: None,
            verdict: if a.is_some() {
                Verdict::OnlyA
            } else {
                Verdict::OnlyB
            },
            whole_ns: 0,
            resolution_ns: 0,
        }
    }

    /// `chance` is that of a false alarm that this figure is allowed.
    pub(super) fn judge(&mut self, min_percent: f64, chance: f64) {
        let Some((a, b)) = self.a.zip(self.b) else {
            return;
        };
        let change = i128::from(b.median_ns) - i128::from(a.median_ns);
        let base = (a.median_ns as f64).max(PART * self.whole_ns as f64);
        let least = (base * min_percent / 100.0).max(self.resolution_ns as f64);
        self.change_ns = Some(change);
        self.change_percent = self.percent(change as f64);
        self.noise_ns = noise(&a, &b, chance).map(|noise| noise.max(least).round());
        self.verdict = match self.noise_ns {
            noise if change.abs() as f64 <= noise.unwrap_or(least) => Verdict::Same,
            None => Verdict::Unknown,
            Some(_) if change > 0 => Verdict::Slower,
            Some(_) => Verdict::Faster,
        };
    }

    /// Nanoseconds as a percentage of A's median.
    pub(super) fn percent(&self, nanos: f64) -> Option<f64> {
        let median = self.a.map(|a| a.median_ns).filter(|&median| median != 0);
        median.map(|median| 100.0 * nanos / median as f64)
    }

    /// Whether its median rose by more than this, be it by chance. A rise from 0 exceeds any limit.
    pub(super) fn rose_above(&self, percent: f64) -> bool {
        self.change_ns.is_some_and(|change| change > 0)
            && self.change_percent.is_none_or(|change| change > percent)
    }
}
