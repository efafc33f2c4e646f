//! A task's compute: the least time in which its kernels could have run on this chip.
//!
//! A wide task lasts longer than that, because its blocks are dispatched one after another and may
//! wait behind other tasks. That extra time is a stall.

use simpler_abi::{CoreKind, Cycles};

use crate::model::schedule::total;
use crate::model::task_graph::TaskGraph;

/// `cores` is how many the chip has of each kind.
pub(super) fn of(graph: TaskGraph<'_>, node: usize, cores: [u64; 2]) -> Cycles {
    let swimlane = &graph.profile().swimlane;
    let length = |row: usize| swimlane.tasks[row].end.since(swimlane.tasks[row].start);
    if let [row] = *graph.rows(node) {
        return length(row);
    }
    let kernel = |row: usize| (graph.kind_of_row(row) as usize, graph.function_of_row(row));
    let mut rows = graph.rows(node).to_vec();
    rows.sort_unstable_by_key(|&row| (kernel(row), std::cmp::Reverse(length(row))));
    let each = rows.chunk_by(|&a, &b| kernel(a) == kernel(b)).map(|rows| {
        let (kind, function) = kernel(rows[0]);
        let is_one_per_cluster = kind == CoreKind::Aiv as usize
            && graph.listed(node).is_some_and(|task| {
                let [aic, first, second] = task.kernels;
                let is_mix = aic.is_some() || first.is_some() && second.is_some();
                is_mix && (first == function) != (second == function)
            });
        let width = cores[kind] / if is_one_per_cluster { 2 } else { 1 };
        let lengths = Vec::from_iter(rows.iter().map(|&row| length(row)));
        least_time(&lengths, width.max(1) as usize)
    });
    each.max().unwrap_or(Cycles(0))
}

/// A lower bound on running blocks of these lengths, the longest first, on `width` cores. It is
/// exact if they fit at once or are all alike.
fn least_time(lengths: &[Cycles], width: usize) -> Cycles {
    let evenly_shared = Cycles(total(lengths.iter().copied()).0.div_ceil(width as u64));
    // Of the `turns * width + 1` longest blocks, some core must run `turns + 1`.
    let turns = (lengths.len() - 1) / width;
    let in_turns = &lengths[turns * width - turns..=turns * width];
    (lengths[0].max(evenly_shared)).max(total(in_turns.iter().copied()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_take_turns_only_where_cores_are_too_few() {
        let least = |lengths: &[u64], width| {
            least_time(&Vec::from_iter(lengths.iter().map(|&it| Cycles(it))), width).0
        };
        assert_eq!(least(&[7, 5, 5], 3), 7);
        assert_eq!(least(&[5, 5, 5, 5], 3), 10);
        assert_eq!(least(&[9, 2, 2, 2], 2), 9);
        assert_eq!(least(&[9, 8, 8, 1], 2), 16);
        assert_eq!(least(&[3, 2, 1], 1), 6);
    }
}
