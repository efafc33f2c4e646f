//! The `.safetensors` format: the length of a JSON header, the header, and each tensor's data.
//!
//! The `safetensors` crate parses, checks and prints the header. The data is streamed here, so
//! taking one tensor from a large file reads only that one.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use simpler_abi::DataType;

use super::array::Array;
use super::error::{Cause, excerpt};
use super::input::Input;
use super::stored::{Scalar, Stored};
use crate::atomic;

/// The format's own limit.
const MAX_HEADER_BYTES: usize = 100_000_000;
/// The header's key for free text, which no tensor may have as its name.
const METADATA_KEY: &str = "__metadata__";
/// Most names that a message lists.
const LISTED_NAMES: usize = 20;

const TYPES: [(Dtype, Scalar); 15] = [
    (Dtype::F64, Scalar::Float64),
    (Dtype::F32, Scalar::Device(DataType::Float32)),
    (Dtype::F16, Scalar::Device(DataType::Float16)),
    (Dtype::BF16, Scalar::Device(DataType::Bfloat16)),
    (Dtype::I64, Scalar::Device(DataType::Int64)),
    (Dtype::I32, Scalar::Device(DataType::Int32)),
    (Dtype::I16, Scalar::Device(DataType::Int16)),
    (Dtype::I8, Scalar::Device(DataType::Int8)),
    (Dtype::U64, Scalar::Device(DataType::Uint64)),
    (Dtype::U32, Scalar::Device(DataType::Uint32)),
    (Dtype::U16, Scalar::Device(DataType::Uint16)),
    (Dtype::U8, Scalar::Device(DataType::Uint8)),
    (Dtype::BOOL, Scalar::Device(DataType::Bool)),
    (Dtype::F8_E4M3, Scalar::Device(DataType::Fp8E4M3Fn)),
    (Dtype::F8_E8M0, Scalar::Device(DataType::Fp8E8M0)),
];

fn read_header(input: &mut Input) -> Result<Metadata, Cause> {
    let length = u64::from_le_bytes(input.read_fixed()?);
    let header = input.read_header(length, MAX_HEADER_BYTES)?;
    serde_json::from_slice(&header).map_err(|error| Cause::Header(excerpt(&error.to_string())))
}

/// The names of the file's tensors, but for `names`, as a list for a message.
pub(super) fn other_names(input: &mut Input, names: &[&str]) -> Result<Option<String>, Cause> {
    let mut others = read_header(input)?.offset_keys();
    others.retain(|it| !names.contains(&it.as_str()));
    Ok((!others.is_empty()).then(|| list(others)))
}

fn list(mut names: Vec<String>) -> String {
    names.sort();
    let listed = names.iter().take(LISTED_NAMES);
    let listed = listed.map(|name| format!("\"{}\"", excerpt(name)));
    let mut text = listed.collect::<Vec<_>>().join(", ");
    if names.len() > LISTED_NAMES {
        text += &format!(" and {} more", names.len() - LISTED_NAMES);
    }
    text
}

pub(super) fn read(input: &mut Input, name: &str, wanted: DataType) -> Result<Stored, Cause> {
    let header = read_header(input)?;
    input.require(header.data_len())?;
    let tensor = choose(&header, name)?;
    let scalar = Scalar::accept(scalar(tensor.dtype), wanted)?;
    // Parsing proved that the tensors lie end to end and that each is as long as its shape says.
    let (start, end) = tensor.data_offsets;
    input.skip(start)?;
    let data = input.read_data(scalar, &tensor.shape)?;
    input.skip(header.data_len() - end)?;
    input.finish()?;
    Ok(Stored {
        scalar,
        shape: tensor.shape.clone(),
        big_endian: false,
        fortran_order: false,
        data,
    })
}

fn choose<'a>(header: &'a Metadata, name: &str) -> Result<&'a TensorInfo, Cause> {
    if let Some(tensor) = header.info(name) {
        return Ok(tensor);
    }
    match Vec::from_iter(header.tensors().into_values())[..] {
        [] => Err(Cause::NoTensors),
        [only] => Ok(only),
        _ => Err(Cause::NoSuchTensor {
            name: excerpt(name),
            names: list(header.offset_keys()),
        }),
    }
}

/// The element type, or the name of one that cannot be read.
fn scalar(dtype: Dtype) -> Result<Scalar, String> {
    match TYPES.iter().find(|row| row.0 == dtype) {
        Some(row) => Ok(row.1),
        None if dtype == Dtype::C64 => Err("complex64".to_owned()),
        None => Err(dtype.to_string()),
    }
}

pub(super) fn write(path: &Path, tensors: &[(&str, &Array)]) -> Result<(), Cause> {
    // With the widest elements first, every tensor is aligned for readers that map the file.
    let mut tensors = tensors.to_vec();
    tensors.sort_by_key(|(_, array)| Reverse(array.data_type().size()));
    let header = encode_header(&tensors)?;
    Ok(atomic::write(path, |out| {
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        let mut data = tensors.iter().map(|(_, array)| array.bytes());
        data.try_for_each(|bytes| out.write_all(bytes))
    })?)
}

fn encode_header(tensors: &[(&str, &Array)]) -> Result<Vec<u8>, Cause> {
    let mut taken = HashSet::from([METADATA_KEY]);
    let mut entries = Vec::new();
    let mut start = 0;
    for &(name, array) in tensors {
        if !taken.insert(name) {
            return Err(Cause::NameTaken(excerpt(name)));
        }
        let scalar = Scalar::Device(array.data_type());
        let row = TYPES.iter().find(|row| row.1 == scalar);
        let &(dtype, _) = row.ok_or_else(|| Cause::Unwritable(scalar.to_string()))?;
        let end = start + array.bytes().len();
        let tensor = TensorInfo {
            dtype,
            shape: array.shape().to_vec(),
            data_offsets: (start, end),
        };
        entries.push((name.to_owned(), tensor));
        start = end;
    }
    let header = Metadata::new(None, entries).map_err(io::Error::other)?;
    let mut json = serde_json::to_vec(&header).map_err(io::Error::other)?;
    json.resize(json.len().next_multiple_of(size_of::<u64>()), b' ');
    Ok(json)
}
