//! Calls a kernel in C or C++, and serves its [`CoreTable`].

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{array, io, ptr};

use memmap2::{MmapMut, MmapRaw};
use simpler_abi::pmu::Pipe;
use simpler_abi::protocol::{Call, payload};
use simpler_abi::table::{CoreTable, FAILED, Slice, VERSION};
use simpler_abi::{Chip, Fault, Status};
use simpler_aicore::{Amount, KernelContext, KernelHardware, Probe};
use simpler_graph::Result;
use simpler_graph::library::reported;
use simpler_host::library::Kernel;
use simpler_host::lock;
use simpler_host::process::crash;
use simpler_tile::Event;
use simpler_tile::wire::Message;

use crate::check::{Plain, Stop};
use crate::stream::Stream;

/// Words of `args` for tensors and scalars. The two contexts follow.
const TASK_ARGS: usize = payload::LOCAL_CONTEXT_ARG - payload::ARGS;

/// What the cores of each cluster share during one launch, by cluster, key and size.
#[derive(Debug, Default)]
pub(crate) struct ClusterMemory(Mutex<HashMap<(u32, u64, usize), MmapRaw>>);

impl ClusterMemory {
    fn get(&self, cluster: u32, key: u64, bytes: usize) -> io::Result<*mut u8> {
        Ok(match lock(&self.0).entry((cluster, key, bytes)) {
            Entry::Occupied(block) => block.get().as_mut_ptr(),
            Entry::Vacant(place) => place.insert(MmapMut::map_anon(bytes)?.into()).as_mut_ptr(),
        })
    }
}

/// The cluster that a kernel runs in.
pub(crate) struct Cluster<'a> {
    pub(crate) chip: &'a Chip,
    pub(crate) memory: &'a ClusterMemory,
    pub(crate) index: u32,
}

/// What a table's `core` points to.
struct Core<'a> {
    hw: &'a dyn KernelHardware,
    probe: Option<&'a dyn Probe>,
    cluster: Cluster<'a>,
    stream: &'a Stream<'a>,
    /// Only in a sanitized run.
    plain: Option<Plain<'a>>,
    /// The first error that the kernel has reported.
    error: Cell<Option<simpler_graph::Error>>,
}

impl Core<'_> {
    /// # Safety
    /// `core` is that of a table in use.
    unsafe fn of<'a>(core: *mut c_void) -> &'a Self {
        // SAFETY: `call` made the pointer, and outlasts the kernel.
        unsafe { &*core.cast() }
    }

    /// Has the checks catch up with the kernel's plain accesses.
    #[inline]
    fn settle(&self) -> std::result::Result<(), Stop> {
        self.plain.as_ref().map_or(Ok(()), Plain::settle)
    }

    fn fail(&self, mut fault: Fault) {
        if fault.site.get().is_none()
            && let Some(source) = self.stream.call.calling_line()
        {
            fault = fault.at_line(&source.file, source.line);
        }
        self.error.set(self.error.take().or(Some(fault.into())));
    }
}

fn saying(message: impl std::fmt::Display) -> Fault {
    Fault::new(Status::KernelFault).saying(message)
}

/// # Safety
/// `kernel` is sound to call on `args`, which are those of a payload that starts with `call`.
pub(crate) unsafe fn call(
    kernel: Kernel,
    context: KernelContext<'_>,
    cluster: Cluster<'_>,
    stream: &Stream<'_>,
    call: Call,
    args: &[AtomicU64],
) -> Result {
    let Some(shim) = kernel.shim else {
        // SAFETY: the caller's promise.
        unsafe { (kernel.entry)(args.as_ptr().cast::<u64>().cast_mut()) };
        stream.call.finish();
        return Ok(());
    };
    // Unused words hold an earlier task's arguments. As zeros, they show when they are followed.
    let tensors = call.tensors;
    let scalars = call.scalars;
    let unused = usize::from(tensors + scalars)..TASK_ARGS;
    let given: [u64; TASK_ARGS + 2] = array::from_fn(|index| match unused.contains(&index) {
        true => 0,
        false => args[index].load(Relaxed),
    });
    let arguments = crash::Arguments {
        tensors: tensors.into(),
        scalars: scalars.into(),
        non_tensors: &given[tensors.into()..TASK_ARGS],
    };
    let core = Core {
        hw: context.hw,
        probe: context.probe,
        cluster,
        stream,
        plain: stream.call.is_sanitizing().then(|| Plain::new(stream)),
        error: Cell::new(None),
    };
    let table = CoreTable {
        size: size_of::<CoreTable>() as u32,
        version: VERSION,
        core: ptr::from_ref(&core).cast_mut().cast(),
        tensors: tensors.into(),
        scalars: scalars.into(),
        lane: context.hw.lane() as u32,
        fail,
        enter,
        leave,
        barrier,
        declare_cost,
        shared,
        report,
        is_a5: (core.cluster.chip.name == Chip::A5.name).into(),
        watch: core.plain.as_ref().map_or(ptr::null_mut(), Plain::watch),
    };
    let mut args = given;
    if let Some(plain) = &core.plain {
        plain.lend(&args);
        plain.lend(&table);
    }
    // SAFETY: the caller's promise, and the table outlives the call.
    let code = crash::with_arguments(&arguments, || unsafe {
        shim(&table, kernel.entry, args.as_mut_ptr())
    });
    let error = core.error.take();
    let has_returned = error.is_none();
    core.error.set(error);
    stream.call.finish();
    if let Some(Err(stop)) = core.plain.as_ref().map(|it| it.finish(has_returned)) {
        core.fail(saying(stop));
    } else if code != 0 {
        core.fail(saying("its library was built for a later runtime"));
    } else if has_returned && let Err(error) = stream.finish() {
        core.fail(saying(error));
    }
    core.error.take().map_or(Ok(()), Err)
}

