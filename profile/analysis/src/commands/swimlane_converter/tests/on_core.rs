use simpler_capture::swimlane::{Lifecycle, StreamCore};

use super::*;

/// A scheduler on the AIV starts t0 on the AIC in its bootstrap, and refills that core with t1.
fn on_core(stamps: [u64; 10]) -> Swimlane {
    let mut swimlane = swimlane(1_000_000);
    swimlane.producer = Producer::Aicore;
    swimlane.schedulers[0].core = Some(StreamCore {
        core: CoreId(1),
        physical_id: 9,
    });
    swimlane.lifecycle = vec![Lifecycle {
        core: CoreId(1),
        thread: 2,
        physical_id: 9,
        stamps: stamps.map(Cycles),
    }];
    add_phase(&mut swimlane, PhaseKind::Bootstrap, None, [110, 112]);
    add_row(&mut swimlane, id(0), 0, [111, 115, 116, 120, 122]);
    add_phase(&mut swimlane, PhaseKind::Complete, None, [121, 123]);
    add_phase(&mut swimlane, PhaseKind::DirectRefill, None, [124, 126]);
    add_row(&mut swimlane, id(1), 0, [125, 127, 128, 130, 131]);
    add_phase(&mut swimlane, PhaseKind::DummyTask, Some(id(2)), [132, 133]);
    swimlane
}

#[test]
fn an_interval_that_starts_at_time_zero_is_kept() {
    let (_, trace) = traced(
        &on_core([100, 102, 103, 104, 106, 107, 113, 114, 140, 142]),
        None,
    );
    let steps = [
        "handshake_partition 0+2",
        "topology_config 3+1",
        "context_publish 4+2",
        "bootstrap_wait 7+6",
        "register_release 14+0.001",
        "exit_wait 40+2",
    ];
    let steps = steps.map(|step| format!("AIV_1 (AICPU thread 2): {step}"));
    assert_eq!(slices(&trace, "AICPU Lifecycle"), steps);
}

#[test]
fn unstamped_and_backward_lifecycle_steps_are_not_drawn() {
    let swimlane = on_core([0, 102, 104, 103, 0, 0, 0, 0, 140, 142]);
    let (report, trace) = traced(&swimlane, None);
    assert_eq!(
        slices(&trace, "AICPU Lifecycle"),
        ["AIV_1 (AICPU thread 2): exit_wait 38+2"]
    );
    assert!(
        report
            .warnings
            .iter()
            .any(|it| it.ends_with("end before they start: 1"))
    );
}

#[test]
fn an_on_core_scheduler_has_a_lane_named_for_its_core_and_arrows_to_its_tasks() {
    let (report, trace) = traced(&on_core([0; 10]), None);
    let phases = [
        "bootstrap(1) 0+2",
        "complete(1) 11+2",
        "direct_refill(1) 14+2",
    ];
    let phases = phases.map(|phase| format!("Scheduler_0 (AIV_1): {phase}"));
    assert_eq!(slices(&trace, "AICore Scheduler"), phases);
    assert_eq!(
        slices(&trace, "Worker View")[2],
        "Scheduler_0: dummy(t2) 22+1"
    );
    let dispatches = ["bootstrap(1) > task(t0)", "direct_refill(1) > task(t1)"];
    assert_eq!(arrows(&trace, "dispatch", 4), dispatches);
    assert!(report.to_string().contains("producer aicore"));
}

#[test]
fn no_aicpu_time_is_invented_for_aicore_only_records() {
    let mut swimlane = on_core([0; 10]);
    let (report, trace) = traced(&swimlane, None);
    assert_eq!(report.statistics.test_time_ns, Some(20_000));
    for text in [report.to_string(), trace.to_string()] {
        assert!(!text.to_lowercase().contains("aicpu"), "{text}");
    }

    // The level promises dispatch stamps, and the rows have none.
    swimlane.level = Level::ScheduleTiming;
    for row in &mut swimlane.tasks {
        (row.dispatch, row.finish) = (Cycles(0), Cycles(0));
    }
    let (report, trace) = traced(&swimlane, None);
    let Statistics {
        total,
        test_time_ns,
        ..
    } = report.statistics;
    assert_eq!(
        (total.latency.count, total.head.count, test_time_ns),
        (0, 0, None)
    );
    assert!(
        report
            .to_string()
            .contains("AICore Observed Span: 15.00 us")
    );
    assert!(events(&trace, "X").all(|slice| slice["pid"] == 4));
}
