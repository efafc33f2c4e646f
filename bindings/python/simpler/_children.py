"""Starts processes that need only the native module."""

import sys
from pathlib import Path

from . import _native


def command(call: str) -> list[str]:
    """A command that evaluates `call` on the module `_native`.

    It imports nothing else, and so runs none of the user's code, and starts in milliseconds.
    """
    script = f"import sys; sys.path.append(sys.argv.pop(1)); import _native; sys.exit(_native.{call})"
    return [sys.executable, "-I", "-S", "-c", script, str(Path(_native.__file__).parent)]


def cli() -> list[str]:
    """The command line, for its arguments to follow."""
    return command("main(['simpler', *sys.argv[1:]])")
