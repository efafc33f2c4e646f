//! A graph gives what running its tasks one by one would.

use std::time::Duration;

use simpler::device::{
    Comparison, Kernel, KernelFn, Orchestration, OrchestrationFn, Result, Task, Tensor,
};
use simpler::{Args, CallConfig, SimClock, Status, Worker};

use crate::setups::Setup;
use crate::{assert_says, register, rings, run_on_zeros};

const SLOW: u32 = 1000;

/// Takes as many microseconds as scalar 1, and then sets its last tensor to scalar 0 plus the sum of
/// any other.
fn set(k: &Kernel) -> Result {
    k.declare_cost(Duration::from_micros(k.scalar::<u32>(1)?.into()));
    let mut value = k.scalar::<u32>(0)?;
    if k.tensor_count() == 2 {
        value += k.load::<u32>(&k.tensor(0)?)?.iter().sum::<u32>();
    }
    let last = k.tensor(k.tensor_count() - 1)?;
    k.store(&last, &vec![value; last.len()])
}

/// The kernel runs when it starts, so a slow task first is what makes the next one late.
fn delay(o: &mut Orchestration) -> Result<simpler::TaskId> {
    let idle = o.tensor(0)?.index(127)?;
    Ok(
        o.submit(Task::aiv(0).no_dep(&idle).scalar(0u32).scalar(SLOW))?
            .id(),
    )
}

fn fill<'a>(to: &'a Tensor, value: u32) -> Task<'a> {
    let mut task = Task::aiv(0);
    task.output_existing(to).scalar(value).scalar(1u32);
    task
}

fn copy<'a>(from: &'a Tensor, to: &'a Tensor, micros: u32) -> Task<'a> {
    let mut task = Task::aiv(0);
    task.input(from).inout(to).scalar(0u32).scalar(micros);
    task
}

fn cells<'run>(o: &Orchestration<'run>) -> Result<[Tensor<'run>; 2]> {
    Ok([o.tensor(0)?.index(0)?, o.tensor(0)?.index(1)?])
}

/// Each has its first two cells in program order, and then in the loose order.
const PROGRAMS: [(OrchestrationFn, [u32; 2], [u32; 2]); 5] = [
    (
        |o| {
            let [x, y] = cells(o)?;
            let late = delay(o)?;
            o.submit(copy(&x, &y, 1).after([late]))?;
            o.submit(Task::aiv(0).inout(&x).scalar(9u32).scalar(1u32))
                .map(drop)
        },
        [9, 0],
        [9, 9],
    ),
    (
        |o| {
            let [x, _] = cells(o)?;
            let late = delay(o)?;
            o.submit(fill(&x, 1).after([late]))?;
            o.submit(&fill(&x, 2)).map(drop)
        },
        [2, 0],
        [1, 0],
    ),
    (
        |o| {
            let [flag, y] = cells(o)?;
            let late = delay(o)?;
            o.submit(fill(&flag, 1).after([late]))?;
            o.submit(fill(&y, 7).predicate(&flag, Comparison::Ne, 0))
                .map(drop)
        },
        [1, 7],
        [1, 0],
    ),
    (
        |o| {
            let [flag, y] = cells(o)?;
            let late = delay(o)?;
            o.submit(
                fill(&y, 7)
                    .predicate(&flag, Comparison::Eq, 0)
                    .after([late]),
            )?;
            o.submit(&fill(&flag, 1)).map(drop)
        },
        [1, 7],
        [1, 0],
    ),
    (
        |o| {
            let [x, y] = cells(o)?;
            let late = delay(o)?;
            o.manual_scope(|o| o.submit(fill(&x, 5).after([late])).map(drop))?;
            o.submit(&copy(&x, &y, 1)).map(drop)
        },
        [5, 5],
        [5, 0],
    ),
];

fn worker(setup: Setup, is_loose: bool) -> Worker {
    setup.worker(SimClock::Virtual, |it| it.loose_order = is_loose)
}

#[test]
fn writes_and_predicates_keep_their_place_unless_the_order_is_loose() {
    for setup in [
        Setup::Streamed,
        Setup::Serial,
        Setup::HostBuilt,
        Setup::OnCores,
    ] {
        let workers = [false, true].map(|is_loose| worker(setup, is_loose));
        for (number, (program, in_order, loosely)) in PROGRAMS.into_iter().enumerate() {
            let results = workers.each_ref().map(|worker| {
                run_on_zeros(worker, program, set, &CallConfig::default()).unwrap()[..2].to_vec()
            });
            assert_eq!(results, [in_order, loosely], "program {number}");
        }
    }
}

