"""Workers and scenes that are only timed."""

import mmap
import sys

import numpy as np
import pytest
from probe import KERNELS
from test_scenes import SCENES, run  # noqa: F401

import simpler
from simpler import ArgDirection, DataType, InvalidError, Kernel, Sources

# Its kernel touches one element of each tensor, and takes as many nanoseconds as the first holds.
STEERED = Sources(
    KERNELS / "probe.cpp",
    "probe",
    [Kernel(0, KERNELS / "steered.c", "aiv")],
    signature=[ArgDirection.IN, ArgDirection.INOUT],
)
BULK = 1 << 16


def unreadable(count):
    """Floats that end the process if they are touched."""
    return np.frombuffer(mmap.mmap(-1, 4 * count, prot=0, flags=mmap.MAP_PRIVATE), np.float32)


def test_integers_of_any_size_steer_as_in_a_full_run():
    table = np.full(BULK, 5_000_000, np.int32)
    with simpler.Worker(platform="a2a3sim", sim_clock="virtual") as full:
        expected = full.run(full.register(STEERED), [table, np.ones(BULK, np.float32), 0]).virtual_time
    assert expected > 0.005
    with simpler.Worker(timing_only=True) as worker:
        handle = worker.register(STEERED)
        for lengths in table, worker.upload(table):
            for size in 8, BULK:
                y = np.ones(size, np.float32)
                assert worker.submit(handle, [lengths, y, 0]).wait().virtual_time == expected
                assert np.isnan(y).all()


def test_weights_are_not_read_and_may_exceed_the_machine():
    with simpler.Worker(timing_only=True) as worker:
        handle = worker.register(STEERED)
        weights = unreadable(BULK)
        cache = worker.malloc(1 << 40).tensor([1 << 19, 1 << 19], DataType.FLOAT32)
        uploaded = worker.upload(weights)
        for given in weights, uploaded:
            assert worker.run(handle, [given, cache, 0]).tasks == 1
        assert np.isnan(worker.download(uploaded)).all()


def test_weights_are_not_read_at_level_3():
    weights, y, seen = unreadable(BULK), np.ones((2, BULK), np.float32), []
    with simpler.Worker(3, device_ids="0-1", timing_only=True) as node:
        handle = node.register(STEERED)
        look = node.register(lambda args: seen.append(np.isnan(args.tensor(0)).all()))

        def orchestrate(orch, args, config):
            for rank in 0, 1, 0:
                orch.submit_next_level(handle, [weights, y[rank], 0], config, worker=rank)
            orch.submit_sub(look, [y])

        assert all(it.virtual_time for it in node.run(orchestrate))
    assert seen == [True]
    assert np.isnan(y).all()


@pytest.mark.parametrize(
    ("settings", "words"), [({"sim_clock": "wall"}, "needs the virtual clock"), ({"platform": "a2a3"}, "not for a2a3")]
)
def test_it_needs_the_virtual_clock(settings, words):
    with pytest.raises(InvalidError, match=words):
        simpler.Worker(timing_only=True, **settings).init()


def test_no_scene_passes(run, pytester):  # noqa: F811
    pytester.makepyfile(test_scenes=SCENES.replace("args.y[:] = 3", "raise RuntimeError"))
    result = run("--timing-only", "--rounds", "2")
    result.assert_outcomes(skipped=2)
    grounds = "100.0% of the kernels' time is this machine's CPU time"
    result.stdout.fnmatch_lines([f"TestAdd::good was not checked: 1 task in * us of virtual time; {grounds}"])
    script = pytester.run(sys.executable, "test_scenes.py", "--timing-only")
    script.stdout.fnmatch_lines(["TestChips::two TIMED (not checked): 1 task in * us, 1 task in * us of * up to *"])
    script.stdout.no_fnmatch_line("*PASSED*")
    for flags in ["--sim-clock", "wall"], ["--platform", "a2a3"], ["--dump-args"]:
        run("--timing-only", *flags).stderr.fnmatch_lines(["ERROR: --timing-only *"])
