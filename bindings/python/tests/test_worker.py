"""Level 2: runs, handles, buffers, errors and signals."""

import dataclasses
import os
import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from probe import ADD, KERNELS, PROBE

import simpler
from simpler import CallConfig, DataType, InvalidError, Kernel, Worker
from simpler.task_interface import ChipCallable, CoreCallable, TaskArgs, TensorArgType
from simpler_setup import KernelCompiler


def vectors():
    return np.arange(64, dtype=np.float32), np.zeros(64, np.float32)


@pytest.mark.parametrize("platform", ["a2a3sim", "a5sim"])
@pytest.mark.parametrize("runtime", ["tensormap_and_ringbuffer", "host_build_graph"])
def test_a_run_fills_the_callers_array(platform, runtime):
    x, y = vectors()
    worker = Worker(level=2, platform=platform, runtime=runtime)
    handle = worker.register(PROBE)
    worker.init()
    assert worker.run(handle, [x, y, ADD, 0.5]).tasks == 1
    assert list(y) == list(x + 0.5)
    worker.close()
    with pytest.raises(InvalidError, match="has been closed"):
        worker.run(handle, [x, y, ADD, 0.5])


def test_a_dummy_is_submitted_but_runs_no_kernel(tmp_path):
    source = tmp_path / "dummy.cpp"
    dummy = "    simpler_task dummy = simpler_dummy();\n    simpler_submit(&dummy);\n}"
    source.write_text(dummy.join((KERNELS / "probe.cpp").read_text().rsplit("}", 1)))
    with Worker(platform="a2a3sim") as worker:
        handle = worker.register(simpler.Sources(source, "probe", [Kernel(ADD, KERNELS / "add.c", "aiv")]))
        outcome = worker.run(handle, [*vectors(), ADD, 0.5])
    assert (outcome.tasks, outcome.kernel_tasks) == (2, 1)


def test_compiled_bytes_and_device_buffers_work_as_in_the_peer(worker):
    compiler = KernelCompiler("a2a3sim")
    kernel = CoreCallable.build([], bytes(compiler.compile_incore(KERNELS / "add.c")), core_type="aiv")
    library = compiler.compile_orchestration("tensormap_and_ringbuffer", KERNELS / "probe.cpp")
    handle = worker.register(ChipCallable.build([], "probe", library, [(ADD, kernel)]))
    (x, y), total = vectors(), worker.malloc(256)
    worker.copy_to(total, np.full(2, 100, np.float32), offset=4)
    args = TaskArgs()
    args.add_tensor(x.data.toreadonly(), TensorArgType.INPUT)
    args.add_tensor(total.tensor((64,), DataType.FLOAT32), TensorArgType.INOUT)
    args.add_scalar(ADD)
    args.add_scalar(0.0)
    for _ in range(3):
        worker.run(handle, args)
    worker.copy_from(y, total)
    assert list(y[:4]) == [0, 103, 106, 9]
    with pytest.raises(InvalidError, match="cannot copy 256 bytes at 4 of a device buffer of 256"):
        worker.copy_from(y, total, offset=4)
    with pytest.raises(InvalidError, match="outside a buffer of 256 bytes"):
        total.tensor((65,), DataType.FLOAT32)
    worker.free(total)
    with pytest.raises(InvalidError, match="tensor argument 1: the buffer has been freed"):
        worker.run(handle, args)


def test_a_wait_that_times_out_cancels_nothing(worker, probe, meeting):
    x, y = vectors()
    run = worker.submit(probe, [x, y, *meeting.scalars])
    meeting.await_kernel()
    with pytest.raises(TimeoutError):
        run.wait(0.01)
    assert not run.done()
    meeting.release()
    assert run.wait() is run.result()
    assert y[0] == 1


def test_closing_delivers_runs_and_tells_of_failures_that_nobody_saw(worker, probe):
    x, y = vectors()
    worker.submit(probe, [*vectors(), 77])
    worker.submit(probe, [x, y, ADD, 1.0])
    with pytest.warns(UserWarning, match="nobody waited.*77"):
        worker.close()
    assert y[2] == 3


def during_the_kernel(meeting, act):
    thread = threading.Thread(target=lambda: (meeting.await_kernel(), act()))
    thread.start()
    return thread


def interrupt_the_wait():
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name not in ("run", "_await_end"):
        os.sched_yield()
    os.kill(os.getpid(), signal.SIGINT)


def test_other_threads_run_while_one_waits(worker, probe, meeting):
    x, y = vectors()
    thread = during_the_kernel(meeting, meeting.release)
    worker.run(probe, [x, y, *meeting.scalars])
    thread.join()
    assert y[0] == 1


@pytest.mark.parametrize("wait", [lambda w, *run: w.run(*run), lambda w, *run: w.submit(*run).wait()])
def test_ctrl_c_ends_a_hung_run_and_the_worker_goes_on(worker, probe, meeting, wait):
    x, y = vectors()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    during_the_kernel(meeting, interrupt_the_wait)
    with pytest.raises(KeyboardInterrupt) as caught:
        wait(worker, probe, [x, y, *meeting.scalars])
    signal.signal(signal.SIGINT, before)
    assert caught.value.__context__ is None
    worker.run(probe, [x, y, ADD, 2.0])
    assert y[0] == 2


