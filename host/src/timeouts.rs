//! The order that an NPU needs the three timeouts in.

use std::time::Duration;

use crate::WorkerConfig;
use crate::environment::{OP_TIMEOUT, SCHEDULER_TIMEOUT, STREAM_TIMEOUT, Variable};

/// What a scheduler that has timed out needs to stop its cores and report.
const WIND_DOWN: Duration = Duration::from_millis(1500);

/// Makes sure that the timeout that explains the most fires first. One breach discards all three,
/// since it cannot be known which of them was meant.
pub fn put_in_order(config: &mut WorkerConfig) {
    let scheduler = config.scheduler_timeout;
    let op = config.op_timeout;
    let stream = config.stream_timeout;
    if scheduler >= op || op >= stream || stream <= scheduler.saturating_add(WIND_DOWN) {
        let defaults =
            [SCHEDULER_TIMEOUT, OP_TIMEOUT, STREAM_TIMEOUT].map(|timeout| timeout.default());
        log::warn!(
            "{} ({scheduler:?}), {} ({op:?}) and {} ({stream:?}) must rise in that order, with over \
             {WIND_DOWN:?} from the first to the last; using {defaults:?}",
            SCHEDULER_TIMEOUT.name(),
            OP_TIMEOUT.name(),
            STREAM_TIMEOUT.name(),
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
