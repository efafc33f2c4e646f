//! What a sanitized run finds in its kernels' files: what an NPU cannot load, and code whose
//! accesses cannot be checked.

use std::collections::HashMap;

use simpler_objects::{Class, Frame, Need, Unfit};

use super::lines::read_source;
use super::{Access, Finding, Kind, SourceLine};
use crate::{Callable, Code, KernelCode};

/// Parts of the macros by which a source tells the simulator from an NPU.
const TARGET_MACROS: [&str; 4] = ["__CPU_SIM", "SIMPLER_SIMULATED", "PTO_CPUSTUB", "__CCE"];

/// The findings of every kernel, whether or not a task runs it.
pub(crate) fn examine(callable: &Callable) -> Vec<Finding> {
    let mut sources = HashMap::new();
    let mut is_left_out = |frame: &Frame| {
        let read = || read_source(&frame.file).map(|it| simulated_lines(&code_of(&it)));
        let lines = sources.entry(frame.file.clone()).or_insert_with(read);
        lines.as_ref().is_some_and(|it| it.contains(&frame.line))
    };
    let mut findings = Vec::new();
    for kernel in &callable.kernels {
        let needs = match &kernel.code {
            Code::File(file) => {
                simpler_objects::needs(file.contents().unwrap_or_default(), &mut is_left_out)
            }
            Code::CKernel(_) => Err(Unfit::NotInstrumented),
            _ => continue,
        };
        match needs {
            Ok(needs) => findings
                .extend((needs.into_iter().filter_map(in_source)).map(|it| of_need(kernel, it))),
            Err(unfit) => findings.push(of_unfit(kernel, unfit)),
        }
    }
    findings
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|it: char| it != '_' && !it.is_alphanumeric())
}

/// Moves data to a line that names it, as the line tables may give another. It is `None` for a number,
/// for a header's data, and for a variable that is declared as each core's own, for which an NPU has room.
fn in_source(mut need: Need) -> Option<Need> {
    let is_data = matches!(need.class, Class::Table | Class::Variable);
    if let Some(place) = need.place.as_mut().filter(|_| is_data)
        && let Some(source) = read_source(&place.file)
    {
        let name = need.name.rsplit("::").next().unwrap_or_default();
        let code = code_of(&source);
        let lines =
            Vec::from_iter((code.lines().zip(1..)).filter(|it| words(it.0).any(|it| it == name)));
        need.may_be_number &= !lines.iter().any(|it| it.0.contains(&format!("{name}[")));
        let is_mark = |word: &str| word.trim_matches('_').eq_ignore_ascii_case("block_local");
        if lines.iter().any(|it| words(it.0).any(is_mark)) {
            return None;
        }
        let next = lines.iter().find(|it| it.1 >= place.line);
        place.line = next.or(lines.last()).map_or(place.line, |it| it.1);
        need.is_doubtful &= lines.is_empty();
    }
    (!need.is_doubtful && !need.may_be_number).then_some(need)
}

fn finding(kernel: &KernelCode, kind: Kind, message: String, fix: &str) -> Finding {
    let mut access = Access::default();
    access.kernel.clone_from(&kernel.name);
    access.func_id = kernel.id;
    let mut finding = Finding::new(kind, access);
    finding.message = message;
    finding.fix = fix.to_owned();
    finding.is_waived = kernel.waived.contains(kind);
    finding
}

fn of_unfit(kernel: &KernelCode, unfit: Unfit) -> Finding {
    let (message, fix) = match unfit {
        Unfit::NotInstrumented => (
            "was not compiled for a sanitized run, so its own accesses are not checked",
            "have simpler compile its source, with `sanitize` set there too or with \
             SIMPLER_SANITIZE_ENABLE=1, and without -flto or -fno-sanitize; or waive this kind for it",
        ),
        Unfit::NoLines => (
            "has no line tables, so whether an NPU could load it is not checked",
            "compile it without -g0, and do not strip it; or waive this kind for it",
        ),
    };
    finding(kernel, Kind::NotInstrumented, message.to_owned(), fix)
}

