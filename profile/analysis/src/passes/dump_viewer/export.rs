//! Writes arguments out, one file each: as text, or for NumPy.

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_abi::DataType;
use simpler_capture::args_dump::{Entry, Role};
use simpler_capture::atomic::{self, WriteError};
use simpler_capture::ownership;
use simpler_capture::tensor_file::{self, Array};

use super::listing::missing;
use super::number::{Number, elements, general};
use super::{Filter, Viewer, coordinates, hex, short};
use crate::Error;
use crate::render::text::{Printable, counted};

/// The form of an exported argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A header, the values in rows, and then each value with its coordinates.
    Text,
    /// A NumPy array; a scalar has no dimensions.
    Npy,
}

/// The files that an export wrote.
#[derive(Debug, Serialize)]
pub struct Exported {
    files: Vec<String>,
}

impl Viewer {
    /// Writes what `filter` chooses into `folder`; by default `txt/` or `npy/` in the dump.
    pub fn export(
        &mut self,
        filter: &Filter,
        format: Format,
        folder: Option<&Path>,
    ) -> Result<Exported, Error> {
        let mut chosen = self.select(filter)?;
        let ending = if format == Format::Npy { "npy" } else { "txt" };
        if format == Format::Npy {
            self.keep_whole(&mut chosen)?;
        }
        let folder = folder.map_or_else(|| self.folder().join(ending), PathBuf::from);
        fs::create_dir_all(&folder).map_err(|cause| WriteError::new(&folder, cause))?;
        let mut files = Vec::new();
        for index in chosen {
            let entry = &self.dump.entries[index];
            let path = folder.join(file_stem(entry)).with_extension(ending);
            let payload = self.dump.payload(entry)?;
            (self.warnings).extend(ownership::make_room(&path)?.map(|moved| moved.to_string()));
            match format {
                Format::Text => atomic::write(&path, |out| write_text(out, entry, &payload))?,
                Format::Npy => self.warnings.extend(write_npy(&path, entry, &payload)?),
            }
            files.push(path.display().to_string());
        }
        Ok(Exported { files })
    }

    /// An array cannot say that it lacks values.
    fn keep_whole(&mut self, chosen: &mut Vec<usize>) -> Result<(), Error> {
        let (entries, all) = (&self.dump.entries, chosen.len());
        let Some(reason) = chosen.iter().find_map(|&index| missing(&entries[index])) else {
            return Ok(());
        };
        chosen.retain(|&index| entries[index].is_whole());
        let count = counted(all - chosen.len(), "tensor");
        let message = format!("{count} cannot be .npy for lack of values ({reason})");
        if chosen.is_empty() {
            return Err(Error::NotInDump(message));
        }
        self.warnings.push(message);
        Ok(())
    }
}

impl Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.files.iter()).try_for_each(|file| writeln!(f, "{}", Printable(file)))
    }
}

fn file_stem(entry: &Entry) -> String {
    let role = match entry.role {
        Role::Input => "in",
        Role::Output => "out",
        Role::Inout => "inout",
    };
    let (task, stage) = (hex(entry.task), short(entry.stage));
    format!("task_{task}_{stage}_{role}{}", entry.index)
}

fn is_small_float(dtype: DataType) -> bool {
    use DataType::{Fp4E2M1, Fp8E4M3Fn, Fp8E8M0};
    matches!(dtype, Fp8E4M3Fn | Fp8E8M0 | Fp4E2M1)
}

/// Returns a note on each conversion.
fn write_npy(path: &Path, entry: &Entry, payload: &[u8]) -> Result<Vec<String>, Error> {
    let (mut dtype, mut notes) = (entry.dtype, Vec::new());
    if is_small_float(dtype) {
        let path = path.display();
        notes.push(format!(
            "{path}: holds raw bytes, since NumPy has no {dtype}"
        ));
        dtype = DataType::Uint8;
    }
    let shape = entry.shape.iter().map(|&it| it as usize).collect();
    let mut array = Array::zeros(dtype, shape)?;
    let scalar = entry.scalar.map(u64::to_le_bytes);
    let bytes = scalar.as_ref().map_or(payload, |it| &it[..dtype.size()]);
    array.bytes_mut().copy_from_slice(bytes);
    notes.extend(tensor_file::write(path, &[("", &array)])?);
    Ok(notes)
}

fn write_text(out: &mut impl Write, entry: &Entry, payload: &[u8]) -> io::Result<()> {
    let header: [(&str, &dyn Display); 10] = [
        ("task_id", &hex(entry.task)),
        ("role", &entry.role.name()),
        ("stage", &entry.stage.name()),
        ("arg_index", &entry.index),
        ("dtype", &entry.dtype),
        ("kind", &entry.kind()),
        ("is_contiguous", &python_bool(entry.is_contiguous())),
        ("shape", &format_args!("{:?}", entry.shape)),
        ("strides", &format_args!("{:?}", entry.strides)),
        ("start_offset", &entry.start_offset),
    ];
    for (key, value) in header {
        writeln!(out, "# {key}: {value}")?;
    }
    if entry.overwritten {
        return writeln!(out, "# DATA OVERWRITTEN before it reached the host");
    }
    if entry.truncated {
        let (held, whole) = (entry.bin_size, entry.whole_size());
        writeln!(out, "# DATA TRUNCATED to {held} of {whole} bytes")?;
    }
    match entry.scalar {
        Some(bits) if entry.dtype == DataType::Bool => writeln!(out, "# value: {}", bits != 0),
        Some(bits) => writeln!(out, "# value: {}", Number::of(entry.dtype, bits)),
        None if payload.is_empty() => writeln!(out, "# (no data)"),
        None => write_values(out, entry, payload),
    }
}

/// Values are spelled again for each pass, since their text is many times their size.
fn write_values(out: &mut impl Write, entry: &Entry, payload: &[u8]) -> io::Result<()> {
    let values = || (0..).zip(elements(entry.dtype, payload).map(|it| spell(entry.dtype, it)));
    let width = values().map(|(_, text)| text.len()).max().unwrap_or(0);
    let row = entry.shape.last().map_or(1, |&length| u64::from(length));
    write!(out, "\n# Overview:")?;
    for (flat, text) in values() {
        let gap = if flat % row == 0 { '\n' } else { ' ' };
        write!(out, "{gap}{text:>width$}")?;
    }
    writeln!(out, "\n\n# Detail:")?;
    values()
        .try_for_each(|(flat, text)| writeln!(out, "{:?} {text}", coordinates(flat, &entry.shape)))
}

fn spell(dtype: DataType, bits: u64) -> String {
    match (dtype, Number::of(dtype, bits)) {
        _ if is_small_float(dtype) => format!("{bits:#04x}"),
        (DataType::Bool, _) => python_bool(bits != 0).to_owned(),
        (DataType::Bfloat16, Number::Float(value)) => general(value.into(), 3),
        (DataType::Float16, Number::Float(value)) => general(value.into(), 4),
        (_, Number::Float(value)) => general(value.into(), 6),
        (_, integer) => integer.to_string(),
    }
}

fn python_bool(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}
