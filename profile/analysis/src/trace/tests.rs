use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;

const NO_INPUTS: &[&str] = &[];

/// A trace of one process whose slices are named by their keys.
fn trace_with_tracks<const N: usize>() -> (Trace<usize>, [TrackId; N]) {
    let mut trace = Trace::new();
    trace.process(1, 1, "used".to_owned());
    trace.process(2, 2, "unused".to_owned());
    let tracks = std::array::from_fn(|n| trace.track(1, 10 + n as u32, format!("track{n}")));
    (trace, tracks)
}

fn written(trace: Trace<usize>) -> (Vec<Value>, TraceCounts) {
    cut(trace, Window::default())
}

fn saved(
    trace: Trace<usize>,
    name: &str,
    window: Window,
    describe: fn(&usize, &mut Label),
) -> (Vec<u8>, TraceCounts) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let destination = Destination::named(&path, NO_INPUTS).unwrap();
    let counts = trace.save(destination, window, describe).unwrap().counts;
    (std::fs::read(path).unwrap(), counts)
}

fn by_key(key: &usize, label: &mut Label) {
    label.title("test", key);
}

fn cut(trace: Trace<usize>, window: Window) -> (Vec<Value>, TraceCounts) {
    let (text, counts) = saved(trace, "t.json", window, by_key);
    let mut file: Value = serde_json::from_slice(&text).unwrap();
    let events = serde_json::from_value(file["traceEvents"].take());
    (events.unwrap(), counts)
}

fn nanos(micros: &Value) -> u64 {
    let rounded = format!("{:.0}", micros.as_f64().unwrap() * 1000.0);
    rounded.parse().unwrap()
}

/// Each slice's `(tid, start, end)`, by key.
fn drawn(events: &[Value]) -> Vec<(u64, u64, u64)> {
    let slices = events
        .iter()
        .filter(|event| event["ph"] == "X")
        .map(|event| {
            let key: usize = event["name"].as_str().unwrap().parse().unwrap();
            let tid = event["tid"].as_u64().unwrap();
            let start = nanos(&event["ts"]);
            (key, (tid, start, start + nanos(&event["dur"])))
        });
    slices.collect::<BTreeMap<_, _>>().into_values().collect()
}

fn names(events: &[Value], kind: &str) -> Vec<Value> {
    let named = events.iter().filter(|event| event["name"] == kind);
    named.map(|event| event["args"]["name"].clone()).collect()
}

#[test]
fn overlap_opens_a_lane_and_unused_tracks_get_none() {
    let (mut trace, [busy, _idle]) = trace_with_tracks();
    for (key, times) in [[0, 1005], [1000, 2050], [2000, 3000]]
        .into_iter()
        .enumerate()
    {
        trace.slice(busy, times.map(Nanos), key);
    }
    let (events, _) = written(trace);
    assert_eq!(
        drawn(&events),
        [(10, 0, 1005), (12, 1000, 2050), (10, 2000, 3000)]
    );
    assert_eq!(names(&events, "thread_name"), ["track0", "track0 (2)"]);
    assert_eq!(names(&events, "process_name"), ["used"]);
}

#[test]
fn slices_at_one_instant_follow_each_other_on_one_lane() {
    let (mut trace, [track]) = trace_with_tracks();
    for (key, times) in [[20, 40], [20, 20], [20, 20], [0, 20]]
        .into_iter()
        .enumerate()
    {
        trace.slice(track, times.map(Nanos), key);
    }
    let expected = [(10, 22, 40), (10, 20, 21), (10, 21, 22), (10, 0, 20)];
    assert_eq!(drawn(&written(trace).0), expected);
}

#[test]
fn a_repeated_arrow_is_drawn_once_and_a_backward_one_never() {
    let (mut trace, [track]) = trace_with_tracks();
    let early = trace.slice(track, [Nanos(0), Nanos(10)], 0).at(Nanos(10));
    let late = trace.slice(track, [Nanos(50), Nanos(60)], 1).at(Nanos(50));
    for (from, to) in [(early, late), (late, early), (early, late)] {
        trace.arrow("next", from, to);
    }
    let (events, counts) = written(trace);
    assert_eq!((counts.arrows, counts.backward_arrows), (1, 1));
    let ends = events.iter().filter(|event| event["name"] == "next");
    assert_eq!(
        ends.map(|end| nanos(&end["ts"])).collect::<Vec<_>>(),
        [9, 50]
    );
}

