//! `simpler._native`: the calls that the Python package is built on. `simpler/_native.pyi` has their types.
//!
//! Whatever may wait or take one of the runtime's locks is called without the GIL, since a thread
//! that holds such a lock may need the GIL to reach an array.

mod arrays;
mod chip;
mod code;
mod config;
mod errors;
mod node;
mod placeholder;
mod process;
mod records;
mod signals;
mod unforked;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arrays::{compare, copy, is_equal, locate, mark_written};
    #[pymodule_export]
    use crate::chip::{Chip, ChipRun, DeviceMemory, Loaded};
    #[pymodule_export]
    use crate::code::compile;
    #[pymodule_export]
    use crate::config::{choose_platform, devices, element_size, ring_sizes, validate};
    #[pymodule_export]
    use crate::node::{Graph, InBuffer, Node, NodeRun, Routine, SharedMemory};
    #[pymodule_export]
    use crate::placeholder::Placeholder;
    #[pymodule_export]
    use crate::process::{
        Span, create_folder, main, serve, set_child_command, set_log_level, start_transcript,
        take_transcript,
    };
    #[pymodule_export]
    use crate::records::read_swimlane;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::signals::install();
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
