//! Graphs of near-empty tasks, whose result shows that each task ran once and in order.
//!
//! Each task folds its index, and the sum of some other cells, into one cell with [`mix`].
//!
//! Tensor: UINT64 `cells`, one to a cache line. Scalars, all `u64`: the [`Shape`] code, the number
//! of tasks, the width, and how many nanoseconds each kernel takes.

use core::ops::Range;
use core::time::Duration;

use simpler_abi::CoreKind::Aiv;
use simpler_abi::pmu::Pipe;
use simpler_aicore::{Amount, Kernel};
use simpler_graph::{Error, Orchestration, Result, Task};

use crate::Program;

const STEP: u16 = 0;

/// Elements from one cell to the next.
pub const CELL: usize = 8;

/// The workload.
pub const PROGRAM: Program = Program {
    name: "synthetic",
    orchestration: orchestrate,
    kernels: &[(STEP, "step", Aiv, step)],
};

/// The form of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Every task follows the one before.
    Chain,
    /// No task follows any other.
    Independent,
    /// Rows of `width` tasks, each after its three neighbours in the row before.
    Stencil,
    /// Each task uses two of `width` cells, picked by a hash of its index.
    Random,
}

impl Shape {
    /// Each shape with its name, in the order of their codes.
    pub const ALL: [(Self, &str); 4] = [
        (Self::Chain, "chain"),
        (Self::Independent, "independent"),
        (Self::Stencil, "stencil"),
        (Self::Random, "random"),
    ];

    /// How many cells the graph needs.
    pub fn cells(self, tasks: usize, width: usize) -> usize {
        match self {
            Self::Chain => 1,
            Self::Independent => tasks,
            Self::Stencil => width.saturating_mul(2),
            Self::Random => width,
        }
    }

    /// The cell that task `index` updates, and the cells that it reads. `width` is not 0.
    #[inline]
    pub fn plan(self, index: usize, width: usize) -> (usize, Range<usize>) {
        match self {
            Self::Chain => (0, 0..0),
            Self::Independent => (index, 0..0),
            Self::Stencil => {
                let row = index / width % 2 * width;
                let x = index % width;
                (
                    width - row + x,
                    row + x.saturating_sub(1)..row + width.min(x + 2),
                )
            }
            Self::Random => {
                let hash = mix(mix(index as u64, 0), 0);
                let other = (hash >> 40) as usize % width;
                ((hash >> 16) as usize % width, other..other + 1)
            }
        }
    }
}

/// Folds a task's index into a value, so that order and repetition both show.
#[inline]
pub fn mix(value: u64, index: u64) -> u64 {
    (value ^ value >> 29)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .wrapping_add(index)
        .wrapping_add(1)
}

fn orchestrate(o: &mut Orchestration<'_>) -> Result {
    let [cells] = o.tensors()?;
    let kernel_ns = o.scalar::<u64>(3)?;
    let tasks = o.scalar::<u64>(1)? as usize;
    let width = o.scalar::<u64>(2)? as usize;
    let (Some(&(shape, _)), 1..) = (Shape::ALL.get(o.scalar::<u64>(0)? as usize), width) else {
        return Err(Error::new(
            "the shape must be known, and the width at least 1",
        ));
    };
    for index in 0..tasks {
        let (cell, others) = shape.plan(index, width);
        o.scope(|o| {
            let cell = cells.slice(0, cell * CELL..(cell + 1) * CELL)?;
            let sources = &mut None;
            let mut task = Task::aiv(STEP);
            task.inout(&cell).scalar(index as u64).scalar(kernel_ns);
            if !others.is_empty() {
                let sources =
                    sources.insert(cells.slice(0, others.start * CELL..others.end * CELL)?);
                task.input(sources);
            }
            o.submit(&task).map(drop)
        })?;
    }
    Ok(())
}

fn step(k: &Kernel<'_>) -> Result {
    let cell = k.tensor(0)?;
    let mut line = [0u64; CELL];
    k.load_into(&cell, &mut line)?;
    if k.tensor_count() > 1 {
        let others = k.load::<u64>(&k.tensor(1)?)?.iter().step_by(CELL);
        line[0] = others.fold(line[0], |sum, other| sum.wrapping_add(*other));
    }
    let duration = Duration::from_nanos(k.scalar(1)?);
    k.section(Pipe::Scalar, Amount::Nothing, || k.spend(duration));
    line[0] = mix(line[0], k.scalar(0)?);
    k.store(&cell, &line)
}
