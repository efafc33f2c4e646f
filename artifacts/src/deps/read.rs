//! Reads `deps.json`, row by row, straight into the model's tables.

use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny};
use simpler_abi::{DataType, DeviceAddr};

use super::views::Dims;
use super::{Arg, ArgKind, Buffer, Deps, Edge, EdgeSource, Task, View, ViewId};
use crate::ReadError;
use crate::parse::{self, Each, Wide};

impl Deps {
    /// Reads the graph at `path`.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        parse::file(path).map(|Document(deps)| deps)
    }

    fn take_task(&mut self, record: TaskRecord) -> Result<(), &'static str> {
        for arg in &record.args {
            let geometry = (&arg.shape, arg.start_offset, &arg.strides);
            let view = match arg.tensor_id {
                Some(id) => Some(self.take_view(id, arg.dtype, geometry)?),
                None => None,
            };
            self.args.push(Arg {
                index: arg.idx,
                kind: arg.kind,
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

struct Document(Deps);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Deps::default()))
    }
}

impl<'de> de::Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with tasks, tensors and edges")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let deps = &mut self.0;
        let mut missing = vec!["tasks", "edges"];
        while let Some(key) = map.next_key::<String>()? {
            missing.retain(|&required| required != key);
            match key.as_str() {
                "tasks" => map.next_value_seed(Each::new(|record| {
                    let index = deps.tasks.len();
                    (deps.take_task(record)).map_err(|what| format!("tasks[{index}] {what}"))
                }))?,
                "tensors" => map.next_value_seed(Each::new(|record| {
                    deps.take_buffer(&record);
                    Ok(())
                }))?,
                "edges" => map.next_value_seed(Each::new(|record| {
                    let index = deps.edges.len();
                    (deps.take_edge(&record)).map_err(|what| format!("edges[{index}] {what}"))
                }))?,
                "runtime" => deps.provenance.runtime = map.next_value()?,
                "platform" => deps.provenance.platform = map.next_value()?,
                "clock" => deps.provenance.clock = map.next_value()?,
                "lost_records" => deps.lost_records = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        match missing.first() {
            Some(key) => Err(de::Error::missing_field(key)),
            None => Ok(self),
        }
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
