//! The parts of a run's folder: `step<N>/` for several runs of one chip, and
//! `[node<N>/]rank<R>/d<K>/` for several chips.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use super::{CaptureDir, CaptureFile};
use crate::file_path::{entries, name_of};
use crate::pending::is_pending;
use crate::{folder_of, ownership};

pub(super) const NODE: &str = "node";
const RANK: &str = "rank";
const DISPATCH: &str = "d";
const STEP: &str = "step";

/// What the parts of a run are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    /// The captures of several chips, on one host or several.
    Chips,
    /// Several runs of one chip.
    Steps,
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chips => "chips",
            Self::Steps => "steps",
        })
    }
}

/// Which chip made a part, and in which step. `Display` gives its path in the run's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The node, in a run on several hosts.
    pub node: Option<u16>,
    /// The chip, in a run on several.
    pub rank: Option<u16>,
    /// The step, or which of its chip's captures it is.
    pub step: u64,
}

impl Place {
    /// That of a step of one chip.
    pub fn of_step(step: u64) -> Self {
        Self {
            node: None,
            rank: None,
            step,
        }
    }

    /// That of a capture of one of a host's chips.
    pub fn of_chip(rank: u16, step: u64) -> Self {
        Self {
            rank: Some(rank),
            ..Self::of_step(step)
        }
    }

    /// What kind of run has such a part.
    pub fn kind(self) -> Parts {
        self.rank.map_or(Parts::Steps, |_| Parts::Chips)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = self.node {
            write!(f, "{NODE}{node}/")?;
        }
        match self.rank {
            Some(rank) => write!(f, "{RANK}{rank}/{DISPATCH}{}", self.step),
            None => write!(f, "{STEP}{}", self.step),
        }
    }
}

/// One capture of a run on several chips, or of several steps.
#[derive(Clone, Debug)]
pub struct Part {
    /// Which one it is.
    pub place: Place,
    /// Its folder.
    pub dir: CaptureDir,
}

impl CaptureDir {
    /// The part at `place`, which need not exist.
    pub fn part(&self, place: Place) -> Self {
        Self::at(self.path.join(place.to_string()))
    }

    /// The folder of a node, which need not exist.
    pub fn node(&self, node: usize) -> Self {
        Self::at(self.path.join(format!("{NODE}{node}")))
    }

    /// Its parts, in order. A folder that is itself one capture has none.
    pub fn parts(&self) -> Vec<Part> {
        let is_there = |file| self.find(file).is_some();
        if self.named.is_some() || is_there(CaptureFile::Swimlane) || is_there(CaptureFile::Deps) {
            return Vec::new();
        }
        let mut parts = Vec::new();
        let mut add = |place, folder| {
            let dir = Self::at(folder);
            parts.push(Part { place, dir });
        };
        let nodes = numbered(&self.path, NODE).map(|(node, folder)| (Some(node), folder));
        for (node, folder) in nodes.chain([(None, self.path.clone())]) {
            for (rank, folder) in numbered(&folder, RANK) {
                let rank = Some(rank);
                for (step, folder) in numbered(&folder, DISPATCH) {
                    add(Place { node, rank, step }, folder);
                }
            }
        }
        // Training programs have folders called `step100` too.
        for (step, folder) in numbered(&self.path, STEP).filter(|(_, it)| is_step(it)) {
            add(Place::of_step(step), folder);
        }
        parts.sort_by_key(|part| part.place);
        parts
    }

