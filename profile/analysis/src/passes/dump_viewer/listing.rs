//! The table of arguments, with a summary of each tensor's values.

use std::fmt::{self, Display};

use serde::Serialize;
use simpler_abi::{DataType, TaskId};
use simpler_capture::Provenance;
use simpler_capture::args_dump::{Entry, Stage};

use super::number::{Number, elements};
use super::{Filter, Viewer, as_hex, short};
use crate::Error;
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, counted};

/// The arguments that a filter chose.
#[derive(Debug, Serialize)]
pub struct Listing<'a> {
    #[serde(flatten)]
    provenance: &'a Provenance,
    level: Option<u8>,
    total_args: usize,
    dropped_records: u64,
    args: Vec<Row<'a>>,
}

#[derive(Debug, Serialize)]
struct Row<'a> {
    index: usize,
    #[serde(serialize_with = "as_hex")]
    task_id: TaskId,
    kernels: String,
    block_num: u16,
    #[serde(serialize_with = "as_name")]
    stage: Stage,
    role: &'static str,
    arg_index: u32,
    dtype: &'static str,
    shape: &'a [u32],
    strides: &'a [u32],
    start_offset: u64,
    bytes: u64,
    /// Why some or all of a tensor's values are not there.
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Number>,
    #[serde(flatten)]
    summary: Option<Summary>,
}

fn as_name<S: serde::Serializer>(stage: &Stage, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(stage.name())
}

/// `min` and `max` are of the finite values.
#[derive(Debug, Default, Serialize)]
struct Summary {
    min: Option<Number>,
    max: Option<Number>,
    nan: u64,
    inf: u64,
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

/// Why the dump lacks some of the entry's values, if it does.
pub(super) fn missing(entry: &Entry) -> Option<&'static str> {
    match entry {
        _ if entry.is_whole() => None,
        _ if entry.overwritten => Some("overwritten"),
        _ if entry.truncated => Some("truncated"),
        _ => Some("no payload"),
    }
}

impl Viewer {
    /// Lists what `filter` chooses. A payload that cannot be read costs only its summary.
    pub fn list(&mut self, filter: &Filter) -> Result<(Listing<'_>, &[String]), Error> {
        let (mut args, mut failure) = (Vec::new(), None);
        for index in self.select(filter)? {
            let entry = &self.dump.entries[index];
            let payload = self.dump.payload(entry);
            let payload = payload
                .map_err(|error| _ = failure.get_or_insert(error))
                .ok();
            args.push(Row {
                index,
                task_id: entry.task,
                kernels: self.kernels(entry),
                block_num: entry.block_num,
                stage: entry.stage,
                role: entry.role.name(),
                arg_index: entry.index,
                dtype: entry.dtype.name(),
                shape: &entry.shape,
                strides: &entry.strides,
                start_offset: entry.start_offset,
                bytes: entry.bin_size,
                missing: payload
                    .as_ref()
                    .map_or(Some("unreadable"), |_| missing(entry)),
                value: entry.scalar.map(|bits| Number::of(entry.dtype, bits)),
                summary: (payload.filter(|it| !it.is_empty()))
                    .map(|it| Summary::of(entry.dtype, &it)),
            });
        }
        self.warnings.extend(failure.map(|it| it.to_string()));
        let listing = Listing {
            provenance: &self.dump.provenance,
            level: self.dump.level,
            total_args: self.dump.entries.len(),
            dropped_records: self.dump.dropped_records,
            args,
        };
        Ok((listing, &self.warnings))
    }
}

impl Listing<'_> {
    pub(crate) fn table(&self) -> Table {
        let mut table = Table::new([
            ("idx", Right),
            ("task", Left),
            ("kernel", Left),
            ("stage", Left),
            ("role", Left),
            ("arg", Right),
            ("dtype", Left),
            ("shape", Left),
            ("bytes", Right),
            ("min", Right),
            ("max", Right),
            ("NaN", Right),
            ("Inf", Right),
            ("note", Left),
        ]);
        for row in &self.args {
            let summary = row.summary.as_ref();
            table.row(&[
                &row.index,
                &row.task_id,
                &row.kernels,
                &short(row.stage),
                &row.role,
                &row.arg_index,
                &row.dtype,
                &format_args!("{:?}", row.shape),
                &row.bytes,
                &or_dash(summary.and_then(|it| it.min)),
                &or_dash(summary.and_then(|it| it.max)),
                &or_dash(summary.map(|it| it.nan)),
                &or_dash(summary.map(|it| it.inf)),
                &fmt::from_fn(|f| match row.value {
                    Some(value) => write!(f, "= {value}"),
                    None => f.write_str(row.missing.unwrap_or("")),
                }),
            ]);
        }
        table
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, total) = (self.table(), counted(self.total_args, "argument"));
        writeln!(f, "{table}{} of {total}", self.args.len())
    }
}

fn or_dash(value: Option<impl Display>) -> impl Display {
    fmt::from_fn(move |f| match &value {
        Some(value) => value.fmt(f),
        None => f.write_str("-"),
    })
}