#[test]
fn a_tie_that_loses_an_arrow_is_not_blamed_on_the_capture() {
    let (mut trace, [track]) = trace_with_tracks();
    let [first, second] = [0, 1].map(|key| trace.slice(track, [Nanos(5); 2], key).at(Nanos(5)));
    trace.arrow("next", second, first);
    let (_, counts) = written(trace);
    assert_eq!((counts.tied_arrows, counts.backward_arrows), (1, 0));
}

#[test]
fn labels_are_escaped_and_large_numbers_stay_exact() {
    let (mut trace, [track]) = trace_with_tracks();
    trace.slice(track, [Nanos(0), Nanos(1)], 0);
    let describe = |_: &usize, label: &mut Label| {
        label.title("test", "a\"b\n");
        label.number("small", 7u32);
        label.number("large", u64::MAX);
        label.time("time", Nanos(1020));
    };
    let (text, _) = saved(trace, "t.json", Window::default(), describe);
    let file: Value = serde_json::from_slice(&text).unwrap();
    let slice = file["traceEvents"].as_array().unwrap().last().unwrap();
    assert_eq!(slice["name"], "a\"b\n");
    let args = json!({"small": 7, "large": "18446744073709551615", "time": 1.02});
    assert_eq!(slice["args"], args);
}

#[test]
fn crowded_slices_never_share_an_instant_and_keep_their_arrows() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut trace, tracks) = trace_with_tracks::<3>();
        let mut added: Vec<(SliceId, [Nanos; 2])> = Vec::new();
        let mut links = Vec::new();
        for key in 0..30 {
            let start = 20 * random.u64(0..6);
            let times = [start, start + 20 * random.u64(0..5).saturating_sub(2)].map(Nanos);
            let slice = trace.slice(tracks[random.usize(0..3)], times, key);
            for (cause, &(earlier, [began, ended])) in added.iter().enumerate() {
                if ended <= times[0] && random.bool() {
                    trace.arrow("next", earlier.at(began), slice.at(times[0]));
                    links.push((cause, key));
                }
            }
            added.push((slice, times));
        }

        let (events, _) = written(trace);
        let slices = drawn(&events);
        let open_at = |tid: u64, time: u64| {
            let holds = |&key: &usize| {
                slices[key].0 == tid && (slices[key].1..slices[key].2).contains(&time)
            };
            (0..slices.len()).filter(holds).collect::<Vec<_>>()
        };
        for (key, &(tid, start, _)) in slices.iter().enumerate() {
            assert_eq!(open_at(tid, start), [key], "seed {seed}");
        }
        let ends = events.iter().filter(|event| event["name"] == "next");
        let ends: Vec<_> = ends
            .map(|end| (end["tid"].as_u64().unwrap(), nanos(&end["ts"])))
            .collect();
        let bound = ends.chunks(2).map(|pair| {
            assert!(pair[0].1 <= pair[1].1, "seed {seed}");
            (
                open_at(pair[0].0, pair[0].1)[0],
                open_at(pair[1].0, pair[1].1)[0],
            )
        });
        assert_eq!(bound.collect::<Vec<_>>(), links, "seed {seed}");
    }
}

#[test]
fn a_trace_that_threads_spell_in_pieces_arrives_whole_and_in_order() {
    let (mut trace, [track]) = trace_with_tracks();
    let add = |key| trace.slice(track, [key, key + 1].map(Nanos), key as usize);
    let slices = Vec::from_iter((0..4100).map(add));
    for [from, to] in slices.array_windows() {
        trace.arrow("next", from.at(Nanos(0)), to.at(Nanos(0)));
    }
    let (events, _) = written(trace);
    let of_phase = |phase| events.iter().filter(move |event| event["ph"] == phase);
    let names = of_phase("X").map(|slice| slice["name"].as_str().unwrap().to_owned());
    assert!(names.eq((0..4100).map(|key| key.to_string())));
    assert!(
        of_phase("f")
            .map(|end| end["id"].as_u64().unwrap())
            .eq(1..4100)
    );
}

