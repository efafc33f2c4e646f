//! Starts a child process, tells it what it is for, and sees it out.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, io, thread};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};

use super::link::above_streams;
use super::pages::Inheritance;
use super::{Span, serialized};
use crate::lock;

/// The last argument of a child.
const FLAG: &str = "--simpler-chip-child";
/// Holds its [`Invitation`], as JSON.
const VARIABLE: &str = "__SIMPLER_CHILD";
/// Holds a link for each open descriptor.
const DESCRIPTORS: &str = "/proc/self/fd/";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The program and first arguments of a child, where this program cannot be its own.
pub static COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();
/// Set once this program is known to enter a child before `main`: with the library that does so,
/// unless that is the program itself.
static ENTRY: OnceLock<io::Result<Option<OwnedFd>>> = OnceLock::new();

/// What a child is for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    /// A chip of level 3, with the place of its mailbox as JSON.
    Chip(String),
    /// A simulated chip's launches of C and C++.
    Simulator(Ends),
    /// The orchestration of `host_build_graph`.
    Orchestration(Ends),
}

/// Where a [`Server`](super::Server) finds its parent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ends {
    pub(super) socket: RawFd,
    pub(super) record: Span,
}

#[derive(Debug, Serialize, Deserialize)]
struct Invitation {
    version: String,
    parent: u32,
    /// Empty if the child is to be entered before `main`.
    command: Vec<OsString>,
    memory: Inheritance,
    role: Role,
}

impl Invitation {
    /// The descriptors that it names.
    fn files(&self) -> Vec<RawFd> {
        let socket = match self.role {
            Role::Chip(_) => None,
            Role::Simulator(ends) | Role::Orchestration(ends) => Some(ends.socket),
        };
        self.memory.0.iter().map(|it| it.0).chain(socket).collect()
    }
}

/// Says that `entry` is a constructor of this program, or of a library, which calls [`accept`].
pub fn set_entry(entry: extern "C" fn()) {
    ENTRY.get_or_init(|| {
        let path = serialized::object_at(entry as usize).ok_or(io::ErrorKind::NotFound)?;
        let path = Some(OsStr::from_bytes(path.to_bytes())).filter(|it| !it.is_empty());
        path.map(|it| above_streams(File::open(it)?)).transpose()
    });
}

fn is_privileged() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// What this process was started for, if it is a child that has not asked before. `is_before_main`
/// leaves alone one that has a command, since that may be a wrapper, or need to start up first.
pub fn accept(is_before_main: bool) -> Option<Role> {
    static HAS_ACCEPTED: AtomicBool = AtomicBool::new(false);
    let text = env::var(VARIABLE).ok().filter(|_| !is_privileged())?;
    let invitation: Invitation = serde_json::from_str(&text).ok()?;
    let is_meant = match invitation.command.is_empty() {
        true => std::os::unix::process::parent_id() == invitation.parent,
        false => !is_before_main && env::args_os().next_back().is_some_and(|it| it == FLAG),
    };
    if !is_meant || HAS_ACCEPTED.swap(true, Relaxed) {
        return None;
    }
    if invitation.version != VERSION {
        let theirs = invitation.version;
        eprintln!("error: a process of simpler {VERSION} cannot serve one of {theirs}");
        std::process::exit(1);
    }
    for file in invitation.files() {
        // SAFETY: the parent left it open.
        _ = fcntl_setfd(unsafe { BorrowedFd::borrow_raw(file) }, FdFlags::CLOEXEC);
    }
    // Again, in case the command was a wrapper that forked.
    _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    _ = rustix::thread::set_name(c"simpler-chip");
    // SAFETY: ignoring a signal is always sound. Rust does this only on the way to `main`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // SAFETY: the parent left the files open for this purpose.
    unsafe { invitation.memory.accept() };
    _ = COMMAND.set(invitation.command);
    Some(invitation.role)
}

/// The command that starts this program again, and any library that it must load to be entered.
fn own_command() -> io::Result<(Command, Option<RawFd>)> {
    let library = match ENTRY.get() {
        _ if is_privileged() => Err("a privileged program cannot be its own child".to_owned()),
        None => Err("this program has no entry for a child".to_owned()),
        Some(Err(cause)) => Err(format!("the library of simpler cannot be opened: {cause}")),
        Some(Ok(library)) => Ok(library.as_ref().map(AsRawFd::as_raw_fd)),
    };
    let library = library.map_err(io::Error::other)?;
    // This link still leads to the running program if its file has been replaced.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env::args_os().next().unwrap_or("simpler".into()));
    if let Some(library) = library {
        // The program may have opened the library only in `main`. AddressSanitizer need not come first.
        let preload = format!("{DESCRIPTORS}{library}");
        for (name, more) in [
            ("LD_PRELOAD", &*preload),
            ("ASAN_OPTIONS", "verify_asan_link_order=0"),
        ] {
            let mut value = env::var_os(name).unwrap_or_default();
            value.push(if value.is_empty() { "" } else { ":" });
            value.push(more);
            command.env(name, value);
        }
    }
    Ok((command, library))
}

/// This program's descriptors, but for its standard streams and the libraries that it preloads.
fn private_files() -> io::Result<Vec<RawFd>> {
    let preload = env::var("LD_PRELOAD").unwrap_or_default();
    let preloaded = (preload.split([':', ' '])).filter_map(|it| it.strip_prefix(DESCRIPTORS));
    let names = fs::read_dir(DESCRIPTORS)?.filter_map(|it| it.ok()?.file_name().into_string().ok());
    let names = names.filter(|name| preloaded.clone().all(|it| it != name));
    let files = names.filter_map(|name| name.parse::<RawFd>().ok());
    Ok(files.filter(|it| *it > libc::STDERR_FILENO).collect())
}

