//! Reports and traces computed from simpler's artifacts.
