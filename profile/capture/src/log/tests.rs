use proptest::prelude::*;

use super::*;
use crate::input::tests::gzip;
use crate::trials::{damaged, seeded};

const LOG: &str = "\
[mono_ns=1][T0x1][TIMING] emit_host_span: [STRACE] v=1 pid=7 tid=8 inv=1 hid=ab depth=1 name=chip.run.bind ts=100 dur=250 \n\
[mono_ns=2][T0x1][TIMING] emit_host_span: [STRACE] v=1 pid=7 tid=8 inv=1 hid=ab depth=2 name=chip.run.runner_run.device_wall ts=0 dur=4321 clk=dev\n\
[mono_ns=3][T0x1][TIMING] emit_host_span: [STRACE] v=1 pid=7 tid=8 inv=1 hid=ab depth=0 name=chip.run ts=90 dur=98765 \n";
const SPANS: [&str; 3] = [
    "chip.run.bind 250 ",
    "chip.run.runner_run.device_wall 4321 clk=dev",
    "chip.run 98765 ",
];

/// Each span as its name, duration and attributes.
fn read(log: impl AsRef<[u8]>) -> (Vec<String>, Skipped) {
    let mut spans = Vec::new();
    let skipped = read_spans(log.as_ref(), |span| {
        spans.push(format!("{} {} {}", span.name, span.dur.0, span.attributes));
    });
    (spans, skipped.unwrap())
}

fn each_line(wrap: impl Fn(&str) -> String) -> String {
    LOG.lines().map(wrap).collect()
}

#[test]
fn surroundings_do_not_change_the_spans() {
    for log in [
        LOG.to_owned(),
        LOG.replace('\n', "\r\n"),
        LOG.replace('\n', "\r"),
        LOG.replace('\n', ""),
        LOG.replace(" \n", "\n"),
        LOG.replace("STRACE", "\x1b[01;31m\x1b[KSTRACE\x1b[m\x1b[K"),
        LOG.replace("[STRACE]", "\x1b[STRACE]"),
        format!("turn [STRACE] markers on\n{LOG}"),
        each_line(|line| format!("2026-01-02T03:04:05Z [rank0] {line}\n")),
        each_line(|line| format!("\x1b[32m{line}\x1b[0m\n")),
        each_line(|line| format!("{{\"log\":\"{line}\\n\",\"stream\":\"stderr\"}}\n")),
        each_line(|line| format!("{{\"log\":\"{}\"}}\n", line.replace('=', "\\u003d"))),
        each_line(|line| format!("{line}\x1b(B\x1b[m\n")),
        each_line(|line| {
            let inner = serde_json::json!({ "message": format!("{line}\n") });
            format!("{}\n", serde_json::json!({ "log": inner.to_string() }))
        }),
        format!("E   stderr=b'{}'\n", LOG.replace('\n', "\\n")),
        each_line(|line| format!("\0\u{1}é{line}\n")),
    ] {
        assert_eq!(
            read(&log),
            (SPANS.map(String::from).into(), Skipped::default()),
            "{log}"
        );
    }
}

#[test]
fn records_are_found_across_chunks_on_one_endless_line() {
    let log = format!(
        "{}{}",
        "x".repeat(300_000),
        LOG.replace('\n', "").repeat(3000)
    );
    let (spans, skipped) = read(log);
    assert_eq!(spans, SPANS.repeat(3000));
    assert_eq!(skipped, Skipped::default());
}

#[test]
fn a_log_cut_anywhere_is_never_misread() {
    for length in 0..LOG.len() {
        let cut = &LOG[..length];
        let (spans, skipped) = read(cut);
        assert_eq!(spans, SPANS[..spans.len()], "{cut}");
        let reported = skipped.damaged.map_or(0, |damaged| damaged.count) as usize;
        assert_eq!(spans.len() + reported, cut.lines().count(), "{cut}");
    }
}

