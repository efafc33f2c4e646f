//! Checks the image of the cores' resident loop, whose mistakes CANN reports only as 107000.
//! An error is the end of a sentence that starts with the file's name.

use object::elf::{STB_GLOBAL, STT_FUNC, STV_HIDDEN};
use object::{Object, ObjectSection, ObjectSymbol};
use simpler_abi::{Chip, CoreKind, c_header};

use crate::elf::{Elf, malformed};

/// The ELF machine of what CANN's compiler makes. A stand-in's images have a CPU's.
pub(crate) const EM_AICORE: u16 = 0x1029;
/// The tag, in an entry's metadata, of the vector modes that a launch of it gets.
const VECTOR_MODES: u16 = 12;
const SIMD_AND_SIMT: u32 = 4;

pub(crate) fn check(image: &Elf<'_>, chip: &Chip) -> Result<(), String> {
    // The entries' names hold the chip and a hash of the header that they were compiled with.
    let entry = |kind| c_header::entry_name(chip, kind).to_string();
    let entries = CoreKind::ALL.map(entry);
    let is_missing = |wanted: &&String| !image.exports().any(|name| name == *wanted);
    if let Some(wanted) = entries.iter().find(is_missing) {
        return Err(format!(
            "is stale, or for another chip: it has no entry {wanted}"
        ));
    }
    if image.machine() == EM_AICORE {
        check_kernels(image, &entries)?;
    }
    if *chip != Chip::A5 {
        return Ok(());
    }
    // A compiler that leaves the tag out says nothing either way.
    match metadata(image, &entry(CoreKind::Aiv), VECTOR_MODES)? {
        None | Some(SIMD_AND_SIMT) => Ok(()),
        Some(modes) => Err(format!(
            "has the vector modes {modes} and not {SIMD_AND_SIMT} (SIMD and SIMT), so an a5 would refuse some \
             kernels; the compiler has dropped one of the loop's two vector functions"
        )),
    }
}

/// CANN registers every visible global function as a kernel, and a spare one fails the launch.
pub(crate) fn check_kernels(image: &Elf<'_>, entries: &[String]) -> Result<(), String> {
    for symbol in image.0.symbols() {
        let raw = symbol.elf_symbol();
        let name = symbol.name().map_err(malformed)?;
        let is_kernel = raw.st_type() == STT_FUNC
            && raw.st_bind() == STB_GLOBAL
            && raw.st_visibility() != STV_HIDDEN;
        if is_kernel && !name.is_empty() && !entries.iter().any(|entry| entry == name) {
            return Err(format!(
                "has the global function {name}, which CANN would take for another kernel"
            ));
        }
    }
    Ok(())
}

/// The 32-bit value of `tag` in the metadata of `entry`: records of a tag, a length and a value.
pub(crate) fn metadata(image: &Elf<'_>, entry: &str, tag: u16) -> Result<Option<u32>, String> {
    let Some(section) = image.0.section_by_name(&format!(".ascend.meta.{entry}")) else {
        return Ok(None);
    };
    let mut rest = section.data().map_err(malformed)?;
    let mut found = None;
    // As in CANN, a record that is cut short ends the list, and the last of a tag counts.
    while let [t0, t1, l0, l1, after @ ..] = rest
        && let Some((value, next)) = after.split_at_checked(u16::from_le_bytes([*l0, *l1]).into())
    {
        if u16::from_le_bytes([*t0, *t1]) == tag {
            found = value.first_chunk().copied().map(u32::from_le_bytes);
        }
        rest = next;
    }
    Ok(found)
}
