//! What each pipe of each core did, and a reader for the `trace.json` in which
//! `msprof op simulator` exports that.
//!
//! The file is Chrome JSON whose `pid` names a core and whose `tid` names a pipe. An instruction is
//! an `X` event. A flag operation is a `B` and an `E` with one `id`, which its flow events share.

use std::path::Path;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use simpler_abi::{Nanos, TaskId};

use crate::{ReadError, parse};

/// Beyond this many microseconds, a double no longer tells nanoseconds apart.
const LAST_MICROS: f64 = 4e12;

/// The work of some cores, pipe by pipe.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PipeTrace {
    /// The pipes.
    pub tracks: Vec<Track>,
    /// What they did. Slices of one pipe may overlap.
    pub slices: Vec<Slice>,
    /// Which slice released which, as indices into `slices`.
    pub flows: Vec<[usize; 2]>,
    /// What of the file was left out or mended.
    pub flaws: Flaws,
}

/// One pipe of one core.
#[derive(Clone, Debug, PartialEq)]
pub struct Track {
    /// Such as `core0.veccore1`.
    pub core: String,
    /// Such as `MTE2`.
    pub pipe: String,
    /// Its place among the core's pipes, if it has been given one.
    pub sort_index: Option<i64>,
}

/// An instruction, or a marked section of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// An index into [`PipeTrace::tracks`].
    pub track: usize,
    /// What it is.
    pub name: String,
    /// When it began.
    pub start: Nanos,
    /// When it ended; not before `start`.
    pub end: Nanos,
    /// Its details, by name.
    pub args: Vec<(String, String)>,
}

/// Counts of events that were not taken as they stood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flaws {
    /// Events of another kind, or of something that is no core. They are left out.
    pub foreign: usize,
    /// Beginnings without an end, and the reverse. They become slices of no length.
    pub unpaired: usize,
    /// Flow events that are on no slice or have no other end. They are left out.
    pub loose: usize,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
}

/// The trace that `core-swimlane` wrote of one task.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replay {
    /// The task.
    pub task: TaskId,
    /// Where the times come from.
    pub source: String,
    /// What its pipes did.
    pub pipes: PipeTrace,
}

#[derive(Deserialize)]
struct ReplayDocument {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
    metadata: ReplayMetadata,
}

#[derive(Deserialize)]
struct ReplayMetadata {
    task_id: parse::Wide,
    source: String,
}

impl Replay {
    /// Reads it back. There, cores and pipes go by number, and other events name them.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        if path.extension().is_some_and(|it| it == "pftrace") {
            let problem = "it was too large for JSON, and only Perfetto reads it";
            return Err(ReadError::invalid(path, problem.to_owned()));
        }
        let ReplayDocument {
            mut events,
            metadata,
        } = parse::file(path)?;
        let mut names = FxHashMap::default();
        for event in &mut events {
            let core = (text(event.pid.clone()), None);
            let pipe = (core.0.clone(), Some(text(event.tid.clone())));
            let name = event.args.as_ref().and_then(|args| args.get("name"));
            match (event.ph.as_str(), event.name.as_deref(), name) {
                ("M", Some("process_name"), Some(name)) => _ = names.insert(core, name.clone()),
                ("M", Some("thread_name"), Some(name)) => _ = names.insert(pipe, name.clone()),
                _ => {
                    (event.pid, event.tid) = (names.get(&core).cloned(), names.get(&pipe).cloned())
                }
            }
        }
        Ok(Self {
            task: metadata.task_id.into(),
            source: metadata.source,
            pipes: PipeTrace::from_events(path, events)?,
        })
    }
}

#[derive(Deserialize)]
struct Event {
    ph: String,
    name: Option<String>,
    pid: Option<Value>,
    tid: Option<Value>,
    id: Option<Value>,
    ts: Option<f64>,
    dur: Option<f64>,
    args: Option<Map<String, Value>>,
}

/// A track, and the `id` of events on it.
type Key = (usize, String);

#[derive(Default)]
struct Reader {
    trace: PipeTrace,
    tracks: FxHashMap<(String, String), usize>,
    /// The beginnings and the ends of flag operations, as slices of no length.
    halves: IndexMap<Key, [Vec<Slice>; 2]>,
    /// By id, the time and track of each start, step and finish.
    flows: IndexMap<String, [Vec<(Nanos, usize)>; 3]>,
}

impl PipeTrace {
    /// Reads an exported trace. Times are rounded to nanoseconds.
    pub fn read_msprof(path: &Path) -> Result<Self, ReadError> {
        let Document { events } = parse::file(path)?;
        Self::from_events(path, events)
    }

