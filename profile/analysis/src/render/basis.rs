//! The words for what every analysis shares: what its figures rest on, its count of tasks, and shares.

use std::fmt::{self, Display, Formatter};

use simpler_capture::swimlane::LostRecords;

use super::text::{Printable, counted, figure, time};
use crate::model::basis::Basis;
use crate::model::grounds::{Grounds, Portion};
use crate::model::share::Share;
use crate::model::sim_clock::SimCaveat;
use crate::{Language, Setting, TaskCounts};

/// What every analysis says of a run that failed or was interrupted.
pub(crate) const PARTIAL: &str = "The run did not reach its end, so this is of its beginning only.";

impl Basis {
    /// What a reader must know before trusting the figures.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = String> {
        let lost = self.lost_records.map(LostRecords::total);
        let lost = lost.filter(|&lost| lost != 0);
        let lost = lost.map(|lost| format!("Incomplete capture. Records lost: {lost}"));
        let simulated = self.sim_caveat.map(|it| it.words(self.language));
        let partial = self.is_partial.then(|| PARTIAL.to_owned());
        partial
            .into_iter()
            .chain(simulated)
            .chain(self.grounds.caveats())
            .chain(lost)
    }
}

impl Display for Basis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let swimlane = Printable(self.inputs[0].display());
        write!(f, "{swimlane}: swimlane level {}", self.level)?;
        for (key, value) in self.provenance.entries() {
            write!(f, ", {key} {}", Printable(value))?;
        }
        writeln!(f)?;
        self.caveats()
            .try_for_each(|it| writeln!(f, "{}", Printable(it)))
    }
}

impl Grounds {
    /// A sentence for each reason not to take the times for a calibrated model's. They quote names.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.timing_only {
            caveats.push(
                "Timing only: the kernels' arithmetic was skipped, so the run computed nothing."
                    .to_owned(),
            );
        }
        caveats.extend(
            self.uncalibrated
                .as_ref()
                .map(|it| format!("The model of {it} is not calibrated against silicon.")),
        );
        if !self.cpu_time.is_empty() {
            let ns = self
                .cpu_time
                .iter()
                .map(|it| it.ns)
                .fold(0, u64::saturating_add);
            caveats.push(format!(
"{} of the kernels' time is this machine's CPU time, of those that report no work: {}.",
Share::new(ns, self.kernel_ns), self.list(&self.cpu_time)));
        }
        if self.guessed_ns != 0 {
            caveats.push(format!(
                "Up to {} of the kernels' time ({}) rests on guessed prices of instructions: {}.",
                Share::new(self.guessed_ns, self.kernel_ns),
                time(self.guessed_ns),
                self.list(&self.guessed)
            ));
        }
        caveats
    }

    fn list(&self, portions: &[Portion]) -> String {
        const NAMED: usize = 8;
        let named = portions.iter().take(NAMED);
        let named = named.map(|it| format!("{} {}", it.name, Share::new(it.ns, self.kernel_ns)));
        let rest = (portions.len() > NAMED).then(|| format!("and {} more", portions.len() - NAMED));
        Vec::from_iter(named.chain(rest)).join(", ")
    }

    /// What follows a kernel's name in a table of times.
    pub(crate) fn mark(&self, kernel: &str) -> &'static str {
        match self.cpu_time.iter().any(|it| it.name == kernel) {
            true => " (CPU time)",
            false => "",
        }
    }
}

impl SimCaveat {
    /// The caveat as a sentence, with any advice.
    pub fn words(self, language: Language) -> String {
        let (cores, state, cpus, waited) = match self {
            Self::Modelled { seed } => {
                let seed = seed.map_or(String::new(), |seed| format!(", seed {seed}"));
                return format!("Device times are modelled, not measured (virtual clock{seed}).");
            }
            Self::CpusShort { busy_cores, cpus } => (busy_cores, "busy at once", cpus, "waited"),
            Self::CpusMaybeShort { cores_used, cpus } => {
                (cores_used, "in use", cpus, "may have waited")
            }
        };
        format!(
            "Lanes {waited} for CPUs: {cores} cores were {state} on {}. {} gives a chip-shaped timeline.",
            counted(cpus as usize, "CPU"),
            language.spell(Setting::VirtualClock)
        )
    }
}

impl Display for TaskCounts {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", counted(self.tasks, "task"))?;
        let others = [
            (self.skipped, "skipped", "skipped"),
            (self.dummies, "dummy", "dummies"),
            (self.allocations, "allocation", "allocations"),
        ];
        let others = others.into_iter().filter(|it| it.0 != 0);
        let others = others
            .map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }));
        match Vec::from_iter(others).join(", ").as_str() {
            "" => Ok(()),
            others => write!(f, " (and {others})"),
        }
    }
}

impl Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.percent();
        let decimals = f.precision().unwrap_or(1);
        let sign = percent.map_or("", |_| "%");
        write!(f, "{}{sign}", figure(percent, decimals))
    }
}
