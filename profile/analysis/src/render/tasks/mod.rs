//! A run's tasks and edges as data for a page, which its timeline, tables and graph all draw on.
//!
//! `tasks.js` reads and searches them, `selection.js` keeps the one selected task, and `panel.js`
//! describes it.

mod palette;
pub(crate) mod words;

use std::hash::Hash;

use indexmap::{Equivalent, IndexMap};
use maud::{Markup, html};
use rustc_hash::FxBuildHasher;
use serde::{Serialize, Serializer};
use simpler_abi::TaskId;
use simpler_capture::deps::{Access, TextId};

use crate::model::task_graph::TaskGraph;
use crate::render::page::{self, Assets, Column};
use crate::render::text::Printable;
pub(crate) use palette::{COLOURS, Palette};
use words::{Argument, Facts, Form, MARKS, Route};

pub(crate) const ASSETS: Assets = Assets {
    style: include_str!("tasks.css"),
    scripts: &[
        include_str!("tasks.js"),
        include_str!("selection.js"),
        include_str!("panel.js"),
    ],
};

/// The part of a graph that a page holds.
pub(crate) struct Tasks<'a> {
    pub(crate) graph: TaskGraph<'a>,
    pub(crate) palette: Palette,
    /// Each node's number in the page, if it is there.
    pub(crate) places: Vec<Option<u32>>,
    /// The nodes of the longest chain, if the run was timed.
    pub(crate) chain: Vec<usize>,
    /// For each link, whether it is redundant. Without this the page has no arguments either.
    pub(crate) redundant: Option<&'a [bool]>,
}

impl<'a> Tasks<'a> {
    /// The nodes that `is_held` accepts, with the links among them.
    pub(crate) fn new(
        graph: TaskGraph<'a>,
        redundant: Option<&'a [bool]>,
        is_held: impl Fn(usize) -> bool,
    ) -> Self {
        let mut numbers = 0..;
        let places = (graph.nodes()).map(|node| is_held(node).then(|| numbers.next()).flatten());
        let profile = graph.profile();
        let has_chain = graph.has_edges_recorded()
            && !profile.swimlane.tasks.is_empty()
            && graph.order().cycle.is_none();
        Self {
            graph,
            palette: Palette::new(graph),
            places: places.collect(),
            chain: match has_chain {
                true => profile.schedule().longest_chain().nodes,
                false => Vec::new(),
            },
            redundant,
        }
    }

    /// The data, for `new Tasks(embedded(root, "tasks"))`.
    pub(crate) fn embed(&self) -> Markup {
        let mut data = Data {
            counts: self.graph.task_counts().to_string(),
            has_edges: self.graph.has_edges_recorded(),
            kernels: Some(&self.palette),
            ..Data::default()
        };
        let mut latest = Vec::new();
        for node in self.graph.nodes().filter(|&it| self.places[it].is_some()) {
            data.push_id(self.graph.id(node), &mut latest);
            data.push_kind(self, node);
            if self.redundant.is_some() {
                data.push_args(self.graph, node);
            }
        }
        data.push_links(self);
        for place in self.chain.iter().filter_map(|&node| self.places[node]) {
            data.columns.chain.push(place as usize);
        }
        page::embed("tasks", &data)
    }
}

/// Where `panel.js` describes the selected task.
pub(crate) fn panel() -> Markup {
    html! { aside.task aria-label="The selected task" hidden {} }
}

/// The controls that `connectSearch` needs.
pub(crate) fn search_box(name: &str) -> Markup {
    html! {
        input type="search" name="search" autocomplete="off" aria-label=(name)
            placeholder="Find a task, label or kernel";
        output.faint name="found" {}
    }
}

pub(crate) fn zoom_buttons() -> Markup {
    html! {
        span {
            button name="out" aria-label="Zoom out" { "−" } " "
            button name="in" aria-label="Zoom in" { "+" } " "
            button name="fit" { "Fit" }
        }
    }
}

/// To keep the page small, the tasks are in columns, and what repeats is stored once.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    counts: String,
    has_edges: bool,
    columns: Columns,
    kernels: Option<&'a Palette>,
    rings: Distinct<u32, Ring>,
    kinds: Distinct<(Traits, Option<TextId>), Kind>,
    labels: Distinct<Option<TextId>, String>,
    forms: Distinct<Facts<'a>, Form>,
    offsets: Distinct<u64, String>,
    routes: Distinct<Vec<Route>, Vec<Route>>,
}

/// A column whose name is the singular of a list in [`Data`] holds places in that list.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Columns {
    // By task.
    ring: Column,
    /// The low half of its id, less that of the task before it in its ring.
    local: Column,
    kind: Column,
    label: Column,
    fanout: Column,
    arg_count: Column,
    // By argument.
    arg_form: Column,
    /// Its tensor's number plus 1, or 0.
    arg_tensor: Column,
    arg_offset: Column,
    // By link, in the order of their producers.
    /// The consumer's number less the producer's.
    step: Column,
    /// Twice its place in `routes`, plus 1 if it is redundant.
    reason: Column,
    /// The tasks of the longest chain.
    chain: Column,
}

