//! No command destroys a file or a tensor that it did not write, and none leaves a temporary file.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use simpler::DataType;
use simpler_capture::tensor_file::{self, Array};

use crate::{Folder, Outcome};

const VECTOR: &str = "run vector --set size=16 --platform a2a3sim --sim-clusters 1";

fn run(folder: &Folder, line: &str) -> Outcome {
    folder.run(&Vec::from_iter(line.split_whitespace()))
}

/// Every file under `folder`, with its contents.
pub(crate) fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[cfg(feature = "dfx")]
mod captures {
    use super::*;

    const EVERYTHING: &str =
        "--profile --dump-args 2 --runtime host_build_graph --output-prefix out";

    /// Puts text of its own into each of `paths`, as a user would, and returns the texts.
    fn take_over(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Vec<u8>> {
        let write = |path: PathBuf| {
            let text = format!("my own {}", path.display());
            fs::write(path, &text).unwrap();
            text.into_bytes()
        };
        paths.into_iter().map(write).collect()
    }

    #[track_caller]
    fn assert_all_kept(folder: &Folder, texts: &[Vec<u8>]) {
        let left = Vec::from_iter(files(folder.0.path()).into_values());
        for text in texts {
            assert!(left.contains(text), "{} is gone", text.escape_ascii());
        }
    }

    #[test]
    fn runs_keep_a_users_file_of_any_name_that_they_use() {
        for first in ["", "--device 0-1"] {
            let folder = Folder::with(&[]);
            let record = |flags: &str| run(&folder, &format!("{VECTOR} {flags}")).tells(0, "");
            record(&format!("{EVERYTHING} {first}"));
            let written = Vec::from_iter(files(folder.0.path()).into_keys());
            assert!(written.len() >= 12, "{written:?}");
            let at_top = written
                .iter()
                .filter(|it| it.parent().unwrap().ends_with("out"));
            let old = Vec::from_iter(at_top.map(|it| it.with_added_extension("old")));
            let texts = take_over(written.into_iter().chain(old));

            record(&format!("{EVERYTHING} {first}"));
            for flags in ["--level 3", "--level 3", "", "--level 3"] {
                record(&format!("--enable-dep-gen --output-prefix out {flags}"));
            }
            assert_all_kept(&folder, &texts);
        }
    }

    #[test]
    fn repeated_runs_replace_their_own_files_and_keep_their_modes() {
        for (devices, warm_ups) in [("0", 1), ("0-1", 2)] {
            let folder = Folder::with(&[]);
            let record = || {
                run(
                    &folder,
                    &format!("{VECTOR} {EVERYTHING} --device {devices}"),
                )
            };
            (0..warm_ups).for_each(|_| record().tells(0, ""));
            let names = || Vec::from_iter(files(folder.0.path()).into_keys());
            let before = names();
            for path in &before {
                fs::set_permissions(path, Permissions::from_mode(0o640)).unwrap();
            }
            let again = record();
            assert!(!again.stderr.contains("in the way"), "{}", again.stderr);
            assert_eq!(names(), before);
            for path in &before {
                assert_eq!(mode(path), 0o640, "{}", path.display());
            }
        }
    }

    #[test]
    fn an_output_that_nobody_named_keeps_the_users_file_of_that_name() {
        let folder = Folder::with(&[]);
        run(&folder, &format!("{VECTOR} {EVERYTHING}")).tells(0, "");
        let flags = "--level 3 --enable-chip-swimlane --enable-dep-gen --output-prefix chips";
        run(&folder, &format!("{VECTOR} {flags}")).tells(0, "");
        let is_drawn = |path: &PathBuf| {
            let names = ["report.html", "merged_swimlane.json", "l3_swimlane.json"];
            names.iter().any(|name| path.ends_with(name))
        };
        let mut records = files(folder.0.path());
        records.retain(|path, _| !is_drawn(path));
        let commands = [
            "core-swimlane vector --func-id 0 --engine marks --dump-json out --output-prefix pipes",
            "report out",
            "swimlane-converter out",
            "swimlane-converter chips",
            "critical-path out",
            "deps-viewer out",
            "scope-stats-plot out",
            "dump-viewer out --export",
        ];
        let run_all = |message| {
            for line in commands {
                let outcome = run(&folder, line);
                outcome.tells(0, "");
                let said = outcome.stdout + &outcome.stderr;
                assert!(said.contains(message), "{line}: {said}");
            }
        };
        run_all("");
        let outputs = files(folder.0.path()).into_keys();
        let texts = take_over(outputs.filter(|it| !records.contains_key(it)));
        run_all("was in the way, and is now");
        assert_all_kept(&folder, &texts);

        let count = files(folder.0.path()).len();
        run_all("");
        assert_eq!(files(folder.0.path()).len(), count);
    }

    /// The limit on a file's size kills the process in the middle of writing one, as SIGKILL would.
    #[test]
    fn a_run_that_is_killed_while_it_writes_leaves_no_temporary_file() {
        use std::os::unix::process::ExitStatusExt;

        let folder = Folder::with(&[("tmp/kept", &"")]);
        let line = format!(
            "ulimit -c 0; ulimit -f 40; exec \"$0\" {VECTOR} --profile --output-prefix out"
        );
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_simpler")]);
        shell.current_dir(&folder.0).env("TMPDIR", "tmp");
        let signal = rustix::process::Signal::XFSZ.as_raw();
        assert_eq!(shell.output().unwrap().status.signal(), Some(signal));
        assert!(folder.0.path().join("out/capture.json").exists());
        assert_eq!(files(&folder.0.path().join("tmp")).len(), 1);
        for path in files(&folder.0.path().join("out")).into_keys() {
            assert_ne!(path.extension().unwrap(), "tmp");
        }
    }
}

#[test]
fn a_save_replaces_neither_an_input_nor_another_tensor() {
    let folder = Folder::with(&[("zip.npy", &"PK\x03\x04"), ("text.npy", &"old")]);
    let path = |name| folder.0.path().join(name);
    let array = Array::zeros(DataType::Float32, vec![16]).unwrap();
    tensor_file::write(&path("model.safetensors"), &[("f", &array), ("w", &array)]).unwrap();
    tensor_file::write(&path("a.npy"), &[("a", &array)]).unwrap();
    fs::write(path("two.npy"), fs::read(path("a.npy")).unwrap().repeat(2)).unwrap();
    symlink("a.npy", path("link.npy")).unwrap();
    tensor_file::write(&path("f.safetensors"), &[("f", &array)]).unwrap();
    fs::copy(path("f.safetensors"), path("mine.safetensors")).unwrap();
    fs::copy(path("a.npy"), path("golden.npy")).unwrap();
    let before = files(folder.0.path());
    for (flags, code, message) in [
        (
            "f=model.safetensors",
            1,
            "it holds \"w\", which would be lost",
        ),
        ("f=golden.npy", 1, "data that simpler did not write"),
        ("f=mine.safetensors", 1, "data that simpler did not write"),
        ("f=two.npy", 1, "it holds several arrays"),
        ("f=zip.npy", 1, "zip archive, which would be lost"),
        ("f=a.npy --input a=a.npy", 2, "which a is read from"),
        ("f=link.npy --input b=./a.npy", 2, "which b is read from"),
    ] {
        run(&folder, &format!("{VECTOR} --save {flags}")).tells(code, message);
    }
    fs::write(path("deps.json"), r#"{"tasks": [], "edges": []}"#).unwrap();
    for name in ["model.safetensors", "a.npy"] {
        run(&folder, &format!("deps-viewer deps.json -o {name}")).tells(1, "would be lost");
    }
    fs::remove_file(path("deps.json")).unwrap();
    assert!(files(folder.0.path()) == before);

    for name in ["link.npy", "text.npy"] {
        fs::set_permissions(path(name), Permissions::from_mode(0o600)).unwrap();
        run(&folder, &format!("{VECTOR} --save f={name}")).tells(0, "");
        assert_eq!(mode(&path(name)), 0o600);
    }
    assert!(path("link.npy").is_symlink());
    assert!(fs::read(path("a.npy")).unwrap() == fs::read(path("text.npy")).unwrap());
}
