//! Kernels and orchestration functions: pointers to functions, and compiled files.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use simpler_abi::CoreKind;
use simpler_abi::table::KernelEntry;
use simpler_aicore::KernelFn;
use simpler_graph::OrchestrationFn;
use simpler_graph::library::Function;
use simpler_objects::{Frame, Lines};

use crate::library::{HostFunction, Kernel, Library};
use crate::{Error, Result, lock};

/// No image, library or kernel comes near this size.
const MAX_BYTES: u64 = 1 << 30;

/// A kernel or an orchestration function. An NPU runs only files.
#[derive(Clone, Debug)]
pub enum Code {
    /// An orchestration function of this program.
    Orchestration(OrchestrationFn),
    /// A safe kernel of this program.
    Kernel(KernelFn),
    /// A kernel of this program in the C calling convention.
    CKernel(KernelEntry),
    /// A compiled file of either kind.
    File(Arc<CodeFile>),
}

impl From<CodeFile> for Code {
    fn from(file: CodeFile) -> Self {
        Self::File(Arc::new(file))
    }
}

impl Code {
    /// Whether it is C or C++, which can crash.
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::CKernel(_) | Self::File(_))
    }

    /// Tells it from all other code, for as long as it lives.
    pub fn id(&self) -> u64 {
        let (kind, address) = match self {
            Self::Orchestration(function) => (0, *function as usize),
            Self::Kernel(function) => (1, *function as usize),
            Self::CKernel(function) => (2, *function as usize),
            Self::File(file) => (3, Arc::as_ptr(file).addr()),
        };
        (address as u64) << 2 | kind
    }

    /// The orchestration function, for this process to call. It is valid for as long as `self` lives.
    pub fn host_function(&self) -> Result<HostFunction> {
        match self {
            Self::Orchestration(function) => Ok(HostFunction::Rust(*function)),
            // SAFETY: whoever put the file in a callable vouched for it.
            Self::File(file) => unsafe { file.function() }.map(HostFunction::Library),
            _ => Err(Error::invalid("the callable's orchestration is a kernel")),
        }
    }
}

/// A kernel's file, or an orchestration function's library.
#[derive(Debug)]
pub struct CodeFile {
    /// Where it is.
    pub path: PathBuf,
    /// The function's symbol, in a library.
    pub symbol: Option<String>,
    /// The cores that a kernel is registered for.
    pub kind: Option<CoreKind>,
    /// The file that it was compiled from, if that is known.
    pub(crate) source: Option<PathBuf>,
    contents: OnceLock<Vec<u8>>,
    library: OnceLock<Library>,
    lines: Mutex<Option<Lines>>,
}

impl CodeFile {
    /// Names it, without reading it.
    pub fn new(path: PathBuf, symbol: Option<String>) -> Self {
        Self {
            path,
            symbol,
            kind: None,
            source: None,
            contents: OnceLock::new(),
            library: OnceLock::new(),
            lines: Mutex::new(None),
        }
    }

    /// Names a kernel for cores of `kind`.
    pub fn of_kernel(path: PathBuf, kind: CoreKind) -> Self {
        Self {
            kind: Some(kind),
            ..Self::new(path, None)
        }
    }

    /// Takes its bytes from the caller, and not from its path.
    #[must_use]
    pub fn with_contents(self, contents: Vec<u8>) -> Self {
        Self {
            contents: contents.into(),
            ..self
        }
    }

    /// Makes errors name `source`, which the user wrote, and not a file in a cache.
    #[must_use]
    pub fn built_from(self, source: &Path) -> Self {
        Self {
            source: Some(source.to_owned()),
            ..self
        }
    }

    /// Its orchestration function, loaded into this process for as long as `self` lives.
    ///
    /// # Safety
    /// The library is sound to load.
    pub unsafe fn function(&self) -> Result<Function> {
        let symbol = self.symbol.as_deref().unwrap_or_default();
        // SAFETY: the caller's promise.
        unsafe { self.library()?.function(symbol) }.map_err(|problem| self.refuse(&problem))
    }

    /// As [`function`](Self::function), for a kernel.
    ///
    /// # Safety
    /// The library is sound to load.
    pub unsafe fn kernel(&self) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        unsafe { self.library()?.kernel(self.kind) }.map_err(|problem| self.refuse(&problem))
    }

    /// Loads and checks it as either of the two, and returns the address of its library.
    ///
    /// # Safety
    /// The library is sound to load.
    pub(crate) unsafe fn load(&self) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.symbol {
                Some(_) => _ = self.function()?,
                None => _ = self.kernel()?,
            }
            Ok(self.library()?.span.start)
        }
    }

    /// # Safety
    /// The library is sound to load.
    unsafe fn library(&self) -> Result<&Library> {
        if let Some(library) = self.library.get() {
            return Ok(library);
        }
        // SAFETY: the caller's promise.
        let library = unsafe { Library::load(&self.path, self.contents()?) };
        let library = library.map_err(|problem| self.refuse(&problem))?;
        Ok(self.library.get_or_init(|| library))
    }

    /// Where `address` lies in the file, if that is loaded there. This neither allocates nor locks.
    pub(crate) fn offset_of(&self, address: usize) -> Option<u64> {
        let span = &self.library.get()?.span;
        span.contains(&address)
            .then(|| (address - span.start) as u64)
    }

    /// The lines of the instruction at `offset`, from the innermost inlined function outwards.
    pub(crate) fn frames(&self, offset: u64) -> Vec<Frame> {
        let parse = || Lines::new(self.contents().unwrap_or_default());
        lock(&self.lines).get_or_insert_with(parse).frames(offset)
    }

    /// The error whose sentence starts with its name, and ends with `problem`.
    pub fn refuse(&self, problem: &str) -> Error {
        let name = self.source.as_ref().unwrap_or(&self.path);
        Error::invalid(format_args!("{} {problem}", name.display()))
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
