"""Scene tests, under pytest and as scripts."""

import json
import shutil
import sys

import pytest
from probe import EXAMPLE, KERNELS, PROBE

from simpler import analysis
from simpler_setup import Scalar, TaskArgsBuilder, TensorArg, scene_test

SCENES = f"""
import numpy as np
from simpler.task_interface import ArgDirection as D
from simpler_setup import *

ADD = {{
    "orchestration": {{"source": "{KERNELS}/probe.cpp", "function_name": "probe", "signature": [D.IN, D.INOUT]}},
    "incores": [{{"func_id": 0, "source": "{KERNELS}/add.c", "core_type": "aiv"}}],
}}

@scene_test(level=2, runtime="host_build_graph")
class TestAdd(SceneTestCase):
    CALLABLE = ADD
    CASES = [
        {{"name": "good", "params": 0}},
        {{"name": "wrong", "params": 1, "manual": ["a2a3sim"]}},
        {{"name": "npu", "params": 1, "platforms": ["a2a3"]}},
    ]

    def generate_args(self, params):
        x, y = np.ones(8, np.float32), np.ones(8, np.float32)
        return TaskArgsBuilder(TensorArg("x", x), TensorArg("y", y), Scalar("kernel", 0), Scalar("a", 1.0))

    def compute_golden(self, args, params):
        args.y[:] = 3
        args.y[4:6] += [params, 2 * params]

def twice(orch, callables, args, config):
    for rank in 0, 1:
        orch.submit_next_level(callables.add, [args.x, args.y, 0, 0.0], config, worker=rank)

@scene_test(level=3, runtime="tensormap_and_ringbuffer")
class TestChips(TestAdd):
    CALLABLE = {{"orchestration": twice, "callables": [{{"name": "add", **ADD}}]}}
    CASES = [{{"name": "two", "params": 0, "config": {{"device_count": 2}}}}]

if __name__ == "__main__":
    SceneTestCase.run_module(__name__)
"""
MISMATCH = "*2 of 8 values of y are wrong; the worst, at [[]5], is 3.0 and should be 5.0*"


@pytest.fixture
def run(pytester, monkeypatch, cache_folder):
    monkeypatch.setenv("SIMPLER_CACHE_PATH", cache_folder)
    pytester.makepyfile(test_scenes=SCENES)
    return lambda *words: pytester.runpytest_subprocess("--platform", "a2a3sim", *words)


def test_a_case_may_use_an_input_as_scratch_unless_its_golden_counts_on_the_write(run, pytester):
    scratch = SCENES.replace("[D.IN, D.INOUT]", "[D.INOUT, D.IN]")
    pytester.makepyfile(test_scenes=scratch)
    run("-k", "TestAdd").assert_outcomes(failed=1)
    pytester.makepyfile(test_scenes=scratch.replace("args.y[:] = 3", "args.x[:] = 1"))
    run("-k", "TestAdd").assert_outcomes(passed=1)


def test_each_case_gets_a_folder_with_every_diagnostic(run, pytester):
    shutil.copytree(EXAMPLE, pytester.path / "examples/my_example")
    flags = "--enable-chip-swimlane --enable-dep-gen --enable-swimlane-overhead --enable-pmu --dump-args 2"
    result = run("examples/my_example", "--device", "4", "--enable-scope-stats", *flags.split())
    result.assert_outcomes(passed=1, warnings=0)
    folders = sorted(pytester.path.glob("outputs/*"))
    assert [it.name.rsplit("_", 2)[0] for it in folders] == ["TestNormalise_small_rings", "TestNormalise_wide"]
    for folder, tasks in zip(folders, [128, 16], strict=True):
        assert str(folder) in result.outlines
        assert {"merged_swimlane.json", "pmu.csv", "args_dump", "scope_stats"} <= {it.name for it in folder.iterdir()}
        assert (folder / "deps_viewer.txt").exists()
        assert (folder / "scope_stats/scope_stats.html").exists()
        graph = json.loads((folder / "deps.json").read_text())
        assert len(graph["tasks"]) == tasks
        assert {"x", "y"} <= {it.get("label") for it in graph["tensors"]}
        tool = sys.executable, "-m", "simpler_setup.tools.strace_timing"
        assert pytester.run(*tool, folder / "run.log", "--rounds-table").ret == 0


PLAIN = f"""
import sys
sys.path.append("{KERNELS.parent}")
import numpy as np
from probe import ADD, PROBE

def step(worker):
    args = [np.ones(8, np.float32), np.ones(8, np.float32), ADD, 1.0]
    assert worker.run(worker.register(PROBE), args).virtual_time

def test_twice(st_worker):
    step(st_worker)
    step(st_worker)
    assert "it fails" == ""

def test_idle(st_worker):
    pass

def test_own(st_worker):
    step(st_worker)
    with st_worker.profile("own"):
        step(st_worker)
    step(st_worker)
"""


