//! Finds what a kernel's own code refers to that an NPU does not load.
//!
//! Only a kernel's code reaches an NPU. This follows the relocations that `--emit-relocs` has kept,
//! from `kernel_entry` through the user's functions and the C++ library's templates. The line tables
//! say whose code made each call, and those of our headers and of PTO's are left out.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{
    EM_X86_64, Rela64, SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC,
    STT_OBJECT, STT_SECTION, STT_TLS, Sym64,
};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{SectionIndex, SymbolIndex};

use crate::symbols::{self, Class};
use crate::{Elf, Frame, Lines, Owner};

/// A constant of at most this size is a number, which an NPU's compiler puts in the code. The
/// simulator's hooks take such a one by reference.
const NUMBER_BYTES: u64 = 8;
/// The x86 instruction that takes an address.
const LEA: u8 = 0x8D;

/// Something beyond its code that a kernel uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// What it is.
    pub class: Class,
    /// Its name, as a source has it.
    pub name: String,
    /// The user's own line that uses it.
    pub place: Option<Frame>,
    /// Whether only lines of our headers or PTO's use it. It is then theirs, unless the user's
    /// source names it: a compiler moves the taking of an address to any line.
    pub is_doubtful: bool,
}

/// Whether the library whose file holds `image` exports `name`.
pub fn exports(image: &[u8], name: &str) -> bool {
    let symbols = crate::sections(image).and_then(|it| it.symbols(LE, image, SHT_DYNSYM));
    let symbols = symbols.unwrap_or_default();
    let mut defined = symbols.iter().filter(|it| !it.is_undefined(LE));
    defined.any(|it| symbols.symbol_name(LE, it) == Ok(name.as_bytes()))
}

/// What the kernel in `image` needs. Lines of which `is_left_out` is true are not compiled for an NPU.
pub fn needs(image: &[u8], is_left_out: &mut dyn FnMut(&Frame) -> bool) -> Vec<Need> {
    let Ok(library) = Library::read(image) else {
        return Vec::new();
    };
    let lines = Lines::new(image);
    let entry = (library.defined.iter()).find(|it| library.name(it) == "kernel_entry");
    let mut pending = Vec::from_iter(entry.map(|&it| (it, None)));
    let mut visited = BTreeSet::new();
    let mut found = Vec::<Need>::new();
    while let Some((function, caller)) = pending.pop() {
        if !visited.insert(function.st_value(LE)) {
            continue;
        }
        for &(address, target) in library.references_in(function) {
            let mut frames = lines.frames(address);
            let is_data = [STT_OBJECT, STT_TLS].contains(&target.st_type())
                && !target.is_undefined(LE)
                && !symbols::is_of_header(&symbols::spell(library.name(target)));
            let innermost = frames.iter().find(|it| it.owner != Owner::System);
            let is_simulators = innermost.is_some_and(|it| it.owner == Owner::Simulator);
            frames.retain(|it| it.owner == Owner::User);
            if is_simulators && !is_data || frames.iter().any(&mut *is_left_out) {
                continue;
            }
            let place = frames.into_iter().next().or_else(|| caller.clone());
            if target.st_type() == STT_FUNC
                && !target.is_undefined(LE)
                && let Some(own) = lines.frames(target.st_value(LE)).pop()
            {
                pending.extend((own.owner != Owner::Simulator).then_some((target, place)));
            } else if let Some((class, name)) = library.classify(target) {
                let need = Need {
                    class,
                    name,
                    place,
                    is_doubtful: is_simulators,
                };
                match found.iter_mut().find(|it| it.repeats(&need)) {
                    Some(first) if first.is_doubtful => *first = need,
                    Some(_) => {}
                    None => found.push(need),
                }
            }
        }
    }
    found.sort_by_key(|it| it.place.as_ref().map(|it| it.line));
    found
}

impl Need {
    /// Data is named once, and printing once a line.
    fn repeats(&self, other: &Self) -> bool {
        self.class == other.class
            && match self.class {
                Class::Table | Class::Variable => self.name == other.name,
                Class::Print => self.place == other.place,
                _ => self.name == other.name && self.place == other.place,
            }
    }
}

type Symbol<'a> = &'a Sym64<LE>;

struct Library<'a> {
    sections: SectionTable<'a, Elf>,
    symbols: SymbolTable<'a, Elf>,
    /// Its functions and variables, by address.
    defined: Vec<Symbol<'a>>,
    /// What each instruction refers to, by address, unless that is harmless.
    references: Vec<(u64, Symbol<'a>)>,
}

