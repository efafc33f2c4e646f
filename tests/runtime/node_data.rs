//! Several chips: what a run reads of the runs before it, and what it gives back.

use simpler::device::{self, Kernel, Orchestration, Task};
use simpler::node::{Args, ChipFunction, RunHandle, SubFunction, Tensor, Worker};
use simpler::{CallConfig, Callable, CoreKind, Error};

use crate::assert_says;
use crate::nodes::{ROW, gate, heads, mix_kernel, node_with, on_chip, on_host, rows, step};

fn row(tensor: &Tensor, index: usize) -> Tensor {
    tensor.rows(index..index + 1).unwrap()
}

/// Submits a run that fails to write row 0.
fn fail(worker: &Worker, cells: &Tensor) -> RunHandle {
    let load = SubFunction::new("load", |_| Err("no data".into()));
    let mut graph = worker.graph().unwrap();
    (graph.submit_sub(&load, Args::new().output(&row(cells, 0)))).unwrap();
    graph.finish()
}

fn mix_on_host(worker: &Worker, cells: &Tensor, from: usize, to: usize) -> RunHandle {
    let mut graph = worker.graph().unwrap();
    graph
        .submit_sub(&on_host(), step(cells, from, to, 1))
        .unwrap();
    graph.finish()
}

#[test]
fn a_run_that_reads_a_failed_runs_output_fails_whether_or_not_that_had_ended() {
    let worker = node_with(2, |_| {});
    let chip = on_chip(mix_kernel);
    let config = CallConfig::default();
    for has_ended in [false, true] {
        let cells = rows(6);
        let (open, gate) = gate();
        let mut first = worker.graph().unwrap();
        first.submit_sub(&gate, Args::new()).unwrap();
        let load = SubFunction::new("load", |_| Err("no data".into()));
        (first.submit_sub(&load, Args::new().output(&row(&cells, 0)))).unwrap();
        let first = first.finish();
        let open = (!has_ended).then_some(open);
        assert!(!has_ended || first.wait_timeout(std::time::Duration::MAX));

        let mut second = worker.graph().unwrap();
        let group = [(0, step(&cells, 5, 1, 1)), (1, step(&cells, 0, 2, 1))];
        second.submit_group(&chip, group, &config).unwrap();
        (second.submit(&chip, 0, step(&cells, 5, 3, 7), &config)).unwrap();
        let second = second.finish();
        drop(open);
        let third = mix_on_host(&worker, &cells, 1, 4);

        assert_says(&cells.to_vec::<u32>().unwrap_err(), &["which failed"]);
        assert_says(&first.wait().unwrap_err(), &["no data"]);
        for error in [second, third].map(|run| run.wait().unwrap_err()) {
            assert!(matches!(error, Error::FailedInput { .. }));
            assert_says(&error, &["tensor 0 of task 0", "\"load\"", "no data"]);
        }
        assert_eq!(heads(&cells), [0, 0, 0, 7, 0, 0]);
    }
}

#[test]
fn a_failure_spoils_no_run_once_it_is_reported_or_overwritten() {
    let worker = node_with(0, |_| {});
    let clear = SubFunction::new("clear", |args| {
        args.output::<u32>(0)?.fill(0);
        Ok(())
    });
    type Remedy<'a> = &'a dyn Fn(&Tensor, RunHandle);
    let remedies: [Remedy; 4] = [
        &|_, failed| assert!(failed.wait().is_err()),
        &|cells, _| assert!(mix_on_host(&worker, cells, 0, 2).wait().is_err()),
        &|cells, _| row(cells, 0).write(&[0u32; ROW]).unwrap(),
        &|cells, _| {
            let args = Args::new().output(&row(cells, 0));
            worker.run(|graph| graph.submit_sub(&clear, args)).unwrap();
        },
    ];
    for remedy in remedies {
        let cells = rows(3);
        remedy(&cells, fail(&worker, &cells));
        mix_on_host(&worker, &cells, 0, 1).wait().unwrap();
        assert_eq!(heads(&cells), [0, 1, 0]);
    }
}

#[test]
fn chips_that_write_parts_of_an_untracked_tensor_keep_each_others_parts() {
    fn set(k: &Kernel) -> device::Result {
        let [to] = k.tensors()?;
        let tile = k.load::<u32>(&to)?;
        let index = k.scalar::<u32>(0)?;
        tile[index as usize] = index + 1;
        k.store(&to, tile)
    }
    fn orchestrate(o: &mut Orchestration) -> device::Result {
        let [to] = o.tensors()?;
        let index = o.scalar::<u32>(0)?;
        o.submit(Task::aiv(0).inout(&to).scalar(index)).map(drop)
    }
    let callable = Callable::new("set", orchestrate).kernel(0, "set", CoreKind::Aiv, set);
    let set = ChipFunction::new(callable).unwrap();
    let worker = node_with(2, |_| {});
    let config = CallConfig::default();
    let cells = rows(1);
    // SAFETY: each task writes another element.
    let args = |index: usize| unsafe { Args::new().untracked(&cells) }.scalar(index as u32);
    let pair = |first| [0, 1].map(|rank| (rank, args(first + rank)));
    let mut firsts = (0..ROW).step_by(2);
    (worker.run(|graph| firsts.try_for_each(|it| graph.submit_group(&set, pair(it), &config))))
        .unwrap();
    assert_eq!(cells.to_vec::<u32>().unwrap(), Vec::from_iter(1..=16));

    let twice = worker.run(|graph| graph.submit(&set, 0, args(0).input(&cells), &config));
    assert_says(&twice.unwrap_err(), &["tensors 0 and 1 of a task overlap"]);
}

#[test]
fn a_write_to_a_view_of_a_nodes_input_is_refused() {
    let input = rows(2).read_only();
    let write =
        |graph: &mut simpler::node::Graph| graph.submit_sub(&on_host(), step(&input, 0, 1, 1));
    let error = node_with(0, |_| {}).run(write).unwrap_err();
    assert_says(&error, &["tensor 1", "the write would be lost"]);
}
