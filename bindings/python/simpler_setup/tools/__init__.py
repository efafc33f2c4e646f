"""The analysis commands, each for `python -m`. `simpler.analysis` has them as functions."""
