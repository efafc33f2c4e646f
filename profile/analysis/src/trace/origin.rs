//! Moves a trace's times towards zero, where a viewer would not keep their nanoseconds.
//!
//! A host that has been up for a month has such times, and so has a clock that counts from 1970.

use simpler_abi::Nanos;

use super::{Clock, Trace};

const SECOND: u64 = 1_000_000_000;

impl<K> Trace<K> {
    /// The longest time from first to last on either clock, if only the `shown` slices are drawn.
    pub(super) fn longest_extent(&self, shown: &[usize]) -> u64 {
        let extents = Clock::ALL.map(|clock| self.extent(clock, shown));
        let lengths = extents
            .into_iter()
            .flatten()
            .map(|[zero, last]| last - zero);
        lengths.max().unwrap_or(0)
    }

    /// If a clock reaches `limit`, takes whole seconds off its times and notes how many in the
    /// metadata. False if some time is still not below `limit`.
    pub(super) fn move_below(&mut self, limit: u64, shown: &[usize]) -> bool {
        let mut is_below = true;
        for clock in Clock::ALL {
            if let Some([zero, last]) = self.extent(clock, shown)
                && last >= limit
            {
                self.subtract(clock, zero);
                is_below &= last - zero < limit;
            }
        }
        is_below
    }

    /// The last whole second before anything on the clock, and the last time on it.
    fn extent(&self, clock: Clock, shown: &[usize]) -> Option<[u64; 2]> {
        let slices = shown.iter().map(|&index| &self.slices[index]);
        let slices = slices.filter(|slice| self.tracks[slice.track.0].clock == clock);
        let counters = self.counters.iter().filter(|_| clock == Clock::Main);
        let samples = counters.flat_map(|counter| &counter.samples);
        let [first, last] = slices
            .map(|slice| [slice.start.0, slice.end.0])
            .chain(samples.map(|(time, _)| [time.0; 2]))
            .reduce(|all, next| [all[0].min(next[0]), all[1].max(next[1])])?;
        Some([first - first % SECOND, last])
    }

    fn subtract(&mut self, clock: Clock, offset: u64) {
        let earlier = |time: &mut Nanos| time.0 = time.0.saturating_sub(offset);
        for slice in &mut self.slices {
            if self.tracks[slice.track.0].clock == clock {
                earlier(&mut slice.start);
                earlier(&mut slice.end);
            }
        }
        if clock == Clock::Device {
            return self.metadata("device_timestamp_offset_ns", offset.to_string());
        }
        for arrow in &mut self.arrows {
            earlier(&mut arrow.from.time);
            earlier(&mut arrow.to.time);
        }
        let samples = self.counters.iter_mut().flat_map(|it| &mut it.samples);
        samples.for_each(|(time, _)| earlier(time));
        self.metadata("timestamp_offset_ns", offset.to_string());
    }
}