#[test]
fn readers_run_side_by_side() {
    fn program(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        let x = data.index(0)?;
        o.submit(&fill(&x, 3))?;
        for reader in 1..=40 {
            o.submit(&copy(&x, &data.index(reader)?, SLOW))?;
        }
        o.submit(&fill(&x, 4)).map(drop)
    }
    for setup in Setup::MAIN {
        let worker = worker(setup, false);
        let mut data = [0u32; 41];
        let args = Args::new().inout(&mut data, &[41]);
        let outcome = worker.run(
            &register(&worker, program, set),
            args,
            &CallConfig::default(),
        );
        assert!(
            outcome.unwrap().virtual_time.unwrap() < Duration::from_micros(2 * u64::from(SLOW))
        );
        assert_eq!((data[0], &data[1..]), (4, &[3; 40][..]));
    }
}

const STEPS: usize = 400;

/// Twice over, appends a row to a cache and sums the rows so far.
fn cache(o: &mut Orchestration) -> Result {
    let [rows, sums] = o.tensors()?;
    for step in 0..2 * STEPS {
        o.scope(|o| {
            let row = step % STEPS;
            o.submit(&fill(&rows.index(row)?, step as u32))?;
            let micros = (step * 7 % 50) as u32;
            o.submit(&copy(
                &rows.slice(0, 0..row + 1)?,
                &sums.index(step)?,
                micros,
            ))
            .map(drop)
        })?;
    }
    Ok(())
}

#[test]
fn a_growing_cache_is_right_with_few_edges() {
    for setup in Setup::MAIN {
        let worker = worker(setup, false);
        let folder = tempfile::tempdir().unwrap();
        let mut config = CallConfig::default();
        if cfg!(feature = "dfx") {
            config.enable_dep_gen = true;
            config.enable_chip_swimlane = 4;
            config.output_prefix = folder.path().into();
        }
        let mut rows = [0u32; STEPS];
        let mut sums = [0u32; 2 * STEPS];
        let args = Args::new()
            .inout(&mut rows, &[STEPS])
            .inout(&mut sums, &[2 * STEPS]);
        let outcome = worker.run(&register(&worker, cache, set), args, &config);
        assert_eq!(outcome.unwrap().tasks, 4 * STEPS as u64);
        for (step, sum) in sums.into_iter().enumerate() {
            assert_eq!(sum as usize, (step - step % STEPS..=step).sum::<usize>());
        }
        #[cfg(feature = "dfx")]
        {
            let deps = recorded::deps(folder.path());
            assert!(deps.edges().len() < 100 * STEPS, "{}", deps.edges().len());
            assert!(deps.tasks().len() > deps.submitted() && deps.submitted() == 4 * STEPS);
            let report = recorded::report(folder.path());
            assert_eq!(report["warnings"], serde_json::json!([]));
            let graph = report["questions"][5]["answer"].as_str().unwrap();
            assert!(
                graph.starts_with("1600 tasks") && graph.ends_with("no hazard found"),
                "{graph}"
            );
        }
    }
}

#[test]
fn the_orchestration_sets_each_cell_before_a_task_reads_it() {
    const CELLS: usize = 4000;
    fn program<const UNTRACKED: bool>(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        for index in 0..CELLS {
            o.write(&data, &[index], index as u32)?;
            let from = data.index(index)?;
            let from = if UNTRACKED { from.manual_dep() } else { from };
            o.submit(&copy(&from, &data.index(CELLS + index)?, 1))?;
        }
        // That one has a reader, which cannot run yet.
        match o.scalar::<u8>(0)? {
            0 => Ok(()),
            _ => o.write(&data, &[CELLS / 2], 0u32),
        }
    }
    let worker = worker(Setup::HostBuilt, false);
    for program in [program::<false>, program::<true>] {
        let callable = register(&worker, program, set);
        let mut data = vec![0u32; 2 * CELLS];
        let mut run = |writes_again: u8| {
            let args = Args::new()
                .inout(&mut data, &[2 * CELLS])
                .scalar(writes_again);
            worker.run(&callable, args, &CallConfig::default())
        };
        assert_says(&run(1).unwrap_err(), &["must wait for task t2000"]);
        run(0).unwrap();
        assert!(data[CELLS..].iter().copied().eq(0..CELLS as u32));
    }
}

#[test]
fn a_write_to_an_input_of_the_run_is_refused() {
    let cases: [(OrchestrationFn, KernelFn, &str); 4] = [
        (
            |o| {
                o.submit(&copy(&o.tensor(0)?, &o.tensor(1)?.index(1)?, 1))
                    .map(drop)
            },
            set,
            "a write to its tensor 1, but that is the run's tensor 1, which is an input",
        ),
        (
            |o| o.manual_scope(|o| o.submit(&fill(&o.tensor(1)?.manual_dep(), 1)).map(drop)),
            set,
            "a write to its tensor 0, but that is the run's tensor 1",
        ),
        (
            |o| o.write(&o.tensor(1)?, &[0], 1u32),
            set,
            "writes an element of a tensor, but that is the run's tensor 1",
        ),
        (
            |o| o.submit(Task::aiv(0).no_dep(&o.tensor(1)?)).map(drop),
            |k| k.store(&k.tensor(0)?, &[1u32; 2]),
            "a tensor that the run was given as an input",
        ),
    ];
    for setup in [Setup::Streamed, Setup::HostBuilt] {
        let worker = worker(setup, false);
        for (program, kernel, words) in cases {
            let mut first = [0u32; 2];
            let args = Args::new().inout(&mut first, &[2]).input(&[0u32; 2], &[2]);
            let error = worker.run(&register(&worker, program, kernel), args, &rings(0, 0, 0));
            let error = error.unwrap_err();
            assert_says(&error, &[words, "program_order.rs:"]);
            assert!(words.contains("given") || error.status() == Some(Status::InvalidArgs));
        }
    }
}

