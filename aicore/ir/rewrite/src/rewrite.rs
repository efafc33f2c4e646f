//! Rewrites one function of rustc's optimised IR as LLVM 15 IR for an AICore.
//!
//! With no stack slot and no static data, every pointer is to global memory, so `ptr` can become
//! `ptr addrspace(1)` with no analysis. Every other word is on a list, to keep or to drop. One that
//! is on neither is refused, so nothing that a newer rustc writes can pass unread.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::refusal::{Refusal, readable};

const TARGET: &str = "\
target datalayout = \"e-i1:8:32-i8:8:32-i16:16:32-i64:64-f16:16:32-v16:16-v32:32-n64-S64\"
target triple = \"hiipu64-hisilicon-cce\"
";
const INTRINSICS: &str = include_str!("intrinsics.ll");
/// A jump table would be data.
const ATTRIBUTES: &str = "nounwind \"no-jump-tables\"=\"true\"";

const KERNEL_ENTRY: &str = "kernel_entry";
const LOOP_ENTRY: &str = "simpler_core_loop";
/// Starts the names that pass between the loop and its C++ entry. Each gains the kind of core, since
/// an image holds a copy for both.
const LOOP_PREFIX: &str = "simpler_core_";

/// Words that LLVM 15 reads as rustc's LLVM does.
const KEPT: &str = "define declare type void i1 i8 i16 i32 i64 float x label to align volatile \
    true false null undef poison zeroinitializer inbounds zeroext signext \
    ret br switch unreachable phi select freeze call load store getelementptr \
    extractvalue insertvalue add sub mul udiv sdiv urem srem shl lshr ashr and or xor \
    fneg fadd fsub fmul fdiv trunc zext sext sitofp fptosi bitcast ptrtoint inttoptr \
    icmp eq ne ugt uge ult ule sgt sge slt sle fcmp oeq ogt oge olt ole one ord ueq une uno";
/// Promises to the optimiser, which code is right without. LLVM 15 lacks many of them.
const DROPPED: &str = "tail nuw nsw nusw exact disjoint nneg samesign noundef nonnull noalias \
    nocapture nofree readonly readnone writeonly returned immarg dso_local unnamed_addr \
    local_unnamed_addr";
