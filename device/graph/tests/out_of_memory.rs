//! The TensorMap on an allocator that runs out, which needs a process of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use simpler_abi::{Access, DataType, Fault, Status, TaskId, TensorDescriptor};
use simpler_graph::{Rule, TensorMap};

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Scarce;

// SAFETY: it either refuses or leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Scarce {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise, passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Scarce = Scarce;

#[test]
fn a_table_that_cannot_grow_fails_the_run_and_not_the_process() {
    let mut map = TensorMap::default();
    let mut view = TensorDescriptor::contiguous(DataType::Uint8, &[64]).unwrap();
    LARGEST.set(1 << 20);
    let failure = (0..100_000).find_map(|index| {
        view.buffer_addr += 64;
        let rule = Rule::new(Access::InOut, false, false);
        let result = map.track(rule, &view, |_| false).map(drop);
        map.commit(TaskId::new(0, index));
        Some((index, Fault::from(result.err()?)))
    });
    LARGEST.set(usize::MAX);
    let (tracked, fault) = failure.unwrap();
    assert_eq!(fault.status, Status::TensormapOverflow.code());
    assert_eq!(
        fault.message.as_str(),
        format!("no memory to track the users of more than {tracked} views")
    );
}