    /// The indices of the tracks: core by core, and each core's pipes in their given order.
    pub fn tracks_in_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.tracks.len());
        order.sort_by_key(|&index| {
            let track = &self.tracks[index];
            let place = track.sort_index.unwrap_or(i64::MAX);
            (first_number(&track.core), &track.core, place)
        });
        order
    }

    fn from_events(path: &Path, events: Vec<Event>) -> Result<Self, ReadError> {
        let mut reader = Reader::default();
        for (index, event) in events.into_iter().enumerate() {
            let place =
                |problem| ReadError::invalid(path, format!("traceEvents[{index}] {problem}"));
            reader.take(event).map_err(place)?;
        }
        let pairs = reader.pair_halves();
        reader.join_flows(&pairs);
        if reader.trace.slices.is_empty() {
            let problem = "it has no slice with a pid such as \"core0.veccore0\"; \
                           give the simulator/trace.json that msprof exports";
            return Err(ReadError::invalid(path, problem.to_owned()));
        }
        Ok(reader.trace)
    }
}

impl Reader {
    fn take(&mut self, event: Event) -> Result<(), String> {
        let core = text(event.pid);
        let id = text(event.id);
        let phase = event.ph.as_str();
        let name = event.name.unwrap_or_default();
        if phase == "M" {
            if name == "thread_sort_index" && core.starts_with("core") {
                let track = self.track(core, text(event.tid));
                let index = event.args.and_then(|args| args.get("sort_index")?.as_i64());
                self.trace.tracks[track].sort_index = index;
            }
            return Ok(());
        }
        if !core.starts_with("core") || !matches!(phase, "X" | "B" | "E" | "s" | "t" | "f") {
            self.trace.flaws.foreign += 1;
            return Ok(());
        }
        let track = self.track(core, text(Some(event.tid.ok_or("has no tid")?)));
        let ts = checked("ts", event.ts.ok_or("has no ts")?)?;
        let dur = checked("dur", event.dur.filter(|_| phase == "X").unwrap_or(0.0))?;
        let args = event.args.into_iter().flatten();
        let slice = Slice {
            track,
            name,
            start: nanos(ts),
            end: nanos(ts + dur),
            args: args.map(|(key, value)| (key, text(Some(value)))).collect(),
        };
        match (phase, "stf".find(phase)) {
            ("X", _) => self.trace.slices.push(slice),
            (_, Some(part)) => self.flows.entry(id).or_default()[part].push((slice.start, track)),
            _ => self.halves.entry((track, id)).or_default()[usize::from(phase == "E")].push(slice),
        }
        Ok(())
    }

    fn track(&mut self, core: String, pipe: String) -> usize {
        let tracks = &mut self.trace.tracks;
        let entry = self.tracks.entry((core, pipe));
        *entry.or_insert_with_key(|(core, pipe)| {
            tracks.push(Track {
                core: core.clone(),
                pipe: pipe.clone(),
                sort_index: None,
            });
            tracks.len() - 1
        })
    }

    /// Makes a slice of each pair, and returns where those are whose id is theirs alone.
    fn pair_halves(&mut self) -> FxHashMap<Key, usize> {
        let mut pairs = FxHashMap::default();
        let slices = &mut self.trace.slices;
        for (key, [mut begins, mut ends]) in self.halves.drain(..) {
            self.trace.flaws.unpaired += begins.len().abs_diff(ends.len());
            if begins.len().max(ends.len()) == 1 {
                pairs.insert(key, slices.len());
            }
            begins.sort_by_key(|half| half.start);
            ends.sort_by_key(|half| half.start);
            let mut ends = ends.into_iter();
            for mut slice in begins {
                if let Some(end) = ends.next() {
                    slice.start = slice.start.min(end.start);
                    slice.end = slice.end.max(end.end);
                    let mut more = end.args;
                    more.retain(|(key, _)| slice.args.iter().all(|(known, _)| known != key));
                    slice.args.append(&mut more);
                }
                slices.push(slice);
            }
            slices.extend(ends);
        }
        pairs
    }

