//! Workers, arguments, device buffers and run handles.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, DataType, Platform, Worker, WorkerConfig};

use crate::{assert_says, increment, register, run_chain, run_on_zeros, worker, worker_with};

fn increment_each(o: &mut Orchestration) -> Result {
    (0..o.tensor_count())
        .try_for_each(|index| o.submit(Task::aiv(0).inout(&o.tensor(index)?)).map(drop))
}

fn wait_for(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn outputs_come_back_and_may_be_empty() {
    let worker = worker();
    let mut both = [10u32, 20];
    let mut empty = [0u32; 0];
    let args = Args::new()
        .inout(&mut both, &[1, 2])
        .output(&mut empty, &[3, 0]);
    let callable = register(&worker, increment_each, increment);
    assert_eq!(
        worker
            .run(&callable, args, &CallConfig::default())
            .unwrap()
            .tasks,
        2
    );
    assert_eq!(both, [11, 21]);
}

#[test]
fn a_device_buffer_keeps_its_contents_between_runs() {
    let worker = worker();
    let callable = register(&worker, increment_each, increment);
    let buffer = worker.zeros(DataType::Uint32, &[2, 2]).unwrap();
    buffer.write(1, &[5u32, 6]).unwrap();
    let runs = [(); 3].map(|()| {
        worker.submit(
            &callable,
            Args::new().device(&buffer),
            &CallConfig::default(),
        )
    });
    assert_eq!(buffer.to_vec::<u32>().unwrap(), [3, 8, 9, 3]);
    drop(runs);
    drop(worker);
    assert_eq!(buffer.to_vec::<u32>().unwrap(), [3, 8, 9, 3]);
    assert_says(
        &buffer.write(3, &[1u32, 2]).unwrap_err(),
        &["2 UINT32 elements at 3", "of 4 UINT32"],
    );
    assert_says(&buffer.to_vec::<f32>().unwrap_err(), &["FLOAT32"]);
}

#[test]
fn a_buffer_of_any_type_can_be_copied_as_bytes() {
    let buffer = worker().zeros(DataType::Bool, &[3]).unwrap();
    let mut bytes = [9; 3];
    buffer.write_bytes(1, &[1]).unwrap();
    buffer.read_bytes(0, &mut bytes).unwrap();
    assert_eq!(bytes, [0, 1, 0]);
    assert_says(
        &buffer.read_bytes(1, &mut bytes).unwrap_err(),
        &["3 bytes at 1"],
    );
}

#[test]
fn bad_arguments_are_refused_before_the_orchestration_runs() {
    let other = worker();
    let worker = worker();
    let callable = register(&worker, |_| panic!("it ran"), increment);
    let data = [0f32; 6];
    let foreign = other.upload(&[0u8], &[1]).unwrap();
    let cases = [
        (
            Args::new().input(&data, &[6]).input(&data, &[2, 4]),
            "argument 1 has shape [2, 4], which is 8 elements, but its data has 6",
        ),
        (
            Args::new().input(&data, &[1, 1, 1, 1, 2, 3]),
            "1 to 5 dimensions",
        ),
        (
            Args::new().input_bytes(DataType::Fp8E8M0, &[0], &[1]),
            "FP8E8M0, which a2a3sim does not have",
        ),
        (Args::new().device(&foreign), "another worker"),
        (
            (0..129).fold(Args::new(), Args::scalar),
            "at most 256 tensors and 128 scalars",
        ),
    ];
    for (args, message) in cases {
        assert_says(
            &worker
                .run(&callable, args, &CallConfig::default())
                .unwrap_err(),
            &[message],
        );
    }
}

#[test]
fn bad_settings_are_named() {
    let mut config = CallConfig::default();
    config.enable_dep_gen = true;
    let lacks = if cfg!(feature = "dfx") {
        "output_prefix"
    } else {
        "`dfx` feature"
    };
    assert_says(&config.validate().unwrap_err(), &["enable_dep_gen", lacks]);
    config.enable_chip_swimlane = 5;
    assert_says(
        &config.validate().unwrap_err(),
        &["enable_chip_swimlane", "is 5"],
    );

    let mut config = CallConfig::default();
    config.aicpu_thread_num = 5;
    let error = run_on_zeros(&worker(), increment_each, increment, &config).unwrap_err();
    assert_says(&error, &["aicpu_thread_num", "is 5, but a2a3sim has 4"]);
    run_chain(&worker_with(Platform::A5Sim, |_| {}), 5, &config);

    let mut config = WorkerConfig::default();
    config.clusters = Some(25);
    assert_says(
        &Worker::with_config(Platform::A2a3Sim, config).unwrap_err(),
        &["from 1 to 24"],
    );
}

#[test]
fn function_ids_must_be_unique_and_small() {
    let with = |ids: [u16; 2]| {
        let add = |callable: Callable, id| {
            callable.kernel(id, format!("k{id}"), CoreKind::Aiv, increment)
        };
        worker().register(
            ids.into_iter()
                .fold(Callable::new("c", increment_each), add),
        )
    };
    assert_says(&with([3, 3]).unwrap_err(), &["share function id 3"]);
    assert_says(&with([1024, 3]).unwrap_err(), &["\"k1024\"", "below 1024"]);
    assert_eq!(
        with([1023, 3]).unwrap().hid(),
        with([3, 1023]).unwrap().hid()
    );
    assert_ne!(
        with([1023, 3]).unwrap().hid(),
        with([1023, 4]).unwrap().hid()
    );
}

#[test]
fn a_submitted_run_moves_while_the_caller_is_elsewhere() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    static RELEASED: AtomicBool = AtomicBool::new(false);
    fn gated(k: &Kernel) -> Result {
        STARTED.store(true, SeqCst);
        wait_for(|| RELEASED.load(SeqCst));
        increment(k)
    }
    let worker = worker();
    let mut data = [0u32];
    let callable = register(&worker, increment_each, gated);
    let mut run = worker
        .submit(
            &callable,
            Args::new().inout(&mut data, &[1]),
            &CallConfig::default(),
        )
        .unwrap();
    wait_for(|| STARTED.load(SeqCst) && run.progress().submitted == 1);
    assert!(!run.is_done() && !run.wait_timeout(Duration::from_millis(5)));
    RELEASED.store(true, SeqCst);
    assert!(run.wait_timeout(Duration::MAX) && run.is_done());
    assert_eq!(run.wait().unwrap().tasks, 1);
    assert_eq!(data, [1]);
}

