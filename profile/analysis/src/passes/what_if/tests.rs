use fastrand::Rng;
use simpler_abi::Cycles;
use simpler_capture::deps::{Deps, Task};
use simpler_capture::swimlane::{Level, Phase, PhaseKind, Producer, SchedulerStream, Submit};

use super::*;
use crate::Profile;
use crate::model::sample::{Sample, id};

fn predict(profile: &Profile, changes: &[Change]) -> Result<Report, Error> {
    Report::predicting(&profile.schedule(), changes)
}

fn rank(profile: &Profile, top: usize) -> Result<Report, Error> {
    Report::ranking(&profile.schedule(), top)
}

fn ideal(scale: &[(&str, f64)], aiv: Option<usize>) -> Change {
    Change {
        scale: Vec::from_iter(scale.iter().map(|&(name, by)| (name.to_owned(), by))),
        blocks: Vec::new(),
        aic: None,
        aiv,
        no_overhead: true,
    }
}

fn predicted_us(sample: &Sample, change: &Change) -> u64 {
    let report = predict(&sample.capture(), std::slice::from_ref(change)).unwrap();
    report.scenarios[0].prediction.makespan_ns / 1000
}

fn schedulers(sample: &mut Sample, phases: &[(PhaseKind, u64, u64)]) {
    let mut stream = SchedulerStream::default();
    stream
        .phases
        .extend(phases.iter().map(|&(kind, start, end)| Phase {
            kind,
            start: Cycles(start),
            end: Cycles(end),
            loop_iter: 1,
            tasks_processed: 1,
            task: None,
        }));
    sample.swimlane.schedulers = vec![stream];
    sample.swimlane.core_to_thread = vec![Some(0); 4];
}

fn submits(sample: &mut Sample, submits: impl IntoIterator<Item = (u32, u64)>) {
    let submit = |(task, end): (u32, u64)| Submit {
        index: task,
        task: id(task),
        start: Cycles(end - 1),
        end: Cycles(end),
    };
    sample.swimlane.level = Level::OrchestratorPhases;
    sample.swimlane.orchestrators = vec![submits.into_iter().map(submit).collect()];
}

#[test]
fn nothing_else_gains_in_a_run_that_is_paced_by_its_submits() {
    let mut random = Rng::with_seed(5);
    let mut paced = 0;
    for _ in 0..16 {
        // Each task starts once it is submitted, its producer has ended and its core is free.
        let pace = 1 << random.u32(..8);
        let submitted = |task: u32| 2 + pace * u64::from(task);
        let mut sample = Sample::empty();
        let mut free = [0; 4];
        let mut ends = Vec::new();
        for task in 0..100 {
            let producer = task.max(1) - 1;
            let after = Vec::from_iter((task != 0 && random.bool()).then_some(producer));
            let core = random.usize(..4);
            let ready = after.iter().map(|&it| ends[it as usize]);
            let dispatch = ready.fold(submitted(task).max(free[core]), u64::max);
            let end = dispatch + random.u64(2..12);
            free[core] = end + 1;
            ends.push(end + 1);
            let row = (core as u32, [dispatch, dispatch + 1, end, end + 1]);
            sample.task(task, task % 3, &after, &[row]);
        }
        submits(&mut sample, (0..100).map(|it| (it, submitted(it))));
        let profile = sample.capture();
        let (predictor, _) = Report::new(&profile.schedule()).unwrap();
        if predictor.is_paced_by_submits() {
            paced += 1;
            let report = rank(&profile, 3).unwrap();
            assert!(report.best_halving().is_none());
            assert_eq!(report.twice_the_cores().unwrap().gain(), None);
        }
    }
    assert!((1..16).contains(&paced), "{paced}");
}

/// Tasks of 10 on one AIV, 10 apart: a tail of 4, a completion of 2, a dispatch of 3, a head of 1.
fn relay(tasks: u32, is_chained: bool) -> Sample {
    let (mut sample, mut phases) = (Sample::empty(), Vec::new());
    for task in 0..tasks {
        let at = 100 + 20 * u64::from(task);
        let after = Vec::from_iter(task.checked_sub(1).filter(|_| is_chained));
        sample.task(task, 2, &after, &[(1, [at, at + 1, at + 11, at + 15])]);
        phases.extend([
            (PhaseKind::Dispatch, at - 3, at),
            (PhaseKind::Complete, at + 15, at + 17),
        ]);
    }
    schedulers(&mut sample, &phases);
    sample
}

