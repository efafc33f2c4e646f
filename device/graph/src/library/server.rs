//! The runtime's end: the functions of the table. They check all that the library hands them,
//! but for whether its addresses are mapped.

use core::ffi::c_void;
use core::mem::{MaybeUninit, offset_of};
use core::ptr;

use simpler_abi::table::{FAILED, Slice, Source, Table, TaskCall, VERSION};
use simpler_abi::{
    Access, DataType, DeviceAddr, Fault, MAX_RANK, Status, TaskForm, TaskId, TensorDescriptor,
};

use super::descriptors::OutputDescriptors;
use super::{Function, labels, listed, reported, text, values, views};
use crate::task::Arg;
use crate::{Arguments, Error, Orchestration, Result, Runtime, ScopeKind, Site, Task, Tensor};

/// Where a library's lines go. Levels are those of [`Table::log`].
#[derive(Clone, Copy, Debug)]
pub struct Logger {
    /// The highest level that is shown.
    pub level: u32,
    /// Writes a line at a level.
    pub write: fn(u32, &str),
}

/// What a table's `runtime` points to.
struct Server<'run> {
    orchestration: Orchestration<'run>,
    descriptors: OutputDescriptors,
    logger: Logger,
}

/// Calls a library's `function` with `arguments`, and gives its tasks to `runtime`.
///
/// # Safety
/// `function` keeps the rules of the table, and names only memory of this run. Its library stays
/// loaded for as long as `runtime` is used.
pub unsafe fn call_function(
    function: Function,
    logger: Logger,
    runtime: &mut dyn Runtime,
    arguments: Arguments<'_>,
) -> Result {
    let clusters = runtime.clusters();
    let mut server = Server {
        orchestration: Orchestration::new(runtime, arguments),
        descriptors: OutputDescriptors::default(),
        logger,
    };
    let table = Table {
        size: size_of::<Table>() as u32,
        version: VERSION,
        runtime: ptr::from_mut(&mut server).cast(),
        clusters,
        tensors: arguments.tensors.into(),
        scalars: arguments.scalars.into(),
        submit,
        begin_scope,
        end_scope,
        read,
        write,
        fail,
        describe: views::describe,
        view: views::view,
        slice: views::slice,
        permute: views::permute,
        reshape: views::reshape,
        keep,
        pause,
        log,
        log_level: logger.level,
        make_task_label: labels::make_task_label,
        label_tensor: labels::label_tensor,
    };
    // SAFETY: the caller vouches for the function, and the table outlives the call.
    match unsafe { function.call(&table) } {
        0 => Ok(()),
        code => {
            let fault = Fault::new(Status::ExplicitOrchFatal);
            Err(fault
                .saying(format_args!("its entry returned {code}"))
                .into())
        }
    }
}

/// # Safety
/// `runtime` is that of a table in use, and the result is dropped before the library goes on.
unsafe fn server<'a>(runtime: *mut c_void) -> &'a mut Server<'a> {
    // SAFETY: `call_function` made the pointer, and does not touch the value until the entry returns.
    unsafe { &mut *runtime.cast() }
}

/// Does `work` on the orchestration behind `runtime`. Its error fails the run.
///
/// # Safety
/// `runtime` is that of a table in use.
pub(super) unsafe fn serve(
    runtime: *mut c_void,
    work: impl FnOnce(&mut Orchestration<'_>) -> Result,
) -> i32 {
    // SAFETY: the caller's promise.
    let orchestration = unsafe { &mut server(runtime).orchestration };
    match work(orchestration) {
        Ok(()) => 0,
        Err(error) => {
            orchestration.runtime.fail(error);
            FAILED
        }
    }
}

/// # Safety
/// `source` comes from a library, which stays loaded for as long as the site is kept.
pub(super) unsafe fn site(source: &Source) -> Site {
    // SAFETY: the caller's promise.
    Site::new(unsafe { text(&source.file) }, source.line)
}

fn check_type_and_rank(view: &TensorDescriptor, site: Site) -> Result {
    let code = view.data_type;
    let rank = view.rank as usize;
    if DataType::from_code(code).is_none() {
        Err(Error::invalid_at(
            site,
            format_args!("{code} is no data type"),
        ))
    } else if !(1..=MAX_RANK).contains(&rank) {
        let message = format_args!("a tensor has {rank} dimensions, and needs 1 to {MAX_RANK}");
        Err(Error::invalid_at(site, message))
    } else {
        Ok(())
    }
}

/// # Safety
/// If `view` is consistent, its buffer is one of the run's.
pub(super) unsafe fn tensor(view: &TensorDescriptor, site: Site) -> Result<&Tensor<'_>> {
    if view.rank == 0 && view.buffer_addr == 0 {
        let message = "a tensor is blank: it was never set, or it is an output that is used after its \
                       scope ended, and whose bytes have been given to another output";
        return Err(Error::invalid_at(site, message));
    } else if view.buffer_addr == 0 && view.extent != 0 {
        return Err(Error::invalid_at(
            site,
            "a tensor's data is at a null pointer",
        ));
    }
    check_type_and_rank(view, site)?;
    if !view.is_consistent() {
        let label = view.label.suffix();
        let message = format_args!("a view{label} does not lie within its buffer");
        return Err(Error::invalid_at(site, message));
    }
    // SAFETY: a `Tensor` is a transparent wrapper of a descriptor such as this.
    Ok(unsafe { &*ptr::from_ref(view).cast() })
}

