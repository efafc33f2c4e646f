//! The runtime's end: the functions of the table. They check all that the library hands them,
//! but for whether its addresses are mapped.

use core::ffi::c_void;
use core::ptr;

use simpler_abi::table::{Entry, FAILED, Slice, Source, Table, TaskCall, VERSION};
use simpler_abi::{
    Access, DataType, Fault, MAX_RANK, Status, TaskForm, TaskId, TensorDescriptor, Text,
};

use super::values;
use crate::task::Arg;
use crate::{Arguments, Error, Orchestration, Result, Runtime, ScopeKind, Site, Task, Tensor};

/// Calls a library's `entry` with `arguments`, and gives its tasks to `runtime`.
///
/// # Safety
/// `entry` keeps the rules of the table, and names only memory of this run.
pub unsafe fn call_entry(
    entry: Entry,
    runtime: &mut dyn Runtime,
    arguments: Arguments<'_>,
) -> Result {
    let clusters = runtime.clusters();
    let mut orchestration = Orchestration::new(runtime, arguments);
    let table = Table {
        size: size_of::<Table>() as u32,
        version: VERSION,
        runtime: ptr::from_mut(&mut orchestration).cast(),
        clusters,
        tensors: arguments.tensors.into(),
        scalars: arguments.scalars.into(),
        submit,
        begin_scope,
        end_scope,
        read,
        write,
        fail,
    };
    // SAFETY: the caller vouches for the entry, and the table outlives the call.
    match unsafe { entry(&table) } {
        0 => Ok(()),
        code => {
            let fault = Fault::new(Status::ExplicitOrchFatal);
            Err(fault
                .saying(format_args!("its entry returned {code}"))
                .into())
        }
    }
}

/// Does `work` on the orchestration behind `runtime`. Its error fails the run.
///
/// # Safety
/// `runtime` is that of a table in use.
unsafe fn serve(runtime: *mut c_void, work: impl FnOnce(&mut Orchestration<'_>) -> Result) -> i32 {
    // SAFETY: `call_entry` made the pointer, and does not touch the value until the entry returns.
    let orchestration = unsafe { &mut *runtime.cast::<Orchestration<'_>>() };
    match work(orchestration) {
        Ok(()) => 0,
        Err(error) => {
            orchestration.runtime.fail(error);
            FAILED
        }
    }
}

/// The text in `bytes`, up to its first invalid byte.
///
/// # Safety
/// As for [`values`].
unsafe fn text<'a>(bytes: &Slice<u8>) -> &'a str {
    // SAFETY: the caller's promise.
    let mut chunks = unsafe { values(bytes) }.utf8_chunks();
    chunks.next().map_or("", |chunk| chunk.valid())
}

/// # Safety
/// `source` comes from a library, and libraries are never unloaded.
unsafe fn site(source: &Source) -> Site {
    Site {
        // SAFETY: the caller's promise.
        file: unsafe { text(&source.file) },
        line: source.line,
    }
}

/// # Safety
/// If `view` is consistent, its buffer is one of the run's.
unsafe fn tensor(view: &TensorDescriptor, site: Site) -> Result<&Tensor<'_>> {
    let is_known = DataType::from_code(view.data_type).is_some();
    if !is_known || !(1..=MAX_RANK).contains(&(view.rank as usize)) || !view.is_consistent() {
        return Err(Error::invalid_at(
            site,
            "a tensor's type, rank or bounds make no sense",
        ));
    }
    // SAFETY: a `Tensor` is a transparent wrapper of a descriptor such as this.
    Ok(unsafe { &*ptr::from_ref(view).cast() })
}

/// # Safety
/// `call` is whole, and all that it points to lasts for `'a`.
unsafe fn fill<'a>(task: &mut Task<'a>, call: &'a TaskCall, site: Site) -> Result {
    let (TaskForm { kernels, blocks }, options) = (call.form, call.options);
    if ![TaskForm::ALLOCATION, TaskForm::DUMMY].contains(&call.form) {
        let [aic, aiv0, aiv1] = kernels.map(|id| Some(id).filter(|id| *id != TaskForm::UNUSED));
        *task = Task::mix(aic, aiv0, aiv1);
        task.blocks(blocks.into());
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
    }
    // SAFETY: the caller's promise, here and below.
    let (tensors, scalars, after) = unsafe {
        (
            values(&call.tensors),
            values(&call.scalars),
            values(&call.after),
        )
    };
    for argument in tensors {
        // SAFETY: as above.
        let view = unsafe { tensor(&*argument.tensor, site) }?;
        match Access::from_code(argument.access) {
            Some(Access::Output) if argument.is_filled != 0 => {
                task.output_like(view).fill_last(argument.first_value)
            }
            Some(Access::Output) => task.output_like(view),
            Some(access) => task.push(Arg::Existing(access, view)),
            None => return Err(Error::invalid_at(site, "a tensor's access is unknown")),
        };
    }
    scalars
        .iter()
        .for_each(|scalar| _ = task.push_scalar(*scalar));
    task.after(after.iter().copied().map(TaskId::from_bits));
    Ok(())
}

unsafe extern "C" fn submit(runtime: *mut c_void, call: &TaskCall, id: &mut u64) -> i32 {
    let work = |o: &mut Orchestration<'_>| {
        if call.size != size_of::<TaskCall>() {
            let fault = Fault::new(Status::InvalidArgs);
            return Err(fault
                .saying("the library was built for a later runtime")
                .into());
        }
        // SAFETY: the library keeps the rules of the table, here and below.
        let (site, tensors) = unsafe { (site(&call.source), values(&call.tensors)) };
        let mut task = Task::new(call.form);
        // SAFETY: as above.
        unsafe { fill(&mut task, call, site) }?;
        let submitted = o.submit_at(&task, site)?;
        let new = tensors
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
    unsafe { serve(runtime, |o| o.runtime.begin_scope(kind, site(source))) }
}

unsafe extern "C" fn end_scope(runtime: *mut c_void) {
    let work = |o: &mut Orchestration<'_>| {
        o.runtime.end_scope();
        Ok(())
    };
    // SAFETY: as in `begin_scope`.
    unsafe { serve(runtime, work) };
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
    let mut fault = Fault::new(status.unwrap_or(Status::ExplicitOrchFatal));
    // SAFETY: as in `begin_scope`.
    unsafe {
        (fault.message, fault.site) = (Text::new(text(&message)), Text::new(text(&site)));
        serve(runtime, |_| Err(fault.into()));
    }
}
