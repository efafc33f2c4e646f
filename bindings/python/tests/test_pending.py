import random

import numpy as np

from simpler import _pending


class Run:
    _error = None

    def __init__(self, settled):
        self._overtake = lambda: None
        self._settle = lambda _: settled.add(self)


def test_an_array_waits_for_exactly_the_last_writers_of_its_bytes():
    draw, memory, settled = random.Random(1), np.zeros(60, np.uint8), set()
    owners, runs = [None] * 60, []
    for _ in range(300):
        parts = [slice(start := draw.randrange(60), start + draw.randrange(12)) for _ in range(4)]
        settled.clear()
        _pending.await_writers(memory[parts[0]], reads=True)
        assert settled == set(owners[parts[0]]) - {None}
        runs.append(Run(settled))
        writes = _pending.Writes()
        for part in parts[1:]:
            writes.add(memory[part])
            owners[part] = runs[-1:] * len(owners[part])
        _pending.add(runs[-1], writes)
    for run in runs:
        _pending.remove(run)
