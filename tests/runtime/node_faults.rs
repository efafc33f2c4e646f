//! Several chips, of which some fail, crash, hang or are killed.

use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use simpler::device::{self, Kernel};
use simpler::node::{Args, Config, SubFunction, Worker};
use simpler::{CallConfig, Error, Platform, Status};

use crate::assert_says;
use crate::nodes::{gate, heads, mix, mix_kernel, node_with, on_chip, on_host, rows, step};

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

fn has_gone(pid: u32) -> bool {
    !Path::new(&format!("/proc/{pid}")).exists()
}

fn assert_works(worker: &Worker) {
    let chip = on_chip(mix_kernel);
    let cells = rows(2);
    let config = CallConfig::default();
    let submit = |graph: &mut simpler::node::Graph| {
        (0..worker.children())
            .try_for_each(|rank| graph.submit(&chip, rank, step(&cells, 0, 1, 3), &config))
    };
    worker.run(submit).unwrap();
    assert_eq!(
        heads(&cells)[1],
        (0..worker.children()).fold(0, |old, _| mix(old, 0, 3))
    );
}

#[test]
fn a_failed_task_fails_its_dependants_and_nothing_else() {
    let worker = node_with(2, |_| {});
    let config = CallConfig::default();
    let good = on_chip(mix_kernel);
    let bad = on_chip(|_| Err(device::Error::new("no luck")));
    let cells = rows(6);
    let result = worker.run(|graph| {
        graph.submit(&bad, 0, step(&cells, 0, 1, 1), &config)?;
        graph.submit(&good, 1, step(&cells, 1, 2, 2), &config)?;
        graph.submit_sub(&on_host(), step(&cells, 2, 3, 3))?;
        graph.submit(&good, 0, step(&cells, 5, 4, 4), &config)?;
        // It waits for the failed task, but only to overwrite that one's input.
        graph.submit_sub(&on_host(), step(&cells, 4, 0, 8))
    });
    let error = result.unwrap_err();
    assert_says(&error, &["task 0 of run", "\"mix\" on rank 0", "no luck"]);
    assert_eq!(
        (error.status(), heads(&cells)),
        (Some(Status::KernelFault), vec![12, 0, 0, 0, 4, 0])
    );

    let panics = SubFunction::new("panics", |_| std::panic::resume_unwind(Box::new("oh")));
    let result = worker.run(|graph| graph.submit_sub(&panics, Args::new()));
    assert_says(
        &result.unwrap_err(),
        &["\"panics\" on a SUB worker", "it panicked: oh"],
    );
    assert_works(&worker);
}

#[test]
fn a_hung_kernel_or_a_dead_process_spares_the_task_prepared_behind_it() {
    fn hang(_: &Kernel) -> device::Result {
        loop {
            thread::park();
        }
    }
    fn die(_: &Kernel) -> device::Result {
        signal(std::process::id(), Signal::TERM);
        loop {
            thread::park();
        }
    }
    let worker = node_with(2, |it| {
        it.chip.scheduler_timeout = Duration::from_millis(700)
    });
    let config = CallConfig::default();
    let pid = worker.pids()[1].unwrap();
    let lost =
        format!("the process of rank 1 (device 1, pid {pid}) was ended by signal 15 (SIGTERM)");
    for (kernel, expected) in [(hang as device::KernelFn, "has not returned"), (die, &lost)] {
        let cells = rows(3);
        let (open, gate) = gate();
        let mut graph = worker.graph().unwrap();
        graph.submit_sub(&gate, Args::new().output(&cells)).unwrap();
        graph
            .submit(&on_chip(kernel), 1, step(&cells, 0, 1, 1), &config)
            .unwrap();
        graph
            .submit(&on_chip(mix_kernel), 1, step(&cells, 0, 2, 7), &config)
            .unwrap();
        let run = graph.finish();
        drop(open);
        assert_says(&run.wait().unwrap_err(), &[expected]);
        assert_eq!(heads(&cells), [0, 0, 7]);
    }
    assert!(has_gone(pid));
    assert_works(&worker);
}

