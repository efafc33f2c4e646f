"""`simpler dump-viewer`."""

from simpler.__main__ import main

if __name__ == "__main__":
    main("dump-viewer")
