//! `--from` and `--to`, for every command that writes a trace.

use simpler_abi::Nanos;
use simpler_analysis::Window;

use super::Usage;

/// Each unit, with the decimals of it that make a nanosecond.
const UNITS: [(&str, usize); 6] = [
    ("ns", 0),
    ("us", 3),
    ("µs", 3),
    ("μs", 3),
    ("ms", 6),
    ("s", 9),
];

#[derive(Debug, clap::Args)]
pub(crate) struct WindowArgs {
    /// Leave out what ends before this time, counted from the trace's start: 250us, 1.5ms, 2s
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Nanos>,

    /// Leave out what starts at this time or later
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Nanos>,
}

impl WindowArgs {
    pub(crate) fn window(&self) -> Result<Window, Usage> {
        let from = self.from.unwrap_or_default();
        if self.to.is_some_and(|to| to <= from) {
            return Err(Usage("--to must be later than --from".to_owned()));
        }
        let mut window = Window::default();
        window.from = self.from;
        window.to = self.to;
        Ok(window)
    }
}

/// Reads a decimal time exactly; digits beyond a nanosecond are dropped.
fn time(text: &str) -> Result<Nanos, &'static str> {
    const EXPECTED: &str = "expected a number and a unit (ns, us, ms or s), such as 1.5ms";
    let with_unit = |&(unit, decimals)| Some((text.strip_suffix(unit)?.trim(), decimals));
    let found = UNITS.iter().find_map(with_unit);
    let (number, decimals) = found
        .or((text == "0").then_some((text, 0)))
        .ok_or(EXPECTED)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|it| it.is_ascii_digit()) {
        return Err(EXPECTED);
    }
    let nanos = format!("0{whole}{fraction:0<decimals$.decimals$}").parse();
    nanos.map(Nanos).map_err(|_| "the time is too long")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_exact_and_needs_a_unit() {
        let texts = ["0", "7ns", "2.5 µs", ".25ms", "9007199.254740993s", "1.9ns"];
        let nanos = [0, 7, 2500, 250_000, (1 << 53) + 1, 1];
        assert_eq!(texts.map(time), nanos.map(|it| Ok(Nanos(it))));
        for bad in ["5", "ms", "-1s", "1e3us", "1.2.3s", "99999999999s"] {
            assert!(time(bad).is_err(), "{bad}");
        }
    }
}
