use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::table::{Origin, TABLE};
use super::*;
use crate::atomic;
use CaptureFile::{ArgsDump, Deps, DumpExport, Log, NameMap, Pmu, ScopeStats, Swimlane};

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    atomic::write(path, |out| out.write_all(text.as_bytes())).unwrap();
}

fn begin(folder: &Path, files: &[CaptureFile]) -> Recording {
    let mut manifest = Manifest::new(Provenance::default());
    manifest.pid = Some(std::process::id());
    CaptureDir::at(folder).begin(manifest, files).unwrap()
}

fn record(folder: &Path, files: &[CaptureFile], text: &str) {
    let recording = begin(folder, files);
    (files.iter()).for_each(|&file| write(&recording.path_of(file), text));
    recording.commit().unwrap();
}

/// Every file under `folder` but manifests, by its path there.
fn contents(folder: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let mut paths = vec![folder.to_owned()];
    while let Some(path) = paths.pop() {
        paths.extend(entries(&path));
        if path.is_file() && !path.ends_with("capture.json") {
            let name = path.strip_prefix(folder).unwrap().display().to_string();
            found.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    found
}

fn places(folder: &Path) -> Vec<String> {
    let parts = CaptureDir::at(folder).parts();
    parts.iter().map(|part| part.place.to_string()).collect()
}

/// A folder with all that a run and every command can leave there.
fn crowded(write: impl Fn(&Path, &str)) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), &[], "");
    let rows = TABLE.iter().filter(|it| it.origin != Origin::Describes);
    let usual = rows
        .filter(|it| it.file != DumpExport)
        .map(|it| it.file.name());
    let others = "merged_swimlane.pftrace CPM_observed.pftrace deps_viewer_reduced.html deps.json.gz \
                  args_dump/npy/task_0.npy args_dump/txt/task_0.txt l2_perf_records.json host.7.log \
                  name_map_x.json rank1/d0/dispatch_identity.json node0/run.log";
    for name in usual.chain(others.split_whitespace()) {
        write(&folder.path().join(name), &format!("earlier {name}"));
    }
    record(&folder.path().join("step3"), &[Deps], "earlier");
    folder
}

#[test]
fn a_folder_is_marked_and_holds_nothing_earlier_until_the_commit() {
    for parts in [None, Some(Parts::Steps), Some(Parts::Chips)] {
        let folder = crowded(write);
        let dir = || CaptureDir::at(folder.path());
        assert_eq!(dir().marks(), [""; 0]);
        match parts {
            None => drop(begin(folder.path(), &[Swimlane, NameMap])),
            Some(parts) => drop(dir().begin_parts(parts).unwrap()),
        }
        assert!(dir().marks()[0].contains("unfinished") && dir().manifest().unwrap().partial);
        assert!(matches!(dir().require(Deps), Err(FindError::Marked { .. })));
        let left = contents(folder.path());
        assert!(
            (left.iter()).all(|(name, text)| name.contains(".old") || text.is_empty()),
            "{left:?}"
        );
        assert_eq!(left["deps.json.old"], "earlier deps.json");
        assert!(!left.contains_key("report.html.old"));
        assert_eq!(places(folder.path()), [""; 0]);
        assert!(CaptureDir::all_under(folder.path(), Deps).is_empty());

        record(folder.path(), &[Deps], "new");
        assert_eq!(dir().marks(), [""; 0]);
    }
}

#[test]
fn no_file_of_another_writer_is_destroyed() {
    let folder = crowded(|path, text| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    });
    let before = contents(folder.path());
    record(folder.path(), &[Swimlane, Deps, Pmu, ArgsDump], "new");
    let after = Vec::from_iter(contents(folder.path()).into_values());
    assert!(before.values().all(|text| after.contains(text)));
    assert_eq!(CaptureDir::at(folder.path()).find(ScopeStats), None);
}

#[test]
fn a_manifest_that_cannot_be_written_leaves_the_earlier_run_whole() {
    let folder = crowded(write);
    let manifest = folder.path().join("capture.json");
    fs::remove_file(&manifest).unwrap();
    symlink("/dev/full", &manifest).unwrap();
    let before = contents(folder.path());
    let earlier = EarlierRun::note(folder.path());
    let dir = CaptureDir::at(folder.path());
    assert!(dir.begin(Manifest::default(), &[Deps]).is_err());
    assert!(dir.begin_parts(Parts::Steps).is_err());
    assert_eq!(contents(folder.path()), before);
    assert!(!earlier.is_replaced());
    fs::remove_file(&manifest).unwrap();
    record(folder.path(), &[Deps], "new");
    assert!(earlier.is_replaced());
}

