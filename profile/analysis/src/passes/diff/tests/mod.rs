mod figures;
mod gate;
mod headline;
mod noise;
mod parts;

use std::fs;

use fastrand::Rng;
use simpler_abi::{Cycles, Nanos};
use simpler_capture::deps::{Deps, Task};
use simpler_capture::swimlane::{HostSubmit, HostTimeline, Level};
use simpler_capture::{CaptureFile, Place};

use super::*;
use crate::diff::{Options, analyse};
use crate::model::runs::Runs;
use crate::model::sample::Sample;

fn side(rounds: impl IntoIterator<Item = Round>) -> Side {
    Side {
        captures: Vec::from_iter(rounds),
        ..Side::default()
    }
}

fn round(sample: &Sample) -> Round {
    Round::new(&sample.capture()).unwrap().0
}

fn compare(a: &Side, b: &Side) -> Report {
    Report::new([a, b], Limits::default()).unwrap()
}

fn gate(a: &Side, b: &Side, limit: f64) -> GateStatus {
    let limits = Limits {
        fail_above: Some(limit),
        ..Limits::default()
    };
    Report::new([a, b], limits).unwrap().gate.unwrap().outcome
}

/// A capture of which only the makespan is known.
fn of_length(makespan_ns: u64) -> Round {
    let mut round = Round::default();
    round.breakdown.makespan_ns = makespan_ns;
    round
}

fn repeating(mut round: Round, seed: u64) -> Round {
    round.provenance.clock = Some("virtual".into());
    round.seed = Some(seed);
    round.repeats = true;
    round
}

fn names(report: &Report, verdict: Movement) -> Vec<&str> {
    report.with(verdict).map(|it| it.name.as_str()).collect()
}

/// Two tasks in a chain, of 100 and of 200 ticks, with this gap between them.
fn chain(gap: u64) -> Sample {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [1, 10, 110, 111])]);
    sample.task(1, 2, &[0], &[(1, [110, 110 + gap, 310 + gap, 400])]);
    sample
}

/// A run for each of these times in `bind`, with 1000 us besides and a `validate` of `short` ns.
fn log(hid: &str, first_inv: u64, binds: &[u64], short: u64) -> String {
    let run = |(inv, bind): (u64, &u64)| {
        let spans = [
            (".bind", bind * 1000),
            (".validate", short),
            ("", (bind + 1000) * 1000),
        ];
        spans.map(|(leaf, dur)| {
            let fields = format!("inv={inv} hid={hid} depth=0 name=chip.run{leaf} ts=0 dur={dur}");
            format!("[STRACE] v=1 pid=1 tid=1 {fields} \n")
        })
    };
    (first_inv..).zip(binds).flat_map(run).collect()
}

fn compare_logs(logs: [&str; 2], choose: impl Fn(&mut Options<'_>)) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    for (path, log) in paths.iter().zip(logs) {
        fs::write(path, log).unwrap();
    }
    let mut options = Options::new(&paths[0], &paths[1]);
    choose(&mut options);
    analyse(options)
}

const BINDS: [u64; 10] = [9000, 500, 502, 498, 501, 499, 500, 503, 497, 500];

/// A log whose runs each have a pid, a time on the host and one on the device, in microseconds.
fn device_log(runs: &[[u64; 3]], attributes: &str) -> String {
    let run = |(inv, [pid, host, device]): (u64, &[u64; 3])| {
        let start = format!("[STRACE] v=1 pid={pid} tid=1 inv={inv} hid=a depth=0 name=chip.run");
        format!(
            "{start}.runner_run.device_wall ts=0 dur={device}000 clk=dev\n\
             {start} ts=0 dur={host}000 {attributes}\n"
        )
    };
    (1..).zip(runs).map(run).collect()
}
