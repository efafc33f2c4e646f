//! Compiled code in a file.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::{Error, Result};

/// No image, library or kernel comes near this size.
const MAX_BYTES: u64 = 1 << 30;

/// A kernel's file, or an orchestration function's library.
#[derive(Debug)]
pub struct CodeFile {
    /// Where it is.
    pub path: PathBuf,
    /// The function's symbol, in a library.
    pub symbol: Option<String>,
    contents: OnceLock<Vec<u8>>,
}

impl CodeFile {
    /// Names it, without reading it.
    pub fn new(path: PathBuf, symbol: Option<String>) -> Self {
        Self {
            path,
            symbol,
            contents: OnceLock::new(),
        }
    }

    /// Its bytes as they were when first asked for, so that a device that is opened again runs the
    /// same code.
    pub fn contents(&self) -> Result<&[u8]> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let contents = read(&self.path).map_err(|cause| {
            Error::unavailable(format_args!("cannot read {}: {cause}", self.path.display()))
        })?;
        Ok(self.contents.get_or_init(|| contents))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is not a plain file of at most 1 GiB"));
    }
    let mut contents = Vec::new();
    fs::File::open(path)?
        .take(MAX_BYTES)
        .read_to_end(&mut contents)?;
    Ok(contents)
}
