//! Users' own kernels and orchestration libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use simpler::{
    Args, CallConfig, Callable, CallableHandle, CoreKind, Error, Result, Stall, Status, Worker,
};

use crate::{
    BUILT, Machine, ROOT, assert_works, built_in_kernel, device_arch, images, impatient, on,
    platform, run_vector, succeed, vector_with,
};

/// Compiles a kernel into the current folder, and links it unless `link` is `None`.
fn kernel(name: &str, source: &str, link: Option<&[&str]>) -> PathBuf {
    let [source_file, object, linked] =
        ["cpp", "o", "elf"].map(|extension| format!("{name}.{extension}"));
    fs::write(
        &source_file,
        format!("#include <simpler/kernel.h>\n{source}"),
    )
    .unwrap();
    let flags = [
        "-c",
        "--cce-aicore-arch=dav-c220-vec",
        "-I",
        &format!("{ROOT}/include"),
        &source_file,
        "-o",
        &object,
    ];
    succeed(Command::new(BUILT[0].join("bin/ccec")).args(flags));
    let Some(flags) = link else {
        return object.into();
    };
    succeed(Command::new(BUILT[0].join("bin/ld.lld")).args(flags).args([
        "-e",
        "kernel_entry",
        &object,
        "-o",
        &linked,
    ]));
    linked.into()
}

/// Compiles a C library for the device into the current folder.
fn c_library(name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let source_file = format!("{name}.c");
    let library = format!("{name}.so");
    fs::write(&source_file, source).unwrap();
    let compiler = if device_arch() == std::env::consts::ARCH {
        "cc".into()
    } else {
        format!("{}-linux-gnu-gcc", device_arch())
    };
    succeed(
        Command::new(compiler)
            .args(["-shared", "-fPIC", &source_file, "-o", &library])
            .args(flags),
    );
    library.into()
}

/// A machine that has `onboard/images/faults` as `libfaults.so`.
pub(crate) fn machine_with_rust_library() -> Machine {
    let machine = Machine::new("a2a3");
    let mut build = Command::new(format!("{ROOT}/scripts/build-images.sh"));
    build
        .env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"))
        .env("ASCEND_HOME_PATH", &BUILT[0])
        // As a user's crate is built, which leaves it more imports than the images have.
        .env("CARGO_PROFILE_RELEASE_LTO", "false");
    let example = format!("{ROOT}/onboard/images/faults");
    succeed(
        build
            .args(["--arch", &device_arch(), "--library", &example, "--out"])
            .arg(machine.path("")),
    );
    machine
}

pub(crate) fn register(
    worker: &Worker,
    library: impl AsRef<Path>,
    symbol: &str,
) -> Result<CallableHandle> {
    // SAFETY: whatever it does, it does in the stand-in's own process.
    worker.register(unsafe {
        Callable::from_library(symbol, library.as_ref(), symbol).kernel_file(
            0,
            "add_scalar",
            CoreKind::Aiv,
            built_in_kernel("add_scalar"),
        )
    })
}

fn fail(worker: &Worker, library: impl AsRef<Path>, symbol: &str) -> Error {
    let callable = register(worker, library, symbol);
    callable
        .and_then(|it| worker.run(&it, Args::new(), &CallConfig::default()))
        .unwrap_err()
}

#[track_caller]
fn assert_says(error: &Error, expected: &str) {
    assert!(error.to_string().contains(expected), "{error}");
}

#[test]
fn a_rust_library_submits_reads_fails_panics_and_hangs() {
    let ran = on(machine_with_rust_library, || {
        let worker = Worker::with_config(platform(), impatient(1500)).unwrap();
        let library = "libfaults.so";
        let count_up = register(&worker, library, "count_up").unwrap();
        let mut x = [0.5f32, 10.];
        let outcome = worker.run(
            &count_up,
            Args::new().inout(&mut x, &[2]).scalar(3f32),
            &CallConfig::default(),
        );
        assert_eq!((outcome.unwrap().tasks, x), (6, [3.5, 13.]));

        let error = fail(&worker, library, "refuses");
        assert!(
            matches!(&error, Error::Orchestration { site: Some(site), message, .. } if site.contains("lib.rs:") && message == "not today"),
            "{error}"
        );
        assert_says(
            &fail(&worker, library, "count_up"),
            "asked for 1 tensors, but the number given is 0",
        );

        let error = fail(&worker, library, "panics");
        assert_says(&error, "it panicked: index out of bounds");
        assert!(
            matches!(&error, Error::Escalated { then, .. } if matches!(**then, Error::Driver { code: 507_018, .. })),
            "{error}"
        );
        assert_eq!(error.status(), Some(Status::ExplicitOrchFatal));

        let error = fail(&worker, library, "never_returns");
        assert!(
            matches!(
                error,
                Error::Timeout {
                    stall: Stall::Orchestration,
                    ..
                }
            ),
            "{error}"
        );
        assert_works(&worker);
    });
    ran.inspect(|ran| assert_eq!(ran.count("aclrtResetDeviceForce"), 2));
}

