//! Says whose store has damaged a guard. That is one of the kernels that had the buffer from before
//! the damage was first seen until it was done, and often there is only one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use simpler_host::findings::{Collector, Element, Finding, Key, Kind, Site};

use super::Caller;
use super::guards::{Buffer, Damage};
use super::views::View;

#[derive(Debug)]
struct Suspect {
    caller: Caller,
    damage: Damage,
    is_past_the_end: bool,
    element: Element,
    /// Whether it may write the buffer, and then how near to the damage.
    likelihood: (bool, Reverse<u64>),
}

impl Suspect {
    fn key(&self, other: Option<&Self>) -> Key {
        Key {
            kind: Kind::OutOfBounds,
            kernel: self.caller.kernel,
            site: Site::Unknown,
            other: other.map(|it| (it.caller.kernel, Site::Unknown)),
        }
    }

    fn describe(&self, finding: &mut Finding, other: Option<&Self>, is_alone: bool) {
        let place = match self.is_past_the_end {
            true => "past the end",
            false => "before the start",
        };
        let doubt = other.map_or("", |_| ", unless a kernel that ran beside it did");
        finding.message = format!("stores {place} of a tensor{doubt}");
        finding.fix = "keep its indices within the tensor's shape; a sanitized run \
                       (--sanitize) gives the line"
            .to_owned();
        finding.access.what = "a plain store".to_owned();
        finding.access.tensor = Some(self.element.clone());
        finding.access.task = Some(self.caller.task(is_alone));
        if let Some((access, other)) = finding.other.as_mut().zip(other) {
            access.what = "a kernel that had the same buffer meanwhile".to_owned();
            access.task = Some(other.caller.task(false));
        }
    }
}

/// The suspects for each damaged buffer.
#[derive(Debug, Default)]
pub(super) struct Overruns(BTreeMap<u64, Vec<Suspect>>);

impl Overruns {
    /// `caller` has returned, and finds `damage` beside the buffer of its `view`.
    pub(super) fn suspect(
        &mut self,
        caller: Caller,
        view: &View,
        buffer: &Buffer,
        damage: Damage,
        findings: &Collector,
    ) {
        let is_past_the_end = damage.address >= buffer.bytes.end;
        let distance = match is_past_the_end {
            true => buffer.bytes.end.abs_diff(view.hull.end),
            false => buffer.bytes.start.abs_diff(view.hull.start),
        };
        let suspect = Suspect {
            caller,
            damage,
            is_past_the_end,
            element: view.element(damage.address),
            likelihood: (view.is_writable, Reverse(distance)),
        };
        let suspects = self.0.entry(buffer.bytes.start).or_default();
        if view.is_writable && !suspects.iter().any(|it| it.likelihood.0) {
            findings.foresee(suspect.key(None), |it| suspect.describe(it, None, false));
        }
        suspects.push(suspect);
    }

    pub(super) fn report(self, findings: &Collector) {
        let mut has_overrun = false;
        for mut suspects in self.0.into_values() {
            suspects.sort_by_key(|it| Reverse(it.likelihood));
            let first = &suspects[0];
            if has_overrun && suspects.iter().any(|it| it.damage.is_from_below) {
                continue;
            }
            has_overrun |= first.is_past_the_end;
            let identity = |it: &Suspect| (it.caller.task, it.caller.kernel);
            let other = suspects.iter().find(|it| identity(it) != identity(first));
            findings.report(first.key(other), |it| {
                first.describe(it, other, suspects.len() == 1)
            });
        }
    }
}
