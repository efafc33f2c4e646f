"""Level 2: aliased arrays, the order of submitted runs, failures, declared types, and closing."""

import ctypes
import dataclasses
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from probe import ADD, DESCRIBE, PROBE

import simpler
from simpler import DataType, InvalidError, Parameter, Worker
from simpler.task_interface import ArgDirection

IN, OUT, INOUT, SCALAR = ArgDirection.IN, ArgDirection.OUT, ArgDirection.INOUT, ArgDirection.SCALAR
FAIL = 77


def full(value, size=4):
    return np.full(size, value, np.float32)


def declared(worker, *signature):
    return worker.register(dataclasses.replace(PROBE, signature=signature))


def test_what_no_task_writes_of_an_output_is_poison(worker, probe):
    worker.run(probe, [full(4242, 1024), full(4242, 1024), ADD, 0.0])
    words = np.zeros(8, np.uint64)
    worker.run(declared(worker, IN, OUT), [b"x", words, DESCRIBE, 9])
    assert words[4] == 9
    assert np.isnan(words[5:].view(np.float32)).all()


@pytest.mark.parametrize("signature", [(), (IN, INOUT), (IN, OUT), (OUT, INOUT)])
@pytest.mark.parametrize("start", [Worker.run, lambda *run: Worker.submit(*run).wait()])
def test_arrays_that_begin_together_are_one_on_the_device(worker, signature, start):
    x = full(1)
    start(worker, declared(worker, *signature), [x, x[:3], ADD, 0.5])
    assert x[:3].tolist() == [2.5] * 3
    assert np.isnan(x[3]) if signature[:1] == (OUT,) else x[3] == 1


def test_any_other_overlap_is_refused_unless_both_are_inputs(worker, probe):
    x, y = full(1, 6), full(0)
    for first, second in (x[:4], x[2:]), (x[2:], x[:4]), (x, x[3:4]):
        with pytest.raises(InvalidError, match="arguments 0 and 1 overlap, and argument 1 may be written"):
            worker.run(probe, [first, second, ADD, 0.0])
    worker.run(probe, [x[:3], x[3:], ADD, 0.0])
    worker.run(declared(worker, IN, INOUT, IN), [x[:4], y, x[2:], ADD, 0.0])
    assert y.tolist() == [1, 1, 1, 2]


def test_a_run_sees_the_output_of_one_that_nobody_has_waited_for(worker, probe):
    with Worker(platform="a2a3sim") as other:
        a, b, c, d, e = full(1), full(0), full(0), full(0, 2), full(0)
        first = worker.submit(probe, [a, b, ADD, 1.0])
        worker.submit(probe, [b, c, ADD, 1.0])
        other.submit(other.register(PROBE), [c[2:], d, ADD, 1.0])
        buffer = worker.malloc(16)
        worker.copy_to(buffer, d)
        worker.submit(probe, [a, e, ADD, 50.0])
        worker.copy_from(e, buffer)
        first.wait()
    worker.close()
    assert e.tolist() == [4, 4, 0, 0]


@pytest.mark.parametrize("start", [Worker.run, lambda *run: Worker.submit(*run).wait()])
def test_the_end_of_a_run_brings_the_outputs_of_those_before_it(worker, probe, meeting, start):
    first, second = full(0), full(0)
    worker.submit(probe, [full(0), first, *meeting.scalars])
    meeting.release()
    start(worker, probe, [full(1), second, ADD, 0.0])
    assert (first[0], second[0]) == (1, 1)


def test_a_submit_does_not_wait_for_a_run_that_shares_only_its_inputs(worker, probe, meeting):
    x, both = full(3), full(0, 8)
    held = worker.submit(probe, [x, both[:4], *meeting.scalars])
    behind = worker.submit(probe, [x, both[4:], ADD, 0.0])
    assert not held.done()
    meeting.release()
    behind.wait()
    assert both.tolist() == [1, 0, 0, 0, 3, 3, 3, 3]


def test_an_array_refilled_between_submits_gives_each_its_own_values(worker):
    handle, x, ys = declared(worker), full(0), [full(0) for _ in range(4)]
    for number, y in enumerate(ys):
        x[:] = number
        worker.submit(handle, [x, y, ADD, 0.0])
    x[:] = 9
    worker.close()
    assert [it[3] for it in (*ys, x)] == [0, 1, 2, 3, 9]


