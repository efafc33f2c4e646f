//! Finds an orchestration function in a loaded library. An error is the end of a sentence that
//! starts with the library.

use alloc::format;
use alloc::string::String;
use core::ffi::c_void;
use core::mem::transmute;
use core::ptr::{self, NonNull};

use simpler_abi::table::{
    Entry, ORCHESTRATION_SHIM_SYMBOL, OrchestrationShim, PEER_SYMBOL, Table, VERSION,
    VERSION_SYMBOL,
};

type Symbol = NonNull<c_void>;

/// An orchestration function of a library. It is valid for as long as that stays loaded.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    entry: Symbol,
    shim: Option<Symbol>,
    config: Option<Symbol>,
}

// SAFETY: these are addresses of code.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// Refuses a library whose [`VERSION_SYMBOL`] is missing, or is not of these tables.
///
/// # Safety
/// `symbol` is that of a loaded library.
pub unsafe fn check_version(symbol: Option<Symbol>) -> Result<(), String> {
    // SAFETY: the table defines this symbol as a `uint32_t`.
    match symbol.map(|symbol| unsafe { symbol.cast::<u32>().read() }) {
        Some(VERSION) => Ok(()),
        Some(other) => Err(format!(
            "was built for version {other} of the table, not {VERSION}; compile it again"
        )),
        None => Err(format!(
            "has no symbol {VERSION_SYMBOL}; compile it with simpler's headers"
        )),
    }
}

impl Function {
    /// The function `name`.
    ///
    /// # Safety
    /// `find` gives the symbols of one loaded library.
    pub unsafe fn find(name: &str, find: impl Fn(&str) -> Option<Symbol>) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        unsafe { check_version(find(VERSION_SYMBOL)) }?;
        let config = |_| {
            let stem = name.strip_suffix("_entry").unwrap_or(name);
            find(&format!("{stem}_config")).or_else(|| find("aicpu_orchestration_config"))
        };
        Ok(Self {
            entry: find(name).ok_or_else(|| format!("does not export {name:?}"))?,
            shim: find(ORCHESTRATION_SHIM_SYMBOL),
            config: find(PEER_SYMBOL).and_then(config),
        })
    }

    /// Where it is.
    pub fn address(self) -> usize {
        self.entry.addr().get()
    }

    /// # Safety
    /// Its library is still loaded, and the symbols have the types that the table gives them.
    pub(super) unsafe fn call(self, table: &Table) -> i32 {
        let config = self.config.map_or(ptr::null_mut(), Symbol::as_ptr);
        // SAFETY: the caller's promise.
        unsafe {
            match self.shim {
                Some(shim) => {
                    transmute::<Symbol, OrchestrationShim>(shim)(table, self.entry.as_ptr(), config)
                }
                None => transmute::<Symbol, Entry>(self.entry)(table),
            }
        }
    }
}
