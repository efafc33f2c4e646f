use super::on_core::on_core;
use super::*;

/// An on-core capture with its metadata and no records.
fn shell(level: Level) -> Swimlane {
    Swimlane {
        tasks: Vec::new(),
        schedulers: Vec::new(),
        lifecycle: Vec::new(),
        ..on_core(level)
    }
}

#[test]
fn supplied_sections_give_the_bytes_that_the_records_would() {
    for (number, sections) in [(1, 1), (2, 3), (3, 4), (4, 4)] {
        let level = Level::from_number(number).unwrap();
        let records = on_core(level);
        assert_eq!(
            Slot::ALL
                .iter()
                .filter_map(|&slot| records.section(slot))
                .count(),
            sections
        );
        let (extensions, warning) = Extensions::gather(|slots| slots.supply_all(&records));
        assert_eq!(warning, None);
        assert_eq!(
            written(|path| shell(level).write_with(path, &extensions)),
            written(|path| records.write(path))
        );
    }
}

#[test]
fn a_supplied_section_replaces_its_legacy_spelling() {
    let mut extensions = Extensions::default();
    let tasks = r#"{"schema_version": 1, "producer": "aicpu", "records": []}"#;
    extensions
        .supply(Slot::SchedulerTasks, tasks.to_owned())
        .unwrap();
    let text = written(|path| empty(Level::ScheduleTiming).write_with(path, &extensions));
    assert!(text.contains(tasks) && !text.contains("aicpu_tasks"));
}

#[test]
fn an_extension_that_is_not_valid_json_is_refused() {
    let mut extensions = Extensions::default();
    let injected = r#"[], "chip_swimlane_level": [1]"#;
    for text in ["", "[1,]", "[[1]", "[nan]", "[\"\\x\"]", "[] []", injected] {
        let error = extensions
            .supply(Slot::AicoreTasks, text.to_owned())
            .unwrap_err();
        assert!(
            error.to_string().contains("aicore_tasks is not valid JSON"),
            "{text}"
        );
    }
    assert_eq!(extensions, Extensions::default());
}

#[test]
fn a_slot_takes_one_value_of_its_own_kind() {
    let mut extensions = Extensions::default();
    for (slot, [right, wrong]) in Slot::ALL.into_iter().zip([
        [" []", "{}"],
        ["\n{}", "[]"],
        ["{}", "null"],
        ["[]", "\"[]\""],
    ]) {
        let mut supply = |text: &str| extensions.supply(slot, text.to_owned());
        assert!(matches!(supply(wrong), Err(ExtensionError::WrongKind(_))));
        supply(right).unwrap();
        assert!(matches!(supply(right), Err(ExtensionError::Repeated(_))));
    }
}

#[test]
fn a_slot_that_is_both_recorded_and_supplied_fails_the_export() {
    let (records, folder) = (
        on_core(Level::SchedulerPhases),
        tempfile::tempdir().unwrap(),
    );
    let path = folder.path().join("swimlane.json");
    for slot in Slot::ALL {
        let mut extensions = Extensions::default();
        extensions
            .supply(slot, records.section(slot).unwrap())
            .unwrap();
        let error = records
            .write_with(&path, &extensions)
            .unwrap_err()
            .to_string();
        assert!(error.contains(slot.key()) && !path.exists(), "{error}");
    }
}

#[test]
fn a_failing_or_panicking_extension_producer_gives_a_warning_and_the_export_goes_on() {
    type Ending = fn() -> Result<(), ExtensionError>;
    let endings: [(Ending, &str); 3] = [
        (
            || Err(ExtensionError::Producer("no trace".to_owned())),
            "failed: no trace",
        ),
        (|| panic!("bad index"), "panicked: bad index"),
        (|| std::panic::panic_any(7.to_string()), "panicked: 7"),
    ];
    let level = Level::SchedulerPhases;
    for (ending, expected) in endings {
        let (extensions, warning) = Extensions::gather(|slots| {
            slots.supply_all(&on_core(level))?;
            ending()
        });
        assert!(warning.unwrap().ends_with(expected));
        let text = written(|path| shell(level).write_with(path, &extensions));
        assert_eq!(
            read_bytes(text.as_bytes(), Swimlane::read).unwrap().0,
            shell(level)
        );
    }
}