/// LLVM's own intrinsics that any back end can expand in line.
const EXPANDED: &str = "abs fabs fshl fshr smax smin uadd.sat umax umin usub.sat";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// A name, a number or a word; a comment; or any other character.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"[%@]?"[^"]*"|-?\d[\w.+-]*|[%@]?[\w.$-]+|;.*|."#));
/// Hints of more than one word: metadata, attribute groups and attributes with arguments.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r", ![\w.]+ !\d+| #\d+| personality ptr @rust_eh_personality",
        r"| (range|captures|dereferenceable|dereferenceable_or_null|nofpclass)\([^()]*\)",
        r"| initializes\((\([^()]*\),? ?)*\)",
    ))
});
static HINTING_CALL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"call void @llvm\.(assume|experimental\.noalias\.scope\.decl)\("));
static INDIRECT_CALL: LazyLock<Regex> = LazyLock::new(|| regex(r#" call [^@(]*%[^ (]+\("#));
static LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r#"^("[^"]*"|[\w.$-]+):"#));

/// Gives the module for cores of `kind`, which is `aic` or `aiv`.
pub(crate) fn rewrite(module: &str, kind: &str) -> Result<String, Refusal> {
    let starting = |start| module.lines().filter(move |it| it.starts_with(start));
    let defined: Vec<_> = starting("define ").filter_map(first_symbol).collect();
    let entry = [KERNEL_ENTRY, LOOP_ENTRY]
        .into_iter()
        .find(|it| defined.contains(it));
    let mut rewriter = Rewriter {
        entry: entry.ok_or(Refusal::NoEntry)?,
        kind,
        text: TARGET.to_owned(),
        used: BTreeSet::new(),
        refusals: BTreeSet::new(),
    };
    starting("%").for_each(|named_type| rewriter.line(named_type));
    rewriter.functions(module);
    for declaration in starting("declare ") {
        rewriter.declaration(declaration);
    }
    let others = defined.into_iter().filter(|it| Some(*it) != entry);
    let statics = starting("@").filter_map(first_symbol);
    let mut refusals = rewriter.refusals;
    refusals.extend(others.map(|it| Refusal::SecondFunction(readable(it))));
    refusals.extend(statics.map(|it| Refusal::Static(readable(it))));
    refusals.extend(starting("module asm").map(|_| Refusal::of_word("asm")));
    match refusals.pop_first() {
        Some(refusal) => Err(refusal),
        None => Ok(rewriter.text + "\n" + INTRINSICS),
    }
}

fn first_symbol(line: &str) -> Option<&str> {
    let mut tokens = TOKEN.find_iter(line);
    tokens.find_map(|token| token.as_str().strip_prefix('@'))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

struct Rewriter<'a> {
    entry: &'a str,
    kind: &'a str,
    text: String,
    /// The symbols that the functions name.
    used: BTreeSet<String>,
    refusals: BTreeSet<Refusal>,
}

impl Rewriter<'_> {
    fn functions(&mut self, module: &str) {
        let mut is_inside = false;
        for line in module.lines() {
            if let Some(header) = line.strip_prefix("define ") {
                is_inside = true;
                // CANN would register a global function of the core image as a kernel.
                let linkage = if self.entry == LOOP_ENTRY {
                    "weak "
                } else {
                    ""
                };
                let header = self.words(header.trim_end_matches(['{', ' ']));
                self.text += &format!("\ndefine {linkage}{header} {ATTRIBUTES} {{\n");
            } else if is_inside {
                is_inside = line != "}";
                self.instruction(line);
            }
        }
    }

    fn instruction(&mut self, line: &str) {
        if let Some(label) = LABEL.find(line) {
            self.text += &format!("{}\n", label.as_str());
        } else if let Some((slot, _)) = line.split_once(" = alloca ") {
            self.refusals
                .insert(Refusal::StackSlot(slot.trim().to_owned()));
        } else if INDIRECT_CALL.is_match(&HINT.replace_all(line, "")) {
            self.refusals.insert(Refusal::IndirectCall);
        } else if !HINTING_CALL.is_match(line) {
            self.line(line);
        }
    }

    fn declaration(&mut self, line: &str) {
        let Some(name) = first_symbol(line).filter(|it| self.used.contains(*it)) else {
            return;
        };
        let family = name
            .strip_prefix("llvm.")
            .and_then(|it| it.rsplit_once('.'));
        let is_expanded = family.is_some_and(|(family, _type)| is_listed(EXPANDED, family));
        let is_in_entry = self.entry == LOOP_ENTRY && name.starts_with(LOOP_PREFIX);
        // The lifetime of a stack slot is not the cause of its refusal.
        let is_of_slot = name.starts_with("llvm.lifetime.");
        let is_instruction = name.starts_with("hivm_") && INTRINSICS.contains(&format!("@{name}("));
        if is_expanded || is_in_entry {
            self.line(line);
        } else if !is_instruction && !is_of_slot {
            self.refusals.insert(Refusal::of_call(name));
        }
    }

    fn line(&mut self, line: &str) {
        let words = self.words(line);
        if !words.is_empty() {
            self.text += &format!("{words}\n");
        }
    }

    /// Rewrites a line word by word. Only the first word that is refused counts.
    fn words(&mut self, line: &str) -> String {
        let line = HINT.replace_all(line, "");
        let mut text = String::new();
        let mut refusal = None;
        for token in TOKEN.find_iter(&line).map(|it| it.as_str()) {
            if let Some(symbol) = token.strip_prefix('@') {
                self.used.insert(symbol.to_owned());
                text += token;
                if symbol.starts_with(LOOP_PREFIX) {
                    text += &format!("_{}", self.kind);
                }
            } else if token == "ptr" {
                text += "ptr addrspace(1)";
            } else if is_listed(DROPPED, token) {
                if text.ends_with(' ') {
                    text.pop();
                }
            } else if token.starts_with(';') {
                break;
            } else if is_word(token) && !is_listed(KEPT, token) {
                refusal.get_or_insert_with(|| Refusal::of_word(token));
            } else {
                text += token;
            }
        }
        self.refusals.extend(refusal);
        text.trim_end().to_owned()
    }
}

/// Whether a token has a meaning of its own, unlike a local name, a number or plain punctuation.
fn is_word(token: &str) -> bool {
    !token.starts_with(|c: char| c.is_ascii_digit() || "%- ,=()[]{}".contains(c))
}
