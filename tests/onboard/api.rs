//! A worker's life on an NPU: many runs, many threads, faults and hangs.

use std::thread;

use simpler::{Args, CallConfig, Callable, Error, Platform, Worker, WorkerConfig};

use crate::{Machine, assert_works, impatient, on, platform, run_vector, vector};

#[test]
fn runs_overlap_with_buffers_coming_and_going_on_other_threads() {
    on(
        || Machine::new("a5"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let vector = worker.register(vector()).unwrap();
            let config = CallConfig::default();
            thread::scope(|threads| {
                threads
                    .spawn(|| (0..20).for_each(|_| run_vector(&worker, &vector, &config).unwrap()));
                for round in 0..20 {
                    let [a, b, f] = [round as f32, 1., 0.]
                        .map(|value| worker.upload(&[value; 70], &[70]).unwrap());
                    let run = worker
                        .submit(
                            &vector,
                            Args::new().device(&a).device(&b).device(&f),
                            &config,
                        )
                        .unwrap();
                    drop(worker.upload(&[0u8], &[1]).unwrap());
                    run.wait().unwrap();
                    let sum = round as f32 + 1.;
                    assert_eq!(
                        f.to_vec::<f32>().unwrap(),
                        [(sum + 1.) * (sum + 2.) + sum; 70]
                    );
                }
            });
        },
    );
}

#[test]
fn an_outgrown_arena_is_freed_only_where_copies_are_coherent() {
    for (soc, frees) in [("a2a3", 0), ("a5", 1)] {
        let ran = on(
            || Machine::new(soc),
            || {
                let worker = Worker::new(platform()).unwrap();
                let mut config = CallConfig::default();
                let vector = worker.register(vector()).unwrap();
                for window in [16, 64] {
                    config.runtime_env.ring_task_window = [window; 4];
                    run_vector(&worker, &vector, &config).unwrap();
                }
            },
        );
        let Some(ran) = ran else { return };
        let between = ran
            .calls
            .split("rtKernelLaunchWithHandleV2")
            .nth(1)
            .unwrap();
        assert_eq!(between.matches("aclrtFree").count(), frees, "{soc}");
    }
}

#[test]
fn a_copy_of_several_pieces_arrives_whole() {
    on(
        || Machine::new("a2a3"),
        || {
            let data: Vec<u32> = (0..2_500_001).collect();
            let buffer = Worker::new(platform())
                .unwrap()
                .upload(&data, &[data.len()])
                .unwrap();
            assert!(buffer.to_vec::<u32>().unwrap() == data);
        },
    );
}

#[test]
fn each_device_takes_one_worker_at_a_time() {
    let ran = on(
        || Machine::new("a2a3"),
        || {
            let mut second = WorkerConfig::default();
            second.device = 1;
            let workers = [
                Worker::new(platform()),
                Worker::with_config(platform(), second),
            ]
            .map(Result::unwrap);
            let error = Worker::new(platform()).unwrap_err();
            assert!(
                matches!(&error, Error::Unavailable { problem, .. } if problem.starts_with("NPU 0 is busy"))
            );
            let [first, second] = workers;
            assert_works(&first);
            drop(first);
            assert_works(&second);
            assert_works(&Worker::new(platform()).unwrap());
        },
    );
    ran.inspect(|ran| assert_eq!((ran.count("aclInit"), ran.count("aclFinalize")), (1, 1)));
}

#[test]
fn code_for_the_other_kind_of_platform_is_refused() {
    on(
        || Machine::new("a2a3"),
        || {
            let error = Worker::new(platform())
                .unwrap()
                .register(Callable::new("host", |_| Ok(())))
                .unwrap_err();
            assert!(error.to_string().contains("from_library"), "{error}");
            let error = Worker::new(Platform::A2a3Sim)
                .unwrap()
                .register(vector())
                .unwrap_err();
            // The stand-in's kernels are for this machine, unless its device is emulated.
            let cause = match crate::device_arch() == std::env::consts::ARCH {
                true => "built for an NPU",
                false => "but is to run on this machine",
            };
            assert!(error.to_string().contains(cause), "{error}");
        },
    );
}

