//! Tells which kernels can start from the PTO library precompiled. Parsing it is two fifths of their time.

/// What is precompiled, below the include folder.
pub(crate) const HEADER: &str = "peer/precompiled.h";
/// How a source includes the library.
pub(crate) const INCLUDE: &str = "<pto/pto-inst.hpp>";

/// Whether a source includes the library, and would mean the same with that as its first line.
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
