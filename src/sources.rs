//! Builds a callable from C and C++ sources.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use simpler_host::CodeFile;
use simpler_host::environment::{CACHE, CACHE_MAX, CANN, COMPILER, PTO_ISA_ROOT, SANITIZE};
use simpler_toolchain::{Compiled, Headers, Role, Settings, Source, Target};

use crate::findings::Kind;
use crate::{Callable, CompileError, CoreKind, Platform, Runtime};

/// All of `include/`.
pub(crate) const HEADERS: Headers = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// The C or C++ files of an orchestration function and its kernels.
///
/// A file whose name ends in `.c` is C, and one that ends in `.so` or `.elf` is taken as already
/// built. The headers under `simpler/` are found without any setting.
///
/// ```no_run
/// use simpler::{CoreKind, Platform, Runtime, Sources, Worker};
///
/// let sources = Sources::new("mine", "orchestration.cpp", "my_graph")
///     .kernel(0, "scale", CoreKind::Aiv, "scale.cpp");
/// // SAFETY: the kernel touches only the tensors of its tasks.
/// let callable = unsafe { sources.compile(Platform::A2a3Sim, Runtime::default()) }?;
/// let handle = Worker::new(Platform::A2a3Sim)?.register(callable)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sources {
    name: String,
    orchestration: PathBuf,
    entry: String,
    pub(crate) kernels: Vec<KernelSource>,
    pub(crate) settings: Settings,
}

#[derive(Clone, Debug)]
pub(crate) struct KernelSource {
    pub(crate) id: u16,
    pub(crate) name: String,
    pub(crate) kind: CoreKind,
    pub(crate) path: PathBuf,
    flags: Vec<OsString>,
    waived: Vec<Kind>,
}

