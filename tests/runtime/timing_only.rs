//! Workers that only time their runs: what they leave out, and that it never steers a run.

use std::time::Duration;

use simpler::device::{Comparison, Kernel, Orchestration, OrchestrationFn, Result, Task};
use simpler::{
    Args, CallConfig, Callable, CoreKind, DataType, Outcome, Platform, SimClock, Sources, Worker,
    WorkerConfig,
};

use crate::setups::Setup;
use crate::{assert_says, register, worker_with};

/// Floats in a tensor that is left out.
const BULK: usize = 1 << 15;
const POISON: u32 = 0x7FFA_7FFA;

fn timing(setup: Setup) -> Worker {
    setup.worker(SimClock::Wall, |config| {
        config.timing_only = true;
        config.clusters = Some(2);
    })
}

/// Takes as many microseconds as its first tensor says, and writes twice that to any of `u32` after it.
fn steered(k: &Kernel) -> Result {
    let count = k.load::<u32>(&k.tensor(0)?)?[0];
    k.declare_cost(Duration::from_micros(count.into()));
    let last = k.tensor(k.tensor_count() - 1)?;
    match k.tensor_count() > 1 && last.data_type() == DataType::Uint32 {
        true => k.store(&last, &[2 * count]),
        false => Ok(()),
    }
}

/// Runs on a length of 100, weights, an integer and a bulk output, and gives the last two.
fn run(worker: &Worker, graph: OrchestrationFn) -> simpler::Result<(Outcome, u32, Vec<f32>)> {
    let callable = Callable::new("test", graph)
        .kernel(0, "subject", CoreKind::Aiv, steered)
        .kernel(1, "product", CoreKind::Aic, steered);
    let callable = worker.register(callable)?;
    let weights = vec![1f32; BULK];
    let mut count = [3u32];
    let mut result = vec![0f32; BULK];
    let args = (Args::new().input(&[100u32], &[1]))
        .input(&weights, &[BULK])
        .label("weights")
        .inout(&mut count, &[1])
        .label("count")
        .output(&mut result, &[BULK]);
    let outcome = worker.run(&callable, args, &CallConfig::default())?;
    Ok((outcome, count[0], result))
}

#[test]
fn lengths_steer_a_timed_run_as_they_do_a_full_one() {
    let graph: OrchestrationFn = |o| {
        let [length, weights, count, result] = o.tensors()?;
        o.submit(Task::aiv(0).input(&length).inout(&count))?;
        for _ in 0..o.read::<u32>(&length, &[0])? / 20 {
            let mut task = Task::aiv(0);
            task.input(&count).input(&weights).inout(&result);
            o.submit(task.predicate(&count, Comparison::Eq, 200))?;
        }
        Ok(())
    };
    for setup in Setup::MAIN {
        let full = setup.worker(SimClock::Virtual, |config| config.clusters = Some(2));
        let (expected, count, _) = run(&full, graph).unwrap();
        assert_eq!(count, 200);
        assert!(expected.virtual_time > Some(Duration::from_micros(100 + 5 * 200)));
        let worker = timing(setup);
        // The second run finds nothing of the first.
        for _ in 0..2 {
            let (timed, count, result) = run(&worker, graph).unwrap();
            assert_eq!(
                (timed.tasks, timed.virtual_time),
                (6, expected.virtual_time)
            );
            assert_eq!(count, POISON);
            assert!(result.iter().all(|it| it.to_bits() == POISON));
        }
    }
}

/// Submits a task that makes `count` from the weights.
fn derive_count(o: &mut Orchestration) -> Result {
    let [length, weights, count, _] = o.tensors()?;
    o.submit(Task::aiv(0).input(&length).input(&weights).inout(&count))?;
    Ok(())
}

#[test]
fn whatever_would_steer_by_a_missing_value_is_refused() {
    let cases: [(OrchestrationFn, &[&str]); 4] = [
        (
            |o| o.read::<f32>(&o.tensor(1)?, &[7]).map(drop),
            &["reads an element (\"weights\")", "timing_only.rs:"],
        ),
        (
            |o| {
                derive_count(o)?;
                o.submit(Task::aiv(0).input(&o.tensor(2)?)).map(drop)
            },
            &["integers of its tensor 0 (\"count\")", "task t0 was to"],
        ),
        (
            |o| {
                derive_count(o)?;
                let [length, _, count, _] = o.tensors()?;
                let mut task = Task::aiv(0);
                task.input(&length).predicate(&count, Comparison::Eq, 200);
                o.submit(&task).map(drop)
            },
            &["the predicate of task t1"],
        ),
        // The gap passes through a small tensor of floats.
        (
            |o| {
                let [length, weights, count, _] = o.tensors()?;
                let mut task = Task::aiv(0);
                task.input(&length).input(&weights);
                let scores = o.submit(task.output(DataType::Float32, &[4]))?.output(0)?;
                o.submit(Task::aiv(0).input(&length).input(&scores).inout(&count))?;
                o.submit(Task::aiv(0).input(&count)).map(drop)
            },
            &["task t1 was to"],
        ),
    ];
    for setup in Setup::MAIN {
        let worker = timing(setup);
        for (graph, words) in cases {
            let error = run(&worker, graph).unwrap_err();
            assert_says(&error, words);
            assert_says(&error, &["timing-only"]);
        }
    }
    let reads_count: OrchestrationFn = |o| {
        derive_count(o)?;
        o.read::<u32>(&o.tensor(2)?, &[0]).map(drop)
    };
    let error = run(&timing(Setup::Streamed), reads_count).unwrap_err();
    assert_says(&error, &["reads an element (\"count\")"]);
}

