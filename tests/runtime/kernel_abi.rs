//! A kernel compiled by the C compiler, against nothing but the documented offsets.

use std::process::Command;

use simpler::device::{Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind};

fn orchestrate(o: &mut Orchestration) -> Result {
    let [matrix, seen] = o.tensors()?;
    let view = matrix.view(&[2, 3], &[1, 1])?.transpose(0, 1)?;
    o.scope(|o| {
        o.submit(
            Task::aiv(0)
                .inout(&view)
                .output_existing(&seen)
                .scalar(-1i32),
        )
        .map(drop)
    })
}

#[test]
fn a_c_kernel_finds_its_arguments_where_the_abi_puts_them() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtime/kernel_abi.c");
    let path = folder.path().join("k.so");
    let compiled = Command::new("cc")
        .args(["-shared", "-fPIC", "-Wall", "-Werror", source, "-o"])
        .arg(&path)
        .status();
    assert!(compiled.unwrap().success());
    // SAFETY: the library has no constructors, and outlives the worker.
    let library = unsafe { libloading::Library::new(&path) }.unwrap();
    // SAFETY: the symbol has this type, and touches only the two tensors that it is given.
    let callable = unsafe {
        Callable::new("abi", orchestrate).c_kernel(
            0,
            "c",
            CoreKind::Aiv,
            *library.get(b"kernel_entry").unwrap(),
        )
    };

    let worker = crate::worker();
    let mut matrix = [0i32; 12];
    let mut seen = [0i64; 13];
    let args = Args::new()
        .inout(&mut matrix, &[3, 4])
        .output(&mut seen, &[13]);
    worker
        .run(
            &worker.register(callable).unwrap(),
            args,
            &CallConfig::default(),
        )
        .unwrap();
    assert_eq!(matrix, [0, 0, 0, 0, 0, -1, -1, -1, 0, -1, -1, -1]);
    assert_eq!(
        seen,
        [0, 0, 48, -1, 2, 2, 0, 7, 0xFFFF_FFFF, 0, 1, 1 << 32, 0]
    );
}
