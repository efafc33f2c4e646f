mod forms;
mod host;
mod on_core;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::ReadError;
use crate::trials::{damaged, read_bytes, seeded, written};

fn empty(level: Level) -> Swimlane {
    let provenance = Provenance::new("tensormap_and_ringbuffer", "a2a3sim", "wall");
    let hz = NonZeroU64::new(50_000_000).unwrap();
    Swimlane::new(level, provenance, hz, vec![CoreKind::Aic, CoreKind::Aiv])
}

fn row(core: u32, reg_task_id: u32, task: u64, mut times: [u64; 5]) -> TaskRow {
    times.sort_unstable();
    let [dispatch, receive, start, end, finish] = times.map(Cycles);
    TaskRow {
        function: (!task.is_multiple_of(3)).then_some(task as u16),
        task: TaskId::from_bits(task),
        core: CoreId(core),
        reg_task_id,
        dispatch,
        receive,
        start,
        end,
        finish,
    }
}

fn phase(kind: PhaseKind, start: u64, end: u64) -> Phase {
    Phase {
        kind,
        start: Cycles(start),
        end: Cycles(end),
        loop_iter: 8,
        tasks_processed: 1,
        task: None,
    }
}

fn sample(level: Level) -> Swimlane {
    let mut swimlane = empty(level);
    swimlane.core_to_thread = vec![Some(1), None];
    swimlane.lost = Some(LostRecords {
        tasks: 2,
        scheduler_phases: 3,
        orchestrator_phases: 4,
    });
    swimlane.tasks = vec![
        row(1, 1, 7, [10, 12, 15, 20, 22]),
        row(0, 1, 1 << 32, [30, 31, 33, 40, 45]),
    ];
    let stream = SchedulerStream {
        phases: vec![phase(PhaseKind::Complete, 21, 23)],
        dropped: 3,
        ..SchedulerStream::default()
    };
    swimlane.schedulers = vec![SchedulerStream::default(), stream];
    swimlane.orchestrators = vec![vec![Submit {
        index: 0,
        task: TaskId::from_bits(7),
        start: Cycles(2),
        end: Cycles(4),
    }]];
    swimlane
}

fn as_json(swimlane: &Swimlane) -> Value {
    serde_json::from_str(&written(|path| swimlane.write(path))).unwrap()
}

fn read(file: &Value) -> Result<(Swimlane, Skipped), ReadError> {
    read_bytes(file.to_string().as_bytes(), Swimlane::read)
}

/// The sample file with the value at each JSON pointer set, or removed if it is null.
fn edited(edits: &[(&str, Value)]) -> Value {
    let mut file = as_json(&sample(Level::OrchestratorPhases));
    for (pointer, value) in edits {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match file.pointer_mut(parent).unwrap() {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = value.clone(),
            Value::Object(members) if value.is_null() => _ = members.remove(key).unwrap(),
            object => object[key] = value.clone(),
        }
    }
    file
}

#[test]
fn the_bridge_form_has_the_phases_in_both_spellings() {
    let file = as_json(&sample(Level::OrchestratorPhases));
    let metadata = json!({
        "runtime": "tensormap_and_ringbuffer", "platform": "a2a3sim", "clock": "wall",
        "lost_records": {"tasks": 2, "scheduler_phases": 3, "orchestrator_phases": 4},
        "clock_freq_hz": 50_000_000, "num_cores": 2, "core_types": ["aic", "aiv"],
        "core_to_thread": [1, -1],
    });
    assert_eq!(file["metadata"], metadata);
    let core_rows = json!([[0, 1u64 << 32, 1, 33, 40, 2], [1, 7, 1, 15, 20, 3]]);
    assert_eq!(file["aicore_tasks"], core_rows);
    assert_eq!(file["aicpu_tasks"], json!([[0, 1, 30, 45], [1, 1, 10, 22]]));

    let mut record = json!({
        "kind": "complete", "start_cycles": 21, "end_cycles": 23,
        "loop_iter": 8, "tasks_processed": 1,
    });
    assert_eq!(file["aicpu_scheduler_phases"], json!([[], [record]]));
    record["task_id"] = Value::Null;
    let stream = &file["scheduler_records"]["streams"][1];
    assert_eq!(stream["records"], json!([record]));
    let capture = json!({"committed": 1, "dropped": 3, "truncated": true});
    assert_eq!(stream["capture"], capture);
    assert!(file.get("scheduler_tasks").is_none());
}

#[test]
fn each_level_writes_only_its_own_sections() {
    for (number, dispatches, keys) in [(1, 0, 5), (2, 2, 5), (3, 2, 7), (4, 2, 8)] {
        let level = Level::from_number(number).unwrap();
        let file = as_json(&sample(level));
        assert_eq!(file["aicpu_tasks"].as_array().unwrap().len(), dispatches);
        assert_eq!(file.as_object().unwrap().len(), keys);
        assert_eq!(read(&as_json(&empty(level))).unwrap().0, empty(level));
    }
}

#[test]
fn the_legacy_and_stream_forms_give_what_the_bridge_form_gives() {
    let (mut bridge, _) = read(&edited(&[])).unwrap();
    let rows = json!([[1, 1, 10, 22], [0, 1, 30, 45]]);
    let tasks = json!({"schema_version": 1, "producer": "aicpu", "records": rows});
    let busy_stream = edited(&[])["scheduler_records"]["streams"][1].clone();
    let stream = edited(&[
        ("/aicpu_tasks", Value::Null),
        ("/aicpu_scheduler_phases", Value::Null),
        ("/scheduler_tasks", tasks),
        ("/scheduler_records/streams", json!([busy_stream])),
    ]);
    assert_eq!(read(&stream).unwrap().0, bridge);

    bridge.schedulers[1].dropped = 0;
    let legacy = edited(&[("/scheduler_records", Value::Null)]);
    assert_eq!(read(&legacy).unwrap().0, bridge);
}

