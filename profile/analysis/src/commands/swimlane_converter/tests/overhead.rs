//! `--overhead`, on a graph whose answer can be read off its stamps.

use super::*;

#[test]
fn a_ready_task_beside_an_idle_core_is_overhead_even_behind_a_dummy() {
    let mut swimlane = swimlane(1_000_000);
    let mut deps = Deps::new(Provenance::default());
    add_row(&mut swimlane, id(0), 1, [1, 2, 2, 10, 11]);
    add_row(&mut swimlane, id(2), 0, [14, 15, 15, 20, 21]);
    add_row(&mut swimlane, id(3), 1, [12, 13, 13, 18, 19]);
    for local in 0..4 {
        deps.push_task(
            Task {
                id: id(local),
                manual_scope: false,
                early_dispatch: false,
                kernels: [None; 3],
                block_num: 1,
                label: None,
                site: None,
                sync_start: false,
            },
            [],
        );
    }
    for (pred, succ) in [(0, 1), (1, 2), (0, 3)] {
        deps.push_edge(Edge {
            pred: id(pred),
            succ: id(succ),
            source: EdgeSource::Explicit,
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    swimlane
        .write(&folder.join(CaptureFile::Swimlane.name()))
        .unwrap();
    assert!(
        convert_folder(folder, true)
            .unwrap_err()
            .to_string()
            .contains("--enable-dep-gen")
    );
    deps.write(&folder.join(CaptureFile::Deps.name())).unwrap();
    convert_folder(folder, true).unwrap();

    let trace =
        serde_json::from_slice(&fs::read(folder.join(CaptureFile::Trace.name())).unwrap()).unwrap();
    let series = |name: &str| {
        let samples = events(&trace, "C").filter(|it| it["name"] == name);
        Vec::from_iter(
            samples.map(|it| format!("{}:{}", it["ts"].as_f64().unwrap() + 1.0, it["args"][name])),
        )
        .join(" ")
    };
    assert_eq!(series("oh_aic_idle"), "2:1 15:0 20:1");
    assert_eq!(series("oh_aiv_idle"), "2:0 10:1 13:0 18:1");
    assert_eq!(series("oh_aic_ready"), "2:0 10:1 14:0");
    assert_eq!(series("oh_aiv_overhead"), "2:0 10:1 12:0");
    assert_eq!(series("oh_all_overhead"), "2:0 10:1 12:0");
    assert_eq!(series("oh_has_overhead"), "2:0 10:1 14:0");
}
