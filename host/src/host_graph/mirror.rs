//! An arena in the host's memory.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simpler_abi::{JOIN_RING, Layout, Memory, Queue, TaskId, Word};
use simpler_graph::GraphSize;

use crate::device::Allocation;
use crate::image::Image;
use crate::process::Pages;
use crate::{Error, Result, Usage};

/// Pages cost memory only once they are touched.
#[derive(Debug)]
pub(crate) struct Mirror(pub(super) Pages);

impl Mirror {
    /// A mirror that holds `image`, which a child can map if `is_shared`: `spare` if that will do.
    pub(super) fn holding(
        spare: Option<Arc<Self>>,
        image: &Image,
        is_shared: bool,
    ) -> Result<Arc<Self>> {
        let bytes = image.layout.end.bytes();
        let will_do = |spare: &Arc<Self>| {
            spare.0.span().len as u64 >= bytes && (spare.0.is_shared() || !is_shared)
        };
        let refuse = |cause| {
            let purpose = "the host's copy of the graph, which --ring-task-window sizes";
            Error::out_of_memory(purpose, bytes, cause)
        };
        let mirror = match spare.filter(will_do) {
            Some(spare) => spare,
            None => Arc::new(Self(
                Pages::new(bytes as usize, Usage::Sparse, is_shared).map_err(refuse)?,
            )),
        };
        for (word, bytes) in mirror.words().iter().zip(image.bytes().as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        Ok(mirror)
    }

    #[inline]
    pub(super) fn words(&self) -> &[AtomicU64] {
        self.0.words()
    }

    /// Copies a finished graph from `layout` to that of `image`, and returns how many bytes went
    /// to `arena` at once. The rest goes with the image.
    pub(super) fn upload(
        &self,
        layout: &Layout,
        size: GraphSize,
        image: &mut Image,
        arena: &Allocation,
    ) -> Result<u64> {
        let roots = Queue::ALL.map(|queue| {
            self.words()
                .load(layout.queue(layout.run.schedulers(), queue).tail, Relaxed)
        });
        let planes = image.layout.run.task_tensors as usize;
        let mut uploaded = 0;
        for (from, to) in parts(layout, size, roots, planes).into_iter().zip(parts(
            &image.layout,
            size,
            roots,
            planes,
        )) {
            let words = &self.words()[from.0.0..][..to.1];
            // SAFETY: the orchestration has ended, so nothing writes these words.
            let bytes =
                unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
            if to.0 < image.layout.image_end {
                image.put(to.0, bytes);
            } else {
                arena.write_at(to.0.bytes(), bytes)?;
                uploaded += bytes.len() as u64;
            }
        }
        Ok(uploaded)
    }
}

/// The start and the length of all that an orchestrator has written. Nothing in it is an address
/// within the arena, so it means the same in any layout.
fn parts(layout: &Layout, size: GraphSize, roots: [u64; 4], planes: usize) -> Vec<(Word, usize)> {
    let ring = layout.ring(TaskId::new(0, 0));
    let agent = layout.run.schedulers();
    let tasks = size.tasks as usize;
    let each =
        |place: &dyn Fn(u32) -> Word, count: usize| (place(0), (place(1).0 - place(0).0) * count);
    let mut parts = vec![
        (Layout::TOTAL, 1),
        (Layout::HAS_SLOW_TASKS, 1),
        (Layout::SUBMITTED, 1),
        (layout.completed(agent), 1),
        (ring.pool_entry(0), size.pool as usize),
        each(&|local| ring.slot(local), tasks),
        each(
            &|local| ring.extras(local),
            usize::from(size.has_extras) * tasks,
        ),
        each(
            &|local| ring.label(local),
            usize::from(size.has_labels) * tasks,
        ),
    ];
    let joins = layout.ring(TaskId::new(JOIN_RING, 0));
    parts.extend([
        (joins.pool_entry(0), size.join_pool as usize),
        each(&|local| joins.slot(local), size.joins as usize),
        each(&|local| joins.extras(local), size.joins as usize),
    ]);
    parts.extend((0..planes).map(|index| each(&|local| ring.tensor(local, index), tasks)));
    for (queue, count) in Queue::ALL
        .map(|queue| layout.queue(agent, queue))
        .into_iter()
        .zip(roots)
    {
        parts.extend([(queue.tail, 1), (queue.cell(0), count as usize)]);
    }
    parts
}
