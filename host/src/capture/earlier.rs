//! Renames what an earlier run left in a folder, so that no reader mixes it with a new run's.

use std::path::{Path, PathBuf};
use std::{fs, io};

use simpler_capture::file_names::{
    ARGS_DUMP, ARGS_MANIFEST, DEPS, HOST_PHASES, LOG, MANIFEST, MERGED_TRACE, PMU, REPORT,
    SCOPE_STATS, SWIMLANE, TRACE,
};
use simpler_capture::nodes::{DISPATCH_IDENTITY, NODE_CLOCK};
use simpler_capture::ownership;

/// What a run, at any level, may have left at the top of its folder for a reader to find.
const LEFTOVERS: [&str; 8] = [
    LOG,
    MERGED_TRACE,
    REPORT,
    TRACE,
    SWIMLANE,
    DEPS,
    PMU,
    MANIFEST,
];

/// Clears `folder` for a run on several chips.
pub fn set_aside_earlier(folder: &Path) -> io::Result<()> {
    children(folder)?
        .iter()
        .try_for_each(|child| set_aside_child(child))?;
    let dump = format!("{ARGS_DUMP}/{ARGS_MANIFEST}");
    let names = LEFTOVERS
        .into_iter()
        .chain([HOST_PHASES, SCOPE_STATS, &dump]);
    (names.map(|name| folder.join(name)))
        .filter(|path| path.is_file())
        .try_for_each(|path| {
            let was_ours = ownership::is_ours(&path);
            let moved = ownership::set_aside(&path)?;
            if !was_ours {
                log::warn!("{moved}");
            }
            Ok(())
        })
}

/// Clears `folder` of a run on several chips, for a run on one. That needs none of those names, so
/// what another program has put there just stays.
pub(super) fn set_aside_chips(folder: &Path) {
    for child in children(folder).unwrap_or_default() {
        let has_anything = fs::read_dir(&child).is_ok_and(|mut it| it.next().is_some());
        if has_anything
            && check_is_of_a_run(&child).is_ok()
            && let Err(cause) = set_aside_child(&child)
        {
            let child = child.display();
            log::warn!("{child} is from an earlier run, and cannot be moved: {cause}");
        }
    }
    super::folder::set_aside(&folder.join(MERGED_TRACE));
}

/// The folders in `folder` that are named as those of chips and nodes are.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let named = (entries.iter())
        .filter(|it| is_numbered(&it.file_name().to_string_lossy(), &["rank", "node"]));
    Ok(named.map(|it| it.path()).filter(|it| it.is_dir()).collect())
}

fn set_aside_child(path: &Path) -> io::Result<()> {
    check_is_of_a_run(path)?;
    let moved = ownership::set_aside(path)?;
    log::warn!("{moved}");
    Ok(())
}

fn is_numbered(name: &str, words: &[&str]) -> bool {
    let mut numbers = words.iter().filter_map(|word| name.strip_prefix(word));
    numbers.any(|number| number.parse::<u32>().is_ok())
}

/// Other programs write folders called `rank0` too, and those must never be moved.
fn check_is_of_a_run(child: &Path) -> io::Result<()> {
    for entry in fs::read_dir(child)? {
        let (path, name) = entry.map(|it| (it.path(), it.file_name()))?;
        let name = name.to_string_lossy();
        let name = ownership::name_before_set_aside(&name).unwrap_or(&name);
        // A capture that lacks its identity is empty.
        let is_capture = || {
            path.join(DISPATCH_IDENTITY).exists()
                || fs::read_dir(&path).is_ok_and(|mut it| it.next().is_none())
        };
        if is_numbered(name, &["rank"]) && path.is_dir() {
            check_is_of_a_run(&path)?;
        } else if !(LEFTOVERS.contains(&name)
            || name == NODE_CLOCK
            || is_numbered(name, &["d"]) && is_capture())
        {
            return Err(io::Error::other(format!(
                "{} is in the way, and is not from an earlier run",
                path.display()
            )));
        }
    }
    Ok(())
}
