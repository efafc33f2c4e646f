//! The signs that a graph is edited, incomplete or of another run than the swimlane.

use rustc_hash::FxHashSet;
use simpler_capture::swimlane::PhaseKind;

use crate::Error;
use crate::model::counts::counted;
use crate::model::task_graph::TaskGraph;

impl TaskGraph<'_> {
    /// A warning, if the graph and the swimlane are not of the same tasks.
    pub(crate) fn mismatch(self) -> Option<String> {
        let find = || self.unlisted_rows().or_else(|| self.untimed_tasks());
        self.tables.mismatch.get_or_init(find).clone()
    }

    fn unlisted_rows(self) -> Option<String> {
        let rows = self.profile().swimlane.tasks.len();
        let unlisted = (0..rows).filter(|&row| !self.lists_row(row)).count();
        (self.has_edges_recorded() && unlisted != 0).then(|| {
            format!(
                "deps.json does not account for {unlisted} of {rows} core slices; it is incomplete \
                 or from another run, or they belong to a replayed graph"
            )
        })
    }

    /// Task ids start again in each run, so the graph of a longer run accounts for every row.
    fn untimed_tasks(self) -> Option<String> {
        let swimlane = &self.profile().swimlane;
        if self.profile().is_partial() || swimlane.lost.is_some_and(|lost| lost.total() != 0) {
            return None;
        }
        let phases = swimlane.schedulers.iter().flat_map(|it| &it.phases);
        let skips = phases.filter(|phase| phase.kind == PhaseKind::PredicatedSkip);
        let skipped = FxHashSet::from_iter(skips.filter_map(|phase| phase.task));
        let idle = self.nodes().filter(|&node| self.rows(node).is_empty());
        let mut untimed = (idle.filter_map(|node| self.listed(node)))
            .filter(|task| task.kernels != [None; 3] && !skipped.contains(&task.id));
        let first = untimed.next()?.id;
        Some(format!(
            "tasks of deps.json that have a kernel and no core slice, such as {first}: {}; the \
             files are from different runs, the run was cut short, or predicates were false",
            untimed.count() + 1
        ))
    }

    /// The tasks that the swimlane timed and `deps.json` does not list.
    pub(crate) fn unlisted(self) -> impl Iterator<Item = usize> {
        (self.nodes())
            .filter(move |&node| self.entry(node).is_none() && !self.rows(node).is_empty())
    }

    /// The nodes of one cycle, which may be a task that waits for itself.
    pub(crate) fn cycle_nodes(self) -> Option<Vec<usize>> {
        let mut edges = self.deps().edges().iter();
        let own = || Some(vec![self.node(edges.find(|it| it.pred == it.succ)?.pred)?]);
        self.order().cycle.clone().or_else(own)
    }

    /// One cycle, such as `t1 -> t2 -> t1`.
    pub(crate) fn cycle(self) -> Option<String> {
        Some(self.spell_cycle(&self.cycle_nodes()?))
    }

    fn spell_cycle(self, cycle: &[usize]) -> String {
        const SHOWN: usize = 16;
        let step = |&node: &usize| format!("{} -> ", self.id(node));
        let rest = (cycle.len() > SHOWN).then(|| format!("{} more -> ", cycle.len() - SHOWN));
        let shown = String::from_iter(cycle.iter().take(SHOWN).map(step).chain(rest));
        format!("{shown}{}", self.id(cycle[0]))
    }

    /// The error for a cycle of these nodes.
    pub(crate) fn cycle_error(self, cycle: &[usize]) -> Error {
        Error::Cycle {
            path: self.path().to_owned(),
            tasks: self.spell_cycle(cycle),
        }
    }

    /// What is wrong with a graph that could be read, for the analyses of the graph itself.
    pub(crate) fn faults(self) -> Vec<String> {
        let path = self.path().display();
        let mut faults = Vec::new();
        if self.nodes().is_empty() {
            faults.push(format!("{path}: the graph has no tasks"));
        }
        if let Some(first) = self.unlisted().next() {
            faults.push(format!(
                "{path} lacks {} that the swimlane timed, such as {}: they ran inside a replayed graph, \
                 or the files are from different runs",
                counted(self.unlisted().count(), "task"),
                self.id(first)
            ));
        }
        faults.extend(self.cycle().map(|cycle| {
            format!("{path}: the graph has a cycle, {cycle}; so it cannot be reduced, and every edge is shown")
        }));
        faults
    }
}
