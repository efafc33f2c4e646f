"""Puts a level-3 run's tensors where the chips' processes can reach them."""

import sys
import weakref
from dataclasses import dataclass
from typing import Any

from . import _native
from .errors import InvalidError
from .tensors import Buffer, Tensor, describe

# The host buffers that may have arrays over them, by address and size.
_buffers: weakref.WeakValueDictionary[tuple[int, int], _native.SharedMemory] = weakref.WeakValueDictionary()


def create_buffer(nbytes: int) -> Buffer:
    memory = _native.SharedMemory(nbytes)
    _buffers[_native.locate(memory, False)] = memory
    return Buffer(memory, nbytes)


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


@dataclass
class _Mirror:
    """A shared copy of the memory from `start`, whose owner it keeps alive."""

    start: int
    buffer: Buffer
    owner: object


class Mirrors:
    """The shared copies of one run's ordinary arrays. Views of one array share a copy, so their overlap is seen."""

    def __init__(self) -> None:
        self._mirrors: list[_Mirror] = []
        self._written: dict[tuple[int, int], tuple[object, Tensor]] = {}

    def __bool__(self) -> bool:
        return bool(self._mirrors)

    def find(self, tensor: Tensor, writes: bool) -> Tensor | None:
        """The same tensor in a host buffer, if it lies in one or has been copied to one."""
        array = tensor.source
        if isinstance(array, Buffer):
            return tensor
        describe(array)
        start, size = _native.locate(array, writes)
        if size != tensor.nbytes:
            raise InvalidError(f"the array has {size} bytes, but {list(tensor.shapes)} needs {tensor.nbytes}")
        if size == 0:
            return create_buffer(1).tensor(tensor.shapes, tensor.dtype)
        for mirror in self._mirrors:
            if mirror.start <= start and start + size <= mirror.start + mirror.buffer.nbytes:
                shared = mirror.buffer.tensor(tensor.shapes, tensor.dtype, start - mirror.start)
                if writes:
                    self._written[start, size] = array, shared
                return shared
        for (first, held), memory in _buffers.copy().items():
            if first <= start and start + size <= first + held:
                return Buffer(memory, held).tensor(tensor.shapes, tensor.dtype, start - first)
        return None

    def add(self, tensor: Tensor, writes: bool) -> Tensor:
        """Copies the array that holds `tensor`."""
        whole = _whole(tensor.source)
        start, size = _native.locate(whole, False)
        if any(start < it.start + it.buffer.nbytes and it.start < start + size for it in self._mirrors):
            raise InvalidError("the array overlaps another that it is not a view of; use Worker.create_buffer")
        buffer = Buffer(_native.SharedMemory(size), size)
        _native.copy(buffer.buf, whole)
        self._mirrors.append(_Mirror(start, buffer, whole))
        shared = self.find(tensor, writes)
        assert shared is not None
        return shared

    def copy_back(self) -> None:
        for array, shared in self._written.values():
            _native.copy(array, shared.buffer)
