//! Decides, for each kernel of a timing-only run, whether its arithmetic is done, and which of a
//! skipped kernel's instructions must run all the same.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simpler_abi::protocol::payload;
use simpler_abi::{
    CoreKind, DeviceAddr, Fault, Memory, Status, TaskId, TensorDescriptor, Word, words_of,
};
use simpler_graph::readiness::Slots;
use simpler_graph::{Result, Withholding};
use simpler_host::timing_only::{Withheld, Writer, is_index};
use simpler_tile::{Element, Instruction, Operand, Tile};

use crate::chip_state::{ChipState, PostedCall};

/// One launch's side of its device's [`Withheld`].
#[derive(Debug)]
pub(crate) struct TimingOnly {
    pub(crate) withheld: Arc<Withheld>,
    run: u64,
}

impl TimingOnly {
    pub(crate) fn new(withheld: Arc<Withheld>) -> Self {
        Self {
            withheld,
            // A count would start again with each process that runs the device's launches.
            run: simpler_host::sink::now().0,
        }
    }

    /// [`Withheld::admit`], for a posted call. A kernel that runs whole has no result.
    pub(crate) fn admit(
        &self,
        task: TaskId,
        posted: &PostedCall<'_, impl Memory + ?Sized>,
        chip_state: &ChipState,
    ) -> Result<Option<Skipping>> {
        let layout = &chip_state.layout;
        let memory = posted.memory;
        let descriptor = |index: u16| {
            let address = memory.load(posted.at + payload::ARGS + index.into(), Relaxed);
            let at = Word::at(DeviceAddr(address), DeviceAddr(layout.run.arena));
            memory.observe(at, words_of::<TensorDescriptor>());
            memory.read(at)
        };
        let tensors: Vec<TensorDescriptor> = (0..posted.call.tensors).map(descriptor).collect();
        let writer = Writer {
            run: self.run,
            task,
        };
        let form = Slots::new(chip_state.arena(), layout).header(task).form;
        let has_matrix_kernel = form.lead().0 == CoreKind::Aic;
        let is_skipped = (self.withheld.admit(writer, has_matrix_kernel, &tensors))
            .map_err(|problem| Fault::new(Status::KernelFault).saying(problem))?;
        if !is_skipped {
            return Ok(None);
        }
        let mut skipping = Skipping::default();
        for view in &tensors {
            let start = view.first_element();
            let bytes = view.extent * view.element().size() as u64;
            if self.withheld.is_bulk(view) {
                (skipping.bulk).push(view.buffer_addr..view.buffer_addr + view.buffer_size);
            } else if !self.withheld.lacks(start, bytes) {
                skipping.known.push(start.0..start.0 + bytes);
            }
        }
        Ok(Some(skipping))
    }
}

/// One call of a kernel whose arithmetic is skipped. What the kernel may steer by stays right: it
/// loads the tensors that are known, and computes on the integers that come from those.
#[derive(Debug, Default)]
pub(crate) struct Skipping {
    known: Vec<Range<u64>>,
    bulk: Vec<Range<u64>>,
    /// Integer tiles that a skipped instruction was to write. A gather by them could go anywhere.
    missing: RefCell<Vec<Range<u64>>>,
}

fn holds_indices(element: Element) -> bool {
    element.data_type().is_some_and(is_index)
}

fn span_of(tile: &Tile) -> Range<u64> {
    let elements = u64::from(tile.rows) * u64::from(tile.cols);
    let bytes = elements.saturating_mul(tile.element.bytes.into());
    tile.address..tile.address.saturating_add(bytes)
}

impl Skipping {
    /// Whether `instruction` is left undone.
    #[inline]
    pub(crate) fn skips(&self, instruction: &Instruction<'_>) -> bool {
        let Some((target, sources)) = instruction.operands.split_first() else {
            return true;
        };
        let is_needed = match (instruction.name, sources) {
            ("TLOAD", [Operand::Global(from), ..])
                if self.known.iter().any(|it| it.contains(&from.address)) =>
            {
                true
            }
            // Another core may wait for the signal.
            ("TNOTIFY" | "TWAIT", _) => return false,
            _ => self.is_integer(target) && sources.iter().all(|it| self.is_known_integer(it)),
        };
        if let Some(tile) = target.tile().filter(|it| holds_indices(it.element)) {
            let span = span_of(tile);
            let missing = &mut *self.missing.borrow_mut();
            missing.retain(|it| it.start < span.start || span.end < it.end);
            missing.extend((!is_needed).then_some(span));
        }
        !is_needed
    }

    fn is_integer(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Tile(tile) => holds_indices(tile.element),
            Operand::Global(view) => {
                holds_indices(view.element)
                    && !self.bulk.iter().any(|it| it.contains(&view.address))
            }
            Operand::Scalar(_) | Operand::Fifo(_) => true,
            Operand::Opaque => false,
        }
    }

    fn is_known_integer(&self, operand: &Operand) -> bool {
        let is_missing = |span: Range<u64>| {
            (self.missing.borrow().iter()).any(|it| it.start < span.end && span.start < it.end)
        };
        self.is_integer(operand) && !operand.tile().map(span_of).is_some_and(is_missing)
    }
}
