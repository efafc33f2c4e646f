//! Watches the shared libraries that users' libraries link to.
//!
//! The loader takes one that it has loaded for any later one of that name. So after a rebuild, new
//! code would call the old library.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::Mutex;
use std::time::SystemTime;

use libloading::os::unix::{self, RTLD_LAZY};
use object::ReadCache;

use super::elf;
use crate::lock;

/// An upgrade of the system is no reason to refuse a running program's code.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// By the name that it is linked by.
static LINKED: Mutex<BTreeMap<OsString, Linked>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Linked {
    path: PathBuf,
    /// That of its file when it was loaded.
    version: Option<Version>,
    needed: Vec<OsString>,
}

#[derive(Clone, PartialEq)]
struct Version {
    inode: u64,
    size: u64,
    modified: SystemTime,
}

fn version(path: &Path) -> Option<Version> {
    let found = fs::metadata(path).ok()?;
    Some(Version {
        inode: found.ino(),
        size: found.len(),
        modified: found.modified().ok()?,
    })
}

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    name: *const c_char,
}

/// The file of the library that is loaded under `name`.
fn loaded_from(name: &OsStr) -> Option<PathBuf> {
    path::absolute(look_up(name)?.1).ok()
}

/// What the loader has added to the addresses of the library that is loaded under `name`.
pub(super) fn base_of(name: &OsStr) -> Option<usize> {
    Some(look_up(name)?.0)
}

fn look_up(name: &OsStr) -> Option<(usize, OsString)> {
    let mut map = ptr::null::<LinkMap>();
    // SAFETY: nothing is loaded, so no code runs. The handle keeps the map alive while it is read.
    unsafe {
        let handle = unix::Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        let handle = handle.into_raw();
        let _closer = unix::Library::from_raw(handle);
        if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
            return None;
        }
        let file = OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes());
        Some(((*map).address, file.to_owned()))
    }
}

/// Refuses a library that is about to be loaded, if it would get an old build of any that it needs.
pub(super) fn check(needed: &[OsString]) -> Result<(), String> {
    // The lock is never held while the loader is asked, since a constructor may keep that busy.
    let mut known = lock(&LINKED).clone();
    known.retain(|name, _| {
        let is_loaded = loaded_from(name).is_some();
        if !is_loaded {
            lock(&LINKED).remove(name);
        }
        is_loaded
    });
    let mut names = needed.to_vec();
    while let Some(name) = names.pop() {
        let Some(linked) = known.remove(&name) else {
            continue;
        };
        if version(&linked.path) != linked.version {
            return Err(format!(
                "links to {}, which has changed since this process loaded it; \
                 unregister all that uses the old one, or start a new process",
                linked.path.display()
            ));
        }
        names.extend(linked.needed);
    }
    Ok(())
}

/// Notes the files of the libraries that one which has just been loaded needs.
pub(super) fn record(mut names: Vec<OsString>) {
    let mut visited = BTreeSet::from_iter(lock(&LINKED).keys().cloned());
    while let Some(name) = names.pop() {
        if visited.insert(name.clone())
            && let Some(path) = loaded_from(&name)
            && !SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it))
            && let Ok(file) = File::open(&path)
        {
            let linked = Linked {
                version: version(&path),
                needed: elf::needed(&ReadCache::new(file)).unwrap_or_default(),
                path,
            };
            names.extend_from_slice(&linked.needed);
            lock(&LINKED).insert(name, linked);
        }
    }
}
