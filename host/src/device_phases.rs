//! The host's side of the device-phase buffer: reset it, read it back, and reduce it to spans.

use std::borrow::Cow;

use simpler_abi::phase::{self, Phase};
use simpler_abi::{Cycles, Nanos, Word};
use simpler_capture::log::span_names as names;
use zerocopy::IntoBytes;

use crate::Result;
use crate::device::Allocation;

/// In the order they are written.
const SPANS: [(Phase, &str); 8] = [
    (Phase::DeviceWall, names::DEVICE_WALL),
    (Phase::Preamble, names::PREAMBLE),
    (Phase::GraphBuild, names::GRAPH_BUILD),
    (Phase::ConfigValidate, names::CONFIG_VALIDATE),
    (Phase::ArenaWire, names::ARENA_WIRE),
    (Phase::PostOrch, names::POST_ORCH),
    (Phase::Orch, names::ORCH),
    (Phase::Sched, names::SCHED),
];

/// A copy of the buffer.
pub(crate) struct DevicePhases {
    words: Vec<u64>,
    threads: usize,
}

impl DevicePhases {
    fn unset(threads: usize) -> Self {
        let mut words = vec![0; phase::words(threads)];
        words[phase::HEADER..].as_chunks_mut().0.fill(phase::UNSET);
        Self { words, threads }
    }

    pub(crate) fn reset(arena: &Allocation, buffer: Word, threads: usize) -> Result<()> {
        arena.write_at(buffer.bytes(), Self::unset(threads).words.as_bytes())
    }

    /// Reads the header and the phases, and the timing slots only if a task has used one.
    pub(crate) fn read(arena: &Allocation, buffer: Word, threads: usize) -> Result<Self> {
        let mut words = vec![0; phase::words(threads)];
        let slots = phase::task_pair(Word(0), 0, threads, 0);
        let (head, tail) = words.split_at_mut(slots.0);
        arena.read_at(buffer.bytes(), head.as_mut_bytes())?;
        if head[0] != 0 {
            arena.read_at(buffer.bytes() + slots.bytes(), tail.as_mut_bytes())?;
        }
        Ok(Self { words, threads })
    }

    /// From the first start to the last end, over each thread's `pair`.
    fn window(&self, pair: impl Fn(usize) -> Word) -> Option<(Cycles, Cycles)> {
        (0..self.threads)
            .map(|thread| pair(thread).0)
            .map(|at| (Cycles(self.words[at]), Cycles(self.words[at + 1])))
            .filter(|(start, end)| start < end)
            .reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
    }

    /// Each stamped phase and timing slot, with its offset from the first inner phase and its length.
    pub(crate) fn spans(
        &self,
        hz: u64,
    ) -> impl Iterator<Item = (Cow<'static, str>, (Nanos, Nanos))> {
        let phases =
            SPANS.map(|(it, name)| (name, self.window(|thread| phase::pair(Word(0), thread, it))));
        let origin = phases[1..]
            .iter()
            .filter_map(|(_, window)| Some(window.as_ref()?.0))
            .min();
        let slots = (0..phase::TASK_SLOTS)
            .filter(|_| self.words[0] != 0)
            .filter_map(|slot| {
                let window =
                    self.window(|thread| phase::task_pair(Word(0), thread, self.threads, slot))?;
                Some((
                    format!("{}.task_slot_{slot}", names::DEVICE_WALL).into(),
                    window,
                ))
            });
        let phases = phases
            .into_iter()
            .filter_map(|(name, window)| Some((Cow::from(name), window?)));
        phases.chain(slots).map(move |(name, (start, end))| {
            let origin = origin
                .filter(|_| name != names::DEVICE_WALL)
                .unwrap_or(start);
            (
                name,
                (
                    start.since(origin).to_nanos(hz),
                    end.since(start).to_nanos(hz),
                ),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phases_reduce_to_windows_over_all_threads() {
        let mut phases = DevicePhases::unset(3);
        for (thread, phase, pair) in [
            (0, Phase::DeviceWall, [90, 400]),
            (2, Phase::Preamble, [100, 110]),
            (0, Phase::Sched, [120, 300]),
            (1, Phase::Sched, [115, 250]),
            (2, Phase::Orch, [112, 0]),
            (1, Phase::PostOrch, [u64::MAX, 390]),
            (2, Phase::ArenaWire, [111, 111]),
        ] {
            let at = phase::pair(Word(0), thread, phase).0;
            phases.words[at..at + 2].copy_from_slice(&pair);
        }
        let spans: Vec<_> = phases
            .spans(50_000_000)
            .map(|(name, (ts, dur))| (name, ts.0, dur.0))
            .collect();
        let expected = [
            (names::DEVICE_WALL, 0, 6200),
            (names::PREAMBLE, 0, 200),
            (names::SCHED, 300, 3700),
        ];
        assert_eq!(
            spans,
            expected.map(|(name, ts, dur)| (name.into(), ts, dur))
        );
    }
}
