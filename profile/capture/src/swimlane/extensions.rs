//! The four fixed slots through which a runtime supplies finished sections of a swimlane file.

use std::panic::{self, AssertUnwindSafe};

use serde::de::IgnoredAny;

use super::Swimlane;

/// A section that a runtime may supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// `aicore_tasks`, an array.
    AicoreTasks,
    /// `scheduler_tasks`, an object.
    SchedulerTasks,
    /// `scheduler_records`, an object.
    SchedulerRecords,
    /// `aicpu_lifecycle_records`, an array.
    Lifecycle,
}

impl Slot {
    /// Every slot, in the order of the file.
    pub const ALL: [Self; 4] = [
        Self::AicoreTasks,
        Self::SchedulerTasks,
        Self::SchedulerRecords,
        Self::Lifecycle,
    ];

    /// The section's key in the file.
    pub const fn key(self) -> &'static str {
        match self {
            Self::AicoreTasks => "aicore_tasks",
            Self::SchedulerTasks => "scheduler_tasks",
            Self::SchedulerRecords => "scheduler_records",
            Self::Lifecycle => "aicpu_lifecycle_records",
        }
    }

    /// The character that the section opens with, and what that makes it.
    const fn kind(self) -> (char, &'static str) {
        match self {
            Self::AicoreTasks | Self::Lifecycle => ('[', "array"),
            Self::SchedulerTasks | Self::SchedulerRecords => ('{', "object"),
        }
    }
}

/// A section was refused, or could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtensionError {
    /// The text is not one JSON value.
    #[error("the text for {} is not valid JSON: {cause}", slot.key())]
    InvalidJson {
        /// Where it was to go.
        slot: Slot,
        /// What is wrong, and where.
        cause: serde_json::Error,
    },
    /// The text is not the kind of value that the slot holds.
    #[error("the text for {} is not a JSON {}", .0.key(), .0.kind().1)]
    WrongKind(Slot),
    /// The slot is taken.
    #[error("{} was supplied twice", .0.key())]
    Repeated(Slot),
    /// The producer failed for a reason of its own.
    #[error("{0}")]
    Producer(String),
}

/// Sections for [`Swimlane::write_with`]. Each is valid JSON of its slot's kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions {
    sections: [Option<String>; 4],
    /// `aicore_task_func_ids` for the supplied `aicore_tasks`. It has no slot of its own.
    pub(super) functions: Option<String>,
}

impl Extensions {
    /// Runs `producer`. If it fails or panics, nothing that it supplied is kept and a warning
    /// says why, so that the rest of the capture can still be written.
    pub fn gather(
        producer: impl FnOnce(&mut Self) -> Result<(), ExtensionError>,
    ) -> (Self, Option<String>) {
        let mut extensions = Self::default();
        let cause = match panic::catch_unwind(AssertUnwindSafe(|| producer(&mut extensions))) {
            Ok(Ok(())) => return (extensions, None),
            Ok(Err(error)) => format!("failed: {error}"),
            Err(payload) => {
                let owned = payload.downcast_ref::<String>().map(String::as_str);
                let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
                format!("panicked: {}", message.unwrap_or("no message"))
            }
        };
        let warning =
            format!("the swimlane lacks the runtime's sections, as their producer {cause}");
        (Self::default(), Some(warning))
    }

    /// Fills `slot` with finished JSON.
    pub fn supply(&mut self, slot: Slot, json: String) -> Result<(), ExtensionError> {
        if self.get(slot).is_some() {
            return Err(ExtensionError::Repeated(slot));
        }
        serde_json::from_str::<IgnoredAny>(&json)
            .map_err(|cause| ExtensionError::InvalidJson { slot, cause })?;
        if !json.trim_start().starts_with(slot.kind().0) {
            return Err(ExtensionError::WrongKind(slot));
        }
        self.sections[slot as usize] = Some(json);
        Ok(())
    }

    /// Supplies every [section](Swimlane::section) that `records` has. Unlike a loop over the
    /// slots, this keeps the rows' function ids, so that tasks have names without `deps.json`.
    pub fn supply_all(&mut self, records: &Swimlane) -> Result<(), ExtensionError> {
        for slot in Slot::ALL {
            if let Some(json) = records.section(slot) {
                self.supply(slot, json)?;
            }
        }
        self.functions = records.function_ids();
        Ok(())
    }

    pub(super) fn get(&self, slot: Slot) -> Option<&str> {
        self.sections[slot as usize].as_deref()
    }
}
