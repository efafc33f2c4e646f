//! A recording of two steps, each with one task of 100 us.

use simpler_capture::manifest::Manifest;
use tempfile::TempDir;

use super::*;

/// Step 5 ran from 1000 us to 1400 us on the host's clock and step 10 from 3000 us, each with a
/// `runner_run` from 100 us to 300 us after that. The runs are alike, and have no clock anchors.
fn recording(clock: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut log = String::new();
    for (step, inv, start) in [(5, 1, 1000), (10, 2, 3000)] {
        for (name, ts, dur) in [
            ("chip.run.runner_run", start + 100, 200),
            ("chip.run", start, 400),
        ] {
            let ids = format!("pid=70 tid=70 inv={inv} hid=0 depth=0");
            log += &format!("[STRACE] v=1 {ids} name={name} ts={ts}000 dur={dur}000 \n");
        }
        let mut swimlane = swimlane(1_000_000);
        swimlane.provenance = Provenance::new("tensormap_and_ringbuffer", "a2a3sim", clock);
        add_row(&mut swimlane, id(0), 0, [9, 9, 9, 109, 109]);
        let dir = CaptureDir::at(folder.path().join(format!("step{step}")));
        fs::create_dir(dir.path()).unwrap();
        swimlane.write(&dir.path_of(CaptureFile::Swimlane)).unwrap();
        let mut manifest = Manifest::new(swimlane.provenance);
        manifest.pid = Some(70);
        manifest.inv = Some(inv);
        let manifest = serde_json::to_vec(&manifest).unwrap();
        fs::write(dir.path_of(CaptureFile::Manifest), manifest).unwrap();
    }
    fs::write(folder.path().join(CaptureFile::Log.name()), log).unwrap();
    folder
}

#[test]
fn each_step_lies_under_its_own_run() {
    let folder = recording("wall");
    let merged = merge_folder(folder.path()).unwrap();
    assert_eq!(*merged.trace, folder.path().join("merged_swimlane.json"));
    let trace = read_trace(&merged.trace);
    assert_eq!(
        slices(&trace, "Steps"),
        ["Steps: step 5 0+400", "Steps: step 10 2000+400"]
    );
    let tasks = ["AIC_0: task(t0) 150+100", "AIC_0: task(t0) 2150+100"];
    assert_eq!(slices(&trace, "Worker View"), tasks);
    assert_eq!(slices(&trace, "simpler chip child (pid=70)").len(), 4);
    let tasks = events(&trace, "X").filter(|it| it["pid"] == 4);
    assert!(
        tasks
            .map(|it| it["args"]["step"].as_u64())
            .eq([Some(5), Some(10)])
    );

    let one = merge(folder.path(), Dispatches::Numbered(10), Options::default()).unwrap();
    assert_eq!(
        slices(&read_trace(&one.trace), "Steps"),
        ["Steps: step 10 2000+400"]
    );
}

#[test]
fn modelled_steps_follow_each_other_and_share_no_axis_with_the_host() {
    let folder = recording("virtual");
    let merged = merge_folder(folder.path()).unwrap();
    assert_eq!(
        merged.in_sequence_reason.unwrap(),
        "the device's clock is virtual"
    );
    let trace = read_trace(&merged.trace);
    let tasks = ["AIC_0: task(t0) 0+100", "AIC_0: task(t0) 105.001+100"];
    assert_eq!(slices(&trace, "Worker View"), tasks);
    assert_eq!(
        slices(&trace, "Steps"),
        ["Steps: step 5 0+100", "Steps: step 10 105.001+100"]
    );
    assert!(events(&trace, "X").all(|it| it["cat"] != "host"));
}