fn of_need(
    kernel: &KernelCode,
    Need {
        class, name, place, ..
    }: Need,
) -> Finding {
    let (kind, message, fix) = match class {
        Class::Table if name.starts_with("{vtable(") => (
            Kind::StaticData,
            format!(
                "needs the table of virtual functions `{name}`, but an NPU loads only a kernel's code"
            ),
            "use a template or a switch in place of virtual functions",
        ),
        Class::Table => (
            Kind::StaticData,
            format!("reads its own table `{name}`, but an NPU loads only a kernel's code"),
            "pass the table as a tensor, or compute its values",
        ),
        Class::Variable => (
            Kind::StaticData,
            format!("uses its own static variable `{name}`, but an NPU loads only a kernel's code"),
            "make it a local variable, or keep it in a tensor",
        ),
        Class::Allocation => (
            Kind::LibraryCall,
            format!("calls `{name}`, but an NPU's core has no heap"),
            "use a tile, a local array of a fixed size, or a further output of the task",
        ),
        Class::Exception => (
            Kind::LibraryCall,
            "throws an exception, but an NPU's core has no C++ library".to_owned(),
            "store an error code in an output, or put the check in SIMPLER_IF_SIMULATED(...)",
        ),
        Class::Library => (
            Kind::LibraryCall,
            format!("uses `{name}`, but an NPU's core has no C library"),
            "use a tile instruction, such as TEXP for expf, or write the function in the kernel",
        ),
        Class::Print => (
            Kind::DebugPrint,
            "prints through the C or C++ library, which an NPU's core lacks".to_owned(),
            "remove it before building for an NPU, or put it in SIMPLER_IF_SIMULATED(...)",
        ),
    };
    let mut finding = finding(kernel, kind, message, fix);
    finding.access.source = place.map(|it| SourceLine::new(it.file, it.line));
    finding
}

/// `source` without its comments and the text of its literals. Every line keeps its number.
fn code_of(source: &str) -> String {
    let mut code = String::new();
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let line = || rest.find('\n').unwrap_or(rest.len());
        let hidden = match first {
            '/' if rest.starts_with("//") => line(),
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |at| at + 4),
            // Within a number, an apostrophe parts its digits.
            '\'' if code.ends_with(|it: char| it.is_ascii_hexdigit()) => 0,
            '"' | '\'' => {
                let mut is_escaped = false;
                let end = rest[1..].find(|it| {
                    let is_end = !is_escaped && (it == first || it == '\n');
                    is_escaped = !is_escaped && it == '\\';
                    is_end
                });
                end.map_or(rest.len(), |at| at + 2)
            }
            _ => 0,
        };
        match hidden {
            0 => code.push(first),
            _ => code.extend([" "].into_iter().chain(rest[..hidden].matches('\n'))),
        }
        rest = &rest[hidden.max(first.len_utf8())..];
    }
    code
}

/// The lines of `source` that are for only one of the simulator and an NPU. Any of them that the
/// simulator's compiler has taken is one that an NPU's does not.
fn simulated_lines(source: &str) -> Vec<u32> {
    // For each open `#if`, whether it has tested the target.
    let mut conditions = Vec::<bool>::new();
    // The brackets that are open within a `SIMPLER_IF_SIMULATED`.
    let mut depth = 0usize;
    // The macros with parameters that are defined under a test of the target.
    let mut macros = Vec::new();
    let mut found = Vec::new();
    for (line, number) in source.lines().zip(1..) {
        let tests_target = TARGET_MACROS.iter().any(|it| line.contains(it));
        match line.trim_start().strip_prefix('#').map(str::trim_start) {
            Some(it) if it.starts_with("if") => conditions.push(tests_target),
            Some(it) if it.starts_with("elif") => {
                let innermost = conditions.last_mut();
                innermost.into_iter().for_each(|it| *it |= tests_target);
            }
            Some(it) if it.starts_with("endif") => _ = conditions.pop(),
            Some(it) if conditions.contains(&true) => {
                let definition = it.strip_prefix("define").and_then(|it| it.split_once('('));
                macros.extend(
                    definition
                        .map(|it| it.0.trim_start())
                        .filter(|it| !it.is_empty()),
                );
            }
            _ => {}
        }
        let within = match depth {
            0 => line.find("SIMPLER_IF_SIMULATED(").map(|at| &line[at..]),
            _ => Some(line),
        };
        if let Some(text) = within {
            depth = (depth + text.matches('(').count()).saturating_sub(text.matches(')').count());
        }
        if within.is_some()
            || conditions.contains(&true)
            || words(line).any(|it| macros.contains(&it))
        {
            found.push(number);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_under_a_test_of_the_target_are_left_out() {
        let source = "#if TILE > 4\n a();\n# ifndef __CCE_AICORE__\n#define B() b()\n#endif\n c();\n#endif\n\
                      SIMPLER_IF_SIMULATED(d(1,\n 2));\n e();\n#endif\n B();";
        assert_eq!(simulated_lines(source), [3, 4, 8, 9, 12]);
    }

    #[test]
    fn comments_and_literals_leave_out_nothing() {
        let source = r#"SIMPLER_IF_SIMULATED(printf("\":(", '(', 1'000));
            a(); // not in SIMPLER_IF_SIMULATED(...)
            /* é
            #ifdef __CPU_SIM */
            #if TILE > 4 // as __CPU_SIM has it
            b("
            SIMPLER_IF_SIMULATED(c()); /*"#;
        assert_eq!(simulated_lines(&code_of(source)), [1, 7]);
    }
}
