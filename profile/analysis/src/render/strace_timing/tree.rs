//! A callable's spans under their parents, in the order they run, with their medians.
//!
//! The tree has every name that any invocation has, so a last run that crashed hides nothing.

use rustc_hash::FxHashMap;
use simpler_capture::log::span_names::{ORCH, SCHED};

use crate::model::sort::ColdSort;
use crate::passes::strace_timing::{Callable, Durations};
use crate::render::text::{Align, Table, figure};

#[derive(Clone, Copy)]
struct Node<'a> {
    parent: Option<usize>,
    /// What the name adds to its parent's.
    label: &'a str,
    device_clock: bool,
    offset_ns: u128,
    durations: &'a Durations,
}

pub(super) fn table(callable: &Callable) -> Table {
    let nodes = nodes(callable);
    let mut order: Vec<_> = (0..nodes.len()).collect();
    order.cold_sort_by_key(|&index| (nodes[index].device_clock, nodes[index].offset_ns));
    let mut children = FxHashMap::<_, Vec<_>>::default();
    for index in order.into_iter().rev() {
        children.entry(nodes[index].parent).or_default().push(index);
    }

    let mut table = Table::new([
        ("Span", Align::Left),
        ("Clock", Align::Left),
        ("n", Align::Right),
        ("Median (us)", Align::Right),
    ]);
    let mut under = |parent, depth: usize| {
        let children = children.remove(&parent).into_iter().flatten();
        children.map(move |child| (child, depth))
    };
    let mut pending: Vec<_> = under(None, 0).collect();
    while let Some((index, depth)) = pending.pop() {
        let node = nodes[index];
        table.row(&[
            &format_args!("{}{}", "  ".repeat(depth), node.label),
            &if node.device_clock { "[dev]" } else { "" },
            &node.durations.count,
            &figure(Some(node.durations.median_us), 1),
        ]);
        pending.extend(under(Some(index), depth + 1));
    }
    table
}

fn nodes(callable: &Callable) -> Vec<Node<'_>> {
    let names = callable.spans.iter().map(|row| row.name.as_str());
    let index_of: FxHashMap<_, _> = names.zip(0..).collect();
    let nodes = callable.spans.iter().map(|row| {
        let mut dots = row.name.rmatch_indices('.');
        let ancestor = dots.find_map(|(dot, _)| Some((*index_of.get(&row.name[..dot])?, dot + 1)));
        Node {
            parent: ancestor.map(|(parent, _)| parent),
            label: &row.name[ancestor.map_or(0, |(_, rest)| rest)..],
            device_clock: row.device_clock,
            offset_ns: row.offset_ns,
            durations: &row.durations,
        }
    });
    let mut nodes: Vec<_> = nodes.collect();

    // These two run side by side, so one above the other they would seem to add up.
    if let (Some(&orch), Some(&sched)) = (index_of.get(ORCH), index_of.get(SCHED))
        && let Some(durations) = &callable.effective
    {
        let effective = Some(nodes.len());
        nodes.push(Node {
            label: "Effective",
            offset_ns: nodes[orch].offset_ns.min(nodes[sched].offset_ns),
            durations,
            ..nodes[orch]
        });
        for (index, label) in [(orch, "orch (concurrent)"), (sched, "sched (concurrent)")] {
            nodes[index].parent = effective;
            nodes[index].label = label;
        }
    }
    nodes
}
