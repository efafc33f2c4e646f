//! However a run ends, its folder is wholly one run's or is marked, and never holds files of two.
#![cfg(all(feature = "dfx", feature = "sim"))]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use simpler_capture::CaptureDir;

use crate::Folder;
use crate::files::files;

const EARLIER: &str =
    "run matmul --set m=32 --set n=32 --set k=32 --runtime host_build_graph --platform a5sim";
const LATER: &str = "run vector --set size=16 --platform a2a3sim";
const FLAGS: &str = "--sim-clusters 1 --profile --dump-args 2 --output-prefix out";
/// SIGINT, SIGKILL, and a full disk.
const ENDINGS: [&str; 3] = ["2", "9", "0"];

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// The files that a reader could find, by their paths in `out`.
fn live_files(out: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let inside = |(path, bytes): (PathBuf, _)| (path.strip_prefix(out).unwrap().to_owned(), bytes);
    let mut found = BTreeMap::from_iter(files(out).into_iter().map(inside));
    found.retain(|path, _| !path.to_str().unwrap().contains(".old"));
    found
}

/// Interrupts a run on `later` chips at some of its first `calls` file operations, each time in a
/// folder that a run on `earlier` chips has filled. With `SIMPLER_TEST_EVERY_INTERRUPT`, at all.
fn interrupt(earlier: &str, later: &str, calls: usize) {
    let folder = Folder::with(&[("kill_at.c", &include_str!("kill_at.c"))]);
    let out = folder.0.path().join("out");
    let shell = |line: &str| {
        let status = Command::new("sh")
            .args(["-c", line])
            .current_dir(&folder.0)
            .status();
        assert!(status.unwrap().success(), "{line}");
    };
    shell("cc -shared -fPIC -o kill_at.so kill_at.c -ldl");
    (folder.run(&words(&format!("{EARLIER} {FLAGS} {earlier}")))).tells(0, "");
    if earlier.is_empty() {
        for line in [
            "critical-path out",
            "deps-viewer out",
            "scope-stats-plot out",
            "dump-viewer out --export",
            "swimlane-converter out -o out/merged_swimlane.pftrace",
        ] {
            folder.run(&words(line)).tells(0, "");
        }
    }
    let old = live_files(&out);
    shell("mv out kept");

    let mut random = fastrand::Rng::with_seed(calls as u64);
    let mut trials = Vec::from_iter((1..=calls).flat_map(|at| ENDINGS.map(|how| (at, how))));
    if std::env::var_os("SIMPLER_TEST_EVERY_INTERRUPT").is_none() {
        random.shuffle(&mut trials);
        trials.truncate(2);
    }
    let mut marked = 0;
    // The first trial is not interrupted, and shows what a whole capture holds. The second dies
    // while it clears the folder.
    let mut whole = None;
    for (at, how) in [(0, "0"), (5, "9")].into_iter().chain(trials) {
        shell("rm -rf out; cp -a kept out");
        let mut run = folder.command(&words(&format!("{LATER} {FLAGS} {later}")));
        run.env("LD_PRELOAD", folder.0.path().join("kill_at.so"));
        let run = run.env("KILL_AT", at.to_string()).env("KILL_SIGNAL", how);
        run.output().unwrap();

        let mut left = live_files(&out);
        if left == old {
            assert_ne!(at, 0);
            continue;
        }
        let dir = CaptureDir::at(&out);
        let parts = dir.parts().into_iter().map(|part| part.dir);
        let is_marked = parts.chain([dir]).any(|it| !it.marks().is_empty());
        marked += usize::from(is_marked);
        left.remove(Path::new("capture.json"));
        let (stale, new): (Vec<_>, Vec<_>) = (left.iter())
            .filter(|(path, _)| !path.ends_with("dispatch_identity.json"))
            .map(|(path, bytes)| (path.clone(), old.get(path) == Some(bytes)))
            .partition(|(_, is_stale)| *is_stale);
        let trial = format!("signal {how} at call {at}: {stale:?} beside {new:?}");
        assert!(stale.is_empty() || new.is_empty() && is_marked, "{trial}");
        // The log, the counters' run and what is drawn all follow the commit.
        let is_record = |path: &&PathBuf| {
            let later = ["run.log", "pmu.csv", "report.html", "_swimlane.json"];
            !later.iter().any(|it| path.to_str().unwrap().ends_with(it))
        };
        let records = Vec::from_iter(left.keys().filter(is_record).cloned());
        let whole = whole.get_or_insert_with(|| records.clone());
        assert!(
            if at == 0 {
                !is_marked
            } else {
                is_marked || records == *whole
            },
            "{trial}"
        );
    }
    assert!(
        marked > 0,
        "no trial came while the folder was being replaced"
    );
}

#[test]
fn one_chip_after_one_chip() {
    interrupt("", "", 48);
}

#[test]
fn several_chips_after_one_chip() {
    interrupt("", "--device 0-1", 44);
}

#[test]
fn one_chip_after_several() {
    interrupt("--device 0-1", "", 30);
}