#[test]
fn with_no_overhead_only_the_graph_and_the_cores_count() {
    let sample = Sample::worked();
    // t1, t3, t5 and t8. With t3, t5 and t8 at a quarter, t1, t6 and t8.
    assert_eq!(predicted_us(&sample, &ideal(&[], None)), 20 + 8 + 12 + 8);
    assert_eq!(
        predicted_us(&sample, &ideal(&[("relu", 0.25)], None)),
        20 + 17 + 2
    );
    let mut one_aic = ideal(&[("1", 2.0)], None);
    one_aic.aic = Some(1);
    assert_eq!(predicted_us(&sample, &one_aic), 20 + 17 + 2 * 28);
}

#[test]
fn the_costs_come_from_the_capture_and_stay_when_a_kernel_shrinks() {
    let mut change = ideal(&[("relu", 0.5)], None);
    change.no_overhead = false;
    let report = predict(&relay(3, true).capture(), &[change]).unwrap();
    let costs = report.costs;
    let found = [
        costs.tail_ns,
        costs.complete_ns,
        costs.dispatch_ns,
        costs.head_ns,
    ];
    assert_eq!(found, [4000, 2000, 3000, 1000]);
    assert_eq!(
        (report.makespan_ns, report.replayed.mean_ns),
        (50_000, 50_000)
    );
    let expected = Prediction {
        makespan_ns: 35_000,
        gain_ns: 15_000,
        gain_percent: Some(30.0),
        is_gain: true,
    };
    assert_eq!(report.scenarios[0].prediction, expected);
}

#[test]
fn a_submit_that_stalled_waits_for_a_finish_and_not_for_a_time() {
    let mut sample = relay(2, false);
    // Allocations set the usual pace.
    submits(&mut sample, [(7, 94), (8, 95), (9, 96), (0, 97), (1, 117)]);
    sample.swimlane.orchestrators[0][4].start = Cycles(97);
    assert_eq!(predicted_us(&sample, &ideal(&[("relu", 3.0)], None)), 60);
    submits(&mut sample, [(7, 94), (8, 95), (9, 96), (0, 97), (1, 98)]);
    assert_eq!(predicted_us(&sample, &ideal(&[("relu", 3.0)], None)), 30);
}

/// t0 holds one AIV for 10. t2 has blocks of 20 and 4, and follows t1, which takes 2.
fn two_blocks(is_sync_start: bool) -> Sample {
    let mut sample = Sample::empty();
    sample.task(0, 2, &[], &[(1, [1, 1, 11, 11])]);
    sample.task(1, 0, &[], &[(0, [1, 1, 3, 3])]);
    sample.task(2, 1, &[1], &[(2, [11, 12, 32, 32]), (1, [12, 13, 17, 17])]);
    let mut deps = Deps::default();
    for (entry, task) in sample.deps.tasks().iter().enumerate() {
        let sync_start = is_sync_start && entry == 2;
        deps.push_task(
            Task {
                sync_start,
                ..*task
            },
            [],
        );
    }
    sample.deps = deps;
    sample.edge(1, 2);
    sample
}

#[test]
fn a_synchronised_start_waits_for_all_its_cores() {
    // Either both blocks wait for t0, or the first begins beside it and the second takes its place.
    assert_eq!(predicted_us(&two_blocks(true), &ideal(&[], None)), 10 + 20);
    assert_eq!(predicted_us(&two_blocks(false), &ideal(&[], None)), 2 + 20);
    // It filled the chip, so one AIV gets one block, like the longest.
    let narrow = predict(&two_blocks(true).capture(), &[ideal(&[], Some(1))]).unwrap();
    assert_eq!(narrow.scenarios[0].prediction.makespan_ns, 30_000);
    let expected = Caveat::FillsChip {
        kernel: "gemm_1_aic".to_owned(),
        before: 2,
        after: 1,
    };
    assert_eq!(narrow.caveats.last(), Some(&expected));
}

fn with_blocks(count: usize) -> Change {
    Change {
        blocks: vec![("gemm_1_aic".to_owned(), count)],
        ..ideal(&[], None)
    }
}

