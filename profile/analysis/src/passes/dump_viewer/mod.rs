//! Lists and compares the arguments in an args dump. It asks its caller for their bytes.

mod compare;
mod diff;
mod filter;
mod listing;
mod number;

use std::fmt::{self, Display};
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serializer;
use simpler_abi::{DataType, TaskId};
use simpler_capture::ReadError;
use simpler_capture::args_dump::{Dump, Entry, Stage};
use simpler_capture::deps::Deps;
use simpler_capture::name_map::NameMap;

use crate::model::counts::counted;
use crate::model::names::FunctionName;

pub(crate) use compare::Change;
pub use diff::Diff;
pub(crate) use diff::{Order, Side, TaskDiff};
pub use filter::Filter;
pub use listing::Listing;
pub(crate) use number::general;
pub use number::{Number, elements};

/// Gives the bytes of one argument. A dump may be larger than memory, so they come one at a time.
pub(crate) type Payloads = fn(&Dump, &Entry) -> Result<Vec<u8>, ReadError>;

/// A dump, with what its capture says about its kernels and tasks.
pub(crate) struct Viewer {
    pub(crate) dump: Dump,
    payloads: Payloads,
    names: NameMap,
    /// Each task's place in the order of submission.
    submitted: FxHashMap<TaskId, usize>,
    /// The labels of tasks, and with an argument's index those of tensors.
    labels: FxHashMap<(TaskId, Option<u32>), String>,
    pub(crate) warnings: Vec<String>,
}

impl Viewer {
    pub(crate) fn new(
        dump: Dump,
        payloads: Payloads,
        names: NameMap,
        mut warnings: Vec<String>,
    ) -> Self {
        if dump.dropped_records > 0 {
            let lost = counted(dump.dropped_records as usize, "record");
            warnings.push(format!("{} lacks {lost}", dump.manifest.display()));
        }
        Self {
            dump,
            payloads,
            names,
            submitted: FxHashMap::default(),
            labels: FxHashMap::default(),
            warnings,
        }
    }

    /// Takes the labels and the order of the tasks that the dump has.
    pub(crate) fn use_graph(&mut self, deps: &Deps) {
        let dumped = rustc_hash::FxHashSet::from_iter(self.entries().iter().map(|it| it.task));
        let tasks = deps.tasks().iter().enumerate();
        for (place, task) in tasks.filter(|(_, task)| dumped.contains(&task.id)) {
            self.submitted.insert(task.id, place);
            let args = deps.args(place).iter().map(|it| (Some(it.index), it.label));
            for (arg, label) in args.chain([(None, task.label)]) {
                (self.labels).extend(label.map(|it| ((task.id, arg), deps.text(it).to_owned())));
            }
        }
    }

    pub(crate) fn bytes_of(&self, entry: &Entry) -> Result<Vec<u8>, ReadError> {
        (self.payloads)(&self.dump, entry)
    }

    pub(crate) fn manifest(&self) -> &Path {
        &self.dump.manifest
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.dump.entries
    }

    /// Why the dump lacks some of the entry's values, if it does.
    pub(crate) fn missing(entry: &Entry) -> Option<&'static str> {
        match entry {
            _ if entry.is_whole() => None,
            _ if entry.overwritten => Some("overwritten"),
            _ if entry.truncated => Some("truncated"),
            _ => Some("no payload"),
        }
    }

    /// The entry's kernels, such as `qk+softmax`.
    fn kernels(&self, entry: &Entry) -> String {
        let name = |&id: &u16| FunctionName::of(&self.names, Some(id.into())).to_string();
        match entry.kernels.as_slice() {
            [] => "-".to_owned(),
            kernels => Vec::from_iter(kernels.iter().map(name)).join("+"),
        }
    }

    fn task_label(&self, entry: &Entry) -> Option<&String> {
        self.labels.get(&(entry.task, None))
    }

    fn tensor_label(&self, entry: &Entry) -> Option<&String> {
        let label = self.labels.get(&(entry.task, Some(entry.index)));
        label.filter(|_| entry.scalar.is_none())
    }
}

pub(crate) fn is_small_float(dtype: DataType) -> bool {
    use DataType::{Fp4E2M1, Fp8E4M3Fn, Fp8E8M0};
    matches!(dtype, Fp8E4M3Fn | Fp8E8M0 | Fp4E2M1)
}

/// A task id as the manifest spells it.
pub(crate) fn hex(task: TaskId) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{:#018x}", task.to_bits()))
}

fn as_hex<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&hex(*task))
}

pub(crate) fn short(stage: Stage) -> &'static str {
    match stage {
        Stage::Before => "before",
        Stage::After => "after",
    }
}

/// The coordinates of the element at row-major position `flat`, which the shape must have.
pub(crate) fn coordinates(mut flat: u64, shape: &[u32]) -> Vec<u64> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &length) in index.iter_mut().zip(shape).rev() {
        (flat, *coordinate) = (flat / u64::from(length), flat % u64::from(length));
    }
    index
}
