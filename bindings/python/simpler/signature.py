"""What a callable declares of its arguments: which way each goes, and its type."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .args import _TOO_LARGE, ArgDirection, TaskArgs, _checked
from .errors import InvalidError
from .tensors import DataType, Tensor, describe


class Parameter(NamedTuple):
    """An entry of a signature that declares a type too."""

    direction: ArgDirection
    dtype: Any
    """A `DataType`, a type of NumPy or torch, or its name. A scalar's may also be "float64"."""


Entry: TypeAlias = ArgDirection | Parameter | tuple[ArgDirection, Any]

# A device has no type for a double, but a kernel can take one's bits.
_DOUBLE = "float64"
_FORMATS: dict[DataType | str, str] = {
    DataType.BOOL: "?",
    DataType.INT8: "b",
    DataType.INT16: "h",
    DataType.INT32: "i",
    DataType.INT64: "q",
    DataType.UINT8: "B",
    DataType.UINT16: "H",
    DataType.UINT32: "I",
    DataType.UINT64: "Q",
    DataType.FLOAT16: "e",
    DataType.BFLOAT16: "f",
    DataType.FLOAT32: "f",
    _DOUBLE: "d",
}


def _name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").lower()


def _data_type(dtype: Any) -> DataType:
    return dtype if isinstance(dtype, DataType) else DataType.of(_name(dtype))


def _scalar_type(dtype: Any) -> DataType | str:
    kind = _DOUBLE if _name(dtype) == _DOUBLE else _data_type(dtype)
    if isinstance(kind, DataType) and kind not in _FORMATS:
        raise InvalidError(f"a scalar cannot be declared as {kind.name}")
    return kind


def _convert(number: int | float, kind: DataType | str) -> tuple[DataType, int] | None:
    """The type and bits of `number` as a `kind`, if that holds it exactly."""
    code = "<" + _FORMATS[kind]
    try:
        raw = struct.pack(code, number if code[1] in "efd" else int(number))
    except (struct.error, OverflowError, ValueError):
        return None
    if kind == DataType.BFLOAT16:
        raw = bytes(2) + raw[2:]
    (kept,) = struct.unpack(code, raw)
    # A float stands for the nearest of 32 bits, as it does where no type is declared.
    may_round = kind == DataType.FLOAT32 and isinstance(number, float)
    if not (kept == number or math.isnan(kept) or may_round):
        return None
    bits = int.from_bytes(raw[2:] if kind == DataType.BFLOAT16 else raw, "little")
    return kind if isinstance(kind, DataType) else DataType.UINT64, bits


class Signature:
    """A callable's signature, checked. Tensors and scalars are each numbered from 0."""

    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.directions: list[ArgDirection] = []
        self._tensor_types: dict[int, DataType] = {}
        self._scalar_types: dict[int, DataType | str] = {}
        scalars = 0
        for entry in entries:
            direction, dtype = entry if isinstance(entry, tuple) else (entry, None)
            if direction == ArgDirection.SCALAR:
                if dtype is not None:
                    self._scalar_types[scalars] = _scalar_type(dtype)
                scalars += 1
            else:
                if dtype is not None:
                    self._tensor_types[len(self.directions)] = _data_type(dtype)
                self.directions.append(ArgDirection(direction))

    def scalars(self, args: TaskArgs) -> list[tuple[DataType, int]]:
        """The type and bits of each scalar, as declared. It refuses `args` unless they fit every declared type."""
        for index, declared in self._tensor_types.items():
            given = _argument(args._tensors, "tensor", index)
            dtype = given.dtype if isinstance(given, Tensor) else describe(given)[0]
            if dtype != declared:
                raise InvalidError(
                    f"tensor argument {index} is {dtype.name}, but the signature declares {declared.name}"
                )
        scalars = args._scalars.copy()
        for index, kind in self._scalar_types.items():
            value = _argument(args._numbers, "scalar", index)
            converted = _convert(value, kind)
            if converted is None:
                name = kind.name if isinstance(kind, DataType) else kind
                raise InvalidError(f"scalar argument {index} is {value!r}, which the declared {name} cannot hold")
            scalars[index] = converted
        return list(map(_checked, scalars, args._numbers)) if _TOO_LARGE in scalars else scalars


def _argument(given: list[Any], noun: str, index: int) -> Any:
    if index >= len(given):
        raise InvalidError(f"the signature declares a type for {noun} argument {index}, but {len(given)} were given")
    return given[index]
