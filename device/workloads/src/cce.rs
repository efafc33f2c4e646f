//! The sources in `cce/`, for a replay to compile.

/// The CCE C++ source of a workload's kernel, if it has one.
pub fn cce_source(workload: &str, kernel: &str) -> Option<&'static str> {
    Some(match (workload, kernel) {
        ("matmul", "accumulate") => include_str!("../cce/matmul/accumulate.aiv.cpp"),
        ("matmul", "tile_product") => include_str!("../cce/matmul/tile_product.aic.cpp"),
        ("synthetic", "step") => include_str!("../cce/synthetic/step.aiv.cpp"),
        ("vector", "add") => include_str!("../cce/vector/add.aiv.cpp"),
        ("vector", "add_scalar") => include_str!("../cce/vector/add_scalar.aiv.cpp"),
        ("vector", "mul") => include_str!("../cce/vector/mul.aiv.cpp"),
        _ => return None,
    })
}
