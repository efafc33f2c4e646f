//! One core as it plays a [`Program`]. The scalar unit issues each step to its pipe, and a pipe
//! takes its own steps in order.

use std::collections::{BTreeMap, VecDeque};

use simpler_abi::CoreId;
use simpler_abi::pmu::Pipe;

use super::bandwidth::Demand;
use super::cache::Cache;
use super::chip;
use super::program::{Action, Amount, Link, PIPES, Program, Totals};

const SCALAR: usize = Pipe::Scalar as usize;

/// One instruction on its pipe. Those of one pipe do not overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// Its name.
    pub name: String,
    /// Its pipe.
    pub pipe: Pipe,
    /// What it did, if that is known.
    pub amount: Option<Amount>,
    /// When it began, or the one before it ended.
    pub start: f64,
    /// When its result was there.
    pub end: f64,
}

/// What one kernel took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    /// Where it ran.
    pub core: CoreId,
    /// When its last pipe was drained.
    pub end: f64,
    /// For each pipe, the time with an instruction under way.
    pub busy: [f64; PIPES],
    /// For each pipe, the idle time at flags and barriers of its own core.
    pub flag_waits: [f64; PIPES],
    /// For each pipe, the idle time in waits for other cores.
    pub gang_waits: [f64; PIPES],
    /// What its transfers lost to the bandwidth that all cores share.
    pub contention: f64,
    /// The bytes that it caused to move between the cache and the memory.
    pub memory_bytes: u64,
    /// Those of its program.
    pub totals: Totals,
    /// Its instructions, if the program kept them.
    pub spans: Vec<Span>,
}

/// One barrier of a gang.
#[derive(Clone, Copy, Debug, Default)]
struct Meeting {
    missing: usize,
    latest: f64,
}

/// What the cores of a gang tell each other.
#[derive(Debug, Default)]
pub(super) struct Signals {
    /// How many signals each link will have, and when those so far arrive.
    links: BTreeMap<Link, (usize, Vec<f64>)>,
    meetings: Vec<Meeting>,
    has_news: bool,
    has_given_up: bool,
}

impl Signals {
    pub(super) fn new<'a>(programs: impl Iterator<Item = &'a Program>) -> Self {
        let mut signals = Self::default();
        for program in programs {
            let mut meetings = 0;
            for step in &program.steps {
                match step.action {
                    Action::Send(link) => signals.links.entry(link).or_default().0 += 1,
                    Action::Meet => meetings += 1,
                    _ => {}
                }
            }
            let all = &mut signals.meetings;
            all.resize(all.len().max(meetings), Meeting::default());
            all[..meetings].iter_mut().for_each(|it| it.missing += 1);
        }
        signals
    }

    /// Whether anything has been signalled since the last call.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Lets every wait pass from now on.
    pub(super) fn give_up(&mut self) {
        self.has_given_up = true;
    }

    fn arrival(&self, link: Link, number: usize) -> Option<f64> {
        match self.links.get(&link) {
            Some((count, times)) if number < *count && !self.has_given_up => {
                times.get(number).copied()
            }
            _ => Some(0.0),
        }
    }
}

/// A transfer that is due or under way.
#[derive(Clone, Copy, Debug)]
struct Moving {
    step: usize,
    start: f64,
    nanos: f64,
    region: u32,
    latency: f64,
}

#[derive(Debug, Default)]
struct Queue {
    /// Each with when it was issued.
    steps: VecDeque<(usize, f64)>,
    /// When the next step can begin.
    free: f64,
    /// When all results so far are there.
    done: f64,
    moving: Option<Moving>,
}

#[derive(Debug)]
pub(super) struct Core {
    program: Program,
    /// The next step to issue.
    next: usize,
    queues: [Queue; PIPES],
    /// When each set is seen, once that is known.
    sets: Vec<Option<f64>>,
    meetings_left: usize,
    meetings_reached: usize,
    timing: Timing,
}

