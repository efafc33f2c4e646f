//! A session records a loop's steps with their log. The log level is `Null` in all of these.

use std::fs;
use std::path::Path;

use simpler::device::{Orchestration, Result, Task};
use simpler::{
    Args, CallConfig, CallableHandle, Diagnostic, Diagnostics, Record, Session, SessionConfig,
    Worker, node,
};
use simpler_capture::CaptureDir;

use crate::nodes::{heads, mix, mix_kernel, node_with, on_chip, rows};
use crate::{assert_says, increment, register, worker};

/// Submits as many tasks as its scalar says, and fails if that is 13.
fn chain(o: &mut Orchestration) -> Result {
    let data = o.tensor(0)?;
    let count = o.scalar::<u32>(0)?;
    (0..count).try_for_each(|_| o.submit(Task::aiv(0).inout(&data)).map(drop))?;
    match count {
        13 => Err(simpler::device::Error::new("unlucky")),
        _ => Ok(()),
    }
}

fn args(data: &mut [u32; 16], count: u32) -> Args<'_> {
    Args::new().inout(data, &[16]).scalar(count)
}

fn run(worker: &Worker, callable: &CallableHandle, count: u32, config: &CallConfig) -> bool {
    (worker.run(callable, args(&mut [0; 16], count), config)).is_ok()
}

fn from_step(folder: &Path, first: Option<u64>) -> SessionConfig {
    let mut config = SessionConfig::new(folder);
    config.first_step = first;
    config
}

/// How many tasks the capture in `folder` has, and whether its run failed.
fn captured(folder: &Path) -> Option<(u64, bool)> {
    let manifest = CaptureDir::at(folder).manifest().cloned();
    manifest.map(|it| (it.tasks, it.partial))
}

fn logged_runs(folder: &Path) -> usize {
    let log = fs::read_to_string(folder.join("run.log")).unwrap();
    log.matches(" name=chip.run ").count()
}

#[test]
fn each_run_between_start_and_finish_is_a_step_with_its_spans() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let plain = CallConfig::default();
    let [worker, other] = [worker(), worker()];
    let callable = register(&worker, chain, increment);
    assert!(run(&worker, &callable, 1, &plain));

    let session = Session::with_config(&worker, from_step(dir, Some(5))).unwrap();
    assert_says(&Session::start(&worker, dir).unwrap_err(), &["already"]);
    assert!(run(&worker, &callable, 2, &plain));
    assert!(!run(&worker, &callable, 13, &plain));
    assert!(run(&other, &register(&other, chain, increment), 9, &plain));
    assert!(!run(&worker, &callable, 1, &crate::rings(3, 0, 0)));
    let mut data = [0; 16];
    let unawaited = worker.submit(&callable, args(&mut data, 3), &plain);
    drop(session);

    let steps = [4, 5, 6, 7, 8, 9].map(|step| captured(&dir.join(format!("step{step}"))));
    let expected = [
        None,
        Some((2, false)),
        Some((13, true)),
        None,
        Some((3, false)),
        None,
    ];
    assert_eq!(steps, expected);
    assert_eq!(unawaited.unwrap().wait().unwrap().tasks, 3);
    assert_eq!(data, [3; 16]);
    assert!(run(&worker, &callable, 1, &plain));
    assert_eq!((logged_runs(dir), dir.join("step9").exists()), (3, false));
}

#[test]
fn a_runs_own_diagnostics_reach_its_own_folder_and_its_step() {
    let folder = tempfile::tempdir().unwrap();
    let [dir, own] = ["steps", "own"].map(|it| folder.path().join(it));
    let worker = worker();
    let callable = register(&worker, chain, increment);
    let mut config = CallConfig::default().in_folder(own.clone());
    config.enable_dump_args = 2;
    let mut counting = SessionConfig::new(&dir);
    counting.diagnostics = Diagnostics::profile().with(Diagnostic::Pmu, 2);
    let session = Session::with_config(&worker, counting).unwrap();
    assert!(run(&worker, &callable, 2, &config));
    drop(session);
    let [in_step, in_own] =
        [dir.join("step0"), own.clone()].map(|it| fs::read(it.join("args_dump/args.bin")).unwrap());
    // Two tasks' tensor, before and after each.
    assert_eq!((in_step.len(), captured(&own)), (4 * 64, Some((2, false))));
    assert_eq!(in_step, in_own);
    assert!(dir.join("step0/pmu.csv").is_file());
}

