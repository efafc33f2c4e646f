"""Knows which arrays the submitted runs of all workers will write, so that runs take effect in order.

A run is filed here until its outputs have arrived or, if it fails, until its `wait` has raised. Whatever uses one of
its arrays waits for it first, so no two runs that are still going write the same bytes.
"""

import bisect
import os
import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from .errors import Error, InvalidError

if TYPE_CHECKING:
    from .handles import RunHandle


class _Write(NamedTuple):
    addresses: range
    array: object
    """Keeps another array from getting those addresses."""
    cause: Error | None
    """The earlier failure that makes the run fail."""


_writes: "weakref.WeakKeyDictionary[RunHandle, list[_Write]]" = weakref.WeakKeyDictionary()
"""Each run's are apart from each other, and in order of address."""
_lock = threading.RLock()


def _forget_all() -> None:
    global _lock
    _lock = threading.RLock()
    _writes.clear()


os.register_at_fork(after_in_child=_forget_all)


def _addresses(array: object) -> range:
    try:
        start, size = _native.locate(array, False)
    except InvalidError:  # The run refuses it, and names the argument.
        return range(0)
    return range(start, start + size)


def _meeting(writes: list[_Write], addresses: range) -> slice:
    """Where the writes that have any of `addresses` are, or would be."""
    first = bisect.bisect_right(writes, addresses.start, key=lambda it: it.addresses.stop)
    end = bisect.bisect_left(writes, addresses.stop, key=lambda it: it.addresses.start)
    return slice(first, end if addresses else first)


def _cut(writes: list[_Write], addresses: range) -> None:
    met = _meeting(writes, addresses)
    writes[met] = [
        it._replace(addresses=part)
        for it in writes[met]
        for part in (range(it.addresses.start, addresses.start), range(addresses.stop, it.addresses.stop))
        if part
    ]


def is_empty() -> bool:
    return not _writes


def await_writers(array: object, reads: bool) -> Error | None:
    """Delivers the runs that write bytes of `array`. If it `reads` those of one that failed, gives that error."""
    addresses, failure = _addresses(array), None
    with _lock:
        found = [(run, it) for run, writes in _writes.items() for it in writes[_meeting(writes, addresses)]]
    for run, write in found:
        run._overtake()
        run._settle(None)
        if reads and run._error and not run._was_awaited:
            failure = failure or write.cause or run._error
    return failure


def overwritten(array: object) -> None:
    """Forgets what earlier runs, which have been awaited, were to write within `array`."""
    addresses = _addresses(array)
    with _lock:
        for run, writes in list(_writes.items()):
            _cut(writes, addresses)
            if not writes:
                del _writes[run]


def add(run: "RunHandle", arrays: Iterable[object], cause: Error | None = None) -> None:
    """Files the arrays that `run` will write. With a `cause`, it is known to fail for that reason."""
    writes: list[_Write] = []
    for array in arrays:
        if _writes:
            overwritten(array)
        if addresses := _addresses(array):
            _cut(writes, addresses)
            writes[_meeting(writes, addresses)] = [_Write(addresses, array, cause)]
    if writes:
        with _lock:
            _writes[run] = writes


def remove(run: "RunHandle") -> None:
    with _lock:
        _writes.pop(run, None)
