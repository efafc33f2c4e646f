//! Finds a capture's files. Every command finds them by these rules.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use simpler_capture::nodes::DISPATCH_IDENTITY;
use simpler_capture::{file_names, ownership, tensor_file};

use crate::Error;

/// Where runs put their captures unless told otherwise.
const OUTPUTS: &str = "outputs";
const SWIMLANE_NAMES: [&str; 3] = [
    file_names::SWIMLANE,
    "l2_swimlane_records.json",
    "l2_perf_records.json",
];
const BARE_SCOPE_STATS: &str = "scope_stats.jsonl";
const SWIMLANE_FLAG: &str = "--enable-chip-swimlane";

/// Which chip of a run made a capture, and which of its captures that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) node: Option<u16>,
    pub(crate) rank: u16,
    pub(crate) index: u64,
}

/// Each `rank<R>/d<K>` in `folder` and in its `node<N>`, in order.
pub(crate) fn chip_captures(folder: &Path) -> Vec<(Place, PathBuf)> {
    let nodes = numbered(folder, "node").map(|(node, path)| (Some(node), path));
    let mut found = Vec::new();
    for (node, folder) in nodes.chain([(None, folder.to_owned())]) {
        for (rank, folder) in numbered(&folder, "rank") {
            let place = |(index, path)| (Place { node, rank, index }, path);
            found.extend(numbered(&folder, "d").map(place));
        }
    }
    found.sort();
    found
}