#[test]
fn a_single_run_is_timed_without_the_counters_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let worker = worker();
    let callable = register(&worker, chain, increment);
    let repeat = || run(&worker, &callable, 4, &CallConfig::default());
    let session = Session::with_config(&worker, from_step(dir, None)).unwrap();
    assert!(repeat() && !dir.join("pmu.csv").exists());
    assert_eq!(session.take_counters(repeat).unwrap(), Some(true));
    let recorded = session.finish().unwrap();
    assert_eq!((recorded.captures, logged_runs(dir)), (1, 1));
    let flags = CaptureDir::at(dir).manifest().unwrap().dfx_flags;
    assert_eq!(flags & CallConfig::DFX_FLAG_PMU, 0);
    assert_eq!(
        fs::read_to_string(dir.join("pmu.csv"))
            .unwrap()
            .lines()
            .count(),
        5
    );
    assert!(recorded.trace.unwrap().is_file() && recorded.report.unwrap().page.is_file());

    // A run that is refused leaves that capture whole, and is not reported in its name.
    let session = Session::with_config(&worker, from_step(dir, None)).unwrap();
    assert!(!run(&worker, &callable, 1, &crate::rings(3, 0, 0)));
    let recorded = session.finish().unwrap();
    assert!(recorded.captures == 0 && recorded.report.is_none());
    assert_eq!((captured(dir), logged_runs(dir)), (Some((4, false)), 1));
}

#[test]
fn a_refused_run_gets_no_copy_of_an_earlier_capture() {
    let folder = tempfile::tempdir().unwrap();
    let [dir, own] = ["single", "own"].map(|it| folder.path().join(it));
    let worker = worker();
    let callable = register(&worker, chain, increment);
    let in_own = |config: CallConfig| {
        let mut config = config.in_folder(own.clone());
        config.enable_dep_gen = true;
        config
    };
    let _session = Session::with_config(&worker, from_step(&dir, None)).unwrap();
    assert!(run(&worker, &callable, 2, &in_own(CallConfig::default())));
    assert!(run(&worker, &callable, 3, &CallConfig::default()));
    assert!(!run(&worker, &callable, 4, &in_own(crate::rings(3, 0, 0))));
    let expected = [Some((3, false)), Some((2, false))];
    assert_eq!([captured(&dir), captured(&own)], expected);
}

#[test]
fn steps_may_be_far_apart_and_the_counters_join_the_latest() {
    const FAR: u64 = 1 << 60;
    let folder = tempfile::tempdir().unwrap();
    let worker = worker();
    let callable = register(&worker, chain, increment);
    let repeat = || run(&worker, &callable, 4, &CallConfig::default());
    let session = Session::start(&worker, folder.path()).unwrap();
    session.skip_to(FAR);
    assert!(repeat());
    session.skip_to(FAR + 2);
    assert_eq!(session.take_counters(repeat).unwrap(), Some(true));
    assert_eq!(session.finish().unwrap().captures, 1);
    assert!(folder.path().join(format!("step{FAR}/pmu.csv")).is_file());
}

#[test]
fn no_other_run_records_into_a_sessions_folder_until_it_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let [worker, other] = [worker(), worker()];
    let chips = node_with(1, |_| {});
    let callable = register(&other, chain, increment);
    let mut config = CallConfig::default().in_folder(dir.to_owned());
    config.enable_dep_gen = true;
    for first in [&worker as &dyn Record, &chips] {
        let session = Session::with_config(first, from_step(dir, Some(0))).unwrap();
        let refused = Session::start(&other, dir).unwrap_err();
        assert_says(&refused, &["already", "another folder"]);
        assert!(!run(&other, &callable, 2, &config));
        drop(session);
        assert_eq!(captured(dir), Some((0, false)));
        assert!(run(&other, &callable, 2, &config));
    }
}

