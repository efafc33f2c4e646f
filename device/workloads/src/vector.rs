//! `f = (a + b + 1)(a + b + 2) + (a + b)`, as five vector tasks.
//!
//! Tensors: `a`, `b` and `f`, all FLOAT32 vectors of one length.

use simpler_abi::CoreKind::Aiv;
use simpler_aicore::Kernel;
use simpler_graph::{Orchestration, Result, Task};

use crate::{Program, on_vector_unit, pieces};

const ADD: u16 = 0;
const ADD_SCALAR: u16 = 1;
const MUL: u16 = 2;

/// Elements per tile.
const TILE: usize = 2048;

/// The workload.
pub const PROGRAM: Program = Program {
    name: "vector",
    orchestration: orchestrate,
    kernels: &[
        (ADD, "add", Aiv, |k| combine(k, |x, y| x + y)),
        (ADD_SCALAR, "add_scalar", Aiv, add_scalar),
        (MUL, "mul", Aiv, |k| combine(k, |x, y| x * y)),
    ],
};

fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let [a, b, f] = o.tensors()?;
    let [c] = o
        .submit(Task::aiv(ADD).input(&a).input(&b).output_like(&a))?
        .outputs()?;
    o.scope(|o| {
        let [d] = o
            .submit(Task::aiv(ADD_SCALAR).input(&c).output_like(&c).scalar(1f32))?
            .outputs()?;
        let [e] = o
            .submit(
                Task::aiv(ADD_SCALAR)
                    .input(&c)
                    .output_like(&c)
                    .scalar(2f32)
                    .dump_scalar(),
            )?
            .outputs()?;
        let [g] = o
            .submit(Task::aiv(MUL).input(&d).input(&e).output_like(&c))?
            .outputs()?;
        o.submit(
            Task::aiv(ADD)
                .input(&g)
                .input(&c)
                .output_existing(&f)
                .dump_tensor(),
        )?;
        Ok(())
    })
}

fn combine(k: &Kernel<'_>, operation: impl Fn(f32, f32) -> f32) -> Result {
    let [a, b, out] = k.tensors()?;
    let x = k.tile(TILE)?;
    let y = k.tile(TILE)?;
    for piece in pieces(out.len(), TILE) {
        let x = &mut x[..piece.len()];
        let y = &mut y[..piece.len()];
        k.load_into(&a.slice(0, piece.clone())?, x)?;
        k.load_into(&b.slice(0, piece.clone())?, y)?;
        on_vector_unit(k, x.len(), || {
            x.iter_mut()
                .zip(y)
                .for_each(|(x, y)| *x = operation(*x, *y))
        });
        k.store(&out.slice(0, piece)?, x)?;
    }
    Ok(())
}

fn add_scalar(k: &Kernel<'_>) -> Result {
    let [a, out] = k.tensors()?;
    let addend = k.scalar::<f32>(0)?;
    let x = k.tile::<f32>(TILE)?;
    for piece in pieces(out.len(), TILE) {
        let x = &mut x[..piece.len()];
        k.load_into(&a.slice(0, piece.clone())?, x)?;
        on_vector_unit(k, x.len(), || x.iter_mut().for_each(|x| *x += addend));
        k.store(&out.slice(0, piece)?, x)?;
    }
    Ok(())
}
