"""Where each of the peer's figures stands in our JSON, and in our text."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Figure:
    """One figure, by the peer's name for it."""

    name: str
    value: float | str
    """From our JSON."""
    decimals: int
    """As many as the peer prints."""
    text: str
    """The part of our text that must show it."""


@dataclass(frozen=True)
class Command:
    """One of our commands, on a copy of a capture."""

    simpler: str
    name: str
    folder: Path

    def run(self, *flags: str) -> subprocess.CompletedProcess[str]:
        words = [self.simpler, self.name, ".", *flags]
        return subprocess.run(words, cwd=self.folder, check=True, capture_output=True, text=True)

    def text(self, *flags: str) -> str:
        return self.run(*flags).stdout

    def json(self, *flags: str) -> Any:
        return json.loads(self.text("--json", *flags))


def find(text: str, pattern: str) -> str:
    """The pattern's first group, or nothing."""
    found = re.search(pattern, text, re.MULTILINE)
    return found[1] if found else ""


def cell(text: str, row: str, column: int) -> str:
    """A word of the first line that starts with `row`, counted from there."""
    words = find(text, rf"^\s*{row}\s+(.*)").split()
    return words[column] if column < len(words) else ""


def strace_timing(command: Command) -> Iterator[Figure]:
    report, text = command.json("--swimlane", "host.json"), command.text("--swimlane", "host.json")
    table, rounds = report["rounds_table"], command.text("--rounds-table")
    yield Figure("rounds", len(table["rounds"]), 0, find(rounds, r"\((\d+) rounds\)"))
    for key, value in table["avg_us"].items():
        if value is not None:
            yield Figure(f"avg_us.{key.title()}", value, 1, find(rounds, rf"Avg {key.title()}: (\S+)"))
    for span in report["callables"][0]["spans"]:
        yield Figure(f"mean_us.{span['name']}", span["mean_us"], 1, cell(text, re.escape(span["name"]), 1))
    for theirs, ours, words in [
        ("slices", "slices", "host span"),
        ("flows", "arrows", "arrow"),
        ("unaligned_device_spans", "unaligned_device_spans", "unaligned"),
    ]:
        yield Figure(f"swimlane.{theirs}", report["swimlane"][ours], 0, find(text, rf"(\d+) {words}"))


def swimlane_converter(command: Command) -> Iterator[Figure]:
    report, text, notes = command.json(), command.text(), command.run("-v").stderr
    statistics = report["statistics"]
    for function in statistics["functions"]:
        func_id = function["func_id"]
        name = f"function.{-1 if func_id is None else func_id}"
        row = "(?:-|-1)" if func_id is None else str(func_id)
        yield Figure(f"{name}.name", function["name"], 0, cell(text, row, 0))
        yield Figure(f"{name}.count", function["exec"]["count"], 0, cell(text, row, 1))
        if function["exec_percent"] is not None:
            yield Figure(f"{name}.exec_percent", function["exec_percent"], 1, cell(text, row, 4))
        for key, column in [("exec", 2), ("latency", 3), ("head", 5), ("tail", 6)]:
            if (total := function[key]) and total["count"]:
                mean = total["total_ns"] / total["count"] / 1e3
                yield Figure(f"{name}.{key}_us", mean, 2, cell(text, row, column))
    if nanos := statistics["test_time_ns"]:
        yield Figure("total_test_time_us", nanos / 1e3, 2, find(text, r"Total Test Time: (\S+)"))
    for pid, count in report["counts"]["slices_by_pid"].items():
        yield Figure(f"slices_by_pid.{pid}", count, 0, find(notes, rf"slices of pid {pid}: (\d+)"))
    for kind, count in report["counts"]["arrows_by_name"].items():
        yield Figure(f"flows_by_name.{kind}", count, 0, find(notes, rf"arrows named {kind}: (\d+)"))


