//! What stands under each question's answer.

use std::fmt::{self, Display, Formatter};

use simpler_abi::pmu::Pipe;

use super::timeline::Timeline;
use crate::model::share::Share;
use crate::passes::core_swimlane::PipeRow;
use crate::passes::deps_viewer::{Drawing, EdgeMode, Graph, Selection, View};
use crate::passes::report::{Cause, Device, Findings};
use crate::passes::strace_timing;
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Markup, Table, counted, time};

type Section = fn(&mut Formatter<'_>, &Findings<'_>) -> fmt::Result;

/// In the order of the questions.
pub(super) const ALL: [Section; 8] = [
    host, timeline, scheduler, kernel, counters, graph, rings, arguments,
];
/// The most kernels, or pipes, that a section lists.
const LISTED: usize = 12;
/// The most lines of a command's output that the page holds.
const LINES: usize = 400;

/// A label, a bar that is so many percent of the full width, and a figure.
struct Bar(String, Option<f64>, String);

fn timed_bar(label: impl Display, ns: u64, whole_ns: u64) -> Bar {
    Bar(
        label.to_string(),
        Share::new(ns, whole_ns).percent(),
        time(ns).to_string(),
    )
}

/// `class` gives the colour.
fn bars(f: &mut Formatter<'_>, class: &str, bars: impl IntoIterator<Item = Bar>) -> fmt::Result {
    write!(f, "<div class='bars {class}'>")?;
    for Bar(label, percent, figure) in bars {
        let (label, width) = (Markup(label), percent.unwrap_or(0.0).min(100.0));
        write!(
            f,
            "<span>{label}</span><svg><rect width='{width:.2}%' height='100%'/></svg>"
        )?;
        writeln!(f, "<span class='right'>{}</span>", Markup(figure))?;
    }
    f.write_str("</div>\n")
}

/// What another command prints, folded away.
fn output_of(f: &mut Formatter<'_>, command: &str, output: impl Display) -> fmt::Result {
    write!(
        f,
        "<details><summary>All of <kbd>simpler {command}</kbd></summary><pre>"
    )?;
    let text = output.to_string();
    let mut lines = text.lines();
    (lines.by_ref().take(LINES)).try_for_each(|line| writeln!(f, "{}", Markup(line)))?;
    if let more @ 1.. = lines.count() {
        writeln!(
            f,
            "And {}, which the command prints.",
            counted(more, "more line")
        )?;
    }
    f.write_str("</pre></details>\n")
}

fn host(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    if let Some(run) = findings.host {
        let launch = Some(run.launch()).filter(|_| !findings.is_virtual());
        let longest = [run.copy_in, run.setup, run.copy_out, run.on_device()].into_iter();
        let longest = longest.chain(launch).max().unwrap_or(0);
        let measured = |(label, ns): (&str, Option<u64>)| Some(timed_bar(label, ns?, longest));
        let on_host = [
            ("Host: copy in", Some(run.copy_in)),
            ("Host: set-up", Some(run.setup)),
            ("Host: launch and wait", launch),
            ("Host: copy out", Some(run.copy_out)),
        ];
        bars(
            f,
            Cause::Staging.class(),
            on_host.into_iter().filter_map(measured),
        )?;
        let on_device = [
            ("Device: all", Some(run.on_device())),
            ("Device: orchestrator", run.orch),
            ("Device: schedulers", run.sched),
        ];
        bars(
            f,
            Cause::Device.class(),
            on_device.into_iter().filter_map(measured),
        )?;
    }
    let Some(runs) = findings.profile.runs() else {
        return Ok(());
    };
    let spans = strace_timing::Report::new(runs, strace_timing::View::Tree);
    output_of(f, "strace-timing --tree", spans)
}

fn timeline(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    (findings.device.iter()).try_for_each(|device| Timeline(device).fmt(f))
}

fn scheduler(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Some(report) = findings.device.as_ref().and_then(|it| it.overhead.as_ref()) else {
        return Ok(());
    };
    writeln!(
        f,
        "<p>In the median, a kernel starts {} after its dispatch, and its end is seen {} later.</p>",
        time(report.head.p50_ns),
        time(report.tail.p50_ns)
    )?;
    if let Some(schedulers) = &report.schedulers {
        let threads = counted(schedulers.threads.len(), "scheduler");
        writeln!(f, "<h3>What the {threads} did</h3>")?;
        let phases = schedulers.phases.iter().filter(|phase| phase.time.ns != 0);
        let phases =
            phases.map(|it| Bar(it.kind.to_owned(), it.time.percent(), it.time.to_string()));
        bars(f, Cause::Scheduler.class(), phases)?;
    }
    output_of(f, "sched-overhead-analysis", report)
}

