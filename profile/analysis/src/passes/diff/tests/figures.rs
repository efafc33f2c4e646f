//! Which figures there are, and how they explain a change.

use super::*;

#[test]
fn a_longer_stall_is_put_down_to_its_class() {
    let [a, b] = [10, 50].map(|gap| side((0..10).map(|it| round(&chain(gap + it % 3)))));
    let report = compare(&a, &b);
    assert_eq!(names(&report, Movement::Slower), ["makespan", "data-wait"]);
    let changes = report.with(Movement::Slower).map(|it| it.change_ns);
    assert_eq!(Vec::from_iter(changes), [Some(40_000); 2]);
    assert_eq!(
        names(&compare(&b, &a), Movement::Faster),
        ["makespan", "data-wait"]
    );
}

#[test]
fn kernels_that_came_or_went_are_listed_and_names_stay_text() {
    let mut renamed = chain(10);
    renamed.names[2] = "\x1b[2Jgelu";
    renamed.task(2, 2, &[], &[(2, [1, 10, 20, 21])]);
    let report = compare(&side([round(&chain(10))]), &side([round(&renamed)]));
    assert_eq!(names(&report, Movement::OnlyA), ["relu"]);
    assert_eq!(names(&report, Movement::OnlyB), ["\x1b[2Jgelu"]);
    assert!(!report.to_string().contains('\x1b'));
    assert!(report.warnings[0].contains("differ in tasks: 2 in"));
}

#[test]
fn splitting_a_task_into_blocks_gets_no_warning() {
    let [a, b] = [1, 2].map(|blocks| {
        let mut sample = Sample::empty();
        let rows = [(0, [1, 10, 110, 111]), (1, [1, 10, 110, 111])];
        sample.task(0, 2, &[], &rows[..blocks]);
        side([round(&sample)])
    });
    assert_eq!(compare(&a, &b).warnings, [""; 0]);
}

#[test]
fn a_kernel_whose_block_count_changed_is_compared_by_whole_tasks() {
    let split = |blocks: u32, each: u64, rounds| {
        let mut sample = Sample::empty();
        let rows = Vec::from_iter((1..=blocks).map(|core| (core, [1, 10, 10 + each, 200])));
        sample.task(0, 2, &[], &rows);
        side((0..rounds).map(|_| round(&sample)))
    };
    let kernel = |a: &Side, b: &Side| {
        let figure = compare(a, b).figures.remove(0);
        (figure.executions_a_task, figure.change_ns)
    };
    for rounds in [1, 3] {
        let [whole, halves, slower] =
            [(1, 100), (2, 50), (2, 60)].map(|it| split(it.0, it.1, rounds));
        assert_eq!(kernel(&whole, &halves), (Some([1, 2]), Some(0)));
        assert_eq!(kernel(&slower, &whole), (Some([2, 1]), Some(-20_000)));
        assert_eq!(kernel(&halves, &slower), (None, Some(10_000)));
        let text = compare(&whole, &slower).to_string();
        assert!(text.contains("relu from 1 to 2") && text.contains("relu (all blocks)"));
    }
}

#[test]
fn no_stamps_stop_a_comparison_or_differ_from_themselves() {
    let mut random = Rng::with_seed(3);
    for _ in 0..30 {
        let [a, b] = [1, random.usize(1..3)].map(|count| {
            side((0..count).map(|index| Round {
                name: format!("run{index}"),
                ..round(&Sample::senseless(&mut random))
            }))
        });
        let report = compare(&a, &b);
        let text = report.to_string();
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
        let itself = compare(&b, &b);
        assert_eq!(itself.with(Movement::Same).count(), itself.figures.len());
    }
}

#[test]
fn a_slower_span_is_found_under_a_new_hash_and_a_tiny_one_is_let_be() {
    let other = log("c", 20, &[100; 12], 1000);
    let a = log("a", 1, &BINDS, 1000) + &other;
    let b = log("b", 1, &BINDS.map(|it| it + 100), 3000) + &other;
    let report = compare_logs([&a, &b], |_| ()).unwrap();
    assert_eq!(
        names(&report, Movement::Slower),
        ["chip.run", "chip.run.bind"]
    );
    let text = report.to_string();
    assert!(text.contains("Slower: chip.run +6.7%, chip.run.bind +20.0%\n"));
    assert_eq!(report.with(Movement::Same).count(), 4, "{text}");
}

#[test]
fn a_mix_task_is_not_put_down_to_its_first_kernel() {
    let [a, b] = [60, 310].map(|end| {
        let mut sample = Sample::empty();
        sample.task(0, 0, &[], &[(0, [1, 10, 50, 51]), (1, [1, 10, end, 400])]);
        sample.deps = Deps::default();
        let task = Task::new(crate::model::sample::id(0), [Some(0), Some(2), None]);
        sample.deps.push_task(task, []);
        sample.capture()
    });
    let cause = &explain(&a, &b).unwrap().contributions[0];
    assert_eq!(cause.name, "gemm_0_aic + relu");
    assert_eq!(cause.change_ns, 250_000);
}

#[test]
fn an_explanation_adds_up_to_the_difference() {
    let random = &mut Rng::with_seed(4);
    for _ in 0..50 {
        let samples = [(); 2].map(|()| Sample::random(random));
        let [a, b] = samples.each_ref().map(|sample| {
            let rows = || sample.swimlane.tasks.iter();
            let ends = rows()
                .map(|it| it.end.0)
                .max()
                .zip(rows().map(|it| it.start.0).min());
            ends.map_or(0, |(end, start)| 1000 * i128::from(end - start))
        });
        let explanation = explain(&samples[0].capture(), &samples[1].capture()).unwrap();
        let changes = explanation.contributions.iter().map(|it| it.change_ns);
        assert_eq!(changes.sum::<i128>(), b - a);
    }
}

#[test]
fn a_folder_of_captures_gives_rounds_and_what_one_side_lacks_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["a/1", "a/2", "a/3", "b"] {
        fs::create_dir_all(path(name)).unwrap();
        let sample = chain(10);
        let file = |file| path(name).join(file);
        sample
            .swimlane
            .write(&file(CaptureFile::Swimlane.name()))
            .unwrap();
        if name != "b" {
            sample.deps.write(&file(CaptureFile::Deps.name())).unwrap();
        }
    }
    fs::write(path("a/2/run.log"), log("a", 1, &BINDS, 0)).unwrap();
    let report = analyse(Options::new(&path("a"), &path("b"))).unwrap();
    assert_eq!((report.a.captures, report.a.invocations), (3, 10));
    assert_eq!(names(&report, Movement::Same), ["makespan"]);
    assert!(report.warnings[0].contains("CallConfig::enable_dep_gen"));
    assert!(report.warnings[1].ends_with("b has no log, so spans are not compared"));

    let unlike = analyse(Options::new(&path("a/2/run.log"), &path("b")));
    assert!(matches!(unlike, Err(Error::NothingInCommon(_))));
}
