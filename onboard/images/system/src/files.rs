//! Libraries in the device's kernel folder.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use core::ffi::{CStr, c_int, c_void};
use core::fmt::Display;
use core::ptr::{self, NonNull};

use simpler_abi::images::{Blob, FileName, KERNEL_FOLDER};

use crate::{cpu, libc};

/// The result of a system call, or its `errno`.
fn check(result: isize) -> Result<usize, c_int> {
    // SAFETY: it points to this thread's `errno`.
    usize::try_from(result).map_err(|_| unsafe { *libc::__errno_location() })
}

fn path(name: impl Display) -> CString {
    CString::new(format!("{KERNEL_FOLDER}/{name}")).unwrap_or_default()
}

fn write_all(file: c_int, mut bytes: &[u8]) -> Result<(), c_int> {
    while !bytes.is_empty() {
        // SAFETY: the bytes are there to be read.
        match check(unsafe { libc::write(file, bytes.as_ptr(), bytes.len()) }) {
            Ok(count) => bytes = &bytes[count..],
            Err(libc::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// A file that no other process or device uses, which is removed on drop.
struct Temporary(CString);

impl Temporary {
    /// # Safety
    /// `contents` is device memory that the host has finished writing.
    unsafe fn new(name: FileName, contents: Blob) -> Result<Self, c_int> {
        let this = Self(path(format_args!("{name}.{}", libc::getpid())));
        // SAFETY: the caller vouches for the memory, and the path is a C string.
        let (bytes, file) = unsafe {
            let file = libc::open(this.0.as_ptr(), libc::O_WRONLY_CREAT_TRUNC_CLOEXEC, 0o700);
            (
                cpu::from_host(contents.addr, contents.len as usize),
                check(file as isize)? as c_int,
            )
        };
        let written =
            write_all(file, bytes).and_then(|()| check(libc::fchmod(file, 0o755) as isize));
        // SAFETY: the descriptor is this function's own.
        written
            .and(check(unsafe { libc::close(file) } as isize))
            .map(|_| this)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // SAFETY: the path is a C string.
        unsafe { libc::unlink(self.0.as_ptr()) };
    }
}

/// Saves a library for CANN to load. A loaded file of that name is replaced, not overwritten.
/// The error is an `errno`.
///
/// # Safety
/// `contents` is device memory that the host has finished writing.
pub unsafe fn save(name: FileName, contents: Blob) -> Result<(), c_int> {
    // SAFETY: the caller's promise; both paths are C strings.
    unsafe {
        let file = Temporary::new(name, contents)?;
        check(libc::rename(file.0.as_ptr(), path(name).as_ptr()) as isize).map(drop)
    }
}

/// Removes what [`save`] saved. A library that was loaded from it stays loaded.
pub fn remove(name: FileName) {
    drop(Temporary(path(name)));
}

/// A library that stays loaded, and whose symbols are its own.
#[derive(Clone, Copy, Debug)]
pub struct Library(NonNull<c_void>);

impl Library {
    /// Loads the library in `contents`, and leaves no file behind.
    ///
    /// # Safety
    /// As for [`save`], and the library is sound to load.
    pub unsafe fn load(name: FileName, contents: Blob) -> Result<Self, String> {
        // SAFETY: the caller's promise; after a failure `dlerror` gives a C string.
        unsafe {
            let file = Temporary::new(name, contents)
                .map_err(|errno| format!("cannot write to {KERNEL_FOLDER}: errno {errno}"))?;
            NonNull::new(libc::dlopen(file.0.as_ptr(), libc::RTLD_NOW))
                .map(Self)
                .ok_or_else(|| {
                    CStr::from_ptr(libc::dlerror())
                        .to_string_lossy()
                        .into_owned()
                })
        }
    }

    /// The address of its symbol `name`.
    pub fn symbol(self, name: &str) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is never closed.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), CString::new(name).ok()?.as_ptr()) })
    }
}

/// The address of a symbol that the process already has, or null.
pub fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: a null handle is `RTLD_DEFAULT`.
    unsafe { libc::dlsym(ptr::null_mut(), name.as_ptr()) }
}
