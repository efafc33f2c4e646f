//! What a sanitized run finds in its kernels' files: what an NPU cannot load, and code whose
//! accesses cannot be checked.

use std::collections::HashMap;

use simpler_objects::{Class, Frame, Need};

use super::lines::read_source;
use super::{Access, Finding, Kind, SourceLine};
use crate::{Callable, Code, KernelCode};

/// What a kernel exports if it was compiled for a sanitized run.
const INSTRUMENTED: &str = "SIMPLER_SANITIZED";
/// Parts of the macros by which a source tells the simulator from an NPU.
const TARGET_MACROS: [&str; 4] = ["__CPU_SIM", "SIMPLER_SIMULATED", "PTO_CPUSTUB", "__CCE"];

/// The findings of every kernel, whether or not a task runs it.
pub(crate) fn examine(callable: &Callable) -> Vec<Finding> {
    let mut sources = HashMap::new();
    let mut is_left_out = |frame: &Frame| {
        let read = || read_source(&frame.file).map(|it| simulated_lines(&it));
        let lines = sources.entry(frame.file.clone()).or_insert_with(read);
        lines.as_ref().is_some_and(|it| it.contains(&frame.line))
    };
    let mut findings = Vec::new();
    for kernel in &callable.kernels {
        match &kernel.code {
            Code::File(file) => match file.contents() {
                Ok(image) if simpler_objects::exports(image, INSTRUMENTED) => {
                    let needs = simpler_objects::needs(image, &mut is_left_out);
                    findings.extend(
                        needs
                            .into_iter()
                            .filter_map(in_source)
                            .map(|it| of_need(kernel, it)),
                    );
                }
                _ => findings.push(not_instrumented(kernel)),
            },
            Code::CKernel(_) => findings.push(not_instrumented(kernel)),
            _ => {}
        }
    }
    findings
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|it: char| it != '_' && !it.is_alphanumeric())
}

/// Moves data to a line that names it, as the line tables may give another. It is `None` for a
/// header's data, and for a variable that is declared as each core's own, for which an NPU has room.
fn in_source(mut need: Need) -> Option<Need> {
    let is_data = matches!(need.class, Class::Table | Class::Variable);
    if let Some(place) = need.place.as_mut().filter(|_| is_data)
        && let Some(source) = read_source(&place.file)
    {
        let name = need.name.rsplit("::").next().unwrap_or_default();
        let code = source.lines().map(|it| it.split("//").next().unwrap_or(it));
        let lines = Vec::from_iter(code.zip(1..).filter(|it| words(it.0).any(|it| it == name)));
        let is_mark = |word: &str| word.trim_matches('_').eq_ignore_ascii_case("block_local");
        if lines.iter().any(|it| words(it.0).any(is_mark)) {
            return None;
        }
        let next = lines.iter().find(|it| it.1 >= place.line);
        place.line = next.or(lines.last()).map_or(place.line, |it| it.1);
        need.is_doubtful &= lines.is_empty();
    }
    (!need.is_doubtful).then_some(need)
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

fn not_instrumented(kernel: &KernelCode) -> Finding {
    let message = "was not compiled for a sanitized run, so its own accesses are not checked";
    let fix = "have simpler compile its source, with `sanitize` set there too or with \
               SIMPLER_SANITIZE_ENABLE=1; or waive this kind for it";
    finding(kernel, Kind::NotInstrumented, message.to_owned(), fix)
}

fn of_need(
    kernel: &KernelCode,
    Need {
        class, name, place, ..
    }: Need,
) -> Finding {
    let (kind, message, fix) = match class {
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
}
