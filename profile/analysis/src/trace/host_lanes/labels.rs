//! What a trace says about a span: its arguments, its date, and what could not be drawn.

use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use serde_json::{Map, Value, json};
use simpler_capture::log::Span;
use simpler_capture::rows::Rows;

use super::{node_leaf, task};
use simpler_capture::log::attributes::{DISPATCH_ID, GROUP_INDEX, WORKER_ID};

use crate::model::span_log::SpanLog;
use crate::trace::chrome::EXACT_IN_A_DOUBLE;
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
        let [group, worker] =
            [GROUP_INDEX, WORKER_ID].map(|key| span.get(key).map_or(-1, i128::from));
        let id = span.get(DISPATCH_ID).unwrap_or(0);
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
    let anchors = log.anchors.iter().map(|anchor| {
        let [mono, wall] = [anchor.mono, anchor.wall].map(|time| time.0.to_string());
        json!({"pid": anchor.pid, "mono_ns": mono, "wall_ns": wall})
    });
    trace.top_level("clockAnchors", Rows(|| anchors.clone()));
}

/// An entry of `unalignedDeviceSpans`.
#[derive(Serialize)]
struct Unaligned<'a> {
    name: &'a str,
    ts_ns: u64,
    dur_ns: u64,
    pid: u32,
    tid: u32,
    inv: u64,
    hid: String,
    depth: u32,
    attrs: Map<String, Value>,
}

/// Adds `unalignedDeviceSpans`, which lists these spans.
pub(crate) fn add_unaligned<'a, K>(
    trace: &mut Trace<K>,
    spans: impl Iterator<Item = Span<'a>> + Clone,
) {
    let value = |text: &str| match text.parse::<i64>() {
        Ok(number) if number.unsigned_abs() <= EXACT_IN_A_DOUBLE => Value::from(number),
        _ => Value::from(text),
    };
    let spans = spans.map(|span| Unaligned {
        name: span.name,
        ts_ns: span.ts.0,
        dur_ns: span.dur.0,
        pid: span.pid,
        tid: span.tid,
        inv: span.inv,
        hid: format!("{:x}", span.hid),
        depth: span.depth,
        attrs: (attributes(&span).into_iter())
            .map(|(key, text)| (key.to_owned(), value(text)))
            .chain([("raw".to_owned(), span.attributes.into())])
            .collect(),
    });
    trace.top_level("unalignedDeviceSpans", Rows(|| spans.clone()));
}

/// The attributes that can be keys of a JSON object beside our own.
fn attributes<'a>(span: &Span<'a>) -> Vec<(&'a str, &'a str)> {
    let mut pairs: Vec<_> = span.pairs().collect();
    pairs.retain(|(key, _)| !key.is_empty() && !OWN_KEYS.contains(key));
    pairs.sort_by_key(|&(key, _)| key);
    pairs.dedup_by_key(|&mut (key, _)| key);
    pairs
}
