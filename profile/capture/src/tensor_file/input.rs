//! A file or a pipe that is read front to back and must be as long as its header says.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use memmap2::MmapMut;

use super::array::{allocate, byte_length};
use super::error::Cause;
use super::stored::Scalar;

/// How much is read ahead to tell the format.
const HEAD_BYTES: u64 = 512;

pub(super) struct Input {
    bytes: io::Chain<Cursor<Vec<u8>>, File>,
    position: u64,
    /// Known for a regular file, which can also seek.
    length: Option<u64>,
}

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self, Cause> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Cause::Foreign {
                found: "a folder",
                advice: "name an .npy or .safetensors file",
            });
        }
        let mut head = Vec::new();
        (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self {
            bytes: Cursor::new(head).chain(file),
            position: 0,
            length: metadata.is_file().then_some(metadata.len()),
        })
    }

    /// The first bytes of the file.
    pub(super) fn head(&self) -> &[u8] {
        self.bytes.get_ref().0.get_ref()
    }

    /// Fails if fewer than `count` bytes are known to be left.
    pub(super) fn require(&self, count: usize) -> Result<(), Cause> {
        let needed = self.after(count);
        match self.length {
            Some(length) if length < needed => Err(Cause::Truncated { length, needed }),
            _ => Ok(()),
        }
    }

    pub(super) fn read_fixed<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads a header that claims to be `claimed` bytes long, in a format that allows `limit`.
    pub(super) fn read_header(&mut self, claimed: u64, limit: usize) -> Result<Vec<u8>, Cause> {
        let count = usize::try_from(claimed).ok().filter(|&n| n <= limit);
        let too_long = || format!("it claims to be {claimed} bytes long; the limit is {limit}");
        let count = count.ok_or_else(|| Cause::Header(too_long()))?;
        self.require(count)?;
        let mut header = vec![0; count];
        self.fill(&mut header)?;
        Ok(header)
    }

    pub(super) fn read_data(&mut self, scalar: Scalar, shape: &[usize]) -> Result<MmapMut, Cause> {
        self.require(byte_length(scalar, shape)?)?;
        let mut data = allocate(scalar, shape)?;
        self.fill(&mut data)?;
        Ok(data)
    }

    pub(super) fn skip(&mut self, count: usize) -> Result<(), Cause> {
        self.require(count)?;
        let needed = self.after(count);
        if self.length.is_some() && needed > HEAD_BYTES {
            let (head, file) = self.bytes.get_mut();
            head.set_position(HEAD_BYTES);
            self.position = file.seek(SeekFrom::Start(needed))?;
        } else {
            let mut skipped = self.bytes.by_ref().take(count as u64);
            self.position += io::copy(&mut skipped, &mut io::sink())?;
        }
        self.check_reached(needed)
    }

    /// Fails unless the file ends here.
    pub(super) fn finish(&mut self) -> Result<(), Cause> {
        let length = self.position;
        match self.bytes.by_ref().take(1).read_to_end(&mut Vec::new())? {
            0 => Ok(()),
            _ => Err(Cause::Trailing { length }),
        }
    }

    fn fill(&mut self, mut buffer: &mut [u8]) -> Result<(), Cause> {
        let needed = self.after(buffer.len());
        while !buffer.is_empty() {
            match self.bytes.read(buffer) {
                Ok(0) => break,
                Ok(count) => {
                    self.position += count as u64;
                    buffer = &mut buffer[count..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.check_reached(needed)
    }

    fn after(&self, count: usize) -> u64 {
        self.position.saturating_add(count as u64)
    }

    fn check_reached(&self, needed: u64) -> Result<(), Cause> {
        match self.position {
            length if length < needed => Err(Cause::Truncated { length, needed }),
            _ => Ok(()),
        }
    }
}
