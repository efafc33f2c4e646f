//! Each case is Rust that the installed rustc compiles, with the flags of `build-images.sh`.

use std::io::Write;
use std::process::{self, Command, Stdio};
use std::{env, fs, thread};

use crate::rewrite::rewrite;

/// rustc's IR for a file.
fn emit(source: &str) -> String {
    let flags = concat!("@", env!("CARGO_MANIFEST_DIR"), "/../rustc-flags.txt");
    // rustc's temporary files have fixed names, so each test needs a folder of its own.
    let test = thread::current().name().unwrap().to_owned();
    let folder = env::temp_dir().join(format!("simpler-{}-{test}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    let mut rustc = Command::new("rustc")
        .current_dir(&folder)
        .args([flags, "-Awarnings", "-o-", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    write!(rustc.stdin.take().unwrap(), "#![no_std] {source}").unwrap();
    let output = rustc.wait_with_output().unwrap();
    fs::remove_dir_all(folder).unwrap();
    assert!(output.status.success(), "{source}");
    String::from_utf8(output.stdout).unwrap()
}

fn function(name: &str, body: &str) -> String {
    emit(&format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}(p: *mut u64) {{ {body} }}"
    ))
}

#[test]
fn what_cannot_be_rewritten_is_refused_by_name() {
    let cases = [
        (
            "*p = [1, 2, 3][*p as usize]",
            "can panic, in core::panicking::panic_bounds_check",
        ),
        ("*p /= *p.add(1)", "panic_const_div_by_zero"),
        (
            "*p = (*p).checked_add(7).unwrap()",
            "can panic, in core::option::unwrap_failed",
        ),
        (
            "static mut SUM: u64 = 0; SUM += *p; *p = SUM",
            "static data, kernel::kernel_entry::SUM",
        ),
        (
            "unsafe extern \"C\" { static FAR: u64; } *p = FAR",
            "static data, FAR",
        ),
        (
            "let mut local = *p; *p = (&raw mut local).read_volatile()",
            "stack slot, %local",
        ),
        ("unsafe extern \"C\" { fn far(); } far()", "calls far,"),
        (
            "unsafe extern \"C\" { fn hivm_unknown(); } hivm_unknown()",
            "calls hivm_unknown,",
        ),
        (
            "unsafe extern \"C\" { fn simpler_core_call(); } simpler_core_call()",
            "calls simpler_core_call,",
        ),
        ("p.write_bytes(0, *p as usize)", "calls llvm.memset"),
        (
            "#[inline(never)] unsafe fn apart(p: *mut u64) { *p += 1 } apart(p)",
            "second function, kernel::kernel_entry::apart",
        ),
        ("*p = (*p.cast::<fn() -> u64>())()", "through a pointer"),
        ("core::arch::asm!(\"nop\")", "inline assembly"),
        (
            "core::sync::atomic::AtomicU64::from_ptr(p).fetch_add(1, core::sync::atomic::Ordering::Relaxed);",
            "an atomic operation",
        ),
        ("*p.cast::<f64>() *= 3.0", "uses f64"),
        ("*p.cast::<u128>() *= 3", "uses LLVM's `i128`"),
        ("*p.cast::<f32>() %= 3.0", "uses LLVM's `frem`"),
    ];
    for (body, expected) in cases {
        let refusal = rewrite(&function("kernel_entry", body), "aiv").expect_err(body);
        assert!(refusal.to_string().contains(expected), "{body}: {refusal}");
    }
    let refusal = rewrite(&function("misnamed", "*p = 1"), "aiv").unwrap_err();
    assert!(refusal.to_string().contains("no entry"));
}

#[test]
fn a_word_that_a_later_rustc_may_write_is_refused() {
    for (instruction, expected) in [
        ("%a = add novel i64 1, 2", "LLVM's `novel`"),
        ("%a = load <2 x i64>, ptr %p", "a vector type"),
        ("%a = load i64, ptr addrspace(3) %p", "LLVM's `addrspace`"),
    ] {
        let module = format!("define void @kernel_entry(ptr %p) {{\n  {instruction}\n}}");
        let refusal = rewrite(&module, "aiv").unwrap_err();
        assert!(refusal.to_string().contains(expected), "{refusal}");
    }
}

#[test]
fn pointers_become_global_hints_go_and_names_stay() {
    let module = r#"define void @kernel_entry(ptr noundef captures(none) %ptr) unnamed_addr #0 {
"core::ptr; nuw":    ; preds = %start
  %nuw = getelementptr inbounds nuw i8, ptr %ptr, i64 -8
  %0 = load i64, ptr %nuw, align 8, !range !3, !noundef !4
  %1 = tail call noundef range(i64 0, 8) i64 @llvm.umin.i64(i64 %0, i64 7) #2
  tail call void @llvm.assume(i1 true)
  br label %"core::ptr; nuw", !llvm.loop !5
}
declare void @llvm.assume(i1 noundef) #1
declare i64 @llvm.umin.i64(i64, i64) #1
attributes #0 = { "target-cpu"="x86-64" }"#;
    let expected = r#"target triple = "hiipu64-hisilicon-cce"

define void @kernel_entry(ptr addrspace(1) %ptr) nounwind "no-jump-tables"="true" {
"core::ptr; nuw":
  %nuw = getelementptr inbounds i8, ptr addrspace(1) %ptr, i64 -8
  %0 = load i64, ptr addrspace(1) %nuw, align 8
  %1 = call i64 @llvm.umin.i64(i64 %0, i64 7)
  br label %"core::ptr; nuw"
}
declare i64 @llvm.umin.i64(i64, i64)

;"#;
    let found = rewrite(module, "aiv").unwrap();
    assert!(found.contains(expected), "{found}");
}

#[test]
fn the_loop_is_weak_and_it_and_what_it_calls_are_named_for_their_kind_of_core() {
    let body =
        "unsafe extern \"C\" { fn simpler_core_counter() -> u64; } *p = simpler_core_counter()";
    let found = rewrite(&function("simpler_core_loop", body), "aic").unwrap();
    for expected in [
        "define weak void @simpler_core_loop_aic(",
        "call i64 @simpler_core_counter_aic()",
        "declare i64 @simpler_core_counter_aic()",
    ] {
        assert!(found.contains(expected), "{found}");
    }
}
