"""Puts a level-3 run's tensors where the chips' processes can reach them."""

import sys
from typing import Any

from . import _native, _pending
from .args import TensorArgType
from .errors import Error, InvalidError
from .tensors import Buffer, Tensor, describe


def create_buffer(nbytes: int) -> Buffer:
    return Buffer(_native.SharedMemory(nbytes), nbytes)


def _whole(array: Any) -> Any:
    """The largest array that `array` is known to be a part of."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        return torch.empty(0, dtype=torch.uint8).set_(array.untyped_storage())
    if isinstance(array, memoryview) and memoryview(array.obj).c_contiguous:
        return _whole(array.obj)
    base = getattr(array, "base", None)
    if hasattr(base, "flags"):
        assert base is not None
        return _whole(base) if base.flags.c_contiguous else base.T if base.flags.f_contiguous else array
    return array


class Sharing:
    """Shares the tensors of one run."""

    def __init__(self, graph: _native.Graph) -> None:
        self._graph = graph
        self.outputs: list[object] = []
        """The arrays that are written when the run has ended."""

    def share(self, tensor: Tensor, tag: TensorArgType) -> tuple[Tensor, Error | None]:
        """The same tensor in a host buffer, and the error of any failed run that should have written what it reads."""
        reads, writes = tag not in (TensorArgType.OUTPUT, TensorArgType.OUTPUT_EXISTING), tag != TensorArgType.INPUT
        is_buffer = isinstance(tensor.source, Buffer)
        array = tensor.buffer if is_buffer else tensor.source
        describe(array)
        size = _native.locate(array, writes)[1]
        if size != tensor.nbytes:
            raise InvalidError(f"the array has {size} bytes, but {list(tensor.shapes)} needs {tensor.nbytes}")
        failure = None
        if not _pending.is_empty():
            failure = _pending.await_writers(array, reads)
            if writes:
                _pending.overwritten(array)
        if is_buffer:
            return tensor, failure
        memory = _native.SharedMemory.find(array) if size else _native.SharedMemory(0)
        if memory is None:
            memory = self._graph.mirror(array, _whole(array), tensor.dtype.size, reads, writes)
            if writes:
                self.outputs.append(array)
        return Tensor(Buffer(memory, size), tensor.dtype, tensor.shapes), failure


def read_only(tensor: Tensor) -> Tensor:
    """The same tensor of a host buffer, which arrays over it cannot write."""
    buffer = Buffer(tensor.source._open().read_only(), tensor.source.nbytes)
    return Tensor(buffer, tensor.dtype, tensor.shapes, tensor.offset)
