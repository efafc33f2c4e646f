"""Refills that leave the old values, and host buffers that several workers use."""

import dataclasses
import threading

import numpy as np
import pytest
from probe import ADD, PROBE
from test_node_data import INPUT, OUTPUT, copy, increment, ordinary, shared, tagged

import simpler
from simpler import ArgDirection, DataType, InvalidError, _native

FAIL = 77
OVERWRITING = dataclasses.replace(PROBE, signature=[ArgDirection.IN, ArgDirection.OUT])


@pytest.fixture(scope="module")
def node():
    with simpler.Worker(3, platform="a2a3sim", num_sub_workers=2) as worker:
        yield worker


def full(value, size=4):
    return np.full(size, value, np.float32)


def submit_sub(node, function, *pairs):
    handle = node.register(function)
    return node.submit(lambda orch, *_: orch.submit_sub(handle, tagged(*pairs)))


def fail(_):
    raise ValueError("no luck")


def test_an_output_refilled_with_its_old_values_keeps_them(worker, probe, meeting):
    y, z = full(0), full(0)
    worker.submit(worker.register(OVERWRITING), [full(0), y, *meeting.scalars])
    y[:] = 0
    meeting.release()
    worker.run(probe, [y, z, ADD, 5.0])
    assert (y.tolist(), z.tolist()) == ([0] * 4, [5] * 4)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_tasks_output_refilled_with_its_old_values_keeps_them(node, dtype):
    y, results, copier = np.zeros(4, dtype), np.ones((3, 4), dtype), node.register(copy)

    def orchestrate(orch, args, config):
        for result in results:
            orch.submit_sub(copier, tagged((np.full(4, 9, dtype), INPUT), (y, OUTPUT)))
            y[:] = 0
            orch.submit_sub(copier, tagged((y, INPUT), (result, OUTPUT)))

    node.run(orchestrate)
    assert not results.any()
    assert not y.any()


def test_what_a_function_does_not_write_of_an_output_stays(node):
    y = np.arange(4, dtype=np.float32)
    run = submit_sub(node, lambda args: np.asarray(args.tensor(0))[:1].fill(9), (y, OUTPUT))
    y[3] = 7
    submit_sub(node, increment, (y, None)).wait()
    run.wait()
    assert y.tolist() == [10, 2, 3, 8]


@pytest.mark.parametrize("level", [2, 3])
@pytest.mark.parametrize("written", [0, 3, 4])
def test_a_failed_runs_output_is_restored_and_is_good_once_overwritten(node, worker, probe, level, written):
    y, z = full(2), full(0)
    if level == 2:
        failed = worker.submit(worker.register(OVERWRITING), [full(0), y, FAIL])
    else:
        failed = submit_sub(node, fail, (y[:1], OUTPUT), (y[1:], OUTPUT))
    while not failed.done():
        pass
    y[:written] = 2
    if written == 4:
        worker.run(probe, [y, z, ADD, 1.0])
        assert z.tolist() == [3] * 4
    else:
        with pytest.raises(simpler.Error, match="first wait for the run that failed"):
            worker.run(probe, [y, z, ADD, 1.0])
    with pytest.raises(simpler.Error):
        failed.wait()
    assert y.tolist() == [2] * 4


def test_an_output_is_restored_however_its_run_comes_to_nothing(node, worker):
    y, handle, copier = full(2), worker.register(OVERWRITING), node.register(copy)

    def orchestrate(orch, args, config):
        for _ in range(2):
            orch.submit_sub(copier, tagged((full(5), INPUT), (y, OUTPUT)))
        raise KeyError

    with pytest.raises(KeyError):
        node.run(orchestrate)
    with pytest.raises(InvalidError, match="not contiguous"):
        worker.submit(handle, [full(0, 8)[::2], y, ADD, 0.0])
    for run in [worker.submit(handle, [full(0), y, FAIL]) for _ in range(2)]:
        with pytest.raises(simpler.Error):
            run.wait()
    worker.submit(handle, [full(0), y, FAIL])
    with pytest.warns(UserWarning, match="nobody waited"):
        worker.close()
    assert y.tolist() == [2] * 4


