//! Whole files, built byte by byte, through the public functions.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use half::{bf16, f16};
use simpler_abi::DataType::{Bfloat16, Float16, Float32, Int32, Uint8};
use zerocopy::IntoBytes;

use super::*;

fn npy_with_header(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = header.len().to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [
        b"\x93NUMPY",
        &[version, 0][..],
        length,
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}  \n");
    npy_with_header(1, &header, data)
}

fn safetensors(json: &str, data: &[u8]) -> Vec<u8> {
    [&(json.len() as u64).to_le_bytes(), json.as_bytes(), data].concat()
}

/// `a` = [1.5, -2.0] lies between two tensors that are longer than the look-ahead.
fn three_tensors() -> Vec<u8> {
    let json = r#"{"__metadata__":{"format":"pt"},
        "z\u001b":{"dtype":"U8","shape":[600],"data_offsets":[608,1208]},
        "a":{"dtype":"F32","shape":[2],"data_offsets":[600,608]},
        "b":{"dtype":"U8","shape":[600],"data_offsets":[0,600]}}"#;
    let data = [&[7; 600], [1.5f32, -2.0].as_bytes(), &[9; 600]].concat();
    safetensors(json, &data)
}

/// Reads `bytes` from a file and from a pipe, checks that the two agree, and returns the first.
fn read_bytes(bytes: &[u8], name: &str, wanted: DataType) -> Result<Loaded, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let (pipe, mut feed) = io::pipe().unwrap();
    feed.write_all(bytes).unwrap();
    drop(feed);
    let piped = PathBuf::from(format!("/dev/fd/{}", pipe.as_raw_fd()));
    let [from_file, from_pipe] = [file.path(), &piped].map(|path| read(path, name, wanted));
    let content = |loaded: &Loaded| (loaded.array.shape().to_vec(), loaded.array.bytes().to_vec());
    assert_eq!(
        from_file.as_ref().ok().map(content),
        from_pipe.as_ref().ok().map(content)
    );
    from_file.map_err(|error| {
        let message = error.to_string();
        assert!(message.contains(file.path().to_str().unwrap()), "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
        message
    })
}

#[track_caller]
fn assert_refused(bytes: &[u8], wanted: DataType, reason: &str) {
    let message = read_bytes(bytes, "a", wanted).unwrap_err();
    assert!(message.contains(reason), "{message}");
}