def test_a_crash_fails_one_run_and_loses_neither_its_output_nor_the_device(worker, probe, capfd):
    x, y = vectors()
    kept = worker.upload(x)
    stray = worker.register(dataclasses.replace(PROBE, kernels=[Kernel(0, KERNELS / "stray.c", "aiv")]))
    with pytest.raises(simpler.Error, match=r'kernel "stray" failed at .*stray\.c:6 in task .* SIGSEGV'):
        worker.run(stray, [x, y, 0])
    assert capfd.readouterr().out == "about to stray\n"
    worker.run(probe, [kept, y, ADD, 2.0])
    assert list(y) == list(x + 2)


def test_threads_share_a_worker(worker, probe):
    pairs = [vectors() for _ in range(4)]

    def work(x, y):
        for _ in range(25):
            worker.run(probe, [x, y, ADD, 0.0])
            worker.submit(probe, [x, y, ADD, 0.0]).wait()

    threads = [threading.Thread(target=work, args=pair) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(list(y) == list(50 * x) for x, y in pairs)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_refused_the_worker(worker, probe):
    if (child := os.fork()) == 0:
        try:
            worker.run(probe, [*vectors(), ADD, 0.0])
        except InvalidError as error:
            os._exit(7 * ("forked" in str(error)))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_failed_run_names_the_cause_and_writes_nothing(worker, probe):
    x, y = vectors()
    with pytest.raises(simpler.Error, match="77") as caught:
        worker.run(probe, [x, y, 77])
    assert caught.value.status == 5
    with pytest.raises(simpler.Error, match=r"probe\.cpp:5.*tensor"):
        worker.run(probe, [x])
    assert not y.any()


def test_bad_code_is_named_and_its_path_stays_a_path(worker, tmp_path):
    folder = tmp_path / "a b; $(touch c)"
    shutil.copytree(KERNELS, folder)
    (folder / "bad.c").write_text("#include <simpler/kernel.h>\nSIMPLER_KERNEL { oops; }\n")
    with pytest.raises(simpler.CompileError, match=r"(?s)\$\(touch c\)/bad\.c:2.*oops"):
        worker.register(dataclasses.replace(PROBE, kernels=[Kernel(0, folder / "bad.c", "aiv")]))
    with pytest.raises(simpler.Error, match=r"probe\.cpp.*prob_|prob_.*probe\.cpp"):
        worker.register(dataclasses.replace(PROBE, function="prob_"))
    with pytest.raises(InvalidError, match='core_type is "gpu"'):
        worker.register(dataclasses.replace(PROBE, kernels=[Kernel(0, folder / "add.c", "gpu")]))
    with pytest.raises(InvalidError, match="function id is -1"):
        worker.register(dataclasses.replace(PROBE, kernels=[Kernel(-1, KERNELS / "add.c", "aiv")]))


def test_a_handle_serves_only_its_worker_while_it_is_registered(worker, probe):
    with Worker(platform="a2a3sim") as other, pytest.raises(InvalidError, match="not registered"):
        other.run(probe)
    worker.unregister(probe)
    with pytest.raises(InvalidError, match="not registered"):
        worker.run(probe)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"enable_pmu": 1}, "needs a folder in output_prefix"),
        ({"enable_chip_swimlane": 5, "output_prefix": "x"}, "is 5, but the level is from 1 to 4"),
        ({"enable_dump_args": -1}, "enable_dump_args cannot be -1"),
        ({"enable_dep_gen": "no"}, "enable_dep_gen cannot be 'no'"),
        ({"runtime_env": {"ring_task_window": [4, 4, 100, 4]}}, "is 100 for ring 2"),
    ],
)
def test_a_bad_setting_of_a_run_is_named(settings, problem):
    with pytest.raises(ValueError, match=problem):
        CallConfig(**settings).validate()


def test_a_misspelt_field_is_refused_and_sizes_spread_over_the_rings():
    config = CallConfig()
    with pytest.raises(AttributeError, match="enable_swimlane"):
        config.enable_swimlane = 1
    config.runtime_env.ring_heap = "2MiB"
    assert config.runtime_env.ring_heap == [2 << 20] * 4
    with pytest.raises(InvalidError, match=r"ring_heap cannot be \[1, 2\]"):
        config.runtime_env.ring_heap = [1, 2]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"level": 4}, "level is 4"),
        ({"platform": "a3"}, "must be one of a2a3sim, a5sim"),
        ({"sim_clok": "wall"}, "sim_clok"),
        ({"scheduler_timeout": -1}, "scheduler_timeout cannot be -1"),
        ({"device_ids": [0]}, "level 2 takes device_id"),
    ],
)
def test_a_bad_setting_of_a_worker_is_named(settings, problem):
    with pytest.raises((InvalidError, TypeError), match=problem):
        Worker(**{"platform": "a2a3sim", **settings}).init()
