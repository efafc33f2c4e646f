//! Labels of tasks and tensors, in errors and in `deps.json`.

use std::time::Duration;

use simpler::device::{Kernel, KernelFn, Orchestration, OrchestrationFn, Result, Task};
use simpler::{Args, CallConfig, DataType, Error, SimClock, Worker};

use crate::setups::{Setup, on_both_clocks};
use crate::{assert_says, increment, register, rings, worker};

/// The error of a run on the input `weights` and the inout `state`.
fn failure(
    worker: &Worker,
    graph: OrchestrationFn,
    kernel: KernelFn,
    config: &CallConfig,
) -> Error {
    let mut state = [0u32; 4];
    let args = (Args::new().input(&[1u32; 4], &[4]).label("weights"))
        .inout(&mut state, &[4])
        .label("state");
    let callable = register(worker, graph, kernel);
    worker.run(&callable, args, config).unwrap_err()
}

/// One task on `state`, labelled `layer7` if `IS_LABELLED`.
fn one_task<const IS_LABELLED: bool>(o: &mut Orchestration) -> Result {
    let state = o.tensor(1)?;
    let mut task = Task::aiv(0);
    if IS_LABELLED {
        task.label(format_args!("layer{}", 7));
    }
    o.submit(task.inout(&state)).map(drop)
}

#[test]
fn a_failed_kernel_is_named_by_the_label_of_this_run_alone() {
    let overreach: KernelFn = |k| k.tensor(0)?.slice(0, 2..9).map(drop);
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let worker = setup.worker(clock, |_| {});
        let error = failure(&worker, one_task::<true>, overreach, &CallConfig::default());
        assert_says(
            &error,
            &[r#"task t0 ("layer7") on"#, r#"UINT32 [4] ("state")"#],
        );
        let error = failure(
            &worker,
            one_task::<false>,
            overreach,
            &CallConfig::default(),
        );
        assert!(
            matches!(error, Error::Kernel { label: None, .. }),
            "{error}"
        );
    }
}

