//! What a child was running when it died, and where.
//!
//! The child keeps a `Record` in shared memory. Its signal handlers fill that in and exit, and
//! never return to the code that faulted. No other process has any of them.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::{mem, ptr};

use simpler_abi::{ByteSize, CoreId, CoreSet, Fault, Status, TaskId, TensorDescriptor};

use crate::guard::STACK_BYTES;
use crate::library;

const SIGNALS: [(c_int, &str); 7] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGSYS, "SIGSYS"),
];
/// In a signal's place, for a call of `exit`.
const EXIT: c_int = -1;
/// The most frames of users' libraries that are kept.
const CALLS: usize = 32;
/// The orchestration's place among the cores.
const ORCHESTRATION: usize = CoreSet::CAPACITY;
/// The handlers' own stack, since the thread's may have overflowed.
const SIGNAL_STACK_BYTES: usize = 96 << 10;

/// What one core, or the orchestration, is running.
#[derive(Debug)]
#[repr(C, align(64))]
struct Running {
    /// The function id plus one, or 0 for nothing.
    function: AtomicU32,
    task: AtomicU64,
}

/// Written by the child alone, and starts as zeros. But for `beats`, it is read once the child is dead.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Record {
    /// Counts its signs of life.
    pub(super) beats: AtomicU64,
    /// The first thread to set this writes all that follows, up to `running`.
    signal: AtomicI32,
    /// That thread's place in `running` plus one, or 0 if it has none.
    culprit: AtomicUsize,
    /// The address of a bad access plus one, or 0 if it is not known.
    address: AtomicUsize,
    is_overflow: AtomicU32,
    /// The task's tensors and scalars, each plus one, if the address is that of another argument.
    arguments: [AtomicU32; 2],
    depth: AtomicUsize,
    /// A library's address and an offset in it, from the innermost call outwards.
    calls: [[AtomicUsize; 2]; CALLS],
    running: [Running; ORCHESTRATION + 1],
}

/// The arguments of a running kernel.
#[derive(Debug)]
pub struct Arguments<'a> {
    /// How many tensors it has.
    pub tensors: u32,
    /// How many scalars.
    pub scalars: u32,
    /// The words after the tensors, any of which it might take for a tensor.
    pub non_tensors: &'a [u64],
}

static RECORD: OnceLock<&Record> = OnceLock::new();

thread_local! {
    /// As [`Record::culprit`].
    static PLACE: Cell<usize> = const { Cell::new(0) };
    /// This thread's [`Arguments`], or null.
    static ARGUMENTS: Cell<*const c_void> = const { Cell::new(ptr::null()) };
    /// An address in this thread's stack, beyond any frame of a user's.
    static STACK_TOP: Cell<usize> = const { Cell::new(0) };
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
    static SIGNAL_STACK: OnceCell<SignalStack> = const { OnceCell::new() };
}

/// Blames this kernel for any crash of this thread during `work`, which must not unwind.
#[inline]
pub fn in_kernel<T>(core: CoreId, task: TaskId, kernel: u16, work: impl FnOnce() -> T) -> T {
    let entered = (RECORD.get()).map(|it| it.enter(core.0 as usize, task, kernel));
    let result = work();
    entered.into_iter().for_each(Entered::leave);
    result
}

/// The same for the orchestration function.
pub fn in_orchestration<T>(work: impl FnOnce() -> T) -> T {
    in_kernel(CoreId(ORCHESTRATION as u32), TaskId::NONE, 0, work)
}

/// Tells a crash during `work` which of the kernel's arguments are no tensors.
#[inline]
pub fn with_arguments<T>(arguments: &Arguments<'_>, work: impl FnOnce() -> T) -> T {
    ARGUMENTS.set(ptr::from_ref(arguments).cast());
    let result = work();
    ARGUMENTS.set(ptr::null());
    result
}

struct Entered {
    running: &'static Running,
    /// The orchestration's thread runs kernels while it waits.
    outer: usize,
}

impl Entered {
    fn leave(self) {
        self.running.function.store(0, Relaxed);
        PLACE.set(self.outer);
    }
}

