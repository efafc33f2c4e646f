//! Turns what a host recorded of building a graph into spans under `chip.run.bind`.
//!
//! A segment of a bind can be known in three ways. A span in the log wins over
//! `host_phase_records.jsonl`, and that over a `bind phase=` message.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};
use simpler_abi::Nanos;
use simpler_capture::host_phases::{BindPass, HostPhase, HostPhaseRecord};
use simpler_capture::log::Span;
use simpler_capture::log::span_names::BIND;
use simpler_capture::{CaptureDir, CaptureFile};

use super::SpanLog;
use crate::Error;
use crate::model::sort::ColdSort;

/// How many binds that began before a message are tried as its parent.
const CONCURRENT_BINDS: usize = 1024;

/// A `bind phase=` message. Its texts are interned.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) phase: u32,
    pub(super) start: Nanos,
    pub(super) dur: Nanos,
    pub(super) attributes: u32,
    pub(super) spans_before: usize,
}

struct Bind {
    invocation: usize,
    span: usize,
    start: Nanos,
    end: Nanos,
    /// The latest end of this bind and all that start before it.
    reach: Nanos,
}

impl SpanLog {
    /// Adds a span for each record in these files or folders, and for each `bind phase=` message
    /// that they leave uncovered.
    pub(crate) fn add_bind_phases(&mut self, inputs: &[PathBuf]) -> Result<(), Error> {
        let binds = self.binds();
        let mut by_run = FxHashMap::<_, Vec<_>>::default();
        for bind in &binds {
            let run = &self.runs.invocations[bind.invocation];
            by_run.entry((run.pid, run.inv)).or_default().push(bind);
        }
        let mut covered = FxHashSet::default();
        for input in inputs {
            let dir = CaptureDir::open(Some(input), CaptureFile::HostPhases)?;
            let path = dir.require(CaptureFile::HostPhases)?;
            let (passes, cut) = BindPass::read_up_to_a_cut(&path)?;
            let mut strangers = 0;
            for pass in passes.iter().filter(|pass| !pass.records.is_empty()) {
                let namesakes = by_run.get(&(pass.pid, pass.inv)).into_iter().flatten();
                let Some(bind) = namesakes.copied().find(|bind| bind.meets(pass)) else {
                    strangers += 1;
                    continue;
                };
                (pass.records.iter()).for_each(|record| self.add_record(bind, record));
                if (pass.records.iter()).any(|record| !record.phase.is_in_orchestration()) {
                    covered.insert(bind.span);
                }
            }
            let lost = (passes.iter()).fold(0, |lost, pass| pass.dropped.saturating_add(lost));
            let shown = path.display();
            let warnings = [
                cut.map(|cut| format!("{cut}; so its last pass is left out")),
                (lost != 0).then(|| format!("{shown}: records that the run lost: {lost}")),
                (strangers != 0).then(|| {
                    format!(
                        "{shown}: passes left out, as no {BIND} in the log has their pid, inv and \
                         time: {strangers}; is the file from another run?"
                    )
                }),
            ];
            self.runs.warnings.extend(warnings.into_iter().flatten());
            self.runs.files.push(path.into());
        }
        self.add_lines(&binds, &covered);
        Ok(())
    }

    /// By start.
    fn binds(&self) -> Vec<Bind> {
        let invocations = self.runs.invocations.iter().enumerate();
        let binds = invocations.filter_map(|(invocation, run)| {
            let span = self.runs.span(run, BIND)?;
            Some(Bind {
                invocation,
                span: span.index as usize,
                start: span.ts,
                end: span.end(),
                reach: span.end(),
            })
        });
        let mut binds: Vec<_> = binds.collect();
        binds.cold_sort_by_key(|bind| bind.start);
        for later in 1..binds.len() {
            binds[later].reach = binds[later].end.max(binds[later - 1].reach);
        }
        binds
    }

    fn add_record(&mut self, bind: &Bind, record: &HostPhaseRecord) {
        let phase = record.phase.name();
        let inner = record.phase.is_in_orchestration();
        let own_thread = record.tid == 0 || record.tid == self.span(bind.span).tid;
        let thread = match record.phase {
            HostPhase::RecordNode | HostPhase::BuildDefinition if !own_thread => {
                "graph_record_worker"
            }
            HostPhase::GraphSubmit => "graph_submit_main",
            _ => "host_main",
        };
        let detail = record.detail;
        self.add_child(
            bind,
            &if inner {
                format!("host_orch.{phase}")
            } else {
                phase.to_owned()
            },
            (inner && !own_thread).then_some(record.tid),
            [record.start, record.end],
            &format!("detail={detail} src=host_phase_records host_phase_thread={thread}"),
        );
    }

    fn add_lines(&mut self, binds: &[Bind], covered: &FxHashSet<usize>) {
        let mut orphans = 0;
        for line in std::mem::take(&mut self.bind_lines) {
            match line.parent(binds) {
                None => orphans += 1,
                Some(bind) if covered.contains(&bind.span) => {}
                Some(bind) => {
                    let phase = self.texts[line.phase as usize].clone();
                    let attributes =
                        format!("{} src=bind_phase", self.texts[line.attributes as usize]);
                    let time = [line.start, Nanos(line.start.0.saturating_add(line.dur.0))];
                    self.add_child(bind, &phase, None, time, attributes.trim_start());
                }
            }
        }
        if orphans != 0 {
            let warning = format!("bind phases left out, as they lie in no {BIND}: {orphans}");
            self.runs.warnings.push(warning);
        }
    }

    /// Adds the span at `path` under a bind, on the bind's thread unless `tid` is given.
    fn add_child(
        &mut self,
        bind: &Bind,
        path: &str,
        tid: Option<u32>,
        [start, end]: [Nanos; 2],
        attributes: &str,
    ) {
        let name = format!("{BIND}.{path}");
        let run = &self.runs.invocations[bind.invocation];
        if self.runs.span(run, &name).is_some() {
            return;
        }
        let parent = self.spans[bind.span];
        self.push(&Span {
            pid: parent.pid,
            tid: tid.unwrap_or(parent.tid),
            inv: parent.inv,
            hid: parent.hid,
            depth: (parent.depth).saturating_add(path.split('.').count() as u32),
            name: &name,
            ts: start,
            dur: Nanos(end.0 - start.0),
            attributes,
        });
    }
}

impl Bind {
    fn meets(&self, pass: &BindPass) -> bool {
        (pass.records.iter()).any(|record| record.start <= self.end && self.start <= record.end)
    }
}

impl Line {
    /// Processes that share a log bind at the same time, so of the binds that contain the phase it
    /// takes the one written nearest to it. A bind's span follows its messages.
    fn parent<'a>(&self, binds: &'a [Bind]) -> Option<&'a Bind> {
        let end = Nanos(self.start.0.saturating_add(self.dur.0));
        let begun = &binds[..binds.partition_point(|bind| bind.start <= self.start)];
        let candidates = begun.iter().rev().take(CONCURRENT_BINDS);
        candidates
            .take_while(|bind| bind.reach >= end)
            .filter(|bind| bind.end >= end)
            .min_by_key(|bind| {
                (
                    bind.span < self.spans_before,
                    bind.span.abs_diff(self.spans_before),
                )
            })
    }
}
