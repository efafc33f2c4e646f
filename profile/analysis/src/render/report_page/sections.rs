//! What stands under each question's answer.

use std::fmt::Display;
use std::path::Path;

use maud::{Markup, Render, html};
use simpler_abi::pmu::Pipe;
use simpler_capture::log::span_names::{self, RUNNER_RUN};

use super::roofline::rooflines;
use super::timeline::timeline;
use crate::model::grounds::Grounds;
use crate::model::host_run::HostRun;
use crate::model::schedule::core_counts;
use crate::model::sort::ColdSort;
use crate::passes::core_swimlane::PipeRow;
use crate::passes::deps_viewer::EdgeMode;
use crate::passes::report::{Bound, Findings, Kernel};
use crate::render::graph_view::GraphView;
use crate::render::report::bounds;
use crate::render::tasks::Tasks;
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted, time};
use crate::render::{Bar, Document, Language};

/// The most kernels, labels or pipes that a section lists.
const LISTED: usize = 12;
/// A graph of more nodes takes a while to lay out, so it opens around one task.
const DRAWN_AT_ONCE: usize = 5_000;

pub(super) struct Sections<'a> {
    pub(super) findings: &'a Findings<'a>,
    pub(super) bounds: &'a [Bound],
    pub(super) tasks: &'a Tasks<'a>,
    /// For each row of the swimlane, whether the timeline has it.
    pub(super) held_rows: &'a [bool],
    pub(super) language: Language,
}