def test_a_torch_accumulator_that_is_zeroed_again_is_refused(node, worker, probe):
    torch = pytest.importorskip("torch")
    total, incrementer = torch.zeros(4), node.register(increment)

    def orchestrate(orch, rows, config):
        for row in rows:
            row.zero_()
            orch.submit_sub(incrementer, [row])

    with pytest.raises(InvalidError, match="use another array"):
        node.run(orchestrate, [total, total])
    for submit in (
        lambda: node.submit(lambda orch, *_: orch.submit_sub(incrementer, [total])),
        lambda: worker.submit(probe, [full(1), total, ADD, 0.0]),
    ):
        first = submit()
        total.zero_()
        for run in submit(), first:
            with pytest.raises(simpler.Error, match=r"old values|already had"):
                run.wait()
    rows = torch.zeros(3, 4)
    node.run(orchestrate, list(rows))
    assert (rows == 1).all()


def test_level_2_waits_for_what_level_3_writes_to_a_host_buffer(node, worker, probe):
    y, z, gate = shared(node, 4), full(0), threading.Event()
    first = submit_sub(node, lambda args: (gate.wait(30), increment(args)), (y, None))
    second = submit_sub(node, increment, (y, None))
    assert not first.done()
    second._overtake = gate.set
    worker.run(probe, [y, z, ADD, 0.0])
    assert z.tolist() == [2] * 4

    failed = submit_sub(node, fail, (y, OUTPUT))
    for read in lambda: worker.run(probe, [y, z, ADD, 0.0]), lambda: worker.copy_to(worker.malloc(16), y):
        with pytest.raises(simpler.Error, match=r"output of an earlier run.*no luck"):
            read()
    with pytest.raises(simpler.Error, match="no luck"):
        failed.wait()


def test_a_function_may_run_its_own_arguments_on_a_chip(node, worker, probe):
    y, gate = shared(node, 4), threading.Event()
    run = submit_sub(node, lambda it: (gate.wait(30), worker.run(probe, [full(1), it.tensor(0), ADD, 0.0])), (y, None))
    gate.set()
    run.wait(30)
    assert y.tolist() == [1] * 4


def test_an_input_in_a_host_buffer_may_be_refilled(node):
    buffer, results, gate = node.create_buffer(16), np.zeros((4, 4), np.float32), threading.Event()
    x = np.frombuffer(buffer.buf, np.float32)
    copier = node.register(lambda args: (gate.wait(30), copy(args)))

    def orchestrate(orch, rows, config):
        for row, source in zip(rows, [x, buffer.tensor([4], DataType.FLOAT32)], strict=True):
            x[:] = row + 1
            orch.submit_sub(copier, tagged((source, INPUT), (results[row], OUTPUT)))

    runs = [node.submit(orchestrate, rows) for rows in ([0, 1], [2, 3])]
    gate.set()
    runs[1].wait()
    assert results[:, 0].tolist() == [1, 2, 3, 4]


def test_torch_is_told_of_a_write_to_a_host_buffer(node):
    torch = pytest.importorskip("torch")
    x, y = (torch.frombuffer(node.create_buffer(16).buf, dtype=torch.float32) for _ in range(2))
    submit_sub(node, copy, (x, INPUT), (y, OUTPUT)).wait()
    assert (x._version, y._version > 0) == (0, True)


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_an_input_that_says_it_is_unchanged_is_compared_once(node, monkeypatch, kind):
    if kind == "torch":
        x = pytest.importorskip("torch").zeros(1 << 18)
        alias = x.data
    else:
        x = ordinary(node, 1 << 18)
        alias = x[:]
        x.flags.writeable = False
    sums, compared, mirror = [], [], _native.Graph.mirror
    monkeypatch.setattr(_native.Graph, "mirror", lambda *args: compared.append(1) or mirror(*args))
    reader = node.register(lambda args: sums.append(np.asarray(args.tensor(0)).sum()))

    def orchestrate(orch, part, config):
        for number in range(20):
            if number == 10:
                alias[part] += 1
            orch.submit_sub(reader, tagged((x, INPUT)))

    node.run(orchestrate, slice(None))
    assert (sorted(sums), len(compared)) == ([0] * 10 + [1 << 18] * 10, 2)
    with pytest.raises(InvalidError, match="changed through another object"):
        node.run(orchestrate, slice(100, 101))
