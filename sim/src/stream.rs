//! The one place through which each tile event of a kernel passes.

use std::cell::{Cell, RefCell};
use std::fmt;

use simpler_abi::Chip;
use simpler_host::findings::{Kind, Severity, Site};
use simpler_tile::check::{Checker, Core, Depth, Excess, Fault, Halt, Observer, Place, Problem};
use simpler_tile::{Event, GlobalAccess, Outcome, Reader, Use};

use crate::check::{Call, Stop};
use crate::executor;
use crate::timing_only::Skipping;

thread_local! {
    /// The last call's, so that the next allocates nothing.
    static SPARE: Cell<Option<Box<Checker>>> = const { Cell::new(None) };
}

/// Why a kernel must not go on.
#[derive(Debug)]
pub(crate) struct Refusal(Halt);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Halt::Stopped => Stop.fmt(f),
            halt => halt.fmt(f),
        }
    }
}

/// The events of one call of a kernel.
pub(crate) struct Stream<'a> {
    pub(crate) call: &'a Call<'a>,
    /// Absent until the first event.
    checker: RefCell<Option<Box<Checker>>>,
    reader: Option<&'a dyn Reader>,
    skipping: Option<&'a Skipping>,
    is_in_library: Cell<bool>,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(reader: Option<&'a dyn Reader>, call: &'a Call<'a>) -> Self {
        Self {
            call,
            checker: RefCell::new(None),
            reader,
            skipping: None,
            is_in_library: Cell::new(false),
        }
    }

    /// Has it leave undone what `skipping` says, if there is one.
    pub(crate) fn skipping(mut self, skipping: Option<&'a Skipping>) -> Self {
        self.skipping = skipping;
        self
    }

    fn start_checker(&self) -> Box<Checker> {
        let core = Core {
            kind: self.call.kind(),
            lane: self.call.vector_lane(),
            is_a5: self.call.chip().name == Chip::A5.name,
        };
        let depth = match self.skipping {
            Some(_) => Depth::Bounds,
            None if self.call.is_sanitizing() => Depth::All,
            None => Depth::Races,
        };
        let mut checker = (SPARE.take()).unwrap_or_else(|| Checker::new(core, depth).into());
        checker.restart(core, depth);
        checker
    }

    /// Checks `event`, and then shows it to all that follow the kernel.
    ///
    /// # Safety
    /// Each tile's buffer is memory, of the size and at the place that the tile gives.
    #[inline]
    pub(crate) unsafe fn read(&self, event: &Event<'_>, site: usize) -> Result<(), Refusal> {
        if let Event::InLibrary(is_inside) = *event {
            self.is_in_library.set(is_inside);
            return Ok(());
        }
        let checker = &mut *self.checker.borrow_mut();
        let checker = checker.get_or_insert_with(|| self.start_checker());
        (checker.read(event, site, &Judge(self.call))).map_err(Refusal)?;
        self.reader.inspect(|reader| reader.read(event, site));
        Ok(())
    }

    /// Whether the PTO library's own code for an event is running.
    pub(crate) fn is_in_library(&self) -> bool {
        self.is_in_library.get()
    }

    /// Checks a plain access against the pipes' work, and returns whether it is of tile memory.
    pub(crate) fn scalar(
        &self,
        address: u64,
        bytes: u64,
        is_write: bool,
        site: usize,
    ) -> Result<bool, Stop> {
        let Some(checker) = &mut *self.checker.borrow_mut() else {
            return Ok(false);
        };
        let range = address..address.saturating_add(bytes);
        (checker.scalar(range, is_write, site, &Judge(self.call))).map_err(|_| Stop)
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

    /// Ends the stream of a kernel that has returned, and not failed.
    pub(crate) fn finish(&self) -> Result<(), Refusal> {
        let Some(checker) = self.checker.take() else {
            return Ok(());
        };
        let result = checker.finish(&Judge(self.call));
        SPARE.set(Some(checker));
        result.map_err(Refusal)
    }
}

/// Turns what the checker sees into findings of a call.
struct Judge<'a>(&'a Call<'a>);

impl Observer for Judge<'_> {
    fn allows(&self, access: &GlobalAccess<'_>) -> bool {
        self.0.transfer(access).is_ok()
    }

    fn report(&self, fault: &Fault) -> bool {
        let kind = match fault.problem {
            Problem::Beyond { .. } => Kind::TileCapacity,
            Problem::Misaligned { .. } => Kind::TileAlignment,
            Problem::WrongCore { .. } | Problem::NoVectorUnit { .. } => Kind::WrongCore,
            Problem::Race { .. } => Kind::PipeRace,
            Problem::Unwritten { .. } => Kind::UninitializedRead,
            Problem::InFlight { .. } => Kind::UnfinishedTransfer,
        };
        let site = Site::Return(fault.actor.site);
        let other = fault.other.map(|it| Site::Return(it.site));
        let severity = match fault.problem {
            _ if fault.is_advice() => Severity::Note,
            Problem::Beyond {
                excess: Excess::Scratch,
                ..
            } => Severity::Warning,
            _ => kind.severity(),
        };
        self.0.report(kind, severity, site, other, |finding| {
            finding.message = fault.message();
            finding.fix = fault.fix();
            finding.access.what = fault.actor.to_string();
            finding.access.tensor = match fault.problem {
                Problem::Race {
                    place: Place::Global(address),
                    later: kind,
                    ..
                }
                | Problem::InFlight { address, kind } => {
                    self.0.element_at(address, kind != Use::Read)
                }
                _ => None,
            };
            if let (Some(access), Some(other)) = (&mut finding.other, fault.other) {
                access.what = other.to_string();
            }
        })
    }

    fn read(&self, address: u64, bytes: u8) -> u64 {
        let mut value = [0; 8];
        // SAFETY: it is in a buffer that `Stream::read` was promised, or in one of the task's tensors.
        unsafe { (address as *const u8).copy_to(value.as_mut_ptr(), bytes.min(8).into()) };
        u64::from_le_bytes(value)
    }
}
