"""`simpler critical-path`."""

from simpler.__main__ import main

if __name__ == "__main__":
    main("critical-path")
