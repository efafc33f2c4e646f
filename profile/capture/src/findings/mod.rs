//! `findings.json`: what the simulator's checks found in a run's kernels.
//!
//! A [`Finding`] is plain data, so it crosses between processes as it is stored. `text` spells it as
//! a compiler would.

mod kind;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use serde::{Deserialize, Serialize};
use simpler_abi::{TaskId, TensorDescriptor};

use crate::atomic::{self, WriteError};
use crate::{ReadError, parse};

pub use kind::{Kind, Kinds, Severity, UnknownKind};
pub use text::{listing, tally};

const VERSION: u32 = 1;

/// Something that a kernel did which would go wrong on an NPU, with its repeats. It displays as a
/// compiler's error does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which check it comes from.
    pub kind: Kind,
    /// What it does to its run.
    pub severity: Severity,
    /// The end of a sentence that starts with the kernel's name.
    pub message: String,
    /// The first time that it happened.
    pub access: Access,
    /// What that conflicts with.
    pub other: Option<Access>,
    /// What to change.
    pub fix: String,
    /// How often it happened.
    pub count: u64,
    /// Whether its kernel, or the other's, waives its kind. It is then only counted.
    #[serde(rename = "waived")]
    pub is_waived: bool,
}

impl Finding {
    /// One that has happened once, and is yet to be described.
    #[doc(hidden)]
    pub fn new(kind: Kind, access: Access) -> Self {
        Self {
            kind,
            severity: kind.severity(),
            message: String::new(),
            access,
            other: None,
            fix: String::new(),
            count: 1,
            is_waived: false,
        }
    }

    /// Whether it is an error that is not waived.
    pub fn fails_run(&self) -> bool {
        self.severity == Severity::Error && !self.is_waived
    }

    fn is_repeated_by(&self, later: &Self) -> bool {
        fn place(access: &Access) -> (&str, u16, &Option<SourceLine>, Option<usize>) {
            let argument = access.tensor.as_ref().map(|it| it.argument);
            (&access.kernel, access.func_id, &access.source, argument)
        }
        (self.kind, self.severity, self.is_waived) == (later.kind, later.severity, later.is_waived)
            && self.message == later.message
            && place(&self.access) == place(&later.access)
            && self.other.as_ref().map(place) == later.other.as_ref().map(place)
    }

    /// Its access, and then the other.
    #[doc(hidden)]
    pub fn accesses_mut(&mut self) -> impl Iterator<Item = &mut Access> {
        [&mut self.access].into_iter().chain(&mut self.other)
    }
}

/// Makes one of the findings that read the same, and sorts them: the gravest first, the waived last.
/// A compiler makes many instructions of one line, and several chips run one kernel.
pub fn merge(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    for finding in findings {
        match merged.iter_mut().find(|it| it.is_repeated_by(&finding)) {
            // What is found in a kernel's file is there once, however often that is run.
            Some(first) if first.access.task.is_none() => {}
            Some(first) => first.count = first.count.saturating_add(finding.count),
            None => merged.push(finding),
        }
    }
    merged.sort_by_key(|it| (it.is_waived, it.severity));
    merged
}

/// What a kernel did, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// The kernel's name.
    pub kernel: String,
    /// Its function id.
    pub func_id: u16,
    /// Such as `a store of 4 bytes`. It may be empty.
    pub what: String,
    /// The instruction and then its callers, until the host has made `source` of them.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<CodeSite>,
    /// The line of the kernel's own source, if its library has line tables.
    pub source: Option<SourceLine>,
    /// The task. A finding about the kernel's file has none.
    pub task: Option<Task>,
    /// The element that it touched, or where that would lie in the nearest tensor.
    pub tensor: Option<Element>,
}

/// An instruction in one of a callable's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeSite {
    /// The kernel whose library it is, or `None` for the orchestration's.
    pub func_id: Option<u16>,
    /// Its address there.
    pub offset: u64,
}

/// A line of a source file. It displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, as its compiler named it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// What stands there, if the file could be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl SourceLine {
    /// The place, without its text.
    #[doc(hidden)]
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self {
            file: file.into(),
            line,
            text: None,
        }
    }
}

/// The task in which a kernel ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its id, as the other files of a capture have it.
    pub id: u64,
    /// Its label.
    pub label: Option<String>,
    /// Where the orchestration submitted it.
    pub submitted_at: Option<SourceLine>,
    /// Which of its blocks this was.
    pub block: Option<u32>,
    /// The core that the block ran on.
    pub core: Option<u32>,
}

impl Task {
    /// The task with this id, of which no more is known yet.
    #[doc(hidden)]
    pub fn new(id: TaskId) -> Self {
        Self {
            id: id.to_bits(),
            label: None,
            submitted_at: None,
            block: None,
            core: None,
        }
    }
}

/// A place in or near one of a task's tensors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Element {
    /// The tensor's place among the task's, from 0.
    pub argument: usize,
    /// Its label.
    pub label: Option<String>,
    /// How the task took it, such as `INPUT`.
    pub direction: String,
    /// The type of its elements.
    pub dtype: String,
    /// The shape of the task's view.
    pub shape: Vec<u64>,
    /// The index in that view. It may lie outside the shape.
    pub index: Vec<i64>,
    /// Elements by which the place lies beyond that index, in a gap that no index names.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub beyond: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Element {
    /// The element of `view` that has the byte at `address`, or would have if `view` were larger.
    #[doc(hidden)]
    pub fn at(argument: usize, view: &TensorDescriptor, address: u64) -> Self {
        let lengths = view.lengths();
        let steps = view.steps();
        let bytes = address.wrapping_sub(view.first_element().0).cast_signed();
        let mut rest = bytes.div_euclid(view.element().size().cast_signed() as i64);
        // The stride of an axis of one element says nothing, unless there is no other.
        let mut axes = Vec::from_iter((0..lengths.len()).filter(|&it| lengths[it] > 1));
        axes.retain(|&it| steps[it] != 0);
        axes.sort_by_key(|&it| std::cmp::Reverse(steps[it]));
        let mut index = vec![0; lengths.len()];
        for &axis in &axes {
            index[axis] = rest.div_euclid(steps[axis].into());
            rest = rest.rem_euclid(steps[axis].into());
        }
        if let Some(last) = index.last_mut().filter(|_| axes.is_empty()) {
            *last = std::mem::take(&mut rest);
        }
        let direction = simpler_abi::Access::from_code(view.access);
        Self {
            argument,
            label: view.label.get().map(str::to_owned),
            direction: direction.map_or("", |it| it.name()).to_owned(),
            dtype: view.element().to_string(),
            shape: lengths.iter().map(|&it| it.into()).collect(),
            index,
            beyond: rest.unsigned_abs(),
        }
    }
}

/// What the checks found in one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// Whether the run had every check, and not only those that are always on.
    pub sanitized: bool,
    /// The gravest first, and the waived ones last.
    pub findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    sanitized: bool,
    findings: Vec<Finding>,
}

impl Findings {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let document: Document = parse::file(path)?;
        match document.version {
            VERSION => Ok(Self {
                sanitized: document.sanitized,
                findings: document.findings,
            }),
            other => Err(ReadError::invalid(
                path,
                format!("its version is {other}, and this build reads {VERSION}"),
            )),
        }
    }

    /// Writes the file.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        let document = Document {
            version: VERSION,
            sanitized: self.sanitized,
            findings: self.findings.clone(),
        };
        atomic::write(path, |out| {
            Ok(serde_json::to_writer_pretty(out, &document)?)
        })
    }
}
