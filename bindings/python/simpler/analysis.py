"""The analysis commands, as functions that return what the command prints with `--json`.

Positional arguments are the command's own, and keywords are its flags: `rounds_table=True` is `--rounds-table`,
`output="x.json"` is `--output=x.json`, a list repeats the flag, and a tuple gives it several values.
The command's warnings become Python's.
"""

import json
import os
import subprocess
import warnings
from dataclasses import dataclass
from typing import Any

from . import _children, _native
from .errors import Error, InvalidError

_USAGE = 2


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _flags(options: dict[str, object]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--" + name.removesuffix("_").replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, tuple):
                words += [flag, *map(_word, value)]
            elif value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={_word(value)}")
    return words


def run(command: str, /, *inputs: object, **options: object) -> dict[str, Any]:
    """The report of any command that has `--json`. A finding, such as a difference, is data and no error."""
    words = [command, "--json", *_flags(options), "--", *map(_word, inputs)]
    # In a process of its own, so that Ctrl-C ends it and its memory is returned.
    done = subprocess.run([*_children.cli(), *words], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    remarks = done.stderr.decode(errors="replace").splitlines()
    for line in remarks:
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    try:
        report: dict[str, Any] = json.loads(done.stdout)
    except ValueError:
        problem = "\n".join(it for it in remarks if not it.startswith("warning: ")).removeprefix("error: ")
        kind = InvalidError if done.returncode == _USAGE else Error
        raise kind(problem or f"simpler {command} ended with status {done.returncode}") from None
    return report


def read_swimlane(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The records of a `chip_swimlane_records.json`, in microseconds from the first. What is unknown is `None`."""
    return _native.read_swimlane(path)


@dataclass(frozen=True)
class Analysis:
    """A function that gives the report of `simpler <command> --json`."""

    command: str

    def __call__(self, *inputs: object, **options: object) -> dict[str, Any]:
        return run(self.command, *inputs, **options)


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
