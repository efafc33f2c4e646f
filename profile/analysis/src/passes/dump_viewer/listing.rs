//! The table of arguments, with a summary of each tensor's values.

use serde::Serialize;
use simpler_abi::{DataType, TaskId};
use simpler_capture::args_dump::Stage;
use simpler_capture::{FilePath, Provenance};

use super::number::{Number, elements};
use super::{Filter, Viewer, as_hex};
use crate::Error;

/// The arguments that a filter chose.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// The manifest that was read.
    #[serde(skip)]
    pub input: FilePath,
    /// What the user should be told.
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    pub(crate) level: Option<u8>,
    pub(crate) total_args: usize,
    pub(crate) dropped_records: u64,
    pub(crate) args: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub(crate) index: usize,
    #[serde(serialize_with = "as_hex")]
    pub(crate) task_id: TaskId,
    pub(crate) task: String,
    pub(crate) kernels: String,
    /// The label of its task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tensor_label: Option<String>,
    pub(crate) block_num: u16,
    #[serde(serialize_with = "as_name")]
    pub(crate) stage: Stage,
    pub(crate) role: &'static str,
    pub(crate) arg_index: u32,
    pub(crate) dtype: &'static str,
    pub(crate) shape: Box<[u32]>,
    pub(crate) strides: Box<[u32]>,
    pub(crate) start_offset: u64,
    pub(crate) bytes: u64,
    /// Why some or all of a tensor's values are not there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) missing: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<Number>,
    #[serde(flatten)]
    pub(crate) summary: Option<Summary>,
}

fn as_name<S: serde::Serializer>(stage: &Stage, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(stage.name())
}

/// `min` and `max` are of the finite values.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Summary {
    pub(crate) min: Option<Number>,
    pub(crate) max: Option<Number>,
    pub(crate) nan: u64,
    pub(crate) inf: u64,
}

impl Summary {
    fn of(dtype: DataType, payload: &[u8]) -> Self {
        let mut summary = Self::default();
        for bits in elements(dtype, payload) {
            match Number::of(dtype, bits) {
                Number::Float(value) if value.is_nan() => summary.nan += 1,
                Number::Float(value) if value.is_infinite() => summary.inf += 1,
                value => {
                    summary.min = summary.min.filter(|&min| min <= value).or(Some(value));
                    summary.max = summary.max.filter(|&max| max >= value).or(Some(value));
                }
            }
        }
        summary
    }
}

impl Viewer {
    /// Lists what `filter` chooses. A payload that cannot be read costs only its summary.
    pub(crate) fn list(&self, filter: &Filter<'_>) -> Result<Listing, Error> {
        let mut args = Vec::new();
        let mut failure = None;
        for index in self.select(filter)? {
            let entry = &self.dump.entries[index];
            let payload = self.bytes_of(entry);
            let payload = payload
                .map_err(|error| _ = failure.get_or_insert(error))
                .ok();
            args.push(Row {
                index,
                task_id: entry.task,
                task: entry.task.to_string(),
                kernels: self.kernels(entry),
                label: self.task_label(entry).cloned(),
                tensor_label: self.tensor_label(entry).cloned(),
                block_num: entry.block_num,
                stage: entry.stage,
                role: entry.role.name(),
                arg_index: entry.index,
                dtype: entry.dtype.name(),
                shape: entry.shape[..].into(),
                strides: entry.strides[..].into(),
                start_offset: entry.start_offset,
                bytes: entry.bin_size,
                missing: payload
                    .as_ref()
                    .map_or(Some("unreadable"), |_| Self::missing(entry)),
                value: entry.scalar.map(|bits| Number::of(entry.dtype, bits)),
                summary: (payload.filter(|it| !it.is_empty()))
                    .map(|it| Summary::of(entry.dtype, &it)),
            });
        }
        let failure = failure.map(|it| it.to_string());
        Ok(Listing {
            input: self.manifest().into(),
            warnings: self.warnings.iter().cloned().chain(failure).collect(),
            provenance: self.dump.provenance.clone(),
            level: self.dump.level,
            total_args: self.dump.entries.len(),
            dropped_records: self.dump.dropped_records,
            args,
        })
    }
}
