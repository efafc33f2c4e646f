//! Compiles and loads an orchestration function with its kernels.

use std::ffi::c_char;
use std::mem::offset_of;

use simpler::binding::MAX_KERNELS;
use simpler::{CallableHandle, CoreKind, Sources};

use crate::errors::{Failure, Result, call, simpler_result};
use crate::handles::{self, Object};
use crate::pointers::{array, fresh, grown, path, text};
use crate::worker::{Opened, simpler_worker};

/// An orchestration function with its kernels, loaded on a worker.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct simpler_callable {
    /// 0 for none.
    pub id: u64,
}

impl Object for CallableHandle {
    const NOUN: &str = "callable";
}

/// One kernel of a callable.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_kernel_source {
    /// The function id that tasks name it by, below 1024.
    pub id: u32,
    /// SIMPLER_KIND_AIC or SIMPLER_KIND_AIV.
    pub kind: u32,
    /// Its name in errors and traces.
    pub name: *const c_char,
    /// The file with its kernel_entry.
    pub path: *const c_char,
}

/// Has one kind of finding only be counted, in one kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_waiver {
    /// The kernel's function id.
    pub id: u32,
    /// The kind, such as "pipe-race".
    pub kind: *const c_char,
}

/// A callable's files. One that ends in .c is C, one in .so or .elf is built already, and any other is C++.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_sources {
    /// The sizeof this struct.
    pub size: usize,
    /// The file with the orchestration function.
    pub orchestration: *const c_char,
    /// That function's name, which is also the callable's in errors and traces.
    pub function: *const c_char,
    /// The kernels that it may submit.
    pub kernels: *const simpler_kernel_source,
    /// How many those are.
    pub kernel_count: usize,
    /// Folders of headers, for every source.
    pub include_dirs: *const *const c_char,
    /// How many those are.
    pub include_dir_count: usize,
    /// Arguments of the compiler, for every source.
    pub flags: *const *const c_char,
    /// How many those are.
    pub flag_count: usize,
    /// The findings that kernels waive.
    pub waivers: *const simpler_waiver,
    /// How many those are.
    pub waiver_count: usize,
}

impl simpler_sources {
    /// Requires its pointers to be null or valid.
    unsafe fn read(&self) -> Result<Sources> {
        // SAFETY: the caller's promise.
        unsafe {
            let function = text(self.function, "sources.function")?;
            let file = path(self.orchestration, "sources.orchestration")?;
            let mut sources = Sources::new(function, file, function);
            let kernels = array(self.kernels, self.kernel_count, "sources.kernels")?;
            let waivers = array(self.waivers, self.waiver_count, "sources.waivers")?;
            let is_stray = |waiver: &&simpler_waiver| kernels.iter().all(|it| it.id != waiver.id);
            if let Some(simpler_waiver { id, .. }) = waivers.iter().find(is_stray) {
                let problem =
                    format_args!("one of sources.waivers has id {id}, which no kernel has");
                return Err(Failure::invalid(problem));
            }
            for (index, kernel) in kernels.iter().enumerate() {
                sources = kernel.add_to(sources, &format!("sources.kernels[{index}]"))?;
                for waiver in waivers.iter().filter(|it| it.id == kernel.id) {
                    let kind = text(waiver.kind, "the kind of one of sources.waivers")?;
                    sources = sources.waive(kind.parse().map_err(Failure::invalid)?);
                }
            }
            let folders = self.include_dirs;
            let what = "sources.include_dirs";
            for &folder in array(folders, self.include_dir_count, what)? {
                sources = sources.include_dir(path(folder, "one of sources.include_dirs")?);
            }
            for &flag in array(self.flags, self.flag_count, "sources.flags")? {
                sources = sources.flag(path(flag, "one of sources.flags")?);
            }
            Ok(sources)
        }
    }
}

impl simpler_kernel_source {
    /// Requires its pointers to be null or valid.
    unsafe fn add_to(&self, sources: Sources, what: &str) -> Result<Sources> {
        let Self { id, kind, .. } = *self;
        if id as usize >= MAX_KERNELS {
            let problem = format_args!("{what}.id is {id}, but must be below {MAX_KERNELS}");
            return Err(Failure::invalid(problem));
        }
        let kind = CoreKind::ALL.get(kind as usize).ok_or_else(|| {
            Failure::invalid(format_args!("{what}.kind is {kind}, which is no core's"))
        })?;
        // SAFETY: the caller's promise.
        unsafe {
            let name = text(self.name, &format!("{what}.name"))?;
            let file = path(self.path, &format!("{what}.path"))?;
            Ok(sources.kernel(id as u16, name, *kind, file))
        }
    }
}

/// Compiles the sources that the cache lacks, and loads them all. That runs their code in this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_callable_new(
    worker: simpler_worker,
    sources: *const simpler_sources,
    callable: *mut simpler_callable,
) -> simpler_result {
    // SAFETY: the header's contract; and the caller answers for the code that it asks to run.
    call(|| unsafe {
        let handle = fresh(callable, "callable")?;
        let sources = grown(sources, "sources", offset_of!(simpler_sources, waivers))?.read()?;
        let opened = handles::get::<Opened>(worker.id)?;
        let built = sources
            .sanitize(opened.sanitize)
            .compile(opened.platform, opened.runtime)?;
        handle.id = handles::add(opened.worker.register(built)?, worker.id)?;
        Ok(())
    })
}

/// Unloads a callable, once no run uses it.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_callable_free(callable: simpler_callable) -> simpler_result {
    call(|| handles::remove::<CallableHandle>(callable.id))
}