/// The high half of some tasks' ids.
#[derive(Serialize)]
struct Ring {
    high: u32,
    /// What comes before the low half in a task's name, such as `r2t`.
    prefix: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
struct Traits {
    class: &'static str,
    #[serde(serialize_with = "spell_marks")]
    marks: usize,
    functions: [Option<u32>; 3],
    /// The place in the palette of the kernel that gives its colour.
    kernel: Option<usize>,
    blocks: u32,
    manual: bool,
    predicated: bool,
}

fn spell_marks<S: Serializer>(marks: &usize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(MARKS[*marks])
}

#[derive(Serialize)]
struct Kind {
    #[serde(flatten)]
    traits: Traits,
    title: String,
    site: Option<String>,
}

impl<'a> Data<'a> {
    /// `latest` has the low half of the last id in each ring.
    fn push_id(&mut self, id: TaskId, latest: &mut Vec<u32>) {
        let high = (id.to_bits() >> 32) as u32;
        let ring = self.rings.place(&high, || {
            let name = id.to_string();
            let prefix = name.trim_end_matches(|it: char| it.is_ascii_digit());
            let prefix = prefix.to_owned();
            Ring { high, prefix }
        });
        latest.resize(latest.len().max(ring + 1), 0);
        let before = std::mem::replace(&mut latest[ring], id.local());
        self.columns.ring.push(ring);
        (self.columns.local).push_change(before.into(), id.local().into());
    }

    fn push_kind(&mut self, tasks: &Tasks<'_>, node: usize) {
        let graph = tasks.graph;
        let task = graph.listed(node);
        let class = graph.class(node);
        let is_join = graph.deps().is_join(graph.id(node));
        let traits = Traits {
            class: if is_join { "join" } else { class.name() },
            marks: words::marks(graph, node),
            functions: task.map_or([None; 3], |it| it.kernels),
            kernel: (class.has_kernel()).then(|| tasks.palette.place(graph.function(node))),
            blocks: graph.blocks(node),
            manual: task.is_some_and(|it| it.manual_scope),
            predicated: (graph.args(node).iter()).any(|it| it.kind == Access::Predicate),
        };
        let text = |text: TextId| Printable(graph.deps().text(text)).to_string();
        let site = task.and_then(|it| it.site);
        let kind = self.kinds.place(&(traits, site), || Kind {
            traits,
            title: Printable(words::title(graph, node)).to_string(),
            site: site.map(text),
        });
        self.columns.kind.push(kind);
        let label = task.and_then(|it| it.label);
        let label = (self.labels).place(&label, || label.map(text).unwrap_or_default());
        self.columns.label.push(label);
    }

    fn push_args(&mut self, graph: TaskGraph<'a>, node: usize) {
        let count = graph.args(node).len();
        self.columns.arg_count.push(count);
        for arg in (0..count).map(|place| Argument::new(graph, node, place)) {
            let form = self.forms.place(&arg.facts, || arg.facts.form(graph));
            let offset = self.offsets.place(&arg.offset, || arg.offset.to_string());
            self.columns.arg_form.push(form);
            (self.columns.arg_tensor).push(arg.tensor.map_or(0, |tensor| tensor + 1));
            self.columns.arg_offset.push(offset);
        }
    }

    fn push_links(&mut self, tasks: &Tasks<'_>) {
        let graph = tasks.graph;
        let mut fanouts = vec![0; tasks.places.iter().flatten().count()];
        let mut routes = Vec::new();
        for (link, &(from, to)) in graph.links().iter().enumerate() {
            let Some((from, to)) = tasks.places[from].zip(tasks.places[to]) else {
                continue;
            };
            routes.clear();
            routes.extend(graph.sources(link).map(|source| match tasks.redundant {
                Some(_) => Route::new(graph, link, source),
                None => Route::bare(source),
            }));
            let place = self.routes.place(&routes[..], || routes.clone());
            let is_redundant = tasks.redundant.is_some_and(|it| it[link]);
            fanouts[from as usize] += 1;
            self.columns.step.push_change(from.into(), to.into());
            (self.columns.reason).push(2 * place + usize::from(is_redundant));
        }
        (fanouts.into_iter()).for_each(|fanout| self.columns.fanout.push(fanout));
    }
}

/// A list with one value for each key.
struct Distinct<K, V>(IndexMap<K, V, FxBuildHasher>);

impl<K, V> Default for Distinct<K, V> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<K: Eq + Hash, V> Distinct<K, V> {
    /// The place of a key's value, which is made when the key is first met.
    fn place<Q>(&mut self, key: &Q, value: impl FnOnce() -> V) -> usize
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        let known = self.0.get_index_of(key);
        known.unwrap_or_else(|| self.0.insert_full(key.to_owned(), value()).0)
    }
}

impl<K, V: Serialize> Serialize for Distinct<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.values())
    }
}
