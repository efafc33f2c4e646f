use simpler_abi::{DataType, DeviceAddr, TaskId};
use simpler_capture::deps::{self, Access, Arg, Buffer, Deps, Edge, EdgeSource, Task, ViewId};

use super::{EdgeMode, EdgeReason, Report, Selection};
use crate::model::reach::tests::{random_edges, search};
use crate::model::sample::{Sample, id};
use crate::model::task_graph::Groups;
use crate::render::deps_viewer::{Dot, Drawing, Listing};

fn submit(deps: &mut Deps, task: u32, args: &[(Access, ViewId)]) {
    let task = Task {
        id: id(task),
        manual_scope: false,
        early_dispatch: false,
        kernels: [None, Some(0), None],
        block_num: 1,
        label: None,
        site: None,
        sync_start: false,
    };
    let arg = |(index, &(kind, view))| Arg {
        index,
        kind,
        view: Some(view),
        creator: TaskId::NONE,
        label: None,
    };
    deps.push_task(task, (0..).zip(args).map(arg));
}

fn join(deps: &mut Deps, from: u32, to: u32, source: EdgeSource) {
    let (pred, succ) = (id(from), id(to));
    deps.push_edge(Edge { pred, succ, source });
}

/// Elements of a buffer of 64.
fn span(deps: &mut Deps, elements: std::ops::Range<u32>) -> ViewId {
    let dtype = DataType::from_name("FLOAT32");
    let tensor_id = deps.add_buffer(Buffer {
        addr: DeviceAddr(4096),
        version: 0,
        dtype,
        numel: 64,
        label: None,
    });
    deps.add_view(deps::View {
        tensor_id,
        dtype,
        shape: &[elements.end - elements.start],
        start_offset: elements.start.into(),
        strides: &[1],
    })
}

