"""The sanitizer's setting, waivers and findings, in Python and under pytest."""

import numpy as np
import pytest
from probe import KERNELS

import simpler
from simpler import ArgDirection, Kernel, Sources

TESTS = f"""
import numpy as np, simpler
from simpler_setup import *

@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestWaived(SceneTestCase):
    CALLABLE = {{
        "orchestration": {{"source": "{KERNELS}/probe.cpp", "function_name": "probe"}},
        "incores": [{{"func_id": 0, "source": "{KERNELS}/noisy.c", "core_type": "aiv", "waive": ["static-data"]}}],
    }}
    CASES = [{{"name": "only", "skip_golden": True}}]

    def generate_args(self, params):
        x, y = np.ones((2, 8), np.float32)
        return TaskArgsBuilder(TensorArg("x", x), TensorArg("y", y), Scalar("kernel", 0))

def test_own_worker():
    sources = simpler.Sources("{KERNELS}/probe.cpp", "probe", [simpler.Kernel(0, "{KERNELS}/noisy.c", "aiv")])
    with simpler.Worker(platform="a2a3sim") as worker:
        worker.run(worker.register(sources.compile("a2a3sim")), [*np.ones((2, 8), np.float32), 0])
"""


def noisy(*waive):
    kernels = [Kernel(0, KERNELS / "noisy.c", "aiv", waive=waive)]
    return Sources(KERNELS / "probe.cpp", "probe", kernels, signature=[ArgDirection.IN, ArgDirection.INOUT])


def run(worker, code):
    handle, args = worker.register(code), [np.ones(8, np.float32), np.ones(8, np.float32), 0]
    if worker.level == 2:
        return worker.run(handle, args)
    return worker.run(lambda orch, *_: orch.submit_next_level(handle, args, None, worker=0))[0]


@pytest.mark.parametrize("where", [{}, {"level": 3, "device_ids": [0]}])
def test_errors_and_outcomes_have_their_findings(where):
    with simpler.Worker(platform="a2a3sim", sanitize=True, **where) as worker:
        with pytest.raises(simpler.Error, match="`calls`") as failure:
            run(worker, noisy())
        error, note = failure.value.findings
        assert (error.kind, error.severity, error.access["source"]["line"]) == ("static-data", "error", 7)
        assert str(note).startswith('note: kernel "noisy" prints')

        outcome = run(worker, noisy("static-data"))
        assert outcome.is_sanitized
        assert [(it.kind, it.waived) for it in outcome.findings] == [("debug-print", False), ("static-data", True)]

        with pytest.raises(simpler.Error, match="not-instrumented"):
            run(worker, noisy().compile("a2a3sim", sanitize=False))
        with pytest.raises(simpler.InvalidError, match='kernel "noisy", "static" is no kind of finding'):
            worker.register(noisy("static"))


def test_the_flag_reaches_a_tests_own_worker_and_a_passed_tests_note_is_kept(pytester):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess("--sanitize")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*simpler findings*", 'note: kernel "noisy" prints*', "FAILED*test_own_worker*"])
    result.stdout.fnmatch_lines(["E *`calls`*"])
