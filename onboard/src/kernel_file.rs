//! Checks a kernel's file, of which only `.text` reaches the device.
//! An error is the end of a sentence that starts with the file's name.

use object::elf::{ET_REL, SHF_ALLOC, SHF_EXECINSTR, SHT_REL, SHT_RELA};
use object::read::elf::{ElfSection64, FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use simpler_abi::{Chip, CoreKind};

use crate::elf::{Elf, malformed};

const RELINK: &str = "link it with `ld.lld --emit-relocs -e kernel_entry`";
const TABLES: &str = "only .text reaches the device; pass tables as tensors";
/// The start of the symbol by which our link commands record a kernel's chip and kind of core.
const TARGET_PREFIX: &str = "simpler_for_";
/// What the core image sets aside for a kernel's block-local variables.
const BLOCK_LOCAL_BYTES: u64 = 64;

type Section<'a, 'file> = ElfSection64<'a, 'file, LE>;

fn name<'a>(section: &Section<'a, '_>) -> &'a str {
    section.name().unwrap_or("?")
}

fn has_flag(section: &Section<'_, '_>, flag: u32) -> bool {
    section.elf_section_header().sh_flags(LE) & u64::from(flag) != 0
}

fn holds_relocations(section: &Section<'_, '_>) -> bool {
    [SHT_REL, SHT_RELA].contains(&section.elf_section_header().sh_type(LE))
}

fn has_prefix(section: &Section<'_, '_>, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|it| name(section).starts_with(it))
}

/// Such variables lie in each core's own memory, and have nothing to upload.
fn is_block_local(section: &Section<'_, '_>) -> bool {
    has_prefix(section, &[".bl_uninit", ".bl.uninit"])
}

/// The code of a kernel for the `kind` of core of a `chip`.
pub(crate) fn code<'a>(
    elf: &Elf<'a>,
    chip: &Chip,
    kind: Option<CoreKind>,
) -> Result<&'a [u8], String> {
    check_target(elf, chip, kind)?;
    let text = bare_text(elf)?;
    let entry = elf.0.symbol_by_name("kernel_entry");
    let entry = entry.filter(|it| it.section_index() == Some(text.index()));
    match entry.map(|entry| entry.address().wrapping_sub(text.address())) {
        Some(0) => text.data().map_err(malformed),
        Some(offset) => Err(format!(
            "has kernel_entry {offset} bytes into .text, not first; inline all that it calls"
        )),
        None => Err("has no symbol kernel_entry".to_owned()),
    }
}

/// A file that does not name its target passes: the compiler's own marks are not published.
fn check_target(elf: &Elf<'_>, chip: &Chip, kind: Option<CoreKind>) -> Result<(), String> {
    let mut names = elf.0.symbols().filter_map(|symbol| symbol.name().ok());
    let target = names.find_map(|name| name.strip_prefix(TARGET_PREFIX)?.split_once('_'));
    let wanted_kind = kind.map(|kind| match kind {
        CoreKind::Aic => "aic",
        CoreKind::Aiv => "aiv",
    });
    match (target, wanted_kind) {
        (Some((found, _)), _) if found != chip.name => Err(format!(
            "was compiled for an {found}, and this NPU is an {}",
            chip.name
        )),
        (Some((_, found)), Some(wanted)) if found != wanted => Err(format!(
            "was compiled for an {found} core, but is registered for an {wanted} core"
        )),
        _ => Ok(()),
    }
}

/// Its `.text`, which must run wherever it is put, with nothing beside it.
pub(crate) fn bare_text<'a, 'file>(elf: &'file Elf<'a>) -> Result<Section<'a, 'file>, String> {
    let text = elf.0.section_by_name(".text").filter(|it| it.size() > 0);
    let text = text.ok_or_else(|| format!("has no code in .text; {RELINK}"))?;
    let is_linked = elf.0.elf_header().e_type(LE) != ET_REL;
    // Without them, nothing says which data the code uses.
    let lists_references = !is_linked || elf.0.sections().any(|it| holds_relocations(&it));
    let mut block_local = 0u64;
    for section in elf.0.sections() {
        let name = name(&section);
        if section.size() == 0 || section.index() == text.index() {
            continue;
        } else if holds_relocations(&section) {
            let is_for_text = section.elf_section_header().info_link(LE) == text.index();
            if has_flag(&section, SHF_ALLOC) || is_for_text && !is_linked {
                return Err(format!("has relocations left in {name}; {RELINK}"));
            }
        } else if has_flag(&section, SHF_EXECINSTR) {
            return Err(format!("has code outside .text, in {name}; {RELINK}"));
        } else if is_block_local(&section) {
            block_local = block_local.saturating_add(section.size());
        } else if has_prefix(&section, &[".got"]) {
            return Err(format!("has addresses in {name}, but {TABLES}"));
        } else if !lists_references && has_prefix(&section, &[".rodata", ".data", ".bss"]) {
            return Err(format!(
                "has data in {name}, but {TABLES}. If the code does not use it, {RELINK} to show that"
            ));
        }
    }
    if block_local > BLOCK_LOCAL_BYTES {
        return Err(format!(
            "has {block_local} bytes of block-local variables, and the cores keep {BLOCK_LOCAL_BYTES} for them"
        ));
    }
    match data_in_use(elf, &text).map_err(malformed)? {
        Some(data) => Err(format!("uses {data}, but {TABLES}")),
        None => Ok(text),
    }
}

/// Names the first thing outside `text` that its relocations refer to.
fn data_in_use(elf: &Elf<'_>, text: &Section<'_, '_>) -> object::Result<Option<String>> {
    for (_, relocation) in text.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            continue;
        };
        let symbol = elf.0.symbol_by_index(index)?;
        let Some(home) = symbol.section_index().filter(|it| *it != text.index()) else {
            continue;
        };
        let home = elf.0.section_by_index(home)?;
        if !is_block_local(&home) {
            let what = symbol.name().ok().filter(|it| !it.is_empty());
            return Ok(Some(format!(
                "{} in {}",
                what.unwrap_or("data"),
                name(&home)
            )));
        }
    }
    Ok(None)
}
