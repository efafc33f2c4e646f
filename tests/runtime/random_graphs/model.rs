//! Runs a plan's items one by one. It knows nothing of descriptors or the TensorMap: a view is a
//! list of byte offsets.

use simpler::device::Comparison;

use super::plan::{BYTES, EXTERNAL, Node, Use, View};

pub(super) struct Model {
    pub(super) buffers: Vec<Vec<u8>>,
    pub(super) ledger: Vec<u64>,
    /// Whether each task's predicate, if any, held.
    pub(super) ran: Vec<bool>,
    /// A hash of what the orchestration has read, which every later kernel starts from.
    carry: u64,
}

impl Model {
    pub(super) fn new() -> Self {
        Self {
            buffers: initial_buffers(),
            ledger: Vec::new(),
            ran: Vec::new(),
            carry: 0,
        }
    }

    pub(super) fn signed(&self, element: &View) -> i64 {
        let offsets = element.offsets(0, 1);
        let mut bytes = offsets
            .iter()
            .rev()
            .map(|&at| self.buffers[element.buffer][at]);
        let top = i64::from(bytes.next().unwrap().cast_signed());
        bytes.fold(top, |value, byte| value << 8 | i64::from(byte))
    }

    pub(super) fn read(&mut self, element: &View) {
        for at in element.offsets(0, 1) {
            absorb(&mut self.carry, self.buffers[element.buffer][at].into());
        }
    }

    pub(super) fn write(&mut self, element: &View, value: u32) {
        for (at, byte) in element.offsets(0, 1).into_iter().zip(value.to_le_bytes()) {
            self.buffers[element.buffer][at] = byte;
        }
    }

    pub(super) fn run(&mut self, node: &Node) {
        for (how, _) in &node.args {
            match how {
                Use::Fresh => self.buffers.push(vec![0; BYTES]),
                Use::Filled(value) => self.buffers.push(value.to_le_bytes().repeat(BYTES / 4)),
                _ => {}
            }
        }
        let runs = self.holds(node);
        let parts = node.cells.len();
        self.ran.push(runs);
        if !runs {
            return self.ledger.resize(node.cells.end, 0);
        }
        let seen = Vec::from_iter((0..parts).map(|part| self.gather(node, part)));
        let gang = if node.sync_start {
            parts
        } else {
            node.lanes.len()
        };
        for (part, mut state) in seen.iter().copied().enumerate() {
            if gang > 1 {
                absorb(&mut state, seen[part - part % gang + (part + 1) % gang]);
            }
            self.ledger.push(state);
            for (_, view) in node.args.iter().filter(|arg| arg.0.is_written()) {
                for at in view.offsets(part, parts) {
                    self.buffers[view.buffer][at] = emit(&mut state);
                }
            }
        }
    }

    fn holds(&self, node: &Node) -> bool {
        node.predicate.is_none_or(|(comparison, target)| {
            let value = self.signed(&node.args[0].1);
            match comparison {
                Comparison::Eq => value == target,
                Comparison::Ne => value != target,
                Comparison::Gt => value > target,
                Comparison::Lt => value < target,
                Comparison::Ge => value >= target,
                Comparison::Le => value <= target,
                other => unreachable!("no plan has {other:?}"),
            }
        })
    }

    /// The hash of what one part of a task reads.
    fn gather(&self, node: &Node, part: usize) -> u64 {
        let mut state = self.carry ^ node.cells.start as u64;
        let lanes = &node.lanes;
        let is_second_vector = lanes.len() > 1 && lanes[part % lanes.len()] == 2;
        absorb(
            &mut state,
            (2 * part + usize::from(is_second_vector)) as u64,
        );
        for (_, view) in node.args.iter().filter(|arg| arg.0.is_read()) {
            for at in view.offsets(part, node.cells.len()) {
                absorb(&mut state, self.buffers[view.buffer][at].into());
            }
        }
        state
    }
}

pub(super) fn initial_buffers() -> Vec<Vec<u8>> {
    let mut state = 1;
    Vec::from_iter((0..EXTERNAL).map(|_| (0..BYTES).map(|_| emit(&mut state)).collect()))
}

pub(super) fn absorb(state: &mut u64, value: u64) {
    *state = (state.rotate_left(5) ^ value)
        .wrapping_mul(0x0100_0000_01B3)
        .wrapping_add(1);
}

pub(super) fn emit(state: &mut u64) -> u8 {
    *state = state
        .wrapping_mul(6_364_136_223_846_793_005)
        .wrapping_add(1);
    (*state >> 56) as u8
}