#[test]
fn a_record_cut_anywhere_before_more_of_the_log_is_never_misread() {
    for length in 0..LOG.len() {
        for joint in ["", "\n", "\r\n", "\0\0", "Killed\n"] {
            let log = format!("{}{joint}{LOG}", &LOG[..length]);
            let (spans, _) = read(&log);
            let (before, after) = spans.split_at(spans.len() - SPANS.len());
            assert_eq!(after, SPANS, "{log}");
            for (found, written) in before.iter().zip(SPANS) {
                // Text that ends a line cannot be told from attributes.
                assert!(
                    found.split(' ').take(2).eq(written.split(' ').take(2)),
                    "{log}"
                );
            }
        }
    }
}

#[test]
fn anchors_bind_phases_and_drops_are_read_unless_cut() {
    let log = "\
[mono_ns=1][T0x1][TIMING] clock_anchor: [CLOCK_ANCHOR] v=1 pid=7 mono_ns=5 wall_ns=1800000000123456789
[mono_ns=2][T0x1][TIMING] f: [a.cpp:3] bind phase=gm_heap start_ns=10 dur_ns=240 \n\
[mono_ns=3][T0x1][TIMING] f: [a.cpp:3] bind phase=args start_ns=20 dur_ns=15 bytes=64
[mono_ns=4][T0x1][ERROR] host_log_drops: [HOSTLOG_DROPS] v=1 pid=7 new=2 total=12 queue_full=12
";
    let phase = |phase, start, dur, attributes| Record::BindPhase {
        phase,
        start: Nanos(start),
        dur: Nanos(dur),
        attributes,
    };
    let written = [
        Record::Anchor(ClockAnchor {
            pid: 7,
            mono: Nanos(5),
            wall: Nanos(1_800_000_000_123_456_789),
        }),
        phase("gm_heap", 10, 240, ""),
        phase("args", 20, 15, "bytes=64"),
        Record::Drops { pid: 7, total: 12 },
    ];
    let count = |log: &str| {
        let mut count = 0;
        let skipped = read_records(log.as_bytes(), |record| {
            assert_eq!(*record, written[count], "{log}");
            count += 1;
        });
        count + usize::from(skipped.unwrap().damaged.is_some())
    };
    assert_eq!(count(&log.replace('\n', "")), written.len());
    for length in 0..=log.len() {
        assert_eq!(count(&log[..length]), log[..length].lines().count());
    }
}

#[test]
fn a_last_line_with_no_end_is_read_only_if_its_attributes_are_sure_to_be_whole() {
    for (name, attributes, spans) in [
        ("chip.run", "slot_id=0 run_epoch=12", 1),
        ("chip.run", "slot_id=0 run_epoch=1", 0),
        ("node.submit", "run_id=12", 0),
        ("node.submit", "", 0),
    ] {
        let fields = format!("v=1 pid=1 tid=1 inv=12 hid=0 depth=0 name={name} ts=1 dur=2");
        let (found, _) = read(format!("[STRACE] {fields} {attributes}"));
        assert_eq!(found.len(), spans, "{name} {attributes}");
    }
}

