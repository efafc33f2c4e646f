"""Measures what a warm `Worker.run` costs from Python beyond the same run from Rust.

It needs NumPy and the package, built for release. It builds its Rust side with cargo, unless given that program.
"""

import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import simpler
from simpler import ArgDirection, Kernel

PACKAGE = Path(__file__).absolute().parents[1]
EXAMPLE = PACKAGE.parent / "examples/my_example"
CARGO = ["cargo", "run", "--release", "--manifest-path", PACKAGE / "Cargo.toml", "--example", "baseline", "--"]
SHAPE, RUNS, TURNS = (1, 1024), 200, 50


def from_python(worker: simpler.Worker, library: Any) -> Callable[[], list[int]]:
    kernels = [Kernel(0, EXAMPLE / "sum.cpp", "aiv"), Kernel(1, EXAMPLE / "divide.cpp", "aiv")]
    signature = [ArgDirection.IN, ArgDirection.OUT]
    handle = worker.register(simpler.Sources(EXAMPLE / "orchestration.cpp", "normalise", kernels, signature=signature))
    x, y = library.ones(SHAPE, dtype=library.float32), library.zeros(SHAPE, dtype=library.float32)
    config = simpler.CallConfig()

    def turn() -> list[int]:
        times = []
        for _ in range(RUNS):
            start = time.perf_counter_ns()
            worker.run(handle, [x, y, 2048.0], config)
            times.append(time.perf_counter_ns() - start)
        assert (y == 2).all()
        return times

    return turn


def main() -> None:
    simpler.set_log_level("warn")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([*(sys.argv[1:] or CARGO), EXAMPLE], **pipes) as rust,
        simpler.Worker(platform="a2a3sim") as w,
    ):

        def from_rust() -> list[int]:
            print(RUNS, file=rust.stdin, flush=True)
            return json.loads(rust.stdout.readline())

        sides = {"Rust": from_rust, "NumPy": from_python(w, np)}
        if importlib.util.find_spec("torch"):
            sides["torch"] = from_python(w, importlib.import_module("torch"))
        # In turns after one warm-up, so that a noisy stretch of time hits all alike.
        turns = [{name: turn() for name, turn in sides.items()} for _ in range(1 + TURNS)][1:]

    medians = {name: statistics.median(it for turn in turns for it in turn[name]) / 1000 for name in sides}
    print(f"two tasks on two tensors; medians of {RUNS * TURNS} runs")
    for name, median in medians.items():
        print(f"{name:6} {median:6.1f} us a run  {median - medians['Rust']:+5.1f} us  {median / medians['Rust']:.2f}x")


if __name__ == "__main__":
    main()
