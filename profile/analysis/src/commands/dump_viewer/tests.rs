//! Small dumps, written and then listed, exported and compared.

use serde_json::{Value, json};
use simpler_abi::{Access, CoreKind, DataType, Scalar, TaskForm, TaskId, TensorDescriptor};
use simpler_capture::args_dump::{Stage, Writer};
use simpler_capture::deps::{Deps, Task};
use simpler_capture::{Provenance, tensor_file};
use tempfile::TempDir;

use super::*;
use crate::parse_task;
use crate::passes::dump_viewer::general;

const FORM: TaskForm = TaskForm::single(CoreKind::Aiv, 4);

fn tensor(task: TaskId, stage: Stage, dtype: DataType, shape: &[usize]) -> Entry {
    let access = [Access::Input, Access::Output][stage as usize];
    let view = TensorDescriptor::contiguous(dtype, shape).unwrap();
    Entry::tensor(task, FORM, stage as u32, access, stage, &view)
}

fn dump(level: u8, args: impl IntoIterator<Item = (Entry, Vec<u8>)>) -> (TempDir, Viewer) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(folder.path(), level, Provenance::default()).unwrap();
    for (entry, bytes) in args {
        writer.begin(entry);
        writer.append(&bytes).unwrap();
    }
    writer.finish(0).unwrap();
    let viewer = open(Some(folder.path())).unwrap();
    (folder, viewer)
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn sample() -> (TempDir, Viewer) {
    let [first, second] = [0, 1].map(|it| TaskId::new(1, it));
    let values = floats(&[0.5, f32::NAN, -1e-7, f32::INFINITY, 1234567.0, 3.0]);
    let cut = tensor(second, Stage::After, DataType::Int16, &[4]);
    let args = [
        (
            tensor(first, Stage::Before, DataType::Float32, &[2, 3]),
            values,
        ),
        (Entry::scalar(first, FORM, 2, Scalar::of(-2i8)), vec![]),
        (cut, vec![0xFF, 0xFF, 7, 0, 9]),
    ];
    dump(2, args)
}

#[test]
fn floats_are_spelled_as_printf_does() {
    for (value, digits, expected) in [
        (0.0, 6, "0"),
        (-0.0, 6, "-0"),
        (100000.0, 6, "100000"),
        (999999.5, 6, "1e+06"),
        (0.0001234, 3, "0.000123"),
        (0.00001, 4, "1e-05"),
        (65504.0, 4, "6.55e+04"),
        (f64::NEG_INFINITY, 6, "-inf"),
        (f64::NAN, 6, "nan"),
    ] {
        assert_eq!(general(value, digits), expected);
    }
}

#[test]
fn narrow_floats_decode_to_their_published_limits() {
    for (dtype, bits, expected) in [
        (DataType::Fp8E4M3Fn, 0x7E, "448.0"),
        (DataType::Fp8E4M3Fn, 0x81, "-0.001953125"),
        (DataType::Fp8E4M3Fn, 0xFF, "NaN"),
        (DataType::Fp8E8M0, 128, "2.0"),
        (DataType::Float16, 0x7BFF, "65504.0"),
        (DataType::Bfloat16, 0xBF80, "-1.0"),
    ] {
        assert_eq!(Number::of(dtype, bits).to_string(), expected);
    }
}

#[test]
fn the_list_summarises_values_and_keeps_manifest_positions() {
    let (_folder, viewer) = sample();
    let text = viewer.list(&Filter::default()).unwrap().to_string();
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let expected = [
        "0 r1t0 func_4_e before input 0 FLOAT32 [2, 3] 24 -1e-7 1234567.0 1 1",
        "1 r1t0 func_4_e before input 2 INT8 [] 0 - - - - = -2",
        "2 r1t1 func_4_e after output 1 INT16 [4] 5 -1 7 0 0 truncated",
        "3 of 3 arguments",
    ];
    assert_eq!(Vec::from_iter(text.lines().skip(2).map(words)), expected);
    let filter = Filter {
        task: parse_task("0x100000001").ok(),
        ..Filter::default()
    };
    let found = serde_json::to_value(viewer.list(&filter).unwrap()).unwrap();
    assert_eq!(found["args"][0]["index"], 2);
}

#[test]
fn exports_hold_the_values() {
    let (folder, viewer) = sample();
    let all = Filter::default();
    let stem = "task_0x0000000100000000_before_in";
    let [_, arrays] = [Format::Text, Format::Npy]
        .map(|format| export_one(&viewer, &all, format, Some(folder.path())).unwrap());
    let path = |ending| folder.path().join(format!("{stem}{ending}"));
    let text = fs::read_to_string(path("0.txt")).unwrap();
    let overview = "# strides: [3, 1]\n# start_offset: 0\n\n# Overview:\n        \
        0.5         nan      -1e-07\n        inf 1.23457e+06           3\n\n# Detail:\n[0, 0] 0.5\n";
    assert!(
        text.contains(overview) && text.ends_with("[1, 2] 3\n"),
        "{text}"
    );
    let read = |ending, dtype| tensor_file::read(&path(ending), "", dtype).unwrap().array;
    let array = read("0.npy", DataType::Float32);
    assert_eq!(
        (array.shape(), &array.bytes()[16..]),
        (&[2, 3][..], &floats(&[1234567.0, 3.0])[..])
    );
    assert_eq!(read("2.npy", DataType::Int8).as_slice(), Some(&[-2i8][..]));
    assert_eq!(
        arrays.warnings,
        ["1 tensor cannot be .npy for lack of values (truncated)"]
    );
}