#[test]
fn a_log_that_this_process_is_writing_stays() {
    let folder = tempfile::tempdir().unwrap();
    for (pid, stays) in [(std::process::id(), true), (0, false)] {
        let line = format!("[STRACE] v=1 pid={pid} tid=1\n");
        fs::write(folder.path().join("run.log"), line).unwrap();
        record(folder.path(), &[Deps], "new");
        assert_eq!(CaptureDir::at(folder.path()).find(Log).is_some(), stays);
    }
}

#[test]
fn files_that_are_written_long_after_the_clearing_keep_their_modes() {
    let folder = crowded(write);
    let names = ["report.html", "run.log", "step3", "step3/deps.json"];
    let paths = names.map(|name| folder.path().join(name));
    for path in &paths {
        fs::set_permissions(path, fs::Permissions::from_mode(0o710)).unwrap();
    }
    let (mut steps, _) = CaptureDir::at(folder.path())
        .begin_parts(Parts::Steps)
        .unwrap();
    record(&paths[2], &[Deps], "new");
    steps.commit().unwrap();
    write(&paths[0], "new");
    let modes = paths.map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o710; 4]);
}

#[test]
fn steps_are_listed_in_order_and_share_their_runs_log_and_mark() {
    let folder = tempfile::tempdir().unwrap();
    let begin = || CaptureDir::at(folder.path()).begin_parts(Parts::Steps);
    write(&folder.path().join("step7/weights.bin"), "theirs");
    assert!(begin().unwrap_err().to_string().contains("in the way"));
    fs::remove_file(folder.path().join("step7/weights.bin")).unwrap();
    let (mut steps, _) = begin().unwrap();
    for step in [10, 9] {
        record(
            &folder.path().join(format!("step{step}")),
            &[Swimlane],
            "new",
        );
    }
    assert_eq!(places(folder.path()), ["step9", "step10"]);
    let found = CaptureDir::all_under(folder.path(), Swimlane);
    assert!(found[0].path().ends_with("step9"));
    let newest = CaptureDir::newest_under(folder.path(), Swimlane).unwrap();
    assert_eq!(newest.path(), folder.path());

    let step = || CaptureDir::at(folder.path().join("step9"));
    assert_eq!(step().logs().unwrap(), [folder.path().join("run.log")]);
    assert!(step().marks()[0].contains("unfinished"));
    steps.commit().unwrap();
    assert_eq!(step().marks(), [""; 0]);
    steps.resume().unwrap();
    steps.fail("no luck".into(), &[Place::of_step(9)]);
    steps.commit().unwrap();
    assert_eq!(step().marks(), ["it is part of a run that failed: no luck"]);
    assert_eq!(
        CaptureDir::at(folder.path().join("step10")).marks(),
        [""; 0]
    );

    record(folder.path(), &[Deps], "another run");
    assert!(!steps.is_current());
}

#[test]
fn a_node_that_succeeded_is_marked_once_its_job_has_a_failed_run() {
    let folder = tempfile::tempdir().unwrap();
    let root = CaptureDir::at(folder.path());
    let (mut job, _) = root.begin_parts(Parts::Chips).unwrap();
    let (mut node, _) = root.node(1).begin_parts(Parts::Chips).unwrap();
    let part = || root.node(1).part(Place::of_chip(0, 0));
    record(part().path(), &[Swimlane], "new");
    node.commit().unwrap();
    job.commit().unwrap();
    assert_eq!(part().marks(), [""; 0]);
    job.fail("no luck".into(), &[]);
    job.commit().unwrap();
    let mark = "it is from a job in which a run failed: no luck";
    assert_eq!(part().marks(), [mark]);
}

#[test]
fn an_input_is_a_folder_a_companion_or_the_file_itself() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), &[Swimlane, Deps, ScopeStats], "x");
    let path = |name| folder.path().join(name);
    write(&path("mine.json"), "x");
    write(&path("mine.json.old"), "x");
    for (input, wanted, expected, has_graph) in [
        ("", Swimlane, Swimlane.name(), true),
        ("deps.json", Swimlane, Swimlane.name(), true),
        ("mine.json", Swimlane, "mine.json", true),
        ("mine.json.old", Swimlane, "mine.json.old", false),
        ("scope_stats", ScopeStats, ScopeStats.name(), true),
        (ScopeStats.name(), ScopeStats, ScopeStats.name(), true),
    ] {
        let dir = CaptureDir::open(Some(&path(input)), wanted).unwrap();
        assert_eq!(dir.require(wanted).unwrap(), path(expected));
        assert_eq!(dir.find(Deps).is_some(), has_graph, "{input}");
    }
}