def test_the_flags_record_the_runs_of_any_test_that_takes_st_worker(run, pytester):
    pytester.makepyfile(test_scenes=PLAIN)
    result = run("--sim-clock", "virtual", "--st-profile", "--enable-pmu")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*assert 'it fails'*"])
    folders = sorted(pytester.path.glob("outputs/*"))
    assert [(it.name.split("_")[1], len(list(it.glob("step*/pmu.csv")))) for it in folders] == [
        ("own", 1),
        ("own", 1),
        ("twice", 2),
    ]
    for folder in folders:
        assert str(folder) in result.outlines
        assert {"run.log", "merged_swimlane.json", "report.html"} <= {it.name for it in folder.iterdir()}
        assert (folder / "step0/deps_viewer.txt").exists()
    assert (pytester.path / "own/step0/deps.json").exists()


def test_scenes_of_both_levels_take_the_clock_and_label_their_tensors(run, pytester):
    run("--sim-clock", "virtual", "--enable-dep-gen").assert_outcomes(passed=2)
    graphs = list(pytester.path.glob("outputs/**/deps.json"))
    assert len(graphs) == 3
    for graph in graphs:
        assert [it["label"] for it in json.loads(graph.read_text())["tensors"]] == ["x", "y"]
        assert '"virtual"' in (graph.parent / "capture.json").read_text()


def test_each_round_starts_afresh_and_records_nothing(run, pytester):
    result = run("--rounds", "3", "--enable-pmu", "-s")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["diagnostics are off*"])
    assert sum("name=chip.run " in line for line in result.errlines) == 3 + 3 * 2
    assert not (pytester.path / "outputs").exists()


def test_a_mismatch_names_the_worst_element_and_keeps_the_trace(run, pytester):
    result = run("--manual", "only", "--enable-chip-swimlane")
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines([MISMATCH, "*in case TestAdd::wrong"])
    assert len(list(pytester.path.glob("outputs/TestAdd_wrong_*/merged_swimlane.json"))) == 1


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--case nope", "*--case nope names no case; there are TestAdd::good*"),
        ("--enable-swimlane-overhead", "*requires --enable-chip-swimlane at level 2 or above"),
        ("--enable-pmu 3", "*is 3, but the types are 1 *"),
        ("--device 3-1", "*not a number, or a range*"),
    ],
)
def test_bad_flags_are_usage_errors(run, flags, problem):
    result = run(*flags.split())
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([problem])


def test_a_script_goes_on_after_a_failure_and_exits_with_1(run, pytester):
    result = pytester.run(sys.executable, "test_scenes.py", "-p", "a2a3sim", "--manual", "include")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["TestAdd::good PASSED", f"TestAdd::wrong FAILED{MISMATCH}", "TestChips::two PASSED"])


def test_a_task_of_a_scene_test_or_of_sources_is_replayed(run, pytester):
    tool = sys.executable, "-m", "simpler_setup.tools.core_swimlane", "--test", "test_scenes.py", "--func-id", "0"
    result = pytester.run(*tool, "--restore-arg", "all")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Outputs: equal to the dump's*(8 elements)", "Times: this machine's CPU time*(add)"])
    pytester.run(*tool, "--case", "nothing").stderr.fnmatch_lines(["error: --case nothing names no case*"])

    (dump,) = pytester.path.glob("outputs/TestAdd_good*")
    report = analysis.core_swimlane(PROBE, dump_json=dump, func_id="add", restore_arg="all")
    assert report["outputs"] == {"compared": 8, "different": 0}


@pytest.mark.parametrize(
    ("declared", "problem"),
    [
        ({"CASES": [{"name": "a", "config": {"runtime_env": {"ring_heep": 1}}}]}, "'ring_heep' .is it 'ring_heap'"),
        ({"CASES": [{"config": {}}]}, r"Scene.CASES\[0\] lacks the key 'name'"),
        ({"CALLABLE": {"orchestration": {"source": "a.cpp", "function": "f"}}}, "is it 'function_name'"),
    ],
)
def test_a_misspelt_key_is_named(declared, problem):
    with pytest.raises(ValueError, match=problem):
        scene_test(2, "host_build_graph")(type("Scene", (), {"__module__": __name__, **declared}))


def test_a_clone_shares_nothing_and_names_are_unique():
    args = TaskArgsBuilder(TensorArg("x", bytearray(1)), Scalar("n", 3))
    args.clone().x[0] = 1
    assert (args.x[0], args.n) == (0, 3)
    for name in "x", "clone":
        with pytest.raises(ValueError, match=name):
            args.add_scalar(name, 1)


def test_a_kernel_gets_its_own_flags(run, pytester):
    # The flag makes the kernel double its scalar, and would break the orchestration.
    header = pytester.makefile(".h", twice="#define simpler_as_float(x) (2 * simpler_as_float(x))\n_Bool only_c;")
    flagged = SCENES.replace('"core_type": "aiv"', f'"core_type": "aiv", "flags": ["-include", "{header}"]')
    pytester.makepyfile(test_scenes=flagged.replace("args.y[:] = 3", "args.y[:] = 4"))
    run("-k", "TestAdd").assert_outcomes(passed=1)
