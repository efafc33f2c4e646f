//! Keeps apart the outputs of processes that mpirun, srun or torchrun started with one command line.

use std::env;
use std::path::{Path, PathBuf};

/// Each launcher's variables for a process's rank and for their number. One that may be started by
/// another comes before it.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// `proc<rank>`, with a further rank for each launcher that has another one for this process.
fn name() -> Option<String> {
    let read = |name| env::var(name).ok()?.trim().parse::<u32>().ok();
    let mut ranks = Vec::from_iter(LAUNCHERS.into_iter().filter_map(|[rank, size]| {
        let rank = read(size).filter(|&size| size > 1).and(read(rank))?;
        Some(rank.to_string())
    }));
    ranks.dedup();
    (!ranks.is_empty()).then(|| format!("proc{}", ranks.join("-")))
}

/// `folder`, or this process's part of it if it is one of several.
pub fn own_folder(folder: &Path) -> PathBuf {
    let name = name().filter(|_| !folder.as_os_str().is_empty());
    name.map_or_else(|| folder.to_owned(), |name| folder.join(name))
}

/// `file`, with this process's name before the extension if it is one of several.
pub fn own_file(file: &Path) -> PathBuf {
    match (name(), file.extension()) {
        (Some(name), Some(extension)) => file.with_extension(name).with_added_extension(extension),
        _ => file.to_owned(),
    }
}
