"""`with worker.profile(...)`: some steps of a serving loop, with their log, trace and report."""

import json
import re
import threading

import numpy as np
import pytest
from probe import ADD, KERNELS, PROBE

import simpler
from simpler import ArgDirection, CallConfig, InvalidError, Kernel, Sources, TaskArgs, analysis

SERVE = Sources(
    KERNELS / "serve.cpp",
    "serve",
    [Kernel(0, KERNELS / "spend.c", "aiv", "attend"), Kernel(1, KERNELS / "spend.c", "aiv", "lm_head")],
    signature=[ArgDirection.IN, ArgDirection.INOUT],
)
MICROSECOND = 1000


class Model:
    """Each step takes 4 x 100 us of `attend` and 200 us of `lm_head`, and adds 5 to the state."""

    def __init__(self, worker):
        self.worker = worker
        self.handle = worker.register(SERVE)
        self.weights = worker.upload(np.ones(8, np.float32), label="weights")
        self.state = np.zeros(8, np.float32)

    def args(self, head_us=200):
        return TaskArgs(self.weights, state=self.state, attend=100 * MICROSECOND, head=head_us * MICROSECOND)

    def step(self, head_us=200, config=None):
        self.worker.run(self.handle, self.args(head_us), config)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with simpler.Worker(platform="a2a3sim", sim_clock="virtual") as worker:
        yield Model(worker)


def steps_in(profile):
    return sorted(int(it.parent.name.removeprefix("step")) for it in profile.folder.glob("step?/capture.json"))


def runs_logged(profile):
    return len(re.findall(r"name=chip\.run ", (profile.folder / "run.log").read_text()))


def test_find_the_slow_step_mend_it_and_have_diff_confirm_it(model):
    def serve(folder, head_us):
        with model.worker.profile(folder, steps=range(5, 9)) as profile:
            for step in range(12):
                model.step(head_us(step))
        return profile

    before = serve("before", lambda step: 2200 if step == 7 else 200)
    assert (steps_in(before), runs_logged(before)) == ([5, 6, 7, 8], 4)
    assert (model.state == 12 * 5).all()
    comparison = before.report["comparison"]
    reason = comparison["reasons"][0]
    assert (comparison["slowest"], reason["name"]) == ("step7", "lm_head")
    assert reason["slowest"] - reason["typical"] == 2000 * MICROSECOND
    assert comparison["summary"] in " ".join(before.report.text.split())
    assert "--enable" not in before.report.text

    after = serve("after", lambda step: 200)
    assert after.report["comparison"]["is_alike"]
    mended = analysis.diff(before, after, fail_above=5)
    assert (mended["gate"]["outcome"], mended.finding) == ("pass", None)
    [explanation] = mended["explanations"]
    gain = explanation["contributions"][0]
    assert (explanation["part"], gain["name"], gain["change_ns"]) == ("step7", "lm_head", -2000 * MICROSECOND)
    assert analysis.diff(after, before, fail_above=5).exit_status == 1


def test_submitted_runs_are_recorded_though_nobody_has_waited(model):
    with model.worker.profile("out", first_step=3) as profile:
        runs = [model.worker.submit(model.handle, model.args()) for _ in range(3)]
    assert (steps_in(profile), runs_logged(profile)) == ([3, 4, 5], 3)
    assert [it.wait().tasks for it in runs] == [5, 5, 5]
    assert (model.state == 15).all()
    slices = [it for it in json.loads(profile.trace.read_text())["traceEvents"] if it["ph"] == "X"]
    assert len({it["ts"] for it in slices if it["name"].startswith("lm_head")}) >= 3


def test_the_log_is_whole_at_any_log_level_and_has_the_callers_spans(model, capfd):
    simpler.set_log_level("warn")
    try:
        with model.worker.profile() as profile, simpler.span("decode"):
            model.step()
    finally:
        simpler.set_log_level("timing")
    assert profile.folder.parent.name == "outputs"
    assert runs_logged(profile) == 1
    assert "name=ext.python.decode " in (profile.folder / "run.log").read_text()
    assert capfd.readouterr() == ("", "")


def test_an_exception_leaves_what_was_recorded_and_the_worker_as_it_was(model):
    with pytest.raises(KeyError), model.worker.profile("out") as profile:
        model.step()
        model.step()
        raise KeyError
    model.step()
    assert (steps_in(profile), runs_logged(profile)) == ([0, 1], 2)
    assert profile.report == analysis.report(profile)
    assert profile.trace.exists()


def test_a_step_that_fails_is_the_reports_headline(worker, probe, tmp_path):
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    with pytest.raises(simpler.Error, match="77"), worker.profile(tmp_path) as profile:
        worker.run(probe, [x, y, ADD, 1.0])
        worker.run(probe, [x, y, 77])
    assert steps_in(profile) == [0, 1]
    assert re.search(r"failed.*77", profile.report["verdict"])
    assert [it["folder"] for it in profile.report["chips"] if it["has_failed"]] == ["step1"]


