//! What the runtime's own work took in a capture. Medians keep a few long pauses out of it.

use serde::Serialize;
use simpler_abi::{Cycles, Nanos};
use simpler_capture::provenance::Clock;
use simpler_capture::swimlane::{Phase, PhaseKind, Producer, TaskRow};

use crate::model::schedule::Schedule;
use crate::model::stats::median;

/// What an AICPU takes to read a core's register, on a chip and on the virtual clock.
const REGISTER_READ: Nanos = Nanos(100);
/// From a core's report until an AICPU can see it, likewise.
const REPORT_DELAY: Nanos = Nanos(600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Costs {
    /// A scheduler hands one execution to a core.
    pub(crate) dispatch_ns: u64,
    /// A scheduler takes one finished execution back.
    pub(crate) complete_ns: u64,
    /// A scheduler looks at one busy core.
    pub(crate) poll_ns: u64,
    /// From a dispatch to the start, on an idle core.
    pub(crate) head_ns: u64,
    /// From an end to the start of the execution behind it.
    pub(crate) switch_ns: u64,
    /// From an end until a scheduler can see it.
    pub(crate) tail_ns: u64,
    /// How far a scheduler's costs vary either way: the interquartile range of its dispatches.
    pub(crate) spread_percent: u64,
}

/// The measurements that the costs are the medians of, in ticks.
#[derive(Default)]
struct Samples {
    /// The first dispatch of a phase, which may include a wait, and the others.
    dispatches: [Vec<u64>; 2],
    /// From a finish to the next or to its phase's end, by the busy cores looked at meanwhile.
    completions: Vec<(u64, u64)>,
    /// From an end to its finish where the scheduler was free, by the busy cores looked at meanwhile.
    tails: Vec<(u64, u64)>,
}

impl Costs {
    /// `None` if the capture does not say what each scheduler did.
    pub(super) fn fit(schedule: &Schedule<'_>) -> Option<Self> {
        let swimlane = schedule.swimlane;
        let mut rows = vec![Vec::new(); swimlane.schedulers.len()];
        for row in swimlane.tasks.iter().filter(|row| row.dispatch.0 != 0) {
            let thread = swimlane.core_to_thread.get(row.core.0 as usize).copied();
            if let Some(own) = thread.flatten().and_then(|it| rows.get_mut(it as usize)) {
                own.push(row);
            }
        }
        let mut samples = Samples::default();
        for (stream, rows) in swimlane.schedulers.iter().zip(&rows) {
            let is_work = |phase: &&Phase| phase.kind != PhaseKind::Idle;
            let mut phases = Vec::from_iter(stream.phases.iter().filter(is_work));
            phases.sort_by_key(|phase| phase.start);
            samples.add_dispatches(&phases, rows);
            samples.add_completions(&phases, rows);
        }
        // Few busy cores hide a poll's cost, and busy schedulers a report's delay. A change of the
        // block count would still feel both, so there the chip's own figures stand in.
        let has_registers = swimlane.producer == Producer::Aicpu
            && matches!(
                swimlane.provenance.clock,
                Some(Clock::Virtual | Clock::Device)
            );
        let usual = |time: Nanos| has_registers.then(|| time.to_cycles(swimlane.clock_hz.get()).0);
        let poll = slope(&samples.completions)
            .or(usual(REGISTER_READ))
            .unwrap_or(0);
        let less_polls =
            |&(polls, ticks): &(u64, u64)| ticks.saturating_sub(poll.saturating_mul(polls));
        let complete = median(samples.completions.iter().map(less_polls).collect())?;
        let tail = median(samples.tails.iter().map(less_polls).collect());
        let [firsts, mut dispatches] = samples.dispatches;
        if dispatches.len() < 8 {
            dispatches.extend(firsts);
        }
        let (head, switch) = head_and_switch(schedule);
        let ns = |ticks: Option<u64>| schedule.nanos(Cycles(ticks.unwrap_or(0)));
        Some(Self {
            spread_percent: spread_percent(&mut dispatches),
            dispatch_ns: ns(median(dispatches)),
            complete_ns: ns(Some(complete)),
            poll_ns: ns(Some(poll)),
            head_ns: ns(head),
            switch_ns: ns(switch.or(head)),
            tail_ns: ns(tail.or(usual(REPORT_DELAY))),
        })
    }

    /// Schedulers that take no time, and one delay: from when a task could have started until it did.
    pub(super) fn delay_only(schedule: &Schedule<'_>) -> Self {
        let rows = &schedule.swimlane.tasks;
        let mut delays = Vec::new();
        for core in schedule.cores() {
            let mut free = None;
            for &row in core {
                let producer = schedule.last_producer(schedule.graph.node_of_row(row));
                let could = free.max(producer.map(|(_, times)| times.end));
                delays.extend(could.map(|could| rows[row].start.since(could).0));
                free = Some(rows[row].end);
            }
        }
        Self {
            head_ns: schedule.nanos(Cycles(median(delays).unwrap_or(0))),
            ..Self::default()
        }
    }
}

impl Samples {
    fn add_dispatches(&mut self, phases: &[&Phase], rows: &[&TaskRow]) {
        let mut stamps = Vec::from_iter(rows.iter().map(|row| row.dispatch));
        stamps.sort_unstable();
        let mut batches = stamps.chunk_by(|a, b| a == b).peekable();
        for phase in phases {
            let mut previous = None;
            while let Some(batch) = batches.next_if(|batch| batch[0] <= phase.end) {
                // A phase that begins with a stamp does not hold the work before that stamp.
                if batch[0] > phase.start {
                    let ticks = batch[0].since(previous.unwrap_or(phase.start)).0;
                    let each = batch.iter().map(|_| ticks / batch.len() as u64);
                    self.dispatches[usize::from(previous.is_some())].extend(each);
                }
                previous = Some(batch[0]).filter(|&stamp| stamp >= phase.start);
            }
        }
    }

    fn add_completions(&mut self, phases: &[&Phase], rows: &[&TaskRow]) {
        let sorted = |key: fn(&TaskRow) -> Cycles| {
            let mut rows = rows.to_vec();
            rows.sort_by_key(|row| key(row));
            rows.into_iter().peekable()
        };
        let (mut given, mut finished) = (sorted(|row| row.dispatch), sorted(|row| row.finish));
        let cores = rows.iter().map(|row| row.core.0 as usize + 1).max();
        // How many executions each core holds.
        let mut held = vec![0i64; cores.unwrap_or(0)];
        let busy = |held: &[i64]| held.iter().filter(|&&count| count > 0).count() as u64;
        let mut free_since = Cycles(0);
        for phase in phases {
            while let Some(row) = given.next_if(|row| row.dispatch <= phase.start) {
                held[row.core.0 as usize] += 1;
            }
            // The latest finish in this phase, and the first core that was looked at after it.
            let mut previous: Option<(Cycles, usize)> = None;
            while let Some(row) = finished.next_if(|row| row.finish <= phase.end) {
                let core = row.core.0 as usize;
                let next = previous.map_or(0, |(_, next)| next.min(core + 1));
                let polls = busy(&held[next..=core]);
                if let Some((since, _)) = previous {
                    self.completions.push((polls, row.finish.since(since).0));
                } else if free_since <= row.end {
                    self.tails.push((polls, row.finish.since(row.end).0));
                }
                held[core] -= 1;
                let is_inside = phase.kind == PhaseKind::Complete && row.finish >= phase.start;
                previous = is_inside.then_some((row.finish, core + 1));
            }
            let last = |(since, next)| (busy(&held[next..]), phase.end.since(since).0);
            self.completions.extend(previous.map(last));
            free_since = free_since.max(phase.end);
        }
    }
}

fn head_and_switch(schedule: &Schedule<'_>) -> (Option<u64>, Option<u64>) {
    let graph = schedule.graph;
    let rows = &schedule.swimlane.tasks;
    let last_dispatch = |node| graph.rows(node).iter().map(|&row| rows[row].dispatch).max();
    let last_dispatches = Vec::from_iter(graph.nodes().map(last_dispatch));
    let (mut heads, mut switches) = (Vec::new(), Vec::new());
    for core in schedule.cores() {
        let mut free = Cycles(0);
        for &index in core {
            let row = &rows[index];
            if row.dispatch.0 != 0 && row.dispatch < free {
                switches.push(row.start.since(free).0);
            // A task's other executions may have waited for its last.
            } else if last_dispatches[graph.node_of_row(index)] == Some(row.dispatch) {
                heads.push(row.start.since(row.dispatch).0);
            }
            free = row.end;
        }
    }
    (median(heads), median(switches))
}

/// The least-squares slope of `y` by `x`, and at least 0, if it has enough points to rest on.
fn slope(points: &[(u64, u64)]) -> Option<u64> {
    let mean = |of: &dyn Fn(f64, f64) -> f64| {
        let terms = points.iter().map(|&(x, y)| of(x as f64, y as f64));
        terms.sum::<f64>() / points.len() as f64
    };
    let (mean_x, mean_y) = (mean(&|x, _| x), mean(&|_, y| y));
    let variance = mean(&|x, _| (x - mean_x).powi(2));
    (variance * points.len() as f64 > 16.0)
        .then(|| whole(mean(&|x, y| (x - mean_x) * (y - mean_y)) / variance))
}

/// The interquartile range as a part of the median, up to a half.
fn spread_percent(values: &mut [u64]) -> u64 {
    values.sort_unstable();
    let quartile = |nth: usize| {
        values
            .get(values.len() * nth / 4)
            .map_or(0, |&it| u128::from(it))
    };
    let percent = (100 * (quartile(3) - quartile(1))).checked_div(quartile(2));
    percent.unwrap_or(0).min(50) as u64
}

/// The nearest `u64`.
#[expect(clippy::cast_sign_loss, reason = "the cast saturates")]
pub(super) fn whole(number: f64) -> u64 {
    number.round() as u64
}
