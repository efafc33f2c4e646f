//! The layout of `args_dump.json`, for its reader and its writer.

use std::path::PathBuf;

use arrayvec::ArrayVec;
use serde::de::{self, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use simpler_abi::{Cycles, DataType, TaskId};

use super::entry::Dims;
use super::{Entry, Role, Stage, scalar};
use crate::parse::{self, Each, Wide};
use crate::{CaptureFile, Provenance};

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    #[serde(skip_deserializing)]
    pub(super) run_dir: &'static str,
    #[serde(default)]
    pub(super) bin_format: BinFormat,
    pub(super) dump_args_level: Option<u8>,
    #[serde(flatten, skip_deserializing)]
    pub(super) counts: Counts,
    #[serde(default)]
    pub(super) dropped_records: u64,
    #[serde(skip_deserializing)]
    pub(super) dropped_overwrite: u64,
    #[serde(default = "usual_payloads")]
    pub(super) bin_file: Option<PathBuf>,
    #[serde(flatten)]
    pub(super) provenance: Provenance,
    #[serde(
        alias = "tensors",
        serialize_with = "write_entries",
        deserialize_with = "read_entries"
    )]
    pub(super) args: Vec<Entry>,
}

pub(super) fn usual_payloads() -> Option<PathBuf> {
    Some(CaptureFile::ArgsPayloads.file_name().into())
}

/// Any other layout would be misread, so it is refused.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct BinFormat {
    r#type: Layout,
    byte_order: ByteOrder,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    #[default]
    LogicalContiguous,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ByteOrder {
    #[default]
    LittleEndian,
}

#[derive(Default, Serialize)]
pub(super) struct Counts {
    total_args: usize,
    before_dispatch: usize,
    after_completion: usize,
    input_args: usize,
    output_args: usize,
    inout_args: usize,
    truncated_args: usize,
}

impl Counts {
    pub(super) fn of(entries: &[Entry]) -> Self {
        let count = |counts: fn(&&Entry) -> bool| entries.iter().filter(counts).count();
        Self {
            total_args: entries.len(),
            before_dispatch: count(|it| it.stage == Stage::Before),
            after_completion: count(|it| it.stage == Stage::After),
            input_args: count(|it| it.role == Role::Input),
            output_args: count(|it| it.role == Role::Output),
            inout_args: count(|it| it.role == Role::Inout),
            truncated_args: count(|it| it.truncated),
        }
    }
}

fn write_entries<S: Serializer>(entries: &[Entry], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.iter().map(Record::of))
}

fn read_entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Entry>, D::Error> {
    let mut entries = Vec::new();
    let take = |record: Record| {
        let index = entries.len();
        let entry = record.into_entry();
        entries.push(entry.map_err(|it| format!("args[{index}] {it}"))?);
        Ok(())
    };
    Each::new(take).deserialize(deserializer)?;
    Ok(entries)
}

/// An [`Entry`] as the file has it.
#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(serialize_with = "in_hex", deserialize_with = "task_id")]
    task_id: TaskId,
    /// A lone -1 if they are unknown.
    #[serde(default)]
    func_id: ArrayVec<i32, 3>,
    arg_index: u32,
    role: Role,
    stage: Stage,
    kind: Option<Kind>,
    #[serde(serialize_with = "by_name", deserialize_with = "data_type")]
    dtype: DataType,
    /// Null is NaN, which a missing key is not.
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    value: Option<Value>,
    /// A scalar's bits, where `value` does not give them back.
    #[serde(default, serialize_with = "quoted", deserialize_with = "some_wide")]
    #[serde(skip_serializing_if = "Option::is_none")]
    value_bits: Option<u64>,
    #[serde(skip_deserializing)]
    is_contiguous: bool,
    shape: Dims,
    strides: Dims,
    #[serde(deserialize_with = "wide")]
    start_offset: u64,
    #[serde(skip_deserializing)]
    numel: u64,
    bin_offset: u64,
    bin_size: u64,
    #[serde(default)]
    truncated: bool,
    #[serde(default)]
    overwritten: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_num: Option<u16>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Tensor,
    Scalar,
}

