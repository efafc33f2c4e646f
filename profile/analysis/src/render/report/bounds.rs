//! What bounds each kernel in words, and what to try against it.

use simpler_abi::pmu::Pipe;

use crate::model::share::Share;
use crate::passes::report::bounds::{Bound, Detail, Limit, bytes, transfer_ns};
use crate::render::text::Align::{Left, Right};
use crate::render::text::Table;

/// A rate in three digits or fewer, such as `1.25 G`, to which the unit is appended.
pub(crate) fn with_prefix(value: f64) -> String {
    let steps = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = steps
        .into_iter()
        .find(|it| value >= it.0)
        .unwrap_or((1.0, ""));
    let scaled = value / size;
    let rounding = 10f64.powf(2.0 - scaled.log10().floor().clamp(0.0, 2.0));

    format!("{} {prefix}", (scaled * rounding).round() / rounding)
}

impl Bound {
    pub(super) fn in_words(self) -> Self {
        let advice = match self.detail {
            Detail::Pipe(Pipe::Cube) => {
                "fill whole 16 x 16 tiles, or use a narrower type or more cores"
            }
            Detail::Pipe(Pipe::Vector) => {
                "make fewer passes over each tile, or use a narrower type or more cores"
            }
            Detail::Pipe(Pipe::Mte1) => {
                "use larger tiles, so that each move from L1 feeds more products"
            }
            Detail::Pipe(_) => {
                "issue fewer, larger instructions; leave single values to the vector pipe"
            }
            Detail::SharedBandwidth => {
                "move fewer bytes, by reuse or a narrower type; all cores share the bandwidth"
            }
            Detail::FewCores => "split its tasks into blocks, as most cores of its kind stand idle",
            Detail::SmallTransfers => "make fewer and larger transfers, with long contiguous rows",
            Detail::CoreBandwidth => {
                "move fewer bytes, by reuse or a narrower type, or use more cores"
            }
            Detail::Gang => {
                "even out the work among its lanes and blocks, or synchronise less often"
            }
            Detail::Turns => {
                "double-buffer its tiles, so that loads, arithmetic and stores overlap"
            }
            Detail::Latency => "fuse it into a neighbour, or give each task more work",
            Detail::Declared => "have it report its work in place of a cost",
            Detail::CpuTime => "write it in PTO, mark its work, or declare its cost",
        };
        Self {
            evidence: self.evidence(),
            advice,
            ..self
        }
    }

    fn evidence(&self) -> String {
        let charge = &self.charge;
        let share = |ns| Share::new(ns, charge.time_ns);
        let works = Pipe::ALL
            .into_iter()
            .filter(|&pipe| share(charge.busy(pipe)).reaches(1));
        let works = Vec::from_iter(
            works.map(|pipe| format!("{} {:.0}", pipe.name(), share(charge.busy(pipe)))),
        );
        let mut evidence = match self.bound {
            Limit::CpuTime => {
                return "It reports no work, so its time is this machine's.".to_owned();
            }
            Limit::Declared => return "It states its own cost.".to_owned(),
            _ if works.is_empty() => "No pipe is busy.".to_owned(),
            _ => format!("Busy: {}.", works.join(", ")),
        };
        if self.bound == Limit::Memory {
            let rate = with_prefix(bytes(charge) * 1e9 / transfer_ns(charge) as f64);
            let lost = Share::new(charge.contention_ns, transfer_ns(charge));
            evidence += &format!(
                " Transfers run at {rate}B/s, and lose {lost:.0} of their time to other cores."
            );
        }
        for (ns, what) in [
            (charge.gang_wait_ns, "waits for other cores"),
            (charge.guessed(), "rests on guessed prices"),
        ] {
            if share(ns).reaches(1) {
                evidence += &format!(" {:.0} of its time {what}.", share(ns));
            }
        }
        evidence
    }

    /// Such as `memory (MTE2 91% busy)`.
    fn summary(&self) -> String {
        let busy = self
            .pipe
            .zip(self.busy)
            .map(|(pipe, busy)| format!(" ({pipe} {busy:.0} busy)"));
        let what = match self.bound {
            Limit::Pipe => "a pipe",
            Limit::Memory if self.detail == Detail::SharedBandwidth => "memory, shared",
            Limit::Memory => "memory, own port",
            Limit::Waits => "its own waits",
            Limit::Declared => "its declared cost",
            Limit::CpuTime => "this machine's CPU time",
        };
        what.to_owned() + &busy.unwrap_or_default()
    }
}

/// A row for each kernel. Only a page has room for the evidence.
pub(crate) fn table(bounds: &[Bound], with_evidence: bool) -> Table {
    let columns = [
        ("Kernel", Left),
        ("Core", Left),
        ("Time", Right),
        ("Bound by", Left),
        ("Try", Left),
    ];
    let mut table = Table::new(
        columns
            .into_iter()
            .chain(with_evidence.then_some(("Evidence", Left))),
    );
    for it in bounds {
        table.row(&[
            &it.name,
            &it.core_type,
            &format_args!("{:.0}", it.size),
            &it.summary(),
            &it.advice,
            &it.evidence,
        ]);
    }
    table
}
