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

/// What makes chip 1 wait for chip 0.
#[cfg(feature = "host-strace")]
#[derive(Clone, Copy)]
enum Link {
    HostFunction,
    CallersRead,
}

/// Records graphs with a task of 1 ms on each of these chips. Returns when each began, in milliseconds.
#[cfg(feature = "host-strace")]
fn record_chips(folder: &Path, link: Option<Link>, graphs: &[&[usize]]) -> Vec<u128> {
    use simpler::node::{Args, ChipFunction, SubFunction, Tensor};
    use simpler_workloads::synthetic::{CELL, PROGRAM};

    let worker = crate::nodes::node_with(2, |it| it.chip.sim_clock = SimClock::Virtual);
    let function = ChipFunction::new(simpler::Callable::from(PROGRAM)).unwrap();
    let pass_on = SubFunction::new("pass on", |_| Ok(()));
    let cells = [(); 2].map(|()| Tensor::zeros(simpler::DataType::Uint64, &[CELL]).unwrap());
    let session = Session::start(&worker, folder).unwrap();
    let mut starts = Vec::new();
    for ranks in graphs {
        let outcomes = worker.run(|graph| {
            ranks.iter().try_for_each(|&rank| {
                match link.filter(|_| rank == 1) {
                    Some(Link::HostFunction) => {
                        graph
                            .submit_sub(&pass_on, Args::new().input(&cells[0]).inout(&cells[1]))?;
                    }
                    Some(Link::CallersRead) => drop(cells[0].to_vec::<u64>()?),
                    None => {}
                }
                let scalars = [Shape::Chain as u64, 1, 1, 1_000_000].into_iter();
                let args = scalars.fold(Args::new(), Args::scalar).inout(&cells[rank]);
                graph.submit(&function, rank, args, &CallConfig::default())
            })
        });
        starts.extend(
            outcomes
                .unwrap()
                .iter()
                .map(|it| it.virtual_start.as_millis()),
        );
    }
    drop(session);
    starts
}

#[cfg(feature = "host-strace")]
#[test]
fn modelled_chips_that_wait_for_each_other_do_not_pass_for_chips_side_by_side() {
    let folder = tempfile::tempdir().unwrap();
    let [together, chained, apart] = ["a", "b", "c"].map(|name| folder.path().join(name));
    assert_eq!(record_chips(&together, None, &[&[0, 1, 0]]), [0, 0, 1]);
    assert_eq!(
        record_chips(&chained, Some(Link::HostFunction), &[&[0, 0, 1]]),
        [0, 1, 2]
    );
    assert_eq!(record_chips(&apart, None, &[&[0, 0], &[1]]), [0, 1, 0]);
    let read = folder.path().join("d");
    let starts = record_chips(&read, Some(Link::CallersRead), &[&[0, 0, 1, 0, 1]]);
    assert_eq!(starts, [0, 1, 2, 2, 3]);
    for name in ["", "run.log"] {
        let (outcome, report) = gate(&together.join(name), &chained.join(name));
        assert_eq!(outcome, GateStatus::Fail, "{report}");
        assert!(report.failure.unwrap().contains("node graph +50.0%"));
        let outcome = |a: &Path, b: &Path| gate(&a.join(name), &b.join(name)).0;
        assert_eq!(outcome(&chained, &together), GateStatus::Pass);
        assert_eq!(outcome(&together, &apart), GateStatus::Unsettled);
    }
    // The chips' own captures are alike, so only the log shows the wait.
    std::fs::remove_file(chained.join("run.log")).unwrap();
    assert_eq!(gate(&together, &chained).0, GateStatus::Unsettled);
}
