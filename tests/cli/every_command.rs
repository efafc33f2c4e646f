//! Rules that hold for every command that reads a capture. The commands come from `--help`, so a
//! new one is held to them too.
#![cfg(all(feature = "dfx", feature = "sim"))]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Output;

use serde_json::Value;

use crate::Folder;

const RECORD: &str = "run vector --set size=16 --platform a2a3sim --sim-clusters 1 --profile \
                      --dump-args 2";
const READ_NO_CAPTURE: [&str; 6] = ["list", "new", "run", "doctor", "completions", "help"];

/// The command lines, with `DIR` for the capture.
fn lines(folder: &Folder) -> Vec<String> {
    let help = folder.run(&["--help"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = (listed.take_while(|line| !line.is_empty()))
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty() && !READ_NO_CAPTURE.contains(name));
    let lines = Vec::from_iter(names.map(|name| match name {
        "diff" => "diff DIR DIR".to_owned(),
        "core-swimlane" => {
            format!("{name} vector --func-id 0 --engine marks --dump-json DIR --output-prefix DIR")
        }
        _ => format!("{name} DIR"),
    }));
    assert!(lines.len() >= 14, "{help}");
    lines
}

fn run(folder: &Folder, line: &str, dir: &OsStr) -> Output {
    let word = |word| if word == "DIR" { dir } else { OsStr::new(word) };
    let mut command = folder.command(&[]);
    command.args(line.split_whitespace().map(word));
    command.output().unwrap()
}

fn record(folder: &Folder, flags: &str, dir: &OsStr) {
    let output = run(
        folder,
        &format!("{RECORD} {flags} --output-prefix DIR"),
        dir,
    );
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn json_is_printed_for_a_folder_whose_name_is_not_utf_8() {
    let folder = Folder::with(&[]);
    let dir = OsStr::from_bytes(b"cap\xff");
    let path = |name: &OsStr| folder.0.path().join(name);
    let mut wrong = Vec::new();
    record(&folder, "--device 0-1", OsStr::new("chips"));
    for has_parts in [false, true] {
        if has_parts {
            fs::remove_dir_all(path(dir)).unwrap();
            fs::rename(path(OsStr::new("chips")), path(dir)).unwrap();
        } else {
            record(&folder, "", dir);
        }
        let others = ["dump-viewer DIR --export", "dump-viewer DIR --diff DIR"].map(String::from);
        for line in lines(&folder).into_iter().chain(others) {
            if has_parts && (line.starts_with("core-swimlane") || line.contains("--diff")) {
                continue;
            }
            let output = run(&folder, &format!("{line} --json"), dir);
            if serde_json::from_slice::<Value>(&output.stdout).is_err() {
                wrong.push(format!("{line}: {}", output.stderr.escape_ascii()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_unfinished_capture_is_said_to_be_so() {
    let folder = Folder::with(&[]);
    let mut silent = Vec::new();
    for (dir, flags) in [("one", ""), ("chips", "--device 0-1"), ("bare", "")] {
        let path = folder.0.path().join(dir);
        if dir == "bare" {
            fs::create_dir(&path).unwrap();
            let marked = folder.0.path().join("one/capture.json");
            fs::copy(marked, path.join("capture.json")).unwrap();
        } else {
            record(&folder, flags, OsStr::new(dir));
            let path = path.join("capture.json");
            let mut manifest: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            manifest["partial"] = true.into();
            manifest["unfinished"] = true.into();
            fs::write(path, manifest.to_string()).unwrap();
        }
        for line in lines(&folder) {
            let output = run(&folder, &line, OsStr::new(dir));
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            if !said.contains("the capture is unfinished") {
                silent.push(format!("{dir}: {line}: {:?}", said.lines().last()));
            }
        }
    }
    assert!(silent.is_empty(), "{silent:#?}");
}
