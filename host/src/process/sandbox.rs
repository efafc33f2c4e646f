//! Keeps a process ready for C and C++, and replaces one that is lost.

use std::io;
use std::sync::{Mutex, OnceLock};

use rustix::process::{Resource, getrlimit};

use super::{Ends, Remote, Role, SETTING};
use crate::{Code, Error, Result, WorkerConfig, lock};

/// Shared memory counts as a file, and the default rings need some of this.
const LEAST_FILE_LIMIT: u64 = 16 << 30;

#[derive(Debug)]
struct Resident<State> {
    remote: Option<Remote<State>>,
    is_lent: bool,
}

/// Where one device runs C and C++. Nothing is started until some is loaded.
#[derive(Debug)]
pub struct Sandbox<State> {
    role: fn(Ends) -> Role,
    config: WorkerConfig,
    /// Whether the first process could be started.
    is_usable: OnceLock<bool>,
    /// The one that is used whenever it is free, so that a library's statics keep their values.
    resident: Mutex<Resident<State>>,
    /// For what must not wait for the resident, nor take its work down with it.
    spare: Mutex<Option<Remote<State>>>,
}

impl<State: Default> Sandbox<State> {
    /// One whose processes have `role`.
    pub fn new(role: fn(Ends) -> Role, config: &WorkerConfig) -> Self {
        Self {
            role,
            config: config.clone(),
            is_usable: OnceLock::new(),
            resident: Mutex::new(Resident {
                remote: None,
                is_lent: false,
            }),
            spare: Mutex::new(None),
        }
    }

    /// The settings of its worker.
    pub fn config(&self) -> &WorkerConfig {
        &self.config
    }

    /// Whether it has taken any code.
    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_usable.get() == Some(&true)
    }

    /// Whether `code` runs here, and not in this process.
    pub fn takes(&self, code: &Code) -> bool {
        let start = || {
            if (getrlimit(Resource::Fsize).current).is_some_and(|it| it < LEAST_FILE_LIMIT) {
                return Err(io::Error::other("`ulimit -f` leaves it too little memory"));
            }
            Remote::start(self.role, &self.config)
        };
        let try_out = || match start() {
            Ok(remote) => {
                lock(&self.resident).remote = Some(remote);
                true
            }
            Err(cause) => {
                log::warn!(
                    "no process can be started for C and C++, as {cause}; so a crash in them will end \
                     this one. {SETTING} asks for that"
                );
                false
            }
        };
        code.is_foreign() && !self.config.in_process && *self.is_usable.get_or_init(try_out)
    }

    /// `idle` if that is fit for work, or else a new process.
    fn ready(&self, idle: Option<Remote<State>>) -> Result<Remote<State>> {
        if let Some(mut idle) = idle.filter(Remote::is_alive)
            && idle.refresh().is_ok()
        {
            return Ok(idle);
        }
        let mut remote = Remote::start(self.role, &self.config).map_err(|cause| {
            Error::unavailable(format_args!(
                "cannot start a process for C and C++: {cause}"
            ))
        })?;
        // If it has died already, its first answer says so.
        _ = remote.refresh();
        Ok(remote)
    }

    /// Does `work` with a process that nothing else is using.
    pub fn with<T>(&self, work: impl FnOnce(&mut Remote<State>) -> Result<T>) -> Result<T> {
        let resident = self.resident.try_lock().ok().filter(|it| !it.is_lent);
        if let Some(mut resident) = resident {
            let remote = self.ready(resident.remote.take())?;
            return work(resident.remote.insert(remote));
        }
        let spare = lock(&self.spare).take();
        let mut remote = self.ready(spare)?;
        let result = work(&mut remote);
        let _surplus = lock(&self.spare).replace(remote);
        result
    }

    /// Lends the resident process until [`give_back`](Self::give_back), to one borrower at a time.
    pub fn lend(&self) -> Result<Remote<State>> {
        let mut resident = lock(&self.resident);
        let remote = self.ready(resident.remote.take())?;
        resident.is_lent = true;
        Ok(remote)
    }

    /// Ends a loan. The process is idle, or dead.
    pub fn give_back(&self, remote: Remote<State>) {
        *lock(&self.resident) = Resident {
            remote: Some(remote).filter(Remote::is_alive),
            is_lent: false,
        };
    }
}
