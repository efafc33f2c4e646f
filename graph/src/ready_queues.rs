//! Queues of ready tasks: one per AICPU thread and core kind, which only that thread pushes to
//! and any scheduler takes from.
//!
//! A push is two plain stores, and a take is one compare-and-swap for any number of tasks.
//! A queue has a cell for every task slot, so it is never full.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::{CoreKind, Layout, MAX_THREADS, Memory, TaskId};

/// One thread's handle on the ready queues.
#[derive(Debug)]
pub struct ReadyQueues {
    thread: usize,
    /// Each queue's tail when last read; for this thread's own queues, the true tail.
    tails: [[u64; CoreKind::ALL.len()]; MAX_THREADS],
}

impl ReadyQueues {
    /// The handle of `thread`, at the start of a run.
    pub fn new(thread: usize) -> Self {
        Self {
            thread,
            tails: Default::default(),
        }
    }

    /// Offers `task` to the schedulers.
    #[inline]
    pub fn push<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        kind: CoreKind,
        task: TaskId,
    ) {
        let queue = layout.queue(self.thread, kind);
        let tail = &mut self.tails[self.thread][kind as usize];
        memory.store(queue.cell(*tail), task.to_bits(), Relaxed);
        *tail += 1;
        memory.store(queue.tail, *tail, Release);
    }

    /// Fills the start of `tasks` with ready tasks, and returns how many.
    ///
    /// It takes what this thread woke first and what the orchestrator pushed last, so work
    /// already begun ends before new work starts, while its data is still in cache.
    #[inline]
    pub fn take<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        kind: CoreKind,
        tasks: &mut [TaskId],
    ) -> usize {
        let mut taken = 0;
        for turn in 0..layout.run.threads as usize {
            let thread = match turn {
                0 => self.thread,
                _ if turn == self.thread => 0,
                _ => turn,
            };
            taken += self.take_from(memory, layout, (thread, kind), &mut tasks[taken..]);
        }
        taken
    }

    #[inline]
    fn take_from<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        (thread, kind): (usize, CoreKind),
        tasks: &mut [TaskId],
    ) -> usize {
        let queue = layout.queue(thread, kind);
        let tail = &mut self.tails[thread][kind as usize];
        let mut head = memory.load(queue.head, Relaxed);
        loop {
            if head + tasks.len() as u64 > *tail {
                *tail = memory.load(queue.tail, Acquire);
            }
            let count = tasks.len().min(tail.saturating_sub(head) as usize);
            if count == 0 {
                return 0;
            }
            // The cells may be stale if `head` has moved on, but then the swap fails.
            for (position, task) in (head..).zip(&mut tasks[..count]) {
                *task = TaskId::from_bits(memory.load(queue.cell(position), Relaxed));
            }
            match memory.compare_and_swap(queue.head, head, head + count as u64) {
                Ok(()) => return count,
                Err(now) => head = now,
            }
        }
    }

    /// Whether any queue holds a task.
    pub fn any<M: Memory + ?Sized>(memory: &M, layout: &Layout) -> bool {
        let threads = 0..layout.run.threads as usize;
        threads
            .flat_map(|thread| CoreKind::ALL.map(|kind| layout.queue(thread, kind)))
            .any(|queue| memory.load(queue.head, Relaxed) < memory.load(queue.tail, Relaxed))
    }
}
