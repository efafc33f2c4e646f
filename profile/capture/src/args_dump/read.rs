//! Reads a manifest row by row, and a payload when it is asked for.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use arrayvec::ArrayVec;
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny};
use serde_json::Value;
use simpler_abi::{Cycles, DataType};

use super::entry::Dims;
use super::{Dump, Entry, Role, Stage, scalar};
use crate::ReadError;
use crate::file_names::{ARGS_DUMP, ARGS_MANIFEST, ARGS_PAYLOADS};
use crate::input::invalid_data;
use crate::parse::{self, Each, Wide};

impl Dump {
    /// Reads the dump at `path`: a manifest, its folder, or a capture folder.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let manifest = find_manifest(path)?;
        let Document(mut dump) = parse::file(&manifest)?;
        dump.payloads = dump.payloads.map(|name| manifest.with_file_name(name));
        dump.manifest = manifest;
        Ok(dump)
    }

    /// The bytes that the dump holds of `entry`, which are none if they were overwritten.
    pub fn payload(&self, entry: &Entry) -> Result<Vec<u8>, ReadError> {
        if entry.bin_size == 0 || entry.overwritten {
            return Ok(Vec::new());
        }
        let Some(path) = &self.payloads else {
            let problem = format!("task {} has a payload, but bin_file is null", entry.task);
            return Err(ReadError::invalid(&self.manifest, problem));
        };
        read_payload(path, entry).map_err(|cause| ReadError::new(path, cause))
    }
}

fn find_manifest(path: &Path) -> Result<PathBuf, ReadError> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let places = [path.to_owned(), path.join(ARGS_DUMP)].map(|it| it.join(ARGS_MANIFEST));
    let mut places = (places.into_iter()).flat_map(|it| [it.clone(), it.with_extension("json.gz")]);
    places.find(|it| it.exists()).ok_or_else(|| {
        let problem = format!("it holds no {ARGS_MANIFEST}; record one with --dump-args");
        ReadError::new(path, io::Error::new(io::ErrorKind::NotFound, problem))
    })
}

fn read_payload(path: &Path, entry: &Entry) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let (start, size, length) = (entry.bin_offset, entry.bin_size, file.metadata()?.len());
    if start.checked_add(size).is_none_or(|end| end > length) {
        return Err(invalid_data(format!(
            "it is cut short: it has {length} bytes, and argument {} of task {} has {size} \
             from offset {start}",
            entry.index, entry.task
        )));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX))?;
    file.seek(SeekFrom::Start(start))?;
    match file.take(size).read_to_end(&mut bytes)? as u64 {
        read if read == size => Ok(bytes),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

struct Document(Dump);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Dump {
            payloads: Some(ARGS_PAYLOADS.into()),
            ..Dump::default()
        }))
    }
}

impl<'de> de::Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with args")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let dump = &mut self.0;
        let mut has_args = false;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "args" | "tensors" if !has_args => {
                    has_args = true;
                    map.next_value_seed(Each::new(|record: Record| {
                        let index = dump.entries.len();
                        let entry = record.into_entry();
                        (dump.entries).push(entry.map_err(|it| format!("{key}[{index}] {it}"))?);
                        Ok(())
                    }))?;
                }
                "bin_format" => _ = map.next_value::<BinFormat>()?,
                "bin_file" => dump.payloads = map.next_value()?,
                "dump_args_level" => dump.level = map.next_value()?,
                "dropped_records" => dump.dropped_records = map.next_value()?,
                "runtime" => dump.provenance.runtime = map.next_value()?,
                "platform" => dump.provenance.platform = map.next_value()?,
                "clock" => dump.provenance.clock = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        if !has_args {
            return Err(de::Error::missing_field("args"));
        }
        if dump.payloads.as_deref().is_some_and(|it| !is_file_name(it)) {
            return Err(de::Error::custom("bin_file must be a file's bare name"));
        }
        Ok(self)
    }
}

fn is_file_name(path: &Path) -> bool {
    let parts: Vec<_> = path.components().collect();
    matches!(parts[..], [Component::Normal(_)])
}

/// Any other layout would be misread, so it is refused.
#[derive(Deserialize)]
struct BinFormat {
    #[serde(rename = "type")]
    _layout: Layout,
    #[serde(rename = "byte_order")]
    _byte_order: ByteOrder,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    LogicalContiguous,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ByteOrder {
    LittleEndian,
}

#[derive(Deserialize)]
struct Record {
    task_id: Wide,
    #[serde(default)]
    func_id: ArrayVec<i32, 3>,
    block_num: Option<u16>,
    arg_index: u32,
    role: Role,
    stage: Stage,
    taken_at: Option<u64>,
    kind: Option<Kind>,
    #[serde(deserialize_with = "data_type")]
    dtype: DataType,
    /// Null is NaN, which a missing key is not.
    #[serde(default, deserialize_with = "present")]
    value: Option<Value>,
    value_bits: Option<Wide>,
    shape: Dims,
    strides: Dims,
    start_offset: Wide,
    bin_offset: u64,
    bin_size: u64,
    #[serde(default)]
    truncated: bool,
    #[serde(default)]
    overwritten: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Tensor,
    Scalar,
}

impl Record {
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
            task: self.task_id.into(),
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
            start_offset: self.start_offset.0,
            bin_offset: self.bin_offset,
            bin_size: self.bin_size,
            truncated: self.truncated,
            overwritten: self.overwritten,
        };
        let (size, whole) = (entry.bin_size, entry.whole_size());
        let may_be_short = size == 0 || entry.truncated || entry.overwritten;
        if size > whole || size < whole && !may_be_short {
            return Err(format!("has {size} bytes, but its shape needs {whole}"));
        }
        Ok(entry)
    }

    fn scalar_bits(&self) -> Result<u64, String> {
        let spelled = || scalar::bits(self.dtype, self.value.as_ref()?);
        let bits = self.value_bits.map(|it| it.0).or_else(spelled);
        bits.ok_or_else(|| format!("is a scalar without a value of type {}", self.dtype))
    }
}

fn data_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
    let known =
        |name: &str| DataType::from_name(name).ok_or_else(|| format!("unknown dtype {name:?}"));
    parse::word(deserializer, known)?.map_err(de::Error::custom)
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
