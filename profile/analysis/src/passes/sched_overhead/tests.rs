use fastrand::Rng;
use serde_json::{Value, json};
use simpler_abi::{Cycles, TaskId};
use simpler_capture::swimlane::{Level, Phase, PhaseKind, PhaseMetrics, SchedulerStream};

use super::*;
use crate::model::sample::Sample;
use crate::sched_overhead::analyse;

fn report(sample: &Sample) -> Report {
    analyse(&sample.capture()).unwrap()
}

/// The microseconds of overhead on AICs, on AIVs, on all kinds, and on all kinds with work.
fn overheads(it: Overhead) -> [u64; 4] {
    let shares = [it.aic, it.aiv, Some(it.all_overhead), Some(it.has_overhead)];
    shares.map(|share| share.map_or(0, |share| share.ns / 1000))
}

fn stream(phases: &[(PhaseKind, u64, u64)]) -> SchedulerStream {
    let mut stream = SchedulerStream::default();
    stream.phases.extend(
        (1..)
            .zip(phases)
            .map(|(loop_iter, &(kind, start, end))| Phase {
                kind,
                start: Cycles(start),
                end: Cycles(end),
                loop_iter,
                tasks_processed: 2,
                task: None,
            }),
    );
    stream
}

#[test]
fn a_core_that_ran_nothing_is_idle_and_the_other_count_is_given_too() {
    // Ready for the AIC: t6 in 30..55. For an AIV: t3 in 30..34, t5 in 45..50 and t8 in 80..85.
    let report = report(&Sample::worked());
    assert_eq!(report.window_ns, 90_000);
    assert_eq!(overheads(report.overhead), [25, 14, 9, 30]);
    assert_eq!(overheads(report.overhead_on_used_cores), [2, 14, 2, 7]);
}

#[test]
fn a_switch_is_a_gap_before_a_task_that_the_core_held_already() {
    // 30..32, while t6 was ready, and 60..63.
    let switches = report(&Sample::worked()).switches;
    let (aic, aiv) = (switches.aic.unwrap(), switches.aiv.unwrap());
    assert_eq!(
        (aic.cores, aic.count, aic.while_ready),
        (1, 2, Share::new(2000, 5000))
    );
    assert_eq!((aiv.cores, aiv.count), (2, 0));
    assert_eq!(
        (switches.lower_bound.ns, switches.upper_bound.ns),
        (0, 5000)
    );
}

#[test]
fn head_leaves_out_the_wait_for_the_previous_kernel() {
    let report = report(&Sample::worked());
    let figures = |it: Distribution| {
        [
            it.p25_ns,
            it.p50_ns,
            it.p75_ns,
            it.p90_ns,
            it.max_ns,
            it.total_ns,
        ]
        .map(|ns| ns / 1000)
    };
    // Sorted, the heads are 2 2 3 3 3 5 8, and the tails 1 1 1 3 4 4 6.
    assert_eq!(figures(report.head), [2, 3, 5, 8, 8, 26]);
    assert_eq!(figures(report.tail), [1, 3, 4, 6, 6, 20]);
}

#[test]
fn the_path_follows_the_last_producers() {
    // t1, t6 and t8.
    let path = report(&Sample::worked()).path;
    let times = [
        path.span_ns,
        path.compute.ns,
        path.scheduler.ns,
        path.other.ns,
    ];
    assert_eq!((path.tasks, times), (3, [90_000, 45_000, 49_000, 0]));
}

