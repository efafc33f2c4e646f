"""What kernels see of arrays and scalars, and the arrays that must be refused."""

import array
import ctypes
import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from probe import ADD, DESCRIBE

from simpler import DataType, InvalidError, TaskArgs

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")


def seen(worker, probe, tensor, scalar=0):
    words = np.zeros(5, np.uint64)
    worker.run(probe, [tensor, words, DESCRIBE, scalar])
    return words.tolist()


@pytest.mark.parametrize(
    ("tensor", "wanted"),
    [
        (np.full((3, 2), 7, np.int16), [DataType.INT16, 2, 3, 7]),
        (np.arange(12, dtype=np.uint64).reshape(4, 3)[2:], [DataType.UINT64, 2, 2, 6]),
        (np.array(True), [DataType.BOOL, 1, 1, 1]),
        (b"abc", [DataType.UINT8, 1, 3, 97]),
        (array.array("i", [5, 6]), [DataType.INT32, 1, 2, 5]),
        ((ctypes.c_uint16 * 4)(9), [DataType.UINT16, 1, 4, 9]),
    ],
)
def test_a_kernel_sees_an_arrays_type_shape_and_data(worker, probe, tensor, wanted):
    assert seen(worker, probe, tensor)[:4] == wanted


@pytest.mark.parametrize(
    ("scalar", "bits"),
    [
        (-2, 2**64 - 2),
        (1.0, 0x3F80_0000),
        (ctypes.c_double(1), 0x3FF0 << 48),
        (ctypes.c_int32(-1), 2**64 - 1),
        (np.float16(1), 0x3C00),
        (np.float32(-2), 0xC000_0000),
        (np.float64(0.125), 0x3E00_0000),
        (np.uint8(200), 200),
    ],
)
def test_a_kernel_sees_a_scalars_bits(worker, probe, scalar, bits):
    assert seen(worker, probe, b"x", scalar)[4] == bits


def test_a_scalar_that_does_not_fit_is_refused():
    with pytest.raises(InvalidError, match="does not fit 64 bits"):
        TaskArgs(1 << 64)
    with pytest.raises(InvalidError, match="does not fit a 32-bit float"):
        TaskArgs(np.float64(1e300)).scalar(0)


def read_only():
    values = np.zeros(8, np.float32)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("output", "problem"),
    [
        (np.zeros(16, np.float32)[::2], "not contiguous"),
        (np.zeros(8, np.float32)[::-1], "not contiguous"),
        (np.zeros((2, 4), np.float32).T, "not contiguous"),
        (read_only(), "read-only"),
        (bytes(32), "read-only"),
        (np.zeros(8), "no element type for float64"),
        (np.zeros(8, ">f4"), "no element type for >f4"),
        (np.zeros(8, object), "no element type for object"),
        ((ctypes.py_object * 4)(), "no element type for the buffer format"),
        (np.zeros((1,) * 6, np.float32), "1 to 5 dimensions"),
        ([1.0, 2.0], "not list"),
    ],
)
def test_an_array_that_cannot_be_an_output_is_refused(worker, probe, output, problem):
    with pytest.raises((InvalidError, TypeError), match=f"tensor argument 1.*{problem}"):
        worker.run(probe, [read_only(), output, ADD, 1.0])


def test_an_array_is_kept_alive_by_its_run(worker, probe, meeting):
    whole = np.zeros(2, np.float32)
    run = worker.submit(probe, [read_only(), whole[1:], *meeting.scalars])
    meeting.release()
    run.wait()
    assert list(whole) == [0, 1]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda it: it.resize(1, refcheck=False), "had 4000000 bytes, and now has 4"),
        (lambda it: it.setflags(write=False), "read-only"),
    ],
)
def test_an_array_that_changes_under_a_run_is_not_written(worker, probe, meeting, change, problem):
    output = np.zeros(1_000_000, np.float32)
    run = worker.submit(probe, [read_only(), output, *meeting.scalars])
    change(output)
    meeting.release()
    with pytest.raises(InvalidError, match=problem):
        run.wait()
    assert not output.any()


def test_the_package_imports_neither_torch_nor_numpy():
    code = "import sys, simpler, simpler_setup; print({'torch', 'numpy', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@needs_torch
def test_torch_tensors_are_used_in_place(worker, probe):
    import torch

    whole = torch.zeros(2, 4)
    worker.run(probe, [torch.arange(4.0), whole[1], ADD, 1.0])
    assert whole.tolist() == [[0, 0, 0, 0], [1, 2, 3, 4]]
    assert seen(worker, probe, torch.full((3,), 1.5, dtype=torch.bfloat16))[:4] == [DataType.BFLOAT16, 1, 3, 0xC0]


@needs_torch
def test_torch_tensors_with_no_plain_memory_are_refused(worker, probe, meeting):
    import torch

    for output, problem in [
        (torch.zeros(2, 4).T, "not contiguous"),
        (torch.zeros(1).expand(8), "not contiguous"),
        (torch.zeros(8, device="meta"), "not on the CPU"),
        (torch.zeros(8).to_sparse(), "not contiguous|does not lend"),
    ]:
        with pytest.raises(InvalidError, match=problem):
            worker.run(probe, [read_only(), output, ADD, 1.0])
    output = torch.zeros(1_000_000)
    run = worker.submit(probe, [read_only(), output, *meeting.scalars])
    output.untyped_storage().resize_(0)
    meeting.release()
    with pytest.raises(InvalidError, match="storage freed"):
        run.wait()
