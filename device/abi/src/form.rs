//! The forms that a task can take.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::CoreKind;

/// Which kernel runs on each lane of a cluster, and in how many blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct TaskForm {
    /// Function ids for the AIC, AIV0 and AIV1, or [`UNUSED`](Self::UNUSED). A task with one
    /// vector kernel names it for AIV0, and runs on either.
    pub kernels: [u16; 3],
    /// Copies of the task; 0 for an allocation.
    pub blocks: u16,
}

impl TaskForm {
    /// Marks a lane without a kernel.
    pub const UNUSED: u16 = u16::MAX;
    /// Most blocks of one task.
    pub const MAX_BLOCKS: u16 = i16::MAX as u16;
    /// A task that only allocates outputs, and has finished as soon as it is submitted.
    pub const ALLOCATION: Self = Self {
        kernels: [Self::UNUSED; 3],
        blocks: 0,
    };
    /// A task that waits and is waited for, but runs nothing.
    pub const DUMMY: Self = Self {
        blocks: 1,
        ..Self::ALLOCATION
    };

    /// One kernel on one core.
    #[inline]
    pub const fn single(kind: CoreKind, kernel: u16) -> Self {
        let mut form = Self::DUMMY;
        form.kernels[kind as usize] = kernel;
        form
    }

    /// The kind and the kernel of a task that has only one.
    #[inline]
    pub const fn lead(&self) -> (CoreKind, u16) {
        match self.kernels[0] {
            Self::UNUSED => (CoreKind::Aiv, self.kernels[1]),
            kernel => (CoreKind::Aic, kernel),
        }
    }

    /// Each lane that has a kernel, with that kernel.
    #[inline]
    pub fn lanes(self) -> impl Iterator<Item = (usize, u16)> {
        self.kernels
            .into_iter()
            .enumerate()
            .filter(|(_, kernel)| *kernel != Self::UNUSED)
    }

    /// The queue in which it waits for cores; [`Queue::SlowPath`] if it needs none.
    #[inline]
    pub const fn queue(self) -> Queue {
        match self.kernels {
            [Self::UNUSED, Self::UNUSED, Self::UNUSED] => Queue::SlowPath,
            [_, Self::UNUSED, Self::UNUSED] => Queue::Aic,
            [Self::UNUSED, _, Self::UNUSED] => Queue::Aiv,
            _ => Queue::Mix,
        }
    }
}

/// Where a ready task waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// For a matrix core.
    Aic,
    /// For a vector core.
    Aiv,
    /// For a whole cluster.
    Mix,
    /// For a scheduler's slow path: a dummy, or a task with a predicate, a dump or a synchronised start.
    SlowPath,
}

impl Queue {
    /// All, in the order of their codes.
    pub const ALL: [Self; 4] = [Self::Aic, Self::Aiv, Self::Mix, Self::SlowPath];
}

impl From<CoreKind> for Queue {
    #[inline]
    fn from(kind: CoreKind) -> Self {
        Self::ALL[kind as usize]
    }
}

/// How a predicate compares its element with its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `element == target`
    Eq = 1,
    /// `element != target`
    Ne,
    /// `element > target`
    Gt,
    /// `element < target`
    Lt,
    /// `element >= target`
    Ge,
    /// `element <= target`
    Le,
}

/// What else a task asks for. All zeros is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(8))]
pub struct TaskOptions {
    /// Non-zero if no block may start until every block has its cores.
    pub sync_start: u8,
    /// Non-zero if its consumers may be staged early. It is recorded, and changes nothing.
    pub early_resolve: u8,
    /// Its timing slot plus one.
    pub timing_slot: u8,
    /// A [`Comparison`] code, if it has a predicate.
    pub comparison: u8,
    /// Bytes in the predicate's element.
    pub element_size: u8,
    /// Non-zero if it was submitted in a manual scope.
    pub manual_scope: u8,
    /// Non-zero if some of its arguments are dumped. The orchestrator sets it.
    pub is_dumped: u8,
    /// Non-zero for a dummy that the orchestrator made, to stand for many producers.
    pub is_join: u8,
}

impl TaskOptions {
    /// The highest [`Comparison`] code.
    pub const LAST_COMPARISON: u8 = Comparison::Le as u8;

    /// Whether the predicate, if there is one, holds for an element with these bits. They are read
    /// as a signed integer, whatever the tensor's type.
    pub fn admits(self, bits: u64, target: i64) -> bool {
        let unused = 64 - 8 * u32::from(self.element_size.clamp(1, 8));
        let order = (bits.cast_signed() << unused >> unused).cmp(&target);
        let outcomes = [
            true,
            order.is_eq(),
            order.is_ne(),
            order.is_gt(),
            order.is_lt(),
            order.is_ge(),
            order.is_le(),
        ];
        outcomes.get(usize::from(self.comparison)) == Some(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    use super::*;

    #[test]
    fn a_predicate_compares_the_sign_extended_element() {
        let outcomes = |element_size, bits, target| {
            [Eq, Ne, Gt, Lt, Ge, Le].map(|it| {
                let options = TaskOptions {
                    comparison: it as u8,
                    element_size,
                    ..TaskOptions::default()
                };
                u8::from(options.admits(bits, target))
            })
        };
        assert_eq!(outcomes(1, 0xFF, -1), [1, 0, 0, 0, 1, 1]);
        assert_eq!(outcomes(2, 0xFF, -1), [0, 1, 1, 0, 1, 0]);
        assert_eq!(outcomes(8, 1 << 63, 0), [0, 1, 0, 1, 0, 1]);
    }
}
