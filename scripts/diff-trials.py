#!/usr/bin/env python3
"""Counts how often `simpler diff` is wrong about real runs on this machine's wall clock.

Unchanged pairs show its false alarms. Pairs in which one kernel is a tenth slower show what it
finds. Run it on a quiet machine, with a release build. It exits with 1 if an experiment has over
one false alarm in 20, or misses the slowdown in over one pair in 10.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

UNCHANGED = ["vector", "matmul", "paged-attention"]
PLANTED = "synthetic --set shape=chain --set tasks=50 --set kernel_ns={}"
PROFILE = "--enable-chip-swimlane 2 --enable-dep-gen --capture-round"


@dataclass
class Trials:
    simpler: str
    pairs: int
    rounds: int
    captures: int

    def record(self, workload: str, folder: Path, form: str) -> None:
        command = f"run {workload} --platform a2a3sim --skip-golden --rounds {self.rounds}"
        words = [self.simpler, *command.split()]
        folder.mkdir(parents=True)
        if form == "log":
            with open(folder / "run.log", "wb") as log:
                subprocess.run(words, stdout=subprocess.DEVNULL, stderr=log, check=True)
        else:
            words += [
                *PROFILE.split(),
                str(self.rounds),
                "--output-prefix",
                str(folder),
            ]
            subprocess.run(words, capture_output=True, check=True)

    def slower(self, workloads: tuple[str, str], form: str) -> list[str]:
        """Records one pair, taking the sides in turn, and names what `diff` calls slower."""
        with tempfile.TemporaryDirectory() as scratch:
            sides = [Path(scratch, side) for side in "ab"]
            for capture in range(self.captures if form == "folder" else 1):
                for side, workload in zip(sides, workloads, strict=True):
                    self.record(workload, side / str(capture), form)
            inputs = [side / "0" if form == "log" else side for side in sides]
            printed = subprocess.check_output([self.simpler, "diff", *inputs, "--json"])
        figures = json.loads(printed)["figures"]
        return [it["name"] for it in figures if it["verdict"] == "slower"]

    def false_alarms(self, name: str, form: str) -> bool:
        pairs = [self.slower((name, name), form) for _ in range(self.pairs)]
        alarms = sum(map(bool, pairs))
        blamed = dict(Counter(name for pair in pairs for name in pair))
        print(
            f"{form}: {name}, unchanged: {alarms} false alarms in {self.pairs}",
            blamed or "",
        )
        return 20 * alarms <= self.pairs

    def finds(self, form: str) -> bool:
        workloads = (PLANTED.format(100_000), PLANTED.format(110_000))
        culprit = "chip.run.runner_run.device_wall" if form == "log" else "step"
        found = sum(culprit in self.slower(workloads, form) for _ in range(self.pairs))
        print(f"{form}: a kernel a tenth slower: {culprit} is named in {found} of {self.pairs}")
        return 10 * found >= 9 * self.pairs


def main() -> int:
    forms = ["log", "capture", "folder"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simpler", default="simpler", help="the program to try")
    parser.add_argument("--pairs", type=int, default=20, help="pairs in each experiment")
    parser.add_argument("--rounds", type=int, default=30, help="rounds in each process")
    parser.add_argument("--captures", type=int, default=10, help="captures in a folder")
    parser.add_argument("--forms", nargs="+", choices=forms, default=forms, help="what a side is")
    args = parser.parse_args()
    trials = Trials(args.simpler, args.pairs, args.rounds, args.captures)
    met = []
    for form in args.forms:
        met += [trials.false_alarms(name, form) for name in UNCHANGED]
        met.append(trials.finds(form))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
