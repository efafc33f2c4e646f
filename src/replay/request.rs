//! Which task to replay, with what, and how.

use std::path::PathBuf;

use crate::case::Overrides;
use crate::{Platform, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    /// Tile instructions and marked sections, on the simulator's virtual clock.
    Marks,
    /// Each instruction, on CANN's cycle-level simulator.
    Msprof,
}

/// A tensor that gets its dumped contents in place of zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restore {
    Slot(usize),
    /// Every tensor that the task reads, unless it is set.
    All,
}

#[derive(Debug)]
pub(crate) struct Request {
    /// All the kernels of the task, by id or name; or none, if any will do.
    pub(crate) kernels: Vec<String>,
    pub(crate) task: Option<TaskId>,
    /// A dump that has the task. With none, the case is run for one.
    pub(crate) dump: Option<PathBuf>,
    /// The values of that run.
    pub(crate) overrides: Overrides,
    /// Where that run takes place. The replay is on a simulator of the same chip.
    pub(crate) platform: Platform,
    pub(crate) device: u32,
    /// Slots with the value to fill them with.
    pub(crate) set_args: Vec<(usize, String)>,
    pub(crate) restore_args: Vec<Restore>,
    pub(crate) blocks: Option<u16>,
    pub(crate) sync_start: bool,
    /// With none, msprof if CANN has it and the case has kernels for it.
    pub(crate) engine: Option<Engine>,
    pub(crate) output_prefix: Option<PathBuf>,
    pub(crate) msprof: Msprof,
}

/// The settings that only msprof uses.
#[derive(Debug)]
pub(crate) struct Msprof {
    pub(crate) keeps_source_lines: bool,
    pub(crate) only_builds: bool,
    pub(crate) timeout_minutes: u32,
}

impl Request {
    /// The simulator of the chip.
    pub(crate) fn simulator(&self) -> Platform {
        match self.platform {
            Platform::A5 | Platform::A5Sim => Platform::A5Sim,
            _ => Platform::A2a3Sim,
        }
    }
}