#[test]
fn a_process_that_stops_is_killed_and_replaced() {
    let worker = node_with(1, |config| config.child_timeout = Duration::from_secs(1));
    let cells = rows(2);
    let pid = worker.pids()[0].unwrap();
    signal(pid, Signal::STOP);
    let submit = |graph: &mut simpler::node::Graph| {
        graph.submit(
            &on_chip(mix_kernel),
            0,
            step(&cells, 0, 1, 1),
            &CallConfig::default(),
        )
    };
    let error = worker.run(submit).unwrap_err();
    assert_says(
        &error,
        &["rank 0", &format!("pid {pid}"), "hung for 1s", "SIGKILL"],
    );
    assert!(has_gone(pid));
    assert_works(&worker);
}

#[test]
fn a_command_that_serves_no_chip_is_an_error() {
    for (command, expected) in [
        ("true", "exit status 0 before it was ready"),
        ("/no/such", "cannot start /no/such"),
    ] {
        let mut config = Config::default();
        config.devices = vec![3];
        config.child_command = vec![command.into()];
        let error = Worker::with_config(Platform::A2a3Sim, config).unwrap_err();
        assert_says(&error, &["rank 0 (device 3", expected]);
    }
}

#[test]
fn dropping_a_busy_worker_ends_its_runs_and_its_processes() {
    fn sleep(k: &Kernel) -> device::Result {
        thread::sleep(Duration::from_secs(3600));
        mix_kernel(k)
    }
    let worker = node_with(2, |_| {});
    let cells = rows(2);
    let (_open, gate) = gate();
    let pids = worker.pids();
    let mut graph = worker.graph().unwrap();
    graph
        .submit(
            &on_chip(sleep),
            0,
            step(&cells, 0, 1, 1),
            &CallConfig::default(),
        )
        .unwrap();
    graph.submit_sub(&gate, Args::new()).unwrap();
    let run = graph.finish();
    drop(worker);
    assert_says(&run.wait().unwrap_err(), &["closed"]);
    assert!(pids.into_iter().all(|pid| has_gone(pid.unwrap())));
    assert_eq!(heads(&cells), [0, 0]);
}

/// Each chip runs a chain on a row of its own. A run has the whole result, or blames the victim and leaves
/// the other chip after a whole number of steps.
#[test]
fn a_hundred_kills_at_random_moments_give_no_hang_and_no_wrong_result() {
    const STEPS: u32 = 4;
    let worker = node_with(2, |_| {});
    let chip = on_chip(mix_kernel);
    let config = CallConfig::default();
    let mut random = fastrand::Rng::with_seed(11);
    let mut kills = 0;
    let mut mid_task = 0;
    while kills < 100 || mid_task == 0 {
        assert!(kills < 2000, "no kill hits a running task");
        let cells = rows(3);
        let victim = random.usize(..2);
        let mut graph = worker.graph().unwrap();
        for stamp in 1..=STEPS {
            let members = [0, 1].map(|rank| (rank, step(&cells, 2, rank, stamp)));
            match random.bool() {
                true => graph.submit_group(&chip, members, &config).unwrap(),
                false => (members.into_iter())
                    .for_each(|(rank, args)| graph.submit(&chip, rank, args, &config).unwrap()),
            }
        }
        let run = graph.finish();
        thread::sleep(Duration::from_micros(
            random.u64(..16_384) >> random.u32(..8),
        ));
        let killed = worker.pids()[victim];
        if let Some(pid) = killed {
            signal(pid, Signal::KILL);
            kills += 1;
        }
        assert!(run.wait_timeout(Duration::from_secs(120)), "it hangs");
        let after = |steps| (1..=steps).fold(0, |old, stamp| mix(old, 0, stamp));
        match run.wait() {
            Ok(_) => assert_eq!(heads(&cells), [after(STEPS), after(STEPS), 0]),
            Err(Error::ChildLost {
                rank, pid, signal, ..
            }) => {
                assert_eq!((rank, Some(pid), signal), (victim, killed, Some(9)));
                mid_task += 1;
                let spared = heads(&cells)[1 - victim];
                assert!(has_gone(pid) && (0..=STEPS).any(|steps| after(steps) == spared));
            }
            Err(error) => panic!("{error}"),
        }
        while killed.is_some() && worker.pids()[victim] == killed {
            thread::sleep(Duration::from_micros(200));
        }
    }
    assert_works(&worker);
}
