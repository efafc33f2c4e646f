//! Recognises the PTO library's version, and tells which kernels can start from it precompiled.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Once;
use std::{fs, io};

use crate::Settings;
use crate::compiler::{self, OLDEST_FOR_PTO};
use crate::inputs::{Digest, Hasher};

/// The headers that stand in front of the library's, below the include folder.
pub(crate) const HOOKS: &str = "pto_hooks";
/// The folders whose headers say what each instruction takes and does on a CPU.
const DEFINING_FOLDERS: [&str; 2] = ["include/pto/common", "include/pto/cpu"];
/// The digest of those headers in each version that the hooks know, and the flag that names it.
const VERSIONS: [(Digest, &str); 2] = [
    // The copy in `tilelang-ascend` 0.1.4.
    (
        0x71b910e06a7c4be505a1b70e40599121,
        "-DSIMPLER_PTO_VERSION=1",
    ),
    // Commit cd4a3d3f.
    (
        0x29790ce352eac93e749748cedde1d421,
        "-DSIMPLER_PTO_VERSION=2",
    ),
];

/// The version that users are told to get.
const COMMIT: &str = "cd4a3d3f";

/// What is precompiled, below the include folder.
pub(crate) const HEADER: &str = "peer/precompiled.h";
/// How a source includes the library.
pub(crate) const INCLUDE: &str = "<pto/pto-inst.hpp>";

/// The hooks for one copy of the library. They report instructions only from a version that they
/// know, since another may name or compute them differently.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hooks(Option<&'static str>);

impl Hooks {
    pub(crate) fn for_library(root: &Path) -> Self {
        let digest = digest(root).ok();
        Self((VERSIONS.iter()).find_map(|it| (Some(it.0) == digest).then_some(it.1)))
    }

    pub(crate) fn flags(self) -> &'static str {
        self.0.unwrap_or_default()
    }

    /// Says, once, what the user loses with a version that they do not know.
    pub(crate) fn warn_if_idle(self, root: &Path) {
        static SAID: Once = Once::new();
        if self.0.is_none() && root.join(DEFINING_FOLDERS[0]).is_dir() {
            SAID.call_once(|| {
                log::warn!(
                    "the PTO library in {} is a version that simpler does not know, so its kernels run at \
                     its own speed and the virtual clock cannot model them; check out commit {COMMIT}",
                    root.display()
                );
            });
        }
    }
}

fn digest(root: &Path) -> io::Result<Digest> {
    let mut hasher = Hasher::default();
    for folder in DEFINING_FOLDERS {
        let entries = fs::read_dir(root.join(folder))?.map(|entry| Ok(entry?.path()));
        let mut headers = entries.collect::<io::Result<Vec<_>>>()?;
        headers.retain(|path| path.extension().is_some_and(|it| it == "h" || it == "hpp"));
        headers.sort();
        for header in headers {
            hasher.field(fs::read(header)?);
        }
    }
    Ok(hasher.finish())
}

pub(crate) fn how_to_get() -> String {
    format!(
        "run `git clone https://github.com/hw-native-sys/pto-isa && git -C pto-isa checkout {COMMIT}`, \
         and set PTO_ISA_ROOT to that folder"
    )
}

pub(crate) fn not_the_library(root: &Path) -> String {
    let root = root.display();
    let advice = how_to_get();
    format!("{root} has no include/pto, so it is not the PTO tile library; {advice}")
}

/// What `settings` have of the two things that PTO kernels need on a simulator: the library, and a
/// compiler for it. An error says what to do.
pub fn examine(settings: &Settings) -> [Result<String, String>; 2] {
    let library = match settings.pto_isa_root.as_deref() {
        None => Err(format!("PTO_ISA_ROOT is not set; {}", how_to_get())),
        Some(root) if !root.join("include/pto").is_dir() => Err(not_the_library(root)),
        Some(root) if Hooks::for_library(root).0.is_none() => Err(format!(
            "{} is a version that simpler does not know, so its kernels run slowly and are not \
             modelled; check out commit {COMMIT}",
            root.display()
        )),
        Some(root) => Ok(format!(
            "{} is a version that simpler knows",
            root.display()
        )),
    };
    let found = compiler::for_host(settings.compiler.as_deref());
    let compiler =
        found
            .map_err(|it| it.to_string())
            .and_then(|path| match compiler::major_version(&path) {
                Some(version) if version < OLDEST_FOR_PTO => {
                    Err(compiler::too_old(&path, version, "PTO"))
                }
                Some(version) => Ok(format!("{} is version {version}", path.display())),
                None => Err(format!(
                    "{} does not tell its version; PTO needs g++ {OLDEST_FOR_PTO} or later",
                    path.display()
                )),
            });
    [library, compiler]
}

/// Whether a kernel with `flag` may start from the precompiled library. g++ reads the library anew
/// if it mentions a macro that a flag defines, while clang would go on without.
pub(crate) fn suits_precompiled(flag: &OsStr, compiler: &Path) -> bool {
    let name = compiler.file_name().unwrap_or_default().to_string_lossy();
    match flag.as_encoded_bytes() {
        [b'-', b'D', _, ..] => name.contains("g++") && !name.contains("clang"),
        [b'-', b'W', b'p', b',', ..] => false,
        [b'-', b'g' | b'W', ..] | b"-w" => true,
        _ => false,
    }
}

/// Whether a source includes the library, and would mean the same with that as its first line.
/// Parsing the library is two fifths of a kernel's compile.
pub(crate) fn comes_first(text: &str) -> bool {
    let directives = text
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix('#'));
    for directive in directives {
        let mut words = directive.split_whitespace();
        match (words.next(), words.next().unwrap_or_default()) {
            (Some("include"), INCLUDE) => return true,
            // The C++ library's headers have no extension.
            (Some("include"), name) if name.starts_with('<') && !name.contains(['.', '/']) => {}
            (Some("include"), "<stdint.h>" | "<stddef.h>" | "<simpler/kernel.h>") => {}
            // Sources guard these, and the forced include has defined them either way.
            (Some("define"), "__gm__" | "__aicore__") => {}
            (Some("if" | "ifdef" | "ifndef" | "else" | "endif"), _) => {}
            _ => return false,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_could_change_the_library_precedes_it() {
        let before = |lines: &str| {
            comes_first(&format!(
                "{lines}\n#include <pto/pto-inst.hpp>\n#define LATER"
            ))
        };
        assert!(before(
            "// A kernel.\n#include <cstdint>\n#ifndef __gm__\n # define __gm__\n#endif"
        ));
        for lines in [
            "#define MEMORY_BASE",
            "#undef NDEBUG",
            "#include \"own.h\"",
            "#include <own.h>",
        ] {
            assert!(!before(lines), "{lines}");
        }
        assert!(!comes_first("#include <cstdint>\nint n;"));
    }
}
