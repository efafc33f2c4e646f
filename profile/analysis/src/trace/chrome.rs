//! Spells an arranged trace in Chrome's JSON trace event format.

use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use simpler_abi::Nanos;

use super::emitter::Emitter;
use super::label::{Label, Value};
use super::layout::{Lane, Layout};
use super::{Arrow, Counter, Process, Slice, Trace};

/// Viewers read numbers as doubles, which hold no more than this exactly.
pub(super) const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

/// Times are microseconds, read as doubles. Perfetto gets the nanoseconds right below this: 26 days.
pub(super) const EXACT_NANOS: u64 = 1 << 51;

/// How many slices or arrows a thread spells at a time.
const PIECE: usize = 2048;
/// More threads than this would wait for the disk.
const MOST_THREADS: usize = 4;

pub(super) fn write<K: Sync>(
    trace: &Trace<K>,
    layout: &Layout,
    mut out: impl Write,
    describe: impl Fn(&K, &mut Label) + Sync,
) -> io::Result<()> {
    let mut events = Events::new(&mut out, "\n");
    events.json.raw("{\"traceEvents\":[");
    for process in &trace.processes {
        events.process(process)?;
    }
    for lane in &layout.lanes {
        events.lane(lane)?;
    }
    let separator = events.separator;
    events.json.paste("")?;

    // Viewers sort by time and keep the file's order in a tie, so slices go before their arrows.
    let lane_of = |slice: usize| &layout.lanes[layout.lane_of[slice]];
    in_pieces(&layout.order, &mut out, |events, _, indices| {
        let mut label = Label::default();
        indices.iter().try_for_each(|&index| {
            let slice = &trace.slices[index];
            label.clear();
            describe(&slice.key, &mut label);
            events.slice(slice, lane_of(index), &label)
        })
    })?;
    in_pieces(&trace.arrows, &mut out, |events, first, arrows| {
        arrows
            .iter()
            .zip(first as u64 + 1..)
            .try_for_each(|(arrow, id)| {
                events.arrow(
                    arrow,
                    id,
                    [arrow.from, arrow.to].map(|end| lane_of(end.slice.0)),
                )
            })
    })?;

    let mut events = Events::new(out, separator);
    for counter in &trace.counters {
        events.counter(counter)?;
    }
    let mut json = events.json;
    json.raw("]");
    for (index, (key, value)) in trace.metadata.iter().enumerate() {
        json.raw(if index == 0 { ",\n\"metadata\":{" } else { "," });
        json.string(key).raw(":").raw(&value.to_string());
    }
    json.raw(if trace.metadata.is_empty() { "" } else { "}" });
    for (key, value) in &trace.top_level {
        json.raw(",\n").string(key).raw(":").paste(value)?;
    }
    json.raw("}");
    json.finish()
}

/// About how many bytes [`write`] gives for the `shown` slices, judged by a sample of them.
pub(super) fn estimate<K>(
    trace: &Trace<K>,
    shown: &[usize],
    describe: impl Fn(&K, &mut Label),
) -> u64 {
    const SAMPLED: usize = 1024;
    const ARROW_BYTES: usize = 190;
    const COUNTER_SAMPLE_BYTES: usize = 95;
    const TRACK_BYTES: usize = 190;

    let lane = Lane {
        pid: 1,
        tid: 10_000,
        name: String::new(),
    };
    let mut text = Vec::new();
    let mut events = Events::new(&mut text, ",\n");
    let mut label = Label::default();
    // A fixed stride could keep step with the order in which slices were added.
    let mut random = fastrand::Rng::with_seed(0);
    let parts = shown.chunks(shown.len().div_ceil(SAMPLED).max(1));
    let sampled = parts.len().max(1);
    for part in parts {
        let slice = &trace.slices[part[random.usize(..part.len())]];
        label.clear();
        describe(&slice.key, &mut label);
        _ = events.slice(slice, &lane, &label);
    }
    _ = events.json.paste("");
    let samples = trace.counters.iter().map(|counter| counter.samples.len());
    let top_level = trace.top_level.iter().map(|(_, json)| json.len());
    let bytes = text.len() / sampled * shown.len()
        + trace.arrows.len() * ARROW_BYTES
        + trace.tracks.len() * TRACK_BYTES
        + samples.sum::<usize>() * COUNTER_SAMPLE_BYTES
        + top_level.sum::<usize>();
    bytes as u64
}

/// Has threads `spell` the items, a piece at a time, and writes the pieces in order. `spell` is also
/// given the index of its piece's first item. An event must have been written before.
fn in_pieces<T: Sync>(
    items: &[T],
    out: &mut impl Write,
    spell: impl Fn(&mut Events<&mut Vec<u8>>, usize, &[T]) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let pieces = items.chunks(PIECE).enumerate();
    let spell = &spell;
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.min(MOST_THREADS).min(pieces.len());
    thread::scope(|scope| {
        let start = |first| {
            let (sender, receiver) = mpsc::sync_channel(2);
            let mut own = pieces.clone().skip(first).step_by(threads);
            scope.spawn(move || {
                own.try_for_each(|(number, piece)| {
                    let mut text = Vec::with_capacity(PIECE * 512);
                    let mut events = Events::new(&mut text, ",\n");
                    let spelled = spell(&mut events, number * PIECE, piece);
                    let spelled = spelled.and_then(|()| events.json.paste(""));
                    sender.send(spelled.map(|()| text)).ok()
                })
            });
            receiver
        };
        let receivers = Vec::from_iter((0..threads).map(start));
        let mut texts = receivers.iter().cycle().map_while(|it| it.recv().ok());
        texts.try_for_each(|text| out.write_all(&text?))
    })
}

