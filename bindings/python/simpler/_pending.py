"""Knows which arrays the submitted runs of all workers will write, so that runs take effect in order.

A run is filed here until its outputs have arrived or, if it fails, until its `wait` has raised. Whatever uses one of
its arrays waits for it first, so no two runs that are still going write the same bytes. Only the runs of one level-3
worker may, in host buffers, since that orders them itself.
"""

import bisect
import contextvars
import os
import threading
import weakref
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from .errors import Error, InvalidError

if TYPE_CHECKING:
    from .handles import RunHandle


class InPlace(NamedTuple):
    """Says of a write that it goes straight to a host buffer."""

    buffer: int
    """The buffer's number. It may be freed during the run, and other memory get its addresses."""
    engine: object
    """That of the level-3 worker."""


class _Write(NamedTuple):
    addresses: range
    holder: object
    """An `InPlace`, or else the array, which keeps another from getting those addresses."""
    placeholder: _native.Placeholder | None


def addresses_of(array: object) -> range:
    try:
        start, size = _native.locate(array, False)
    except InvalidError:  # The run refuses it, and names the argument.
        return range(0)
    return range(start, start + size)


def _is_current(write: _Write, array: object) -> bool:
    if not isinstance(write.holder, InPlace):
        return True
    found = _native.SharedMemory.find(array)
    return found is not None and found.number == write.holder.buffer


class Writes:
    """What one run writes. Its entries are apart from each other, and in order of address."""

    def __init__(self, cause: Error | None = None) -> None:
        self.entries: list[_Write] = []
        self.cause = cause
        """The earlier failure that makes the run fail."""

    def _meeting(self, addresses: range) -> slice:
        """Where the entries that have any of `addresses` are, or would be."""
        first = bisect.bisect_right(self.entries, addresses.start, key=lambda it: it.addresses.stop)
        end = bisect.bisect_left(self.entries, addresses.stop, key=lambda it: it.addresses.start)
        return slice(first, end if addresses else first)

    def within(self, array: object) -> list[_Write]:
        return [it for it in self.entries[self._meeting(addresses_of(array))] if _is_current(it, array)]

    def touches(self, array: object) -> bool:
        met = self._meeting(addresses_of(array))
        return any(_is_current(self.entries[at], array) for at in range(met.start, met.stop))

    def cut(self, addresses: range) -> None:
        met = self._meeting(addresses)
        self.entries[met] = [
            it._replace(addresses=part)
            for it in self.entries[met]
            for part in (range(it.addresses.start, addresses.start), range(addresses.stop, it.addresses.stop))
            if part
        ]

    def add(
        self, array: object, placeholder: _native.Placeholder | None = None, in_place: InPlace | None = None
    ) -> None:
        if addresses := addresses_of(array):
            self.cut(addresses)
            self.entries[self._meeting(addresses)] = [_Write(addresses, in_place or array, placeholder)]

    def drop_refilled(self) -> None:
        """Forgets the outputs that the caller has overwritten. Their placeholders are about to be restored."""
        kept = (it for it in self.entries if not (it.placeholder and it.placeholder.is_refilled()))
        self.entries = [it._replace(placeholder=None) for it in kept]


_writes: "weakref.WeakKeyDictionary[RunHandle, Writes]" = weakref.WeakKeyDictionary()
_lock = threading.RLock()
calling_engine: contextvars.ContextVar[object] = contextvars.ContextVar("calling_engine", default=None)
"""That of the level-3 task which this thread runs. The task must not wait for its own run."""


def _forget_all() -> None:
    global _lock
    _lock = threading.RLock()
    _writes.clear()


os.register_at_fork(after_in_child=_forget_all)


def is_empty() -> bool:
    return not _writes


def is_written(array: object) -> bool:
    with _lock:
        return any(writes.touches(array) for writes in _writes.values())


def await_writers(array: object, reads: bool, engine: object = None) -> Error | None:
    """Delivers the runs that write bytes of `array`. If it `reads` those of one that failed, gives that error.

    It leaves what `engine` writes in place to that.
    """
    exempt, failure = (engine, calling_engine.get()), None

    def is_awaited(write: _Write) -> bool:
        return not (isinstance(write.holder, InPlace) and write.holder.engine in exempt)

    with _lock:
        found = [(run, writes) for run, writes in _writes.items() if any(map(is_awaited, writes.within(array)))]
    for run, writes in found:
        run._overtake()
        run._settle(None)
        if run._error and not run._was_awaited:
            with _lock:
                if run._placeholders:
                    writes.drop_refilled()
                    run._placeholders.restore()
                if reads and writes.touches(array):
                    failure = failure or writes.cause or run._error
    return failure


def explain(failure: Error) -> str:
    """The end of the message for a read of what a failed run should have written."""
    return f"{failure}; to use the array as it is, first wait for the run that failed"


def _cut(addresses: range) -> None:
    for run, writes in list(_writes.items()):
        writes.cut(addresses)
        if not writes.entries:
            del _writes[run]


def overwritten(array: object) -> None:
    """Forgets what earlier runs, which have been awaited, were to write within `array`."""
    addresses = addresses_of(array)
    with _lock:
        _cut(addresses)


def add(run: "RunHandle", writes: Writes) -> None:
    """Files what `run` will write, in place of what earlier runs were to write there."""
    with _lock:
        for write in writes.entries if _writes else ():
            _cut(write.addresses)
        if writes.entries:
            _writes[run] = writes


def remove(run: "RunHandle") -> None:
    with _lock:
        _writes.pop(run, None)
