//! Starts a chip's process, and sees it out.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, io};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use simpler_host::{Result, lock};

use super::mailbox::{Handshake, Mailbox, State};
use super::{CHILD_FLAG, MAILBOX_VARIABLE};
use crate::Tensor;
use crate::job::garbled;
use crate::memory::Block;
use crate::scheduler::Inbox;

/// One process, and all the memory that it can reach. Its keeper thread holds this until the
/// process has exited, so none of that memory is reused under it.
#[derive(Debug)]
pub(super) struct Process {
    mailbox: Block,
    inbox: Arc<Inbox>,
    /// The tensors of the job in each frame.
    pub(super) pinned: Mutex<[Vec<Tensor>; 2]>,
    /// It is reaped only under this lock, so no signal can reach another process with its pid.
    child: Mutex<Option<Child>>,
    /// The error is why it could not be started, or waited for.
    pub(super) exit: OnceLock<io::Result<ExitStatus>>,
}

impl Process {
    /// Returns at once. `pid` has the process's id for as long as it lives.
    pub(super) fn start(
        words: &[OsString],
        handshake: &Handshake,
        inbox: &Arc<Inbox>,
        pid: &Arc<AtomicU32>,
    ) -> Result<Arc<Self>> {
        let this = Arc::new(Self {
            mailbox: Block::new(size_of::<Mailbox>())?,
            inbox: Arc::clone(inbox),
            pinned: Mutex::default(),
            child: Mutex::new(None),
            exit: OnceLock::new(),
        });
        this.mailbox().frames[0].send(handshake, State::Posted)?;
        let kept = Arc::clone(&this);
        let command = this.command(words)?;
        let pid = Arc::clone(pid);
        // The kernel kills a child when the thread that started it ends, so each has its own.
        crate::spawn("simpler-keeper", move || {
            let exit = kept.keep(command, &pid);
            kept.exit.get_or_init(|| exit);
            kept.inbox.event_count().force_notify();
        })?;
        Ok(this)
    }

    fn command(&self, words: &[OsString]) -> Result<Command> {
        // This link still leads to the running program if its file has been replaced.
        let mut command = Command::new(
            words
                .first()
                .map_or("/proc/self/exe".as_ref(), OsString::as_os_str),
        );
        if let Some(name) = env::args_os().next().filter(|_| words.is_empty()) {
            command.arg0(name);
        }
        let file = self.mailbox.file();
        let parent = process::getpid();
        let address = serde_json::to_string(&(file, self.mailbox.place)).map_err(garbled)?;
        command.args(words.iter().skip(1)).arg(CHILD_FLAG);
        command.env(MAILBOX_VARIABLE, address).stdin(Stdio::null());
        let bind = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(Errno::SRCH.into());
            }
            // SAFETY: ignoring a signal is always sound. What Ctrl-C does is up to the parent.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
            // SAFETY: the mailbox keeps the file open.
            let file = unsafe { BorrowedFd::borrow_raw(file) };
            Ok(fcntl_setfd(file, FdFlags::empty())?)
        };
        // SAFETY: `bind` makes only system calls, which is all that is safe after a fork.
        unsafe { command.pre_exec(bind) };
        Ok(command)
    }

    fn keep(&self, mut command: Command, published: &AtomicU32) -> io::Result<ExitStatus> {
        let child = command.spawn().map_err(|cause| {
            let program = command.get_program().display();
            io::Error::other(format!("cannot start {program}: {cause}"))
        })?;
        let id = child.id();
        let pid = Pid::from_child(&child);
        published.store(id, Relaxed);
        *lock(&self.child) = Some(child);
        self.inbox.event_count().notify();
        if self.mailbox().must_stop.load(Relaxed) {
            self.kill();
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        while matches!(process::waitid(WaitId::Pid(pid), options), Err(Errno::INTR)) {}
        _ = published.compare_exchange(id, 0, Relaxed, Relaxed);
        let mut child = lock(&self.child);
        child.as_mut().map_or(Err(Errno::CHILD.into()), Child::wait)
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        // SAFETY: the block is aligned and large enough, and started as zeros, which are a mailbox.
        unsafe { &*self.mailbox.as_ptr().cast() }
    }

    /// 0 until it has been started.
    pub(super) fn pid(&self) -> u32 {
        lock(&self.child).as_ref().map_or(0, Child::id)
    }

    pub(super) fn kill(&self) {
        if let Some(child) = lock(&self.child)
            .as_mut()
            .filter(|_| self.exit.get().is_none())
        {
            _ = child.kill();
        }
    }
}
