"""`simpler sched-overhead-analysis`."""

from simpler.__main__ import main

if __name__ == "__main__":
    main("sched-overhead-analysis")
