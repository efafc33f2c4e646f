//! Runs whose true times are known, recorded on clocks that are each out in their own way.

use simpler_abi::Nanos;
use simpler_capture::nodes::{DispatchIdentity, NodeClock, RoundTrip};
use simpler_capture::swimlane::{ClockAnchors, ClockReading};
use tempfile::TempDir;

use super::*;

/// The true time, in microseconds, at which the first span begins.
const ZERO: u64 = 1_000_000;

/// An offset in seconds, and a drift in parts per thousand.
#[derive(Clone, Copy)]
struct Clock(u64, u64);

const ROOT: Clock = Clock(0, 0);

impl Clock {
    /// Its nanoseconds, so many true microseconds after [`ZERO`].
    fn at(self, micros: u64) -> u64 {
        self.0 * 1_000_000_000 + (ZERO + micros) * (1000 + self.1)
    }

    fn span(
        self,
        pid: u64,
        inv: u64,
        name: &str,
        [start, end]: [u64; 2],
        attributes: &str,
    ) -> String {
        let ts = self.at(start);
        let dur = self.at(end) - self.at(start);
        format!(
            "[STRACE] v=1 pid={pid} tid={pid} inv={inv} hid=0 depth=0 name={name} ts={ts} \
             dur={dur} {attributes}\n"
        )
    }
}

/// Writes two runs of a group of two chips. Run `k` is submitted at `1000 k`, its `runner_run` is
/// 100 to 900 after that, and rank `r` has a task from `200 + 100 r` to 700. The host's pids are
/// the same on any node, and those of the device's groups too.
fn write_host(folder: &Path, host: Clock, edit: impl Fn(usize, &mut Swimlane)) {
    let mut log = String::new();
    for (index, rank) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let at = |micros: u64| 1000 * index + micros;
        let run = index + 1;
        let pid = 3 + rank;
        let task = format!("run_id={run} task_slot=0 worker_id={rank} dispatch_id={run}");
        let spans = [
            (1, "node.submit", [0, 10], rank == 0),
            (1, "node.dispatch", [20 + 10 * rank, 25 + 10 * rank], true),
            (pid, "node.accept", [50, 60], true),
            (pid, "chip.run.runner_run", [100, 900], true),
            (pid, "chip.run", [70, 950], true),
        ];
        for (pid, name, times, _) in spans.into_iter().filter(|span| span.3) {
            log += &host.span(pid, run, name, times.map(at), &task);
        }
        let wall = "chip.run.runner_run.device_wall";
        log += &ROOT.span(pid, run, wall, [0, 500], "clk=dev");

        let device = Clock(500 + 77 * rank, 20 + 30 * rank);
        let mut swimlane = swimlane(1_000_000_000);
        swimlane.level = Level::OrchestratorPhases;
        let start = 200 + 100 * rank;
        let stamps = [start, start, start, 700, 700].map(|it| device.at(at(it)));
        add_row(&mut swimlane, id(0), 0, stamps);
        // The counter is read off the middle of each round trip, by nearly all that is possible.
        let reading = |micros| {
            let (time, cycles) = (host.at(at(micros)), device.at(at(micros)));
            let before = Nanos(time - 10);
            let after = Nanos(time + 390 + 200 * rank);
            [ClockReading {
                before,
                raw: cycles,
                cycles: Cycles(cycles),
                after,
            }]
        };
        swimlane.clock_anchors = Some(ClockAnchors::from_counter(&reading(90), &reading(910)));
        edit(rank as usize, &mut swimlane);
        let folder = folder.join(format!("rank{rank}/d{index}"));
        fs::create_dir_all(&folder).unwrap();
        swimlane
            .write(&folder.join(CaptureFile::Swimlane.name()))
            .unwrap();
        let identity = DispatchIdentity {
            schema_version: 1,
            run_id: run,
            group_index: rank as u32,
            group_size: 2,
            endpoint_dispatch_id: run,
            host_pid: Some(pid as u32),
            ..DispatchIdentity::default()
        };
        identity.write(&folder).unwrap();
    }
    fs::write(folder.join(CaptureFile::Log.name()), log).unwrap();
}

fn one_host(edit: impl Fn(usize, &mut Swimlane)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write_host(folder.path(), ROOT, edit);
    folder
}

