"""What a worker hands back: handles on callables and on runs, and a run's figures."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _native, _pending
from ._placeholders import Placeholders
from .args import TaskArgs
from .code import ChipCallable
from .errors import Error
from .findings import Finding, _read
from .signature import Signature

_SLICE_MILLIS = 20
_STOP_MILLIS = 2000


class Outcome(NamedTuple):
    """What a successful run on one chip did."""

    tasks: int
    """Tasks submitted, allocations included."""
    run_time: float
    """Seconds from the launch until the device had stopped."""
    virtual_time: float | None
    """The same on the simulator's virtual clock, if the run was on that."""
    lost_records: int
    """Diagnostic records that did not reach the host."""
    cpu_time_share: float = 0.0
    """On the virtual clock, the fraction of the kernels' time that is this machine's CPU time."""
    guessed_share: float = 0.0
    """The fraction of it that rests on guessed prices of instructions."""
    is_uncalibrated: bool = False
    """Whether it was on the virtual clock of a chip whose model was never compared with silicon."""
    kernel_tasks: int = 0
    """The tasks that ran a kernel, as analyses count them: no allocation, dummy or skipped task."""
    is_sanitized: bool = False
    """Whether it had every check of the simulator."""
    findings: tuple[Finding, ...] = ()
    """The checks' warnings and notes, and the findings that were waived."""

    @classmethod
    def _of(cls, figures: tuple[Any, ...]) -> "Outcome":
        return cls._make((*figures[:-1], _read(figures[-1]) if figures[-1] else ()))


class CallableHandle:
    """A callable that has been registered with a worker."""

    __slots__ = ("_signature", "_target", "name")

    def __init__(self, target: ChipCallable | Callable[[TaskArgs], object]) -> None:
        self._target = target
        self._signature = Signature(target.signature if isinstance(target, ChipCallable) else ())
        if isinstance(target, ChipCallable):
            self.name = target.name
        else:
            self.name = getattr(target, "__name__", type(target).__name__)

    def __repr__(self) -> str:
        return f"CallableHandle({self.name!r})"


class RunHandle:
    """A submitted run. Its outputs reach their arrays when it, or a later run, is first seen to have ended."""

    def __init__(
        self,
        run: _native.ChipRun | _native.NodeRun,
        finish: Callable[[], Any],
        cancel: Callable[[], None],
        placeholders: Placeholders,
    ) -> None:
        self._run = run
        self._finish: Callable[[], Any] | None = finish
        self._cancel: Callable[[], None] | None = cancel
        self._placeholders = placeholders
        """If the run fails, they stay until that has been reported or its arrays are used again."""
        self._lock = threading.Lock()
        self._result: Any = None
        self._error: Error | None = None
        self._was_awaited = False

    def done(self) -> bool:
        """Whether the run has ended, well or badly."""
        return self._settle(0)

    def wait(self, timeout: float | None = None) -> Any:
        """Waits for the run, and gives what `Worker.run` would or raises what it would, each time it is called.

        After `timeout` seconds it raises `TimeoutError` and cancels nothing. Ctrl-C cancels the worker's runs.
        """
        if not self._settle(timeout):
            raise TimeoutError(f"the run has not ended after {timeout} s")
        self._acknowledge()
        if self._error:
            self._release()
            raise self._error
        return self._result

    result = wait

    def _acknowledge(self) -> None:
        """Records that the caller knows how the run ended, so that later runs may use its outputs as they are."""
        self._was_awaited = True
        self._run.acknowledge()

    def _release(self) -> None:
        """Leaves the run's arrays to the caller."""
        _pending.remove(self)
        if self._error:
            self._placeholders.restore()
        self._placeholders.discard()

    def _overtake(self) -> None:
        """Records that a later run or copy follows, for which the caller may have refilled this run's arrays."""
        self._run.keep_refills()

    def _give_up(self) -> None:
        if cancel := self._cancel:
            self._acknowledge()
            cancel()
            # A run that is submitted before this one has left the device could be lost with it.
            if self._run.wait(_STOP_MILLIS) and self._placeholders:
                self._settle(0)

    def _await_end(self, timeout: float | None) -> bool:
        """Whether the run has ended in time. It delivers nothing."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            # In slices, between which Python runs its signal handlers.
            while not self._run.wait(int(max(0, min(_SLICE_MILLIS, 1000 * (deadline - time.monotonic()))))):
                if time.monotonic() >= deadline:
                    return False
        except BaseException:
            self._give_up()
            raise
        return True

    def _settle(self, timeout: float | None) -> bool:
        """The same, and then it delivers the outputs or keeps the error."""
        if not self._await_end(timeout):
            return False
        with self._lock:
            finish, self._finish, self._cancel = self._finish, None, None
            if finish:
                # It stands if `finish` is interrupted.
                self._error = Error("the run's result was lost to an interrupt")
                try:
                    self._result, self._error = finish(), None
                except Error as error:
                    self._error = error
        if self._was_awaited or not self._error:
            self._release()
        return True
