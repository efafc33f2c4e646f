//! Compiled code on disk, shared by all of a user's processes.
//!
//! ```text
//! include-DIGEST/     the embedded headers
//! RECIPE/inputs       the files and folders that the last compile by this recipe depended on
//! RECIPE/NAME-*.so    a result, named by the contents of those
//! RECIPE/NAME-*.sum   its digest; this file's time is that of the result's last use
//! RECIPE/lock         held while compiling, so that processes do the work once
//! partial/            compiles in progress
//! ```
//!
//! Files appear by rename, so a look-up waits for no compile. A damaged `inputs` names no result.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{env, slice};

use simpler_capture::atomic;

use crate::inputs::{Digest, Hasher, Input, Reader};
use crate::lock::Lock;
use crate::recipe::Recipe;
use crate::scratch::{PARTIAL, Scratch};
use crate::survey::Survey;
use crate::{Compiled, Error, Headers, Result, compiler, eviction};

/// The folder that holds this layout.
const VERSION: &str = "compiled-v1";
pub(crate) const INCLUDE: &str = "include-";
pub(crate) const INPUTS: &str = "inputs";
pub(crate) const SUM: &str = "sum";

#[derive(Debug)]
pub(crate) struct Cache {
    root: PathBuf,
    include: PathBuf,
    headers: Headers,
    reader: Reader,
    /// Set once a compile needs the headers.
    unpacked: OnceLock<Lock>,
}

impl Cache {
    /// Names the cache, without touching it.
    pub(crate) fn new(folder: Option<&Path>, headers: Headers) -> Result<Self> {
        let folder = folder.map_or_else(usual_folder, |it| Ok(it.to_owned()))?;
        let root = std::path::absolute(folder.join(VERSION));
        let root = root.map_err(|cause| Error::cache(&folder, cause))?;
        let mut hasher = Hasher::default();
        for (name, contents) in headers {
            hasher.field(name).field(contents);
        }
        Ok(Self {
            include: root.join(format!("{INCLUDE}{:032x}", hasher.finish())),
            root,
            headers,
            reader: Reader::default(),
            unpacked: OnceLock::new(),
        })
    }

    /// Where [`unpack_headers`](Self::unpack_headers) puts them.
    pub(crate) fn include(&self) -> &Path {
        &self.include
    }

    /// Writes the headers that are absent or have been edited.
    pub(crate) fn unpack_headers(&self) -> Result<()> {
        // A header that is replaced under another process's compile keeps that from being cached.
        let cannot_lock = |cause| Error::cache(&self.root, cause);
        let _lock = Lock::exclusive(&self.root.join(PARTIAL)).map_err(cannot_lock)?;
        _ = self
            .unpacked
            .set(Lock::shared(&self.include).map_err(cannot_lock)?);
        for &(name, contents) in self.headers {
            let path = self.include.join(name);
            if !fs::read(&path).is_ok_and(|found| found == contents) {
                let folder = path.parent().unwrap_or(&self.include);
                fs::create_dir_all(folder).map_err(|cause| Error::cache(folder, cause))?;
                atomic::write(&path, |out| out.write_all(contents))
                    .map_err(|error| Error::cache(&path, error.cause))?;
            }
        }
        Ok(())
    }

    pub(crate) fn slot(&self, recipe: Recipe) -> Slot<'_> {
        Slot {
            folder: self.root.join(format!("{:032x}", recipe.digest())),
            cache: self,
            recipe,
        }
    }

    /// Removes what interrupted compiles have left and, if the cache has grown, what no longer fits.
    pub(crate) fn tidy(&self, max_bytes: u64) {
        Scratch::sweep(&self.root);
        if self.unpacked.get().is_some() {
            eviction::trim(&self.root, max_bytes);
        }
    }
}

fn usual_folder() -> Result<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base =
        (named.filter(|it| it.is_absolute())).or_else(|| Some(env::home_dir()?.join(".cache")));
    base.map(|base| base.join("simpler")).ok_or_else(|| {
        Error::unavailable("there is no home folder for the compile cache; set SIMPLER_CACHE_PATH")
    })
}

/// A result that is whole, and is not evicted while this lives.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pin: Lock,
}

impl Entry {
    pub(crate) fn read(mut self) -> Result<Compiled> {
        let mut contents = Vec::new();
        let read = self.pin.0.read_to_end(&mut contents);
        read.map_err(|cause| Error::read(&self.path, cause))?;
        let path = self.path;
        Ok(Compiled { path, contents })
    }
}

/// The results of one recipe.
#[derive(Debug)]
pub(crate) struct Slot<'a> {
    folder: PathBuf,
    recipe: Recipe,
    cache: &'a Cache,
}

fn read_list(path: &Path) -> Option<Vec<Input>> {
    Input::parse_all(&fs::read(path).ok()?)
}

fn write_list(path: &Path, inputs: &[Input]) -> io::Result<()> {
    atomic::write(path, |out| Input::write_all(inputs, out)).map_err(|error| error.cause)
}

