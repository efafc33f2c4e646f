//! Loads a log, and groups its chip spans into invocations.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use simpler_abi::Nanos;
use simpler_artifacts::ReadError;
use simpler_artifacts::log::{self, Occurrences, Skipped, Span, span_names};

use crate::{Error, locate};

/// First segments of the spans that belong to no chip invocation.
const HOST_LEVELS: [&str; 5] = ["node", "network1", "network2", "network3", "ext"];

/// The chip runs in a log.
#[derive(Debug, Default)]
pub struct Runs {
    names: IndexSet<String, FxBuildHasher>,
    /// By process and run counter, in that order once the log is read.
    invocations: IndexMap<(u32, u64), Invocation, FxBuildHasher>,
    host_level_spans: usize,
    warnings: Vec<String>,
}

/// The spans that share a process and a run counter.
#[derive(Debug)]
pub(crate) struct Invocation {
    pub(crate) pid: u32,
    pub(crate) hid: u64,
    /// One for each name, by rising name index, once the log is read.
    pub(crate) spans: Vec<Timed>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timed {
    /// For [`Runs::name`].
    pub(crate) name: usize,
    pub(crate) ts: Nanos,
    pub(crate) dur: Nanos,
}

impl Runs {
    /// Reads a log file, or the log in a capture folder.
    pub fn load(input: &Path) -> Result<Self, Error> {
        let path = locate::log(input)?;
        let file = File::open(&path).map_err(|cause| ReadError::new(&path, cause))?;
        Self::read(file, &path)
    }

    /// Reads a log from anywhere. Messages call it `name`.
    pub fn read(text: impl Read, name: &Path) -> Result<Self, Error> {
        let mut runs = Self::default();
        let skipped = log::read_spans(text, |span| runs.take(span))
            .map_err(|cause| ReadError::new(name, cause))?;
        if let Some(unknown) = skipped.unknown_version
            && runs.invocations.is_empty()
        {
            return Err(Error::UnknownLogVersion {
                path: name.to_owned(),
                line: unknown.first_line,
            });
        }
        let repeats = runs.settle();
        runs.warn(name, skipped, repeats);
        Ok(runs)
    }

    /// What was left out. They quote paths: show them as [`Printable`](crate::text::Printable).
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many spans belong to a host or a third party, and so to no chip run.
    pub(crate) fn host_level_spans(&self) -> usize {
        self.host_level_spans
    }

    /// The invocations of each callable, by process and run counter; the most frequent first.
    pub(crate) fn by_callable(&self) -> Vec<(u64, Vec<&Invocation>)> {
        let mut callables = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
        for invocation in self.invocations.values() {
            callables
                .entry(invocation.hid)
                .or_default()
                .push(invocation);
        }
        let mut callables: Vec<_> = callables.into_iter().collect();
        callables.sort_by_key(|(_, invocations)| std::cmp::Reverse(invocations.len()));
        callables
    }

    pub(crate) fn name(&self, index: usize) -> &str {
        &self.names[index]
    }

    /// The invocation's span of this name.
    pub(crate) fn span(&self, invocation: &Invocation, name: &str) -> Option<Timed> {
        let name = self.names.get_index_of(name)?;
        let found = invocation
            .spans
            .binary_search_by_key(&name, |span| span.name);
        found.ok().map(|at| invocation.spans[at])
    }

    /// Whether the invocation is a run, finished or not, rather than work such as a warm-up.
    pub(crate) fn is_run(&self, invocation: &Invocation) -> bool {
        invocation.spans.iter().any(|span| {
            let rest = self.name(span.name).strip_prefix(span_names::RUN);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    fn take(&mut self, span: &Span<'_>) {
        let name = match self.names.get_index_of(span.name) {
            Some(known) => known,
            None if HOST_LEVELS.contains(&span.name.split('.').next().unwrap_or_default()) => {
                self.host_level_spans += 1;
                return;
            }
            None => self.names.insert_full(span.name.to_owned()).0,
        };
        let Span {
            pid, hid, ts, dur, ..
        } = *span;
        let invocation = self
            .invocations
            .entry((pid, span.inv))
            .or_insert(Invocation {
                pid,
                hid,
                spans: Vec::new(),
            });
        invocation.spans.push(Timed { name, ts, dur });
    }

    /// Sorts everything, keeps the earliest span of each name, and returns how many were dropped.
    fn settle(&mut self) -> usize {
        self.invocations.sort_unstable_keys();
        let mut repeats = 0;
        for Invocation { spans, .. } in self.invocations.values_mut() {
            let found = spans.len();
            spans.sort_by_key(|span| (span.name, span.ts));
            spans.dedup_by_key(|span| span.name);
            repeats += found - spans.len();
        }
        repeats
    }

    fn warn(&mut self, path: &Path, skipped: Skipped, repeats: usize) {
        let path = path.display();
        for (found, what) in [
            (skipped.damaged, "is cut or garbled"),
            (skipped.unknown_version, "is not of version 1"),
        ] {
            if let Some(Occurrences { count, first_line }) = found {
                self.warnings.push(format!(
                    "{path}:{first_line}: a [STRACE] record {what}; such records skipped: {count}"
                ));
            }
        }
        if skipped.ends_early {
            self.warnings
                .push(format!("{path}: the gzip stream is cut short"));
        }
        if repeats != 0 {
            self.warnings.push(format!(
                "{path}: spans left out, as they repeat a pid, inv and name: {repeats}"
            ));
        }
    }
}
