//! Recognises the PTO library's version, and tells which kernels can start from it precompiled.

use std::path::Path;
use std::sync::Once;
use std::{fs, io};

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
                     its own speed and the virtual clock cannot model them; check out commit cd4a3d3f",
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
