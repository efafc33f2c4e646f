//! Puts one trace into another.

use crate::model::sort::ColdSort;
use rustc_hash::FxHashMap;
use simpler_abi::Nanos;

use super::{Arrow, Slice, SliceId, Trace, TrackId};

/// How the processes of a trace are told from those of others.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shift {
    pub(crate) pid: u32,
    pub(crate) sort_index: u32,
    /// Goes before each name.
    pub(crate) prefix: String,
    /// Is added to each time.
    pub(crate) time: Nanos,
}

impl<K> Trace<K> {
    /// Takes in all of `part` but its metadata, and returns what its slices are called now. Parts
    /// with the same shift share their processes, tracks and counters.
    pub(crate) fn absorb<J, F: Fn(J) -> K>(
        &mut self,
        part: Trace<J>,
        shift: &Shift,
        key: F,
    ) -> impl Fn(SliceId) -> SliceId + use<K, J, F> {
        for process in part.processes {
            let pid = process.pid + shift.pid;
            if self.processes.iter().all(|known| known.pid != pid) {
                let name = format!("{}{}", shift.prefix, process.name);
                self.process(pid, process.sort_index + shift.sort_index, name);
            }
        }

        let known = self.tracks.iter().enumerate();
        let known: FxHashMap<_, _> = known.map(|(at, it)| ((it.pid, it.tid), at)).collect();
        let mut tracks = Vec::new();
        for mut track in part.tracks {
            track.pid += shift.pid;
            let same = known.get(&(track.pid, track.tid)).copied();
            let same = same.filter(|&at| self.tracks[at].name == track.name);
            tracks.push(TrackId(same.unwrap_or(self.tracks.len())));
            self.tracks.extend(same.is_none().then_some(track));
        }

        let later = |time: Nanos| Nanos(time.0.saturating_add(shift.time.0));
        let first = self.slices.len();
        let moved = move |slice: SliceId| SliceId(first + slice.0);
        self.slices.extend(part.slices.into_iter().map(|it| Slice {
            track: tracks[it.track.0],
            start: later(it.start),
            end: later(it.end),
            key: key(it.key),
        }));
        self.arrows.extend(part.arrows.into_iter().map(|it| Arrow {
            name: it.name,
            from: moved(it.from.slice).at(later(it.from.time)),
            to: moved(it.to.slice).at(later(it.to.time)),
        }));

        for mut counter in part.counters {
            counter.pid += shift.pid;
            (counter.samples.iter_mut()).for_each(|(time, _)| *time = later(*time));
            let identity = (counter.pid, counter.name, counter.series);
            let mut known = self.counters.iter_mut();
            match known.find(|it| (it.pid, it.name, it.series) == identity) {
                Some(same) => {
                    same.samples.append(&mut counter.samples);
                    same.samples.cold_sort_by_key(|&(time, _)| time);
                }
                None => self.counters.push(counter),
            }
        }
        moved
    }
}