#[test]
fn what_is_left_out_is_counted() {
    let (swimlane, skipped) = read(&edited(&[
        (
            "/aicore_tasks",
            json!([[0, 5, 1, 33, 0, 2], [3, 7, 1, 15, 20]]),
        ),
        ("/scheduler_records/streams/1/records/0/kind", json!("nap")),
    ]))
    .unwrap();
    let expected = Skipped {
        unstamped: 1,
        unmatched_dispatches: 2,
        unknown_phases: 1,
        other_runs: 0,
    };
    assert_eq!(skipped, expected);
    let [only] = swimlane.tasks[..] else {
        panic!("{:?}", swimlane.tasks);
    };
    assert_eq!((only.dispatch.0, only.receive.0), (0, 15));
    assert_eq!(swimlane.core_kinds[3], CoreKind::Aiv);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let stream = |key: &str| format!("/scheduler_records/streams/1/{key}");
    for (pointer, value, expected) in [
        ("/chip_swimlane_level", json!(5), "level is 5"),
        ("/metadata/clock_freq_hz", json!(0), "nonzero"),
        ("/aicore_tasks", Value::Null, "`aicore_tasks`"),
        (
            "/aicore_tasks/0",
            json!([0, 1, 1, 33, 40, 2, 9]),
            "only some",
        ),
        (
            "/aicore_tasks/0",
            json!([0, 1, 1, 33, 40, 2, 9, 9]),
            "unknown form",
        ),
        ("/aicore_tasks/0", json!([0, 1, 1]), "length 3"),
        ("/aicore_tasks/0/0", json!(1), "core 1 has two AICore rows"),
        ("/aicore_tasks/0/0", json!(70_000), "core 70000"),
        ("/aicore_tasks/0/4", json!(32), "aicore_tasks[0] ends at 32"),
        ("/aicore_tasks/0/5", json!(33), "receive_to_start 33"),
        ("/aicpu_tasks/0/0", json!(1), "two scheduler rows"),
        ("/scheduler_records/schema_version", json!(2), "version 2"),
        (&stream("producer"), json!("aicore"), "\"aicore\""),
        (&stream("scheduler_id"), json!(0), "two streams"),
        (&stream("metrics"), json!([{"record_index": 1}]), "index 1"),
    ] {
        let error = read(&edited(&[(pointer, value)])).unwrap_err().to_string();
        assert!(error.contains(expected), "{pointer}: {error}");
    }
}

fn any_stream() -> impl Strategy<Value = SchedulerStream> {
    let kinds = prop::sample::select(phase::KINDS.map(|row| row.0).to_vec());
    let extras = any::<(Option<u64>, Option<u32>, Option<[u32; 3]>)>();
    let phases = vec((kinds, 1..u64::MAX, extras), 0..6);
    (phases, any::<u64>()).prop_map(|(phases, dropped)| {
        let mut stream = SchedulerStream {
            dropped,
            ..SchedulerStream::default()
        };
        for (index, (kind, start, (task, pop_hit, depths))) in phases.into_iter().enumerate() {
            stream.phases.push(Phase {
                task: task.map(TaskId::from_bits),
                ..phase(kind, start, start + 1)
            });
            stream.metrics.extend(depths.map(|depths| PhaseMetrics {
                phase: index,
                pop_hit,
                pop_miss: Some(2),
                shared_at_start: Some([1, 2, 3]),
                shared_at_end: Some(depths),
            }));
        }
        stream
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_read_form_is_what_the_file_gives_unless_a_record_is_unsound(
        rows in vec((0..3u32, 1..9u32, prop::array::uniform5(0..40u64), 0..30usize), 0..4),
        schedulers in vec(any_stream(), 0..3),
        is_on_core: bool,
    ) {
        let level = Level::OrchestratorPhases;
        let mut swimlane = if is_on_core { on_core::on_core(level) } else { sample(level) };
        swimlane.schedulers.extend(schedulers);
        for (core, id, times, damage) in rows {
            let mut row = row(core, id, 5, times);
            if damage == 0 {
                (row.start, row.end) = (row.end, row.start);
            }
            swimlane.tasks.push(row);
        }
        let found = read(&as_json(&swimlane)).ok();
        let is_whole = |(read, skipped): &(Swimlane, Skipped)| {
            *skipped == Skipped::default()
                && read.core_kinds == swimlane.core_kinds
                && read.tasks.iter().all(|row| row.dispatch.0 != 0)
        };
        let expected = found.filter(is_whole).map(|it| it.0);
        prop_assert_eq!(swimlane.into_read_form(), expected);
    }

    #[test]
    fn write_then_read_gives_the_same_capture(
        rows in vec((0..2u32, any::<u64>(), prop::array::uniform5(1..=u64::MAX)), 0..12),
        schedulers in vec(any_stream(), 0..3),
    ) {
        let mut swimlane = sample(Level::OrchestratorPhases);
        let numbered = rows.into_iter().zip(1..);
        let rows = numbered.map(|((core, task, times), id)| row(core, id, task, times));
        swimlane.tasks = rows.collect();
        swimlane.schedulers = schedulers;
        let (found, skipped) = read(&as_json(&swimlane)).unwrap();
        swimlane.tasks.sort_by_key(|row| row.core);
        prop_assert_eq!((found, skipped), (swimlane, Skipped::default()));
    }
}
