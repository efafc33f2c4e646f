//! Users' shared libraries in this process, for the simulator and for `host_build_graph`.
//!
//! Each is loaded from a copy in memory, under a name that is never used again. So the loader takes
//! no two for the same, and a file can be rewritten while its code runs. An error is the end of a
//! sentence that starts with the file's name.

mod elf;
mod linked;

use std::error::Error as _;
use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::transmute;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};
use simpler_abi::CoreKind;
use simpler_abi::table::{
    KERNEL_SHIM_SYMBOL, KIND_SYMBOL, KernelEntry, KernelShim, VERSION_SYMBOL,
};
use simpler_graph::library::{Function, Logger, call_function, check_version};
use simpler_graph::{Arguments, OrchestrationFn, Runtime};

use crate::guard::guarded;

const KERNEL_SYMBOL: &str = "kernel_entry";

/// Half of the usual limit. A process that has this many open keeps no more for a debugger.
const SPARE_DESCRIPTORS: i32 = 512;

type Symbol = NonNull<c_void>;

/// A kernel in the C calling convention.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// The kernel itself.
    pub entry: KernelEntry,
    /// What to call it through, if it was built with our headers.
    pub shim: Option<KernelShim>,
}

/// An orchestration function that this process can call.
#[derive(Clone, Copy, Debug)]
pub enum HostFunction {
    /// One of the program's own.
    Rust(OrchestrationFn),
    /// One of a library.
    Library(Function),
}

impl HostFunction {
    /// Where it is.
    pub fn address(self) -> usize {
        match self {
            Self::Rust(function) => function as usize,
            Self::Library(function) => function.address(),
        }
    }

    /// Calls it, and gives its tasks to `runtime`.
    ///
    /// # Safety
    /// The code that it came from outlives `runtime`.
    pub unsafe fn call(
        self,
        runtime: &mut dyn Runtime,
        arguments: Arguments<'_>,
    ) -> simpler_graph::Result {
        match self {
            Self::Rust(function) => guarded(|| runtime.orchestrate(function, arguments)),
            // SAFETY: the caller's promise, and that of whoever put the file in a callable.
            Self::Library(function) => unsafe {
                call_function(function, logger(), runtime, arguments)
            },
        }
    }
}

/// The table numbers its levels as `log` does.
fn logger() -> Logger {
    Logger {
        level: log::max_level() as u32,
        write: |level, line| {
            let level = log::Level::iter().find(|it| *it as u32 == level);
            log::log!(target: "orchestration", level.unwrap_or(log::Level::Debug), "{line}");
        },
    }
}

/// A loaded library. Dropping it unloads it.
#[derive(Debug)]
pub(crate) struct Library {
    handle: unix::Library,
    /// What it defines itself. The loader would also find what its own libraries define.
    exports: Vec<String>,
    /// The addresses that it takes, from that of its offset 0.
    pub(crate) span: Range<usize>,
    /// A debugger opens it again whenever it needs more, as for a backtrace.
    _copy: Option<File>,
}

impl Library {
    /// # Safety
    /// `contents`, which were read from `path`, are sound to load.
    pub(crate) unsafe fn load(path: &Path, contents: &[u8]) -> Result<Self, String> {
        let mut image = contents.to_vec();
        let exports = elf::prepare(&mut image)?;
        let needed = elf::needed(&*image)?;
        linked::check(&needed)?;
        let (copy, name) = copy(path, &image)
            .map_err(|cause| format!("cannot be copied to a file in memory: {cause}"))?;
        // SAFETY: the caller's promise.
        let handle = unsafe { unix::Library::open(Some(&name), RTLD_NOW | RTLD_LOCAL) };
        let handle = handle.map_err(|cause| {
            let cause = cause
                .source()
                .map_or_else(|| cause.to_string(), ToString::to_string);
            format!(
                "cannot be loaded: {}",
                cause.replace(&format!("{name}: "), "")
            )
        })?;
        linked::record(needed);
        let base = linked::base_of(name.as_ref()).ok_or("cannot be found once it is loaded")?;
        let span = base..base + elf::end(&image)? as usize;
        Ok(Self {
            handle,
            exports,
            span,
            _copy: Some(copy).filter(|it| it.as_raw_fd() < SPARE_DESCRIPTORS),
        })
    }

    fn symbol(&self, name: &str) -> Option<Symbol> {
        self.exports.iter().find(|it| *it == name)?;
        // SAFETY: only its address is taken.
        let symbol = unsafe { self.handle.get::<*mut c_void>(name.as_bytes()) };
        NonNull::new(symbol.ok()?.into_raw())
    }

    fn entry(&self, name: &str) -> Result<Symbol, String> {
        self.symbol(name).ok_or_else(|| {
            let mangled = format!("_Z{}{name}", name.len());
            let hint = match self.exports.iter().any(|it| it.starts_with(&mangled)) {
                true => "; declare that function extern \"C\"",
                false => "",
            };
            format!("does not export {name:?}{hint}")
        })
    }

    /// # Safety
    /// The symbols of ours that it has are what the table says.
    pub(crate) unsafe fn function(&self, name: &str) -> Result<Function, String> {
        self.entry(name)?;
        // SAFETY: the caller's promise.
        unsafe { Function::find(name, |name| self.symbol(name)) }
    }

    /// Its kernel, which is to run on cores of `kind`.
    ///
    /// # Safety
    /// As for [`function`](Self::function).
    pub(crate) unsafe fn kernel(&self, kind: Option<CoreKind>) -> Result<Kernel, String> {
        let entry = self.entry(KERNEL_SYMBOL)?;
        let shim = self.symbol(KERNEL_SHIM_SYMBOL);
        // SAFETY: the caller's promise.
        unsafe {
            if let version @ Some(_) = self.symbol(VERSION_SYMBOL) {
                check_version(version)?;
            }
            let stated = self.symbol(KIND_SYMBOL).map(|it| it.cast::<u32>().read());
            let built = stated.and_then(|code| CoreKind::ALL.get(code as usize));
            if let Some((built, kind)) = built.zip(kind).filter(|(built, kind)| *built != kind) {
                return Err(format!(
                    "was compiled as an {built} kernel, but is registered as an {kind} kernel"
                ));
            }
            Ok(Kernel {
                entry: transmute::<Symbol, KernelEntry>(entry),
                shim: shim.map(|shim| transmute::<Symbol, KernelShim>(shim)),
            })
        }
    }
}

/// Whether the loader's `name` for a library is one that [`copy`] has made.
pub(crate) fn is_copy(name: &[u8]) -> bool {
    name.starts_with(b"/proc/") && name.windows(6).any(|it| it == b"/fd/./")
}

/// A file in memory that holds `image`, and a path to it that no library has had.
fn copy(path: &Path, image: &[u8]) -> io::Result<(File, String)> {
    static COPIES: AtomicU64 = AtomicU64::new(1);
    let label = path.file_name().filter(|name| name.len() < 200);
    let mut file = File::from(memfd_create(
        label.unwrap_or_default(),
        MemfdFlags::CLOEXEC,
    )?);
    file.write_all(image)?;
    // The loader knows a library by its path, and descriptors are reused: so a counter is encoded in
    // the path, as `/` and `./` segments. It has this process's id, since a debugger opens it too.
    let count = format!("{:b}", COPIES.fetch_add(1, Relaxed));
    let steps = count.replace('0', "/").replace('1', "./");
    let folder = fs::canonicalize("/proc/self/fd")?;
    let name = format!("{}/{steps}{}", folder.display(), file.as_raw_fd());
    Ok((file, name))
}
