//! Says by a symbol's name what an NPU would make of a reference to it.

/// Why a kernel that refers to something cannot be loaded on an NPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A constant of its own.
    Table,
    /// A variable of its own.
    Variable,
    /// It takes memory from a heap.
    Allocation,
    /// It throws an exception.
    Exception,
    /// It prints, which is done only to debug.
    Print,
    /// Any other function or variable of a library.
    Library,
}

/// How the names begin of what the simulator, its instrumentation and the compiler add.
const ADDED: &str = "simpler_ SIMPLER_ pto_sim_ __tsan_ __asan_ __wrap_ __real_ _Unwind_ __gxx_ \
    __stack_chk __tls_ __atomic_ __sync_ __aarch64_ __dso_handle __cxa_ __clang_ __const. \
    __compound_literal __func__ __FUNCTION__ __PRETTY_FUNCTION__ __assert _GLOBAL_ DW.ref. CSWTCH. \
    C. . _ZGV _ZTI _ZTS _ZTH _ZTW _Zdl _Zda _ZSt9terminate";
/// A compiler makes up calls of these, and one for an NPU expands them. Giving memory back is
/// no fault of its own.
const EXPANDED: &str = "memcpy memmove memset __memcpy_chk __memmove_chk __memset_chk abort free";
/// Each is an instruction or a few, with or without `f` at its end.
const ARITHMETIC: &str = "abs labs llabs fabs sqrt fmin fmax copysign floor ceil trunc rint nearbyint \
    round lrint llrint lround llround fma";
const PRINTING: &str = "printf fprintf vprintf vfprintf sprintf snprintf vsprintf vsnprintf puts \
    fputs putchar putc fputc fwrite fflush perror stdout stderr";
/// Parts of the C++ names through which streams print.
const STREAMS: &str = "ostream std::cout std::cerr std::clog std::ctype std::basic_ios std::ios_base \
    std::print std::vprint";
const ALLOCATING: &str = "malloc calloc realloc aligned_alloc posix_memalign memalign";
/// `std::string`, as a symbol spells it.
const STRING: &str =
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
const THROWING: &str = "__cxa_allocate_exception";

fn is_among(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}

fn starts_with_any(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| name.starts_with(it))
}

/// Whether the kernel would not refer to `symbol` if it were compiled for an NPU.
pub(crate) fn is_harmless(symbol: &str, is_data: bool) -> bool {
    // Such as `__truncsfhf2` and `__udivti3`.
    let is_compilers = symbol.starts_with("__") && symbol.ends_with(['2', '3']);
    let is_conversion = starts_with_any(symbol, "__float __fix");
    let of_double = symbol.strip_suffix('f').unwrap_or(symbol);
    symbol != THROWING
        && (symbol.is_empty()
            || is_compilers
            || is_conversion
            || starts_with_any(symbol, ADDED)
            || !is_data && (is_among(symbol, EXPANDED) || is_among(of_double, ARITHMETIC)))
}

/// The name as the user wrote it.
pub(crate) fn spell(symbol: &str) -> String {
    // A compiler numbers a C function's statics, and its own copies of functions.
    let symbol = symbol.split('.').next().unwrap_or(symbol);
    let fortified = symbol
        .strip_prefix("__")
        .and_then(|it| it.strip_suffix("_chk"));
    let demangled = symbol
        .starts_with("_Z")
        .then(|| addr2line::demangle(symbol, gimli::DW_LANG_C_plus_plus));
    let demangled = demangled
        .flatten()
        .map(|it| it.replace(STRING, "std::string"));
    demangled.unwrap_or_else(|| fortified.unwrap_or(symbol).to_owned())
}

/// Whether a variable with this [spelling](spell) is of a header that the kernel includes.
pub(crate) fn is_of_header(name: &str) -> bool {
    starts_with_any(name, "pto:: simpler:: std:: __gnu_cxx::")
}

/// The class of a library's function or variable with this [spelling](spell), unless it only
/// serves a failure.
pub(crate) fn of_library(name: &str) -> Option<Class> {
    Some(match name {
        _ if starts_with_any(name, "std::__throw_ std::__glibcxx_assert") => return None,
        THROWING => Class::Exception,
        _ if name.starts_with("operator new") || is_among(name, ALLOCATING) => Class::Allocation,
        _ if name.starts_with("std::string::") => Class::Allocation,
        _ if is_among(name, PRINTING) => Class::Print,
        _ if STREAMS.split_whitespace().any(|it| name.contains(it)) => Class::Print,
        _ => Class::Library,
    })
}