    /// The folders of its nodes, in order.
    pub fn nodes(&self) -> Vec<(u16, Self)> {
        let nodes = numbered(&self.path, NODE).map(|(node, folder)| (node, Self::at(folder)));
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|(node, _)| *node);
        nodes
    }

    /// Which part of a run it is, if it is one.
    pub fn place(&self) -> Option<Place> {
        self.run_folder()?;
        let path = fs::canonicalize(&self.path).ok()?;
        let names = Vec::from_iter(path.ancestors().take(3).map(name_of));
        let above = |level: usize, word| number(names.get(level)?, word);
        let step = number(&names[0], STEP).or_else(|| number(&names[0], DISPATCH))?;
        let rank = above(1, RANK).filter(|_| names[0].starts_with(DISPATCH));
        let node = above(2, NODE).filter(|_| rank.is_some());
        Some(Place { node, rank, step })
    }

    /// If it is a part or a node, the folder above it that has the log of its host.
    pub fn run_folder(&self) -> Option<Self> {
        // A user's own `step1` may lie in any folder.
        let (run, word) = self.above()?;
        (word == RANK || run.find(CaptureFile::Manifest).is_some()).then_some(run)
    }

    /// The folder that its name would make it a part of, and how that folder's entry for it begins.
    pub(super) fn above(&self) -> Option<(Self, &'static str)> {
        let above = |folder: &Path| {
            let is = |path: &Path, word| number::<u64>(&name_of(path), word).is_some();
            let parent = folder_of(folder);
            if is(folder, DISPATCH) && is(parent, RANK) {
                return Some((Self::at(folder_of(parent)), RANK));
            }
            let word = [STEP, NODE].into_iter().find(|word| is(folder, word))?;
            Some((Self::at(parent), word))
        };
        let run = above(&self.path).or_else(|| above(&fs::canonicalize(&self.path).ok()?));
        run.filter(|_| !self.is_set_aside())
    }
}

fn number<N: FromStr>(name: &str, word: &str) -> Option<N> {
    let digits = name.strip_prefix(word).filter(|it| !it.starts_with('+'))?;
    digits.parse().ok()
}

/// The folders in `folder` whose name is `word` and a number.
fn numbered<N: FromStr>(folder: &Path, word: &str) -> impl Iterator<Item = (N, PathBuf)> {
    let numbered = move |path: PathBuf| Some((number(&name_of(&path), word)?, path));
    entries(folder)
        .filter_map(numbered)
        .filter(|(_, path)| path.is_dir())
}

fn is_step(folder: &Path) -> bool {
    CaptureDir::at(folder).find(CaptureFile::Manifest).is_some()
}

/// Whether `folder` is a part that a later run has renamed.
pub(super) fn is_set_aside(folder: &Path) -> bool {
    let is_part = |name| {
        [NODE, RANK, STEP]
            .iter()
            .any(|it| number::<u64>(name, it).is_some())
    };
    ownership::name_before_set_aside(&name_of(folder)).is_some_and(is_part)
}

fn chip_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = numbered::<u32>(folder, RANK).chain(numbered(folder, NODE));
    folders.map(|(_, folder)| folder)
}

fn step_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    numbered::<u64>(folder, STEP).map(|(_, folder)| folder)
}

/// The folders of the chips, nodes and steps that runs have written in `folder`. Other programs
/// write a `rank0` too, and those must never be moved.
pub(super) fn of_earlier_runs(folder: &Path) -> Vec<PathBuf> {
    let chips = chip_folders(folder).filter(|it| foreign_entry(it).is_none());
    let parts = chips.chain(step_folders(folder).filter(|it| is_step(it)));
    let mut parts = Vec::from_iter(parts.filter(|it| entries(it).next().is_some()));
    parts.sort();
    parts
}

/// Something of another program's, in a folder whose name such `parts` need.
pub(super) fn in_the_way(folder: &Path, parts: Parts) -> Option<PathBuf> {
    match parts {
        Parts::Chips => chip_folders(folder).find_map(|it| foreign_entry(&it)),
        Parts::Steps => (step_folders(folder).filter(|it| !is_step(it)))
            .find_map(|it| entries(&it).find(|it| !is_pending(it))),
    }
}

fn foreign_entry(folder: &Path) -> Option<PathBuf> {
    entries(folder).find_map(|path| {
        let name = name_of(&path);
        let name = ownership::name_before_set_aside(&name).unwrap_or(&name);
        if number::<u32>(name, RANK).is_some() && path.is_dir() {
            return foreign_entry(&path);
        }
        // A capture gets one of these first, so one with neither is empty.
        let is_capture = || {
            let first = [CaptureFile::DispatchIdentity, CaptureFile::Manifest];
            first.iter().any(|it| path.join(it.name()).exists())
                || path.is_dir() && entries(&path).all(|it| is_pending(&it))
        };
        let is_of_a_run = CaptureFile::named(name).is_some() && !path.is_dir()
            || number::<u64>(name, DISPATCH).is_some() && is_capture()
            || is_pending(&path);
        (!is_of_a_run).then(|| path.clone())
    })
}
