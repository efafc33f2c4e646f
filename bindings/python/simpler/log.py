"""The process's log, and spans of the caller's own in it."""

import contextlib
from collections.abc import Iterator

from . import _native


def set_log_level(level: str) -> None:
    """Takes "debug", "info", "timing", "warn", "error" or "null". The default, "timing", writes [STRACE] markers."""
    _native.set_log_level(level.lower())


def _utf8(text: str) -> str:
    """`text`, with an escape for each lone surrogate, such as a file name that is not UTF-8 has."""
    return text.encode(errors="backslashreplace").decode()


class Span:
    """A stretch of the caller's own work, which has begun."""

    def __init__(self, producer: str, name: str) -> None:
        self._span = _native.Span(_utf8(producer), _utf8(name))

    def set(self, **attributes: object) -> None:
        """Adds attributes. White space and `=` become `_`, and 192 bytes of them all are kept."""
        for key, value in attributes.items():
            self._span.set(_utf8(key), _utf8(str(value)))


@contextlib.contextmanager
def span(name: str, /, producer: str = "python", **attributes: object) -> Iterator[Span]:
    """Logs a block or a function as `ext.<producer>.<name>`, on its thread's lane of the host swimlane."""
    opened = Span(producer, name)
    try:
        opened.set(**attributes)
        yield opened
    finally:
        opened._span.end()
