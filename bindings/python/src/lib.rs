//! `simpler._native`: the calls that the Python package is built on. `simpler/_native.pyi` has their types.
//!
//! Whatever may wait or take one of the runtime's locks is called without the GIL, since a thread
//! that holds such a lock may need the GIL to reach an array.

mod analysis;
mod arrays;
mod chip;
mod code;
mod config;
mod errors;
mod findings;
mod node;
mod placeholder;
mod process;
mod session;
mod signals;
mod unforked;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;
    use simpler::{Platform, Runtime, SimClock};

    #[pymodule_export]
    use crate::analysis::{Reply, analyse, read_swimlane};
    #[pymodule_export]
    use crate::arrays::{compare, copy, is_equal, locate, mark_written};
    #[pymodule_export]
    use crate::chip::{Chip, ChipRun, DeviceMemory, Loaded};
    #[pymodule_export]
    use crate::code::compile;
    #[pymodule_export]
    use crate::config::{
        choose_platform, devices, element_size, is_bulk, is_simulated, ring_sizes, validate,
    };
    #[pymodule_export]
    use crate::findings::{sanitizes_by_default, take_shown};
    #[pymodule_export]
    use crate::node::{Graph, InBuffer, Node, NodeRun, Routine, SharedMemory};
    #[pymodule_export]
    use crate::placeholder::Placeholder;
    #[pymodule_export]
    use crate::process::{Span, main, serve, set_child_command, set_log_level};
    #[pymodule_export]
    use crate::session::{
        Diagnostic, Recorded, Session, diagnostics, parse_level, settle_diagnostics,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::signals::install();
        module.add("PLATFORMS", Platform::ALL.map(Platform::name))?;
        module.add("RUNTIMES", Runtime::ALL.map(Runtime::name))?;
        module.add("SIM_CLOCKS", SimClock::ALL.map(SimClock::name))?;
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
