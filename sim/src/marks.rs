//! Follows what a kernel reports: its tile instructions, and the pipe sections that it marks.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use simpler_abi::pmu::Pipe;
use simpler_abi::{CoreId, CoreKind, Nanos, TensorDescriptor, Width};
use simpler_aicore::Probe;
use simpler_capture::charges::Source;
use simpler_host::timing_only::is_bulk;
use simpler_host::{lock, sink};
use simpler_tile::timer::{Amount, MAX_STEPS, OVERFLOW, PIPES, Recorder, Region, Span};
use simpler_tile::{Event, Reader};

/// What one kernel did on one core, on the virtual clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Marked {
    /// Where it ran.
    pub core: CoreId,
    /// The function id.
    pub kernel: u16,
    /// Where its time came from. Unless that is the model, its spans share that time as they did
    /// this machine's, and time outside any section is [`Pipe::Scalar`].
    pub source: Source,
    /// Its instructions or sections.
    pub spans: Vec<Span>,
}

/// Keeps the spans of every kernel that a simulator runs on the virtual clock.
#[derive(Clone, Debug, Default)]
pub struct Marks(Arc<Mutex<Vec<Marked>>>);

impl Marks {
    /// Takes those recorded so far.
    pub fn take(&self) -> Vec<Marked> {
        std::mem::take(&mut lock(&self.0))
    }

    pub(crate) fn add(&self, marked: Marked) {
        lock(&self.0).push(marked);
    }

    /// Takes them for another process.
    pub(crate) fn send(&self) -> SentMarks {
        let span = |it: Span| SentSpan {
            name: it.name,
            pipe: it.pipe as usize,
            amount: it.amount.map(|amount| match amount {
                Amount::Bytes(count) => (true, count),
                Amount::Operations(count) => (false, count),
            }),
            times: [it.start, it.end].map(f64::to_bits),
        };
        let kernel = |it: Marked| {
            let spans = it.spans.into_iter().map(span).collect();
            (it.core.0, it.kernel, it.source, spans)
        };
        SentMarks(self.take().into_iter().map(kernel).collect())
    }

    pub(crate) fn receive(&self, sent: SentMarks) {
        let span = |it: SentSpan| Span {
            name: it.name,
            pipe: Pipe::ALL[it.pipe % PIPES],
            amount: it.amount.map(|(is_bytes, count)| match is_bytes {
                true => Amount::Bytes(count),
                false => Amount::Operations(count),
            }),
            start: f64::from_bits(it.times[0]),
            end: f64::from_bits(it.times[1]),
        };
        for (core, kernel, source, spans) in sent.0 {
            self.add(Marked {
                core: CoreId(core),
                kernel,
                source,
                spans: spans.into_iter().map(span).collect(),
            });
        }
    }
}

/// The fields of each [`Marked`], on their way from a child process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SentMarks(Vec<(u32, u16, Source, Vec<SentSpan>)>);

#[derive(Debug, Serialize, Deserialize)]
struct SentSpan {
    name: String,
    pipe: usize,
    /// Whether it counts bytes, and how many.
    amount: Option<(bool, u64)>,
    /// As bits, since JSON would round them.
    times: [u64; 2],
}

/// How much a [`Tracer`] notes besides the kernel's program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    None,
    /// This machine's time on each pipe.
    Sums,
    /// And each span.
    Spans,
}

/// Shares out this machine's time among the pipes. Only the innermost section counts, and a tile
/// instruction lasts until the next event.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    start: Nanos,
    current: Span,
    outer: Vec<Pipe>,
    sums: [f64; PIPES],
    spans: Vec<Span>,
    /// The most spans that are kept, and each pipe's time in those beyond.
    room: usize,
    overflow: [f64; PIPES],
}

impl Stopwatch {
    fn start(room: usize) -> Self {
        Self {
            start: sink::now(),
            current: Span {
                name: Pipe::Scalar.name().to_owned(),
                pipe: Pipe::Scalar,
                amount: None,
                start: 0.0,
                end: 0.0,
            },
            outer: Vec::new(),
            sums: [0.0; PIPES],
            spans: Vec::new(),
            room,
            overflow: [0.0; PIPES],
        }
    }

    fn switch(&mut self, name: &str, pipe: Pipe, amount: Option<Amount>) {
        let current = &mut self.current;
        current.end = sink::now().0.saturating_sub(self.start.0) as f64;
        self.sums[current.pipe as usize] += current.end - current.start;
        if self.spans.len() < self.room {
            self.spans.push(current.clone());
            name.clone_into(&mut current.name);
        } else {
            self.overflow[current.pipe as usize] += current.end - current.start;
        }
        current.pipe = pipe;
        current.amount = amount;
        current.start = current.end;
    }

    /// The time from its start to the kernel's end.
    pub(crate) fn total(&self) -> f64 {
        self.current.end
    }

    /// Each pipe's time, had the kernel taken `total`.
    pub(crate) fn sums(&self, total: f64) -> [f64; PIPES] {
        self.sums.map(|sum| sum * total / self.total().max(1.0))
    }

