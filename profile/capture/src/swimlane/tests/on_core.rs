use super::*;

/// The sample capture as a scheduler on its AIV would record it.
pub(super) fn on_core(level: Level) -> Swimlane {
    let mut swimlane = sample(level);
    swimlane.producer = Producer::Aicore;
    swimlane.tasks.reverse();
    swimlane.orchestrators.clear();
    swimlane.schedulers[1].core = Some(StreamCore {
        core: CoreId(1),
        physical_id: 9,
    });
    swimlane.lifecycle = vec![Lifecycle {
        core: CoreId(0),
        thread: 2,
        physical_id: 5,
        stamps: [1, 2, 3, 4, 5, 6, 7, 8, 0, 50].map(Cycles),
    }];
    swimlane
}

#[test]
fn an_on_core_run_is_written_in_the_stream_form_alone() {
    let file = as_json(&on_core(Level::SchedulerPhases));
    let rows = json!([[0, 1, 30, 45], [1, 1, 10, 22]]);
    let tasks = json!({"schema_version": 1, "producer": "aicore", "records": rows});
    assert_eq!(file["scheduler_tasks"], tasks);
    let stream = &file["scheduler_records"]["streams"][1];
    let place = ["producer", "worker_id", "core_type", "physical_core_id"].map(|key| &stream[key]);
    assert_eq!(json!(place), json!(["aicore", 1, "aiv", 9]));
    let lifecycle = json!([{
        "worker_id": 0, "aicpu_thread_id": 2, "core_type": "aic", "physical_core_id": 5,
        "handshake_observed_cycles": 1, "handshake_partition_complete_cycles": 2,
        "config_start_cycles": 3, "topology_complete_cycles": 4,
        "context_publish_complete_cycles": 5, "bootstrap_wait_start_cycles": 6,
        "bootstrap_complete_cycles": 7, "register_release_cycles": 8,
        "exit_signal_cycles": 0, "exit_ack_cycles": 50,
    }]);
    assert_eq!(file["aicpu_lifecycle_records"], lifecycle);
    assert!(file.get("aicpu_tasks").is_none() && file.get("aicpu_scheduler_phases").is_none());
}

#[test]
fn an_on_core_run_is_read_back_whole_and_keeps_its_producer_at_level_1() {
    let mut swimlane = on_core(Level::OrchestratorPhases);
    (swimlane.sim_cpus, swimlane.sim_seed) = (Some(2), Some(u64::MAX));
    assert_eq!(
        read(&as_json(&swimlane)).unwrap(),
        (swimlane, Skipped::default())
    );

    let (found, _) = read(&as_json(&on_core(Level::TaskTiming))).unwrap();
    assert_eq!(
        (found.producer, found.lifecycle),
        (Producer::Aicore, vec![])
    );
}

#[test]
fn the_producer_is_read_from_the_sections_when_metadata_lacks_it() {
    let mut file = as_json(&on_core(Level::ScheduleTiming));
    file["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("scheduler_producer")
        .unwrap();
    assert_eq!(read(&file).unwrap().0.producer, Producer::Aicore);
}

#[test]
fn every_spelling_of_a_phase_kind_is_read() {
    for (kind, name) in phase::KINDS {
        assert_eq!(
            (kind.name(), PhaseKind::from_name(name)),
            (name, Some(kind))
        );
    }
    let others = ["state_probe", "worksteal", "refill"].map(PhaseKind::from_name);
    let kinds = [
        PhaseKind::ReadyClaim,
        PhaseKind::ReadySteal,
        PhaseKind::DirectRefill,
    ];
    assert_eq!(others, kinds.map(Some));
}

#[test]
fn a_metric_cannot_overwrite_a_record_field() {
    let with_metric = |key: &str| {
        let metrics = json!([{"record_index": 0, key: null}]);
        read(&edited(&[(
            "/scheduler_records/streams/1/metrics",
            metrics,
        )]))
    };
    let record = &edited(&[])["scheduler_records"]["streams"][1]["records"][0];
    assert_eq!(record.as_object().unwrap().len(), 6);
    for key in record.as_object().unwrap().keys() {
        let error = with_metric(key).unwrap_err().to_string();
        assert!(
            error.contains("a metric names a field of its record"),
            "{key}: {error}"
        );
    }
    let (swimlane, _) = with_metric("claim_retries").unwrap();
    assert_eq!(
        swimlane.schedulers[1].phases,
        [phase(PhaseKind::Complete, 21, 23)]
    );
}

#[test]
fn bad_on_core_records_are_refused_with_their_cause() {
    for (pointer, value, expected) in [
        (
            "/aicpu_lifecycle_records/0/worker_id",
            json!(5000),
            "core 5000",
        ),
        (
            "/aicpu_lifecycle_records/0/exit_ack_cycles",
            json!(-1),
            "exit_ack_cycles is -1",
        ),
        (
            "/scheduler_records/streams/1/worker_id",
            json!(5000),
            "core 5000",
        ),
        ("/scheduler_tasks/producer", json!("host"), "`host`"),
        ("/scheduler_tasks/producer", json!("aicpu"), "from both"),
    ] {
        let mut file = as_json(&on_core(Level::SchedulerPhases));
        *file.pointer_mut(pointer).unwrap() = value;
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(expected), "{pointer}: {error}");
    }
}