#[test]
fn other_blocks_share_the_work_evenly_and_take_turns() {
    // 24 of work, on one AIV from 2 on and the other from 10 on.
    for (count, expected) in [(1, 2 + 24), (2, 2 + 20), (3, 10 + 8), (4, 2 + 3 * 6)] {
        let found = predicted_us(&two_blocks(false), &with_blocks(count));
        assert_eq!(found, expected, "{count} blocks");
    }
    for (count, expected) in [(0, "from 1 to 32767"), (3, "only 2 can run at once")] {
        let error = predict(&two_blocks(true).capture(), &[with_blocks(count)]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn the_kernel_with_the_most_time_need_not_gain_the_most() {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [1, 1, 41, 41])]);
    sample.task(1, 2, &[], &[(1, [1, 1, 31, 31])]);
    sample.task(2, 2, &[], &[(2, [1, 1, 31, 31])]);
    sample.task(3, 1, &[], &[(3, [1, 1, 3, 3])]);
    for top in 0..4 {
        let report = rank(&sample.capture(), top).unwrap();
        let row = |it: &Halving| (it.func_id, it.prediction.gain_ns, it.rank_by_total);
        let expected = [(Some(0), 10_000, 2), (Some(2), 0, 1), (Some(1), 0, 3)];
        assert_eq!(
            Vec::from_iter(report.halvings.iter().map(row)),
            expected[..top]
        );
    }
}

/// Three blocks of 40 side by side are more time in all than one of 100, but can gain only 20.
#[test]
fn a_kernel_is_replayed_only_if_half_of_its_busy_time_would_matter() {
    let mut sample = Sample::empty();
    sample.swimlane.core_kinds.push(simpler_abi::CoreKind::Aiv);
    sample.task(0, 2, &[], &[1, 2, 4].map(|core| (core, [1, 1, 41, 41])));
    sample.task(1, 0, &[0], &[(0, [41, 41, 141, 141])]);
    let profile = sample.capture();
    let (predictor, _) = Predictor::new(&profile.schedule()).unwrap();
    for (least_ns, expected) in [(20_000, &[2, 1][..]), (20_001, &[2]), (50_001, &[])] {
        let halvings = predictor.halvings(2, least_ns);
        assert_eq!(
            Vec::from_iter(halvings.iter().map(|it| it.rank_by_total)),
            expected
        );
    }
}

#[test]
fn a_change_that_cannot_be_made_is_refused() {
    let capture = Sample::worked().capture();
    for (change, expected) in [
        (ideal(&[("rel", 0.5)], None), "gemm_0_aic, relu, gemm_1_aic"),
        (ideal(&[("relu", -1.0)], None), "is -1, and must be"),
        (ideal(&[("relu", f64::NAN)], None), "is NaN, and must be"),
        (ideal(&[], Some(0)), "a task needs an AIV"),
        (ideal(&[], Some(MAX_CORES + 1)), "at most 1024"),
    ] {
        let error = predict(&capture, &[change]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn every_execution_is_replayed_on_any_chip() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let is_sensible = seed % 3 != 0;
        let mut sample = [Sample::senseless, Sample::random][usize::from(is_sensible)](random);
        schedulers(&mut sample, &[(PhaseKind::Complete, 1, 60)]);
        submits(
            &mut sample,
            (0..9).map(|_| (random.u32(..9), random.u64(2..9).pow(2))),
        );
        let mut capture = sample.capture();
        capture.swimlane.producer = [Producer::Aicpu, Producer::Aicore][seed as usize % 2];
        assert!(!rank(&capture, 10).unwrap().to_string().contains("NaN"));

        let mut change = ideal(&[], Some(random.usize(2..7)));
        change.aic = Some(random.usize(1..4));
        let mut resized = change.clone();
        resized.blocks = vec![("gemm_0_aic".to_owned(), random.usize(1..9))];
        let is_replayed = predict(&capture, &[resized]).is_ok();
        assert!(is_replayed || capture.swimlane.producer == Producer::Aicore);
        let found = predict(&capture, &[change]).unwrap().scenarios[0].prediction;
        let times = || {
            sample
                .swimlane
                .tasks
                .iter()
                .map(|row| row.end.0 - row.start.0)
        };
        if is_sensible {
            let bounds = times().max().unwrap()..=times().sum();
            assert!(bounds.contains(&(found.makespan_ns / 1000)), "seed {seed}");
        }
    }
}
