//! Each kernel's rate of arithmetic against its arithmetic a byte, under what one core can do.

use maud::{Markup, html};
use simpler_abi::CoreKind;
use simpler_capture::charges::Peaks;

use crate::passes::report::bounds::{Bound, roofs};
use crate::render::report::bounds::with_prefix;
use crate::render::text::Printable;

/// The plot's edges, in a picture of 520 by 300.
const LEFT: f64 = 76.0;
const RIGHT: f64 = 495.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 255.0;
/// The most kernels in one picture, and the most characters of a name.
const DRAWN: usize = 12;
const NAME: usize = 20;

/// A logarithmic axis, from one power of ten to another.
#[derive(Clone, Copy)]
struct Axis {
    powers: [i32; 2],
    ends: [f64; 2],
}

impl Axis {
    /// One with some room around these positive values.
    fn around(values: impl Iterator<Item = f64> + Clone, ends: [f64; 2]) -> Self {
        let least = values.clone().fold(f64::MAX, f64::min) / 1.5;
        let most = values.fold(0.0, f64::max) * 1.5;
        let powers = [least.log10().floor() as i32, most.log10().ceil() as i32];
        Self { powers, ends }
    }

    fn limits(self) -> [f64; 2] {
        self.powers.map(|power| 10f64.powi(power))
    }

    fn place(self, value: f64) -> f64 {
        let [low, high] = self.powers.map(f64::from);
        let place =
            self.ends[0] + (self.ends[1] - self.ends[0]) * (value.log10() - low) / (high - low);
        (10.0 * place).round() / 10.0
    }

    fn ticks(self) -> impl Iterator<Item = f64> {
        let [low, high] = self.powers;
        (low..=high)
            .step_by(high.abs_diff(low) as usize / 7 + 1)
            .map(|power| 10f64.powi(power))
    }
}

/// A picture for each kind of core that did modelled arithmetic. `cores` is how many the chip has.
pub(super) fn rooflines(bounds: &[Bound], peaks: Peaks, cores: [u64; 2]) -> Markup {
    let pictures = CoreKind::ALL.into_iter().filter_map(|kind| {
        let own = bounds.iter().filter(|it| it.charge.core_type == kind);
        let points =
            own.filter_map(|it| Some((it, [it.operations_per_byte?, it.operations_per_second?])));
        let points = Vec::from_iter(points.take(DRAWN));
        let has_roofs = !roofs(peaks, kind).contains(&0.0);
        (has_roofs && !points.is_empty())
            .then(|| picture(&points, peaks, kind, cores[kind as usize]))
    });
    let pictures = Vec::from_iter(pictures);
    html! {
        @if !pictures.is_empty() {
            div.rooflines { @for picture in pictures { (picture) } }
            p.faint {
                "Under the slope, a kernel gains by moving fewer bytes; under the level part, by less arithmetic. "
                "One far below its roof is losing time to something else. A multiply-add is two operations."
            }
        }
    }
}

fn picture(points: &[(&Bound, [f64; 2])], peaks: Peaks, kind: CoreKind, cores: u64) -> Markup {
    let [bandwidth, peak] = roofs(peaks, kind);
    // The matrix unit takes four times as long over 32-bit floats.
    let wide = peak / 4.0;
    let shared =
        Some(peaks.memory_bytes as f64 / cores as f64).filter(|&it| it > 0.0 && it < bandwidth);
    let values = |axis: usize| points.iter().map(move |it| it.1[axis]);
    let x = Axis::around(
        values(0).chain([wide / bandwidth, peak / shared.unwrap_or(bandwidth)]),
        [LEFT, RIGHT],
    );
    let y = Axis::around(values(1).chain([peak, peak / 8.0]), [BOTTOM, TOP]);
    let roof = |bandwidth: f64| {
        let first = x.limits()[0].max(y.limits()[0] / bandwidth);
        let [start, ridge] = [first, peak / bandwidth].map(|it| x.place(it));
        format!(
            "M{start} {}L{ridge} {}H{RIGHT}",
            y.place(first * bandwidth),
            y.place(peak)
        )
    };
    let arithmetic = match kind {
        CoreKind::Aic => "CUBE on 16-bit floats",
        CoreKind::Aiv => "VECTOR on 32-bit floats",
    };
    let mut labels: Vec<[f64; 2]> = Vec::new();
    let mut label = |[left, top]: [f64; 2]| {
        let is_free = |top: &f64| {
            labels
                .iter()
                .all(|it| (it[0] - left).abs() > 130.0 || (it[1] - top).abs() >= 14.0)
        };
        let tries =
            (0..24).map(|it| top + f64::from(if it % 2 == 0 { -7 * it } else { 7 * it + 7 }));
        let top = tries
            .filter(|it| (TOP..BOTTOM - 6.0).contains(it))
            .find(is_free)
            .unwrap_or(top);
        labels.push([left, top]);
        top
    };
    html! {
        figure {
            figcaption { b { "Roofline of one " (Printable(kind)) } }
            svg.chart viewBox="0 0 520 300" role="img" aria-label={ "Roofline of one " (Printable(kind)) } {
                @for tick in y.ticks() {
                    path.grid d={ "M" (LEFT) " " (y.place(tick)) "H" (RIGHT) } {}
                    text x=(LEFT - 6.0) y=(y.place(tick)) dy="4" text-anchor="end" { (with_prefix(tick)) "OP/s" }
                }
                @for tick in x.ticks() {
                    path.grid d={ "M" (x.place(tick)) " " (TOP) "V" (BOTTOM) } {}
                    text x=(x.place(tick)) y=(BOTTOM + 17.0) text-anchor="middle" { (tick) }
                }
                text x=(LEFT.midpoint(RIGHT)) y="294" text-anchor="middle" { "operations a byte loaded or stored" }
                @if let Some(shared) = shared { path.own d=(roof(shared)) {} }
                path d=(roof(bandwidth)) {}
                @if kind == CoreKind::Aic {
                    path.narrow d={ "M" (x.place(wide / bandwidth)) " " (y.place(wide)) "H" (RIGHT) } {}
                }
                @for (kernel, [intensity, rate]) in points {
                    @let [left, top] = [x.place(*intensity), y.place(*rate)];
                    @let (side, anchor) = if left > RIGHT - 140.0 { (-10.0, "end") } else { (10.0, "start") };
                    @let name = Printable(&kernel.name).to_string();
                    @let label_top = label([left, top]);
                    path.grid d={ "M" (left) " " (top) "L" (left + side) " " (label_top) } {}
                    circle cx=(left) cy=(top) r="5.5" {
                        title { (name) ": " (with_prefix(*rate)) "OP/s at " (format!("{intensity:.2}")) " a byte" }
                    }
                    text.name x=(left + side) y=(label_top) dy="4" text-anchor=(anchor) {
                        (String::from_iter(name.chars().take(NAME)))
                    }
                }
            }
            p.faint {
                "Solid: it loads " (with_prefix(bandwidth)) "B/s, and does " (with_prefix(peak)) "OP/s with " (arithmetic) "."
                @if kind == CoreKind::Aic { " Dotted: " (with_prefix(wide)) "OP/s on 32-bit floats." }
                @if let Some(shared) = shared {
                    " Dashed: " (with_prefix(shared)) "B/s, its share when all " (cores) " miss the L2 cache."
                }
            }
        }
    }
}
