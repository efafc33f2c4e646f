//! One figure on both sides, and whether it changed.

use std::f64::consts::FRAC_1_SQRT_2;

use serde::Serialize;

use super::noise::{Series, Spread, noise};

/// A part of a run has changed only if it has moved by this share of the whole run, times the
/// least change that counts. Short steps vary between processes far more than within one.
const PART_OF_WHOLE: f64 = 0.5;

/// What a figure measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A span of the log.
    Span,
    /// The typical execution of a kernel.
    Kernel,
    /// The typical execution of the tasks that have one label.
    Label,
    /// The makespan, and the observed critical path's share of it by class.
    Path,
}

/// How a figure moved from A to B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Movement {
    /// It rose by more than its noise.
    Slower,
    /// It fell by more than its noise.
    Faster,
    /// It moved by no more than the noise, or too little to count.
    Same,
    /// It moved, and nothing says how much it varies.
    Unknown,
    /// B lacks it.
    OnlyA,
    /// A lacks it.
    OnlyB,
}

/// One time on both sides.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Figure {
    /// What it measures.
    pub kind: Kind,
    /// The kernel, label, span or class of stall, or `makespan` or `compute`.
    pub name: String,
    /// Of a span: its callable's hash in A, or else in B.
    pub hid: Option<String>,
    /// The step, chip or rounds that it is of, if not all.
    pub part: Option<String>,
    /// Whether it measures the length of the run.
    pub is_length: bool,
    /// How many executions a typical task of this kernel or label has in A and in B, if they differ.
    /// The times are then those of a task's executions together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executions_a_task: Option<[u64; 2]>,
    /// Its measurements in A.
    pub a: Option<Series>,
    /// Its measurements in B.
    pub b: Option<Series>,
    /// B's median less A's.
    pub change_ns: Option<i128>,
    /// The same in percent. Absent if A's median is 0.
    pub change_percent: Option<f64>,
    /// The largest change that is not called one.
    pub noise_ns: Option<f64>,
    /// Whether it changed.
    #[serde(rename = "verdict")]
    pub movement: Movement,
    /// The time that it is a part of.
    #[serde(skip)]
    pub(super) whole_ns: u64,
    /// The least change that its measurement can show, such as a tick of its clock.
    #[serde(skip)]
    pub(super) resolution_ns: u64,
}

impl Figure {
    /// A figure that is yet to be [judged](Self::judge).
    pub(super) fn new(kind: Kind, name: &str, sides: [Option<Series>; 2]) -> Self {
        let [a, b] = sides;
        Self {
            kind,
            name: name.to_owned(),
            hid: None,
            part: None,
            is_length: false,
            executions_a_task: None,
            a,
            b,
            change_ns: None,
            change_percent: None,
            noise_ns: None,
            movement: if a.is_some() {
                Movement::OnlyA
            } else {
                Movement::OnlyB
            },
            whole_ns: 0,
            resolution_ns: 0,
        }
    }

    /// Gives both sides a spread.
    pub(super) fn set_spread(&mut self, spread: Option<Spread>) {
        for series in [&mut self.a, &mut self.b].into_iter().flatten() {
            series.spread = spread;
        }
    }

    /// Takes both sides to vary as `of_ratios` says: the spread of the logarithms of B over A, among
    /// figures like this one.
    pub(super) fn spread_like(&mut self, of_ratios: Option<Spread>) {
        for series in [&mut self.a, &mut self.b].into_iter().flatten() {
            // A ratio holds the noise of both sides.
            let scale = series.median_ns as f64 * FRAC_1_SQRT_2;
            series.spread = of_ratios.map(|spread| spread.shared(scale));
        }
    }

    /// Decides whether it changed, with no more than this `chance` of a false alarm.
    pub(super) fn judge(&mut self, min_percent: f64, chance: f64) {
        let Some((a, b)) = self.a.zip(self.b) else {
            return;
        };
        let change = i128::from(b.median_ns) - i128::from(a.median_ns);
        let base = (a.median_ns as f64).max(PART_OF_WHOLE * self.whole_ns as f64);
        let least = (base * min_percent / 100.0).max(self.resolution_ns as f64);
        self.change_ns = Some(change);
        self.change_percent = self.percent(change as f64);
        self.noise_ns = noise(&a, &b, chance).map(|noise| noise.max(least).round());
        self.movement = match self.noise_ns {
            noise if change.abs() as f64 <= noise.unwrap_or(least) => Movement::Same,
            None => Movement::Unknown,
            Some(_) if change > 0 => Movement::Slower,
            Some(_) => Movement::Faster,
        };
    }

    /// Nanoseconds as a percentage of A's median.
    pub(crate) fn percent(&self, nanos: f64) -> Option<f64> {
        let median = self.a.map(|a| a.median_ns).filter(|&median| median != 0);
        median.map(|median| 100.0 * nanos / median as f64)
    }

    /// Whether its median rose by more than this, be it by chance. A rise from 0 exceeds any limit.
    pub(crate) fn rose_above(&self, percent: f64) -> bool {
        self.change_ns.is_some_and(|change| change > 0)
            && self.change_percent.is_none_or(|change| change > percent)
    }
}
