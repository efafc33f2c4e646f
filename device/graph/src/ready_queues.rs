//! Queues of ready tasks. Each agent has one of every [`Queue`], which only it pushes to and any
//! scheduler takes from.
//!
//! A push is two plain stores, and a take is one compare-and-swap for any number of tasks.
//! A task is in one queue at most, and a queue has a cell for every task slot, so it is never full.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::{Layout, Memory, Queue, TaskId};

use crate::readiness::{Edges, Slots};

/// One agent's handle on the ready queues.
#[derive(Debug)]
pub struct ReadyQueues {
    agent: usize,
    /// Each queue's tail when last read; for this agent's own queues, the true tail.
    tails: Vec<[u64; Queue::ALL.len()]>,
}

impl ReadyQueues {
    /// The handle of `agent`, at the start of a run.
    pub fn new(layout: &Layout, agent: usize) -> Self {
        Self {
            agent,
            tails: alloc::vec![Default::default(); layout.run.agents()],
        }
    }

    /// Offers `task` to the schedulers.
    #[inline]
    pub fn push<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        queue: Queue,
        task: TaskId,
    ) {
        let place = layout.queue(self.agent, queue);
        let tail = &mut self.tails[self.agent][queue as usize];
        memory.store(place.cell(*tail), task.to_bits(), Relaxed);
        *tail += 1;
        memory.store(place.tail, *tail, Release);
    }

    /// Fills the start of `tasks` from the queues of the AICPU threads, and returns how many.
    ///
    /// It takes what this thread woke first and what the orchestrator pushed last, so work
    /// already begun ends before new work starts, while its data is still in cache.
    #[inline]
    pub fn take<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        queue: Queue,
        tasks: &mut [TaskId],
    ) -> usize {
        let mut taken = 0;
        for turn in 0..layout.run.threads as usize {
            let agent = match turn {
                0 => self.agent,
                _ if turn == self.agent => 0,
                _ => turn,
            };
            taken += self.take_from(memory, layout, agent, queue, &mut tasks[taken..]);
        }
        taken
    }

    /// Fills the start of `tasks` from one agent's queue, and returns how many.
    #[inline]
    pub fn take_from<M: Memory + ?Sized>(
        &mut self,
        memory: &M,
        layout: &Layout,
        agent: usize,
        queue: Queue,
        tasks: &mut [TaskId],
    ) -> usize {
        let tail = &mut self.tails[agent][queue as usize];
        let queue = layout.queue(agent, queue);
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

    /// How many tasks are in one agent's queue.
    #[inline]
    pub fn depth<M: Memory + ?Sized>(
        memory: &M,
        layout: &Layout,
        agent: usize,
        queue: Queue,
    ) -> u64 {
        let place = layout.queue(agent, queue);
        let head = memory.load(place.head, Relaxed);
        memory.load(place.tail, Relaxed).saturating_sub(head)
    }

    /// Marks `task` as finished, and queues each task that this makes ready.
    #[inline]
    pub fn retire<M: Memory + ?Sized>(&mut self, slots: &Slots<'_, M>, task: TaskId) -> Edges {
        slots.complete(task, |ready| {
            self.push(slots.memory, slots.layout, slots.header(ready).queue, ready)
        })
    }

    /// Whether any agent's `queue` holds a task.
    pub fn any<M: Memory + ?Sized>(memory: &M, layout: &Layout, queue: Queue) -> bool {
        (0..layout.run.agents()).any(|agent| Self::depth(memory, layout, agent, queue) > 0)
    }
}
