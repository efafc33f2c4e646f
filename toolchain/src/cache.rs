//! Compiled code on disk, shared by all of a user's processes.
//!
//! ```text
//! include-DIGEST/     the embedded headers
//! RECIPE/inputs       the files that the last compile by this recipe read
//! RECIPE/NAME-*.so    a result, named by the contents of the files that went into it
//! RECIPE/lock         held while compiling, so that processes do the work once
//! RECIPE/partial*/    a compile in progress, or one that was interrupted
//! ```
//!
//! Files appear by rename and results never change, so a look-up takes no lock. Code that differs
//! has another path, which matters since `dlopen` knows a library by its path.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, process};

use simpler_artifacts::atomic;

use crate::inputs::{self, Hasher, Input, Reader};
use crate::recipe::Recipe;
use crate::{Error, Headers, Result, compiler};

/// The folder that holds this layout.
const VERSION: &str = "compiled-v1";
const PARTIAL: &str = "partial";

#[derive(Debug)]
pub(crate) struct Cache {
    root: PathBuf,
    include: PathBuf,
    headers: Headers,
    reader: Reader,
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
            include: root.join(format!("include-{:032x}", hasher.finish())),
            root,
            headers,
            reader: Reader::default(),
        })
    }

    /// Where [`unpack_headers`](Self::unpack_headers) puts them.
    pub(crate) fn include(&self) -> &Path {
        &self.include
    }

    /// Writes the headers that are absent or have been edited.
    pub(crate) fn unpack_headers(&self) -> Result<()> {
        // A header that is replaced under another process's compile keeps that from being cached.
        let _lock = lock(&self.include)?;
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
            reader: &self.reader,
            recipe,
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

/// Creates `folder` and waits for its lock, which ends with the process at the latest. `None` on a
/// file system that has no locks, where work is only repeated.
fn lock(folder: &Path) -> Result<Option<File>> {
    let file = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let file = file.map_err(|cause| Error::cache(folder, cause))?;
    Ok(file.lock().is_ok().then_some(file))
}

/// The results of one recipe.
#[derive(Debug)]
pub(crate) struct Slot<'a> {
    folder: PathBuf,
    recipe: Recipe,
    reader: &'a Reader,
}

impl Slot<'_> {
    /// The result for the files as they are now, if there is one.
    pub(crate) fn find(&self) -> Option<PathBuf> {
        let listed = Input::parse_all(&fs::read(self.folder.join("inputs")).ok()?)?;
        let current = self.refresh(&listed)?;
        let result = self.result(&current);
        fs::metadata(&result).ok().filter(|it| it.len() > 0)?;
        if current != listed {
            // This only makes the next look-up faster, and the cache may be read-only.
            let _ = self.list(&current);
        }
        Some(result)
    }

    /// Compiles, unless another process has just done so.
    pub(crate) fn fill(&self) -> Result<PathBuf> {
        let lock = lock(&self.folder)?;
        if let Some(result) = self.find() {
            return Ok(result);
        }
        if lock.is_some() {
            self.remove_partials();
        }
        let cannot_write = |cause| Error::cache(&self.folder, cause);
        let partial = tempfile::TempDir::with_prefix_in(PARTIAL, &self.folder);
        let (partial, start) = (partial.map_err(cannot_write)?, SystemTime::now());
        let (built, read) = compiler::run(&self.recipe, partial.path())?;
        let read = read.map(|files| files.into_iter().map(Input::unread).collect::<Vec<_>>());
        let inputs = read.and_then(|read| self.refresh(&read));
        let inputs = inputs.filter(|all| !all.iter().any(|it| it.has_changed_since(start)));
        self.keep(&built, inputs.as_deref()).map_err(cannot_write)
    }

    /// Moves `built` into the cache. If what went into it is in doubt, no look-up will find it.
    fn keep(&self, built: &Path, inputs: Option<&[Input]>) -> io::Result<PathBuf> {
        let result = inputs.map_or_else(|| self.unlisted(), |inputs| self.result(inputs));
        File::open(built)?.sync_data()?;
        fs::rename(built, &result)?;
        inputs.map_or(Ok(()), |inputs| self.list(inputs))?;
        Ok(result)
    }

    fn refresh(&self, inputs: &[Input]) -> Option<Vec<Input>> {
        let inputs = inputs.iter().map(|input| self.reader.refresh(input).ok());
        inputs.collect()
    }

    fn list(&self, inputs: &[Input]) -> io::Result<()> {
        let path = self.folder.join("inputs");
        atomic::write(&path, |out| Input::write_all(inputs, out)).map_err(|error| error.cause)
    }

    fn result(&self, inputs: &[Input]) -> PathBuf {
        let mut hasher = Hasher::default();
        for input in inputs {
            hasher.text(&input.path).field(input.digest.to_le_bytes());
        }
        let folders = self.recipe.user_dirs.iter();
        for rival in folders.flat_map(|folder| inputs::rivals(folder, inputs)) {
            hasher.text(rival);
        }
        self.named(hasher)
    }

    fn unlisted(&self) -> PathBuf {
        let mut hasher = Hasher::default();
        hasher.field(format!("{} {:?}", process::id(), SystemTime::now()));
        self.named(hasher)
    }

    /// The source's name is kept for the sake of debuggers, profilers and errors.
    fn named(&self, hasher: Hasher) -> PathBuf {
        let stem = self.recipe.source.file_stem().unwrap_or_default();
        let (stem, end) = (stem.to_string_lossy(), self.recipe.extension());
        let plain = |c: &char| c.is_ascii_alphanumeric() || "_-.".contains(*c);
        let stem: String = stem.chars().filter(plain).take(64).collect();
        self.folder
            .join(format!("{stem}-{:032x}.{end}", hasher.finish()))
    }

    fn remove_partials(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PARTIAL) {
                // What cannot be removed does no harm, and a result is a file, so it stays.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}
