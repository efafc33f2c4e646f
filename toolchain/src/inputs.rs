//! The files and folders that a result depends on, and the digests of their contents.
//!
//! Reading every header at each look-up would cost more than the run that follows. So a digest is
//! stored with its file's [`Stamp`], and is reused for as long as that is the same.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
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
/// A file of this size, such as the compiler, is not read unless it has to be.
const LARGE_BYTES: u64 = 1 << 20;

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

fn stamp(found: &fs::Metadata) -> Stamp {
    let time = |s: i64, ns: i64| (s.wrapping_mul(1_000_000_000).wrapping_add(ns)).cast_unsigned();
    let written = time(found.mtime(), found.mtime_nsec());
    let changed = time(found.ctime(), found.ctime_nsec());
    [found.ino(), found.len(), written, changed]
}

fn changed_at([.., changed]: Stamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(changed)
}

/// Whether any later change will give the file another stamp.
fn is_settled(stamp: Stamp) -> bool {
    changed_at(stamp) + TIME_GRAIN < SystemTime::now()
}

/// A file as it was, or a folder in which some names were no file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    /// A folder's vacant names, each followed by a slash. A file has none.
    vacancies: Vec<u8>,
    pub(crate) digest: Digest,
    stamp: Stamp,
}

impl Input {
    /// A file that has not been read yet.
    pub(crate) fn file(path: PathBuf) -> Self {
        Self::folder(path, [])
    }

    /// A folder that has not been looked at yet.
    pub(crate) fn folder(path: PathBuf, names: impl IntoIterator<Item = OsString>) -> Self {
        let names = names.into_iter();
        Self {
            path,
            vacancies: Vec::from_iter(names.flat_map(|it| [it.as_bytes(), b"/"].concat())),
            digest: 0,
            stamp: NO_STAMP,
        }
    }

    /// The digest of a file that the compiler has just written.
    pub(crate) fn of_result(path: &Path) -> io::Result<Self> {
        Ok(Self {
            digest: digest_file(path)?,
            ..Self::file(PathBuf::new())
        })
    }

    pub(crate) fn vacancies(&self) -> impl Iterator<Item = &OsStr> {
        let names = self.vacancies.split(|&byte| byte == b'/');
        names.filter(|it| !it.is_empty()).map(OsStr::from_bytes)
    }

    pub(crate) fn identify(&self, hasher: &mut Hasher) {
        hasher.text(&self.path).field(&self.vacancies);
        hasher.field(self.digest.to_le_bytes());
    }

    /// Whether it is a file that is gone, or has changed since `start`, as a link to it may have.
    /// A time in the future is only a sign of a file server's clock.
    pub(crate) fn has_changed_since(&self, start: SystemTime) -> bool {
        let has_changed = |found: io::Result<fs::Metadata>| {
            let time = found.map(|it| changed_at(stamp(&it)));
            !time.is_ok_and(|time| time <= start || time > SystemTime::now())
        };
        self.vacancies.is_empty()
            && (has_changed(self.path.metadata()) || has_changed(self.path.symlink_metadata()))
    }

    fn metadata(&self) -> io::Result<fs::Metadata> {
        let found = fs::metadata(&self.path)?;
        match self.vacancies.is_empty() && !found.is_file() {
            true => Err(io::Error::other("it is not a plain file")),
            false => Ok(found),
        }
    }