/// The root dispatches to each node at 0, and the node takes that at 5.
fn two_nodes() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let mut log = String::new();
    for (node, clock) in [(0, Clock(9000, 10)), (1, Clock(40, 70))] {
        let folder = root.path().join(format!("node{node}"));
        write_host(&folder, clock, |_, _| {});
        let task = format!("run_id=1 task_slot=0 worker_id={node} dispatch_id=1");
        log += &ROOT.span(1, 1, "network1.dispatch", [0, 1 + u64::from(node)], &task);
        let path = folder.join(CaptureFile::Log.name());
        let accept = clock.span(1, 1, "network1.accept", [5, 6], &task);
        fs::write(&path, fs::read_to_string(&path).unwrap() + &accept).unwrap();
        let trip = |micros| RoundTrip {
            root_before_ns: ROOT.at(micros) - 100,
            node_ns: clock.at(micros),
            root_after_ns: ROOT.at(micros) + 900,
        };
        let host = "h".into();
        let anchors = vec![trip(0), trip(2000)];
        NodeClock {
            version: 1,
            node,
            host,
            anchors,
        }
        .write(&folder)
        .unwrap();
    }
    fs::write(root.path().join(CaptureFile::Log.name()), log).unwrap();
    root
}

fn merged(folder: &TempDir) -> (Merged, Value) {
    let merged = merge_folder(folder.path()).unwrap();
    let trace = read_trace(&folder.path().join("l3_swimlane.json"));
    (merged, trace)
}

/// How far the task of `pid` that lies furthest from its true times does so, in nanoseconds.
fn error_ns(trace: &Value, pid: u64, rank: u64) -> f64 {
    let tasks = Vec::from_iter(events(trace, "X").filter(|it| it["pid"] == pid));
    assert_eq!(tasks.len(), 2, "both captures share the lanes of {pid}");
    let errors = tasks.iter().zip([0.0, 1000.0]).flat_map(|(task, run)| {
        let [start, length] = ["ts", "dur"].map(|key| task[key].as_f64().unwrap());
        [
            start - run - (200 + 100 * rank) as f64,
            start + length - run - 700.0,
        ]
    });
    1000.0 * errors.map(f64::abs).fold(0.0, f64::max)
}

#[test]
fn chips_with_offset_and_drift_land_within_the_stated_uncertainty() {
    let (merged, trace) = merged(&one_host(|_, _| {}));
    for (rank, uncertainty) in [(0, 200), (1, 300)] {
        assert_eq!(merged.captures[2 * rank].uncertainty_ns, Some(uncertainty));
        let error = error_ns(&trace, 100 * rank as u64 + 4, rank as u64);
        assert!((error - (uncertainty - 10) as f64).abs() < 2.0, "{error}");
    }
    assert_eq!(trace["metadata"]["max_uncertainty_ns"], 300);
    assert_eq!(trace["metadata"]["cross_rank_uncertainty_ns"], 500);
    assert!(
        merged
            .to_string()
            .contains("one time axis, to within 300 ns")
    );
    assert_eq!(
        arrows(&trace, "submit→device", 104),
        ["node.submit > task(t0)"; 2]
    );
    assert_eq!(
        arrows(&trace, "launch→device", 4),
        ["chip.run.runner_run > task(t0)"; 2]
    );
    assert_eq!(merged.counts.arrows_by_name["dispatch→accept"], 4);
    // The child's pid is 4, which rank 0's Worker View has.
    assert_eq!(
        slices(&trace, "rank1 / simpler chip child (pid=4)").len(),
        6
    );
    let expected = "rank0/d0 and 3 more: no deps.json in its folder";
    assert!(
        matches!(&merged.warnings[..], [only] if only.starts_with(expected)),
        "{merged:?}"
    );
}

#[test]
fn nodes_add_the_uncertainty_of_their_round_trips() {
    let folder = two_nodes();
    let (report, trace) = merged(&folder);
    for (chip, uncertainty) in [(0, 700), (1, 800), (2, 700), (3, 800)] {
        assert_eq!(report.captures[2 * chip].uncertainty_ns, Some(uncertainty));
        let error = error_ns(&trace, 100 * chip as u64 + 4, chip as u64 % 2);
        assert!(
            500.0 < error && error <= uncertainty as f64,
            "{chip}: {error}"
        );
    }
    assert_eq!(report.counts.arrows_by_name["dispatch→accept"], 2 + 8);
    assert_eq!(report.counts.arrows_by_name["submit→device"], 8);
    assert_eq!(slices(&trace, "node1 / rank1 / Worker View").len(), 2);

    fs::remove_file(folder.path().join("node1/node_clock.json")).unwrap();
    let (report, trace) = merged(&folder);
    assert!(report.warnings[0].starts_with("node1 has no node_clock.json"));
    assert!(!trace["traceEvents"].to_string().contains("node1 / "));
    assert_eq!(trace["metadata"]["trace_status"], "partial");
}

