//! The graph of one `deps.json`: each task once, and each pair of tasks joined at most once.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use simpler_abi::{CoreKind, TaskId};
use simpler_capture::deps::{Access, Arg, Buffer, Deps, EdgeSource, Task};
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::Swimlane;

use crate::model::order::Order;
use crate::model::task_graph::Groups;

/// Tasks are numbered from 0 by rising id, as *nodes*; joined pairs likewise, as *links*.
pub(crate) struct Graph<'a> {
    pub(crate) path: PathBuf,
    pub(crate) deps: &'a Deps,
    pub(super) names: &'a NameMap,
    pub(super) nodes: Vec<Node>,
    /// Producer and consumer.
    pub(crate) links: Vec<(usize, usize)>,
    pub(crate) producers: Groups,
    pub(crate) consumers: Groups,
    pub(crate) order: Order,
    /// For each link, its rows among the file's edges.
    rows: Groups,
    /// Each `tensor_id`'s place in the file, and its buffer.
    buffers: FxHashMap<u64, (usize, &'a Buffer)>,
    has_rings: bool,
}

pub(super) struct Node {
    pub(super) id: TaskId,
    /// Its place among the file's tasks.
    entry: Option<usize>,
    /// Whether the swimlane shows it on an AIC, and on an AIV.
    ran_on: [bool; 2],
}

/// What a task is, and for one with kernels where they run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Aic,
    Aiv,
    Mix,
    Dummy,
    Alloc,
}

impl Class {
    pub(super) fn name(self) -> &'static str {
        ["aic", "aiv", "mix", "dummy", "alloc"][self as usize]
    }

    pub(crate) fn has_kernel(self) -> bool {
        !matches!(self, Self::Dummy | Self::Alloc)
    }

    pub(super) fn kind(self) -> &'static str {
        if self.has_kernel() {
            "submit"
        } else {
            self.name()
        }
    }
}

impl<'a> Graph<'a> {
    /// Its nodes are the ends of edges, the tasks that have kernels, and those that `swimlane` timed.
    pub(crate) fn new(
        path: &Path,
        deps: &'a Deps,
        names: &'a NameMap,
        swimlane: Option<&Swimlane>,
    ) -> Self {
        Self::of(nodes(deps, swimlane, false), path, deps, names)
    }

    fn of(nodes: Vec<Node>, path: &Path, deps: &'a Deps, names: &'a NameMap) -> Self {
        let numbers: FxHashMap<_, _> = nodes.iter().map(|node| node.id).zip(0..).collect();
        let pairs = deps
            .edges()
            .iter()
            .map(|it| (numbers[&it.pred], numbers[&it.succ]));
        let mut pairs: Vec<((usize, usize), usize)> = pairs.zip(0..).collect();
        pairs.sort_unstable();
        let (mut links, mut rows) = (Vec::new(), Vec::new());
        for same in pairs.chunk_by(|a, b| a.0 == b.0) {
            rows.extend(same.iter().map(|&(_, row)| (links.len(), row)));
            links.push(same[0].0);
        }
        let count = nodes.len();
        let producers = Groups::new(count, links.iter().map(|&(from, to)| (to, from)).collect());
        let buffers = deps.buffers().enumerate();
        Self {
            path: path.to_owned(),
            deps,
            names,
            order: Order::of(count, |node| producers.get(node)),
            producers,
            consumers: Groups::new(count, links.clone()),
            rows: Groups::new(links.len(), rows),
            links,
            buffers: buffers.map(|(place, (id, it))| (id, (place, it))).collect(),
            has_rings: nodes.iter().any(|node| halves(node.id).0 != 0),
            nodes,
        }
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.nodes.len()
    }

    /// The task's place among the file's tasks, which are in the order of submission.
    pub(crate) fn entry(&self, node: usize) -> Option<usize> {
        self.nodes[node].entry
    }

    /// The tasks that the swimlane timed and the file does not list.
    pub(crate) fn unlisted(&self) -> impl Iterator<Item = usize> {
        self.all()
            .filter(|&node| self.class(node).has_kernel() && self.entry(node).is_none())
    }

    /// One cycle, such as `1 -> 2 -> 1`.
    pub(crate) fn cycle(&self) -> Option<String> {
        const SHOWN: usize = 16;
        let cycle = self.order.cycle.as_ref()?;
        let shown = cycle
            .iter()
            .take(SHOWN)
            .map(|&it| format!("{} -> ", self.label(it)));
        let rest = (cycle.len() > SHOWN).then(|| format!("{} more -> ", cycle.len() - SHOWN));
        Some(format!(
            "{}{}",
            String::from_iter(shown.chain(rest)),
            self.label(cycle[0])
        ))
    }

