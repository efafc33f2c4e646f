//! Checks a library before the loader sees it, and makes its statics its own.

use std::env::consts::ARCH;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use object::elf::{
    DT_NEEDED, EM_AARCH64, EM_X86_64, ET_DYN, FileHeader64, PT_LOAD, SHT_DYNSYM, STB_GNU_UNIQUE,
    STB_WEAK,
};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{LittleEndian as LE, ReadRef};

/// The tile memory of the PTO library's CPU back end: over a megabyte for each thread. It stands for
/// the core's own, so all kernels share it.
const CORE_MEMORY: &[u8] = b"3pto14NPUMemoryModel8Instance";

fn malformed(cause: object::Error) -> String {
    format!("is not a whole 64-bit ELF file: {cause}")
}

/// Returns the names that `image` defines.
///
/// g++ marks the statics of inline functions and templates as unique in the process. Two kernels,
/// or two builds of one, would share those, and could not be unloaded. So that mark is taken off.
pub(super) fn prepare(image: &mut [u8]) -> Result<Vec<String>, String> {
    let header = FileHeader64::<LE>::parse(&*image).map_err(malformed)?;
    check(header, image)?;
    let symbols = (header.sections(LE, &*image))
        .and_then(|sections| sections.symbols(LE, &*image, SHT_DYNSYM))
        .map_err(malformed)?;
    let mut exports = Vec::new();
    let mut unique = Vec::new();
    for symbol in symbols.iter().filter(|it| !it.is_undefined(LE)) {
        let name = symbols.symbol_name(LE, symbol).map_err(malformed)?;
        exports.push(String::from_utf8_lossy(name).into_owned());
        let is_core_memory = name.windows(CORE_MEMORY.len()).any(|it| it == CORE_MEMORY);
        if symbol.st_bind() == STB_GNU_UNIQUE && !is_core_memory {
            let at = (&raw const symbol.st_info).addr() - image.as_ptr().addr();
            unique.push((at, STB_WEAK << 4 | symbol.st_type()));
        }
    }
    unique.into_iter().for_each(|(at, info)| image[at] = info);
    Ok(exports)
}

/// The names of the libraries that `image` links to.
pub(super) fn needed<'a>(image: impl ReadRef<'a>) -> Result<Vec<OsString>, String> {
    let read = || {
        let sections = FileHeader64::<LE>::parse(image)?.sections(LE, image)?;
        let Some((entries, strings)) = sections.dynamic(LE, image)? else {
            return Ok(Vec::new());
        };
        let strings = sections.strings(LE, image, strings)?;
        let needed = entries.iter().filter(|it| it.tag32(LE) == Some(DT_NEEDED));
        let names = needed.filter_map(|it| strings.get(it.val32(LE)?).ok());
        Ok(names.map(|it| OsStr::from_bytes(it).to_owned()).collect())
    };
    read().map_err(malformed)
}

/// The address just beyond what the loader maps of `image`.
pub(super) fn end(image: &[u8]) -> Result<u64, String> {
    let header = FileHeader64::<LE>::parse(image).map_err(malformed)?;
    let segments = header.program_headers(LE, image).map_err(malformed)?;
    let loaded = segments.iter().filter(|it| it.p_type(LE) == PT_LOAD);
    let ends = loaded.map(|it| it.p_vaddr(LE) + it.p_memsz(LE));
    Ok(ends.max().unwrap_or(0))
}

fn check(header: &FileHeader64<LE>, image: &[u8]) -> Result<(), String> {
    let built_for = match header.e_machine(LE) {
        EM_X86_64 => "x86_64",
        EM_AARCH64 => "aarch64",
        _ => "another processor, such as an AICore",
    };
    if built_for != ARCH {
        return Err(format!(
            "was built for {built_for}, but is to run on this machine, which is {ARCH}"
        ));
    }
    if header.e_type(LE) != ET_DYN {
        return Err(
            "is not a shared library; unless it was built for an NPU, link it with -shared -fPIC"
                .to_owned(),
        );
    }
    // The loader would map what is missing, and crash on it.
    let segments = header.program_headers(LE, image).map_err(malformed)?;
    let mut loaded = segments.iter().filter(|it| it.p_type(LE) == PT_LOAD);
    match loaded.all(|it| it.data(LE, image).is_ok()) {
        true => Ok(()),
        false => Err("is cut short".to_owned()),
    }
}
