//! What a set of regions has in common, so that a search can pass over all of them or take them all.

use crate::Region;
use crate::region::Band;

/// Of some intervals: the least that holds them all, and what an interval must reach to meet each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Intervals {
    first_start: u64,
    last_start: u64,
    first_end: u64,
    last_end: u64,
}

impl Intervals {
    #[inline]
    fn one(start: u64, len: u64) -> Self {
        Self {
            first_start: start,
            last_start: start,
            first_end: start + len,
            last_end: start + len,
        }
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self {
            first_start: self.first_start.min(other.first_start),
            last_start: self.last_start.max(other.last_start),
            first_end: self.first_end.min(other.first_end),
            last_end: self.last_end.max(other.last_end),
        }
    }

    #[inline]
    fn all_meet(self, start: u64, end: u64) -> bool {
        self.last_start < end && start < self.first_end
    }
}

/// The bounds of some regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bounds {
    bytes: Intervals,
    /// The period of their bands; 0 if they have none, or disagree.
    period: u64,
    /// Their bands. Dense regions without a period all count from 0, which keeps their lengths.
    bands: Intervals,
}

impl Bounds {
    #[inline]
    pub(super) fn of(region: &Region) -> Self {
        Self {
            bytes: Intervals::one(region.start, region.end - region.start),
            period: region.band.period,
            bands: Intervals::one(region.band.phase, region.band.width),
        }
    }

    /// Makes them hold for the regions of `other` too.
    #[inline]
    pub(super) fn widen(&mut self, other: &Self) {
        if self.period == other.period {
            self.bands = self.bands.and(other.bands);
        } else if self.period.min(other.period) == 0 {
            let period = self.period.max(other.period);
            self.bands = self.bands_in(period).and(other.bands_in(period));
            self.period = period;
        } else {
            self.bands = Intervals::default();
            self.period = 0;
        }
        self.bytes = self.bytes.and(other.bytes);
    }

    #[inline]
    fn bands_in(&self, period: u64) -> Intervals {
        if period == self.period {
            return self.bands;
        }
        // Their bytes, moved back by whole periods.
        let bytes = self.bytes;
        let shift = bytes.first_start - bytes.first_start % period;
        let is_met_by_any = self.period == 0 && self.bands.first_end >= period;
        Intervals {
            first_start: bytes.first_start - shift,
            last_start: if is_met_by_any {
                0
            } else {
                bytes.last_start - shift
            },
            first_end: if is_met_by_any {
                u64::MAX
            } else {
                bytes.first_end - shift
            },
            last_end: bytes.last_end - shift,
        }
    }

    /// False only if `region` shares no byte with any of them.
    #[inline]
    pub(super) fn may_meet(&self, region: &Region) -> bool {
        self.bytes.first_start < region.end
            && region.start < self.bytes.last_end
            && (self.period | region.band.period == 0 || !self.avoids(region))
    }

    /// The period in which they are compared with `region`.
    fn period_with(&self, region: &Region) -> u64 {
        match self.period {
            0 => region.band.period,
            own => own,
        }
    }

    fn avoids(&self, region: &Region) -> bool {
        let period = self.period_with(region);
        let bands = self.bands_in(period);
        let band = |period| Band {
            period,
            phase: bands.first_start % period,
            width: bands.last_end - bands.first_start,
        };
        // A band is one in every divisor of its period too.
        let own = region.band;
        own.period != 0
            && own.period < period
            && period.is_multiple_of(own.period)
            && own.avoids(band(own.period))
            || region.band_in(period).avoids(band(period))
    }

    /// Whether `region` is known to overlap each of them. It may err only where views have more than
    /// two dimensions, or rows of different lengths.
    pub(super) fn all_meet(&self, region: &Region) -> bool {
        let period = self.period_with(region);
        if !self.bytes.all_meet(region.start, region.end) {
            return false;
        } else if period == 0 {
            return true;
        }
        let bands = self.bands_in(period);
        let Band { phase, width, .. } = region.band_in(period);
        // Bands begin within the first period, and may run on into the second.
        width >= period
            || bands.all_meet(phase, phase + width)
            || bands.all_meet(phase + period, phase + period + width)
            || bands.all_meet(0, (phase + width).saturating_sub(period))
    }
}