#[test]
fn every_npy_version_and_header_spelling_is_read() {
    let values = [1.0f32, 2.0, 3.0];
    for (version, header) in [
        (
            1,
            "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), } \n",
        ),
        (
            2,
            "{'descr': '<f4', 'fortran_order': True, 'shape': (1L, 3L)}\n",
        ),
        (3, r#"{"shape":(1,3,),"fortran_order":False,"descr":"=f4"}"#),
    ] {
        let file = npy_with_header(version, header, values.as_bytes());
        let Loaded { array, notes } = read_bytes(&file, "a", Float32).unwrap();
        assert_eq!(array.shape(), [1, 3]);
        assert_eq!(array.as_slice(), Some(&values[..]));
        assert!(notes.is_empty(), "{notes:?}");
    }
    assert_refused(&npy_with_header(4, "{}", &[]), Float32, "version 4.0");
}

#[test]
fn scalars_and_empty_arrays_are_read() {
    let scalar = read_bytes(&npy("'<i8'", "()", 7i64.as_bytes()), "a", Int32).unwrap();
    assert!(scalar.array.shape().is_empty());
    assert_eq!(scalar.array.as_slice(), Some(&[7i32][..]));
    let empty = read_bytes(&npy("'>f8'", "(2, 0)", &[]), "a", Float32).unwrap();
    assert_eq!(empty.array.shape(), [2, 0]);
    assert!(empty.array.bytes().is_empty());
}

#[test]
fn order_endianness_and_type_are_converted_with_notes() {
    let header = "{'descr': '>f8', 'fortran_order': True, 'shape': (2, 3), }\n";
    let columns = [1.0, 4.0, 2.0, 5.0, 3.0, 0.1].map(f64::to_be_bytes);
    let file = npy_with_header(1, header, columns.as_bytes());
    let Loaded { array, notes } = read_bytes(&file, "a", Float32).unwrap();
    let rows = [1.0f32, 2.0, 3.0, 4.0, 5.0, 0.1];
    assert_eq!(array.as_slice(), Some(&rows[..]));
    let reasons = notes
        .iter()
        .map(|note| note.split_once(" from ").unwrap().1);
    assert!(reasons.eq(["big-endian", "Fortran order", "float64 to float32"]));
}

#[test]
fn a_value_that_does_not_fit_is_named_but_infinity_and_nan_pass() {
    let mut values = [f32::NEG_INFINITY, f32::NAN, 65519.0, 0.0];
    let loaded = read_bytes(&npy("'<f4'", "(2, 2)", values.as_bytes()), "a", Float16).unwrap();
    let halves = loaded.array.as_slice::<f16>().unwrap();
    assert!(halves[0] == f16::NEG_INFINITY && halves[1].is_nan() && halves[2] == f16::MAX);

    values[2] = 65520.0;
    let file = npy("'<f4'", "(2, 2)", values.as_bytes());
    assert_refused(
        &file,
        Float16,
        "65520.0 at index [1, 0] does not fit in float16",
    );
    let file = npy("'<i8'", "(3,)", [0i64, 255, -1].as_bytes());
    assert_refused(&file, Uint8, "-1 at index [2] does not fit in uint8");
    let file = npy("'<u8'", "(1,)", u64::MAX.as_bytes());
    assert_refused(&file, DataType::Int64, "18446744073709551615 at index [0]");
}

#[test]
fn other_kinds_of_data_are_refused_with_both_types() {
    for (descr, found) in [
        ("'<i4'", "int32"),
        ("'|b1'", "bool"),
        ("'<c8'", "complex"),
        ("'<U3'", "string"),
        ("'|O'", "Python object"),
        ("[('x,)', '<f4'), ('y', '<i2', (2,))]", "structured"),
    ] {
        let reason = format!("{found} data, but float32 is needed");
        assert_refused(&npy(descr, "(1,)", &[0; 4]), Float32, &reason);
    }
    assert_refused(&three_tensors(), Int32, "float32 data, but int32 is needed");
}

#[test]
fn a_tensor_is_chosen_by_name_or_as_the_only_one() {
    let a = read_bytes(&three_tensors(), "a", Float32).unwrap();
    assert_eq!(a.array.as_slice(), Some(&[1.5f32, -2.0][..]));
    let b = read_bytes(&three_tensors(), "b", Uint8).unwrap();
    assert_eq!(b.array.bytes(), [7; 600]);
    let message = read_bytes(&three_tensors(), "c", Float32).unwrap_err();
    assert!(
        message.contains(r#""c", only "a", "b", "z\u{1b}";"#),
        "{message}"
    );

    let json = r#"{"weight":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}}"#;
    let only = read_bytes(&safetensors(json, &[0xc0, 0x3f]), "a", Float32).unwrap();
    assert_eq!(only.array.as_slice(), Some(&[1.5f32][..]));
    assert_refused(&safetensors("{}", &[]), Float32, "no tensors");
}

#[test]
fn sizes_that_the_file_does_not_have_are_refused() {
    let one = npy("'<f4'", "(1,)", &[0; 4]);
    let huge = r#"{"a":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}"#;
    for (file, reason) in [
        (one.repeat(2), "a file of its own"),
        (three_tensors().repeat(2), "a file of its own"),
        (npy("'<f4'", "(2,)", &[0; 4]), "cut short"),
        (npy("'<f4'", "(1000000, 1000000)", &[]), "cut short"),
        (npy("'<f4'", "(4294967296, 4294967296)", &[]), "memory"),
        (npy("'<f4'", "(0, 4294967296, 4294967296)", &[]), "memory"),
        (npy("'<f4'", "(-1,)", &[]), "damaged"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "the limit is"),
        (b"\xff\xff\xff\xff\0\0\0\0{".to_vec(), "the limit is"),
        (safetensors(huge, &[0]), "cut short"),
    ] {
        assert_refused(&file, Float32, reason);
    }
}

#[test]
fn files_of_other_kinds_are_named() {
    for (file, found) in [
        (&b""[..], "it is empty"),
        (b"PK\x03\x04\x14\0arr_0.npy", ".npz"),
        (b"PK\x03\x04\0\0a/data.pkl", "torch.save"),
        (b"\x80\x04\x95\0", "pickle"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
        (b"1.0,2.0\r\n3.0,4.0\r\n", "it is text"),
        (&[0; 64], "neither"),
    ] {
        assert_refused(file, Float32, found);
    }
    let folder = tempfile::tempdir().unwrap();
    let error = read(folder.path(), "a", Float32).unwrap_err();
    assert!(error.to_string().contains("it is a folder"));
}

#[test]
fn no_damage_panics_or_changes_the_amount_of_data() {
    let header = "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }\n";
    let json = r#"{"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}"#;
    let mut random = fastrand::Rng::with_seed(1);
    for file in [
        npy("'<f4'", "(6,)", &[1; 24]),
        npy_with_header(2, header, &[1; 24]),
        safetensors(json, &[1; 24]),
    ] {
        for length in 0..file.len() {
            assert!(read_bytes(&file[..length], "a", Float32).is_err());
        }
        for _ in 0..2000 {
            let mut damaged = file.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..damaged.len());
                let likely = *random.choice(b"0123456789,:'\"()[]{} -").unwrap();
                match random.u8(..8) {
                    0 => drop(damaged.remove(at)),
                    1 => damaged.insert(at, likely),
                    2..5 => damaged[at] = likely,
                    _ => damaged[at] = random.u8(..),
                }
            }
            if let Ok(Loaded { array, .. }) = read_bytes(&damaged, "a", Float32) {
                assert_eq!(array.shape().iter().product::<usize>(), 6, "{damaged:?}");
                assert_eq!(array.bytes().len(), 24);
            }
        }
    }
}

#[test]
fn npy_is_written_as_numpy_writes_it_and_bfloat16_is_widened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c.npy");
    let array = Array::from_vec(vec![2], vec![bf16::ONE, bf16::NEG_INFINITY]).unwrap();
    let notes = write(&path, &[("c", &array)]).unwrap();
    assert!(matches!(&notes[..], [note] if note.contains("c.npy: converted from bfloat16")));
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
    let data = [1.0, f32::NEG_INFINITY];
    let expected = npy_with_header(1, &format!("{header:117}\n"), data.as_bytes());
    assert_eq!(fs::read(&path).unwrap(), expected);
}

