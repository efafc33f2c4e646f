//! `diff` on recordings of steps, as a user makes them.
#![cfg(feature = "dfx")]

use std::path::Path;

use simpler::analysis::diff::{GateStatus, Options, Report, analyse};
use simpler::{CallConfig, Session, SimClock};
use simpler_workloads::synthetic::Shape;

use crate::setups::{Setup, run_synthetic};

/// Records a chain of four tasks for each of these kernel times, in microseconds.
fn record(folder: &Path, kernel_us: [u64; 3]) {
    let worker = Setup::Streamed.worker(SimClock::Virtual, |config| config.clusters = Some(1));
    let session = Session::start(&worker, folder).unwrap();
    for us in kernel_us {
        run_synthetic(&worker, Shape::Chain, 4, 1000 * us, &CallConfig::default());
    }
    session.finish().unwrap();
}

fn gate(a: &Path, b: &Path) -> (GateStatus, Report) {
    let mut options = Options::new(a, b);
    options.limits.fail_above = Some(10.0);
    let report = analyse(options).unwrap();
    (report.gate.as_ref().unwrap().outcome, report)
}

#[test]
fn one_slow_step_fails_the_gate_and_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    // The median step and the longest are the same in both.
    record(&before, [100, 200, 900]);
    record(&after, [150, 200, 900]);

    let (outcome, report) = gate(&before, &after);
    assert_eq!(outcome, GateStatus::Fail, "{report}");
    let why = &report.explanations[0];
    assert_eq!(why.part.as_deref(), Some("step0"));
    let cause = &why.contributions[0];
    assert_eq!((cause.name.as_str(), cause.change_ns), ("step", 200_000));
    assert_eq!(gate(&after, &before).0, GateStatus::Pass);

    // Two steps share a log, and each is compared by its own run in it.
    let (outcome, report) = gate(&before.join("step0"), &before.join("step1"));
    assert_eq!(outcome, GateStatus::Fail);
    let changes = Vec::from_iter(report.lengths().map(|it| it.change_ns));
    assert_eq!(changes, [Some(400_000); 2], "{report}");
    let same = gate(&before.join("step2"), &after.join("step2"));
    assert_eq!(same.0, GateStatus::Pass, "{}", same.1);
}