/// Saves a trace under its usual name, which is `t.json`.
fn unnamed(trace: Trace<usize>, describe: impl Fn(&usize, &mut Label) + Sync) -> Saved {
    let folder = tempfile::tempdir().unwrap();
    let destination = Destination::new(None, folder.path().join("t.json"), NO_INPUTS).unwrap();
    let saved = trace
        .save(destination, Window::default(), describe)
        .unwrap();
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    assert!(saved.path.is_file());
    saved
}

fn slices_at(starts: &[u64]) -> Trace<usize> {
    let (mut trace, [track]) = trace_with_tracks();
    for (key, &start) in starts.iter().enumerate() {
        trace.slice(track, [start, start + 1001].map(Nanos), key);
    }
    trace
}

#[test]
fn a_trace_that_json_would_spoil_is_protobuf_unless_it_was_named() {
    let is_protobuf = |saved: Saved| saved.path.extension().unwrap() == "pftrace";
    assert!(!is_protobuf(unnamed(slices_at(&[0, 5000]), by_key)));
    assert!(is_protobuf(unnamed(slices_at(&[0, 1 << 52]), by_key)));
    let (text, _) = saved(
        slices_at(&[0, 1 << 52]),
        "t.json",
        Window::default(),
        by_key,
    );
    assert!(text.starts_with(b"{"));

    // Backward arrows are not drawn, so this is quick to write; but they count in the estimate.
    let mut large = slices_at(&[0, 5000]);
    for _ in 0..1_100_000 {
        large.distinct_arrow("next", SliceId(1).at(Nanos(0)), SliceId(0).at(Nanos(0)));
    }
    assert!(is_protobuf(unnamed(large, by_key)));
}

#[test]
fn the_size_of_the_json_is_estimated_to_within_a_fifth() {
    let (mut trace, [track]) = trace_with_tracks();
    let add = |key: u64| {
        trace.slice(
            track,
            [key, key + 9].map(|it| Nanos(it << 20)),
            key as usize,
        )
    };
    let slices = Vec::from_iter((0..4096u64).map(add));
    for [from, to] in slices.array_windows() {
        trace.arrow("dependency", from.at(Nanos(0)), to.at(Nanos(0)));
    }
    // Every fourth label is long, which a sample at a fixed stride would miss or always hit.
    let describe = |key: &usize, label: &mut Label| {
        label.title(
            "test",
            "x".repeat(if key.is_multiple_of(4) { 900 } else { 1 }),
        );
    };
    let estimate = chrome::estimate(&trace, &Vec::from_iter(0..4096), describe);
    let bytes = unnamed(trace, describe).counts.json_bytes.unwrap();
    assert!(
        estimate.abs_diff(bytes) < bytes / 5,
        "{estimate} for {bytes}"
    );
}

#[test]
fn times_of_any_magnitude_come_back_exact_from_doubles() {
    for power in [20, 50, 51, 53, 60, 63] {
        let starts = [3, 2004, 70_000_000_007].map(|it| (1u64 << power) + it);
        let (text, _) = saved(slices_at(&starts), "t.json", Window::default(), by_key);
        let file: Value = serde_json::from_slice(&text).unwrap();
        let offset = file["metadata"]["timestamp_offset_ns"].as_str();
        assert_eq!(offset.is_some(), power > 50);
        let offset: u64 = offset.map_or(0, |it| it.parse().unwrap());
        let found = drawn(file["traceEvents"].as_array().unwrap());
        let found = found.iter().map(|it| [it.1 + offset, it.2 + offset]);
        assert!(found.eq(starts.map(|it| [it, it + 1001])), "2^{power}");
    }
}