#[test]
fn every_form_of_task_runs_on_the_real_images() {
    on(machine_with_rust_library, || {
        let source = "SIMPLER_KERNEL {
            const simpler::Tensor<uint64_t> cells(args[0]);
            const int block = *reinterpret_cast<int *>(args[48]), lane = *reinterpret_cast<int *>(args[49]);
            *cells.at(3 * block + (args[1] ? LANE : 0)) += args[2];
            simpler::write_back(args);
        }";
        let [cube, vector] = [("cube", "0"), ("vector", "1 + lane")].map(|(name, lane)| {
            kernel(
                name,
                &source
                    .replace("LANE", lane)
                    .replace("const int", "[[maybe_unused]] const int"),
                Some(&[]),
            )
        });
        // SAFETY: whatever they do, they do in the stand-in's own process.
        let callable = unsafe {
            Callable::from_library("forms", "libfaults.so", "forms")
                .kernel_file(0, "cube", CoreKind::Aic, cube)
                .kernel_file(1, "vector", CoreKind::Aiv, vector)
        };
        let worker = Worker::new(platform()).unwrap();
        let mut cells = [0u64; 15 * 8];
        let args = Args::new().inout(&mut cells, &[15, 8]);
        worker
            .run(
                &worker.register(callable).unwrap(),
                args,
                &CallConfig::default(),
            )
            .unwrap();
        let firsts: Vec<_> = cells.iter().step_by(8).copied().collect();
        assert_eq!(
            firsts,
            [
                1111, 110, 110, 111, 110, 110, 11, 10, 10, 11, 10, 10, 11, 10, 7
            ]
        );
    });
}

#[test]
fn a_library_that_the_device_could_not_use_is_refused() {
    on(
        || Machine::new("a5"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let entry = "int entry(unsigned *table) { return 100 + table[1]; }";
            let version = "const unsigned SIMPLER_TABLE_VERSION = 1;";
            let new_glibc =
                "void *dlopen(const char *, int); void *open_it(void) { return dlopen(0, 1); }";
            for (name, source, flags, expected) in [
                (
                    "plain",
                    format!("{version}{entry}"),
                    &[][..],
                    "its entry returned 101",
                ),
                (
                    "later",
                    format!("{}{entry}", version.replace('1', "2")),
                    &[],
                    "built for version 2 of the table, not 1",
                ),
                (
                    "bare",
                    entry.to_owned(),
                    &[],
                    "bare.so does not export \"SIMPLER_TABLE_VERSION\"",
                ),
                (
                    "empty",
                    version.to_owned(),
                    &[],
                    "empty.so does not export \"entry\"",
                ),
                (
                    "new",
                    format!("{version}{entry}{new_glibc}"),
                    &[],
                    "new.so imports dlopen@GLIBC_2.34",
                ),
                (
                    "open",
                    format!("{version}int other(void); int entry(void) {{ return other(); }}"),
                    &[],
                    "open.so imports other,",
                ),
                (
                    "linked",
                    format!("{version}{entry}"),
                    &["-Wl,--no-as-needed", "-lresolv"],
                    "imports libresolv.so.2",
                ),
            ] {
                assert_says(
                    &fail(&worker, c_library(name, &source, flags), "entry"),
                    expected,
                );
            }
            assert_says(
                &fail(&worker, "absent.so", "entry"),
                "cannot read absent.so",
            );
            assert_says(&fail(&worker, images(), "entry"), "is not a plain file");
            assert_works(&worker);
        },
    );
}

const NOTHING: &str = "SIMPLER_KERNEL { (void)args; }";

fn with_block_local(bytes: usize) -> String {
    format!("__attribute__((section(\".bl_uninit\"))) char local[{bytes}]; {NOTHING}")
}

#[test]
fn data_that_a_kernel_does_not_use_is_no_reason_to_refuse_it() {
    on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let add = fs::read_to_string(format!("{ROOT}/device/workloads/cce/vector/add.aiv.cpp"));
            let source = format!("__attribute__((weak)) long unused = 1;\n{}", add.unwrap());
            let flags = ["--emit-relocs", "--defsym=simpler_for_a2a3_aiv=0"];
            let add = vector_with(kernel("add", &source, Some(&flags)));
            let add = worker.register(add).unwrap();
            run_vector(&worker, &add, &CallConfig::default()).unwrap();
            let local = kernel("local", &with_block_local(64), Some(&flags));
            worker.register(vector_with(local)).unwrap();
        },
    );
}

