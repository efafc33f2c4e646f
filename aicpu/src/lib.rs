//! The AICPU program of simpler: handshake, scheduler and recorders.
