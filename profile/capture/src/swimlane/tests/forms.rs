//! The forms that only other writers produce.

use super::*;
use crate::input::tests::gzip;

const STREAM: &str = include_str!("stream.json");
const EPOCH: &str = include_str!("epoch.json");

fn rows(swimlane: &Swimlane) -> Vec<String> {
    let describe = |row: &TaskRow| {
        let stamps = [row.dispatch, row.receive, row.start, row.end, row.finish];
        format!("{} {:?}", row.task, stamps.map(|stamp| stamp.0))
    };
    swimlane.tasks.iter().map(describe).collect()
}

fn read_text(text: &str) -> (Swimlane, Skipped) {
    read_bytes(text.as_bytes(), Swimlane::read).unwrap()
}

#[test]
fn a_stream_file_is_joined_whatever_the_spelling_of_its_ids() {
    let (found, skipped) = read_text(STREAM);
    let expected = [
        "r1t0 [115, 118, 120, 150, 155]",
        "r1t1 [165, 169, 170, 180, 184]",
    ];
    assert_eq!(rows(&found), expected);
    assert_eq!(found.orchestrators[0][0].task, found.tasks[0].task);
    assert_eq!(found.orchestrators[0][1].task, found.tasks[1].task);
    assert!(found.schedulers[0].phases.is_empty());
    assert_eq!(found.schedulers[1].metrics[0].pop_miss, Some(4));
    assert_eq!(found.provenance.platform, Some("a2a3".into()));
    assert_eq!((found.epoch, skipped), (None, Skipped::default()));
}

#[test]
fn an_epoch_file_has_its_own_ids_lifecycle_and_clock_bounds() {
    let (found, skipped) = read_text(EPOCH);
    let expected = [
        "t0 [115, 118, 120, 150, 155]",
        "g300t2 [165, 169, 170, 180, 184]",
    ];
    assert_eq!(rows(&found), expected);
    assert_eq!(TaskId::from_bits(2 << 62 | 5).to_string(), "p5");
    let steps = [("handshake", 100, 104), ("exit_wait", 190, 195)];
    let steps = steps.map(|(name, start, end)| (name, Cycles(start), Cycles(end)));
    assert_eq!(Vec::from_iter(found.lifecycle_steps()), steps);
    let bounds = found.clock_bounds.unwrap();
    assert_eq!((bounds.cycles.0, bounds.latest.0), (100, 2_030_000));
    assert_eq!((found.epoch, skipped), (Some(7), Skipped::default()));
}

#[test]
fn clock_bounds_are_sound_absent_or_refused() {
    let read = |old, new| read_bytes(EPOCH.replace(old, new).as_bytes(), Swimlane::read);
    assert_eq!(read("bounded", "unavailable").unwrap().0.clock_bounds, None);
    for (old, new, expected) in [
        ("bounded", "Bounded", "`Bounded`"),
        ("2030000", "1", "out of order"),
    ] {
        let error = read(old, new).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn runs_that_share_a_file_and_their_ids_are_kept_apart() {
    let mut file: Value = serde_json::from_str(EPOCH).unwrap();
    let mut add = |pointer, item| {
        let items = file.pointer_mut(pointer).unwrap();
        items.as_array_mut().unwrap().push(item);
    };
    add("/aicore_tasks", json!([0, 0, 0, 920, 950, 0, 9]));
    add("/scheduler_tasks/records", json!([0, 0, 915, 955, 9]));
    let text = file.to_string();
    let read = |epoch| read_bytes(text.as_bytes(), |path| Swimlane::read_epoch(path, epoch));

    let (last, skipped) = read(None).unwrap();
    assert_eq!(rows(&last), ["t0 [915, 920, 920, 950, 955]"]);
    assert_eq!((last.epoch, skipped.other_runs), (Some(9), 1));
    assert!(last.schedulers[0].phases.is_empty() && last.schedulers[0].metrics.is_empty());
    assert!(last.host.is_none() && last.thread_lifecycle.is_empty());

    let first = read(Some(7)).unwrap().0;
    let alone = read_text(EPOCH).0;
    assert_eq!(
        (first.tasks, first.schedulers),
        (alone.tasks, alone.schedulers)
    );
    let error = read(Some(8)).unwrap_err().to_string();
    assert!(
        error.ends_with("its first is 7 and its last is 9"),
        "{error}"
    );
}

#[test]
fn a_file_that_was_saved_again_reads_the_same_and_a_cut_one_is_refused() {
    for text in [STREAM, EPOCH] {
        let sorted: Value = serde_json::from_str(text).unwrap();
        let saved = format!("\u{feff}{sorted:#}").replace('\n', "\r\n");
        let found = read_bytes(&gzip(saved.as_bytes()), Swimlane::read);
        assert_eq!(found.unwrap(), read_text(text));
        for length in (1..text.len() - 1).step_by(7) {
            let error = read_bytes(&text.as_bytes()[..length], Swimlane::read).unwrap_err();
            assert!(error.to_string().contains("cut short"), "{length}: {error}");
        }
    }
}

#[test]
fn a_file_beyond_the_limits_is_refused_at_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(4 << 30).unwrap();
    let error = Swimlane::read(file.path()).unwrap_err().to_string();
    assert!(error.contains("4 GiB"), "{error}");

    let deep = EPOCH.replace("195", &"[".repeat(100_000));
    let error = read_bytes(deep.as_bytes(), Swimlane::read).unwrap_err();
    assert!(error.to_string().contains("recursion limit"), "{error}");
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_damaged_file_of_any_form_is_refused_or_sound(bytes in prop_oneof![
        damaged(edited(&[]).to_string()),
        damaged(STREAM.to_owned()),
        damaged(EPOCH.to_owned()),
    ]) {
        if let Ok((swimlane, _)) = read_bytes(&bytes, Swimlane::read) {
            for row in &swimlane.tasks {
                prop_assert!([1, row.receive.0, row.start.0, row.end.0].is_sorted());
                prop_assert!(row.dispatch <= row.finish);
                prop_assert!((row.core.0 as usize) < swimlane.core_kinds.len());
            }
        }
    }
}
