//! A kernel between its return and its end. It does all its work at once, as it starts, and its
//! core then stays busy until the timer has played what it reported.

use std::time::Duration;

use simpler_aicore::Begun;
use simpler_capture::charges::Source;
use simpler_tile::timer::{Program, Timing, Totals};

use super::ledger::Ledger;
use crate::chip_state::ChipState;
use crate::marks::{Marked, Stopwatch, Tracer};

/// What a core's step leaves of the kernel that it has called.
#[derive(Debug)]
pub(super) struct Returned {
    pub(super) begun: Begun,
    pub(super) tracer: Tracer,
    pub(super) has_declared: bool,
    pub(super) cpu_time: Duration,
}

#[derive(Debug)]
pub(super) struct InFlight {
    begun: Begun,
    start: u64,
    source: Source,
    /// What it reported, whether or not that was priced.
    totals: Totals,
    stopwatch: Option<Stopwatch>,
    pub(super) timing: Timing,
}

impl Returned {
    /// Settles where its time comes from, and gives the program for the timer to play from `start`.
    pub(super) fn settle(self, start: u64) -> (InFlight, Program) {
        let (recorder, stopwatch) = self.tracer.finish();
        let source = match self.has_declared {
            true => Source::Declared,
            false if recorder.is_whole(self.cpu_time) => Source::Modelled,
            false => Source::CpuTime,
        };
        let mut program = recorder.into_program();
        let totals = program.totals().clone();
        if source != Source::Modelled {
            program.keep_only_declared();
        }
        if source == Source::CpuTime {
            program.declare(self.cpu_time.as_nanos() as u64);
        }
        let in_flight = InFlight {
            begun: self.begun,
            start,
            source,
            totals,
            stopwatch,
            timing: Timing::default(),
        };
        (in_flight, program)
    }
}

impl InFlight {
    /// Tells the ledger, the PMU and the marks that the kernel has ended at `end`.
    pub(super) fn account(self, end: u64, chip_state: &ChipState, ledger: &Ledger) -> Begun {
        let Self { source, timing, .. } = self;
        let call = self.begun.call();
        let core = timing.core;
        let kind = chip_state.layout.run.width().kind(core);
        let nanos = end - self.start;
        ledger.add((call.kernel, kind, source), nanos, &timing);
        let stopwatch = self.stopwatch.filter(|_| source != Source::Modelled);
        if call.counted != 0 {
            let busy = (stopwatch.as_ref()).map_or(timing.busy, |it| it.sums(nanos as f64));
            let unit = chip_state.unit_of(core);
            unit.count(&chip_state.chip, kind, nanos, busy, &self.totals);
        }
        if let Some(marks) = &chip_state.marks {
            let measured = stopwatch.map(|it| it.into_spans(self.start as f64, end as f64));
            marks.add(Marked {
                core,
                kernel: call.kernel,
                source,
                spans: measured.unwrap_or(timing.spans),
            });
        }
        self.begun
    }
}
