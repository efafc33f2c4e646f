//! Checks the result of every round, and of every chip that has a copy of its own.

use super::request::Request;
use crate::case::Job;
use crate::compare::Checked;
use crate::meter::Meter;

/// Keeps the first result that is wrong, or else the largest errors of those that are right.
pub(super) struct Checker {
    is_on: bool,
    rounds: u32,
    checked: Vec<Checked>,
}

impl Checker {
    pub(super) fn new(request: &Request) -> Self {
        Self {
            is_on: request.checks,
            rounds: request.rounds,
            checked: Vec::new(),
        }
    }

    /// Whether another result could change the verdict.
    pub(super) fn wants_more(&self) -> bool {
        self.is_on && self.checked.iter().all(|it| it.verdict.wrong == 0)
    }

    /// Checks what `job` holds, which is from `round`, counted from 0.
    pub(super) fn check(&mut self, job: &mut Job, round: u32, chip: Option<usize>, meter: &Meter) {
        if !self.wants_more() {
            return;
        }
        let round = (self.rounds > 1).then(|| format!("round {}", round + 1));
        let chip = chip.map(|chip| format!("chip {chip}"));
        let place = Vec::from_iter(round.into_iter().chain(chip)).join(", ");
        let mut checked = job.check(meter);
        for (now, before) in checked.iter_mut().zip(&self.checked) {
            now.verdict.largest_error = now.verdict.largest_error.max(before.verdict.largest_error);
        }
        if !place.is_empty() && checked.iter().any(|it| it.verdict.wrong > 0) {
            (checked.iter_mut()).for_each(|it| it.name += &format!(" ({place})"));
        }
        self.checked = checked;
    }

    pub(super) fn finish(self) -> Vec<Checked> {
        self.checked
    }
}
