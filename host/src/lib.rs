//! The host side of simpler: workers, runs, markers and read-back.
