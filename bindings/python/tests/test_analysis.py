"""Captures from Python, the analyses as functions and as `python -m`, and spans."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from probe import ADD

import simpler
import simpler_setup.tools
from simpler import CallConfig, analysis


def python(*words, check=True):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, check=check)


@pytest.fixture
def capture(worker, probe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handle, args = probe, [np.ones(8, np.float32), np.zeros(8, np.float32), ADD, 1.0]
    cfg = CallConfig()
    cfg.enable_chip_swimlane = 4
    cfg.enable_pmu = 1
    cfg.enable_dep_gen = True
    cfg.output_prefix = "-my run; $x"
    worker.run(handle, args, cfg)
    return Path(cfg.output_prefix)


def test_an_analysis_returns_what_its_command_prints(capture):
    report = analysis.pmu(capture)
    assert report == json.loads(python("-m", "simpler", "pmu", "--json", "--", capture).stdout)
    assert report.text == f"{report}\n" == python("-m", "simpler", "pmu", "--", capture).stdout
    assert [it["name"] for it in report["kernels"]] == ["add"]


@pytest.mark.filterwarnings("ignore")
def test_no_analysis_prints_or_starts_a_process(capture, capfd, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    capfd.readouterr()
    for name in "critical_path", "deps_viewer", "hazards", "report", "sched_overhead_analysis", "what_if":
        assert getattr(analysis, name)(capture).text
    assert analysis.swimlane_converter(capture, verbose=True).notes
    assert analysis.diff(capture, capture).exit_status == 0
    assert capfd.readouterr() == ("", "")


def test_the_doctor_leaves_the_log_level_alone(capfd):
    assert analysis.doctor()["simulator_usable"]
    with simpler.span("after"):
        pass
    printed = capfd.readouterr()
    assert (printed.out, "ext.python.after" in printed.err) == ("", True)


def test_a_warning_is_pythons_and_points_at_the_caller(capture):
    (capture / "deps.json").unlink()
    with pytest.warns(UserWarning, match="enable_dep_gen") as caught:
        report = analysis.swimlane_converter(capture)
    assert [str(it.message) for it in caught] == report.warnings
    assert {it.filename for it in caught} == {__file__}


def test_advice_in_an_error_is_for_python(capture):
    with pytest.raises(simpler.Error, match="enable_scope_stats") as caught:
        analysis.scope_stats_plot(capture)
    assert "--enable" not in str(caught.value)


def test_a_finding_is_data(worker, probe, tmp_path):
    for value in 1.0, 2.0:
        config = CallConfig(enable_dump_args=2, output_prefix=tmp_path / str(value))
        worker.run(probe, [np.ones(8, np.float32), np.zeros(8, np.float32), ADD, value], config)
    report = analysis.dump_viewer(tmp_path / "1.0", diff=tmp_path / "2.0")
    assert (report.exit_status, report.finding) == (1, "the dumps differ")


def test_ctrl_c_ends_the_wait_and_the_analysis_then_writes_nothing(tmp_path, worker, probe, capfd):
    worker.run(probe, [np.ones(8, np.float32), np.zeros(8, np.float32), ADD, 1.0])
    markers = capfd.readouterr().err
    log, trace = tmp_path / "run.log", tmp_path / "trace.json"
    os.mkfifo(log)
    pipes = []

    def interrupt_once_it_reads():
        # This thread runs only because the analysis has let go of the GIL.
        pipes.append(log.open("w"))
        os.kill(os.getpid(), signal.SIGINT)

    def is_analysing():
        threads = Path("/proc/self/task").glob("*/comm")
        with contextlib.suppress(OSError):
            return any(it.read_text().startswith("simpler-analys") for it in threads)
        return True

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_it_reads).start()
    with pytest.raises(KeyboardInterrupt):
        analysis.strace_timing(log, trace_out=trace)
    signal.signal(signal.SIGINT, before)
    with contextlib.suppress(BrokenPipeError), pipes[0] as pipe:
        pipe.write(markers)
    while is_analysing():
        os.sched_yield()
    assert not trace.exists()
    log.unlink()
    log.write_text(markers)
    analysis.strace_timing(log, trace_out=trace)
    assert trace.exists()


def test_a_swimlanes_records_are_in_microseconds(capture):
    path = capture / "chip_swimlane_records.json"
    raw, [task] = json.loads(path.read_text()), analysis.read_swimlane(path)["tasks"]
    [(core, _, _, start, end, *_)] = raw["aicore_tasks"]
    assert (task["core_id"], task["core_type"], task["func_id"]) == (core, "aiv", ADD)
    assert task["duration_us"] == pytest.approx((end - start) / 50)
    assert 0 <= task["dispatch_time_us"] <= task["start_time_us"] <= task["end_time_us"] <= task["finish_time_us"]


def test_keywords_are_flags_and_errors_are_exceptions(capture):
    assert analysis.swimlane_converter(capture, output=Path("-t.json"), overhead=True, verbose=False)
    assert "traceEvents" in json.loads(Path("-t.json").read_text())
    with pytest.raises(simpler.InvalidError, match="--colour"):
        analysis.pmu(capture, colour="red")
    with pytest.raises(simpler.Error, match="nowhere"):
        analysis.pmu("nowhere")


def test_a_tuple_gives_a_flag_its_values(worker, probe, capfd, tmp_path):
    for _ in range(2):
        worker.run(probe, [np.ones(8, np.float32), np.zeros(8, np.float32), ADD, 1.0])
    log = tmp_path / "run.log"
    log.write_text(capfd.readouterr().err)
    first, second = re.findall(r"inv=(\d+) .*name=chip.run ", log.read_text())
    assert analysis.diff(log, invocations=(first, second))["schema_version"] == 1


def test_every_command_with_json_has_a_function():
    commands = re.findall(r"^  ([a-z][a-z-]+)  ", python("-m", "simpler", "--help").stdout, re.MULTILINE)
    with_json = {it for it in commands if "--json" in python("-m", "simpler", "help", it).stdout}
    analyses = {it.command for it in vars(analysis).values() if isinstance(it, analysis.Analysis)}
    assert analyses == with_json - {"run"}, "a `Worker` stands for `run`"


@pytest.mark.parametrize(
    "tool", sorted(Path(simpler_setup.tools.__file__).parent.glob("[a-z]*.py")), ids=lambda it: it.stem
)
def test_each_tool_is_its_command(tool):
    usage = python("-m", f"simpler_setup.tools.{tool.stem}", "--help").stdout
    assert f"simpler {tool.stem.replace('_', '-')}" in usage


def test_the_command_line_starts_chips_from_python():
    done = python("-m", "simpler", "run", "vector", "--platform", "a2a3sim", "--device", "0-1")
    assert "correct" in done.stdout


def test_a_span_is_logged_even_if_its_block_raises(capfd):
    with pytest.raises(KeyError), simpler.span("load", producer="my.app", batch=3) as span:
        span.set(name="a b")
        raise KeyError
    [line] = [it for it in capfd.readouterr().err.splitlines() if "[STRACE]" in it]
    assert "name=ext.my_app.load " in line
    assert line.endswith("batch=3 name=a_b")


def test_the_log_level_silences_spans(capfd):
    simpler.set_log_level("warn")
    with simpler.span("quiet"):
        simpler.set_log_level("timing")
    assert "quiet" not in capfd.readouterr().err
    with pytest.raises(ValueError, match="unknown log level"):
        simpler.set_log_level("loud")
