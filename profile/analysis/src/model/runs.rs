//! Loads logs, and groups their chip spans into invocations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use simpler_abi::Nanos;
use simpler_capture::log::attributes::{
    CPU_TIME_PCT, DISPATCH_ID, OUTCOME, REPEATS_WITH_SEED, SIM_CLOCK, STATUS,
};
use simpler_capture::log::{self, Occurrences, Record, Skipped, Span, span_names};
use simpler_capture::provenance::Clock;
use simpler_capture::{CaptureDir, CaptureFile, ReadError};

use crate::Error;
use crate::model::sort::ColdSort;

/// The input that stands for standard input.
pub(crate) const STDIN: &str = "-";

/// Who wrote a span, by the first segment of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// A chip's runner, or anything that is not known: an unfamiliar span is never dropped.
    Chip,
    /// The scheduler of a host or of a network of hosts.
    Node,
    /// A third party.
    External,
}

impl Family {
    pub(crate) fn of(name: &str) -> Self {
        if span_names::is_host_level(name) {
            Self::Node
        } else if span_names::is_within(name, "ext") {
            Self::External
        } else {
            Self::Chip
        }
    }
}

/// The chip runs in some logs. It keeps 24 bytes of a span; a
/// [`SpanLog`](crate::model::span_log::SpanLog) keeps all of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runs {
    /// The logs that were read.
    pub(crate) files: Vec<PathBuf>,
    /// By process, then in the order they ran.
    pub(crate) invocations: Vec<Invocation>,
    /// How many spans belong to a host or a third party, and so to no chip run.
    pub(crate) host_level_spans: usize,
    /// By level, then by the index of the log, the process and the run counter.
    host_graphs: BTreeMap<(String, usize, u32, u64), HostGraph>,
    /// What was left out.
    pub(crate) warnings: Vec<String>,
    names: IndexMap<String, NameFacts, FxBuildHasher>,
}

/// One graph of a node or of a network of hosts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HostGraph {
    /// When its caller began to build it.
    start: Option<Nanos>,
    end: u64,
    /// Its length on the virtual clock, in which only chips take time.
    pub(crate) virtual_ns: Option<u64>,
    /// Whether any of its tasks failed.
    pub(crate) has_failed: bool,
}

impl HostGraph {
    /// From the start of its building until it was built and its last task had completed.
    pub(crate) fn length_ns(self) -> Option<u64> {
        Some(self.end.saturating_sub(self.start?.0))
    }
}

#[derive(Clone, Copy, Debug)]
struct NameFacts {
    in_run: bool,
    on_device_clock: bool,
}

/// The spans that share a process and a run counter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Invocation {
    pub(crate) pid: u32,
    pub(crate) inv: u64,
    pub(crate) hid: u64,
    /// The index in [`Runs::files`] of the log that it begins in.
    pub(crate) file: usize,
    /// Whether it ended in an error.
    pub(crate) has_failed: bool,
    /// Whether a node dispatched it to one of its chips.
    pub(crate) is_dispatched: bool,
    /// Whether its device times are modelled.
    pub(crate) is_virtual: bool,
    /// The virtual clock's seed, if another run with that seed would have the same device times.
    pub(crate) repeats_with: Option<u64>,
    /// How much of its kernels' time on the virtual clock was this machine's CPU time, in percent.
    cpu_time_percent: Option<f64>,
    /// Its `chip.run` span, if it finished.
    pub(crate) root: Option<Timed>,
    /// By name index, then by start.
    pub(crate) spans: Vec<Timed>,
    /// How many earlier invocations had this `pid` and `inv`, as in containers that are restarted.
    namesakes: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timed {
    /// For [`Runs::name`].
    pub(crate) name: u32,
    /// How many spans were read before it.
    pub(crate) index: u32,
    pub(crate) ts: Nanos,
    pub(crate) dur: Nanos,
}

impl Timed {
    pub(crate) fn end(self) -> Nanos {
        Nanos(self.ts.0.saturating_add(self.dur.0))
    }

    fn identity(&self) -> (u32, Nanos, Nanos) {
        (self.name, self.ts, self.dur)
    }
}

impl Invocation {
    /// Notes what the attributes of its `chip.run` span say.
    fn describe(&mut self, root: &Span<'_>) {
        self.has_failed = root.get(STATUS).is_some_and(|it| it != 0);
        self.is_dispatched = root.get(DISPATCH_ID).is_some_and(|it| it != 0);
        self.is_virtual = root.get(SIM_CLOCK) == Some(Clock::Virtual);
        self.cpu_time_percent = root.get(CPU_TIME_PCT);
        self.repeats_with = root.get(REPEATS_WITH_SEED);
    }

    /// The earliest span of each name, which is the one that reports count.
    pub(crate) fn counted_spans(&self) -> impl Iterator<Item = Timed> {
        let namesakes = self.spans.chunk_by(|a, b| a.name == b.name);
        namesakes.map(|spans| spans[0])
    }
}

