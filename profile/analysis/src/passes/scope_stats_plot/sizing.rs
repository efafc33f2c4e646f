//! The smallest rings that the records prove to be enough.
//!
//! A ring fails only when its open scopes alone overfill it, so tails play no part here. A *hold*
//! lasts from a task in a ring with nothing pinned until the end of that task's scope.

use serde::Serialize;
use simpler_abi::{ByteSize, RINGS, RingSizes};
use simpler_capture::Provenance;
use simpler_capture::scope_stats::{Header, Record};

/// Ring sizes with which the same orchestration runs on the same inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// The smallest windows.
    pub ring_task_window: [u64; RINGS],
    /// Heaps that are enough wherever they wrap.
    pub ring_heap: [u64; RINGS],
    /// No smaller heaps are.
    pub least_heap: [u64; RINGS],
    /// Pools that are enough even for a task that waits for every task of the open scopes.
    pub ring_dep_pool: [u64; RINGS],
    /// Those that the runtime takes, as flags of `simpler run`.
    pub flags: String,
}

#[derive(Default)]
pub(super) struct Sizing {
    rings: [Ring; RINGS],
    /// Whether this runtime made the records, and so placed the blocks by the rules here.
    is_ours: bool,
    is_on_host: bool,
    /// A bit for each ring of which an output was used after its scope.
    late_rings: u64,
}

#[derive(Default)]
struct Ring {
    /// The heads of the window and the heap at the latest record.
    heads: [u64; 2],
    /// The depth of the innermost open scope.
    depth: u16,
    /// The depth of the scope that holds the ring, and the heads before its first task.
    hold: Option<(u16, [u64; 2])>,
    most_tasks: u64,
    /// The latest hold with any bytes had at least this many.
    last_bytes: u64,
    /// A hold's bytes are known exactly unless the heap wrapped in it. Then they lie between
    /// those after the wrap and the whole distance.
    least_heap: u64,
    enough_heap: u64,
}

impl Sizing {
    pub(super) fn new(provenance: &Provenance) -> Self {
        let runtime = provenance.runtime.as_deref();
        Self {
            is_ours: runtime.is_some(),
            is_on_host: runtime == Some("host_build_graph"),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, header: &Header, record: &Record) {
        self.late_rings |= record.late_rings;
        let index = usize::from(record.ring);
        let (ring, heads) = (
            &mut self.rings[index],
            [record.task_window[1], record.heap[1]],
        );
        if heads != ring.heads {
            // The first ring is the function's own, even where deeper scopes share it.
            ring.hold
                .get_or_insert((if index == 0 { 0 } else { ring.depth }, ring.heads));
        }
        ring.heads = heads;
        ring.depth = record.depth.saturating_sub(record.is_end.into());
        if let Some((_, from)) = ring
            .hold
            .take_if(|hold| record.is_end && hold.0 == record.depth)
        {
            ring.release(from, header.heap_max[index].max(1), self.is_ours);
        }
    }

    pub(super) fn settings(&self, header: &Header) -> Settings {
        // What worked once on this runtime always works.
        let within = |size: u64, used: u64| {
            if self.is_ours { size.min(used) } else { size }
        };
        let (rings, least) = (self.rings.each_ref(), RingSizes::MIN);
        let ring_task_window = rings.map(|ring| {
            let slots = ring.most_tasks.saturating_add((!self.is_on_host).into());
            slots
                .clamp(least.window, RingSizes::MAX.window)
                .next_power_of_two()
        });
        let ring_heap = std::array::from_fn(|at| match self.late_rings >> at & 1 {
            0 => within(rings[at].enough_heap, header.heap_max[at]).max(least.heap),
            // The records do not show how long those outputs had to stay.
            _ => header.heap_max[at],
        });
        let ring_dep_pool = std::array::from_fn(|at| {
            let open = rings[..=at]
                .iter()
                .fold(0u64, |sum, ring| sum.saturating_add(ring.most_tasks));
            let others = if rings[at].most_tasks == 0 {
                0
            } else {
                open - 1
            };
            within(others, header.dep_pool_max[at]).max(least.dep_pool)
        });

        let list = |sizes: [u64; RINGS], show: fn(u64) -> String| match sizes.map(show) {
            [first, rest @ ..] if rest.iter().all(|size| *size == first) => first,
            sizes => sizes.join(","),
        };
        let count = |size: u64| size.to_string();
        let flags = if self.is_on_host {
            format!("--ring-task-window {}", ring_task_window[0])
        } else {
            let (window, pool) = (list(ring_task_window, count), list(ring_dep_pool, count));
            let heap = list(ring_heap, |size| {
                ByteSize(size)
                    .to_string()
                    .replace(" bytes", "")
                    .replace(' ', "")
            });
            format!("--ring-task-window {window} --ring-heap {heap} --ring-dep-pool {pool}")
        };
        let least_heap = rings.map(|ring| ring.least_heap.max(least.heap));
        Settings {
            ring_task_window,
            ring_heap,
            least_heap,
            ring_dep_pool,
            flags,
        }
    }
}

impl Ring {
    fn release(&mut self, [first_task, start]: [u64; 2], capacity: u64, is_ours: bool) {
        let (tasks, end) = (self.heads[0] - first_task, self.heads[1]);
        self.most_tasks = self.most_tasks.max(tasks);
        if end == start {
            return;
        }
        let least = (end - start).min((end - 1) % capacity + 1);
        let began_afresh = is_ours && self.last_bytes > capacity - start % capacity;
        let most = if began_afresh {
            least
        } else {
            capacity.min(end - start)
        };
        // The heap leaves a scope as much room before the wrap as the last one took, and never
        // splits a block. Any other scope may meet a gap, which is smaller than the scope, unless
        // the heap holds all that has been allocated so far.
        let has_no_gap = most <= self.last_bytes || tasks == 1;
        let enough = if has_no_gap {
            most
        } else {
            most.saturating_mul(2).min(end)
        };
        self.enough_heap = self.enough_heap.max(enough);
        self.least_heap = self.least_heap.max(least);
        self.last_bytes = least;
    }
}