#[test]
fn without_anchors_no_offset_is_guessed() {
    let (merged, trace) = merged(&one_host(|_, swimlane| swimlane.clock_anchors = None));
    assert!(events(&trace, "X").all(|slice| slice["cat"] == "host"));
    assert_eq!(trace["unalignedDeviceSpans"].as_array().unwrap().len(), 4);
    assert_eq!(merged.max_uncertainty_ns, None);
    assert!(merged.warnings.concat().contains("no clock anchors"));
}

#[test]
fn modelled_chips_are_drawn_side_by_side_unless_one_waits_for_the_other() {
    let folder = one_host(|_, swimlane| {
        swimlane.provenance.clock = Some("virtual".into());
        swimlane.level = Level::ScheduleTiming;
        swimlane.tasks.clear();
        add_row(swimlane, id(0), 0, [9, 9, 9, 100_009, 100_009]);
    });
    // In the first run, rank 1 has a task of its own, which begins at 300 us.
    let waiting = folder.path().join("rank1/d0");
    let mut identity = DispatchIdentity::read(&waiting).unwrap().unwrap();
    identity.task_slot = 1;
    identity.write(&waiting).unwrap();
    let span = "[STRACE] v=1 pid=1 tid=1 inv=1 hid=0 depth=0 name=node.virtual_time ts=300000 \
                dur=100000 run_id=1 task_slot=1 clk=dev\n";
    let log = folder.path().join(CaptureFile::Log.name());
    fs::write(&log, fs::read_to_string(&log).unwrap() + span).unwrap();

    let (merged, trace) = merged(&folder);
    for (chip, first) in [("rank0 / Worker View", 0), ("rank1 / Worker View", 300)] {
        let expected =
            [&*format!("{first}"), "420.001"].map(|at| format!("AIC_0: task(t0) {at}+100"));
        assert_eq!(slices(&trace, chip), expected);
    }
    assert!(events(&trace, "X").all(|slice| slice["cat"] != "host"));
    assert!(!merged.warnings.concat().contains("not drawn"));
}

#[test]
fn a_host_log_bounds_a_capture_that_has_no_anchors() {
    let folder = one_host(|_, swimlane| swimlane.clock_anchors = None);
    let own = folder.path().join("rank0/d1");
    let logs = [folder.path().to_owned()];
    let with_log = || {
        let capture = Profile::load(Sources {
            input: Some(&own),
            ..Sources::default()
        })?;
        convert(
            &capture,
            Options {
                host_logs: &logs,
                ..Options::default()
            },
        )
    };
    // By its own clock the task lasts 510 us, and its span 800.
    let report = with_log().unwrap();
    let uncertainty_ns = 145_000;
    assert_eq!(
        report.alignment,
        Some(Alignment::ContainmentSpliced { uncertainty_ns })
    );
    assert_eq!(
        slices(&read_trace(&report.trace), "Worker View"),
        ["AIC_0: task(t0) 1245+510"]
    );

    fs::remove_file(own.join(CaptureFile::DispatchIdentity.name())).unwrap();
    assert!(
        with_log()
            .unwrap_err()
            .to_string()
            .contains("4 runner_run spans could hold")
    );
}

#[test]
fn what_cannot_be_merged_is_named() {
    let low = one_host(|rank, it| it.level = Level::from_number(4 - rank as u8).unwrap());
    let error = merge_folder(low.path()).unwrap_err().to_string();
    assert!(
        error.starts_with("rank1/d0 has swimlane level 3"),
        "{error}"
    );

    let folder = one_host(|_, _| {});
    let path = |name| folder.path().join(name);
    let chosen = |wanted| match merge(folder.path(), wanted, Options::default()) {
        Ok(merged) => Vec::from_iter(merged.captures.into_iter().map(|it| it.folder)).join(" "),
        Err(error) => error.to_string(),
    };
    assert_eq!(chosen(Dispatches::Numbered(1)), "rank0/d1 rank1/d1");
    assert!(chosen(Dispatches::OfTask(3, 0)).ends_with("has run_id 3 and task_slot 0"));
    fs::remove_dir_all(path("rank1/d0")).unwrap();
    assert!(chosen(Dispatches::Numbered(0)).ends_with("there is no rank1/d0"));
    fs::rename(path("rank1/d1"), path("rank1/d0")).unwrap();
    assert!(chosen(Dispatches::Numbered(0)).contains("rank1/d0 is not of the group"));
    assert_eq!(chosen(Dispatches::OfTask(2, 0)), "rank0/d1 rank1/d0");

    let other_run = Clock(7, 0).span(3, 1, "chip.run.runner_run", [100, 900], "");
    fs::write(path("run.log"), other_run).unwrap();
    assert!(
        merged(&folder)
            .0
            .warnings
            .concat()
            .contains("is the log from another run?")
    );
}
