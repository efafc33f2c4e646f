//! Finds a capture's files. Every command finds them by these rules.

use std::fs;
use std::path::{Path, PathBuf};

use simpler_artifacts::file_names;

use crate::Error;

/// Where runs put their captures unless told otherwise.
const OUTPUTS: &str = "outputs";
const SWIMLANE_NAMES: [&str; 3] = [
    file_names::SWIMLANE,
    "l2_swimlane_records.json",
    "l2_perf_records.json",
];
const SWIMLANE_FLAG: &str = "--enable-chip-swimlane";

/// The swimlane that `input` is or holds; with no input, the newest one under `outputs/`.
pub(crate) fn swimlane(input: Option<&Path>) -> Result<PathBuf, Error> {
    let (folder, found) = match input {
        Some(file) if !file.is_dir() => return Ok(file.to_owned()),
        Some(folder) => (folder.to_owned(), swimlane_in(folder)),
        None => (Path::new(OUTPUTS).join("*"), newest(swimlane_in)),
    };
    found.ok_or(Error::NotCaptured {
        folder,
        file: file_names::SWIMLANE,
        flag: SWIMLANE_FLAG,
    })
}

/// The log that `input` is or holds.
pub(crate) fn log(input: &Path) -> Result<PathBuf, Error> {
    if !input.is_dir() {
        return Ok(input.to_owned());
    }
    if let Some(usual) = file_in(input, file_names::LOG) {
        return Ok(usual);
    }
    let mut logs = matching(input, "", ".log");
    if logs.len() > 1 {
        return Err(Error::SeveralLogs(input.to_owned()));
    }
    logs.pop().ok_or_else(|| Error::NotCaptured {
        folder: input.to_owned(),
        file: file_names::LOG,
        flag: SWIMLANE_FLAG,
    })
}

/// The logs that `input` is or holds: the usual one and those of single processes, if it has any.
pub(crate) fn logs(input: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut logs = matching(input, "host.", ".log");
    logs.sort();
    if logs.is_empty() {
        return Ok(vec![log(input)?]);
    }
    logs.extend(file_in(input, file_names::LOG));
    Ok(logs)
}

/// The host phase records that `input` is or holds.
pub(crate) fn host_phases(input: &Path) -> Result<PathBuf, Error> {
    let flag = "--runtime host_build_graph and SIMPLER_HBG_HOST_PHASE_RECORDS_ENABLE=1";
    named(input, &[file_names::HOST_PHASES], flag)
}

/// The counters that `input` is or holds.
pub(crate) fn pmu(input: &Path) -> Result<PathBuf, Error> {
    named(input, &[file_names::PMU], "--enable-pmu")
}

/// The scope statistics that `input` is or holds, as a capture or as their own folder.
pub(crate) fn scope_stats(input: &Path) -> Result<PathBuf, Error> {
    let names = [file_names::SCOPE_STATS, "scope_stats.jsonl"];
    named(input, &names, "--enable-scope-stats")
}

fn named(input: &Path, names: &[&'static str], flag: &'static str) -> Result<PathBuf, Error> {
    if !input.is_dir() {
        return Ok(input.to_owned());
    }
    let found = names.iter().find_map(|name| file_in(input, name));
    found.ok_or_else(|| Error::NotCaptured {
        folder: input.to_owned(),
        file: names[0],
        flag,
    })
}

/// The manifest of the newest args dump under `outputs/`.
pub(crate) fn newest_dump() -> Result<PathBuf, Error> {
    let file = file_names::ARGS_MANIFEST;
    let found = newest(|folder| file_in(&folder.join(file_names::ARGS_DUMP), file));
    found.ok_or_else(|| Error::NotCaptured {
        folder: Path::new(OUTPUTS).join("*"),
        file,
        flag: "--dump-args",
    })
}

/// Every swimlane under `folder`, at any depth, in order. A link to a folder counts if that is a
/// capture, but is not searched, as it may lead in a circle.
pub(crate) fn swimlanes_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(swimlane_in(folder));
    for inner in entries(folder).filter(|path| path.is_dir()) {
        match inner.is_symlink() {
            true => found.extend(swimlane_in(&inner)),
            false => found.extend(swimlanes_under(&inner)),
        }
    }
    found.sort();
    found
}

/// A trace that the converter wrote in `folder`.
pub(crate) fn merged_trace(folder: &Path) -> Option<PathBuf> {
    matching(folder, "merged_swimlane", "").pop()
}

/// The graph in `folder`.
pub(crate) fn deps(folder: &Path) -> Option<PathBuf> {
    file_in(folder, file_names::DEPS)
}

/// Every name map in `folder`.
pub(crate) fn name_maps(folder: &Path) -> Vec<PathBuf> {
    matching(folder, "name_map", ".json")
}

/// The folder that holds `file`.
pub(crate) fn folder_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// Refuses an output that would replace one of `inputs`.
pub(crate) fn check_output(output: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    let target = fs::canonicalize(output).ok();
    let is_target = |file: &PathBuf| target.is_some() && fs::canonicalize(file).ok() == target;
    if inputs.iter().any(is_target) {
        return Err(Error::OutputIsInput(output.to_owned()));
    }
    Ok(())
}

/// The swimlane in `folder`, under any of its names.
pub(crate) fn swimlane_in(folder: &Path) -> Option<PathBuf> {
    SWIMLANE_NAMES.iter().find_map(|name| file_in(folder, name))
}

/// The newest file that `find` finds in a folder under `outputs/`.
fn newest(find: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let found = entries(Path::new(OUTPUTS)).filter_map(|folder| find(&folder));
    found.max_by_key(|file| {
        let modified = fs::metadata(file).and_then(|found| found.modified());
        (modified.ok(), file.clone())
    })
}

/// The file of this name, or its gzipped copy.
fn file_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let spellings = [folder.join(name), folder.join(format!("{name}.gz"))];
    spellings.into_iter().find(|path| path.is_file())
}

/// The files whose names, less any `.gz`, have this start and end.
fn matching(folder: &Path, start: &str, end: &str) -> Vec<PathBuf> {
    let matches = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(start) && name.trim_end_matches(".gz").ends_with(end) && path.is_file()
    };
    entries(folder).filter(matches).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