struct SignalStack(#[expect(dead_code)] Box<[MaybeUninit<u8>]>);

impl SignalStack {
    fn install() -> Self {
        let mut bytes = Box::new_uninit_slice(SIGNAL_STACK_BYTES);
        STACK_TOP.set((&raw const bytes).addr());
        Self::set(bytes.as_mut_ptr().cast(), 0);
        Self(bytes)
    }

    fn set(start: *mut c_void, flags: c_int) {
        let stack = libc::stack_t {
            ss_sp: start,
            ss_flags: flags,
            ss_size: SIGNAL_STACK_BYTES,
        };
        // SAFETY: the stack is disabled before its bytes are freed.
        unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        Self::set(ptr::null_mut(), libc::SS_DISABLE);
    }
}

fn prepare_thread() {
    SIGNAL_STACK.with(|stack| _ = stack.get_or_init(SignalStack::install));
}

/// Has every crash of this process written to `record`. It must be called before threads are started.
pub(super) fn install(record: &'static Record) {
    _ = RECORD.set(record);
    prepare_thread();
    // SAFETY: zeros are a valid `sigaction`, and `on_signal` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let mut signals = action.sa_mask;
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        for (signal, _) in SIGNALS {
            libc::sigaction(signal, &action, ptr::null_mut());
            libc::sigaddset(&mut signals, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
        libc::atexit(on_exit);
    }
}

extern "C" fn on_exit() {
    if let Some(record) = RECORD.get().filter(|it| it.claim(EXIT)) {
        record.trace();
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes these two, and both calls are safe in a handler.
    unsafe {
        match RECORD.get().filter(|it| it.claim(signal)) {
            Some(record) => record.note_fault(signal, &*info, &*context.cast()),
            // The stack is too damaged to be followed.
            None if IS_REPORTING.get() => {}
            None => loop {
                libc::pause();
            },
        }
        libc::_exit(128 + signal)
    }
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_exact: *mut c_int) -> usize;
}

/// The instruction and stack pointers of a thread that has faulted, and where it would return to if
/// it had just made a call.
fn registers(context: &libc::ucontext_t) -> (usize, usize, *const usize) {
    let machine = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    {
        let read = |index: c_int| machine.gregs[index.unsigned_abs() as usize].cast_unsigned();
        let stack = read(libc::REG_RSP) as usize;
        let link = ptr::with_exposed_provenance(stack);
        (read(libc::REG_RIP) as usize, stack, link)
    }
    #[cfg(target_arch = "aarch64")]
    {
        let link = (&raw const machine.regs[30]).cast();
        (machine.pc as usize, machine.sp as usize, link)
    }
}

impl Record {
    fn enter(&'static self, place: usize, task: TaskId, function: u16) -> Entered {
        prepare_thread();
        let running = &self.running[place];
        running.task.store(task.to_bits(), Relaxed);
        running.function.store(u32::from(function) + 1, Relaxed);
        let outer = PLACE.replace(place + 1);
        Entered { running, outer }
    }

    /// Whether this thread is the first to end the process.
    pub(super) fn claim(&self, signal: c_int) -> bool {
        let is_first = (self.signal.compare_exchange(0, signal, Relaxed, Relaxed)).is_ok();
        if is_first {
            IS_REPORTING.set(true);
            self.culprit.store(PLACE.get(), Relaxed);
        }
        is_first
    }

    /// # Safety
    /// This is the handler of that signal.
    unsafe fn note_fault(&self, signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
        let is_access = matches!(signal, libc::SIGSEGV | libc::SIGBUS)
            && (1..libc::SI_KERNEL).contains(&info.si_code);
        if is_access {
            // SAFETY: such a signal has an address. The arguments are set only while they are borrowed.
            let (address, arguments) = unsafe {
                let arguments = ARGUMENTS.get().cast::<Arguments<'_>>();
                (info.si_addr().addr(), arguments.as_ref())
            };
            let (instruction, stack, link) = registers(context);
            self.address.store(address.wrapping_add(1), Relaxed);
            let in_use = stack.saturating_sub(64 << 10)..STACK_TOP.get();
            (self.is_overflow).store(in_use.contains(&address).into(), Relaxed);
            let is_within =
                |word: &u64| address.wrapping_sub(*word as usize) < size_of::<TensorDescriptor>();
            if address == instruction {
                // SAFETY: it has called a bad pointer. If this faults too, the handler just exits.
                self.add_call(unsafe { link.read_volatile() }.wrapping_sub(1));
            } else if let Some(given) = arguments.filter(|it| it.non_tensors.iter().any(is_within))
            {
                self.arguments[0].store(given.tensors + 1, Relaxed);
                self.arguments[1].store(given.scalars + 1, Relaxed);
            }
        }
        self.trace();
    }

    /// Notes this thread's calls in users' libraries, each at once, since the next step may fault.
    fn trace(&self) {
        extern "C" fn visit(frame: *mut c_void, record: *mut c_void) -> c_int {
            let mut is_exact = 0;
            // SAFETY: the unwinder passes its frame, and the record below.
            let (address, record) = unsafe {
                let address = _Unwind_GetIPInfo(frame, &mut is_exact);
                (address, &*record.cast::<Record>())
            };
            record.add_call(address.wrapping_sub((is_exact == 0).into()));
            (record.depth.load(Relaxed) >= CALLS).into()
        }
        // SAFETY: `visit` takes the record.
        unsafe { _Unwind_Backtrace(visit, ptr::from_ref(self).cast_mut().cast()) };
    }

    fn add_call(&self, address: usize) {
        // SAFETY: the loader fills in the description of a loaded library. It may take its lock, which
        // this thread can take twice; should that hang, the parent kills this process.
        let base = unsafe {
            let mut found: libc::Dl_info = mem::zeroed();
            let is_known = libc::dladdr(ptr::without_provenance(address), &mut found) != 0;
            if !is_known || !library::is_copy(CStr::from_ptr(found.dli_fname).to_bytes()) {
                return;
            }
            found.dli_fbase.addr()
        };
        let depth = self.depth.load(Relaxed);
        if let Some([library, offset]) = self.calls.get(depth) {
            library.store(base, Relaxed);
            offset.store(address - base, Relaxed);
            self.depth.store(depth + 1, Relaxed);
        }
    }

    /// Each call that was noted: the address of its library, and its offset there.
    pub(super) fn calls(&self) -> impl Iterator<Item = [usize; 2]> {
        let calls = self.calls.iter().take(self.depth.load(Relaxed));
        calls.map(|call| call.each_ref().map(|it| it.load(Relaxed)))
    }

    /// What the code did, if the child could say. `status` is the one that it exited with.
    pub(super) fn describe(&self, status: Option<i32>) -> Option<String> {
        let signal = self.signal.load(Relaxed);
        if signal == EXIT {
            let status = status.map_or(String::new(), |it| format!("({it})"));
            return Some(format!("it called exit{status}"));
        }
        let (_, name) = SIGNALS.into_iter().find(|it| it.0 == signal)?;
        let [tensors, scalars] =
            (self.arguments.each_ref()).map(|it| it.load(Relaxed).checked_sub(1));
        let detail = match (
            self.address.load(Relaxed).checked_sub(1),
            tensors.zip(scalars),
        ) {
            _ if self.is_overflow.load(Relaxed) != 0 => {
                format!(
                    ", as its stack of {} overflowed",
                    ByteSize(STACK_BYTES as u64)
                )
            }
            (Some(address), Some((tensors, scalars))) => format!(
                " at address {address:#x}, a bad pointer or a tensor that it was not given: \
                 the task has {tensors} tensors and {scalars} scalars"
            ),
            (Some(address), None) => format!(" at address {address:#x}"),
            _ if signal == libc::SIGFPE => {
                ", most likely on an integer division by zero".to_owned()
            }
            _ => String::new(),
        };
        Some(format!("it crashed with {name}{detail}"))
    }

    /// The fault of the code that crashed, or else of some that was running; and whether it is sure
    /// to be that code's.
    pub(super) fn culprit(&self) -> Option<(Fault, bool)> {
        let is_running = |place: &usize| self.running[*place].function.load(Relaxed) != 0;
        let mut running = (0..=ORCHESTRATION).filter(is_running);
        let known = self.culprit.load(Relaxed).checked_sub(1);
        let known = known.filter(|it| *it <= ORCHESTRATION);
        let place = known.or_else(|| running.next())?;
        let is_sure = known.is_some() || running.all(|it| it == ORCHESTRATION);
        let Running { function, task } = &self.running[place];
        let fault = match place {
            ORCHESTRATION => Fault::new(Status::ExplicitOrchFatal),
            core => Fault {
                task: task.load(Relaxed),
                kernel: function.load(Relaxed).wrapping_sub(1),
                core: core as u32,
                ..Fault::new(Status::KernelFault)
            },
        };
        Some((fault, is_sure))
    }
}