#[test]
fn an_input_is_ordered_against_an_argument_with_the_same_bytes() {
    fn program(o: &mut Orchestration) -> Result {
        let [data, alias] = o.tensors()?;
        let [x, seen] = [data.index(0)?, alias.index(0)?];
        let late = delay(o)?;
        o.submit(fill(&x, 5).after([late]))?;
        o.submit(&copy(&seen, &data.index(1)?, 1))?;
        let late = delay(o)?;
        o.submit(copy(&seen, &data.index(2)?, 1).after([late]))?;
        o.submit(&fill(&x, 9)).map(drop)
    }
    for setup in Setup::MAIN {
        let worker = worker(setup, false);
        let buffer = worker.upload(&[0u32; 128], &[128]).unwrap();
        let args = Args::new().device(&buffer).device_input(&buffer);
        (worker.run(
            &register(&worker, program, set),
            args,
            &CallConfig::default(),
        ))
        .unwrap();
        assert_eq!(buffer.to_vec::<u32>().unwrap()[..3], [9, 5, 5]);
    }
}

#[cfg(feature = "dfx")]
mod recorded {
    use std::path::Path;

    use serde_json::Value;
    use simpler_analysis::report;
    use simpler_capture::deps::{Deps, EdgeSource, Reason};

    use super::*;
    use crate::setups::swimlane_into;

    pub(super) fn deps(folder: &Path) -> Deps {
        Deps::read(&folder.join("deps.json")).unwrap()
    }

    pub(super) fn report(folder: &Path) -> Value {
        let mut options = report::Options::default();
        options.input = Some(folder);
        serde_json::to_value(report::write(options).unwrap()).unwrap()
    }

    fn record(worker: &Worker, program: OrchestrationFn) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let mut config = swimlane_into(folder.path());
        config.enable_dep_gen = true;
        run_on_zeros(worker, program, set, &config).unwrap();
        folder
    }

    #[test]
    fn each_edge_has_its_reason_and_without_it_is_a_hazard() {
        use Reason::{Predicate, ReadAfterWrite, WriteAfterRead, WriteAfterWrite};
        let reasons = [
            WriteAfterRead,
            WriteAfterWrite,
            Predicate,
            WriteAfterRead,
            ReadAfterWrite,
        ];
        for setup in [Setup::Streamed, Setup::HostBuilt] {
            let workers = [false, true].map(|is_loose| worker(setup, is_loose));
            for ((program, ..), expected) in PROGRAMS.into_iter().zip(reasons) {
                let found = workers.each_ref().map(|worker| {
                    let folder = record(worker, program);
                    let deps = deps(folder.path());
                    let reasons = deps.edges().iter().filter_map(|edge| match edge.source {
                        EdgeSource::TensorMap { reason, .. } => Some(reason),
                        _ => None,
                    });
                    let hazards = crate::setups::hazards_in(folder.path());
                    (Vec::from_iter(reasons), hazards.first().count())
                });
                assert_eq!(found, [(vec![expected], 0), (vec![], 1)]);
            }
        }
    }

    /// Ten independent steps pass through one scratch cell, or through one each.
    fn steps<const SHARED: bool>(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        for step in 0..10 {
            let scratch = data.index(if SHARED { 20 } else { 20 + step })?;
            o.submit(&fill(&scratch, 1))?;
            o.submit(&copy(&scratch, &data.index(step)?, 99))?;
        }
        Ok(())
    }

    #[test]
    fn the_report_names_the_view_whose_reuse_lengthens_the_chain() {
        let worker = worker(Setup::Streamed, false);
        assert_eq!(
            report(record(&worker, steps::<false>).path())["reuse"],
            Value::Null
        );
        let reuse = &report(record(&worker, steps::<true>).path())["reuse"];
        let [long, short] = ["chain_ns", "data_chain_ns"].map(|it| reuse[it].as_f64().unwrap());
        assert!((9.5..10.5).contains(&(long / short)), "{reuse}");
        assert_eq!((&reuse["waits"], &reuse["arg"]), (&9.into(), &0.into()));
        assert_eq!(reuse["reason"], "write_after_read");
        assert_eq!(reuse["view"], "[1] at element 20 of T0");
        assert!(reuse["try"].as_str().unwrap().contains("no_dep"));
    }
}
