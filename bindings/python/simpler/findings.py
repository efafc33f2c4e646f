"""What the simulator's checks find in kernels."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """Something that a kernel did which would go wrong on an NPU. `str` spells it as a compiler would.

    Its fields are those of a finding in `findings.json`.
    """

    kind: str
    severity: str
    message: str
    access: Mapping[str, Any] = field(hash=False)
    """The `kernel`, its `source` line, the `task` and the `tensor`."""
    other: Mapping[str, Any] | None = field(hash=False)
    """The access that it conflicts with."""
    fix: str
    count: int
    waived: bool
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _read(found: Iterable[tuple[str, str]]) -> tuple[Finding, ...]:
    """The findings that the native module gives, each as JSON and as text."""
    return tuple(Finding(**json.loads(fields), _text=text) for fields, text in found)
