//! Compiles C and C++ kernels and orchestration, for the simulator or for an NPU.
//!
//! - `recipe` says how a source is compiled, and is the only place that knows a compiler's flags.
//! - A result is named by all that made it: the recipe, each file that the build read, and each
//!   place where a new file would be read instead. `survey` finds those. A hit starts no process,
//!   and a build whose inputs cannot be known is never a hit.
//! - No shell is involved, and every path is absolute, so that none can pass for a flag.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![forbid(unsafe_code)]

mod cache;
mod compiler;
mod depfile;
mod directives;
mod error;
mod eviction;
mod flags;
mod inputs;
mod lock;
mod pto;
mod recipe;
mod scratch;
mod survey;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, io, thread};

use simpler_abi::{Chip, CoreKind};

use cache::{Cache, Entry, Slot};
pub use error::Error;
pub use pto::examine as examine_pto;
use recipe::Recipe;

/// The result of a build.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Headers that every source may include, each with its path below the include folder.
pub type Headers = &'static [(&'static str, &'static [u8])];

/// What a source is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An orchestration function, which becomes a shared library.
    Orchestration,
    /// A kernel for cores of one kind.
    Kernel(CoreKind),
}

/// One file to compile.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// What it is.
    pub role: Role,
    /// Where it is.
    pub path: &'a Path,
    /// Its own flags, which follow those of the [`Settings`].
    pub flags: &'a [OsString],
}

impl<'a> From<(Role, &'a Path)> for Source<'a> {
    fn from((role, path): (Role, &'a Path)) -> Self {
        Self {
            role,
            path,
            flags: &[],
        }
    }
}

/// What the code will run on.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The chip.
    pub chip: Chip,
    /// Whether it is the simulator's.
    pub is_simulated: bool,
    /// Whether the orchestration runs on the host, as with `host_build_graph`.
    pub orchestrates_on_host: bool,
}

/// The user's choices. Relative paths are from the current folder.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Searched for headers before any other.
    pub include_dirs: Vec<PathBuf>,
    /// Passed to the compiler after the recipe's own.
    pub flags: Vec<OsString>,
    /// Where the compiler runs, which matters to paths in `flags`.
    pub working_dir: Option<PathBuf>,
    /// The PTO tile library.
    pub pto_isa_root: Option<PathBuf>,
    /// The C++ compiler for this machine's CPUs. The default is the first on `PATH`.
    pub compiler: Option<PathBuf>,
    /// The CANN install whose compilers build for an NPU.
    pub cann: Option<PathBuf>,
    /// The cache. The default is `simpler` in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// The most that the cache may hold. The default is no limit.
    pub cache_max_bytes: Option<u64>,
    /// Whether simulated kernels are built for a sanitized run.
    pub sanitize: bool,
}

/// A compiled file. Its bytes come with it, since the cache may evict the file at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Compiled {
    /// Where it was.
    pub path: PathBuf,
    /// What it held.
    pub contents: Vec<u8>,
}

/// Gives the compiled file of each source, in order. A `.so` or an `.elf` is its own result.
///
/// Sources that the cache lacks are compiled in parallel. None is started after one has failed.
pub fn build<'a>(
    sources: &[impl Into<Source<'a>> + Copy],
    target: Target,
    settings: &Settings,
    headers: Headers,
) -> Result<Vec<Compiled>> {
    let cache = Cache::new(settings.cache_dir.as_deref(), headers)?;
    let sources = Vec::from_iter(sources.iter().map(|&it| it.into()));
    let results = build_in(&cache, &sources, target, settings);
    cache.tidy(settings.cache_max_bytes.unwrap_or(u64::MAX));
    results
}

fn build_in(
    cache: &Cache,
    sources: &[Source<'_>],
    target: Target,
    settings: &Settings,
) -> Result<Vec<Compiled>> {
    let mut results = Vec::new();
    let mut missing = Vec::new();
    let precompiled = [OnceLock::new(), OnceLock::new()];
    let hooks = OnceCell::new();
    for (index, source) in sources.iter().enumerate() {
        let path = locate(source.path)?;
        if is_built(&path) {
            let contents = fs::read(&path).map_err(|cause| Error::read(source.path, cause))?;
            results.push(Compiled { path, contents });
            continue;
        }
        let mut settings = settings.clone();
        settings.flags.extend_from_slice(source.flags);
        let mut recipe = Recipe::new(
            source.role,
            path,
            target,
            &settings,
            cache.include(),
            &hooks,
        )?;
        if let Some(kind) = recipe.precompilable {
            let header =
                precompiled[kind as usize].get_or_init(|| precompile(cache, &recipe, kind));
            header.iter().for_each(|it| recipe.start_from(&it.path));
        }
        let slot = cache.slot(recipe);
        let found = slot.find().and_then(|entry| entry.read().ok());
        missing.extend(found.is_none().then_some((index, slot)));
        results.push(found.unwrap_or_default());
    }
    if !missing.is_empty() {
        cache.unpack_headers()?;
        fill(&missing, &mut results)?;
    }
    Ok(results)
}

/// The PTO library for kernels such as `kernel`. If it fails, the kernel's own compile says why.
fn precompile(cache: &Cache, kernel: &Recipe, kind: CoreKind) -> Option<Entry> {
    let slot = cache.slot(kernel.precompiling(kind, cache.include()).ok()?);
    let entry = slot.find().or_else(|| {
        let filled = cache.unpack_headers().and_then(|()| slot.fill());
        filled.inspect_err(|error| log::debug!("{error}")).ok()
    })?;
    // A compiler that cannot use the result reads this empty header, and then the library.
    let header = entry.path.with_extension("");
    if !fs::metadata(&header).is_ok_and(|it| it.len() == 0) {
        fs::File::create(header).ok()?;
    }
    (!slot.is_shadowed_by(&kernel.user_dirs)).then_some(entry)
}

fn locate(source: &Path) -> Result<PathBuf> {
    let located = fs::metadata(source).and_then(|found| match found.is_file() {
        true => std::path::absolute(source),
        false => Err(io::Error::other("it is not a plain file")),
    });
    located.map_err(|cause| Error::read(source, cause))
}

fn is_built(file: &Path) -> bool {
    file.extension()
        .is_some_and(|end| end == "so" || end == "elf")
}

/// Compiles each slot into its place in `results`. The error is that of the earliest to fail.
fn fill(slots: &[(usize, Slot<'_>)], results: &mut [Compiled]) -> Result<()> {
    let next = AtomicUsize::new(0);
    let has_failed = AtomicBool::new(false);
    let outcomes: Vec<_> = slots.iter().map(|_| OnceLock::new()).collect();
    let work = || {
        while !has_failed.load(Ordering::Relaxed) {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some((_, slot)) = slots.get(at) else {
                break;
            };
            let outcome = outcomes[at].get_or_init(|| slot.fill()?.read());
            has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
        }
    };
    let cpus = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    thread::scope(|scope| {
        for _ in 1..cpus.min(slots.len()) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let outcomes = outcomes.into_iter().map_while(OnceLock::into_inner);
    for ((index, _), outcome) in slots.iter().zip(outcomes) {
        results[*index] = outcome?;
    }
    Ok(())
}
