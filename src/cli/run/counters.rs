//! The further run in which `--profile` takes its counters.
//!
//! While the PMU counts, a core is given one task at a time, which makes a run longer. So the rounds
//! run without it, and the counters come from one more run, of which nothing else is kept.

use simpler::{CallConfig, LogLevel};
use simpler_capture::{file_names, ownership};

use super::Options;
use crate::cli::{logger, tell};

/// The settings of that run.
pub(super) struct CounterRun {
    config: CallConfig,
    log_level: LogLevel,
}

impl CounterRun {
    /// Takes the PMU out of `timed`, the settings of the recorded round, if this is a profile.
    pub(super) fn split_from(timed: &mut CallConfig, options: &Options) -> Option<Self> {
        if !options.profile || timed.enable_pmu == 0 {
            return None;
        }
        let mut config = options.plain_config();
        config.enable_pmu = std::mem::take(&mut timed.enable_pmu);
        config.output_prefix.clone_from(&timed.output_prefix);
        config.only_adds_counters = true;
        // Otherwise the timed run would set aside the file that this one is to replace.
        ownership::remove_if_ours(&config.output_prefix.join(file_names::PMU));
        Some(Self {
            config,
            log_level: options.log_level,
        })
    }

    /// Has `run` do it with the markers off, so that no log counts it as a round. The rounds stand
    /// whatever becomes of it.
    pub(super) fn run(&self, run: impl FnOnce(&CallConfig) -> simpler::Result<()>) {
        logger::start(self.log_level.max(LogLevel::Warn));
        let result = run(&self.config);
        logger::start(self.log_level);
        if let Err(error) = result {
            let problem = format_args!("the further run that takes the counters failed: {error}");
            tell("warning", problem);
        }
    }
}
