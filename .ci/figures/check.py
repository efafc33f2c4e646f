"""Holds our commands to the figures that the peer's tools report for the peer's captures.

Usage: check.py SIMPLER CAPTURES
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from differences import DIFFERENCES
from tools import TOOLS, Command, Figure

Value = float | str


def flatten(name: str, value: Any) -> Iterator[tuple[str, Value]]:
    """The figures under a key of figures.json, each with a dotted name."""
    if name == "top_peaks":
        yield from (figure for row in value for figure in ring_peak(row))
    elif name == "functions":
        yield from flatten("function", {str(row.pop("func_id")): row for row in value})
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from flatten(f"{name}.{key}" if name else key, inner)
    else:
        yield name, value


def ring_peak(row: dict[str, str]) -> Iterator[tuple[str, Value]]:
    name = row["resource"].lower().replace(" ", "_") + row["ring"].replace("ring_depth ", ".").replace("global", "")
    for key in ["peak", "capacity", "use"]:
        yield f"{name}.{key}", float(re.split("[ %]", row[key])[0])
    yield f"{name}.site", row["site"]


def fault(expected: Value | None, figure: Figure | None) -> str | None:
    """What is wrong with our figure, if anything. `None` is expected where we are to have none."""
    if figure is None or expected is None:
        return None if figure is None and expected is None else f"expected {expected}, found {figure}"
    wanted, found = (it if isinstance(it, str) else f"{it:.{figure.decimals}f}" for it in (expected, figure.value))
    if found != wanted:
        return f"expected {wanted}, but the JSON has {found}"
    if not re.search(rf"(?<![\d.]){re.escape(wanted)}(?!\.?\d)", figure.text):
        return f"expected {wanted}, but the text has {figure.text!r}"
    return None


def main(simpler: str, captures: Path) -> int:
    equal, explained, faults = 0, set(), []
    for path in sorted(captures.glob("*/figures.json")):
        for tool, figures in json.loads(path.read_text()).items():
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                for file in filter(Path.is_file, path.parent.rglob("*")):
                    copy = folder / file.relative_to(path.parent)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
                ours = {figure.name: figure for figure in TOOLS[tool](Command(simpler, tool, folder))}
            for name, theirs in flatten("", figures):
                key = f"{path.parent.name} {tool} {name}"
                expected = DIFFERENCES.get(key, theirs)
                if expected == theirs:
                    equal += 1
                else:
                    explained.add(key)
                if problem := fault(expected, ours.get(name)):
                    faults.append(f"{key}: {problem}")
    faults += [f"{key}: listed as a difference, but is none" for key in DIFFERENCES.keys() - explained]
    print(*faults, sep="\n", file=sys.stderr)
    print(f"{equal + len(explained)} figures: {len(explained)} with a known difference, {len(faults)} wrong")
    return 1 if faults or not equal else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
