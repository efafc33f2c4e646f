"""The analyses, as functions. Each runs in this process, without the GIL, and prints nothing.

Positional arguments are the command's own, and keywords are its flags: `rounds_table=True` is `--rounds-table`,
`output="x.json"` is `--output=x.json`, a list repeats the flag, and a tuple gives it several values.
The command's warnings become Python's.
"""

import json
import os
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from . import _children, _native, _scene
from .code import Sources
from .errors import Error, InvalidError

_USAGE = 2


class Report(dict[str, Any]):
    """What a command prints with `--json`. Printing it shows what the command prints without."""

    text: str = ""
    """The report, for people."""
    warnings: Sequence[str] = ()
    """What may make it misleading. Each has been issued as a Python warning too."""
    notes: Sequence[str] = ()
    """The command's remarks, such as which file it read."""
    finding: str | None = None
    """Why the command would exit with a failure, such as a hazard or a slowdown."""
    exit_status: int = 0
    """The status that the command would exit with."""

    @classmethod
    def _of(cls, json_text: str, text: str, warnings: Sequence[str]) -> Self:
        report = cls(json.loads(json_text))
        report.text = text
        report.warnings = warnings
        return report

    def __str__(self) -> str:
        return self.text.rstrip("\n")


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--" + name.removesuffix("_").replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, tuple):
                words += [flag, *map(_word, value)]
            elif value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={_word(value)}")
    return words


def _self_test(words: list[str]) -> Report:
    """The self-test sets CANN's environment before it loads CANN, which only a new process can do."""
    command = [*_children.cli(), "doctor", "--json", *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if not done.stdout:
        kind = InvalidError if done.returncode == _USAGE else Error
        raise kind(f"the self-test ended with status {done.returncode} before its first step; stderr says why")
    report = Report._of(done.stdout, "", ())
    report.text = "".join("{state:<8} {name:<12} {detail}\n".format_map(step) for step in report["steps"])
    report.exit_status = done.returncode
    report.finding = "the self-test failed" if done.returncode else None
    return report


def _call(command: str, inputs: Sequence[object], options: Mapping[str, object]) -> Report:
    if len(inputs) == 1 and isinstance(inputs[0], Sources) and command == "core-swimlane":
        if options.get("dump_json") is None:
            raise InvalidError(
                "sources have no arguments to run with; give dump_json, from a run with enable_dump_args"
            )
        with _scene.written(inputs[0]) as scene:
            return _call(command, [scene], options)
    paths = list(map(_word, inputs))
    if "-" in paths:
        raise InvalidError('"-" is standard input, which only the command line reads; name a file')
    words = [*_flags(options), "--", *paths]
    if command == "doctor" and "--self-test" in words:
        return _self_test(words)
    reply = _native.analyse(command, words)
    for warning in reply.warnings:
        warnings.warn(warning, stacklevel=3)
    if reply.json is None:
        raise (InvalidError if reply.status == _USAGE else Error)(reply.error or f"{command} gave no report")
    report = Report._of(reply.json, reply.text, reply.warnings)
    report.notes = reply.notes
    report.finding = reply.error
    report.exit_status = reply.status
    return report


def run(command: str, /, *inputs: object, **options: object) -> Report:
    """The report of any command that has `--json`. A finding, such as a difference, is data and no error."""
    return _call(command, inputs, options)


def read_swimlane(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The records of a `chip_swimlane_records.json`, in microseconds from the first. What is unknown is `None`."""
    records: dict[str, Any] = json.loads(_native.read_swimlane(path))
    for warning in records["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return records


@dataclass(frozen=True)
class Analysis:
    """A function that gives the `Report` of `simpler <command>`."""

    command: str

    def __call__(self, *inputs: object, **options: object) -> Report:
        return _call(self.command, inputs, options)


core_swimlane = Analysis("core-swimlane")
critical_path = Analysis("critical-path")
deps_viewer = Analysis("deps-viewer")
device_log = Analysis("device-log")
diff = Analysis("diff")
doctor = Analysis("doctor")
dump_viewer = Analysis("dump-viewer")
hazards = Analysis("hazards")
pmu = Analysis("pmu")
report = Analysis("report")
sched_overhead_analysis = Analysis("sched-overhead-analysis")
scope_stats_plot = Analysis("scope-stats-plot")
strace_timing = Analysis("strace-timing")
swimlane_converter = Analysis("swimlane-converter")
what_if = Analysis("what-if")
