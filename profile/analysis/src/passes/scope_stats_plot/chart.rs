//! A chart of figures by scope, whose size does not grow with the number of scopes.

use std::fmt::{self, Display};

use super::Resource;

/// Most steps of a line. It is even, so that neighbours merge in pairs.
const STEPS: usize = 256;
/// The plot's edges, in a picture of 460 by 190.
const LEFT: f64 = 66.0;
const RIGHT: f64 = 450.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 165.0;

/// `N` figures of each scope. A step holds the most of its scopes, so no peak is lost.
#[derive(Default)]
pub(super) struct Series<const N: usize> {
    steps: Vec<[u64; N]>,
    /// A step has 2 to this power of scopes.
    shift: u32,
    len: u64,
    most: Option<[u64; N]>,
}

fn larger<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| a[index].max(b[index]))
}

impl<const N: usize> Series<N> {
    pub(super) fn push(&mut self, figures: [u64; N]) {
        if self.len >> self.shift == STEPS as u64 {
            self.steps = self
                .steps
                .chunks(2)
                .map(|pair| larger(pair[0], pair[1]))
                .collect();
            self.shift += 1;
        }
        match self.steps.get_mut((self.len >> self.shift) as usize) {
            Some(step) => *step = larger(*step, figures),
            None => self.steps.push(figures),
        }
        self.most = Some(larger(self.most(), figures));
        self.len += 1;
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn most(&self) -> [u64; N] {
        self.most.unwrap_or([0; N])
    }

    /// The lines as SVG, each with its class. The capacity is drawn if it is in range.
    pub(super) fn svg(&self, classes: [&str; N], unit: Resource, capacity: u64) -> impl Display {
        let peak = self.most().into_iter().max().unwrap_or(0);
        let tick = peak.div_ceil(4).next_power_of_two();
        let top = tick.saturating_mul(peak / tick + 1);
        let y = move |value: u64| BOTTOM - (BOTTOM - TOP) * value as f64 / top as f64;
        let x = |scope: u64| LEFT + (RIGHT - LEFT) * scope.min(self.len) as f64 / self.len as f64;
        fmt::from_fn(move |f| {
            f.write_str("<svg viewBox='0 0 460 190' role='img'>")?;
            for value in (0..=top / tick).map(|count| count * tick) {
                let (y, label) = (y(value), unit.show(value));
                write!(f, "<path class='grid' d='M{LEFT} {y:.1}H{RIGHT}'/>")?;
                write!(
                    f,
                    "<text x='60' y='{y:.1}' dy='4' text-anchor='end'>{label}</text>"
                )?;
            }
            write!(f, "<text x='{LEFT}' y='182'>scope 0</text>")?;
            write!(
                f,
                "<text x='{RIGHT}' y='182' text-anchor='end'>{}</text>",
                self.len - 1
            )?;
            if (1..=top).contains(&capacity) {
                write!(
                    f,
                    "<path class='capacity' d='M{LEFT} {:.1}H{RIGHT}'/>",
                    y(capacity)
                )?;
            }
            for (index, class) in classes.into_iter().enumerate() {
                write!(
                    f,
                    "<path class='{class}' d='M{LEFT} {:.1}",
                    y(self.steps[0][index])
                )?;
                for (count, step) in (1u64..).zip(&self.steps) {
                    write!(f, "V{:.1}H{:.1}", y(step[index]), x(count << self.shift))?;
                }
                f.write_str("'/>")?;
            }
            f.write_str("</svg>")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_peak_among_a_million_scopes_keeps_its_place() {
        let mut series = Series::default();
        (0..1_000_000).for_each(|scope| series.push([u64::from(scope == 777_777)]));
        let mut expected = vec![[0]; 1_000_000usize.div_ceil(4096)];
        expected[777_777 / 4096] = [1];
        assert_eq!(series.steps, expected);
        assert!(series.svg(["a"], Resource::Heap, 0).to_string().len() < 4096);
    }
}
