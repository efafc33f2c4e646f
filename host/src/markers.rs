//! The `[STRACE]` markers of one run.

use std::ops::Range;
use std::sync::Arc;

use simpler_abi::Nanos;
use simpler_capture::charges::{Charges, Source};
use simpler_capture::log::attributes::{CPU_TIME_PCT, REPEATS_WITH_SEED, SIM_CLOCK, STATUS};
use simpler_capture::log::{DEVICE_CLOCK, Level, span_names};
use simpler_capture::provenance::Clock;

use crate::sink::LogFile;
use crate::sink::spans::{RunTag, Spans};
use crate::{Error, sink};

/// Collects a run's spans as they close. Their depth follows from their names.
#[derive(Debug, Default)]
pub(crate) struct Markers {
    /// `None` if markers are off.
    spans: Option<Spans>,
    run: RunTag,
    device: bool,
    /// The attributes that the virtual clock adds to the span of the whole run, each with a space.
    clock: String,
}

impl Markers {
    /// Starts the markers of run `inv`. `device_strace` is the worker's setting.
    pub(crate) fn new(inv: u64, hid: u64, device_strace: bool, logs: &[Arc<LogFile>]) -> Self {
        let is_wanted =
            sink::is_visible(Level::Timing) || logs.iter().any(|it| it.always_has_spans());
        let on = cfg!(feature = "host-strace") && is_wanted;
        Self {
            spans: on.then(|| Spans::of_run(logs)),
            run: RunTag { inv, hid },
            device: on && device_strace,
            clock: String::new(),
        }
    }

    /// The one predicate for device phases: it alone decides whether the run gets a phase buffer,
    /// and set-up, stamping, read-back and emission all follow from that buffer.
    pub(crate) fn wants_device_phases(&self) -> bool {
        cfg!(feature = "host-strace") && self.device
    }

    pub(crate) fn is_on(&self) -> bool {
        cfg!(feature = "host-strace") && self.spans.is_some()
    }

    /// The start of a span.
    pub(crate) fn open(&self) -> Nanos {
        if self.is_on() { sink::now() } else { Nanos(0) }
    }

    /// Ends the host span that began at `start`.
    pub(crate) fn close(&mut self, name: &str, start: Nanos, attributes: &str) {
        let now = self.open();
        self.push(now, name, start..now, attributes);
    }

    /// Ends the span of the whole run, which has the attributes `identity`.
    pub(crate) fn close_run(&mut self, start: Nanos, identity: &str, error: Option<&Error>) {
        if self.is_on() {
            let status = error.and_then(Error::status);
            let status = status.map_or_else(String::new, |it| {
                format!(" {}", STATUS.is(it.code().into()))
            });
            let attributes = format!("{}{identity}{status}", self.clock);
            self.close(span_names::RUN, start, &attributes);
        }
    }

    /// Says that the device's spans are on the virtual clock: with which seed if the run repeats
    /// exactly, and how much of its kernels' time is not the model's.
    pub(crate) fn note_virtual_clock(&mut self, seed: u64, charges: &Charges) {
        let share = |nanos: u64| 100.0 * nanos as f64 / charges.time_ns().max(1) as f64;
        self.clock = format!("{} ", SIM_CLOCK.is(Clock::Virtual));
        self.clock += &match charges.repeats() {
            true => format!("{} ", REPEATS_WITH_SEED.is(seed)),
            false => format!(
                "{}={:.1} ",
                CPU_TIME_PCT.name,
                share(charges.time_from(Source::CpuTime))
            ),
        };
        if charges.guessed_ns() != 0 {
            self.clock += &format!("guessed_pct={:.1} ", share(charges.guessed_ns()));
        }
    }

    /// Adds spans on the device clock, each with its offset and length.
    pub(crate) fn device_spans(
        &mut self,
        spans: impl Iterator<Item = (impl AsRef<str>, (Nanos, Nanos))>,
    ) {
        let now = self.open();
        for (name, (start, length)) in spans {
            let end = Nanos(start.0.saturating_add(length.0));
            self.push(now, name.as_ref(), start..end, DEVICE_CLOCK);
        }
    }

    fn push(&mut self, now: Nanos, name: &str, time: Range<Nanos>, attributes: &str) {
        if let Some(spans) = self
            .spans
            .as_mut()
            .filter(|_| cfg!(feature = "host-strace"))
        {
            let mut span = spans.span(name, time, self.run, attributes);
            span.depth = name.bytes().filter(|&byte| byte == b'.').count() as u32 - 1;
            spans.add(now, &span);
        }
    }

    pub(crate) fn flush(&mut self) {
        self.spans.iter_mut().for_each(Spans::flush);
    }
}