def test_a_refill_outlasts_an_earlier_runs_output_or_fails_that_run(worker, probe):
    x, y = full(0, 2000), full(0, 2000)
    worker.submit(probe, [full(1, 2000), x, ADD, 0.0])
    x[:] = 10
    worker.run(probe, [x, y, ADD, 0.0])
    assert (x == 10).all()
    assert (y == 10).all()
    first = worker.submit(probe, [full(1, 2000), x, ADD, 0.0])
    x[:-1] = 20
    for wait in worker.submit(probe, [x, y, ADD, 0.0]).wait, first.wait:
        with pytest.raises(simpler.Error, match="tensor argument 1 was changed in part"):
            wait()
    assert (y == 10).all()


@pytest.mark.parametrize("direction", [OUT, INOUT])
def test_a_change_to_what_no_task_writes_outlasts_the_run(worker, meeting, direction):
    y = full(0)
    run = worker.submit(declared(worker, IN, direction), [full(0), y, *meeting.scalars])
    y[:3] = 7
    meeting.release()
    run.wait()
    np.testing.assert_equal(y, [1, 7, 7, np.nan if direction == OUT else 0])


def test_another_threads_change_outlasts_a_run_too(worker, probe, meeting):
    y = full(0, 300_000)

    def change():
        meeting.await_kernel()
        y[-1] = 7
        meeting.release()

    threading.Thread(target=change).start()
    worker.run(probe, [full(0), y, *meeting.scalars])
    assert (y[0], y[-1], y.sum()) == (1, 7, 8)


@pytest.mark.parametrize("on_device", ["", "b", "c", "abcd"])
def test_a_run_that_reads_a_failed_runs_output_fails(worker, probe, on_device):
    a, b, c, d = (worker.malloc(16).tensor([4], DataType.FLOAT32) if it in on_device else full(0) for it in "abcd")
    failed = worker.submit(probe, [a, b, FAIL])
    while not failed.done():
        os.sched_yield()
    reader = worker.submit(probe, [b, c, ADD, 1.0])
    worker.run(probe, [a, full(0), ADD, 1.0])
    for source in b, c:
        with pytest.raises(simpler.Error, match=f"tensor argument 0 is the output of an earlier run.*{FAIL}"):
            worker.run(probe, [source, d, ADD, 1.0])
    with pytest.raises(simpler.Error, match=f"is the output of an earlier run.*{FAIL}"):
        worker.copy_from(full(0), b.source) if "b" in on_device else worker.copy_to(worker.malloc(16), b)
    for run in failed, reader:
        with pytest.raises(simpler.Error, match=str(FAIL)):
            run.wait()
    y = full(0)
    for source, target in (b, c), (c, y):
        worker.run(probe, [source, target, ADD, 1.0])
    assert y.tolist() == [2] * 4


def test_a_failed_runs_output_is_good_again_where_it_is_rewritten(worker, probe):
    y = full(0)
    failed = worker.submit(probe, [full(0), y, FAIL])
    worker.copy_from(y[:2], worker.malloc(8))
    worker.run(probe, [y[:2], full(0, 2), ADD, 0.0])
    with pytest.raises(simpler.Error, match="earlier run"):
        worker.run(probe, [y[1:3], full(0, 2), ADD, 0.0])
    with pytest.raises(simpler.Error, match=str(FAIL)):
        failed.wait()


def sent(worker, dtype, scalar):
    words = np.zeros(5, np.uint64)
    worker.run(declared(worker, IN, OUT, SCALAR, Parameter(SCALAR, dtype)), [b"x", words, DESCRIBE, scalar])
    return words[4]


def test_a_scalar_is_converted_exactly_to_its_declared_type(worker):
    for dtype, scalar, bits in [
        (np.float32, 2, 0x4000_0000),
        (DataType.FLOAT32, 0.1, 0x3DCC_CCCD),
        ("float32", np.float16(1), 0x3F80_0000),
        (np.float16, 1.0, 0x3C00),
        ("bfloat16", -2, 0xC000),
        (np.float64, 0.1, 0x3FB9_9999_9999_999A),
        (np.float64, 2.0**1000, (1023 + 1000) << 52),
        (np.dtype(np.int32), -3.0, 0xFFFF_FFFD),
        (np.uint8, ctypes.c_double(200), 200),
        (np.bool_, 1, 1),
    ]:
        assert sent(worker, dtype, scalar) == bits, (dtype, scalar)


