//! `simpler scope-stats-plot`.

use std::fs;

use serde_json::json;

use crate::Folder;

/// `scopes` scopes of three tasks and 2 KiB each, of which the ring always holds one more.
fn file(site: &str, scopes: u64, dropped: u64) -> String {
    let header = json!({
        "version": 6, "fatal": false, "dropped": dropped, "total": 2 * scopes + dropped,
        "task_window_max": [8, 8, 8, 8], "heap_max": [8192, 8192, 8192, 8192],
        "dep_pool_max": [4, 4, 4, 4], "tensormap_max": 16,
    });
    let record = |phase, head: u64, tail: u64| {
        let record = json!({
            "site": site, "phase": phase, "depth": 1, "ring": 1, "tensormap": 5,
            "task_window_start": 3 * tail, "task_window_end": 3 * head,
            "heap_start": 2048 * tail, "heap_end": 2048 * head, "dep_pool_start": 1, "dep_pool_end": 1,
        });
        format!("\n{record}")
    };
    let scope = |n: u64| record("begin", n, n.saturating_sub(1)) + &record("end", n + 1, n);
    header.to_string() + &String::from_iter((0..scopes).map(scope))
}

#[test]
fn the_page_stays_small_and_a_site_stays_text() {
    let folder = Folder::with(&[("in.jsonl", &file("<b>&.rs:7", 5000, 0))]);
    let run = folder.run(&["scope_stats_plot", "in.jsonl", "--out-dir", "new/pages"]);
    run.prints("5000 scopes; the TensorMap's entries peaked at 5 of 16 (31.25%), in <b>&.rs:7.");
    run.prints("Task window 1 3 3 6 8 75.00% 1 <b>&.rs:7");
    run.prints("Heap 1 2 KiB 2 KiB 4 KiB 8 KiB 50.00% 1 <b>&.rs:7");
    run.prints("--ring-task-window 4,8,4,4 --ring-heap 1KiB,8KiB,1KiB,1KiB --ring-dep-pool 4");
    let page = fs::read_to_string(folder.0.path().join("new/pages/scope_stats.html")).unwrap();
    assert!(page.contains("&lt;b&gt;&amp;.rs:7") && !page.contains("<b>&"));
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(page.len() < 35_000 && !page.contains("://"));
}

#[test]
fn no_sizes_are_given_from_part_of_a_run() {
    let whole = file("a.rs:1", 3, 0);
    let cut = &whole[..whole.rfind('\n').unwrap()];
    for text in [&file("a.rs:1", 3, 1), cut] {
        let folder = Folder::with(&[("scope_stats.jsonl", &text)]);
        let run = folder.run(&["scope-stats-plot", "."]);
        run.tells(0, "records are missing, so peaks may be too low: 1");
        assert!(!run.stdout.contains("--ring"), "{}", run.stdout);
    }
}

#[cfg(all(feature = "dfx", feature = "sim"))]
#[test]
fn the_flags_run_the_workload_and_a_failure_shows_its_open_scopes() {
    let folder = Folder::with(&[]);
    let simpler = |line: &str| folder.run(&Vec::from_iter(line.split_whitespace()));
    let recording = "--enable-scope-stats --output-prefix out";
    for workload in [
        "vector",
        "paged-attention --set batch=3 --set dim=16 --set block=16 --set context=40",
    ] {
        simpler(&format!("run {workload} {recording}")).tells(0, "");
        let summary = simpler("scope-stats-plot out").stdout;
        let flags = summary
            .lines()
            .find(|line| line.contains("--ring"))
            .unwrap();
        simpler(&format!("run {workload} {flags}")).tells(0, "");
    }

    simpler(&format!("run vector --ring-heap 128KiB {recording}")).tells(1, "ring 1 holds 128 KiB");
    let run = simpler("scope-stats-plot out");
    run.tells(0, "the capture is partial");
    run.prints("Left open by the failure, outermost first:");
    run.prints("(the function itself) in ring 0");
    let is_named = |line: &str| line.starts_with("  vector.rs:") && line.ends_with("in ring 1");
    assert!(run.stdout.lines().any(is_named) && !run.stdout.contains("--ring"));
}