def sched_overhead_analysis(command: Command) -> Iterator[Figure]:
    report, text = command.json(), command.text()
    yield Figure("window_us", report["window_ns"] / 1e3, 1, find(text, r"window: (\S+)"))
    used = report["overhead_on_used_cores"]
    yield Figure("verdict", used["verdict"], 0, "\n".join(re.findall(r"-> .*|.*hose that ran.*", text)))
    for column, key in enumerate(["aic", "aiv", "all_overhead", "has_overhead"]):
        if used[key]:
            yield Figure(f"{key}_percent", used[key]["percent"], 1, cell(text, r"Those that ran \(.*\)", column))
    for part in ["head", "tail"]:
        below = text.partition(f"{part.title()} OH, from")[2]
        for column, key in enumerate(["p10", "p25", "p50", "p75", "p90", "p95", "p99", "max", "mean"]):
            yield Figure(f"{part}_us.{key}", report[part][f"{key}_ns"] / 1e3, 2, cell(below, "us", column))
    for key in ["hit", "miss"] if report["schedulers"] else []:
        yield Figure(f"pop_{key}", report["schedulers"][f"pop_{key}"], 0, find(text, rf"{key}=(\d+)"))
    if path := report["path"]:
        yield Figure("path_span_us", path["span_ns"] / 1e3, 1, find(text, r"; span (\S+)"))
        for key in ["compute", "scheduler"]:
            yield Figure(f"path_{key}_us", path[key]["ns"] / 1e3, 1, cell(text, key.title(), 0))


def critical_path(command: Command) -> Iterator[Figure]:
    report, text = command.json()["captures"][0], command.text("--stdout")
    static, observed = report["static_path"], report["observed_path"]
    for name, count, pattern in [
        ("tasks", report["tasks"], r"tasks: (\d+)"),
        ("edges", report["edges"], r"edges: (\d+)"),
        ("static_tasks", len(static["steps"]), r"static CPM path.* over (\d+)"),
        ("observed_tasks", len(observed["steps"]), r"observed critical path\W+(\d+)"),
    ]:
        yield Figure(name, count, 0, find(text, pattern))
    times = [
        ("makespan_ms", report["makespan_ns"], "makespan"),
        ("static_ms", static["length"]["ns"], "static CPM path"),
        ("compute_ms", observed["compute"]["ns"], "compute"),
        ("stall_ms", observed["stall"]["ns"], "stall"),
        *((f"stall_by_class_ms.{key}", it["ns"], key) for key, it in observed["stall_by_class"].items()),
    ]
    for name, nanos, label in times:
        yield Figure(name, nanos / 1e6, 3, find(text, rf"- \W*{label}\W+(\S+) ms"))


def deps_viewer(command: Command) -> Iterator[Figure]:
    report = command.json()
    listing = (command.folder / report["output"]).read_text()
    for key in ["tasks", "unique_task_edges", "annotated_edges", "tensors", "redundant_edges"]:
        yield Figure(key, report[key], 0, cell(listing, f"{key}:", 0))


def dump_viewer(command: Command) -> Iterator[Figure]:
    yield Figure("entries", len(command.json()["args"]), 0, find(command.text(), r"^(\d+) of \d+ arguments"))


def scope_stats_plot(command: Command) -> Iterator[Figure]:
    report, text = command.json(), command.text()
    for peak in report["peaks"]:
        resource = peak["resource"]
        row = {"task_window": "Task window", "heap": "Heap", "dep_pool": "Dependency pool"}[resource]
        line = find(text, rf"^{row}\s+{peak['ring']}\s+(.*)").replace("(the function itself)", "(unknown):0")
        _, _, high_water, capacity, use, _, site = re.split(r"\s{2,}", line)
        scale, decimals = (2**20, 2) if resource == "heap" else (1, 0)
        name = f"{resource}.{peak['ring']}"
        for key, value, shown in [("peak", peak["high_water"], high_water), ("capacity", peak["capacity"], capacity)]:
            number, _, unit = shown.partition(" ")
            amount = float(number) * 1024 ** ["", "KiB", "MiB", "GiB"].index(unit)
            yield Figure(f"{name}.{key}", value / scale, decimals, f"{amount / scale:.{decimals}f}")
        yield Figure(f"{name}.use", 100 * peak["high_water"] / peak["capacity"], 2, use)
        yield Figure(f"{name}.site", peak["site"], 0, site)
    peak, capacity = report["tensormap_peak"], report["tensormap_max"]
    yield Figure("tensormap.peak", peak, 0, find(text, r"peaked at (\d+)"))
    yield Figure("tensormap.capacity", capacity, 0, find(text, r"peaked at \d+ of (\d+)"))
    yield Figure("tensormap.use", 100 * peak / capacity, 2, find(text, r"peaked at .*\((\S+)\)"))
    yield Figure("tensormap.site", report["tensormap_site"], 0, find(text, r"peaked at .*, in (.*)\.$"))


TOOLS: dict[str, Callable[[Command], Iterator[Figure]]] = {
    tool.__name__: tool
    for tool in [
        strace_timing,
        swimlane_converter,
        sched_overhead_analysis,
        critical_path,
        deps_viewer,
        dump_viewer,
        scope_stats_plot,
    ]
}
