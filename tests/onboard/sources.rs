//! C and C++ sources, built by the recipes for CANN's compilers and run on the real images.

use std::fs;

use simpler::{Args, CallConfig, CoreKind, Error, Runtime, Sources, Worker, WorkerConfig};

use crate::{Machine, on, platform};

/// In the peer's API.
const ADD: &str = r#"#include "intrinsic.h"
    #include "tensor.h"
    extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
        auto *tensor = reinterpret_cast<__gm__ ChipTensor *>(args[0]);
        auto *data = reinterpret_cast<__gm__ float *>(tensor->buffer.addr) + tensor->start_offset;
        for (uint32_t i = get_block_idx(args); i < tensor->shapes[0]; i += get_block_num(args)) {
            data[i] += from_u64<float>(args[1]);
        }
        simpler_write_back(args);
    }"#;

const IN_C: &str = "#include <assert.h>
    #include <simpler/orchestration.h>
    SIMPLER_ORCHESTRATION(entry) {
        const simpler_tensor half = simpler_slice(&simpler_run_tensor(0), 0, 16, 32, 1);
        assert(simpler_run_scalar(0).bits);
        simpler_task task = simpler_aiv(0);
        simpler_inout(&task, &half);
        simpler_add_scalar(&task, simpler_run_scalar(0));
        simpler_submit(&task);
    }";

const IN_CPP: &str = r#"#include <stdexcept>
    #include "pto_orchestration_api.h"
    extern "C" void entry(const ChipTaskArgs &run) {
        const ChipTensor half = run.tensor(0).ref().slice(0, 16, 32);
        PTO2_SCOPE_GUARD();
        if (run.scalar(0) == 0) throw std::runtime_error("nothing to add");
        CoreTaskArgs args;
        args.add_inout(half);
        args.add_scalar(run.scalar(0));
        rt_submit_aiv_task(0, args);
    }"#;

/// The orchestration in `file` must complain of a scalar of 0, and add any other to half the data.
fn assert_adds(runtime: Runtime, file: &str, source: &str, complaint: &str) {
    fs::write("add.cpp", ADD).unwrap();
    fs::write(file, source).unwrap();
    let sources = Sources::new("half", file, "entry")
        .kernel(0, "add", CoreKind::Aiv, "add.cpp")
        .cache_dir("cache");
    let mut config = WorkerConfig::default();
    config.runtime = runtime;
    let worker = Worker::with_config(platform(), config).unwrap();
    // SAFETY: they touch only the run's tensor.
    let callable = unsafe { sources.compile(platform(), runtime) }.unwrap();
    let callable = worker.register(callable).unwrap();
    let run = |scalar: f32| {
        let mut data = [1f32; 32];
        let args = Args::new().inout(&mut data, &[32]).scalar(scalar);
        worker.run(&callable, args, &CallConfig::default())?;
        Ok::<_, Error>(data)
    };
    let error = run(0.0).unwrap_err().to_string();
    assert!(error.contains(complaint), "{error}");
    assert_eq!(run(2.0).unwrap(), [[1.0; 16], [3.0; 16]].as_flattened());
}

#[test]
fn an_exception_on_the_aicpu_fails_only_its_run() {
    let body = || {
        let complaint = "it threw an exception: nothing to add";
        assert_adds(Runtime::default(), "graph.cpp", IN_CPP, complaint);
    };
    on(|| Machine::new("a2a3"), body);
}

#[test]
fn a_failed_assertion_fails_only_its_run_on_either_runtime() {
    let body = || {
        for runtime in [Runtime::TensormapAndRingbuffer, Runtime::HostBuildGraph] {
            assert_adds(runtime, "graph.c", IN_C, "graph.c:5: an assertion failed");
        }
    };
    on(|| Machine::new("a5"), body);
}
