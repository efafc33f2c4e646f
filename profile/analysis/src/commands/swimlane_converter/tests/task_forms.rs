use super::*;

const DUMMY: [Option<u32>; 3] = [None; 3];
const VECTOR: [Option<u32>; 3] = [None, Some(0), None];

/// Tasks from t0 on, as kernels and blocks, with explicit edges.
fn graph(tasks: &[([Option<u32>; 3], u32)], edges: &[(u32, u32)]) -> Deps {
    let mut deps = Deps::default();
    for (&(kernels, block_num), local) in tasks.iter().zip(0..) {
        let task = Task {
            id: id(local),
            manual_scope: false,
            early_dispatch: false,
            kernels,
            block_num,
            label: None,
            site: None,
            sync_start: false,
        };
        deps.push_task(task, []);
    }
    for &(pred, succ) in edges {
        let pred = id(pred);
        let succ = id(succ);
        let source = EdgeSource::Explicit;
        deps.push_edge(Edge { pred, succ, source });
    }
    deps
}

/// Adds a row that takes 5 cycles from its dispatch at `at`.
fn run(swimlane: &mut Swimlane, task: u32, core: u32, function: u16, at: u64) {
    add_row(swimlane, id(task), core, [0, 1, 2, 4, 5].map(|it| at + it));
    swimlane.tasks.last_mut().unwrap().function = Some(function);
}

/// The dependency arrows in a view, as pairs of task labels.
fn dependencies(trace: &Value, pid: u32) -> Vec<String> {
    let arrows = arrows(trace, "dependency", pid).into_iter();
    arrows.map(|arrow| arrow.replace("func_0_a", "")).collect()
}

#[test]
fn one_mix_block_is_not_taken_for_spmd_without_a_graph() {
    let mut swimlane = swimlane(1_000_000);
    let tasks: [&[(u32, u16)]; 4] = [
        &[(0, 0), (1, 1), (2, 1)],
        &[(1, 1), (2, 2)],
        &[(1, 1), (2, 1)],
        &[(0, 0), (1, 1), (0, 0)],
    ];
    for (rows, task) in tasks.into_iter().zip(0..) {
        for &(core, function) in rows {
            let at = 10 + 10 * swimlane.tasks.len() as u64;
            run(&mut swimlane, task, core, function, at);
        }
    }
    let (report, trace) = traced(&swimlane, None);
    let workers = events(&trace, "X").filter(|slice| slice["pid"] == 4);
    let names: Vec<_> = workers.map(|slice| text(&slice["name"])).collect();
    let expected = "func_0_a(t0) func_1_b(t0) func_1_b(t0) func_1_b(t1) func_2_c(t1) \
        func_1_b_spmd(t2) func_1_b_spmd(t2) func_0_a_spmd(t3) func_1_b_spmd(t3) func_0_a_spmd(t3)";
    assert_eq!(
        (names.join(" ").as_str(), report.statistics.tasks),
        (expected, 4)
    );
}

#[test]
fn tasks_with_more_blocks_than_cores_are_joined_by_one_arrow() {
    let mut swimlane = swimlane(1_000_000);
    for block in 0..100 {
        run(
            &mut swimlane,
            block / 50,
            1 + block % 2,
            0,
            10 + 10 * u64::from(block),
        );
    }
    let deps = graph(&[(VECTOR, 50); 2], &[(0, 1), (0, 1)]);
    let (report, trace) = traced(&swimlane, Some(&deps));
    for view in [3, 4] {
        assert_eq!(dependencies(&trace, view), ["_spmd(t0) > _spmd(t1)"]);
    }
    assert_eq!((report.counts.arrows, report.warnings.len()), (2, 0));
}

/// t0 to t2 all lead to t5 to t7, through the dummy t3 and then t4, which is skipped.
fn barrier() -> (Swimlane, Deps) {
    let mut swimlane = swimlane(1_000_000);
    for task in [0, 1, 2, 5, 6, 7] {
        run(&mut swimlane, task, 1, 0, 10 + 10 * u64::from(task));
    }
    add_phase(&mut swimlane, PhaseKind::DummyTask, Some(id(3)), [40, 41]);
    // Its end is stamped after another scheduler has started t5.
    add_phase(
        &mut swimlane,
        PhaseKind::PredicatedSkip,
        Some(id(4)),
        [50, 65],
    );
    let mut tasks = [(VECTOR, 1); 8];
    tasks[3].0 = DUMMY;
    let edges = [(0, 3), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (4, 7)];
    (swimlane, graph(&tasks, &edges))
}

const AROUND_THE_BARRIER: [&str; 5] = [
    "(t0) > (t5)",
    "(t1) > (t5)",
    "(t2) > (t5)",
    "(t2) > (t6)",
    "(t2) > (t7)",
];

#[test]
fn every_edge_passes_through_tasks_that_have_no_slice() {
    let (mut swimlane, deps) = barrier();
    swimlane.level = Level::ScheduleTiming;
    let (_, trace) = traced(&swimlane, Some(&deps));
    assert_eq!(dependencies(&trace, 4), AROUND_THE_BARRIER);
}

#[test]
fn arrows_run_through_markers_where_those_are_drawn() {
    let (swimlane, deps) = barrier();
    let (report, trace) = traced(&swimlane, Some(&deps));
    let through = [
        "dummy(t3) > (t4)",
        "(t0) > dummy(t3)",
        "(t1) > dummy(t3)",
        "(t2) > dummy(t3)",
        "(t4) > (t5)",
        "(t4) > (t6)",
        "(t4) > (t7)",
    ];
    assert_eq!(dependencies(&trace, 4), through);
    assert_eq!(dependencies(&trace, 3), AROUND_THE_BARRIER);
    assert!(report.warnings.is_empty());
}

#[test]
fn a_label_names_a_tasks_slices_and_the_site_annotates_them() {
    let mut deps = Deps::default();
    let task = Task {
        label: Some(deps.add_text("lm_head")),
        site: Some(deps.add_text("model.rs:7")),
        ..Task::new(id(0), VECTOR)
    };
    deps.push_task(task, []);
    let mut swimlane = swimlane(1_000_000);
    run(&mut swimlane, 0, 1, 0, 10);
    let (_, slices) = converted(&swimlane, &deps, "X");
    assert!(
        slices
            .iter()
            .all(|it| it["name"] == "lm_head: func_0_a(t0)")
    );
    let args = &slices.iter().find(|it| it["pid"] == 4).unwrap()["args"];
    assert_eq!([&args["label"], &args["site"]], ["lm_head", "model.rs:7"]);
}
