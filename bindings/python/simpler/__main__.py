"""`python -m simpler`: the command line."""

import signal
import sys
from typing import NoReturn

from . import _native


def main(*first: str) -> NoReturn:
    """Runs this process's arguments as a command line, after the words `first`."""
    # Python's own handler would only be heard once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["simpler", *first, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