fn with_report<T>(
    deps: &Deps,
    mode: EdgeMode,
    look: impl FnOnce(&Selection<'_>, &Report) -> T,
) -> T {
    let mut profile = Sample::empty().capture();
    profile.deps = Some(deps.clone());
    let selection = Selection::new(profile.graph(), mode);
    look(
        &selection,
        &Report::new(&selection, Default::default(), Vec::new()),
    )
}

/// The pairs that a mode shows, by local id.
fn shown(deps: &Deps, mode: EdgeMode) -> Vec<(usize, usize)> {
    with_report(deps, mode, |_, report| {
        let edges = report.edges.iter().filter(|it| mode.shows(it.redundant));
        edges
            .map(|it| (it.pred.local() as usize, it.succ.local() as usize))
            .collect()
    })
}

#[test]
fn a_reduced_graph_keeps_reachability_and_has_no_edge_to_spare() {
    let mut dropped = 0;
    for (seed, count) in (0..60).zip([3, 10, 25, 60, 8, 200].into_iter().cycle()) {
        let mut deps = Deps::default();
        let edges = random_edges(seed, count);
        let consumer = span(&mut deps, 0..8);
        let is_creator = |&(from, to): &(usize, usize)| (from + to) % 7 == 0;
        for edge @ &(from, to) in &edges {
            let (from, to) = (from as u32, to as u32);
            join(&mut deps, from, to, EdgeSource::Explicit);
            if is_creator(edge) {
                join(
                    &mut deps,
                    from,
                    to,
                    EdgeSource::Creator { arg: 0, consumer },
                );
            }
        }
        let [kept, omitted] = [EdgeMode::Reduced, EdgeMode::Omitted].map(|it| shown(&deps, it));
        let mut both = [&kept[..], &omitted].concat();
        both.sort_unstable();
        assert!(
            both == edges && shown(&deps, EdgeMode::Full) == edges,
            "seed {seed}"
        );
        assert!(!omitted.iter().any(is_creator), "seed {seed}");

        let [before, after] = [edges, kept].map(|it| Groups::new(count, it));
        for from in 0..count {
            assert_eq!(
                search(&after, count, from, 1),
                search(&before, count, from, 1),
                "seed {seed}"
            );
            let has_detour = search(&after, count, from, 2);
            let is_needed = |&to: &usize| !has_detour[to] || is_creator(&(from, to));
            assert!(after.get(from).iter().all(is_needed), "seed {seed}");
        }
        dropped += omitted.len();
    }
    assert!(dropped > 500, "{dropped}");
}

/// Task 0 allocates a buffer. Tasks from 1 up each use some of it, after the one before.
fn updates(uses: &[(Access, std::ops::Range<u32>)]) -> Deps {
    let mut deps = Deps::default();
    let mut earlier = None;
    for (task, (kind, elements)) in (1..).zip(uses) {
        let arg = 0;
        let consumer = span(&mut deps, elements.clone());
        submit(&mut deps, task, &[(*kind, consumer)]);
        join(&mut deps, 0, task, EdgeSource::Creator { arg, consumer });
        if let Some(producer) = earlier.replace(consumer) {
            let source = EdgeSource::TensorMap {
                reason: Default::default(),
                arg,
                consumer,
                producer,
                covered: false,
            };
            join(&mut deps, task - 1, task, source);
        }
    }
    deps
}

#[test]
fn a_creators_edge_goes_only_if_every_byte_flows_through_the_task() {
    use Access::{InOut, Input, OutputExisting};
    let whole = updates(&[(InOut, 0..8), (InOut, 0..8), (InOut, 0..8), (InOut, 0..8)]);
    assert_eq!(shown(&whole, EdgeMode::Omitted), []);
    assert_eq!(shown(&whole, EdgeMode::OmittedDataflow), [(0, 2), (0, 3)]);
    assert_eq!(
        shown(&whole, EdgeMode::ReducedDataflow),
        [(0, 1), (0, 4), (1, 2), (2, 3), (3, 4)]
    );

    for (uses, goes) in [
        ([(OutputExisting, 0..9), (InOut, 2..8), (InOut, 1..8)], true),
        ([(InOut, 1..8), (InOut, 0..8), (InOut, 0..8)], false),
        ([(InOut, 0..8), (InOut, 0..8), (InOut, 0..7)], false),
        (
            [(InOut, 0..8), (OutputExisting, 0..8), (InOut, 0..8)],
            false,
        ),
        ([(InOut, 0..8), (InOut, 0..8), (Input, 0..8)], false),
        ([(InOut, 0..65), (InOut, 0..65), (InOut, 0..65)], false),
    ] {
        let omitted = shown(&updates(&uses), EdgeMode::OmittedDataflow);
        assert_eq!(omitted, Vec::from_iter(goes.then_some((0, 2))), "{uses:?}");
    }
}

#[test]
fn ids_that_differ_only_in_high_bits_stay_apart() {
    let mut deps = Deps::default();
    let [pred, succ] = [u64::MAX - (1 << 60), u64::MAX].map(TaskId::from_bits);
    deps.push_edge(Edge {
        pred,
        succ,
        source: EdgeSource::Explicit,
    });
    let (dot, labels) = with_report(&deps, EdgeMode::Full, |selection, report| {
        let labels = [0, 1].map(|node| report.nodes[node].label.clone());
        let drawing = Drawing::default();
        (
            Dot {
                selection,
                report,
                drawing,
            }
            .to_string(),
            labels,
        )
    });
    assert!(
        dot.contains("  17293822569102704639 -> 18446744073709551615;"),
        "{dot}"
    );
    assert_eq!(
        labels,
        ["(4026531839, 4294967295)", "(4294967295, 4294967295)"]
    );
}

#[test]
fn reasons_labels_and_sites_reach_the_listing_and_dot() {
    let mut deps = Deps::default();
    let view = span(&mut deps, 0..8);
    submit(&mut deps, 0, &[(Access::Input, view)]);
    let task = Task {
        label: Some(deps.add_text("lm_head")),
        site: Some(deps.add_text("model.rs:7")),
        ..Task::new(id(1), [Some(2), None, None])
    };
    deps.push_task(task, []);
    let source = EdgeSource::TensorMap {
        reason: deps::Reason::WriteAfterRead,
        arg: 0,
        consumer: view,
        producer: view,
        covered: true,
    };
    join(&mut deps, 0, 1, source);
    with_report(&deps, EdgeMode::Full, |selection, report| {
        assert!(report.edges[0].reasons().eq([EdgeReason::WriteAfterRead]));
        let listing = Listing { selection, report }.to_string();
        let end = "FANOUT 0\nREASON 0 write_after_read\nLABEL lm_head\nSITE model.rs:7\n";
        assert!(listing.ends_with(end), "{listing}");
        let drawing = Drawing::default();
        let dot = Dot {
            selection,
            report,
            drawing,
        }
        .to_string();
        assert!(dot.contains("t1 · lm_head (relu)"), "{dot}");
        assert!(dot.contains("0 -> 1 [style=dotted, label=write_after_read];"));
    });
}
