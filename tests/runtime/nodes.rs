//! Several chips: graphs, groups and pipelining. `node_faults` has what goes wrong.

use std::sync::{Arc, Barrier, Mutex, mpsc};

use simpler::device::{Kernel, KernelFn, Orchestration, Result, Task};
use simpler::node::{Args, ChipFunction, Config, SubFunction, Tensor, Worker};
use simpler::{CallConfig, Callable, CoreKind, DataType, LogLevel, Platform};

use crate::assert_says;

/// Elements in a row, which is a cache line.
pub(crate) const ROW: usize = 16;

pub(crate) fn node_with(chips: u32, edit: impl FnOnce(&mut Config)) -> Worker {
    simpler::set_log_level(LogLevel::Null);
    let mut config = Config::default();
    config.devices = (0..chips).collect();
    config.chip.clusters = Some(1);
    edit(&mut config);
    Worker::with_config(Platform::A2a3Sim, config).unwrap()
}

pub(crate) fn rows(count: usize) -> Tensor {
    Tensor::zeros(DataType::Uint32, &[count, ROW]).unwrap()
}

/// The first element of each row.
pub(crate) fn heads(tensor: &Tensor) -> Vec<u32> {
    Vec::from_iter(tensor.to_vec().unwrap().into_iter().step_by(ROW))
}

pub(crate) fn mix(old: u32, other: u32, stamp: u32) -> u32 {
    old.wrapping_mul(31).wrapping_add(other) ^ stamp
}

/// Mixes the head of tensor 0 and a stamp into all of tensor 1.
pub(crate) fn mix_kernel(k: &Kernel) -> Result {
    let [from, to] = k.tensors()?;
    let stamp = k.scalar(0)?;
    let other = k.load::<u32>(&from)?[0];
    let tile = k.load::<u32>(&to)?;
    tile.iter_mut().for_each(|x| *x = mix(*x, other, stamp));
    k.store(&to, tile)
}

pub(crate) fn on_chip(kernel: KernelFn) -> ChipFunction {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let [from, to] = o.tensors()?;
        let stamp = o.scalar::<u32>(0)?;
        o.submit(Task::aiv(0).input(&from).inout(&to).scalar(stamp))
            .map(drop)
    }
    ChipFunction::new(Callable::new("mix", orchestrate).kernel(0, "step", CoreKind::Aiv, kernel))
        .unwrap()
}

pub(crate) fn on_host() -> SubFunction {
    SubFunction::new("mix", |args| {
        let other = args.input::<u32>(0)?[0];
        let stamp = args.scalar_at(0)?;
        (args.output::<u32>(1)?.iter_mut()).for_each(|x| *x = mix(*x, other, stamp));
        Ok(())
    })
}

/// The arguments that mix row `from` into row `to`.
pub(crate) fn step(tensor: &Tensor, from: usize, to: usize, stamp: u32) -> Args {
    let row = |index| tensor.rows(index..index + 1).unwrap();
    Args::new().input(&row(from)).inout(&row(to)).scalar(stamp)
}

/// A function that waits until the sender has been dropped.
pub(crate) fn gate() -> (mpsc::Sender<()>, SubFunction) {
    let (open, opened) = mpsc::channel();
    let opened = Mutex::new(opened);
    (
        open,
        SubFunction::new("gate", move |_| Ok(_ = opened.lock().unwrap().recv())),
    )
}

#[test]
fn pipelined_random_graphs_give_the_result_of_running_in_order() {
    let worker = node_with(3, |config| config.sub_workers = 2);
    let chip = on_chip(mix_kernel);
    let host = on_host();
    let config = CallConfig::default();
    let cells = rows(8);
    let mut model = [0u32; 8];
    let mut runs = Vec::new();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..25 {
        let mut graph = worker.graph().unwrap();
        for _ in 0..random.usize(0..10) {
            let mut order = [0, 1, 2, 3, 4, 5, 6, 7];
            let mut ranks = [0, 1, 2];
            random.shuffle(&mut order);
            random.shuffle(&mut ranks);
            let count = [1, 1, 2][random.usize(..3)];
            let members = Vec::from_iter(order.chunks(2).take(count).map(|pair| {
                let stamp = random.u32(..);
                model[pair[1]] = mix(model[pair[1]], model[pair[0]], stamp);
                step(&cells, pair[0], pair[1], stamp)
            }));
            match random.usize(..3) {
                0 => graph.submit_sub_group(&host, members).unwrap(),
                _ => (graph.submit_group(&chip, ranks.into_iter().zip(members), &config)).unwrap(),
            }
        }
        runs.push(graph.finish());
    }
    assert_eq!(heads(&cells), model);
    runs.into_iter().for_each(|run| drop(run.wait().unwrap()));
}

#[test]
fn the_members_of_a_group_run_at_once() {
    let worker = node_with(0, |it| it.sub_workers = 3);
    let barrier = Arc::new(Barrier::new(3));
    let meet = SubFunction::new("meet", move |args| {
        args.output::<u32>(0)?[0] += u32::from(barrier.wait().is_leader());
        Ok(())
    });
    let cells = rows(3);
    let members = || (0..3).map(|row| Args::new().inout(&cells.rows(row..row + 1).unwrap()));
    (worker.run(|graph| (0..20).try_for_each(|_| graph.submit_sub_group(&meet, members()))))
        .unwrap();
    assert_eq!(heads(&cells).iter().sum::<u32>(), 20);
}

