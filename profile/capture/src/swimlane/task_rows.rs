//! The rows of a task's times, which a swimlane file spells as arrays of numbers.

use std::fmt;

use serde::de::{self, Deserializer, IgnoredAny};
use serde::{Deserialize, Serialize, Serializer};
use simpler_abi::{CoreId, Cycles};

use super::TaskRow;
use super::cores::bounded_core;
use crate::parse::Wide;

/// A row of `aicore_tasks`. The file has no dispatch or finish there, so they are read as unset.
pub(super) struct CoreRow {
    pub(super) row: TaskRow,
    pub(super) epoch: Option<u64>,
}

/// A row of `aicpu_tasks` or `scheduler_tasks`.
pub(super) struct SchedulerRow {
    pub(super) core: CoreId,
    pub(super) reg_task_id: u32,
    pub(super) dispatch: Cycles,
    pub(super) finish: Cycles,
    pub(super) epoch: Option<u64>,
}

impl From<&TaskRow> for SchedulerRow {
    fn from(row: &TaskRow) -> Self {
        Self {
            core: row.core,
            reg_task_id: row.reg_task_id,
            dispatch: row.dispatch,
            finish: row.finish,
            epoch: None,
        }
    }
}

impl Serialize for CoreRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = &self.row;
        let task = row.task.to_bits();
        let setup = row.start.since(row.receive);
        (
            row.core.0,
            task,
            row.reg_task_id,
            row.start.0,
            row.end.0,
            setup.0,
        )
            .serialize(serializer)
    }
}

impl Serialize for SchedulerRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (
            self.core.0,
            self.reg_task_id,
            self.dispatch.0,
            self.finish.0,
        )
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CoreRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(CoreRowVisitor)
    }
}

struct CoreRowVisitor;

impl<'de> de::Visitor<'de> for CoreRowVisitor {
    type Value = CoreRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row [core, task, reg_task_id, start, end, receive_to_start]")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut row: A) -> Result<CoreRow, A::Error> {
        let core = column(&mut row, 0, &self)?;
        let task: Wide = column(&mut row, 1, &self)?;
        let reg_task_id = column(&mut row, 2, &self)?;
        let start: u64 = column(&mut row, 3, &self)?;
        let end = column(&mut row, 4, &self)?;
        let setup = row.next_element()?.unwrap_or(0);
        let epoch = last_column(&mut row)?;
        let core = bounded_core(core).map_err(de::Error::custom)?;
        if start != 0 && setup >= start {
            let problem = format_args!("receive_to_start {setup} is not below start {start}");
            return Err(de::Error::custom(problem));
        }
        let row = TaskRow {
            task: task.into(),
            core,
            reg_task_id,
            function: None,
            dispatch: Cycles(0),
            receive: Cycles(start).since(Cycles(setup)),
            start: Cycles(start),
            end: Cycles(end),
            finish: Cycles(0),
        };
        Ok(CoreRow { row, epoch })
    }
}

impl<'de> Deserialize<'de> for SchedulerRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(SchedulerRowVisitor)
    }
}

struct SchedulerRowVisitor;

impl<'de> de::Visitor<'de> for SchedulerRowVisitor {
    type Value = SchedulerRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row [core, reg_task_id, dispatch, finish]")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut row: A) -> Result<SchedulerRow, A::Error> {
        Ok(SchedulerRow {
            core: CoreId(column(&mut row, 0, &self)?),
            reg_task_id: column(&mut row, 1, &self)?,
            dispatch: Cycles(column(&mut row, 2, &self)?),
            finish: Cycles(column(&mut row, 3, &self)?),
            epoch: last_column(&mut row)?,
        })
    }
}

fn column<'de, T: Deserialize<'de>, A: de::SeqAccess<'de>>(
    row: &mut A,
    index: usize,
    expected: &dyn de::Expected,
) -> Result<T, A::Error> {
    let value = row.next_element()?;
    value.ok_or_else(|| de::Error::invalid_length(index, expected))
}

/// The `run_epoch` that ends a row of the epoch form.
fn last_column<'de, A: de::SeqAccess<'de>>(row: &mut A) -> Result<Option<u64>, A::Error> {
    let epoch = row.next_element()?;
    if epoch.is_some() && row.next_element::<IgnoredAny>()?.is_some() {
        return Err(de::Error::custom(
            "a row has a column after run_epoch, so the file is in an unknown form",
        ));
    }
    Ok(epoch)
}