fn kernel(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    if let Some(device) = &findings.device {
        kernel_table(device).html().fmt(f)?;
        if let more @ 1.. = device.kernels.len().saturating_sub(LISTED) {
            writeln!(
                f,
                "<p class='faint'>And {}.</p>",
                counted(more, "more kernel")
            )?;
        }
    }
    if let Some(replay) = &findings.inputs.replay {
        let source = Markup(&replay.source);
        writeln!(
            f,
            "<h3>Busy pipes of task {}, replayed alone ({source})</h3>",
            replay.task
        )?;
        let pipes = PipeRow::all(&replay.pipes);
        let longest = pipes.iter().map(|it| it.busy_ns).max().unwrap_or(0);
        let bar =
            |it: &PipeRow| timed_bar(format_args!("{} {}", it.core, it.pipe), it.busy_ns, longest);
        bars(f, Cause::Chain.class(), pipes.iter().take(LISTED).map(bar))?;
    } else if let Some(device) = &findings.device {
        let (folder, task) = (
            Markup(findings.profile.folder().display()),
            device.kernels[0].slowest.1,
        );
        writeln!(
            f,
            "<p>With an args dump, this replays its slowest task pipe by pipe, and the next report \
             shows the pipes here:</p><code>simpler core-swimlane WORKLOAD --dump-json {folder} \
             --task-id {task} --output-prefix {folder}</code>"
        )?;
    }
    let what_if = findings.device.as_ref().and_then(|it| it.what_if.as_ref());
    what_if.map_or(Ok(()), |report| output_of(f, "what-if", report))
}

fn kernel_table(device: &Device<'_>) -> Table {
    let figures = [
        "Runs",
        "Mean",
        "Slowest",
        "Total",
        "On the path",
        "Gain if halved",
    ];
    let shown = 4 + usize::from(device.path.is_some()) + usize::from(device.what_if.is_some());
    let figures = figures.into_iter().take(shown).map(|name| (name, Right));
    let mut table = Table::new([("Kernel", Left)].into_iter().chain(figures));
    for kernel in device.kernels.iter().take(LISTED) {
        let gain = kernel
            .gain_if_halved_ns
            .map(|ns| time(ns.try_into().unwrap_or(0)));
        table.row(&[
            &kernel.name,
            &kernel.runs,
            &time(kernel.total_ns / kernel.runs),
            &format_args!("{} ({})", time(kernel.slowest.0), kernel.slowest.1),
            &time(kernel.total_ns),
            &time(kernel.on_path_ns.unwrap_or(0)),
            &gain.map_or("-".to_owned(), |it| it.to_string()),
        ]);
    }
    table
}

fn counters(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Some(report) = &findings.inputs.counters else {
        return Ok(());
    };
    f.write_str("<div class='charts'>")?;
    let counted = report
        .kernels
        .iter()
        .filter(|it| !it.utilization.is_empty());
    for kernel in counted.take(LISTED) {
        let name = Markup(&kernel.name);
        write!(
            f,
            "<figure><figcaption><b>{name}</b> on {}</figcaption>",
            kernel.core_type
        )?;
        let pipes = Pipe::ALL.map(Pipe::name).into_iter().filter_map(|pipe| {
            let busy = kernel.utilization.get(pipe).filter(|&&busy| busy > 0.0)?;
            let percent = 100.0 * busy;
            Some(Bar(
                pipe.to_owned(),
                Some(percent),
                format!("{percent:.1}%"),
            ))
        });
        bars(f, Cause::Chain.class(), pipes)?;
        f.write_str("</figure>")?;
    }
    f.write_str("</div>\n")?;
    output_of(f, "pmu", report)
}

fn graph(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Some(deps) = &findings.profile.deps else {
        return Ok(());
    };
    let profile = findings.profile;
    let draw = |_| {
        Graph::new(
            profile.graph().path(),
            deps,
            &profile.names,
            Some(&profile.swimlane),
        )
    };
    match &findings.hazards.as_ref().map(draw) {
        Some(drawn) => View(&Selection::new(drawn, EdgeMode::Full), Drawing::default()).fmt(f)?,
        None => {
            let folder = Markup(findings.profile.folder().display());
            f.write_str("<p>A graph this large is drawn, and searched for races, on request:</p>")?;
            writeln!(f, "<code>simpler deps-viewer {folder} --format html</code>")?;
            writeln!(f, "<code>simpler hazards {folder}</code>")?;
        }
    }
    match &findings.hazards {
        Some(Ok(report)) => output_of(f, "hazards", report),
        Some(Err(error)) => writeln!(f, "<p>Hazards were not sought: {}.</p>", Markup(error)),
        None => Ok(()),
    }
}

fn rings(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Some(scopes) = &findings.inputs.scopes else {
        return Ok(());
    };
    let peaks = scopes.report.peaks.iter().map(|peak| {
        let [used, all] = [peak.most.high_water, peak.capacity].map(|it| peak.resource.show(it));
        Bar(
            peak.title(),
            Some(100.0 * peak.fullness()),
            format!("{used} of {all}"),
        )
    });
    bars(f, Cause::Ring.class(), peaks)?;
    let summary = "Each scope, and the smallest rings that suffice";
    writeln!(
        f,
        "<details><summary>{summary}</summary>{}</details>",
        scopes.fragment()
    )
}

fn arguments(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Some((task, table)) = findings
        .arguments
        .as_ref()
        .and_then(|it| it.sample.as_ref())
    else {
        return Ok(());
    };
    let is_slowest = (findings.device.iter()).any(|it| it.kernels[0].slowest.1 == *task);
    let which = if is_slowest {
        "the slowest run of the slowest kernel"
    } else {
        "the first in the dump"
    };
    write!(f, "<h3>Task {task}, {which}</h3>{}", table.html())
}