impl Core {
    pub(super) fn new(start: f64, mut program: Program) -> Self {
        program.close();
        Self {
            next: 0,
            queues: std::array::from_fn(|_| Queue {
                free: start,
                done: start,
                ..Queue::default()
            }),
            sets: vec![None; program.sets as usize],
            meetings_left: 0,
            meetings_reached: 0,
            timing: Timing::default(),
            program,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.next == self.program.steps.len()
    }

    pub(super) fn into_timing(self) -> Timing {
        Timing {
            core: self.program.core,
            end: self.queues[SCALAR].done,
            totals: self.program.totals,
            ..self.timing
        }
    }

    /// Takes every step whose time is known, and gives `due` the time and pipe of each transfer.
    pub(super) fn run(&mut self, signals: &mut Signals, mut due: impl FnMut(f64, Pipe)) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            while !self.has_ended() && self.issue(signals).is_some() {
                self.next += 1;
                has_moved = true;
            }
            for pipe in Pipe::ALL {
                while self.queues[pipe as usize].moving.is_none()
                    && let Some(&(step, issued)) = self.queues[pipe as usize].steps.front()
                    && self.take(step, issued, signals).is_some()
                {
                    let queue = &mut self.queues[pipe as usize];
                    queue.steps.pop_front();
                    queue.moving.inspect(|it| due(it.start, pipe));
                    has_moved = true;
                }
            }
        }
    }

    fn issue(&mut self, signals: &mut Signals) -> Option<()> {
        let pipe = self.program.steps[self.next].pipe as usize;
        let scalar = &mut self.queues[SCALAR];
        if pipe == SCALAR {
            return self.take(self.next, 0.0, signals);
        }
        scalar.free += chip::ISSUE;
        scalar.done = scalar.free;
        self.timing.busy[SCALAR] += chip::ISSUE;
        let issued = scalar.free;
        self.queues[pipe].steps.push_back((self.next, issued));
        Some(())
    }

    /// Takes a step, unless what it waits for is not known yet.
    fn take(&mut self, step: usize, issued: f64, signals: &mut Signals) -> Option<()> {
        let pipe = self.program.steps[step].pipe as usize;
        let queue = &mut self.queues[pipe];
        queue.free = queue.free.max(issued);
        let start = queue.free;
        let done = queue.done.max(start);
        match self.program.steps[step].action {
            Action::Work { nanos, latency } => self.occupy(step, start, start + nanos, latency),
            Action::Declared { nanos } => self.occupy(step, start, start + nanos, 0.0),
            Action::Transfer { nanos, region } => {
                queue.moving = Some(Moving {
                    step,
                    start,
                    nanos,
                    region,
                    latency: chip::CACHE_LATENCY,
                });
            }
            Action::Set(set) => self.sets[set as usize] = Some(done),
            Action::Wait(set) => {
                let time = self.sets[set as usize].or(signals.has_given_up.then_some(0.0))?;
                self.timing.flag_waits[pipe] += self.stand(pipe, time);
            }
            Action::Drain => queue.free = done,
            Action::DrainAll => {
                let is_empty = |it: &Queue| it.steps.is_empty() && it.moving.is_none();
                self.queues.iter().all(is_empty).then_some(())?;
                let ends = self.queues.iter().map(|it| it.done.max(it.free));
                self.timing.flag_waits[pipe] += self.stand(pipe, ends.fold(0.0, f64::max));
            }
            Action::Meet => {
                let release = self.meet(start, signals)?;
                self.timing.gang_waits[pipe] += self.stand(pipe, release);
            }
            Action::Send(link) => {
                let (_, times) = signals.links.entry(link).or_default();
                times.push(done + chip::CACHE_LATENCY);
                signals.has_news = true;
            }
            Action::Receive(link, number) => {
                let arrival = signals.arrival(link, number as usize)?;
                self.timing.gang_waits[pipe] += self.stand(pipe, arrival);
            }
        }
        Some(())
    }

    /// Arrives at the gang's next barrier, and gives the time to leave it once that is known.
    fn meet(&mut self, now: f64, signals: &mut Signals) -> Option<f64> {
        let meeting = &mut signals.meetings[self.meetings_left];
        if self.meetings_reached == self.meetings_left {
            self.meetings_reached += 1;
            meeting.missing -= 1;
            meeting.latest = meeting.latest.max(now);
            signals.has_news |= meeting.missing == 0;
        }
        (meeting.missing == 0 || signals.has_given_up).then(|| {
            self.meetings_left += 1;
            meeting.latest + chip::GANG_BARRIER
        })
    }

    /// Holds a pipe until `time`, and returns for how long it is then idle.
    fn stand(&mut self, pipe: usize, time: f64) -> f64 {
        let queue = &mut self.queues[pipe];
        let idle = (time - queue.done.max(queue.free)).max(0.0);
        queue.free = queue.free.max(time);
        queue.done = queue.done.max(time);
        idle
    }

    fn occupy(&mut self, step: usize, start: f64, end: f64, latency: f64) {
        let pipe = self.program.steps[step].pipe;
        let queue = &mut self.queues[pipe as usize];
        let start = start.max(queue.done);
        queue.free = end;
        queue.done = start.max(end + latency);
        self.timing.busy[pipe as usize] += queue.done - start;
        let label = self.program.labels.as_mut().and_then(|it| it.remove(&step));
        self.timing.spans.extend(label.map(|(name, amount)| Span {
            name,
            pipe,
            amount,
            start,
            end: queue.done,
        }));
    }

    /// Takes the transfer that is due on `pipe` through the cache.
    pub(super) fn begin_transfer(&mut self, pipe: Pipe, cache: &mut Cache) -> Option<Demand> {
        let moving = self.queues[pipe as usize].moving.as_mut()?;
        let region = &self.program.regions[moving.region as usize];
        let traffic = cache.access(region, pipe != Pipe::Mte2);
        if traffic.fetched > 0 {
            moving.latency = chip::MEMORY_LATENCY;
        }
        let memory_bytes = traffic.fetched + traffic.written_back;
        self.timing.memory_bytes += memory_bytes;
        Some(Demand {
            nanos: moving.nanos,
            cache_bytes: region.bytes(),
            memory_bytes,
        })
    }

    pub(super) fn end_transfer(&mut self, pipe: Pipe, time: f64) {
        if let Some(moving) = self.queues[pipe as usize].moving.take() {
            self.timing.contention += (time - moving.start - moving.nanos).max(0.0);
            self.occupy(moving.step, moving.start, time, moving.latency);
        }
    }
}
