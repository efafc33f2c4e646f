"""Arrays that stay on the device."""

import json

import numpy as np
import pytest
from probe import ADD, PROBE

import simpler
from simpler import CallConfig, InvalidError, TaskArgs


def test_runs_use_the_copy_and_never_the_array(worker, probe):
    x, y = np.arange(8, dtype=np.float32), np.ones(8, np.float32)
    weights, state = worker.upload(x), worker.upload(y)
    x[:] = -1
    worker.run(probe, [weights, state, ADD, 0.0])
    worker.submit(probe, [weights, state, ADD, 1.0])
    assert worker.download(state).tolist() == [2 * it + 2 for it in range(8)]
    assert (y == 1).all()
    worker.copy_to(weights, x)
    worker.run(probe, [weights, y, ADD, 0.0])
    assert (y == 0).all()


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.bool_])
def test_a_download_has_the_type_and_shape_of_the_upload(worker, shape, dtype):
    array = np.arange(1, 1 + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    np.testing.assert_array_equal(worker.download(worker.upload(array)), array, strict=True)


def test_a_torch_tensor_comes_back_as_one(worker, probe):
    torch = pytest.importorskip("torch")
    halves = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    torch.testing.assert_close(worker.download(worker.upload(halves)), halves, rtol=0, atol=0)
    state = worker.upload(torch.ones(4))
    worker.run(probe, [worker.upload(torch.nn.Parameter(torch.arange(4.0))), state, ADD, 0.0])
    assert torch.equal(worker.download(state), torch.arange(1.0, 5.0))


def test_an_upload_follows_the_run_that_writes_its_array(worker, probe):
    y = np.zeros(8, np.float32)
    worker.submit(probe, [np.ones(8, np.float32), y, ADD, 2.0])
    assert (worker.download(worker.upload(y)) == 3).all()


def test_a_freed_tensor_serves_only_the_runs_already_submitted(worker, probe):
    weights, y = worker.upload(np.ones(8, np.float32), label="weights"), np.zeros(8, np.float32)
    run = worker.submit(probe, [weights, y, ADD, 0.0])
    worker.free(weights)
    run.wait()
    assert (y == 1).all()
    with pytest.raises(InvalidError, match=r"tensor argument 0 \(weights\): the buffer has been freed"):
        worker.run(probe, [weights, y, ADD, 0.0])
    for use in worker.download, worker.free:
        with pytest.raises(InvalidError, match="has been freed"):
            use(weights)


def test_a_tensor_serves_only_its_worker(worker):
    weights, y = worker.upload(np.ones(8, np.float32)), np.zeros(8, np.float32)
    with simpler.Worker(platform="a2a3sim") as other:
        handle = other.register(PROBE)
        for use in other.download, other.free, lambda it: other.run(handle, [it, y, ADD, 0.0]):
            with pytest.raises(InvalidError, match="another worker"):
                use(weights)
        assert (worker.download(weights) == 1).all()
        worker.close()
        with pytest.raises(simpler.Error, match="closed"):
            other.run(handle, [weights, y, ADD, 0.0])


def test_what_cannot_be_copied_is_refused(worker):
    with pytest.raises(InvalidError, match="not contiguous"):
        worker.upload(np.ones((4, 4), np.float32).T)
    with pytest.raises(InvalidError, match="float64"):
        worker.upload(np.ones(4))
    weights = worker.upload(np.ones(4, np.float32))
    with pytest.raises(InvalidError, match=r"is INT32, but .*FLOAT32"):
        worker.copy_to(weights, np.ones(4, np.int32))
    with pytest.raises(InvalidError, match="on a device already"):
        worker.upload(weights)
    with pytest.raises(InvalidError, match=r"Worker\.download"):
        np.asarray(weights)


def test_labels_reach_the_graph(worker, probe, tmp_path):
    def labels(args):
        worker.run(probe, args, CallConfig(enable_dep_gen=True, output_prefix=tmp_path))
        [task] = json.loads((tmp_path / "deps.json").read_text())["tasks"]
        return [it.get("label") for it in task["args"]][:2]

    weights, y = worker.upload(np.ones(8, np.float32), label="<w>"), np.zeros(8, np.float32)
    assert labels([weights, y, ADD, 0.0]) == ["<w>", None]
    assert labels(TaskArgs(embedding=weights, logits=y, kernel=ADD, a=0.0)) == ["embedding", "logits"]
