//! What the formats' tests share: scratch files, a fixed seed, and damage to valid text.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::atomic::WriteError;

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// The text that `write` leaves in a file.
pub(crate) fn written(write: impl FnOnce(&Path) -> Result<(), WriteError>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("written.json");
    write(&path).unwrap();
    fs::read_to_string(path).unwrap()
}

/// What `read` makes of a file with these contents.
pub(crate) fn read_bytes<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read(file.path())
}

/// `valid` with a few stretches replaced by text that is likely to upset a reader.
pub(crate) fn damaged(valid: String) -> impl Strategy<Value = Vec<u8>> {
    let pieces = "|0|9|-|-1|4294967295|18446744073709551615|null|\"|,|[|]|{|}| |\n|%|\x1b[|é";
    let piece = select(pieces.split('|').collect::<Vec<_>>());
    let edits = prop::collection::vec((any::<Index>(), 0..3usize, piece), 1..3);
    edits.prop_map(move |edits| {
        let mut bytes = valid.clone().into_bytes();
        for (place, length, piece) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), piece.bytes());
        }
        bytes
    })
}
