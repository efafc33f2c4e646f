//! Names processes and threads by the spans that they wrote.
//!
//! A third party may give `role` a meaning of its own, so its attributes name nothing.

use std::collections::BTreeSet;

use simpler_capture::log::Span;
use simpler_capture::log::attributes::{ROLE, Role as Stated, SUB_ID, WORKER_ID};

use super::{Process, node_leaf};
use crate::model::runs::Family;

/// The one span of the node family that a chip child writes.
const ACCEPT: &str = "accept";

/// What a span says of its thread. The first that any span says gives the name: the scheduler also
/// writes spans with `role=worker`, about the worker that it talks to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    GraphRecorder,
    GraphSubmitter,
    Facade,
    Scheduler,
    SubWorker,
    Worker,
    ChipChild,
    External,
}

impl Role {
    fn of(span: &Span<'_>) -> Self {
        if Family::of(span.name) == Family::External {
            return Self::External;
        }
        let phase_thread = span.attribute("host_phase_thread");
        match (phase_thread, span.get(ROLE), node_leaf(span)) {
            (Some("graph_record_worker"), ..) => Self::GraphRecorder,
            (Some("graph_submit_main"), ..) => Self::GraphSubmitter,
            (_, _, Some(ACCEPT)) => Self::ChipChild,
            (_, Some(Stated::Sub), _) => Self::SubWorker,
            (_, Some(Stated::Facade), _) | (_, _, Some("graph_build" | "submit")) => Self::Facade,
            (_, Some(Stated::Scheduler), _) | (_, _, Some("scheduler_loop")) => Self::Scheduler,
            (_, Some(Stated::Worker), _) | (_, _, Some(_)) => Self::Worker,
            _ => Self::ChipChild,
        }
    }
}

pub(super) fn process<'a>(pid: u32, spans: impl Iterator<Item = Span<'a>>) -> Process {
    let mut is_node = false;
    let mut is_ours = false;
    let mut producers = BTreeSet::new();
    for span in spans {
        is_node |= node_leaf(&span).is_some_and(|leaf| leaf != ACCEPT);
        is_ours |= Family::of(span.name) != Family::External;
        producers.extend(producer(span.name));
    }
    let (sort_index, what) = match (is_node, is_ours, joined(producers)) {
        (true, ..) => (0, "simpler node".to_owned()),
        (_, true, _) => (1, "simpler chip child".to_owned()),
        (.., Some(producers)) => (2, format!("external producer {producers}")),
        (.., None) => (2, "external producer unattributed".to_owned()),
    };
    Process {
        pid,
        sort_index,
        name: format!("{what} (pid={pid})"),
    }
}

pub(super) fn thread<'a>(tid: u32, spans: impl Iterator<Item = Span<'a>>) -> String {
    let (mut first, mut workers, mut producers) =
        (Role::External, BTreeSet::new(), BTreeSet::new());
    for span in spans {
        let role = Role::of(&span);
        first = first.min(role);
        workers.extend(match role {
            Role::SubWorker => span.get(SUB_ID),
            Role::Worker => span.get(WORKER_ID),
            _ => None,
        });
        producers.extend(producer(span.name));
    }
    let numbered = |what: &str| match workers.first() {
        Some(only) if workers.len() == 1 => format!("{what} {only}"),
        _ => what.to_owned(),
    };
    match first {
        Role::GraphRecorder => "graph record worker".to_owned(),
        Role::GraphSubmitter => "graph submit main".to_owned(),
        Role::Facade => "orchestrator / facade".to_owned(),
        Role::Scheduler => "scheduler".to_owned(),
        Role::SubWorker => numbered("sub worker"),
        Role::Worker => numbered("worker"),
        Role::ChipChild => "chip child".to_owned(),
        Role::External => joined(producers).map_or(format!("tid {tid}"), |it| format!("ext {it}")),
    }
}

/// The middle of `ext.<producer>.<span>`.
fn producer(name: &str) -> Option<&str> {
    let (producer, span) = name.strip_prefix("ext.")?.split_once('.')?;
    (!producer.is_empty() && !span.is_empty()).then_some(producer)
}

fn joined(producers: BTreeSet<&str>) -> Option<String> {
    (!producers.is_empty()).then(|| Vec::from_iter(producers).join("/"))
}
