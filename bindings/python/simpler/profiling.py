"""Records some of a worker's runs, and reports on them."""

import contextlib
import operator
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol, Self

from . import _native, _pending
from .analysis import Report
from .errors import Error, InvalidError


class Observer(Protocol):
    """What a worker tells of each run."""

    def _step(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds each call of `run` or `submit`."""

    def _step_aside(self) -> None:
        """Another observer is about to take the worker. This one may refuse, by raising."""


class Subject(Protocol):
    """What a `Profile` needs of its worker."""

    _observer: Observer | None

    def _native_worker(self) -> _native.Chip | _native.Node: ...

    def _await_runs(self, cancel: bool) -> None: ...


def levels_of(fields: Mapping[str, int]) -> dict[str, int]:
    """The diagnostics of a profile by name, from keywords that are fields of `CallConfig`."""
    names = {it.field: it.name for it in _native.diagnostics() if it.field}
    for field in fields.keys() - names.keys():
        raise TypeError(f"profile() got an unexpected keyword argument {field!r}; it takes {', '.join(names)}")
    return {"profile": 1} | {names[field]: level for field, level in fields.items()}


class Profile:
    """The recording of a `with worker.profile(...)` block. An analysis takes it in place of its folder."""

    def __init__(
        self,
        worker: Subject,
        folder: str | os.PathLike[str] | None,
        levels: Mapping[str, int],
        *,
        name: str = "profile",
        first_step: int | None = 0,
        steps: range | None = None,
    ) -> None:
        """With no `folder`, a new one is named after `name`. With no `first_step`, one run's capture fills it."""
        _native.settle_diagnostics(levels)
        self._next_step = operator.index(first_step or 0)
        if not 0 <= self._next_step < 1 << 63:
            raise InvalidError(f"first_step is {first_step}, but must be from 0 up")
        if steps is not None:
            if not isinstance(steps, range):
                raise TypeError(f"steps must be a range, such as range(5, 9), not {type(steps).__name__}")
            if not steps or steps.step != 1 or steps.start < self._next_step:
                raise InvalidError(f"steps is {steps}, but must be consecutive steps from {self._next_step} up")
        self._worker = worker
        self._folder = Path(folder) if folder else None
        self._absolute = Path(folder or "").absolute()
        self._levels = levels
        self._name = name
        self._has_steps = first_step is not None
        self._steps = steps
        self._lock = threading.Condition()
        self._callers: list[int] = []
        """The threads that are within a step's call."""
        self._is_used = False
        self._outer: Observer | None = None
        self._session: _native.Session | None = None
        self._recorded_worker: object = None
        self._recorded: _native.Recorded | None = None
        self._report: Report | None = None
        self._error: Error | None = None
        self._warnings: list[str] = []

    @property
    def folder(self) -> Path:
        """The folder of the recording: as it was named, unless the working directory has changed since."""
        if self._folder is None:
            raise InvalidError("the profile has no folder yet, since it has not begun to record")
        return self._folder if self._folder.absolute() == self._absolute else self._absolute

    @property
    def report(self) -> Report:
        """What `simpler.analysis.report` gives for the folder."""
        if self._report is None:
            why = "its block has not ended" if self._session else "; ".join(self._warnings) or "it recorded no run"
            raise InvalidError(f"the profile has no report: {self._error or why}")
        return self._report

    @property
    def trace(self) -> Path | None:
        """The Perfetto trace, once it has been written."""
        return self._recorded.trace if self._recorded else None

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    def __str__(self) -> str:
        return self._recorded.text.rstrip("\n") if self._recorded else repr(self)

    def __repr__(self) -> str:
        return f"Profile({self._folder and str(self._folder)!r})"

    def __enter__(self) -> Self:
        with self._lock:
            if self._is_used:
                raise InvalidError("a profile records one block; call worker.profile again")
            self._outer = self._worker._observer
            if self._outer:
                self._outer._step_aside()
            if self._steps is None:
                self._start()
            elif self._folder:
                _create(self.folder)
            self._is_used = True
            self._worker._observer = self
        return self

    def __exit__(self, kind: type[BaseException] | None, raised: BaseException | None, _: object) -> None:
        self._worker._observer = self._outer
        self._finish(cancel=kind is KeyboardInterrupt)
        if self._steps and self._next_step <= self._steps[-1] and not raised and not self._error:
            missing = f"step {max(self._next_step, self._steps.start)} and those after it"
            self._warnings.append(f"the block ended before {missing}, so they were not recorded")
        if raised:
            # Nothing may take the place of the block's own exception, as a warning would under `-W error`.
            for remark in filter(None, [*self._warnings, self._error]):
                raised.add_note(f"while writing the profile: {remark}")
            return
        for warning in self._warnings:
            warnings.warn(warning, stacklevel=2)
        if self._error:
            raise self._error

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        caller = threading.get_ident()
        with self._lock:
            # A call that has its number may not have reached the worker yet. One from within another cannot wait.
            while self._is_at_an_end() and self._callers:
                if caller in self._callers or _pending.calling_engine.get():
                    break
                self._lock.wait()
            self._take_number()
            self._callers.append(caller)
        try:
            yield
        finally:
            with self._lock:
                self._callers.remove(caller)
                self._lock.notify_all()

    def _is_at_an_end(self) -> bool:
        """Whether the next step starts or finishes the recording."""
        return self._steps is not None and self._next_step in (self._steps.start, self._steps.stop)

    def _take_number(self) -> None:
        if self._steps and self._next_step == self._steps.start:
            try:
                self._start()
            except Error as error:  # The loop goes on, and the block's end raises it.
                self._error = error
        elif self._steps and self._next_step == self._steps.stop:
            self._finish(cancel=False)
        elif self._session and self._recorded_worker is not self._worker._native_worker():
            self._warnings.append(f"the chips were restarted, so the profile ends before step {self._next_step}")
            self._finish(cancel=False)
        if self._session and not self._callers:
            # A call that is refused before it reaches the session is a step too.
            self._session.skip_to(self._next_step)
        self._next_step += 1

    def _step_aside(self) -> None:
        raise InvalidError(f"the worker is being recorded already, by {self!r}; end that block first")

    def _start(self) -> None:
        worker = self._worker._native_worker()
        first_step = self._next_step if self._has_steps else None
        folder = self.folder if self._folder else ""
        self._session = _native.Session(worker, folder, self._name, self._levels, first_step)
        self._recorded_worker = worker
        self._folder = self._session.folder
        self._absolute = self._folder.absolute()

    def _finish(self, cancel: bool) -> None:
        """Writes the log, the trace and the report. A failure is kept for the end of the block."""
        with self._lock:
            session, self._session, self._recorded_worker = self._session, None, None
            if session is None:
                return
            try:
                self._worker._await_runs(cancel)
            finally:
                try:
                    self._keep(session.finish())
                except Error as error:
                    self._error = error

    def _keep(self, recorded: _native.Recorded) -> None:
        self._recorded = recorded
        self._warnings += recorded.warnings
        if recorded.report is not None:
            self._report = Report._of(recorded.report, recorded.text, recorded.warnings)


def _create(folder: Path) -> None:
    """Finds a bad folder as the block begins, and not in the middle of the caller's loop."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot create {folder}: {error.strerror}") from None
