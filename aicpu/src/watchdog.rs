//! Measures how long nothing has moved.

use simpler_abi::Cycles;

/// The time for which a count has stood still.
#[derive(Debug)]
pub struct Watchdog {
    timeout: u64,
    /// The progress count and the time at the last look.
    last: Option<(u64, Cycles)>,
    stalled: u64,
}

impl Watchdog {
    /// A watchdog that has seen no count yet.
    pub fn new(timeout: Cycles) -> Self {
        Self {
            timeout: timeout.0,
            last: None,
            stalled: 0,
        }
    }

    /// Whether `progress` has stood still for the timeout.
    ///
    /// A gap between two looks counts for at most a quarter of it: a long gap means that this
    /// thread was not running, as in a suspended process, and perhaps no other was.
    pub fn has_expired(&mut self, progress: u64, now: Cycles) -> bool {
        self.stalled = match self.last.replace((progress, now)) {
            Some((before, then)) if before == progress => {
                self.stalled + now.since(then).0.min(self.timeout.div_ceil(4))
            }
            _ => 0,
        };
        self.stalled >= self.timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_expires_only_after_the_timeout_without_progress() {
        let mut watchdog = Watchdog::new(Cycles(100));
        assert!((0..1000).all(|now| !watchdog.has_expired(now / 90, Cycles(now))));
        let expiry = (1000..2000).find(|&now| watchdog.has_expired(77, Cycles(now)));
        assert_eq!(expiry, Some(1100));
    }

    #[test]
    fn a_suspended_process_is_not_a_stall() {
        let mut watchdog = Watchdog::new(Cycles(100));
        assert!(!watchdog.has_expired(5, Cycles(1)));
        assert!(!watchdog.has_expired(5, Cycles(1_000_000)));
    }
}