/// A capture's identity is written when the chip accepts the task, and its records when it has run.
#[cfg(feature = "dfx")]
#[test]
fn the_next_run_is_prepared_behind_this_one_unless_it_reads_what_this_one_writes() {
    use simpler_capture::nodes::DispatchIdentity;

    let worker = node_with(2, |_| {});
    let chip = on_chip(mix_kernel);
    let cells = rows(4);
    let folder = tempfile::tempdir().unwrap();
    let mut config = CallConfig::default();
    config.enable_chip_swimlane = 1;
    config.output_prefix = folder.path().into();
    let (open, gate) = gate();
    let mut first = worker.graph().unwrap();
    first.submit_sub(&gate, step(&cells, 1, 0, 0)).unwrap();
    first.submit_sub(&on_host(), step(&cells, 1, 0, 5)).unwrap();
    let first = first.finish();
    let mut second = worker.graph().unwrap();
    second
        .submit(&chip, 0, step(&cells, 0, 2, 0), &config)
        .unwrap();
    second
        .submit(&chip, 1, step(&cells, 1, 3, 9), &config)
        .unwrap();
    let run_id = second.run_id();
    let second = second.finish();

    let identity =
        |rank| DispatchIdentity::read(&folder.path().join(format!("rank{rank}/d0"))).unwrap();
    while identity(1).is_none() {
        assert!(!second.wait_timeout(std::time::Duration::from_millis(1)));
    }
    let prepared = identity(1).unwrap();
    assert_eq!(
        (prepared.run_id, prepared.task_slot, prepared.host_pid),
        (run_id, 1, worker.pids()[1])
    );
    assert!(identity(0).is_none() && !folder.path().join("rank1/d0/capture.json").exists());
    drop(open);
    assert_eq!(
        (first.wait().unwrap().len(), second.wait().unwrap().len()),
        (0, 2)
    );
    assert_eq!(heads(&cells), [5, 0, 5, 9]);
}

#[test]
fn a_graph_that_is_dropped_starts_nothing_more() {
    let worker = node_with(1, |_| {});
    let cells = rows(3);
    let (open, gate) = gate();
    let mut first = worker.graph().unwrap();
    first.submit_sub(&gate, Args::new()).unwrap();
    let first = first.finish();
    let mut second = worker.graph().unwrap();
    second
        .submit_sub(&on_host(), step(&cells, 0, 1, 1))
        .unwrap();
    (second.submit(
        &on_chip(mix_kernel),
        0,
        step(&cells, 0, 2, 1),
        &CallConfig::default(),
    ))
    .unwrap();
    drop((second, open));
    first.wait().unwrap();
    worker
        .run(|graph| graph.submit_sub(&on_host(), step(&cells, 1, 0, 4)))
        .unwrap();
    assert_eq!(heads(&cells), [4, 0, 0]);
}

#[test]
fn misuse_is_refused_by_name() {
    let refusal = |devices: &[u32]| Worker::new(Platform::A2a3Sim, devices).unwrap_err();
    assert_says(&refusal(&[0, 2, 2]), &["device 2 twice"]);
    assert_says(&refusal(&[0, 16]), &["device 16", "0 to 15"]);

    let worker = node_with(2, |_| {});
    let other = node_with(0, |_| {});
    let chip = on_chip(mix_kernel);
    let cells = rows(3);
    let config = CallConfig::default();
    let mut graph = worker.graph().unwrap();
    assert_says(&worker.graph().unwrap_err(), &["has a graph open"]);
    for (members, expected) in [
        (vec![(2, (0, 1))], "is for child 2, but the worker has 2"),
        (vec![(0, (0, 1)), (0, (0, 2))], "two members on rank 0"),
        (vec![(0, (1, 1))], "tensors 0 and 1 of a task overlap"),
        (
            vec![(0, (0, 1)), (1, (1, 2))],
            "tensor 1 of member 0 and tensor 0 of member 1",
        ),
        (vec![], "no members"),
    ] {
        let members = members
            .into_iter()
            .map(|(rank, rows)| (rank, step(&cells, rows.0, rows.1, 0)));
        assert_says(
            &graph.submit_group(&chip, members, &config).unwrap_err(),
            &[expected],
        );
    }
    let (open, gate) = gate();
    let pair = [Args::new(), Args::new()];
    assert_says(
        &graph.submit_sub_group(&gate, pair).unwrap_err(),
        &["sub_workers is 1"],
    );
    graph.submit_sub(&gate, Args::new().input(&cells)).unwrap();
    let rival = other.run(|graph| graph.submit_sub(&gate, Args::new().output(&cells)));
    assert_says(&rival.unwrap_err(), &["in use by a task of another worker"]);
    drop(open);
    graph.finish().wait().unwrap();

    let twice = SubFunction::new("twice", |args| {
        Ok(_ = (args.output::<u32>(0)?, args.output::<u32>(0)?))
    });
    let waits = SubFunction::new("waits", |args| Ok(_ = args.tensors()[0].to_vec::<u32>()?));
    for (function, expected) in [(twice, "taken already"), (waits, "cannot wait")] {
        let result = worker.run(|graph| graph.submit_sub(&function, Args::new().inout(&cells)));
        assert_says(&result.unwrap_err(), &[expected]);
    }
    assert_says(&cells.rows(2..4).unwrap_err(), &["rows 2..4 are outside"]);
    assert_says(
        &cells.view(2, DataType::Int32, &[1]).unwrap_err(),
        &["misaligned"],
    );
    assert_says(
        &cells.to_vec::<f32>().unwrap_err(),
        &["cannot be used as FLOAT32"],
    );
    assert_says(
        &Tensor::zeros(DataType::Int8, &[1 << 60]).unwrap_err(),
        &["this host has"],
    );
}