fn command(words: &[OsString], role: Role) -> io::Result<Command> {
    // A pipe, port or lock must end when the program closes it. A chip's command may need any of them.
    let private = match role {
        Role::Chip(_) => Vec::new(),
        Role::Simulator(_) | Role::Orchestration(_) => private_files()?,
    };
    let (mut command, library) = match words.first() {
        Some(program) => (Command::new(program), None),
        None => own_command()?,
    };
    let invitation = Invitation {
        version: VERSION.to_owned(),
        parent: std::process::id(),
        command: words.to_vec(),
        memory: Inheritance::for_child()?,
        role,
    };
    command.args(words.iter().skip(1)).arg(FLAG);
    command.env(VARIABLE, serde_json::to_string(&invitation)?);
    command.stdin(Stdio::null());
    let mut files = invitation.files();
    files.extend(library);
    let parent = process::getpid();
    let bind = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(Errno::SRCH.into());
        }
        // SAFETY: ignoring a signal is always sound. What Ctrl-C does is up to the parent.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        for &file in &private {
            // SAFETY: it only sets a flag, and fails if the descriptor has been closed since.
            unsafe { libc::fcntl(file, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        for &file in &files {
            // SAFETY: all stay open until the process has started.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(file) }, FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: `bind` makes only system calls, which is all that is safe after a fork.
    unsafe { command.pre_exec(bind) };
    Ok(command)
}

/// What has become of a child.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// It has this id.
    Started(u32),
    /// It has exited, and its id is about to be free for another process.
    Exited(u32),
    /// [`Process::exit`] says how it ended, or why it never began.
    Ended,
}

#[derive(Debug, Default)]
struct State {
    /// It is reaped only under the lock, so no signal can reach another process with its pid.
    child: Option<Child>,
    is_unwanted: bool,
}

/// One child process.
#[derive(Debug, Default)]
pub struct Process {
    state: Mutex<State>,
    exit: OnceLock<io::Result<ExitStatus>>,
    ended: Condvar,
}

impl Process {
    /// Starts it with the command `words`, or as this program again if those are empty, and returns
    /// at once. `tell` lives until it has ended, so it can hold all that the process may use.
    pub fn start(
        self: &Arc<Self>,
        words: &[OsString],
        role: Role,
        mut tell: impl FnMut(Event) + Send + 'static,
    ) -> io::Result<()> {
        let command = command(words, role)?;
        let this = Arc::clone(self);
        // The system kills a child when the thread that started it ends, so each has its own.
        let keeper = thread::Builder::new().name("simpler-keeper".into());
        let keep = move || {
            let exit = this.keep(command, &mut tell);
            this.exit.get_or_init(|| exit);
            drop(lock(&this.state));
            this.ended.notify_all();
            tell(Event::Ended);
        };
        keeper.spawn(keep).map(drop)
    }

    fn keep(&self, mut command: Command, tell: &mut impl FnMut(Event)) -> io::Result<ExitStatus> {
        let mut child = command.spawn().map_err(|cause| {
            let program = command.get_program().display();
            io::Error::other(format!("cannot start {program}: {cause}"))
        })?;
        let id = child.id();
        let pid = Pid::from_child(&child);
        let mut state = lock(&self.state);
        if state.is_unwanted {
            _ = child.kill();
        }
        state.child = Some(child);
        // Under the lock, so that whoever sees the id knows that this has been told.
        tell(Event::Started(id));
        drop(state);
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        while matches!(process::waitid(WaitId::Pid(pid), options), Err(Errno::INTR)) {}
        tell(Event::Exited(id));
        let mut state = lock(&self.state);
        (state.child.as_mut()).map_or(Err(Errno::CHILD.into()), Child::wait)
    }

    /// 0 until it has been started.
    pub fn pid(&self) -> u32 {
        lock(&self.state).child.as_ref().map_or(0, Child::id)
    }

    /// How it ended, if it has. The error is why it could not be started, or waited for.
    pub fn exit(&self) -> Option<&io::Result<ExitStatus>> {
        self.exit.get()
    }

    /// Waits at most `timeout` for [`exit`](Self::exit).
    pub fn wait(&self, timeout: Duration) -> Option<&io::Result<ExitStatus>> {
        let is_alive = |_: &mut State| self.exit().is_none();
        let state = (self.ended).wait_timeout_while(lock(&self.state), timeout, is_alive);
        drop(state.unwrap_or_else(PoisonError::into_inner));
        self.exit()
    }

    /// Kills it now, or as soon as it has started.
    pub fn kill(&self) {
        let mut state = lock(&self.state);
        state.is_unwanted = true;
        if let Some(child) = state.child.as_mut().filter(|_| self.exit().is_none()) {
            _ = child.kill();
        }
    }
}

/// How a process ended, as the end of a sentence about it.
pub fn describe_exit(exit: &io::Result<ExitStatus>) -> String {
    match exit {
        Ok(status) if status.signal().is_some() => {
            format!("was ended by {status}").replace("signal:", "signal")
        }
        Ok(status) => format!("ended with {status}").replace("status:", "status"),
        Err(cause) => format!("was lost ({cause})"),
    }
}
