//! Names the kernel that was running when a signal ends the process, and saves the process from one
//! that has taken a missing argument for a tensor.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::{fmt, mem, ptr};

use simpler_abi::{CoreId, TaskId, TensorDescriptor, Text};
use simpler_graph::readiness::Slots;
use simpler_host::Callable;

const SIGNALS: [(c_int, &str); 6] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGABRT, "SIGABRT"),
];

/// What each signal did before.
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// The running kernel, which a crash message names.
pub(crate) struct CrashContext<'a> {
    pub(crate) callable: &'a Callable,
    pub(crate) slots: &'a Slots<'a, [AtomicU64]>,
    pub(crate) kernel: u16,
    pub(crate) task: TaskId,
    pub(crate) core: CoreId,
    pub(crate) recovery: Option<&'a FaultRecovery<'a>>,
}

/// A way out of a kernel that follows one of the `non_tensors` among its arguments as a descriptor.
pub(crate) struct FaultRecovery<'a> {
    pub(crate) non_tensors: &'a [u64],
    /// Returns from the kernel's shim.
    pub(crate) escape: unsafe extern "C" fn(),
    pub(crate) was_needed: Cell<bool>,
}

impl FaultRecovery<'_> {
    /// Does not return if a fault at `address` is that kind.
    ///
    /// # Safety
    /// This is the handler of a SIGSEGV that an instruction of the kernel caused.
    unsafe fn attempt(&self, address: u64) {
        let reach = size_of::<TensorDescriptor>() as u64;
        if self
            .non_tensors
            .iter()
            .any(|it| address.wrapping_sub(*it) < reach)
        {
            self.was_needed.set(true);
            // SAFETY: the frames that the jump leaves are the kernel's, and these with nothing to drop.
            unsafe {
                let mut blocked = mem::zeroed();
                libc::sigaddset(&mut blocked, libc::SIGSEGV);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &blocked, ptr::null_mut());
                (self.escape)();
            }
        }
    }
}

thread_local! {
    /// This thread's [`CrashContext`], or null.
    static CRASH_CONTEXT: Cell<*const c_void> = const { Cell::new(ptr::null()) };
}

/// Blames `crash_context` for any crash of this thread during `work`, which must not unwind.
#[inline]
pub(crate) fn watching<T>(crash_context: &CrashContext<'_>, work: impl FnOnce() -> T) -> T {
    CRASH_CONTEXT.set(ptr::from_ref(crash_context).cast());
    let result = work();
    CRASH_CONTEXT.set(ptr::null());
    result
}

/// Puts a handler in front of the process's own, once.
pub(crate) fn install() {
    // SAFETY: zeros are a valid `sigaction`, and `handle` has the signature that `SA_SIGINFO` asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        SIGNALS.map(|(signal, _)| {
            let mut previous = mem::zeroed();
            libc::sigaction(signal, &action, &mut previous);
            previous
        })
    });
}

impl fmt::Display for CrashContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = self.callable.kernels.iter().find(|it| it.id == self.kernel);
        write!(
            f,
            "kernel {:?} in task {}{} on core {}",
            kernel.map_or("?", |it| &it.name),
            self.task,
            self.slots.label(self.task).suffix(),
            self.core.0
        )
    }
}

/// It neither allocates nor locks.
unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let index = SIGNALS.iter().position(|it| it.0 == signal).unwrap_or(0);
    // SAFETY: a context is set only while `watching` borrows it. The previous handler has the
    // signature that its flags say.
    unsafe {
        if let Some(crash_context) = CRASH_CONTEXT
            .replace(ptr::null())
            .cast::<CrashContext<'_>>()
            .as_ref()
        {
            if let Some(recovery) = crash_context
                .recovery
                .filter(|_| signal == libc::SIGSEGV && (*info).si_code > 0)
            {
                recovery.attempt((*info).si_addr().addr() as u64);
            }
            let line = Text::<768>::new(format_args!(
                "error: {} from {crash_context}\n",
                SIGNALS[index].1
            ));
            libc::write(
                libc::STDERR_FILENO,
                line.as_str().as_ptr().cast(),
                line.as_str().len(),
            );
        }
        match PREVIOUS.get().map_or((libc::SIG_DFL, 0), |all| {
            (all[index].sa_sigaction, all[index].sa_flags)
        }) {
            // A signal that was sent can be ignored; one that an instruction caused would recur.
            (libc::SIG_IGN, _) if (*info).si_code <= 0 => {}
            (libc::SIG_DFL | libc::SIG_IGN, _) => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            (handler, flags) if flags & libc::SA_SIGINFO == 0 => {
                mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal)
            }
            (handler, _) => mem::transmute::<
                usize,
                extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
            >(handler)(signal, info, context),
        }
    }
}
