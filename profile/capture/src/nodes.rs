//! The files that join the parts of a run on several chips or hosts.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use simpler_abi::Nanos;

use crate::atomic::{self, WriteError};
use crate::{CaptureFile, ReadError, parse};

/// The version of both files.
pub const VERSION: u32 = 1;

/// Reads a file that a folder need not have, and checks it.
fn read<T: DeserializeOwned>(
    path: &Path,
    flaw: impl Fn(&T) -> Option<String>,
) -> Result<Option<T>, ReadError> {
    let value = path.exists().then(|| parse::file(path)).transpose()?;
    match value.as_ref().and_then(flaw) {
        Some(problem) => Err(ReadError::invalid(path, problem)),
        None => Ok(value),
    }
}

fn write(path: &Path, value: &impl Serialize) -> Result<(), WriteError> {
    atomic::write(path, |out| Ok(serde_json::to_writer_pretty(out, value)?))
}

fn unknown(version: u32) -> Option<String> {
    (version != VERSION)
        .then(|| format!("its version is {version}, and this build reads {VERSION}"))
}

/// What joins a chip's capture to the host's spans, and to the other members of its group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DispatchIdentity {
    /// [`VERSION`].
    pub schema_version: u32,
    /// The parent's run, from 1.
    pub run_id: u64,
    /// The task within that run. Members of a group share it.
    pub task_slot: u64,
    /// Which member of the group this is.
    pub group_index: u32,
    /// How many members it has; 1 for a single task.
    pub group_size: u32,
    /// The chip's place in the device list.
    pub chip_rank: u32,
    /// The number of the capture's folder.
    pub local_capture_index: u64,
    /// The `dispatch_id` of its spans.
    pub endpoint_dispatch_id: u64,
    /// The mailbox frame that carried it.
    pub pipeline_slot: u32,
    /// How many tasks that frame had carried, this one included.
    pub pipeline_generation: u64,
    /// A SHA-256 of the callable, in hex.
    pub callable_digest: String,
    /// The process that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_pid: Option<u32>,
}

impl DispatchIdentity {
    /// Reads that of the capture in `folder`, if it has one.
    pub fn read(folder: &Path) -> Result<Option<Self>, ReadError> {
        read(
            &folder.join(CaptureFile::DispatchIdentity.name()),
            |it: &Self| {
                let index = it.group_index;
                let size = it.group_size;
                let outside = || format!("group_index is {index}, but group_size is {size}");
                unknown(it.schema_version).or_else(|| (index >= size).then(outside))
            },
        )
    }

    /// Writes it into `folder`, atomically.
    pub fn write(&self, folder: &Path) -> Result<(), WriteError> {
        write(&folder.join(CaptureFile::DispatchIdentity.name()), self)
    }
}

/// A reading of a node's clock, which was taken between two of the root's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundTrip {
    /// The root's clock when it asked.
    pub root_before_ns: u64,
    /// The node's answer.
    pub node_ns: u64,
    /// The root's clock when that arrived.
    pub root_after_ns: u64,
}

impl RoundTrip {
    /// How long it took.
    pub fn length(&self) -> u64 {
        self.root_after_ns.saturating_sub(self.root_before_ns)
    }

    fn middle(&self) -> i128 {
        i128::from(self.root_before_ns) + i128::from(self.length() / 2)
    }
}

/// A node's monotonic clock against that of the root, MPI rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeClock {
    /// [`VERSION`].
    pub version: u32,
    /// The node's number.
    pub node: u32,
    /// The name of its host.
    pub host: String,
    /// The quickest of each burst of round trips, in order. A file has at least one.
    pub anchors: Vec<RoundTrip>,
}

impl NodeClock {
    /// Reads that of the node in `folder`, if it has one.
    pub fn read(folder: &Path) -> Result<Option<Self>, ReadError> {
        read(&folder.join(CaptureFile::NodeClock.name()), |it: &Self| {
            let is_in_order = (it.anchors.iter()).all(|it| it.root_before_ns <= it.root_after_ns)
                && (it.anchors.array_windows())
                    .all(|[a, b]| a.node_ns < b.node_ns && a.root_after_ns <= b.root_before_ns);
            let problem = "it needs at least one anchor, and its times must rise";
            let is_flawed = it.anchors.is_empty() || !is_in_order;
            unknown(it.version).or_else(|| is_flawed.then(|| problem.to_owned()))
        })
    }

    /// Writes it into `folder`, atomically.
    pub fn write(&self, folder: &Path) -> Result<(), WriteError> {
        write(&folder.join(CaptureFile::NodeClock.name()), self)
    }

    /// The root's time at the node's `time`: on the line between the anchors on either side, and
    /// beyond the outermost at that one's offset.
    pub fn to_root(&self, time: Nanos) -> Nanos {
        let next = self.anchors.partition_point(|it| it.node_ns <= time.0);
        let since = |anchor: &RoundTrip| i128::from(time.0) - i128::from(anchor.node_ns);
        let root = match (self.anchors[..next].last(), self.anchors.get(next)) {
            (Some(a), Some(b)) => {
                let passed = since(a).saturating_mul(b.middle() - a.middle());
                a.middle() + passed / i128::from(b.node_ns - a.node_ns)
            }
            (Some(only), None) | (None, Some(only)) => only.middle() + since(only),
            (None, None) => time.0.into(),
        };
        Nanos(u64::try_from(root.max(0)).unwrap_or(u64::MAX))
    }

    /// How far [`to_root`](Self::to_root) can be out between the anchors: half the longest trip.
    pub fn uncertainty(&self) -> Nanos {
        let longest = self.anchors.iter().map(RoundTrip::length).max();
        Nanos(longest.unwrap_or(0).div_ceil(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_with_offset_and_drift_maps_back_within_the_uncertainty() {
        let on_node = |root: u64| 5_000_000_000 + root + root / 1000;
        let trip = |root, out, back| RoundTrip {
            root_before_ns: root - out,
            node_ns: on_node(root),
            root_after_ns: root + back,
        };
        let mut clock = NodeClock {
            version: VERSION,
            node: 0,
            host: "h".into(),
            anchors: vec![trip(1_000_000, 100, 700), trip(900_000_000, 500, 100)],
        };
        let folder = tempfile::tempdir().unwrap();
        clock.write(folder.path()).unwrap();
        assert_eq!(NodeClock::read(folder.path()).unwrap().unwrap(), clock);
        assert_eq!(clock.uncertainty(), Nanos(400));
        for root in (1_000_000..900_000_000).step_by(7_777_777) {
            assert!(clock.to_root(Nanos(on_node(root))).0.abs_diff(root) <= 400);
        }

        clock.anchors.reverse();
        clock.write(folder.path()).unwrap();
        let error = NodeClock::read(folder.path()).unwrap_err().to_string();
        assert!(error.contains("times must rise"), "{error}");
    }
}
