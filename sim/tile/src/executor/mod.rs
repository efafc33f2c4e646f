//! Does tile instructions with this CPU's vector units, to the same bits as the PTO library's CPU code.
//!
//! `instructions` says what each one means, in terms of the `view`s of its operands. `copy`,
//! `vector` and `product` do the work, over the few operations of `cpu`.

mod copy;
mod cpu;
mod instructions;
mod library;
mod numbers;
mod product;
mod scratch;
mod vector;
mod view;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::{Instruction, Outcome};
use instructions::Machine;
use scratch::Scratch;

#[derive(Clone, Copy, Debug)]
enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Baseline,
}

/// One thread's executor.
#[derive(Debug)]
pub struct Executor {
    level: Level,
    scratch: Scratch,
}

impl Default for Executor {
    /// The fastest that this CPU can run.
    fn default() -> Self {
        Self::all().swap_remove(0)
    }
}

impl Executor {
    /// One for each set of vector instructions that this CPU has, the fastest first.
    pub fn all() -> Vec<Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Level::Avx2),
            Some(Level::Baseline),
        ];
        let new = |level| Self {
            level,
            scratch: Scratch::default(),
        };
        levels.into_iter().flatten().map(new).collect()
    }

    /// The name of its vector instructions.
    pub fn name(&self) -> &'static str {
        match self.level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "AVX2",
            Level::Baseline if cfg!(target_arch = "aarch64") => "NEON",
            Level::Baseline => "baseline",
        }
    }

    /// Does `instruction`, or declines it and changes nothing.
    ///
    /// # Safety
    /// Each tile's buffer is memory that only this thread uses, of the size and at the place that
    /// the tile gives. The elements of global memory that the instruction names are memory too.
    #[allow(unsafe_code)]
    pub unsafe fn execute(&mut self, instruction: &Instruction<'_>) -> Outcome {
        if library::is_needed(instruction) {
            return Outcome::Declined;
        }
        let scratch = &mut self.scratch;
        // SAFETY: the caller's promise.
        let done = unsafe {
            match self.level {
                #[cfg(target_arch = "x86_64")]
                Level::Avx512(cpu) => Machine::execute(cpu, scratch, instruction),
                #[cfg(target_arch = "x86_64")]
                Level::Avx2(cpu) => Machine::execute(cpu, scratch, instruction),
                Level::Baseline => Machine::execute(cpu::Baseline, scratch, instruction),
            }
        };
        done.map_or(Outcome::Declined, |()| Outcome::Done)
    }
}
