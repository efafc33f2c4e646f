use fastrand::Rng;
use simpler_capture::swimlane::{Level, Submit};

use super::*;
use crate::critical_path::analyse;
use crate::model::sample::{Sample, id};

fn report(sample: &Sample) -> Report {
    analyse(&sample.capture(), TOLERANCE).unwrap()
}

/// Each step as `task class stall+compute`, in microseconds.
fn steps(report: &Report) -> String {
    let steps = report.observed_path.steps.iter().map(|step| {
        let (stall, compute) = (step.stall_ns / 1000, step.compute_ns / 1000);
        format!("{} {} {stall}+{compute}", step.task.task, step.class)
    });
    Vec::from_iter(steps).join(", ")
}

#[test]
fn the_static_path_goes_on_through_a_dummy() {
    let report = report(&Sample::worked());
    let tasks = Vec::from_iter(report.static_path.steps.iter().map(|step| step.task.task));
    assert_eq!(tasks, [1, 3, 5, 8].map(id));
    assert_eq!(report.static_path.length, Share::new(48_000, 90_000));
    let Edges {
        direct,
        bridged,
        dropped,
    } = report.edges;
    assert_eq!((report.tasks, direct, bridged, dropped), (7, 4, 1, 0));
}

#[test]
fn each_stall_is_charged_to_what_ended_last() {
    let report = report(&Sample::worked());
    let expected = "t1 front-gap 4+20, t4 core-wait 2+28, t6 core-wait 3+17, t8 data-wait 8+8";
    assert_eq!(steps(&report), expected);
    let line = "makespan=0.090ms  CPM=0.05ms(53%)  compute=81.1%  stall=18.9% \
                (data-wait 8.9%, core-wait 5.6%, front-gap 4.4%)  launch=0.005ms\n";
    assert!(report.to_string().ends_with(line), "{report}");
    let markdown = report.markdown(1).to_string();
    let families = "| `gemm` | 0.065 | 72.2% | 0.009 | 3 |\n\n`--top` left out 1 more.";
    assert!(markdown.contains(families), "{markdown}");
}

#[test]
fn a_tie_goes_to_the_greater_digits_and_then_to_the_data() {
    let mut sample = Sample::empty();
    sample.task(9, 2, &[], &[(1, [1, 2, 10, 10])]);
    sample.task(10, 2, &[], &[(2, [1, 1, 10, 10])]);
    sample.task(11, 2, &[9, 10], &[(1, [10, 12, 20, 20])]);
    assert_eq!(
        steps(&report(&sample)),
        "t9 front-gap 1+8, t11 data-wait 2+8"
    );
}

#[test]
fn an_edge_may_overlap_by_the_tolerance_and_no_more() {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [1, 1, 10, 10])]);
    sample.task(1, 2, &[0], &[(1, [1, 8, 20, 20])]);
    assert_eq!(
        steps(&report(&sample)),
        "t0 front-gap 0+9, t1 data-wait 0+10"
    );
    let strict = analyse(&sample.capture(), 1).unwrap();
    assert_eq!(steps(&strict), "t1 front-gap 7+12");
    assert_eq!(
        (strict.edges.dropped, strict.static_path.length.ns),
        (1, 12_000)
    );
    assert!(strict.warnings[0].contains("may be from another run"));
}

#[test]
fn the_launch_delay_runs_from_the_earliest_stamp_that_the_level_has() {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [20, 30, 40, 41])]);
    sample.swimlane.tasks[0].receive = Cycles(27);
    let (start, end) = (Cycles(5), Cycles(6));
    let submit = Submit {
        index: 0,
        task: id(0),
        start,
        end,
    };
    sample.swimlane.orchestrators = vec![vec![submit]];
    for (level, since, ns) in [
        (1, "receive", 3000),
        (2, "dispatch", 10_000),
        (4, "submit", 25_000),
    ] {
        sample.swimlane.level = Level::from_number(level).unwrap();
        assert_eq!(report(&sample).launch, Launch { since, ns });
    }
}

#[test]
fn a_family_drops_a_number_and_a_core_kind() {
    let names = [
        "qk_12_aic",
        "qk_aiv",
        "qk_1_2",
        "qk_aic_3",
        "qk2",
        "qk_",
        "_7",
    ];
    assert_eq!(
        names.map(family),
        ["qk", "qk", "qk_1", "qk_aic", "qk2", "qk_", "_7"]
    );
}

#[test]
fn a_name_stays_text_in_markdown() {
    let mut sample = Sample::worked();
    sample.names[2] = "<b>`|\n\x1b[2J";
    let markdown = report(&sample).markdown(9).to_string();
    assert!(
        markdown.contains(r"| t8 | `<b>\u{60}\u{7c}\n\u{1b}[2J` | 8.0 |"),
        "{markdown}"
    );
}

#[test]
fn a_cycle_is_named() {
    let mut sample = Sample::worked();
    sample.edge(5, 2);
    let error = analyse(&sample.capture(), 0).unwrap_err().to_string();
    assert!(
        error.contains("deps.json") && error.contains("t2 -> t3 -> t5 -> t2"),
        "{error}"
    );
}

#[test]
fn compute_plus_stall_is_the_makespan() {
    for seed in 0..200 {
        let make = [Sample::random, Sample::senseless][seed as usize % 2];
        let report = report(&make(&mut Rng::with_seed(seed)));
        let path = &report.observed_path;
        assert_eq!(
            path.compute.ns + path.stall.ns,
            report.makespan_ns,
            "seed {seed}"
        );
        let by_class = path.stall_by_class.iter().map(|(_, stall)| stall.ns);
        assert_eq!(by_class.sum::<u64>(), path.stall.ns, "seed {seed}");
        assert!(
            !report.markdown(9).to_string().contains("NaN"),
            "seed {seed}"
        );
    }
}
