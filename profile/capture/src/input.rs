//! Opens text as users keep it: plain or gzipped, in UTF-8, or in UTF-16 with a BOM.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::magic::{self, Family, GZIP};

/// How much of an input tells its format.
const HEAD_BYTES: u64 = 32;
/// The longest line of a file with one record a line.
const LINE_BYTES: u64 = 64 << 10;

/// An input could not be read, or does not hold what it should.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
#[non_exhaustive]
pub struct ReadError {
    /// The input.
    pub path: PathBuf,
    /// What went wrong. Bad content has the kind `InvalidData`, and its message gives the place.
    pub cause: io::Error,
}

impl ReadError {
    /// Puts the input's name on a failure.
    pub fn new(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self { path, cause }
    }

    /// An error for bad content.
    pub(crate) fn invalid(path: &Path, problem: String) -> Self {
        Self::new(path, invalid_data(problem))
    }
}

pub(crate) fn invalid_data(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// The text of `raw`, unpacked and without a BOM. UTF-16 becomes UTF-8; other bytes are left alone.
pub(crate) fn decode<'a>(raw: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    crate::cancel::check()?;
    let mut input: Box<dyn Read + 'a> = Box::new(raw);
    let mut head = read_head(&mut input)?;
    if head.starts_with(GZIP) {
        input = Box::new(MultiGzDecoder::new(Cursor::new(head).chain(input)));
        head = read_head(&mut input)?;
    }
    if let Some(found) = magic::identify(&head) {
        let advice = match found.family {
            Family::Compressed | Family::Archive => "; unpack it first",
            Family::Utf32 => "; save it as UTF-8",
            Family::LfsPointer => "; run `git lfs pull`",
            _ => ", not text",
        };
        return Err(invalid_data(format!("it is {}{advice}", found.what)));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(Cursor::new(head).chain(input))))
}

/// All of a small file that a person has written.
pub fn read_text(path: &Path) -> Result<String, ReadError> {
    const MOST_BYTES: usize = 16 << 20;
    let read = || {
        let mut bytes = Vec::new();
        let mut text = decode(File::open(path)?)?.take(MOST_BYTES as u64 + 1);
        if text.read_to_end(&mut bytes)? > MOST_BYTES {
            return Err(invalid_data("it is larger than 16 MiB"));
        }
        String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = good.split(|&byte| byte == b'\n').count();
            invalid_data(format!("line {line}: it is not UTF-8 text"))
        })
    };
    read().map_err(|cause| ReadError::new(path, cause))
}

/// Hands each line of a file that is not blank to `take`, trimmed of all but tabs. A problem that
/// it returns is reported with the line's number.
pub(crate) fn each_line(
    path: &Path,
    mut take: impl FnMut(&str) -> Result<(), String>,
) -> Result<(), ReadError> {
    let mut read = || {
        let mut text = BufReader::new(decode(File::open(path)?)?);
        let mut line = Vec::new();
        for number in 1u64.. {
            line.clear();
            let length = text
                .by_ref()
                .take(LINE_BYTES)
                .read_until(b'\n', &mut line)?;
            let taken = match str::from_utf8(&line) {
                _ if length == 0 => break,
                _ if length as u64 == LINE_BYTES => Err("it is too long to be a record".to_owned()),
                Ok(line) if line.trim().is_empty() => Ok(()),
                Ok(line) => take(line.trim_matches([' ', '\r', '\n'])),
                Err(_) => Err("it is not UTF-8 text".to_owned()),
            };
            taken.map_err(|problem| invalid_data(format!("line {number}: {problem}")))?;
        }
        Ok(())
    };
    read().map_err(|cause| ReadError::new(path, cause))
}

fn read_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Write;

    use super::*;

    pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    }

    fn decoded(bytes: &[u8]) -> io::Result<String> {
        io::read_to_string(decode(bytes)?)
    }

    #[test]
    fn every_packing_and_encoding_gives_the_same_text() {
        let text = "naïve line\n".repeat(100);
        let with_bom = format!("\u{feff}{text}");
        let little = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            text.clone().into_bytes(),
            with_bom.into_bytes(),
            little,
            big,
        ] {
            assert_eq!(decoded(&bytes).unwrap(), text);
            assert_eq!(decoded(&gzip(&bytes)).unwrap(), text);
        }
    }

    #[test]
    fn other_compression_is_refused_by_name() {
        let error = decoded(b"\x28\xb5\x2f\xfd....").unwrap_err();
        assert!(error.to_string().contains("zstd"));
    }
}
