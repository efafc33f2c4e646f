//! How far two medians of one figure may lie apart by chance.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use serde::Serialize;

use crate::model::stats::median;

/// Rounds of one process share its memory layout and its moment, so more of them do not average
/// all noise out. However many there are, a change must clear this many standard deviations.
const DEVIATIONS: f64 = 3.0;
/// How much more a median varies than the trimmed mean whose error [`Spread`] measures.
const MEDIAN_ERROR: f64 = 1.2;

/// A standard deviation that a warm-up or a few interrupted rounds do not inflate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "u64")]
pub(crate) struct Spread {
    pub(super) deviation: f64,
    /// Degrees of freedom: how well it is known.
    freedom: f64,
}

impl Spread {
    /// The spread of a figure that repeats exactly.
    pub(super) const NONE: Self = Self {
        deviation: 0.0,
        freedom: 1.0,
    };

    /// Yuen's estimate, in which the lowest and the highest fifth count as the nearest value that
    /// is kept. It takes two values.
    pub(super) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        let count = values.len();
        let cut = count / 5;
        if count < 2 {
            return None;
        }
        values.sort_unstable_by(f64::total_cmp);
        let low = values[cut];
        let high = values[count - 1 - cut];
        let clamped = || values.iter().map(|value| value.clamp(low, high) - low);
        let all = count as f64;
        let kept = (count - 2 * cut) as f64;
        let mean = clamped().sum::<f64>() / all;
        let squares: f64 = clamped().map(|value| (value - mean).powi(2)).sum();
        Some(Self {
            deviation: (all * squares / (kept * (kept - 1.0))).sqrt(),
            freedom: kept - 1.0,
        })
    }

    /// This spread times `scale`, for one of two sides that both use it and so split its freedom.
    pub(super) fn shared(self, scale: f64) -> Self {
        Self {
            deviation: self.deviation * scale,
            freedom: self.freedom / 2.0,
        }
    }
}

impl From<Spread> for u64 {
    #[expect(clippy::cast_sign_loss, reason = "a deviation is not negative")]
    fn from(spread: Spread) -> Self {
        spread.deviation.round() as Self
    }
}

/// One side's measurements of a figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Series {
    /// How many there are.
    pub count: usize,
    /// Their median.
    pub median_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    #[serde(rename = "spread_ns")]
    pub(crate) spread: Option<Spread>,
}

impl Series {
    pub(super) fn of(times: impl IntoIterator<Item = u64>) -> Option<Self> {
        let times = Vec::from_iter(times);
        Some(Self {
            count: times.len(),
            min_ns: *times.iter().min()?,
            max_ns: *times.iter().max()?,
            spread: Spread::of(times.iter().map(|&time| time as f64)),
            median_ns: median(times)?,
        })
    }
}

pub(super) fn logarithm(nanos: u64) -> f64 {
    (nanos.max(1) as f64).ln()
}

/// The difference of medians, in nanoseconds, that noise exceeds in one direction with no more
/// than this `chance`. A side with no spread takes the other's; with neither it is not known.
pub(super) fn noise(a: &Series, b: &Series, chance: f64) -> Option<f64> {
    let spreads = match (a.spread, b.spread) {
        (Some(a), Some(b)) => [a, b],
        (a, b) => [a.or(b)?.shared(1.0); 2],
    };
    let variances = spreads.map(|spread| spread.deviation.powi(2));
    let errors = [variances[0] / a.count as f64, variances[1] / b.count as f64];
    let error = errors[0] + errors[1];
    if error == 0.0 {
        return Some(0.0);
    }
    // Welch's degrees of freedom.
    let doubt = |side: usize| (errors[side] / error).powi(2) / spreads[side].freedom;
    let by_chance = student(1.0 / (doubt(0) + doubt(1)), chance) * MEDIAN_ERROR * error.sqrt();
    let by_drift = DEVIATIONS * variances[0].midpoint(variances[1]).sqrt();
    Some(by_chance.max(by_drift))
}

/// The value that Student's t exceeds with this chance.
fn student(freedom: f64, chance: f64) -> f64 {
    #[expect(clippy::cast_sign_loss, reason = "it is clamped")]
    let freedom = freedom.round().clamp(1.0, 200.0) as u32;
    let mut low = 0.0;
    let mut high = FRAC_PI_2;
    for _ in 0..40 {
        let angle = f64::midpoint(low, high);
        if within(angle, freedom) < 1.0 - 2.0 * chance {
            low = angle;
        } else {
            high = angle;
        }
    }
    high.tan() * f64::from(freedom).sqrt()
}

/// The chance that |t| is under `tan(angle) * sqrt(freedom)`: a finite series in the cosine.
fn within(angle: f64, freedom: u32) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let mut term = if is_odd { cos } else { 1.0 };
    let mut sum = 0.0;
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cos * cos * f64::from(power + 1) / f64::from(power + 2);
    }
    if is_odd {
        FRAC_2_PI * (angle + sin * sum)
    } else {
        sin * sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_agrees_with_the_printed_tables() {
        for (freedom, chance, t) in [
            (1.0, 0.025, 12.706),
            (2.0, 0.001, 22.327),
            (3.0, 0.01, 4.541),
            (10.0, 0.001, 4.144),
            (29.0, 0.0005, 3.659),
            (120.0, 0.025, 1.980),
        ] {
            assert!((student(freedom, chance) - t).abs() < 1e-3, "{freedom}");
        }
    }

    #[test]
    fn a_warm_up_moves_neither_the_median_nor_the_spread() {
        // Clamped to 20 20 30 40 40: the squares add up to 400, and 5 * 400 / (3 * 2) is 18.26².
        for slowest in [50, 5_000_000] {
            let series = Series::of([slowest, 10, 40, 20, 30]).unwrap();
            assert_eq!(series.median_ns, 30);
            assert_eq!(series.spread.map(u64::from), Some(18));
        }
    }

    #[test]
    fn few_rounds_are_bound_by_chance_and_many_by_drift() {
        // The deviation is 10, with 2 degrees of freedom a side; t(4, 0.001) is 7.173.
        let few = Series::of([90, 100, 110]).unwrap();
        let expected = 7.173 * 1.2 * (200f64 / 3.0).sqrt();
        assert!((noise(&few, &few, 0.001).unwrap() - expected).abs() < 0.01);

        let many = Series::of((0..3000).map(|round| round % 100)).unwrap();
        let expected = DEVIATIONS * many.spread.unwrap().deviation;
        assert!((noise(&many, &many, 0.001).unwrap() - expected).abs() < 0.01);

        let one = Series::of([100]).unwrap();
        assert_eq!(noise(&one, &one, 0.001), None);
        assert!(noise(&one, &few, 0.001) > noise(&few, &few, 0.001));
    }
}