impl Sections<'_> {
    /// The section of the question with this id, which is empty if nothing was recorded for it.
    pub(super) fn under(&self, question: &str) -> Markup {
        let device = self.findings.device.as_ref();
        let section = match question {
            "host" => self.host(),
            "timeline" => device.map(|it| timeline(it, self.tasks, self.held_rows)),
            "scheduler" => self.scheduler(),
            "kernel" => Some(self.kernel()),
            "counters" => self.counters(),
            "graph" => self.graph(),
            "rings" => self.rings(),
            "arguments" => self.arguments(),
            _ => None,
        };
        section.unwrap_or_default()
    }

    fn host(&self) -> Option<Markup> {
        let run = self.findings.host?;
        let is_virtual = self.findings.is_virtual();
        let on_host = [
            ("Host: copy in", Some(run.copy_in)),
            ("Host: set-up", Some(run.setup)),
            (
                "Host: launch and wait",
                Some(run.launch()).filter(|_| !is_virtual),
            ),
            ("Host: copy out", Some(run.copy_out)),
        ];
        let on_device = [
            ("Device: all", Some(run.on_device())),
            ("Device: orchestrator", run.orch),
            ("Device: schedulers", run.sched),
        ];
        let mut document = Document::new();
        if is_virtual {
            // Two clocks share no scale.
            document
                .heading("On the device, as modelled")
                .bars(timed_bars(&on_device));
            document
                .heading("On the host, by this machine's clock")
                .bars(timed_bars(&on_host));
        } else {
            document.bars(timed_bars(&[&on_host[..], &on_device].concat()));
        }
        Some(html! {
            (document)
            @if let Some(spans) = self.spans(run) { (folded("Every span of this run", &spans)) }
        })
    }

    /// On the virtual clock, the spans around the device's run measure the simulator, and are left out.
    fn spans(&self, run: HostRun) -> Option<Table> {
        let runs = self.findings.profile.runs()?;
        let mut spans = Vec::from_iter(run.invocation(runs)?.counted_spans());
        if self.findings.is_virtual() {
            spans.retain(|it| !span_names::is_within(RUNNER_RUN, runs.name(it.name)));
        }
        spans.cold_sort_by_key(|it| {
            (
                runs.on_device_clock(it.name),
                it.ts,
                runs.name(it.name).len(),
            )
        });
        let mut table = Table::new([("Span", Left), ("Time", Right), ("Clock", Left)]);
        for span in spans {
            let clock = if runs.on_device_clock(span.name) {
                "device"
            } else {
                "host"
            };
            table.row(&[&runs.name(span.name), &time(span.dur.0), &clock]);
        }
        Some(table)
    }

    fn scheduler(&self) -> Option<Markup> {
        let report = self.findings.device.as_ref()?.overhead.as_ref()?;
        let mut document = Document::new();
        document.line(format_args!(
            "In the median, a kernel starts {} after its dispatch, and its end is seen {} later.",
            time(report.head.p50_ns),
            time(report.tail.p50_ns)
        ));
        if let Some(schedulers) = &report.schedulers {
            let phases = schedulers.phases.iter().filter(|phase| phase.time.ns != 0);
            match schedulers.threads.len() {
                1 => document.heading("What the scheduler did"),
                count => document.heading(format_args!("What the {count} schedulers did")),
            };
            document
                .bars(phases.map(|it| {
                    Bar::new(it.kind, it.time.percent().unwrap_or(0.0) / 100.0, it.time)
                }));
        }
        Some(html! {
            (document)
            (folded("The whole analysis of the scheduler's overhead", &report.document(self.language)))
        })
    }

    fn kernel(&self) -> Markup {
        let device = self.findings.device.as_ref();
        let profile = self.findings.profile;
        html! {
            @if let Some(device) = device {
                div.kernels {
                    @if !device.labels.is_empty() { (kernel_table("Label", &device.labels, &Grounds::default())) }
                    (kernel_table("Kernel", &device.kernels, profile.grounds()))
                }
            }
            @if let Some(charges) = profile.charges().filter(|_| !self.bounds.is_empty()) {
                h3 { "What bounds each kernel" }
                div.kernels.bounds { (bounds::table(self.bounds, true)) }
                (rooflines(self.bounds, charges.peaks, core_counts(&profile.swimlane)))
            }
            (self.replay())
            @if let Some(report) = device.and_then(|it| it.what_if.as_ref()) {
                (folded("What other kernels or cores would gain", &report.document(self.language)))
            }
        }
    }

    /// The pipes of a task that was replayed alone, or else how to replay one.
    fn replay(&self) -> Document {
        let mut document = Document::new();
        if let Some(replay) = &self.findings.inputs.replay {
            document.heading(format_args!(
                "Busy pipes of task {}, replayed alone ({})",
                replay.task, replay.source
            ));
            let pipes = PipeRow::all(&replay.pipes).into_iter().take(LISTED);
            let pipes = Vec::from_iter(
                pipes.map(|it| (format!("{} {}", it.core, it.pipe), Some(it.busy_ns))),
            );
            document.bars(timed_bars(&pipes));
        } else if let Some(device) = &self.findings.device {
            let folder = shell_word(self.findings.profile.folder());
            let Kernel { name, slowest, .. } = &device.kernels[0];
            document.line(format_args!(
                "With an args dump, this replays the slowest task of {name} pipe by pipe, and the next report shows the pipes here:"
            ));
            document.command(format_args!(
                "simpler core-swimlane WORKLOAD --dump-json {folder} --task-id {} --output-prefix {folder}",
                slowest.1
            ));
        }
        document
    }

    fn counters(&self) -> Option<Markup> {
        let report = self.findings.inputs.counters.as_ref()?;
        let kernels = report
            .kernels
            .iter()
            .filter(|it| !it.utilization.is_empty());
        Some(html! {
            div.charts {
                @for kernel in kernels.take(LISTED) {
                    @let pipes = Pipe::ALL.map(Pipe::name).into_iter().filter_map(|pipe| {
                        let &busy = kernel.utilization.get(pipe).filter(|&&busy| busy > 0.0)?;
                        Some(Bar::new(pipe, busy, format_args!("{:.1}%", 100.0 * busy)))
                    });
                    figure {
                        figcaption { b { (Printable(&kernel.name)) } (report.grounds.mark(&kernel.name)) " on " (kernel.core_type) }
                        (Document::new().bars(pipes))
                    }
                }
            }
            (folded("Every counter", &report.document()))
        })
    }

    fn graph(&self) -> Option<Markup> {
        let graph = self.tasks.graph;
        self.findings.profile.deps.as_ref()?;
        let view = GraphView {
            tasks: self.tasks,
            mode: EdgeMode::Full,
            direction: "LR",
            shows_arguments: false,
            is_near: graph.nodes().len() > DRAWN_AT_ONCE,
            has_panel: false,
        };
        let folder = shell_word(self.findings.profile.folder());
        let mut notes = Document::new();
        if let left_out @ 1.. = self.tasks.places.iter().filter(|it| it.is_none()).count() {
            notes.warning(format_args!(
                "To keep the page small, it leaves out {} of the graph.",
                counted(left_out, "node")
            ));
        }
        if self.tasks.redundant.is_none() {
            notes.line("This draws the whole graph, with each task's arguments:");
            notes.command(format_args!("simpler deps-viewer {folder} --format html"));
        }
        match &self.findings.hazards {
            None => notes
                .line("A graph this large is searched for races on request:")
                .command(format_args!("simpler hazards {folder}")),
            Some(Err(error)) => notes.line(format_args!("Hazards were not sought: {error}.")),
            Some(Ok(_)) => &mut notes,
        };
        Some(html! {
            (view)
            (notes)
            @if let Some(Ok(report)) = &self.findings.hazards {
                (folded("The search for hazards", &report.document(self.language)))
            }
        })
    }

    fn rings(&self) -> Option<Markup> {
        let scopes = self.findings.inputs.scopes.as_ref()?;
        Some(html! {
            (Document::new().bars(scopes.report.bars()))
            (folded("Each scope, and the sizes that the rings need", &scopes.contents(self.language)))
        })
    }

    fn arguments(&self) -> Option<Markup> {
        let (task, listing) = self.findings.arguments.as_ref()?.sample.as_ref()?;
        let first = self.findings.device.as_ref().map(|it| &it.kernels[0]);
        Some(html! {
            h3 {
                "Task " (Printable(task))
                @match first.filter(|it| it.slowest.1 == *task) {
                    Some(kernel) => { ", the slowest of " (Printable(&kernel.name)) }
                    None => ", the first in the dump",
                }
            }
            (listing.table())
        })
    }
}

