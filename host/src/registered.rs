//! A callable that has been checked, and its addresses on a device.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use simpler_abi::{KernelEntry, MAX_KERNELS};

use crate::device::Device;
use crate::findings::{self, Finding};
use crate::{Callable, Error, Result, Runtime, lock};

/// A callable's addresses on one device.
#[derive(Debug)]
pub(crate) struct Loaded {
    device: u64,
    pub(crate) orchestration: u64,
    pub(crate) table: Vec<KernelEntry>,
}

struct Registered {
    callable: Arc<Callable>,
    hid: u64,
    loaded: Mutex<Option<Arc<Loaded>>>,
    examined: OnceLock<Vec<Finding>>,
}

/// A callable that has been checked and loaded. Clones share it.
#[derive(Clone)]
pub struct CallableHandle(Arc<Registered>);

impl CallableHandle {
    /// Checks `callable`, and loads nothing.
    #[doc(hidden)]
    pub fn new(mut callable: Callable) -> Result<Self> {
        callable.kernels.sort_by_key(|kernel| kernel.id);
        if let Some([a, b]) = callable.kernels.array_windows().find(|[a, b]| a.id == b.id) {
            let problem = format!(
                "kernels {:?} and {:?} share function id {}",
                a.name, b.name, a.id
            );
            return Err(Error::invalid(problem));
        }
        if let Some(last) = callable
            .kernels
            .last()
            .filter(|it| usize::from(it.id) >= MAX_KERNELS)
        {
            return Err(Error::invalid(format_args!(
                "kernel {:?} has function id {}, but ids must be below {MAX_KERNELS}",
                last.name, last.id
            )));
        }
        Ok(Self(Arc::new(Registered {
            hid: callable.hash(),
            callable: Arc::new(callable),
            loaded: Mutex::new(None),
            examined: OnceLock::new(),
        })))
    }

    /// The `hid` of its `[STRACE]` markers: a hash of its name and of its kernels' ids, names and
    /// core kinds, which is the same in every process.
    pub fn hid(&self) -> u64 {
        self.0.hid
    }

    pub(crate) fn callable(&self) -> &Arc<Callable> {
        &self.0.callable
    }

    /// What a sanitized run finds in its kernels' files.
    pub(crate) fn examine(&self) -> &[Finding] {
        (self.0.examined).get_or_init(|| findings::examine(self.callable()))
    }

    /// Loads what `runtime` needs of it, unless `device` is where it was last loaded.
    pub(crate) fn load(&self, device: &Device, runtime: Runtime) -> Result<Arc<Loaded>> {
        let mut cached = lock(&self.0.loaded);
        if let Some(loaded) = cached.as_ref().filter(|loaded| loaded.device == device.id) {
            return Ok(Arc::clone(loaded));
        }
        let backend = device.backend()?;
        let callable = self.callable();
        let mut table = Vec::new();
        for kernel in &callable.kernels {
            table.resize(kernel.id.into(), KernelEntry::default());
            table.push(KernelEntry {
                code: backend.load(&kernel.code)?.0,
                kind: kernel.kind as u64,
            });
        }
        let code = &callable.orchestration;
        let orchestration = match runtime {
            Runtime::HostBuildGraph => match device.sandbox_for(code) {
                Some(sandbox) => sandbox.with(|remote| remote.load(code)).map(|()| 0)?,
                None => code.host_function().map(|_| 0)?,
            },
            _ => backend.load(code)?.0,
        };
        Ok(Arc::clone(cached.insert(Arc::new(Loaded {
            device: device.id,
            orchestration,
            table,
        }))))
    }
}

impl fmt::Debug for CallableHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CallableHandle({:?}, hid={:x})",
            self.callable().name,
            self.hid()
        )
    }
}
