//! What a run's artifacts must say about its plan.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use simpler::TaskId;
use simpler_capture::deps::Deps;
use simpler_capture::swimlane::{Swimlane, TaskRow};

use super::plan::Plan;

pub(super) fn check(folder: &Path, plan: &Plan, ids: &[TaskId], case: &str) {
    let deps = Deps::read(&folder.join("deps.json")).expect(case);
    let (swimlane, _) = Swimlane::read(&folder.join("chip_swimlane_records.json")).expect(case);
    let hazards = crate::setups::hazards_in(folder);
    assert_eq!(hazards.first().count(), 0, "{case}: {hazards:?}");
    let mut rows = vec![Vec::new(); ids.len()];
    for row in &swimlane.tasks {
        let stamps = [row.dispatch, row.receive, row.start, row.end, row.finish].map(|it| it.0);
        assert!(
            stamps[0] > 0 && stamps.is_sorted(),
            "{case}: bad stamps in {row:?}"
        );
        rows[ids.iter().position(|&id| id == row.task).expect(case)].push(*row);
    }
    let ancestors = ancestors(&deps, ids);
    for (index, node) in plan.nodes.iter().enumerate() {
        let own = &rows[index];
        let case = format!("{case}, task {index}");
        let blocks = if plan.expected.ran[index] {
            node.blocks
        } else {
            0
        };
        let mut functions =
            Vec::<usize>::from_iter(own.iter().map(|row| row.function.unwrap().into()));
        let mut expected = node.lanes.repeat(blocks);
        functions.sort_unstable();
        expected.sort_unstable();
        assert_eq!(expected, functions, "{case}: its rows");
        for earlier in &node.conflicts {
            assert!(
                ancestors[index].contains(earlier),
                "{case}: no path from {earlier}"
            );
        }
        let Some(start) = own.iter().map(|row| row.start).min() else {
            continue;
        };
        for producer in ancestors[index].iter().flat_map(|&it| &rows[it]) {
            assert!(
                producer.end <= start,
                "{case} starts before {producer:?} ends"
            );
        }
        if node.sync_start && node.blocks > 1 {
            for before in own.iter().flat_map(|row| before(&swimlane.tasks, row)) {
                assert!(
                    before.end <= start,
                    "{case} starts while a core has {before:?}"
                );
            }
        }
    }
}

/// What the core of `row` ran earlier.
fn before<'a>(rows: &'a [TaskRow], row: &'a TaskRow) -> impl Iterator<Item = &'a TaskRow> {
    rows.iter()
        .filter(|it| it.core == row.core && it.reg_task_id < row.reg_task_id)
}

/// For each task, all that it follows in the recorded graph, by their places in the plan.
fn ancestors(deps: &Deps, ids: &[TaskId]) -> Vec<BTreeSet<usize>> {
    let places: HashMap<_, _> = ids.iter().zip(0..).collect();
    let mut all: Vec<BTreeSet<usize>> = Vec::new();
    for id in ids {
        let edges = deps.edges().iter().filter(|edge| edge.succ == *id);
        let producers = edges.map(|edge| places[&edge.pred]);
        all.push(
            producers
                .flat_map(|it: usize| all[it].iter().copied().chain([it]))
                .collect(),
        );
    }
    all
}
