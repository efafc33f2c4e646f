//! Spells an arranged trace in Perfetto's protobuf: track descriptors, then track events.
//!
//! Each category and key is written once and cited by number afterwards. Packets may be deflated in
//! batches, as Perfetto's own recorder does. An arrow has no name in this format, and joins two
//! slices rather than two instants.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use rustc_hash::FxHashMap;
use simpler_abi::Nanos;

use super::label::{Label, Value};
use super::layout::Layout;
use super::wire::Message;
use super::{Arrow, Counter, Trace};
use crate::model::groups::Groups;

/// Field numbers and constants of `perfetto_trace.proto`, by message.
mod packet {
    pub(super) const IN_TRACE: u32 = 1;
    pub(super) const CHROME_EVENTS: u32 = 5;
    pub(super) const TIMESTAMP: u32 = 8;
    pub(super) const SEQUENCE_ID: u32 = 10;
    pub(super) const TRACK_EVENT: u32 = 11;
    pub(super) const INTERNED_DATA: u32 = 12;
    pub(super) const SEQUENCE_FLAGS: u32 = 13;
    pub(super) const COMPRESSED_PACKETS: u32 = 50;
    pub(super) const TRACK_DESCRIPTOR: u32 = 60;
    pub(super) const STATE_CLEARED: u8 = 1;
}

mod metadata {
    pub(super) const IN_CHROME_EVENTS: u32 = 2;
    pub(super) const NAME: u32 = 1;
    pub(super) const STRING: u32 = 2;
}

mod track {
    pub(super) const UUID: u32 = 1;
    pub(super) const NAME: u32 = 2;
    pub(super) const PROCESS: u32 = 3;
    pub(super) const THREAD: u32 = 4;
    pub(super) const PARENT_UUID: u32 = 5;
    pub(super) const COUNTER: u32 = 8;
    // Of the process and thread descriptors.
    pub(super) const PID: u32 = 1;
    pub(super) const TID: u32 = 2;
    pub(super) const THREAD_NAME: u32 = 5;
    pub(super) const PROCESS_NAME: u32 = 6;
}

mod event {
    pub(super) const CATEGORY_IID: u32 = 3;
    pub(super) const ANNOTATION: u32 = 4;
    pub(super) const TYPE: u32 = 9;
    pub(super) const TRACK_UUID: u32 = 11;
    pub(super) const NAME: u32 = 23;
    pub(super) const COUNTER_VALUE: u32 = 30;
    pub(super) const FLOW_ID: u32 = 47;
    pub(super) const TERMINATING_FLOW_ID: u32 = 48;
    pub(super) const BEGIN: u8 = 1;
    pub(super) const END: u8 = 2;
    pub(super) const COUNTER: u8 = 4;
}

mod annotation {
    pub(super) const NAME_IID: u32 = 1;
    pub(super) const BOOL: u32 = 2;
    pub(super) const UINT: u32 = 3;
    pub(super) const INT: u32 = 4;
    pub(super) const DOUBLE: u32 = 5;
    pub(super) const STRING: u32 = 6;
}

mod interned {
    pub(super) const CATEGORIES: u32 = 1;
    pub(super) const ANNOTATION_NAMES: u32 = 3;
    pub(super) const IID: u32 = 1;
    pub(super) const TEXT: u32 = 2;
}

/// Perfetto's tools expect a packet, deflated ones included, to stay under 512 KiB.
const BATCH_BYTES: usize = 256 << 10;
/// Perfetto reads a time as a signed number.
pub(super) const EXACT_NANOS: u64 = 1 << 63;

/// One thread spells batches while this one deflates and writes them.
pub(super) fn write<K: Sync>(
    trace: &Trace<K>,
    layout: &Layout,
    mut out: impl Write,
    deflate: bool,
    describe: impl Fn(&K, &mut Label) + Sync,
) -> io::Result<()> {
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(4);
        // It fails only when this thread has, and has stopped listening.
        scope.spawn(|| spell(trace, layout, sender, &describe));
        // Viewers tell the format by the first bytes, so those are never deflated.
        for (number, batch) in batches.into_iter().enumerate() {
            let batch = if deflate && number > 0 {
                deflated(&batch)?
            } else {
                batch
            };
            out.write_all(&batch.0)?;
        }
        Ok(())
    })
}

fn spell<K>(
    trace: &Trace<K>,
    layout: &Layout,
    out: SyncSender<Message>,
    describe: impl Fn(&K, &mut Label),
) -> io::Result<()> {
    let batch = Message::default();
    let mut packets = Packets { out, batch };
    packets.add(|packet| _ = packet.int(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED))?;
    packets.flush()?;
    packets.facts(trace)?;
    packets.tracks(trace, layout)?;
    packets.slices(trace, layout, describe)?;
    for (counter, uuid) in trace.counters.iter().zip(lane_uuid(layout.lanes.len())..) {
        packets.counter(counter, uuid)?;
    }
    packets.flush()
}

