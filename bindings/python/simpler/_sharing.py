"""Puts a level-3 run's tensors where the chips' processes can reach them."""

import sys
from typing import Any, NamedTuple

from . import _native, _pending
from ._placeholders import Placeholders
from .args import TensorArgType
from .errors import Error, InvalidError
from .tensors import Buffer, Tensor, describe

_ALWAYS_COMPARED = 1 << 16
"""The size in bytes up to which each submit compares all of an input."""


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


def _stamp(array: Any) -> int | None:
    """What stays the same until `array` is written, unless that is done through another object."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        # A storage that NumPy shares cannot be resized, and NumPy's writes are not counted.
        is_counted = not array.is_inference() and array.untyped_storage().resizable()
        return array._version if is_counted else None
    return 0 if memoryview(array).readonly and memoryview(_whole(array)).readonly else None


class _Input(NamedTuple):
    """A large input that no task writes, and its copy."""

    array: Any
    stamp: int
    copy: _native.SharedMemory
    is_reused: bool = False
    """Whether a task has been given the copy after only a spot check."""


class Sharing:
    """Shares the tensors of one run."""

    def __init__(self, graph: _native.Graph, engine: object) -> None:
        self._graph = graph
        self._engine = engine
        self._inputs: dict[range, _Input] = {}
        self.writes = _pending.Writes()
        self.placeholders = Placeholders()

    def expect_write(self, tensor: Tensor) -> None:
        """Files a tensor that the next task writes, if that is in place. It comes before `share`."""
        array = tensor.buffer if isinstance(tensor.source, Buffer) else tensor.source
        if found := _native.SharedMemory.find(array):
            self.writes.add(array, in_place=_pending.InPlace(found.number, self._engine))

    def share(self, tensor: Tensor, tag: TensorArgType, is_only_timed: bool) -> tuple[Tensor, Error | None]:
        """The same tensor in a host buffer, and the error of any failed run that should have written what it reads."""
        reads, writes = tag not in (TensorArgType.OUTPUT, TensorArgType.OUTPUT_EXISTING), tag != TensorArgType.INPUT
        is_buffer = isinstance(tensor.source, Buffer)
        array = tensor.buffer if is_buffer else tensor.source
        describe(array)
        size = _native.locate(array, writes)[1]
        if size != tensor.nbytes:
            raise InvalidError(f"the array has {size} bytes, but {list(tensor.shapes)} needs {tensor.nbytes}")
        failure = None if _pending.is_empty() else _pending.await_writers(array, reads, self._engine)
        if writes and not _pending.is_empty():
            _pending.overwritten(array)
        found = _native.SharedMemory.find(array) if size else None
        if found and not self.writes.touches(array) and _pending.is_written(array):
            # It is read in place, so no other worker may overwrite it before this run has ended.
            self.expect_write(tensor)
        if found and self.writes.touches(array):
            if writes:
                _native.mark_written(array)
            memory = None if is_buffer else found.part
        elif is_buffer and not found:
            memory = None
        elif not size:
            memory = _native.SharedMemory(0)
        elif is_only_timed and _native.is_bulk(tensor.dtype, size):
            whole = found.whole if found else _whole(array)
            memory = self._graph.mirror(array, whole, tensor.dtype.size, reads, writes, is_left_out=True)
            if writes:
                self.writes.add(array)
        elif writes:
            memory = self._output(array, tensor.dtype.size, reads)
        else:
            memory = self._input(array, found.whole if found else _whole(array), tensor.dtype.size)
        return tensor if memory is None else Tensor(Buffer(memory, size), tensor.dtype, tensor.shapes), failure

    def _output(self, array: Any, element_size: int, reads: bool) -> _native.SharedMemory:
        memory = self._graph.mirror(array, _whole(array), element_size, reads, True)
        placeholder = None
        if not reads:
            placeholder = self.placeholders.add(array, element_size)
            self._graph.ignore_contents(array)
        self.writes.add(array, placeholder)
        return memory

    def _input(self, array: Any, whole: Any, element_size: int) -> _native.SharedMemory:
        addresses = _pending.addresses_of(array)
        stamp = _stamp(array) if len(addresses) > _ALWAYS_COMPARED and not self.writes.touches(array) else None
        known = self._inputs.pop(addresses, None)
        if known and known.stamp == stamp and _native.is_equal(array, known.copy, True):
            self._inputs[addresses] = known._replace(is_reused=True)
            return known.copy
        copy = self._graph.mirror(array, whole, element_size, True, False)
        if stamp is not None:
            self._inputs[addresses] = _Input(array, stamp, copy)
        return copy

    def finish(self) -> None:
        """Compares each input that had only spot checks, once, since a stamp misses some writes."""
        inputs, self._inputs = self._inputs, {}
        for array, stamp, copy, is_reused in inputs.values():
            is_trusted = is_reused and _stamp(array) == stamp and not self.writes.touches(array)
            if is_trusted and not _native.is_equal(array, copy, False):
                raise InvalidError(
                    "an input was changed through another object, such as a torch tensor's `.data`, so a task may have"
                    " got its old values; write to the array itself"
                )


def read_only(tensor: Tensor) -> Tensor:
    """The same tensor of a host buffer, which arrays over it cannot write."""
    buffer = Buffer(tensor.source._open().read_only(), tensor.source.nbytes)
    return Tensor(buffer, tensor.dtype, tensor.shapes, tensor.offset)
