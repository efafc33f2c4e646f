//! Reads `deps.json`, row by row, straight into the model's tables.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny};
use simpler_abi::{DataType, DeviceAddr, TaskId};

use super::views::Dims;
use super::window::Window;
use super::{
    Arg, ArgKind, Buffer, Deps, Edge, EdgeSource, Reason, SCHEMA_VERSION, Task, View, ViewId,
};
use crate::input::{self, ReadError};
use crate::parse::{self, Wide};

/// Small enough to stay in the cache between being read and being parsed.
const WINDOW_BYTES: usize = 128 << 10;

impl Deps {
    /// Reads the graph at `path`. Its edges may form a cycle.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let read = || Self::parse(input::decode(File::open(path)?)?);
        read().map_err(|cause| ReadError::new(path, cause))
    }

    fn parse(text: impl Read) -> io::Result<Self> {
        let (mut deps, mut seen) = (Self::default(), Vec::new());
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
                "missing field `{key}`; is it the deps.json of a run with --enable-dep-gen?"
            ))),
            None => Ok(deps),
        }
    }

    fn take_member(&mut self, window: &mut Window<impl Read>, key: &str) -> io::Result<()> {
        match key {
            "tasks" => window.rows(key, |record| self.take_task(record))?,
            "tensors" => window.rows(key, |record| {
                self.take_buffer(record);
                Ok(())
            })?,
            "edges" => window.rows(key, |record| self.take_edge(record))?,
            "runtime" => self.provenance.runtime = window.value()?,
            "platform" => self.provenance.platform = window.value()?,
            "clock" => self.provenance.clock = window.value()?,
            "lost_records" => self.lost_records = window.value()?,
            "schema_version" => match window.value()? {
                Wide(SCHEMA_VERSION) => {}
                Wide(other) => {
                    return Err(window.blame(format_args!(
                        "only schema_version {SCHEMA_VERSION} is supported, and it is {other}"
                    )));
                }
            },
            _ => _ = window.value::<IgnoredAny>()?,
        }
        Ok(())
    }

    fn take_task(&mut self, record: &TaskRecord) -> Result<(), &'static str> {
        for arg in &record.args {
            let geometry = (&arg.shape, arg.start_offset, &arg.strides);
            let view = match arg.tensor_id {
                Some(id) => Some(self.take_view(id, arg.dtype, geometry)?),
                None => None,
            };
            self.args.push(Arg {
                index: arg.idx,
                kind: arg.kind,
                creator: arg.creator.map_or(TaskId::NONE, Into::into),
                view,
            });
        }
        let task = Task {
            id: record.task_id.into(),
            manual_scope: record.scope == Some(Scope::Manual),
            early_dispatch: record.early_dispatch.unwrap_or(false),
            kernels: record.kernel_ids.map(|id| id.try_into().ok()),
            block_num: record.block_num.unwrap_or(1),
        };
        self.push_task(task, []);
        Ok(())
    }

    fn take_buffer(&mut self, record: &BufferRecord) {
        let buffer = Buffer {
            addr: DeviceAddr(record.buffer_addr.0),
            version: record.version,
            dtype: record.dtype,
            numel: record.buffer_numel.0,
        };
        self.views.add_buffer(record.tensor_id.0, buffer);
    }

    fn take_edge(&mut self, record: &EdgeRecord) -> Result<(), &'static str> {
        let source = match record.source {
            Source::Explicit => EdgeSource::Explicit,
            Source::Creator | Source::Tensormap => self.take_tensor_source(record)?,
        };
        self.push_edge(Edge {
            pred: record.pred.into(),
            succ: record.succ.into(),
            source,
        });
        Ok(())
    }

    fn take_tensor_source(&mut self, record: &EdgeRecord) -> Result<EdgeSource, &'static str> {
        let arg = record.arg.and_then(|arg| arg.try_into().ok());
        let arg = arg.ok_or("has no arg")?;
        let id = record.tensor_id.ok_or("has no tensor_id")?;
        let dtype = record.consumer_dtype;
        let (shape, strides) = (&record.consumer_shape, &record.consumer_strides);
        let consumer = self.take_view(id, dtype, (shape, record.consumer_start_offset, strides))?;
        if record.source == Source::Creator {
            return Ok(EdgeSource::Creator { arg, consumer });
        }
        let (shape, strides) = (&record.producer_shape, &record.producer_strides);
        Ok(EdgeSource::TensorMap {
            reason: record.reason,
            arg,
            consumer,
            producer: self.take_view(id, dtype, (shape, record.producer_start_offset, strides))?,
            covered: record.overlap.ok_or("has no overlap")? == Overlap::Covered,
        })
    }

    fn take_view(
        &mut self,
        tensor_id: Wide,
        dtype: Option<DataType>,
        geometry: (&Option<Dims>, Option<Wide>, &Option<Dims>),
    ) -> Result<ViewId, &'static str> {
        let (Some(shape), Some(start_offset), Some(strides)) = geometry else {
            return Err("has a view without its shape, start_offset or strides");
        };
        if shape.len() != strides.len() {
            return Err("has a view whose shape and strides differ in length");
        }
        Ok(self.add_view(View {
            tensor_id: tensor_id.0,
            dtype,
            shape,
            start_offset: start_offset.0,
            strides,
        }))
    }
}

#[derive(Deserialize)]
struct TaskRecord {
    task_id: Wide,
    scope: Option<Scope>,
    early_dispatch: Option<bool>,
    kernel_ids: [i64; 3],
    block_num: Option<u32>,
    #[serde(default)]
    args: Vec<ArgRecord>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Auto,
    Manual,
}

#[derive(Deserialize)]
struct ArgRecord {
    idx: u32,
    #[serde(rename = "type", with = "ArgKindName")]
    kind: ArgKind,
    tensor_id: Option<Wide>,
    #[serde(default, deserialize_with = "data_type")]
    dtype: Option<DataType>,
    shape: Option<Dims>,
    start_offset: Option<Wide>,
    strides: Option<Dims>,
    creator: Option<Wide>,
}

#[derive(Deserialize)]
#[serde(remote = "ArgKind", rename_all = "SCREAMING_SNAKE_CASE")]
enum ArgKindName {
    Input,
    Output,
    Inout,
    OutputExisting,
    /// It is the only kind that some writers have no name for.
    #[serde(alias = "UNKNOWN")]
    NoDep,
    Predicate,
}

#[derive(Deserialize)]
struct BufferRecord {
    tensor_id: Wide,
    buffer_addr: Wide,
    version: i32,
    #[serde(deserialize_with = "data_type")]
    dtype: Option<DataType>,
    buffer_numel: Wide,
}

#[derive(Deserialize)]
struct EdgeRecord {
    pred: Wide,
    succ: Wide,
    source: Source,
    #[serde(default)]
    reason: Reason,
    arg: Option<i64>,
    overlap: Option<Overlap>,
    tensor_id: Option<Wide>,
    #[serde(default, deserialize_with = "data_type")]
    consumer_dtype: Option<DataType>,
    consumer_shape: Option<Dims>,
    consumer_start_offset: Option<Wide>,
    consumer_strides: Option<Dims>,
    producer_shape: Option<Dims>,
    producer_start_offset: Option<Wide>,
    producer_strides: Option<Dims>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Source {
    Explicit,
    Creator,
    Tensormap,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Overlap {
    Covered,
    Other,
}

fn data_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<DataType>, D::Error> {
    parse::word(deserializer, DataType::from_name)
}
