//! Draws a lane for each pipe of each core, and says how busy the pipes were.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_abi::{Nanos, TaskId};
use simpler_capture::pipe_trace::{Flaws, PipeTrace, Slice};

use crate::render::text::{Align, Printable, Table, counted};
use crate::trace::{Label, SliceId, Trace, TrackId};
use crate::{Error, TraceCounts, Window, locate};

/// The operation with which a pipe waits for another.
const WAIT: &str = "WAIT_FLAG";
/// The lanes of a pipe take the thread ids that follow its own.
pub(crate) const TIDS_PER_PIPE: u32 = 1000;

/// What a trace shows. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The trace that was written.
    pub trace: PathBuf,
    /// How much it holds.
    pub counts: TraceCounts,
    /// From the first start to the last end.
    pub span_ns: u64,
    /// Each pipe that did something, core by core.
    pub pipes: Vec<PipeRow>,
    /// What the trace lacks.
    pub warnings: Vec<String>,
}

/// One pipe of one core. Time that several slices cover counts once.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PipeRow {
    /// The core's name.
    pub core: String,
    /// The pipe's.
    pub pipe: String,
    /// Its instructions or sections.
    pub slices: usize,
    /// The time in any of them but a wait for a flag.
    pub busy_ns: u64,
    /// The time in those waits.
    pub waiting_ns: u64,
}

/// Writes the trace that msprof exported to `input` as one that Perfetto shows whole.
pub fn convert_msprof(input: &Path, task: Option<TaskId>, output: &Path) -> Result<Report, Error> {
    let pipes = PipeTrace::read_msprof(input)?;
    locate::check_output(output, &[input.to_owned()])?;
    draw(&pipes, (task, "msprof op simulator"), output)
}

/// Writes `pipes`, which are those of `task` with times from `source`, to `output`.
pub fn draw(
    pipes: &PipeTrace,
    (task, source): (Option<TaskId>, &str),
    output: &Path,
) -> Result<Report, Error> {
    let mut by_track = by_track(pipes);
    let mut cores = BTreeMap::<_, Vec<usize>>::new();
    for (index, track) in pipes.tracks.iter().enumerate() {
        let core = (first_number(&track.core), &track.core);
        cores.entry(core).or_default().push(index);
    }

    let (mut trace, mut ids, mut rows) = (Trace::new(), BTreeMap::new(), Vec::new());
    trace.metadata("source", source);
    if let Some(task) = task {
        trace.metadata("task_id", task.to_bits().to_string());
    }
    for (((_, core), mut tracks), pid) in cores.into_iter().zip(1..) {
        trace.process(pid, pid, core.clone());
        tracks.sort_by_key(|&index| pipes.tracks[index].sort_index.unwrap_or(i64::MAX));
        for (index, place) in tracks.into_iter().zip(1u32..) {
            let (pipe, tid) = (&pipes.tracks[index].pipe, place.wrapping_mul(TIDS_PER_PIPE));
            ids.insert(index, trace.track(pid, tid, pipe.clone()));
            rows.extend(PipeRow::new(core, pipe, &mut by_track[index]));
        }
    }
    add_slices(
        &mut trace,
        pipes,
        |track| ids[&track],
        |time| time,
        |slice| slice,
    );

    let counts = trace.save(output, Window::default(), describe)?;
    let first = pipes.slices.iter().map(|slice| slice.start.0).min();
    let last = pipes.slices.iter().map(|slice| slice.end.0).max();
    Ok(Report {
        trace: output.to_owned(),
        warnings: warnings(pipes.flaws, &counts),
        counts,
        span_ns: last.unwrap_or(0) - first.unwrap_or(0),
        pipes: rows,
    })
}

fn by_track(pipes: &PipeTrace) -> Vec<Vec<&Slice>> {
    let mut by_track = vec![Vec::new(); pipes.tracks.len()];
    for slice in &pipes.slices {
        by_track[slice.track].push(slice);
    }
    by_track
}

