//! One run: its arguments, its settings and its outcome.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::time::Duration;

use simpler::binding::{Direction, HostBuffer, findings_json};
use simpler::findings::Finding;
use simpler::{Args, CallConfig, CallableHandle, DeviceBuffer, Error};

use crate::buffer::simpler_buffer;
use crate::callable::simpler_callable;
use crate::errors::{Failure, Result, call, simpler_result};
use crate::handles;
use crate::pointers::{array, bytes_mut, check_array, check_size, data_type, lengths, path, sized};
use crate::worker::{Opened, simpler_worker};

/// A tensor of the host's, which is copied to the device. A task that declares a write to it fails the run.
pub const SIMPLER_ARG_INPUT: u32 = 1;
/// One that is copied back if the run succeeds. Tasks find it poisoned on the simulator, and cleared on an NPU.
pub const SIMPLER_ARG_OUTPUT: u32 = 2;
/// One that is copied to the device, and whose changed elements are copied back.
pub const SIMPLER_ARG_INOUT: u32 = 3;
/// A tensor that is on the device already. Only `buffer` is read.
pub const SIMPLER_ARG_BUFFER: u32 = 4;
/// One value of `data_type`, at `data`.
pub const SIMPLER_ARG_SCALAR: u32 = 5;

/// An argument of a run. The orchestration numbers the tensors from 0, and the scalars from 0. Host
/// tensors with the same `data` are the same memory on the device. Only inputs may overlap otherwise.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_arg {
    /// One of SIMPLER_ARG_*.
    pub kind: u32,
    /// A simpler_data_type.
    pub data_type: u32,
    /// The elements, in row-major order.
    pub data: *mut c_void,
    /// Their size in bytes, which must be what the type and the shape make.
    pub size: usize,
    /// How many dimensions a tensor has.
    pub rank: u32,
    /// The length of each.
    pub shape: [u32; 5],
    /// For SIMPLER_ARG_BUFFER.
    pub buffer: simpler_buffer,
}

/// A run's settings. Zero turns a diagnostic off, and takes the default for the rest.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_call_config {
    /// The sizeof this struct.
    pub size: usize,
    /// The folder for artifacts. Any diagnostic needs one.
    pub output_prefix: *const c_char,
    /// AICPU threads, of which one orchestrates.
    pub aicpu_thread_num: u32,
    /// The level of the timeline, up to 4.
    pub enable_chip_swimlane: u8,
    /// Whether to record the task graph.
    pub enable_dep_gen: u8,
    /// The level of the args dump, up to 3.
    pub enable_dump_args: u8,
    /// The event type of the cores' counters.
    pub enable_pmu: u8,
    /// Whether to record how full the rings are.
    pub enable_scope_stats: u8,
    /// Each ring's task slots.
    pub ring_task_window: [u64; 4],
    /// Each ring's bytes of heap.
    pub ring_heap: [u64; 4],
    /// Each ring's dependency entries.
    pub ring_dep_pool: [u64; 4],
}

/// What a successful run did.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_outcome {
    /// The sizeof this struct, which the caller sets.
    pub size: usize,
    /// Tasks submitted, allocations included.
    pub tasks: u64,
    /// From the launch until the device had stopped, on the host's clock.
    pub run_ns: u64,
    /// The same on the simulator's virtual clock, or 0 if the run was not on that.
    pub virtual_ns: u64,
    /// Diagnostic records that did not reach the host.
    pub lost_records: u64,
}

/// The caller's memory. It is borrowed for one copy at a time, so arguments may overlap.
struct Memory(*mut u8, usize);

// SAFETY: the caller leaves the memory alone until the run, and with it this, has ended.
unsafe impl Send for Memory {}
// SAFETY: as above; and a run makes its copies one after another.
unsafe impl Sync for Memory {}

impl HostBuffer for Memory {
    fn size(&self) -> usize {
        self.1
    }

    fn address(&self) -> usize {
        self.0.addr()
    }

    fn read(&self, reader: &mut dyn FnMut(&[u8]) -> simpler::Result<()>) -> simpler::Result<()> {
        // SAFETY: the header's contract.
        reader(unsafe { array(self.0, self.1, "data") }.map_err(Error::invalid)?)
    }

    fn write(
        &self,
        writer: &mut dyn FnMut(&mut [u8]) -> simpler::Result<()>,
    ) -> simpler::Result<()> {
        // SAFETY: the header's contract.
        writer(unsafe { bytes_mut(self.0, self.1, "data") }.map_err(Error::invalid)?)
    }
}

