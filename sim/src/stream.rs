//! The one place through which each tile event of a kernel passes.

use std::cell::RefCell;

use simpler_abi::CoreKind;
use simpler_tile::check::{Checker, Core, Depth, Fault, Halt, Observer};
use simpler_tile::{Event, GlobalAccess, Outcome, Reader};

use crate::executor;
use crate::timing_only::Skipping;

/// The events of one call of a kernel.
pub(crate) struct Stream<'a> {
    flags: RefCell<Checker>,
    reader: Option<&'a dyn Reader>,
    skipping: Option<&'a Skipping>,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(reader: Option<&'a dyn Reader>) -> Self {
        Self {
            flags: RefCell::new(Checker::new(ANY_CORE, Depth::Bounds)),
            reader,
            skipping: None,
        }
    }

    /// Has it leave undone what `skipping` says, if there is one.
    pub(crate) fn skipping(self, skipping: Option<&'a Skipping>) -> Self {
        Self { skipping, ..self }
    }

    /// Shows `event` to all that follow the kernel.
    #[inline]
    pub(crate) fn read(&self, event: &Event<'_>, site: usize) -> Result<(), Halt> {
        if let Event::SetFlag(_) | Event::WaitFlag(_) | Event::Barrier(_) = event {
            self.flags.borrow_mut().read(event, site, &Nobody)?;
        }
        self.reader.inspect(|reader| reader.read(event, site));
        Ok(())
    }

    /// Does the work of `event`, or leaves that to the kernel.
    ///
    /// # Safety
    /// The operands of `event` describe memory that the kernel may use as the event says.
    #[inline]
    pub(crate) unsafe fn execute(&self, event: &Event<'_>) -> Outcome {
        let Event::Instruction(instruction) = event else {
            return Outcome::Declined;
        };
        if self.skipping.is_some_and(|it| it.skips(instruction)) {
            return Outcome::Done;
        }
        // SAFETY: the caller's promise.
        unsafe { executor::execute(instruction) }
    }

    /// Ends the stream of a kernel that has returned.
    pub(crate) fn finish(&self) -> Result<(), Halt> {
        self.flags.borrow().finish(&Nobody)
    }
}

const ANY_CORE: Core = Core {
    kind: CoreKind::Aiv,
    lane: 0,
    is_a5: false,
};

/// Flags alone give an observer nothing to judge.
struct Nobody;

impl Observer for Nobody {
    fn allows(&self, _: &GlobalAccess<'_>) -> bool {
        true
    }

    fn report(&self, _: &Fault) -> bool {
        false
    }

    fn read(&self, _: u64, _: u8) -> u64 {
        0
    }
}