#[test]
fn all_outer_phases_are_work_and_nested_ones_count_once() {
    use PhaseKind::*;
    let mut sample = Sample::worked();
    let mut first = stream(&[
        (Resolve, 10, 12),
        (Complete, 10, 16),
        (Dispatch, 20, 23),
        (DrainPrepare, 31, 32),
        (Drain, 30, 34),
        (Release, 35, 40),
    ]);
    let (pop_hit, pop_miss) = (Some(1), Some(3));
    first.metrics = vec![PhaseMetrics {
        phase: 2,
        pop_hit,
        pop_miss,
        ..PhaseMetrics::default()
    }];
    sample.swimlane.schedulers = vec![first, stream(&[]), stream(&[(Resolve, 50, 57)])];
    sample.swimlane.core_to_thread = vec![Some(0), Some(0), Some(2), None];

    let report = report(&sample);
    let found = serde_json::to_value(&report.schedulers).unwrap();
    let threads = json!([
        {"index": 0, "is_resolver": false, "loops": 6, "tasks": 5, "busy_ns": 18_000, "total_ns": 30_000},
        {"index": 2, "is_resolver": true, "loops": 1, "tasks": 2, "busy_ns": 7000, "total_ns": 7000},
    ]);
    assert_eq!(found["threads"], threads);
    let phase = |it: &Value| json!([it["kind"], it["time"]["ns"]]);
    let phases = json!([
        ["idle", 12_000],
        ["resolve", 7000],
        ["complete", 6000],
        ["release", 5000],
        ["drain", 4000],
        ["dispatch", 3000],
    ]);
    assert_eq!(
        Value::from_iter(found["phases"].as_array().unwrap().iter().map(phase)),
        phases
    );
    let text = report.to_string();
    for line in [
        "FINs observed: 2",
        "Fanout (consumers): total edges=5, max_degree=2, avg_degree=0.7",
        "Fanin (producers): total edges=6, max_degree=2, avg_degree=0.9",
        "Pop: hit=1, miss=3, hit_rate=25.0%",
        "Avg scheduler loop iteration: 5000 ns; the mean Tail OH is 0.6 of them",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn a_capture_that_will_not_do_says_which_flag_records_more() {
    let mut sample = Sample::worked();
    sample.swimlane.level = Level::TaskTiming;
    let error = |sample: &Sample| analyse(&sample.capture()).unwrap_err().to_string();
    assert!(error(&sample).contains("--enable-chip-swimlane 2"));
    assert!(error(&Sample::empty()).contains("no task on any core"));
}

#[test]
fn overhead_agrees_with_a_count_tick_by_tick() {
    fn ready(sample: &Sample, task: TaskId) -> Option<u64> {
        let end = |task| sample.rows(task).map(|row| row.end.0).max();
        sample.most_before(task, |it| end(it).or_else(|| ready(sample, it)))
    }
    for seed in 0..100 {
        let sample = Sample::random(&mut Rng::with_seed(seed));
        let rows = &sample.swimlane.tasks;
        let mut expected = [0; 4];
        for tick in 0..200 {
            let kinds = [[0, 3], [1, 2]].map(|cores| {
                let own = || rows.iter().filter(|row| cores.contains(&row.core.0));
                let running = own().filter(|row| (row.start.0..row.end.0).contains(&tick));
                let has_work = own().any(|row| {
                    ready(&sample, row.task).is_some_and(|ready| ready <= tick)
                        && sample.rows(row.task).all(|row| tick < row.dispatch.0)
                });
                (
                    own().count() != 0,
                    has_work,
                    has_work && running.count() < 2,
                )
            });
            let all = kinds
                .iter()
                .all(|&(is_used, _, is_over)| is_over || !is_used);
            let has = kinds.iter().any(|it| it.1) && kinds.iter().all(|it| it.1 == it.2);
            for (sum, holds) in expected.iter_mut().zip([kinds[0].2, kinds[1].2, all, has]) {
                *sum += u64::from(holds);
            }
        }
        assert_eq!(overheads(report(&sample).overhead), expected, "seed {seed}");
    }
}

#[test]
fn a_senseless_capture_still_gives_shares_of_its_window() {
    for seed in 0..100 {
        let mut sample = Sample::senseless(&mut Rng::with_seed(seed));
        let phases = [
            (PhaseKind::Complete, 1, u64::MAX),
            (PhaseKind::Dispatch, 2, u64::MAX),
        ];
        sample.swimlane.schedulers = vec![stream(&phases); 2];
        sample.swimlane.core_to_thread = vec![Some(9)];
        let report = report(&sample);
        assert!(
            report.overhead.has_overhead.ns <= report.window_ns,
            "seed {seed}"
        );
        assert!(!report.to_string().contains("NaN"), "seed {seed}");
    }
}
