use simpler_abi::{DataType, DeviceAddr, Text};

use super::*;

const BASE: u64 = 4096;

/// A view of 4-byte elements.
fn view(shape: &[usize], strides: &[u32]) -> TensorDescriptor {
    let mut view = TensorDescriptor::contiguous(DataType::Float32, shape).unwrap();
    view.place(DeviceAddr(BASE));
    view.strides[..strides.len()].copy_from_slice(strides);
    view
}

fn overrun() -> Finding {
    let mut tensor = view(&[4, 8], &[]);
    tensor.label = Text::label("y");
    tensor.access = simpler_abi::Access::InOut as u8;
    let access = Access {
        kernel: "scale".into(),
        what: "a store of 4 bytes".into(),
        source: Some(SourceLine {
            text: Some("y[i]\t= 2; // \x1b[31m\nerror: \u{202e}forged".into()),
            ..SourceLine::new("k.cpp", 4)
        }),
        task: Some(Task {
            label: Some("head".into()),
            submitted_at: Some(SourceLine::new("o.cpp", 5)),
            block: Some(2),
            core: Some(24),
            ..Task::new(TaskId::new(1, 7))
        }),
        tensor: Some(Element::at(1, &tensor, BASE + 4 * 32)),
        ..Access::default()
    };
    Finding {
        message: "stores past the end of its tensor".into(),
        fix: "stop at 32".into(),
        count: 24,
        ..Finding::new(Kind::OutOfBounds, access)
    }
}

#[test]
fn a_finding_reads_like_a_compilers_error_and_users_text_stays_in_its_line() {
    assert_eq!(
        overrun().to_string(),
        r#"error: kernel "scale" stores past the end of its tensor [out-of-bounds]
     --> k.cpp:4
     4 | y[i] = 2; // \u{1b}[31m\nerror: \u{202e}forged
  access: a store of 4 bytes
  tensor: args[1] ("y"), inout FLOAT32 of shape [4, 8], at index [4, 0]
    task: r1t7 ("head"), block 2 on core 24, submitted at o.cpp:5
    seen: 24 times; this was the first
     fix: stop at 32"#
    );
}

#[test]
fn an_address_becomes_an_index_of_any_view() {
    let index = |shape: &[usize], strides: &[u32], element: i64| {
        let address = BASE.wrapping_add_signed(4 * element + 1);
        let found = Element::at(0, &view(shape, strides), address);
        (found.index, found.beyond)
    };
    assert_eq!(index(&[8], &[], -1), (vec![-1], 0));
    assert_eq!(index(&[1], &[], 3), (vec![3], 0));
    assert_eq!(index(&[1, 8], &[], 9), (vec![0, 9], 0));
    // Columns of a wider matrix, a transpose, and every third element.
    assert_eq!(index(&[4, 2], &[10, 1], 23), (vec![2, 3], 0));
    assert_eq!(index(&[3, 5], &[1, 3], 7), (vec![1, 2], 0));
    assert_eq!(index(&[4], &[3], 7), (vec![2], 1));
}

#[test]
fn a_long_list_is_cut_and_counted() {
    let mut findings = vec![overrun(); 30];
    findings[28].severity = Severity::Note;
    findings[29].is_waived = true;
    let text = listing(&findings).to_string();
    assert!(text.starts_with("kernel \"scale\""));
    assert_eq!(text.matches("[out-of-bounds]").count(), 20);
    assert!(text.ends_with("in all: 28 errors, 1 note, 1 waived; the first 20 are shown"));
}

#[test]
fn the_file_gives_back_what_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("findings.json");
    let written = Findings {
        sanitized: true,
        findings: vec![overrun()],
    };
    written.write(&path).unwrap();
    assert_eq!(Findings::read(&path).unwrap(), written);
}
