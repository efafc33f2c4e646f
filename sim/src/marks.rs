//! The pipe sections that kernels mark.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use simpler_abi::pmu::Pipe;
use simpler_abi::{CoreId, CoreKind, Nanos};
use simpler_aicore::{Amount, Probe};
use simpler_host::{lock, sink};

/// A stretch of a kernel on one pipe, on the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section {
    /// Where it ran.
    pub core: CoreId,
    /// The function id.
    pub kernel: u16,
    /// The pipe of the innermost section. Time outside any is [`Pipe::Scalar`].
    pub pipe: Pipe,
    /// What it did. Where an inner section splits one, the first part has all of that.
    pub amount: Amount,
    /// When it began.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
}

/// Keeps the sections of every kernel that a simulator runs.
#[derive(Clone, Debug, Default)]
pub struct Marks(Arc<Mutex<Vec<Section>>>);

impl Marks {
    /// Takes the sections recorded so far, each kernel's in order.
    pub fn take(&self) -> Vec<Section> {
        std::mem::take(&mut lock(&self.0))
    }
}

/// What one kernel did on one pipe.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) nanos: u64,
    pub(crate) requests: u64,
    pub(crate) operations: u64,
}

/// Bytes that one request moves.
const REQUEST: u64 = 64;

#[derive(Debug)]
struct State {
    current: Section,
    outer: Vec<Pipe>,
    sums: [Sum; Pipe::ALL.len()],
    kept: Option<Vec<Section>>,
}

impl State {
    fn switch(&mut self, pipe: Pipe, amount: Amount) {
        let now = sink::now();
        let ended = Section {
            end: now,
            ..self.current
        };
        let sum = &mut self.sums[self.current.pipe as usize];
        sum.nanos += now.0.saturating_sub(ended.start.0);
        match ended.amount {
            Amount::Bytes(bytes) => {
                sum.requests = sum.requests.saturating_add(bytes.div_ceil(REQUEST))
            }
            Amount::Operations(count) => sum.operations = sum.operations.saturating_add(count),
            _ => {}
        }
        self.kept.iter_mut().for_each(|kept| kept.push(ended));
        self.current = Section {
            pipe,
            amount,
            start: now,
            ..ended
        };
    }
}

/// Follows one kernel.
#[derive(Debug)]
pub(crate) struct Tracer<'a> {
    kind: CoreKind,
    marks: Option<&'a Marks>,
    state: RefCell<State>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn start(
        core: CoreId,
        kind: CoreKind,
        kernel: u16,
        marks: Option<&'a Marks>,
    ) -> Self {
        let start = sink::now();
        let current = Section {
            core,
            kernel,
            pipe: Pipe::Scalar,
            amount: Amount::Nothing,
            start,
            end: start,
        };
        let state = State {
            current,
            outer: Vec::new(),
            sums: Default::default(),
            kept: marks.map(|_| Vec::new()),
        };
        Self {
            kind,
            marks,
            state: state.into(),
        }
    }

    /// Ends the trace of a kernel that has returned, and gives its sums by pipe.
    pub(crate) fn finish(self) -> [Sum; Pipe::ALL.len()] {
        let mut state = self.state.into_inner();
        state.switch(Pipe::Scalar, Amount::Nothing);
        if let Some((marks, kept)) = self.marks.zip(state.kept) {
            lock(&marks.0).extend(kept);
        }
        state.sums
    }
}

impl Probe for Tracer<'_> {
    fn enter(&self, pipe: Pipe, amount: Amount) {
        let state = &mut *self.state.borrow_mut();
        state.outer.push(state.current.pipe);
        // A matrix core stores through another pipe.
        state.switch(
            if (pipe, self.kind) == (Pipe::Mte3, CoreKind::Aic) {
                Pipe::Fixp
            } else {
                pipe
            },
            amount,
        );
    }

    fn leave(&self) {
        let state = &mut *self.state.borrow_mut();
        let pipe = state.outer.pop().unwrap_or(Pipe::Scalar);
        state.switch(pipe, Amount::Nothing);
    }
}
