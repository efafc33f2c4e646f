//! A duration as a part of a longer one.

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// It shows as a percentage, with one decimal unless told otherwise. In JSON it is `{ns, percent}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) ns: u64,
    pub(crate) whole_ns: u64,
}

impl Share {
    pub(crate) fn new(ns: u64, whole_ns: u64) -> Self {
        Self { ns, whole_ns }
    }

    /// `None` if the whole took no time.
    pub(crate) fn percent(self) -> Option<f64> {
        (self.whole_ns != 0).then(|| 100.0 * self.ns as f64 / self.whole_ns as f64)
    }

    /// Decided in integers.
    pub(crate) fn reaches(self, percent: u8) -> bool {
        let needed = u128::from(percent) * u128::from(self.whole_ns);
        self.ns != 0 && 100 * u128::from(self.ns) >= needed
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Share", 2)?;
        object.serialize_field("ns", &self.ns)?;
        object.serialize_field("percent", &self.percent())?;
        object.end()
    }
}
