//! The performance counters that the simulator makes of a kernel's marks.
#![cfg(feature = "dfx")]

use std::time::Duration;

use simpler::device::{Amount, Kernel, Orchestration, OrchestrationFn, Pipe, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, Platform, Scheduler, SimClock, Worker};
use simpler_analysis::pmu::{Origin, Report};
use simpler_capture::pmu::{self, Row};

use crate::setups::{Setup, on_both_clocks};
use crate::worker_with;

/// Marks 10 requests in, 5 within the core and 2 out, 300 operations, and 7 us.
fn marked(k: &Kernel, unit: Pipe) -> Result {
    k.section(Pipe::Mte2, Amount::Bytes(640), || {});
    k.section(Pipe::Mte1, Amount::Bytes(320), || {});
    k.section(unit, Amount::Operations(300), || {});
    k.section(Pipe::Mte3, Amount::Bytes(65), || {});
    k.declare_cost(Duration::from_micros(7));
    Ok(())
}

/// Function 0 is for the AICs and 1 for the AIVs.
fn count(
    worker: &Worker,
    orchestration: OrchestrationFn,
    group: u8,
) -> (Report, Vec<Row>, Scheduler) {
    let callable = Callable::new("test", orchestration)
        .kernel(0, "matrix", CoreKind::Aic, |k| marked(k, Pipe::Cube))
        .kernel(1, "vector", CoreKind::Aiv, |k| marked(k, Pipe::Vector));
    let folder = tempfile::tempdir().unwrap();
    let mut config = CallConfig::default();
    config.enable_pmu = group;
    config.output_prefix = folder.path().into();
    let outcome = worker
        .run(&worker.register(callable).unwrap(), Args::new(), &config)
        .unwrap();
    let mut rows = Vec::new();
    pmu::read(&folder.path().join("pmu.csv"), |row| rows.push(row)).unwrap();
    (
        Report::load(folder.path(), None).unwrap(),
        rows,
        outcome.scheduler,
    )
}

fn one_of_each(o: &mut Orchestration) -> Result {
    o.submit(&Task::aic(0))?;
    o.submit(&Task::aiv(1)).map(drop)
}

/// The counters as the file has them, with `_` for an empty cell and `t` for a time.
fn cells(row: &Row, expected: &str) -> String {
    let cell = |(count, expected): (&Option<u64>, &str)| match count {
        None => "_".to_owned(),
        Some(count) if expected == "t" && *count <= row.total_cycles => "t".to_owned(),
        Some(count) => count.to_string(),
    };
    Vec::from_iter(row.counters.iter().zip(expected.split(' ')).map(cell)).join(" ")
}

#[test]
fn every_group_counts_the_marks_on_both_chips() {
    let a2a3 = [
        (1, "300 _ 0 _ _ _ _", "0 _ 300 _ _ _ _"),
        (2, "0 t t t t 0 _ _", "t 0 t t t t _ _"),
        (4, "0 0 5 10 _ _ 10 2", "2 10 5 0 _ _ 10 2"),
        (5, "_ _ _ _ 2 _", "_ _ _ _ 0 _"),
        (6, "_ _ _", "_ _ _"),
        (7, "0 _ 2 0 _ _ _ _", "2 _ 2 10 _ _ _ _"),
        (8, "_ _ _ _ _ _", "_ _ _ _ _ _"),
    ];
    let a5 = [
        (1, "t _", "0 _"),
        (2, "0 t t t t 0 _ _ t", "t 0 t t t t _ _ 0"),
        (4, "10 2 0 _ 0 _ 5 10", "10 2 2 _ 10 _ 5 0"),
        (5, "_ _ _ _ 2 _ _", "_ _ _ _ 0 _ _"),
        (6, "_ _ _ _", "_ _ _ _"),
        (7, "_ _ _ 0 0 _ _", "_ _ _ 10 2 _ _"),
        (8, "_ _ _ _ _ _", "_ _ _ _ _ _"),
    ];
    for (platform, groups) in [(Platform::A2a3Sim, a2a3), (Platform::A5Sim, a5)] {
        let worker = worker_with(platform, |_| {});
        for (group, on_aic, on_aiv) in groups {
            let (report, mut rows, _) = count(&worker, one_of_each, group);
            rows.sort_by_key(|row| row.kernel);
            let found = [cells(&rows[0], on_aic), cells(&rows[1], on_aiv)];
            assert_eq!(found, [on_aic, on_aiv], "group {group} on {platform}");
            assert_eq!(report.columns.len(), on_aic.split(' ').count());
            assert_eq!(
                (report.event_type, report.origin),
                (Some(group), Origin::Simulated)
            );
        }
    }
}

#[test]
fn every_job_has_one_row_with_its_own_counts_under_every_scheduler() {
    let many = |o: &mut Orchestration| (0..150).try_for_each(|_| one_of_each(o));
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let worker = setup.worker(clock, |config| config.clusters = Some(2));
        let (report, rows, scheduler) = count(&worker, many, 4);
        assert_eq!(scheduler == Scheduler::Aicore, setup == Setup::OnCores);
        assert!(report.warnings.is_empty(), "{:?}", report.warnings);
        let mut tasks = Vec::from_iter(rows.iter().map(|row| row.task.to_bits()));
        tasks.sort_unstable();
        assert_eq!(tasks, Vec::from_iter(0..300));
        for row in rows {
            let kernel = row.task.local() % 2;
            assert_eq!(
                (row.kernel, row.kind),
                (kernel, CoreKind::ALL[kernel as usize])
            );
            assert_eq!((row.counters[0], row.core < 2), (Some(10), kernel == 0));
            assert!(
                clock == SimClock::Wall || row.total_cycles == 7000,
                "{row:?}"
            );
        }
    }
}

#[test]
fn each_block_and_lane_of_a_task_is_a_run_and_a_dummy_is_none() {
    let gangs = |o: &mut Orchestration| {
        o.submit(&Task::dummy())?;
        o.submit(Task::aiv(1).blocks(7))?;
        o.submit(Task::mix(Some(0), Some(1), Some(1)).blocks(3))
            .map(drop)
    };
    let worker = worker_with(Platform::A2a3Sim, |config| {
        config.sim_clock = SimClock::Virtual
    });
    let (report, ..) = count(&worker, gangs, 4);
    let found = report
        .kernels
        .iter()
        .map(|it| (&*it.name, it.tasks, it.runs, it.counters["main_read_req"]));
    assert_eq!(
        Vec::from_iter(found),
        [("vector", 2, 13, Some(130)), ("matrix", 1, 3, Some(30))]
    );
}
