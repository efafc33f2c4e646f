use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};
use simpler_abi::{DataType, DeviceAddr};

use super::*;
use crate::input::tests::gzip;
use crate::trials::{damaged, read_bytes, seeded, written};

const BUFFER: Buffer = Buffer {
    addr: DeviceAddr(0x1000),
    version: 2,
    dtype: Some(DataType::Float32),
    numel: 64,
    label: None,
};
/// FNV-1a of `00 10 00 00 00 00 00 00 02 00 00 00`, worked out in Python.
const BUFFER_ID: &str = "9855821470500371719";

/// Adds a task with a fresh output and an input of this shape, and one edge of each kind into it.
fn add_task(deps: &mut Deps, id: u64, buffer: Buffer, shape: &[u32], start_offset: u64) {
    let view = View {
        tensor_id: deps.add_buffer(buffer),
        dtype: buffer.dtype,
        shape,
        start_offset,
        strides: &[16, 8, 4, 2, 1][5 - shape.len()..],
    };
    let consumer = deps.add_view(view);
    let arg = 1;
    let producer = deps.add_view(View {
        start_offset: 0,
        ..view
    });
    // Texts are numbered in the order in which the reader meets them.
    let weights = deps.add_text("weights");
    let task = Task {
        id: TaskId::from_bits(id),
        manual_scope: id % 2 == 1,
        early_dispatch: id.is_multiple_of(3),
        kernels: [None, Some(4), None],
        block_num: 1,
        label: Some(deps.add_text("lm_head \"\n")),
        site: Some(deps.add_text("model.rs:7")),
        sync_start: id % 2 == 1,
    };
    let input = Arg {
        creator: match task.manual_scope {
            true => TaskId::new(1, 7),
            false => TaskId::NONE,
        },
        label: Some(weights),
        ..Arg::new(1, Access::Input, Some(consumer))
    };
    deps.push_task(task, [Arg::new(0, Access::Output, None), input]);
    let written_before = EdgeSource::TensorMap {
        reason: Reason::ReadAfterWrite,
        arg,
        consumer,
        producer,
        covered: task.manual_scope,
    };
    let created = EdgeSource::Creator { arg, consumer };
    for source in [EdgeSource::Explicit, created, written_before] {
        let pred = TaskId::new(0, 0);
        let succ = task.id;
        deps.push_edge(Edge { pred, succ, source });
    }
}

fn sample() -> String {
    let mut deps = Deps::new(Provenance::new("tensormap_and_ringbuffer", "a5sim", "wall"));
    add_task(&mut deps, (1 << 32) + 1, BUFFER, &[4, 2], 6);
    deps.add_buffer(BUFFER);
    written(|path| deps.write(path))
}

#[test]
fn the_file_has_the_documented_keys() {
    let expected = json!({
        "runtime": "tensormap_and_ringbuffer", "platform": "a5sim", "clock": "wall",
        "schema_version": 1, "lost_records": 0,
        "tasks": [{
            "task_id": "4294967297", "scope": "manual", "early_dispatch": false,
            "kernel_ids": [-1, 4, -1], "block_num": 1,
            "label": "lm_head \"\n", "site": "model.rs:7", "sync_start": true,
            "args": [
                {"idx": 0, "type": "OUTPUT"},
                {"idx": 1, "type": "INPUT", "tensor_id": BUFFER_ID, "dtype": "FLOAT32",
                 "shape": [4, 2], "start_offset": "6", "strides": [2, 1], "creator": "4294967303",
                 "label": "weights"},
            ],
        }],
        "tensors": [{"tensor_id": BUFFER_ID, "buffer_addr": "4096", "version": 2,
                     "dtype": "FLOAT32", "buffer_numel": "64"}],
        "edges": [
            {"pred": "0", "succ": "4294967297", "arg": -1, "source": "explicit",
             "flags": ["wait", "retain"]},
            {"pred": "0", "succ": "4294967297", "arg": 1, "source": "creator",
             "flags": ["wait", "retain"], "tensor_id": BUFFER_ID, "consumer_dtype": "FLOAT32",
             "consumer_shape": [4, 2], "consumer_start_offset": "6", "consumer_strides": [2, 1]},
            {"pred": "0", "succ": "4294967297", "arg": 1, "source": "tensormap",
             "flags": ["wait"], "overlap": "covered", "tensor_id": BUFFER_ID,
             "consumer_dtype": "FLOAT32",
             "consumer_shape": [4, 2], "consumer_start_offset": "6", "consumer_strides": [2, 1],
             "producer_shape": [4, 2], "producer_start_offset": "0", "producer_strides": [2, 1]},
        ],
    });
    assert_eq!(serde_json::from_str::<Value>(&sample()).unwrap(), expected);
}

#[test]
fn absent_keys_take_their_defaults() {
    let text = r#"{"edges": [], "tasks": [{"task_id": 5, "kernel_ids": [3, -1, -1]}]}"#;
    let deps = read_bytes(text.as_bytes(), Deps::read).unwrap();
    let expected = Task::new(TaskId::new(0, 5), [Some(3), None, None]);
    assert_eq!((deps.tasks(), deps.lost_records), (&[expected][..], None));
}

