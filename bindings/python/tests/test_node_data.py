"""Level 3: which values each task gets, and what comes back."""

import dataclasses
import random
from pathlib import Path

import numpy as np
import pytest
from probe import ADD, PROBE

import simpler
from simpler import ArgDirection, DataType, InvalidError, TaskArgs, TensorArgType

INPUT, OUTPUT, INOUT = TensorArgType.INPUT, TensorArgType.OUTPUT_EXISTING, TensorArgType.INOUT


@pytest.fixture(scope="module")
def node():
    with simpler.Worker(3, platform="a2a3sim", device_ids="0-1", num_sub_workers=2) as worker:
        yield worker


def tagged(*pairs, scalars=()):
    args = TaskArgs(*scalars)
    for tensor, tag in pairs:
        args.add_tensor(tensor, tag)
    return args


def ordinary(_, length):
    return np.zeros(length, np.float32)


def shared(node, length):
    return np.frombuffer(node.create_buffer(4 * length).buf, np.float32)


def copy(args):
    np.asarray(args.tensor(1))[:] = np.asarray(args.tensor(0))


def increment(args):
    np.asarray(args.tensor(0))[:] += 1


def test_an_array_refilled_between_submits_gives_each_chip_its_own_values(node):
    add, x, y = node.register(PROBE), np.zeros(8, np.float32), np.zeros((4, 8), np.float32)

    def orchestrate(orch, rows, config):
        for row in rows:
            x[:] = np.arange(8) * row
            orch.submit_next_level(add, [x, y[row], ADD, 0.0], worker=row % 2)

    node.submit(orchestrate, [0, 1])
    node.submit(orchestrate, [2, 3]).wait()
    assert (y == np.outer(range(4), range(8))).all()


@pytest.mark.parametrize("seed", range(10))
def test_tasks_and_the_callers_writes_take_effect_in_program_order(node, seed):
    draw, copier, incrementer = random.Random(seed), node.register(copy), node.register(increment)
    cells, model = np.zeros((6, 4), np.int32), np.zeros((6, 4), np.int32)
    stamps = iter(range(1000, 1 << 30, 1000))

    def orchestrate(orch, args, config):
        for _ in range(draw.randrange(12)):
            one, other = draw.sample(range(6), 2)
            match draw.randrange(3):
                case 0:
                    cells[one] = model[one] = next(stamps)
                case 1:
                    orch.submit_sub(copier, tagged((cells[one], INPUT), (cells[other], OUTPUT)))
                    model[other] = model[one]
                case 2:
                    orch.submit_sub(incrementer, [cells[one]])
                    model[one] += 1

    runs = [node.submit(orchestrate) for _ in range(6)]
    runs[-1].wait()
    assert (cells == model).all()


def test_a_refill_that_could_mean_two_things_is_refused(node):
    x, incrementer = np.arange(4, dtype=np.int32), node.register(increment)

    def orchestrate(orch, args, config):
        orch.submit_sub(incrementer, [x])
        x[:] = [0, 7, 8, 9]
        orch.submit_sub(incrementer, [x])

    with pytest.raises(InvalidError, match=r"tensor argument 0: .*use another array"):
        node.run(orchestrate)

    x[:] = range(4)
    first = node.submit(lambda orch, *_: orch.submit_sub(incrementer, [x]))
    x[:] = [0, 7, 8, 9]
    second = node.submit(lambda orch, *_: orch.submit_sub(incrementer, [x]))
    for run in second, first:
        with pytest.raises(simpler.Error, match="use another array"):
            run.wait()


def test_only_what_a_task_wrote_is_copied_back(node):
    x, first = np.zeros(4, np.float32), node.register(lambda args: np.asarray(args.tensor(0))[:1].fill(1))
    run = node.submit(lambda orch, *_: orch.submit_sub(first, [x]))
    x[3] = 7
    run.wait()
    assert list(x) == [1, 0, 0, 7]


@pytest.mark.parametrize("make", [ordinary, shared])
def test_a_run_that_reads_a_failed_runs_output_fails_until_that_is_reported(node, make):
    x, y, z = (make(node, 4) for _ in range(3))
    load, copier = node.register(lambda _: 1 / 0), node.register(copy)

    def submit_copy(source, target):
        return node.submit(lambda orch, *_: orch.submit_sub(copier, tagged((source, INPUT), (target, OUTPUT))))

    first = node.submit(lambda orch, *_: orch.submit_sub(load, [x]))
    while not first.done():
        pass
    for run in [submit_copy(x, y), submit_copy(y, z), first]:
        with pytest.raises(simpler.Error, match="division by zero"):
            run.wait()
    x[:] = 3
    submit_copy(x, y).wait()
    assert list(y) == [3] * 4


@pytest.mark.parametrize("make", [ordinary, shared])
def test_a_write_to_an_input_and_aliased_outputs_are_refused(node, make):
    x, add, incrementer = make(node, 8), node.register(PROBE), node.register(increment)
    with pytest.raises(simpler.Error, match="read-only"):
        node.run(lambda orch, *_: orch.submit_sub(incrementer, tagged((x, INPUT))))
    for args, problem in [
        (tagged((x.copy(), INPUT), (x, INPUT), scalars=[ADD, 0.0]), "tagged INPUT, but the signature declares INOUT"),
        ([x[:4], x[2:6], ADD, 0.0], "overlap"),
    ]:
        with pytest.raises(InvalidError, match=problem):
            node.run(lambda orch, args, _: orch.submit_next_level(add, args, worker=0), args)
    assert not x.any()


def test_a_chip_gets_what_its_signature_declares(node):
    signature = [(ArgDirection.IN, np.float32), ArgDirection.INOUT, ArgDirection.SCALAR]
    signature.append((ArgDirection.SCALAR, DataType.FLOAT32))
    add = node.register(dataclasses.replace(PROBE, signature=signature))
    x, y = np.ones(8, np.float32), np.ones(8, np.float32)

    def orchestrate(orch, args, config):
        orch.submit_next_level(add, args, worker=0)

    node.run(orchestrate, tagged((x, INPUT), (y, OUTPUT), scalars=[ADD, 2]))
    node.run(orchestrate, [x, y, ADD, np.float64(0.5)])
    assert list(y) == [5.5] * 8
    with pytest.raises(InvalidError, match="declares FLOAT32"):
        node.run(orchestrate, [x.astype(np.int32), y, ADD, 0.0])


def test_torch_is_told_of_a_write(node):
    torch = pytest.importorskip("torch")
    x, y, copier = torch.ones(4), torch.zeros(4), node.register(copy)
    node.run(lambda orch, *_: orch.submit_sub(copier, tagged((x, INPUT), (y, OUTPUT))))
    assert (x._version, y._version > 0, y.sum()) == (0, True, 4)


def children():
    return {pid for it in Path("/proc/self/task").glob("*/children") for pid in it.read_text().split()}


def test_close_ends_the_chips_whatever_refers_to_them():
    before, kept = children(), []
    worker = simpler.Worker(3, platform="a2a3sim", device_ids=[0])
    kept.append(worker.submit(lambda orch, *_: kept.append(orch)))
    kept.append(worker._engine._node)
    assert children() - before
    worker.close()
    assert not children() - before
