//! What a run on an NPU sees of the runs before it, and who holds the NPU.

use simpler::device::{Orchestration, Result};
use simpler::{Args, CallConfig, Callable, Platform, Runtime, Worker, WorkerConfig};

use crate::{Machine, assert_works, on, platform, run_vector, vector};

#[test]
fn an_output_is_cleared_on_the_device() {
    fn nothing(_: &mut Orchestration) -> Result {
        Ok(())
    }
    let ran = on(
        || Machine::new("a2a3"),
        || {
            let mut config = WorkerConfig::default();
            config.runtime = Runtime::HostBuildGraph;
            let worker = Worker::with_config(platform(), config).unwrap();
            let nothing = worker.register(Callable::new("nothing", nothing)).unwrap();
            let mut output = [7u32; 3072];
            let secrets = Args::new().input(&[4242u32; 4096], &[4096]);
            for args in [secrets, Args::new().output(&mut output, &[3072])] {
                worker.run(&nothing, args, &CallConfig::default()).unwrap();
            }
            assert_eq!(output, [0; 3072]);
        },
    );
    ran.inspect(|ran| assert_eq!(ran.count("aclrtMemset size=12288 "), 1));
}

#[test]
fn a_heap_is_cleared_whole_once_and_then_as_far_as_the_last_run_used_it() {
    let ran = on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let vector = worker.register(vector()).unwrap();
            let mut config = CallConfig::default();
            config.runtime_env.ring_heap = [3 << 20; 4];
            (0..2).for_each(|_| run_vector(&worker, &vector, &config).unwrap());
        },
    );
    let Some(ran) = ran else { return };
    // The sizes that are cleared before each launch, at the addresses of the heaps.
    let mut heaps = Vec::new();
    let mut cleared = [0; 2];
    for (run, calls) in ran.calls.split("rtKernelLaunchWithHandleV2").enumerate() {
        for line in calls
            .lines()
            .filter_map(|it| it.strip_prefix("aclrtMemset size="))
        {
            let (size, address) = line.split_once(' ').unwrap();
            let size: u64 = size.parse().unwrap();
            heaps.extend((size == 3 << 20).then_some(address));
            cleared[run] += if heaps.contains(&address) { size } else { 0 };
        }
    }
    // `vector` has four outputs, each of which is padded to 1 KiB.
    assert_eq!(cleared, [4 * (3 << 20), 4 << 10]);
}

#[test]
fn closing_frees_the_npu_although_a_buffer_is_left() {
    on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let left = worker.upload(&[1u8], &[1]).unwrap();
            assert_works(&worker);
            worker.close();
            assert_works(&Worker::new(platform()).unwrap());
            let error = left.to_vec::<u8>().unwrap_err();
            assert!(error.to_string().contains("has been closed"), "{error}");
        },
    );
}

#[test]
fn only_a_choice_that_names_no_device_falls_back() {
    on(
        || {
            Machine::new("a5").with(
                "FAKE_CANN_FAIL",
                "aclrtGetDeviceCount:1,aclrtGetDeviceCount:2",
            )
        },
        || {
            let cause = Platform::choose(Some(0)).unwrap_err();
            let said = format!("running on the simulator, platform a2a3sim, since {cause}");
            assert_eq!(Platform::choose(None).unwrap().to_string(), said);
        },
    );
}

#[test]
fn a_choice_names_the_npu_that_it_found() {
    on(
        || Machine::new("a5"),
        || {
            let said = [None, Some(1)].map(|it| Platform::choose(it).unwrap().to_string());
            assert_eq!(
                said,
                [0, 1].map(|it| format!("running on NPU {it}, platform a5"))
            );
            Platform::choose(Some(99)).unwrap_err();
        },
    );
}
