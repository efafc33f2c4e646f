//! Skews a clock, so that tests can see traces correct for it. A release build has none of this.

use std::sync::OnceLock;

use simpler_abi::Nanos;

/// The host's monotonic clock.
pub(super) static HOST: Skew = Skew::new("__SIMPLER_HOST_CLOCK_SKEW", || 1);
/// The simulator's counter, by a different amount in each process.
pub static DEVICE: Skew = Skew::new("__SIMPLER_DEVICE_CLOCK_SKEW", || 1 + std::process::id() % 7);

/// An offset in nanoseconds and a drift in parts per million, from a variable that holds `OFFSET,PPM`.
#[derive(Debug)]
pub struct Skew {
    variable: &'static str,
    factor: fn() -> u32,
    value: OnceLock<Option<[u64; 2]>>,
}

impl Skew {
    const fn new(variable: &'static str, factor: fn() -> u32) -> Self {
        let value = OnceLock::new();
        Self {
            variable,
            factor,
            value,
        }
    }

    fn read(&self) -> Option<[u64; 2]> {
        let text = std::env::var(self.variable).ok()?;
        let (offset, drift) = text.split_once(',')?;
        let values: [u64; 2] = [offset.parse().ok()?, drift.parse().ok()?];
        Some(values.map(|it| it * u64::from((self.factor)())))
    }

    /// What the clock shows at `time`.
    #[inline]
    pub fn apply(&self, time: Nanos) -> Nanos {
        match cfg!(debug_assertions).then(|| self.value.get_or_init(|| self.read())) {
            Some(&Some([offset, drift])) => {
                let gained = u128::from(time.0) * u128::from(drift) / 1_000_000;
                Nanos(time.0 + offset + gained as u64)
            }
            _ => time,
        }
    }
}
