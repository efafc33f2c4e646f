use proptest::prelude::*;

use super::*;
use crate::ReadError;
use crate::trials::{damaged, read_bytes, seeded, written};

const HEADER: Header = Header {
    fatal: true,
    dropped: 1,
    total: 3,
    task_window_max: [64; 4],
    heap_max: [4096; 4],
    dep_pool_max: [32; 4],
    tensormap_max: 9,
};

fn record(heap: [u64; 2]) -> Record {
    Record {
        site: "\"a\".rs:4".into(),
        is_end: true,
        depth: 2,
        ring: 2,
        task_window: [2, 5],
        heap,
        dep_pool: [1, 3],
        tensormap: 7,
        late_rings: 0,
    }
}

fn text(heaps: &[[u64; 2]]) -> String {
    written(|path| write(path, &HEADER, heaps.iter().map(|&heap| Ok(record(heap)))))
}

fn records(bytes: &[u8]) -> Result<(Header, Vec<Record>), ReadError> {
    let mut records = Vec::new();
    let reading = read_bytes(bytes, |path| read(path, |_, record| records.push(record)))?;
    Ok((reading.header, records))
}

#[test]
fn what_is_written_is_read_back() {
    let text = text(&[[0, 1024]]);
    let line = r#"{"site":"\"a\".rs:4","phase":"end","depth":2,"ring":2,"task_window_start":2,"task_window_end":5,"heap_start":0,"heap_end":1024,"dep_pool_start":1,"dep_pool_end":3,"tensormap":7}"#;
    assert_eq!(text.lines().nth(1), Some(line));
    assert_eq!(
        records(text.as_bytes()).unwrap(),
        (HEADER, vec![record([0, 1024])])
    );
}

#[test]
fn the_heap_of_version_5_is_unwound() {
    let text = text(&[[0, 3072], [0, 4096], [1024, 4096], [3072, 1024], [0, 2048]]);
    let (_, found) = records(text.replace("n\":6", "n\":5").as_bytes()).unwrap();
    assert_eq!(
        found,
        [
            [0, 3072],
            [0, 4096],
            [1024, 4096],
            [3072, 5120],
            [4096, 6144]
        ]
        .map(record)
    );
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (from, to, expected) in [
        ("n\":6", "n\":7", "line 1: the version is 7"),
        ("\"ring\":2", "\"ring\":4", "line 2: there is no ring 4"),
        (
            ":2048",
            ":512",
            "line 3: heap_end of ring 2 falls from 1024 to 512",
        ),
        (
            ":2,\"task_window_end",
            ":6,\"task_window_end",
            "task_window ends at 5, before its start at 6",
        ),
        (":7}", "", "line 2: it is cut short"),
    ] {
        let text = text(&[[0, 1024], [0, 2048]]).replace(from, to);
        let error = records(text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]
    #[test]
    fn damage_never_panics(bytes in damaged(text(&[[0, 4096], [9, 1]]).replace("n\":6", "n\":5"))) {
        _ = records(&bytes);
    }
}