#[test]
fn a_hung_kernel_is_named_by_its_label() {
    fn hang(_: &Kernel) -> Result {
        loop {
            std::thread::park();
        }
    }
    std::thread::scope(|scope| {
        for clock in [SimClock::Wall, SimClock::Virtual] {
            scope.spawn(move || {
                let timeout = Duration::from_secs(1);
                let worker = Setup::Streamed.worker(clock, |it| it.scheduler_timeout = timeout);
                let error = failure(&worker, one_task::<true>, hang, &CallConfig::default());
                assert_says(&error, &[r#"has not returned in task t0 ("layer7")"#]);
            });
        }
    });
}

#[test]
fn a_refused_submit_names_its_task_and_tensor() {
    let cases: [(OrchestrationFn, &str); 5] = [
        (
            |o| {
                let row = o.tensor(0)?.index(1)?.with_label("row");
                o.submit(Task::aiv(0).label("step").inout(&row)).map(drop)
            },
            r#"task "step": the task declares a write to its tensor 0 ("row"), but that is the run's tensor 0 ("weights")"#,
        ),
        (
            |o| {
                o.submit(Task::aiv(0).blocks(0).label("a\n\u{1b}\0"))
                    .map(drop)
            },
            "task \"a\\n\\u{1b}\u{fffd}\": a task has from 1",
        ),
        (
            |o| (0..9).try_for_each(|i| o.submit(Task::dummy().label(i)).map(drop)),
            r#"it ran out at task "7""#,
        ),
        (
            |o| {
                let mut task = Task::allocation();
                task.output(DataType::Uint32, &[256]).label("kv");
                let first = o.scope(|o| o.submit(&task)?.output(0))?;
                (0..9).try_for_each(|_| o.scope(|o| o.submit(&task).map(drop)))?;
                o.submit(Task::aiv(0).inout(&first)).map(drop)
            },
            r#"an output ("kv") of task r1t0 is used after"#,
        ),
        (
            |o| o.tensor(0)?.view(&[4], &[1]).map(drop),
            r#"of a tensor that is UINT32 [4] ("weights")"#,
        ),
    ];
    let worker = worker();
    for (graph, expected) in cases {
        let error = failure(&worker, graph, increment, &rings(8, 4096, 8));
        assert_says(&error, &[expected]);
    }
}

#[test]
fn a_read_that_cannot_wait_names_the_task_that_it_needs() {
    let graph: OrchestrationFn = |o| {
        one_task::<true>(o)?;
        let state = o.tensor(1)?;
        o.read::<u32>(&state, &[0]).map(drop)
    };
    let worker = Setup::HostBuilt.worker(SimClock::Wall, |_| {});
    let error = failure(&worker, graph, increment, &CallConfig::default());
    assert_says(
        &error,
        &[r#"element ("state") it must wait for task t0 ("layer7")"#],
    );
}

#[test]
fn the_host_names_a_bad_argument_and_refuses_a_label_of_nothing() {
    let worker = worker();
    let callable = register(&worker, |_| Ok(()), increment);
    for (args, expected) in [
        (
            Args::new().input(&[0u8; 3], &[4]).label("mask"),
            r#"tensor argument 0 ("mask") "#,
        ),
        (
            Args::new().label("early"),
            r#"label "early" comes before any tensor"#,
        ),
    ] {
        let error = worker.run(&callable, args, &CallConfig::default());
        assert_says(&error.unwrap_err(), &[expected]);
    }
}

#[test]
fn a_label_crosses_to_a_chips_process() {
    use simpler::node::{self, ChipFunction, Tensor};
    let worker = node::Worker::new(simpler::Platform::A2a3Sim, &[0]).unwrap();
    let graph: OrchestrationFn = |o| o.tensor(0)?.slice(0, 2..9).map(drop);
    let function = ChipFunction::new(simpler::Callable::new("test", graph)).unwrap();
    let cells = Tensor::zeros(DataType::Uint32, &[4]).unwrap();
    let cache = || node::Args::new().inout(&cells).label("cache");
    for (args, expected) in [
        (cache(), r#"UINT32 [4] ("cache")"#),
        (
            cache().input(&cells),
            r#"tensors 0 ("cache") and 1 of a task overlap"#,
        ),
        (node::Args::new().label("early"), "comes before any tensor"),
    ] {
        let result = worker.run(|graph| graph.submit(&function, 0, args, &CallConfig::default()));
        assert_says(&result.unwrap_err(), &[expected]);
    }
}

#[cfg(feature = "dfx")]
#[test]
fn labels_and_sites_reach_the_graph_and_the_tasks_in_flight() {
    const LINE: u32 = line!() + 4;
    fn graph(o: &mut Orchestration) -> Result {
        let [weights, state] = o.tensors()?;
        let mut first = Task::aiv(0);
        let made = o.submit(first.input(&weights).output_like(&state).label("embed"))?;
        let made = made.output(0)?;
        o.submit(Task::aiv(0).input(&made).inout(&state.with_label("")))?;
        let mut last = Task::aiv(0);
        o.submit(last.inout(&state).label("x".repeat(100)))
            .map(drop)
    }
    let fails_last: KernelFn = |k| k.tensor(1).map(drop);
    for setup in Setup::MAIN {
        let folder = tempfile::tempdir().unwrap();
        let mut config = CallConfig::default();
        config.enable_dep_gen = true;
        config.output_prefix = folder.path().into();
        failure(
            &setup.worker(SimClock::Virtual, |_| {}),
            graph,
            fails_last,
            &config,
        );

        let read = |name| -> serde_json::Value {
            serde_json::from_slice(&std::fs::read(folder.path().join(name)).unwrap()).unwrap()
        };
        let labels = |rows: &serde_json::Value| {
            let rows = rows.as_array().unwrap().iter();
            Vec::from_iter(rows.map(|row| row["label"].as_str().unwrap_or("-").to_owned()))
        };
        let deps = read("deps.json");
        let tasks = &deps["tasks"];
        let cut = "x".repeat(57) + "~df69f5";
        assert_eq!(labels(tasks), ["embed", "-", &cut]);
        assert_eq!(labels(&tasks[0]["args"]), ["weights", "embed"]);
        assert_eq!(labels(&tasks[1]["args"]), ["embed", "-"]);
        assert_eq!(labels(&deps["tensors"]), ["weights", "embed", "-"]);
        assert_eq!(tasks[0]["site"], format!("{}:{LINE}", file!()));
        assert_eq!(labels(&read("capture.json")["in_flight"]), [cut]);
    }
}