/// # Safety
/// `call` is whole, and all that it points to lasts for `'a`.
unsafe fn fill<'a>(task: &mut Task<'a>, call: &'a TaskCall, site: Site) -> Result {
    let TaskForm { kernels, blocks } = call.form;
    let options = call.options;
    if ![TaskForm::ALLOCATION, TaskForm::DUMMY].contains(&call.form) {
        let [aic, aiv0, aiv1] = kernels.map(|id| Some(id).filter(|id| *id != TaskForm::UNUSED));
        *task = Task::mix(aic, aiv0, aiv1);
        task.blocks(blocks.into());
    }
    // SAFETY: the caller's promise.
    if let Some(label) = unsafe { call.label.as_ref() } {
        task.set_label(*label);
    }
    task.marks = call.marks;
    task.options.sync_start = u8::from(options.sync_start != 0);
    task.options.early_resolve = u8::from(options.early_resolve != 0);
    if let Some(slot) = options.timing_slot.checked_sub(1) {
        task.timing_slot(slot.into());
    }
    // SAFETY: the caller's promise.
    if let Some(element) = unsafe { call.element.as_ref().map(|element| tensor(element, site)) } {
        task.predicate_by_code(element?, options.comparison, call.target);
    } else if options.comparison != 0 {
        return Err(Error::invalid_at(
            site,
            "a predicate's element is a null pointer",
        ));
    }
    // SAFETY: the caller's promise, here and below.
    let tensors = unsafe { listed(&call.tensors, "tensors", site) }?;
    // SAFETY: as above.
    let scalars = unsafe { listed(&call.scalars, "scalars", site) }?;
    // SAFETY: as above.
    let after = unsafe { listed(&call.after, "dependencies", site) }?;
    for argument in tensors {
        // SAFETY: as above.
        let view = unsafe { argument.tensor.as_ref() };
        let view = view.ok_or_else(|| Error::invalid_at(site, "a tensor is a null pointer"))?;
        match Access::from_code(argument.access) {
            Some(Access::Output) => {
                check_type_and_rank(view, site)?;
                task.push(Arg::New {
                    data_type: view.element(),
                    rank: view.rank as u8,
                    shape: view.shape,
                });
                if argument.is_filled != 0 {
                    task.fill_last(argument.first_value);
                }
            }
            None | Some(Access::Predicate) => {
                return Err(Error::invalid_at(site, "a tensor's access is unknown"));
            }
            // SAFETY: as above.
            Some(access) => _ = task.push(Arg::Existing(access, unsafe { tensor(view, site) }?)),
        }
    }
    scalars
        .iter()
        .for_each(|scalar| _ = task.push_scalar(*scalar));
    task.after(after.iter().copied().map(TaskId::from_bits));
    Ok(())
}

/// The library's `call`, or a copy of it in `room` if the library's struct ends before the label.
///
/// # Safety
/// `call` points to as many bytes as its first field says, which last as long as `room`.
unsafe fn whole_call(call: *const TaskCall, room: &mut MaybeUninit<TaskCall>) -> Result<&TaskCall> {
    // SAFETY: the caller's promise. Zeros are a valid call, with a null label.
    unsafe {
        match call.cast::<usize>().read() {
            size if size == size_of::<TaskCall>() => Ok(&*call),
            size if size == offset_of!(TaskCall, label) => {
                *room = MaybeUninit::zeroed();
                ptr::copy_nonoverlapping(call.cast::<u8>(), room.as_mut_ptr().cast(), size);
                Ok(room.assume_init_ref())
            }
            _ => Err(Fault::new(Status::InvalidArgs)
                .saying("the library was built for a later runtime")
                .into()),
        }
    }
}