impl simpler_arg {
    /// Requires `data` to be null, or valid for as long as the result lives.
    unsafe fn add_to(&self, args: Args<'static>, worker: u64, what: &str) -> Result<Args<'static>> {
        let direction = match self.kind {
            SIMPLER_ARG_INPUT => Some(Direction::In),
            SIMPLER_ARG_OUTPUT => Some(Direction::Out),
            SIMPLER_ARG_INOUT => Some(Direction::InOut),
            SIMPLER_ARG_SCALAR => None,
            SIMPLER_ARG_BUFFER => {
                return Ok(args.device(&*handles::get_of::<DeviceBuffer>(worker, self.buffer.id)?));
            }
            kind => {
                let problem = format_args!("{what}.kind is {kind}, which is no SIMPLER_ARG_*");
                return Err(Failure::invalid(problem));
            }
        };
        let data_type = data_type(self.data_type, &format!("{what}.data_type"))?;
        let data = self.data.cast::<u8>();
        let size = self.size;
        check_array(data, size, &format!("{what}.data"))?;
        if let Some(direction) = direction {
            // SAFETY: the array is this struct's own, and has as many lengths as a rank may have.
            let shape = unsafe { lengths(self.shape.as_ptr(), self.rank, what) }?;
            return Ok(args.lent(Box::new(Memory(data, size)), direction, data_type, &shape));
        }
        if size != data_type.size() {
            return Err(Failure::invalid(format_args!(
                "{what}.size is {size}, but a scalar of type {data_type} has {} bytes",
                data_type.size()
            )));
        }
        let mut bits = [0; 8];
        // SAFETY: the caller's promise.
        bits[..size].copy_from_slice(unsafe { array(data, size, what) }?);
        Ok(args.scalar_bits(data_type, u64::from_le_bytes(bits)))
    }
}

const _: () = assert!(simpler::binding::MAX_RANK == 5);

/// Requires `given`, and the pointer in it, to be null or valid.
unsafe fn settings(given: *const simpler_call_config) -> Result<CallConfig> {
    let mut config = CallConfig::default();
    if given.is_null() {
        return Ok(config);
    }
    // SAFETY: the caller's promise.
    let given = unsafe { sized(given, "config") }?;
    if !given.output_prefix.is_null() {
        // SAFETY: the caller's promise.
        config.output_prefix = unsafe { path(given.output_prefix, "config.output_prefix") }?.into();
    }
    config.aicpu_thread_num = given.aicpu_thread_num;
    config.enable_chip_swimlane = given.enable_chip_swimlane;
    config.enable_dep_gen = given.enable_dep_gen != 0;
    config.enable_dump_args = given.enable_dump_args;
    config.enable_pmu = given.enable_pmu;
    config.enable_scope_stats = given.enable_scope_stats != 0;
    config.runtime_env.ring_task_window = given.ring_task_window;
    config.runtime_env.ring_heap = given.ring_heap;
    config.runtime_env.ring_dep_pool = given.ring_dep_pool;
    Ok(config)
}

/// Runs `callable` to its end, copies the outputs back, and writes any artifacts. The worker can run
/// again after any failure. `config` and `outcome` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_worker_run(
    worker: simpler_worker,
    callable: simpler_callable,
    args: *const simpler_arg,
    arg_count: usize,
    config: *const simpler_call_config,
    outcome: *mut simpler_outcome,
) -> simpler_result {
    // SAFETY: the header's contract.
    call(|| unsafe {
        keep_findings(&[]);
        let opened = handles::get::<Opened>(worker.id)?;
        let callable = handles::get_of::<CallableHandle>(worker.id, callable.id)?;
        if !outcome.is_null() {
            check_size(outcome, "outcome")?;
        }
        let mut all = Args::new();
        for (index, arg) in array(args, arg_count, "args")?.iter().enumerate() {
            all = arg.add_to(all, worker.id, &format!("args[{index}]"))?;
        }
        let done = opened.worker.run(&callable, all, &settings(config)?);
        keep_findings(
            done.as_ref()
                .map_or_else(Error::findings, |it| &it.findings),
        );
        let done = done?;
        if !outcome.is_null() {
            let nanos = |time: Duration| time.as_nanos() as u64;
            outcome.write(simpler_outcome {
                size: size_of::<simpler_outcome>(),
                tasks: done.tasks,
                run_ns: nanos(done.run_time),
                virtual_ns: done.virtual_time.map_or(0, nanos),
                lost_records: done.lost_records,
            });
        }
        Ok(())
    })
}

thread_local! {
    static FINDINGS: RefCell<Option<CString>> = const { RefCell::new(None) };
}

fn keep_findings(findings: &[Finding]) {
    let json = (!findings.is_empty()).then(|| CString::new(findings_json(findings)).ok());
    // A call from an exit handler comes after the thread's storage has gone.
    _ = FINDINGS.try_with(|it| it.replace(json.flatten()));
}

/// What the checks found in this thread's last run, if it passed or they failed it: a JSON array, as in
/// findings.json. The text lasts until its next run.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_last_findings() -> *const c_char {
    let json = FINDINGS.try_with(|it| it.borrow().as_ref().map(|it| it.as_ptr()));
    json.ok().flatten().unwrap_or(c"[]".as_ptr())
}