struct Events<W> {
    json: Emitter<W>,
    separator: &'static str,
}

impl<W: Write> Events<W> {
    fn new(out: W, separator: &'static str) -> Self {
        let json = Emitter::new(out);
        Self { json, separator }
    }

    /// Begins an event, and leaves its object open.
    fn open(&mut self, phase: &str, name: &str, pid: u32) -> io::Result<&mut Emitter<W>> {
        self.json.end_row()?;
        self.json.raw(self.separator).raw("{\"ph\":\"").raw(phase);
        self.separator = ",\n";
        let json = self.json.raw("\",\"name\":").string(name);
        Ok(json.raw(",\"pid\":").int(pid))
    }

    fn open_on(&mut self, phase: &str, name: &str, lane: &Lane) -> io::Result<&mut Emitter<W>> {
        let json = self.open(phase, name, lane.pid)?;
        Ok(json.raw(",\"tid\":").int(lane.tid))
    }

    fn process(&mut self, process: &Process) -> io::Result<()> {
        let json = self.open("M", "process_name", process.pid)?;
        json.raw(",\"args\":{\"name\":")
            .string(&process.name)
            .raw("}}");
        let json = self.open("M", "process_sort_index", process.pid)?;
        json.raw(",\"args\":{\"sort_index\":")
            .int(process.sort_index)
            .raw("}}");
        Ok(())
    }

    fn lane(&mut self, lane: &Lane) -> io::Result<()> {
        let json = self.open_on("M", "thread_name", lane)?;
        json.raw(",\"args\":{\"name\":")
            .string(&lane.name)
            .raw("}}");
        let json = self.open_on("M", "thread_sort_index", lane)?;
        json.raw(",\"args\":{\"sort_index\":")
            .int(lane.tid)
            .raw("}}");
        Ok(())
    }

    fn slice<K>(&mut self, slice: &Slice<K>, lane: &Lane, label: &Label) -> io::Result<()> {
        let json = self.open_on("X", label.name(), lane)?;
        micros(json.raw(",\"ts\":"), slice.start);
        micros(json.raw(",\"dur\":"), Nanos(slice.end.0 - slice.start.0));
        json.raw(",\"cat\":").string(label.category);
        if let Some(colour) = label.colour {
            json.raw(",\"cname\":").string(colour);
        }
        json.raw(",\"args\":{");
        for (index, (key, value)) in label.args.iter().enumerate() {
            json.raw(if index == 0 { "" } else { "," })
                .string(key)
                .raw(":");
            match value {
                Value::Flag(flag) => json.raw(if *flag { "true" } else { "false" }),
                Value::Number(number) if *number <= EXACT_IN_A_DOUBLE => json.int(*number),
                Value::Number(number) => json.quoted_int(*number),
                Value::Signed(number) if number.unsigned_abs() <= EXACT_IN_A_DOUBLE => {
                    json.int(*number)
                }
                Value::Signed(number) => json.raw("\"").int(*number).raw("\""),
                Value::Time(time) => micros(json, *time),
                Value::Text(range) => json.string(label.stored(range)),
            };
        }
        json.raw("}}");
        Ok(())
    }

    fn arrow(&mut self, arrow: &Arrow, id: u64, [from, to]: [&Lane; 2]) -> io::Result<()> {
        let ends = [
            ("s", from, arrow.from.time, "}"),
            ("f", to, arrow.to.time, ",\"bp\":\"e\"}"),
        ];
        for (phase, lane, time, closing) in ends {
            let json = self.open_on(phase, arrow.name, lane)?;
            micros(json.raw(",\"ts\":"), time);
            json.raw(",\"cat\":\"flow\",\"id\":").int(id).raw(closing);
        }
        Ok(())
    }

    fn counter(&mut self, counter: &Counter) -> io::Result<()> {
        for &(time, value) in &counter.samples {
            let json = self.open("C", counter.name, counter.pid)?;
            micros(json.raw(",\"ts\":"), time);
            json.raw(",\"args\":{").string(counter.series);
            json.raw(":").int(value).raw("}}");
        }
        Ok(())
    }
}

/// Appends a time in microseconds, exactly.
fn micros<W: Write>(json: &mut Emitter<W>, time: Nanos) -> &mut Emitter<W> {
    let whole = time.0 / 1000;
    let fraction = time.0 % 1000;
    let point = match fraction {
        0..10 => ".00",
        10..100 => ".0",
        _ => ".",
    };
    json.int(whole).raw(point).int(fraction)
}
