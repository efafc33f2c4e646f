//! Reads `deps.json`, row by row, straight into the model's tables.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::IgnoredAny;
use simpler_abi::{DeviceAddr, TaskId};

use super::rows::{BufferRow, EdgeRow, Id, Overlap, Scope, Source, TaskRow, TypeName};
use super::views::Dims;
use super::window::Window;
use super::{Arg, Buffer, Deps, Edge, EdgeSource, SCHEMA_VERSION, Task, TextId, View};
use crate::input::{self, ReadError};

/// Small enough to stay in the cache between being read and being parsed.
const WINDOW_BYTES: usize = 128 << 10;

impl Deps {
    /// Reads the graph at `path`. Its edges may form a cycle.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let read = || Self::parse(input::decode(File::open(path)?)?);
        read().map_err(|cause| ReadError::new(path, cause))
    }

    fn parse(text: impl Read) -> io::Result<Self> {
        let mut deps = Self::default();
        let mut seen = Vec::new();
        Window::new(text, WINDOW_BYTES).object(|window, key| {
            if let Some(table) = ["tasks", "tensors", "edges"]
                .into_iter()
                .find(|it| *it == key)
            {
                if seen.contains(&table) {
                    return Err(window.blame(format_args!("duplicate field `{table}`")));
                }
                seen.push(table);
            }
            deps.take_member(window, key)
        })?;
        match ["tasks", "edges"].iter().find(|it| !seen.contains(it)) {
            Some(key) => Err(input::invalid_data(format!(
                "missing field `{key}`; is it the deps.json of a run with --enable-dep-gen (enable_dep_gen)?"
            ))),
            None => Ok(deps),
        }
    }

    fn take_member(&mut self, window: &mut Window<impl Read>, key: &str) -> io::Result<()> {
        match key {
            "tasks" => window.rows(key, |row| self.take_task(row))?,
            "tensors" => window.rows(key, |row| {
                self.take_buffer(row);
                Ok(())
            })?,
            "edges" => window.rows(key, |row| self.take_edge(row))?,
            "runtime" => self.provenance.runtime = window.value()?,
            "platform" => self.provenance.platform = window.value()?,
            "clock" => self.provenance.clock = window.value()?,
            "lost_records" => self.lost_records = window.value()?,
            "schema_version" => match window.value()? {
                Id(SCHEMA_VERSION) => {}
                Id(other) => {
                    return Err(window.blame(format_args!(
                        "only schema_version {SCHEMA_VERSION} is supported, and it is {other}"
                    )));
                }
            },
            _ => _ = window.value::<IgnoredAny>()?,
        }
        Ok(())
    }

    fn take_text(&mut self, text: Option<&str>) -> Option<TextId> {
        Some(self.add_text(text.filter(|text| !text.is_empty())?))
    }

    fn take_task(&mut self, row: &TaskRow<'_>) -> Result<(), &'static str> {
        for arg in &row.args {
            let view = |id| view(id, arg.dtype, &arg.shape, arg.start_offset, &arg.strides);
            let arg = Arg {
                index: arg.idx,
                kind: arg.kind,
                view: (arg.tensor_id.map(view).transpose()?).map(|view| self.add_view(view)),
                creator: arg.creator.map_or(TaskId::NONE, Into::into),
                label: self.take_text(arg.label.as_deref()),
            };
            self.args.push(arg);
        }
        let task = Task {
            id: row.task_id.into(),
            manual_scope: row.scope == Some(Scope::Manual),
            early_dispatch: row.early_dispatch.unwrap_or(false),
            kernels: row.kernel_ids.map(|id| id.try_into().ok()),
            block_num: row.block_num.unwrap_or(1),
            label: self.take_text(row.label.as_deref()),
            site: self.take_text(row.site.as_deref()),
            sync_start: row.sync_start,
        };
        self.push_task(task, []);
        Ok(())
    }

    fn take_buffer(&mut self, row: &BufferRow<'_>) {
        let buffer = Buffer {
            addr: DeviceAddr(row.buffer_addr.0),
            version: row.version,
            dtype: row.dtype.0,
            numel: row.buffer_numel.0,
            label: self.take_text(row.label.as_deref()),
        };
        self.views.add_buffer(row.tensor_id.0, buffer);
    }

    fn take_edge(&mut self, row: &EdgeRow) -> Result<(), &'static str> {
        let source = match row.source {
            Source::Explicit => EdgeSource::Explicit,
            Source::Creator | Source::Tensormap => self.take_tensor_source(row)?,
        };
        self.push_edge(Edge {
            pred: row.pred.into(),
            succ: row.succ.into(),
            source,
        });
        Ok(())
    }

    fn take_tensor_source(&mut self, row: &EdgeRow) -> Result<EdgeSource, &'static str> {
        let arg = row.arg.and_then(|arg| arg.try_into().ok());
        let arg = arg.ok_or("has no arg")?;
        let id = row.tensor_id.ok_or("has no tensor_id")?;
        let consumer = self.add_view(view(
            id,
            row.consumer_dtype,
            &row.consumer_shape,
            row.consumer_start_offset,
            &row.consumer_strides,
        )?);
        if row.source == Source::Creator {
            return Ok(EdgeSource::Creator { arg, consumer });
        }
        let producer = self.add_view(view(
            id,
            row.consumer_dtype,
            &row.producer_shape,
            row.producer_start_offset,
            &row.producer_strides,
        )?);
        Ok(EdgeSource::TensorMap {
            reason: row.reason.unwrap_or_default(),
            arg,
            consumer,
            producer,
            covered: row.overlap.ok_or("has no overlap")? == Overlap::Covered,
        })
    }
}

fn view<'a>(
    tensor_id: Id,
    dtype: Option<TypeName>,
    shape: &'a Option<Dims>,
    start_offset: Option<Id>,
    strides: &'a Option<Dims>,
) -> Result<View<'a>, &'static str> {
    let (Some(shape), Some(start_offset), Some(strides)) = (shape, start_offset, strides) else {
        return Err("has a view without its shape, start_offset or strides");
    };
    if shape.len() != strides.len() {
        return Err("has a view whose shape and strides differ in length");
    }
    Ok(View {
        tensor_id: tensor_id.0,
        dtype: dtype.and_then(|name| name.0),
        shape,
        start_offset: start_offset.0,
        strides,
    })
}
