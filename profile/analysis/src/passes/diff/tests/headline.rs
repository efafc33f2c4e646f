//! The headline, its reason and the gate are about the same length.

use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::*;
use crate::render::{Language, diff::failure};

/// A step, a length of it, its microseconds in A and in B, and whether that is beyond its noise.
type Length = (&'static str, &'static str, [u64; 2], bool);

/// The lines from the headline on, and the gate's message.
fn words(lengths: &[Length], fail_above: Option<f64>) -> (Vec<String>, String) {
    // The makespans differ, so there is an explanation of them.
    let [a, b] = [10, 100].map(|gap| side([round(&chain(gap))]));
    let mut report = compare(&a, &b);
    let figure = |&(step, name, times, is_sure): &Length| {
        let mut figure = Figure {
            part: Some(step.to_owned()),
            is_length: true,
            ..Figure::new(Kind::Span, name, times.map(|us| Series::of([us * 1000])))
        };
        figure.set_spread(is_sure.then_some(super::super::noise::Spread::NONE));
        figure.judge(MIN_CHANGE, FALSE_ALARM);
        figure
    };
    report.figures = lengths.iter().map(figure).collect();
    report.fail_above_percent = fail_above;
    report.gate = fail_above.map(|it| Gate::decide(&report, [&a, &b], &[], it, Judge::Length));
    let text = report.to_string();
    let lines = text.lines().skip_while(|it| !it.starts_with("B "));
    let message = failure(&report, Language::CommandLine).unwrap_or_default();
    (lines.map(str::to_owned).collect(), message)
}

fn assert_starts(text: &str, start: &str) {
    assert!(text.starts_with(start), "{text}");
}

#[test]
fn a_change_on_the_host_does_not_lose_to_a_noisy_makespan() {
    let mut lengths = [
        ("step5", MAKESPAN, [400, 440], false),
        ("step6", MAKESPAN, [500, 370], false),
        ("step7", MAKESPAN, [490, 440], false),
        ("step7", DEVICE_WALL, [800, 700], false),
        ("step7", RUN, [37_000, 1100], false),
    ];
    let (lines, _) = words(&lengths, None);
    assert_starts(&lines[0], "B may be shorter: step7 chip.run -97.0% (");
    let why = "  Why in step7: -35.8 ms on the host, -100 us on the device.";
    assert_eq!(lines[1], why);
    assert_starts(&lines[2], "B may be longer: step5 makespan +10.0% (");

    lengths.iter_mut().for_each(|it| it.2.reverse());
    let (lines, message) = words(&lengths, Some(5.0));
    assert_starts(&lines[0], "B may be longer: step7 chip.run +3263.6% (");
    assert!(
        message.contains("noise: step7 chip.run +3263.6%"),
        "{message}"
    );

    lengths.iter_mut().for_each(|it| it.3 = true);
    let (lines, message) = words(&lengths, Some(5.0));
    assert_starts(&lines[0], "B is longer: step7 chip.run +3263.6% (");
    assert_starts(&message, "slower by more than 5%: step7 chip.run +3263.6%");
    assert!(message.ends_with("+35.8 ms on the host, +100 us on the device"));
}

#[test]
fn a_sure_change_comes_first_and_the_gates_length_is_never_left_out() {
    let noisy = ("step5", MAKESPAN, [100, 200], false);
    let (lines, _) = words(&[noisy, ("step7", RUN, [1000, 800], true)], None);
    assert_starts(&lines[0], "B is shorter: step7 chip.run -20.0% (");
    assert_starts(&lines[1], "B may be longer: step5 makespan +100.0% (");

    let (lines, message) = words(&[noisy, ("step7", RUN, [1000, 1070], true)], Some(10.0));
    assert_starts(&lines[0], "B is longer: step7 chip.run +7.0% (");
    let names_it = |it: &String| it.starts_with("B may be longer: step5 makespan +100.0% (");
    assert!(lines.iter().any(names_it), "{lines:?}");
    assert!(
        message.contains("noise: step5 makespan +100.0%;"),
        "{message}"
    );

    // The makespan rose most for its weight, but only the other length is over the limit.
    let within = ("step5", MAKESPAN, [100, 109], true);
    let (lines, message) = words(&[within, ("step7", RUN, [1000, 1120], true)], Some(10.0));
    assert_starts(&lines[0], "B is longer: step7 chip.run +12.0% (");
    assert_starts(&message, "slower by more than 10%: step7 chip.run +12.0%");
}
