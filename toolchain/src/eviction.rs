//! Keeps the cache within its size limit, by removing what was used longest ago.
//!
//! Only names that the cache gives are counted or removed, and nothing that a build has locked.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::cache::{INCLUDE, INPUTS, SUM};
use crate::lock::{LOCK, Lock};
use crate::scratch::PARTIAL;

/// Files take whole blocks.
const BLOCK: u64 = 4096;

/// What is removed as one: a result with its companions, or a folder of embedded headers.
struct Item {
    used: SystemTime,
    bytes: u64,
    paths: Vec<PathBuf>,
    /// The file that is locked while the item is in use.
    pinned: Option<PathBuf>,
    /// A recipe's folder, if this is its latest result.
    last_of: Option<PathBuf>,
}

impl Item {
    fn new() -> Self {
        Self {
            used: UNIX_EPOCH,
            bytes: 0,
            paths: Vec::new(),
            pinned: None,
            last_of: None,
        }
    }

    fn count(&mut self, entry: &DirEntry) {
        let Ok(found) = entry.metadata() else {
            return;
        };
        self.bytes += found.len().next_multiple_of(BLOCK);
        self.used = self.used.max(found.modified().unwrap_or(UNIX_EPOCH));
        if found.is_dir() {
            entries(&entry.path()).for_each(|(_, inner)| self.count(&inner));
        }
    }

    fn remove(&self) -> bool {
        let remove = || self.paths.iter().for_each(|path| remove(path));
        let is_removed = match &self.pinned {
            Some(pinned) => Lock::if_unused(pinned, remove),
            None => {
                remove();
                true
            }
        };
        if let Some(slot) = self.last_of.as_ref().filter(|_| is_removed) {
            remove_slot(slot);
        }
        is_removed
    }
}

/// What cannot be removed is left for the next time.
fn remove(path: &Path) {
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, DirEntry)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)))
}

fn is_digest(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Removes a recipe's folder, unless it is being compiled into or holds others' files.
fn remove_slot(slot: &Path) {
    Lock::if_unused(&slot.join(LOCK), || {
        for name in [INPUTS, LOCK] {
            _ = fs::remove_file(slot.join(name));
        }
        _ = fs::remove_dir(slot);
    });
}

/// The results in a recipe's folder, oldest first.
fn results(slot: &Path) -> Vec<Item> {
    let mut results = BTreeMap::new();
    let mut shared = Item::new();
    for (name, entry) in entries(slot) {
        let digest_and_end = name.rsplit_once('-').map_or("", |(_, it)| it);
        let (digest, end) = (digest_and_end.split_once('.')).unwrap_or((digest_and_end, ""));
        let is_code = ["so", "elf", "gch"].contains(&end);
        if name == INPUTS {
            shared.count(&entry);
        } else if is_digest(digest) && (is_code || end == SUM || end.is_empty()) {
            let item = results.entry(digest.to_owned()).or_insert_with(Item::new);
            item.count(&entry);
            item.paths.push(entry.path());
            if is_code {
                item.pinned = Some(entry.path());
            }
        }
    }
    let mut results = Vec::from_iter(results.into_values());
    results.sort_by_key(|item| item.used);
    match results.last_mut() {
        Some(latest) => {
            latest.bytes += shared.bytes + BLOCK;
            latest.last_of = Some(slot.to_owned());
        }
        // A compile that failed has left it.
        None => remove_slot(slot),
    }
    results
}

/// Removes items until at most `max_bytes` are left in `root`.
pub(crate) fn trim(root: &Path, max_bytes: u64) {
    let mut items = Vec::new();
    for (name, entry) in entries(root) {
        if !entry.file_type().is_ok_and(|it| it.is_dir()) {
            continue;
        } else if is_digest(&name) {
            items.extend(results(&entry.path()));
        } else if name.strip_prefix(INCLUDE).is_some_and(is_digest) {
            let mut item = Item::new();
            item.count(&entry);
            item.paths.push(entry.path());
            item.pinned = Some(entry.path().join(LOCK));
            items.push(item);
        }
    }
    let mut total: u64 = items.iter().map(|item| item.bytes).sum();
    if total <= max_bytes {
        return;
    }
    // Keeps other processes from unpacking headers into a folder that is being removed.
    let _lock = Lock::exclusive(&root.join(PARTIAL));
    items.sort_by_key(|item| item.used);
    for item in items {
        if total > max_bytes && item.remove() {
            total -= item.bytes;
        }
    }
}