#[test]
fn parts_make_one_graph_in_which_a_buffer_keeps_a_label_that_all_agree_on() {
    let part = |id: u64, labels: [&str; 2]| {
        let mut deps = Deps::new(Provenance::default());
        deps.lost_records = Some(id);
        for (label, addr) in labels.into_iter().zip([DeviceAddr(8), DeviceAddr(16)]) {
            let label = Some(deps.add_text(label));
            let buffer = Buffer {
                addr,
                label,
                ..BUFFER
            };
            add_task(&mut deps, id + addr.0, buffer, &[4], 0);
        }
        Ok(deps)
    };
    let parts = [
        part(1, ["a", "b"]),
        Ok(Deps::default()),
        part(2, ["c", "b"]),
    ];
    let text = written(|path| Deps::write_parts(path, &Provenance::default(), parts));
    let deps = read_bytes(text.as_bytes(), Deps::read).unwrap();
    let ids = Vec::from_iter(deps.tasks().iter().map(|it| it.id.to_bits()));
    assert_eq!(ids, [9, 17, 10, 18]);
    assert_eq!((deps.edges().len(), deps.lost_records), (12, Some(3)));
    let labels = deps.buffers().map(|(_, it)| Some(deps.text(it.label?)));
    assert_eq!(Vec::from_iter(labels), [None, Some("b")]);
}

#[test]
fn a_part_that_fails_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("deps.json");
    let parts = [Ok(Deps::default()), Err(std::io::Error::other("corrupt"))];
    let error = Deps::write_parts(&path, &Provenance::default(), parts).unwrap_err();
    assert_eq!(error.cause.to_string(), "corrupt");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_bad_file_is_refused_with_its_place() {
    for (from, to, expected) in [
        ("\"edges\"", "\"Edges\"", "missing field `edges`"),
        ("\"tensors\"", "\"tasks\"", "duplicate field `tasks`"),
        (
            "\"schema_version\":1",
            "\"schema_version\":2",
            "and it is 2 at line 1",
        ),
        ("\"producer_shape\"", "\"x\"", "edges[2] has a view without"),
        (
            "\"shape\":[4,2]",
            "\"shape\":[4]",
            "tasks[0] has a view whose",
        ),
        ("\"shape\":[4,2]", "\"shape\":[1,1,1,1,1,1]", "at line 2"),
    ] {
        let text = sample().replace(from, to);
        let error = read_bytes(text.as_bytes(), Deps::read).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_file_that_was_saved_again_gives_the_same_graph() {
    let written_again = |bytes: &[u8]| {
        let deps = read_bytes(bytes, Deps::read).unwrap();
        written(|path| deps.write(path))
    };
    // Keys sorted, so that the edges come before the tasks and the tensors.
    let sorted: Value = serde_json::from_str(&sample()).unwrap();
    let pretty = format!("\u{feff}{sorted:#}").replace('\n', "\r\n");
    let utf16 = Vec::from_iter(
        format!("\u{feff}{pretty}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let bare_ids = sample().replace(&format!("\"{BUFFER_ID}\""), BUFFER_ID);
    for bytes in [
        gzip(pretty.as_bytes()),
        pretty.into(),
        utf16,
        bare_ids.into(),
    ] {
        assert_eq!(written_again(&bytes), sample());
    }
}

fn views<'a>(deps: &'a Deps, edge: &Edge) -> Vec<View<'a>> {
    match edge.source {
        EdgeSource::Explicit => Vec::new(),
        EdgeSource::Creator { consumer, .. } => vec![deps.view(consumer)],
        EdgeSource::TensorMap {
            consumer, producer, ..
        } => vec![deps.view(consumer), deps.view(producer)],
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn write_then_read_loses_nothing(
        tasks in vec((any::<[u64; 3]>(), 0..16u8, vec(any::<u32>(), 1..=5)), 0..8),
    ) {
        let mut deps = Deps::default();
        for ([id, addr, offset], code, shape) in &tasks {
            let addr = DeviceAddr(*addr);
            let dtype = DataType::from_code(*code);
            add_task(&mut deps, *id, Buffer { addr, dtype, ..BUFFER }, shape, *offset);
        }
        let text = written(|path| deps.write(path));
        let found = read_bytes(text.as_bytes(), Deps::read).unwrap();
        prop_assert_eq!(found.tasks(), deps.tasks());
        for (read, edge) in found.edges().iter().zip(deps.edges()) {
            prop_assert_eq!((read.succ, views(&found, read)), (edge.succ, views(&deps, edge)));
        }
        prop_assert_eq!(written(|path| found.write(path)), text);
    }

    #[test]
    fn a_damaged_file_is_refused_or_can_be_written_again(bytes in damaged(sample())) {
        if let Ok(deps) = read_bytes(&bytes, Deps::read) {
            let text = written(|path| deps.write(path));
            prop_assert!(read_bytes(text.as_bytes(), Deps::read).is_ok());
        }
    }
}
