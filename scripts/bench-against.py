#!/usr/bin/env python3
"""Measures this tree and an earlier commit in turns, and prints the ratios.

build    a release build from nothing
runtime  benches/probe.rs
tools    `run --profile` on 100,000 tasks, and the analyses on INPUTS/capture and INPUTS/big.log
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROFILE = "run synthetic --set tasks=100000 --platform a2a3sim --profile --output-prefix out"
ANALYSES = [
    "strace-timing big.log",
    "critical-path capture",
    "sched-overhead-analysis capture",
    "swimlane-converter capture -o trace.json",
    "swimlane-converter capture -o trace.pftrace",
    "deps-viewer capture -o graph.txt",
    "deps-viewer capture --format html -o graph.html",
    "what-if capture",
    "hazards capture",
    "diff capture again",
    "report capture",
]

Figures = Iterator[tuple[str, float]]


def check_out(commit: str) -> Path:
    name = subprocess.check_output(["git", "rev-parse", "--short", commit], cwd=ROOT, text=True).strip()
    tree = ROOT / "target/against" / name
    if not tree.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", str(ROOT), str(tree)], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--detach", name], cwd=tree, check=True)
    folder = "benches" if (tree / "benches/probe.rs").exists() else "examples"
    shutil.copy2(ROOT / "benches/probe.rs", tree / folder)
    return tree


def cargo_build(tree: Path, *words: str) -> None:
    subprocess.run(["cargo", "build", "--quiet", "--release", "--target-dir", "target", *words], cwd=tree, check=True)


def cold_build(tree: Path) -> Figures:
    subprocess.run(["cargo", "fetch", "--quiet"], cwd=tree, check=True)
    shutil.rmtree(tree / "target/release", ignore_errors=True)
    start = time.perf_counter()
    cargo_build(tree)
    yield "cold build, s", time.perf_counter() - start


def probe(tree: Path) -> Figures:
    for line in subprocess.check_output([tree / "target/release/examples/probe"], text=True).splitlines():
        name, nanoseconds = line.split()
        yield f"{name}, ns", float(nanoseconds)


def command(tree: Path, line: str, folder: Path) -> Figures:
    start = time.perf_counter()
    words = [str(tree / "target/release/simpler"), *line.split()]
    child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    # `hazards` exits with 1 when it finds any.
    if os.waitstatus_to_exitcode(status) not in (0, int(line.startswith("hazards"))):
        sys.exit(f"failed: {' '.join(words)}")
    yield f"{line}, ms", (time.perf_counter() - start) * 1000
    yield f"{line}, MiB", usage.ru_maxrss / 1024


def tools(tree: Path, inputs: Path | None) -> Figures:
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as name:
        folder = Path(name)
        yield from command(tree, PROFILE, folder)
        if inputs:
            (folder / "big.log").symlink_to(inputs.resolve() / "big.log")
            for copy in "capture", "again":
                shutil.copytree(inputs / "capture", folder / copy)
            for line in ANALYSES:
                yield from command(tree, line, folder)


def show(values: list[float]) -> str:
    return f"{statistics.median(values):.0f} [{min(values):.0f}, {max(values):.0f}]"


def compare(trees: list[Path], rounds: int, measure: Callable[[Path], Figures]) -> None:
    figures: defaultdict[str, list[list[float]]] = defaultdict(lambda: [[], []])
    for _ in range(rounds):
        for side, tree in enumerate(trees):
            for name, value in measure(tree):
                figures[name][side].append(value)
    for name, (old, new) in figures.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(new, old, strict=True))
        print(f"{name}: {trees[0].name} {show(old)}, this tree {show(new)}: {ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("section", nargs="?", choices=["build", "runtime", "tools"], default="runtime")
    parser.add_argument("--rounds", type=int, help="the default is 1, 21 or 5, by section")
    parser.add_argument("--inputs", type=Path, help="such as target/captures/large, from scripts/bench.sh tools")
    options = parser.parse_args()
    trees = [check_out(options.commit), ROOT]
    print("medians, with the least and the most in brackets; then the median ratio within a round", flush=True)
    if options.section == "build":
        compare(trees, options.rounds or 1, cold_build)
    elif options.section == "runtime":
        for tree in trees:
            cargo_build(tree, "--example", "probe")
        compare(trees, options.rounds or 21, probe)
    else:
        for tree in trees:
            cargo_build(tree)
        compare(trees, options.rounds or 5, lambda tree: tools(tree, options.inputs))


if __name__ == "__main__":
    main()