impl Sources {
    /// The function `entry` of the file `orchestration`, with no kernels yet.
    pub fn new(
        name: impl Into<String>,
        orchestration: impl Into<PathBuf>,
        entry: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            orchestration: orchestration.into(),
            entry: entry.into(),
            kernels: Vec::new(),
            settings: Settings {
                pto_isa_root: PTO_ISA_ROOT.path(),
                compiler: COMPILER.path(),
                cann: CANN.path(),
                cache_dir: CACHE.path(),
                cache_max_bytes: Some(CACHE_MAX.bytes()),
                sanitize: SANITIZE.read(),
                ..Settings::default()
            },
        }
    }

    /// Adds the `kernel_entry` of a file, for cores of `kind`.
    pub fn kernel(
        self,
        id: u16,
        name: impl Into<String>,
        kind: CoreKind,
        path: impl Into<PathBuf>,
    ) -> Self {
        self.kernel_with_flags(id, name, kind, path, [""; 0])
    }

    /// [`kernel`](Self::kernel), with arguments of the compiler for this one alone. They follow
    /// those of [`flag`](Self::flag).
    pub fn kernel_with_flags(
        mut self,
        id: u16,
        name: impl Into<String>,
        kind: CoreKind,
        path: impl Into<PathBuf>,
        flags: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        self.kernels.push(KernelSource {
            id,
            name: name.into(),
            kind,
            path: path.into(),
            flags: flags.into_iter().map(Into::into).collect(),
            waived: Vec::new(),
        });
        self
    }

    /// Has findings of `kind` only be counted, in the kernel that was added last.
    pub fn waive(mut self, kind: Kind) -> Self {
        if let Some(kernel) = self.kernels.last_mut() {
            kernel.waived.push(kind);
        }
        self
    }

    /// Adds a folder of headers, for every source.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.include_dirs.push(folder.into());
        self
    }

    /// Adds one argument of the compiler, such as `-DTILE=64`, for every source.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.settings.flags.push(flag.into());
        self
    }

    /// Names the folder of the PTO tile library. The default is `PTO_ISA_ROOT`.
    pub fn pto_isa_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.pto_isa_root = Some(folder.into());
        self
    }

    /// Names the C++ compiler for this machine's CPUs. The default is `SIMPLER_CXX_PATH`, or else
    /// the first g++ on `PATH`. Code for an NPU is built by the CANN at `ASCEND_HOME_PATH`.
    pub fn compiler(mut self, program: impl Into<PathBuf>) -> Self {
        self.settings.compiler = Some(program.into());
        self
    }

    /// Names the cache. The default is `SIMPLER_CACHE_PATH`, or else `~/.cache/simpler`.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.cache_dir = Some(folder.into());
        self
    }

    /// Says whether the kernels are compiled for a worker that [sanitizes](crate::WorkerConfig::sanitize).
    /// The default is `SIMPLER_SANITIZE_ENABLE`, or false.
    pub fn sanitize(mut self, sanitize: bool) -> Self {
        self.settings.sanitize = sanitize;
        self
    }

    /// Compiles, in parallel, each source that the cache does not have with the same contents,
    /// headers, libraries, flags and compiler. The compiler's warnings go to the log.
    ///
    /// # Safety
    /// The code must be sound to load and to run, as for [`Callable::from_library`] and
    /// [`Callable::kernel_file`].
    pub unsafe fn compile(
        &self,
        platform: Platform,
        runtime: Runtime,
    ) -> Result<Callable, CompileError> {
        let mut sources = vec![(None, &*self.orchestration, &[][..])];
        sources.extend((self.kernels.iter()).map(|it| (Some(it.kind), &*it.path, &*it.flags)));
        let files = self.build_with_flags(&sources, platform, runtime)?;
        // SAFETY: the caller vouches for the sources.
        Ok(unsafe { self.compiled_to(files) })
    }

    /// Compiles any files with these settings, and gives the results. One with no core kind is an
    /// orchestration.
    pub fn build(
        &self,
        files: &[(Option<CoreKind>, &Path)],
        platform: Platform,
        runtime: Runtime,
    ) -> Result<Vec<Compiled>, CompileError> {
        let files = Vec::from_iter(files.iter().map(|&(kind, path)| (kind, path, &[][..])));
        self.build_with_flags(&files, platform, runtime)
    }

    /// [`build`](Self::build), with further arguments of the compiler for each file.
    pub fn build_with_flags(
        &self,
        files: &[(Option<CoreKind>, &Path, &[OsString])],
        platform: Platform,
        runtime: Runtime,
    ) -> Result<Vec<Compiled>, CompileError> {
        let target = Target {
            chip: platform.chip(),
            is_simulated: platform.is_simulated(),
            orchestrates_on_host: runtime == Runtime::HostBuildGraph,
        };
        let sources = Vec::from_iter(files.iter().map(|&(kind, path, flags)| Source {
            role: kind.map_or(Role::Orchestration, Role::Kernel),
            path,
            flags,
        }));
        simpler_toolchain::build(&sources, target, &self.settings, HEADERS)
    }

    /// The callable of the orchestration's compiled file, followed by each kernel's.
    ///
    /// # Safety
    /// As for [`compile`](Self::compile).
    pub unsafe fn compiled_to(&self, mut files: Vec<Compiled>) -> Callable {
        crate::children::link_entry();
        let Compiled { path, contents } = files.remove(0);
        let library = CodeFile::new(path, Some(self.entry.clone())).with_contents(contents);
        let library = library.built_from(&self.orchestration).into();
        let mut callable = Callable::of(self.name.clone(), library);
        for (kernel, Compiled { path, contents }) in self.kernels.iter().zip(files) {
            let code = CodeFile::of_kernel(path, kernel.kind).with_contents(contents);
            let code = code.built_from(&kernel.path);
            callable = callable.with(kernel.id, kernel.name.clone(), kernel.kind, code.into());
            callable = (kernel.waived.iter().copied()).fold(callable, Callable::waive);
        }
        callable
    }
}
