//! Which length a comparison is about. The headline, its reason and the gate's message share it.

use std::collections::BTreeSet;

use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::{change, name, reason, sentence, signed};
use crate::model::sort::ColdSort;
use crate::passes::diff::{Figure, MAKESPAN, Movement, Reason, Report};
use crate::render::Document;
use crate::render::text::time;

/// The lengths that moved one way, and are all beyond their noise or all within it.
struct Moved<'a> {
    is_longer: bool,
    is_sure: bool,
    /// The heaviest first. There is at least one.
    lengths: Vec<&'a Figure>,
}

impl Report {
    pub(super) fn lengths_in_words(&self, document: &mut Document) {
        let moved = self.moved();
        for (place, moved) in moved.iter().enumerate() {
            let verb = if moved.is_sure { "is" } else { "may be" };
            let direction = if moved.is_longer { "longer" } else { "shorter" };
            let line = format!("B {verb} {direction}: {}.", moved.in_words());
            match place {
                0 => document.paragraph(line),
                _ => document.line(line),
            };
            if let Some((part, why)) = self.why(Some(moved.lengths[0]), moved.is_longer) {
                let part = part.map(|it| format!(" in {it}"));
                document.line(format_args!("  Why{}: {why}.", part.unwrap_or_default()));
            }
        }
        if moved.is_empty() {
            let least = self.min_change_percent;
            match self.lengths().next().map(length) {
                Some(first) => {
                    document.paragraph(format!("B is as long, within {least}%: {first}."))
                }
                None => document.paragraph("The sides have no measure of their length in common."),
            };
        }
    }

    /// What is sure comes first. A change that may be noise is left out beside a sure one in the
    /// same direction, unless the gate rests on it.
    fn moved(&self) -> Vec<Moved<'_>> {
        let least = self.min_change_percent;
        let of = |is_longer, is_sure, has_moved: &dyn Fn(&Figure) -> bool| {
            let is_beyond_noise =
                |it: &Figure| matches!(it.movement, Movement::Slower | Movement::Faster);
            let mut lengths = Vec::from_iter(self.lengths());
            lengths.retain(|it| has_moved(it) && is_beyond_noise(it) == is_sure);
            lengths.cold_sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            (!lengths.is_empty()).then_some(Moved {
                is_longer,
                is_sure,
                lengths,
            })
        };
        let fell = |it: &Figure| it.change_percent.is_some_and(|change| change < -least);
        let rose = |is_sure, percent| of(true, is_sure, &|it| it.rose_above(percent));
        let over_limit = |is_sure| rose(is_sure, self.fail_above_percent?);
        let reason = self.gate.as_ref().and_then(|it| it.reason.as_ref());

        let longer = over_limit(true).or_else(|| rose(true, least));
        let shorter = of(false, true, &fell);
        let unsettled =
            over_limit(false).filter(|_| matches!(reason, Some(Reason::MayBeNoise(..))));
        let mut unsure = Vec::from_iter(
            [
                rose(false, least).filter(|_| longer.is_none() && unsettled.is_none()),
                of(false, false, &fell).filter(|_| shorter.is_none()),
            ]
            .into_iter()
            .flatten(),
        );
        unsure.cold_sort_by(|a, b| weight(b.lengths[0]).total_cmp(&weight(a.lengths[0])));
        let first = [longer, shorter, unsettled].into_iter().flatten();
        first.chain(unsure).collect()
    }

    /// Why `length` moved, and the part that this is said of. Unless the change is the host's, it is
    /// why a makespan moved the same way.
    pub(super) fn why<'a>(
        &'a self,
        length: Option<&'a Figure>,
        is_longer: bool,
    ) -> Option<(Option<&'a str>, String)> {
        let on_host = length.filter(|it| it.name == RUN).and_then(|run| {
            let is_of_run = |it: &&Figure| it.part == run.part && it.hid == run.hid;
            let mut own = self.figures.iter().filter(is_of_run);
            let device = own.find(|it| it.name == DEVICE_WALL)?.change_ns?;
            let host = run.change_ns? - device;
            let why = format!(
                "{} on the host, {} on the device",
                signed(host),
                signed(device)
            );
            (host.abs() > device.abs()).then_some((run.part.as_deref(), why))
        });
        on_host.or_else(|| {
            let mut explanations = self.explanations.iter();
            let own = explanations.find(|it| (it.b_ns > it.a_ns) == is_longer)?;
            Some((own.part.as_deref(), reason(own)?))
        })
    }
}

impl Moved<'_> {
    /// The heaviest length, and that of each other part or callable.
    fn in_words(&self) -> String {
        let first = self.lengths[0];
        if first.name == MAKESPAN && first.part.is_none() {
            return length(first);
        }
        let mut seen = BTreeSet::new();
        let named = (self.lengths.iter())
            .filter(|it| it.part.is_some() == first.part.is_some())
            .filter(|it| seen.insert((&it.part, &it.hid)));
        sentence(named.map(|it| length(it)).collect()).unwrap_or_default()
    }
}

/// The length among `figures` that a headline would name first.
pub(super) fn heaviest<'a>(figures: impl IntoIterator<Item = &'a Figure>) -> Option<&'a Figure> {
    let lengths = figures.into_iter().filter(|it| it.is_length);
    lengths.min_by(|a, b| weight(b).total_cmp(&weight(a)))
}

/// How far a length moved, as the logarithm of a factor. The makespan counts twice: the other
/// lengths contain it, and only its change can be explained by kernels and stalls.
fn weight(figure: &Figure) -> f64 {
    let [a, b] = medians(figure).map(|ns| ns.max(1) as f64);
    let times = if figure.name == MAKESPAN { 2.0 } else { 1.0 };
    times * (b / a).ln().abs()
}

fn medians(figure: &Figure) -> [u64; 2] {
    [figure.a, figure.b].map(|side| side.map_or(0, |it| it.median_ns))
}

/// Such as `step7 makespan +50.0% (100 us to 150 us)`.
fn length(figure: &Figure) -> String {
    let [a, b] = medians(figure).map(time);
    format!("{} {} ({a} to {b})", name(figure), change(figure))
}