#[test]
fn a_busy_driver_is_asked_again_three_times() {
    let fail = |count| {
        (1..=count)
            .map(|nth| format!("halMemCtl:{nth}:13"))
            .collect::<Vec<_>>()
            .join(",")
    };
    let run = |count| {
        Machine::new("a2a3")
            .with("FAKE_CANN_FAIL", fail(count))
            .simpler("run vector --platform a2a3")
    };
    run(3).says(0, "correct");
    run(4).says(1, "halMemCtl failed with 13 (DRV_ERROR_BUSY)");
}

#[test]
fn a_hung_call_is_named_and_the_device_comes_back() {
    let ran = on(
        || Machine::new("a2a3").with("FAKE_CANN_HANG", "rtKernelLaunchWithHandleV2:1"),
        || {
            let worker = Worker::with_config(platform(), impatient(1000)).unwrap();
            let kept = worker.upload(&[1u8], &[1]).unwrap();
            let error = run_vector(
                &worker,
                &worker.register(vector()).unwrap(),
                &CallConfig::default(),
            )
            .unwrap_err();
            assert!(
                error
                    .to_string()
                    .contains("rtKernelLaunchWithHandleV2 did not return in 3.6s"),
                "{error}"
            );
            assert_works(&worker);
            assert!(matches!(kept.to_vec::<u8>(), Err(Error::DeviceLost { .. })));
        },
    );
    ran.inspect(|ran| assert_eq!(ran.count("aclrtResetDeviceForce"), 1));
}

#[test]
fn a_hang_while_closing_does_not_keep_the_process() {
    // The first stream to go is the one that the first launch replaces.
    for (call, nth) in [("aclrtDestroyStream", 2), ("aclFinalizeReference", 1)] {
        Machine::new("a2a3")
            .with("FAKE_CANN_HANG", format!("{call}:{nth}"))
            .with("SIMPLER_OPEN_TIMEOUT_MS", "3600")
            .simpler("run vector --platform a2a3")
            .says(0, "correct")
            .says(0, &format!("{call} did not return"));
    }
}

#[test]
fn a_reset_is_tried_three_times_before_the_device_is_called_lost() {
    let run = |resets| {
        let resets = (1..=resets).map(|nth| format!(",aclrtResetDeviceForce:{nth}"));
        let failures = format!("aclrtStreamQuery:1:507018{}", resets.collect::<String>());
        Machine::new("a2a3")
            .with("FAKE_CANN_FAIL", failures)
            .simpler("run vector --platform a2a3")
    };
    let recovered = run(2);
    let lost = run(3);
    assert!(
        !recovered
            .says(1, "507018 (ACL_ERROR_RT_AICPU_EXCEPTION)")
            .text
            .contains("is lost")
    );
    lost.says(
        1,
        "NPU 0 is lost, as resetting it failed: aclrtResetDeviceForce failed",
    );
    assert_eq!(
        [recovered.count("aclFinalize"), lost.count("aclFinalize")],
        [1, 0]
    );
}

#[test]
fn a_device_too_broken_to_be_set_is_reset_all_the_same() {
    let ran = Machine::new("a2a3")
        .with("FAKE_CANN_FAIL", "aclrtStreamQuery:1,aclrtSetDevice:2")
        .simpler("run vector --platform a2a3");
    let mut calls = ran.says(1, "aclrtStreamQuery failed").calls.lines();
    calls.find(|line| line.starts_with("aclrtSetDevice") && line.contains("injected"));
    let next = calls.find(|line| line.starts_with("aclrt"));
    assert!(next.unwrap().starts_with("aclrtResetDeviceForce"));
}