/// Ids are not in the order of this chain.
const CHAIN: [TaskId; 3] = [TaskId::new(0, 0), TaskId::new(1, 0), TaskId::new(0, 1)];

/// Each task reads one of `values` and writes the next.
fn chain(level: u8, values: [f32; 4]) -> (TempDir, Viewer) {
    let args = (0..3).flat_map(|step| {
        [Stage::Before, Stage::After].map(|stage| {
            let payload = floats(&[f32::NAN, values[step + stage as usize]]);
            (
                tensor(CHAIN[step], stage, DataType::Float32, &[1, 2]),
                payload,
            )
        })
    });
    dump(level, args)
}

fn chain_diff(level: u8, values: [f32; 4]) -> Diff {
    let [(_a, this), (_b, other)] = [[1.0, 2.0, 3.0, 4.0], values].map(|it| chain(level, it));
    this.diff(&other).unwrap()
}

#[test]
fn a_diff_names_the_task_where_a_difference_arose() {
    assert!(!chain_diff(2, [1.0, 2.0, 3.0, 4.0]).differs());
    let found = chain_diff(2, [1.0, 2.0, 3.5, 5.0]);
    let expected = "First task whose output differs, in order of completion: r1t0 (func_4_e)\n  \
        arg 1 after: 1 of 2 elements, by up to 0.5; first at [0, 1]: 3.0 against 3.5\n\
        Its inputs are equal, so the difference arose in this task.\n\
        Outputs differ in 2 of 3 tasks, 1 with equal inputs.\n\
        Arguments: 3 equal, 3 different, 0 without values, 0 in one dump only.\n";
    assert_eq!((found.differs(), &*found.to_string()), (true, expected));
}

#[test]
fn a_diff_claims_equal_inputs_only_if_it_saw_them_all() {
    let first = |diff: Diff| {
        let task = &serde_json::to_value(diff).unwrap()["differing"][0];
        json!([task["inputs"], task["outputs"]])
    };
    assert_eq!(
        first(chain_diff(2, [0.0, 0.0, 3.0, 4.0])),
        json!(["different", "different"])
    );
    assert_eq!(
        first(chain_diff(2, [0.0, 2.0, 3.0, 4.0])),
        json!(["different", "equal"])
    );
    assert_eq!(
        first(chain_diff(1, [1.0, 0.0, 3.0, 4.0])),
        json!(["unknown", "different"])
    );
}

#[test]
fn a_graph_beside_either_dump_gives_the_order() {
    let [(_a, this), (folder, _)] = [0.0, 1.0].map(|it| chain(2, [it; 4]));
    let mut deps = Deps::default();
    for id in [CHAIN[1], CHAIN[0], CHAIN[2]] {
        let task = Task {
            id,
            manual_scope: false,
            early_dispatch: false,
            kernels: [None; 3],
            block_num: 1,
            label: None,
            site: None,
            sync_start: false,
        };
        deps.push_task(task, []);
    }
    deps.write(&folder.path().join("deps.json")).unwrap();
    let other = open(Some(folder.path())).unwrap();
    let found: Value = serde_json::to_value(this.diff(&other).unwrap()).unwrap();
    assert_eq!(found["order"], "submission");
    assert_eq!(found["differing"][0]["task_id"], "0x0000000100000000");
}

#[test]
fn dumps_without_payloads_are_not_called_equal() {
    let entry = tensor(CHAIN[0], Stage::After, DataType::Int8, &[2]).without_payload();
    let [(_a, this), (_b, other)] = [(); 2].map(|()| dump(3, [(entry.clone(), vec![])]));
    let error = this.diff(&other).unwrap_err().to_string();
    assert!(
        error.contains("both dumps; run with --dump-args 2"),
        "{error}"
    );
}

#[test]
fn the_graph_gives_labels_to_show_and_to_choose_by() {
    let (folder, _) = chain(2, [0.0; 4]);
    let mut deps = Deps::default();
    let label = Some(deps.add_text("lm_head"));
    deps.push_task(
        Task {
            label,
            ..Task::new(CHAIN[1], [None; 3])
        },
        [],
    );
    deps.write(&folder.path().join("deps.json")).unwrap();
    let filter = Filter {
        label: Some("lm_head"),
        ..Filter::default()
    };
    let text = list(Some(folder.path()), &filter).unwrap().to_string();
    assert_eq!(
        text.matches("r1t0  lm_head (func_4_e)").count(),
        2,
        "{text}"
    );
    assert!(text.ends_with("2 of 6 arguments\n"));
}
