//! Gives back only what a child has changed of an untracked tensor, since other tasks may be writing
//! the rest of it.

/// Bytes that are compared at a time.
const BLOCK: usize = 256;

/// Writes to `target` each byte in which `after` differs from `before`, and touches no other.
///
/// # Safety
/// `target` has as many bytes as those two, and nothing else is using the ones that differ.
pub(crate) unsafe fn write_changes(target: *mut u8, before: &[u8], after: &[u8]) {
    let blocks = before.chunks(BLOCK).zip(after.chunks(BLOCK));
    for (start, (before, after)) in (0..).step_by(BLOCK).zip(blocks) {
        if before == after {
            continue;
        }
        for (at, (old, new)) in (start..).zip(before.iter().zip(after)) {
            if old != new {
                // SAFETY: the caller's promise.
                unsafe { target.add(at).write(*new) };
            }
        }
    }
}
