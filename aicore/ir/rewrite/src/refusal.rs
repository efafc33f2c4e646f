//! What the rewrite cannot handle.

/// Causes come before their effects: a panic also brings static data and stack slots, and only the
/// least refusal is reported.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it has no entry; define `#[unsafe(no_mangle)] extern \"C\" fn kernel_entry`")]
    NoEntry,
    #[error("it can panic, in {0}; use an operation that cannot fail")]
    Panic(String),
    #[error("it has a second function, {0}; all must be inlined into the entry")]
    SecondFunction(String),
    #[error("it calls {0}, which an AICore does not have")]
    Call(String),
    #[error("it calls through a pointer")]
    IndirectCall,
    #[error("it has static data, {0}; only code reaches an AICore, so pass data as a tensor")]
    Static(String),
    #[error(
        "it needs a stack slot, {0}; index local arrays only with constants, \
         and do not pass on the address of a local"
    )]
    StackSlot(String),
    #[error("it uses {0}, which cannot be rewritten for an AICore")]
    Unsupported(String),
}

impl Refusal {
    /// For a word of the IR that is on no list.
    pub(crate) fn of_word(word: &str) -> Self {
        Self::Unsupported(match word {
            "asm" => "inline assembly".to_owned(),
            "atomic" | "atomicrmw" | "cmpxchg" | "fence" => "an atomic operation".to_owned(),
            "double" => "f64".to_owned(),
            "<" => "a vector type".to_owned(),
            _ => format!("LLVM's `{word}`"),
        })
    }

    /// For a function that is called and not defined.
    pub(crate) fn of_call(symbol: &str) -> Self {
        let name = readable(symbol);
        let is_panic =
            name.starts_with("core::") && (name.contains("panic") || name.contains("_fail"));
        if is_panic {
            Self::Panic(name)
        } else {
            Self::Call(name)
        }
    }
}

/// The name that Rust has for a symbol.
pub(crate) fn readable(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol.trim_matches('"')))
}
