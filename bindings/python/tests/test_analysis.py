"""Captures from Python, the analyses as functions and as `python -m`, and spans."""

import json
import re
import subprocess
import sys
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
    assert [it["name"] for it in report["kernels"]] == ["add"]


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
    assert {it.command for it in vars(analysis).values() if isinstance(it, analysis.Analysis)} == with_json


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
