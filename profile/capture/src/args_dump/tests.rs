//! Dumps written, read back and damaged.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use simpler_abi::{Access, DataType, Scalar, TaskForm, TaskId, TensorDescriptor};

use super::*;
use crate::trials::{damaged, read_bytes, seeded};

const MIX: TaskForm = TaskForm {
    kernels: [3, TaskForm::UNUSED, 5],
    blocks: 4,
};

fn writer(folder: &Path, level: u8) -> Writer {
    Writer::create(folder, level, Provenance::new("r", "a5sim", "wall")).unwrap()
}

fn tensor(local: u32, stage: Stage) -> Entry {
    let view = TensorDescriptor::contiguous(DataType::Int16, &[2, 2]).unwrap();
    Entry::tensor(TaskId::new(1, local), MIX, 0, Access::InOut, stage, &view)
}

fn sample(folder: &Path) -> String {
    let mut writer = writer(folder, 2);
    writer.begin(tensor(1, Stage::After));
    writer.append(b"abc").unwrap();
    writer.begin(tensor(1, Stage::Before));
    writer.append(b"0123").unwrap();
    writer.append(b"4567 and padding").unwrap();
    writer.begin(Entry::scalar(TaskId::new(0, 9), MIX, 1, Scalar::of(0.1f32)));
    fs::read_to_string(writer.finish(7).unwrap()).unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder.join("args_dump")).unwrap();
    let mut names = Vec::from_iter(files.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn entries_are_sorted_and_payloads_stay_in_order_of_arrival() {
    let folder = tempfile::tempdir().unwrap();
    let manifest: Value = serde_json::from_str(&sample(folder.path())).unwrap();
    let counts = [
        "total_args",
        "before_dispatch",
        "inout_args",
        "truncated_args",
    ];
    assert_eq!(counts.map(|key| &manifest[key]), [3, 2, 2, 1]);
    assert_eq!(manifest["args"][0]["value"], 0.1);
    let expected = json!({
        "task_id": "0x0000000100000001", "func_id": [3, 5], "arg_index": 0, "role": "inout",
        "stage": "before_dispatch", "kind": "tensor", "dtype": "INT16", "is_contiguous": true,
        "shape": [2, 2], "strides": [2, 1], "start_offset": 0, "numel": 4, "bin_offset": 3,
        "bin_size": 8, "truncated": false, "overwritten": false, "block_num": 4,
    });
    assert_eq!(manifest["args"][1], expected);

    for path in ["", "args_dump", "args_dump/args_dump.json"] {
        let dump = Dump::read(&folder.path().join(path)).unwrap();
        let payloads = Vec::from_iter(dump.entries.iter().map(|it| dump.payload(it).unwrap()));
        assert_eq!(payloads, [&b""[..], b"01234567", b"abc"]);
        assert_eq!((dump.level, dump.dropped_records), (Some(2), 7));
        assert_eq!(dump.provenance.platform, Some("a5sim".into()));
    }
}

#[test]
fn a_dump_has_files_only_when_it_is_finished_and_only_those_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    drop(writer(folder.path(), 2));
    assert_eq!(names_in(folder.path()), [""; 0]);
    let mut hybrid = writer(folder.path(), 3);
    hybrid.begin(tensor(0, Stage::After).without_payload());
    hybrid.finish(0).unwrap();
    assert_eq!(names_in(folder.path()), ["args_dump.json"]);
    let entry = &Dump::read(folder.path()).unwrap().entries[0];
    assert!(!entry.truncated && !entry.is_whole());
}

#[test]
fn scalars_of_every_type_keep_their_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    let special = [
        0,
        1,
        2,
        0x8000_0000,
        0x7F80_0000,
        0xFF80_0000,
        0x7FC0_0000,
        0xFFC0_0001,
    ];
    let drawn = (0..128).map(|shift| random.u64(..) >> (shift % 64));
    let patterns = Vec::from_iter(drawn.chain(special));
    let scalars =
        (0..15).flat_map(|data_type| patterns.iter().map(move |&bits| Scalar { bits, data_type }));
    let entries = (0..)
        .zip(scalars)
        .map(|(index, it)| Entry::scalar(TaskId::new(0, 0), MIX, index, it));
    let entries = Vec::from_iter(entries);
    let folder = tempfile::tempdir().unwrap();
    let mut writer = writer(folder.path(), 2);
    entries.iter().for_each(|entry| writer.begin(entry.clone()));
    assert_eq!(
        Dump::read(&writer.finish(0).unwrap()).unwrap().entries,
        entries
    );
}

#[test]
fn what_would_be_misread_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let valid = sample(folder.path());
    for (from, to, expected) in [
        ("little_endian", "big_endian", "big_endian"),
        ("\"args.bin\"", "\"../args.bin\"", "bare name"),
        (
            "\"bin_size\":8",
            "\"bin_size\":6",
            "args[1] has 6 bytes, but its shape needs 8",
        ),
        ("INT16", "INT17", "unknown dtype \"INT17\""),
        ("\"value\":0.1,", "", "args[0] is a scalar without a value"),
        ("\"args\"", "\"rows\"", "missing field `args`"),
    ] {
        let error = read_bytes(valid.replace(from, to).as_bytes(), Dump::read).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    fs::write(folder.path().join("args_dump/args.bin"), "abc0").unwrap();
    let dump = Dump::read(folder.path()).unwrap();
    let error = dump.payload(&dump.entries[1]).unwrap_err().to_string();
    assert!(error.contains("args.bin: it is cut short"), "{error}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn damage_never_panics(text in damaged(sample(tempfile::tempdir().unwrap().path()))) {
        if let Ok(dump) = read_bytes(&text, Dump::read) {
            for entry in &dump.entries {
                prop_assert!(entry.bin_size <= entry.whole_size());
            }
        }
    }
}
