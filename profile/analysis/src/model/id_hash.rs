//! A hash for task ids that puts neighbours in neighbouring buckets.
//!
//! Ids are mostly looked up in about the order of their submits. A hash that scatters them makes
//! every look-up in a large run miss the cache.

use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use rustc_hash::FxBuildHasher;

/// So many of an id's lowest bits choose among neighbouring buckets.
const NEAR_BITS: u32 = 3;

pub(super) type BuildIdHasher = BuildHasherDefault<IdHasher>;

#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = self.0.rotate_left(8) ^ word;
    }

    fn finish(&self) -> u64 {
        let near = self.0 % (1 << NEAR_BITS);
        // The table tells neighbours apart by the top bits.
        let place = near | near << (u64::BITS - NEAR_BITS);
        (FxBuildHasher.hash_one(self.0 >> NEAR_BITS)).wrapping_add(place)
    }
}