#[test]
fn tile_instructions_are_skipped_but_for_those_on_known_integers() {
    let folder = tempfile::tempdir().unwrap();
    let [orchestration, kernel] = ["graph.c", "kernel.c"].map(|it| folder.path().join(it));
    std::fs::write(&orchestration, include_str!("libraries/one_task.c")).unwrap();
    std::fs::write(&kernel, include_str!("libraries/skipped.c")).unwrap();
    let sources = Sources::new("skips", orchestration, "one_task")
        .kernel(0, "skipped", CoreKind::Aiv, kernel)
        .cache_dir(folder.path().join("cache"));
    // SAFETY: the kernel touches only its tensors and its own variables.
    let callable = unsafe { sources.compile(Platform::A2a3Sim, Default::default()) }.unwrap();
    let worker = worker_with(Platform::A2a3Sim, |config| config.timing_only = true);
    let callable = worker.register(callable).unwrap();
    let weights = vec![1f32; BULK];
    let args = (Args::new().input(&[7i32; 8], &[8])).input(&weights, &[BULK]);
    worker.run(&callable, args, &CallConfig::default()).unwrap();
}

/// Three tasks in a chain, which each write 32-bit integers. The first reads 8-bit weights, and the
/// second may read scales too.
fn quantised(o: &mut Orchestration, first_is_product: bool, second_scales: bool) -> Result {
    let [length, weights, ..] = o.tensors::<4>()?;
    let mut from = weights.reinterpret(DataType::Int8, &[4 * BULK])?;
    for index in 0..3 {
        let mut task = match index == 0 && first_is_product {
            true => Task::aic(1),
            false => Task::aiv(0),
        };
        task.input(&length).input(&from);
        if index == 1 && second_scales {
            task.input(&weights);
        }
        from = o.submit(task.output(DataType::Int32, &[16]))?.output(0)?;
    }
    Ok(())
}

#[test]
fn sums_of_byte_products_pass_between_tasks_but_a_quantised_routing_does_not() {
    for setup in Setup::MAIN {
        let worker = timing(setup);
        let (sums, ..) = run(&worker, |o| quantised(o, true, false)).unwrap();
        assert_eq!(sums.tasks, 3);
        let from_scaled_sums = run(&worker, |o| quantised(o, true, true));
        assert_says(&from_scaled_sums.unwrap_err(), &["task t1 was to"]);
        let from_bytes = run(&worker, |o| quantised(o, false, false));
        assert_says(&from_bytes.unwrap_err(), &["task t0 was to"]);
    }
}

#[test]
fn an_earlier_runs_poison_does_not_pass_for_a_length() {
    let worker = timing(Setup::Streamed);
    let graph: OrchestrationFn = |o| o.submit(Task::aiv(0).input(&o.tensor(0)?)).map(drop);
    let callable = register(&worker, graph, steered);
    let args = Args::new().input(&[5, POISON], &[2]);
    let error = worker.run(&callable, args, &CallConfig::default());
    assert_says(&error.unwrap_err(), &["an earlier run's poison"]);
}

#[test]
fn device_buffers_may_exceed_the_machine_and_read_back_as_poison() {
    let worker = timing(Setup::Streamed);
    let graph: OrchestrationFn = |o| {
        let [length, weights, count] = o.tensors()?;
        o.submit(Task::aiv(0).input(&length).inout(&count))?;
        o.submit(Task::aiv(0).input(&count).inout(&weights))
            .map(drop)
    };
    let callable = register(&worker, graph, steered);
    let length = worker.upload(&[100u32], &[1]).unwrap();
    let count = worker.upload(&[3u32], &[1]).unwrap();
    let terabyte = (worker.zeros(DataType::Float32, &[1 << 19, 1 << 19])).unwrap();
    let args = (Args::new().device_input(&length))
        .device(&terabyte)
        .device(&count);
    let outcome = worker.run(&callable, args, &CallConfig::default()).unwrap();
    assert!(outcome.virtual_time > Some(Duration::from_micros(300)));
    assert_eq!(length.to_vec::<u32>().unwrap(), [100]);
    assert_eq!(count.to_vec::<u32>().unwrap(), [POISON]);
    count.write(0, &[4u32]).unwrap();
    assert_eq!(count.to_vec::<u32>().unwrap(), [4]);
    let uploaded = worker.upload(&vec![1f32; BULK], &[BULK]).unwrap();
    for buffer in [terabyte, uploaded] {
        let mut element = [0f32];
        buffer.read(BULK - 1, &mut element).unwrap();
        assert_eq!(element[0].to_bits(), POISON);
    }
}

#[test]
fn a_huge_output_keeps_no_old_value_and_takes_no_more_memory() {
    let worker = worker_with(Platform::A2a3Sim, |config| config.timing_only = true);
    let callable = register(&worker, |_| Ok(()), steered);
    let len = 1 << 26;
    let mut cache = vec![0f32; len];
    cache[len / 2] = 5.0;
    let args = Args::new().inout(&mut cache, &[len]);
    let run = worker.submit(&callable, args, &CallConfig::default());
    run.unwrap().wait().unwrap();
    let bits = [0, len / 4, len / 2, len - 1].map(|at| cache[at].to_bits());
    assert_eq!(bits, [POISON, 0, POISON, POISON]);
}

#[test]
fn it_is_refused_where_it_cannot_work() {
    let mut config = WorkerConfig::default();
    config.timing_only = true;
    let error = Worker::with_config(Platform::A2a3, config).unwrap_err();
    assert_says(&error, &["--timing-only", "is for the simulator"]);
    if cfg!(feature = "dfx") {
        let mut config = CallConfig::default();
        config.enable_dump_args = 2;
        config.output_prefix = "unused".into();
        let error = timing(Setup::Streamed).validate(&config).unwrap_err();
        assert_says(&error, &["--timing-only", "--dump-args"]);
    }
}