/// Adds each slice, at the times that `place` gives, and each flow.
pub(crate) fn add_slices<'a, K>(
    trace: &mut Trace<K>,
    pipes: &'a PipeTrace,
    track: impl Fn(usize) -> TrackId,
    place: impl Fn(Nanos) -> Nanos,
    key: impl Fn(&'a Slice) -> K,
) -> Vec<SliceId> {
    // A cycle is under a nanosecond. Given a length here, short instructions spread over lanes;
    // left to the layout, each would delay the next.
    let add = |slice: &'a Slice| {
        let times = [slice.start, slice.end.max(Nanos(slice.start.0 + 1))];
        trace.slice(track(slice.track), times.map(&place), key(slice))
    };
    let slices: Vec<_> = pipes.slices.iter().map(add).collect();
    for flow in &pipes.flows {
        let [from, to] = flow.map(|index| slices[index].at(place(pipes.slices[index].end)));
        trace.arrow("flag", from, to);
    }
    slices
}

pub(crate) fn describe(slice: &&Slice, label: &mut Label) {
    label.title("pipe", &slice.name);
    for (key, value) in &slice.args {
        label.text(key.clone(), value);
    }
}

/// So that `core2` goes before `core10`.
fn first_number(name: &str) -> Option<u64> {
    let mut runs = name.split(|c: char| !c.is_ascii_digit());
    runs.find(|run| !run.is_empty())?.parse().ok()
}

fn warnings(flaws: Flaws, counts: &TraceCounts) -> Vec<String> {
    let all = [
        (
            flaws.foreign,
            "events left out, as they are not slices or flows of a core",
        ),
        (
            flaws.unpaired,
            "flag operations drawn with no length, as they lack a beginning or an end",
        ),
        (
            flaws.loose,
            "flow events left out, as they join no two slices",
        ),
        (
            counts.backward_arrows,
            "arrows left out, as they would point back in time",
        ),
    ];
    let found = all.into_iter().filter(|(count, _)| *count != 0);
    found
        .map(|(count, what)| format!("{what}: {count}"))
        .collect()
}

impl PipeRow {
    /// Each pipe that did something, in the order of its track.
    pub(crate) fn all(pipes: &PipeTrace) -> Vec<Self> {
        let tracks = pipes.tracks.iter().zip(by_track(pipes));
        let rows = tracks.filter_map(|(it, mut slices)| Self::new(&it.core, &it.pipe, &mut slices));
        rows.collect()
    }

    fn new(core: &str, pipe: &str, slices: &mut [&Slice]) -> Option<Self> {
        slices.sort_by_key(|slice| slice.start);
        let covered = |waits: bool| {
            let chosen = slices.iter().filter(|slice| (slice.name == WAIT) == waits);
            let (total, _) = chosen.fold((0, 0), |(total, reached), slice| {
                let new = slice.end.0.saturating_sub(slice.start.0.max(reached));
                (total + new, slice.end.0.max(reached))
            });
            total
        };
        (!slices.is_empty()).then(|| Self {
            core: core.to_owned(),
            pipe: pipe.to_owned(),
            slices: slices.len(),
            busy_ns: covered(false),
            waiting_ns: covered(true),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One cluster.
        const CORES_SHOWN: usize = 3;
        let micros = |nanos: u64| format!("{}.{:03}", nanos / 1000, nanos % 1000);
        let waits = self.pipes.iter().any(|row| row.waiting_ns != 0);
        let names = ["Core", "Pipe"].map(|name| (name, Align::Left));
        let figures = ["Slices", "Busy (us)", "Of span", "Waiting (us)"];
        let figures = figures.into_iter().take(3 + usize::from(waits));
        let mut table = Table::new(
            names
                .into_iter()
                .chain(figures.map(|it| (it, Align::Right))),
        );
        let mut cores = self.pipes.chunk_by(|a, b| a.core == b.core);
        for row in cores.by_ref().take(CORES_SHOWN).flatten() {
            let share = 100.0 * row.busy_ns as f64 / self.span_ns.max(1) as f64;
            table.row(&[
                &row.core,
                &row.pipe,
                &row.slices,
                &micros(row.busy_ns),
                &format_args!("{share:.1}%"),
                &micros(row.waiting_ns),
            ]);
        }
        write!(f, "{table}")?;
        if let more @ 1.. = cores.count() {
            writeln!(f, "and {}, which --json lists", counted(more, "more core"))?;
        }
        writeln!(f, "\nSpan: {} us", micros(self.span_ns))?;
        let path = Printable(self.trace.display());
        writeln!(f, "Trace: {path} (open it at https://ui.perfetto.dev)")
    }
}
