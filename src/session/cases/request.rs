//! How a case is to be run.

use std::path::PathBuf;

use crate::case::Overrides;
use crate::{CallConfig, Diagnostics, LogLevel, WorkerConfig};

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) overrides: Overrides,
    /// The files to write tensors to, by name.
    pub(crate) save: Vec<(String, PathBuf)>,
    /// Whether results are compared with what is expected.
    pub(crate) checks: bool,
    /// At least 1.
    pub(crate) rounds: u32,
    /// Whether a run that is neither timed nor captured goes before the rounds, on one chip.
    pub(crate) warms_up: bool,
    /// 2 is one chip, 3 several, and 4 several hosts.
    pub(crate) level: u8,
    /// Never empty.
    pub(crate) devices: Vec<u32>,
    pub(crate) worker: WorkerConfig,
    /// Each run's settings, with no diagnostic on.
    pub(crate) call: CallConfig,
    pub(crate) diagnostics: Diagnostics,
    /// The round to capture, from 1. With none, diagnostics need a single round.
    pub(crate) capture_round: Option<u32>,
    pub(crate) output_prefix: Option<PathBuf>,
    pub(crate) log_level: LogLevel,
}
