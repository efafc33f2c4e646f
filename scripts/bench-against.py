#!/usr/bin/env python3
"""Times benches/probe.rs on this tree and on an earlier commit, in turns, and prints the ratios."""

import argparse
import shutil
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(tree: Path) -> Path:
    target = tree / "target"
    command = ["cargo", "build", "--release", "--example", "probe", "--target-dir", str(target)]
    subprocess.run(command, cwd=tree, check=True)
    return target / "release/examples/probe"


def check_out(commit: str) -> Path:
    name = subprocess.check_output(["git", "rev-parse", "--short", commit], cwd=ROOT, text=True).strip()
    tree = ROOT / "target/against" / name
    if not tree.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", str(ROOT), str(tree)], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--detach", name], cwd=tree, check=True)
    folder = "benches" if (tree / "benches/probe.rs").exists() else "examples"
    shutil.copy2(ROOT / "benches/probe.rs", tree / folder)
    return tree


def show(times: list[float]) -> str:
    return f"{statistics.median(times):.0f} [{min(times):.0f}, {max(times):.0f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    programs = [build(check_out(options.commit)), build(ROOT)]
    times: defaultdict[str, list[list[float]]] = defaultdict(lambda: [[], []])
    for _ in range(options.rounds):
        for side, program in enumerate(programs):
            for line in subprocess.check_output([program], text=True).splitlines():
                name, time = line.split()
                times[name][side].append(float(time))
    print("ns; medians, with the fastest and slowest in brackets; then the median ratio within a round")
    for name, (old, new) in times.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(new, old, strict=True))
        print(f"{name}: {options.commit} {show(old)}, this tree {show(new)}: {ratio:.2f}x")


if __name__ == "__main__":
    main()
