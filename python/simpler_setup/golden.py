"""What a case's tensors must become, and the guards against a check that cannot fail."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from simpler import DataType, Tensor, _native

from .arguments import TaskArgsBuilder

Compare = Callable[[TaskArgsBuilder, TaskArgsBuilder], None]


class Golden:
    """Made before the first round, while `given` is as it was generated. `outputs` are what the run writes.

    The usual comparison covers every output. If the scene has one of its own, it is watched instead.
    """

    def __init__(
        self, given: TaskArgsBuilder, expected: TaskArgsBuilder, outputs: Sequence[str], has_own_comparison: bool
    ) -> None:
        __tracebackhide__ = True
        self._given = given
        self._expected = expected
        inputs = [name for name in given.tensor_names() if name not in outputs]
        if changed := self._changed(inputs):
            raise AssertionError(
                f"compute_golden changes {', '.join(changed)}, which the signature marks IN, so nothing would check it;"
                " mark it OUT or INOUT, or let compute_golden work on a copy"
            )
        self._must_be_read = self._changed(outputs) if has_own_comparison else []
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
        read = self._given._read | self._expected._read
        if unread := [name for name in self._must_be_read if name not in read]:
            raise AssertionError(f"compute_golden changes {', '.join(unread)}, which compare_outputs never looks at")


def _differ(first: Any, second: Any) -> bool:
    """Compares bytes, so that a NaN equals itself and no change is too small."""
    one, other = Tensor.of(first), Tensor.of(second)
    if (one.dtype, math.prod(one.shapes)) != (other.dtype, math.prod(other.shapes)):
        return True
    return _native.compare("", DataType.UINT8, [one.nbytes], (first, second), (0, 0)) is not None
