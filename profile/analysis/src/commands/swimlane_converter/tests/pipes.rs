use simpler_abi::Nanos;
use simpler_capture::pipe_trace::{PipeTrace, Slice, Track};

use super::*;

/// Converts a capture in which t3 starts at 4 us, beside the replay of `task`.
fn beside_replay_of(task: TaskId) -> (Report, Value) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut swimlane = swimlane(1_000_000);
    add_row(&mut swimlane, id(3), 1, [10, 12, 14, 30, 31]);
    swimlane
        .write(&folder.join(CaptureFile::Swimlane.name()))
        .unwrap();
    let mut pipes = PipeTrace::default();
    for (track, (pipe, start)) in [("MTE2", 70_000), ("VECTOR", 72_000)]
        .into_iter()
        .enumerate()
    {
        pipes.tracks.push(Track {
            core: "core0.veccore0".into(),
            pipe: pipe.into(),
            sort_index: None,
        });
        pipes.slices.push(Slice {
            track,
            name: pipe.to_lowercase(),
            start: Nanos(start),
            end: Nanos(start + 2000),
            args: Vec::new(),
        });
    }
    pipes.flows.push([0, 1]);
    let path = folder.join(CaptureFile::Pipes.name());
    crate::core_swimlane::draw(
        &pipes,
        task,
        "a test",
        crate::core_swimlane::TraceFile::Usual(&path),
    )
    .unwrap();
    let report = convert_folder(folder, false).unwrap();
    let trace = read_trace(&report.trace);
    (report, trace)
}

#[test]
fn a_replay_is_drawn_from_the_start_of_its_task() {
    let (_, trace) = beside_replay_of(id(3));
    assert_eq!(
        slices(
            &trace,
            "Pipes (replayed alone, drawn from the task's start)"
        ),
        [
            "core0.veccore0 MTE2: mte2 4+2",
            "core0.veccore0 VECTOR: vector 6+2"
        ]
    );
    assert_eq!(arrows(&trace, "replay", 7), ["task(t3) > mte2"]);
    assert_eq!(arrows(&trace, "flag", 7), ["mte2 > vector"]);

    let (report, _) = beside_replay_of(id(4));
    assert!(
        report
            .warnings
            .concat()
            .contains("is of t4, which this run lacks")
    );
    assert!(!report.counts.slices_by_pid.contains_key(&7));
}
