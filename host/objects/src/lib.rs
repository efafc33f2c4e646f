//! Reads a compiled library without loading it.
//!
//! - A file that cannot be understood has no lines. Only the loader refuses one.
//! - Nothing here is generic, so the DWARF reader is compiled once, and lightly optimised.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![forbid(unsafe_code)]

mod lines;
mod needs;
mod symbols;

pub use lines::{Frame, Lines, Owner};
pub use needs::{Need, Unfit, needs};
pub use symbols::Class;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionTable};

type Elf = FileHeader64<LE>;

fn sections(image: &[u8]) -> object::Result<SectionTable<'_, Elf>> {
    Elf::parse(image)?.sections(LE, image)
}