    pub(super) fn task(&self, node: usize) -> Option<&'a Task> {
        Some(&self.deps.tasks()[self.nodes[node].entry?])
    }

    pub(crate) fn args(&self, node: usize) -> &'a [Arg] {
        self.nodes[node]
            .entry
            .map_or(&[], |entry| self.deps.args(entry))
    }

    /// The place among [`args`](Self::args) of the argument with this index.
    pub(super) fn arg_place(&self, node: usize, index: u32) -> Option<usize> {
        self.args(node).iter().position(|arg| arg.index == index)
    }

    pub(super) fn arg_kind(&self, node: usize, index: u32) -> Option<Access> {
        Some(self.args(node)[self.arg_place(node, index)?].kind)
    }

    pub(crate) fn buffer(&self, tensor_id: u64) -> Option<(usize, &'a Buffer)> {
        self.buffers.get(&tensor_id).copied()
    }

    /// Why a link's consumer waits for its producer.
    pub(super) fn sources(&self, link: usize) -> impl ExactSizeIterator<Item = EdgeSource> {
        self.rows
            .get(link)
            .iter()
            .map(|&row| self.deps.edges()[row].source)
    }

    /// The same for two nodes, which need not be joined.
    pub(crate) fn sources_between(
        &self,
        from: usize,
        to: usize,
    ) -> impl Iterator<Item = EdgeSource> {
        let link = self.links.binary_search(&(from, to));
        link.into_iter().flat_map(|link| self.sources(link))
    }

    pub(crate) fn class(&self, node: usize) -> Class {
        let task = self.task(node);
        let listed = task.map(|it| it.kernels.map(|kernel| kernel.is_some()));
        match listed.map_or(self.nodes[node].ran_on, |[aic, a, b]| [aic, a || b]) {
            [true, true] => Class::Mix,
            [true, false] => Class::Aic,
            [false, true] => Class::Aiv,
            [false, false] if task.is_some() => Class::Dummy,
            [false, false] => Class::Alloc,
        }
    }

    pub(super) fn blocks(&self, node: usize) -> u32 {
        self.task(node).map_or(1, |task| task.block_num.max(1))
    }

    /// The task's local id or, if any task is outside ring 0, `(ring, local)`.
    pub(crate) fn label(&self, node: usize) -> impl Display + use<> {
        let ((ring, local), has_rings) = (halves(self.nodes[node].id), self.has_rings);
        fmt::from_fn(move |f| match has_rings {
            true => write!(f, "({ring}, {local})"),
            false => write!(f, "{local}"),
        })
    }

    /// The names of its kernels, each once; `f<id>` stands for one that has none.
    pub(super) fn kernel_names(&self, node: usize) -> Option<String> {
        let mut kernels: Vec<_> = self.task(node)?.kernels.into_iter().flatten().collect();
        kernels.dedup();
        let name = |id| {
            self.names
                .functions
                .get(id)
                .cloned()
                .unwrap_or_else(|| format!("f{id}"))
        };
        kernels
            .iter()
            .map(name)
            .reduce(|all, next| format!("{all} + {next}"))
    }
}

/// An id's ring and local part. The ring keeps every high bit, so no two ids look the same.
pub(super) fn halves(id: TaskId) -> (u32, u32) {
    ((id.to_bits() >> 32) as u32, id.local())
}

fn nodes(deps: &Deps, swimlane: Option<&Swimlane>, every_task: bool) -> Vec<Node> {
    let mut found: FxHashMap<TaskId, (Option<usize>, [bool; 2])> = FxHashMap::default();
    for id in deps.edges().iter().flat_map(|edge| [edge.pred, edge.succ]) {
        found.entry(id).or_default();
    }
    if let Some(swimlane) = swimlane {
        for row in &swimlane.tasks {
            let is_aiv = swimlane.core_kinds[row.core.0 as usize] != CoreKind::Aic;
            found.entry(row.task).or_default().1[usize::from(is_aiv)] = true;
        }
    }
    for (entry, task) in deps.tasks().iter().enumerate() {
        if every_task || task.kernels != [None; 3] || found.contains_key(&task.id) {
            found.entry(task.id).or_default().0 = Some(entry);
        }
    }
    let node = |(id, (entry, ran_on))| Node { id, entry, ran_on };
    let mut nodes: Vec<_> = found.into_iter().map(node).collect();
    nodes.sort_unstable_by_key(|node| node.id.to_bits());
    nodes
}