def test_what_does_not_fit_its_declared_type_is_refused(worker):
    for dtype, scalar in [
        (np.float32, 2**24 + 1),
        (np.float32, 1e300),
        (np.float16, 0.1),
        (np.float16, 1e6),
        ("bfloat16", 257),
        (np.int32, 2.5),
        (np.int32, float("nan")),
        (np.int32, 2**31),
        (np.uint64, -1),
        (np.bool_, 2),
    ]:
        with pytest.raises(InvalidError, match=r"scalar argument 1 is .*cannot hold"):
            sent(worker, dtype, scalar)
    with pytest.raises(InvalidError, match="does not fit a 32-bit float"):
        sent(worker, None, 1e300)
    handle = declared(worker, (IN, np.float32), (INOUT, DataType.FLOAT32))
    worker.run(handle, [full(0), full(0), ADD, 0.0])
    with pytest.raises(InvalidError, match="tensor argument 1 is INT32, but the signature declares FLOAT32"):
        worker.run(handle, [full(0), np.zeros(4, np.int32), ADD, 0.0])
    with pytest.raises(InvalidError, match="tensor argument 1, but 1 were given"):
        worker.run(handle, [full(0), ADD, 0.0])
    with pytest.raises(InvalidError, match="no element type for float64"):
        declared(worker, (IN, np.float64))


def test_torch_is_told_of_a_write_and_of_nothing_else(worker):
    torch = pytest.importorskip("torch")
    handle, buffer = declared(worker), worker.malloc(16)
    for write in (
        lambda x, y: worker.run(handle, [x, y, ADD, 1.0]),
        lambda x, y: worker.submit(handle, [x, y[1:], ADD, 1.0]).wait(),
        lambda x, y: worker.run(handle, [x, y.detach().numpy()[1:], ADD, 1.0]),
        lambda x, y: worker.copy_from(y, buffer),
    ):
        x, y = (torch.ones(4, requires_grad=True) * 1 for _ in range(2))
        of_x, of_y = (x * x).sum(), (y * y).sum()
        write(x, y)
        of_x.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_y.backward()
    with torch.inference_mode():
        y = torch.zeros(4)
    worker.run(handle, [full(1), y, ADD, 1.0])
    assert y.tolist() == [2] * 4


def test_closing_gives_up_the_device_whatever_refers_to_it():
    code = PROBE.compile("a2a3sim")
    before = set(os.listdir("/proc/self/task"))
    with Worker(platform="a2a3sim") as worker:
        probe, buffer, y = worker.register(code), worker.malloc(16), full(0)
        with pytest.raises(simpler.Error) as kept:
            worker.run(probe, [full(0), buffer.tensor([4], DataType.FLOAT32), FAIL])
        run = worker.submit(probe, [full(1), y, ADD, 0.0])
        threads = set(os.listdir("/proc/self/task")) - before
    assert threads
    for _ in range(1_000_000):  # A thread that has been joined may be listed a moment longer.
        if not (threads := threads & set(os.listdir("/proc/self/task"))):
            break
    assert not threads
    assert (kept.value.status, run.wait().tasks, y[0]) == (5, 1, 1)
    with pytest.raises(InvalidError, match="has been closed"):
        worker.copy_from(y, buffer)
    with Worker(platform="a2a3sim") as other, pytest.raises(InvalidError, match="has been closed"):
        other.copy_from(y, buffer)


def without_an_npu(code):
    environment = {**os.environ, "ASCEND_RT_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", f"import simpler; {code}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("settings", ["device_id=0", "device_id=3", "level=3, device_ids=[0, 1]"])
def test_a_named_device_never_falls_back(settings):
    assert "cannot be used" in without_an_npu(f"simpler.Worker({settings})").stderr


def test_auto_says_that_it_chose_the_simulator():
    done = without_an_npu("print(simpler.Worker().platform)")
    assert done.stdout == "a2a3sim\n"
    assert "running on the simulator, platform a2a3sim, since" in done.stderr


def test_a_span_takes_text_that_is_not_utf8():
    done = without_an_npu(r"t = 'a\udcff'; simpler.span(t, t, **{t: t})(int)()")
    assert done.returncode == 0
    assert r"a\udcff=a\udcff" in done.stderr


def test_a_declared_write_to_an_input_is_refused(worker):
    handle, x = declared(worker, IN, IN), full(0)
    for target in full(0), x, worker.malloc(16).tensor([4], DataType.FLOAT32):
        with pytest.raises(simpler.Error, match=r"probe\.cpp") as caught:
            worker.run(handle, [x, target, ADD, 1.0])
        assert caught.value.status == 5
