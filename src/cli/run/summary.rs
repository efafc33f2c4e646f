//! What `simpler run` prints when it has finished.

use std::fmt;
use std::time::Duration;

use simpler_analysis::text::{Printable, counted};
use simpler_capture::findings::tally;

use crate::compare::Checked;
use crate::session::cases::Completed;
use crate::{Outcome, Runtime, Scheduler};

pub(super) struct Summary<'a> {
    pub(super) name: &'a str,
    pub(super) runtime: Runtime,
    pub(super) run: &'a Completed,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workload = format!("{} {}", self.name, Printable(&self.run.parameters));
        writeln!(f, "workload  {}", workload.trim_end())?;
        self.write_platform(f)?;
        if let Some(devices) = &self.run.devices {
            writeln!(f, "devices   {devices}")?;
        }
        self.write_time(f)?;
        self.write_grounds(f)?;
        self.write_results(f)?;
        self.write_findings(f)?;
        for path in &self.run.saved {
            writeln!(f, "saved     {}", Printable(path.display()))?;
        }
        let Some(recorded) = &self.run.recorded else {
            return Ok(());
        };
        let folder = Printable(recorded.folder.display());
        let time: Duration = self.run.outcomes.iter().map(|it| it.write_time).sum();
        writeln!(f, "records   {folder} (written in {time:.1?})")?;
        match recorded.to_string() {
            text if text.is_empty() => Ok(()),
            text => write!(f, "\n{text}"),
        }
    }
}

impl Summary<'_> {
    fn write_results(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.run.checked.is_empty() {
            return writeln!(f, "result    not checked");
        }
        for Checked { name, verdict, .. } in &self.run.checked {
            if verdict.wrong > 0 {
                writeln!(f, "result    WRONG: {name} does not match the reference")?;
                continue;
            }
            let values = counted(verdict.values, "value");
            write!(
                f,
                "result    correct: {name} matches the reference in {values}"
            )?;
            match verdict.largest_error {
                0.0 => writeln!(f, ", exactly")?,
                error => writeln!(f, ", to {error:.1e}")?,
            }
        }
        Ok(())
    }

    fn write_findings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings = self.run.findings();
        match self.run.outcomes[0].is_sanitized {
            true => writeln!(f, "checks    sanitized: {}", tally(&findings)),
            false if findings.is_empty() => Ok(()),
            false => writeln!(f, "checks    {}; --sanitize checks more", tally(&findings)),
        }
    }

    fn write_platform(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = &self.run.outcomes[0];
        let caveat = match (self.run.platform.is_simulated(), outcome.virtual_time) {
            (false, _) => "",
            (true, None) => ": simulated, so times are this CPU's and not an NPU's",
            (true, Some(_)) if outcome.is_uncalibrated => {
                ": simulated, so times are a model's, which is not calibrated for this chip"
            }
            (true, Some(_)) => ": simulated, so times are a model's and not an NPU's",
        };
        writeln!(f, "platform  {}{caveat}", self.run.platform)?;
        let scheduler = if outcome.scheduler == Scheduler::Aicore {
            "AICores"
        } else {
            "AICPUs"
        };
        match outcome.scheduler_reason {
            Some(reason) => writeln!(
                f,
                "runtime   {}, scheduled on the {scheduler}, since {reason}",
                self.runtime
            ),
            None if self.runtime != Runtime::default() => writeln!(f, "runtime   {}", self.runtime),
            None => Ok(()),
        }
    }

    /// Says how much of a virtual time is not the model's.
    fn write_grounds(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = |part: fn(&Outcome) -> Duration| -> f64 {
            let parts = self.run.outcomes.iter().map(|it| part(it).as_secs_f64());
            parts.sum()
        };
        let total = sum(|it| it.kernel_time);
        for (part, what) in [
            (
                sum(|it| it.cpu_kernel_time),
                "is this machine's CPU time, of kernels that report no work",
            ),
            (
                sum(|it| it.guessed_kernel_time),
                "rests on guessed prices of instructions",
            ),
        ] {
            if part > 0.0 {
                let share = 100.0 * part / total;
                writeln!(f, "          {share:.1}% of the kernels' time {what}")?;
            }
        }
        Ok(())
    }

    fn write_time(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut times: Vec<Duration> = self
            .run
            .outcomes
            .iter()
            .map(|it| it.virtual_time.unwrap_or(it.run_time))
            .collect();
        times.sort_unstable();
        let tasks = counted(self.run.outcomes[0].kernel_tasks as usize, "task");
        // As the analyses take it: of an even count, the mean of the middle two.
        let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
        write!(f, "time      {tasks} in {median:.2?}")?;
        if self.run.outcomes[0].virtual_time.is_some() {
            write!(f, " of virtual time")?;
        }
        if let [fastest, .., slowest] = times[..] {
            write!(
                f,
                " (median of {} rounds, from {fastest:.2?} to {slowest:.2?})",
                times.len()
            )?;
        }
        writeln!(f)
    }
}
