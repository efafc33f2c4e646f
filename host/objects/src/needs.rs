//! Finds what a kernel's own code refers to that an NPU does not load.
//!
//! Only a kernel's code reaches an NPU. This follows the relocations that `--emit-relocs` has kept,
//! from `kernel_entry` through the user's functions and the C++ library's templates. The line tables
//! say whose code made each call, and those of our headers and of PTO's are left out.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{
    EM_X86_64, SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_SYMTAB, STB_LOCAL, STT_FUNC, STT_OBJECT,
    STT_SECTION, STT_TLS, Sym64,
};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{SectionIndex, SymbolIndex};

use crate::symbols::{self, Class};
use crate::{Elf, Frame, Lines, Owner};

/// A constant of at most this size may be a number.
const NUMBER_BYTES: u64 = 8;
/// How far outside an array a compiler is taken to point, as it does for `table[i - 1]`.
const REACH: u64 = 256;
/// What a kernel has if it was compiled with our header for a sanitized run.
const SANITIZED: &str = "SIMPLER_SANITIZED";
/// How the names begin of what instrumented code calls. Its constructor calls one at least.
const INSTRUMENTATION: &str = "__tsan_";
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
    /// Whether only lines of our headers or PTO's use it, or the code only points near it. It is then
    /// not the user's, unless the source names it: a compiler moves the taking of an address to any line.
    pub is_doubtful: bool,
    /// Whether it is a constant so small that it is a number, unless the source indexes it. An NPU's
    /// compiler puts a number in the code, but the simulator's hooks take it by reference.
    pub may_be_number: bool,
}

/// Why a library cannot be checked in a sanitized run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// Nothing shows that its accesses are instrumented.
    NotInstrumented,
    /// Its own code cannot be told from a header's or a library's.
    NoLines,
}

/// What the kernel in `image` needs. Lines of which `is_left_out` is true are not compiled for an NPU.
pub fn needs(
    image: &[u8],
    is_left_out: &mut dyn FnMut(&Frame) -> bool,
) -> Result<Vec<Need>, Unfit> {
    let library = Library::read(image)
        .ok()
        .filter(|it| it.is_instrumented && it.find(SANITIZED).is_some());
    let library = library.ok_or(Unfit::NotInstrumented)?;
    let lines = Lines::new(image);
    let entry = library.find("kernel_entry");
    if entry.is_some_and(|it| lines.frames(it.st_value(LE)).is_empty()) {
        return Err(Unfit::NoLines);
    }
    let mut pending = Vec::from_iter(entry.map(|it| (it, None)));
    let mut visited = BTreeSet::new();
    let mut found = Vec::<Need>::new();
    while let Some((function, caller)) = pending.pop() {
        if !visited.insert(function.st_value(LE)) {
            continue;
        }
        for &(address, target) in library.references_in(function) {
            let mut frames = lines.frames(address);
            let is_data =
                is_data(target) && !symbols::is_of_header(&symbols::spell(library.name(target)));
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
                    is_doubtful: is_simulators || library.guessed.contains(&target.st_value(LE)),
                    may_be_number: class == Class::Table && target.st_size(LE) <= NUMBER_BYTES,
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
    Ok(found)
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
    /// The addresses of the arrays among those that no instruction points into.
    guessed: BTreeSet<u64>,
    /// Whether its code calls the instrumentation. A flag of the user's, such as `-flto`, can undo that.
    is_instrumented: bool,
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
            guessed: BTreeSet::new(),
            is_instrumented: false,
        };
        // The instructions that take an address at which nothing begins, with that address.
        let mut inexact = Vec::new();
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
                let index = SymbolIndex(relocation.r_sym(LE, false) as usize);
                let Ok(symbol) = symbols.symbol(index) else {
                    continue;
                };
                if symbol.st_type() != STT_SECTION {
                    library.references.push((at, symbol));
                    continue;
                }
                // On x86 an offset counts from the end of its instruction, which may have an operand
                // after it. But each access to a variable also takes its address, for the instrumentation.
                let offset = relocation
                    .r_addend(LE)
                    .wrapping_add(if is_x86 { 4 } else { 0 });
                let address = symbol.st_value(LE).wrapping_add_signed(offset);
                let takes_address = !is_x86 || opcode == Some(&LEA);
                let target = library
                    .at(address)
                    .filter(|it| takes_address || !library.is_writable(it));
                library.references.extend(target.map(|it| (at, it)));
                if takes_address && target.is_none_or(|it| it.st_value(LE) != address) {
                    inexact.push((at, symbol.st_shndx(LE), address));
                }
            }
        }
        library.place_inexact(&inexact);
        let mut references = std::mem::take(&mut library.references);
        library.is_instrumented =
            (references.iter()).any(|it| library.name(it.1).starts_with(INSTRUMENTATION));
        references.retain(|it| !symbols::is_harmless(library.name(it.1), is_data(it.1)));
        references.sort_by_key(|it| it.0);
        library.references = references;
        Ok(library)
    }

    /// A compiler keeps a `static` array only if something uses it. So if nothing points into one,
    /// the addresses that lie just outside it are its own.
    fn place_inexact(&mut self, inexact: &[(u64, u16, u64)]) {
        let reached = BTreeSet::from_iter(self.references.iter().map(|it| it.1.st_value(LE)));
        let is_unreached = |it: &&Symbol<'a>| {
            is_data(it) && it.st_bind() == STB_LOCAL && !reached.contains(&it.st_value(LE))
        };
        for &array in self.defined.iter().filter(is_unreached) {
            let start = array.st_value(LE);
            let end = start.saturating_add(array.st_size(LE));
            let distance = |address: u64| address.abs_diff(start).min(address.abs_diff(end));
            let near =
                (inexact.iter()).filter(|it| it.1 == array.st_shndx(LE) && distance(it.2) <= REACH);
            let nearest = near.min_by_key(|it| distance(it.2));
            self.references.extend(nearest.map(|it| (it.0, array)));
            self.guessed.insert(start);
        }
    }

    fn find(&self, name: &str) -> Option<Symbol<'a>> {
        self.defined
            .iter()
            .copied()
            .find(|it| self.name(it) == name)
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
            STT_OBJECT => Class::Table,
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

fn is_data(symbol: Symbol<'_>) -> bool {
    [STT_OBJECT, STT_TLS].contains(&symbol.st_type()) && !symbol.is_undefined(LE)
}

fn has_flag(section: &object::elf::SectionHeader64<LE>, flag: u32) -> bool {
    section.sh_flags(LE) & u64::from(flag) != 0
}