#[test]
fn handles_may_be_waited_for_in_any_order_or_dropped() {
    let worker = worker();
    let mut data = [[0u32], [10], [20], [30], [40]];
    let callable = register(&worker, increment_each, increment);
    let submit = |data| {
        worker.submit(
            &callable,
            Args::new().inout(data, &[1]),
            &CallConfig::default(),
        )
    };
    let mut runs: Vec<_> = data
        .iter_mut()
        .map(|data| submit(&mut data[..]).unwrap())
        .collect();
    runs.pop().unwrap().wait().unwrap();
    drop(worker);
    drop(runs);
    assert_eq!(data, [[1], [11], [21], [31], [41]]);
}

#[test]
fn threads_share_a_worker() {
    let worker = &worker();
    let config = &CallConfig::default();
    let callable = &register(worker, increment_each, increment);
    let buffer = &worker.upload(&[0u32], &[1]).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(move || {
                for _ in 0..50 {
                    worker
                        .run(callable, Args::new().device(buffer), config)
                        .unwrap();
                    worker
                        .submit(callable, Args::new().device(buffer), config)
                        .unwrap()
                        .wait()
                        .unwrap();
                }
            });
        }
    });
    assert_eq!(buffer.to_vec::<u32>().unwrap(), [400]);
}

#[test]
fn kernels_run_during_orchestration_and_beside_each_other() {
    static ARRIVED: AtomicU32 = AtomicU32::new(0);
    fn meet(k: &Kernel) -> Result {
        ARRIVED.fetch_add(1, SeqCst);
        wait_for(|| ARRIVED.load(SeqCst) == 2);
        increment(k)
    }
    fn orchestrate(o: &mut Orchestration) -> Result {
        o.submit(Task::aiv(0).inout(&o.tensor(0)?.index(0)?))?;
        wait_for(|| ARRIVED.load(SeqCst) == 1);
        o.submit(Task::aiv(0).inout(&o.tensor(0)?.index(64)?))
            .map(drop)
    }
    let data = run_on_zeros(&worker(), orchestrate, meet, &CallConfig::default()).unwrap();
    assert_eq!((data[0], data[64]), (1, 1));
}

#[test]
fn the_orchestration_reads_what_its_tasks_wrote() {
    fn count_to_five(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        while o.read::<u32>(&data, &[3])? < 5 {
            o.submit(Task::aiv(0).inout(&data))?;
        }
        Ok(())
    }
    let data = run_on_zeros(&worker(), count_to_five, increment, &CallConfig::default());
    assert_eq!(data.unwrap(), [5; 128]);
}
