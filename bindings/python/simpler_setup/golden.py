"""What a case's tensors must become, and the guards against a check that cannot fail."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from simpler import DataType, InvalidError, Tensor, _native

from .arguments import TaskArgsBuilder

Compare = Callable[[TaskArgsBuilder, TaskArgsBuilder], None]

_POISON = b"\xfa\x7f"
_POISON_RUN = re.compile(b"(?:%s)++" % _POISON)
# In any other type, poison is a value like the rest.
_FLOATS = DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16


class Golden:
    """Made before the first round, while `given` is as it was generated. `outputs` are what the run writes.

    The usual comparison covers every output. If the scene has one of its own, it is watched instead.
    `returned` is what `compute_golden` returned.
    """

    def __init__(
        self,
        given: TaskArgsBuilder,
        expected: TaskArgsBuilder,
        returned: object,
        outputs: Sequence[str],
        has_own_comparison: bool,
    ) -> None:
        __tracebackhide__ = True
        self._given = given
        self._expected = expected
        used = set(expected._read)
        inputs = [name for name in given.tensor_names() if name not in outputs]
        if changed := self._changed(inputs):
            raise AssertionError(
                f"compute_golden changes {', '.join(changed)}, which the signature marks IN, so nothing would check it;"
                " mark it OUT or INOUT, or let compute_golden work on a copy"
            )
        arguments = [expected, *(it.value for it in expected.specs)]
        if returned is not None and all(returned is not it for it in arguments) and not self._changed(outputs):
            raise AssertionError(
                "compute_golden returns a value and changes no output, so nothing would check that value;"
                " write it to the arguments, as in `args.y[:] = ...`"
            )
        self._must_be_read = self._changed(outputs) if has_own_comparison else []
        watched = [name for name in outputs if name in used or name in self._must_be_read] if has_own_comparison else []
        self._floats_before = {
            name: _bytes(getattr(given, name)) for name in watched if Tensor.of(getattr(given, name)).dtype in _FLOATS
        }
        if has_own_comparison:
            return
        if strays := [name for name, value in vars(expected).items() if hasattr(value, "shape")]:
            raise AssertionError(
                f"compute_golden sets {', '.join(strays)}, which is no argument, so nothing would check it;"
                f" the outputs are {', '.join(outputs) or 'none'}"
            )
        if not outputs:
            raise AssertionError(
                "the case has no output, so nothing would be checked; mark one OUT or INOUT, or set skip_golden"
            )

    def _changed(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if _differ(getattr(self._given, name), getattr(self._expected, name))]

    def check(self, compare: Compare) -> None:
        """Has `compare` judge a round, and fails if it has passed over a tensor that the golden changed."""
        __tracebackhide__ = True
        self._given._read.clear()
        self._expected._read.clear()
        compare(self._given, self._expected)
        if unread := [name for name in self._must_be_read if name not in self._given._read]:
            raise AssertionError(
                f"compute_golden changes {', '.join(unread)}, but compare_outputs never looks at the run's result"
            )
        for name, before in self._floats_before.items():
            if _is_unwritten(getattr(self._given, name), getattr(self._expected, name), before):
                raise AssertionError(
                    f"compute_golden writes elements of {name} that no task wrote, though compare_outputs passed them"
                )


def _bytes(array: Any) -> bytearray:
    copy = bytearray(_native.locate(array, False)[1])
    _native.copy(copy, array)
    return copy


def _is_unwritten(found: Any, expected: Any, before: bytearray) -> bool:
    """Whether all of `found` is poison, or any element that the golden has changed from `before`."""
    size, result = Tensor.of(found).dtype.size, _bytes(found)
    if _POISON * (size // 2) not in result:
        return False
    wanted = _bytes(expected) if _is_alike(found, expected) else None
    for run in _POISON_RUN.finditer(result):
        if run.start() % 2:
            continue
        start, end = run.start() + -run.start() % size, run.end() - run.end() % size
        if start < end and (end - start == len(result) or wanted is None or wanted[start:end] != before[start:end]):
            return True
    return False


def _is_alike(first: Any, second: Any) -> bool:
    """Whether the two have as many elements, of one type."""
    try:
        one, other = Tensor.of(first), Tensor.of(second)
    except InvalidError:  # A golden may keep its answer in a type that no device has.
        return False
    return (one.dtype, math.prod(one.shapes)) == (other.dtype, math.prod(other.shapes))


def _differ(first: Any, second: Any) -> bool:
    """Compares bytes, so that a NaN equals itself and no change is too small."""
    return not (_is_alike(first, second) and _native.is_equal(first, second, False))