/// Tells these paths, with these contents, from any others.
fn identity(inputs: &[Input]) -> Digest {
    let mut hasher = Hasher::default();
    inputs.iter().for_each(|input| input.identify(&mut hasher));
    hasher.finish()
}

impl Slot<'_> {
    /// The result for the files as they are now, if there is one.
    ///
    /// What this writes only speeds up later look-ups or orders evictions, so it may fail: the
    /// cache may be read-only.
    pub(crate) fn find(&self) -> Option<Entry> {
        let list = self.folder.join(INPUTS);
        let listed = read_list(&list)?;
        let current = self.refresh(&listed)?;
        let path = self.result(identity(&current));
        let pin = Lock::pin(&path).ok()?;

        let sum = path.with_extension(SUM);
        let written = read_list(&sum)?.pop()?;
        let found = self.cache.reader.check(&path, &written).ok()?;
        if found.digest != written.digest {
            log::info!("{} in the compile cache is damaged", path.display());
            return None;
        }
        if found != written {
            _ = write_list(&sum, &[found]);
        }
        if current != listed {
            _ = write_list(&list, &current);
        }
        _ = File::open(sum).and_then(|sum| sum.set_modified(SystemTime::now()));
        Some(Entry { path, pin })
    }

    /// Whether one of `folders` has a header that the last compile would have read, had they been
    /// searched first.
    pub(crate) fn is_shadowed_by(&self, folders: &[PathBuf]) -> bool {
        if folders.is_empty() {
            return false;
        }
        let Some(listed) = read_list(&self.folder.join(INPUTS)) else {
            return true;
        };
        // Ours come first, so every name was looked for there or is one of theirs.
        let ours = |path: &Path| Some(path.strip_prefix(&self.cache.include).ok()?.to_owned());
        let mut names = listed
            .iter()
            .filter_map(|it| Some((it, ours(&it.path)?)))
            .flat_map(|(input, below)| match input.vacancies().count() {
                0 => vec![below],
                _ => input.vacancies().map(|name| below.join(name)).collect(),
            });
        names.any(|name| folders.iter().any(|folder| folder.join(&name).exists()))
    }

    /// Compiles, unless another process has just done so.
    pub(crate) fn fill(&self) -> Result<Entry> {
        let cannot_write = |cause| Error::cache(&self.folder, cause);
        let _lock = Lock::exclusive(&self.folder).map_err(cannot_write)?;
        if let Some(entry) = self.find() {
            return Ok(entry);
        }
        let scratch = Scratch::new(&self.cache.root).map_err(cannot_write)?;
        let start = SystemTime::now();
        let survey = Survey::of_compile(&self.recipe, scratch.path());
        let before = survey.and_then(|survey| survey.read(&self.cache.reader));
        let built = compiler::run(&self.recipe, scratch.path(), before.is_ok())?;
        let inputs = before.and_then(|mut inputs| {
            if let Some(report) = &built.link_report {
                let survey = Survey::of_link(&self.recipe, report, scratch.path())?;
                inputs.extend(survey.read(&self.cache.reader)?);
            }
            self.unchanged(&inputs, start)
        });
        if let Err(reason) = &inputs {
            log::info!("{} is not cached: {reason}", self.recipe.source.display());
        }
        self.keep(&built.file, inputs.ok()).map_err(cannot_write)
    }

    /// `inputs`, if they are still what the compile that began at `start` has read.
    fn unchanged(&self, inputs: &[Input], start: SystemTime) -> Result<Vec<Input>, String> {
        let check = |input: &Input| {
            let now = self.cache.reader.refresh(input).ok();
            now.filter(|now| now.digest == input.digest && !now.has_changed_since(start))
                .ok_or_else(|| format!("{} changed meanwhile", input.path.display()))
        };
        inputs.iter().map(check).collect()
    }

    /// Moves `built` into the cache. Without `inputs`, no look-up will find it.
    fn keep(&self, built: &Path, inputs: Option<Vec<Input>>) -> io::Result<Entry> {
        let sum = Input::of_result(built)?;
        let path = self.result(inputs.as_deref().map_or(sum.digest, identity));
        let pin = Lock::pin(built)?;
        fs::rename(built, &path)?;
        if let Some(inputs) = inputs {
            write_list(&path.with_extension(SUM), slice::from_ref(&sum))?;
            write_list(&self.folder.join(INPUTS), &inputs)?;
        }
        Ok(Entry { path, pin })
    }

    fn refresh(&self, inputs: &[Input]) -> Option<Vec<Input>> {
        let inputs = inputs.iter().map(|it| self.cache.reader.refresh(it).ok());
        inputs.collect()
    }

    /// The source's name is kept for the sake of debuggers, profilers and errors.
    fn result(&self, digest: Digest) -> PathBuf {
        let stem = self.recipe.source.file_stem().unwrap_or_default();
        let stem = stem.to_string_lossy();
        let end = self.recipe.extension();
        let plain = |c: &char| c.is_ascii_alphanumeric() || "_-.".contains(*c);
        let stem: String = stem.chars().filter(plain).take(64).collect();
        self.folder.join(format!("{stem}-{digest:032x}.{end}"))
    }
}
