//! `strace-timing`: where runs spent their time, from the `[STRACE]` spans in a log.
//!
//! A span that a run lacks is absent from every figure; it never counts as zero.

mod callables;
mod rounds;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::text::counted;

pub use callables::{Callable, CallableReport, SpanRow};
pub use rounds::{Averages, Columns, Round, RoundsReport};

/// Says why a report is empty.
fn explain_no_runs(f: &mut fmt::Formatter<'_>, other_spans: usize) -> fmt::Result {
    if other_spans != 0 {
        let spans = counted(other_spans, "span");
        return writeln!(f, "The log has {spans}, and no chip run.");
    }
    writeln!(f, "No [STRACE] markers found.")?;
    writeln!(
        f,
        "A run writes them to stderr when --log-level is timing or lower."
    )
}