impl<'a> Library<'a> {
    fn read(image: &'a [u8]) -> object::Result<Self> {
        let sections = crate::sections(image)?;
        let symbols = sections.symbols(LE, image, SHT_SYMTAB)?;
        let is_defined = |it: &Symbol<'_>| {
            [STT_FUNC, STT_OBJECT].contains(&it.st_type())
                && it.st_size(LE) != 0
                && !it.is_undefined(LE)
        };
        let mut defined = Vec::from_iter(symbols.iter().filter(is_defined));
        defined.sort_by_key(|it| it.st_value(LE));
        let mut library = Self {
            sections,
            symbols,
            defined,
            references: Vec::new(),
        };
        let is_x86 = Elf::parse(image)?.e_machine(LE) == EM_X86_64;
        for section in sections.iter().filter(|it| !has_flag(it, SHF_ALLOC)) {
            let Some((relocations, _)) = section.rela(LE, image)? else {
                continue;
            };
            let code = sections.section(section.info_link(LE))?;
            if !has_flag(code, SHF_EXECINSTR) {
                continue;
            }
            let bytes = code.data(LE, image)?;
            for relocation in relocations {
                let at = relocation.r_offset(LE);
                let opcode = bytes.get(at.wrapping_sub(code.sh_addr(LE)).wrapping_sub(2) as usize);
                let target = library.target(relocation, is_x86, opcode == Some(&LEA));
                if let Some(target) = target.filter(|it| !symbols::is_harmless(library.name(it))) {
                    library.references.push((at, target));
                }
            }
        }
        library.references.sort_by_key(|it| it.0);
        Ok(library)
    }

    fn target(&self, relocation: &Rela64<LE>, is_x86: bool, is_lea: bool) -> Option<Symbol<'a>> {
        let index = SymbolIndex(relocation.r_sym(LE, false) as usize);
        let symbol = self.symbols.symbol(index).ok()?;
        let address = (symbol.st_value(LE)).wrapping_add_signed(relocation.r_addend(LE));
        match symbol.st_type() {
            // An offset counts from the end of its instruction, which may have an operand after it.
            // But each access to a variable also takes its address, for the instrumentation.
            STT_SECTION if is_x86 => {
                (self.at(address.wrapping_add(4))).filter(|it| is_lea || !self.is_writable(it))
            }
            STT_SECTION => self.at(address),
            _ => Some(symbol),
        }
    }

    /// Without any version.
    fn name(&self, symbol: Symbol<'_>) -> &'a str {
        let name = self.symbols.symbol_name(LE, symbol).unwrap_or_default();
        let name = str::from_utf8(name).unwrap_or_default();
        name.split('@').next().unwrap_or(name)
    }

    /// The function or variable that holds `address`. Literals and jump tables have none.
    fn at(&self, address: u64) -> Option<Symbol<'a>> {
        let after = (self.defined).partition_point(|it| it.st_value(LE) <= address);
        let nearest = self.defined[after.checked_sub(1)?];
        (address - nearest.st_value(LE) < nearest.st_size(LE)).then_some(nearest)
    }

    fn references_in(&self, function: Symbol<'_>) -> &[(u64, Symbol<'a>)] {
        let start = function.st_value(LE);
        let before = |address| self.references.partition_point(|it| it.0 < address);
        &self.references[before(start)..before(start.saturating_add(function.st_size(LE)))]
    }

    /// The class and the name of `target`, which is no function with source lines.
    fn classify(&self, target: Symbol<'_>) -> Option<(Class, String)> {
        let name = symbols::spell(self.name(target));
        let class = match target.st_type() {
            _ if target.is_undefined(LE) => symbols::of_library(&name)?,
            STT_FUNC => symbols::of_library(&name)?,
            _ if symbols::is_of_header(&name) => {
                symbols::of_library(&name).filter(|it| *it == Class::Print)?
            }
            STT_OBJECT | STT_TLS if self.is_writable(target) => Class::Variable,
            STT_OBJECT if target.st_size(LE) > NUMBER_BYTES => Class::Table,
            _ => return None,
        };
        Some((class, name))
    }

    fn is_writable(&self, symbol: Symbol<'_>) -> bool {
        let section = self
            .sections
            .section(SectionIndex(symbol.st_shndx(LE).into()));
        // The loader writes the addresses in a constant that has some.
        let is_relocated = |it| self.sections.section_name(LE, it) == Ok(&b".data.rel.ro"[..]);
        section.is_ok_and(|it| has_flag(it, SHF_WRITE) && !is_relocated(it))
    }
}

fn has_flag(section: &object::elf::SectionHeader64<LE>, flag: u32) -> bool {
    section.sh_flags(LE) & u64::from(flag) != 0
}
