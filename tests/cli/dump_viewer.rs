//! `simpler dump-viewer`.

use std::fs;

use serde_json::{Value, json};

use crate::{Folder, Outcome};

fn view(folder: &Folder, flags: &str) -> Outcome {
    let words = ["dump-viewer"].into_iter().chain(flags.split_whitespace());
    folder.run(&Vec::from_iter(words))
}

/// A manifest with none of our added keys, and the older name for its list.
fn foreign(payloads: &str) -> Folder {
    let entry = |index: u32, role, stage| {
        json!({
            "task_id": "0x0000000200000a00", "func_id": [-1], "arg_index": index, "role": role,
            "stage": stage, "dtype": "UINT8", "is_contiguous": true, "shape": [2], "strides": [1],
            "start_offset": 0, "bin_offset": 2 * index, "bin_size": 2,
        })
    };
    let entries = [
        entry(0, "input", "before_dispatch"),
        entry(1, "output", "after_completion"),
    ];
    Folder::with(&[
        (
            "outputs/a/args_dump/args_dump.json",
            &json!({"tensors": entries}),
        ),
        ("outputs/a/args_dump/args.bin", &payloads),
    ])
}

#[test]
fn the_newest_dump_is_listed_filtered_and_exported() {
    let folder = foreign("ABCD");
    let listed = view(&folder, "-t 0x0000000200000a00 -s after -r output -a 1");
    listed.prints("1 r2t2560 - after output 1 UINT8 [2] 2 67 68 0 0");
    listed.prints("1 of 2 arguments");
    view(&folder, "-t 2560").prints("2 of 2 arguments");
    view(&folder, "-t t2560").tells(1, "has no task t2560");
    listed.tells(0, "read outputs/a/args_dump/args_dump.json");
    let found: Value = serde_json::from_str(&view(&folder, "--json").stdout).unwrap();
    assert_eq!(found["args"][0]["max"], 66);

    let name = "outputs/a/args_dump/txt/task_0x0000000200000a00_after_out1.txt";
    view(&folder, "outputs/a -i 1").prints(name);
    let text = fs::read_to_string(folder.0.path().join(name)).unwrap();
    assert!(text.ends_with("# Overview:\n67 68\n\n# Detail:\n[0] 67\n[1] 68\n"));
    view(&folder, "-a 0 --npy -o n").prints("n/task_0x0000000200000a00_before_in0.npy");
}

#[test]
fn mistakes_are_explained() {
    let folder = foreign("ABC");
    for (flags, code, expected) in [
        ("", 0, "args.bin: it is cut short"),
        ("-e", 1, "args.bin: it is cut short"),
        (
            "-t t3",
            1,
            "has no task t3; it has 1 task, starting with r2t2560",
        ),
        ("-i 2", 1, "has no index 2; the last is 1"),
        ("-r inout", 1, "no argument that matches"),
        ("outputs", 1, "holds no args_dump/args_dump.json"),
        ("-t seven", 2, "write a task as t7"),
        ("-s during", 2, "before, after"),
        ("-o out", 2, "--export"),
        ("--diff outputs/a -e", 2, "cannot be used with"),
    ] {
        view(&folder, flags).tells(code, expected);
    }
    view(&Folder::with(&[]), "").tells(1, "--dump-args");
}

#[cfg(all(feature = "dfx", feature = "sim"))]
#[test]
fn a_diff_of_two_runs_finds_a_planted_error() {
    use simpler_capture::args_dump::{Dump, Stage};

    let folder = Folder::with(&[]);
    for (name, platform) in [("a", "a2a3sim"), ("b", "a5sim")] {
        let flags = format!("run vector --set size=64 --platform {platform} --dump-args 2");
        let words = flags.split(' ').chain(["--output-prefix", name]);
        folder.run(&Vec::from_iter(words)).tells(0, "");
    }
    let same = view(&folder, "a --diff b");
    same.tells(0, "");
    same.prints("No output differs in 5 tasks.");

    let dump = Dump::read(&folder.0.path().join("b")).unwrap();
    let product =
        (dump.entries.iter()).find(|it| it.kernels[..] == [2] && it.stage == Stage::After);
    let path = dump.manifest.with_file_name("args.bin");
    let mut bytes = fs::read(&path).unwrap();
    bytes[product.unwrap().bin_offset as usize + 4 * 9] ^= 1;
    fs::write(path, bytes).unwrap();
    let different = view(&folder, "a --diff b");
    different.tells(1, "the dumps differ");
    different.prints("First task whose output differs, in order of completion: r1t2 (mul)");
    different.prints("Its inputs are equal, so the difference arose in this task.");
    assert!(different.stdout.contains("first at [9]"));
}
