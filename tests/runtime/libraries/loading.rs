//! Which files are refused, and for how long a library stays loaded.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use simpler::{Callable, CoreKind, Platform};

use super::{GRAPHS, RUNTIMES, SCALE, callable, compile, run, setup, source};
use crate::{assert_says, worker_with};

/// Builds counter.cpp as `library`, with a gate beside that.
fn counter(library: &Path, step: u32) {
    let gate = format!("-DGATE={:?}", library.with_extension("gate"));
    compile(
        &source("counter.cpp"),
        library,
        &[&format!("-DSTEP={step}"), &gate],
    );
}

fn is_loaded(library: &Path) -> bool {
    let name = library.file_name().unwrap().to_str().unwrap();
    fs::read_to_string("/proc/self/maps")
        .unwrap()
        .contains(name)
}

/// Whatever thread leaves it last unloads it.
fn await_unloading(library: &Path) {
    let start = Instant::now();
    while is_loaded(library) {
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "it is still loaded"
        );
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn an_edited_library_is_loaded_again_and_the_old_one_goes_with_its_callable() {
    let folder = tempfile::tempdir().unwrap();
    let workers =
        [false, true].map(|here| worker_with(Platform::A2a3Sim, |it| it.in_process = here));
    let library = folder.path().join("edited kernel.so");
    let first = |callable: &Callable| {
        (workers.each_ref()).map(|worker| run(worker, callable.clone(), 1f32).unwrap().0[0])
    };
    counter(&library, 1);
    let old = callable(&GRAPHS, "views", &library);
    assert_eq!(first(&old), [1.0; 2]);
    counter(&library, 10);
    for _ in 0..25 {
        assert_eq!(first(&callable(&GRAPHS, "views", &library)), [10.0; 2]);
    }
    fs::write(&library, "no longer a library").unwrap();
    assert_eq!(first(&old), [2.0; 2]);
    assert!(is_loaded(&library));
    drop(old);
    await_unloading(&library);
}

#[test]
fn a_library_stays_loaded_while_a_thread_is_stuck_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("stuck-kernel.so");
    counter(&library, 1);
    let worker = worker_with(Platform::A2a3Sim, |it| {
        it.in_process = true;
        it.scheduler_timeout = Duration::from_millis(200)
    });
    let error = run(&worker, callable(&GRAPHS, "views", &library), 0).unwrap_err();
    assert_says(&error, &["kernel \"first\""]);
    drop(worker);
    assert!(is_loaded(&library));
    fs::write(library.with_extension("gate"), "").unwrap();
    await_unloading(&library);
    assert!(!library.with_extension("gate").exists());
}

#[test]
fn files_that_cannot_run_here_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, contents: &[u8]| {
        let path = folder.path().join(name);
        fs::write(&path, contents).map(|()| path).unwrap()
    };
    let built = |name: &str, text: &str, flags: &[&str]| {
        let library = folder.path().join(name).with_extension("so");
        compile(&file(name, text.as_bytes()), &library, flags);
        library
    };
    let whole = fs::read(&*SCALE).unwrap();
    let other = if cfg!(target_arch = "x86_64") {
        183
    } else {
        62
    };
    let foreign = [&whole[..18], &[other], &whole[19..]].concat();
    let entries = "void views(void) {} void kernel_entry(void) {}";
    let cases = [
        (
            file("text.so", entries.as_bytes()),
            "is not a whole 64-bit ELF file",
        ),
        (file("short.so", &whole[..5000]), "is cut short"),
        (
            file("foreign.so", &foreign),
            "but is to run on this machine",
        ),
        (
            built("object.c", entries, &["-c"]),
            "is not a shared library",
        ),
        (built("empty.c", "int other;", &[]), "does not export"),
        (
            built("mangled.cpp", entries, &[]),
            "declare that function extern \"C\"",
        ),
        (
            built(
                "lacking.c",
                "void absent(void); void kernel_entry(void) { absent(); }",
                &[],
            ),
            "cannot be loaded: undefined symbol: absent",
        ),
        (
            built(
                "later.c",
                &format!("int SIMPLER_TABLE_VERSION = 2; {entries}"),
                &[],
            ),
            "was built for version 2 of the table, not 1",
        ),
    ];
    let bare = built("bare.c", entries, &[]);
    for worker in RUNTIMES.map(|runtime| setup(runtime, Default::default())) {
        let refusal = |callable| worker.register(callable).unwrap_err();
        for (path, words) in &cases {
            for callable in [
                callable(path, "views", &SCALE),
                callable(&GRAPHS, "views", path),
            ] {
                assert_says(&refusal(callable), &[path.to_str().unwrap(), words]);
            }
        }
        assert_says(
            &refusal(callable(&bare, "views", &SCALE)),
            &["compile it with simpler's headers"],
        );
        // The C library, which this one links to, has a function of that name.
        assert_says(
            &refusal(callable(&GRAPHS, "read", &SCALE)),
            &["does not export \"read\""],
        );
        // SAFETY: it is refused.
        let misplaced = unsafe {
            callable(&GRAPHS, "views", &SCALE).kernel_file(1, "cube", CoreKind::Aic, &*SCALE)
        };
        assert_says(
            &refusal(misplaced),
            &["compiled as an AIV kernel, but is registered as an AIC kernel"],
        );
    }
}

#[test]
fn a_library_is_refused_while_an_old_build_of_one_that_it_links_to_is_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let worker = worker_with(Platform::A2a3Sim, |it| it.in_process = true);
    let [inner, outer, library] =
        ["libinner.so", "libouter.so", "linking.so"].map(|it| folder.path().join(it));
    let link = |library: &Path, to: &Path| {
        let flags = ["-DSTEP=1", "-DGATE=\"\"", "-Wl,--no-as-needed"];
        let flags = [&flags[..], &[to.to_str().unwrap()]].concat();
        compile(&source("counter.cpp"), library, &flags);
    };
    counter(&inner, 1);
    link(&outer, &inner);
    link(&library, &outer);
    let start = |callable: &Callable| run(&worker, callable.clone(), 1f32);
    let old = callable(&GRAPHS, "views", &library);
    start(&old).unwrap();
    start(&callable(&GRAPHS, "views", &library)).unwrap();

    let rebuilt = folder.path().join("rebuilt.so");
    fs::copy(&inner, &rebuilt).unwrap();
    fs::rename(&rebuilt, &inner).unwrap();
    let error = start(&callable(&GRAPHS, "views", &library)).unwrap_err();
    assert_says(&error, &["libinner.so, which has changed since"]);
    start(&old).unwrap();
    drop(old);
    await_unloading(&inner);
    start(&callable(&GRAPHS, "views", &library)).unwrap();
}
