//! Takes the kernels' names from a `kernel_config.py`, which is parsed and never executed.
//!
//! It must assign `KERNELS` a list of `{"func_id": 0, "name": "add", ..}` or `dict(func_id=0, ..)`.
//! Other values may be any expression.

use std::path::Path;

use crate::name_map::NameMap;
use crate::{ReadError, input};

const LIST: &str = "KERNELS";

#[derive(Clone, Debug, PartialEq)]
enum Kind<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// A string; `None` if its value depends on running it, or on an unusual escape.
    Text(Option<String>),
    Mark(char),
}

#[derive(Debug)]
struct Token<'a> {
    kind: Kind<'a>,
    line: usize,
    /// How many brackets are open around it. A bracket lies outside itself.
    depth: usize,
}

/// The names, and a warning for each part of the list that only running the file would give.
pub fn read(path: &Path) -> Result<(NameMap, Vec<String>), ReadError> {
    let names = names(&input::read_text(path)?);
    let (names, computed) = names.map_err(|problem| ReadError::invalid(path, problem))?;
    let warning = |line| {
        format!(
            "{}:{line}: this part of {LIST} has no literal func_id and name, and the file is \
             never executed; --func-names takes a name map",
            path.display()
        )
    };
    Ok((names, computed.into_iter().map(warning).collect()))
}

/// The names, and the lines of what was left out.
fn names(source: &str) -> Result<(NameMap, Vec<usize>), String> {
    let tokens = tokens(source)?;
    let mut found = None;
    for statement in tokens.chunk_by(|a, b| a.line == b.line || b.depth > 0 || closes(b)) {
        let line = statement[0].line;
        match (&statement[0].kind, assigned_list(statement), &mut found) {
            (Kind::Word(LIST), Some(items), _) => found = Some(entries(items)),
            (Kind::Word(LIST), None, Some((_, computed))) => computed.push(line),
            (Kind::Word(LIST), None, None) => {
                return Err(format!(
                    "line {line}: {LIST} is not a literal list, and the file is never executed; \
                     --func-names takes a name map"
                ));
            }
            _ => {}
        }
    }
    found.ok_or_else(|| format!("it does not assign {LIST}"))
}

fn closes(token: &Token<'_>) -> bool {
    matches!(token.kind, Kind::Mark(')' | ']' | '}'))
}

/// The inside of the list or tuple in `NAME = [..]` or `NAME: type = [..]`.
fn assigned_list<'t, 'a>(statement: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let is_sign = |token: &Token<'_>| token.depth == 0 && token.kind == Kind::Mark('=');
    let sign = statement.iter().position(is_sign)?;
    let is_plain = sign == 1 || statement.get(1)?.kind == Kind::Mark(':');
    inside(&statement[sign + 1..], &['[', '(']).filter(|_| is_plain)
}

/// What lies in the one pair of brackets that `tokens` are.
fn inside<'t, 'a>(tokens: &'t [Token<'a>], brackets: &[char]) -> Option<&'t [Token<'a>]> {
    let [first, inner @ .., _] = tokens else {
        return None;
    };
    let opens = matches!(first.kind, Kind::Mark(mark) if brackets.contains(&mark));
    (opens && inner.iter().all(|token| token.depth > first.depth)).then_some(inner)
}

fn items<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    let is_comma = |it: &Token<'_>| it.depth == tokens[0].depth && it.kind == Kind::Mark(',');
    tokens.split(is_comma).filter(|item| !item.is_empty())
}

