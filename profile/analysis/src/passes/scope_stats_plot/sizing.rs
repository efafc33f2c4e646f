//! Ring sizes that cost no speed, and the smallest that the records prove to be enough.
//!
//! A ring fails only when its open scopes alone overfill it, so tails play no part in the smallest.
//! A *hold* lasts from a task in a ring with nothing pinned until the end of that task's scope.

use serde::Serialize;
use simpler_abi::{RINGS, RingSizes};
use simpler_capture::Provenance;
use simpler_capture::scope_stats::{Header, Record};

use super::{Peak, Resource, Usage};

/// Ring sizes with which the same orchestration, on the same inputs, is as fast as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// The windows.
    pub ring_task_window: [u64; RINGS],
    /// The heaps.
    pub ring_heap: [u64; RINGS],
    /// The dependency pools.
    pub ring_dep_pool: [u64; RINGS],
    /// Those that the runtime takes, as flags of `simpler run`.
    pub flags: String,
    /// Sizes with which the run is sure to complete, though it may be many times slower.
    pub smallest: Sizes,
    /// No smaller heaps work.
    pub least_heap: [u64; RINGS],
}

/// The smallest sizes that are sure to suffice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    /// No smaller windows work.
    pub ring_task_window: [u64; RINGS],
    /// Heaps that are enough wherever they wrap.
    pub ring_heap: [u64; RINGS],
    /// Pools that are enough even for a task that waits for every task of the open scopes.
    pub ring_dep_pool: [u64; RINGS],
}

#[derive(Default)]
pub(super) struct Sizing {
    pub(super) provenance: Provenance,
    rings: [Ring; RINGS],
    /// By ring and resource, all that the run has taken.
    totals: [[u64; 3]; RINGS],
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
    /// Whether this runtime made the records, and so placed the blocks by the rules here.
    fn is_ours(&self) -> bool {
        self.provenance.runtime.is_some()
    }

    pub(super) fn add(&mut self, header: &Header, record: &Record) {
        self.late_rings |= record.late_rings;
        let index = usize::from(record.ring);
        self.totals[index] = Resource::ALL.map(|it| it.cursors(record)[1]);
        let is_ours = self.is_ours();
        let ring = &mut self.rings[index];
        let heads = [record.task_window[1], record.heap[1]];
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
            ring.release(from, header.heap_max[index].max(1), is_ours);
        }
    }

    /// `flags` is left for the caller to spell.
    pub(super) fn settings(&self, header: &Header, peaks: &[Peak]) -> Settings {
        let smallest = self.smallest(header);
        let sizes = |resource: Resource, smallest: [u64; RINGS]| {
            std::array::from_fn(|ring| {
                let peak = peaks
                    .iter()
                    .find(|it| it.resource == resource && it.ring == ring);
                let unhindered =
                    self.unhindered(resource, ring, peak.map(|it| it.most).unwrap_or_default());
                unhindered
                    .min(resource.capacity(header, ring))
                    .max(smallest[ring])
            })
        };
        Settings {
            ring_task_window: sizes(Resource::TaskWindow, smallest.ring_task_window),
            ring_heap: sizes(Resource::Heap, smallest.ring_heap),
            ring_dep_pool: sizes(Resource::DepPool, smallest.ring_dep_pool),
            flags: String::new(),
            smallest,
            least_heap: self
                .rings
                .each_ref()
                .map(|it| it.least_heap.max(RingSizes::MIN.heap)),
        }
    }

    /// A size at which the orchestrator does not wait for room.
    ///
    /// Recording slows the orchestrator, which runs further ahead without it; so this is twice the
    /// high water. On the simulator's wall clock the high water is a matter of this machine's
    /// threads, and only all that the run took is safe.
    fn unhindered(&self, resource: Resource, ring: usize, most: Usage) -> u64 {
        if most.high_water == 0 || self.provenance.is_host_built() {
            return 0;
        }
        let total = self.totals[ring][resource as usize];
        let held = match self.provenance.is_simulated() && !self.provenance.is_virtual() {
            true => total,
            false => most.high_water.saturating_mul(2).min(total),
        };
        let size = match resource {
            Resource::TaskWindow => held.saturating_add(1),
            // A scope begins after the wrap if it may not fit before, or if its first block is over
            // an eighth of the heap. The only scope of a ring begins at the start anyway.
            Resource::Heap if total > most.allocated => {
                (held.saturating_add(most.allocated)).max(most.allocated.saturating_mul(8))
            }
            Resource::Heap | Resource::DepPool => held.saturating_add(most.allocated),
        };
        let Some(power) = size.checked_next_power_of_two() else {
            return size;
        };
        match resource {
            Resource::TaskWindow => power,
            Resource::Heap => size.next_multiple_of((power / 8).max(RingSizes::MIN.heap)),
            Resource::DepPool => size.next_multiple_of((power / 8).max(1)),
        }
    }

    fn smallest(&self, header: &Header) -> Sizes {
        // What worked once on this runtime always works.
        let within = |size: u64, used: u64| {
            if self.is_ours() { size.min(used) } else { size }
        };
        let rings = self.rings.each_ref();
        let least = RingSizes::MIN;
        let ring_task_window = rings.map(|ring| {
            let slots = ring
                .most_tasks
                .saturating_add((!self.provenance.is_host_built()).into());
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
        Sizes {
            ring_task_window,
            ring_heap,
            ring_dep_pool,
        }
    }
}

impl Ring {
    fn release(&mut self, from: [u64; 2], capacity: u64, is_ours: bool) {
        let [first_task, start] = from;
        let [next_task, end] = self.heads;
        let tasks = next_task - first_task;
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
