use proptest::prelude::*;

use super::*;
use crate::ReadError;
use crate::trials::{damaged, read_bytes, seeded, written};

const TEXT: &str = "thread_id,core_id,task_id,func_id,core_type,pmu_total_cycles,a,b,event_type\n\
                    1,30,0x0000000100000002,7,1,900,,5,4\n";

fn row() -> Row {
    let mut counters = [None; MAX_COUNTERS];
    counters[1] = Some(5);
    Row {
        thread: 1,
        core: 30,
        task: TaskId::new(1, 2),
        kernel: 7,
        kind: CoreKind::Aiv,
        total_cycles: 900,
        counters,
    }
}

fn rows(bytes: &[u8]) -> Result<(Header, Vec<Row>), ReadError> {
    let mut rows = Vec::new();
    let header = read_bytes(bytes, |path| read(path, |row| rows.push(row)))?;
    Ok((header, rows))
}

#[test]
fn an_unmeasured_cell_is_empty_however_the_file_is_saved() {
    assert_eq!(
        written(|path| write(path, &["a", "b"], 4, [Ok(row())])),
        TEXT
    );
    let header = Header {
        columns: vec!["a".into(), "b".into()],
        event_type: Some(4),
    };
    for (from, to) in [
        (",", ","),
        (",", ";"),
        (",5,", ",5.0,"),
        (",", "\t"),
        (",", "\",\""),
        ("\n", ",\r\n"),
    ] {
        let read = rows(TEXT.replace(from, to).as_bytes()).unwrap();
        assert_eq!(read, (header.clone(), vec![row()]));
    }
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (from, to, expected) in [
        (
            "core_id",
            "core",
            "line 1: it is not the header of a pmu.csv: it has no column core_id",
        ),
        (",b,", ",a,", "two columns named \"a\""),
        (",5,4", ",5", "line 2: it has 8 cells, and the header has 9"),
        ("900", "9e2", "pmu_total_cycles is \"9e2\""),
        ("7,1", "7,2", "core_type is 2"),
        (
            ",4\n",
            ",4\n0,0,0,0,0,0,0,0,2",
            "line 3: its event type is 2, and earlier rows have 4",
        ),
        (TEXT, "\n", "it is empty"),
    ] {
        let error = rows(TEXT.replace(from, to).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]
    #[test]
    fn damage_never_panics(bytes in damaged(TEXT.to_owned())) {
        _ = rows(&bytes);
    }
}
