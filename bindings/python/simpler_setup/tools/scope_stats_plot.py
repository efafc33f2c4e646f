"""`simpler scope-stats-plot`."""

from simpler.__main__ import main

if __name__ == "__main__":
    main("scope-stats-plot")
