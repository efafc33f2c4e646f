//! The three timeouts, their variables, and the order that an NPU needs them in.

use std::env;
use std::time::Duration;

use crate::WorkerConfig;

/// A timeout that the environment can set.
#[derive(Debug)]
pub struct Timeout {
    /// The variable.
    pub variable: &'static str,
    unit: fn(u64) -> Duration,
    default: u64,
    max: u64,
}

/// For [`WorkerConfig::scheduler_timeout`].
pub const SCHEDULER: Timeout = Timeout {
    variable: "SIMPLER_SCHEDULER_TIMEOUT_MS",
    unit: Duration::from_millis,
    default: 10_000,
    max: i32::MAX as u64,
};
/// For [`WorkerConfig::op_timeout`].
pub const OP: Timeout = Timeout {
    variable: "SIMPLER_OP_EXECUTE_TIMEOUT_US",
    unit: Duration::from_micros,
    default: 45_000_000,
    max: u64::MAX,
};
/// For [`WorkerConfig::stream_timeout`].
pub const STREAM: Timeout = Timeout {
    variable: "SIMPLER_STREAM_SYNC_TIMEOUT_MS",
    default: 50_000,
    ..SCHEDULER
};

/// What a scheduler that has timed out needs to stop its cores and report.
const WIND_DOWN: Duration = Duration::from_millis(1500);

impl Timeout {
    fn default(&self) -> Duration {
        (self.unit)(self.default)
    }

    pub(crate) fn read(&self) -> Duration {
        let text = env::var_os(self.variable);
        text.map_or(self.default(), |text| self.parse(&text.to_string_lossy()))
    }

    fn parse(&self, text: &str) -> Duration {
        let Self { variable, max, .. } = self;
        match text.trim().parse() {
            Ok(count) if (1..=*max).contains(&count) => (self.unit)(count),
            _ => {
                let default = self.default();
                log::warn!(
                    "{variable} is {text:?}, not a whole number from 1 to {max}; using {default:?}"
                );
                default
            }
        }
    }
}

/// Makes sure that the timeout that explains the most fires first. One breach discards all three,
/// since it cannot be known which of them was meant.
pub fn put_in_order(config: &mut WorkerConfig) {
    let (scheduler, op, stream) = (
        config.scheduler_timeout,
        config.op_timeout,
        config.stream_timeout,
    );
    if scheduler >= op || op >= stream || stream <= scheduler.saturating_add(WIND_DOWN) {
        let defaults = [SCHEDULER, OP, STREAM].map(|timeout| timeout.default());
        log::warn!(
            "{} ({scheduler:?}), {} ({op:?}) and {} ({stream:?}) must rise in that order, with over \
             {WIND_DOWN:?} from the first to the last; using {defaults:?}",
            SCHEDULER.variable,
            OP.variable,
            STREAM.variable,
        );
        [
            config.scheduler_timeout,
            config.op_timeout,
            config.stream_timeout,
        ] = defaults;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_timeout_falls_back_to_the_default() {
        assert_eq!(SCHEDULER.parse(" 250 "), Duration::from_millis(250));
        assert_eq!(OP.parse("2147483648"), Duration::from_micros(1 << 31));
        for text in ["", "0", "-5", "1.5", "5s", "2147483648"] {
            assert_eq!(STREAM.parse(text), Duration::from_secs(50), "{text:?}");
        }
    }

    #[test]
    fn timeouts_out_of_order_are_all_discarded() {
        let settle = |millis: [u64; 3]| {
            let mut it = WorkerConfig::default();
            [it.scheduler_timeout, it.op_timeout, it.stream_timeout] =
                millis.map(Duration::from_millis);
            put_in_order(&mut it);
            [it.scheduler_timeout, it.op_timeout, it.stream_timeout].map(|it| it.as_millis())
        };
        assert_eq!(settle([100, 200, 1601]), [100, 200, 1601]);
        for breach in [[100, 200, 1600], [200, 200, 5000], [100, 5000, 5000]] {
            assert_eq!(settle(breach), [10_000, 45_000, 50_000], "{breach:?}");
        }
    }
}
