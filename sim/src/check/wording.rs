//! The words of the findings about global memory.

use std::collections::{HashMap, HashSet};

use simpler_host::findings::{Access, Collector, Element, Finding, Key, Kind, Site};

use super::Caller;
use super::shadow::{Operation, Unit, Verb};
use super::views::{Breach, View};

impl Operation {
    pub(super) fn describe(&self, access: &mut Access) {
        let noun = match self.verb {
            Verb::Load => "a load",
            Verb::Store => "a store",
            Verb::Add | Verb::Exchange => "an atomic update",
            Verb::Wait => "a load of a signal",
            Verb::Signal => "an atomic store",
            Verb::VolatileStore => "a volatile store",
        };
        access.what = match &self.unit {
            Unit::Scalar => format!("{noun} through the scalar unit"),
            Unit::Instruction(name) => {
                let name = String::from_utf8_lossy(name);
                format!("{noun} by {}", name.trim_end_matches('\0'))
            }
            Unit::Transfer => format!("{noun} of a tile"),
        };
    }

    fn does(&self) -> &'static str {
        if self.verb.writes() {
            "stores"
        } else {
            "reads"
        }
    }
}

pub(super) fn breach(
    finding: &mut Finding,
    operation: Operation,
    breach: Breach,
    view: Option<&View>,
) {
    let does = operation.does();
    let within = "keep its indices within the tensor's shape and strides, or give the task a view \
                  that has these bytes";
    let (message, fix) = match (breach, view) {
        (Breach::IntoInput(_), Some(view)) if view.is_read_only() => (
            "stores to a tensor that the run was given as an input".to_owned(),
            "pass the tensor to the run, and add it to the task, as inout",
        ),
        (Breach::IntoInput(_), _) => (
            "stores to a tensor that its task has as an input".to_owned(),
            "add the tensor to the task as inout, or store to an output",
        ),
        (Breach::Outside(_), None) => (
            format!("{does} global memory, but its task has no tensor"),
            "add the tensor to the task",
        ),
        (Breach::Outside(address), Some(view)) => {
            let place = match address {
                _ if address >= view.hull.end => "past the end",
                _ if address < view.hull.start => "before the start",
                _ => "between the elements",
            };
            (format!("{does} {place} of a tensor"), within)
        }
    };
    finding.message = message;
    finding.fix = fix.to_owned();
}

pub(super) fn conflict(finding: &mut Finding, own: Operation, other: Operation) {
    let does = own.does();
    let also = if own.does() == other.does() {
        "also "
    } else {
        ""
    };
    let bytes = if own.verb.writes() {
        "to bytes"
    } else {
        "bytes"
    };
    let other = if other.verb.writes() {
        "writes"
    } else {
        "reads"
    };
    let (message, fix) = match finding.kind {
        Kind::SharedCacheLine => (
            "stores to a 64-byte cache line that another core stores to, with nothing to order them"
                .to_owned(),
            "give each block, lane or task whole lines of its own, or store the tile with TSTORE; a \
             core writes back all of a line, and so undoes the other's store",
        ),
        Kind::BlockRace => (
            format!("{does} {bytes} that another block or lane {also}{other}, with nothing to order them"),
            "give each block and lane its own elements, add atomically, or put a barrier between \
             the two",
        ),
        _ => (
            format!("{does} {bytes} that another task {also}{other}, with nothing to order them"),
            "make the later task wait for the earlier one, or let the runtime order them: add the \
             tensor as an input or inout, outside a manual scope and without no_dep or manual_dep",
        ),
    };
    finding.message = message;
    finding.fix = fix.to_owned();
}

pub(super) fn missing_write_back(finding: &mut Finding) {
    finding.message = "returns with a store still in its core's cache".to_owned();
    finding.fix =
        "call simpler_write_back(args) after the kernel's last store, or dcci on each line"
            .to_owned();
}

/// The first read of unwritten memory at one place in a kernel, and how many there were.
#[derive(Debug)]
struct UnwrittenRead {
    caller: Caller,
    operation: Operation,
    element: Option<Element>,
    count: u64,
}

impl UnwrittenRead {
    fn key(&self) -> Key {
        Key {
            kind: Kind::UninitializedRead,
            kernel: self.caller.kernel,
            site: self.operation.site,
            other: None,
        }
    }

    fn describe(&self, finding: &mut Finding) {
        finding.message = "reads global memory that nothing has written".to_owned();
        finding.fix = "write the element first, give the output a first value, or pass the run's \
                       argument as inout"
            .to_owned();
        self.operation.describe(&mut finding.access);
        finding.access.task = Some(self.caller.task(true));
        finding.access.tensor.clone_from(&self.element);
    }
}

/// Reads of unwritten memory wait for the end of the run. One that races with a write is reported as
/// that race alone, whichever of the two came first.
#[derive(Debug, Default)]
pub(super) struct Pending {
    reads: Vec<UnwrittenRead>,
    places: HashMap<(u16, Site), usize>,
    raced: HashSet<(u16, Site)>,
    conflicts: HashSet<Key>,
}

impl Pending {
    pub(super) fn unwritten(
        &mut self,
        caller: Caller,
        operation: Operation,
        element: Option<Element>,
        findings: &Collector,
    ) {
        let place = self.places.entry((caller.kernel, operation.site));
        let index = *place.or_insert_with(|| {
            let read = UnwrittenRead {
                caller,
                operation,
                element,
                count: 0,
            };
            findings.foresee(read.key(), |it| read.describe(it));
            self.reads.push(read);
            self.reads.len() - 1
        });
        self.reads[index].count += 1;
    }

    /// The group of the conflict `key`, which is the same whichever of its accesses came first.
    pub(super) fn conflict(&mut self, key: Key) -> Key {
        let own = (key.kernel, key.site);
        let (kernel, site) = key.other.unwrap_or(own);
        if key.kind != Kind::SharedCacheLine {
            self.raced.extend([own, (kernel, site)]);
        }
        let mirrored = Key {
            kernel,
            site,
            other: Some(own),
            ..key
        };
        if self.conflicts.contains(&mirrored) {
            return mirrored;
        }
        self.conflicts.insert(key);
        key
    }

    pub(super) fn report(self, findings: &Collector) {
        for read in self.reads {
            let key = read.key();
            if self.raced.contains(&(key.kernel, key.site)) {
                continue;
            }
            for _ in 0..read.count {
                findings.report(key, |it| read.describe(it));
            }
        }
    }
}
