//! The rows of `deps.json`, as the file spells them. The reader and the writer share them.

use std::borrow::Cow;
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use simpler_abi::{Access, DataType, TaskId};

use super::Reason;
use super::views::Dims;
use crate::parse::{self, Wide};

#[derive(Serialize, Deserialize)]
pub(super) struct TaskRow<'a> {
    pub(super) task_id: Id,
    pub(super) scope: Option<Scope>,
    pub(super) early_dispatch: Option<bool>,
    pub(super) kernel_ids: [i64; 3],
    pub(super) block_num: Option<u32>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) sync_start: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Not::not")]
    pub(super) join: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) site: Option<Cow<'a, str>>,
    #[serde(default)]
    pub(super) args: Vec<ArgRow<'a>>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Scope {
    Auto,
    Manual,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ArgRow<'a> {
    pub(super) idx: u32,
    #[serde(rename = "type", with = "AccessName")]
    pub(super) kind: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tensor_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dtype: Option<TypeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) shape: Option<Dims>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) start_offset: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) strides: Option<Dims>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) creator: Option<Id>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Access", rename_all = "SCREAMING_SNAKE_CASE")]
enum AccessName {
    Input,
    Output,
    #[serde(rename = "INOUT")]
    InOut,
    OutputExisting,
    /// It is the only access that some writers have no name for.
    #[serde(alias = "UNKNOWN")]
    NoDep,
    Predicate,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BufferRow<'a> {
    pub(super) tensor_id: Id,
    pub(super) buffer_addr: Id,
    pub(super) version: i32,
    pub(super) dtype: TypeName,
    pub(super) buffer_numel: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<Cow<'a, str>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct EdgeRow {
    pub(super) pred: Id,
    pub(super) succ: Id,
    pub(super) arg: Option<i64>,
    pub(super) source: Source,
    #[serde(skip_deserializing)]
    pub(super) flags: &'static [&'static str],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) overlap: Option<Overlap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tensor_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) consumer_dtype: Option<TypeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) consumer_shape: Option<Dims>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) consumer_start_offset: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) consumer_strides: Option<Dims>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) producer_shape: Option<Dims>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) producer_start_offset: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) producer_strides: Option<Dims>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Explicit,
    Creator,
    Tensormap,
}

#[derive(Clone, Copy, Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Overlap {
    Covered,
    Other,
}

/// A 64-bit id, address or count. It is written in quotes, which keeps it exact in JavaScript.
#[derive(Clone, Copy)]
pub(super) struct Id(pub(super) u64);

impl From<Id> for TaskId {
    fn from(id: Id) -> Self {
        Self::from_bits(id.0)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(self.0))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wide::deserialize(deserializer).map(|wide| Self(wide.0))
    }
}

/// An element type, or `None` for a name that is not known.
#[derive(Clone, Copy)]
pub(super) struct TypeName(pub(super) Option<DataType>);

impl Serialize for TypeName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.map_or("UNKNOWN", DataType::name))
    }
}

impl<'de> Deserialize<'de> for TypeName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse::word(deserializer, DataType::from_name).map(Self)
    }
}