#[test]
fn a_kernel_that_would_not_run_as_bare_text_is_refused() {
    on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::new(platform()).unwrap();
            let helper = "__attribute__((noinline)) void help(int64_t *x) { *x = 1; }";
            let calls = format!("{helper} SIMPLER_KERNEL {{ help(args); }}");
            let table = "static const int table[] = {3, 1, 4, 1, 5}; SIMPLER_KERNEL { *args = table[*args]; }";
            let apart = format!(
                "__attribute__((section(\".text.help\"))) {helper} SIMPLER_KERNEL {{ *args = 2; }}"
            );
            for (file, expected) in [
                (
                    kernel("unlinked", &calls, None),
                    "unlinked.o has relocations left in .rela.text",
                ),
                (
                    kernel("second", &calls, Some(&[])),
                    "bytes into .text, not first",
                ),
                (kernel("table", table, Some(&[])), "has data in .rodata"),
                (
                    kernel("listed", table, Some(&["--emit-relocs"])),
                    " in .rodata, but only .text reaches the device",
                ),
                (
                    kernel("roomy", &with_block_local(65), Some(&[])),
                    "has 65 bytes of block-local variables, and the cores keep 64",
                ),
                (
                    kernel("a5", NOTHING, Some(&["--defsym=simpler_for_a5_aiv=0"])),
                    "a5.elf was compiled for an a5, and this NPU is an a2a3",
                ),
                (
                    kernel("aic", NOTHING, Some(&["--defsym=simpler_for_a2a3_aic=0"])),
                    "was compiled for an aic core, but is registered for an aiv core",
                ),
                (
                    kernel("apart", &apart, None),
                    "has code outside .text, in .text.help",
                ),
                (
                    kernel("nameless", helper, None),
                    "has no symbol kernel_entry",
                ),
                ("nameless.cpp".into(), "is not a whole 64-bit ELF file"),
            ] {
                assert_says(&worker.register(vector_with(file)).unwrap_err(), expected);
            }
        },
    );
}

#[test]
fn kernels_that_crash_or_hang_cost_one_reset_each() {
    let ran = on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::with_config(platform(), impatient(1500)).unwrap();
            let run = |name, body| {
                let file = kernel(name, &format!("SIMPLER_KERNEL {{ {body} }}"), Some(&[]));
                run_vector(
                    &worker,
                    &worker.register(vector_with(file)).unwrap(),
                    &CallConfig::default(),
                )
                .unwrap_err()
            };
            assert_says(
                &run(
                    "crash",
                    "*reinterpret_cast<volatile int *>(args[49] >> 60) = 1;",
                ),
                "507035 (ACL_ERROR_RT_VECTOR_CORE_EXCEPTION)",
            );
            assert_works(&worker);
            assert_says(
                &run("hang", "for (;;) simpler::write_back(args);"),
                "kernel \"add\" has not returned in task t0",
            );
            assert_works(&worker);
        },
    );
    ran.inspect(|ran| assert_eq!(ran.count("aclrtResetDeviceForce"), 2));
}

#[test]
fn a_crash_that_no_query_shows_is_asked_for_before_the_reset() {
    on(
        || Machine::new("a2a3").with("FAKE_CANN_QUIET_QUERIES", "1"),
        || {
            let worker = Worker::with_config(platform(), impatient(1500)).unwrap();
            let crash = kernel("crash", "SIMPLER_KERNEL { __builtin_trap(); }", Some(&[]));
            let callable = worker.register(vector_with(crash)).unwrap();
            let error = run_vector(&worker, &callable, &CallConfig::default()).unwrap_err();
            assert_says(&error, "kernel \"add\" has not returned");
            assert_says(
                &error,
                "; then aclrtSynchronizeStreamWithTimeout failed with 507035",
            );
            assert_works(&worker);
        },
    );
}

#[test]
fn only_new_code_is_uploaded_and_only_that_renews_an_a2a3s_core_stream() {
    let ran = on(
        || Machine::new("a2a3"),
        || {
            let worker = Worker::new(platform()).unwrap();
            assert_works(&worker);
            assert_works(&worker);
            let other = images().join("a2a3/matmul/accumulate.elf");
            worker.register(vector_with(other)).unwrap();
            assert_works(&worker);
        },
    );
    let Some(ran) = ran else { return };
    let launches = ran
        .calls
        .lines()
        .filter_map(|line| line.strip_prefix("rtKernelLaunchWithHandleV2 blocks=2 stream="));
    let streams: Vec<_> = launches
        .map(|rest| rest.split(' ').next().unwrap())
        .collect();
    assert!(
        streams[0] == streams[1] && streams[1] != streams[2],
        "{streams:?}"
    );
    let library = fs::metadata(images().join("aicpu/workloads.so"))
        .unwrap()
        .len();
    assert_eq!(
        ran.count(&format!("aclrtMemcpy kind=h2d size={library} ")),
        1
    );
}
