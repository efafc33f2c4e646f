//! The files that went into a result, and the digests of their contents.
//!
//! Reading every header at each look-up would cost more than the run that follows. So a digest is
//! stored with its file's [`Stamp`], and is reused for as long as that is the same.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest as _, Sha256};

/// Within this time of a change, another may leave a file's times as they are.
const TIME_GRAIN: Duration = Duration::from_secs(2);

/// 128 bits of a SHA-256.
pub(crate) type Digest = u128;

/// Digests a sequence of fields, so that no two sequences run together into the same bytes.
#[derive(Default)]
pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub(crate) fn text(&mut self, text: impl AsRef<OsStr>) -> &mut Self {
        self.field(text.as_ref().as_bytes())
    }

    pub(crate) fn finish(self) -> Digest {
        let digest = self.0.finalize();
        u128::from_le_bytes(std::array::from_fn(|byte| digest[byte]))
    }
}

/// Inode, size, and the times of the last write and the last change. No program can set the last.
type Stamp = [u64; 4];

/// Matches no file.
const NO_STAMP: Stamp = [0; 4];

fn stamp(path: &Path) -> io::Result<Stamp> {
    let found = fs::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let time = |s: i64, ns: i64| (s.wrapping_mul(1_000_000_000).wrapping_add(ns)).cast_unsigned();
    let written = time(found.mtime(), found.mtime_nsec());
    let changed = time(found.ctime(), found.ctime_nsec());
    Ok([found.ino(), found.len(), written, changed])
}

fn changed_at([.., changed]: Stamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(changed)
}

/// A file, as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) digest: Digest,
    stamp: Stamp,
}

impl Input {
    /// A file that has not been read yet.
    pub(crate) fn unread(path: PathBuf) -> Self {
        Self {
            path,
            digest: 0,
            stamp: NO_STAMP,
        }
    }

    /// Whether the file is gone, or has changed since `start`. A time in the future is only a sign
    /// of a file server's clock.
    pub(crate) fn has_changed_since(&self, start: SystemTime) -> bool {
        let time = stamp(&self.path).map(changed_at);
        !time.is_ok_and(|time| time <= start || time > SystemTime::now())
    }

    /// Writes `inputs` as records of numbers and then a path, each ended by a zero byte.
    pub(crate) fn write_all(inputs: &[Self], out: &mut impl Write) -> io::Result<()> {
        inputs.iter().try_for_each(|input| {
            out.write_all(&input.digest.to_le_bytes())?;
            out.write_all(input.stamp.map(u64::to_le_bytes).as_flattened())?;
            out.write_all(input.path.as_os_str().as_bytes())?;
            out.write_all(&[0])
        })
    }

    /// Reads what [`write_all`](Self::write_all) wrote.
    pub(crate) fn parse_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        let mut inputs = Vec::new();
        while !bytes.is_empty() {
            let (digest, rest) = bytes.split_first_chunk::<16>()?;
            let (stamp, rest) = rest.split_first_chunk::<32>()?;
            let (path, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            inputs.push(Self {
                path: OsStr::from_bytes(path).into(),
                digest: u128::from_le_bytes(*digest),
                stamp: std::array::from_fn(|at| u64::from_le_bytes(stamp.as_chunks().0[at])),
            });
            bytes = &rest[1..];
        }
        Some(inputs)
    }
}

/// Reads files for one build, whose sources share most of their headers.
#[derive(Debug, Default)]
pub(crate) struct Reader(Mutex<HashMap<Stamp, Digest>>);

impl Reader {
    /// `input` as it is now.
    pub(crate) fn refresh(&self, input: &Input) -> io::Result<Input> {
        let (path, stamp) = (input.path.clone(), stamp(&input.path)?);
        let is_settled = changed_at(stamp) + TIME_GRAIN < SystemTime::now();
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = match stamp == input.stamp {
            true => Some(input.digest),
            false => known().get(&stamp).copied(),
        };
        let digest = digest.map_or_else(|| digest_file(&path), Ok)?;
        if is_settled && stamp != input.stamp {
            known().insert(stamp, digest);
        }
        Ok(Input {
            path,
            digest,
            stamp: if is_settled { stamp } else { NO_STAMP },
        })
    }
}

fn digest_file(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Hasher::default(), [0; 32 << 10]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finish()),
            Ok(length) => hasher.0.update(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// The files under `folder` that an `#include` could find in place of one of `inputs`. A compiler
/// does not list where it looked in vain, so without these a new header would go unnoticed.
pub(crate) fn rivals(folder: &Path, inputs: &[Input]) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names: HashSet<_> = entries.map(|entry| entry.file_name()).collect();
    let mut rivals = Vec::new();
    for input in inputs {
        let mut parts = input.path.iter();
        while let Some(part) = parts.next() {
            if names.contains(part) {
                let mut rival = folder.join(part);
                rival.extend(parts.clone());
                rivals.extend(rival.is_file().then_some(rival));
            }
        }
    }
    rivals
}
