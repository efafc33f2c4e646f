use super::*;
use crate::input::tests::gzip;

const NESTED: &str = "\
Thread 3: === Orchestrator Profiling: 5 tasks, total=10.000us ===
Thread 3:   task+heap_alloc: 4.000us (40.0%)  work=3.000us wait=1.000us  atomics=7
Thread 3:   lookup+dep     : 6.000us (60.0%)
Thread 3:   avg/task       : 2.000us
Thread 3: === TensorMap Lookup Stats ===
Thread 3:   lookups        : 8, inserts: 5
Thread 3:   chain walked   : total=12, avg=1.5, max=3
Thread 3:   overlap checks : 6, hits=4 (66.7%)
Thread 3: orch_start=100 orch_end=700 orch_cost=12.000us
PTO2 total submitted tasks = 5, already executed 2 tasks
Thread 0: sched_start=90 sched_end(timeout)=1200 sched_cost=22.200us
Thread 0: === Scheduler Phase Breakdown: total=20.500us, 5 tasks ===
Thread 0:   complete       : 8.000us (39.0%)
Thread 0:     poll         : 2.001us (25.0%)  hit=5, miss=15, hit_rate=25.0%
Thread 0: Scheduler failed with rc=-100
Thread 0:   dispatch       : 12.500us (61.0%)
Thread 0:     poll         : 1.000us (8.0%)
Thread 0: Scheduler summary: total_time=20.500us, loops=40, tasks_scheduled=5
";

fn read(text: &str) -> DeviceLog {
    DeviceLog::read(text.as_bytes()).unwrap()
}

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> Counts {
    pairs.map(|(name, count)| (name.to_owned(), count)).into()
}

#[test]
fn nested_phases_and_the_tensor_map_are_read() {
    let log = read(NESTED);
    assert_eq!(
        (log.runs.len(), log.damaged, log.runs[0].submitted),
        (1, None, Some(5))
    );
    let [orchestrator, scheduler] =
        [(Role::Orchestrator, 3), (Role::Scheduler, 0)].map(|it| &log.runs[0].threads[&it]);
    assert_eq!(
        [
            orchestrator.tasks,
            orchestrator.total_ns,
            orchestrator.elapsed_ns
        ],
        [5, 10_000, 12_000].map(Some)
    );
    assert_eq!(
        orchestrator.phases[0].counts,
        counts([("work_ns", 3000), ("wait_ns", 1000), ("atomics", 7)])
    );
    assert_eq!(
        orchestrator.tensor_map,
        counts([
            ("lookups", 8),
            ("inserts", 5),
            ("walked", 12),
            ("longest", 3),
            ("overlap_checks", 6),
            ("overlaps", 4)
        ])
    );
    let phases = Vec::from_iter(scheduler.phases.iter().map(|it| (&*it.name, it.time_ns)));
    assert_eq!(
        phases,
        [
            ("complete", 8000),
            ("complete.poll", 2001),
            ("dispatch", 12_500),
            ("dispatch.poll", 1000)
        ]
    );
    assert_eq!((scheduler.loops, scheduler.timed_out), (Some(40), true));
}

#[test]
fn every_layout_gives_the_same_counters() {
    let expected = &read(NESTED).runs[0].threads;
    for (before, after) in [
        ("[INFO] run: [executor.cpp:7] ", "\r\n"),
        (
            "[mono_ns=5][T0x1][INFO] sim: [hardware.rs:9] \x1b[32m",
            "\x1b[0m\n",
        ),
        (
            "[INFO] AICPU(41,aicpu_scheduler):2026-03-14-09:26:53.589.793 [a.rs:8]simpler: ",
            "\n",
        ),
        (
            "[INFO] AICPU(41,aicpu_scheduler):2026-03-14-09:26:53.589.793 [a.cpp:8]\n\"",
            "\"\n",
        ),
        ("{\"log\":\"", "\\n\",\"stream\":\"stderr\"}\n"),
    ] {
        let text: String = NESTED
            .lines()
            .flat_map(|line| [before, line, after])
            .collect();
        let log = DeviceLog::read(&gzip(text.repeat(2).as_bytes())[..]).unwrap();
        let runs = Vec::from_iter(log.runs.iter().map(|run| &run.threads));
        assert_eq!(runs, [expected; 2], "{before}");
    }
}

#[test]
fn interleaved_processes_keep_their_own_runs() {
    let both = |line| [41, 42].map(|pid| format!("[INFO] AICPU({pid},a):2026 [a:1]\n\"{line}\"\n"));
    let log = read(&NESTED.lines().flat_map(both).collect::<String>());
    let runs = Vec::from_iter(log.runs.iter().map(|run| (run.pid, &run.threads)));
    let expected = &read(NESTED).runs[0].threads;
    assert_eq!(runs, [(Some(41), expected), (Some(42), expected)]);
}

#[test]
fn a_damaged_line_is_counted_and_not_guessed_at() {
    let log = read(
        "\nThread 0: idle: 12.3\nThread 0: scan: -nanus\nThread 0: completed=4 tasks in 1,5us",
    );
    assert_eq!(
        (log.runs.len(), log.damaged),
        (
            0,
            Some(Occurrences {
                count: 3,
                first_line: 2
            })
        )
    );
    for end in 0..NESTED.len() {
        assert!(read(&NESTED[..end]).runs.len() <= 1);
    }
}

#[test]
fn only_a_number_that_is_called_an_error_is_one() {
    let log = read(
        "[TIMING] ts=507018 dur=207001 pid=107000\n\
         [ERROR] AICPU(4,a):2026 [a.cpp:1]\n\"no exit\"\n\
         [ERROR] RUNTIME(4,a):2026 PrintCoreInfo: ErrCode=507015, ret=507015\n\
         aclrtSynchronizeStream failed with 507015\n",
    );
    let found = Vec::from_iter(
        log.errors
            .iter()
            .map(|it| (it.sign, it.lines.count, it.lines.first_line)),
    );
    assert_eq!(
        found,
        [
            (Sign::Level, 1, 2),
            (Sign::CoreFault, 1, 4),
            (Sign::Code(507_015), 2, 4)
        ]
    );
    assert!(log.errors[0].text.ends_with("1] \"no exit\""));
}
