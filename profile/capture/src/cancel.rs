//! Stops a thread's reading and writing of files, from another thread.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static CURRENT: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// Cancels an analysis that runs on another thread. Its clones share one flag.
///
/// The analysis fails at the next file that it would open or replace, so one that nobody waits for
/// cannot overwrite what a later one has written.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Does `work` on this thread, subject to [`cancel`](Self::cancel).
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancel>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Makes the work fail. It does not wait for that.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }
}

/// Fails if this thread's work has been cancelled.
pub(crate) fn check() -> io::Result<()> {
    match CURRENT.with_borrow(|it| it.as_ref().is_some_and(|it| it.0.load(Relaxed))) {
        true => Err(io::Error::other("cancelled")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;
    use crate::atomic;

    #[test]
    fn cancelled_work_replaces_no_file_and_later_work_does() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        fs::write(&path, "old").unwrap();
        let cancel = Cancel::default();
        let written = cancel.watch(|| {
            atomic::write(&path, |out| {
                cancel.cancel();
                out.write_all(b"late")
            })
        });
        assert!(written.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        atomic::write(&path, |out| out.write_all(b"new")).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
