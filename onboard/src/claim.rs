//! The sole right to a device, within this process and among the processes of simpler. A run holds
//! all of a device's cores, and a forced reset ends all work on it.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use simpler_host::environment::{HELD_LOCKS, LOCKS, Variable};
use simpler_host::{Error, Result, lock};

/// The devices that this process has open.
static CLAIMED: Mutex<Vec<i32>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(crate) struct Claim {
    /// The device's user id.
    pub(crate) device: i32,
    lock: Option<File>,
}

impl Claim {
    /// Claims it within this process.
    pub(crate) fn new(number: u32) -> Result<Self> {
        let device = number.try_into().unwrap_or(i32::MAX);
        let mut claimed = lock(&CLAIMED);
        if claimed.contains(&device) {
            return Err(Error::unavailable(format_args!(
                "NPU {number} is busy: another Worker of this process has it, or a DeviceBuffer of one does, \
                 or it has faulted and was not reset"
            )));
        }
        claimed.push(device);
        Ok(Self { device, lock: None })
    }

    /// Keeps other processes off it too. They may number it otherwise, but share its logical id.
    pub(crate) fn lock(&mut self, logical_id: u32) -> Result<()> {
        let path = lock_path(logical_id);
        let locked = open_lock(&path)
            .map_err(TryLockError::Error)
            .and_then(|file| file.try_lock().map(|()| file));
        self.lock = Some(locked.map_err(|error| match error {
            TryLockError::WouldBlock => Error::unavailable(format_args!(
                "NPU {} is busy: another process holds {}; choose another --device, \
                 or wait for this one with scripts/onboard-run.sh",
                self.device,
                path.display()
            )),
            TryLockError::Error(cause) => Error::unavailable(format_args!(
                "cannot lock {}: {cause}; set {} to a folder that all users of this machine can write to",
                path.display(),
                LOCKS.name()
            )),
        })?);
        Ok(())
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.lock.is_some()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing would not do: a process that was forked meanwhile shares the lock.
        if let Some(Err(cause)) = self.lock.as_ref().map(File::unlock) {
            log::warn!("cannot unlock NPU {}: {cause}", self.device);
        }
        lock(&CLAIMED).retain(|device| *device != self.device);
    }
}

/// `scripts/onboard-run.sh` takes the same locks. For each that it holds it makes a private one,
/// which keeps the processes of its command apart. Those on other hosts may see that folder too, so
/// it is named after this boot.
fn lock_path(logical_id: u32) -> PathBuf {
    let name = format!("simpler-npu-{logical_id}.lock");
    let held = HELD_LOCKS.path().and_then(|folder| {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(folder.join(boot.trim()).join(&name))
    });
    held.filter(|path| path.is_dir())
        .unwrap_or_else(|| LOCKS.path().unwrap_or("/tmp".into()).join(name))
}

/// A lock is a folder, since any user can open another's folder and nothing is ever written to it.
fn open_lock(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        create_shared(folder, 0o1777)?;
    }
    create_shared(path, 0o755)?;
    // The dot refuses all but a folder; opening a pipe would block.
    File::open(path.join("."))
}

/// Makes a folder that has `mode` whatever the umask, unless it is there.
fn create_shared(folder: &Path, mode: u32) -> io::Result<()> {
    match fs::create_dir(folder) {
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(mode)),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(cause) => Err(cause),
    }
}