    /// Digests which of a folder's vacant names are folders. It fails if one is a file.
    fn look_at_folder(&self, stamp: Stamp) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        let mut is_stamp_enough = is_settled(stamp);
        for name in self.vacancies() {
            let path = self.path.join(name);
            let Ok(found) = fs::symlink_metadata(&path) else {
                continue;
            };
            // What a link names can change while the folder does not.
            is_stamp_enough &= !found.is_symlink();
            if path.is_dir() {
                hasher.text(name);
            } else if path.exists() {
                return Err(io::Error::other("a file has appeared in it"));
            }
        }
        Ok(Self {
            digest: hasher.finish(),
            stamp: if is_stamp_enough { stamp } else { NO_STAMP },
            ..self.clone()
        })
    }

    /// Writes `inputs` as records of numbers, a path and vacant names. A zero byte ends each text.
    pub(crate) fn write_all(inputs: &[Self], out: &mut impl Write) -> io::Result<()> {
        inputs.iter().try_for_each(|input| {
            out.write_all(&input.digest.to_le_bytes())?;
            out.write_all(input.stamp.map(u64::to_le_bytes).as_flattened())?;
            out.write_all(
                &[
                    input.path.as_os_str().as_bytes(),
                    &[0],
                    &input.vacancies,
                    &[0],
                ]
                .concat(),
            )
        })
    }

    /// Reads what [`write_all`](Self::write_all) wrote.
    pub(crate) fn parse_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        let mut inputs = Vec::new();
        while !bytes.is_empty() {
            let (digest, rest) = bytes.split_first_chunk::<16>()?;
            let (stamp, rest) = rest.split_first_chunk::<32>()?;
            let mut texts = rest.splitn(3, |&byte| byte == 0);
            inputs.push(Self {
                path: OsStr::from_bytes(texts.next()?).into(),
                vacancies: texts.next()?.to_vec(),
                digest: u128::from_le_bytes(*digest),
                stamp: std::array::from_fn(|at| u64::from_le_bytes(stamp.as_chunks().0[at])),
            });
            bytes = texts.next()?;
        }
        Some(inputs)
    }
}

/// Reads files for one build, whose sources share most of their headers.
#[derive(Debug, Default)]
pub(crate) struct Reader(Mutex<HashMap<(PathBuf, Stamp), Digest>>);

impl Reader {
    /// `input` as it is now.
    pub(crate) fn refresh(&self, input: &Input) -> io::Result<Input> {
        let stamp = stamp(&input.metadata()?);
        if stamp == input.stamp {
            return Ok(input.clone());
        } else if !input.vacancies.is_empty() {
            return input.look_at_folder(stamp);
        }
        let is_settled = is_settled(stamp);
        let key = (input.path.clone(), stamp);
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = known().get(&key).copied();
        let digest = digest.map_or_else(|| digest_file(&input.path), Ok)?;
        if is_settled {
            known().insert(key, digest);
        }
        Ok(Input {
            digest,
            stamp: if is_settled { stamp } else { NO_STAMP },
            ..input.clone()
        })
    }

    /// As [`refresh`](Self::refresh), for an input that has not been read. A large file's stamp
    /// stands for its contents, so that touching one costs a rebuild.
    pub(crate) fn first_look(&self, input: &Input) -> io::Result<Input> {
        let found = input.metadata()?;
        let stamp = stamp(&found);
        if !found.is_file() || found.len() < LARGE_BYTES || !is_settled(stamp) {
            return self.refresh(input);
        }
        let mut hasher = Hasher::default();
        hasher.field(stamp.map(u64::to_le_bytes).as_flattened());
        Ok(Input {
            digest: hasher.finish(),
            stamp,
            ..input.clone()
        })
    }

    /// What [`Input::of_result`] would give for `path` now. A disk can damage a file without
    /// changing its stamp, so that of `written` is trusted only if the file is large.
    pub(crate) fn check(&self, path: &Path, written: &Input) -> io::Result<Input> {
        let mut result = written.clone();
        result.path = path.to_owned();
        if result.metadata()?.len() < LARGE_BYTES {
            return Input::of_result(path);
        }
        Ok(Input {
            path: PathBuf::new(),
            ..self.refresh(&result)?
        })
    }
}

fn digest_file(path: &Path) -> io::Result<Digest> {
    let mut file = File::open(path)?;
    let mut hasher = Hasher::default();
    let mut buffer = [0; 32 << 10];
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finish()),
            Ok(length) => hasher.0.update(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
