//! One shared library, opened for the rest of the process's life.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use crate::LoadError;

pub(crate) struct Library {
    pub(crate) path: PathBuf,
    // CANN starts threads and registers exit handlers, which would outlive its code.
    handle: ManuallyDrop<unix::Library>,
}

impl Library {
    /// Opens `file` if `folder` has it. An empty `folder` is the system's library path.
    pub(crate) fn open(folder: &Path, file: &str) -> Result<Option<Self>, LoadError> {
        let path = folder.join(file);
        let by_name = folder.as_os_str().is_empty();
        if !by_name && path.symlink_metadata().is_err() {
            return Ok(None);
        }
        // Lazy binding would turn an unresolved import into an abort at some later call.
        // SAFETY: this runs the library's initialisers. The user's CANN install is trusted as
        // much as a library that the program was linked with.
        match unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) } {
            Ok(handle) => {
                let raw = handle.into_raw();
                // SAFETY: `raw` has just come from `dlopen`.
                let (found, handle) = unsafe { (loaded_path(raw), unix::Library::from_raw(raw)) };
                Ok(Some(Self {
                    path: found.filter(|_| by_name).unwrap_or(path),
                    handle: ManuallyDrop::new(handle),
                }))
            }
            Err(error) => {
                let message = error.to_string();
                // Only the text tells an absent library from an absent dependency of it.
                let absent = format!("{file}: cannot open shared object file: No such file");
                if by_name && message.starts_with(&absent) {
                    return Ok(None);
                }
                Err(LoadError::Unloadable { path, message })
            }
        }
    }

    /// Finds `name` in this library or in one that it depends on.
    ///
    /// # Safety
    /// `F` must be a pointer type that is never null and is right for that symbol.
    pub(crate) unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for `F`, and a null address reads as `None`.
        *unsafe { self.handle.get::<Option<F>>(name.as_bytes()) }.ok()?
    }

    pub(crate) fn address(&self, name: &str) -> Option<NonNull<c_void>> {
        // SAFETY: an untyped pointer is right for any symbol.
        unsafe { self.function(name) }
    }

    /// The error that names all of `required` that are not here.
    pub(crate) fn lacking(&self, required: &[&'static str]) -> LoadError {
        let mut symbols = required.to_vec();
        symbols.retain(|name| self.address(name).is_none());
        let path = self.path.clone();
        LoadError::MissingSymbols { path, symbols }
    }
}

/// Where the dynamic linker found a library.
///
/// # Safety
/// `handle` must have come from `dlopen`, and still be open.
unsafe fn loaded_path(handle: *mut c_void) -> Option<PathBuf> {
    /// The start of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        l_addr: usize,
        l_name: *const c_char,
    }

    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: this request stores one pointer, to a map whose name lives as long as the handle.
    let name = unsafe {
        if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
            return None;
        }
        CStr::from_ptr(map.as_ref()?.l_name)
    };
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}