    /// The spans, had the kernel run from `start` to `end`.
    pub(crate) fn into_spans(self, start: f64, end: f64) -> Vec<Span> {
        let scale = (end - start) / self.total().max(1.0);
        let mut spans = self.spans;
        let overflow = Pipe::ALL.into_iter().zip(self.overflow);
        for (pipe, nanos) in overflow.filter(|it| it.1 > 0.0) {
            let start = spans.last().map_or(0.0, |it| it.end);
            spans.push(Span {
                name: OVERFLOW.to_owned(),
                pipe,
                amount: None,
                start,
                end: start + nanos,
            });
        }
        for span in &mut spans {
            span.start = start + span.start * scale;
            span.end = start + span.end * scale;
        }
        spans
    }
}

/// Follows one call of a kernel.
#[derive(Debug)]
pub(crate) struct Tracer {
    kind: CoreKind,
    pub(crate) recorder: RefCell<Recorder>,
    stopwatch: Option<RefCell<Stopwatch>>,
    /// Whether a timing-only run skips the kernel's arithmetic.
    pub(crate) is_skipped: Cell<bool>,
}

impl Tracer {
    pub(crate) fn start(core: CoreId, width: Width, detail: Detail) -> Self {
        let keeps_spans = detail == Detail::Spans;
        let room = if keeps_spans { MAX_STEPS } else { 0 };
        Self {
            kind: width.kind(core),
            recorder: Recorder::new(core, width, keeps_spans).into(),
            stopwatch: (detail != Detail::None).then(|| Stopwatch::start(room).into()),
            is_skipped: Cell::new(false),
        }
    }

    /// Ends the trace of a kernel that has returned.
    pub(crate) fn finish(self) -> (Recorder, Option<Stopwatch>) {
        self.measure(|it| it.switch("", Pipe::Scalar, None));
        let mut recorder = self.recorder.into_inner();
        recorder.leave_all();
        (recorder, self.stopwatch.map(RefCell::into_inner))
    }

    fn measure(&self, note: impl FnOnce(&mut Stopwatch)) {
        if let Some(stopwatch) = &self.stopwatch {
            note(&mut stopwatch.borrow_mut());
        }
    }
}

impl Probe for Tracer {
    fn enter(&self, pipe: Pipe, amount: simpler_aicore::Amount) {
        // A matrix core stores through another pipe.
        let pipe = match (pipe, self.kind) {
            (Pipe::Mte3, CoreKind::Aic) => Pipe::Fixp,
            _ => pipe,
        };
        let amount = match amount {
            simpler_aicore::Amount::Bytes(bytes) => Some(Amount::Bytes(bytes)),
            simpler_aicore::Amount::Operations(count) => Some(Amount::Operations(count)),
            _ => None,
        };
        self.recorder.borrow_mut().enter(pipe, amount);
        self.measure(|it| {
            it.outer.push(it.current.pipe);
            it.switch(pipe.name(), pipe, amount);
        });
    }

    fn locate(&self, view: &TensorDescriptor) {
        let axes = view.lengths().iter().zip(view.steps());
        let axes = axes.map(|(&length, &step)| (length.into(), step.into()));
        let region = Region::new(view.first_element().0, view.element().size() as u64, axes);
        self.recorder.borrow_mut().locate(region, view.element());
    }

    fn is_skipped(&self) -> bool {
        self.is_skipped.get()
    }

    fn leaves_out(&self, view: &TensorDescriptor) -> bool {
        self.is_skipped() && is_bulk(view.element(), view.buffer_size)
    }

    fn leave(&self) {
        self.recorder.borrow_mut().leave();
        self.measure(|it| {
            let pipe = it.outer.pop().unwrap_or(Pipe::Scalar);
            it.switch(pipe.name(), pipe, None);
        });
    }
}

impl Reader for Tracer {
    fn read(&self, event: &Event<'_>, _site: usize) {
        self.recorder.borrow_mut().read(event);
        self.measure(|it| match event {
            Event::Instruction(instruction) => {
                it.switch(instruction.name, instruction.pipe(), None);
            }
            _ if it.current.pipe != Pipe::Scalar => {
                it.switch(Pipe::Scalar.name(), Pipe::Scalar, None);
            }
            _ => {}
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_beyond_the_room_become_one_for_each_pipe() {
        let mut stopwatch = Stopwatch::start(4);
        for pipe in [Pipe::Mte2, Pipe::Vector].repeat(500) {
            stopwatch.switch(pipe.name(), pipe, None);
        }
        let loading = stopwatch.sums(1000.0)[Pipe::Mte2 as usize];
        let spans = stopwatch.into_spans(0.0, 1000.0);
        assert_eq!(spans.len(), 4 + 2);
        assert!((spans[5].end - 1000.0).abs() < 1e-6);
        let loads = spans.iter().filter(|it| it.pipe == Pipe::Mte2);
        assert!((loads.map(|it| it.end - it.start).sum::<f64>() - loading).abs() < 1e-6);
    }
}
