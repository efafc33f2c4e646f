//! What every analysis command prints and writes for the stored captures.
//!
//! `INSTA_UPDATE=always cargo test --test cli snapshots` rewrites the files in `snapshots/`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use crate::stored;

const RUNS: [&str; 5] = ["device_graph", "host_graph", "on_cores", "profile", "chips"];

fn files_under(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let expand = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => BTreeSet::from([path]),
    };
    paths.flat_map(expand).collect()
}

/// A command line's status and output, and the files that it wrote in a fresh copy of the captures.
/// Pages are only named, since a browser tests them.
fn transcript(line: &str, with_contents: bool) -> String {
    let folder = stored::copy();
    let root = folder.0.path();
    let before = files_under(root);
    let outcome = folder.run(&Vec::from_iter(line.split(' ')));
    let mut text = format!("$ simpler {line}\n{}{}", outcome.stderr, outcome.stdout);
    writeln!(text, "[status {}]", outcome.code).unwrap();
    for path in files_under(root).difference(&before) {
        let name = path.strip_prefix(root).unwrap().display();
        writeln!(text, "[wrote {name}]").unwrap();
        if with_contents && path.extension().is_some_and(|it| it != "html") {
            writeln!(text, "{}", fs::read_to_string(path).unwrap()).unwrap();
        }
    }
    text.replace(root.to_str().unwrap(), "$PWD")
}

/// Pins the text for every run, and the JSON and the written files for the run `in_full`.
fn pin(command: &str, in_full: &str, further: &[&str]) {
    let mut parts = Vec::from(RUNS.map(|run| transcript(&format!("{command} {run}"), false)));
    parts.push(transcript(&format!("{command} {in_full} --json"), true));
    for flags in further {
        parts.push(transcript(&format!("{command} {flags}"), true));
    }
    let name = command.split(' ').next().unwrap();
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, parts.join("\n"));
    });
}

#[test]
fn report() {
    pin("report", "profile", &["chips --json"]);
}

#[test]
fn strace_timing() {
    let further = [
        "profile --tree",
        "profile --rounds-table",
        "host_graph --swimlane host.json",
    ];
    pin("strace-timing", "profile", &further);
}

#[test]
fn swimlane_converter() {
    pin("swimlane-converter", "device_graph", &["chips --json"]);
}

#[test]
fn sched_overhead_analysis() {
    pin("sched-overhead-analysis", "profile", &[]);
}

#[test]
fn critical_path() {
    pin("critical-path", "device_graph", &[]);
}

#[test]
fn what_if() {
    pin("what-if", "profile", &[]);
}

#[test]
fn diff() {
    pin("diff device_graph", "host_graph", &[]);
}

#[test]
fn pmu() {
    pin("pmu", "profile", &[]);
}

#[test]
fn dump_viewer() {
    pin("dump-viewer", "device_graph", &[]);
}

#[test]
fn scope_stats_plot() {
    pin("scope-stats-plot", "profile", &[]);
}

#[test]
fn device_log() {
    pin("device-log", "profile", &[]);
}

#[test]
fn deps_viewer() {
    pin("deps-viewer", "profile", &["profile --format dot"]);
}

#[test]
fn hazards() {
    pin("hazards", "profile", &[]);
}
