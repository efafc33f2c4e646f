//! The listing, whose lines scripts read.

use std::fmt::{self, Display, Formatter};

use crate::model::task_graph::{Groups, TaskGraph};
use crate::passes::deps_viewer::{Edge, EdgeReason, Report, Selection};
use crate::render::text::Printable;

/// A summary, a line for each task, and then each task's neighbours.
pub(crate) struct Listing<'a> {
    pub(crate) selection: &'a Selection<'a>,
    pub(crate) report: &'a Report,
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { selection, report } = *self;
        let shown = report.edges.iter().enumerate();
        let shown = shown.filter(|(_, edge)| selection.mode.shows(edge.redundant));
        let [outgoing, incoming] = [0, 1].map(|end| {
            let ends = shown.clone().map(|(index, edge)| (edge.nodes[end], index));
            Groups::of(report.tasks, ends)
        });
        let edges = |groups: &Groups, place| -> Vec<&Edge> {
            groups
                .get(place)
                .iter()
                .map(|&it| &report.edges[it])
                .collect()
        };

        summary(f, report)?;
        writeln!(f, "\nTASK INDEX")?;
        if report.nodes.is_empty() {
            writeln!(f, "  (the graph has no tasks)")?;
        }
        for (place, node) in report.nodes.iter().enumerate() {
            let [fanin, fanout] = [&incoming, &outgoing].map(|it| it.get(place).len());
            let task = task(selection.graph, node.node);
            write!(f, "{task} fanin={fanin} fanout={fanout}")?;
            match node.name.as_ref().filter(|_| report.func_name_map) {
                Some(name) => writeln!(f, " name={}", Printable(name))?,
                None => writeln!(f)?,
            }
        }
        for (place, node) in report.nodes.iter().enumerate() {
            writeln!(f, "\n=== {} ===", task(selection.graph, node.node))?;
            self.neighbours(f, &edges(&incoming, place), &edges(&outgoing, place))?;
            if node.join {
                writeln!(f, "JOIN")?;
            }
            for (key, text) in [("LABEL", &node.task_label), ("SITE", &node.site)] {
                (text.iter()).try_for_each(|text| writeln!(f, "{key} {}", Printable(text)))?;
            }
        }
        Ok(())
    }
}

impl Listing<'_> {
    fn neighbours(
        &self,
        f: &mut Formatter<'_>,
        incoming: &[&Edge],
        outgoing: &[&Edge],
    ) -> fmt::Result {
        use EdgeReason::{Predicate, WriteAfterRead, WriteAfterWrite};
        let end = |edge: &Edge, end: usize| &self.report.nodes[edge.nodes[end]].label;
        writeln!(f, "FANIN {}", incoming.len())?;
        (incoming.iter()).try_for_each(|edge| writeln!(f, "  <- {}", end(edge, 0)))?;
        writeln!(f, "FANOUT {}", outgoing.len())?;
        (outgoing.iter()).try_for_each(|edge| writeln!(f, "  -> {}", end(edge, 1)))?;
        for edge in incoming {
            for reason in edge.reasons() {
                if matches!(reason, Predicate | WriteAfterRead | WriteAfterWrite) {
                    writeln!(f, "REASON {} {}", end(edge, 0), reason.name())?;
                }
            }
        }
        Ok(())
    }
}

fn summary(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let answer = |yes| if yes { "yes" } else { "no" };
    let redundant = (report.redundant_edges).map_or("-".to_owned(), |it| it.to_string());
    let lines: [(_, &dyn Display); 8] = [
        ("source_deps_json", &report.input.display()),
        ("tasks", &report.tasks),
        ("unique_task_edges", &report.unique_task_edges),
        ("annotated_edges", &report.annotated_edges),
        ("tensors", &report.tensors),
        ("perf_sidecar", &answer(report.perf_sidecar)),
        ("func_name_map", &answer(report.func_name_map)),
        ("redundant_edges", &redundant),
    ];
    writeln!(f, "SUMMARY")?;
    for (key, value) in lines {
        writeln!(f, "  {key}: {}", Printable(value))?;
    }
    let mut stated = report.provenance.entries();
    stated.try_for_each(|(key, value)| writeln!(f, "  {key}: {}", Printable(value)))
}

fn task(graph: TaskGraph<'_>, node: usize) -> impl Display {
    fmt::from_fn(move |f| {
        let class = graph.class(node);
        let name = graph.peer_spelling(node);
        write!(f, "TASK {name} kind={} func_id=", class.kind())?;
        let kernels = graph.listed(node).map(|task| task.kernels);
        match kernels.map(|all| all.map(|it| it.map_or(-1, i64::from))) {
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
