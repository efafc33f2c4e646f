//! `host_build_graph`: its capacity, and the tensors that its orchestration touches.

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, SimClock};
use simpler_workloads::synthetic::Shape;

use crate::setups::{Setup, on_both_clocks, run_synthetic};
use crate::{assert_says, increment, register, rings, run_on_zeros};

#[test]
fn a_graph_may_fill_the_window_and_no_more() {
    fn chain<const TASKS: usize>(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        (0..TASKS).try_for_each(|_| o.scope(|o| o.submit(Task::aiv(0).inout(&data)).map(drop)))
    }
    for (setup, clock) in on_both_clocks(&[Setup::HostBuilt, Setup::OnCores]) {
        let worker = setup.worker(clock, |_| {});
        let config = rings(64, 0, 0);
        let error = run_on_zeros(&worker, chain::<65>, increment, &config).unwrap_err();
        assert_says(
            &error,
            &[
                "host_build_graph",
                "65 task slots",
                "holds 64",
                "--ring-task-window",
                "to 128",
            ],
        );
        assert_eq!(
            run_on_zeros(&worker, chain::<64>, increment, &config).unwrap(),
            [64; 128]
        );
        assert_eq!(
            run_synthetic(&worker, Shape::Independent, 64, 0, &config).tasks,
            64
        );
    }
}

#[test]
fn a_hundred_thousand_tasks_may_be_ready_at_once() {
    for setup in [Setup::Serial, Setup::HostBuilt, Setup::OnCores] {
        let worker = setup.worker(SimClock::Wall, |_| {});
        let outcome = run_synthetic(
            &worker,
            Shape::Independent,
            100_000,
            0,
            &rings(1 << 17, 0, 0),
        );
        assert_eq!(outcome.tasks, 100_000);
    }
}

#[test]
fn a_task_may_have_thousands_of_producers() {
    const ROWS: usize = 3000;
    fn orchestrate(o: &mut Orchestration) -> Result {
        let [rows, total] = o.tensors()?;
        for row in 0..ROWS {
            o.submit(Task::aiv(0).inout(&rows.index(row)?))?;
        }
        o.submit(Task::aiv(0).input(&rows).inout(&total)).map(drop)
    }
    fn kernel(k: &Kernel) -> Result {
        match k.tensor_count() {
            1 => increment(k),
            _ => k.store(
                &k.tensor(1)?,
                &[k.load::<u32>(&k.tensor(0)?)?.iter().sum::<u32>()],
            ),
        }
    }
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let worker = setup.worker(clock, |_| {});
        let mut rows = vec![0u32; ROWS * 16];
        let mut total = [0u32];
        let args = Args::new()
            .inout(&mut rows, &[ROWS, 16])
            .inout(&mut total, &[1]);
        worker
            .run(
                &register(&worker, orchestrate, kernel),
                args,
                &CallConfig::default(),
            )
            .unwrap();
        assert_eq!(total, [48_000]);
    }
}

#[test]
fn an_orchestration_reads_and_writes_host_device_and_new_tensors() {
    /// The last element lies beyond the first piece that the host fetches.
    const LEN: usize = 20_000;
    fn orchestrate(o: &mut Orchestration) -> Result {
        let [host, device, out] = o.tensors()?;
        let [new] = o
            .submit(Task::allocation().output_filled(7u32, &[3]))?
            .outputs()?;
        let sum = o.read::<u32>(&host, &[LEN - 1])? + o.read::<u32>(&device, &[LEN - 1])?;
        o.write(&device, &[1], sum)?;
        let doubled = 2 * o.read::<u32>(&device, &[1])?;
        o.write(&host, &[0], doubled)?;
        let next = o.read::<u32>(&new, &[2])? + o.read::<u32>(&host, &[0])?;
        o.write(&new, &[1], next)?;
        o.submit(Task::aiv(0).input(&new).output_existing(&out))
            .map(drop)
    }
    let copy = |k: &Kernel| k.store(&k.tensor(1)?, k.load::<u32>(&k.tensor(0)?)?);
    for (setup, clock) in on_both_clocks(&[
        Setup::Streamed,
        Setup::Serial,
        Setup::HostBuilt,
        Setup::OnCores,
    ]) {
        let worker = setup.worker(clock, |_| {});
        let mut host = Vec::from_iter(0..LEN as u32);
        let mut out = [0u32; 3];
        let device = worker.upload(&vec![5u32; LEN], &[LEN]).unwrap();
        let args = Args::new()
            .inout(&mut host, &[LEN])
            .device(&device)
            .output(&mut out, &[3]);
        worker
            .run(
                &register(&worker, orchestrate, copy),
                args,
                &CallConfig::default(),
            )
            .unwrap();
        assert_eq!(device.to_vec::<u32>().unwrap()[..3], [5, 20_004, 5]);
        assert_eq!((&host[..2], out), (&[40_008, 1][..], [7, 40_015, 7]));
    }
}

#[cfg(feature = "dfx")]
#[test]
fn the_hosts_work_is_recorded_at_level_4_alone() {
    for (setup, level) in [
        (Setup::HostBuilt, 4),
        (Setup::OnCores, 4),
        (Setup::HostBuilt, 3),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut config = crate::setups::swimlane_into(folder.path());
        config.enable_chip_swimlane = level;
        crate::run_chain(&setup.worker(SimClock::Wall, |_| {}), 9, &config);
        let swimlane = crate::diagnostics::read_swimlane(folder.path());
        let phases = std::fs::read_to_string(folder.path().join("host_phase_records.jsonl"));
        assert_eq!(
            [
                swimlane.host.is_some(),
                swimlane.clock_anchors.is_some(),
                phases.is_ok()
            ],
            [level == 4; 3]
        );
        if let (Some(host), Ok(phases)) = (swimlane.host, phases) {
            assert!(host.submits.iter().map(|it| it.task.local()).eq(0..9));
            assert!(
                host.uploads
                    .iter()
                    .any(|it| it.bytes > 0 && it.start >= host.submits[8].end)
            );
            assert!(
                phases.contains("host_orch") && phases.contains("graph_upload"),
                "{phases}"
            );
        }
    }
}

/// If each read cost as much as all writes so far, this would pass for a hung orchestration.
#[test]
fn an_orchestration_may_read_back_each_of_many_writes() {
    const LEN: usize = 300_000;
    fn running_sums(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        (1..LEN).try_for_each(|index| {
            let sum = o.read::<u32>(&data, &[index - 1])? + o.read::<u32>(&data, &[index])?;
            o.write(&data, &[index], sum)
        })
    }
    let worker = Setup::HostBuilt.worker(SimClock::Wall, |_| {});
    let mut data = vec![1u32; LEN];
    let callable = register(&worker, running_sums, increment);
    worker
        .run(
            &callable,
            Args::new().inout(&mut data, &[LEN]),
            &CallConfig::default(),
        )
        .unwrap();
    assert!(data.into_iter().eq(1..=LEN as u32));
}
