"""`simpler swimlane-converter`."""

from simpler.__main__ import main
from simpler.analysis import read_swimlane

read_perf_data = read_swimlane

if __name__ == "__main__":
    main("swimlane-converter")