/// One packet that holds all those of `batch`.
fn deflated(batch: &Message) -> io::Result<Message> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&batch.0)?;
    let bytes = encoder.finish()?;
    let mut whole = Message::default();
    whole.nested(packet::IN_TRACE, |it| {
        _ = it.bytes(packet::COMPRESSED_PACKETS, bytes)
    });
    Ok(whole)
}

fn lane_uuid(lane: usize) -> u64 {
    lane as u64 + 1
}

fn process_uuid(pid: u32) -> u64 {
    1 << 32 | u64::from(pid)
}

struct Packets {
    out: SyncSender<Message>,
    batch: Message,
}

impl Packets {
    fn facts<K>(&mut self, trace: &Trace<K>) -> io::Result<()> {
        let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), Into::into);
        let metadata = Vec::from_iter(trace.metadata.iter().map(|(key, it)| (*key, text(it))));
        for (key, value) in metadata.iter().chain(&trace.top_level) {
            self.add_one(packet::CHROME_EVENTS, |bundle| {
                bundle.nested(metadata::IN_CHROME_EVENTS, |fact| {
                    fact.bytes(metadata::NAME, key);
                    fact.bytes(metadata::STRING, value);
                });
            })?;
        }
        Ok(())
    }

    fn tracks<K>(&mut self, trace: &Trace<K>, layout: &Layout) -> io::Result<()> {
        for process in &trace.processes {
            self.add_one(packet::TRACK_DESCRIPTOR, |descriptor| {
                descriptor.int(track::UUID, process_uuid(process.pid));
                descriptor.nested(track::PROCESS, |it| {
                    it.int(track::PID, process.pid);
                    it.bytes(track::PROCESS_NAME, &process.name);
                });
            })?;
        }
        for (index, lane) in layout.lanes.iter().enumerate() {
            self.add_one(packet::TRACK_DESCRIPTOR, |descriptor| {
                descriptor.int(track::UUID, lane_uuid(index));
                descriptor.nested(track::THREAD, |it| {
                    it.int(track::PID, lane.pid).int(track::TID, lane.tid);
                    it.bytes(track::THREAD_NAME, &lane.name);
                });
            })?;
        }
        Ok(())
    }

    /// Viewers sort events by time and keep the file's order in a tie, so only the events of one
    /// lane need to be in order.
    fn slices<K>(
        &mut self,
        trace: &Trace<K>,
        layout: &Layout,
        describe: impl Fn(&K, &mut Label),
    ) -> io::Result<()> {
        let flows = Flows::new(trace);
        let mut texts = Texts::default();
        let mut label = Label::default();
        let mut fields = Message::default();
        let mut open = vec![Vec::<usize>::new(); layout.lanes.len()];
        let end = |packets: &mut Self, index: usize| {
            let time = trace.slices[index].end;
            let uuid = lane_uuid(layout.lane_of[index]);
            packets.event(time, uuid, event::END, &[], |it| {
                flows.add_to_end(index, it)
            })
        };
        for &index in &layout.order {
            let slice = &trace.slices[index];
            let lane = layout.lane_of[index];
            while let Some(over) = open[lane].pop_if(|it| trace.slices[*it].end <= slice.start) {
                end(self, over)?;
            }
            open[lane].push(index);
            label.clear();
            describe(&slice.key, &mut label);
            texts.spell(&label, &mut fields);
            self.event(
                slice.start,
                lane_uuid(lane),
                event::BEGIN,
                &texts.new.0,
                |event| {
                    event.0.extend_from_slice(&fields.0);
                    flows.add_to_begin(index, event);
                },
            )?;
        }
        let mut rest = open.iter().flat_map(|stack| stack.iter().rev());
        rest.try_for_each(|&index| end(self, index))
    }

    fn counter(&mut self, counter: &Counter, uuid: u64) -> io::Result<()> {
        self.add_one(packet::TRACK_DESCRIPTOR, |descriptor| {
            descriptor.int(track::UUID, uuid);
            descriptor.int(track::PARENT_UUID, process_uuid(counter.pid));
            descriptor.bytes(track::NAME, format!("{} {}", counter.name, counter.series));
            descriptor.bytes(track::COUNTER, []);
        })?;
        counter.samples.iter().try_for_each(|&(time, value)| {
            let fill = |event: &mut Message| _ = event.int(event::COUNTER_VALUE, value);
            self.event(time, uuid, event::COUNTER, &[], fill)
        })
    }

    fn event(
        &mut self,
        time: Nanos,
        uuid: u64,
        kind: u8,
        new_texts: &[u8],
        fill: impl FnOnce(&mut Message),
    ) -> io::Result<()> {
        self.add(|packet| {
            packet.int(packet::TIMESTAMP, time.0);
            if !new_texts.is_empty() {
                packet.bytes(packet::INTERNED_DATA, new_texts);
            }
            packet.nested(packet::TRACK_EVENT, |event| {
                fill(event.int(event::TYPE, kind).int(event::TRACK_UUID, uuid));
            });
        })
    }

    /// Adds a packet that holds one message.
    fn add_one(&mut self, field: u32, fill: impl FnOnce(&mut Message)) -> io::Result<()> {
        self.add(|packet| _ = packet.nested(field, fill))
    }

    fn add(&mut self, fill: impl FnOnce(&mut Message)) -> io::Result<()> {
        let on_sequence = |packet: &mut Message| fill(packet.int(packet::SEQUENCE_ID, 1u8));
        if self.batch.nested(packet::IN_TRACE, on_sequence).0.len() < BATCH_BYTES {
            return Ok(());
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.batch.0.is_empty() {
            return Ok(());
        }
        let next = Message(Vec::with_capacity(2 * BATCH_BYTES));
        let sent = self.out.send(std::mem::replace(&mut self.batch, next));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// The arrows that each event cites. An arrow's id is its index plus one.
///
/// A flow runs from the earlier event that cites it to the later. So it leaves its source's begin,
/// and reaches its target's begin if that is later, or else its target's end.
struct Flows {
    /// By slice.
    outgoing: Groups,
    /// By twice the slice's index for its begin, and by one more for its end.
    incoming: Groups,
}

impl Flows {
    fn new<K>(Trace { slices, arrows, .. }: &Trace<K>) -> Self {
        let sources = arrows.iter().map(|arrow| arrow.from.slice.0);
        let targets = Vec::from_iter(arrows.iter().map(|Arrow { from, to, .. }| {
            let is_at_end = slices[to.slice.0].start <= slices[from.slice.0].start;
            2 * to.slice.0 + usize::from(is_at_end)
        }));
        Self {
            outgoing: Groups::of(slices.len(), sources.zip(1..)),
            incoming: Groups::of(2 * slices.len(), targets.iter().copied().zip(1..)),
        }
    }

    fn add_to_begin(&self, slice: usize, event: &mut Message) {
        Self::cite(
            event,
            event::TERMINATING_FLOW_ID,
            self.incoming.get(2 * slice),
        );
        Self::cite(event, event::FLOW_ID, self.outgoing.get(slice));
    }

    fn add_to_end(&self, slice: usize, event: &mut Message) {
        Self::cite(
            event,
            event::TERMINATING_FLOW_ID,
            self.incoming.get(2 * slice + 1),
        );
    }

    fn cite(event: &mut Message, field: u32, ids: &[usize]) {
        for &id in ids {
            event.fixed(field, id as u64);
        }
    }
}

/// Gives categories and keys their numbers. Names and values are mostly one task's, and get none.
#[derive(Default)]
struct Texts {
    /// By the field of `InternedData` that defines them.
    tables: [FxHashMap<Box<str>, u64>; interned::ANNOTATION_NAMES as usize + 1],
    last_id: u64,
    /// The definitions that the last label needs.
    new: Message,
}

impl Texts {
    /// Replaces `fields` with those of a track event that shows `label`.
    fn spell(&mut self, label: &Label, fields: &mut Message) {
        self.new.0.clear();
        fields.0.clear();
        let category = self.id(interned::CATEGORIES, label.category);
        fields.int(event::CATEGORY_IID, category);
        fields.bytes(event::NAME, label.name());
        for (key, value) in &label.args {
            fields.nested(event::ANNOTATION, |it| {
                let name = self.id(interned::ANNOTATION_NAMES, key);
                it.int(annotation::NAME_IID, name);
                match value {
                    Value::Flag(flag) => it.int(annotation::BOOL, *flag),
                    Value::Number(number) => it.int(annotation::UINT, *number),
                    Value::Signed(number) => it.int(annotation::INT, number.cast_unsigned()),
                    Value::Time(time) => {
                        it.fixed(annotation::DOUBLE, (time.0 as f64 / 1e3).to_bits())
                    }
                    Value::Text(range) => it.bytes(annotation::STRING, label.stored(range)),
                };
            });
        }
    }

    fn id(&mut self, field: u32, text: &str) -> u64 {
        let table = &mut self.tables[field as usize];
        if let Some(&id) = table.get(text) {
            return id;
        }
        self.last_id += 1;
        let id = self.last_id;
        table.insert(text.into(), id);
        let define = |it: &mut Message| _ = it.int(interned::IID, id).bytes(interned::TEXT, text);
        self.new.nested(field, define);
        id
    }
}
