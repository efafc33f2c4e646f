use simpler_abi::Nanos;
use simpler_capture::host_phases::HostPhase;
use simpler_capture::swimlane::{ClockAnchors, ClockReading};
use simpler_capture::swimlane::{HostSubmit, HostTimeline, HostUpload};

use super::*;

fn on_clock(clock: &str) -> Swimlane {
    let mut swimlane = swimlane(1_000_000);
    swimlane.provenance = Provenance::new("host_build_graph", "a2a3sim", clock);
    swimlane
}

/// The host allocates t0, submits t1 and uploads, from `origin` to 9 us later. At 1 MHz, t1 is
/// dispatched in a phase that begins at cycle 130.
fn hosted(clock: &str, origin: u64) -> Swimlane {
    let mut swimlane = on_clock(clock);
    swimlane.level = Level::OrchestratorPhases;
    let at = |micros: u64| Nanos(origin + 1000 * micros);
    let submit = |index, start| HostSubmit {
        index,
        task: id(index),
        start: at(start),
        end: at(start + 1),
    };
    swimlane.host = Some(HostTimeline {
        submits: vec![submit(0, 0), submit(1, 2)],
        uploads: vec![HostUpload {
            phase: HostPhase::ArenaH2d,
            start: at(5),
            end: at(9),
            bytes: 64,
        }],
        expected: 2,
    });
    add_phase(&mut swimlane, PhaseKind::Dispatch, None, [130, 132]);
    add_row(&mut swimlane, id(1), 0, [131, 133, 134, 140, 141]);
    swimlane
}

/// Anchors at cycle 100 and at `last`, which put cycle c at c + 900 us on the host, within 40 ns.
fn anchors(last: u64) -> Option<ClockAnchors> {
    let reading = |cycles: u64| {
        let middle = 1000 * (cycles + 900);
        [ClockReading {
            before: Nanos(middle - 40),
            raw: cycles,
            cycles: Cycles(cycles),
            after: Nanos(middle + 40),
        }]
    };
    Some(ClockAnchors::from_counter(&reading(100), &reading(last)))
}

const HOST_SLICES: [&str; 3] = [
    "Host_0: submit(t0) 0+1",
    "Host_0: submit(t1) 2+1",
    "H2D: arena_h2d 5+4",
];

#[test]
fn anchors_put_host_and_device_on_one_axis_with_its_uncertainty() {
    let mut swimlane = hosted("wall", 1_010_000);
    swimlane.clock_anchors = anchors(200);
    let (report, trace) = traced(&swimlane, None);
    assert_eq!(slices(&trace, "Host Orchestrator"), HOST_SLICES);
    assert_eq!(
        slices(&trace, "Worker View"),
        ["Host: alloc(t0) 0+1", "AIC_0: task(t1) 23+7"]
    );
    assert_eq!(
        arrows(&trace, "submit→dispatch", 2),
        ["submit(t1) > dispatch(1)"]
    );
    assert_eq!(trace["metadata"]["max_uncertainty_ns"], 40);
    assert!(
        report
            .to_string()
            .contains("one time axis, to within 40 ns")
    );
}

#[test]
fn without_usable_anchors_the_host_comes_first_and_the_gap_is_called_unknown() {
    for (clock, anchors, reason) in [
        ("wall", None, "no clock anchors"),
        ("wall", anchors(50), "out of order"),
        ("wall", anchors(140), "outside the clock anchors"),
        ("virtual", anchors(200), "clock is virtual"),
    ] {
        // A host interval may start at 0, which on the device would mean unset.
        let mut swimlane = hosted(clock, 0);
        swimlane.clock_anchors = anchors;
        let (report, trace) = traced(&swimlane, None);
        assert_eq!(slices(&trace, "Host Orchestrator"), HOST_SLICES);
        assert_eq!(
            slices(&trace, "AICPU Scheduler"),
            ["Sched_0: dispatch(1) 9+2"]
        );
        assert!(arrows(&trace, "submit→dispatch", 2).is_empty());
        assert_eq!(trace["metadata"]["layout"], "causal_composite");
        let report = report.to_string();
        assert!(
            report.contains("the gap is unknown") && report.contains(reason),
            "{report}"
        );
    }
}

