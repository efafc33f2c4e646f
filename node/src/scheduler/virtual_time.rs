//! Places a run's tasks on the virtual clock, on which each chip times only its own.
//!
//! It applies the scheduler's rule to the chips' modelled times: a child takes its tasks in the order
//! that they become ready, and a group starts together. The host's work takes no time, so nothing
//! depends on how this machine happened to order the tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use simpler_host::Outcome;

use crate::dependencies::Vertex;
use crate::job::JobId;

/// A job that a child has done.
#[derive(Debug)]
pub(super) struct Done {
    pub(super) job: JobId,
    pub(super) child: usize,
    /// A chip's one run, or those of a node's graph.
    pub(super) outcomes: Vec<Outcome>,
}

/// Sets [`Outcome::virtual_start`] in `done`, which is in the order of submission. Each of `edges`
/// leads to the later task. Returns the time of each task that ran on a child.
pub(super) fn place(
    tasks: usize,
    mut edges: Vec<[Vertex; 2]>,
    done: &mut [Done],
) -> Vec<(usize, Range<Duration>)> {
    edges.sort_unstable();
    // How many a vertex still waits for, and when the last of the others ended.
    let mut waits = BTreeMap::<_, (usize, Duration)>::new();
    (edges.iter()).for_each(|edge| waits.entry(edge[1]).or_default().0 += 1);
    let roots = (0..tasks).map(Vertex::Task);
    let roots = roots.filter(|it| !waits.contains_key(it));
    let mut ready = BTreeSet::from_iter(roots.map(|it| (Duration::ZERO, it)));
    let mut free_at = BTreeMap::new();
    let mut placed = Vec::new();
    while let Some((mut end, vertex)) = ready.pop_first() {
        let members = equal_range(done, vertex, |it| Vertex::Task(it.job.task));
        let members = &mut done[members];
        let free = members.iter().filter_map(|it| free_at.get(&it.child));
        let start = free.copied().fold(end, Duration::max);
        for member in members.iter_mut() {
            let ends = member.outcomes.iter_mut().map(|run| {
                run.virtual_start += start;
                run.virtual_start + run.virtual_time.unwrap_or_default()
            });
            let own_end = ends.fold(start, Duration::max);
            free_at.insert(member.child, own_end);
            end = end.max(own_end);
        }
        placed.extend(members.first().map(|it| (it.job.task, start..end)));
        for &[_, later] in &edges[equal_range(&edges, vertex, |edge| edge[0])] {
            let (count, time) = waits.entry(later).or_default();
            *count -= 1;
            *time = end.max(*time);
            ready.extend((*count == 0).then_some((*time, later)));
        }
    }
    placed
}

fn equal_range<T>(sorted: &[T], wanted: Vertex, key: impl Fn(&T) -> Vertex) -> Range<usize> {
    sorted.partition_point(|it| key(it) < wanted)..sorted.partition_point(|it| key(it) <= wanted)
}
