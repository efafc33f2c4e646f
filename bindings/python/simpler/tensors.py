"""Element types, buffers, and the tensors that lie in them or in arrays."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

from . import _native
from .errors import InvalidError


class DataType(IntEnum):
    """The type of a tensor's elements. The value is the code that a kernel sees."""

    FLOAT32 = 0
    FLOAT16 = 1
    INT32 = 2
    INT16 = 3
    INT8 = 4
    UINT8 = 5
    BFLOAT16 = 6
    INT64 = 7
    UINT64 = 8
    UINT16 = 9
    UINT32 = 10
    BOOL = 11
    FP8E4M3FN = 12
    FP8E8M0 = 13
    FP4E2M1 = 14

    @property
    def size(self) -> int:
        """Bytes per element."""
        return _native.element_size(self)

    @classmethod
    def of(cls, dtype: object) -> "DataType":
        """The type for a dtype of NumPy or torch, or for its name."""
        found = _BY_DTYPE.get(dtype)
        if found is None:
            found = _BY_DTYPE.get(str(dtype).removeprefix("torch."))
            if found is None:
                raise InvalidError(f"a device has no element type for {dtype}")
            _BY_DTYPE[dtype] = found
        return found


# By name at first. Each dtype that is met joins them, since printing one takes microseconds.
_BY_DTYPE: dict[object, DataType] = {it.name.lower(): it for it in DataType} | {
    "float8_e4m3fn": DataType.FP8E4M3FN,
    "float8_e8m0fnu": DataType.FP8E8M0,
    "float4_e2m1fn_x2": DataType.FP4E2M1,
}


def _type_of_view(view: memoryview) -> DataType:
    code = view.format.lstrip("@=<" if sys.byteorder == "little" else "@=>!")
    if code == "?":
        return DataType.BOOL
    for kind, codes in ("int", "bhilq"), ("uint", "BHILQc"), ("float", "efd"):
        if len(code) == 1 and code in codes:
            return DataType.of(f"{kind}{8 * view.itemsize}")
    raise InvalidError(f"a device has no element type for the buffer format {view.format!r}")


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """Row-major elements in an array or in a `Buffer`."""

    source: Any
    dtype: DataType
    shapes: tuple[int, ...]
    offset: int = 0
    """Its first byte in a `Buffer`."""

    @classmethod
    def of(cls, array: Any) -> "Tensor":
        """All of a NumPy array, a CPU torch tensor or any other object with the buffer protocol."""
        return array if isinstance(array, Tensor) else cls(array, *describe(array))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shapes) * self.dtype.size

    @property
    def buffer(self) -> memoryview:
        """Its bytes, if it lies in a `Buffer` on the host."""
        if not isinstance(self.source, Buffer):
            raise InvalidError("this tensor is an array already, which its `source` gives")
        return self.source.buf[self.offset : self.offset + self.nbytes]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy  # Only NumPy calls this.

        array = self.source
        if isinstance(array, Buffer):
            array = numpy.frombuffer(self.buffer, self.dtype.name.lower()).reshape(self.shapes)
        return numpy.array(array, dtype) if copy else numpy.asarray(array, dtype)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class DeviceTensor(Tensor):
    """The copy of an array that `Worker.upload` has made. Runs use it in place."""

    label: str
    """Its name in traces, graphs and errors. It may be empty."""
    _new_array: Callable[[], Any] = field(repr=False)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"DeviceTensor({self.dtype.name} {list(self.shapes)}{label})"


def maker_of_like(array: Any, nbytes: int) -> Callable[[], Any]:
    """A function that makes an array of the same library, type and shape. It does not keep `array` alive."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return functools.partial(torch.empty, array.shape, dtype=array.dtype, device="cpu")
    if (numpy := sys.modules.get("numpy")) and isinstance(array, numpy.ndarray):
        return functools.partial(numpy.empty, array.shape, array.dtype)
    return functools.partial(bytearray, nbytes)


def lengths(shape: Sequence[int]) -> tuple[int, ...]:
    """A shape that a caller gave, checked."""
    checked = tuple(map(operator.index, shape))
    if min(checked, default=0) < 0:
        raise InvalidError(f"the shape {list(checked)} has a negative length")
    return checked


def describe(array: Any) -> tuple[DataType, tuple[int, ...]]:
    """The element type and shape of an array. One with no dimension has one element."""
    try:
        dtype, shape = array.dtype, array.shape
    except AttributeError:
        pass
    else:
        known = _BY_DTYPE.get(dtype)
        return DataType.of(dtype) if known is None else known, tuple(shape) or (1,)
    try:
        view = memoryview(array)
    except TypeError:
        raise TypeError(
            f"a tensor must be an array, a Buffer.tensor() or have the buffer protocol, not {type(array).__name__}"
        ) from None
    with view:
        return _type_of_view(view), view.shape or (1,)


class Buffer:
    """Zeroed bytes from a worker: on its device (`malloc`), or shared with its chips (`create_buffer`).

    The memory is freed once the buffer is closed or dropped, and no run and no array uses it.
    """

    def __init__(
        self, memory: _native.DeviceMemory | _native.SharedMemory, nbytes: int, owner: Callable[[], Any] | None = None
    ) -> None:
        self._memory: _native.DeviceMemory | _native.SharedMemory | None = memory
        self._owner = owner
        """A weak reference to the worker whose device holds it."""
        self.nbytes = nbytes

    def _open(self) -> _native.DeviceMemory | _native.SharedMemory:
        if self._memory is None:
            raise InvalidError("the buffer has been freed")
        return self._memory

    @property
    def buf(self) -> memoryview:
        """The bytes of a buffer on the host, for `numpy.frombuffer` or `torch.frombuffer`."""
        memory = self._open()
        if isinstance(memory, _native.DeviceMemory):
            raise InvalidError(
                "the buffer is on a device, where only its own worker's runs reach it;"
                " read it with Worker.download or Worker.copy_from"
            )
        return memoryview(memory)

    @property
    def shm(self) -> Self:
        """The buffer itself, for code that says `buffer.shm.buf`."""
        return self

    def tensor(self, shapes: Sequence[int], dtype: DataType | int, byte_offset: int = 0) -> Tensor:
        """The tensor that starts at `byte_offset`."""
        tensor = Tensor(self, DataType(dtype), lengths(shapes), operator.index(byte_offset))
        if byte_offset < 0 or byte_offset + tensor.nbytes > self.nbytes:
            raise InvalidError(
                f"{tensor.dtype.name} {list(shapes)} at byte {byte_offset} is outside a buffer of {self.nbytes} bytes"
            )
        return tensor

    def close(self) -> None:
        """Gives it up. Any later use is an error."""
        self._memory = None