unsafe extern "C" fn fail(core: *mut c_void, _status: u32, message: Slice<u8>, site: Slice<u8>) {
    // SAFETY: the kernel keeps the rules of the table, here and in the functions below.
    unsafe { Core::of(core).fail(reported(Status::KernelFault, &message, &site)) }
}

unsafe extern "C" fn enter(core: *mut c_void, pipe: u32, unit: u32, amount: u64) {
    // SAFETY: as in `fail`.
    let core = unsafe { Core::of(core) };
    let amount = match unit {
        1 => Amount::Bytes(amount),
        2 => Amount::Operations(amount),
        _ => Amount::Nothing,
    };
    match (Pipe::ALL.get(pipe as usize), core.probe) {
        (Some(&pipe), Some(probe)) => probe.enter(pipe, amount),
        (Some(_), None) => {}
        (None, _) => core.fail(saying(format_args!(
            "it marked a section on {pipe}, which is no pipe"
        ))),
    }
}

unsafe extern "C" fn leave(core: *mut c_void) {
    // SAFETY: as in `fail`.
    unsafe { Core::of(core) }
        .probe
        .inspect(|probe| probe.leave());
}

unsafe extern "C" fn barrier(core: *mut c_void) -> i32 {
    // SAFETY: as in `fail`.
    let core = unsafe { Core::of(core) };
    if let Err(stop) = core.settle() {
        core.fail(saying(stop));
        return FAILED;
    }
    core.stream.call.barrier();
    core.hw.barrier().map_or_else(
        |error| {
            core.fail(saying(error));
            FAILED
        },
        |()| 0,
    )
}

unsafe extern "C" fn declare_cost(core: *mut c_void, nanos: u64) {
    // SAFETY: as in `fail`.
    unsafe { Core::of(core) }
        .hw
        .declare_cost(Duration::from_nanos(nanos));
}

unsafe extern "C" fn shared(core: *mut c_void, key: u64, bytes: usize) -> *mut c_void {
    // SAFETY: as in `fail`.
    let core = unsafe { Core::of(core) };
    let Cluster { memory, index, .. } = core.cluster;
    let refuse = |cause| {
        core.fail(saying(format_args!(
            "no {bytes} bytes for its cluster to share: {cause}"
        )));
        ptr::null_mut()
    };
    memory.get(index, key, bytes).unwrap_or_else(refuse).cast()
}

unsafe extern "C" fn report(core: *mut c_void, message: *const c_void) -> i32 {
    // SAFETY: as in `fail`.
    let (core, message) = unsafe { (Core::of(core), &*message.cast::<Message>()) };
    let refuse = |error: &dyn std::fmt::Display| {
        core.fail(saying(error));
        FAILED
    };
    // SAFETY: as in `fail`.
    let event = match unsafe { message.decode() } {
        Ok(event) => event,
        Err(error) => return refuse(&error),
    };
    if !message.is_nested {
        if let Err(stop) = core.settle() {
            return refuse(&stop);
        }
        // The library's own `SYNCALL` does not wait. A block that has returned took no part in it.
        let has_met = matches!(event, Event::SyncAll)
            && core.stream.call.can_wait_for_all()
            && core.hw.barrier().is_ok();
        // The gang's barrier has had its time modelled, which leaves the wait for the core's own pipes.
        let rest = if has_met {
            &Event::Barrier(None)
        } else {
            &event
        };
        // SAFETY: the hooks describe the library's own buffers.
        if let Err(error) = unsafe { core.stream.read(rest, message.site) } {
            return refuse(&error);
        }
        if let Some(plain) = &core.plain {
            core.stream.call.synchronise(&event);
            plain.mute(core.stream.is_in_library());
        }
    }
    // SAFETY: the kernel would otherwise do the same to these operands itself.
    unsafe { core.stream.execute(&event) as i32 }
}
