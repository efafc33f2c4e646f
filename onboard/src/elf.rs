//! Checks code before it goes to the device, where a mistake shows only as a number.
//! An error is the end of a sentence that starts with the file's name.

use object::elf::{EM_AARCH64, EM_X86_64, ET_DYN};
use object::read::elf::{ElfFile64, FileHeader, Sym};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};
use simpler_abi::images::{STAMP_SECTION, Stamp};
use zerocopy::FromBytes;

/// The newest glibc that a device is sure to have.
const GLIBC_FLOOR: [u32; 2] = [2, 17];
/// Libraries that the device's scheduler process is known to have. The last is a stand-in's loader.
const LIBRARIES: [&str; 8] = [
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "libstdc++.so.6",
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
];
/// The newest C++ libraries that a device is sure to have, which are those of GCC 7.3.
const OTHER_FLOORS: [(&str, &[u32]); 3] = [
    ("GLIBCXX", &[3, 4, 24]),
    ("CXXABI", &[1, 3, 11]),
    ("GCC", &[7, 0, 0]),
];
/// What may be imported with no version: functions that glibc had by 2.17.
const UNVERSIONED: &str = "__errno_location abort bcmp calloc clock_gettime close dlerror dlopen dlsym fchmod free \
    getauxval getpid madvise malloc memcmp memcpy memmove memset open posix_memalign realloc rename sched_getcpu \
    sched_getparam sched_getscheduler sched_setscheduler sched_yield \
    strlen unlink usleep write";

pub(crate) struct Elf<'a>(pub(crate) ElfFile64<'a, LE>);

pub(crate) fn malformed(cause: object::Error) -> String {
    format!("is not a whole 64-bit ELF file: {cause}")
}

/// Whether the device is sure to have a symbol version such as `GLIBC_2.17`.
fn is_old_enough(version: &str) -> bool {
    let (family, number) = version.rsplit_once('_').unwrap_or_default();
    let number: Result<Vec<u32>, _> = number.split('.').map(str::parse).collect();
    let mut floors = OTHER_FLOORS
        .into_iter()
        .chain([("GLIBC", &GLIBC_FLOOR[..])]);
    number.is_ok_and(|number| floors.any(|(name, floor)| name == family && number[..] <= *floor))
}

impl<'a> Elf<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        ElfFile64::parse(bytes).map(Self).map_err(malformed)
    }

    pub(crate) fn machine(&self) -> u16 {
        self.0.elf_header().e_machine(LE)
    }

    /// Whether it is for a real AICPU, and not for a stand-in on another kind of host.
    pub(crate) fn is_aarch64(&self) -> bool {
        self.machine() == EM_AARCH64
    }

    /// The names that it defines for others.
    pub(crate) fn exports(&self) -> impl Iterator<Item = &'a str> {
        let symbols = self.0.dynamic_symbols().chain(self.0.symbols());
        let exported = symbols.filter(|symbol| symbol.is_global() && !symbol.is_undefined());
        exported.filter_map(|symbol| symbol.name().ok())
    }

    pub(crate) fn stamp(&self) -> Result<Stamp, String> {
        let section = self.0.section_by_name(STAMP_SECTION);
        let stamp = section.and_then(|section| Stamp::read_from_bytes(section.data().ok()?).ok());
        stamp.ok_or_else(|| "has no stamp, so it is not an image of simpler's".to_owned())
    }

    /// Checks that an AICPU can load it, and will find `entries` in it.
    pub(crate) fn check_library(&self, entries: &[&str]) -> Result<(), String> {
        let is_for_stand_in = cfg!(target_arch = "x86_64") && self.machine() == EM_X86_64;
        if self.0.elf_header().e_type(LE) != ET_DYN || !(self.is_aarch64() || is_for_stand_in) {
            return Err("is not a shared library for aarch64".to_owned());
        }
        let refused = self.foreign_imports().map_err(malformed)?;
        if !refused.is_empty() {
            let [major, minor] = GLIBC_FLOOR;
            return Err(format!(
                "imports {}, which the device may not have; link it against glibc {major}.{minor}",
                refused.join(", ")
            ));
        }
        let has = |entry: &str| {
            self.0
                .dynamic_symbols()
                .any(|it| it.name() == Ok(entry) && !it.is_undefined())
        };
        match entries.iter().find(|entry| !has(entry)) {
            Some(entry) => Err(format!("does not export {entry:?}")),
            None => Ok(()),
        }
    }

    fn foreign_imports(&self) -> object::Result<Vec<String>> {
        let sections = self.0.elf_section_table();
        let symbols = self.0.elf_dynamic_symbol_table();
        let data = self.0.data();
        let versions = sections.versions(LE, data)?.unwrap_or_default();
        let mut refused = Vec::new();
        for (index, symbol) in symbols
            .enumerate()
            .skip(1)
            .filter(|(_, symbol)| symbol.is_undefined(LE))
        {
            let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?);
            match versions.version(versions.version_index(LE, index))? {
                Some(version) => {
                    let version = String::from_utf8_lossy(version.name());
                    refused.extend((!is_old_enough(&version)).then(|| format!("{name}@{version}")));
                }
                None if symbol.is_weak()
                    || UNVERSIONED.split_whitespace().any(|known| known == name) => {}
                None => refused.push(name.into_owned()),
            }
        }
        if let Some((entries, strings)) = sections.dynamic(LE, data)? {
            use object::read::elf::Dyn;
            let strings = sections.strings(LE, data, strings)?;
            for entry in entries
                .iter()
                .filter(|entry| entry.tag32(LE) == Some(object::elf::DT_NEEDED))
            {
                let library = String::from_utf8_lossy(entry.string(LE, strings)?);
                refused.extend((!LIBRARIES.contains(&&*library)).then(|| library.into_owned()));
            }
        }
        Ok(refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        for version in ["GLIBC_2.2.5", "GLIBC_2.17", "GLIBCXX_3.4.21", "GCC_3.0"] {
            assert!(is_old_enough(version), "{version}");
        }
        for version in [
            "GLIBC_2.18",
            "GLIBC_2.34",
            "GLIBC_PRIVATE",
            "GLIBCXX_3.4.30",
            "OTHER_1",
            "",
        ] {
            assert!(!is_old_enough(version), "{version}");
        }
    }
}