fn folded(summary: &str, contents: &impl Render) -> Markup {
    html! { details { summary { (summary) } (contents) } }
}

/// A bar for each time that was measured, on the scale of the longest.
fn timed_bars(times: &[(impl Display, Option<u64>)]) -> impl Iterator<Item = Bar> {
    let longest = times.iter().filter_map(|it| it.1).max().unwrap_or(0);
    times.iter().filter_map(move |(label, ns)| {
        ns.map(|ns| Bar::new(label, ns as f64 / longest as f64, time(ns)))
    })
}

/// `kernels` must not be empty.
fn kernel_table(heading: &str, kernels: &[Kernel], grounds: &Grounds) -> Document {
    let has_gains = kernels.iter().any(|it| it.gain_if_halved_ns.is_some());
    let shown = 4 + usize::from(kernels[0].on_path_ns.is_some()) + usize::from(has_gains);
    let figures = [
        "Runs",
        "Mean",
        "Slowest",
        "Total",
        "On the path",
        "Gain if halved",
    ];
    let figures = figures.into_iter().take(shown).map(|name| (name, Right));
    let mut table = Table::new([(heading, Left)].into_iter().chain(figures));
    for kernel in kernels.iter().take(LISTED) {
        let (slowest_ns, slowest_task) = kernel.slowest;
        let gain = match kernel.gain_if_halved_ns.map(u64::try_from) {
            Some(Ok(ns @ 1..)) => time(ns).to_string(),
            Some(_) => "none".to_owned(),
            None => "-".to_owned(),
        };
        table.row(&[
            &kernel.name,
            &kernel.runs,
            &time(kernel.total_ns / kernel.runs),
            &format_args!("{} ({slowest_task})", time(slowest_ns)),
            &format_args!("{}{}", time(kernel.total_ns), grounds.mark(&kernel.name)),
            &time(kernel.on_path_ns.unwrap_or(0)),
            &gain,
        ]);
    }
    let mut document = Document::new();
    document.table(table);
    if let more @ 1.. = kernels.len().saturating_sub(LISTED) {
        let noun = format!("more {}", heading.to_lowercase());
        document.note(format_args!("And {}.", counted(more, &noun)));
    }
    document
}

/// A path as one word of a POSIX shell's command.
fn shell_word(path: &Path) -> String {
    let path = path.display().to_string();
    let is_plain = |it: char| it.is_alphanumeric() || "/._-+:,@".contains(it);
    match path.chars().all(is_plain) {
        true => path,
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
