//! NumPy's `.npy` format: a magic string, a version, a Python dictionary, and the data.
//!
//! The dictionary has three flat entries and is parsed here. The `npyz` crate multiplies the shape
//! unchecked, so a damaged header would make it panic.

use std::io::Write;
use std::path::Path;

use simpler_abi::DataType;

use super::array::{Array, byte_length};
use super::convert::conversion;
use super::error::{Cause, excerpt};
use super::input::Input;
use super::stored::{Scalar, Stored};
use crate::atomic;

pub(super) const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// Only structured types with thousands of fields come near this.
const MAX_HEADER_BYTES: usize = 1 << 20;
/// NumPy's own limit.
const MAX_RANK: usize = 64;
/// NumPy pads the header so that the data starts at a multiple of this.
const DATA_ALIGNMENT: usize = 64;

/// Type strings, without the byte order.
const TYPES: [(&str, Scalar); 12] = [
    ("f8", Scalar::Float64),
    ("f4", Scalar::Device(DataType::Float32)),
    ("f2", Scalar::Device(DataType::Float16)),
    ("i8", Scalar::Device(DataType::Int64)),
    ("i4", Scalar::Device(DataType::Int32)),
    ("i2", Scalar::Device(DataType::Int16)),
    ("i1", Scalar::Device(DataType::Int8)),
    ("u8", Scalar::Device(DataType::Uint64)),
    ("u4", Scalar::Device(DataType::Uint32)),
    ("u2", Scalar::Device(DataType::Uint16)),
    ("u1", Scalar::Device(DataType::Uint8)),
    ("b1", Scalar::Device(DataType::Bool)),
];

fn read_header_text(input: &mut Input) -> Result<String, Cause> {
    let length = match input.read_fixed::<{ MAGIC.len() + 2 }>()? {
        [.., 1, 0] => u16::from_le_bytes(input.read_fixed()?).into(),
        [.., 2 | 3, 0] => u32::from_le_bytes(input.read_fixed()?).into(),
        [.., major, minor] => return Err(Cause::Version(major, minor)),
    };
    let text = input.read_header(length, MAX_HEADER_BYTES)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Whether more follows the first array, as when `numpy.save` is given one open file twice.
pub(super) fn has_several_arrays(input: &mut Input) -> bool {
    let mut skip_first = || {
        let text = read_header_text(input).ok()?;
        let header = Header::parse(&text)?;
        let bytes = byte_length(header.scalar().ok()?, &header.shape).ok()?;
        input.skip(bytes).ok()
    };
    skip_first().is_some() && input.finish().is_err()
}

pub(super) fn read(input: &mut Input, wanted: DataType) -> Result<Stored, Cause> {
    let text = read_header_text(input)?;
    let header = Header::parse(&text).ok_or_else(|| Cause::Header(excerpt(text.trim())))?;
    let scalar = Scalar::accept(header.scalar(), wanted)?;
    let data = input.read_data(scalar, &header.shape)?;
    input.finish()?;
    Ok(Stored {
        scalar,
        shape: header.shape,
        big_endian: header.descr.is_some_and(|descr| descr.starts_with('>')),
        fortran_order: header.fortran_order,
        data,
    })
}

struct Header<'a> {
    /// The type string; a structured type has none.
    descr: Option<&'a str>,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let entries = text.trim_ascii().strip_prefix('{')?.strip_suffix('}')?;
        let mut descr = None;
        let mut fortran_order = None;
        let mut shape = None;
        for entry in items(entries) {
            let (key, value) = entry.split_once(':')?;
            match (unquote(key.trim_ascii())?, value.trim_ascii()) {
                ("descr", fields) if fields.starts_with('[') => descr = Some(None),
                ("descr", value) => descr = Some(Some(unquote(value)?)),
                ("fortran_order", "True") => fortran_order = Some(true),
                ("fortran_order", "False") => fortran_order = Some(false),
                ("shape", value) => shape = Some(parse_shape(value)?),
                _ => return None,
            }
        }
        Some(Self {
            descr: descr?,
            fortran_order: fortran_order?,
            shape: shape?,
        })
    }

    /// The element type, or the name of one that cannot be read.
    fn scalar(&self) -> Result<Scalar, String> {
        let descr = self.descr.ok_or("structured")?;
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        if let Some(row) = TYPES.iter().find(|row| row.0 == code) {
            return Ok(row.1);
        }
        let kind = match code.as_bytes() {
            b"V2" => "untyped (probably bfloat16)",
            b"f12" | b"f16" => "long double",
            [b'c', ..] => "complex",
            [b'S' | b'U', ..] => "string",
            [b'O', ..] => "Python object",
            [b'M' | b'm', ..] => "date or time",
            [b'V', ..] => "untyped",
            _ => "unknown",
        };
        Err(format!("'{}' {kind}", excerpt(descr)))
    }
}

/// Splits at the commas that are outside brackets and quotes. The last item may have one too.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut quote = None;
    let ends_item = move |character| {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && quote.is_none()
    };
    let items = text.trim_ascii().split_terminator(ends_item);
    items.map(str::trim_ascii)
}

fn unquote(text: &str) -> Option<&str> {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"'))
}

fn parse_shape(tuple: &str) -> Option<Vec<usize>> {
    let lengths = items(tuple.strip_prefix('(')?.strip_suffix(')')?);
    // Python 2 wrote long integers as `3L`.
    let shape = lengths.map(|length| length.strip_suffix('L').unwrap_or(length).parse().ok());
    let shape: Vec<_> = shape.collect::<Option<_>>()?;
    (shape.len() <= MAX_RANK).then_some(shape)
}

/// Returns the notes for the user.
pub(super) fn write(path: &Path, tensors: &[(&str, &Array)]) -> Result<Vec<String>, Cause> {
    let [(_, array)] = tensors else {
        return Err(Cause::NotOneArray(tensors.len()));
    };
    let scalar = Scalar::Device(array.data_type());
    let shape = array.shape();
    if array.data_type() != DataType::Bfloat16 {
        write_data(path, scalar, shape, array.bytes())?;
        return Ok(Vec::new());
    }
    let widen = conversion(scalar, DataType::Float32).expect("both types are floats");
    let wide = widen(array.bytes(), shape)?;
    write_data(path, Scalar::Device(DataType::Float32), shape, &wide)?;
    let note = "converted from bfloat16 to float32, since NumPy has no bfloat16";
    Ok(vec![note.to_owned()])
}

fn write_data(path: &Path, scalar: Scalar, shape: &[usize], data: &[u8]) -> Result<(), Cause> {
    let header = encode_header(scalar, shape)?;
    Ok(atomic::write(path, |out| {
        out.write_all(&header)?;
        out.write_all(data)
    })?)
}

fn encode_header(scalar: Scalar, shape: &[usize]) -> Result<Vec<u8>, Cause> {
    let row = TYPES.iter().find(|row| row.1 == scalar);
    let (code, _) = row.ok_or_else(|| Cause::Unwritable(scalar.to_string()))?;
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        let limit = MAX_RANK;
        return Err(Cause::Rank { rank, limit });
    }
    let order = if scalar.size() == 1 { '|' } else { '<' };
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    let lengths = lengths.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({lengths}), }}");

    let mut header = [&MAGIC[..], &[1, 0]].concat();
    let text_start = header.len() + size_of::<u16>();
    let data_start = (text_start + text.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let length = u16::try_from(data_start - text_start).expect("the rank is bounded");
    header.extend(length.to_le_bytes());
    header.extend(text.bytes());
    header.resize(data_start - 1, b' ');
    header.push(b'\n');
    Ok(header)
}
