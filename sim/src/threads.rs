//! The simulator's threads. They last as long as the device, and are parked between launches.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use simpler_host::guard::{STACK_BYTES, panic_message};
use simpler_host::{Result, lock};

use crate::launch::Launch;
use crate::memory::local_memory;
use crate::wall::SPIN;

/// One orchestrates while another schedules, even on one CPU. Beyond the upper bound they would
/// only queue for the machine's lock.
const THREADS: std::ops::RangeInclusive<usize> = 2..=32;

#[derive(Debug, Default)]
struct Shared {
    launch: Mutex<Option<Arc<Launch>>>,
    /// Changes whenever there is a new launch, or the device closes. Written under that lock.
    epoch: AtomicU64,
    closing: AtomicBool,
}

#[derive(Debug, Default)]
pub(crate) struct Threads {
    shared: Arc<Shared>,
    /// The first orchestrates.
    handles: Mutex<Vec<JoinHandle<()>>>,
}

impl Threads {
    pub(crate) fn start(cpus: usize) -> io::Result<Self> {
        let threads = Self::default();
        let mut next = None;
        for index in (0..cpus.clamp(*THREADS.start(), *THREADS.end())).rev() {
            let local = local_memory()?;
            let shared = Arc::clone(&threads.shared);
            let builder = thread::Builder::new().name(format!("simpler-sim-{index}"));
            let body = move || live(&shared, index == 0, next.as_ref(), local);
            let handle = builder.stack_size(STACK_BYTES).spawn(body)?;
            next = Some(handle.thread().clone());
            lock(&threads.handles).insert(0, handle);
        }
        Ok(threads)
    }

    pub(crate) fn begin(&self, launch: Arc<Launch>) {
        self.announce(Some(launch), 1);
    }

    /// Replaces the launch, wakes the first `count` threads, and returns the one replaced.
    fn announce(&self, launch: Option<Arc<Launch>>, count: usize) -> Option<Arc<Launch>> {
        let mut current = lock(&self.shared.launch);
        let replaced = std::mem::replace(&mut *current, launch);
        self.shared.epoch.fetch_add(1, Release);
        drop(current);
        lock(&self.handles)
            .iter()
            .take(count)
            .for_each(|handle| handle.thread().unpark());
        replaced
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Result<bool> {
        let launch = lock(&self.shared.launch).clone();
        let recruit = || {
            lock(&self.handles)
                .iter()
                .skip(1)
                .take(1)
                .for_each(|it| it.thread().unpark())
        };
        let ended = launch.map_or(Ok(true), |launch| launch.wait(timeout, recruit))?;
        if ended {
            lock(&self.shared.launch).take();
        }
        Ok(ended)
    }

    /// Tells the threads to leave as soon as they can, and returns the handles of those that
    /// are sure to.
    fn close(&self) -> Vec<JoinHandle<()>> {
        self.shared.closing.store(true, Release);
        let in_flight = self
            .announce(None, usize::MAX)
            .inspect(|launch| launch.end());
        let handles = std::mem::take(&mut *lock(&self.handles));
        if in_flight.is_some() {
            Vec::new()
        } else {
            handles
        }
    }

    pub(crate) fn abandon(&self) {
        drop(self.close());
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for handle in self.close() {
            // A thread catches its own panics, and reports them to the launch.
            let _ = handle.join();
        }
    }
}

/// A thread's life. It wakes `next` once it finds work, so only as many wake as are of use.
fn live(shared: &Shared, orchestrates: bool, next: Option<&Thread>, mut local: MmapMut) {
    let mut seen = 0;
    loop {
        let since = Instant::now();
        while shared.epoch.load(Acquire) == seen {
            if orchestrates && since.elapsed() < SPIN {
                thread::yield_now();
            } else {
                thread::park();
            }
        }
        let launch = {
            let launch = lock(&shared.launch);
            seen = shared.epoch.load(Acquire);
            launch.clone()
        };
        if shared.closing.load(Acquire) {
            return;
        }
        let Some(launch) = launch else { continue };
        let unwoken = Cell::new(next.filter(|_| !orchestrates));
        let recruit = || unwoken.take().into_iter().for_each(Thread::unpark);
        let result = catch_unwind(AssertUnwindSafe(|| {
            launch.join(orchestrates, &mut local, &recruit)
        }));
        if let Err(payload) = result {
            launch.break_down(panic_message(&*payload));
        }
    }
}
