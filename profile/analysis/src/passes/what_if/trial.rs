//! A change as the replay takes it: a chip, a factor for each kernel, and each task's blocks.

use rustc_hash::FxHashMap;

use super::chip::Chip;
use super::plan::{Execution, Plan};

#[derive(Clone)]
pub(super) struct Trial {
    pub(super) chip: Chip,
    /// By function, what its times are multiplied by.
    pub(super) factors: Vec<f64>,
    /// Whether no submit waits for room in a ring.
    pub(super) has_room: bool,
    /// Whether the orchestrator takes no time.
    pub(super) submits_at_once: bool,
    /// By node, the tasks that get another number of blocks.
    resized: FxHashMap<usize, NewBlocks>,
}

/// `count` equal blocks, each like the plan's block `like` with its times multiplied by `factor`.
#[derive(Clone, Copy)]
struct NewBlocks {
    count: usize,
    like: usize,
    factor: f64,
}

/// What becomes of a block's time when its task gets another number of blocks.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// It stays that of the task's longest block.
    PerBlock,
    /// The task's time is divided evenly, except that every block takes this share of what the mean
    /// block takes now.
    Divided { fixed_share: f64 },
}

impl Trial {
    pub(super) fn unchanged(plan: &Plan, chip: Chip) -> Self {
        Self {
            chip,
            factors: vec![1.0; plan.functions.len()],
            has_room: false,
            submits_at_once: false,
            resized: FxHashMap::default(),
        }
    }

    /// Gives `count` blocks to a task that ran.
    pub(super) fn resize(&mut self, plan: &Plan, node: usize, count: usize, work: Work) {
        let blocks = plan.tasks[node].blocks.clone();
        self.resized.remove(&node);
        let size = |&block: &usize| (plan.block(block).len(), time(plan.block(block)));
        let Some(like) = blocks
            .clone()
            .filter(|_| count != blocks.len())
            .max_by_key(size)
        else {
            return;
        };
        let factor = match work {
            Work::PerBlock => 1.0,
            Work::Divided { fixed_share } => {
                let all = time(plan.executions_of(&plan.tasks[node])) as f64;
                let share = fixed_share / blocks.len() as f64 + (1.0 - fixed_share) / count as f64;
                all * share / time(plan.block(like)).max(1) as f64
            }
        };
        let new = NewBlocks {
            count,
            like,
            factor,
        };
        self.resized.insert(node, new);
    }

    /// How many blocks a task has.
    pub(super) fn blocks(&self, plan: &Plan, node: usize) -> usize {
        (self.resized.get(&node)).map_or(plan.tasks[node].blocks.len(), |new| new.count)
    }

    /// The executions of a task's block, and what their times are multiplied by besides `factors`.
    pub(super) fn block<'a>(
        &self,
        plan: &'a Plan,
        node: usize,
        index: usize,
    ) -> (&'a [Execution], f64) {
        match self.resized.get(&node) {
            Some(new) => (plan.block(new.like), new.factor),
            None => (plan.block(plan.tasks[node].blocks.start + index), 1.0),
        }
    }

    /// How many executions a replay makes.
    pub(super) fn executions(&self, plan: &Plan) -> usize {
        (self.resized.iter()).fold(plan.executions.len(), |count, (&node, new)| {
            count + new.count * plan.block(new.like).len()
                - plan.executions_of(&plan.tasks[node]).len()
        })
    }
}

/// The time that some executions take in all.
pub(super) fn time(executions: &[Execution]) -> u64 {
    (executions.iter()).fold(0, |all, it| all.saturating_add(it.ns))
}