/// The folders in `folder` whose name is `word` and a number.
pub(crate) fn numbered<N: FromStr>(
    folder: &Path,
    word: &str,
) -> impl Iterator<Item = (N, PathBuf)> {
    entries(folder).filter_map(move |path| {
        let number = path
            .file_name()?
            .to_str()?
            .strip_prefix(word)?
            .parse()
            .ok()?;
        path.is_dir().then_some((number, path))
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

/// The graph that `input` is or holds; with no input, the newest one at any depth under `outputs/`.
/// A swimlane stands for its folder.
pub(crate) fn graph(input: Option<&Path>) -> Result<PathBuf, Error> {
    let (file, flag) = (file_names::DEPS, "--enable-dep-gen");
    if let Some(input) = input {
        return named(folder_if_named(input, &SWIMLANE_NAMES), &[file], flag);
    }
    let folder = Path::new(OUTPUTS).join("*");
    latest(under(Path::new(OUTPUTS), deps)).ok_or(Error::NotCaptured { folder, file, flag })
}

/// The counters that `input` is or holds.
pub(crate) fn pmu(input: &Path) -> Result<PathBuf, Error> {
    named(input, &[file_names::PMU], "--enable-pmu")
}

/// The scope statistics that `input` is or holds, as a capture or as their own folder.
pub(crate) fn scope_stats(input: &Path) -> Result<PathBuf, Error> {
    let names = [file_names::SCOPE_STATS, BARE_SCOPE_STATS];
    named(input, &names, "--enable-scope-stats")
}

fn named(input: &Path, names: &[&'static str], flag: &'static str) -> Result<PathBuf, Error> {
    if !input.is_dir() {
        return Ok(input.to_owned());
    }
    let find = |folder: &Path| names.iter().find_map(|name| file_in(folder, name));
    find(input).ok_or_else(|| {
        let (folder, file) = (input.to_owned(), names[0]);
        let mut chips = chip_captures(input).into_iter();
        match chips.find(|(_, capture)| find(capture).is_some()) {
            Some((_, first)) => Error::SeveralChips(folder, first),
            None => Error::NotCaptured { folder, file, flag },
        }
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

/// What `find` finds in `folder` and below, in order. A link to a folder counts if that is a
/// capture, but is not searched, as it may lead in a circle. Folders that a later run has set aside
/// are left out.
fn under(folder: &Path, find: fn(&Path) -> Option<PathBuf>) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(find(folder));
    let is_set_aside = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let number = |word| {
            let before = ownership::name_before_set_aside(&name)?;
            before.strip_prefix(word)?.parse::<u32>().ok()
        };
        number("rank").or_else(|| number("node")).is_some()
    };
    for inner in entries(folder).filter(|path| path.is_dir() && !is_set_aside(path)) {
        match inner.is_symlink() {
            true => found.extend(find(&inner)),
            false => found.extend(under(&inner, find)),
        }
    }
    found.sort();
    found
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

fn folder_if_named<'a>(input: &'a Path, names: &[&str]) -> &'a Path {
    match names.contains(&unpacked_name(input).as_str()) && input.is_file() {
        true => folder_of(input),
        false => input,
    }
}

/// The file's name, less any `.gz`.
fn unpacked_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".gz").to_owned()
}

/// The file to write: the one that the user has `named`, or else `usual`. Only a file that was named
/// may replace one that simpler did not write.
pub(crate) fn output(
    named: Option<&Path>,
    usual: PathBuf,
    inputs: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<PathBuf, Error> {
    if let Some(named) = named {
        return check_output(named, inputs).map(|()| named.to_owned());
    }
    check_is_no_input(&usual, inputs)?;
    warnings.extend(ownership::make_room(&usual)?.map(|moved| moved.to_string()));
    Ok(usual)
}

/// Refuses an output that would replace one of `inputs`, any other record of a run, or tensors.
pub(crate) fn check_output(output: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    check_is_no_input(output, inputs)?;
    if fs::canonicalize(output).is_ok_and(|target| is_record(&target)) {
        return Err(Error::OutputIsRecord(output.to_owned()));
    }
    Ok(tensor_file::check_replaceable(output, &[])?)
}

fn check_is_no_input(output: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    let target = fs::canonicalize(output).ok();
    let is_target = |file: &PathBuf| target.is_some() && fs::canonicalize(file).ok() == target;
    match inputs.iter().any(is_target) {
        true => Err(Error::OutputIsInput(output.to_owned())),
        false => Ok(()),
    }
}

/// Whether only another run could bring this file back.
fn is_record(file: &Path) -> bool {
    use file_names::{ARGS_MANIFEST, ARGS_PAYLOADS, DEPS, HOST_PHASES, LOG, MANIFEST, PMU};
    let name = unpacked_name(file);
    let is_named = |names: &[&str]| names.contains(&name.as_str());
    let is_recorded = is_named(&SWIMLANE_NAMES)
        || is_named(&[DEPS, HOST_PHASES, LOG, MANIFEST, PMU, DISPATCH_IDENTITY])
        || is_named(&[ARGS_MANIFEST, ARGS_PAYLOADS, BARE_SCOPE_STATS])
        || name.starts_with("name_map") && name.ends_with(".json")
        || name.ends_with(".log") && swimlane_in(folder_of(file)).is_some();
    // The shell has just emptied a file that stdout is sent to.
    is_recorded && fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() != 0)
}

/// The swimlane in `folder`, under any of its names.
pub(crate) fn swimlane_in(folder: &Path) -> Option<PathBuf> {
    SWIMLANE_NAMES.iter().find_map(|name| file_in(folder, name))
}

/// The newest file that `find` finds in a folder under `outputs/`.
fn newest(find: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    latest(entries(Path::new(OUTPUTS)).filter_map(|folder| find(&folder)))
}

fn latest(files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    files.into_iter().max_by_key(|file| {
        let modified = fs::metadata(file).and_then(|found| found.modified());
        (modified.ok(), file.clone())
    })
}

/// The file of this name, or its gzipped copy.
fn file_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let spellings = [folder.join(name), folder.join(format!("{name}.gz"))];
    spellings.into_iter().find(|path| path.is_file())
}

/// The files whose names, less any `.gz`, have this start and end. A gzipped copy gives way to the
/// file itself.
fn matching(folder: &Path, start: &str, end: &str) -> Vec<PathBuf> {
    let matches = |path: &PathBuf| {
        let name = unpacked_name(path);
        let is_copy =
            || path.extension().is_some_and(|it| it == "gz") && path.with_extension("").is_file();
        name.starts_with(start) && name.ends_with(end) && path.is_file() && !is_copy()
    };
    entries(folder).filter(matches).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
