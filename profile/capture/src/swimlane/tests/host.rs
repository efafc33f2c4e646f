use simpler_abi::Nanos;

use super::*;
use crate::host_phases::HostPhase;

fn hosted(level: Level) -> Swimlane {
    let mut swimlane = on_core::on_core(level);
    swimlane.host = Some(HostTimeline {
        submits: vec![HostSubmit {
            index: 0,
            task: TaskId::from_bits(7),
            start: Nanos(500),
            end: Nanos(520),
        }],
        uploads: vec![HostUpload {
            phase: HostPhase::ArenaH2d,
            start: Nanos(600),
            end: Nanos(650),
            bytes: 4096,
        }],
        expected: 3,
    });
    let (before, after) = ([reading(90, 4, 110)], [reading(990, 54, 1010)]);
    swimlane.clock_anchors = Some(ClockAnchors::from_counter(&before, &after));
    swimlane
}

fn reading(before: u64, cycles: u64, after: u64) -> ClockReading {
    ClockReading {
        before: Nanos(before),
        raw: cycles,
        cycles: Cycles(cycles),
        after: Nanos(after),
    }
}

#[test]
fn host_records_are_written_at_level_4_and_read_back() {
    let swimlane = hosted(Level::OrchestratorPhases);
    let file = as_json(&swimlane);
    let submit = json!({"submit_idx": 0, "task_id": 7, "start_host_ns": 500, "end_host_ns": 520});
    assert_eq!(file["host_orchestrator_phases"], json!([[submit]]));
    let upload =
        json!({"phase": "arena_h2d", "start_host_ns": 600, "end_host_ns": 650, "detail": 4096});
    assert_eq!(file["host_device_uploads"], json!([upload]));
    assert!(file.get("aicpu_orchestrator_phases").is_none());
    let metadata = &file["metadata"];
    let capture = json!({"expected_records": 3, "recorded_records": 1, "dropped_records": 2,
        "status": "incomplete", "error": "record_count_mismatch"});
    assert_eq!(metadata["host_capture"], capture);
    assert_eq!(metadata["host_orchestration_origin_ns"], 500);
    assert_eq!(metadata["clock_anchors"]["provider"], "sim_syscnt");
    assert_eq!(read(&file).unwrap(), (swimlane, Skipped::default()));

    let (lower, _) = read(&as_json(&hosted(Level::SchedulerPhases))).unwrap();
    assert_eq!(lower.host, None);
}

#[test]
fn two_orchestrators_are_neither_written_nor_read() {
    let mut both = hosted(Level::OrchestratorPhases);
    both.orchestrators = sample(Level::OrchestratorPhases).orchestrators;
    let folder = tempfile::tempdir().unwrap();
    let unwritten = both.write(&folder.path().join("both.json")).unwrap_err();
    let unread = read(&edited(&[("/host_orchestrator_phases", json!([[]]))])).unwrap_err();
    for error in [unwritten.to_string(), unread.to_string()] {
        assert!(error.contains("both host records and aicpu_orchestrator_phases"));
    }
}

#[test]
fn bad_host_records_are_refused_with_their_cause() {
    for (pointer, value, expected) in [
        (
            "/host_orchestrator_phases/0/0/end_host_ns",
            json!(499),
            "host submit 0 ends at 499",
        ),
        (
            "/host_device_uploads/0/end_host_ns",
            json!(1),
            "arena_h2d ends at 1",
        ),
        (
            "/host_device_uploads/0/phase",
            json!("nap"),
            "\"nap\" is unknown",
        ),
    ] {
        let mut file = as_json(&hosted(Level::OrchestratorPhases));
        *file.pointer_mut(pointer).unwrap() = value;
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(expected), "{pointer}: {error}");
    }
}

#[test]
fn the_map_runs_through_the_tightest_readings_and_no_further() {
    let before = [
        reading(100, 10, 900),
        reading(990, 50, 1010),
        reading(1011, 0, 1012),
    ];
    let after = [reading(2985, 150, 3015), reading(3100, 160, 3200)];
    let map = ClockAnchors::from_counter(&before, &after).map().unwrap();
    let mapped = [49, 50, 75, 150, 151].map(|cycles| Some(map.to_host(Cycles(cycles))?.0));
    assert_eq!(mapped, [None, Some(1000), Some(1500), Some(3000), None]);
    assert_eq!(map.uncertainty(), Nanos(15));

    let events = ClockAnchors::from_events(&before, &after).map().unwrap();
    assert_eq!(events.uncertainty(), Nanos(1015));
}

#[test]
fn unusable_anchors_say_why() {
    let (early, late) = ([reading(10, 5, 20)], [reading(30, 6, 40)]);
    let map = |before, after| ClockAnchors::from_counter(before, after).map();
    assert_eq!(map(&[], &late), Err(Unaligned::NoOpening));
    assert_eq!(map(&early, &[]), Err(Unaligned::NoClosing));
    assert_eq!(map(&late, &early), Err(Unaligned::Order));
    assert_eq!(ClockAnchors::default().map(), Err(Unaligned::Unit));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_damaged_file_with_host_and_on_core_records_is_refused_or_sound(
        bytes in damaged(as_json(&hosted(Level::OrchestratorPhases)).to_string()),
    ) {
        if let Ok((swimlane, _)) = read_bytes(&bytes, Swimlane::read) {
            let host = swimlane.host.unwrap_or_default();
            prop_assert!(host.submits.iter().all(|it| it.start <= it.end));
            let cores = swimlane.core_kinds.len();
            prop_assert!(swimlane.lifecycle.iter().all(|it| (it.core.0 as usize) < cores));
            if let Some(Ok(map)) = swimlane.clock_anchors.map(|anchors| anchors.map()) {
                let mapped = (0..60).filter_map(|cycles| map.to_host(Cycles(cycles)));
                prop_assert!(mapped.is_sorted());
            }
        }
    }
}