impl Record {
    fn of(entry: &Entry) -> Self {
        let value = entry.scalar.map(|bits| scalar::spell(entry.dtype, bits));
        let spelled = value.as_ref().and_then(|it| scalar::bits(entry.dtype, it));
        let unknown = entry.kernels.is_empty().then_some(-1);
        Self {
            task_id: entry.task,
            func_id: (entry.kernels.iter().map(|&id| id.into()).chain(unknown)).collect(),
            arg_index: entry.index,
            role: entry.role,
            stage: entry.stage,
            kind: Some(entry.scalar.map_or(Kind::Tensor, |_| Kind::Scalar)),
            dtype: entry.dtype,
            value,
            value_bits: entry.scalar.filter(|&bits| spelled != Some(bits)),
            is_contiguous: entry.is_contiguous(),
            shape: entry.shape.clone(),
            strides: entry.strides.clone(),
            start_offset: entry.start_offset,
            numel: entry.numel(),
            bin_offset: entry.bin_offset,
            bin_size: entry.bin_size,
            truncated: entry.truncated,
            overwritten: entry.overwritten,
            taken_at: entry.taken_at.map(|cycles| cycles.0),
            block_num: Some(entry.block_num).filter(|&blocks| blocks > 1),
        }
    }

    fn into_entry(self) -> Result<Entry, String> {
        if self.shape.len() != self.strides.len() {
            return Err("has a shape and strides that differ in length".into());
        }
        let is_scalar = self.kind == Some(Kind::Scalar);
        if is_scalar && !self.shape.is_empty() {
            return Err("is a scalar with a shape".into());
        }
        let kernels = self.func_id.iter().filter_map(|&id| id.try_into().ok());
        let entry = Entry {
            task: self.task_id,
            kernels: kernels.collect(),
            block_num: self.block_num.unwrap_or(1),
            index: self.arg_index,
            role: self.role,
            stage: self.stage,
            taken_at: self.taken_at.map(Cycles),
            dtype: self.dtype,
            scalar: is_scalar.then(|| self.scalar_bits()).transpose()?,
            shape: self.shape,
            strides: self.strides,
            start_offset: self.start_offset,
            bin_offset: self.bin_offset,
            bin_size: self.bin_size,
            truncated: self.truncated,
            overwritten: self.overwritten,
        };
        let size = entry.bin_size;
        let whole = entry.whole_size();
        let may_be_short = size == 0 || entry.truncated || entry.overwritten;
        if size > whole || size < whole && !may_be_short {
            return Err(format!("has {size} bytes, but its shape needs {whole}"));
        }
        Ok(entry)
    }

    fn scalar_bits(&self) -> Result<u64, String> {
        let spelled = || scalar::bits(self.dtype, self.value.as_ref()?);
        let bits = self.value_bits.or_else(spelled);
        bits.ok_or_else(|| format!("is a scalar without a value of type {}", self.dtype))
    }
}

fn in_hex<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:#018x}", task.to_bits()))
}

fn by_name<S: Serializer>(dtype: &DataType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(dtype.name())
}

fn quoted<S: Serializer>(bits: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    bits.map(|bits| bits.to_string()).serialize(serializer)
}

fn task_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TaskId, D::Error> {
    wide(deserializer).map(TaskId::from_bits)
}

fn wide<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Wide::deserialize(deserializer).map(|wide| wide.0)
}

fn some_wide<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<Wide>::deserialize(deserializer)?.map(|wide| wide.0))
}

fn data_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
    let known =
        |name: &str| DataType::from_name(name).ok_or_else(|| format!("unknown dtype {name:?}"));
    parse::word(deserializer, known)?.map_err(de::Error::custom)
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
