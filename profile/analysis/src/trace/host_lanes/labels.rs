//! What a trace says about a span: its arguments, its date, and what could not be drawn.

use std::time::{Duration, UNIX_EPOCH};

use simpler_capture::json::Emitter;
use simpler_capture::log::Span;

use super::{node_leaf, task};
use crate::model::span_log::SpanLog;
use crate::trace::{Label, Trace};

/// The keys that are not attributes. An attribute with one of them shows only in the raw text.
const OWN_KEYS: [&str; 9] = [
    "inv",
    "hid",
    "depth",
    "attrs",
    "raw",
    "os_tid",
    "dispatch_key",
    "wall_ts_ns",
    "wall_time",
];
/// Viewers read numbers as doubles, which hold no more than this exactly.
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

/// Fills the label of the span with this index.
pub(crate) fn describe(log: &SpanLog, index: usize, label: &mut Label) {
    let span = log.span(index);
    let on_device = span.on_device_clock();
    label.title(if on_device { "device" } else { "host" }, span.name);
    label.number("inv", span.inv);
    label.text("hid", format_args!("{:x}", span.hid));
    label.number("depth", span.depth);
    label.text("attrs", span.attributes);
    label.number("os_tid", span.tid);
    for (key, value) in attributes(&span) {
        match value.parse() {
            Ok(number) => label.signed(key.to_owned(), number),
            Err(_) => label.text(key.to_owned(), value),
        }
    }
    if node_leaf(&span) == Some("dispatch")
        && let Some((pid, run, slot)) = task(&span)
    {
        let [group, worker, id] = [
            ("group_index", "-1"),
            ("worker_id", "-1"),
            ("dispatch_id", "0"),
        ]
        .map(|(key, default)| span.attribute(key).unwrap_or(default));
        label.text(
            "dispatch_key",
            format_args!("dispatch:{pid}:{run}:{slot}:{group}:{worker}:{id}"),
        );
    }
    if !on_device && let Some(wall) = log.wall_time(span.pid, span.ts) {
        let date = UNIX_EPOCH + Duration::from_nanos(wall.0);
        label.text("wall_ts_ns", wall.0);
        label.text("wall_time", humantime::format_rfc3339_nanos(date));
    }
}

/// Adds `clockAnchors`, if the log has any.
pub(crate) fn add_anchors<K>(log: &SpanLog, trace: &mut Trace<K>) {
    if log.anchors.is_empty() {
        return;
    }
    let anchors = array(&log.anchors, |json, anchor| {
        json.raw("{\"pid\":").int(anchor.pid);
        json.raw(",\"mono_ns\":").quoted_int(anchor.mono.0);
        json.raw(",\"wall_ns\":").quoted_int(anchor.wall.0).raw("}");
    });
    trace.top_level("clockAnchors", anchors);
}

/// Adds `unalignedDeviceSpans`, which lists these spans.
pub(crate) fn add_unaligned<'a, K>(trace: &mut Trace<K>, spans: impl Iterator<Item = Span<'a>>) {
    let spans = array(spans, |json, span| {
        json.raw("{\"name\":").string(span.name);
        json.raw(",\"ts_ns\":").int(span.ts.0);
        json.raw(",\"dur_ns\":").int(span.dur.0);
        json.raw(",\"pid\":").int(span.pid);
        json.raw(",\"tid\":").int(span.tid);
        json.raw(",\"inv\":").int(span.inv);
        json.raw(",\"hid\":").string(&format!("{:x}", span.hid));
        json.raw(",\"depth\":").int(span.depth);
        json.raw(",\"attrs\":{\"raw\":").string(span.attributes);
        for (key, value) in attributes(&span) {
            json.raw(",").string(key).raw(":");
            match value.parse::<i64>() {
                Ok(number) if number.unsigned_abs() <= EXACT_IN_A_DOUBLE => json.int(number),
                _ => json.string(value),
            };
        }
        json.raw("}}");
    });
    trace.top_level("unalignedDeviceSpans", spans);
}

/// The attributes that can be keys of a JSON object beside our own.
fn attributes<'a>(span: &Span<'a>) -> Vec<(&'a str, &'a str)> {
    let mut pairs: Vec<_> = span.pairs().collect();
    pairs.retain(|(key, _)| !key.is_empty() && !OWN_KEYS.contains(key));
    pairs.sort_by_key(|&(key, _)| key);
    pairs.dedup_by_key(|&mut (key, _)| key);
    pairs
}

fn array<T>(
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Emitter<&mut Vec<u8>>, T),
) -> String {
    let mut text = Vec::new();
    let mut json = Emitter::new(&mut text);
    let rows = json.rows(items, |json, item| {
        write(json, item);
        Ok(())
    });
    let written = rows.map(drop).and_then(|()| json.finish());
    written.expect("writing to a Vec cannot fail");
    String::from_utf8(text).expect("an emitter writes only text")
}