unsafe extern "C" fn submit(runtime: *mut c_void, call: *const TaskCall, id: &mut u64) -> i32 {
    let work = |o: &mut Orchestration<'_>| {
        let mut room = MaybeUninit::uninit();
        // SAFETY: the library keeps the rules of the table, here and below.
        let call = unsafe { whole_call(call, &mut room) }?;
        // SAFETY: as above.
        let site = unsafe { site(&call.source) };
        let mut task = Task::new(call.form);
        // SAFETY: as above.
        unsafe { fill(&mut task, call, site) }.map_err(|it| it.in_task(task.label.as_ref()))?;
        let submitted = o.submit_at(&task, site)?;
        // SAFETY: as above.
        let new = unsafe { values(&call.tensors) }
            .iter()
            .filter(|it| it.access == Access::Output as u8);
        for (argument, output) in new.zip(submitted.outputs) {
            // SAFETY: as above; an output's descriptor is there to be written.
            unsafe { argument.tensor.write(*output) };
        }
        *id = submitted.id().to_bits();
        Ok(())
    };
    // SAFETY: the library passes the table's own `runtime`.
    unsafe { serve(runtime, work) }
}

unsafe extern "C" fn begin_scope(runtime: *mut c_void, is_manual: u32, source: &Source) -> i32 {
    let kind = if is_manual == 0 {
        ScopeKind::Auto
    } else {
        ScopeKind::Manual
    };
    // SAFETY: the library keeps the rules of the table.
    unsafe {
        server(runtime).descriptors.begin_scope();
        serve(runtime, |o| o.runtime.begin_scope(kind, site(source)))
    }
}

unsafe extern "C" fn end_scope(runtime: *mut c_void) {
    // SAFETY: as in `begin_scope`.
    let Server {
        orchestration,
        descriptors,
        ..
    } = unsafe { server(runtime) };
    if descriptors.end_scope() {
        orchestration.runtime.end_scope();
    } else {
        let fault =
            Fault::new(Status::InvalidArgs).saying("it ended a scope that it had not begun");
        orchestration.runtime.fail(fault.into());
    }
}

unsafe extern "C" fn keep(runtime: *mut c_void, count: usize) -> *mut TensorDescriptor {
    // SAFETY: as in `begin_scope`.
    let server = unsafe { server(runtime) };
    let runtime = &*server.orchestration.runtime;
    server.descriptors.take(count, |it| {
        runtime.creator_at(DeviceAddr(it.buffer_addr)) == Some(TaskId::from_bits(it.creator))
    })
}

unsafe extern "C" fn pause(runtime: *mut c_void) -> i32 {
    // SAFETY: as in `begin_scope`.
    unsafe { serve(runtime, |o| o.runtime.pause()) }
}

unsafe extern "C" fn log(runtime: *mut c_void, level: u32, line: Slice<u8>) {
    // SAFETY: as in `begin_scope`.
    unsafe { (server(runtime).logger.write)(level, text(&line)) }
}

unsafe extern "C" fn read(
    runtime: *mut c_void,
    view: &TensorDescriptor,
    source: &Source,
    bits: &mut u64,
) -> i32 {
    // SAFETY: as in `begin_scope`.
    unsafe {
        serve(runtime, |o| {
            *bits = o.runtime.read(tensor(view, site(source))?, site(source))?;
            Ok(())
        })
    }
}

unsafe extern "C" fn write(
    runtime: *mut c_void,
    view: &TensorDescriptor,
    source: &Source,
    bits: u64,
) -> i32 {
    // SAFETY: as in `begin_scope`.
    unsafe {
        serve(runtime, |o| {
            o.runtime
                .write(tensor(view, site(source))?, bits, site(source))
        })
    }
}

unsafe extern "C" fn fail(runtime: *mut c_void, status: u32, message: Slice<u8>, site: Slice<u8>) {
    // The other statuses promise details that a library cannot give.
    let status = Status::from_code(status).filter(|status| *status == Status::InvalidArgs);
    // SAFETY: as in `begin_scope`.
    unsafe {
        let fault = reported(status.unwrap_or(Status::ExplicitOrchFatal), &message, &site);
        serve(runtime, |_| Err(fault.into()));
    }
}
