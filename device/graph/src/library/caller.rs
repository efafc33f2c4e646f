//! The library's end: a [`Runtime`] that calls through the table.

use alloc::vec::Vec;
use core::ptr;

use arrayvec::ArrayVec;
use simpler_abi::table::{FAILED, Source, Table, TaskCall, TaskTensor, VERSION};
use simpler_abi::{Access, Fault, MAX_TASK_TENSORS, TaskId, Text};

use super::values;
use crate::{
    Arguments, Error, OrchestrationFn, Request, Result, Runtime, ScopeKind, Site, Tensor,
    descriptor_of,
};

/// The body of a library's [`Entry`](simpler_abi::table::Entry): runs `function` on `table`.
///
/// # Safety
/// `table` is what the runtime passed to the entry that is running.
pub unsafe fn enter(table: *const Table, function: OrchestrationFn) -> i32 {
    // SAFETY: every version of the table starts with these two fields.
    let [size, version] = unsafe { table.cast::<[u32; 2]>().read() };
    if version != VERSION || (size as usize) < size_of::<Table>() {
        return FAILED;
    }
    // SAFETY: it is whole, and lasts until the entry returns, as do the run's arguments.
    let (table, arguments) = unsafe {
        let table = &*table;
        (
            table,
            Arguments::new(values(&table.tensors), values(&table.scalars)),
        )
    };
    let runtime: &mut dyn Runtime = &mut Caller {
        table,
        after: Vec::new(),
    };
    match runtime.orchestrate(function, arguments) {
        Ok(()) => 0,
        Err(error) => {
            runtime.fail(error);
            FAILED
        }
    }
}

/// Fails the run with `fault`.
///
/// # Safety
/// As for [`enter`], which has accepted `table`.
pub unsafe fn fail(table: &Table, fault: &Fault) {
    let reason = Text::<512>::new(fault.reason());
    let [message, site] = [reason.as_str(), fault.site.as_str()].map(str::as_bytes);
    // SAFETY: the caller vouches for the table.
    unsafe { (table.fail)(table.runtime, fault.status, message.into(), site.into()) }
}

struct Caller<'a> {
    table: &'a Table,
    /// The latest task's explicit dependencies.
    after: Vec<u64>,
}

fn source(site: Site) -> Source {
    Source {
        file: site.file().as_bytes().into(),
        line: site.line(),
    }
}

fn check(result: i32) -> Result {
    match result {
        0 => Ok(()),
        _ => Err(Error::new("the run has already failed")),
    }
}

// SAFETY: the runtime behind the table places the outputs.
unsafe impl Runtime for Caller<'_> {
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        let mut tensors: ArrayVec<_, MAX_TASK_TENSORS> = (request.tensors())
            .map(|(access, tensor)| TaskTensor {
                tensor: ptr::from_ref(tensor).cast_mut(),
                access: access as u8,
                is_filled: 0,
                first_value: 0,
            })
            .collect();
        let is_new = |it: &&mut TaskTensor| it.access == Access::Output as u8;
        for (output, _, bits) in request.fills() {
            if let Some(argument) = tensors.iter_mut().filter(is_new).nth(output) {
                argument.is_filled = 1;
                argument.first_value = bits;
            }
        }
        (tensors.iter_mut().filter(is_new).zip(request.outputs()))
            .for_each(|(argument, output)| argument.tensor = output);
        let (element, target) = request
            .predicate()
            .map_or((ptr::null(), 0), |(element, target)| {
                (ptr::from_ref(element), target)
            });
        self.after.clear();
        self.after
            .extend(request.after().iter().map(|task| task.to_bits()));
        let call = TaskCall {
            size: size_of::<TaskCall>(),
            form: request.form(),
            options: request.options(),
            marks: request.marks(),
            element,
            target,
            tensors: tensors[..].into(),
            scalars: request.scalars().into(),
            after: self.after[..].into(),
            source: source(request.site()),
            label: request.label().map_or(ptr::null(), ptr::from_ref),
        };
        let mut id = 0;
        // SAFETY: all that `call` points to outlives the call, and only outputs are written.
        check(unsafe { (self.table.submit)(self.table.runtime, &call, &mut id) })?;
        Ok(TaskId::from_bits(id))
    }

    fn begin_scope(&mut self, kind: ScopeKind, site: Site) -> Result {
        let is_manual = u32::from(kind == ScopeKind::Manual);
        // SAFETY: `enter` has accepted the table.
        check(unsafe { (self.table.begin_scope)(self.table.runtime, is_manual, &source(site)) })
    }

    fn end_scope(&mut self) {
        // SAFETY: as in `begin_scope`.
        unsafe { (self.table.end_scope)(self.table.runtime) }
    }

    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        let table = self.table;
        let mut bits = 0;
        // SAFETY: as in `begin_scope`.
        check(unsafe {
            (table.read)(
                table.runtime,
                descriptor_of(element),
                &source(site),
                &mut bits,
            )
        })?;
        Ok(bits)
    }

    fn write(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        let table = self.table;
        let element = descriptor_of(element);
        // SAFETY: as in `begin_scope`.
        check(unsafe { (table.write)(table.runtime, element, &source(site), bits) })
    }

    fn clusters(&self) -> u32 {
        self.table.clusters
    }

    fn fail(&mut self, error: Error) -> Error {
        let fault = Fault::from(error);
        // SAFETY: as in `begin_scope`.
        unsafe { fail(self.table, &fault) };
        fault.into()
    }
}
