//! The listing, whose lines scripts read, and what the command says on the terminal.

use std::fmt::{self, Display, Formatter};

use super::graph::Graph;
use super::reduce::Selection;
use super::{EdgeMode, Report};
use crate::model::task_graph::Groups;
use crate::render::text::{Printable, counted};

/// A summary, a line for each task, and then each task's neighbours.
pub(super) struct Listing<'a>(pub(super) &'a Selection<'a>, pub(super) &'a Report);

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(selection, report) = *self;
        let graph = selection.graph;
        summary(f, report)?;
        let links: Vec<_> = selection.shown().map(|link| graph.links[link]).collect();
        let producers = Groups::new(
            report.tasks,
            links.iter().map(|&(from, to)| (to, from)).collect(),
        );
        let consumers = Groups::new(report.tasks, links);
        writeln!(f, "\nTASK INDEX")?;
        if graph.nodes.is_empty() {
            writeln!(f, "  (the graph has no tasks)")?;
        }
        for node in graph.all() {
            let [fanin, fanout] = [&producers, &consumers].map(|it| it.get(node).len());
            write!(f, "{} fanin={fanin} fanout={fanout}", task(graph, node))?;
            match report.nodes[node]
                .name
                .as_ref()
                .filter(|_| report.func_name_map)
            {
                Some(name) => writeln!(f, " name={}", Printable(name))?,
                None => writeln!(f)?,
            }
        }
        for node in graph.all() {
            writeln!(f, "\n=== {} ===", task(graph, node))?;
            for (heading, arrow, groups) in
                [("FANIN", "<-", &producers), ("FANOUT", "->", &consumers)]
            {
                writeln!(f, "{heading} {}", groups.get(node).len())?;
                for &other in groups.get(node) {
                    writeln!(f, "  {arrow} {}", graph.label(other))?;
                }
            }
        }
        Ok(())
    }
}

fn summary(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let answer = |yes| if yes { "yes" } else { "no" };
    let redundant = report
        .redundant_edges
        .map_or("-".to_owned(), |it| it.to_string());
    let lines: [(_, &dyn Display); 8] = [
        ("source_deps_json", &report.input),
        ("tasks", &report.tasks),
        ("unique_task_edges", &report.unique_task_edges),
        ("annotated_edges", &report.annotated_edges),
        ("tensors", &report.tensors),
        ("perf_sidecar", &answer(report.perf_sidecar)),
        ("func_name_map", &answer(report.func_name_map)),
        ("redundant_edges", &redundant),
    ];
    writeln!(f, "SUMMARY")?;
    let stated = report
        .provenance
        .entries()
        .map(|(key, value)| (key, value.to_owned()));
    let mut lines = lines
        .into_iter()
        .map(|(key, value)| (key, value.to_string()))
        .chain(stated);
    lines.try_for_each(|(key, value)| writeln!(f, "  {key}: {}", Printable(value)))
}

fn task(graph: &Graph<'_>, node: usize) -> impl Display {
    fmt::from_fn(move |f| {
        let class = graph.class(node);
        write!(
            f,
            "TASK {} kind={} func_id=",
            graph.label(node),
            class.kind()
        )?;
        match graph
            .task(node)
            .map(|task| task.kernels.map(|it| it.map_or(-1, i64::from)))
        {
            _ if !class.has_kernel() => f.write_str("none")?,
            Some([aic, first, second]) => write!(f, "[{aic},{first},{second}]")?,
            None => f.write_str("unknown")?,
        }
        match graph.blocks(node) {
            1 => Ok(()),
            blocks => write!(f, " SPMD block num = {blocks}"),
        }
    })
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.edge_mode != EdgeMode::Full {
            let (count, all) = (self.redundant_edges.unwrap_or(0), self.edges.len());
            writeln!(f, "Redundant: {count} of {}", counted(all, "edge"))?;
            for edge in self.edges.iter().filter(|edge| edge.redundant) {
                let [from, to] = edge.nodes.map(|node| &self.nodes[node].label);
                writeln!(f, "  - {from} -> {to}")?;
            }
        }
        writeln!(
            f,
            "Wrote {} ({}, {}, {}, {})",
            Printable(&self.output),
            counted(self.tasks, "task"),
            counted(self.unique_task_edges, "unique edge"),
            counted(self.annotated_edges, "annotated edge"),
            counted(self.tensors, "tensor")
        )
    }
}