impl Runs {
    /// Reads log files, the logs in capture folders, and standard input for `-`, as one log.
    /// `watch` is shown every record too.
    pub(crate) fn load(
        inputs: &[PathBuf],
        mut watch: impl FnMut(&Record<'_>),
    ) -> Result<Self, Error> {
        let mut loader = Loader::default();
        for input in inputs {
            if input == Path::new(STDIN) {
                loader.read(&mut io::stdin().lock(), Path::new("stdin"), &mut watch)?;
                continue;
            }
            for path in CaptureDir::open(Some(input), CaptureFile::Log)?.logs()? {
                let mut file = File::open(&path).map_err(|cause| ReadError::new(&path, cause))?;
                loader.read(&mut file, &path, &mut watch)?;
            }
        }
        loader.finish()
    }

    /// The invocations of each callable, by process and run counter; the most frequent first.
    pub(crate) fn by_callable(&self) -> Vec<(u64, Vec<&Invocation>)> {
        let mut callables = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
        for invocation in &self.invocations {
            let callable = callables.entry(invocation.hid).or_default();
            callable.push(invocation);
        }
        let mut callables: Vec<_> = callables.into_iter().collect();
        callables.cold_sort_by_key(|(_, invocations)| Reverse(invocations.len()));
        callables
    }

    /// A warning, if a virtual time holds this machine's. Only a capture says which kernels' it is.
    pub(crate) fn cpu_time_warning(&self) -> Option<String> {
        let most = self
            .invocations
            .iter()
            .filter_map(|it| it.cpu_time_percent)
            .reduce(f64::max)?;
        Some(format!(
            "up to {most:.1}% of the kernels' time in a run is this machine's CPU time, of those that report no work"
        ))
    }

    /// Each graph with its level, such as `node`, in the order that a process ran them.
    pub(crate) fn host_graphs(&self) -> impl Iterator<Item = (&str, HostGraph)> {
        (self.host_graphs.iter()).map(|((level, ..), graph)| (level.as_str(), *graph))
    }

    pub(crate) fn name(&self, name: u32) -> &str {
        self.named(name).0
    }

    pub(crate) fn on_device_clock(&self, name: u32) -> bool {
        self.named(name).1.on_device_clock
    }

    /// The invocation's earliest span of this name.
    pub(crate) fn span(&self, invocation: &Invocation, name: &str) -> Option<Timed> {
        self.spans_named(name)(invocation)
    }

    /// The same for any invocation, with the name looked up once.
    pub(crate) fn spans_named(&self, name: &str) -> impl Fn(&Invocation) -> Option<Timed> + use<> {
        let name = self.names.get_index_of(name).map(|index| index as u32);
        move |Invocation { spans, .. }| {
            let name = name?;
            let at = spans.partition_point(|span| span.name < name);
            spans.get(at).filter(|span| span.name == name).copied()
        }
    }

    /// Gives an invocation's time from the earlier start of `orch` and `sched` to the later end.
    pub(crate) fn effective_times(&self) -> impl Fn(&Invocation) -> Option<Nanos> + use<> {
        let [orch, sched] = [span_names::ORCH, span_names::SCHED].map(|it| self.spans_named(it));
        move |invocation| match (orch(invocation), sched(invocation)) {
            (Some(orch), Some(sched)) => {
                let start = orch.ts.min(sched.ts);
                let end = |span: Timed| (span.ts.0 - start.0).saturating_add(span.dur.0);
                Some(Nanos(end(orch).max(end(sched))))
            }
            (orch, sched) => orch.or(sched).map(|span| span.dur),
        }
    }

    /// Whether the invocation is a run, finished or not, rather than work such as a warm-up.
    pub(crate) fn is_run(&self, invocation: &Invocation) -> bool {
        let mut spans = invocation.spans.iter();
        spans.any(|span| self.named(span.name).1.in_run)
    }

    fn named(&self, name: u32) -> (&String, &NameFacts) {
        let found = self.names.get_index(name as usize);
        found.expect("a name's index comes from this table")
    }
}

#[derive(Default)]
struct Loader {
    runs: Runs,
    spans_read: u32,
    /// The invocations that have not had their root, which is written last.
    open: FxHashMap<(u32, u64), usize>,
    /// How many records each process says it lost.
    lost: BTreeMap<u32, u64>,
    unknown_version: Option<Error>,
}

impl Loader {
    fn read(
        &mut self,
        text: &mut dyn Read,
        path: &Path,
        watch: &mut impl FnMut(&Record<'_>),
    ) -> Result<(), Error> {
        let skipped = log::read_records(text, |record| {
            watch(record);
            match *record {
                Record::Span(ref span) => self.take(span),
                Record::Drops { pid, total } => {
                    let lost = self.lost.entry(pid).or_default();
                    *lost = total.max(*lost);
                }
                _ => {}
            }
        });
        self.warn(path, skipped.map_err(|cause| ReadError::new(path, cause))?);
        self.runs.files.push(path.to_owned());
        Ok(())
    }

    fn take(&mut self, span: &Span<'_>) {
        let Runs {
            names,
            invocations,
            files,
            ..
        } = &mut self.runs;
        let index = self.spans_read;
        self.spans_read = index.saturating_add(1);
        let name = match names.get_index_of(span.name) {
            Some(known) => known,
            None if Family::of(span.name) != Family::Chip => {
                self.runs.host_level_spans += 1;
                self.take_host_level(span);
                return;
            }
            None => {
                let facts = NameFacts {
                    in_run: span_names::is_within(span.name, span_names::RUN),
                    on_device_clock: span.on_device_clock(),
                };
                names.insert_full(span.name.to_owned(), facts).0
            }
        };
        let open = *self.open.entry((span.pid, span.inv)).or_insert_with(|| {
            invocations.push(Invocation {
                pid: span.pid,
                inv: span.inv,
                hid: span.hid,
                file: files.len(),
                ..Invocation::default()
            });
            invocations.len() - 1
        });
        let timed = Timed {
            name: name as u32,
            index,
            ts: span.ts,
            dur: span.dur,
        };
        invocations[open].spans.push(timed);
        if span.name == span_names::RUN {
            invocations[open].root = Some(timed);
            invocations[open].describe(span);
            self.open.remove(&(span.pid, span.inv));
        }
    }

    fn take_host_level(&mut self, span: &Span<'_>) {
        let Some((level, step @ ("graph_build" | "complete" | "virtual_time"))) =
            span.name.split_once('.')
        else {
            return;
        };
        if Family::of(level) != Family::Node {
            return;
        }
        let key = (level.to_owned(), self.runs.files.len(), span.pid, span.inv);
        let graph = self.runs.host_graphs.entry(key).or_default();
        let end = span.ts.0.saturating_add(span.dur.0);
        match span.on_device_clock() {
            true => graph.virtual_ns = graph.virtual_ns.max(Some(end)),
            false => graph.end = graph.end.max(end),
        }
        graph.has_failed |= span.get(OUTCOME).is_some_and(|it| it != 0);
        if step == "graph_build" {
            graph.start = Some(span.ts);
        }
    }

    fn warn(&mut self, path: &Path, skipped: Skipped) {
        if let Some(unknown) = skipped.unknown_version {
            let path = path.to_owned();
            let line = unknown.first_line;
            (self.unknown_version).get_or_insert(Error::UnknownLogVersion { path, line });
        }
        let path = path.display();
        let warnings = &mut self.runs.warnings;
        for (found, what) in [
            (skipped.damaged, "is cut or garbled"),
            (skipped.unknown_version, "is not of version 1"),
        ] {
            if let Some(Occurrences { count, first_line }) = found {
                warnings.push(format!(
                    "{path}:{first_line}: a record {what}; such records skipped: {count}"
                ));
            }
        }
        if skipped.ends_early {
            warnings.push(format!("{path}: the gzip stream is cut short"));
        }
    }

    fn finish(self) -> Result<Runs, Error> {
        if let Some(error) = self.unknown_version.filter(|_| self.spans_read == 0) {
            return Err(error);
        }
        let mut runs = self.runs;
        join_parts(&mut runs.invocations);
        let (mut copies, mut repeats, mut namesakes) = (0, 0, 0);
        for invocation in &mut runs.invocations {
            let found = invocation.spans.len();
            invocation.spans.sort_unstable_by_key(Timed::identity);
            invocation.spans.dedup_by_key(|span| span.identity());
            copies += found - invocation.spans.len();
            repeats += invocation.spans.len() - invocation.counted_spans().count();
            namesakes += usize::from(invocation.namesakes != 0);
        }
        for (count, what) in [
            (copies, "spans that were read twice, and count once"),
            (
                repeats,
                "spans left out of the figures, as they repeat a pid, inv and name",
            ),
            (
                namesakes,
                "runs with the pid and inv of an earlier run, which count apart",
            ),
        ] {
            (runs.warnings).extend((count != 0).then(|| format!("{what}: {count}")));
        }
        let lost = self.lost.iter().map(|(pid, total)| {
            format!("records that process {pid} says it could not write to its log: {total}")
        });
        runs.warnings.extend(lost);
        Ok(runs)
    }
}

/// Sorts invocations, and joins those that are one: spans that came after their root, and copies.
/// Two different roots are two runs, whatever their `pid` and `inv`.
fn join_parts(invocations: &mut Vec<Invocation>) {
    let root = |part: &Invocation| part.root.map(|root| root.identity());
    invocations.cold_sort_by_key(|part| (part.pid, part.inv, part.root.is_none(), root(part)));
    invocations.dedup_by(|part, kept| {
        if (part.pid, part.inv) != (kept.pid, kept.inv) {
            return false;
        }
        let same = part.root.is_none() || root(part) == root(kept);
        if same {
            kept.spans.append(&mut part.spans);
        } else {
            part.namesakes = kept.namesakes + 1;
        }
        same
    });
    invocations.cold_sort_by_key(|run| (run.pid, run.namesakes, run.inv));
}
