"""Records a test's runs in a new folder under `outputs/`."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from simpler import Error, Worker, _native, analysis
from simpler.profiling import Profile

Tell = Callable[[Path], None]
"""Takes each folder as it is made."""


def outputs_dir() -> Path:
    return Path("outputs").absolute()


def file_name(text: str) -> str:
    """`text` with `_` for whatever a file's name should not have."""
    return "".join(it if it.isalnum() or it in "._-" else "_" for it in text)


@contextlib.contextmanager
def capture(worker: Worker, label: str, levels: Mapping[str, int], tell: Tell, *, in_steps: bool) -> Iterator[Profile]:
    """Records the block's runs, whether or not it fails: each as a step, or else its one run in the folder itself."""
    profile = Profile(worker, None, levels, name=file_name(label), first_step=0 if in_steps else None)
    try:
        with profile:
            tell(profile.folder.absolute())
            yield profile
    finally:
        if profile._recorded and profile._recorded.captures:
            print(profile)
            _draw(profile)


def _draw(profile: Profile) -> None:
    """Adds the graph as text, and the scope chart."""
    levels = _native.settle_diagnostics(profile._levels)
    for name, draw in ("enable_dep_gen", analysis.deps_viewer), ("enable_scope_stats", analysis.scope_stats_plot):
        # The profile has given the capture's warnings.
        with warnings.catch_warnings(action="ignore"):
            try:
                if levels[name]:
                    print(draw(profile))
            except Error as error:
                print(f"{draw.command}: {error}")


class EveryRun:
    """Records the runs of a worker that no scene and no `profile` block records. It starts with the first of them."""

    def __init__(self, worker: Worker, label: str, levels: Mapping[str, int], tell: Tell) -> None:
        self._begin = functools.partial(capture, worker, label, levels, tell, in_steps=True)
        self._worker = worker
        self._open = contextlib.ExitStack()
        self._profile: Profile | None = None
        self._lock = threading.Lock()
        worker._observer = self

    def _step(self) -> contextlib.AbstractContextManager[None]:
        with self._lock:
            if self._profile is None:
                self._profile = self._open.enter_context(self._begin())
                self._worker._observer = self
            return self._profile._step()

    def _step_aside(self) -> None:
        self.close()

    def close(self) -> None:
        """Completes the folder. A later run starts another."""
        self._profile = None
        self._open.close()
