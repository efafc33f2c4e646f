//! Kernels and orchestration of simpler's built-in workloads.
