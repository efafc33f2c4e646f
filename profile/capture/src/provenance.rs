//! What produced a file, so that simulated figures are never taken for measured ones.

use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::json::Emitter;

/// The runtime, platform and clock of a run. Files from other writers may state none of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// Such as `tensormap_and_ringbuffer`.
    pub runtime: Option<String>,
    /// Such as `a2a3sim`.
    pub platform: Option<String>,
    /// `wall`, `virtual` or `device`.
    pub clock: Option<String>,
}

impl Provenance {
    /// States all three.
    pub fn new(runtime: &str, platform: &str, clock: &str) -> Self {
        Self {
            runtime: Some(runtime.to_owned()),
            platform: Some(platform.to_owned()),
            clock: Some(clock.to_owned()),
        }
    }

    /// The stated values, under the keys that files use.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let entries = [
            ("runtime", &self.runtime),
            ("platform", &self.platform),
            ("clock", &self.clock),
        ];
        entries
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_deref()?)))
    }

    /// Appends the stated values as object members, each followed by a comma.
    pub(crate) fn emit(&self, json: &mut Emitter<impl Write>) {
        for (key, value) in self.entries() {
            json.string(key).raw(":").string(value).raw(",");
        }
    }
}
