"""A scene test passes only if it has checked what its golden computes, where the user asked for it to run."""

import sys

import numpy as np
import pytest
from probe import KERNELS

from simpler_setup import TaskArgsBuilder, TensorArg
from simpler_setup.golden import Golden

SCENES = f"""
import numpy as np
from simpler.task_interface import ArgDirection as D
from simpler_setup import *

def scene(name, golden, signature=(D.IN, D.INOUT), compare=None, **case):
    class Scene(SceneTestCase):
        CALLABLE = {{
            "orchestration": {{"source": "{KERNELS}/probe.cpp", "function_name": "probe", "signature": signature}},
            "incores": [{{"func_id": 0, "source": "{KERNELS}/add.c", "core_type": "aiv"}}],
        }}
        CASES = [{{"name": "case", **case}}]

        def generate_args(self, params):
            x, y = np.ones(8, np.float32), np.ones(8, np.float32)
            return TaskArgsBuilder(TensorArg("x", x), TensorArg("y", y), Scalar("kernel", 0), Scalar("a", 1.0))

        def compute_golden(self, args, params):
            return eval(golden[7:]) if golden.startswith("return ") else exec(golden)

    if compare:
        Scene.compare_outputs = compare
    Scene.__name__ = name
    globals()[name] = scene_test(level=2, runtime="host_build_graph")(Scene)

def without_y(self, found, golden, names, params):
    SceneTestCase.compare_outputs(self, found, golden, [it for it in names if it != "y"], params)

def by_hand(self, found, golden, names, params):
    assert (found.y == golden.y).all()

def blind_to_nan(self, found, golden, names, params):
    assert not np.abs(found.y - golden.y).max() > 1e-3

def golden_only(self, found, golden, names, params):
    assert (golden.y == golden.y).all()

rounds = []

def wrong_in_round_2(self, found, golden, names, params):
    rounds.append(found.y[0])
    assert len(rounds) != 2, rounds

scene("TestRebinds", "args.y = args.y * 3", signature=((D.IN, np.float32), (D.INOUT, "float32")))
scene("TestByHand", "args.y[:] = 3", compare=by_hand)
scene("TestUnchecked", "1 / 0", skip_golden=True)
scene("TestInput", "args.y[:] = 3; args.x[7] += 1e-7")
scene("TestPassedOver", "args.y[:] = 3", compare=without_y)
scene("TestMisspelt", "args.y[:] = 3; args.z = args.y")
scene("TestNoOutput", "pass", signature=(D.IN, D.IN))
scene("TestSecondRound", "pass", compare=wrong_in_round_2)
scene("TestPoison", "args.y[5] = 3", signature=(D.IN, D.OUT), compare=blind_to_nan)
scene("TestSameValues", "args.y[:] = 1", signature=(D.IN, D.OUT), compare=blind_to_nan)
scene("TestReturns", "return args.y + 2")
scene("TestReturnsToo", "return np.add(args.y, 2, out=args.y)")
scene("TestGoldenOnly", "args.y[:] = 3", compare=golden_only)

if __name__ == "__main__":
    SceneTestCase.run_module(__name__)
"""


@pytest.fixture(autouse=True)
def scenes(pytester, monkeypatch, cache_folder):
    monkeypatch.setenv("SIMPLER_CACHE_PATH", cache_folder)
    # With no device visible, `auto` takes the simulator even beside an NPU.
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    pytester.makepyfile(test_scenes=SCENES)


def test_a_script_fails_each_check_that_could_not(pytester):
    result = pytester.run(sys.executable, "test_scenes.py", "--rounds", "3")
    assert result.ret == 1
    result.stderr.fnmatch_lines(["note: running on the simulator*"])
    result.stdout.fnmatch_lines(
        [
            "TestRebinds::case PASSED",
            "TestByHand::case PASSED",
            "TestUnchecked::case PASSED (not checked)",
            "TestInput::case FAILED: compute_golden changes x, which the signature marks IN*",
            "TestPassedOver::case FAILED: compute_golden changes y, but compare_outputs never looks at*",
            "TestMisspelt::case FAILED: compute_golden sets z, which is no argument*",
            "TestNoOutput::case FAILED: the case has no output*",
            "TestSecondRound::case FAILED: *3.0*3.0*",
            "TestPoison::case FAILED: compute_golden writes elements of y that no task wrote*",
            "TestSameValues::case FAILED: compute_golden writes elements of y that no task wrote*",
            "TestReturns::case FAILED: compute_golden returns a value*",
            "TestReturnsToo::case PASSED",
            "TestGoldenOnly::case FAILED: compute_golden changes y, but compare_outputs never looks at*",
        ]
    )


def test_pytest_says_where_it_ran_and_what_it_did_not_check(pytester):
    result = pytester.runpytest_subprocess("-q", "--rounds", "3")
    result.assert_outcomes(passed=4, failed=9)
    result.stdout.fnmatch_lines(["running on the simulator*", "TestUnchecked::case was not checked"])


def test_a_named_device_is_never_simulated_unasked(pytester):
    results = [
        pytester.runpytest_subprocess("--device", "0"),
        pytester.run(sys.executable, "test_scenes.py", "-d", "0"),
    ]
    assert [it.ret for it in results] == [pytest.ExitCode.USAGE_ERROR, 2]
    for result in results:
        result.stderr.fnmatch_lines(["*NPU 0 cannot be used: *"])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_own_comparison_may_pass_poison_only_where_the_golden_wrote_nothing(dtype):
    given = TaskArgsBuilder(TensorArg("y", np.zeros(8, dtype)))
    expected = given.clone()
    expected.y[2:5] = 1
    golden = Golden(given, expected, None, ["y"], has_own_comparison=True)
    given.y.view(np.uint16)[:] = 0x7FFA
    given.y[2:4] = 1
    with pytest.raises(AssertionError, match="no task wrote"):
        golden.check(lambda found, _: found.y)
    given.y[4] = 1
    golden.check(lambda found, _: found.y)
