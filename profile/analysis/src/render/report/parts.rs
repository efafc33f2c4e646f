//! The steps or chips of a run, side by side.

use crate::passes::report::comparison::{Comparison, Part, Reason, ReasonKind};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, counted, time};

/// How many parts the text lists. The page and the JSON have them all.
const LISTED: usize = 12;
/// The least copying, in nanoseconds, that is worth a remark.
pub(super) const NOTICEABLE_COPYING: u64 = 1_000_000;

/// `step`, `chip`, or `capture` for several steps of several chips.
pub(crate) fn noun(parts: &[Part]) -> &'static str {
    let chip = |it: &Part| (it.place.node, it.place.rank);
    let is_one_chip = parts.iter().all(|it| chip(it) == chip(&parts[0]));
    let is_one_step = parts.iter().all(|it| it.step == parts[0].step);
    match parts.first().and_then(|it| it.place.rank) {
        None => "step",
        Some(_) if is_one_step => "chip",
        Some(_) if is_one_chip => "step",
        Some(_) => "capture",
    }
}

/// Fills in the comparison's sentences.
pub(crate) fn describe(comparison: &mut Comparison, parts: &[Part]) {
    let noun = noun(parts);
    let all = counted(parts.len(), noun);
    let Comparison {
        slowest, typical, ..
    } = &*comparison;
    let [slowest_time, typical_time] = [comparison.slowest_ns, comparison.typical_ns].map(time);
    comparison.summary = match comparison.is_alike {
        true => format!(
            "None of the {all} stands out: the slowest, {slowest}, takes {slowest_time}, and a typical one {typical_time}."
        ),
        false => format!(
            "{slowest} is the slowest of {all}: {slowest_time}, which is {:.2} times the {typical_time} of a typical one, {typical}.",
            comparison.slowest_ns as f64 / comparison.typical_ns as f64
        ),
    };
    for reason in &mut comparison.reasons {
        reason.text = sentence(reason);
    }
}

fn sentence(reason: &Reason) -> String {
    let Reason {
        name,
        typical,
        slowest,
        ..
    } = reason;
    let subject = match (reason.kind, &reason.label) {
        (ReasonKind::Tasks, _) => {
            return format!("It ran {slowest} tasks instead of {typical}, mostly more of {name}");
        }
        (ReasonKind::Kernel, Some(label)) => format!("{label} ({name}) on the critical path"),
        (ReasonKind::Kernel, None) => format!("{name} on the critical path"),
        (ReasonKind::Stall, _) => format!("The critical path's {name}"),
        (ReasonKind::Phase, _) => name.clone(),
    };
    let [more, slowest, typical] = [slowest.saturating_sub(*typical), *slowest, *typical].map(time);
    format!("{subject} took {more} more: {slowest} instead of {typical}")
}

/// On the virtual clock the host's time is in no length, so a part that copied far more is named.
pub(crate) fn copying_caveat(parts: &[Part]) -> Option<String> {
    let most = parts.iter().max_by_key(|it| it.staging_ns)?;
    let others = parts.iter().filter(|it| it.folder != most.folder);
    let usual = crate::model::stats::median(others.filter_map(|it| it.staging_ns).collect())?;
    let ns = most
        .staging_ns
        .filter(|&ns| ns >= usual.saturating_mul(4).max(NOTICEABLE_COPYING))?;
    Some(format!(
        "Apart from that, this machine copied tensors for {} in {}, and typically for {}.",
        time(ns),
        most.folder,
        time(usual)
    ))
}

/// The first parts and the reported one, and how many are left out.
pub(super) fn table(parts: &[Part]) -> (Table, usize) {
    let heading = match noun(parts) {
        "step" => "Step",
        "chip" => "Chip",
        _ => "Capture",
    };
    let figures = ["Tasks", "Makespan", "Length"].map(|it| (it, Right));
    let mut table = Table::new(
        [(heading, Left)]
            .into_iter()
            .chain(figures)
            .chain([("Verdict", Left)]),
    );
    let mut left_out = 0;
    for (index, part) in parts.iter().enumerate() {
        if index >= LISTED && !part.is_reported {
            left_out += 1;
            continue;
        }
        let length = part
            .total_ns
            .map_or("-".to_owned(), |ns| time(ns).to_string());
        let verdict = match part.losses.first() {
            Some(loss) => format!("{} {:.0}", loss.title, loss.size),
            None if part.has_failed => "Failed".to_owned(),
            None => "Not timed".to_owned(),
        };
        table.row(&[
            &part.folder,
            &part.tasks,
            &time(part.makespan_ns),
            &length,
            &verdict,
        ]);
    }
    (table, left_out)
}
