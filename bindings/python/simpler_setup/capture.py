"""A case's own output folder, with its log and what the tools make of its records."""

import contextlib
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from simpler import _children, _native

from .options import Options

_LONGEST_LABEL = 160


def outputs_dir() -> Path:
    return Path("outputs").absolute()


def file_name(text: str) -> str:
    """`text` with `_` for whatever a file's name should not have."""
    return "".join(it if it.isalnum() or it in "._-" else "_" for it in text)


@contextlib.contextmanager
def capture(label: str, options: Options, level: int) -> Iterator[Path]:
    """Gives a new folder under `outputs/`, and completes it whether or not the case passes."""
    folder = _native.create_folder(file_name(label).encode()[:_LONGEST_LABEL].decode(errors="ignore")).absolute()
    if level == 2:  # At level 3 the worker writes the log, as it has its children's too.
        _native.start_transcript()
    try:
        yield folder
    finally:
        if level == 2:
            (folder / "run.log").write_bytes(_native.take_transcript())
        if any(folder.rglob("chip_swimlane_records.json")):
            _tool("swimlane-converter", folder, *["--overhead"] * options.enable_swimlane_overhead)
        for graph in folder.rglob("deps.json"):
            _tool("deps-viewer", graph, "--format=text")
        for statistics in folder.rglob("scope_stats.jsonl"):
            _tool("scope-stats-plot", statistics)


def _tool(*words: str | Path) -> None:
    done = subprocess.run([*_children.cli(), *words], capture_output=True, text=True, errors="replace", check=False)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    if done.returncode:
        warnings.warn(f"{words[0]} ended with status {done.returncode}: {done.stderr.strip()}", stacklevel=1)