def test_a_refused_call_keeps_its_number(model):
    with model.worker.profile("out") as profile:
        model.step()
        with pytest.raises(TypeError):
            model.worker.run(model.handle, ["no tensor"])
        model.step()
    assert steps_in(profile) == [0, 2]


@pytest.mark.parametrize("late", [0, 1, 2])
def test_a_call_that_another_threads_overtakes_changes_no_step(model, late):
    has_number = threading.Event()
    may_go_on = threading.Event()

    class SlowArgs(list):
        def __iter__(self):
            has_number.set()
            may_go_on.wait(0.2)
            return iter([model.weights, np.zeros(8, np.float32), MICROSECOND, MICROSECOND])

    thread = threading.Thread(target=model.worker.run, args=(model.handle, SlowArgs([None])))
    with model.worker.profile("out", steps=range(1, 3)) as profile:
        for step in range(4):
            if step == late:
                thread.start()
                has_number.wait()
            else:
                model.step()
        may_go_on.set()
        thread.join()
    assert (steps_in(profile), runs_logged(profile)) == ([1, 2], 2)


def test_a_recording_that_cannot_start_costs_the_loop_no_step(model, tmp_path):
    (tmp_path / "out/step100").mkdir(parents=True)
    (tmp_path / "out/step100/weights.bin").touch()
    with pytest.raises(simpler.Error, match="in the way"), model.worker.profile("out", steps=range(1, 2)):
        [model.step() for _ in range(3)]
    assert (model.state == 3 * 5).all()


def test_the_working_directory_may_change_within_the_block(model, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    with model.worker.profile("out") as profile:
        model.worker.submit(model.handle, model.args())
        monkeypatch.chdir("elsewhere")
        model.step()
    assert (profile.folder, steps_in(profile)) == (tmp_path / "out", [0, 1])
    assert not json.loads((profile.folder / "capture.json").read_text())["partial"]


def test_a_second_recording_is_not_mixed_with_the_first(model):
    for count in 3, 1:
        with model.worker.profile("out") as profile:
            for _ in range(count):
                model.step()
    assert (steps_in(profile), runs_logged(profile)) == ([0], 1)


def test_keywords_and_a_runs_own_config_add_to_what_is_recorded(model, tmp_path):
    with model.worker.profile("out", enable_pmu=2, enable_scope_stats=0) as profile:
        model.step(config=CallConfig(enable_dump_args=2, output_prefix="own"))
    assert {it.name for it in (profile.folder / "step0").iterdir()} & {"pmu.csv", "scope_stats"} == {"pmu.csv"}
    assert (tmp_path / "own/args_dump/args_dump.json").exists()


def test_steps_that_never_came_are_told_of(model):
    with pytest.warns(UserWarning, match="ended before step 5"), model.worker.profile("out", steps=range(5, 9)) as it:
        model.step()
    with pytest.raises(InvalidError, match=r"no report.*ended before step 5"):
        print(it.report)


def test_mistakes_are_refused_before_any_step(model, tmp_path):
    with pytest.raises(TypeError, match=r"enable_pum.*enable_pmu"):
        model.worker.profile("out", enable_pum=2)
    with pytest.raises(InvalidError, match=r"enable_pmu.* is 3"):
        model.worker.profile("out", enable_pmu=3)
    with pytest.raises(InvalidError, match="consecutive"):
        model.worker.profile("out", steps=range(0, 8, 2))
    (tmp_path / "file").touch()
    for steps in None, range(5, 9):
        with pytest.raises(simpler.Error, match="file"), model.worker.profile("file", steps=steps):
            pytest.fail("the block began")
    with model.worker.profile("out") as outer:
        with pytest.raises(InvalidError, match="recorded already"), model.worker.profile("inner"):
            pytest.fail("the block began")
        model.step()
    assert steps_in(outer) == [0]


def test_several_chips_are_recorded_by_rank_and_step(tmp_path):
    x, y = np.ones((2, 8), np.float32), np.zeros((2, 8), np.float32)

    def orchestrate(orch, args, config):
        orch.label(y, "logits")
        for rank in 0, 1:
            orch.submit_next_level(chip, [x[rank], y[rank], ADD, 0.0], config, worker=rank)

    with simpler.Worker(3, platform="a2a3sim", device_ids=[0, 1]) as worker:
        chip = worker.register(PROBE)
        with worker.profile(tmp_path, steps=range(1, 3)) as profile:
            for _ in range(2):
                worker.run(orchestrate)
                worker.submit(orchestrate)
    assert (y == 4).all()
    graphs = sorted(tmp_path.glob("rank*/d*/deps.json"))
    assert [str(it.parent.relative_to(tmp_path)) for it in graphs] == ["rank0/d1", "rank0/d2", "rank1/d1", "rank1/d2"]
    assert all(json.loads(it.read_text())["tasks"][0]["args"][1]["label"] == "logits" for it in graphs)
    assert runs_logged(profile) == 4
    assert profile.trace.exists()
    assert len(profile.report["chips"]) == 4