#[test]
fn bounds_that_another_tool_stored_place_the_device_in_their_middle() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(CaptureFile::Swimlane.name());
    hosted("wall", 1_010_000).write(&path).unwrap();
    let mut file = read_trace(&path);
    file["metadata"]["clock_alignment"] = serde_json::json!({
        "status": "bounded", "device_anchor_cycles": 140,
        "host_anchor_ns": 1_038_000, "host_anchor_min_ns": 1_038_000, "host_anchor_max_ns": 1_042_000,
    });
    fs::write(path, file.to_string()).unwrap();
    let trace = read_trace(&convert_folder(folder.path(), false).unwrap().trace);
    assert_eq!(slices(&trace, "Worker View")[1], "AIC_0: task(t1) 23+7");
    assert_eq!(trace["metadata"]["max_uncertainty_ns"], 2000);
}

#[test]
fn missing_host_submits_make_the_capture_incomplete() {
    let mut swimlane = hosted("wall", 0);
    swimlane.host.as_mut().unwrap().expected = 5;
    let (report, trace) = traced(&swimlane, None);
    assert!(report.to_string().contains("Records lost: 3"));
    assert!(
        report
            .warnings
            .iter()
            .any(|it| it.ends_with("lost on the host: 3"))
    );
    assert_eq!(trace["metadata"]["trace_status"], "partial");
}

/// A report for one CPU, on rows given as core, dispatch and finish.
fn report_on_one_cpu(clock: &str, level: Level, rows: &[(u32, u64, u64)]) -> Report {
    let mut swimlane = on_clock(clock);
    (swimlane.level, swimlane.sim_cpus, swimlane.sim_seed) = (level, Some(1), Some(42));
    for (&(core, dispatch, finish), local) in rows.iter().zip(0..) {
        add_row(
            &mut swimlane,
            id(local),
            core,
            [dispatch, finish, finish, finish, finish],
        );
    }
    traced(&swimlane, None).0
}

#[test]
fn the_wall_clock_note_needs_more_busy_cores_than_cpus() {
    let level = Level::ScheduleTiming;
    let in_turn = [(0, 10, 20), (0, 15, 30), (1, 30, 40)];
    assert_eq!(report_on_one_cpu("wall", level, &in_turn).sim_caveat, None);

    let at_once = [(0, 10, 20), (0, 15, 30), (1, 16, 40)];
    let report = report_on_one_cpu("wall", level, &at_once);
    let note = "Lanes waited for CPUs: 2 cores were busy at once on 1 CPU. --sim-clock virtual";
    assert!(report.to_string().contains(note), "{report}");
    assert!(!report.warnings.concat().contains("CPU"));
    assert_eq!(
        report_on_one_cpu("device", level, &at_once).sim_caveat,
        None
    );
}

#[test]
fn at_level_1_the_wall_clock_note_counts_the_cores_in_use() {
    let report = |rows| report_on_one_cpu("wall", Level::TaskTiming, rows);
    assert_eq!(report(&[(0, 10, 20), (0, 30, 40)]).sim_caveat, None);
    let two_cores = report(&[(0, 10, 20), (1, 30, 40)]).to_string();
    assert!(two_cores.contains("may have waited for CPUs: 2 cores were in use"));
}

#[test]
fn virtual_times_are_called_modelled_with_their_seed() {
    let rows = [(0, 10, 20), (1, 10, 20)];
    let report = report_on_one_cpu("virtual", Level::ScheduleTiming, &rows).to_string();
    assert!(report.contains("modelled, not measured (virtual clock, seed 42)"));
    assert!(!report.contains("waited"));
}