#[test]
fn a_copy_replaces_what_its_folder_held() {
    let from = tempfile::tempdir().unwrap();
    let to = crowded(write);
    record(from.path(), &[Deps, ScopeStats], "new");
    for source in [&from, &to] {
        (CaptureDir::at(source.path()).copy_to(&CaptureDir::at(to.path()))).unwrap();
        let mut copied = contents(to.path());
        copied.retain(|name, _| !name.contains(".old"));
        assert_eq!(copied, contents(from.path()));
    }
}

/// Records `files` in each of these steps, and writes a report.
fn record_steps(folder: &Path, steps: &[u64], files: &[CaptureFile], text: &str) {
    let dir = CaptureDir::at(folder);
    let (mut recording, _claim) = dir.begin_parts(Parts::Steps).unwrap();
    for &step in steps {
        record(dir.part(Place::of_step(step)).path(), files, text);
    }
    recording.commit().unwrap();
    write(&dir.path_of(CaptureFile::Report), text);
}

#[test]
fn earlier_steps_are_deleted_only_if_all_their_records_are_replaced_and_none_is_changed() {
    for (steps, files, is_edited, are_kept) in [
        (&[5, 6][..], &[Swimlane, Deps][..], false, false),
        (&[4, 5, 6], &[Swimlane, Deps, Pmu], false, false),
        (&[5], &[Swimlane, Deps], false, true),
        (&[5, 6], &[Swimlane], false, true),
        (&[5, 6], &[Swimlane, Deps], true, true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        record_steps(folder.path(), &[5, 6], &[Swimlane, Deps], "earlier");
        write(&folder.path().join("step5/report.html"), "earlier");
        if is_edited {
            fs::write(folder.path().join("step6/deps.json"), "earlier").unwrap();
        }
        record_steps(folder.path(), steps, files, "new");
        let left = contents(folder.path());
        let earlier = left.values().filter(|it| *it == "earlier").count();
        assert_eq!(earlier, if are_kept { 5 } else { 0 }, "{left:?}");
        assert_eq!(left.contains_key("run.log.old"), are_kept);
    }
}

#[test]
fn an_output_that_the_user_named_outlives_its_step() {
    for name in ["mine.json", "merged_swimlane_mine.json"] {
        let folder = tempfile::tempdir().unwrap();
        record_steps(folder.path(), &[5], &[Swimlane], "earlier");
        write(&folder.path().join("step5").join(name), "named");
        record_steps(folder.path(), &[5], &[Swimlane], "new");
        assert!(folder.path().join("step5.old").join(name).is_file());
    }
}

#[test]
fn a_run_that_is_aimed_at_a_part_marks_the_recording_and_clears_its_report() {
    for part in ["step6", "step9"] {
        let folder = tempfile::tempdir().unwrap();
        let dir = |name| CaptureDir::at(folder.path().join(name));
        record_steps(folder.path(), &[5, 6], &[Deps], "earlier");
        assert_eq!(dir("").marks(), [""; 0]);
        record(dir(part).path(), &[Deps], "new");
        let mark = format!("the recording is of several runs: a later one wrote {part}");
        for name in ["", "step5", part] {
            assert_eq!(dir(name).marks(), [&*mark]);
        }
        assert_eq!(dir("").find(CaptureFile::Report), None);
        record_steps(folder.path(), &[5], &[Deps], "whole");
        assert_eq!(dir("").marks(), [""; 0]);
    }
}

#[test]
fn a_folder_of_the_users_own_steps_loses_only_the_report_that_simpler_drew() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("step1"), &[Deps], "earlier");
    write(&folder.path().join("report.html"), "earlier");
    fs::write(folder.path().join("deps_viewer.txt"), "mine").unwrap();
    record(&folder.path().join("step1"), &[Deps], "new");
    let left = contents(folder.path());
    assert!(left.keys().eq(["deps_viewer.txt", "step1/deps.json"]));
    assert_eq!(CaptureDir::at(folder.path()).manifest(), None);
}

#[test]
fn a_chips_capture_that_was_cut_short_is_not_taken_for_another_programs() {
    let folder = tempfile::tempdir().unwrap();
    drop(begin(&folder.path().join("rank0/d0"), &[Deps]));
    drop((CaptureDir::at(folder.path()).begin_parts(Parts::Chips)).unwrap());
    assert!(folder.path().join("rank0.old/d0").is_dir());
}
