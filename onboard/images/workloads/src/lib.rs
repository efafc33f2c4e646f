//! The orchestration of the built-in workloads that have kernels for an NPU.
#![no_std]

use simpler_workloads::{matmul, synthetic, vector};

simpler_orchestration::export! {
    simpler_matmul = matmul::PROGRAM.orchestration,
    simpler_synthetic = synthetic::PROGRAM.orchestration,
    simpler_vector = vector::PROGRAM.orchestration,
}
