"""`simpler core-swimlane`."""

from simpler.__main__ import main

if __name__ == "__main__":
    main("core-swimlane")