#[test]
fn a_run_on_several_chips_is_recorded_whole_though_the_session_ends_within_it() {
    let folder = tempfile::tempdir().unwrap();
    let worker = node_with(2, |_| {});
    let function = on_chip(mix_kernel);
    let [from, to] = [rows(1), rows(2)];
    let mut session = Some(Session::start(&worker, folder.path()).unwrap());
    let build = |graph: &mut node::Graph| {
        (0..2).try_for_each(|rank| {
            let args = node::Args::new().input(&from);
            let args = args.inout(&to.rows(rank..rank + 1)?).scalar(1u32);
            let submitted = graph.submit(&function, rank, args, &CallConfig::default());
            // As another thread could, between any two tasks.
            drop(session.take());
            submitted
        })
    };
    worker.run(build).unwrap();
    let parts = CaptureDir::at(folder.path()).parts();
    let places = Vec::from_iter(parts.iter().map(|it| it.place.to_string()));
    assert_eq!(places, ["rank0/d0", "rank1/d0"]);
    assert!(parts.iter().all(|it| it.dir.marks().is_empty()));
}

#[test]
fn several_chips_captures_stand_if_the_run_for_their_counters_fails() {
    let folder = tempfile::tempdir().unwrap();
    let worker = node_with(1, |_| {});
    let function = on_chip(mix_kernel);
    let [from, to] = [rows(1), rows(1)];
    let step = |fails: bool| {
        worker.run(|graph| {
            let args = node::Args::new().input(&from).inout(&to).scalar(1u32);
            graph.submit(&function, 0, args, &CallConfig::default())?;
            let check = node::SubFunction::new("check", move |_| match fails {
                true => Err("only once".into()),
                false => Ok(()),
            });
            graph.submit_sub(&check, node::Args::new().input(&to))
        })
    };
    let session = Session::start(&worker, folder.path()).unwrap();
    step(false).unwrap();
    let repeated = session.take_counters(|| step(true)).unwrap().unwrap();
    assert_says(&repeated.unwrap_err(), &["only once"]);
    drop(session);
    let marks = CaptureDir::at(folder.path().join("rank0/d0")).marks();
    assert_eq!(marks, [""; 0]);
}

#[test]
fn each_chip_of_several_numbers_its_steps() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let worker = node_with(2, |_| {});
    let function = on_chip(mix_kernel);
    let [from, to] = [rows(1), rows(2)];
    let step = || {
        let mut graph = worker.graph().unwrap();
        for rank in 0..2 {
            let args = node::Args::new()
                .input(&from)
                .inout(&to.rows(rank..rank + 1).unwrap());
            (graph.submit(&function, rank, args.scalar(1u32), &CallConfig::default())).unwrap();
        }
        graph.finish()
    };
    let before = step();
    let session = Session::with_config(&worker, from_step(dir, Some(5))).unwrap();
    let during = [step(), step()];
    let recorded = session.finish().unwrap();
    for run in during.into_iter().chain([before, step()]) {
        run.wait().unwrap();
    }
    assert_eq!(heads(&to), [(0..4).fold(0, |old, _| mix(old, 0, 1)); 2]);
    for rank in 0..2 {
        let steps = [4, 5, 6, 7].map(|step| dir.join(format!("rank{rank}/d{step}")).exists());
        assert_eq!(steps, [false, true, true, false]);
    }
    assert_eq!((recorded.captures, logged_runs(dir)), (4, 4));
    assert!(recorded.report.unwrap().page.is_file());
}

#[test]
fn on_several_chips_only_the_step_that_failed_is_marked() {
    let folder = tempfile::tempdir().unwrap();
    let [dir, own] = ["steps", "own"].map(|it| folder.path().join(it));
    let worker = node_with(1, |_| {});
    let function = on_chip(mix_kernel);
    let mut config = CallConfig::default().in_folder(own.clone());
    config.enable_dep_gen = true;
    let fail = node::SubFunction::new("check", |_| Err("no luck".into()));
    let session = Session::start(&worker, &dir).unwrap();
    for fails in [false, true, false] {
        let ran = worker.run(|graph| {
            let args = node::Args::new().input(&rows(1)).inout(&rows(1));
            graph.submit(&function, 0, args.scalar(1u32), &config)?;
            match fails {
                true => graph.submit_sub(&fail, node::Args::new()),
                false => Ok(()),
            }
        });
        assert_eq!(ran.is_err(), fails);
    }
    drop(session);
    for folder in [dir, own] {
        let parts = CaptureDir::at(folder).parts();
        let marks = Vec::from_iter(parts.iter().map(|it| it.dir.marks().concat()));
        assert_eq!([&marks[0], &marks[2]], [""; 2]);
        assert!(marks[1].ends_with("no luck"), "{marks:?}");
    }
}