#[test]
fn attributes_survive_a_json_string() {
    let line = r#"[STRACE] v=1 pid=1 tid=1 inv=0 hid=0 depth=0 name=ext.a.b ts=1 dur=2 k="a\b<""#;
    let wrapped = serde_json::json!({ "log": line }).to_string();
    let (spans, _) = read(wrapped.replace('<', "\\u003c"));
    assert_eq!(spans, [r#"ext.a.b 2 k="a\b<""#]);
}

#[test]
fn a_number_that_does_not_fit_or_has_a_sign_is_skipped() {
    for dur in ["18446744073709551616", "-1", "+1", "1e3", ""] {
        let (spans, skipped) = read(LOG.replace("dur=250", &format!("dur={dur}")));
        assert_eq!(spans, SPANS[1..]);
        assert_eq!(skipped.damaged.unwrap().count, 1);
    }
}

#[test]
fn an_endless_input_is_refused() {
    let limits = read::Limits {
        records: 100,
        barren_bytes: 1 << 20,
    };
    let refusal = |text: &mut dyn std::io::Read| {
        let result = read::read_within(limits, text, &mut |_| ());
        result.unwrap_err().to_string()
    };
    assert!(refusal(&mut std::io::repeat(0)).starts_with("1 MiB of it hold no record"));
    assert!(refusal(&mut LOG.repeat(34).as_bytes()).contains("over 100 records"));
}

#[test]
fn a_number_cut_before_more_text_is_skipped_with_its_line() {
    let cut = LOG.strip_suffix("765 \n").unwrap();
    for rest in [
        "\n",
        "[mono_ns=9][T0x1][INFO] f: next\n",
        "Killed\n",
        "\0\0",
    ] {
        let (spans, skipped) = read(format!("{cut}{rest}"));
        assert_eq!(spans, SPANS[..2]);
        let expected = Occurrences {
            count: 1,
            first_line: 3,
        };
        assert_eq!(skipped.damaged, Some(expected));
    }
}

#[test]
fn a_cut_gzip_stream_gives_what_came_before() {
    let packed = gzip(LOG.repeat(2000).as_bytes());
    let (spans, skipped) = read(&packed[..packed.len() / 2]);
    assert!(skipped.ends_early && spans.len() > 100);
    assert_eq!(spans, SPANS.repeat(2000)[..spans.len()]);
}

#[test]
fn another_version_is_counted_and_not_read() {
    let (spans, skipped) = read(LOG.replace("v=1 pid", "v=2 pid"));
    assert!(spans.is_empty());
    assert_eq!(skipped.unknown_version.unwrap().count, 3);
}

#[test]
fn older_names_take_their_present_spelling() {
    for (written, present) in [
        ("run_prepared", "chip.run"),
        ("simpler_run.bind", "chip.run.bind"),
        ("simpler_prewarm.build", "chip.prewarm.build"),
        ("l3.submit", "node.submit"),
        ("host.submit", "node.submit"),
        ("pod.submit", "network1.submit"),
        ("hostile.submit", "hostile.submit"),
    ] {
        let log =
            format!("[STRACE] v=1 pid=1 tid=1 inv=1 hid=0 depth=0 name={written} ts=1 dur=2 \n");
        assert_eq!(read(log).0, [format!("{present} 2 ")]);
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn encode_then_read_gives_the_same_span(
        [pid, tid, depth] in any::<[u32; 3]>(),
        [inv, hid, ts, dur] in any::<[u64; 4]>(),
        name in "ext\\.(?s:.){0,5}",
        attributes in "(k=(?s:.){0,12};)?",
    ) {
        let ts = Nanos(ts);
        let dur = Nanos(dur);
        let name = name.as_str();
        let attributes = attributes.as_str();
        let span = Span { pid, tid, inv, hid, depth, name, ts, dur, attributes };
        let mut log = Vec::new();
        encode_span(&mut log, Prefix { mono: ts, thread: hid }, &span);
        let mut matches = Vec::new();
        read_spans(&log[..], |found| matches.push(*found == span)).unwrap();
        prop_assert_eq!(matches, [true]);
    }

    #[test]
    fn damage_costs_only_the_records_it_touches(bytes in damaged(LOG.to_owned())) {
        let (spans, _) = read([LOG.as_bytes(), &bytes, b"\n", LOG.as_bytes()].concat());
        prop_assert_eq!(&spans[..3], SPANS);
        prop_assert_eq!(&spans[spans.len() - 3..], SPANS);
        let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
        for (line, span) in LOG.split_inclusive('\n').zip(SPANS) {
            let copies = spans.iter().filter(|found| *found == span).count();
            prop_assert!(copies >= 2 + usize::from(lines.contains(&line.as_bytes())));
        }
    }
}