fn entries(list: &[Token<'_>]) -> (NameMap, Vec<usize>) {
    let mut names = NameMap::default();
    let mut computed = Vec::new();
    for item in items(list) {
        match entry(item) {
            Some((id, name)) => _ = names.functions.insert(id, name),
            None => computed.push(item[0].line),
        }
    }
    (names, computed)
}

fn entry(item: &[Token<'_>]) -> Option<(u32, String)> {
    let members = match item[0].kind {
        Kind::Word("dict") => inside(&item[1..], &['('])?,
        _ => inside(item, &['{'])?,
    };
    let literal = |wanted: &str| {
        let named = items(members).filter(|member| match &member[0].kind {
            Kind::Word(key) => *key == wanted,
            Kind::Text(key) => key.as_deref() == Some(wanted),
            Kind::Mark(_) => false,
        });
        match named.last()? {
            [_, _, value] => Some(&value.kind),
            _ => None,
        }
    };
    let (Kind::Word(id), Kind::Text(name)) = (literal("func_id")?, literal("name")?) else {
        return None;
    };
    let id = match id.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => id.parse(),
    };
    id.ok().zip(name.clone().filter(|name| !name.is_empty()))
}

fn tokens(source: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    let mut rest = source;
    let mut line = 1;
    let mut depth = 0usize;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
        let (word, after) = rest.split_at(word.unwrap_or(rest.len()));
        let is_prefix = word.len() <= 2 && word.chars().all(|c| "rRbBuUfF".contains(c));
        let (kind, next) = match first {
            '#' => (None, rest.trim_start_matches(|c| c != '\n')),
            _ if is_prefix && after.starts_with(['"', '\'']) => {
                let unclosed = || format!("line {line}: a string is not closed");
                let (text, next) = string(word, after).ok_or_else(unclosed)?;
                (Some(Kind::Text(text)), next)
            }
            _ if !word.is_empty() => (Some(Kind::Word(word)), after),
            _ => {
                let mark = (!first.is_whitespace() && first != '\\').then_some(Kind::Mark(first));
                (mark, &rest[first.len_utf8()..])
            }
        };
        if let Some(kind) = kind {
            depth = depth.saturating_sub(")]}".contains(first).into());
            tokens.push(Token { kind, line, depth });
            depth += usize::from("([{".contains(first));
        }
        line += rest[..rest.len() - next.len()].matches('\n').count();
        rest = next;
    }
    match depth {
        0 => Ok(tokens),
        _ => Err(format!("it is cut short: a bracket is open at line {line}")),
    }
}

/// The value of the string that `source` opens with, and what follows it.
fn string<'a>(prefix: &str, source: &'a str) -> Option<(Option<String>, &'a str)> {
    let quotes = ["\"\"\"", "\'\'\'", "\"", "'"];
    let quote = quotes.into_iter().find(|it| source.starts_with(it))?;
    let mut rest = source[quote.len()..].chars();
    let mut value = String::new();
    let mut is_literal = !prefix.contains(['f', 'F']);
    loop {
        if let Some(after) = rest.as_str().strip_prefix(quote) {
            return Some((is_literal.then_some(value), after));
        }
        match rest.next()? {
            '\\' if prefix.contains(['r', 'R']) => value.extend(['\\', rest.next()?]),
            '\\' => match rest.next()? {
                escaped @ ('\\' | '"' | '\'') => value.push(escaped),
                _ => is_literal = false,
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::trials::{damaged, read_bytes, seeded};

    const CONFIG: &str = r#""""KERNELS = [{"func_id": 9, "name": "in a docstring"}]"""
import os; os.abort()
ROOT = Path(__file__).parent  # KERNELS = [
KERNELS: list[dict] = [
    {"func_id": 0, "name": "QK", "source": str(ROOT / "qk.cpp"), "args": {"name": "inner"}},
    # {"func_id": 1, "name": "off"},
    dict(name='it\'s #2', func_id=0x10),
    {"func_id": 2, "name": f"gemm_{N}"},
    {"func_id": 3 + 1, "name": "sum"},
]
KERNELS += MORE
"#;

    #[test]
    fn literal_entries_are_read_and_the_rest_are_reported() {
        let expected = NameMap::new(None, [(0, "QK"), (16, "it's #2")]);
        assert_eq!(names(CONFIG).unwrap(), (expected, vec![8, 9, 11]));
    }

    #[test]
    fn a_file_without_a_literal_list_is_refused() {
        for (source, expected) in [
            ("", "does not assign KERNELS"),
            (
                "\nKERNELS = load()",
                "line 2: KERNELS is not a literal list",
            ),
            ("KERNELS = [] + MORE", "not a literal list"),
            ("KERNELS = [{", "cut short"),
            ("KERNELS = ['", "not closed"),
        ] {
            let error = names(source).unwrap_err();
            assert!(error.contains(expected), "{source}: {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn damage_never_brings_in_a_nested_name(bytes in damaged(CONFIG.to_owned())) {
            if let Ok((names, _)) = read_bytes(&bytes, read) {
                prop_assert!(names.functions.values().all(|name| name != "inner"));
            }
        }
    }
}
