"""The arguments of a run or of a task."""

import ctypes
import functools
import operator
import struct
import sys
from enum import IntEnum
from typing import Any

from .errors import InvalidError
from .log import _utf8
from .tensors import DataType, DeviceTensor, Tensor


class ArgDirection(IntEnum):
    """Which way a callable's argument is copied."""

    SCALAR = 0
    IN = 1
    OUT = 2
    INOUT = 3


class TensorArgType(IntEnum):
    """What a task does with a tensor. At level 3 the edges between tasks follow from these."""

    INPUT = 0
    OUTPUT = 1
    INOUT = 2
    OUTPUT_EXISTING = 3
    NO_DEP = 4


_FLOAT, _BITS = struct.Struct("=f"), struct.Struct("=I")
_FLOAT32, _UINT64 = DataType.FLOAT32, DataType.UINT64
_TOO_LARGE = _FLOAT32, -1
"""Stands for a float that is an error unless a signature declares it a double."""
TAGS = {
    ArgDirection.IN: TensorArgType.INPUT,
    ArgDirection.OUT: TensorArgType.OUTPUT_EXISTING,
    ArgDirection.INOUT: TensorArgType.INOUT,
}


def scalar_to_uint64(value: Any) -> int:
    """The 64 bits that stand for a scalar.

    Integers are two's complement. A Python float has the bits of a 32-bit float, as does `numpy.float64`, which is
    one. Any other float of `ctypes` or NumPy has those of its own type.
    """
    return _checked(_scalar(value), value)[1]


def _checked(scalar: tuple[DataType, int], value: Any) -> tuple[DataType, int]:
    if scalar is _TOO_LARGE:
        raise InvalidError(
            f"the scalar {value} does not fit a 32-bit float; declare it float64, or pass a ctypes.c_double"
        )
    return scalar


def _scalar(value: Any) -> tuple[DataType, int]:
    """Its bits, and the type that an args dump shows them as."""
    if isinstance(value, float):
        try:
            return _FLOAT32, _BITS.unpack(_FLOAT.pack(value))[0]
        except OverflowError:
            return _TOO_LARGE
    if type(value) is int and 0 <= value < 1 << 64:
        return _UINT64, value
    raw = None
    if isinstance(value, ctypes.c_float | ctypes.c_double):
        raw = bytes(value)
    elif isinstance(value, ctypes._SimpleCData):
        value = value.value
    elif hasattr(value, "tobytes") and getattr(value, "shape", None) == ():
        if value.dtype.kind in "iub":
            value = value.item()
        elif value.dtype.name == "float64":
            return _scalar(float(value))
        elif "float" in value.dtype.name and value.itemsize < 8:
            raw = value.tobytes()
    if raw is not None:
        # A device has no type for a double.
        kind = DataType.UINT64 if len(raw) == 8 else DataType.of(getattr(value, "dtype", "float32"))
        return kind, int.from_bytes(raw, sys.byteorder)
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"a scalar must be a number of Python, ctypes or NumPy, not {type(value).__name__}") from None
    if not -(1 << 63) <= number < 1 << 64:
        raise InvalidError(f"the scalar {number} does not fit 64 bits")
    return (DataType.INT64, number + (1 << 64)) if number < 0 else (DataType.UINT64, number)


def _number(scalar: Any) -> int | float:
    """The value of what `_scalar` takes."""
    if isinstance(scalar, ctypes._SimpleCData):
        scalar = scalar.value
    elif hasattr(scalar, "item"):
        scalar = scalar.item()
    return scalar if isinstance(scalar, float) else operator.index(scalar)


@functools.lru_cache(maxsize=64)
def _is_scalar(kind: type) -> bool:
    # A NumPy scalar has a dtype too, but unlike an array it has no items.
    return issubclass(kind, int | float | ctypes._SimpleCData) or (
        hasattr(kind, "dtype") and not hasattr(kind, "__len__") and not issubclass(kind, Tensor)
    )


def checked_label(label: object) -> str:
    if not isinstance(label, str):
        raise TypeError(f"a label must be a str, not {type(label).__name__}")
    return _utf8(label)


class TaskArgs:
    """Tensors and scalars, each numbered from 0 in the order they were added.

    It refers to its arrays and copies nothing, so it can serve many runs. Keywords follow the positional values in the
    order written, and label their tensors in traces, graphs and errors.
    """

    __slots__ = ("_labels", "_numbers", "_scalars", "_tags", "_tensors")

    def __init__(self, /, *values: Any, **labelled: Any) -> None:
        self._labels: dict[int, str] = {}
        self._tensors: list[Any] = []
        self._tags: list[TensorArgType | None] = []
        self._scalars: list[tuple[DataType, int]] = []
        self._numbers: list[int | float] = []
        for value in values:
            kind: type = type(value)
            if _is_scalar(kind):
                self.add_scalar(value)
            else:
                self._tensors.append(value)
                self._tags.append(None)
        for label, value in labelled.items():
            keyword_kind: type = type(value)
            if _is_scalar(keyword_kind):
                self.add_scalar(value)
            else:
                self.add_tensor(value, label=label)

    def add_tensor(self, tensor: Any, tag: TensorArgType | None = None, *, label: str = "") -> None:
        """Adds an array or a `Tensor`. With neither a tag nor a place in a signature, it is read and written."""
        tag = tag if tag is None else TensorArgType(tag)
        if label != "":
            self._labels[len(self._tensors)] = checked_label(label)
        self._tags.append(tag)
        self._tensors.append(tensor)

    def _label(self, index: int) -> str:
        tensor = self._tensors[index]
        return self._labels.get(index) or (tensor.label if isinstance(tensor, DeviceTensor) else "")

    def add_scalar(self, value: Any) -> None:
        """Adds a scalar, as `scalar_to_uint64` has it unless the callable's signature declares its type."""
        self._scalars.append(_scalar(value))
        self._numbers.append(_number(value))

    def tensor(self, index: int) -> Tensor:
        return Tensor.of(self._tensors[index])

    def scalar(self, index: int) -> int:
        return _checked(self._scalars[index], self._numbers[index])[1]

    def tensor_count(self) -> int:
        return len(self._tensors)

    def scalar_count(self) -> int:
        return len(self._scalars)


def task_args(given: Any) -> TaskArgs:
    """A `TaskArgs`, or one made of a list, a tuple or `None`."""
    if isinstance(given, TaskArgs):
        return given
    if given is None or isinstance(given, (list, tuple)):
        return TaskArgs(*given or ())
    raise TypeError(f"the arguments must be a TaskArgs, a list or a tuple, not {type(given).__name__}")


def name_argument(error: Exception, index: int, label: str) -> Exception:
    """The same error, with the tensor that it is about."""
    return type(error)(f"tensor argument {index}{f' ({label})' if label else ''}: {error}")
