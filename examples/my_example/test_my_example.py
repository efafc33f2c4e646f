"""Scales each row of a matrix to a given sum. Run it with `pytest examples/my_example`, or as a script."""

import numpy as np

from simpler.task_interface import ArgDirection as D
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, TensorArg, scene_test


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestNormalise(SceneTestCase):
    CALLABLE = {
        "orchestration": {"source": "orchestration.cpp", "function_name": "normalise", "signature": [D.IN, D.OUT]},
        "incores": [
            {"func_id": 0, "source": "sum.cpp", "core_type": "aiv"},
            {"func_id": 1, "source": "divide.cpp", "core_type": "aiv"},
        ],
    }
    CASES = [
        {"name": "wide", "params": {"shape": (8, 4096)}},
        {
            "name": "small_rings",
            "params": {"shape": (64, 256)},
            "config": {"aicpu_thread_num": 2, "runtime_env": {"ring_task_window": 16}},
        },
    ]

    def generate_args(self, params):
        x = np.random.default_rng(1).random(params["shape"], np.float32)
        return TaskArgsBuilder(TensorArg("x", x), TensorArg("y", np.zeros_like(x)), Scalar("total", 100.0))

    def compute_golden(self, args, params):
        args.y[:] = args.total * args.x / args.x.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    SceneTestCase.run_module(__name__)