#[test]
fn safetensors_are_written_as_the_library_writes_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.safetensors");
    let bytes = Array::from_vec(vec![3], vec![1u8, 2, 3]).unwrap();
    let halves = Array::zeros(Bfloat16, vec![1, 2]).unwrap();
    assert!(
        write(&path, &[("a", &bytes), ("b", &halves)])
            .unwrap()
            .is_empty()
    );

    use ::safetensors::tensor::{Dtype, TensorView, serialize};
    let a = TensorView::new(Dtype::U8, vec![3], &[1, 2, 3]).unwrap();
    let b = TensorView::new(Dtype::BF16, vec![1, 2], &[0; 4]).unwrap();
    let expected = serialize([("a", a), ("b", b)], None).unwrap();
    assert_eq!(fs::read(&path).unwrap(), expected);
}

#[test]
fn a_refused_write_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let array = Array::zeros(Float32, vec![1]).unwrap();
    let tiny = Array::zeros(DataType::Fp8E8M0, vec![1]).unwrap();
    let deep = Array::zeros(Float32, vec![1; 65]).unwrap();
    for (name, tensors, reason) in [
        ("c.txt", &[("c", &array)][..], "must end in .npy or"),
        ("c.npy", &[("c", &array), ("d", &array)], "not 2"),
        ("c.npy", &[("c", &tiny)], "fp8e8m0 data cannot be saved"),
        ("c.npy", &[("c", &deep)], "at most 64 dimensions"),
        ("c.safetensors", &[("c", &array), ("c", &array)], "is taken"),
        ("no/c.npy", &[("c", &array)], "No such file"),
    ] {
        let message = write(&folder.path().join(name), tensors)
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(name) && message.contains(reason),
            "{message}"
        );
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