    /// A flow event belongs to the pair with its id, or else to the last slice that began before it.
    fn join_flows(&mut self, pairs: &FxHashMap<Key, usize>) {
        let PipeTrace {
            slices,
            flows,
            flaws,
            ..
        } = &mut self.trace;
        let mut order: Vec<usize> = (0..slices.len()).collect();
        let place = |index: &usize| (slices[*index].track, slices[*index].start);
        order.sort_by_key(place);
        for (id, mut parts) in self.flows.drain(..) {
            let find = |&(time, track): &(Nanos, usize)| {
                pairs.get(&(track, id.clone())).copied().or_else(|| {
                    let later = order.partition_point(|index| place(index) <= (track, time));
                    let index = order[later.checked_sub(1)?];
                    (slices[index].track == track && time <= slices[index].end).then_some(index)
                })
            };
            parts.iter_mut().for_each(|points| points.sort());
            let [starts, steps, finishes] = &parts;
            // An id that is used again joins its starts and finishes in order.
            let chains: Vec<Vec<_>> = match starts.len() {
                1 => vec![starts.iter().chain(steps).chain(finishes).collect()],
                _ => starts
                    .iter()
                    .zip(finishes)
                    .map(|(s, f)| vec![s, f])
                    .collect(),
            };
            flaws.loose += parts.iter().map(Vec::len).sum::<usize>();
            for chain in chains {
                let chain: Vec<usize> = chain.into_iter().filter_map(find).collect();
                flows.extend(chain.array_windows::<2>());
                flaws.loose -= if chain.len() > 1 { chain.len() } else { 0 };
            }
        }
    }
}

/// So that `core2` goes before `core10`.
fn first_number(name: &str) -> Option<u64> {
    let mut runs = name.split(|c: char| !c.is_ascii_digit());
    runs.find(|run| !run.is_empty())?.parse().ok()
}

fn text(value: Option<Value>) -> String {
    match value {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => String::new(),
    }
}

fn checked(key: &str, micros: f64) -> Result<f64, String> {
    match (0.0..LAST_MICROS).contains(&micros) {
        true => Ok(micros),
        false => Err(format!(
            "has a {key} of {micros:?}, which is not from 0 to {LAST_MICROS:e} microseconds"
        )),
    }
}

#[expect(clippy::cast_sign_loss, reason = "the time has been checked")]
fn nanos(micros: f64) -> Nanos {
    Nanos((micros * 1000.0).round() as u64)
}

#[cfg(test)]
mod tests {
    use proptest::proptest;
    use serde_json::json;

    use super::*;
    use crate::trials::{damaged, read_bytes, seeded};

    fn event(ph: &str, pipe: &str, id: u32, ts: f64) -> Value {
        json!({"ph": ph, "name": "op", "pid": "core0.veccore0", "tid": pipe, "id": id, "ts": ts, "dur": 0.01})
    }

    fn sample() -> String {
        let events = [
            event("X", "MTE2", 0, 1.0),
            event("E", "VECTOR", 7, 1.5),
            event("B", "VECTOR", 7, 0.25),
            event("B", "MTE2", 7, 1.2),
            event("E", "MTE2", 7, 1.1),
            event("B", "MTE3", 8, 2.0),
            event("f", "VECTOR", 7, 0.25),
            event("s", "MTE2", 7, 1.0),
            event("s", "MTE2", 9, 1.005),
            event("f", "VECTOR", 9, 1.4),
            event("s", "MTE2", 10, 1.05),
            event("f", "VECTOR", 10, 1.4),
            json!({"ph": "X", "pid": 3, "tid": 1, "ts": 0}),
        ];
        json!({"traceEvents": events}).to_string()
    }

    fn read(text: impl AsRef<[u8]>) -> Result<PipeTrace, ReadError> {
        read_bytes(text.as_ref(), PipeTrace::read_msprof)
    }

    #[test]
    fn halves_are_paired_in_any_order_and_flows_find_their_slices() {
        let trace = read(sample()).unwrap();
        let slices = trace.slices.iter();
        let slices: Vec<_> = slices
            .map(|it| (&*trace.tracks[it.track].pipe, it.start.0, it.end.0))
            .collect();
        let expected = [
            ("MTE2", 1000, 1010),
            ("VECTOR", 250, 1500),
            ("MTE2", 1100, 1200),
            ("MTE3", 2000, 2000),
        ];
        assert_eq!(slices, expected);
        assert_eq!(trace.flows, [[2, 1], [0, 1]]);
        let flaws = trace.flaws;
        assert_eq!([flaws.foreign, flaws.unpaired, flaws.loose], [1, 1, 2]);
    }

    #[test]
    fn a_bad_time_or_another_kind_of_trace_is_named() {
        let error = |event: Value| read(json!({"traceEvents": [event]}).to_string()).unwrap_err();
        let negative = error(event("X", "CUBE", 0, -1.0)).to_string();
        assert!(negative.contains("traceEvents[0] has a ts of -1.0"));
        let other = error(json!({"ph": "X", "pid": 1, "tid": 1, "ts": 0})).to_string();
        assert!(other.contains("that msprof exports"));
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn damage_never_panics(bytes in damaged(sample())) {
            _ = read(bytes);
        }
    }
}
