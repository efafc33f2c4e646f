"""Level 3."""

import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from probe import ADD, PROBE

import simpler
from simpler import DataType, InvalidError, TaskArgs, TensorArgType


@pytest.fixture(scope="module")
def node():
    with simpler.Worker(3, platform="a2a3sim", device_ids="0-1", num_sub_workers=2) as worker:
        yield worker


@pytest.fixture(scope="module")
def add(node):
    return node.register(PROBE)


def total(args):
    np.asarray(args.tensor(1))[0] = np.asarray(args.tensor(0)).sum()


def shared(node, shape):
    return np.frombuffer(node.create_buffer(4 * int(np.prod(shape))).buf, np.float32).reshape(shape)


@pytest.mark.parametrize("make", [shared, lambda _, shape: np.zeros(shape, np.float32)])
def test_a_function_waits_for_the_chips_that_write_parts_of_its_array(node, add, make):
    x, y, result, host = np.ones(4096, np.float32), make(node, (2, 4096)), make(node, (1,)), node.register(total)

    def orchestrate(orch, args, config):
        for _ in range(3):
            for rank in 0, 1:
                orch.submit_next_level(add, [x, y[rank], ADD, float(rank)], config, worker=rank)
        orch.submit_sub(host, [y, result])

    assert len(node.run(orchestrate)) == 6
    assert (y[0, 9], y[1, 9], result[0]) == (3, 6, 9 * 4096)


def test_an_array_over_a_host_buffer_is_not_copied(node):
    buffer, addresses = node.create_buffer(64), []
    values = np.frombuffer(buffer.buf, np.float32)
    note = node.register(lambda args: addresses.append(np.asarray(args.tensor(0)).ctypes.data))
    buffer.close()
    del buffer
    node.run(lambda orch, *_: orch.submit_sub(note, [values[4:]]))
    assert addresses == [values.ctypes.data + 16]


def test_a_run_reads_what_the_one_before_it_wrote(node, add):
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    runs = [node.submit(lambda orch, *_: orch.submit_next_level(add, [x, y, ADD, 0.0], worker=0)) for _ in range(4)]
    runs[-1].wait()
    assert y[0] == 4


def test_a_groups_members_run_together(node, add):
    barrier, order, y = threading.Barrier(2, timeout=30), [], np.zeros((2, 8), np.float32)
    meet = node.register(lambda args: (barrier.wait(), order.append(args.scalar(0))))

    def orchestrate(orch, args, config):
        ones = orch.alloc((8,), DataType.FLOAT32).tensor((8,), DataType.FLOAT32)
        np.asarray(ones)[:] = 1
        orch.submit_sub_group(meet, [[10], [20]])
        orch.submit_next_level_group(add, [[ones, y[0], ADD, 0.0], [ones, y[1], ADD, 1.0]], workers=[1, 0])

    node.run(orchestrate)
    assert (sorted(order), list(y[:, 0])) == ([10, 20], [1, 2])


def test_a_functions_exception_is_the_cause_and_skips_its_consumers(node):
    y, calls = np.zeros(1, np.float32), []
    fail, after = node.register(lambda _: 1 / 0), node.register(calls.append)
    with pytest.raises(simpler.Error, match="division by zero") as caught:
        node.run(lambda orch, *_: (orch.submit_sub(fail, [y]), orch.submit_sub(after, [y])))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert not calls


def test_mistakes_in_an_orchestration_are_named_and_the_worker_goes_on(node, add):
    x, kept = np.ones(8, np.float32), []
    frozen = TaskArgs()
    frozen.add_tensor(bytes(8), TensorArgType.INOUT)
    for submit, problem in [
        (lambda orch: orch.submit_next_level(add, [x, x.copy(), ADD], worker=2), "2"),
        (lambda orch: orch.submit_next_level(add, [x, x[::2]], worker=0), "tensor argument 1.*not contiguous"),
        (lambda orch: orch.submit_next_level(add, frozen, worker=0), "read-only"),
        (lambda orch: orch.submit_sub(add), "use submit_next_level"),
    ]:
        with pytest.raises(InvalidError, match=problem):
            node.run(lambda orch, submit, _: submit(orch), submit)
    assert node.run(lambda orch, *_: kept.append(orch)) == []
    with pytest.raises(InvalidError, match="has returned"):
        kept[0].submit_next_level(add, [], worker=0)


def test_an_orchestration_that_raises_leaves_no_task_running(node):
    started, ended = threading.Event(), []
    slow = node.register(lambda _: (started.set(), time.sleep(0.1), ended.append(True)))

    def orchestrate(orch, args, config):
        orch.submit_sub(slow)
        started.wait()
        raise KeyError

    with pytest.raises(KeyError):
        node.run(orchestrate)
    assert ended


def test_ctrl_c_ends_the_wait_and_the_worker_goes_on(node, add):
    release, before = threading.Event(), signal.signal(signal.SIGINT, signal.default_int_handler)
    hang = node.register(lambda _: (os.kill(os.getpid(), signal.SIGINT), release.wait()))
    with pytest.raises(KeyboardInterrupt):
        node.run(lambda orch, *_: orch.submit_sub(hang))
    signal.signal(signal.SIGINT, before)
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    node.run(lambda orch, *_: orch.submit_next_level(add, [x, y, ADD, 0.0], worker=1))
    release.set()
    assert y[0] == 1


def test_each_chip_records_into_a_folder_of_its_own(node, add, tmp_path):
    x, y = np.ones(8, np.float32), np.zeros((2, 8), np.float32)

    def orchestrate(orch, args, config):
        for rank in 0, 1:
            orch.submit_next_level(add, [x, y[rank], ADD, 0.0], config, worker=rank)

    node.run(orchestrate, config=simpler.CallConfig(enable_chip_swimlane=4, output_prefix=tmp_path))
    files = sorted(tmp_path.rglob("chip_swimlane_records.json"))
    assert [str(it.parent.relative_to(tmp_path)) for it in files] == ["rank0/d0", "rank1/d0"]
    assert json.loads(files[1].read_text())["chip_swimlane_level"] == 4
