"""Runs `simpler report` on each of the peer's captures, and holds it to what the folder has.

Usage: reports.py SIMPLER CAPTURES
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The file that each question is answered from.
SOURCES = {
    "host": "stderr.log",
    "timeline": "chip_swimlane_records.json",
    "scheduler": "chip_swimlane_records.json",
    "kernel": "chip_swimlane_records.json",
    "counters": "pmu.csv",
    "graph": "deps.json",
    "rings": "scope_stats",
    "arguments": "args_dump",
}


def faults(simpler: str, folder: Path, page: Path) -> Iterator[str]:
    command = [simpler, "report", str(folder), "--json", "-o", str(page)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        yield done.stderr.strip()
        return
    report = json.loads(done.stdout)
    if [it["id"] for it in report["questions"]] != list(SOURCES):
        yield "the questions are not the eight, in order"
    for question in report["questions"]:
        is_recorded = (folder / SOURCES[question["id"]]).exists()
        if is_recorded != bool(question["answer"]) or not (is_recorded or question["needs"]):
            yield f"the answer does not follow the files: {question}"
    # The losses add up to some run of the log, to the nanosecond.
    total = sum(loss["ns"] for loss in report["losses"])
    runs = [line.split() for line in (folder / "stderr.log").read_text().splitlines() if " name=chip.run " in line]
    if not any(f"dur={total}" in words for words in runs):
        yield f"the losses add up to {total} ns, and no run took that long"


def main(simpler: str, captures: str) -> int:
    folders = sorted(it for it in Path(captures).iterdir() if it.is_dir())
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch) / "report.html"
        found = [f"{folder.name}: {fault}" for folder in folders for fault in faults(simpler, folder, page)]
    print(*found, f"report: {len(folders)} captures, {len(found)} faults", sep="\n")
    return int(bool(found) or not folders)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
